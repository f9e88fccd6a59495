"""Remove nodes that no optimal selection needs, from a problem whose classes are all shared."""

from __future__ import annotations

import math

from eqsat_extract.choices import Choices, bottom_up, reachable, require_roots
from eqsat_extract.problem import ENode, Problem
from eqsat_extract.tree import cheapest_trees

MAX_CLASSES = 20_000  # for the analysis of descendants, whose memory is quadratic
MAX_PASSES = 20
MAX_RIVALS = 48  # the cheapest nodes of a class, against which the others are compared


def prune(problem: Problem) -> Problem:
    """A problem with the same numbering and optimum. A selection of it is one of `problem`, at the same cost."""
    trees = cheapest_trees(problem)
    require_roots(problem, trees.choices)
    monotone = not problem.has_negative_costs
    free = {eclass for eclass in trees.choices if monotone and not trees.costs[eclass]}
    options: dict[int, dict[int, tuple[int, ...]]] = {eclass: {} for eclass in trees.choices}
    computable = set(options)
    for number in sorted(range(len(problem.nodes)), key=lambda number: problem.nodes[number].cost):
        eclass, children, cost = problem.nodes[number]
        if eclass in free:
            if number == trees.choices[eclass]:
                options[eclass][number] = ()
        elif cost != math.inf and eclass not in children and computable.issuperset(children):
            options[eclass][number] = tuple(sorted(set(children) - free))
    if len(options) <= MAX_CLASSES and (beneath := _unavoidable_descendants(options, trees.choices)):
        for eclass, members in options.items():
            if len(members) > 1:
                options[eclass] = _undominated(eclass, members, beneath, monotone)

    def children_of(eclass: int) -> list[int]:
        return [child for number in options[eclass] for child in problem.nodes[number].children]

    useful = reachable(problem.roots, children_of)
    kept = {number: children for eclass in useful for number, children in options[eclass].items()}
    nodes = [
        ENode(eclass, kept[number], cost) if number in kept else ENode(eclass, (), math.inf)
        for number, (eclass, _, cost) in enumerate(problem.nodes)
    ]
    # Free classes are no longer anyone's children. As roots they still get their node.
    return Problem(nodes, problem.inlined, list(dict.fromkeys([*problem.roots, *sorted(free.intersection(useful))])))


def _unavoidable_descendants(options: dict[int, dict[int, tuple[int, ...]]], choices: Choices) -> dict[int, int] | None:
    """For each class, the classes in every program that computes it, as bits. A class's highest bit is its own.

    The sets start from one program and shrink, so they hold only at the fixed point: None if that is out of reach.
    """
    beneath: dict[int, int] = {}
    for position, (eclass, number) in enumerate(choices.items()):
        beneath[eclass] = 1 << position | _union(options[eclass][number], beneath)
    for _ in range(MAX_PASSES):
        changed = False
        for position, (eclass, members) in enumerate(options.items()):
            own = 1 << position
            common = beneath[eclass] ^ own
            for children in members.values():
                if not common:
                    break
                common &= _union(children, beneath)
            if common | own != beneath[eclass]:
                beneath[eclass], changed = common | own, True
        if not changed:
            return beneath
    return None


def _union(classes: tuple[int, ...], beneath: dict[int, int]) -> int:
    bits = 0
    for eclass in classes:
        bits |= beneath[eclass]
    return bits


def _undominated(
    eclass: int, members: dict[int, tuple[int, ...]], beneath: dict[int, int], monotone: bool
) -> dict[int, tuple[int, ...]]:
    """Drop the nodes that need their own class, or everything that an earlier, and so no costlier, node needs."""
    own = 1 << (beneath[eclass].bit_length() - 1)
    kept: dict[int, tuple[int, ...]] = {}
    seen: set[int] = set()
    rivals: list[int] = []
    for number, children in members.items():
        needs = _union(children, beneath)
        if needs & own or needs in seen or any(rival & needs == rival for rival in rivals):
            continue
        kept[number] = children
        seen.add(needs)
        if monotone and len(rivals) < MAX_RIVALS:  # with negative costs, needing more can be a gain
            rivals.append(needs)
    return kept


def lower_bound(problem: Problem) -> float:
    """A quick bound on any selection's sum of node costs: the costliest chain that a root cannot avoid."""
    nodes = problem.nodes
    if problem.has_negative_costs:
        return -math.inf if any(problem.inlined) else sum(min(node.cost, 0.0) for node in nodes)
    chains = [0.0] * len(problem.inlined)

    def price(number: int) -> float:
        return nodes[number].cost + max(map(chains.__getitem__, nodes[number].children), default=0.0)

    for eclass, _, total in bottom_up(problem, price):
        chains[eclass] = total
    return max((chains[root] for root in problem.roots), default=0.0)
