"""A seeded sample of the differential tests, through the whole compiler."""

import itertools
import random
import warnings

import numpy as np
import pytest

import eqsat
from eqsat.frontends.numpy.conversion import leaves
from numpy_calls import CALLS, line_of, operands
from numpy_oracle import assert_same, copied

CASES = [
    (shape, dtype) for shape in [(19,), (5, 18), (2, 3, 4)] for dtype in ("?", "u1", "i4", "f2", "f4", "f8", "c16")
]


def check_compiled(call, args):
    """Whether NumPy accepts the call."""
    theirs, ours = copied(args), copied(args)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            expected = call(*theirs)
        except (TypeError, ValueError, IndexError):
            return False
        got = eqsat.optimize(call, strict=True)(*ours)
    for value, wanted in zip(leaves([got, ours]), leaves([expected, theirs]), strict=True):
        assert type(value) is type(wanted)
        if wanted is not None:
            assert_same(value, wanted, exact=False)
    return True


@pytest.mark.parametrize("call", random.Random(0).sample(CALLS, 24), ids=line_of)
def test_compiled_function_agrees_with_numpy(call):
    cases = random.Random(CALLS.index(call)).sample(CASES, len(CASES))
    assert any(check_compiled(call, operands(*case)) for case in cases)


def test_an_outer_einsum_gives_numpys_positive_zero():
    x, y = np.array([0.0, -1.0]), np.array([-2.0, 0.0])
    got = eqsat.optimize(lambda x, y: np.einsum("i,j->ij", x, y), strict=True)(x, y)
    assert got.tobytes() == np.einsum("i,j->ij", x, y).tobytes()


@pytest.mark.parametrize("subscripts", ["ij,jk,kl", "ij,jk,kl->", "ij,kl,kl->i"])
def test_an_einsum_of_three_gives_nan_where_numpys_infinities_cancel(subscripts):
    def product(a, b, c):
        return np.einsum(subscripts, a, b, c)

    a, b, c = np.array([[np.inf, 1.0]]), np.array([[2.0, -1.0], [1.0, 1.0]]), np.ones((2, 2))
    for args in ((a, b, c), (c, b.T, a.T)):
        with warnings.catch_warnings(action="ignore"):
            np.testing.assert_array_equal(eqsat.optimize(product)(*args), product(*args))
    assert np.isnan(product(a, b, c)).all()


@pytest.mark.parametrize("seed", range(6))
def test_multi_dot_multiplies_in_numpys_order(seed):
    """Signs and infinities tell the orders apart."""
    rng = np.random.default_rng(seed)
    extents = rng.integers(1, 4, 4 + seed % 3)
    fast = eqsat.optimize(lambda *chain: np.linalg.multi_dot(chain), strict=True)
    for _ in range(40):
        chain = [rng.choice([2.0, 2.0, 3.0, -1.0], shape) for shape in itertools.pairwise(extents)]
        chain[rng.integers(len(chain))][0, 0] = np.inf
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(fast(*chain), np.linalg.multi_dot(chain))


def test_a_copy_of_a_broadcast_is_not_taken_for_row_major():
    def written_through_a_reshape(x):
        copy = np.array(x)
        flat = copy.reshape(-1)
        copy += 1
        return flat

    x = np.broadcast_to(np.arange(3.0), (4, 3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", eqsat.FallbackWarning)
        np.testing.assert_array_equal(eqsat.optimize(written_through_a_reshape)(x), written_through_a_reshape(x))
