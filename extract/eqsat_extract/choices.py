"""One node for each class, whatever kernel reaches it: how such choices are made bottom-up, and what they select."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping

from eqsat.errors import ProgramError
from eqsat_extract.problem import Kernel, Problem, Selection

Choices = dict[int, int]  # class -> node


def bottom_up(
    problem: Problem, price: Callable[[int], float], floor: Callable[[int], float] | None = None
) -> Iterator[tuple[int, int, float]]:
    """Yield (class, node, price) once for each class that can be computed, children first and cheapest first.

    This is Knuth's generalisation of Dijkstra's algorithm. A node is priced only after all its children were yielded,
    so no cycle can be chosen. `floor` is a quick lower bound on `price`, which then runs only where it matters.
    """
    nodes, users = problem.nodes, problem.users
    waiting = [len(node.children) for node in nodes]
    depth = [0] * len(problem.inlined)  # 0 until the class is settled
    estimate, exact = floor or price, floor is None
    # Negative prices queue as zero and by depth, so that a class waits for alternatives that are about to be ready.
    queue = [
        (max(total := price(number), 0.0), 1, total, number, True)
        for number, node in enumerate(nodes)
        if not node.children and node.cost != math.inf
    ]
    heapq.heapify(queue)
    while queue:
        _, level, total, number, priced = heapq.heappop(queue)
        eclass = nodes[number].eclass
        if depth[eclass]:
            continue
        if not priced and total < (total := price(number)):
            heapq.heappush(queue, (total, level, total, number, True))
            continue
        depth[eclass] = level
        yield eclass, number, total
        for user in users[eclass]:
            waiting[user] -= 1
            if not waiting[user] and not depth[nodes[user].eclass] and nodes[user].cost != math.inf:
                total = estimate(user)
                heapq.heappush(queue, (max(total, 0.0), level + 1, total, user, exact))


def reachable(roots: Iterable[int], children: Callable[[int], Iterable[int]]) -> list[int]:
    """The classes that `roots` reach, nearest first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for eclass in found:
        for child in children(eclass):
            if child not in seen:
                seen.add(child)
                found.append(child)
    return found


def needed_choices(problem: Problem, choices: Mapping[int, int]) -> Choices:
    """The part of `choices` that the roots need."""
    needed = reachable(problem.roots, lambda eclass: problem.nodes[choices[eclass]].children)
    return {eclass: choices[eclass] for eclass in needed}


def require_roots(problem: Problem, choices: Mapping[int, int], name: Callable[[int], str] = str) -> None:
    for root in problem.roots:
        if root not in choices:
            raise ProgramError(
                f"class {name(root)} cannot be computed: every way to it has a cycle or an infinite cost"
            )


def selection_of(problem: Problem, choices: Mapping[int, int]) -> Selection:
    """The kernels that the roots need, when each class uses the same node in every kernel."""
    require_roots(problem, choices)

    def inlined_children(eclass: int) -> list[int]:
        return [child for child in problem.nodes[choices[eclass]].children if problem.inlined[child]]

    def kernel(eclass: int) -> Kernel:
        inner = sorted(reachable(inlined_children(eclass), inlined_children))
        return Kernel(choices[eclass], tuple((member, choices[member]) for member in inner))

    return {eclass: kernel(eclass) for eclass in needed_choices(problem, choices) if not problem.inlined[eclass]}
