"""Linalg on tensors. A named op is read through its region and its indexing maps, as a generic is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir.attributes import AffineMap, affine_maps, integers, number
from eqsat.frontends.mlir.linalg_bodies import Body
from eqsat.frontends.mlir.reader import Lowering, Reader, parameters
from eqsat.frontends.mlir.reductions import combined, monoid
from eqsat.frontends.mlir.syntax import Op
from eqsat.frontends.terms import filled, transposed
from eqsat.ir import build, maps
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, Program, substitute
from eqsat.ir.types import Shape, is_static
from eqsat.ir.unfuse import spelled_view

_CONTRACTIONS = "matmul batch_matmul batch_reduce_matmul contract matvec vecmat batch_matvec batch_vecmat dot mmt4d"
_WINDOWED = (
    "conv_1d conv_2d conv_3d conv_1d_nwc_wcf conv_1d_ncw_fcw conv_2d_nhwc_hwcf conv_2d_nhwc_fhwc conv_2d_nchw_fchw"
    " conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw conv_2d_nhwgc_gfhwc conv_3d_ndhwc_dhwcf conv_3d_ncdhw_fcdhw"
    " depthwise_conv_1d_nwc_wc depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwcm depthwise_conv_2d_nchw_chw"
    " pooling_nhwc_sum pooling_nhwc_max pooling_nhwc_min pooling_nchw_sum pooling_nchw_max"
)


class _Output(NamedTuple):
    yielded: Node
    accumulator: Node
    initial: Node  # over the kept loops
    kept: list[int]  # the loops that index the output
    reduced: list[int]
    target: IndexMap | None  # where the kept loops write, unless they simply fill the output


def _projection(rank: int, axes: Sequence[int]) -> AffineMap:
    inputs, results = (", ".join(f"d{axis}" for axis in group) for group in (range(rank), axes))
    return AffineMap(f"affine_map<({inputs}) -> ({results})>")


def _indexing_maps(op: Op, operands: Sequence[Node]) -> Sequence[AffineMap]:
    if text := op.get("indexing_maps") or op.get("linalg.memoized_indexing_maps"):
        return affine_maps(text)
    rank = max(x.rank for x in operands)
    reduced = integers(op.get("dimensions"))
    kept = [axis for axis in range(rank) if axis not in reduced]
    return [_projection(rank, range(rank) if x.rank == rank else kept if x.rank else ()) for x in operands]


def _loop_extents(reader: Reader, operands: Sequence[Node], layouts: Sequence[AffineMap]) -> Shape:
    found: dict[int, Any] = {}
    for x, layout in zip(operands, layouts):
        for extent, axis in zip(x.shape, layout.dimensions):
            if axis is not None:
                found[axis] = reader.reading.extents.join(found.get(axis, extent), extent)
    return tuple(found[axis] for axis in range(len(layouts[0].inputs)))


def _structured(reader: Reader, op: Op, *operands: Node) -> list[Node]:
    layouts = _indexing_maps(op, operands)
    body = Body(reader, op, _loop_extents(reader, operands, layouts))
    loops = maps.identity(body.extents)
    operands = tuple(
        reader.shaped(
            x, tuple(n if axis is None else body.extents[axis] for n, axis in zip(x.shape, layout.dimensions))
        )
        for x, layout in zip(operands, layouts)
    )
    reads = [IndexMap(body.extents, layout.indices(loops.indices)) for layout in layouts]
    for x, where in zip(operands, reads):
        build.view(x, where)  # with dynamic shapes, the verifier could not check the bounds
    arguments = [body.element(x, where.indices) for x, where in zip(operands, reads)]
    yielded = body.read(arguments)

    first = len(operands) - len(op.results)
    outputs = [_output(*parts) for parts in zip(yielded, *(xs[first:] for xs in (arguments, operands, reads, layouts)))]
    if op.name.removeprefix("linalg.") in _CONTRACTIONS.split():
        values = _contraction(outputs[0], arguments[:first], operands, layouts) or _values(body, outputs)
    else:
        values = _values(body, outputs)
    return [
        value if output.target is None else build.update(init, value, output.target)
        for value, output, init in zip(values, outputs, operands[first:])
    ]


def _output(yielded: Node, accumulator: Node, init: Node, where: IndexMap, layout: AffineMap) -> _Output:
    used = [axis for index in where.indices for axis in sorted(index.axes)]
    kept = list(dict.fromkeys([axis for axis in layout.dimensions if axis is not None] + used))
    reduced = [axis for axis in range(len(where.domain)) if axis not in kept]
    if kept == layout.dimensions:
        return _Output(yielded, accumulator, init, kept, reduced, None)
    loops = maps.identity(tuple(where.domain[axis] for axis in kept))
    target = IndexMap(loops.domain, tuple(index.substitute(dict(zip(kept, loops.indices))) for index in where.indices))
    if not is_static(loops.domain) or target.repeats:
        raise UnsupportedError("an output's indexing map may reach an element twice")
    return _Output(yielded, accumulator, spelled_view(init, target), kept, reduced, target)


def _values(body: Body, outputs: Sequence[_Output]) -> list[Node]:
    accumulators = {output.accumulator for output in outputs if output.reduced}
    if not accumulators:
        return [body.generic(output.yielded, output.kept) for output in outputs]
    values = []
    for output in outputs:
        name, term = (output.reduced and monoid(output.yielded, output.accumulator)) or (None, output.yielded)
        if (output.reduced and not name) or not accumulators.isdisjoint(body.cone([term])):
            return _folded(body, outputs)
        reduction = (name, len(output.kept)) if name else None
        value = body.generic(term, output.kept + output.reduced, reduction)
        values.append(combined(name, output.initial, value) if name else value)
    return values


def _folded(body: Body, outputs: Sequence[_Output]) -> list[Node]:
    """Any other reduction. The parts of the body that need no accumulator are computed first, as its inputs."""
    kept, reduced = outputs[0].kept, outputs[0].reduced
    if any(output.reduced != reduced for output in outputs):
        raise UnsupportedError("outputs that depend on each other must be reduced over the same loops")
    accumulators, yielded = [output.accumulator for output in outputs], [output.yielded for output in outputs]
    carried = dict.fromkeys(accumulators)
    for node in body.cone(yielded):
        if any(arg in carried for arg in node.args):
            if node.op != "pointwise":
                raise UnsupportedError("a reduction reads a tensor at a position that it accumulates")
            carried[node] = None
    needed = (*(arg for node in carried for arg in node.args), *yielded)
    terms = list(dict.fromkeys(x for x in needed if x not in carried and x.op != "splat")) or body.indices[:1]
    params = parameters([x.type for x in (*accumulators, *terms)], None)
    copies = substitute(yielded, dict(zip((*accumulators, *terms), params)))
    step = Program(tuple(params), tuple(copies[x] for x in yielded))
    initial = [transposed(output.initial, [output.kept.index(axis) for axis in kept]) for output in outputs]
    inputs = [body.generic(term, kept + reduced) for term in terms]
    values = build.results(build.fold(inputs, initial, range(len(kept), len(body.extents)), step))
    return [transposed(value, [kept.index(axis) for axis in output.kept]) for value, output in zip(values, outputs)]


def _contraction(
    output: _Output, arguments: Sequence[Node], operands: Sequence[Node], layouts: Sequence[AffineMap]
) -> list[Node] | None:
    """A named matrix product as a `dot`, if its operands need no cast and no broadcast."""
    name, term = monoid(output.yielded, output.accumulator) or ("", output.yielded)
    left, right = (layout.dimensions for layout in layouts[:2])
    batch = [axis for axis in left if axis in right and axis in output.kept]
    order = batch + [axis for axis in left + right if axis in output.kept and axis not in batch]
    is_plain = name == "add" and term.attr == "mul" and term.args == tuple(arguments)
    if not is_plain or len(order) != len(output.kept) or not set(output.reduced) <= set(left) & set(right):
        return None
    axes = build.DotAxes(
        *(tuple(map(side.index, group)) for group in (batch, output.reduced) for side in (left, right))
    )
    product = transposed(build.dot(operands[0], operands[1], axes), [order.index(axis) for axis in output.kept])
    return [combined("add", output.initial, product)]


def _fill(reader: Reader, op: Op, value: Node, init: Node) -> Node:
    if value.dtype != init.dtype:
        raise UnsupportedError("the value and the tensor must have one element type")
    return filled(value, init.shape)


def _transpose(reader: Reader, op: Op, x: Node, init: Node) -> Node:
    return reader.shaped(build.transpose(x, integers(op.get("permutation"))), init.shape)


def _broadcast(reader: Reader, op: Op, x: Node, init: Node) -> Node:
    added = integers(op.get("dimensions"))
    axes = [axis for axis in range(init.rank) if axis not in added]
    return build.broadcast(reader.shaped(x, tuple(init.shape[axis] for axis in axes)), init.shape, axes)


def _index(reader: Reader, op: Op) -> Node:
    if reader.loop_indices is None:
        raise UnsupportedError("is inside an op that eqsat does not lower")
    return reader.loop_indices[number(op.get("dim"))]


LOWERINGS: dict[str, Lowering] = {
    **{
        f"linalg.{name}": _structured
        for name in f"generic map elementwise reduce copy {_CONTRACTIONS} {_WINDOWED}".split()
    },
    "linalg.broadcast": _broadcast,
    "linalg.fill": _fill,
    "linalg.index": _index,
    "linalg.transpose": _transpose,
}
