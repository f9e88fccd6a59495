"""A saturated e-graph as plain data, and the programs that a choice of its nodes stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eqsat.ir.elements import Apply, Body, BodyBuilder, Cat, Load, Lookup, Position, Reduce, Scalar
from eqsat.ir.nodes import Node, Origin, Program
from eqsat.ir.types import TensorType

KERNEL_OPS = ("kernel", "kernel_update")


class GraphNode(NamedTuple):
    """A tensor op of the IR, or one of these.

    | op            | class   | attr            | children          |
    |---------------|---------|-----------------|-------------------|
    | kernel        | tensor  |                 | element           |
    | kernel_update | tensor  | the map written | base, element     |
    | load          | element | the map read    | tensor            |
    | scalar        | element | bytes           |                   |
    | position      | element | an index        |                   |
    | apply         | element | a scalar op     | elements          |
    | lookup        | element |                 | tensor, element   |
    | reduction     | element | a reduction     | element           |
    | cat           | element |                 | element, element  |
    """

    eclass: int
    op: str
    attr: Any
    children: tuple[int, ...]


class EClass(NamedTuple):
    type: TensorType  # an element's shape is its domain
    is_element: bool
    origin: Origin | None = None


class Rewrite(NamedTuple):
    """One application of a tensor rule. Either node is None if nothing that the program needs has it any longer."""

    eclass: int
    matched: int | None
    made: int | None


@dataclass
class Graph:
    program: Program
    classes: list[EClass] = field(default_factory=list)
    nodes: list[GraphNode] = field(default_factory=list)
    roots: list[int] = field(default_factory=list)  # the classes of `program.roots`
    original: dict[int, int] = field(default_factory=dict)  # the input's node for each of its classes, operands first
    replaced: set[int] = field(default_factory=set)  # nodes that an enabled pass exists to remove, and could
    rewrites: dict[str, list[Rewrite]] = field(default_factory=dict)  # by rule

    def loads_of_copies(self) -> list[int]:
        """The loads of a transpose or broadcast that could only be stored as a copy, where its source can be read.

        An input's generic that has such an operand counts as one.
        """
        computed = {node.eclass for node in self.nodes if node.op != "load"}
        copied = {node.eclass for node in self.nodes if node.op == "kernel" and node.children[0] not in computed}
        views = {
            x for x, node in self.original.items() if x in copied and self.nodes[node].op in ("transpose", "broadcast")
        }
        loads = [(k, node.eclass, node.children[0]) for k, node in enumerate(self.nodes) if node.op == "load"]
        folded = {eclass for _, eclass, source in loads if source not in views and source in self.original}
        needless = {k: source for k, eclass, source in loads if source in views and eclass in folded}
        sources, has_kernel = set(needless.values()), {node.eclass for node in self.nodes if node.op == "kernel"}
        generics = (k for k, node in enumerate(self.nodes) if node.op == "generic" and node.eclass in has_kernel)
        return [*needless, *(k for k in generics if not sources.isdisjoint(self.nodes[k].children))]

    def body(self, element: int, inner: Mapping[int, int]) -> tuple[Body, list[int]]:
        """The steps that `inner`, a node for each element class, gives an element, and the tensors that they read."""
        builder, operands = BodyBuilder(), dict[int, int]()
        steps: dict[int, int] = {}
        pending = [element]
        while pending:
            eclass = pending[-1]
            _, op, attr, children = self.nodes[inner[eclass]]
            elements = children[1:] if op in ("load", "lookup") else children
            if missing := [child for child in reversed(elements) if child not in steps]:
                pending += missing
                continue
            pending.pop()
            (dtype, domain), args = self.classes[eclass].type, tuple(steps[child] for child in elements)
            step: Any
            if op == "apply":
                step = Apply(dtype, attr, args)
            elif op == "load":
                step = Load(dtype, operands.setdefault(children[0], len(operands)), attr.indices)
            elif op == "lookup":
                step = Lookup(dtype, operands.setdefault(children[0], len(operands)), args)
            elif op == "reduction":
                step = Reduce(dtype, attr, len(domain), self.classes[children[0]].type.shape[len(domain) :], args)
            elif op == "cat":
                first = self.classes[children[0]].type.shape
                axis = next(axis for axis, extent in enumerate(first) if extent != domain[axis])
                step = Cat(dtype, axis, first[axis], args)
            else:
                step = Scalar(dtype, attr) if op == "scalar" else Position(dtype, attr)
            steps[eclass] = builder.add(step)
        return builder.finish(steps[element]), list(operands)

    def operation(self, node: int, inner: Mapping[int, int]) -> tuple[str, Any, list[int]]:
        """The IR op, its attribute and the classes of its operands, for a tensor's node and the elements under it."""
        _, op, attr, children = self.nodes[node]
        if op not in KERNEL_OPS:
            return op, attr, list(children)
        body, operands = self.body(children[-1], inner)
        return (
            ("generic", body, operands)
            if op == "kernel"
            else ("generic_update", (attr, body), [*operands, children[0]])
        )

    def build(self, selection: Mapping[int, tuple[int, Any]]) -> Program:
        """The program for a valid choice of (node, inner) for each tensor class."""
        made: dict[int, Node] = {}
        operations: dict[int, tuple[str, Any, list[int]]] = {}
        pending = list(self.roots)
        while pending:
            if (eclass := pending[-1]) not in operations:
                operations[eclass] = self.operation(selection[eclass][0], dict(selection[eclass][1]))
                pending += [operand for operand in operations[eclass][2] if operand not in made]
            elif pending.pop() not in made:
                op, attr, operands = operations[eclass]
                type_, _, origin = self.classes[eclass]
                made[eclass] = (
                    self.program.params[attr.number]
                    if op == "param"
                    else Node(op, (made[operand] for operand in operands), attr, type_, origin)
                )
        return self.program.with_roots([made[root] for root in self.roots])
