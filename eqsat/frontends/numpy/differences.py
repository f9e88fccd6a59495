"""Finite differences, quadrature and sliding sums."""

import operator
from typing import Any

import numpy as np

from eqsat.frontends.numpy.conversion import along, axes_from, axis_from, lift
from eqsat.frontends.numpy.dispatch import implements
from eqsat.frontends.numpy.refusals import Declined, invalid
from eqsat.frontends.numpy.traced import Array
from eqsat.frontends.numpy.views import at_least, broadcast_to, windows
from eqsat.ir.types import BOOL, F64, kind


def _part(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return a[along(axis, slice(start, stop))]


@implements(np.diff, views=True)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Any:
    if not (n := operator.index(n)):
        return a
    if n < 0:
        raise invalid(f"the order must not be negative, but is {n}")
    a = lift(a)
    axis = axis_from(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = a.shape[:axis] + (1,) + a.shape[axis + 1 :]
        parts = [x if np.ndim(x) else broadcast_to(x, edge) for x in (prepend, a, append) if x is not None]
        a = np.concatenate(parts, axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == BOOL else np.subtract)(_part(a, axis, 1, None), _part(a, axis, None, -1))
    return a


implements(np.ediff1d)(lambda ary: np.subtract(np.ravel(lift(ary))[1:], np.ravel(lift(ary))[:-1]))


def _derivative(f: Any, axis: int, step: Any, edge_order: int) -> Any:
    if f.shape[axis] <= edge_order:
        raise invalid(f"a gradient needs more than {edge_order} elements on axis {axis} of the shape {f.shape}")

    def at(k: int) -> Any:
        return _part(f, axis, k, k + 1 or None)

    inside = (_part(f, axis, 2, None) - _part(f, axis, None, -2)) / (2.0 * step)
    if edge_order == 1:
        first, last = (at(1) - at(0)) / step, (at(-1) - at(-2)) / step
    else:
        first = -1.5 / step * at(0) + 2.0 / step * at(1) + -0.5 / step * at(2)
        last = 0.5 / step * at(-3) + -2.0 / step * at(-2) + 1.5 / step * at(-1)
    return np.concatenate([first, inside, last], axis, dtype=f.dtype, casting="unsafe")


@implements(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Any = None, edge_order: int = 1) -> Any:
    f = lift(f)
    axes = axes_from(axis, f.ndim)
    steps = (varargs or (1.0,)) * len(axes) if len(varargs) < 2 else varargs
    if any(map(np.ndim, steps)) or len(steps) != len(axes) or edge_order not in (1, 2) or f.dtype == BOOL:
        raise Declined("coordinates in place of a spacing")
    f = f if kind(f.dtype) in "fc" else f.astype(F64)
    values = tuple(_derivative(f, k, step, edge_order) for k, step in zip(axes, steps))
    return values[0] if len(values) == 1 else values


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Any:
    y = lift(y)
    at = axis_from(axis, y.ndim)
    if x is not None:
        dx = diff(x).reshape((-1,) + (1,) * (y.ndim - 1 - at)) if np.ndim(x) == 1 else diff(x, axis=axis)
    return (dx * (_part(y, at, 1, None) + _part(y, at, None, -1)) / 2.0).sum(axis)


def _sliding_sums(long: Any, short: Any, mode: Any) -> Any:
    m = short.size
    if long.ndim != 1 or short.ndim != 1 or not m or mode not in ("valid", "same", "full"):
        raise Declined("it needs two vectors that are not empty")
    widths = {"valid": (0, 0), "same": (m // 2, m - 1 - m // 2), "full": (m - 1, m - 1)}[mode]
    padded = np.pad(long, widths)
    if not any(widths) or kind(np.result_type(long.dtype, short.dtype)) not in "fc":
        return windows(padded, m) @ short
    # An infinite weight must not meet the padding, which NumPy leaves out of its sums.
    real = windows(np.pad(np.ones_like(long, BOOL), widths), m)
    return np.where(real, windows(padded, m) * short, 0).sum(1)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: Any = "full") -> Any:
    long, short = sorted((at_least(a, 1), at_least(v, 1)), key=lambda x: -x.size)
    return _sliding_sums(long, short[::-1], mode)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: Any = "valid") -> Any:
    a, v = lift(a), lift(v)
    if a.size < v.size:
        raise Declined("the second vector is the longer")
    return _sliding_sums(a, v.conj(), mode)
