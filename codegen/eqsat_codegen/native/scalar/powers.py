"""Powers and roots of floats."""

import decimal
import math
from fractions import Fraction

from eqsat_codegen.native.scalar import avx512
from eqsat_codegen.native.scalar.constants import as_sum
from eqsat_codegen.native.scalar.exponentials import exp, exp_as_single, wide_exp
from eqsat_codegen.native.scalar.integers import whole_power
from eqsat_codegen.native.scalar.library import repaired
from eqsat_codegen.native.scalar.logarithms import log, log_for_single, wide_log
from eqsat_codegen.native.scalar.vectors import Vec, copysign, fma, polynomial, sqrt, where


def rsqrt(x: Vec) -> Vec:
    if not avx512.available(x):
        return 1 / sqrt(x)
    rough = avx512.rough_rsqrt(x)
    error = fma(-(x * rough), rough, 1)
    series = polynomial(error, [1 / 2] if x.single else [1 / 2, 3 / 8, 5 / 16, 35 / 128])  # of (1 - error) ** -0.5
    return where(error.is_nan(), rough, fma(rough * series, error, rough))


def cbrt(x: Vec) -> Vec:
    """A step of Newton's method, after which a perfect cube has its exact root."""
    rough = exp(log(abs(x)) * (1 / 3))
    step = fma(-rough, rough, abs(x) / rough) / (rough * 3)
    return copysign(where(step.is_nan(), rough, rough + step), x)


def sum_of_squares(x: Vec, y: Vec) -> tuple[Vec, Vec]:
    """The sum, and the lanes where it is not finite or where underflow spoils it or its rounding error."""
    total = fma(x, x, y * y)
    underflowed = (total < x.format.smallest_normal * 2.0**x.format.fraction_bits) & (x.ne(0) | y.ne(0))
    return total, underflowed | total.compare("ueq", math.inf)


def hypot(x: Vec, y: Vec) -> Vec:
    total, spoiled = sum_of_squares(x, y)
    return repaired([sqrt(total)], spoiled, "hypot", x, y)[0]


def constant_power(x: Vec, exponent: float) -> Vec | None:
    """By products and roots, for the exponents at which they stay within 2 ULP."""
    if exponent in (0, 1, 2, 3, 4):
        return whole_power(x, int(exponent))
    if exponent in (-1, -2):
        return whole_power(1 / x, -int(exponent))
    halves = exponent * 2
    if exponent not in (0.5, -0.5, 1.5) and not (x.single and abs(halves) <= 64 and halves.is_integer()):
        return None
    if not exponent.is_integer():
        x = where(x.eq(-math.inf), math.inf, x + 0.0)  # unlike sqrt, pow ignores the sign of these two
    if exponent in (0.5, -0.5, 1.5):
        return sqrt(x) if exponent == 0.5 else rsqrt(x) if exponent == -0.5 else x * sqrt(x)
    wide = x.to("double")
    if exponent.is_integer():
        return whole_power(wide if exponent > 0 else 1 / wide, int(abs(exponent))).to("float")
    return whole_power(sqrt(wide) if exponent > 0 else rsqrt(wide), int(abs(halves))).to("float")


def _positive_power(x: Vec, y: Vec) -> Vec:
    """exp(y log x), with the logarithm wide enough that a large product still has its last bits."""
    wide = y.to("double")
    if x.known is not None and 0 < x.known < math.inf:
        logarithm = Fraction(decimal.Context(prec=40).ln(decimal.Decimal.from_float(x.known)))
        high, low = map(wide.like, as_sum(logarithm, "double"))
    elif x.single:
        high = log_for_single(x)
    else:
        high, low = wide_log(x)
    product = wide * high
    if x.single:
        return exp_as_single(product)
    return wide_exp(product, fma(y, low, fma(y, high, -product)))


def power(x: Vec, y: Vec) -> Vec:
    if x.known is not None and 0 < x.known < math.inf and x.known != 1:
        return _positive_power(x, y)
    magnitude = _positive_power(abs(x), y)
    if y.known is not None and math.isfinite(y.known) and y.known:
        if y.known.is_integer():
            return copysign(magnitude, x) if y.known % 2 else magnitude
        return where((x < 0) & (x > -math.inf), math.nan, magnitude)
    magnitude = where(y.eq(0) | abs(x).eq(1), 1, magnitude)
    whole, half = y.intrinsic("trunc").eq(y), y * 0.5
    signed = where(whole & half.intrinsic("trunc").ne(half), copysign(magnitude, x), magnitude)
    return where((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)
