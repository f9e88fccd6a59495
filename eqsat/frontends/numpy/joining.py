"""The functions that join, pad, rotate and repeat arrays."""

import operator
from typing import Any

import numpy as np

from eqsat.frontends.numpy.conversion import (
    adopt,
    along,
    axes_from,
    axis_from,
    convert,
    integers,
    known,
    lift,
    native,
    promoted,
    reshaped,
    shape_from,
    stretch,
)
from eqsat.frontends.numpy.creation import iota
from eqsat.frontends.numpy.dispatch import implements
from eqsat.frontends.numpy.recording import DATA, current
from eqsat.frontends.numpy.refusals import Declined, Untraceable, invalid
from eqsat.frontends.numpy.traced import Array, Traced, is_python_number
from eqsat.frontends.numpy.views import at_least, at_least_3d, expand_dims
from eqsat.ir import build
from eqsat.ir.nodes import Node


def _joined(nodes: list[Node], axis: int) -> Node:
    nodes = [node for node in nodes if node.shape[axis]] or nodes[:1]
    return build.concat(nodes, axis) if len(nodes) > 1 else nodes[0]


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [np.ravel(lift(x)) if axis is None else lift(x) for x in arrays]
    if not parts or not parts[0].ndim:
        raise invalid("concatenate needs at least one array, of at least one dimension")
    axis = axis_from(axis or 0, parts[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise invalid(f"cannot concatenate the shapes {' and '.join(str(x.shape) for x in parts)} on axis {axis}")
    dtype = native(np.result_type(*{x.dtype for x in parts}) if dtype is None else dtype)
    if not all(np.can_cast(x.dtype, dtype, casting) for x in parts):
        raise TypeError(f"cannot cast every part to {dtype} by the rule {casting!r}")
    return Traced(_joined([convert(x, dtype) for x in parts], axis))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [lift(x) for x in arrays]
    if len({x.shape for x in parts}) > 1:
        raise invalid(f"cannot stack the shapes {' and '.join(str(x.shape) for x in parts)}")
    return concatenate([expand_dims(x, axis) for x in parts], axis, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [at_least(x, 1) for x in tup]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return concatenate([at_least(x, 2) for x in tup], 0, dtype=dtype, casting=casting)


def _column(x: Array) -> Any:
    return x if np.ndim(x) > 1 else at_least(x, 2).T


implements(np.dstack)(lambda tup: concatenate([at_least_3d(x) for x in tup], 2))
implements(np.column_stack)(lambda tup: concatenate([_column(x) for x in tup], 1))
implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


@implements(np.block)
def block(arrays: Any) -> Any:
    def depth(x: Any) -> int:
        if isinstance(x, tuple) or (isinstance(x, list) and len(set(map(depth, x))) != 1):
            raise Declined("lists that are empty or of different depths, and tuples")
        return 1 + depth(x[0]) if isinstance(x, list) else 0

    def rank(x: Any) -> int:
        return max(map(rank, x)) if isinstance(x, list) else np.ndim(x)

    def assembled(x: Any, level: int) -> Any:
        return concatenate([assembled(item, level - 1) for item in x], -level) if level else at_least(x, ndim)

    ndim = max(depth(arrays), rank(arrays))
    return assembled(arrays, depth(arrays))


class Joiner:
    """Stands for `np.r_` or `np.c_`."""

    def __init__(self, columns: bool) -> None:
        self.columns = columns

    def __getitem__(self, key: Any) -> Any:
        items = list(key) if isinstance(key, tuple) else [key]
        if any(isinstance(item, str) for item in items):
            raise Untraceable("np.r_ and np.c_ are not compiled with a string", "use np.concatenate")
        for k, item in enumerate(items):
            if isinstance(item, slice):
                items[k] = adopt(np.r_[slice(*known((item.start, item.stop, item.step), "the length of a range"))])
        dtype = promoted(*items)
        parts = [Traced(convert(x if is_python_number(x) else lift(x), dtype)) for x in items]
        return np.concatenate([_column(x) if self.columns else at_least(x, 1) for x in parts], -self.columns)


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Any:
    a = lift(a)
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    if type(shift) is Traced and not shift.ndim and not np.ndim(axis) and current().inputs(shift.node) == DATA:
        n = a.shape[axis_from(axis, a.ndim)]
        return np.take(a, (iota(n) - shift.astype(int) % n) % n, axis) if n else a
    totals = dict.fromkeys(range(a.ndim), 0)
    for amount, k in np.broadcast(integers(shift), integers(axis)):
        totals[axis_from(k, a.ndim)] += int(amount)
    node = a.node
    for k, amount in totals.items():
        if (n := a.shape[k]) and (cut := -amount % n):
            node = build.concat([build.slice_axis(node, k, cut, n), build.slice_axis(node, k, 0, cut)], k)
    return Traced(node)


def _shift_spectrum(sign: int) -> Any:
    def definition(x: Array, axes: Any = None) -> Any:
        x = lift(x)
        axes = axes_from(axes, x.ndim)
        return roll(x, [sign * (x.shape[k] // 2) for k in axes], axes)

    return definition


implements(np.fft.fftshift)(_shift_spectrum(1))
implements(np.fft.ifftshift)(_shift_spectrum(-1))


@implements(np.tile, creates=True)
def tile(A: Array, reps: Any) -> Any:
    a = at_least(A, len(shape_from(reps)))
    counts = (1,) * (a.ndim - len(shape_from(reps))) + shape_from(reps)
    spread = build.broadcast(a.node, tuple(n for pair in zip(counts, a.shape) for n in pair), range(1, 2 * a.ndim, 2))
    return Traced(reshaped(spread, list(map(operator.mul, counts, a.shape))))


@implements(np.repeat, method="repeat")
def repeat(a: Array, repeats: Any, axis: Any = None) -> Any:
    a = np.ravel(lift(a)) if axis is None else at_least(a, 1)
    axis, counts = axis_from(axis or 0, a.ndim), shape_from(repeats)
    if len(counts) != 1:
        return a[along(axis, np.repeat(np.arange(a.shape[axis]), counts))]
    before, n, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    spread = build.broadcast(a.node, (*before, n, *counts, *after), [k + (k > axis) for k in range(a.ndim)])
    return Traced(build.reshape(spread, (*before, n * counts[0], *after)))


@implements(np.resize)
def resize(a: Array, new_shape: Any) -> Any:
    a, shape = np.ravel(lift(a)), shape_from(new_shape)
    size = int(np.prod(shape))
    return tile(a, -(-size // a.size))[:size].reshape(shape) if a.size else np.zeros_like(a, shape=shape)


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: Any = None) -> Any:
    a = np.ravel(lift(arr)) if axis is None else lift(arr)
    axis = axis_from(axis or 0, a.ndim)
    return _picked(a, axis, np.delete(np.arange(a.shape[axis]), known(obj, "the shape that np.delete returns")))


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: Any = None) -> Any:
    a = np.ravel(lift(arr)) if axis is None else lift(arr)
    if isinstance(obj, slice) or np.ndim(obj):
        raise Declined("several positions")
    axis, at = axis_from(axis or 0, a.ndim), operator.index(obj)
    if abs(at) > a.shape[axis]:
        raise IndexError(f"index {at} is out of bounds for axis {axis} with size {a.shape[axis]}")
    new = np.moveaxis(at_least(Traced(convert(values, a.dtype)), a.ndim), 0, axis)
    new = Traced(stretch(new.node, a.shape[:axis] + (new.shape[axis],) + a.shape[axis + 1 :]))
    return concatenate([a[along(axis, slice(at))], new, a[along(axis, slice(at, None))]], axis)


def _picked(a: Any, axis: int, positions: np.ndarray) -> Any:
    """Entries of one axis at known positions: slices where they form a few runs, and otherwise a gather."""
    runs: list[list[int]] = []  # start, step and length
    for position in positions.tolist():
        if runs and runs[-1][2] == 1 and abs(position - runs[-1][0]) <= 1:
            runs[-1][1:] = position - runs[-1][0], 2
        elif runs and runs[-1][2] > 1 and position == runs[-1][0] + runs[-1][1] * runs[-1][2]:
            runs[-1][2] += 1
        elif len(runs) == 6:
            return a[along(axis, positions)]
        else:
            runs.append([position, 1, 1])
    parts = []
    for start, step, length in runs or [[0, 1, 0]]:
        stop = start + (step * length if step else 1)
        part = a[along(axis, slice(start, stop if stop >= 0 else None, step or 1))]
        parts.append(stretch(part.node, a.shape[:axis] + (length,) + a.shape[axis + 1 :]))
    return Traced(_joined(parts, axis))


def _pairs(values: Any, rank: int) -> list[Any]:
    """A (before, after) pair for each axis."""
    if not np.ndim(values):
        return [(values, values)] * rank
    table = np.broadcast_to(lift(values), (rank, 2))
    return [(table[k, 0], table[k, 1]) for k in range(rank)]


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Array = 0) -> Any:
    a = lift(array)
    if mode not in ("constant", "empty", "edge", "wrap", "reflect", "symmetric") or isinstance(pad_width, dict):
        raise Declined(f"mode={mode!r}")
    widths = [shape_from(pair) for pair in _pairs(known(pad_width, "a width of padding"), a.ndim)]
    if mode in ("constant", "empty") and not np.ndim(constant_values):
        fill = convert(constant_values, a.dtype)
        return Traced(build.pad(a.node, fill, [(low, high, 0) for low, high in widths])) if any(map(any, widths)) else a
    for axis, (pair, fills) in enumerate(zip(widths, _pairs(constant_values, a.ndim))):
        if not any(pair):
            continue
        if mode == "constant":
            before, after = (
                stretch(convert(fill, a.dtype), a.shape[:axis] + (n,) + a.shape[axis + 1 :])
                for n, fill in zip(pair, fills)
            )
        else:
            positions = np.pad(np.arange(a.shape[axis]), pair, mode)
            before, after = (
                _picked(a, axis, part).node for part in np.split(positions, [pair[0], pair[0] + a.shape[axis]])[::2]
            )
        a = Traced(_joined([before, a.node, after], axis))
    return a
