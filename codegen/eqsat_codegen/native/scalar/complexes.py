"""The ops on complex numbers. The circular and hyperbolic functions and general powers call the C library."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from eqsat_codegen.native.scalar import exponentials, logarithms, powers, trigonometry
from eqsat_codegen.native.scalar.functions import real_function
from eqsat_codegen.native.scalar.integers import repeated_product
from eqsat_codegen.native.scalar.library import call_library, repaired
from eqsat_codegen.native.scalar.vectors import Vec, copysign, fma, sqrt, where


class Complex(NamedTuple):
    re: Vec
    im: Vec

    def like(self, number: complex) -> Complex:
        return Complex(self.re.like(number.real), self.re.like(number.imag))

    def each(self, change: Callable[[Vec], Vec]) -> Complex:
        return Complex(change(self.re), change(self.im))

    def is_zero(self) -> Vec:
        return self.re.eq(0) & self.im.eq(0)


def _choose(mask: Vec, a: Complex, b: Complex) -> Complex:
    return Complex(where(mask, a.re, b.re), where(mask, a.im, b.im))


def _add(a: Complex, b: Complex) -> Complex:
    return Complex(a.re + b.re, a.im + b.im)


def _multiply(a: Complex, b: Complex) -> Complex:
    """With the same fused operations as NumPy's own loop."""
    return Complex(fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re))


def _divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, as in NumPy: dividing through by the larger part of `b` leaves no square to overflow."""
    flat = abs(b.re) >= abs(b.im)
    top, bottom = (_choose(flat, z, Complex(z.im, -z.re)) for z in (a, b))
    ratio = bottom.im / bottom.re
    scale = 1 / (bottom.re + bottom.im * ratio)
    quotient = Complex((top.re + top.im * ratio) * scale, (top.im - top.re * ratio) * scale)
    return _choose(b.is_zero(), a.each(lambda part: part * math.inf), quotient)


def _ordered(relation: Callable[[Vec, Vec], Vec]) -> Callable[[Complex, Complex], Vec]:
    return lambda a, b: where(a.re.eq(b.re), relation(a.im, b.im), relation(a.re, b.re) & a.im.compare("ord", b.im))


def _extreme(relation: Callable[[Vec, Vec], Vec]) -> Callable[[Complex, Complex], Complex]:
    return lambda a, b: _choose(a.re.compare("uno", a.im) | _ordered(relation)(a, b), a, b)


def _sign(z: Complex) -> Complex:
    length = real_function("hypot", *z)
    re_infinite, im_infinite = z.each(lambda part: abs(part).eq(math.inf))
    zero = z.re.like(0)
    on_axis = _choose(re_infinite, Complex(copysign(1, z.re), zero), Complex(zero, copysign(1, z.im)))
    unit = _choose(re_infinite ^ im_infinite, on_axis, z.each(lambda part: part / length))
    return _choose(length.eq(0), z.like(0), unit)


def _library(name: str, *args: Complex) -> Complex:
    return Complex(*call_library(f"c{name}", *(part for z in args for part in z), results=2))


def _exp(z: Complex) -> Complex:
    if not z.re.has_fma:
        return _library("exp", z)
    length = exponentials.exp(z.re)
    usual = [length * trigonometry.shifted_sine(z.im, quarter_turns) for quarter_turns in (1, 0)]
    rare = length.compare("ueq", math.inf) | trigonometry.is_huge(z.im) | z.im.is_nan()
    return Complex(*repaired(usual, rare, "cexp", *z))


def _log(z: Complex) -> Complex:
    if not z.re.has_fma:
        return _library("log", z)
    usual = [logarithms.log_of_hypot(*z), trigonometry.moderate_atan2(z.im, z.re)]
    return Complex(*repaired(usual, powers.sum_of_squares(*z)[1], "clog", *z))


def _sqrt(z: Complex) -> Complex:
    total, spoiled = powers.sum_of_squares(*z)
    larger = sqrt((sqrt(total) + abs(z.re)) * 0.5)
    smaller = where(z.im.eq(0), 0, abs(z.im) / (larger + larger))
    root = _choose(z.re < 0, Complex(smaller, larger), Complex(larger, smaller))
    return Complex(*repaired([root.re, copysign(root.im, z.im)], spoiled, "csqrt", *z))


def _in_double(function: Callable[..., Complex]) -> Callable[..., Complex]:
    """For formulas whose steps would each lose some of a complex64 result's accuracy."""

    def widened(*args: Complex) -> Complex:
        result = function(*(z.each(lambda part: part.to("double")) for z in args))
        return result.each(lambda part: part.to(args[0].re.element))

    return widened


def _expm1(z: Complex) -> Complex:
    whole, half_sine = _exp(z), real_function("sin", z.im * 0.5)
    versine = half_sine * half_sine * 2
    near_zero = real_function("expm1", z.re) * (1 - versine) - versine
    return Complex(where(abs(z.re) < 1, near_zero, whole.re - 1), whole.im)


def _log1p(z: Complex) -> Complex:
    whole = _log(Complex(z.re + 1, z.im))
    near_zero = real_function("log1p", fma(z.im, z.im, fma(z.re, z.re, z.re + z.re))) * 0.5
    return Complex(where((abs(z.re) < 0.5) & (abs(z.im) < 2), near_zero, whole.re), whole.im)


def _logistic(z: Complex) -> Complex:
    negative = z.re < 0
    small = _exp(_choose(negative, z, z.each(operator.neg)))
    return _divide(_choose(negative, small, z.like(1)), _add(z.like(1), small))


def _atan2(y: Complex, x: Complex) -> Complex:
    length = _sqrt(_add(_multiply(x, x), _multiply(y, y)))
    turned = _log(_divide(Complex(x.re - y.im, x.im + y.re), length))
    return Complex(turned.im, -turned.re)


def _general_power(a: Complex, b: Complex) -> Complex:
    of_zero = _choose(b.re > 0, a.like(0), a.like(complex(math.nan, math.nan)))
    return _choose(b.is_zero(), a.like(1), _choose(a.is_zero(), of_zero, _library("pow", a, b)))


def _whole_power(a: Complex, exponent: int) -> Complex:
    result = repeated_product(a, abs(exponent), _multiply)
    return result if exponent > 0 else _divide(a.like(1), result)


def _power(a: Complex, b: Complex) -> Complex:
    if b.im.known != 0 or b.re.known not in range(-99, 100) or b.re.known == 0:
        return _general_power(a, b)
    by_products = functools.partial(_whole_power, exponent=int(b.re.known))
    return by_products(a) if b.re.known in (-1, 1, 2) else _in_double(by_products)(a)


def _log_in_base(base: float) -> Callable[[Complex], Complex]:
    return _in_double(lambda z: _log(z).each(lambda part: part * (1 / math.log(base))))


_IN_LIBRARY = [f"{a}{name}{h}" for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")]

COMPLEX_OPS: dict[str, Callable[..., Complex | Vec]] = {
    "add": _add,
    "sub": lambda a, b: Complex(a.re - b.re, a.im - b.im),
    "mul": _multiply,
    "div": _divide,
    "pow": _power,
    "max": _extreme(operator.ge),
    "min": _extreme(operator.le),
    "clamp": lambda low, z, high: _extreme(operator.le)(_extreme(operator.ge)(z, low), high),
    "neg": lambda z: z.each(operator.neg),
    "abs": lambda z: real_function("hypot", *z),
    "sign": _sign,
    "signum": lambda z: _choose(z.is_zero(), z, _sign(z)),
    "eq": lambda a, b: a.re.eq(b.re) & a.im.eq(b.im),
    "ne": lambda a, b: a.re.ne(b.re) | a.im.ne(b.im),
    **{name: _ordered(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "conj": lambda z: Complex(z.re, -z.im),
    "rsqrt": _in_double(lambda z: _divide(z.like(1), _sqrt(z))),
    "sqrt": _sqrt,
    "log": _log,
    "exp": _exp,
    "exp2": _in_double(lambda z: _exp(z.each(lambda part: part * math.log(2)))),
    "expm1": _in_double(_expm1),
    "log2": _log_in_base(2),
    "log10": _log_in_base(10),
    "log1p": _in_double(_log1p),
    "logistic": _in_double(_logistic),
    "atan2": _in_double(_atan2),
    **{name: functools.partial(_library, name) for name in _IN_LIBRARY},
}
