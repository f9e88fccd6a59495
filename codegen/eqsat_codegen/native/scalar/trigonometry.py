"""The circular functions and their inverses."""

import itertools
import math

from eqsat_codegen.native.scalar import avx512
from eqsat_codegen.native.scalar.constants import PI, as_sum, fitted
from eqsat_codegen.native.scalar.exponentials import round_product
from eqsat_codegen.native.scalar.library import repaired
from eqsat_codegen.native.scalar.vectors import Vec, copysign, fma, polynomial, sqrt, where


def is_huge(angle: Vec) -> Vec:
    """Whether three floats' worth of pi are too few to reduce it."""
    return abs(angle) > (2.0**17 if angle.single else 2.0**36)


def _quarter_turn(x: Vec) -> tuple[float, ...]:
    return as_sum(PI / 2, x.element, 3, positive=True)


def _is_odd(quadrant: Vec) -> Vec:
    return (quadrant & 1).ne(0)


def shifted_sine(x: Vec, quarter_turns: int) -> Vec:
    """sin(x + quarter_turns * pi / 2), for an angle that is not huge."""
    n, quadrant = round_product(x, 2 / math.pi, bias=quarter_turns)
    r = x
    for part in _quarter_turn(x):
        r = fma(n, -part, r)
    odd, square = _is_odd(quadrant), r * r
    sine, cosine = fitted("sin", x.element), fitted("cos", x.element)
    if avx512.available(x):
        # A blend under a mask register is cheaper than the second polynomial's multiply-add.
        pairs = itertools.zip_longest(cosine, sine, fillvalue=0.0)
        curve = polynomial(square, [where(odd, x.like(c), s) for c, s in pairs])
    else:
        curve = where(odd, polynomial(square, cosine), polynomial(square, sine))
    leading = where(odd, 1, r)
    result = fma(leading, fma(square, curve, 0.0), leading)  # adding 0.0 keeps the sign of sin(-0.0)
    return (result.bits() ^ ((quadrant << (x.width - 2)) & (1 << (x.width - 1)))).as_float()


def sin(x: Vec) -> Vec:
    return repaired([shifted_sine(x, 0)], is_huge(x), "sin", x)[0]


def cos(x: Vec) -> Vec:
    return repaired([shifted_sine(x, 1)], is_huge(x), "cos", x)[0]


def tan(x: Vec) -> Vec:
    """Its slope magnifies errors, so the reduced angle and its tangent are each kept as a sum of two floats."""
    n, quadrant = round_product(x, 2 / math.pi)
    first, second, third = _quarter_turn(x)
    exact, product = fma(n, -first, x), n * second
    rough = exact - product
    rest = fma(n, -third, ((exact - rough) - product) - fma(n, second, -product))
    r = rough + rest
    r_low, square = rest - (r - rough), r * r
    tail = fma(r * square, polynomial(square, fitted("tan", x.element)), fma(r_low, square, r_low))
    tangent = r + tail
    inverse = -1 / tangent
    cotangent = fma(inverse, fma(inverse, tail - (tangent - r), fma(inverse, tangent, 1)), inverse)
    return repaired([where(_is_odd(quadrant), cotangent, where(x.eq(0), x, tangent))], is_huge(x), "tan", x)[0]


def _angle(eighths: Vec, t: Vec, square: Vec, name: str) -> Vec:
    """eighths * pi / 4 + t + t * square * P(square)"""
    high, low = as_sum(PI / 4, t.element)
    return fma(eighths, high, t + fma(t * square, polynomial(square, fitted(name, t.element)), eighths * low))


def _half_angle(x: Vec) -> tuple[Vec, Vec, Vec]:
    """Whether |x| is past 1/2, where acos|x| = 2 asin(s) for s^2 = (1 - |x|) / 2; the series' square; and 2s."""
    far, square = abs(x) > 0.5, fma(abs(x), -0.5, 0.5)
    return far, where(far, square, x * x), sqrt(square * 4)


def asin(x: Vec) -> Vec:
    far, square, chord = _half_angle(x)
    return copysign(_angle(where(far, 2, x.like(0)), where(far, -chord, abs(x)), square, "asin"), x)


def acos(x: Vec) -> Vec:
    far, square, chord = _half_angle(x)
    eighths = where(far, where(x < 0, 4, x.like(0)), 2)
    return _angle(eighths, where(far, copysign(chord, x), -x), square, "asin")


def _first_quadrant(rise: Vec, run: Vec) -> tuple[Vec, Vec]:
    """k and t, with atan(rise / run) = k pi / 4 + atan(t) and |t| <= 0.55. `run` is positive if `rise` is 0."""
    level, steep = rise * (1 / 0.55) < run, run * (1 / 0.55) < rise
    t = where(level, rise, where(steep, -run, rise - run)) / where(level, run, where(steep, rise, rise + run))
    return where(level, 0, where(steep, 2, rise.like(1))), t


def atan(x: Vec) -> Vec:
    eighths, t = _first_quadrant(abs(x), x.like(1))
    return copysign(_angle(eighths, t, t * t, "atan"), x)


def moderate_atan2(y: Vec, x: Vec) -> Vec:
    """Where |x| + |y| does not overflow."""
    eighths, t = _first_quadrant(abs(y), where(y.eq(0) & x.eq(0), 1, abs(x)))
    left = x.bits() < 0
    return copysign(_angle(where(left, 4 - eighths, eighths), where(left, -t, t), t * t, "atan"), y)


def atan2(y: Vec, x: Vec) -> Vec:
    return repaired([moderate_atan2(y, x)], (abs(x) + abs(y)).eq(math.inf), "atan2", y, x)[0]
