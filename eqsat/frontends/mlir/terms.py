"""Short ways to build the nodes that several lowerings need."""

from collections.abc import Callable, Sequence
from typing import Any

from eqsat.frontends.mlir.reader import Lowering, Reader
from eqsat.frontends.mlir.syntax import Op
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, I64, DType, Shape, integer, kind, width


def apply(name: str, *operands: Any) -> Node:
    """A pointwise op, in which a Python number takes the dtype of the last operand that is a node."""
    dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Node))
    return build.pointwise(name, *(x if isinstance(x, Node) else build.splat(x, dtype) for x in operands))


def scalar_op(name: str) -> Lowering:
    return lambda reader, op, *operands: reader.pointwise(name, *operands)


def of_operands(function: Callable[..., Node]) -> Lowering:
    """The lowering of an elementwise op that has no attributes."""
    return lambda reader, op, *operands: function(*reader.alike(*operands))


def unchanged(reader: Reader, op: Op, *operands: Node) -> Sequence[Node]:
    return operands


def as_unsigned(x: Node) -> Node:
    return x if x.dtype == BOOL else reinterpreted(x, integer(width(x.dtype), signed=False))


def reinterpreted(x: Node, dtype: DType) -> Node:
    """The same bits as another dtype of the same width."""
    if x.dtype == dtype:
        return x
    return build.cast(x, dtype) if kind(x.dtype) + kind(dtype) in "iui" else build.pointwise("bitcast", x, dtype=dtype)


def as_position(x: Node) -> Node:
    """Integers as int64, where one too large for that stays large."""
    return build.cast(apply("min", x, (1 << 63) - 1) if x.dtype == integer(64, signed=False) else x, I64)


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
