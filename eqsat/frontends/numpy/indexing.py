"""Subscripts: slices are views, integer arrays are gathers and scatters, and masks are selects."""

import math
import operator
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.conversion import common_shape, convert, lift, pointwise, reshaped, stretch
from eqsat.frontends.numpy.dispatch import destination
from eqsat.frontends.numpy.masked import Masked, Selection, settle_all
from eqsat.frontends.numpy.recording import DATA, SMALL, current
from eqsat.frontends.numpy.refusals import Untraceable, user_line
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import COMPILED, Array, Traced
from eqsat.frontends.numpy.ufunc_loops import LOOPS
from eqsat.ir import build
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import BOOL, I64, Shape, from_bits, kind, row_major

_WHOLE = slice(None)
_LOWEST = np.iinfo(I64).min


class Window(NamedTuple):
    start: Any
    size: int


class Subscript(NamedTuple):
    """A subscript after its basic part has been applied."""

    view: Any
    arrays: list[tuple[int, Any]]  # each index array or mask, with the first axis of `view` that it applies to
    adjacent: bool  # if not, the axes of the index arrays come first in the result
    is_element: bool


def _item(item: Any) -> Any:
    """None, Ellipsis, a slice, an int, or a traced array."""
    if type(item) in (int, slice) or item is None or item is Ellipsis:
        return item
    if not isinstance(item, Traced | np.ndarray | list | tuple | range | bool | np.bool):
        if not hasattr(item, "__index__"):
            raise IndexError(f"{user_line()}: a {type(item).__name__} is not a valid index")
        return operator.index(item)
    is_empty = isinstance(item, list | tuple | range) and not len(item)
    array = item if type(item) is Masked else lift(item, I64 if is_empty else None)
    if kind(array.dtype) not in "biu":
        raise IndexError(f"{user_line()}: an index must be an integer or a boolean, not {array.dtype}")
    if array.ndim:
        return array
    if array.dtype == BOOL:
        raise Untraceable("a boolean scalar among other indices is not compiled", "use np.where")
    return int(array) if array.flavour is not Flavour.ARRAY and array.is_static else array


def _is_mask(item: Any) -> bool:
    return isinstance(item, Traced) and item.dtype == BOOL


def _is_scalar(item: Any) -> bool:
    return isinstance(item, Traced) and item.flavour is not Flavour.ARRAY


def subscript(x: Any, key: Any) -> Subscript:
    if isinstance(key, bool | np.bool) or (_is_mask(key) and not key.ndim):
        x, key = x[None], Traced(reshaped(lift(key).node, [1]))
    items = [_item(item) for item in key] if isinstance(key, tuple) else [_item(key)]
    used = sum(item.ndim if _is_mask(item) else item is not None and item is not Ellipsis for item in items)
    ellipses = [k for k, item in enumerate(items) if item is Ellipsis]
    if used > x.ndim or len(ellipses) > 1:
        cause = "more than one ellipsis" if used <= x.ndim else f"too many indices for the shape {x.shape}"
        raise IndexError(f"{user_line()}: {cause}")
    advanced = [k for k, item in enumerate(items) if isinstance(item, int | Traced)]
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [_WHOLE] * (x.ndim - used)

    node, strides = x.node, x.element_strides
    ranges: list[range] = []
    dropped: list[int] = []
    axes: list[tuple[int, int]] = []  # the extent and the stride of each axis of the view
    arrays, windows = [], {}
    for item in items:
        axis = len(ranges)
        if item is None:
            axes.append((1, 0))
        elif type(item) is slice and type(item.start) is Traced and (window := _window(item)):
            windows[len(axes)] = window
            ranges.append(range(node.shape[axis]))
            axes.append((node.shape[axis], strides[axis]))
        elif type(item) is slice:
            chosen = range(*item.indices(node.shape[axis]))
            ranges.append(chosen if len(chosen) > 1 else range(chosen.start, chosen.start + 1) if chosen else range(0))
            axes.append((len(chosen), strides[axis] * chosen.step))
        elif type(item) is int:
            if not -node.shape[axis] <= item < node.shape[axis]:
                raise IndexError(f"{user_line()}: {_out_of_bounds(axis, node.shape[axis]).format(item)}")
            ranges.append(range(item % node.shape[axis], item % node.shape[axis] + 1))
            dropped.append(axis)
        else:
            arrays.append((len(axes), item))
            for k in range(axis, axis + (item.ndim if _is_mask(item) else 1)):
                ranges.append(range(node.shape[k]))
                axes.append((node.shape[k], strides[k]))

    shape, steps = tuple(n for n, _ in axes), tuple(stride for _, stride in axes)
    if dropped or any(chosen != range(n) for chosen, n in zip(ranges, node.shape)):
        starts, sizes = [chosen.start for chosen in ranges], tuple(map(len, ranges))
        node = build.strided_slice(node, starts, [chosen.step for chosen in ranges], sizes, dropped)
        x = x.viewed(node, steps)  # only the last view's steps are ever read
    view = x.viewed(reshaped(node, shape), steps) if node.shape != shape or not dropped else x
    if windows:
        view = _windowed(view, windows)
    if arrays and all(_is_scalar(item) for _, item in arrays):
        view, arrays = _at_run_time(view, dict(arrays)), []
    adjacent = not advanced or advanced[-1] - advanced[0] < len(advanced)
    return Subscript(view, arrays, adjacent, not ellipses)


def _split_offset(bound: Any) -> tuple[Node | None, int]:
    """A slice bound that depends on an array's values, as a node plus a known number."""
    if not isinstance(bound, Traced) or bound.dtype != I64 or bound.ndim or current().inputs(bound.node) != DATA:
        return None, 0
    node, offset = bound.node, 0
    while node.op == "pointwise" and node.attr in ("add", "sub") and node.args[1].op == "splat":
        step = int(from_bits(node.args[1].attr, I64))
        node, offset = node.args[0], offset + (step if node.attr == "add" else -step)
    return node, offset


def _window(item: slice) -> Window | None:
    """A slice such as `k - 1 : k + 2`, whose place depends on the data but whose length does not."""
    (first, low), (second, high) = _split_offset(item.start), _split_offset(item.stop)
    if first is None or second is None or item.step is not None or high <= low or not current().same(first, second):
        return None
    return Window(Traced(item.start.node), high - low)


def _out_of_bounds(axis: int, extent: int) -> str:
    return f"index {{}} is out of bounds for axis {axis} with size {extent}"


def _windowed(x: Any, windows: dict[int, Window]) -> Any:
    starts, sizes = [build.splat(0, I64)] * x.ndim, list(x.shape)
    for axis, (start, size) in windows.items():
        if size > x.shape[axis]:
            raise Untraceable("the length of a slice depends on the values of the arguments")
        outside = (start < 0) | (start > x.shape[axis] - size)
        current().check(outside.node, AssumptionError, "compiled code assumes that a slice lies inside its array")
        starts[axis], sizes[axis] = start.node, size
    return x.viewed(build.dynamic_slice(x.node, starts, tuple(sizes)), x.element_strides)


def _at_run_time(x: Any, indices: dict[int, Any]) -> Any:
    starts = [checked(indices[k], n, k) if k in indices else build.splat(0, I64) for k, n in enumerate(x.shape)]
    sizes = tuple(1 if axis in indices else n for axis, n in enumerate(x.shape))
    x = x.viewed(build.dynamic_slice(x.node, starts, sizes), x.element_strides)
    kept = [axis for axis in range(x.ndim) if axis not in indices]
    return x.viewed(reshaped(x.node, [sizes[k] for k in kept]), tuple(x.element_strides[k] for k in kept))


def checked(index: Any, extent: int, axis: int) -> Node:
    """Indices as int64 from 0 up. One out of bounds raises IndexError."""
    if index.dtype.kind == "u" and np.iinfo(index.dtype).max < extent:  # as when bytes index a table of 256
        return index.astype(I64).node
    index = index.astype(I64) if index.flavour is not Flavour.WEAK else Traced(index.node)
    if not index.size:
        return index.node
    if index.is_static:
        values = np.asarray(index.known("an index"))
        low, high = values.min(), values.max()
        if low < -extent or high >= extent:
            raise IndexError(f"{user_line()}: {_out_of_bounds(axis, extent).format(high if high >= extent else low)}")
        if low >= 0:
            return index.node
    elif not extent:
        raise IndexError(f"{user_line()}: axis {axis} is empty, so every index is out of bounds")
    else:
        outside = (index < -extent) | (index >= extent)
        culprit = np.where(outside, np.maximum(index, _LOWEST + 1), _LOWEST).max()
        current().check((culprit != _LOWEST).node, IndexError, _out_of_bounds(axis, extent), culprit.node)
    return np.where(index < 0, index + extent, index).node  # type: ignore[attr-defined]


def _selection(found: Subscript) -> Selection | None:
    """What a subscript selects, if it holds one mask, or indices that one mask has selected."""
    if not found.adjacent:
        return None
    axis, first = found.arrays[0]
    if len(found.arrays) == 1 and _is_mask(first) and type(first) is not Masked:
        _require_fit(found.view, axis, first)
        return Selection(found.view, first.node, axis)
    if all(type(item) is Masked and item.ndim == 1 and not _is_mask(item) for _, item in found.arrays):
        mask = first.selection.mask
        fulls = [first.selection.widen(item) for _, item in found.arrays]
        from_nonzero = [("iota", k) for k in range(mask.rank)]
        spelt = [None if full is None else (full.node.op, full.node.attr) for full in fulls]
        if spelt == from_nonzero and mask.shape == found.view.shape[axis : axis + mask.rank]:
            return Selection(found.view, mask, axis)
    return None


def _require_fit(x: Any, axis: int, mask: Any) -> None:
    if mask.shape != x.shape[axis : axis + mask.ndim]:
        raise IndexError(f"{user_line()}: a mask of shape {mask.shape} does not fit {x.shape} at axis {axis}")


def _index_arrays(found: Subscript) -> dict[int, Any]:
    indices: dict[int, Any] = {}
    for axis, item in found.arrays:
        if _is_mask(item):
            _require_fit(found.view, axis, item)
        indices.update(enumerate(np.nonzero(item) if _is_mask(item) else [item], axis))
    return indices


def _positions(found: Subscript, runs: bool = False) -> tuple[Node, Shape]:
    """The row-major positions that a subscript picks, and the shape of its result.

    With `runs`, the axes after the last index array are left out, since they are contiguous.
    """
    shape, indices = found.view.shape, _index_arrays(found)
    strides = row_major(shape)
    try:
        block = common_shape(*(index.shape for index in indices.values()))
    except ValueError as error:
        raise IndexError(str(error)) from None
    others = [axis for axis in range(len(shape)) if axis not in indices]
    at = min(indices) if found.adjacent else 0
    whole = tuple(shape[axis] for axis in others[:at]) + block + tuple(shape[axis] for axis in others[at:])
    if 0 in block:
        return build.splat(0, I64, whole), whole
    left_out = len(shape) - 1 - max(indices) if runs else 0
    domain = whole[: len(whole) - left_out]

    def summed(terms: list[tuple[Node, int]]) -> Node:
        total, *rest = (x if stride == 1 else pointwise("mul", x, build.splat(stride, I64)) for x, stride in terms)
        for term in rest:
            total = pointwise("add", total, term)
        return total

    start = summed([(checked(index, shape[axis], axis), strides[axis]) for axis, index in indices.items()])
    terms = [(start if start.shape == domain else build.broadcast(start, domain, range(at, at + len(block))), 1)]
    for k, axis in enumerate(others[: len(others) - left_out]):
        terms.append((build.iota(domain, k if k < at else k + len(block)), strides[axis]))
    return summed(terms), whole


def _get(x: Any, key: Any) -> Any:
    if type(x) is Masked and (inner := _get_from_masked(x, key)) is not None:
        return inner
    if x.flavour is Flavour.WEAK:
        raise TypeError(f"{x.python_type.__name__!r} object is not subscriptable")
    found = subscript(x, key)
    view = found.view
    if not found.arrays:
        if view.ndim or not found.is_element:
            return view
        source = view._source
        if (source.type.size <= SMALL or not source.args) and view.is_static and not current().traces_elements:
            current().gave_real_elements = True
            return view.known("an element")[()]
        return Traced(view.node, Flavour.SCALAR)
    if (selection := _selection(found)) is not None:
        return Masked.of(Traced(view.node), *selection[1:])
    if (widened := _widened(found)) is not None:
        return Masked.of(_gather(widened[0]), widened[1], found.arrays[0][0])
    return _gather(found)


def _gather(found: Subscript) -> Any:
    settle_all([item for _, item in found.arrays])
    view, (positions, shape) = found.view, _positions(found)
    node = build.splat(0, view.dtype, shape) if 0 in shape else build.take(view.node, positions)
    taken = Traced(node, Flavour.ARRAY if shape or not found.is_element else Flavour.SCALAR)
    plain = found.arrays[0][0] == 0 and view.is_ordered and all(item.is_ordered for _, item in found.arrays)
    taken.buffer.known_layout = plain or len(shape) < 2
    return taken


def _widened(found: Subscript) -> tuple[Subscript, Node] | None:
    """For indices that one mask has selected: the subscript at full size, where the others are 0, and the mask."""
    selected = all(type(x) is Masked and x.ndim == 1 and not _is_mask(x) for _, x in found.arrays)
    if not (selected and found.adjacent and found.view.size):
        return None
    selection = found.arrays[0][1].selection
    if not all(selection.matches(item.selection) for _, item in found.arrays):
        return None
    arrays = [(axis, np.where(selection.aligned_mask(), item.selection.full, 0)) for axis, item in found.arrays]
    return found._replace(arrays=arrays), selection.mask


def _get_from_masked(x: Masked, key: Any) -> Any:
    full, mask, axis = x.selection
    items = key if isinstance(key, tuple) else (key,)
    if axis == 0 and items and type(items[0]) is slice and items[0] == _WHOLE:
        # One index array stays in its place, where several could move in front of the selected axis.
        arrays = [item for item in items if not isinstance(item, slice | EllipsisType | None)]
        if all(type(item) is int for item in arrays) or (len(arrays) == 1 and type(arrays[0]) is not Masked):
            inner = full[(_WHOLE,) * mask.rank + items[1:]]
            if type(inner) is Traced:
                return Masked.of(inner, mask, 0)
    elif type(key) is Masked and _is_mask(key) and key.ndim == 1 and axis == 0:
        inner, other, _ = key.selection
        if current().same(mask, other):
            return Masked.of(Traced(full.node), pointwise("and", mask, inner.node), 0)
    x.settle()
    return None


def assigned(value: Array, dtype: Any, shape: Shape) -> Node:
    """A value as an assignment takes it, which also drops leading unit axes."""
    node = convert(value, dtype)
    if node.rank > len(shape) and math.prod(node.shape[: node.rank - len(shape)]) == 1:
        node = build.reshape(node, node.shape[node.rank - len(shape) :])
    return stretch(node, shape)


def _set(x: Any, key: Any, value: Array) -> None:
    found = subscript(destination(x), key)
    view = found.view
    if not found.arrays:
        # `a[k] += b` has written through the view already.
        if not (type(value) is Traced and view.is_same_view(value) and view.writeable):
            view.write(assigned(value, view.dtype, view.shape))
    elif (selection := _selection(found)) is not None and (wide := selection.widen(value)) is not None:
        node = convert(wide, view.dtype)
        node = assigned(wide, view.dtype, view.shape) if node.rank else node
        view.write(pointwise("select", selection.aligned_mask().node, node, view.node))
    else:
        scatter(found, value)


def combining(ufunc: Any, dtype: Any) -> Program:
    params = (build.param(0, dtype, ()), build.param(1, dtype, ()))
    return Program(params, (LOOPS[ufunc](*params),))


def _selected_positions(found: Subscript, value: Array) -> tuple[Node, Shape, Array] | None:
    """`a[k[mask]] = v[mask]` at full size. A scatter skips the other elements, whose position is -1."""
    if (widened := _widened(found)) is None:
        return None
    (positions, shape), mask = _positions(widened[0], runs=True), widened[1]
    wide = Selection(Traced(build.splat(0, BOOL, shape)), mask, found.arrays[0][0]).widen(value)
    if wide is None or 0 in shape:
        return None
    return pointwise("select", mask, positions, build.splat(-1, I64)), shape, wide


def scatter(found: Subscript, value: Array, combine: Program | None = None) -> None:
    view = found.view
    if (selected := _selected_positions(found, value)) is not None:
        positions, shape, value = selected
    else:
        settle_all([item for _, item in found.arrays])
        positions, shape = _positions(found, runs=True)
    values = assigned(value, view.dtype, shape)
    view.write(view.node if 0 in shape else build.scatter(view.node, positions, values, combine))


COMPILED[operator.getitem], COMPILED[operator.setitem] = _get, _set
