"""What the lowering of an ATen op is given, and the steps that many of them take."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from eqsat.frontends.numpy.checks import Check
from eqsat.frontends.terms import apply, reshaped, spread
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, F32, HALVES, DType, Shape, TensorType, kind

# (op, *the ATen op's arguments) to a node, or to one for each result. The reader casts each to the result's dtype, and
# reshapes or broadcasts it to the result's shape. Raising UnsupportedError leaves the op to PyTorch.
Lowering: TypeAlias = Callable[..., Any]


@dataclass
class Op:
    results: Sequence[TensorType | None]
    examples: Sequence[Any]  # the positional arguments, with tensors that have a type and strides but no data
    checks: list[Check]

    @property
    def dtype(self) -> DType:
        return next(filter(None, self.results)).dtype

    @property
    def shape(self) -> Shape:
        return next(filter(None, self.results)).shape


def math_dtype(dtype: DType) -> DType:
    """PyTorch computes each op on 16-bit floats in float32, and rounds its result once."""
    return F32 if dtype in HALVES else dtype


def converted(value: Any, dtype: DType) -> Node:
    """A node or a Python number as a node. An integer that does not fit wraps around."""
    if isinstance(value, Node):
        return build.cast(value, dtype)
    with np.errstate(all="ignore"):
        return build.splat(np.asarray(value).astype(dtype), dtype)


def widened(x: Node) -> Node:
    return build.cast(x, math_dtype(x.dtype))


def stretched(x: Node, shape: Shape) -> Node:
    """A broadcast that aligns the last axes."""
    return spread(x, tuple(shape), range(len(shape) - x.rank, len(shape)))


def each(name: str, *operands: Any) -> Node:
    """A pointwise op whose operands broadcast."""
    shape = np.broadcast_shapes(*(x.shape for x in operands if isinstance(x, Node)))
    return apply(name, *(stretched(x, shape) if isinstance(x, Node) and x.shape else x for x in operands))


def times(x: Node, factor: Any) -> Node:
    return x if factor == 1 else each("mul", x, converted(factor, x.dtype))


def truth(x: Any) -> Node:
    return converted(x, BOOL)


def along(x: Node, axis: int, rank: int) -> Node:
    """A vector, shaped to broadcast along one axis."""
    return reshaped(x, [x.type.size if k == axis else 1 for k in range(rank)])


def counting(extent: int, axis: int = 0, rank: int = 1) -> Node:
    return along(build.iota((extent,), 0), axis, rank)


def axes_of(x: Node, dims: Any) -> list[int]:
    """The axes that a reduction names. None and the empty list both mean all."""
    dims = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted(dim % x.rank for dim in dims) if x.rank else []


def reduced(name: str, x: Node, axes: Sequence[int]) -> Node:
    """A reduction that keeps its axes, with extent 1."""
    if not axes:
        return x
    return reshaped(build.reduce(name, x, axes), [1 if axis in axes else n for axis, n in enumerate(x.shape)])


def averaged(x: Node, axes: Sequence[int], correction: float = 0) -> Node:
    return each("div", reduced("add", x, axes), max(math.prod(x.shape[axis] for axis in axes) - correction, 0))


def is_float(x: Node) -> bool:
    return kind(x.dtype) == "f"
