"""The numerical contract for sums and contractions, and for the arithmetic around them."""

import numpy as np
import pytest

import eqsat


def compiled(function, *args):
    return eqsat.optimize(function, strict=True)(*args)


def test_a_float32_sum_of_a_hundred_million_ones_is_exact():
    assert compiled(lambda x: x.sum(), np.broadcast_to(np.float32(1), (10**8,))) == 10**8
    assert compiled(lambda x: (x > 0).astype(np.float32).sum(), np.ones(10**8, np.uint8)) == 10**8


@pytest.mark.parametrize(
    ("shape", "axis"), [((3_000_017,), 0), ((400_009, 5), 0), ((5, 400_009), 1), ((70, 20_011, 3), 1), ((9001, 700), 0)]
)
def test_a_sum_is_about_as_accurate_as_a_pairwise_one(shape, axis):
    x = np.random.default_rng(0).random(shape, np.float32)
    exact = x.sum(axis, np.float64)
    assert np.abs(compiled(lambda x: x.sum(axis), x) / exact - 1).max() < 5 * np.finfo(np.float32).eps


@pytest.mark.parametrize(("rows", "depth", "columns"), [(3, 300_007, 2), (70, 20_011, 90), (300, 5003, 400)])
def test_a_long_contraction_stays_accurate(rows, depth, columns):
    rng = np.random.default_rng(0)
    a, b = rng.random((rows, depth), np.float32), rng.random((depth, columns), np.float32)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    assert np.abs(compiled(np.matmul, a, b) / exact - 1).max() < 12 * np.finfo(np.float32).eps


def test_float16_sums_in_float32_and_rounds_once():
    assert compiled(lambda x: x.sum(), np.ones(10_000, np.float16)) == 10_000


def test_the_same_call_gives_the_same_bits():
    x = np.random.default_rng(0).standard_normal((1500, 1100)).astype(np.float32)
    fast = eqsat.optimize(lambda x: (x.sum(), x.sum(0), x.T @ x[:, :40]), strict=True)
    assert len({b"".join(np.asarray(result).tobytes() for result in fast(x)) for _ in range(20)}) == 1


def test_fusion_neither_contracts_nor_turns_a_division_into_a_product():
    def arithmetic(a, b, c):
        return a * b + c, a / 255, np.sqrt(a * a + b * b) - c

    arrays = np.random.default_rng(0).standard_normal((3, 10_007)).astype(np.float32)
    for got, want in zip(compiled(arithmetic, *arrays), arithmetic(*arrays), strict=True):
        assert got.tobytes() == want.tobytes()
