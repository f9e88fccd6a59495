"""With all the default rules, the search finds the cheap forms, the answers are NumPy's, and the graph stays small."""

import functools
import itertools
import operator
import random

import numpy as np
import pytest

import eqsat
from eqsat import pipeline
from eqsat.ir.elements import Apply
from eqsat.ir.unfuse import unfuse_program
from eqsat_rules.algebra.networks import flops


def arrays(*shapes, dtype="float64"):
    rng = np.random.default_rng(0)
    return [(rng.standard_normal(shape) * (1 if dtype == "float64" else 1e6)).astype(dtype) for shape in shapes]


def work(fast):
    """The flops of the chosen program, with each fused op at the size of its loop."""
    nodes = unfuse_program(fast.current().chosen).nodes
    return sum(flops(node) for node in nodes if node.op in ("pointwise", "reduce", "dot"))


def chain(*matrices):
    return functools.reduce(operator.matmul, matrices)


def textbook_flops(extents):
    @functools.cache
    def least(i, j):
        splits = (least(i, k) + least(k, j) + 2 * extents[i] * extents[k] * extents[j] for k in range(i + 1, j))
        return min(splits, default=0)

    return least(0, len(extents) - 1)


N = 256
SQUARE = (N, N)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda w, a, b, x: (w + a @ b) @ x, [SQUARE, (N, 16), (16, N), (N,)]),
        (lambda w, a, b, x: x @ (w + 0.5 * (a @ b)).T, [SQUARE, (N, 16), (16, N), (2, N)]),
        (lambda w, a, b, x: (w - a @ b / 3) @ x, [SQUARE, (N, 16), (16, N), (N,)]),
        (lambda a, b: (a @ b).sum(), [SQUARE] * 2),
        (lambda a, b: (a @ b).mean(1), [SQUARE] * 2),
        (lambda a, b, v: (a @ b / 7) @ v, [SQUARE, SQUARE, (N,)]),
        (lambda a, b, v: -(a @ b) @ v, [SQUARE, SQUARE, (N,)]),
        (lambda a, d, b, v: (a * d) @ b.T @ v, [SQUARE, (N,), SQUARE, (N, 1)]),
        (lambda a, b, c, v: np.einsum("ij,jk,kl,l->i", a, b, c, v), [(40, 40)] * 3 + [(40,)]),
        (lambda q, k, v: q @ k.mT @ v, [(2, N, 2)] * 3),
        (chain, [(64, 64)] * 14 + [(64,)]),
    ],
)
def test_fast_math_removes_a_factor_of_n(function, shapes):
    arguments = arrays(*shapes)
    fast, expected = eqsat.optimize(function, *arguments, fast_math=True, strict=True), function(*arguments)
    np.testing.assert_allclose(fast(*arguments), expected, atol=1e-10 * np.abs(expected).max())
    assert work(fast) < 6 * sum(x.size for x in arguments)
    assert fast.report.stop_reason == "saturated"


@pytest.mark.parametrize("seed", range(6))
def test_a_chain_of_eight_is_near_the_textbook_order(seed):
    extents = random.Random(seed).choices((16, 64, 128, 384, 512), k=9)
    arguments = arrays(*itertools.pairwise(extents))
    fast, expected = eqsat.optimize(chain, *arguments, fast_math=True, strict=True), chain(*arguments)
    np.testing.assert_allclose(fast(*arguments), expected, atol=1e-10 * np.abs(expected).max())
    assert work(fast) <= 1.15 * textbook_flops(extents)


def test_integers_are_reordered_by_default_and_wrap_alike():
    arguments = arrays((64, 64), (64, 64), (64,), dtype="int32")
    fast = eqsat.optimize(chain, *arguments, strict=True)
    np.testing.assert_array_equal(fast(*arguments), chain(*arguments))
    assert work(fast) == 4 * 64 * 64


def test_a_function_of_a_broadcast_runs_at_the_small_shape():
    def scaled(x, scale):
        return x * np.exp(np.broadcast_to(scale, x.shape).astype(np.float32) + 1)

    x, scale = arrays((512, 512), (512,))
    fast = eqsat.optimize(scaled, x, scale, strict=True)
    np.testing.assert_allclose(fast(x, scale), scaled(x, scale), rtol=1e-6)
    kernels = [node for node in fast.current().chosen.nodes if node.op == "generic"]
    assert [k.shape for k in kernels if any(type(s) is Apply and s.op == "exp" for s in k.attr)] == [(512,)]


def test_a_result_that_simplifies_to_an_argument_is_a_copy():
    (x,) = arrays((8,))
    result = eqsat.optimize(lambda x: x * 1, x, strict=True)(x)
    assert result.tobytes() == x.tobytes() and not np.shares_memory(result, x)


def counting(x, w):
    for _ in range(100):
        x = (x + 1) * 1
    return x


def constant_chain(x, w):
    c = np.ones_like(x)
    for _ in range(100):
        c = c * 3 + 1
    return x + c


def residual_layers(x, w):
    for _ in range(30):
        x = x + np.maximum(x @ w.T, 0) @ w * 2
    return x


@pytest.mark.parametrize(("dtype", "fast_math"), [("int32", False), ("float32", True)])
@pytest.mark.parametrize("function", [counting, constant_chain, residual_layers])
def test_long_programs_saturate_in_a_few_iterations(function, dtype, fast_math):
    arguments = arrays((8, 8), (8, 8), dtype=dtype)
    source = eqsat.optimize(function, *arguments, rules=(), strict=True).current().source
    options = eqsat.optimize(function, rules=["algebra"], fast_math=fast_math).options
    report = pipeline.saturate(source, options).report
    assert report.stop_reason == "saturated" and len(report.growth) <= 6
    assert report.growth[-1] <= 4 * report.growth[0]


def test_a_product_with_joined_weights():
    def joined(x, a, b):
        return x @ np.hstack([a, b])

    arguments = [x.astype(np.float32) for x in arrays((128, 512), (512, 512), (512, 512))]
    np.testing.assert_allclose(eqsat.optimize(joined, strict=True)(*arguments), joined(*arguments), atol=1e-3)
