"""The integer program for a pruned problem over shared classes, held in HiGHS. It admits cycles until they are cut."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from eqsat.errors import missing_extra
from eqsat_extract.choices import Choices
from eqsat_extract.problem import Problem

# HiGHS's tolerances are absolute, so costs are scaled until a known program's add up to this.
SCALED_COST = 1e5
SCALED_GAP = 1e-5


def import_highs() -> ModuleType:
    try:
        import highspy
    except ImportError:
        raise missing_extra("the extractor 'ilp'", "ilp") from None
    module: ModuleType = highspy
    return module


class Solved(NamedTuple):
    candidates: list[Choices]  # best last; they may have cycles
    bound: float
    finished: bool


class Model:
    """A 0/1 column for each allowed node, and for each class a column that is the sum of its nodes'."""

    def __init__(self, problem: Problem, known: Choices) -> None:
        """`known` is a good program. It sets the scale, and rules out the nodes that cost more than all of it."""
        self._problem = problem
        self._highspy = import_highs()
        self._highs = self._highspy.Highs()
        for option, value in {
            "output_flag": False,
            "mip_rel_gap": 0.0,
            "mip_abs_gap": SCALED_GAP,
            "mip_improving_solution_save": True,
        }.items():
            self._highs.setOptionValue(option, value)
        nodes = problem.nodes
        size = math.fsum(abs(nodes[node].cost) for node in known.values())
        gains = [-node.cost for node in nodes if node.cost < 0]
        ceiling = size + math.fsum(gains)
        self._unit = (max([size, *gains]) or 1.0) / SCALED_COST
        self.tolerance = 2 * SCALED_GAP * self._unit  # a bound this near to a cost proves it optimal
        self._nodes = [number for number, node in enumerate(nodes) if node.cost <= ceiling]
        self._node_column = {number: column for column, number in enumerate(self._nodes)}
        classes = dict.fromkeys(c for number in self._nodes for c in (nodes[number].eclass, *nodes[number].children))
        self._class_column = {eclass: column for column, eclass in enumerate(classes, len(self._nodes))}
        self._rows: list[tuple[Sequence[int], Sequence[int], float]] = []
        # For each class and child class, the columns of the nodes that join them.
        self._edges: dict[int, dict[int, list[int]]] = {eclass: {} for eclass in classes}
        for column, number in enumerate(self._nodes):
            for child in nodes[number].children:
                self._edges[nodes[number].eclass].setdefault(child, []).append(column)
        self._add_columns()
        self._add_structure()

    def _add_columns(self) -> None:
        count = len(self._nodes) + len(self._class_column)
        costs, lower = np.zeros(count), np.zeros(count)
        costs[: len(self._nodes)] = [self._problem.nodes[number].cost / self._unit for number in self._nodes]
        lower[[self._class_column[root] for root in self._problem.roots]] = 1
        columns = np.arange(count, dtype=np.int32)
        self._highs.addVars(count, lower, np.ones(count))
        self._highs.changeColsCost(count, columns, costs)
        self._highs.changeColsIntegrality(count, columns, np.ones(count, np.uint8))

    def _add_structure(self) -> None:
        problem = self._problem
        roots = set(problem.roots)
        for eclass, column in self._class_column.items():
            self._rows.append((self._columns(problem.members[eclass]), [column], 0.0))
            for child, joining in self._edges[eclass].items():
                self._at_most(joining, [self._class_column[child]])
            if problem.has_negative_costs and eclass not in roots:  # a gain counts only if something uses it
                self._at_most([column], self._columns(problem.users[eclass]))

    def _columns(self, nodes: Iterable[int]) -> list[int]:
        return [self._node_column[number] for number in nodes if number in self._node_column]

    def _at_most(self, left: Sequence[int], right: Sequence[int]) -> None:
        """Require that the sum of the `left` columns is at most that of the `right` ones."""
        self._rows.append((left, right, -math.inf))

    def cut_cycle(self, cycle: Sequence[int]) -> None:
        """Forbid a cycle of classes: if any is used, then some used one must not have the next as a child."""
        following = [column for a, b in zip(cycle, [*cycle[1:], cycle[0]]) for column in self._edges[a][b]]
        for anchor in cycle[:4]:
            self._at_most(following, [self._class_column[eclass] for eclass in cycle if eclass != anchor])

    def cut_short_cycles(self) -> None:
        for eclass, children in self._edges.items():
            for child in children:
                if eclass < child and eclass in self._edges[child]:
                    self.cut_cycle([eclass, child])

    def solve(self, start: Choices, seconds: float) -> Solved:
        self._flush_rows()
        values = np.zeros(len(self._nodes) + len(self._class_column))
        if all(number in self._node_column for number in start.values()):
            values[self._columns(start.values())] = 1
            values[[self._class_column[eclass] for eclass in start]] = 1
            self._highs.setSolution(len(values), np.arange(len(values), dtype=np.int32), values)
        self._highs.setOptionValue("time_limit", max(seconds, 0.0))
        self._run()
        solutions = [saved.col_value for saved in self._highs.getSavedMipSolutions()]
        info = self._highs.getInfo()
        if info.primal_solution_status == self._highspy.kSolutionStatusFeasible:
            solutions.append(self._highs.getSolution().col_value)
        statuses = self._highspy.HighsModelStatus
        status = self._highs.getModelStatus()
        bound = info.mip_dual_bound * self._unit if status in (statuses.kOptimal, statuses.kTimeLimit) else -math.inf
        return Solved([self._choices(values) for values in solutions], bound, status == statuses.kOptimal)

    def _run(self) -> None:
        """Solve in a thread, because Ctrl-C cannot reach a thread that is inside HiGHS."""
        self._highs.HandleUserInterrupt = True

        def solve() -> None:
            self._highs.run()
            self._highs.resetThreadScheduler(False)

        # highspy's own `startSolve` allows one solve at a time in the whole process.
        thread = threading.Thread(target=solve, name="eqsat-ilp")
        thread.start()
        try:
            while thread.is_alive():
                thread.join(0.1)
        except BaseException:
            self._highs.cancelSolve()
            raise
        finally:
            thread.join()
            self._highs.HandleUserInterrupt = False

    def _choices(self, values: Sequence[float]) -> Choices:
        chosen = (self._nodes[column] for column in np.flatnonzero(np.array(values[: len(self._nodes)]) > 0.5))
        return {self._problem.nodes[number].eclass: number for number in chosen}

    def _flush_rows(self) -> None:
        rows, self._rows = self._rows, []
        starts = np.cumsum([0] + [len(left) + len(right) for left, right, _ in rows], dtype=np.int32)
        columns = np.array([column for left, right, _ in rows for column in (*left, *right)], np.int32)
        signs = np.array([sign for left, right, _ in rows for sign in [1.0] * len(left) + [-1.0] * len(right)])
        lower = np.array([lowest for _, _, lowest in rows])
        self._highs.addRows(len(rows), lower, np.zeros(len(rows)), len(columns), starts[:-1], columns, signs)
