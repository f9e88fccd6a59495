import dataclasses
import math
import sys

import pytest

from eqsat.errors import ProgramError, UnsupportedError
from eqsat_extract import greedy
from eqsat_extract.cloning import clone_inlined_classes
from eqsat_extract.extractors import EXTRACTORS, resolve_extractor
from eqsat_extract.problem import ENode, Problem
from eqsat_extract.prune import lower_bound, prune
from eqsat_extract.refine import refine
from eqsat_extract.tree import Tree, cheapest_trees
from eqsat_extract.validate import validate
from extraction_problems import fusable_chain, optimum, random_problem

KINDS = {
    "shared": {},
    "inlined": {"inlined": 0.6},
    "negative": {"costs": (-4, -1, 0, 1, 3)},
    "negative inlined": {"costs": (-4, -1, 0, 1, 3), "inlined": 0.5, "classes": 6},
    "seconds": {"costs": (1, 2, 3, 1e3, 1e5), "scale": 1e-9, "inlined": 0.3},
    "huge": {"scale": 1e30},
}


def extract(name, problem, seconds=60.0):
    extraction = resolve_extractor(name).extract(problem, seconds)
    validate(problem, extraction.selection)
    return extraction


def cost(name, problem):
    return problem.cost(extract(name, problem).selection)


@pytest.fixture
def poor_search(monkeypatch):
    """On small graphs the search is already optimal, which would leave the solver untested."""
    monkeypatch.setitem(EXTRACTORS, "search", EXTRACTORS["tree"])
    monkeypatch.setattr("eqsat_extract.refine.LocalSearch.descend", lambda self: None)


@pytest.mark.parametrize("kind", KINDS)
def test_ilp_finds_and_proves_the_optimum(kind, poor_search):
    for seed in range(60):
        problem = random_problem(seed, **KINDS[kind])
        extraction = extract("ilp", problem)
        best = pytest.approx(optimum(problem), rel=1e-9, abs=0)
        assert (problem.cost(extraction.selection), extraction.bound) == (best, best), seed
        assert extraction.details == {"gap": 0.0, "status": "optimal"}, seed


@pytest.mark.parametrize(("seed", "classes"), [(1791, 8), (1815, 8), (1973, 10)])
def test_rounding_in_the_bound_does_not_hide_an_optimum_of_zero(seed, classes, poor_search):
    problem = random_problem(seed, classes=classes, inlined=seed % 3 * 0.3, costs=(-3, -1, 0, 1, 4))
    extraction = extract("ilp", problem)
    assert (optimum(problem), extraction.bound, extraction.details["status"]) == (0, 0, "optimal")


@pytest.mark.parametrize("kind", KINDS)
def test_cloning_and_pruning_keep_the_optimum_and_the_quick_bound_holds(kind):
    for seed in range(100):
        problem = random_problem(seed, **KINDS[kind])
        best = optimum(problem)
        assert optimum(prune(clone_inlined_classes(problem, {}).problem)) == pytest.approx(best, rel=1e-9, abs=0), seed
        assert lower_bound(problem) <= best + 1e-9 * abs(best), seed


@pytest.mark.parametrize("kind", ["shared", "inlined", "negative"])
def test_refining_is_nearly_always_optimal_and_never_worse_than_greedy(kind):
    optimal = 0
    for seed in range(40):
        problem = random_problem(seed, **KINDS[kind])
        selection = refine(problem, 60.0)
        validate(problem, selection)
        assert problem.cost(selection) <= cost("greedy", problem), seed
        optimal += problem.cost(selection) == optimum(problem)
    assert optimal >= 38


def test_refining_a_larger_graph_is_valid_repeatable_and_better_than_greedy(monkeypatch):
    monkeypatch.setattr("eqsat_extract.refine.MAX_SECONDS", math.inf)
    problem = dataclasses.replace(random_problem(0, classes=150), roots=range(120, 150))
    selection = refine(problem, math.inf)
    validate(problem, selection)
    assert problem.cost(selection) < cost("greedy", problem)
    assert refine(problem, math.inf) == selection


def test_cheapest_trees_match_a_fixed_point_iteration():
    for seed in range(50):
        problem = random_problem(seed, classes=12)
        expected = [math.inf] * 12
        for eclass, children, own in list(problem.nodes) * 12:
            expected[eclass] = min(expected[eclass], own + sum(expected[child] for child in children))
        assert cheapest_trees(problem).costs == expected


@pytest.mark.parametrize(("inlined", "expected"), [(False, 12), (True, 15)])
def test_greedy_pays_once_for_a_shared_class_but_in_each_kernel_for_an_inlined_one(inlined, expected):
    nodes = [ENode(0, (), 10), ENode(1, (0,), 1), ENode(2, (0,), 1), ENode(3, (1, 2), 0), ENode(3, (), 15)]
    problem = Problem(nodes, [inlined, False, False, False], [3])
    assert cost("greedy", problem) == expected
    assert cost("tree", problem) == 15


def test_greedy_sees_recent_sharing_beyond_its_window(monkeypatch):
    monkeypatch.setattr(greedy, "WINDOW", 8)
    nodes = [ENode(0, (), 1)]
    for top in range(3, 300, 3):
        nodes += [ENode(top - 2, (top - 3,), 1), ENode(top - 1, (top - 3,), 1)]
        nodes += [ENode(top, (top - 2, top - 1), 1), ENode(top, (top - 3,), 4)]
    assert cost("greedy", Problem(nodes, [False] * 298, [297])) == 298


@pytest.mark.parametrize("name", ["tree", "greedy", "ilp"])
def test_a_deep_graph_whose_tree_cost_overflows(name):
    depth = 5000
    nodes = [ENode(0, (), 1.0)] + [ENode(eclass, (eclass - 1, eclass - 1), 1.0) for eclass in range(1, depth)]
    assert cost(name, Problem(nodes, [False] * depth, [depth - 1])) == depth


@pytest.mark.parametrize("name", ["tree", "greedy", "ilp"])
def test_a_root_that_cannot_be_computed_is_named(name):
    problem = Problem([ENode(0, (), math.inf), ENode(0, (1,), 1), ENode(1, (0,), 1)], [False, False], [1])
    with pytest.raises(ProgramError, match="class 1 cannot be computed"):
        extract(name, problem)


def test_ilp_stores_a_costly_value_that_two_kernels_read(poor_search):
    chain = fusable_chain(3, op=10.0)
    problem = dataclasses.replace(chain, roots=[4, 6])
    assert cost("ilp", problem) == optimum(problem) == 2 * (2 + 4) + 3 * 10


def test_ilp_keeps_the_search_answer_when_whole_kernels_price_it_lower():
    problem = dataclasses.replace(fusable_chain(4), whole_kernel_cost=lambda kernel: 10.0 ** len(kernel.inner))
    extraction = extract("ilp", problem)
    assert problem.cost(extraction.selection) <= cost("search", problem)
    assert extraction.bound == pytest.approx(2 + 4 + 4)
    assert extraction.details["gap"] > 0
    assert extraction.details["status"] == "kept the search's"


def test_ilp_with_no_time_still_gives_a_program_and_a_true_bound():
    for seed in range(20):
        problem = random_problem(seed)
        extraction = extract("ilp", problem, seconds=0.0)
        assert extraction.bound <= optimum(problem) <= problem.cost(extraction.selection)


def test_cloning_stays_near_its_limit_and_keeps_the_given_program():
    problem = fusable_chain(200)
    fused = Tree().extract(problem, 1.0).selection
    clones = clone_inlined_classes(problem, fused, limit=5000)
    assert not clones.complete
    assert len(clones.problem.nodes) < 6000
    choices = {clones.problem.nodes[node].eclass: node for node in clones.nodes_of(fused)}
    assert clones.selection(choices) == fused


def test_ilp_claims_no_proof_from_a_model_that_was_cut_down(monkeypatch):
    monkeypatch.setitem(EXTRACTORS, "search", "eqsat_extract.tree:Tree")
    monkeypatch.setattr("eqsat_extract.ilp.COPIES_PER_SECOND", 0)
    problem = dataclasses.replace(fusable_chain(30), roots=[30, 60])
    extraction = extract("ilp", problem)
    assert extraction.details["status"] == "size limit"
    assert extraction.bound <= 2 * (2 + 4) + 30 == problem.cost(extraction.selection)


def test_ilp_without_highspy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    with pytest.raises(UnsupportedError, match=r"\[ilp\]"):
        extract("ilp", random_problem(0))


def test_the_registry_takes_names_classes_and_objects():
    mine = Tree()
    assert resolve_extractor(mine) is mine
    assert isinstance(resolve_extractor(Tree), Tree)
    with pytest.raises(ProgramError, match="Did you mean 'greedy'"):
        resolve_extractor("gredy")
    with pytest.raises(ProgramError, match=r"extract\(problem, seconds\)"):
        resolve_extractor(3)
