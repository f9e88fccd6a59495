"""Measures the real math functions against wider arithmetic. Run it for the table in docs/numerics.md."""

import argparse

import ml_dtypes
import mpmath
import numpy as np
import scipy.special

from eqsat.ir.scalar_ops import SCALAR_OPS
from eqsat.ir.types import F32, F64
from scalar_harness import all_pairs, compile_op, machines, random_bits, special_values

FUNCTIONS = [name for name, op in SCALAR_OPS.items() if not op.exact]


def _error_function(name):
    def exact(x):
        if x.dtype == F64:
            return getattr(scipy.special, name)(x)
        with mpmath.workprec(80):
            values = [getattr(mpmath, name)(float(v)) for v in np.clip(x, -30, 30)]
        return np.where(x == 0, float(name == "erfc") or x, [np.longdouble(mpmath.nstr(v, 25)) for v in values])

    return exact


_EXACT = {
    **{name: getattr(np, name) for name in FUNCTIONS if hasattr(np, name)},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "erf": _error_function("erf"),
    "erfc": _error_function("erfc"),
}


def exact_values(name, *args):
    """In long double for float64, and in float64 for the rest."""
    wide = np.longdouble if args[0].dtype == F64 else F64
    with np.errstate(all="ignore"):
        # As full arrays, because NumPy turns some scalar exponents into other functions.
        return _EXACT[name](*(np.array(x, wide) for x in np.broadcast_arrays(*args)))


def ulp_errors(got, exact):
    """Infinite where a NaN, an infinity or the sign of a zero is wrong."""
    info = ml_dtypes.finfo(got.dtype)
    with np.errstate(all="ignore"):
        wide, overflow = got.astype(exact.dtype), np.ldexp(exact.dtype.type(1), info.maxexp)
        exponent = np.where(exact == 0, info.minexp, np.maximum(np.frexp(exact)[1] - 1, info.minexp))
        near, target = (np.clip(x, -overflow, overflow) for x in (wide, exact))
        errors = np.ldexp(abs(near - target), info.nmant - np.minimum(exponent, info.maxexp - 1))
        wrong = np.isnan(errors) | (np.signbit(wide) != np.signbit(exact)) | ((exact == 0) & (wide != 0))
        wrong |= np.isinf(exact) & ~np.isinf(wide)
    return np.where(np.isnan(exact) & np.isnan(wide), 0, np.where(wrong, np.inf, errors))


def samples(name, dtype, size, rng):
    """Operands from the whole range, and from the places where the functions are hard."""
    info, size = ml_dtypes.finfo(dtype), size // 10

    def spread(low, high):
        return rng.choice([-1, 1], size) * 2 ** rng.uniform(low, high, size)

    def mixture():
        overflow = info.maxexp * rng.choice([-1.04, -1, 1], size) * rng.choice([1, np.log(2)], size)
        near_turns = np.round(spread(0, 40)) * (np.pi / 2) + spread(-50, 0) * rng.integers(0, 2, size)
        uniform = [rng.uniform(-bound, bound, size) for bound in (1, 2, 6, 30)]
        groups = [*uniform, spread(-60, 40), spread(-8, 11), 1 + spread(-info.nmant, 0), near_turns]
        groups.append(overflow + rng.uniform(-8, 8, size))
        return np.concatenate([np.concatenate(groups).astype(dtype), random_bits(rng, dtype, size)])

    with np.errstate(all="ignore"):
        x = mixture()
        if SCALAR_OPS[name].arity == 1:
            return (np.concatenate([special_values(dtype), x]),)
        y = np.where(rng.random(len(x)) < 0.5, mixture(), rng.permutation(mixture()))
        if name == "pow":
            in_range = rng.uniform(-1.05, 1, len(x)) * info.maxexp / np.log2(abs(x.astype(F64)))
            y = np.choose(rng.integers(0, 3, len(x)), [y.astype(F64), in_range, np.round(in_range)]).astype(dtype)
            x = np.where(rng.random(len(x)) < 0.7, abs(x), x)
    return tuple(map(np.concatenate, zip(all_pairs(special_values(dtype)), (x, y))))


def largest_errors(name, dtype, batches, targets):
    """For each machine, the largest error in ULP and the operands that gave it."""
    worst, kernels = dict.fromkeys(targets, (0.0, ())), None
    for args in batches:
        kernels = kernels or {cpu: compile_op(machine, name, dtype, args) for cpu, machine in targets.items()}
        exact = exact_values(name, *args)
        for cpu, kernel in kernels.items():
            errors = ulp_errors(kernel(*args), exact)
            at = errors.argmax()
            worst[cpu] = max(worst[cpu], (float(errors[at]), tuple(float(x[at] if x.ndim else x) for x in args)))
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=FUNCTIONS)
    parser.add_argument("--batches", type=int, default=20, help="of 100,000 operands each")
    parser.add_argument("--where", action="store_true", help="print the worst operands too")
    options = parser.parse_args()
    print("| Function |", " | ".join(f"{dtype} {cpu}" for dtype in (F32, F64) for cpu in machines()), "|")
    for name in options.names:
        cells = []
        for dtype in (F32, F64):
            rng, size = np.random.default_rng(0), 2_000 if name.startswith("erf") and dtype == F64 else 100_000
            batches = (samples(name, dtype, size, rng) for _ in range(options.batches))
            found = largest_errors(name, dtype, batches, machines()).values()
            cells += [f"{error:.2f}" + f" at {where}" * options.where for error, where in found]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
