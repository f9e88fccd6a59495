"""The nodes of a saturated graph as IR terms over the program's parameters."""

import collections
import dataclasses
from collections.abc import Sequence

from eqsat.egraph.graph import KERNEL_OPS, Graph
from eqsat.ir import build
from eqsat.ir.nodes import Node, Program, substitute


class GraphTerms:
    """Each class stands for its first node: the input program's own, where it has one. Implements `TensorGraph`."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.first = graph, _first_nodes(graph)
        # A node may have its own class below it, so an element's node is expanded in a spare class.
        self._scratch = dataclasses.replace(graph, classes=[*graph.classes, *graph.classes[:1]])
        self._inner = dict(self.first)
        self.tensors: dict[int, Node] = {}
        for eclass, number in self.first.items():
            if not graph.classes[eclass].is_element:
                self.tensors[eclass] = self.term(number)
        self._members: dict[Node, list[int]] = collections.defaultdict(list)
        for number, node in enumerate(graph.nodes):
            if node.eclass in self.tensors and node.op not in KERNEL_OPS:
                self._members[self.tensors[node.eclass]].append(number)

    def term(self, number: int) -> Node:
        """A node over the terms of its children's classes. An element becomes a generic over its domain."""
        graph = self.graph
        eclass, op, attr, _ = graph.nodes[number]
        type_, is_element, origin = graph.classes[eclass]
        if is_element:
            spare = len(graph.classes)
            self._scratch.classes[spare], self._inner[spare] = graph.classes[eclass], number
            body, operands = self._scratch.body(spare, self._inner)
            return build.generic(type_.shape, body, [self.tensors[operand] for operand in operands])
        if op == "param":
            return graph.program.params[attr.number]
        op, attr, operands = graph.operation(number, self.first)
        return Node(op, (self.tensors[operand] for operand in operands), attr, type_, origin)

    def forms(self, tensor: Node, op: str | None = None) -> Sequence[Node]:
        return [self.term(k) for k in self._members.get(tensor, ()) if op in (None, self.graph.nodes[k].op)]

    def users(self, tensor: Node) -> Sequence[tuple[Node, Node]]:
        return [(form, x) for x in self.tensors.values() for form in self.forms(x) if tensor in form.args]

    def program_with(self, number: int) -> Program | None:
        """The input program, changed as little as it takes to hold a tensor's node."""
        graph, parents = self.graph, dict.fromkeys(self.graph.original, -1)
        reached = list(parents)
        for eclass in reached:  # grows
            for user in self._members[self.tensors[eclass]]:
                new = [child for child in dict.fromkeys(graph.nodes[user].children) if child not in parents]
                parents |= dict.fromkeys(new, user)
                reached += new
        eclass, value = graph.nodes[number].eclass, self.term(number)
        if eclass not in parents:
            return None
        while parents[eclass] >= 0:
            parent = self.term(parents[eclass])
            value = parent.with_args(value if arg is self.tensors[eclass] else arg for arg in parent.args)
            eclass = graph.nodes[parents[eclass]].eclass
        roots = [self.tensors[root] for root in graph.roots]
        new_nodes = substitute(roots, {param: param for param in graph.program.params} | {self.tensors[eclass]: value})
        return graph.program.with_roots([new_nodes[root] for root in roots])


def _first_nodes(graph: Graph) -> dict[int, int]:
    """A node for each class, operands first."""
    chosen = dict(graph.original)
    users = collections.defaultdict(list)
    waiting = [len(set(node.children) - chosen.keys()) for node in graph.nodes]
    for number, node in enumerate(graph.nodes):
        for child in set(node.children):
            users[child].append(number)
    ready = [number for number, count in enumerate(waiting) if not count]
    for number in ready:  # grows
        if (eclass := graph.nodes[number].eclass) not in chosen:
            chosen[eclass] = number
            for user in users[eclass]:
                waiting[user] -= 1
                ready += [user] * (not waiting[user])
    return chosen
