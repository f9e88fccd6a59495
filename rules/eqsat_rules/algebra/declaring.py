"""How the rules of this set are declared, and the questions that they ask of the graph."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from eqsat.egraph.rules import TensorGraph, TensorRule, tensor_rule
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import NATIVE_DTYPES, from_bits, is_static, kind

Rewrite = Callable[[Node, TensorGraph], Iterable[Node]]
_KINDS = {dtype: kind(dtype) for dtype in NATIVE_DTYPES}


def identity(*ops: str, kinds: str = "biufc", sized: bool = False, **options: Any) -> Callable[[Rewrite], TensorRule]:
    """A `tensor_rule` for results of some kinds of dtype. A replacement of rank 0 fills the node's shape.

    A `sized` rule computes with extents, so it sees no node with a symbolic extent or an empty operand.
    """

    def declare(rewrite: Rewrite) -> TensorRule:
        def guarded(node: Node, graph: TensorGraph) -> Iterator[Node]:
            if _KINDS.get(node.dtype, "?") not in kinds or (sized and not all(map(is_sized, (node, *node.args)))):
                return
            for value in rewrite(node, graph):
                if value.shape == node.shape:
                    yield value
                elif is_static(node.shape):
                    is_splat = value.op == "splat"
                    yield Node("splat", (), value.attr, node.type) if is_splat else build.broadcast(value, node.shape)

        return dataclasses.replace(tensor_rule(*ops, **{"depth": 1, **options})(rewrite), rewrite=guarded)

    return declare


def ring_identity(*ops: str, **options: Any) -> Callable[[Rewrite], tuple[TensorRule, TensorRule]]:
    """A law of arithmetic as two rules: `integer_NAME` is exact, as wrapping keeps it, and `NAME` needs `fast_math`."""

    def declare(rewrite: Rewrite) -> tuple[TensorRule, TensorRule]:
        exact = identity(*ops, kinds="iu", **options)(rewrite)
        inexact = identity(*ops, kinds="fc", fast_math=True, **options)(rewrite)
        return dataclasses.replace(exact, name=f"integer_{exact.name}"), inexact

    return declare


def is_sized(tensor: Node) -> bool:
    return tensor.dtype in _KINDS and all(type(extent) is int and extent for extent in tensor.shape)


def applied(graph: TensorGraph, tensor: Node, op: str) -> list[tuple[Node, ...]]:
    """The operands of each way in which a tensor is the result of a scalar op."""
    return [form.args for form in graph.forms(tensor) if form.op == "pointwise" and form.attr == op]


def bits_of(graph: TensorGraph, tensor: Node) -> bytes | None:
    """The bytes of the one value that a tensor has everywhere, if it has."""
    for form in graph.forms(tensor):
        if form.op == "splat":
            return form.attr
    return None


def literal(graph: TensorGraph, tensor: Node) -> Any:
    """The one value that a tensor has everywhere, or None."""
    bits = bits_of(graph, tensor)
    return None if bits is None else from_bits(bits, tensor.dtype)


def same(graph: TensorGraph, a: Node, b: Node) -> bool:
    return a is b or (a.type == b.type and graph.forms(a)[0] is graph.forms(b)[0])


def either_order(operands: tuple[Node, ...]) -> tuple[tuple[Node, ...], ...]:
    return operands, operands[::-1]
