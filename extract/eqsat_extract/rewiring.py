"""A program over shared classes that is changed one node at a time, and knows its cost after each change."""

from __future__ import annotations

import math

from eqsat_extract.choices import Choices, bottom_up
from eqsat_extract.problem import Problem


class Rewiring:
    """Every computable class holds a node, with no cycle, so that a class which a change needs is ready for use."""

    def __init__(self, problem: Problem, choices: Choices) -> None:
        """`choices` covers every computable class, children first."""
        self.problem = problem
        self.choices = choices
        self.uses = [0] * len(problem.inlined)  # a class is live while it has uses
        self.work = 0  # classes visited, as a measure of time that is the same on every machine
        self._ranks = {eclass: float(rank) for rank, eclass in enumerate(choices)}  # above those of the children
        self.cost = self._count(tuple(problem.roots), 1, [])

    def live(self) -> Choices:
        return {eclass: number for eclass, number in self.choices.items() if self.uses[eclass]}

    def switch(self, number: int, below: float = math.inf) -> list[int] | None:
        """Give a live class the node `number`, if that closes no cycle and changes the cost by less than `below`.

        Returns the classes whose uses changed, or None if the program stays as it was.
        """
        eclass, children, cost = self.problem.nodes[number]
        _, old_children, old_cost = self.problem.nodes[self.choices[eclass]]
        touched: list[int] = []
        change = cost - old_cost + self._count(children, 1, touched) - self._count(old_children, -1, touched)
        if change < below and self._rank_beneath(eclass, children):
            self.choices[eclass] = number
            self.cost += change
            return touched
        self._count(old_children, 1, touched)
        self._count(children, -1, touched)
        return None

    def rederive_dead_classes(self) -> None:
        """Give each dead class the node that adds least to the present program."""
        nodes, uses, choices = self.problem.nodes, self.uses, self.choices
        extra = [0.0] * len(uses)

        def price(number: int) -> float:
            eclass, children, cost = nodes[number]
            if uses[eclass]:
                return 0.0 if number == choices[eclass] else math.inf
            return min(cost + sum(map(extra.__getitem__, children)), 1e300)

        for rank, (eclass, number, total) in enumerate(bottom_up(self.problem, price)):
            choices[eclass], extra[eclass], self._ranks[eclass] = number, total, rank
        self.work += 4 * len(nodes)

    def _count(self, classes: tuple[int, ...], step: int, touched: list[int]) -> float:
        """Add or remove one use of each class, and return the cost of those that come to life or die."""
        nodes, uses, choices = self.problem.nodes, self.uses, self.choices
        turning = 1 if step > 0 else 0
        total = 0.0
        pending = list(classes)
        for eclass in pending:
            uses[eclass] += step
            if uses[eclass] == turning:
                _, children, cost = nodes[choices[eclass]]
                total += cost
                pending += children
        touched += pending
        self.work += len(pending) + 4
        return total

    def _rank_beneath(self, eclass: int, children: tuple[int, ...]) -> bool:
        """Rank `children` and their descendants below `eclass`. False if `eclass` is one of them."""
        nodes, ranks = self.problem.nodes, self._ranks
        ceiling = ranks[eclass]
        floor = ceiling - 1
        above: set[int] = set()
        pending = list(children)
        for child in pending:
            self.work += 1
            if child == eclass:
                return False
            if ranks[child] < ceiling:
                floor = max(floor, ranks[child])
            elif child not in above:
                above.add(child)
                pending += nodes[self.choices[child]].children
        step = (ceiling - floor) / (len(above) + 1)
        if above and step < 1e-7:  # floats are running out between these two ranks
            self._ranks = {member: float(rank) for rank, member in enumerate(sorted(ranks, key=ranks.__getitem__))}
            self.work += len(ranks)
            return self._rank_beneath(eclass, children)
        for position, child in enumerate(sorted(above, key=ranks.__getitem__), 1):
            ranks[child] = floor + position * step
        return True
