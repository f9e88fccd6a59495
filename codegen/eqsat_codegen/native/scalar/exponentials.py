"""exp and the functions that are built on it."""

import math
from fractions import Fraction
from typing import NamedTuple

from eqsat_codegen.native.scalar import avx512
from eqsat_codegen.native.scalar.constants import LN2, fitted
from eqsat_codegen.native.scalar.vectors import Vec, at_least, at_most, copysign, fma, polynomial, where


class Rounded(NamedTuple):
    """A number that was rounded by adding a large constant, which leaves it as an integer in the sum's low bits."""

    value: Vec
    bits: Vec


def round_product(x: Vec, factor: float, step: float = 1, bias: int = 0) -> Rounded:
    """x * factor to the nearest multiple of `step`. The bits hold `bias` plus the number of steps."""
    shifter = (1.5 * 2.0**x.format.fraction_bits + bias) * step
    shifted = x + shifter if factor == 1 else fma(x, factor, shifter)
    return Rounded(shifted - shifter, shifted.bits().unsigned)


def split_ln2(x: Vec) -> tuple[float, float]:
    """ln 2 as two positive floats. The first is short enough that its product with any exponent is exact."""
    unit = 2 ** (15 if x.single else 41)
    high = Fraction(math.floor(LN2 * unit), unit)
    return float(high), float(LN2 - high)


def _power_of_two(biased: Vec, model: Vec) -> Vec:
    return (biased << model.format.fraction_bits).as_float()


class Reduced(NamedTuple):
    """x = n ln 2 + r, where |r| <= ln(2) / 2. `head + tail` is r to more than working precision."""

    n: Rounded
    r: Vec
    head: Vec

    @property
    def tail(self) -> Vec:
        return self.n.value * -split_ln2(self.r)[1]

    def power(self, offset: int = 0) -> Vec:
        """2 ** (n + offset), which must be normal."""
        return _power_of_two(self.n.bits + (offset - self.r.format.bias), self.r)

    def scaled(self, x: Vec) -> Vec:
        """x * 2 ** n, for an argument that is within `_reach`."""
        if avx512.available(x):
            return avx512.scale(x, self.n.value)
        half = self.n.bits >> 1
        return x * _power_of_two(half, x) * _power_of_two(self.n.bits - half, x)

    def expm1(self) -> Vec:
        """Of r."""
        return fma(self.r * self.r, polynomial(self.r, fitted("exp", self.r.element)), self.r)


def _reach(x: Vec, binade: float = math.log(2)) -> float:
    return 2 * x.format.bias * binade


def _not_underflowing(x: Vec, binade: float = math.log(2)) -> Vec:
    """Underflow is slow, so an argument that gives 0 moves to where both factors in `Reduced.scaled` are just 0."""
    return where(x < -(x.format.bias + x.format.fraction_bits + 1) * binade, -_reach(x, binade), x)


def _within_reach(x: Vec, binade: float = math.log(2)) -> Vec:
    return at_most(_not_underflowing(x, binade), _reach(x, binade))


def reduce(x: Vec, step: float = 1) -> Reduced:
    high, low = split_ln2(x)
    n = round_product(x, 1 / math.log(2), step, 2 * x.format.bias if step == 1 else 0)
    head = fma(n.value, -high, x)
    return Reduced(n, fma(n.value, -low, head), head)


def _from_table(n: Rounded, r: Vec, grade: str) -> Vec:
    # A huge or infinite argument leaves nonsense in r. Once that is bounded, n alone decides the result.
    r = avx512.limit_magnitude(r, 0.5)
    base = avx512.look_up(fitted("exp_values", r.element), n.bits)
    return avx512.scale(fma(base * r, polynomial(r, [1, *fitted("exp_step", grade)]), base), n.value)


def _from_series(reduced: Reduced) -> Vec:
    return reduced.scaled(polynomial(reduced.r, [1, 1, *fitted("exp", reduced.r.element)]))


def exp(x: Vec) -> Vec:
    if avx512.available(x):
        n, r, _ = reduce(x, 1 / 16)
        return _from_table(n, r, x.element)
    return _from_series(reduce(_within_reach(x)))


def exp_as_single(x: Vec) -> Vec:
    """Of a float64, as a float32. The narrower range makes one power of two and one part of ln 2 enough."""
    if avx512.available(x):
        n, r, _ = reduce(x, 1 / 16)
        return _from_table(n, r, "mixed").to("float")
    x = at_most(at_least(x, -200), 200)
    n = round_product(x, 1 / math.log(2), bias=x.format.bias)
    series = polynomial(fma(n.value, -math.log(2), x), [1, 1, *fitted("exp", "mixed")])
    return (series * _power_of_two(n.bits, x)).to("float")


def wide_exp(x: Vec, low: Vec) -> Vec:
    """exp(x + low) in float64, close enough that a result that is a float comes out exactly.

    `low` is within a few ULP of x. It may be anything if the result overflows or underflows.
    """
    if avx512.available(x):
        n, r, _ = reduce(x, 1 / 16)
        return _from_table(n, r + (low + avx512.look_up(fitted("exp_errors", "double"), n.bits)), "double")
    reduced = reduce(_within_reach(x))
    tail = reduced.tail + where(abs(x) < _reach(x), low, 0)
    r, linear = reduced.head + tail, reduced.head + 1
    small = fma(r * r, polynomial(r, fitted("exp", "double")), tail + (reduced.head - (linear - 1)))
    return reduced.scaled(linear + small)


def exp2(x: Vec) -> Vec:
    if avx512.available(x):
        n = round_product(x, 1, 1 / 16)
        return _from_table(n, (x - n.value) * math.log(2), x.element)
    x = _within_reach(x, 1)
    n = round_product(x, 1, bias=2 * x.format.bias)
    r = (x - n.value) * math.log(2)
    return _from_series(Reduced(n, r, r))


def unless_tiny(x: Vec, result: Vec) -> Vec:
    """For a function that is x itself near 0, where halving would lose a subnormal's bits or a zero's sign."""
    return where(abs(x) < 2.0**-60, x, result)


def expm1(x: Vec) -> Vec:
    reduced = reduce(at_most(at_least(x, -40), (x.format.bias + 1.25) * math.log(2)))
    r, half = reduced.r, reduced.power(-1)  # 2 ** n may overflow where the result does not
    curve = fma(r * r, polynomial(r, fitted("exp", x.element)), reduced.tail)
    halved = fma(half, curve, fma(half, reduced.head, half - 0.5))
    return unless_tiny(x, halved + halved)


def logistic(x: Vec) -> Vec:
    """With e = exp(-|x|), it is e / (1 + e) or 1 / (1 + e). The roundings of the sum and the quotient are undone."""
    reduced = reduce(_not_underflowing(-abs(x)))
    growth, power = reduced.expm1(), reduced.scaled(x.like(1))
    total = fma(power, growth, power + 1)
    lost = fma(power, growth, power - (total - 1))
    inverse = 1 / total
    correction = fma(-inverse, lost, fma(-inverse, total, 1))
    negative = x < 0
    excess = where(negative, fma(correction, growth, correction) + growth, correction)
    result = fma(inverse, excess, inverse)
    return where(negative, reduced.scaled(result), result)


def _hyperbolic(x: Vec, sign: int) -> Vec:
    """(exp|x| + sign * exp(-|x|)) / 2, by the addition formula at n ln 2. It works in quarters, against overflow."""
    reduced = reduce(at_most(abs(x), (x.format.bias + 2.25) * math.log(2)))
    rising = reduced.power(-3)
    falling = (sign / 64) / rising
    value, slope = rising + falling, rising - falling
    square = reduced.r * reduced.r
    odd = fma(reduced.r * square, polynomial(square, fitted("sinh", x.element)), reduced.tail)
    even = square * polynomial(square, fitted("cosh", x.element))
    small = fma(value, even, fma(slope, odd, falling - (value - rising)))
    return (fma(slope, reduced.head, value) + small) * 4


def sinh(x: Vec) -> Vec:
    return unless_tiny(x, copysign(_hyperbolic(x, -1), x))


def cosh(x: Vec) -> Vec:
    return _hyperbolic(x, 1)


def odd_series(x: Vec, square: Vec, name: str) -> Vec:
    return fma(x * square, polynomial(square, fitted(name, x.element)), x)


def _piecewise(x: Vec, name: str, offset: float, first_slope_apart: bool) -> Vec:
    """An odd float32 function that levels off, from 32 quartics, eight to each binade of |x| + offset."""
    magnitude = at_most(abs(x), 14.99 * offset)
    shifted = magnitude + offset
    index = shifted.bits().unsigned >> 20
    centre, value, *others = (avx512.look_up(row, index) for row in fitted(name, "float"))
    if first_slope_apart:
        value = where(shifted < 1.1 * offset, magnitude, value)
    return copysign(polynomial(magnitude - centre, [value, *others]), x)


def tanh(x: Vec) -> Vec:
    if x.single and avx512.available(x):
        return _piecewise(x, "tanh_pieces", 0.625, first_slope_apart=False)
    # One series serves both ranges: of x near 0, and beyond that of r in x = n ln(2) / 2 + r, by the addition formula.
    magnitude = at_most(abs(x), 20)
    n, is_far = round_product(magnitude, 2 / math.log(2), bias=x.format.bias - 1), magnitude > 0.55
    r = fma(where(is_far, n.value, 0), -math.log(2) / 2, magnitude)
    near, half_power = odd_series(r, r * r, "tanh"), _power_of_two(n.bits, x)
    far = 1 - (1 - near) / fma(half_power - 0.5, near, half_power + 0.5)
    return copysign(where(is_far, far, near), x)


def _erf_near_zero(x: Vec) -> Vec:
    return fma(x, polynomial(x * x, fitted("erf", x.element)), x)


def erf(x: Vec) -> Vec:
    if x.single and avx512.available(x):
        return _piecewise(x, "erf_pieces", 0.3125, first_slope_apart=True)
    magnitude = at_most(abs(x), 4 if x.single else 6)
    reduced = reduce(polynomial(magnitude - 1, fitted("erf_tail", x.element)))
    power = reduced.power()
    far = fma(-power, reduced.expm1(), 1 - power)
    return copysign(where(magnitude < 1, _erf_near_zero(magnitude), far), x)


def erfc(x: Vec) -> Vec:
    """For a = |x| past 1/2 it is exp(-a^2) (1 + P(q)) / (1 + 2a), where q = (a - 4) / (a + 4)."""
    a = at_most(abs(x), 10.5 if x.single else 27.5)
    step = 1 / (a + 4)
    q = (a - 4) * step
    q = fma(fma(-q, a, fma(q + 1, -4, a)), step, q)
    excess = polynomial(q, fitted("erfc_tail", x.element))
    inverse = 0.5 / (a + 0.5)
    ratio = fma(excess, inverse, inverse)
    ratio_low = (fma(ratio * -2, a, 1 - ratio) + excess) * inverse

    square = a * a
    reduced = reduce(-square)
    growth = reduced._replace(r=reduced.head + (reduced.tail + fma(-a, a, square))).expm1()
    far = reduced.scaled(ratio + fma(ratio, growth, fma(ratio_low, growth, ratio_low)))
    return where(a < 0.5, 1 - _erf_near_zero(x), where(x < 0, 2 - far, far))
