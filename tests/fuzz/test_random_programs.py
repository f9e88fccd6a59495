"""A slice of the fuzzer, and proof that it can fail."""

from dataclasses import replace
from unittest import mock

import pytest

from eqsat.egraph.rules import tensor_rule
from eqsat_codegen.native import shuffles, transfers
from eqsat_rules import fold
from fuzz.cases import Case, random_case
from fuzz.comparison import compare
from fuzz.shrinking import shrink
from fuzz.workers import Worker


@pytest.fixture(scope="module")
def worker():
    with Worker() as running:
        yield running


@pytest.mark.parametrize("first_seed", range(0, 120, 20))
def test_random_programs_agree_with_numpy(worker, first_seed):
    agreed = 0
    for seed in range(first_seed, first_seed + 20):
        outcome = worker.compare(case := random_case(seed, 16 if seed % 4 == 1 else 1))
        if outcome.failed:
            case, outcome = shrink(case, outcome, worker.compare)
            pytest.fail(f"seed {seed}: {outcome.status}\n{outcome.detail}\n{case}")
        agreed += outcome.status == "agreed"
    assert agreed >= 16


def test_a_seed_always_gives_the_same_case():
    assert random_case(5, 3) == random_case(5, 3) != random_case(6, 3)


def first_failure(compare_case, containing=""):
    for seed in range(1000):
        case = replace(random_case(seed), settings={})
        if containing in str(case) and (outcome := compare_case(case)).failed:
            return case, outcome
    pytest.fail("the fault was not found")


def test_a_wrong_rule_is_caught_and_shrunk(monkeypatch):
    @tensor_rule("sub", terminates=True)
    def drop_subtraction(node, graph):
        yield node.args[0] if node.args[0].type == node.type else node

    monkeypatch.setattr(fold, "RULES", (*fold.RULES, drop_subtraction))  # a built-in rule is trusted
    case, outcome = shrink(*first_failure(compare, " - "), compare)
    assert outcome.status == "wrong answer from the interpreter, as optimized"
    assert len(case.lines) <= 4
    assert eval(str(case), {"check": Case.parse}) == case
    monkeypatch.undo()
    assert compare(case).status == "agreed"


def test_a_tail_mask_that_is_a_lane_short_is_caught(monkeypatch):
    monkeypatch.setattr(transfers, "first_lanes", lambda active, lanes: shuffles.first_lanes(active - 1, lanes))
    assert first_failure(compare)[1].status == "wrong answer from fenced kernels"


def lengthen_tail_masks():
    def longer(active, lanes):
        return shuffles.first_lanes(min(active + 1, lanes), lanes)

    mock.patch.object(transfers, "first_lanes", longer).start()


def test_a_tail_mask_that_is_a_lane_long_is_caught_and_the_fuzzer_survives():
    with Worker(lengthen_tail_masks) as faulty:
        assert any(faulty.compare(random_case(seed)).status == "crash" for seed in range(100))
        assert faulty.compare(Case.parse("a0 = array('int32', (64,))\nv1 = -a0\nreturn v1")).status == "agreed"
