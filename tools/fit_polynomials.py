"""Fit the polynomials and tables of the native back end's math functions, and rewrite its coefficients.json.

Run `python tools/fit_polynomials.py`. It prints each fit's largest weighted error, in units of 2 ** -precision.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.prec = 400
TARGET = Path(__file__).parents[1] / "codegen/eqsat_codegen/native/scalar/coefficients.json"
# "mixed" is float64 arithmetic for a float32 result.
PRECISION = {"float": 24, "double": 53, "mixed": 53}
Curve = Callable[[Any], Any]


def nearest(number: Any, grade: str) -> float:
    return float(np.float32(float(number))) if grade == "float" else float(number)


def minimax(curve: Curve, weight: Curve, low: Any, high: Any, count: int, grade: str) -> tuple[list[float], float]:
    """Coefficients that nearly minimise the largest `weight * error`, and that error.

    Lawson's iteration finds the least-squares weights. Then each coefficient in turn is rounded, and the later ones are
    fitted again to make up for it.
    """
    points = 8 * count + 16
    xs = [low + (high - mp.mpf(low)) * (1 + mp.cospi((k + 0.5) / mp.mpf(points))) / 2 for k in range(points)]
    ys, weights = [curve(x) for x in xs], [abs(weight(x)) for x in xs]
    powers = [[x**k for x in xs] for k in range(2 * count)]
    emphasis = [w * w for w in weights]

    def completed(fixed: list[float]) -> list[Any]:
        free = range(len(fixed), count)
        moments = [mp.fdot(emphasis, row) for row in powers]
        rest = [e * (y - mp.polyval([0, *fixed[::-1]], x)) for e, x, y in zip(emphasis, xs, ys)]
        gram = mp.matrix([[moments[i + j] for j in free] for i in free])
        return [*fixed, *mp.lu_solve(gram, [mp.fdot(rest, powers[k]) for k in free])]

    def errors(coefficients: list[Any]) -> list[Any]:
        return [w * abs(y - mp.polyval(coefficients[::-1], x)) for w, x, y in zip(weights, xs, ys)]

    for _ in range(10):
        found = errors(completed([]))
        largest = max(found)
        emphasis = [e * (error / largest + 0.05) for e, error in zip(emphasis, found)]
    fixed: list[float] = []
    while len(fixed) < count:
        fixed.append(nearest(completed(fixed)[len(fixed)], grade))
    return fixed, float(max(errors(fixed)) * 2 ** PRECISION[grade])


def beyond_linear(function: Curve, low: float, high: float, scale: Curve) -> tuple[Any, ...]:
    """P in function(r) = r + r^2 P(r)."""
    return lambda r: (function(r) - r) / r**2, lambda r: r**2 / scale(r), low, high


def odd(function: Curve, high: float) -> tuple[Any, ...]:
    """P in function(r) = r + r^3 P(r^2)."""

    def ratio(z: Any) -> Any:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    return lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), 0, high**2


def even(function: Curve, high: float) -> tuple[Any, ...]:
    """P in function(r) = 1 + r^2 P(r^2)."""
    return lambda z: (function(mp.sqrt(z)) - 1) / z, lambda z: z / function(mp.sqrt(z)), 0, high**2


def erf_near_zero(z: Any) -> Any:
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1


def erf_tail(high: float) -> tuple[Any, ...]:
    return lambda t: mp.log(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t), 0, high - 1


def erfc_tail(high: float) -> tuple[Any, ...]:
    def curve(q: Any) -> Any:
        x = 4 * (1 + q) / (1 - q)
        return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1

    return curve, lambda q: 1, -3.5 / 4.5, (high - 4) / (high + 4)


def atanh_beyond_cubic(z: Any) -> Any:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2


HALF_LN2, QUARTER_PI, ATANH_RANGE = 0.3467, 0.79, 0.1716
# The curve, its weight and its range, then how many coefficients each grade has.
POLYNOMIALS: dict[str, list[tuple[tuple[Any, ...], dict[str, int]]]] = {
    "exp": [(beyond_linear(mp.expm1, -HALF_LN2, HALF_LN2, mp.expm1), {"float": 5, "double": 10, "mixed": 6})],
    "exp_step": [(beyond_linear(mp.expm1, -0.0217, 0.0217, mp.exp), {"float": 2, "double": 5, "mixed": 2})],
    "log": [(odd(mp.atanh, ATANH_RANGE), {"float": 3, "double": 7, "mixed": 4})],
    "log_step": [
        (beyond_linear(mp.log1p, -0.0175, 0.0175, mp.log1p), {"float": 3}),
        (beyond_linear(mp.log1p, -0.034, 0.034, mp.log1p), {"double": 8, "mixed": 5}),
    ],
    "log_wide": [((atanh_beyond_cubic, lambda z: z * z / 2, 0, ATANH_RANGE**2), {"double": 7})],
    "sin": [(odd(mp.sin, QUARTER_PI), {"float": 3, "double": 6})],
    "cos": [(even(mp.cos, QUARTER_PI), {"float": 4, "double": 7})],
    "tan": [(odd(mp.tan, QUARTER_PI), {"float": 7, "double": 15})],
    "asin": [(odd(mp.asin, 0.5), {"float": 5, "double": 12})],
    "atan": [(odd(mp.atan, 0.5501), {"float": 6, "double": 13})],
    "sinh": [(odd(mp.sinh, HALF_LN2), {"float": 3, "double": 5})],
    "cosh": [(even(mp.cosh, HALF_LN2), {"float": 3, "double": 5})],
    "tanh": [(odd(mp.tanh, 0.5501), {"float": 5, "double": 11})],
    "erf": [((erf_near_zero, lambda z: 1, 0, 1), {"float": 7, "double": 13})],
    "erf_tail": [(erf_tail(4), {"float": 7}), (erf_tail(6), {"double": 17})],
    "erfc_tail": [(erfc_tail(10.5), {"float": 10}), (erfc_tail(27.5), {"double": 23})],
}


def lucky_point(curve: Curve, near: float, grade: str, tries: int) -> tuple[float, float]:
    """A float close to `near` where the curve's value is very nearly a float too, and that value."""
    # Uneven steps, because even ones can move the value by a whole number of ULP.
    steps = np.random.default_rng(0).uniform(-5e-4, 5e-4, tries)
    pairs = [(x, curve(mp.mpf(x))) for x in (nearest(near * (1 + step), grade) for step in steps)]
    x, y = min(pairs, key=lambda pair: abs(pair[1] - nearest(pair[1], grade)))
    return x, nearest(y, grade)


def log_tables(grade: str, size: int) -> dict[str, list[float]]:
    """For the mantissas 1 + k / (size - 1), near-reciprocals and their logarithms, at the index (k - 1) mod size."""
    ln2 = nearest(mp.ln2, grade)
    rows = [(1.0, 0.0)]
    for k in range(1, size - 1):
        # Just below 1, a rounded ln 2 is taken from these, so they carry the same error.
        bias = (ln2 - mp.ln2) * (2 * k > size)
        rows.append(lucky_point(lambda x, bias=bias: bias - mp.log(x), 1 / (1 + k / (size - 1)), grade, 2000))
    rows.append((0.5, ln2))
    reciprocals, logarithms = zip(*rows[1:], rows[0])
    return {"log_reciprocals": list(reciprocals), "log_values": list(logarithms)}


def pieces(function: Curve, offset: float, first_slope: int) -> list[list[float]]:
    """Quartics for 32 pieces, chosen by 5 bits of the float32 x + offset: the centres, then each coefficient.

    The first piece is centred on 0, and leaves out `first_slope * x`.
    """
    rows, worst = {}, 0.0
    first = int(np.float32(offset).view(np.int32)) >> 20
    for index in range(first, first + 32):
        low, high = (float(np.int32(k << 20).view(np.float32)) - offset for k in (index, index + 1))
        centre, value = lucky_point(function, (low + high) / 2, "float", 200) if low else (0.0, 0.0)
        slope = 0 if low else first_slope
        fitted, error = minimax(
            lambda r, c=centre, v=value, s=slope: (function(c + r) - v) / r - s,
            lambda r, c=centre: r / function(c + r),
            *(low - centre, high - centre, 4, "float"),
        )
        rows[index % 32], worst = [centre, value, *fitted], max(worst, error)
    print(f"pieces at offset {offset}: {worst:.3f}")
    return [list(column) for column in zip(*(rows[k] for k in range(32)))]


def main() -> None:
    fitted: dict[str, Any] = {}
    for name, variants in POLYNOMIALS.items():
        for problem, counts in variants:
            for grade, count in counts.items():
                fitted[f"{name}.{grade}"], error = minimax(*problem, count, grade)
                print(f"{name}.{grade}: {error:.3g}")
    for grade, size in (("float", 32), ("double", 16)):
        fitted[f"exp_values.{grade}"] = [nearest(2 ** (mp.mpf(k) / 16), grade) for k in range(16)]
        fitted |= {f"{name}.{grade}": table for name, table in log_tables(grade, size).items()}
    fitted["exp_errors.double"] = [
        float(mp.ln2 * k / 16 - mp.log(x)) for k, x in enumerate(fitted["exp_values.double"])
    ]
    fitted["tanh_pieces.float"] = pieces(mp.tanh, 0.625, 0)
    fitted["erf_pieces.float"] = pieces(mp.erf, 0.3125, 1)
    TARGET.write_text("{\n" + ",\n".join(f'"{key}": {json.dumps(row)}' for key, row in fitted.items()) + "\n}\n")


if __name__ == "__main__":
    main()
