"""What a pattern matches, what happens on first use, and the errors for malformed rules."""

import numpy as np
import pytest

import eqsat
from eqsat import Axes, Axis, Const, Permutation, Shape
from eqsat.testing import assert_not_rewrites, assert_rewrites, assert_sound

RNG = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def integers(*shape):
    return RNG.integers(-9, 9, shape).astype(np.int32)


@eqsat.rule
def double_negation(x):
    return -(-x), x  # noqa: B002


@eqsat.rule
def doubling(x):
    return x * 2, x + x


@eqsat.rule
def times_zero(x):
    return x * 0, 0


@eqsat.rule
def factor(a, b, c):
    return a * b + a * c, a * (b + c)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 1, 3), (1, 2, 1, 2, 2)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.complex64])
def test_any_rank_and_dtype(shape, dtype):
    negated = lambda x: np.negative(np.negative(x * x))  # noqa: E731
    assert_rewrites(negated, lambda x: x * x, np.ones(shape, dtype), rules=[double_negation])


def test_either_order_of_commutative_operands():
    args = integers(3), integers(3), integers(3)
    assert_rewrites(lambda a, b, c: b * a + c * a, lambda a, b, c: a * (b + c), *args, rules=[factor])
    assert_not_rewrites(lambda a, b, c: b * a - c * a, lambda a, b, c: a * (b + c), *args, rules=[factor])


def test_through_broadcasts_and_the_replacement_stays_small():
    args = integers(4, 3), integers(3), integers(3)
    assert_rewrites(lambda a, b, c: a * b + a * c, lambda a, b, c: a * (b + c), *args, rules=[factor])


def test_through_implicit_casts():
    @eqsat.rule
    def subtraction(a, b):
        return np.sqrt(a) + -np.sqrt(b), np.sqrt(a) - np.sqrt(b)

    args = floats(3, dtype=np.float64), floats(3)
    assert_rewrites(
        lambda a, b: np.sqrt(a) + -np.sqrt(b), lambda a, b: np.sqrt(a) - np.sqrt(b), *args, rules=[subtraction]
    )


def test_a_literal_matches_its_splat_and_nothing_else():
    x = floats(2, 3)
    assert_rewrites(lambda x: np.full_like(x, 2) * x, lambda x: x + x, x, rules=[doubling])
    assert_not_rewrites(lambda x: x * 3, lambda x: x + x, x, rules=[doubling])
    minus_zero = eqsat.rule(lambda x: (x + -0.0, x))
    assert_rewrites(lambda x: x + -0.0, lambda x: x, x, rules=[minus_zero])
    assert_not_rewrites(lambda x: x + 0.0, lambda x: x, x, rules=[minus_zero])


def test_a_repeated_variable_is_one_tensor():
    cancel = eqsat.rule(lambda x: (x - x, 0))
    assert not eqsat.optimize(lambda a, b: a - b, integers(3), integers(3), rules=[cancel]).report.fired


def test_mean_matches_what_it_decomposes_into():
    @eqsat.rule(fast_math=True)
    def mean_of_negation(x, axis: Axis):
        return np.mean(-x, axis), -np.mean(x, axis)

    options = {"rules": [mean_of_negation], "fast_math": True}
    assert_rewrites(lambda x: (-x).sum(1) / 5, lambda x: -x.mean(1), floats(3, 5, 2), **options)
    assert_rewrites(lambda x: (-x).mean(2), lambda x: -x.mean(2), floats(3, 5, 2, dtype=np.float16), **options)
    assert_not_rewrites(lambda x: (-x).sum(1) / 3, lambda x: -x.mean(1), floats(3, 5, 2), **options)


def test_constants_axes_permutations_and_shapes_are_bound():
    @eqsat.rule
    def constants(x, c: Const, d: Const):
        return (x + c) + d, x + (c + d)

    @eqsat.rule
    def transposes(x, p: Permutation, q: Permutation):
        return x.transpose(p).transpose(q), x.transpose([p[k] for k in q])

    @eqsat.rule
    def maximum_of_sum(x, axes: Axes):
        return np.abs(np.abs(x).max(axes, keepdims=True)), np.abs(x).max(axes, keepdims=True)

    @eqsat.rule
    def negate_first(x, shape: Shape):
        return -x.reshape(shape), (-x).reshape(shape)

    x = integers(2, 3, 4)
    assert_rewrites(lambda x: 4 + (x + 3), lambda x: x + 7, x, rules=[constants])
    assert_rewrites(lambda x: x.mT.transpose(1, 2, 0), lambda x: x.transpose(2, 1, 0), x, rules=[transposes])
    peak = lambda x: abs(x).max((0, 2), keepdims=True)  # noqa: E731
    assert_rewrites(lambda x: abs(peak(x)), peak, floats(2, 3, 4), rules=[maximum_of_sum])
    assert_rewrites(lambda x: -x.reshape(6, 4), lambda x: (-x).reshape(6, 4), x, rules=[negate_first])


def test_both_ways():
    rule = eqsat.rule(both_ways=True)(doubling.function)
    assert_rewrites(lambda x: x + x, lambda x: x * 2, floats(3), rules=[rule])
    assert_rewrites(lambda x: x * 2, lambda x: x + x, floats(3), rules=[rule])
    assert_not_rewrites(lambda x: x + x, lambda x: x * 2, floats(3), rules=[doubling])


def test_mlir_with_its_explicit_broadcasts_and_symbolic_extents():
    pytest.importorskip("iree.compiler")
    text = """func.func @main(%x: tensor<2x3xf32>, %y: tensor<?xf32>) -> (tensor<2x3xf32>, tensor<?xf32>) {
      %c = stablehlo.constant dense<2.0> : tensor<f32>
      %two = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<f32>) -> tensor<2x3xf32>
      %r = stablehlo.multiply %two, %x : tensor<2x3xf32>
      %n = stablehlo.negate %y : tensor<?xf32>
      %m = stablehlo.negate %n : tensor<?xf32>
      return %r, %m : tensor<2x3xf32>, tensor<?xf32>
    }"""
    assert set(eqsat.optimize(text, rules=[doubling, double_negation]).report.fired) == {"doubling", "double_negation"}


def test_an_unsound_rule_raises_only_at_the_dtypes_where_it_is_wrong():
    assert eqsat.optimize(lambda x: x * 0, integers(3), rules=[times_zero]).report.fired == {"times_zero": 1}
    assert not eqsat.optimize(lambda x: x + 1, floats(3), rules=[times_zero]).report.fired
    for _ in range(2):
        with pytest.raises(eqsat.UnsoundRuleError, match=r"test_pattern_rules\.py:\d+: rule times_zero") as caught:
            eqsat.optimize(lambda x: x * 0, floats(1000, 1000), rules=["default", times_zero])
        assert np.size(caught.value.counterexample.inputs["x"]) <= 4


def test_a_rule_that_is_wrong_only_at_the_size_of_the_match_raises():
    first_hundred = eqsat.rule(lambda x: (x.max(), x[: 10**2].max()))
    assert eqsat.optimize(lambda x: x.max(), floats(50), rules=[first_hundred]).report.fired
    with pytest.raises(eqsat.UnsoundRuleError):
        eqsat.optimize(lambda x: x.max(), floats(5000), rules=[first_hundred])


def test_fast_math_rules_fire_only_when_asked_and_only_on_floats():
    rule = eqsat.rule(fast_math=True)(lambda x: (np.log(np.exp(x)), x))
    assert_sound(rule)
    f, goal = lambda x: np.log(np.exp(x)), lambda x: x
    assert_not_rewrites(f, goal, floats(3), rules=[rule])
    assert_rewrites(f, goal, floats(3), rules=[rule], fast_math=True)
    assert_not_rewrites(f, goal, floats(3, dtype=np.complex64), rules=[rule], fast_math=True)


def test_a_rule_may_share_its_name_with_a_built_in_one():
    def fold_view(x):
        return double_negation.function(x)

    x = floats(2, 3)
    fast = eqsat.optimize(lambda x: np.negative(-x.T) + 1, x, rules=["default", eqsat.rule(fold_view)])
    assert {"fold_view", "eqsat.fold_view"} <= fast.report.fired.keys()
    np.testing.assert_array_equal(fast(x), x.T + 1)


def test_an_endless_rule_stops_is_named_and_leaves_the_program_right():
    @eqsat.rule
    def endless(x):
        return np.abs(x), np.abs(np.where(x > 5, x, np.minimum(x, 5)))

    x = integers(5)
    fast = eqsat.optimize(lambda x: np.abs(x) * 3, x, rules=["default", endless], limits={"nodes": 400})
    assert fast.report.stop_reason != "saturated"
    assert fast.report.fastest_growing == "endless"
    assert "endless made the most nodes" in fast.explain()
    np.testing.assert_array_equal(fast(x), np.abs(x) * 3)


def test_the_helpers_fail_with_an_account():
    with pytest.raises(AssertionError, match=r"(?s)do not reach.*arg0 \* 3"):
        assert_rewrites(lambda x: x * 3, lambda x: x + x, floats(3), rules=[doubling])
    with pytest.raises(AssertionError, match="must not"):
        assert_not_rewrites(lambda x: x * 2, lambda x: x + x, floats(3), rules=[doubling])
    with pytest.raises(AssertionError, match="times_zero is unsound"):
        assert_sound(times_zero)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: (-x, y), "variable y is not bound"),
        (lambda x: (-x, y), "name 'y' is not defined"),  # noqa: F821
        (lambda x: (x, x + 0), "bare variable"),
        (lambda x: (np.sort(x), x), "np.sort"),
        (lambda x: (-x, np.sort(x)), "in the replacement, np.sort"),
        (lambda x: (-np.asarray(x), x), "use np.stack or .astype"),
        (lambda x: (np.unique(x), x), "np.unique"),
        (lambda x: (x.no_such_method(), x), "no_such_method"),
        (lambda x: (-x if x > 0 else x, x), "a condition"),
        (lambda x, axis: (x.sum(axis), x), "eqsat.Axis"),
        (lambda x: -x, "must return a pair"),
        (lambda x: (-x, "x"), "not str"),
        (lambda x: None, "returns None"),
        (lambda: (1, 1), "no tensor variable"),
        (lambda *xs: xs, "ordinary parameter"),
    ],
)
def test_a_malformed_rule_is_an_error_at_its_own_line(function, message):
    with pytest.raises(eqsat.ProgramError, match=message) as caught:
        eqsat.rule(function)
    assert str(caught.value).startswith(f"{__file__}:{function.__code__.co_firstlineno}: ")


@pytest.mark.parametrize("options", [{"when": lambda z: True}, {"when": 3}, {"dtypes": "floats"}, {"rtol": -1}])
def test_bad_options_are_errors(options):
    with pytest.raises(eqsat.ProgramError, match="rule doubling"):
        eqsat.rule(**options)(doubling.function)
