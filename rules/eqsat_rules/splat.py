"""`splat`: a tensor of one value is never read. Its value is a scalar in the body that used it."""

from collections.abc import Iterator
from typing import Any

from egglog import i64, rewrite

from eqsat.egraph.language import Load, Scalar, Splat
from eqsat.egraph.rules import TensorGraph, egglog_rule, tensor_rule
from eqsat.ir.access import VIEWS
from eqsat.ir.nodes import Node
from eqsat.ir.types import is_static


@egglog_rule(on_elements=True)
def scalarize_splat(spec: i64, at: i64) -> Iterator[Any]:
    """splat(c)[m] = c"""
    yield rewrite(Load(Splat(spec), at)).to(Scalar(spec, at))


@tensor_rule(*VIEWS, depth=1, terminates=True)
def view_of_splat(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """view(splat(c)) = splat(c)"""
    for splat in graph.forms(node.args[0], "splat")[:1]:
        if is_static(node.shape) or is_static(splat.shape):
            yield Node("splat", (), splat.attr, node.type)


RULES = (scalarize_splat, view_of_splat)
