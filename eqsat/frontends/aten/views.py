"""Ops that make tensors or move their elements. A value in the IR has no strides, so a view and a copy are alike."""

from collections.abc import Sequence
from typing import Any

from eqsat.errors import UnsupportedError
from eqsat.frontends.aten.lowering import Lowering, Op, converted, each, times
from eqsat.frontends.terms import filled, reshaped, spread, transposed
from eqsat.ir import build, maps
from eqsat.ir.index import Index, combine
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, F64, I64, Shape, kind
from eqsat.ir.unfuse import spelled_view

# These give their operand's elements in the same order, in the result's shape and dtype.
_UNCHANGED = (  # noqa: SIM905
    "alias detach clone lift_fresh lift_fresh_copy _to_copy view.default _unsafe_view squeeze unsqueeze expand"
).split()


def _swap_axes(op: Op, x: Node, first: int = 0, second: int = -1) -> Node:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return transposed(x, order)


def _range_map(shape: Shape, dim: int, start: int | None, end: int | None, step: int) -> IndexMap:
    axis = dim % len(shape)
    taken = range(shape[axis])[start:end:step]
    starts, steps, sizes = [0] * len(shape), [1] * len(shape), list(shape)
    starts[axis], steps[axis], sizes[axis] = taken.start, step, len(taken)
    return maps.slicing(starts, steps, tuple(sizes))


def _slice(op: Op, x: Node, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Node:
    return spelled_view(x, _range_map(x.shape, dim, start, end, step))


def _select(op: Op, x: Node, dim: int, index: int) -> Node:
    return _slice(op, x, dim, index, index + 1 or None)


def _split(op: Op, x: Node, sizes: Any, dim: int = 0) -> list[Node]:
    parts, start = [], 0
    for _, shape in filter(None, op.results):
        parts.append(_slice(op, x, dim, start, start + shape[dim]))
        start += shape[dim]
    return parts


def _slice_scatter(
    op: Op, x: Node, values: Node, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Node:
    where = _range_map(x.shape, dim, start, end, step)
    values = reshaped(build.cast(values, x.dtype), where.domain)
    return values if where.domain == x.shape else build.update(x, values, where)


def _diagonal_map(x: Node, shape: Shape, offset: int = 0, dim1: int = 0, dim2: int = 1) -> IndexMap:
    *rest, last = maps.identity(shape).indices
    placed = {dim1 % x.rank: last.shifted(max(-offset, 0)), dim2 % x.rank: last.shifted(max(offset, 0))}
    return IndexMap(shape, tuple(placed[axis] if axis in placed else rest.pop(0) for axis in range(x.rank)))


def _unfold(op: Op, x: Node, dim: int, size: int, step: int) -> Node:
    if not x.rank:
        return x
    *indices, offset = maps.identity(op.shape).indices
    indices[dim] = combine([(indices[dim], step), (offset, 1)])
    return spelled_view(x, IndexMap(op.shape, tuple(indices)))


def strided(memory: Node, shape: Shape, strides: Sequence[int], offset: int) -> Node:
    """A view by strides of a tensor's row-major elements."""
    position: Index = maps.identity(shape).flat(strides).shifted(offset)
    if offset < 0 or position.bounds[1] >= memory.type.size:
        raise UnsupportedError("as_strided reaches outside its operand")
    return spelled_view(reshaped(memory, [memory.type.size]), IndexMap(shape, (position,)))


def _concatenate(op: Op, tensors: Sequence[Node], dim: int = 0) -> Node:
    parts = [build.cast(x, op.dtype) for x in tensors if x.type.size]
    return build.concat(parts, dim % len(op.shape)) if len(parts) > 1 else parts[0]


def _repeat(op: Op, x: Node, repeats: Sequence[int]) -> Node:
    x = reshaped(x, (1,) * (len(repeats) - x.rank) + x.shape)
    return spread(x, tuple(n for pair in zip(repeats, x.shape) for n in pair), range(1, 2 * x.rank, 2))


def _pad(op: Op, x: Node, widths: Sequence[int], value: Any = 0) -> Node:
    pairs = [(low, high, 0) for low, high in zip(widths[::2], widths[1::2])]
    return build.pad(x, converted(value, x.dtype), [(0, 0, 0)] * (x.rank - len(pairs)) + pairs[::-1])


def _arange(op: Op, *bounds: Any, **_: Any) -> Node:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    dtype = F64 if kind(op.dtype) == "f" else I64
    steps = times(build.cast(build.iota(op.shape, 0), dtype), step)
    return each("add", steps, converted(start, dtype)) if start else steps


def _filled(op: Op, value: Any) -> Node:
    return filled(converted(value, op.dtype), op.shape)


def _reinterpret(op: Op, x: Node, dtype: Any) -> Node:
    if x.dtype.itemsize != op.dtype.itemsize or BOOL in (x.dtype, op.dtype):
        raise UnsupportedError("the elements change their size")
    return build.pointwise("bitcast", x, dtype=op.dtype)


def _as_complex(op: Op, x: Node) -> Node:
    return each("complex", _select(op, x, -1, 0), _select(op, x, -1, 1))


def _as_real(op: Op, x: Node) -> Node:
    return build.concat([reshaped(each(part, x), (*x.shape, 1)) for part in ("real", "imag")], x.rank)


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_UNCHANGED, lambda op, x, *_, **__: x),
    **dict.fromkeys(("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes"), _split),
    **dict.fromkeys(
        ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"),
        lambda op, *_, **__: _filled(op, 0),
    ),
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), lambda op, *_, **__: _filled(op, 0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda op, *_, **__: _filled(op, 1)),
    **dict.fromkeys(("full", "full_like", "new_full", "fill", "scalar_tensor"), lambda op, *a, **_: _filled(op, a[-1])),
    "arange": _arange,
    "copy": lambda op, x, source, non_blocking=False: source,
    "view.dtype": _reinterpret,
    "view_as_complex": _as_complex,
    "view_as_real": _as_real,
    "t": _swap_axes,
    "transpose": _swap_axes,
    "permute": lambda op, x, dims: transposed(x, [dim % x.rank for dim in dims]),
    "flip": lambda op, x, dims: build.reverse(x, sorted(dim % x.rank for dim in dims)) if x.rank and dims else x,
    "slice": _slice,
    "select": _select,
    "unbind": lambda op, x, dim=0: [_select(op, x, dim, k) for k in range(x.shape[dim])],
    "diagonal": lambda op, x, *axes: spelled_view(x, _diagonal_map(x, op.shape, *axes)),
    "unfold": _unfold,
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda op, x, values, dim, index: _slice_scatter(op, x, values, dim, index, index + 1 or None),
    "diagonal_scatter": lambda op, x, y, *axes: build.update(x, y, _diagonal_map(x, y.shape, *axes)),
    "cat": _concatenate,
    "repeat": _repeat,
    "constant_pad_nd": _pad,
}
