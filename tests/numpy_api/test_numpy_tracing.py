"""What ends a trace, what is known while tracing, and what is called as it is."""

import math
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import eqsat
from eqsat import Limits, ProgramError
from eqsat.frontends.numpy import opaque, special_functions, stand_in
from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.trace import Trace, Traced, Untraceable
from eqsat.interpreter import interpret
from numpy_oracle import check, special, traced

X = np.array([[4.0, 1, 0], [1, 5, 2], [0, 2, 6]])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x if x[0, 0] > 0 else -x, "a condition"),
        (lambda x: x[: x.argmax()], "a slice bound"),
        (lambda x: x[x > 1], "selection by a mask"),
        (lambda x: np.unique(x), "np.unique"),
        (lambda x: np.linalg.eig(x), "np.linalg.eig"),
        (lambda x: np.histogram(x, "auto"), "np.histogram"),
        (lambda x: np.trim_zeros(x), "np.trim_zeros"),
        (lambda x: x.tobytes(), "tobytes"),
        (lambda x: np.average(x, returned=True), "returned"),
        (lambda x: np.median(x, overwrite_input=True), "overwrite_input"),
        (lambda x: x.astype(object), "object"),
        (lambda x: np.add(x, 1, out=X), "not traced"),
        (lambda x: np.errstate(all="raise"), "floating-point errors"),
        (lambda x: np.full(3, max(x[0, 0], 0)), "max()"),
        (lambda x: x.astype("f4") * max(x[0, 0], 0.5), "max()"),
    ],
)
def test_a_refusal_names_its_cause(function, cause):
    with pytest.raises(Untraceable) as refusal:
        traced(function, X)
    assert cause in refusal.value.reason
    assert refusal.value.origin.file.endswith(("test_numpy_tracing.py", "numpy_oracle.py"))
    assert not refusal.value.scalars


def test_a_refusal_names_the_scalars_that_would_settle_it():
    with pytest.raises(Untraceable) as refusal:
        traced(lambda x, a, b, c: x[: a + c], X, 1, 2.0, np.int64(1))
    assert refusal.value.scalars == {1, 3}


def test_a_long_trace_ends_at_the_limit():
    def endless(x):
        while True:
            x = x + 1

    with pytest.raises(Untraceable, match="limit of 500 ops"):
        traced(endless, X, limits=Limits(ops=500))


@pytest.mark.parametrize(
    "function",
    [lambda x, y: x + y, lambda x, y: x @ y, lambda x, y: np.vstack([x, y]), lambda x, y: x.__setitem__(..., y)],
)
def test_mismatched_shapes_are_both_printed_with_the_line(function):
    with pytest.raises(ProgramError) as error:
        traced(function, X, np.ones((2, 4)))
    for part in ("(3, 3)", "(2, 4)", f"{__file__}:{function.__code__.co_firstlineno}:"):
        assert part in str(error.value)


def test_each_node_has_the_line_that_made_it():
    def function(x):
        y = x.T + 1
        return np.mean(y, axis=0)

    first = function.__code__.co_firstlineno
    assert {node.origin.line - first for node in traced(function, X)[0].nodes[1:]} == {1, 2}


def test_values_that_depend_on_no_argument_are_python_values():
    def function(x):
        sizes = np.array(x.shape) + 1
        total = np.zeros(np.prod(sizes))
        for k, weight in zip(np.arange(3)[::-1], np.linspace(0, 1, 3)):
            if weight > 0.2 and sizes.sum() == 8:
                total[k : k + 3] += x[k] * {0: 2, 1: 3}[k]
        return total.reshape(sizes), np.unique(sizes), x[np.triu_indices(3, 1)]

    assert check(function, X)


def test_a_long_history_of_large_known_values_is_evaluated():
    def function(x):
        history = [np.arange(5000)]
        for _ in range(40):
            history.append(history[-1] + history[len(history) // 2] % 3)
            x = x * 2 if history[-1].sum() % 2 else x
        return x + int(history[3].max())

    assert check(function, X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (np.linalg.solve(x, x[0]), np.linalg.inv(x), np.linalg.cholesky(x), np.linalg.det(x)),
        lambda x: (np.linalg.eigh(x).eigenvalues, np.linalg.svd(x[:2], full_matrices=False), np.linalg.norm(x, 2)),
        lambda x: (np.fft.irfft2(np.fft.rfft2(x), x.shape), np.fft.fft(x, 5, axis=0), np.fft.fftfreq(3, 0.1)),
        lambda x: (np.sort(x, axis=None), x.argsort(0, kind="stable"), x[0].sort(), np.searchsorted(x[0], x)),
        lambda x: (np.median(x, 0), np.percentile(x, [10, 50]), np.interp(x, [0, 9], x[0, :2]), np.cov(x)),
        lambda x: (np.histogram(x, 4, weights=x), np.histogram(x, x.diagonal()), np.digitize(x, [1, 3])),
        lambda x: (np.pad(x, 1, "mean"), np.gradient(x[0], x.diagonal()), np.polyfit(x[0], x[1], 1)),
        lambda x: (scipy.special.gammaln(x + 1), scipy.special.jv(1, x[0, 0]), scipy.linalg.expm(x / 9)),
    ],
)
def test_pure_foreign_functions_are_called_between_regions(function):
    assert check(function, X)
    program = traced(function, X)[0]
    assert any(node.op == "call" for node in program.nodes)
    for copy, original in zip(interpret(pickle.loads(pickle.dumps(program)), X.copy()), interpret(program, X.copy())):
        np.testing.assert_array_equal(copy, original)


def test_a_call_whose_result_changes_shape_falls_back():
    fast = eqsat.optimize(lambda a, b: np.linalg.lstsq(a, b + 1)[1])
    assert fast(X[:, :2].copy(), X[0]).shape == (1,)
    with pytest.warns(eqsat.FallbackWarning, match="lstsq"):
        assert fast(np.ones((3, 2)), X[0]).shape == (0,)


def test_a_vectorized_function_of_math_is_compiled():
    erf = np.vectorize(math.erf)
    np.testing.assert_allclose(eqsat.optimize(lambda x: erf(x / 4), strict=True)(X), erf(X / 4), rtol=1e-15)
    assert stand_in(np.vectorize(print)) is None


def test_explain_lists_the_calls():
    assert "np.sort" in str(eqsat.optimize(lambda x: np.sort(x + 1), X, strict=True).explain())


def test_a_callee_is_named_with_its_static_arguments():
    program, _ = traced(lambda x: (np.sort(x, 0), np.sort(x, 1), np.sort(x, axis=0)), X)
    names = [node.attr.detail.name for node in program.nodes if node.op == "call"]
    assert names == ["np.sort(%0, 0)", "np.sort(%0, 1)", "np.sort(%0, axis=0)"]


def test_scipys_error_functions_are_compiled():
    def function(x):
        return scipy.special.erf(x), scipy.special.erfc(x), scipy.special.expit(x), scipy.special.ndtr(x)

    assert check(function, X / 4, exact=False)
    assert all(node.op != "call" for node in traced(function, X)[0].nodes)


@pytest.mark.parametrize("name", special_functions.NORMAL)
def test_the_normal_distribution_is_compiled(name):
    norm = pytest.importorskip("scipy.stats").norm

    def function(x, scale):
        return (special_functions.NORMAL[name] if isinstance(x, Traced) else getattr(norm, name))(x, 1, scale)

    assert all(check(function, x, scale, exact=False) for x in (X, special("f8")) for scale in (2.0, -1.0))


def test_max_of_a_numpy_and_a_python_scalar_compiles_where_its_type_cannot_matter():
    for x in (X, X * 0):
        assert check(lambda x: x / max(x.sum(), 1e-3), x.astype("f4"))
        assert check(lambda x: x * (2 / min(x.sum(), 0.5) + 1) if x.size else x, x + 1e-3)


def test_every_listed_function_exists():
    for table in (opaque.CALLED, opaque.STATIC_ONLY):
        for module, names in table.items():
            assert all(stand_in(getattr(pytest.importorskip(module), name)) for name in names.split())


@pytest.mark.parametrize("impure", [np.random.rand, np.save, print, np.frompyfunc(print, 1, 1), np.seterr, [], np.pi])
def test_what_is_not_known_to_be_pure_has_no_stand_in(impure):
    assert stand_in(impure) is None


def test_a_class_stand_in_serves_as_the_class():
    float32, ndarray = stand_in(np.float32), stand_in(np.ndarray)
    x = Trace().argument(X)
    assert np.dtype(float32) == np.dtype("f4") == float32
    assert np.dtype("f8") == stand_in(float) and np.ones(2).sum(dtype=stand_in(int)).dtype == "i8"
    assert isinstance(x, ndarray) and not isinstance(x, float32) and isinstance(np.float32(1), float32)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda n: n * n * n, [2**30]),
        (lambda a: a**0.5, [-1.0]),
        (lambda k: np.bincount(k, minlength=2), [np.arange(3)]),
    ],
)
def test_values_that_the_program_cannot_hold_are_reported(function, args):
    with pytest.raises(AssumptionError):
        interpret(traced(function, *args)[0], *args)
