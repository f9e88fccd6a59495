"""Greedy extraction followed by iterated local search, for graphs that come with no input program."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Iterable

from eqsat_extract.choices import Choices, selection_of
from eqsat_extract.cloning import clone_inlined_classes
from eqsat_extract.greedy import greedy_choices
from eqsat_extract.problem import Problem, Selection
from eqsat_extract.prune import prune
from eqsat_extract.rewiring import Rewiring
from eqsat_extract.tree import cheapest_trees

# The search ends after a fixed amount of work, so that its answer repeats. The clock only cuts in on a slow machine.
MAX_WORK = 8_000_000
WORK_PER_NODE = 4_000
MAX_SECONDS = 2.5
MAX_TRIALS = 24  # nodes tried after one kick, beyond those that succeed


def refine(problem: Problem, seconds: float) -> Selection:
    """A selection whose sum of node costs is no higher than greedy's. `seconds` bounds the search that follows it."""
    deadline = time.monotonic() + min(seconds, MAX_SECONDS)
    fallback = selection_of(problem, greedy_choices(problem))
    if time.monotonic() > deadline:
        return fallback
    clones = clone_inlined_classes(problem, fallback)
    pruned = prune(clones.problem)
    searches = [
        LocalSearch(pruned, start, deadline) for start in (greedy_choices(pruned), cheapest_trees(pruned).choices)
    ]
    for search in searches:
        search.descend()
    search = min(searches, key=lambda search: search.program.cost)
    search.explore(min(MAX_WORK, WORK_PER_NODE * sum(map(len, search.options))))
    return min(clones.selection(search.program.choices), fallback, key=problem.node_cost)


class LocalSearch:
    def __init__(self, problem: Problem, choices: Choices, deadline: float) -> None:
        """`choices` covers every computable class, children first, and no allowed node has another class as child."""
        self.program = Rewiring(problem, choices)
        self.options = [
            [node for node in members if problem.nodes[node].cost != math.inf] for members in problem.members
        ]
        self._deadline = deadline
        self._random = random.Random(0)
        self._noise = 1e-12 * sum(abs(problem.nodes[node].cost) for node in self.program.live().values())

    def descend(self) -> None:
        """Switch single nodes until no switch lowers the cost."""
        program = self.program
        before = math.inf
        while program.cost < before and time.monotonic() < self._deadline:
            before = program.cost
            program.rederive_dead_classes()
            for eclass in program.live():
                if time.monotonic() > self._deadline:
                    return
                for node in self.options[eclass]:
                    if program.uses[eclass] and node != program.choices[eclass]:
                        program.switch(node, -self._noise)

    def explore(self, work: int) -> None:
        """Leave local minima by kicks. Those that end level are kept too, because these graphs are full of ties."""
        program = self.program
        while program.work < work and time.monotonic() < self._deadline:
            classes = [eclass for eclass in program.live() if len(self.options[eclass]) > 1]
            if not classes:
                return
            pause = program.work + 16 * len(program.problem.nodes)
            while program.work < pause and time.monotonic() < self._deadline:
                program.work += 4
                eclass = self._random.choice(classes)
                node = self._random.choice(self.options[eclass])
                if program.uses[eclass] and node != program.choices[eclass]:
                    self._kick(eclass, node)
            program.rederive_dead_classes()

    def _kick(self, eclass: int, node: int) -> None:
        """Force one switch, let the classes around it respond, and undo it all if the cost has risen."""
        program = self.program
        before, history = program.cost, [program.choices[eclass]]
        touched = program.switch(node)
        if touched is None:
            return
        candidates, trials = self._responses(touched), MAX_TRIALS
        while candidates and trials and program.cost > before + self._noise:
            candidate = candidates.pop()
            owner = program.problem.nodes[candidate].eclass
            previous = program.choices[owner]
            if owner != eclass and program.uses[owner] and candidate != previous:
                trials -= 1
                if (touched := program.switch(candidate, self._noise)) is not None:
                    history.append(previous)
                    candidates += self._responses(touched)
        if program.cost > before + self._noise:
            for previous in reversed(history):
                program.switch(previous)
            program.cost = before

    def _responses(self, touched: Iterable[int]) -> list[int]:
        """The nodes that might now pay: those that share, drop or replace a class which has few uses."""
        program = self.program
        nodes, uses, choices = program.problem.nodes, program.uses, program.choices
        found: list[int] = []
        for eclass in self._some([eclass for eclass in touched if 0 < uses[eclass] <= 2], 8):
            found += self._some(self.options[eclass], 8)
            users = self._some(program.problem.users[eclass], 64)
            program.work += len(users)
            for user in users:
                if uses[owner := nodes[user].eclass]:
                    found += self._some(self.options[owner], 8) if choices[owner] == user else [user]
        found = list(dict.fromkeys(found))
        self._random.shuffle(found)
        program.work += 2 * len(found)
        return found

    def _some(self, items: list[int], count: int) -> list[int]:
        if len(items) <= count:
            return items
        start = self._random.randrange(len(items))
        return items[start : start + count] + items[: max(start + count - len(items), 0)]
