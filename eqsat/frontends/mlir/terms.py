"""What the lowerings of several dialects have in common."""

from collections.abc import Callable, Sequence

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir.reader import Lowering, Reader
from eqsat.frontends.mlir.syntax import Op
from eqsat.frontends.terms import apply
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, I64, DType, integer, kind, width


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
    if kind(x.dtype) + kind(dtype) in "iui":
        return build.cast(x, dtype)
    if x.dtype.itemsize != dtype.itemsize and width(x.dtype) == width(dtype):
        raise UnsupportedError(f"cannot take the bits of a float of {width(dtype)} bits")
    return build.pointwise("bitcast", x, dtype=dtype)


def as_position(x: Node) -> Node:
    """Integers as int64, where one too large for that stays large."""
    return build.cast(apply("min", x, (1 << 63) - 1) if x.dtype == integer(64, signed=False) else x, I64)
