"""The ops on complex numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from eqsat_codegen.native.scalar.library import call_library
from eqsat_codegen.native.scalar.vectors import Vec, fma, where


class Complex(NamedTuple):
    re: Vec
    im: Vec


def _choose(mask: Vec, a: Complex, b: Complex) -> Complex:
    return Complex(where(mask, a.re, b.re), where(mask, a.im, b.im))


def multiply(a: Complex, b: Complex) -> Complex:
    """With the same fused operations as NumPy's own loop."""
    return Complex(fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re))


def divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, which divides through by the larger part of `b` so that no square overflows."""
    flat = abs(b.re) >= abs(b.im)
    a, b = _choose(flat, a, Complex(a.im, -a.re)), _choose(flat, b, Complex(b.im, -b.re))
    ratio = where(b.re.eq(0), 0, b.im / b.re)
    scale = b.re + b.im * ratio
    by_zero = Complex(a.re * math.inf, a.im * math.inf)
    return _choose(b.re.eq(0), by_zero, Complex((a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale))


def _ordered(relation: Callable[[Vec, Vec], Vec]) -> Callable[[Complex, Complex], Vec]:
    return lambda a, b: where(a.re.eq(b.re), relation(a.im, b.im), relation(a.re, b.re) & a.im.compare("ord", b.im))


def _extreme(relation: Callable[[Vec, Vec], Vec]) -> Callable[[Complex, Complex], Complex]:
    return lambda a, b: _choose(a.re.compare("uno", a.im) | _ordered(relation)(a, b), a, b)


COMPLEX_OPS: dict[str, Callable[..., Complex | Vec]] = {
    "add": lambda a, b: Complex(a.re + b.re, a.im + b.im),
    "sub": lambda a, b: Complex(a.re - b.re, a.im - b.im),
    "mul": multiply,
    "div": divide,
    "max": _extreme(operator.ge),
    "min": _extreme(operator.le),
    "clamp": lambda low, z, high: _extreme(operator.le)(_extreme(operator.ge)(z, low), high),
    "neg": lambda z: Complex(-z.re, -z.im),
    "eq": lambda a, b: a.re.eq(b.re) & a.im.eq(b.im),
    "ne": lambda a, b: a.re.ne(b.re) | a.im.ne(b.im),
    **{name: _ordered(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "conj": lambda z: Complex(z.re, -z.im),
    "abs": lambda z: call_library("hypot", *z)[0],
}
