"""What a cost model is shown: a node, or a whole kernel."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from eqsat.ir import build, maps
from eqsat.ir.elements import Apply, Cat, Load, Lookup, Position, Reduce, Step
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import CONTROL_OPS, Node, Program
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, SCALAR_OPS
from eqsat.ir.types import DType, Shape, TensorType, is_static, nominal, row_major
from eqsat.ir.unfuse import step_domains

Access = Literal["contiguous", "broadcast", "strided", "gather"]
# An argument, constant or result; an intermediate; an intermediate that its reader takes row by row as it is made.
Home = Literal["external", "intermediate", "streamed"]


class CostNode(NamedTuple):
    """`op` is a scalar op, "load", "store", "scalar", "position", "reduce", "cat", or an op that is never fused."""

    op: str
    dtype: DType
    shape: Shape  # the points at which it is evaluated
    flops: float = 0
    bytes: int = 0  # of the distinct elements that it reads from memory or writes to it
    operand_shapes: tuple[Shape, ...] = ()
    access: Access | None = None  # of a load or a store
    home: Home | None = None

    def __str__(self) -> str:
        return f"{self.op} {TensorType(self.dtype, self.shape)}"


class Source(NamedTuple):
    """What pricing knows of a tensor in memory."""

    type: TensorType
    home: Home  # "streamed" if it can be
    strides: tuple[int, ...] | None = None


@dataclass(frozen=True, eq=False)
class CostKernel:
    """One loop nest, or one op that is never fused. `operation` reads parameters, one for each operand."""

    operation: Node = field(repr=False)
    sources: tuple[Source, ...] = field(repr=False)
    nodes: tuple[CostNode, ...]
    traffic: dict[
        tuple[Home, int], int
    ]  # bytes moved, by the tensor's home and size; loads of one operand share its bytes

    @property
    def shape(self) -> Shape:
        return self.operation.shape

    @property
    def dtype(self) -> DType:
        return self.operation.dtype

    @property
    def flops(self) -> float:
        return sum(node.flops for node in self.nodes)

    @property
    def bytes(self) -> int:
        return sum(self.traffic.values())

    @property
    def program(self) -> Program:
        """The kernel alone, to compile or to time."""
        several = self.operation.op in (*CONTROL_OPS, "fold")
        return Program(self.operation.args, build.results(self.operation) if several else (self.operation,))


def _points(domain: Shape) -> int:
    return math.prod(nominal(domain))


def _goes_by_rows(where: IndexMap, last: int) -> bool:
    """Whether the source's leading axis follows an outer loop, and no loop outside that one reads it all again."""
    moving = [index.axes for index in where.indices if index.terms]
    if not moving:
        return True
    outside = {axis for axis in range(min(moving[0])) if where.domain[axis] != 1}
    return not outside or (min(moving[0]) != last and outside <= frozenset[int]().union(*moving))


@functools.lru_cache(maxsize=1 << 14)
def load_node(source: Source, where: IndexMap) -> CostNode:
    dtype, shape = source.type
    last = max((axis for axis, extent in enumerate(where.domain) if extent != 1), default=0)
    stride = where.flat(source.strides or row_major(nominal(shape))).stride(last)
    access: Access = (
        "broadcast" if where.repeats and stride in (0, 1) else "contiguous" if stride in (0, 1) else "strided"
    )
    home = "intermediate" if source.home == "streamed" and not _goes_by_rows(where, last) else source.home
    nbytes = min(where.footprint, source.type.size) * dtype.itemsize
    return CostNode("load", dtype, where.domain, 0, nbytes, (shape,), access, home)


def store_node(target: Source, where: IndexMap | None = None) -> CostNode:
    dtype, shape = target.type
    domain = shape if where is None else where.domain
    access: Access = "contiguous" if where is None or where.is_contiguous(shape) else "strided"
    return CostNode("store", dtype, domain, 0, _points(domain) * dtype.itemsize, (), access, target.home)


def step_node(step: Step, domain: Shape, source: Source | None = None) -> CostNode:
    """`source` is what a load or a lookup reads."""
    points = _points(domain)
    if type(step) is Apply:
        return CostNode(step.op, step.dtype, domain, points * SCALAR_OPS[step.op].flops, 0, (domain,) * len(step.args))
    if type(step) is Reduce:
        terms = domain + step.extents
        return CostNode(
            "reduce", step.dtype, domain, _points(terms) * (4 if step.op in ARG_REDUCTIONS else 1), 0, (terms,)
        )
    if source is None:
        return CostNode({Cat: "cat", Position: "position"}.get(type(step), "scalar"), step.dtype, domain)
    if type(step) is Load:
        return load_node(source, IndexMap(domain, step.indices))
    home: Home = "external" if source.home == "external" else "intermediate"
    return CostNode("load", step.dtype, domain, 0, points * step.dtype.itemsize, (source.type.shape,), "gather", home)


def describe_kernel(op: str, attr: object, target: Source, sources: tuple[Source, ...]) -> CostKernel:
    params = [build.param(k, *source.type, source.strides) for k, source in enumerate(sources)]
    operation = Node(op, params, attr, target.type)
    moved: list[tuple[int, Source, CostNode]] = []
    if op in ("generic", "generic_update"):
        where, body = operation.attr if op == "generic_update" else (None, operation.attr)
        nodes = [store_node(target, where)]
        moved.append((-1, target, nodes[0]))
        for step, domains in zip(body, step_domains(body, nodes[0].shape)):
            source = sources[step.operand] if type(step) in (Load, Lookup) else None
            nodes += [step_node(step, domain, source) for domain in domains]
            if source:
                moved += [(step.operand, source, node) for node in nodes[-len(domains) :]]
    else:
        # A scatter touches what it writes; the others read all that they are given.
        types = [source.type for source in sources[op == "scatter" :]]
        types += types[-1:] if op == "scatter" else operation.attr.results if op in ("fold", "call") else [target.type]
        static = all(is_static(type_.shape) for type_ in types)
        flops = 4 * max((type_.size for type_ in types), default=0) if static else 0
        shapes = tuple(source.type.shape for source in sources)
        nodes = [CostNode(op, *target.type, flops, sum(type_.nbytes for type_ in types), shapes, None, "intermediate")]
        moved.append((-1, Source(TensorType(target.type.dtype, (nodes[0].bytes,)), "intermediate"), nodes[0]))
    by_operand: dict[int, tuple[Home, int, int]] = {}
    for operand, source, node in moved:
        home, _, nbytes = by_operand.get(operand, (node.home or "external", 0, 0))
        home = "intermediate" if node.home == "intermediate" else home
        by_operand[operand] = (home, source.type.nbytes, min(nbytes + node.bytes, source.type.nbytes))
    traffic: dict[tuple[Home, int], int] = {}
    for home, size, nbytes in by_operand.values():
        traffic[home, size] = traffic.get((home, size), 0) + nbytes
    return CostKernel(operation, sources, tuple(nodes), traffic)


def copy_kernel(source: Source) -> CostKernel:
    body = (Load(source.type.dtype, 0, maps.identity(source.type.shape).indices),)
    return describe_kernel("generic", body, Source(source.type, "intermediate"), (source,))
