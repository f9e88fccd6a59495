"""`explain`, `why_not` and the pictures."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest
from egglog import i64, rewrite, var

import eqsat
from eqsat.egraph.language import Absent, Pointwise, Tensor

X = np.arange(1, 13, dtype=np.float32).reshape(3, 4)


def flops(node):
    return node.flops


@eqsat.rule
def twice_negated(x):
    return np.negative(-x), x


@eqsat.rule
def halving_as_division(x):
    return x * 0.5, x / 2


@eqsat.rule(fast_math=True)
def log_of_exp(x):
    return np.log(np.exp(x)), x


def is_vector(x):
    return x.ndim == 1


def model(x):
    y = np.negative(-x)
    return np.log(np.exp(y)) * 0.5 + np.sort(x, axis=0)


def optimized(*rules, **options):
    return eqsat.optimize(model, X, rules=["pointwise", "splat", "fuse", *rules], cost=flops, strict=True, **options)


def test_explain_shows_lines_calls_and_only_the_rules_that_matter():
    fast = optimized(twice_negated, halving_as_division)
    explanation = fast.explain()
    assert "halving_as_division" in fast.report.fired
    assert "twice_negated" in explanation.rules
    assert "halving_as_division" not in explanation.rules
    assert "y = np.negative(-x)" in explanation.before
    assert "np.negative(-x) -> x" in explanation
    assert "-" not in explanation.after.rpartition("\n    #")[2].partition("\n")[2]
    assert len(explanation.opaque_calls) == 1
    assert f"{__file__}:{model.__code__.co_firstlineno + 2}: np.sort" in explanation


def test_the_emitted_source_runs_its_opaque_calls():
    module = {}
    exec(optimized().emit("numpy"), module)
    np.testing.assert_allclose(module["main"](X), model(X), 1e-6)


def test_used_even_where_a_built_in_rule_does_the_same():
    fast = optimized("default", twice_negated)
    assert fast.why_not(twice_negated).reason == fast.why_not("twice_negated").reason == "used"


def test_no_match_gives_the_nearest_miss():
    near = eqsat.rule(lambda x: (np.log(np.abs(np.abs(x))), np.log(np.abs(x))))
    answer = optimized(near).why_not(near)
    assert answer.reason == "no match"
    assert "np.log(np.exp(" in answer.evidence
    assert "the pattern has `abs` where the program has `exp`" in answer.evidence
    far = eqsat.rule(lambda x: (np.cos(-x), np.cos(x)))
    assert optimized(far).why_not(far).evidence == "the program has no `cos`"
    other_literal = eqsat.rule(lambda x: (x * 0.25, x / 4))
    assert "a literal" in optimized(other_literal).why_not(other_literal).evidence


@pytest.mark.parametrize(("options", "words"), [({"when": is_vector}, "is_vector"), ({"dtypes": "i"}, "int32")])
def test_guard_failed_names_the_guard_and_the_types(options, words):
    rule = eqsat.rule(**options)(twice_negated.function)
    answer = optimized(rule).why_not(rule)
    assert answer.reason == "guard failed"
    assert words in answer.evidence
    assert "x = float32[3, 4]" in answer.evidence


def test_needs_fast_math():
    answer = optimized(log_of_exp).why_not(log_of_exp)
    assert answer.reason == "needs fast_math"
    assert answer.cost < answer.chosen_cost
    assert optimized(log_of_exp, fast_math=True).why_not(log_of_exp).reason == "used"


def test_budget():
    assert optimized(twice_negated, limits={"iterations": 0}).why_not(twice_negated).reason == "budget"


def test_not_listed():
    assert optimized().why_not(twice_negated).reason == "not listed"


@pytest.mark.parametrize("company", [(), ("default",)])
def test_costlier_gives_a_program_that_runs(company):
    answer = optimized(halving_as_division, *company).why_not(halving_as_division)
    assert answer.reason == "costlier"
    assert answer.cost > answer.chosen_cost
    assert "/ 2.0" in repr(answer.program)
    np.testing.assert_allclose(answer.program(X), model(X), 1e-6)


def test_the_costlier_program_takes_the_same_call():
    fast = eqsat.optimize(lambda x, *, shift: (x + X) * 0.5 + shift, rules=[halving_as_division], cost=flops)
    expected = fast(X, shift=1.5)
    np.testing.assert_array_equal(fast.why_not(halving_as_division).program(X, shift=1.5), expected)


def test_rules_inside_a_loop():
    jax = pytest.importorskip("jax")
    pytest.importorskip("iree.compiler")
    loop = jax.jit(lambda x: jax.lax.fori_loop(0, 3, lambda _, v: jax.numpy.negative(-v) * 0.5, x))
    fast = eqsat.optimize(loop, X, rules=[twice_negated, halving_as_division], cost=flops)
    assert fast.explain().rules == ["twice_negated"]
    answer = fast.why_not(halving_as_division)
    assert (answer.reason, answer.cost > answer.chosen_cost) == ("costlier", True)
    np.testing.assert_array_equal(answer.program(X), X / 8)


def test_plain_egglog_rules():
    x, spec, none = var("x", Tensor), var("spec", i64), Absent()

    def op(name, *args):
        return Pointwise(name, spec, *(*args, none, none)[:3])

    cancel, pad = rewrite(op("neg", op("neg", x))).to(x), rewrite(op("exp", x)).to(op("exp", op("max", x, x)))
    fast = optimized(cancel, pad)
    assert fast.why_not(cancel).reason == "used"
    answer = fast.why_not(pad)
    assert (answer.reason, "np.maximum" in repr(answer.program)) == ("costlier", True)
    small = eqsat.optimize(lambda x: np.negative(-x), X)
    assert eqsat.verify(cancel, on=[small]).ok
    wrong = rewrite(op("neg", x)).to(x)
    assert not eqsat.verify(wrong).ok
    for function in (model, small):  # the first has a call, so the rule is checked on random programs instead
        with pytest.raises(eqsat.UnsoundRuleError, match="the pattern gives"):
            eqsat.optimize(function, X, rules=[wrong])


def test_a_misspelt_name_is_an_error():
    with pytest.raises(eqsat.ProgramError, match="Did you mean 'fold_view'"):
        optimized().why_not("fold_veiw")


def test_pictures_stand_alone_mark_the_choice_and_keep_text_as_text(tmp_path):
    def marked_up(x):
        return np.tanh(x.T + 1)  # </pre><script>alert(1)</script>

    picture = eqsat.optimize(marked_up, X).picture()
    picture.save(tmp_path / "picture.svg")
    cells = ET.parse(tmp_path / "picture.svg").findall(".//{*}g[@class='cell marked']")
    assert {"tanh", "add", "kernel", "arg0"} <= {cell.find("{*}text").text for cell in cells}
    assert "&lt;script&gt;" in picture.html
    assert not any(word in picture.html for word in ("<script", "href", "src="))
    assert picture._repr_html_() in picture.html
    with pytest.raises(eqsat.ProgramError, match=r"\.html or \.svg"):
        picture.save(tmp_path / "picture.png")
