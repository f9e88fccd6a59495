"""Every built-in rule is verified: a pattern over types and values, and any other rule on programs that it fires in."""

import collections

import pytest

import eqsat
from eqsat.egraph.rules import tensor_rule
from eqsat.egraph.saturation import saturate
from eqsat.ir import build
from eqsat.limits import Limits
from eqsat_rules import SETS
from eqsat_rules.authoring.comparison import Standard
from eqsat_rules.authoring.graph_check import unequal_nodes
from eqsat_rules.authoring.pattern_rule import PatternRule
from eqsat_rules.authoring.random_programs import random_program

RULES = {rule.name: rule for name in SETS for rule in SETS[name]}
PROGRAMS = 400


@pytest.mark.parametrize("name", [name for name, rule in RULES.items() if isinstance(rule, PatternRule)])
def test_patterns(name):
    verdict = eqsat.verify(RULES[name])
    assert verdict.ok, verdict


@pytest.mark.parametrize("fast_math", [False, True])
def test_the_other_rules_together_make_only_equal_nodes(fast_math):
    rules = [rule for rule in RULES.values() if fast_math or not rule.fast_math]
    if fast_math:  # the lowering of what these make is no different
        rules = [rule for rule in rules if not getattr(rule, "on_elements", False)]
    subjects = {rule.name for rule in rules if rule.fast_math == fast_math and not isinstance(rule, PatternRule)}
    checked = collections.Counter()
    for seed in range(PROGRAMS):
        graph, report = saturate(random_program(seed), rules, Limits(nodes=400))
        fired = subjects & report.fired.keys()
        if any(checked[name] < 20 for name in fired):
            checked.update(fired)
            assert (found := unequal_nodes(graph, Standard(fast_math), seed)) is None, f"{seed}, {fired}:\n{found}"
    with_examples = {rule.name for rule in SETS["algebra"]}
    assert subjects - checked.keys() - with_examples == set(), "no random program makes these rules fire"


def test_the_check_finds_a_wrong_rule():
    @tensor_rule("slice")
    def slice_from_the_start(node, graph):
        yield build.strided_slice(node.args[0], [0] * len(node.attr.sizes), [1] * len(node.attr.sizes), *node.attr[2:4])

    script = {}
    exec(str(eqsat.verify(slice_from_the_start).counterexample), script)
    assert script["pattern"].tobytes() != script["replacement"].tobytes()
