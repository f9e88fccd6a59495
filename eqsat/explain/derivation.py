"""Which rules a program owes to: those without which saturation no longer reaches it."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

from eqsat.egraph.graph import Graph
from eqsat.egraph.rules import Rule
from eqsat.ir.elements import Apply, Body, Load, Lookup, Position, Reduce, Scalar
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import CONTROL_OPS, Nested, Node, Program
from eqsat.ir.structure import Structure
from eqsat.ir.types import Shape, TensorType
from eqsat.ir.unfuse import step_domains
from eqsat.options import Options
from eqsat.pipeline import Saturated, saturate
from eqsat_rules import is_built_in


class Lookups:
    """Finds terms in a saturated graph. Equal elements can be in several classes, so each answer is a set."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.visited: set[int] = set()  # the nodes that were found
        self._numbers = collections.defaultdict(list)
        for number, (eclass, op, attr, children) in enumerate(graph.nodes):
            self._numbers[op, _comparable(attr), graph.classes[eclass].type, children].append(number)

    def classes(self, op: str, attr: Any, type_: TensorType, children: Sequence[set[int]]) -> set[int]:
        key = op, _comparable(attr), type_
        numbers = [
            k for combination in itertools.product(*children) for k in self._numbers.get((*key, combination), ())
        ]
        self.visited.update(numbers)
        return {self.graph.nodes[number].eclass for number in numbers}

    def has(self, program: Program) -> bool:
        """Whether the program is one of those that the graph stands for."""
        found: dict[Node, set[int]] = {}
        for node in program.nodes:
            operands = [found[arg] for arg in node.args]
            if node.op == "generic":
                found[node] = self.classes("kernel", None, node.type, [self._element(node.attr, node.shape, operands)])
            elif node.op == "generic_update":
                where, body = node.attr
                element = self._element(body, where.domain, operands)
                found[node] = self.classes("kernel_update", where, node.type, [operands[-1], element])
            else:
                found[node] = set()
            found[node] |= self.classes(node.op, node.attr, node.type, operands)
        roots = self.graph.roots
        return len(roots) == len(program.roots) and all(c in found[root] for c, root in zip(roots, program.roots))

    def _element(self, body: Body, shape: Shape, operands: list[set[int]]) -> set[int]:
        found: dict[tuple[int, Shape], set[int]] = {}
        for number, (step, domains) in enumerate(zip(body, step_domains(body, shape))):
            for domain, needed in domains.items():
                children = [found[key] for key in zip(step.args, needed)]
                if type(step) in (Load, Lookup):
                    children.insert(0, operands[step.operand])
                found[number, domain] = self.classes(*_as_node(step, domain), TensorType(step.dtype, domain), children)
        return found[len(body) - 1, shape]

    def counterparts(self, other: Graph) -> list[set[int]]:
        """For each node of another graph of the same program, the classes that have it here."""
        classes: list[set[int]] = [set() for _ in other.classes]
        while True:
            before = sum(map(len, classes))
            found = []
            for eclass, op, attr, children in other.nodes:
                found.append(self.classes(op, attr, other.classes[eclass].type, [classes[k] for k in children]))
                classes[eclass] |= found[-1]
            if sum(map(len, classes)) == before:
                return found


def _as_node(step: Any, domain: Shape) -> tuple[str, Any]:
    if type(step) is Load:
        return "load", IndexMap(domain, step.indices)
    if type(step) in (Apply, Reduce):
        return "apply" if type(step) is Apply else "reduction", step.op
    if type(step) in (Scalar, Position):
        return ("scalar", step.bits) if type(step) is Scalar else ("position", step.at)
    return "lookup" if type(step) is Lookup else "cat", None


def _comparable(attr: Any) -> Any:
    """Regions are optimized apart, and are the same only if they came out the same."""
    if type(attr) is Nested:
        return attr._replace(regions=tuple(Structure(region).digest for region in attr.regions))  # type: ignore[misc]
    return attr


def saturated_with(source: Program, options: Options, rules: Sequence[Rule]) -> Saturated:
    return saturate(source, dataclasses.replace(options, rules=tuple(rules)))


def needed_rules(
    source: Program, options: Options, fired: Sequence[Rule], goal: Program, last: Rule | None = None
) -> list[Rule]:
    """Rules that reach the goal, none of which can be spared. Of two that do one job, `last` or the user's stays."""
    kept = sorted(fired, key=lambda rule: (rule is last, not is_built_in(rule)))
    groups = [kept[: len(kept) // 2], kept[len(kept) // 2 :]][::-1]
    while groups:
        group = groups.pop()
        rest = [rule for rule in kept if rule not in group]
        if Lookups(saturated_with(source, options, rest).graph).has(goal):
            kept = rest
        elif len(group) > 1:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    return [rule for rule in fired if rule in kept]


def regions_of(program: Program) -> list[Program]:
    """A program, and the regions within it that are optimized."""
    found = [program]
    for outer in found:  # grows
        found += [region for node in outer.nodes if node.op in CONTROL_OPS for region in node.attr.regions]
    return found


def with_region(program: Program, old: Program, new: Program) -> Program:
    """A program with one of `regions_of` it replaced."""

    def change(node: Node) -> Node:
        if node.op not in CONTROL_OPS:
            return node
        regions = tuple(with_region(region, old, new) for region in node.attr.regions)
        return Node(node.op, node.args, node.attr._replace(regions=regions), node.type, node.origin)

    return new if program is old else program.transformed(change)
