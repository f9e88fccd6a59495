"""The tensor dialect, and the ops of flow, enzyme and shape that move tensors about."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.errors import ProgramError, UnsupportedError
from eqsat.frontends.mlir.attributes import DYNAMIC, integers, number
from eqsat.frontends.mlir.linalg_bodies import Body
from eqsat.frontends.mlir.reader import Lowering, Reader, require_static, result_dtype, result_shape
from eqsat.frontends.mlir.stablehlo import concatenate, padded
from eqsat.frontends.mlir.syntax import Op, split
from eqsat.frontends.mlir.terms import unchanged
from eqsat.frontends.terms import apply, filled, reshaped
from eqsat.ir import build, maps
from eqsat.ir.mlir_notes import parse_type
from eqsat.ir.nodes import Node
from eqsat.ir.types import I64, Shape, Symbol, is_static


def _literal(x: Node | int) -> Any:
    """An integer where the node is a constant, and otherwise the node."""
    return int(np.frombuffer(x.attr, x.dtype)[0]) if isinstance(x, Node) and x.op == "splat" else x


def _mixed(op: Op, operands: Sequence[Node], *names: str) -> list[list[Any]]:
    """Lists of integers in which some entries are given by operands."""
    given = iter(operands)
    return [[_literal(next(given)) if n == DYNAMIC else n for n in integers(op.get(name))] for name in names]


def _as_node(x: Node | int) -> Node:
    return x if isinstance(x, Node) else build.splat(x, I64)


def _sized(reader: Reader, op: Op, sizes: Sequence[Node]) -> Shape:
    """The result's shape, where an operand gives each `?`."""
    given = iter(sizes)
    return tuple(reader.extent(next(given)) if n is None else n for n in result_shape(op))


def _splat(reader: Reader, op: Op, value: Node, *sizes: Node) -> Node:
    return filled(value, _sized(reader, op, sizes))


def _dim(reader: Reader, op: Op, x: Node, axis: Node) -> Node:
    position = int(reader.value_of(axis))
    if not 0 <= position < x.rank:
        raise ProgramError(f"{x.type} has no axis {position}")
    return reader.extent_value(x.shape[position])


def _extract(reader: Reader, op: Op, x: Node, *indices: Node) -> Node:
    starts = [_literal(index) for index in indices]
    if not x.rank:
        return x
    if not x.type.size:
        return build.splat(0, x.dtype)  # valid only on a path that is never taken
    if all(type(k) is int and k >= 0 and (isinstance(n, Symbol) or k < n) for k, n in zip(starts, x.shape)):
        return build.strided_slice(x, starts, [1] * x.rank, (1,) * x.rank, range(x.rank))
    position = indices[0]
    for index, extent in zip(indices[1:], x.shape[1:]):
        position = apply("add", apply("mul", position, reader.extent_value(extent)), index)
    return build.take(x, position)


def _from_elements(reader: Reader, op: Op, *values: Node) -> Node:
    shape = result_shape(op)
    if not values or not shape:
        return values[0] if values else build.splat(0, result_dtype(op), shape)
    return reshaped(build.concat([build.reshape(value, (1,)) for value in values], 0), shape)


def _ranges(reader: Reader, op: Op, operands: Sequence[Node], spelled: str) -> tuple[Any, Shape, Any, list[int]]:
    """The starts, sizes and steps of a slice, and the unit axes that its spelled type lacks."""
    starts, sizes, steps = _mixed(op, operands, "static_offsets", "static_sizes", "static_strides")
    type_: Any = parse_type(spelled)
    kept, dropped = list(type_.shape), []
    for axis, size in enumerate(integers(op.get("static_sizes"))):
        if kept and (size != 1 or kept[0] == 1):
            kept.pop(0)
        else:
            dropped.append(axis)
    steps = [step if isinstance(step, int) else int(reader.value_of(step)) for step in steps]
    return starts, tuple(reader.extent(size) for size in sizes), steps, dropped


def _span(starts: Sequence[Any], sizes: Shape, steps: Sequence[int]) -> tuple[list[Node], Shape]:
    """The box that holds a slice at run-time offsets."""
    if min(steps, default=1) < 1:
        raise UnsupportedError("a stride must be positive where an offset is dynamic")
    require_static(tuple(size for size, step in zip(sizes, steps) if step != 1))
    box = tuple(size if step == 1 or not size else (size - 1) * step + 1 for size, step in zip(sizes, steps))
    return [_as_node(start) for start in starts], box


def _extract_slice(reader: Reader, op: Op, x: Node, *operands: Node) -> Node:
    if any(outer.name == "flow.dispatch.workgroups" for outer in reader.path):
        raise UnsupportedError("a slice inside a dispatch is left alone")
    starts, sizes, steps, dropped = _ranges(reader, op, operands, op.result_types[0])
    if any(isinstance(start, Node) for start in starts):
        x, starts = build.dynamic_slice(x, *_span(starts, sizes, steps)), [0] * x.rank
        if x.shape == sizes:
            return reshaped(x, [size for axis, size in enumerate(sizes) if axis not in dropped])
    return build.strided_slice(x, starts, steps, sizes, dropped)


def _insert_slice(reader: Reader, op: Op, value: Node, base: Node, *operands: Node) -> Node:
    starts, sizes, steps, dropped = _ranges(reader, op, operands, op.operand_types[0])
    where = maps.slicing([0] * base.rank, steps, sizes, dropped)
    value = reader.shaped(value, where.domain)
    if not any(isinstance(start, Node) for start in starts):
        return build.update(base, value, maps.slicing(starts, steps, sizes, dropped))
    corner, box = _span(starts, sizes, steps)
    patch = reshaped(value, box) if box == sizes else build.update(build.dynamic_slice(base, corner, box), value, where)
    return build.dynamic_update(base, patch, corner)


def _insert(reader: Reader, op: Op, value: Node, base: Node, *indices: Node) -> Node:
    return build.dynamic_update(base, reshaped(value, (1,) * base.rank), indices) if indices else value


def _regrouped(x: Node, shape: Sequence[Any]) -> Node:
    if maps.reshaping(x.shape, tuple(shape)) is None:
        raise UnsupportedError("a dynamic extent is split or merged")
    return build.reshape(x, tuple(shape))


def _expand_shape(reader: Reader, op: Op, x: Node, *sizes: Node) -> Node:
    (shape,) = _mixed(op, sizes, "static_output_shape")
    for extent, group in zip(x.shape, map(integers, split(op.get("reassociation")[1:-1]))):
        moving = [axis for axis in group if shape[axis] != 1]
        if len(moving) == 1 and isinstance(shape[moving[0]], Node):
            shape[moving[0]] = extent
    return _regrouped(x, [reader.extent(size) for size in shape])


def _collapse_shape(reader: Reader, op: Op, x: Node) -> Node:
    shape = []
    for group in map(integers, split(op.get("reassociation")[1:-1])):
        moving = tuple(x.shape[axis] for axis in group if x.shape[axis] != 1)
        if len(moving) != 1:
            require_static(moving)
        shape.append(moving[0] if len(moving) == 1 else math.prod(moving))
    return _regrouped(x, shape)


def _generate(reader: Reader, op: Op, shape: Shape) -> Node:
    body = Body(reader, op, shape)
    return body.generic(body.read(body.indices)[0])


def _pad(reader: Reader, op: Op, x: Node, *operands: Node) -> Node:
    amounts = _mixed(op, operands, "static_low", "static_high")
    lows, highs = ([n if isinstance(n, int) else int(reader.value_of(n)) for n in side] for side in amounts)
    shape = padded(x, build.splat(0, x.dtype), lows, highs, [0] * x.rank).shape
    body = Body(reader, op, shape)
    (fill,) = body.read(body.indices)
    if not body.varies(fill):
        return padded(x, fill, lows, highs, [0] * x.rank)
    return build.update(body.generic(fill), x, maps.slicing(lows, [1] * x.rank, x.shape))


def _flow_slice(reader: Reader, op: Op, x: Node, *operands: Node) -> Node:
    first = integers(op.get("operandSegmentSizes"))[1]
    starts = [_literal(start) for start in operands[first : first + x.rank]]
    sizes = tuple(reader.extent(size) for size in operands[first + x.rank : first + 2 * x.rank])
    moving = next((axis for axis, size in enumerate(sizes) if size != 1), x.rank)
    is_run = sizes[moving + 1 :] == x.shape[moving + 1 :]
    if any(isinstance(start, Node) for start in starts):
        node = build.dynamic_slice(x, [_as_node(start) for start in starts], sizes)
        return Node(node.op, node.args, is_run, node.type)
    node = build.strided_slice(x, starts, [1] * x.rank, sizes)
    return Node(node.op, node.args, node.attr._replace(contiguous=is_run), node.type)


def _flow_reshape(reader: Reader, op: Op, x: Node, *sizes: Node) -> Node:
    first = integers(op.get("operandSegmentSizes"))[1]
    spelled, moving = result_shape(op), [n for n in x.shape if n != 1]
    if not is_static(x.shape) and len(moving) == sum(n != 1 for n in spelled):
        kept = iter(moving)
        same = tuple(1 if n == 1 else next(kept) for n in spelled)
        if same == _sized(reader, op, sizes[first:]):
            return build.reshape(x, same)
    return _regrouped(x, _sized(reader, op, sizes[first:]))


def _batch_extract(reader: Reader, op: Op, *operands: Node) -> Node:
    if len(operands) != 1 or not op.get("index").removeprefix("-")[:1].isdigit():
        raise ProgramError("takes one tensor and an integer index")
    return build.batch_extract(operands[0], number(op.get("index")))


def _batch_concat(reader: Reader, op: Op, *parts: Node) -> Node:
    if not parts:
        raise ProgramError("needs at least one operand")
    return build.batch_concat(reader.alike(*parts))


def _shape_of(reader: Reader, op: Op, x: Node) -> Node:
    require_static(x)
    return build.constant(np.array(x.shape, I64))


LOWERINGS: dict[str, Lowering] = {
    "enzyme.concat": _batch_concat,
    "enzyme.extract": _batch_extract,
    "flow.tensor.reshape": _flow_reshape,
    "flow.tensor.slice": _flow_slice,
    "shape.shape_of": _shape_of,
    "tensor.cast": unchanged,
    "tensor.collapse_shape": _collapse_shape,
    "tensor.concat": lambda reader, op, *parts: concatenate(reader, parts, number(op.get("dim"))),
    "tensor.dim": _dim,
    "tensor.empty": lambda reader, op, *sizes: build.splat(0, result_dtype(op), _sized(reader, op, sizes)),
    "tensor.expand_shape": _expand_shape,
    "tensor.extract": _extract,
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": _from_elements,
    "tensor.generate": lambda reader, op, *sizes: _generate(reader, op, _sized(reader, op, sizes)),
    "tensor.insert": _insert,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.rank": lambda reader, op, x: build.splat(x.rank, I64),
    "tensor.reshape": lambda reader, op, x, shape: _regrouped(x, reader.value_of(shape).tolist()),
    "tensor.splat": _splat,
}
