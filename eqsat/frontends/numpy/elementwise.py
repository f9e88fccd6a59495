"""Functions of each element that are not ufuncs."""

import functools
import math
import operator
from typing import Any

import numpy as np

from eqsat.frontends.numpy import masked
from eqsat.frontends.numpy.conversion import convert, exemplar, lift, pointwise, promoted, result
from eqsat.frontends.numpy.dispatch import deliver, implements
from eqsat.frontends.numpy.refusals import Declined, invalid
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import COMPILED, METHODS, Array, Function, Traced, is_python_number
from eqsat.ir.types import BOOL, I64, kind

_elementwise = functools.partial(implements, masked=masked.elementwise)


def _wrapping(x: Array) -> Array:
    """`where` and `select` let a Python integer wrap around where a ufunc would refuse it."""
    if type(x) is int:
        return np.asarray(x)[()]
    return Traced(x.node) if isinstance(x, Traced) and x.flavour is Flavour.WEAK else x


def _masked_where(definition: Function, condition: Array, *choices: Array) -> Any:
    return masked.elementwise(definition, condition, *choices) if choices else definition(condition)


@implements(np.where, masked=_masked_where)
def where(condition: Array, *choices: Array) -> Any:
    if not choices:
        return np.nonzero(lift(condition))
    if len(choices) != 2:
        raise invalid("either both or neither of x and y should be given")
    dtype = promoted(*choices)
    values = (convert(_wrapping(x) if kind(dtype) in "iu" else x, dtype) for x in choices)
    return Traced(pointwise("select", convert(condition, BOOL), *values))


@_elementwise(np.clip)
def clip(
    a: Array, a_min: Array = None, a_max: Array = None, out: Array = None, *, min: Array = None, max: Array = None
) -> Any:
    a = lift(a)
    a = Traced(a.node, Flavour.SCALAR) if a.flavour is Flavour.WEAK else a
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if kind(a.dtype) in "iu":
        limits = np.iinfo(a.dtype)
        if a.dtype != I64:
            low, high = (int(x) if is_python_number(x) and type(exemplar(x)) is int else x for x in (low, high))
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None or high is None:
        value = np.maximum(a, low) if low is not None else np.minimum(a, high) if high is not None else result(a.node)
        return deliver(value, out)
    dtype = promoted(a, low, high)
    return deliver(result(pointwise("clamp", *(convert(x, dtype) for x in (low, a, high)))), out)


METHODS["clip"] = COMPILED[np.clip]
METHODS["conj"] = METHODS["conjugate"] = lambda a: np.conjugate(a) if kind(a.dtype) == "c" else a


@_elementwise(np.round, np.around, method="round", views=True)
def around(a: Array, decimals: int = 0, out: Array = None) -> Any:
    a, decimals = lift(a), operator.index(decimals)
    if a.dtype == BOOL or abs(decimals) > 22:
        raise Declined("booleans, or more than 22 decimals")
    if kind(a.dtype) == "c":
        value = result(pointwise("complex", around(a.real, decimals).node, around(a.imag, decimals).node))
    elif kind(a.dtype) in "iu" and decimals >= 0:
        value = np.positive(a)
    elif decimals:
        scale, x = 10.0 ** abs(decimals), Traced(a.node)
        value = (np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale).astype(a.dtype)
    else:
        value = np.rint(a)
    return deliver(value, out)


_elementwise(np.fix)(lambda x: np.trunc(lift(x)))
_elementwise(np.isposinf)(lambda x: np.isinf(lift(x)) & ~np.signbit(lift(x)))
_elementwise(np.isneginf)(lambda x: np.isinf(lift(x)) & np.signbit(lift(x)))
_elementwise(np.isreal)(lambda x: lift(x).imag == 0)
_elementwise(np.iscomplex)(lambda x: lift(x).imag != 0)


@_elementwise(np.angle)
def angle(z: Array, deg: bool = False) -> Any:
    z = Traced(lift(z).node)
    radians = np.arctan2(z.imag, z.real) if kind(z.dtype) == "c" else np.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


@_elementwise(np.sinc)
def sinc(x: Array) -> Any:
    x = math.pi * Traced(lift(x).node)
    y = where(x, x, np.finfo(x.dtype).eps)
    return np.sin(y) / y


@_elementwise(np.nan_to_num, views=True)
def nan_to_num(x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None) -> Any:
    x = lift(x)

    def finite(part: Any) -> Any:
        limits = np.finfo(part.dtype)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        cleaned = part
        for test, value in ((np.isnan(part), nan), (part == math.inf, high), (part == -math.inf, low)):
            cleaned = where(test, Traced(convert(value, part.dtype)), cleaned)
        return cleaned.node

    node = x.node
    if kind(x.dtype) in "fc":
        node = finite(x) if kind(x.dtype) == "f" else pointwise("complex", finite(x.real), finite(x.imag))
    value = result(node)
    value.buffer.known_layout = x.is_ordered
    return value if copy or x.flavour is not Flavour.ARRAY else deliver(value, x)


@_elementwise(np.isclose)
def isclose(a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False) -> Any:
    a, b = (x if is_python_number(x) else lift(x) for x in (a, b))
    b = b * 1.0 if is_python_number(b) else b.astype(promoted(b, 1.0))
    close = (np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


def _python_bool(x: Any) -> Any:
    return Traced(lift(x).node, Flavour.WEAK)


implements(np.allclose)(
    functools.wraps(isclose)(lambda *args, **keywords: _python_bool(np.all(isclose(*args, **keywords))))
)


@implements(np.array_equal)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Any:
    a, b = Traced(lift(a1).node), Traced(lift(a2).node)
    if a.shape != b.shape:
        return False
    return _python_bool(np.all((a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Array = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist) or any(lift(x).dtype != BOOL for x in condlist):
        raise Declined("it needs one boolean condition for each choice")
    dtype = promoted(*choicelist, default)
    value = Traced(convert(_wrapping(default), dtype))
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        value = where(condition, Traced(convert(_wrapping(choice), dtype)), value)
    return value


@implements(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Any, *args: Any, **keywords: Any) -> Any:
    x = lift(x)
    if not x.ndim and isinstance(condlist, list | tuple):
        return piecewise(x[None], [lift(c)[None] for c in condlist], funclist, *args, **keywords)[0, ...]
    if not isinstance(condlist, list | tuple) or len(funclist) - len(condlist) not in (0, 1):
        raise Declined("it needs a list of conditions and a function for each")
    masks = [Traced(convert(condition, BOOL)) for condition in condlist]
    value = np.zeros_like(x)
    for mask, piece in zip([*masks, ~functools.reduce(operator.or_, masks)], funclist):
        value[mask] = piece(x[mask], *args, **keywords) if callable(piece) else piece
    return value


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Any:
    x = Traced(lift(x).node)
    value = np.zeros_like(x)
    for coefficient in lift(p):
        value = value * x + coefficient
    return value


@implements(np.polynomial.polynomial.polyval)
def polyval_ascending(x: Array, c: Array) -> Any:
    x, c = x if is_python_number(x) else lift(x), lift(c)
    if c.ndim != 1 or not c.size:
        raise Declined("it needs a vector of coefficients")
    *lower, value = c if kind(c.dtype) in "fc" else c + 0.0
    value = value + x * 0
    for coefficient in reversed(lower):
        value = coefficient + value * x
    return value
