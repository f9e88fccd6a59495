"""Tensor ops in terms of others, for the dialects that lack them. None of these is an optimization."""

import functools
import math
from collections.abc import Callable, Sequence

import ml_dtypes
import numpy as np

from eqsat.errors import UnsupportedError
from eqsat.ir import build, maps
from eqsat.ir.build import Slice
from eqsat.ir.index import Index
from eqsat.ir.maps import IndexMap
from eqsat.ir.mlir_notes import ANY_ORDER
from eqsat.ir.nodes import Node, Program
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, neutral_element
from eqsat.ir.types import BOOL, I64, NATIVE_DTYPES, DType, Extent, Shape, is_static, kind, row_major, width
from eqsat.ir.unfuse import index_values, spelled_view, unfuse_program
from eqsat_codegen.mlir.extents import element_count, extent_node, flattened
from eqsat_codegen.mlir.scalar_expansions import apply


def filled(value: Node, shape: Shape) -> Node:
    """A tensor of this shape, from one of the same shape or of rank 0."""
    if value.shape == shape:
        return value
    if value.op == "splat":
        return Node("splat", (), value.attr, value.type._replace(shape=shape))
    return build.broadcast(value, shape, ())


def _neutral(op: str, dtype: DType) -> Node:
    """Also for the types that are only printed: integers that NumPy lacks, and floats without infinities."""
    if dtype in NATIVE_DTYPES or op not in ("max", "min", "and"):
        return build.splat(neutral_element(op, dtype), dtype)
    if kind(dtype) == "f":
        infinity, limits = np.array(neutral_element(op, dtype)).astype(dtype), ml_dtypes.finfo(dtype)
        return build.splat(infinity if np.isinf(infinity) else limits.min if op == "max" else limits.max, dtype)
    least = -(1 << width(dtype) - 1) if kind(dtype) == "i" else 0
    most = least + (1 << width(dtype)) - 1
    try:
        return build.splat({"max": least, "min": most, "and": least + most}[op], dtype)
    except OverflowError:
        raise UnsupportedError(f"cannot write a reduction by {op} of integers of {width(dtype)} bits") from None


def reducer(op: str, dtype: DType) -> tuple[Program, list[Node]]:
    """The scalar body and the initial values of one of REDUCTIONS. An arg-reduction runs on (value, position)."""
    if op not in ARG_REDUCTIONS:
        a, b = build.param(0, dtype, ()), build.param(1, dtype, ())
        return Program((a, b), (apply(op, a, b),), source=ANY_ORDER), [_neutral(op, dtype)]
    best, at, value, position = params = tuple(build.param(k, (dtype, I64)[k % 2], ()) for k in range(4))
    wins, ties = apply("gt" if op == "argmax" else "lt", value, best), apply("eq", value, best)
    if kind(dtype) in "fc":
        value_nan, best_nan = apply("ne", value, value), apply("ne", best, best)
        wins = apply("or", wins, apply("and", value_nan, apply("not", best_nan)))
        ties = apply("or", ties, apply("and", value_nan, best_nan))
    wins = apply("or", wins, apply("and", ties, apply("lt", position, at)))
    body = Program(params, (apply("select", wins, value, best), apply("select", wins, position, at)), source=ANY_ORDER)
    initial = _neutral(ARG_REDUCTIONS[op], dtype), build.splat(np.iinfo(I64).max, I64)
    return body, list(initial)


def on_each_element(body: Program, args: Sequence[Node]) -> list[Node]:
    """The results of a scalar region, run on tensors."""
    body = unfuse_program(body)
    new = dict(zip(body.params, args, strict=True))
    for node in body.nodes:
        if node.op == "pointwise":
            new[node] = build.pointwise(node.attr, *(new[arg] for arg in node.args), dtype=node.dtype)
        elif node.op == "splat":
            new[node] = node.with_args(())
        elif node.op != "param":
            raise UnsupportedError(f"{node.origin or 'program'}: cannot write the op {node.op} in a scalar region")
    return [new[result] for result in body.results]


def _counted_loop(
    first: int, stop: Extent, carried: Sequence[Node], fixed: Sequence[Node], step: Callable[..., Sequence[Node]]
) -> tuple[Node, ...]:
    """The carried values after `carried = step(counter, *carried, *fixed)` for each counter in a range."""
    args = [build.splat(first, I64), *carried, *fixed, extent_node(stop)]
    params = tuple(build.param(k, *arg.type) for k, arg in enumerate(args))
    condition = Program(params, (apply("lt", params[0], params[-1]),))
    body = Program(params, (apply("add", params[0], 1), *step(*params[:-1])))
    return build.results(build.loop(condition, body, args))[1:]


def _starts(rank: int, axis: int, position: Node) -> list[Node]:
    return [position if k == axis else build.splat(0, I64) for k in range(rank)]


def _layer(x: Node, axis: int, position: Node) -> Node:
    return build.dynamic_slice(x, _starts(x.rank, axis, position), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))


def scan_as_loop(node: Node) -> Node:
    op, axis = node.attr

    def step(position: Node, done: Node) -> list[Node]:
        value = apply(op, _layer(done, axis, apply("sub", position, 1)), _layer(done, axis, position))
        return [build.dynamic_update(done, value, _starts(node.rank, axis, position))]

    return _counted_loop(1, node.shape[axis], node.args, (), step)[0]


def fold_as_loop(node: Node) -> tuple[Node, ...]:
    types, (body,), axes = node.attr
    inputs, shape = node.args[: -len(types)], types[0].shape
    initial = [filled(value, shape) for value in node.args[-len(types) :]]
    count = element_count(tuple(inputs[0].shape[axis] for axis in axes))
    if count == 0:
        return tuple(initial)
    order = [*axes, *(axis for axis in range(inputs[0].rank) if axis not in axes)]
    rows = [build.reshape(spelled_view(x, maps.transposing(x.shape, order)), (count, *shape)) for x in inputs]

    def step(position: Node, *state: Node) -> list[Node]:
        elements = [build.reshape(_layer(x, 0, position), shape) for x in state[len(types) :]]
        return [filled(value, shape) for value in on_each_element(body, [*state[: len(types)], *elements])]

    return _counted_loop(0, count, initial, rows, step)


def flat_positions(indices: Sequence[Node], shape: Shape, domain: Shape) -> Node:
    """The row-major positions in a tensor of `shape`, given the index on each of its axes."""
    position = indices[0] if indices else build.splat(0, I64)
    for index, extent in zip(indices[1:], shape[1:]):
        position = apply("add", apply("mul", position, extent_node(extent)), index)
    return filled(position, domain)


def positions_of(where: IndexMap, shape: Shape) -> Node:
    if is_static(shape):
        return index_values(where.flat(row_major(shape)), where.domain)
    return flat_positions([index_values(index, where.domain) for index in where.indices], shape, where.domain)


def reverse_as_take(node: Node) -> Node:
    indices = [build.iota(node.shape, axis) for axis in range(node.rank)]
    for axis in node.attr:
        indices[axis] = apply("sub", apply("sub", extent_node(node.shape[axis]), 1), indices[axis])
    return build.take(node.args[0], flat_positions(indices, node.shape, node.shape))


def slice_forwards(node: Node) -> Node:
    """For a slice with a step that is not positive."""
    starts, steps, sizes, _, _ = node.attr
    if not is_static(sizes) or 0 in steps:
        return build.take(node.args[0], positions_of(maps.slicing(starts, steps, sizes), node.args[0].shape))
    firsts = [min(start, start + step * (size - 1)) for start, step, size in zip(starts, steps, sizes)]
    forwards = spelled_view(node.args[0], maps.slicing(firsts, [abs(step) for step in steps], sizes))
    return build.reverse(forwards, [axis for axis, step in enumerate(steps) if step < 0])


def of_one_dtype(starts: Sequence[Node]) -> Sequence[Node]:
    return starts if len({start.dtype for start in starts}) == 1 else [_as_int64(start) for start in starts]


def _as_int64(start: Node) -> Node:
    return build.cast(apply("min", start, np.iinfo(I64).max) if start.dtype == np.uint64 else start, I64)


def clamped_starts(starts: Sequence[Node], shape: Shape, sizes: Shape) -> list[Node]:
    return [
        apply("clamp", 0, _as_int64(start), apply("sub", extent_node(extent), extent_node(size)))
        if extent != size
        else extent_node(0)
        for start, extent, size in zip(starts, shape, sizes)
    ]


def as_window(value: Node, where: IndexMap) -> tuple[Node, Slice] | None:
    """An update's value, rearranged to fill a slice with positive steps, if it writes to one."""
    terms = [term for index in where.indices for term in index.terms]
    if any(len(index.terms) > 1 or index.depth for index in where.indices) or len({v for v, _ in terms}) < len(terms):
        return None
    sizes = tuple(index.terms[0][0].extent if index.terms else 1 for index in where.indices)
    steps = [index.terms[0][1] if index.terms else 1 for index in where.indices]
    if not is_static(tuple(size for size, step in zip(sizes, steps) if step < 0)):
        return None
    moving = [var.axis for var, _ in terms]
    if moving != sorted(moving):
        value = build.transpose(value, moving + [axis for axis in range(value.rank) if axis not in moving])
    if value.shape != sizes:
        value = build.reshape(value, sizes)
    if backwards := [axis for axis, step in enumerate(steps) if step < 0]:
        value = build.reverse(value, backwards)
    return value, Slice(tuple(index.bounds[0] for index in where.indices), tuple(map(abs, steps)), sizes)


def update_as_scatter(node: Node) -> Node:
    return build.scatter(node.args[0], positions_of(node.attr, node.shape), node.args[1])


def window_by_mask(base: Node, value: Node, window: Slice) -> Node:
    """`base` with a static, strided window replaced."""
    widths = [
        (start, extent - start - step * (size - 1) - 1, step - 1)
        for start, step, size, extent in zip(window.starts, window.steps, window.sizes, base.shape)
    ]
    mask = build.pad(build.splat(True, BOOL, value.shape), build.splat(False, BOOL), widths)
    return apply("select", mask, build.pad(value, build.splat(0, value.dtype), widths), base)


def scatter_into_vector(node: Node) -> Node:
    """A scatter whose base, and whose runs, have one axis."""
    base, positions, values = node.args
    if values.rank > positions.rank + 1:
        values = build.reshape(values, (*positions.shape, element_count(values.shape[positions.rank :])))
    written = build.scatter(flattened(base), positions, values, *node.attr.regions)
    return written if base.rank == 1 else build.reshape(written, base.shape)


def scatter_of_one_run(node: Node) -> Node:
    """For a static scatter that has one position and replaces what is there."""
    base, positions, values = node.args
    flat, run, start = flattened(base), flattened(values), build.reshape(positions, ())
    if run.type.size > flat.type.size:
        return base
    inside = apply("and", apply("ge", start, 0), apply("le", start, flat.type.size - run.type.size))
    written = apply("select", inside, run, build.dynamic_slice(flat, [start], run.shape))
    return build.reshape(build.dynamic_update(flat, written, [start]), base.shape)


def scatter_of_elements(node: Node) -> tuple[Node, Node]:
    """A scatter of single elements that are all in range, and the node's value in terms of it.

    The elements of a run that is skipped go to a spare place at the end.
    """
    base, positions, values = node.args
    run_shape = values.shape[positions.rank :]
    size, run = base.type.size, math.prod(run_shape)
    inside = apply("and", apply("ge", positions, 0), apply("le", positions, size - run))
    spread = functools.partial(build.broadcast, shape=values.shape, axes=range(positions.rank))
    within = maps.identity(values.shape).flat((0,) * positions.rank + row_major(run_shape))
    if within != Index():
        positions = apply("add", spread(positions), index_values(within, values.shape))
        inside = spread(inside)
    targets = build.reshape(apply("select", inside, positions, size), (values.type.size,))
    spare = build.pad(build.reshape(base, (size,)), build.splat(0, base.dtype), [(0, 1, 0)])
    written = build.scatter(spare, targets, build.reshape(values, targets.shape), *node.attr.regions)
    return written, build.reshape(build.slice_axis(written, 0, 0, size), base.shape)


def batch_as_tensor_ops(node: Node) -> Node:
    if node.op == "batch_concat":
        return build.concat([build.reshape(part, (1, *part.shape)) for part in node.args], 0)
    return build.strided_slice(
        node.args[0], [node.attr] + [0] * node.rank, [1] * (node.rank + 1), (1, *node.shape), [0]
    )
