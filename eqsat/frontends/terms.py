"""Short ways to build the nodes that several front ends need."""

from collections.abc import Sequence
from typing import Any

from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import I64, Shape


def apply(name: str, *operands: Any) -> Node:
    """A pointwise op, in which a Python number takes the dtype of the last operand that is a node."""
    dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Node))
    return build.pointwise(name, *(x if isinstance(x, Node) else build.splat(x, dtype) for x in operands))


def reshaped(x: Node, shape: Sequence[Any]) -> Node:
    return x if x.shape == tuple(shape) else build.reshape(x, tuple(shape))


def transposed(x: Node, permutation: Sequence[int]) -> Node:
    return x if list(permutation) == list(range(x.rank)) else build.transpose(x, permutation)


def spread(x: Node, shape: Shape, axes: Sequence[int] = ()) -> Node:
    """A broadcast, unless it would change nothing."""
    return x if x.shape == shape and list(axes) in ([], list(range(x.rank))) else build.broadcast(x, shape, axes)


def total(terms: Sequence[Node], shape: Shape = ()) -> Node:
    """A sum of int64 nodes."""
    result = terms[0] if terms else build.splat(0, I64, shape)
    for term in terms[1:]:
        result = apply("add", result, term)
    return result


def scaled(x: Node, factor: int) -> Node:
    return x if factor == 1 else apply("mul", x, factor)


def filled(value: Node, shape: Shape) -> Node:
    is_constant = value.op == "splat"
    return Node("splat", (), value.attr, value.type._replace(shape=shape)) if is_constant else spread(value, shape)
