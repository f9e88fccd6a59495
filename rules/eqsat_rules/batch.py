"""`batch`: Enzyme's batch ops become slices and concats, and whatever joins tensors is read from its parts."""

from collections.abc import Iterator
from typing import Any

from egglog import eq, i64, rewrite, rule, union

from eqsat.egraph.language import Cat, Concat, Generic, Load, Tensor, reads, straddles, whole
from eqsat.egraph.rules import TensorGraph, egglog_rule, tensor_rule
from eqsat.ir import build
from eqsat.ir.lowering import expanded, in_halves
from eqsat.ir.nodes import Node
from eqsat.ir.types import is_static


@tensor_rule("batch_extract", lowers=True, terminates=True)
def extract_to_slice(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """extract(x, k) = x[k]"""
    yield build.strided_slice(
        node.args[0], (node.attr,) + (0,) * node.rank, (1,) * (node.rank + 1), (1, *node.shape), (0,)
    )


@tensor_rule("batch_concat", lowers=True, terminates=True)
def stack_to_concat(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """stack(a, b) = concatenate(a[None], b[None])"""
    yield from filter(None, [expanded(node)])


@tensor_rule("batch_extract", depth=1, terminates=True)
def extract_of_stack(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """extract(stack(a, b), 1) = b"""
    for stack in graph.forms(node.args[0], "batch_concat"):
        yield stack.args[node.attr]


@tensor_rule("concat", terminates=True)
def concat_in_halves(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """concatenate(a, b, c) = concatenate(concatenate(a, b), c), without the empty parts"""
    parts = [part for part in node.args if part.shape[node.attr] != 0]
    if parts and not len(parts) == len(node.args) == 2 and is_static(tuple(x.shape[node.attr] for x in parts)):
        yield in_halves(parts, node.attr)


@tensor_rule("pad", terminates=True)
def pad_to_concat(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """pad(x, c) = concatenate(c, x, c)"""
    yield from filter(None, [expanded(node)])


@tensor_rule("update", terminates=True)
def update_to_concat(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x with x[a:b] = v is concatenate(x[:a], v, x[b:])"""
    base, value = node.args
    # A small update stays in place: reading around it would keep the old array alive, and force a copy.
    if not is_static(base.shape) or not 0 < base.type.size <= 4 * value.type.size or (box := node.attr.box()) is None:
        return
    sizes = tuple(stop - start for start, stop in box)
    value = value if value.shape == sizes else build.reshape(value, sizes)
    for axis in reversed(range(base.rank)):
        starts = [start if k < axis else 0 for k, (start, _) in enumerate(box)]
        frame = build.strided_slice(base, starts, [1] * base.rank, sizes[:axis] + base.shape[axis:]) if axis else base
        before = build.slice_axis(frame, axis, 0, box[axis][0])
        after = build.slice_axis(frame, axis, box[axis][1], base.shape[axis])
        value = in_halves([part for part in (before, value, after) if part.shape[axis]], axis)
    yield value


@egglog_rule(on_elements=True)
def read_parts(t: Tensor, spec: i64, a: Tensor, b: Tensor, at: i64, first: i64, second: i64) -> Iterator[Any]:
    """concatenate(a, b)[m] is a[m] or b[m - len(a)], whichever m reaches"""
    joined = Load(Concat(spec, a, b), at)
    yield rewrite(joined).to(Load(a, first), reads(spec, at, 0, first))
    yield rewrite(joined).to(Load(b, second), reads(spec, at, 1, second))
    yield rewrite(joined).to(Cat(at, Load(a, first), Load(b, second)), straddles(spec, at, first, second))
    yield rule(eq(t).to(Concat(spec, a, b)), whole(t, at)).then(union(t).with_(Generic(Load(t, at))))


RULES = (
    extract_to_slice,
    stack_to_concat,
    extract_of_stack,
    concat_in_halves,
    pad_to_concat,
    update_to_concat,
    read_parts,
)
