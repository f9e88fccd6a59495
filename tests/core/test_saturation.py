"""What the e-graph and the search make of a program, and that they stop safely."""

import numpy as np
import pytest

import eqsat

RNG = np.random.default_rng(0)


def whole_numbers(*shape):
    return RNG.integers(-3, 4, shape).astype(np.float32)


def checked(function, *args, **options):
    fast = eqsat.optimize(function, *args, strict=True, **options)
    np.testing.assert_allclose(fast(*args), function(*args), rtol=1e-5, atol=1e-6)
    return fast


def mixed(x, w):
    joined = np.concatenate([x.T[1:] * 2, np.full((1, len(x)), 3, np.float32)])
    return np.maximum(joined.T @ w, 0).sum(axis=1)[::-1] + 1


@pytest.mark.parametrize("rules", [[], ["pointwise"], ["fold"], ["splat"], ["slice"], ["batch"], ["fuse"], ["algebra"]])
def test_any_list_of_rules_is_right_and_the_default_needs_the_fewest_kernels(rules):
    args = whole_numbers(40, 30), whole_numbers(30, 20)
    best, some = checked(mixed, *args).report, checked(mixed, *args, rules=rules).report
    assert best.kernels < some.kernels
    assert best.cost < some.cost <= some.input_cost * (1 + 1e-9)


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        *(({"iterations": n}, "iteration limit") for n in (0, 1, 2, 4)),
        *(({"nodes": n}, "node limit") for n in (0, 30, 50)),
        ({"seconds": 0}, "time limit"),
    ],
)
def test_a_run_that_stops_early_is_still_right(limits, reason):
    fast = checked(mixed, whole_numbers(40, 30), whole_numbers(30, 20), limits=eqsat.Limits(**limits))
    assert fast.report.stop_reason == reason


def test_a_chain_of_views_and_arithmetic_is_one_kernel():
    def chain(x, v):
        y = np.transpose(x, (1, 2, 0))[1:, ::2] + v
        return (y * y + np.ones_like(y)).reshape(-1, 8).T

    assert checked(chain, whole_numbers(8, 6, 10), whole_numbers(8)).report.kernels == 1


def test_a_costly_value_that_is_read_many_times_is_computed_once():
    assert checked(lambda v, m: np.exp(v) * m, whole_numbers(300), whole_numbers(2000, 300)).report.kernels == 2


def test_only_the_part_of_a_product_that_is_read_is_computed():
    x, w = whole_numbers(200, 200), whole_numbers(200, 200)
    for function in (lambda x, w: (x @ w)[-1], lambda x, w: np.trace(x @ w), lambda x, w: (x @ w @ w)[3]):
        report = checked(function, x, w, cost="flops").report
        assert report.cost < report.input_cost / 50


def test_the_graph_of_a_stencil_grows_in_step_with_its_program():
    def nodes(steps):
        def smooth(u):
            for _ in range(steps):
                u = (u[2:] + u[:-2]) * 0.25 + u[1:-1] * 0.5
            return u

        return checked(smooth, whole_numbers(200, 9)).report.growth[-1]

    assert nodes(40) < 2.5 * nodes(20)


def test_the_steps_of_a_loop_over_rows_share_one_kernel_and_copy_nothing():
    def recurrence(a, b):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * 0.5 + b[i]

    a, b = whole_numbers(30, 100), whole_numbers(30, 100)
    expected = a.copy()
    recurrence(expected, b)
    fast = eqsat.optimize(recurrence, strict=True)
    fast(a, b)
    np.testing.assert_array_equal(a, expected)
    assert fast.report.kernels == 29 and fast.emit("llvm").count("; ModuleID") == 1


def test_a_border_column_does_not_unroll_its_whole_row():
    fast = checked(lambda u: np.concatenate([u[:, :1], u * 2], axis=1), whole_numbers(50, 3000))
    assert len(fast.emit("llvm").splitlines()) < 300


def test_a_sum_of_one_term_that_equals_its_operand_saturates():
    fast = checked(lambda x: np.ones((1, 1), np.float32) @ x[1].reshape(1, 1), whole_numbers(2))
    assert fast.report.stop_reason == "saturated"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1),
        lambda x: np.exp(x - x.max(1, keepdims=True)) / np.exp(x - x.max(1, keepdims=True)).sum(1, keepdims=True),
    ],
)
def test_kernels_that_go_row_by_row_run_as_one_group(function):
    fast = checked(function, whole_numbers(2000, 700))
    assert fast.report.kernels > 1 and fast.emit("llvm").count("; ModuleID") == 1
