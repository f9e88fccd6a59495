"""Reads and writes at positions that are data, as arithmetic on row-major positions."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.errors import UnsupportedError
from eqsat.frontends.aten.lowering import Lowering, Op, along, converted, counting, each, stretched, times
from eqsat.frontends.numpy.checks import Check
from eqsat.frontends.terms import apply, reshaped, spread, total
from eqsat.ir import build
from eqsat.ir.nodes import Node, Program
from eqsat.ir.scalar_ops import neutral_element
from eqsat.ir.types import BOOL, I64, Shape, row_major

_COMBINERS = {"sum": "add", "add": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}


def _checked(op: Op, index: Node, extent: int, error: type[Exception], wraps: bool = False) -> Node:
    """The index as int64. `error` is what PyTorch's own kernel raises if it is out of range."""
    index, axes = build.cast(index, I64), range(index.rank)
    low, high = build.reduce("min", index, axes), build.reduce("max", index, axes)
    is_high = each("ge", high, extent)
    failed = each("or", is_high, each("lt", low, -extent if wraps else 0))
    message = f"index {{}} is out of bounds for a dimension with size {extent}"
    op.checks.append(Check(failed, error, message, each("select", is_high, high, low)))
    return each("select", each("lt", index, 0), each("add", index, extent), index) if wraps else index


def _subscript(x: Node, indices: dict[int, Node]) -> tuple[Node, Shape]:
    """The positions of `x[indices]` without the trailing axes that no index touches, and the shape with them."""
    block = np.broadcast_shapes(*(index.shape for index in indices.values()))
    first, last = min(indices), max(indices)
    place = first if last - first + 1 == len(indices) else 0  # indices that are apart put their axes first
    others = [axis for axis in range(last) if axis not in indices]
    rank, strides = len(others) + len(block), row_major(x.shape)
    terms = [
        times(reshaped(index, index.shape + (1,) * (len(others) - place)), strides[axis])
        for axis, index in indices.items()
    ]
    terms += [
        times(counting(x.shape[axis], k if k < place else k + len(block), rank), strides[axis])
        for k, axis in enumerate(others)
    ]
    positions = functools.reduce(functools.partial(each, "add"), terms)
    return positions, positions.shape + x.shape[last + 1 :]


def _read(x: Node, indices: dict[int, Node]) -> Node:
    starts, shape = _subscript(x, indices)
    positions, strides = spread(starts, shape, range(starts.rank)), row_major(shape)
    for axis in range(starts.rank, len(shape)):
        positions = apply("add", positions, times(build.iota(shape, axis), strides[axis]))
    return build.take(x, positions)


def scattered(base: Node, positions: Node, values: Node, combiner: str | None) -> Node:
    old, new = build.param(0, base.dtype, ()), build.param(1, base.dtype, ())
    combine = Program((old, new), (apply(combiner, old, new),)) if combiner else None
    return build.scatter(base, positions, build.cast(values, base.dtype), combine)


def _write(x: Node, indices: dict[int, Node], values: Node, combiner: str | None) -> Node:
    positions, shape = _subscript(x, indices)
    values = reshaped(values, values.shape[max(values.rank - len(shape), 0) :])
    return scattered(x, positions, stretched(values, shape), combiner)


def _given(op: Op, x: Node, indices: Sequence[Node | None]) -> dict[int, Node]:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype.itemsize == 1 for index in given.values()):
        raise UnsupportedError("a mask among the indices")
    return {axis: _checked(op, index, x.shape[axis], IndexError, wraps=True) for axis, index in given.items()}


def _index_put(op: Op, x: Node, indices: Sequence[Any], values: Node, accumulate: bool = False) -> Node:
    mask = indices[-1]
    if mask and mask.dtype == BOOL and not any(indices[:-1]) and values.type.size == 1:
        mask = reshaped(mask, mask.shape + (1,) * (x.rank - mask.rank - len(indices) + 1))
        value = reshaped(build.cast(values, x.dtype), ())
        return each("select", mask, each("add", x, value) if accumulate else value, x)
    return _write(x, _given(op, x, indices), values, "add" if accumulate else None)


def _on_axis(op: Op, x: Node, dim: int, index: Node) -> tuple[Node, dict[int, Node]]:
    x = reshaped(x, x.shape or (1,))
    return x, {dim % x.rank: _checked(op, along(index, 0, 1), x.shape[dim], IndexError)}


def _index_write(combiner: str | None) -> Lowering:
    def lower(op: Op, x: Node, dim: int, index: Node, values: Node, alpha: Any = 1) -> Node:
        return _write(*_on_axis(op, x, dim, index), times(values, alpha), combiner)

    return lower


def _element_positions(op: Op, x: Node, dim: int, index: Node) -> Node:
    """Each element's own position, but for one axis, where `index` gives it."""
    shape, index = x.shape or (1,), reshaped(index, index.shape or (1,))
    coordinates = [build.iota(index.shape, axis) for axis in range(index.rank)]
    coordinates[dim] = _checked(op, index, shape[dim], RuntimeError)
    return total([times(coordinate, stride) for coordinate, stride in zip(coordinates, row_major(shape))])


def _scatter(op: Op, x: Node, dim: int, index: Node, values: Any, reduce: str = "", include_self: bool = True) -> Node:
    if reduce and reduce not in _COMBINERS:
        raise UnsupportedError(f"reduce={reduce!r}")
    positions, values = _element_positions(op, x, dim, index), converted(values, x.dtype)
    if values.rank:
        values = build.strided_slice(values, [0] * values.rank, [1] * values.rank, positions.shape)
    values = stretched(values, positions.shape)
    if not include_self:
        start = converted(neutral_element(_COMBINERS[reduce], x.dtype), x.dtype)
        x = scattered(x, positions, stretched(start, positions.shape), None)
    return scattered(x, positions, values, _COMBINERS.get(reduce))


def _embedding(op: Op, weight: Node, indices: Node, *_: Any) -> Node:
    return _read(weight, {0: _checked(op, indices, weight.shape[0], IndexError)})


LOWERINGS: dict[str, Lowering] = {
    "embedding": _embedding,
    "index_select": lambda op, x, dim, index: _read(*_on_axis(op, x, dim, index)),
    **dict.fromkeys(("index", "_unsafe_index"), lambda op, x, indices: _read(x, _given(op, x, indices))),
    **dict.fromkeys(("index_put", "_unsafe_index_put"), _index_put),
    "index_add": _index_write("add"),
    "index_copy": _index_write(None),
    "gather": lambda op, x, dim, index, sparse_grad=False: build.take(x, _element_positions(op, x, dim, index)),
    "scatter": _scatter,
    "scatter_reduce": _scatter,
    "scatter_add": functools.partial(_scatter, reduce="sum"),
}
