"""`slice`: a contiguous slice is its operand's own memory, and any slice disappears into the map of its loads."""

from collections.abc import Iterator
from typing import Any

from egglog import eq, i64, rewrite, rule, union

from eqsat.egraph.language import Generic, Load, Slice, Tensor, reads, whole
from eqsat.egraph.rules import TensorGraph, egglog_rule, tensor_rule
from eqsat.ir.nodes import Node
from eqsat.ir.types import Shape


def _is_one_run(sizes: Shape, steps: tuple[int, ...], source: Shape) -> bool:
    """Unit axes, then one axis with any range, then whole axes."""
    first = next((axis for axis, size in enumerate(sizes) if size != 1), len(sizes))
    unit_steps = all(step == 1 or size == 1 for step, size in zip(steps, sizes))
    return unit_steps and sizes[first + 1 :] == source[first + 1 :]


@tensor_rule("slice", "dynamic_slice", lowers=True, terminates=True)
def contiguous_slice(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x[k, a:b, :] is a run of x, and copies nothing"""
    source = node.args[0].shape
    if node.op == "dynamic_slice":
        if not node.attr and _is_one_run(node.shape, (1,) * node.rank, source):
            yield Node(node.op, node.args, True, node.type)
    elif not node.attr.contiguous and _is_one_run(node.attr.sizes, node.attr.steps, source):
        yield Node(node.op, node.args, node.attr._replace(steps=(1,) * len(source), contiguous=True), node.type)


@egglog_rule(on_elements=True)
def fold_slice(t: Tensor, spec: i64, x: Tensor, at: i64, composed: i64) -> Iterator[Any]:
    """x[a::s][m] = x[a + s * m]"""
    yield rewrite(Load(Slice(spec, x), at)).to(Load(x, composed), reads(spec, at, 0, composed))
    yield rule(eq(t).to(Slice(spec, x)), whole(t, at)).then(union(t).with_(Generic(Load(t, at))))


RULES = (contiguous_slice, fold_slice)
