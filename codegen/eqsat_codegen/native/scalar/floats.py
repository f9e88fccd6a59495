"""The ops on floats whose results are exact or correctly rounded."""

import math
import operator
from collections.abc import Callable

import ml_dtypes

from eqsat.ir.types import HALVES, DType
from eqsat_codegen.native.scalar.halves import decode_half, encode_half
from eqsat_codegen.native.scalar.library import call_library, repaired
from eqsat_codegen.native.scalar.vectors import Vec, at_least, at_most, copysign, fma, sqrt, where


def _is_number(x: Vec) -> bool:
    return x.known is not None and not math.isnan(x.known)


def _nan_wins(bound: Callable[[Vec, Vec], Vec]) -> Callable[[Vec, Vec], Vec]:
    def extreme(a: Vec, b: Vec) -> Vec:
        if _is_number(a):
            a, b = b, a
        # Only `b` is tested, which keeps the test out of the chain through a reduction's accumulator.
        return bound(a, b) if _is_number(b) else where(b.is_nan(), b, bound(a, b))

    return extreme


_maximum, _minimum = _nan_wins(at_least), _nan_wins(at_most)


def _truncated_remainder(a: Vec, b: Vec) -> Vec:
    if not a.has_fma:
        return call_library("fmod", a, b)[0]
    dividend, divisor = abs(a), abs(b)
    quotient = (dividend / divisor).intrinsic("trunc")
    rest = fma(-quotient, divisor, dividend)  # exact, though the quotient may be one too many
    rest = where(dividend < divisor, dividend, where(rest < 0, rest + divisor, rest))
    return repaired([copysign(rest, a)], quotient > 2.0**a.format.fraction_bits, "fmod", a, b)[0]


def _overshot(rest: Vec, b: Vec) -> Vec:
    return rest.ne(0) & ((rest < 0) ^ (b < 0))


def _modulo(a: Vec, b: Vec) -> Vec:
    rest = _truncated_remainder(a, b)
    return copysign(where(_overshot(rest, b), rest + b, rest), b)


def _floor_divide(a: Vec, b: Vec) -> Vec:
    """Python's definition, which agrees with `mod` where floor(a / b) would not."""
    rest, plain = _truncated_remainder(a, b), a / b
    near = (a - rest) / b
    near = where(_overshot(rest, b), near - 1, near)
    whole = near.intrinsic("floor")
    whole = where(near - whole > 0.5, whole + 1, whole)
    return where(b.eq(0), plain, where(near.eq(0), copysign(0, plain), whole))


def _round_away(x: Vec) -> Vec:
    just_under_half = 0.5 - 2.0 ** -(x.format.fraction_bits + 2)
    return (x + copysign(just_under_half, x)).intrinsic("trunc")


def _signum(x: Vec) -> Vec:
    return where(x.compare("one", 0), copysign(1, x), x)


def next_after(x: Vec, toward: Vec, dtype: DType) -> Vec:
    bits = encode_half(x, dtype) if dtype in HALVES else x.bits()
    stepped = bits + where((x < toward) ^ (x > 0), -1, bits.like(1))
    neighbour = decode_half(stepped, dtype) if dtype in HALVES else stepped.as_float()
    neighbour = where(x.eq(0), copysign(float(ml_dtypes.finfo(dtype).smallest_subnormal), toward), neighbour)
    # At a tie between zeros NumPy's float16 keeps its first operand, where C takes the second.
    tie = x if dtype.name == "float16" else toward
    return where(x.compare("uno", toward), math.nan, where(x.eq(toward), tie, neighbour))


def reduce_precision(x: Vec, exponent_bits: Vec, mantissa_bits: Vec, dtype: DType) -> Vec:
    info, (fraction_bits, own_bias) = ml_dtypes.finfo(dtype), x.format
    # The subnormals of float16 are normal in float32, so it is rounded in its own encoding.
    bits = encode_half(x, dtype) if dtype in HALVES else x.bits()
    dropped = (info.nmant - at_most(at_least(mantissa_bits, 0), info.nmant)).to(bits.element)
    unit = bits.like(1) << dropped
    implicit_one = where(abs(x) < float(info.smallest_normal), 0, bits.like(1 << info.nmant))
    odd = ((bits | implicit_one) & unit).ne(0).to(bits.element)
    nearest = (bits + ((unit - 1 + odd).unsigned >> 1)) & -unit
    value = decode_half(nearest, dtype) if dtype in HALVES else nearest.as_float()

    kept = at_most(at_least(exponent_bits, 1), info.nexp).to(f"i{x.width}")
    bias = (kept.like(1) << (kept - 1)) - 1
    too_large, least = (((own_bias + 1 + k) << fraction_bits).as_float() for k in (bias, -bias))
    ranged = copysign(where(abs(value) >= too_large, math.inf, where(abs(value) < least, 0, value)), x)
    return where(x.is_nan(), x, where(kept < info.nexp, ranged, value))


# Their results need no rounding to a 16-bit type if their operands have that type.
CLOSED_OPS: dict[str, Callable[..., Vec]] = {
    "rem": _truncated_remainder,
    "max": _maximum,
    "min": _minimum,
    "fmax": lambda a, b: where(a.is_nan(), b, at_least(a, b)),
    "fmin": lambda a, b: where(a.is_nan(), b, at_most(a, b)),
    "clamp": lambda low, x, high: _minimum(_maximum(x, low), high),
    "neg": operator.neg,
    "abs": abs,
    "sign": lambda x: _signum(x) + 0.0,
    "signum": _signum,
    "is_finite": Vec.is_finite,
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "trunc": lambda x: x.intrinsic("trunc"),
    "round_even": lambda x: x.intrinsic("rint"),
    "round_away": _round_away,
    "copysign": copysign,
}

ROUNDED_OPS: dict[str, Callable[..., Vec]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floor_div": _floor_divide,
    "mod": _modulo,
    "sqrt": sqrt,
}
