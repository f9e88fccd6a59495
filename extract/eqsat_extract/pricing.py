"""Puts a cost model's prices on a saturated graph, which makes it an extraction problem."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

from eqsat.egraph.graph import KERNEL_OPS, Graph, GraphNode
from eqsat.ir import build
from eqsat.ir.access import is_alias
from eqsat.ir.elements import Apply, Cat, Load, Lookup, Position, Reduce, Scalar
from eqsat.ir.lowering import lowered
from eqsat.ir.nodes import Node, topological
from eqsat.ir.types import TensorType, is_static
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.memory import is_small_part, reads_what_it_overwrites
from eqsat_extract.cost_models import resolve_cost_model
from eqsat_extract.features import CostKernel, CostNode, Source, copy_kernel, describe_kernel, step_node, store_node
from eqsat_extract.problem import ENode, Kernel, Problem, Selection

_FREE = ("param", "constant", "result")
_NEVER_GROUPED = ("reshape", "result", "scan", "scatter")
_AS_WRITTEN = 1 - 1e-12  # an op that costs the same as its generic stays as it came


class Pricing:
    def __init__(self, graph: Graph, cost: Any, machine: Machine) -> None:
        self.graph = graph
        program = graph.program
        self.model = resolve_cost_model(cost, machine, sum(x.type.nbytes for x in {*program.params, *program.roots}))
        assert self.model.node is not None
        self._price_node = functools.cache(self.model.node)
        self._kernel_costs: dict[Kernel, float] = {}
        self._describe = functools.cache(_describe)
        self._price_kernel = functools.cache(self.model.kernel or functools.partial(_sum_of_nodes, self._price_node))
        self._sources: dict[int, Source] = {}
        self._read_only: set[int] = set()
        self._depths: dict[int, int] = {}  # how many ops of the input lead up to each class
        self._overwritten_at: dict[int, int] = {}  # for the base of a small update, that update's depth
        self._call_results = {node.eclass for node in graph.nodes if node.op == "result"}
        self._survey()
        self.start: Selection = {eclass: Kernel(node) for eclass, node in graph.original.items()}

    def _survey(self) -> None:
        graph, roots, written = self.graph, set(self.graph.roots), dict(self.graph.program.writes)
        for eclass, (type_, is_element, _) in enumerate(graph.classes):
            if not is_element:
                self._sources[eclass] = Source(type_, "external" if eclass in roots else "streamed")
        for node in graph.nodes:
            ungrouped = node.op in _NEVER_GROUPED or (node.op == "slice" and node.attr.contiguous)
            if ungrouped and node.eclass not in roots:
                self._sources[node.eclass] = self._sources[node.eclass]._replace(home="intermediate")
        for node in graph.nodes:
            if node.op == "reshape" and node.eclass in roots:  # what it reshapes is written straight into the result
                self._sources[node.children[0]] = self._sources[node.children[0]]._replace(home="external")
        for eclass, number in graph.original.items():
            _, op, attr, children = graph.nodes[number]
            type_ = graph.classes[eclass].type
            self._depths[eclass] = 1 + max((self._depths[child] for child in children), default=0)
            if op in ("param", "constant"):
                self._sources[eclass] = Source(type_, "external", attr.strides if op == "param" else None)
                if op == "constant" or attr.number not in written:
                    self._read_only.add(eclass)
            elif (
                op in ("reshape", "slice")
                and self._sources[children[0]].home == "external"
                and self._sources[eclass].home == "intermediate"
            ):
                self._sources[eclass] = Source(type_, "external")
            elif op in ("update", "dynamic_update", "scatter"):
                base, value = (
                    Node("param", (), None, graph.classes[children[k]].type) for k in (0, 2 if op == "scatter" else 1)
                )
                if is_small_part(value, base):
                    self._overwritten_at[children[0]] = self._depths[eclass]

    def problem(self, forbidden: Collection[int] = ()) -> Problem:
        graph = self.graph
        banned = graph.replaced.union(forbidden)
        nodes = [
            ENode(node.eclass, node.children, math.inf if k in banned else self._node_cost(k, node))
            for k, node in enumerate(graph.nodes)
        ]

        def whole_kernel_cost(kernel: Kernel) -> float:
            numbers = (kernel.node, *(node for _, node in kernel.inner))
            return math.inf if any(nodes[k].cost == math.inf for k in numbers) else self.kernel_cost(kernel)

        surprising = frozenset(k for k, node in enumerate(graph.nodes) if self._is_surprising(node))
        inlined = [eclass.is_element for eclass in graph.classes]
        close = self.model.kernel is None or self.model.node_is_close
        repeats = functools.cache(lambda where: where.repeats)
        once = frozenset(k for k, node in enumerate(graph.nodes) if node.op == "load" and not repeats(node.attr))
        return Problem(nodes, inlined, graph.roots, self.start, whole_kernel_cost, close, surprising, once)

    def _is_surprising(self, node: GraphNode) -> bool:
        if node.op == "load":
            return node.children[0] in self._overwritten_at or node.children[0] in self._call_results
        return node.op in ("reduction", "cat", "kernel_update")

    def input_cost(self) -> float:
        return sum(map(self.kernel_cost, self.start.values()))

    def cost_node(self, node: GraphNode) -> CostNode:
        """What the model is shown of an element or of a kernel's store."""
        (dtype, domain), (_, op, attr, children) = self.graph.classes[node.eclass].type, node
        if op in KERNEL_OPS:
            return store_node(self._sources[node.eclass], attr)
        if op in ("load", "lookup"):
            step = Load(dtype, 0, attr.indices) if op == "load" else Lookup(dtype, 0, (0,))
            return step_node(step, domain, self._sources[children[0]])
        if op == "reduction":
            return step_node(
                Reduce(dtype, attr, 0, self.graph.classes[children[0]].type.shape[len(domain) :], (0,)), domain
            )
        if op == "apply":
            return step_node(Apply(dtype, attr, children), domain)
        return step_node(
            {"cat": Cat(dtype, 0, 0, (0, 0)), "position": Position(dtype, attr)}.get(op, Scalar(dtype, attr)), domain
        )

    def _node_cost(self, number: int, node: GraphNode) -> float:
        if node.op in KERNEL_OPS or self.graph.classes[node.eclass].is_element:
            return self._price_node(self.cost_node(node))
        return _AS_WRITTEN * sum(self._price_node(part) for each in self.kernels(Kernel(number)) for part in each.nodes)

    def kernel_cost(self, kernel: Kernel) -> float:
        if kernel not in self._kernel_costs:
            self._kernel_costs[kernel] = sum(map(self._price_kernel, self.kernels(kernel)))
        return self._kernel_costs[kernel]

    def kernels(self, kernel: Kernel) -> list[CostKernel]:
        """The loops that a choice for one tensor runs: none for an alias, and any copies that it forces."""
        eclass = self.graph.nodes[kernel.node].eclass
        op, attr, operands = self.graph.operation(kernel.node, dict(kernel.inner))
        if op in _FREE:
            return []
        found = list(self._describe(op, attr, self._sources[eclass], tuple(self._sources[x] for x in operands)))
        depth = self._depths.get(eclass, 0)
        if found:  # reading what an update has since overwritten keeps that update from working in place
            found += [
                copy_kernel(self._sources[x]) for x in set(operands) if self._overwritten_at.get(x, depth) < depth
            ]
        if op in ("update", "generic_update", "scatter", "dynamic_update"):
            base = operands[-1 if op == "generic_update" else 0]
            if base in self._read_only:
                found.append(copy_kernel(self._sources[base]))
            elif (
                op == "generic_update"
                and is_static(attr[0].domain)
                and reads_what_it_overwrites(attr[1], attr[0], {k for k, x in enumerate(operands) if x == base})
            ):
                found.append(copy_kernel(Source(TensorType(attr[1][-1].dtype, attr[0].domain), "intermediate")))
        return found


def _sum_of_nodes(price: Callable[[CostNode], float], kernel: CostKernel) -> float:
    return sum(map(price, kernel.nodes))


def _describe(op: str, attr: Any, target: Source, sources: tuple[Source, ...]) -> tuple[CostKernel, ...]:
    if op in ("generic", "generic_update"):
        return (describe_kernel(op, attr, target, sources),)
    params = [build.param(k, *source.type) for k, source in enumerate(sources)]
    node = Node(op, params, attr, target.type)
    if is_alias(node) and sources[0].strides is None:
        return ()
    if op == "dynamic_slice" and is_static(node.shape):  # its positions cost next to nothing, and it runs as a copy
        return _describe("slice", build.Slice((0,) * node.rank, (1,) * node.rank, node.shape), target, sources[:1])
    known = dict(zip(params, sources))
    value = lowered(node)
    steps = topological([value], known.__contains__)
    known |= {step: target if step is value else Source(step.type, "intermediate") for step in steps}
    return tuple(describe_kernel(s.op, s.attr, known[s], tuple(known[arg] for arg in s.args)) for s in steps)
