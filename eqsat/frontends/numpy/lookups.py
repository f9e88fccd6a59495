"""Functions that read or write at positions, as compositions of subscripts."""

import math
import operator
from typing import Any

import numpy as np

from eqsat.frontends.numpy import indexing
from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.conversion import along, axis_from, convert, lift, promoted, shape_from
from eqsat.frontends.numpy.creation import full, iota
from eqsat.frontends.numpy.dispatch import deliver, destination, implements
from eqsat.frontends.numpy.masked import Masked
from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.refusals import Declined, Untraceable, invalid
from eqsat.frontends.numpy.traced import METHODS, PROPERTIES, Array, Traced, is_python_number
from eqsat.frontends.numpy.views import diagonal_view
from eqsat.ir import build
from eqsat.ir.types import BOOL, F64, I64, kind, row_major


def _positions(indices: Array, extent: int, mode: str) -> Any:
    indices = indices if type(indices) is Masked else lift(indices, None if np.size(indices) else I64)
    if kind(indices.dtype) not in "biu" or mode not in ("raise", "wrap", "clip") or (mode != "raise" and not extent):
        raise Declined(f"indices of {indices.dtype} into {extent} elements with mode={mode!r}")
    indices = Traced(convert(indices, I64)) if type(indices) is not Masked else indices.astype(I64)
    return indices % extent if mode == "wrap" else np.clip(indices, 0, extent - 1) if mode == "clip" else indices


@implements(np.take, method="take")
def take(a: Array, indices: Array, axis: Any = None, *, mode: str = "raise") -> Any:
    a = np.ravel(lift(a)) if axis is None else lift(a)
    axis = axis_from(axis or 0, a.ndim)
    return a[along(axis, _positions(indices, a.shape[axis], mode))]


def _along_axis(a: Any, indices: Array, axis: int) -> tuple[Any, ...]:
    indices, axis = lift(indices), axis_from(axis, a.ndim)
    if indices.ndim != a.ndim or indices.dtype == BOOL:
        raise Declined(f"indices of shape {indices.shape} do not fit the shape {a.shape}")
    return tuple(indices if k == axis else grid for k, grid in enumerate(np.ix_(*map(iota, a.shape))))


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: Any = -1) -> Any:
    a = np.ravel(lift(arr)) if axis is None else lift(arr)
    return a[_along_axis(a, indices, axis or 0)]


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int) -> None:
    if axis is None:
        raise Declined("axis=None")
    destination(arr)[_along_axis(arr, indices, axis)] = values


class Flat:
    """Stands for `a.flat`."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key].copy()

    def __setitem__(self, key: Any, value: Array) -> None:
        a = destination(self._array)
        flat = a.flatten()
        flat[key] = np.resize(lift(value), np.shape(flat[key])) if np.size(value) > 1 else value
        a.write(flat.reshape(a.shape).node)

    def __iter__(self) -> Any:
        return (self[k] for k in range(len(self)))

    def __len__(self) -> int:
        return self._array.size

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self._array.flatten(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Untraceable(f"ndarray.flat.{name} is not compiled", "use ravel")


PROPERTIES["flat"] = Flat


@implements(np.put, method="put")
def put(a: Array, ind: Array, v: Array, mode: str = "raise") -> None:
    if np.size(v):
        Flat(a)[_positions(ind, destination(a).size, mode).reshape(-1)] = v


@implements(np.putmask)
def putmask(a: Array, mask: Array, values: Array) -> None:
    a = destination(a)
    cycled = values if is_python_number(values) else np.resize(lift(values), a.shape)
    copyto(a, cycled, "safe", Traced(convert(mask, BOOL)).reshape(a.shape))


@implements(np.place)
def place(arr: Array, mask: Array, vals: Array) -> None:
    if np.size(vals) != 1:
        raise Declined("several values")
    putmask(arr, mask, Traced(convert(vals, arr.dtype)))


@implements(np.copyto)
def copyto(dst: Array, src: Array, casting: Any = "same_kind", where: Array = True) -> None:
    dst = destination(dst)
    dtype = promoted(dst, src) if is_python_number(src) else lift(src).dtype
    deliver(Traced(indexing.assigned(src, dtype, dst.shape)), dst, casting, where)


METHODS["fill"] = lambda a, value: a.__setitem__(..., value)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    view = destination(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1) or (wrap and a.shape[0] > a.shape[1]):
        raise Declined(f"the shape {a.shape}")
    while view.ndim > 1:
        view = diagonal_view(view, 0, 0, 1)
    view[...] = np.resize(lift(val), view.shape) if np.ndim(val) else val


@implements(np.choose, method="choose")
def choose(a: Array, choices: Any, *, mode: str = "raise") -> Any:
    index, options = _positions(a, len(choices), mode), list(choices)
    if mode == "raise":
        current().check(((index < 0) | (index >= len(options))).node, ValueError, "invalid entry in choice array")
    return np.select([index == k for k in range(len(options))], options, np.zeros((), promoted(*options)))[()]


@implements(np.nonzero, method="nonzero", views=True)
def nonzero(a: Array) -> Any:
    mask = convert(a, BOOL)
    if not mask.rank:
        raise invalid("nonzero needs an array of at least one dimension")
    return tuple(Masked.of(Traced(build.iota(mask.shape, axis)), mask, 0) for axis in range(mask.rank))


implements(np.flatnonzero, views=True)(lambda a: nonzero(np.ravel(lift(a)))[0])


implements(np.extract, views=True)(
    lambda condition, arr: np.ravel(lift(arr))[np.ravel(Traced(convert(condition, BOOL)))]
)


@implements(np.compress)
def compress(condition: Array, a: Array, axis: Any = None) -> Any:
    return take(a, np.flatnonzero(lift(condition)), axis)


@implements(np.unravel_index)
def unravel_index(indices: Array, shape: Any) -> Any:
    shape = shape_from(shape)
    index = _positions(indices, 0, "raise")
    current().check(((index < 0) | (index >= math.prod(shape))).node, ValueError, "an index is out of bounds")
    return tuple(index // stride % n for n, stride in zip(shape, row_major(shape)))


@implements(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Any:
    x, length = lift(x), operator.index(minlength)
    if x.ndim != 1 or not np.can_cast(x.dtype, I64) or (weights is not None and np.shape(weights) != x.shape):
        raise Declined("it needs a vector of integers, and a weight for each")
    x = x.astype(I64)
    current().check((x < 0).node, ValueError, "bincount takes no negative elements")
    if not length or x.is_static:
        length = max(length, 1 + x.max(initial=-1).known("the length that np.bincount returns", "give `minlength`"))
    current().check((x >= length).node, AssumptionError, "compiled code assumes that bincount stays within `minlength`")
    counts = full(length, 0, I64 if weights is None or not x.size else F64)
    if x.size:
        addends = indexing.assigned(1 if weights is None else weights, counts.dtype, x.shape)
        counts.write(build.scatter(counts.node, x.node, addends, indexing.combining(np.add, counts.dtype)))
    return counts


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **keywords: Any) -> Any:
    a = lift(arr)
    axis = axis_from(axis, a.ndim)
    rows = np.moveaxis(a, axis, -1)
    values = [lift(func1d(rows[index], *args, **keywords)) for index in np.ndindex(rows.shape[:-1])]
    if not values:
        raise invalid("cannot apply_along_axis when any iteration dimension is 0")
    joined = np.stack(values, dtype=values[0].dtype, casting="unsafe").reshape(rows.shape[:-1] + values[0].shape)
    return np.moveaxis(joined, range(a.ndim - 1, joined.ndim), range(axis, axis + values[0].ndim))


def _sort_in_place(a: Any, *args: Any, **keywords: Any) -> None:
    a[...] = np.sort(a, *args, **keywords)


METHODS["sort"] = _sort_in_place
for _name in ("argsort", "argpartition", "searchsorted"):
    METHODS[_name] = getattr(np, _name)
