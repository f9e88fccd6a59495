"""The functions that give views, or copies where NumPy cannot make a view."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from eqsat.frontends.numpy import masked
from eqsat.frontends.numpy.conversion import (
    along,
    axes_from,
    axis_from,
    common_shape,
    integers,
    lift,
    native,
    reshaped,
    shape_from,
    stretch,
    transposed,
)
from eqsat.frontends.numpy.dispatch import implements
from eqsat.frontends.numpy.refusals import Declined, invalid
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import COMPILED, METHODS, PROPERTIES, Array, Traced
from eqsat.ir import build, maps
from eqsat.ir.index import combine, digit, variable
from eqsat.ir.maps import IndexMap
from eqsat.ir.types import kind, row_major

_ONE_BYTE = np.zeros((), np.uint8)
_view = functools.partial(implements, views=True)


def _array(x: Array) -> Any:
    x = lift(x)
    return x if x.flavour is Flavour.ARRAY else Traced(x.node)


def _read_only(x: Any) -> Any:
    x.writeable = False
    return x


def _mapped(x: Any, where: IndexMap) -> Any:
    flat = where.flat(x.element_strides)
    return x.viewed(build.view(x.node, where), tuple(flat.stride(axis) or 0 for axis in range(len(where.domain))))


@_view(np.transpose)
def transpose(a: Array, axes: Any = None) -> Any:
    a = lift(a)
    order = tuple(range(a.ndim))[::-1] if axes is None else axes_from(axes, a.ndim)
    if len(order) != a.ndim:
        raise invalid(f"the axes {order} do not match the shape {a.shape}")
    if not a.ndim and a.flavour is Flavour.SCALAR:
        return a
    return a.viewed(transposed(a.node, order), tuple(a.element_strides[axis] for axis in order))


@_view(np.swapaxes, method="swapaxes")
def swapaxes(a: Array, axis1: int, axis2: int) -> Any:
    a = lift(a)
    order, first, second = list(range(a.ndim)), axis_from(axis1, a.ndim), axis_from(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@_view(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array) -> Any:
    return swapaxes(x, -1, -2)


@_view(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Any:
    a = lift(a)
    moved = dict(zip(axes_from(destination, a.ndim), axes_from(source, a.ndim), strict=True))
    rest = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(a, [moved[k] if k in moved else next(rest) for k in range(a.ndim)])


@_view(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Any:
    a = lift(a)
    axis, start = axis_from(axis, a.ndim), start + a.ndim * (start < 0)
    return moveaxis(a, axis, start - (axis < start))


@functools.lru_cache(1024)
def _strides_after_reshape(shape: Any, strides: Any, new_shape: Any) -> tuple[int, ...] | None:
    """None if NumPy would copy. It is asked about an array that is never read."""
    try:
        return as_strided(_ONE_BYTE, shape, strides).reshape(new_shape, copy=False).strides
    except ValueError:
        return None


def _only_splits(shape: Any, new_shape: Any) -> bool:
    return 0 in shape or set(row_major((1, *shape))) <= set(row_major((1, *new_shape)))


def _in_column_order(a: Any, order: Any) -> bool:
    if order in ("A", "K") and a.ndim > 1 and not a.is_ordered:
        raise Declined(f"order={order!r} depends on a layout in memory that is not row-major")
    if order not in (None, "C", "F", "A", "K"):
        raise Declined(f"order={order!r}")
    return order == "F"


@_view(np.reshape)
def reshape(a: Array, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    a, wanted = _array(a), integers(shape)
    given = math.prod(n for n in wanted if n >= 0)
    shape = tuple(n if n >= 0 else a.size // max(given, 1) for n in wanted)
    if math.prod(shape) != a.size or sum(n < 0 for n in wanted) > bool(given):
        raise invalid(f"cannot reshape an array of shape {a.shape} into shape {wanted}")
    if _in_column_order(a, order):
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    node = reshaped(a.node, shape)
    if copy:
        return Traced(node)
    if not a.buffer.known_layout and not _only_splits(a.shape, shape):
        return _twin(a, node)
    steps = a.steps and _strides_after_reshape(a.shape, a.steps, shape)
    if steps is not None or a.steps is None:
        return a.viewed(node, steps or None)
    if copy is False:
        raise invalid(f"reshaping {a.shape} to {shape} needs a copy")
    return Traced(node)


def _twin(a: Any, node: Any) -> Any:
    twin = Traced(node)
    twin.buffer.known_layout = node.rank < 2
    a.buffer.pair_with(twin.buffer)
    return twin


def is_dense(a: Any) -> bool:
    dense = zip(a.shape, a.element_strides, row_major(a.shape))
    return a.steps is None or 0 in a.shape or all(n == 1 or step == stride for n, step, stride in dense)


def contiguous(a: Any) -> Any:
    """The array if NumPy would find it dense and row-major, and otherwise a copy that is."""
    if not a.buffer.known_layout:
        twin = _twin(a, a.node)
        twin.buffer.known_layout = True
        return twin
    return a if is_dense(a) else Traced(a.node)


@_view(np.ravel, method="ravel")
def ravel(a: Array, order: Any = "C") -> Any:
    a = _array(a)
    return reshape(contiguous(transpose(a) if _in_column_order(a, order) else a), -1)


def _with_unit_axes(a: Any, shape: Sequence[int]) -> Any:
    moving = (step for n, step in zip(a.shape, a.element_strides) if n != 1)
    return a.viewed(reshaped(a.node, shape), (a.steps and tuple(0 if n == 1 else next(moving) for n in shape)) or None)


@_view(np.squeeze, method="squeeze")
def squeeze(a: Array, axis: Any = None) -> Any:
    a = lift(a)
    axes = [k for k in axes_from(axis, a.ndim) if axis is not None or a.shape[k] == 1]
    if any(a.shape[k] != 1 for k in axes):
        raise invalid(f"cannot squeeze the axes {axes} out of the shape {a.shape}")
    return a if a.flavour is Flavour.SCALAR else _with_unit_axes(a, [n for k, n in enumerate(a.shape) if k not in axes])


@_view(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Any:
    a = lift(a)
    rank, extents = a.ndim + len(integers(axis)), iter(a.shape)
    new = axes_from(axis, rank)
    return _with_unit_axes(a, [1 if k in new else next(extents) for k in range(rank)])


def at_least(a: Array, rank: int) -> Any:
    a = _array(a)
    return a if a.ndim >= rank else _with_unit_axes(a, (1,) * (rank - a.ndim) + a.shape)


def at_least_3d(a: Array) -> Any:
    a = at_least(a, 2)
    return a if a.ndim > 2 else a[..., None]


def _each(function: Any) -> Any:
    return lambda *arrays: function(arrays[0]) if len(arrays) == 1 else tuple(map(function, arrays))


_view(np.atleast_1d)(_each(functools.partial(at_least, rank=1)))
_view(np.atleast_2d)(_each(functools.partial(at_least, rank=2)))
_view(np.atleast_3d)(_each(at_least_3d))


@_view(np.broadcast_to, creates=True)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Any:
    a, shape = _array(array), shape_from(shape)
    stretch(a.node, shape)
    steps = (0,) * (len(shape) - a.ndim) + tuple(step * (n != 1) for n, step in zip(a.shape, a.element_strides))
    return _read_only(a.viewed(a.node if a.shape == shape else build.broadcast(a.node, shape), steps))


@_view(np.broadcast_arrays)
def broadcast_arrays(*args: Array, subok: bool = False) -> Any:
    arrays = [_array(x) for x in args]
    shape = common_shape(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


@_view(np.flip)
def flip(m: Array, axis: Any = None) -> Any:
    m = lift(m)
    axes = axes_from(axis, m.ndim)
    steps = tuple(-step if k in axes else step for k, step in enumerate(m.element_strides))
    return m.viewed(build.reverse(m.node, sorted(axes)) if axes else m.node, steps) if m.ndim else _array(m)[()]


_view(np.flipud)(lambda m: flip(m, 0))
_view(np.fliplr)(lambda m: flip(m, 1))


@_view(np.rot90)
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Any:
    m = lift(m)
    first, second = axes_from(axes, m.ndim)
    turns = integers(k)[0] % 4
    flipped = flip(m, [(), second, (first, second), first][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def diagonal_view(a: Any, offset: int, axis1: int, axis2: int) -> Any:
    axes = dict(zip(axes_from((axis1, axis2), a.ndim), (max(-offset, 0), max(offset, 0))))
    others = [axis for axis in range(a.ndim) if axis not in axes]
    domain = (*(a.shape[axis] for axis in others), max(min(a.shape[k] - start for k, start in axes.items()), 0))
    *kept, along_diagonal = maps.identity(domain).indices
    indices = (along_diagonal.shifted(axes[k]) if k in axes else kept[others.index(k)] for k in range(a.ndim))
    return _mapped(a, IndexMap(domain, tuple(indices)))


@_view(np.diagonal, method="diagonal")
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return _read_only(diagonal_view(lift(a), integers(offset)[0], axis1, axis2))


_view(np.linalg.diagonal)(lambda x, *, offset=0: diagonal(x, offset, -2, -1))


@_view(sliding_window_view)
def windows(x: Array, window_shape: Any, axis: Any = None, *, subok: bool = False) -> Any:
    x, sizes = _array(x), shape_from(window_shape)
    axes = range(x.ndim) if axis is None else [axis_from(k, x.ndim) for k in integers(axis)]
    counts = [n - sum(size - 1 for size, k in zip(sizes, axes) if k == here) for here, n in enumerate(x.shape)]
    if len(axes) != len(sizes) or any(counts[k] < 1 for k in axes):
        raise invalid(f"a window of shape {sizes} does not fit the shape {x.shape}")
    domain = (*counts, *sizes)
    moves = list(zip(maps.identity(domain).indices, (*range(x.ndim), *axes)))
    indices = (combine((index, 1) for index, k in moves if k == here) for here in range(x.ndim))
    return _read_only(_mapped(x, IndexMap(domain, tuple(indices))))


@_view(as_strided)
def strided(x: Array, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> Any:
    x = _array(x)
    shape = x.shape if shape is None else shape_from(shape)
    if strides is None or not x.buffer.known_layout or not is_dense(x):
        raise Declined("it needs strides, and an array that is dense and row-major")
    steps = [divmod(stride, x.dtype.itemsize) for stride in integers(strides)]
    position = combine((variable(k, n), step) for k, (n, (step, _)) in enumerate(zip(shape, steps, strict=True)))
    if any(rest for _, rest in steps) or position.bounds[0] < 0 or position.bounds[1] >= x.size:
        raise Declined("the view leaves the array's elements")
    indices = tuple(digit(position, stride, n) for n, stride in zip(x.shape, row_major(x.shape)))
    view = x.viewed(build.view(x.node, IndexMap(shape, indices)), tuple(step for step, _ in steps))
    return view if writeable else _read_only(view)


@_view(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> Any:
    a = lift(ary)
    axis, cuts = axis_from(axis, a.ndim), integers(indices_or_sections)
    if not np.ndim(indices_or_sections):
        if cuts[0] <= 0:
            raise invalid("the number of sections must be larger than 0")
        size, larger = divmod(a.shape[axis], cuts[0])
        cuts = tuple(k * size + min(k, larger) for k in range(1, cuts[0]))
    return [a[along(axis, slice(start, stop))] for start, stop in zip((0, *cuts), (*cuts, None))]


@_view(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> Any:
    a = lift(ary)
    if not np.ndim(indices_or_sections) and a.shape[axis_from(axis, a.ndim)] % integers(indices_or_sections)[0]:
        raise invalid(f"axis {axis} of the shape {a.shape} does not split into equal parts")
    return array_split(a, indices_or_sections, axis)


_view(np.hsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, int(np.ndim(ary) > 1)))
_view(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, axis_from(1, np.ndim(ary)) - 1))
_view(np.dsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))
_view(np.unstack)(lambda x, *, axis=0: tuple(moveaxis(x, axis, 0)))


def _part(op: str, x: Any) -> Any:
    if x.flavour is not Flavour.ARRAY:
        return Traced(build.pointwise(op, x.node), x.flavour)
    return x.viewed(build.pointwise(op, x.node), tuple(2 * step for step in x.element_strides))


@_view(np.real, masked=masked.elementwise)
def real(val: Array) -> Any:
    x = lift(val)
    return _part("real", x) if kind(x.dtype) == "c" else x


@_view(np.imag, masked=masked.elementwise)
def imag(val: Array) -> Any:
    x = lift(val)
    if kind(x.dtype) == "c":
        return _part("imag", x)
    zeros = Traced(build.splat(0, x.dtype, x.shape), x.flavour)
    zeros.buffer.known_layout = x.is_ordered
    return _read_only(zeros)


@_view(np.ndarray.view, method="view")
def reinterpret(a: Any, dtype: Any = None) -> Any:
    dtype = a.dtype if dtype is None or dtype == np.ndarray else native(dtype)
    if dtype != a.dtype and (dtype.itemsize != a.dtype.itemsize or {"b", "c"} & {kind(dtype), kind(a.dtype)}):
        raise Declined(f"a view of {a.dtype} as {dtype}")
    node = a.node if dtype == a.dtype else build.pointwise("bitcast", a.node, dtype=dtype)
    return a.viewed(node, a.steps) if a.flavour is Flavour.ARRAY else Traced(node, a.flavour)


def _spread(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


METHODS["reshape"] = lambda a, *shape, **keywords: COMPILED[np.reshape](a, _spread(shape), **keywords)
METHODS["transpose"] = lambda a, *axes: COMPILED[np.transpose](a, _spread(axes) if axes else None)
METHODS["flatten"] = lambda a, order="C": Traced(COMPILED[np.ravel](a, order).node)
PROPERTIES["T"], PROPERTIES["mT"] = transpose, matrix_transpose
