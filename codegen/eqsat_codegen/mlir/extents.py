"""Arithmetic on extents that may be symbols."""

import functools
from dataclasses import dataclass

from eqsat.ir import build
from eqsat.ir.mlir_notes import ExtentValue
from eqsat.ir.nodes import Callee, Node
from eqsat.ir.types import I64, Extent, Shape, Symbol, TensorType, is_static


@dataclass(frozen=True)
class Computed(Symbol):
    """An extent that a back end derives from others. It is written where it is first needed."""

    value: Node


def extent_node(extent: Extent) -> Node:
    """The extent as a rank-0 int64."""
    if not isinstance(extent, Symbol):
        return build.splat(extent, I64)
    return build.results(build.call(Callee("extent", None, ExtentValue(extent)), (), [TensorType(I64, ())]))[0]


def element_count(shape: Shape) -> Extent:
    if is_static(shape):
        return TensorType(I64, shape).size
    factors = [extent for extent in shape if extent != 1]
    if len(factors) == 1:
        return factors[0]
    return Computed("size", functools.reduce(functools.partial(build.pointwise, "mul"), map(extent_node, factors)))


def flattened(x: Node) -> Node:
    return x if x.rank == 1 else build.reshape(x, (element_count(x.shape),))
