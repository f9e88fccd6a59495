"""Each algebra rule reaches its goals, makes only equal nodes, and keeps away from what it would get wrong."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import eqsat
from eqsat.egraph.saturation import saturate
from eqsat.ir import build
from eqsat.ir.nodes import Program
from eqsat.ir.types import NATIVE_DTYPES
from eqsat.limits import Limits
from eqsat.testing import assert_not_rewrites, assert_rewrites, assert_sound
from eqsat_rules import SETS, resolve
from eqsat_rules.algebra.examples import EXAMPLES
from eqsat_rules.authoring.comparison import Standard
from eqsat_rules.authoring.graph_check import unequal_nodes
from eqsat_rules.authoring.pattern_rule import PatternRule

COMPUTED = {rule.name: rule for rule in SETS["algebra"] if not isinstance(rule, PatternRule)}
del COMPUTED["known_branch"]  # NumPy cannot spell its example


def zeros(function, dtype, *shapes):
    return [np.zeros(shape, dtype) for shape in shapes or [(4, 4)] * function.__code__.co_argcount]


@pytest.mark.parametrize("name", COMPUTED)
def test_a_rule_reaches_the_goals_of_its_examples(name):
    is_twin = name.startswith("integer_")
    for start, goal, shapes, dtype in EXAMPLES[name.removeprefix("integer_")]:
        arguments = zeros(start, "int64" if is_twin else dtype, *shapes)
        assert_rewrites(start, goal, *arguments, rules=[name, "view_of_splat"], fast_math=COMPUTED[name].fast_math)


@pytest.mark.parametrize("name", COMPUTED)
def test_a_rule_is_sound_at_every_dtype(name):
    assert_sound(name)


@pytest.mark.parametrize(
    ("start", "goal"),
    [
        (lambda x: np.log(np.exp(x)), lambda x: x),
        (lambda x: np.exp(np.log(x)), lambda x: x),
        (lambda a, b: np.exp(a) * np.exp(b), lambda a, b: np.exp(a + b)),
        (lambda a, b: np.exp(a) / np.exp(b), lambda a, b: np.exp(a - b)),
        (lambda a, b: np.log(np.exp(a) / b), lambda a, b: a - np.log(b)),
        (lambda x: np.sqrt(x) ** 2, lambda x: x),
        (lambda x: np.sqrt(x**2), lambda x: abs(x)),
        (lambda x: x + 0, lambda x: x),
        (lambda x, y: x + y - y, lambda x, y: x),
        (lambda x: x * 3 * 5, lambda x: x * 15),
        (lambda x: x / 3, lambda x: x * (np.float32(1) / 3)),
        (lambda a, b, x: a @ x + b @ x, lambda a, b, x: (a + b) @ x),
        (lambda a, b: (a @ b).sum(0), lambda a, b: a.sum(0) @ b),
    ],
)
def test_an_identity_of_the_reals_needs_fast_math(start, goal):
    assert_rewrites(start, goal, *zeros(start, "float32"), fast_math=True)
    assert_not_rewrites(start, goal, *zeros(start, "float32"))


@pytest.mark.parametrize(
    ("dtype", "start", "goal"),
    [
        ("float32", lambda x: x * 0, lambda x: np.zeros_like(x)),
        ("float32", lambda x: x - x, lambda x: np.zeros_like(x)),
        ("float32", lambda x: x - -0.0, lambda x: x),
        ("float32", lambda x: 0 - x, lambda x: x),
        ("float32", lambda x: 1 / x, lambda x: x),
        ("float32", lambda x: x == x, lambda x: np.ones_like(x, bool)),
        ("float32", lambda x, y: ~(x < y), lambda x, y: x >= y),
        ("float32", lambda x: x / 2.0**-140, lambda x: x * np.inf),
        ("float32", lambda x: x.astype("float16").astype("float32"), lambda x: x),
        ("float32", lambda x: np.broadcast_to(x, (3, 4, 4)).sum(0), lambda x: x * 3),
        ("float32", lambda a, b: np.concatenate([a, b]).prod(0), lambda a, b: a.prod(0) * b.prod(0)),
        ("float32", lambda x: np.concatenate([x[:1], x[2:]]), lambda x: x[:3]),
        ("float32", lambda x: x.T.copy()[::-1], lambda x: x),
        ("float32", lambda a, b: (a @ b).T, lambda a, b: a.T @ b.T),
        ("float16", lambda a, b: np.concatenate([a, b]).sum(), lambda a, b: a.sum() + b.sum()),
        ("complex64", lambda x: x * 1, lambda x: x),
        ("int64", lambda x: x.astype("float64").astype("int64"), lambda x: x),
        ("int32", lambda x: x.astype("uint32").astype("int64"), lambda x: x.astype("int64")),
        ("int32", lambda x: x // -4, lambda x: x >> 2),
        ("int32", lambda x: x % 6, lambda x: x & 5),
    ],
)
def test_what_is_not_exact_is_not_reached(dtype, start, goal):
    assert_not_rewrites(start, goal, *zeros(start, dtype))


@pytest.mark.parametrize("source", NATIVE_DTYPES, ids=str)
def test_every_chain_of_two_casts(source):
    x = build.param(0, source, (64,))
    chains = tuple(build.cast(build.cast(x, a), b) for a, b in itertools.product(NATIVE_DTYPES, repeat=2))
    graph, _ = saturate(Program((x,), chains), resolve(["skip_lossless_cast"]), Limits())
    assert unequal_nodes(graph, Standard(), seed=0) is None


def test_a_huge_splat_folds_without_being_made():
    huge = build.splat(3, np.dtype("float32"), (1 << 20, 1 << 20))
    total = build.reduce("add", build.pointwise("mul", huge, huge), (0, 1))
    graph, _ = saturate(Program((), (total,)), [r for r in SETS["algebra"] if not r.fast_math], Limits())
    splats = [node.attr for node in graph.nodes if node.eclass == graph.roots[0] and node.op == "splat"]
    assert splats == [np.float32(9 * 2.0**40).tobytes()]


def test_a_rule_of_scalar_ops_explains_itself():
    fast = eqsat.optimize(lambda x: x / 4 + x / 3, np.ones(4096, np.float32), strict=True)
    assert fast.why_not("divide_by_power_of_two").reason == "used"
    assert fast.why_not("divide_by_invariant").reason == "needs fast_math"


def test_the_manual_lists_every_rule():
    page = (Path(__file__).parents[2] / "docs" / "algebra.md").read_text()
    assert [rule.name for rule in SETS["algebra"] if f"`{rule.name.removeprefix('integer_')}`" not in page] == []
