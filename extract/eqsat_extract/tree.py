"""`tree`: the cheapest term, with a value paid for at each of its uses. It is exact where nothing is used twice."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

from eqsat_extract.choices import Choices, bottom_up, selection_of
from eqsat_extract.problem import Extraction, Problem


class Trees(NamedTuple):
    choices: Choices  # for every class that can be computed, children first
    costs: list[float]  # by class; infinite for the others


def cheapest_trees(problem: Problem, node_costs: Sequence[float] | None = None) -> Trees:
    """The cheapest tree of each class, if no cost is negative. `node_costs` reprices the nodes that are allowed."""
    nodes = problem.nodes
    own = [node.cost for node in nodes] if node_costs is None else node_costs
    trees = Trees({}, [math.inf] * len(problem.inlined))
    cost_of = trees.costs.__getitem__
    for eclass, number, total in bottom_up(
        problem, lambda number: sum(map(cost_of, nodes[number].children), own[number])
    ):
        trees.choices[eclass] = number
        # Tree costs double with each diamond, and an overflow must not read as a forbidden node.
        trees.costs[eclass] = total if math.isfinite(total) else math.copysign(sys.float_info.max, total)
    return trees


class Tree:
    def extract(self, problem: Problem, seconds: float) -> Extraction:
        return Extraction(selection_of(problem, cheapest_trees(problem).choices))
