"""Corners where eqsat must follow what NumPy, egglog and HiGHS document."""

import concurrent.futures
import warnings

import egglog
import numpy as np
import pytest

import eqsat
from eqsat.egraph.language import Absent, Pointwise, Tensor

X = np.arange(9.0).reshape(3, 3)


def test_two_threads_can_solve_at_once():
    def cost(size):
        return eqsat.optimize(lambda x: np.exp(x[0]) * x, np.ones((size, 300)), extractor="ilp").report.cost

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert min(pool.map(cost, range(100, 106))) > 0


def test_an_operand_that_handles_ufuncs_gets_to():
    class Handler:
        def __array_ufunc__(self, ufunc, method, *inputs):
            return np.full(2, 7)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", eqsat.FallbackWarning)
        assert eqsat.optimize(lambda x: x == Handler())(X).tolist() == [7, 7]


def multiply_in_place(x):
    x @= np.ones(3)


@pytest.mark.parametrize(
    "function",
    [multiply_in_place, lambda x: np.sum(x, out=x.copy()), lambda x: np.add(x, 1, out=x * 1, where=x.astype(int))],
)
def test_what_numpy_rejects_is_rejected(function):
    for called in (function, eqsat.optimize(function, strict=True)):
        with pytest.raises((TypeError, ValueError)):
            called(X.copy())


def test_an_egglog_rule_cannot_remove_nodes():
    x, spec = egglog.var("x", Tensor), egglog.var("spec", egglog.i64)
    twice = Pointwise("neg", spec, Pointwise("neg", spec, x, Absent(), Absent()), Absent(), Absent())
    with pytest.raises(eqsat.UnsupportedError, match="may only add"):
        eqsat.optimize(lambda x: x + 1, X, rules=[egglog.rewrite(twice, subsume=True).to(x)], strict=True)
