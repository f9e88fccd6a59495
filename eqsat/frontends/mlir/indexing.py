"""StableHLO's gather and scatter, as arithmetic on row-major positions."""

import functools
from collections.abc import Sequence

from eqsat.errors import ProgramError
from eqsat.frontends.mlir.attributes import fields, integers
from eqsat.frontends.mlir.reader import Lowering, Reader, parameters, require_static
from eqsat.frontends.mlir.reductions import scalar_region
from eqsat.frontends.mlir.syntax import Op
from eqsat.frontends.mlir.terms import as_position
from eqsat.frontends.terms import apply, reshaped, scaled, spread, total, transposed
from eqsat.ir import build
from eqsat.ir.nodes import Node, Program, topological
from eqsat.ir.types import I64, Shape, row_major


def _starts(
    indices: Node, vector_axis: int, indexed: Sequence[int], batching: Sequence[tuple[int, int]]
) -> tuple[Shape, dict[int, Node], dict[int, Node]]:
    """The shape of the rows, and by operand axis the start of each row: from `indices`, and from its batch."""
    rows = indices.shape[:vector_axis] + indices.shape[vector_axis + 1 :]
    given = {}
    for k, axis in enumerate(indexed):
        column = indices if len(indexed) == 1 else build.slice_axis(indices, vector_axis, k, k + 1)
        given[axis] = as_position(reshaped(column, rows))
    return rows, given, {axis: build.iota(rows, own - (own > vector_axis)) for axis, own in batching}


def _gather(op: Op, x: Node, indices: Node, sizes: Sequence[int]) -> Node:
    require_static(x, indices)
    if not all(0 <= size <= extent for size, extent in zip(sizes, x.shape)):
        raise ProgramError(f"the sizes {tuple(sizes)} do not fit in {x.type}")
    numbers = fields(op.get("dimension_numbers"))
    batching = list(zip(numbers.get("operand_batching_dims", []), numbers.get("start_indices_batching_dims", [])))
    (vector_axis,), offset_axes = numbers.get("index_vector_dim", [0]), numbers.get("offset_dims", [])
    rows, given, batches = _starts(indices, vector_axis, numbers.get("start_index_map", []), batching)
    window = [
        axis for axis in range(x.rank) if axis not in batches and axis not in numbers.get("collapsed_slice_dims", [])
    ]
    row_axes = [axis for axis in range(len(rows) + len(window)) if axis not in offset_axes]
    extents = dict(zip(row_axes, rows)) | {own: sizes[axis] for own, axis in zip(offset_axes, window)}
    shape = tuple(extents[axis] for axis in sorted(extents))
    if 0 in shape or 0 in x.shape:
        return build.splat(0, x.dtype, shape)
    strides = row_major(x.shape)
    starts = {axis: apply("clamp", 0, start, x.shape[axis] - max(sizes[axis], 1)) for axis, start in given.items()}
    first = total([scaled(start, strides[axis]) for axis, start in (starts | batches).items()], rows)
    offsets = [
        scaled(build.iota(shape, own), strides[axis]) for own, axis in zip(offset_axes, window) if shape[own] > 1
    ]
    return build.take(x, total([spread(first, shape, row_axes), *offsets]))


def scatter(reader: Reader, op: Op, *operands: Node, drops_windows: bool = False) -> list[Node]:
    """StableHLO skips each element that falls outside. With `drops_windows`, as in XLA, its whole window is skipped."""
    require_static(*operands)
    count = len(operands) // 2
    shape, indices, updates = operands[0].shape, operands[count], operands[count + 1 :]
    body, captured = scalar_region(reader, op)
    bases = [build.cast(x, y.dtype) for x, y in zip(operands, body.results)]
    if 0 in shape or 0 in updates[0].shape:
        return bases
    numbers = fields(op.get("scatter_dimension_numbers"))
    batching = list(zip(numbers.get("input_batching_dims", []), numbers.get("scatter_indices_batching_dims", [])))
    (vector_axis,), window_axes = numbers.get("index_vector_dim", [0]), numbers.get("update_window_dims", [])
    rows, given, batches = _starts(indices, vector_axis, numbers.get("scatter_dims_to_operand_dims", []), batching)
    order = [axis for axis in range(updates[0].rank) if axis not in window_axes] + window_axes
    values = [transposed(build.cast(x, base.dtype), order) for x, base in zip(updates, bases)]
    window = [
        axis
        for axis in range(len(shape))
        if axis not in batches and axis not in numbers.get("inserted_window_dims", [])
    ]
    sizes, strides = dict(zip(window, values[0].shape[len(rows) :])), row_major(shape)

    run = 1  # the trailing axes of the window that are contiguous, and fall inside or outside together
    while window and (
        sizes[last := window[-1]] == 1 or (strides[last] == run and (drops_windows or last not in given))
    ):
        run *= sizes[window.pop()]
    domain = rows + tuple(sizes[axis] for axis in window)
    steps = {axis: build.iota(domain, len(rows) + k) for k, axis in enumerate(window)}
    terms, checks = [], []
    for axis in sorted({*given, *batches, *steps}):
        start = [spread(starts[axis], domain, range(len(rows))) for starts in (given, batches) if axis in starts]
        coordinate = total(start + [steps[axis]] if axis in steps else start)
        terms.append(scaled(coordinate, strides[axis]))
        if axis in given:
            checked, reach = (start[0], sizes.get(axis, 1)) if drops_windows else (coordinate, 1)
            checks += [apply("ge", checked, 0), apply("le", checked, shape[axis] - reach)]
    positions = total(terms, domain)
    if checks:
        positions = apply("select", functools.reduce(functools.partial(apply, "and"), checks), positions, -1)
    return scattered(bases, positions, values, body, captured)


def scattered(
    bases: Sequence[Node], positions: Node, values: Sequence[Node], body: Program, captured: Sequence[Node]
) -> list[Node]:
    """Combine values into tensors by a scalar region over (*old, *new, *captured). A position of -1 is skipped."""
    results = []
    for k, (base, value, combination) in enumerate(zip(bases, values, body.results)):
        own = body.params[k], body.params[len(bases) + k]
        if any(node.op == "param" and node not in own for node in topological([combination])):
            return _one_at_a_time(bases, positions, values, body, captured)
        params = tuple(parameters([x.type for x in own], None))
        combine = None if combination is own[1] else Program(params, Program(own, (combination,)).inlined(params))
        results.append(build.scatter(base, positions, value, combine))
    return results


def _one_at_a_time(
    bases: Sequence[Node], positions: Node, values: Sequence[Node], body: Program, captured: Sequence[Node]
) -> list[Node]:
    """A loop over the values, for a region that mixes several tensors or uses a value from outside."""
    count, size = len(bases), values[0].type.size
    flat = [reshaped(x, (x.type.size,)) for x in (*bases, positions, *values)]
    operands = [build.splat(0, I64), *flat, *captured]
    params = parameters([x.type for x in operands], None)
    step, targets, places, rest = params[0], params[1 : 1 + count], params[1 + count], params[2 + count :]
    run = size // positions.type.size
    first = build.take(places, apply("div", step, run))
    place = apply("add", apply("max", first, 0), apply("rem", step, run))
    old = [build.take(target, place) for target in targets]
    new = body.inlined([*old, *(build.take(x, step) for x in rest[:count]), *rest[count:]])
    written = [
        build.dynamic_update(target, build.reshape(apply("select", apply("ge", first, 0), y, x), (1,)), [place])
        for target, x, y in zip(targets, old, new)
    ]
    regions = (
        Program(tuple(params), results) for results in ((apply("lt", step, size),), (apply("add", step, 1), *written))
    )
    results = build.results(build.loop(next(regions), next(regions), operands))[1:]
    return [reshaped(result, base.shape) for result, base in zip(results, bases)]


LOWERINGS: dict[str, Lowering] = {
    "stablehlo.dynamic_gather": lambda reader, op, x, at, sizes: _gather(op, x, at, reader.value_of(sizes).tolist()),
    "stablehlo.gather": lambda reader, op, x, at: _gather(op, x, at, integers(op.get("slice_sizes"))),
    "stablehlo.scatter": scatter,
}
