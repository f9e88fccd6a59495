import collections
import inspect
import itertools
import random
import warnings

import numpy as np
import pytest

import eqsat
from calls.call_checks import agrees, assert_same, strict
from eqsat.python_function import MAX_RECOMPILATIONS

X = np.arange(6.0) - 2
CALLS = 0


class Counter:
    instances = 0

    def __init__(self):
        self.count = 0
        Counter.instances += 1


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(k for k, line in enumerate(lines) if text in line)}:"


def three_calls(function, *args):
    """The results, and the one warning."""
    fast = eqsat.optimize(function)
    with pytest.warns(eqsat.FallbackWarning) as caught:
        results = [fast(*args) for _ in range(3)]
    assert len(caught) == 1
    assert fast.report.fallback in str(caught[0].message)
    return results, str(caught[0].message)


def test_a_branch_on_data_writes_once():
    def f(x):
        x += 1
        if x.sum() > 12:
            x *= -1
        return x.sum()

    ours, theirs = X.copy(), X.copy()
    results, message = three_calls(f, ours)
    assert results == [f(theirs) for _ in range(3)]
    assert_same(ours, theirs)
    assert line_of(f, "if x.sum()") in message and "np.where" in message
    with pytest.raises(eqsat.UnsupportedError, match=line_of(f, "if x.sum()")):
        strict(f)(ours)
    assert_same(ours, theirs)


VIEWS = [lambda a: np.asarray(a), lambda a: np.flip(a), lambda a: np.split(a, 2)[0]]


@pytest.mark.parametrize("view", VIEWS)
def test_a_write_through_a_view_of_a_plain_array(view):
    def f(x):
        plain = np.sqrt(4.0) + [1, 2]
        view(plain)[0] = x[0]
        return x.sum() + plain

    results, message = three_calls(f, X)
    assert_same(results[-1], f(X))
    assert "np.array" in message


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_follows_a_plain_array(view):
    def f(x):
        plain = np.sqrt(4.0) + [1, 2]
        seen, kept = view(plain), np.array(plain)
        plain[0] = 5
        during = x[1] * seen
        plain[0] = 3
        return during, x[1] * seen, kept

    assert_same(strict(f)(X), f(X))


def test_a_scalar_type_gives_an_array_of_its_own_dtype_back():
    def f(x):
        np.float64(x)[0] = 7
        np.float32(x)[1] = 8
        return x + 1

    assert_same(strict(f)(X.copy()), f(X.copy()))


def test_each_side_effect_happens_once(capsys):
    log, seen, counter, total = [], {}, Counter(), 0

    def appends(x):
        log.append(1)  # here

    def stores(x):
        seen[len(seen)] = 1  # here

    def sets_attribute(x):
        counter.count += 1  # here

    def sets_nonlocal(x):
        nonlocal total
        total += 1  # here

    def sets_global(x):
        global CALLS
        CALLS += 1  # here

    def prints(x):
        print("once")  # here

    def tags_itself(x):  # here
        tags_itself.calls = getattr(tags_itself, "calls", 0) + 1

    def goes_around(x):  # here
        list.append(log, 2)

    def hides_it(x):
        try:  # noqa: SIM105
            log.append(3)  # here
        except:  # noqa: E722
            pass

    calls = CALLS
    effects = appends, stores, sets_attribute, sets_nonlocal, sets_global, prints, tags_itself, goes_around, hides_it
    for function in effects:
        assert line_of(function, "# here") in three_calls(function, X)[1]
    assert log == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert (len(seen), counter.count, total, CALLS - calls, tags_itself.calls) == (3, 3, 3, 3, 3)
    assert capsys.readouterr().out == "once\n" * 3


def test_a_constructor_runs_once():
    before = Counter.instances
    three_calls(lambda x: x + Counter().count, X)
    assert Counter.instances == before + 3


def test_an_iterator_is_not_used_up():
    numbers = iter(range(10))
    results, _ = three_calls(lambda x: x + next(numbers), X)
    assert_same(results, [X, X + 1, X + 2])


@pytest.mark.parametrize(
    "make",
    [
        lambda: (np.random.seed(0), lambda x: x + np.random.rand(6))[1],
        lambda: (random.seed(0), lambda x: x + random.random())[1],
        lambda: (lambda rng: lambda x: x + rng.normal(size=6))(np.random.default_rng(0)),
        lambda: (lambda draw: lambda x: x + draw(size=6))(np.random.default_rng(0).normal),
    ],
)
def test_random_numbers_are_drawn_afresh(make):
    results, message = three_calls(make(), X)
    plain = make()
    assert_same(results, [plain(X) for _ in range(3)])
    assert "random" in message


def test_a_warning_in_the_function_is_given_once_for_each_call():
    def f(x):
        warnings.warn("mine", RuntimeWarning, stacklevel=1)
        return x + 1

    fast = eqsat.optimize(f)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fast(X), fast(X)
    assert [warning.category for warning in caught] == [eqsat.FallbackWarning, RuntimeWarning, RuntimeWarning]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_keep_their_meaning():
    fast = eqsat.optimize(lambda x: (x * x).sum(axis=0))
    square = np.arange(4.0).reshape(2, 2)
    agrees(fast, square)
    with pytest.warns(eqsat.FallbackWarning, match="matrix"):
        agrees(fast, np.matrix(square))
    agrees(fast, np.ma.masked_equal(square, 3))
    agrees(fast, square)
    assert fast.report.fallback is None


def test_a_trace_past_the_limit():
    def f(x, steps):
        for _ in range(steps):
            x = x + 1
        return x

    fast = eqsat.optimize(f, limits={"ops": 50})
    with pytest.warns(eqsat.FallbackWarning, match="limit of 50"):
        agrees(fast, X, 1000)
    agrees(fast, X, 2)
    assert fast.report.fallback is None
    with pytest.raises(eqsat.LimitError):
        eqsat.optimize(f, X, 1000, limits={"ops": 50}, strict=True)


def test_a_value_that_never_repeats_stops_compiling():
    fast = eqsat.optimize(lambda x, name: (x, name))
    with pytest.warns(eqsat.FallbackWarning, match="changes from call to call"):
        for k in range(100):
            assert fast(X, str(k))[1] == str(k)
    assert len(fast.specialisations) == MAX_RECOMPILATIONS + 2


@pytest.mark.parametrize("is_strict", [False, True])
def test_a_call_that_fails_changes_nothing(is_strict):
    def mismatched(a, b):
        a += 1
        return a + b

    def out_of_bounds(a, positions):
        a += 1
        return a[positions]

    def raises(a):
        a += 1
        raise KeyError("mine")

    a = X.copy()
    with pytest.raises(eqsat.ProgramError, match=r"\(6,\).*\(4,\)"):
        eqsat.optimize(mismatched, strict=is_strict)(a, X[:4])
    with pytest.raises(IndexError):
        eqsat.optimize(out_of_bounds, strict=is_strict)(a, np.array([1, 6]))
    with pytest.raises(KeyError, match="mine"):
        eqsat.optimize(raises, strict=is_strict)(a)
    with pytest.raises(TypeError, match="missing 1 required"):
        eqsat.optimize(mismatched, a, strict=is_strict)
    assert_same(a, X)


def test_the_function_catches_an_error_that_depends_on_the_data():
    @strict
    def solve(a, b):
        b += 1
        try:
            return np.linalg.solve(a, b)
        except np.linalg.LinAlgError:
            return -b

    agrees(solve, np.eye(2), np.ones(2))
    agrees(solve, np.zeros((2, 2)), np.ones(2))


def test_a_result_that_cannot_be_rebuilt():
    results, _ = three_calls(lambda x: lambda: x + 1, X)
    assert_same(results[0](), X + 1)


def test_examples_are_never_run():
    log = []
    with pytest.warns(eqsat.FallbackWarning):
        fast = eqsat.optimize(lambda x: log.append(x), X)
    assert log == []
    with pytest.raises(eqsat.UnsupportedError, match="runs in NumPy"):
        fast.emit("numpy")


def test_a_bound_method_with_state_runs_once():
    ticket, tally = itertools.count().__next__, collections.Counter()
    count = tally.update
    assert_same(three_calls(lambda x: x + ticket(), X)[0], [X, X + 1, X + 2])
    three_calls(lambda x: count("a"), X)
    assert tally == {"a": 3}


def test_tests_that_a_stand_in_would_answer_wrongly():
    def matches(x, n):
        match n:
            case int():
                return x + n
        return x

    fast = strict(matches)
    for n in (1, 2, 3):
        agrees(fast, X, n)
    assert three_calls(lambda x: x.dtype.type is np.float64, X)[0] == [True] * 3


def test_an_index_is_checked_on_each_call():
    fast = strict(lambda x, positions: x[positions] * 2)
    agrees(fast, X, np.array([5, -6]))
    with pytest.raises(IndexError, match="6"):
        fast(X, np.array([0, 6]))
    agrees(fast, X, np.array([1, 2]))
