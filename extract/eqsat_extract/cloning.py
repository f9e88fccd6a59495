"""Restate a problem with shared classes alone, by giving each kernel its own copy of the inlined classes.

The textbook cost of a DAG, which ILP models and outside extractors minimise, is then the true sum of node costs.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eqsat_extract.choices import Choices, needed_choices, reachable
from eqsat_extract.problem import ENode, Kernel, Problem, Selection

MAX_COPIES = 200_000  # nodes. A chain of n fusable ops has about n * n of them.
MIN_COPIES_PER_KERNEL = 4


@dataclass
class Clones:
    problem: Problem
    classes: Sequence[tuple[int, int]]  # for each class: the shared class whose kernel it is in, and its original
    originals: Sequence[int]  # for each node
    complete: bool = True  # false if far-reaching fusions were left out

    def selection(self, choices: Mapping[int, int]) -> Selection:
        """The selection of the original problem that valid choices stand for."""
        bodies: dict[int, Choices] = {}
        for eclass, number in needed_choices(self.problem, choices).items():
            owner, original = self.classes[eclass]
            bodies.setdefault(owner, {})[original] = self.originals[number]
        return {owner: Kernel(body.pop(owner), tuple(sorted(body.items()))) for owner, body in bodies.items()}

    def nodes_of(self, selection: Selection) -> set[int]:
        """The copies of the nodes that a selection of the original problem uses."""
        used = {(owner, kernel.node) for owner, kernel in selection.items()}
        used |= {(owner, node) for owner, kernel in selection.items() for _, node in kernel.inner}
        nodes = enumerate(self.problem.nodes)
        return {number for number, node in nodes if (self.classes[node.eclass][0], self.originals[number]) in used}


def clone_inlined_classes(problem: Problem, keep: Selection, limit: int = MAX_COPIES) -> Clones:
    """Past about `limit` nodes, a kernel gets only the inlined classes nearest to it, and those it has in `keep`."""
    count = len(problem.inlined)
    if not any(problem.inlined):
        return Clones(problem, [(eclass, eclass) for eclass in range(count)], range(len(problem.nodes)))

    def children(eclass: int) -> list[int]:
        return [child for number in problem.members[eclass] for child in problem.nodes[number].children]

    owners = [eclass for eclass in reachable(problem.roots, children) if not problem.inlined[eclass]]
    classes = {(owner, owner): position for position, owner in enumerate(owners)}
    nodes: list[ENode] = []
    originals: list[int] = []
    complete = True
    # Kernels far from the roots come first: they reach least, and leave the rest of their share to the others.
    for remaining, owner in reversed(list(enumerate(owners, 1))):
        share = max((limit - len(nodes)) // remaining, MIN_COPIES_PER_KERNEL)
        nearest, whole = _nearest_classes(problem, owner, share)
        complete &= whole
        kept = [eclass for eclass, _ in keep[owner].inner] if owner in keep else []
        body = dict.fromkeys(nearest + kept)
        for eclass in body:
            classes.setdefault((owner, eclass), len(classes))
        for eclass in body:
            for number in _usable_nodes(problem, owner, eclass):
                node = problem.nodes[number]
                keys = [(owner if problem.inlined[child] else child, child) for child in node.children]
                if all(key in classes for key in keys):
                    nodes.append(ENode(classes[owner, eclass], tuple(classes[key] for key in keys), node.cost))
                    originals.append(number)
    roots = [classes[root, root] for root in problem.roots]
    return Clones(Problem(nodes, [False] * len(classes), roots), list(classes), originals, complete)


def _usable_nodes(problem: Problem, owner: int, eclass: int) -> list[int]:
    nodes = problem.nodes
    return [n for n in problem.members[eclass] if nodes[n].cost != math.inf and owner not in nodes[n].children]


def _nearest_classes(problem: Problem, owner: int, share: int) -> tuple[list[int], bool]:
    """`owner` and the inlined classes that it reaches first, with about `share` nodes; and whether that is all."""
    found = [owner]
    seen = {owner}
    for position, eclass in enumerate(found):
        if share <= 0:
            return found[:position], False
        for number in _usable_nodes(problem, owner, eclass):
            share -= 1
            for child in problem.nodes[number].children:
                if problem.inlined[child] and child not in seen:
                    seen.add(child)
                    found.append(child)
    return found, True
