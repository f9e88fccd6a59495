"""`ilp`: minimise the sum of node costs with HiGHS, starting from the search's answer, and prove a bound."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Collection

import networkx as nx

from eqsat_extract.choices import Choices, needed_choices
from eqsat_extract.cloning import clone_inlined_classes
from eqsat_extract.extractors import resolve_extractor
from eqsat_extract.greedy import Greedy
from eqsat_extract.ilp_model import Model, import_highs
from eqsat_extract.problem import Extraction, Problem
from eqsat_extract.prune import lower_bound, prune
from eqsat_extract.refine import LocalSearch
from eqsat_extract.tree import cheapest_trees

OPTIMAL_GAP = 1e-7
COPIES_PER_SECOND = 10_000  # of inlined nodes: a larger model would use up the time before it is solved once
SETUP_NODES_PER_SECOND = 60_000  # building the model cannot be cut short, so it starts only if it can finish

_CYCLES_PER_KNOT = 20


class Ilp:
    """Reports `bound`, and in `details` the relative `gap` to it and a `status`, all for the sum of node costs."""

    def extract(self, problem: Problem, seconds: float) -> Extraction:
        deadline = time.monotonic() + seconds
        import_highs()
        best = start = resolve_extractor("search").extract(problem, seconds).selection
        if problem.node_cost(start) == math.inf:
            start = Greedy().extract(problem, seconds).selection
        bound = lower_bound(problem)
        status = "time limit"
        if _gap(problem.node_cost(best), bound) > OPTIMAL_GAP and (remaining := deadline - time.monotonic()) > 0:
            clones = clone_inlined_classes(problem, start, int(COPIES_PER_SECOND * min(remaining, 100.0)))
            found, proved = start, -math.inf
            if len(clones.problem.nodes) < SETUP_NODES_PER_SECOND * (deadline - time.monotonic()):
                choices, proved = _solve(prune(clones.problem), clones.nodes_of(start), deadline)
                found = clones.selection(choices)
            best = min(best, found, key=problem.cost)
            if clones.complete:
                bound = max(bound, proved)
            else:
                status = "size limit"
            if _gap(problem.node_cost(found), bound) <= OPTIMAL_GAP:
                status = "kept the search's"  # unless the gap closes, the optimum lost when whole kernels were priced
        total = problem.node_cost(best)
        gap = _gap(total, bound)
        if gap <= OPTIMAL_GAP:
            return Extraction(best, total, {"gap": 0.0, "status": "optimal"})
        return Extraction(best, bound, {"gap": gap, "status": status})


def _gap(cost: float, bound: float) -> float:
    if cost <= bound:
        return 0.0
    return (cost - bound) / max(abs(cost), abs(bound)) if math.isfinite(cost - bound) else 1.0


def _solve(problem: Problem, start: Collection[int], deadline: float) -> tuple[Choices, float]:
    """The best program found, and a lower bound. Cycles are cut as they turn up, and each cyclic answer is repaired."""
    best, cost = _program_near(problem, start, deadline)
    bound = -math.inf
    if time.monotonic() >= deadline:
        return best, bound
    model = Model(problem, best)
    model.cut_short_cycles()
    cut: set[frozenset[int]] = set()
    while (remaining := deadline - time.monotonic()) > 0:
        solved = model.solve(best, remaining)
        bound = max(bound, solved.bound)
        cuts_before = len(cut)
        for candidate in solved.candidates[-4:]:
            for cycle in _cycles(problem, candidate):
                if (nodes := frozenset(candidate[eclass] for eclass in cycle)) not in cut:
                    cut.add(nodes)
                    model.cut_cycle(cycle)
        for candidate in solved.candidates[-1:]:
            repaired, repaired_cost = _program_near(problem, set(candidate.values()), deadline)
            if repaired_cost < cost:
                best, cost = repaired, repaired_cost
        if cost - bound <= model.tolerance:
            return best, cost
        if not solved.finished or len(cut) == cuts_before:
            break
    return best, bound


def _program_near(problem: Problem, nodes: Collection[int], deadline: float) -> tuple[Choices, float]:
    """A program that keeps to `nodes` wherever they form one, at a local minimum; and its cost."""
    costs = [0.0 if number in nodes else max(node.cost, math.ulp(0.0)) for number, node in enumerate(problem.nodes)]
    search = LocalSearch(problem, cheapest_trees(problem, costs).choices, deadline)
    search.descend()
    return needed_choices(problem, search.program.choices), search.program.cost


def _cycles(problem: Problem, choices: Choices) -> list[list[int]]:
    """Some cycles from each knot of classes that depend on each other."""
    graph = nx.DiGraph([(eclass, child) for eclass, node in choices.items() for child in problem.nodes[node].children])
    knots = (knot for knot in nx.strongly_connected_components(graph) if len(knot) > 1)
    found = (itertools.islice(nx.simple_cycles(graph.subgraph(knot)), _CYCLES_PER_KNOT) for knot in knots)
    return [[eclass] for eclass in nx.nodes_with_selfloops(graph)] + list(itertools.chain(*found))
