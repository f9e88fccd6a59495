"""Logarithms, and the inverse hyperbolic functions."""

import math
from fractions import Fraction

from eqsat_codegen.native.scalar import avx512
from eqsat_codegen.native.scalar.constants import LN2, LN10, as_sum, fitted
from eqsat_codegen.native.scalar.exponentials import round_product, split_ln2
from eqsat_codegen.native.scalar.vectors import Vec, at_least, at_most, copysign, fma, polynomial, sqrt, where


def _split(x: Vec) -> tuple[Vec, Vec]:
    """f and e in x = (1 + f) * 2 ** e, with 1 + f within a factor of sqrt 2 of 1. An infinite logarithm is all in e."""
    if avx512.available(x):
        mantissa, exponent = avx512.mantissa(x), avx512.exponent(x)
        high = mantissa > math.sqrt(2)
        return where(high, fma(mantissa, 0.5, -1), mantissa - 1), where(high, exponent + 1, exponent)
    fraction_bits, bias = x.format
    subnormal = x < x.format.smallest_normal
    lowest, whole = x.like(math.sqrt(0.5)).bits(), 2.0**fraction_bits
    moved = (where(subnormal, x * whole, x).bits() + (x.like(1).bits() - lowest)).unsigned
    mantissa = ((moved & (int(whole) - 1)) + lowest).as_float()
    exponent = ((moved >> fraction_bits) | x.like(whole).bits()).as_float()
    exponent = exponent - where(subnormal, whole + bias + fraction_bits, x.like(whole + bias))
    outside = where(x.eq(0), -math.inf, x.like(math.nan))
    return mantissa - 1, where(x > 0, where(x < math.inf, exponent, x), outside)


def _beyond_linear(f: Vec, grade: str) -> Vec:
    """log(1 + f) - f, from the series of 2 atanh(s) for s = f / (2 + f)."""
    s = f / (f + 2)
    square = s * s
    return s * fma(square, polynomial(square, [2 * c for c in fitted("log", grade)]), -f)


def log(x: Vec, addend: Vec | None = None, grade: str | None = None) -> Vec:
    """`addend` joins the small terms, before the last rounding."""
    grade = grade or x.element
    if avx512.available(x):
        mantissa, reciprocals = avx512.mantissa(x), fitted("log_reciprocals", x.element)
        index = round_product(mantissa, len(reciprocals) - 1).bits
        r = fma(mantissa, avx512.look_up(reciprocals, index), -1)
        coarse = fma(avx512.exponent(x), math.log(2), avx512.look_up(fitted("log_values", x.element), index))
        curve = polynomial(r, fitted("log_step", grade))
        return coarse + (fma(r * r, curve, r) if addend is None else fma(r * r, curve, addend) + r)
    f, exponent = _split(x)
    high, low = split_ln2(x)
    small = _beyond_linear(f, grade)
    return fma(exponent, high, f + fma(exponent, low, small if addend is None else small + addend))


def log_for_single(x: Vec) -> Vec:
    """A float32's logarithm in float64, as accurate as a float32 power needs it."""
    if avx512.available(x):
        return log(x.to("double"), grade="mixed")
    f, exponent = (part.to("double") for part in _split(x))
    return fma(exponent, math.log(2), f + _beyond_linear(f, "mixed"))


def _in_base(x: Vec, log_of_base: Fraction) -> Vec:
    f, exponent = _split(x)
    high, low = as_sum(1 / log_of_base, x.element)
    fraction = fma(f, high, fma(_beyond_linear(f, x.element), high, f * low))
    if log_of_base == LN2:
        return exponent + fraction
    high, low = as_sum(LN2 / log_of_base, x.element, positive=True)
    return fma(exponent, high, fma(exponent, low, fraction))


def log2(x: Vec) -> Vec:
    return _in_base(x, LN2)


def log10(x: Vec) -> Vec:
    return _in_base(x, LN10)


def _sum_and_error(larger: Vec, smaller: Vec) -> tuple[Vec, Vec]:
    total = larger + smaller
    return total, smaller - (total - larger)


def wide_log(x: Vec) -> tuple[Vec, Vec]:
    """A float64 logarithm as a sum that is good to about 64 bits. The second term is NaN if the first is infinite."""
    f, exponent = _split(x)
    divisor, divisor_low = _sum_and_error(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) * inverse
    square = s * s
    cube = square * s
    cube_low = fma(fma(s, s, -square), s, fma(square, s, -cube))
    # log(1 + f) = 2s + s^3 (2/3 + s^2 P(s^2)), and its slope in s is 2 / (1 - s^2).
    two_thirds, two_thirds_low = as_sum(Fraction(2, 3), x.element)
    higher = fma(square, polynomial(square, fitted("log_wide", x.element)), two_thirds_low)
    factor, factor_low = _sum_and_error(x.like(two_thirds), higher)
    series = fma(cube, factor, s + s)
    low = fma(cube, factor, (s + s) - series)
    low = fma(cube, factor_low, fma(cube_low, factor, fma(s_low, polynomial(square, [2, 2, 2]), low)))
    ln2_high, ln2_low = split_ln2(x)
    total, error = _sum_and_error(exponent * ln2_high, series)
    return total, fma(exponent, ln2_low, low) + error


def _or_zero(correction: Vec) -> Vec:
    """A correction is 0 / 0 or the like just where the result is exact or not finite."""
    return where(correction.is_nan(), 0, correction)


def log1p(x: Vec) -> Vec:
    total, error = _sum_and_error(x.like(1), x)
    return copysign(log(total, _or_zero(error / total)), x)


def log_of_hypot(x: Vec, y: Vec) -> Vec:
    """Accurate near the unit circle too. The squares must be in range."""
    larger, smaller = at_least(abs(x), abs(y)), at_most(abs(x), abs(y))
    first, second = larger * larger, smaller * smaller
    total, error = _sum_and_error(first, second)
    error = error + (fma(larger, larger, -first) + fma(smaller, smaller, -second))
    total, error = _sum_and_error(total, error)
    return log(total, _or_zero(error / total)) * 0.5


def _log_with_root(a: Vec, radicand: Vec, radicand_low: Vec, root_is_larger: bool) -> Vec:
    """log(a + sqrt(radicand)), where the radicand is a^2 + 1 or a^2 - 1."""
    root = sqrt(radicand)
    root_low = (fma(-root, root, radicand) + radicand_low) / (root + root)
    total, error = _sum_and_error(root, a) if root_is_larger else _sum_and_error(a, root)
    huge = a > 2.0**60
    return log(where(huge, a, total), where(huge, math.log(2), _or_zero((error + root_low) / total)))


def _odd_from_magnitude(x: Vec, magnitude: Vec) -> Vec:
    return where(abs(x) < 2.0 ** -(x.format.fraction_bits // 2 + 2), x, copysign(magnitude, x))


def asinh(x: Vec) -> Vec:
    radicand = fma(x, x, 1)
    return _odd_from_magnitude(x, _log_with_root(abs(x), radicand, fma(x, x, 1 - radicand), root_is_larger=True))


def acosh(x: Vec) -> Vec:
    square = x * x
    return where(x < 1, math.nan, _log_with_root(x, square - 1, fma(x, x, -square), root_is_larger=False))


def atanh(x: Vec) -> Vec:
    (above, above_low), (below, below_low) = (_sum_and_error(x.like(1), a) for a in (abs(x), -abs(x)))
    ratio = above / below
    residual = fma(-ratio, below_low, fma(-ratio, below, above) + above_low)
    return _odd_from_magnitude(x, log(ratio, _or_zero(residual / above)) * 0.5)
