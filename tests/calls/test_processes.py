import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import eqsat
from calls.call_checks import assert_same, compilations, strict

X = np.arange(6.0) - 2


@eqsat.optimize(strict=True)
def decorated(x):
    return x * x + 1


def plain(x):
    return x * x - 1


def test_many_threads_share_one_function():
    fast, start = strict(plain), threading.Barrier(4)

    def work(seed):
        start.wait()
        for k in range(200):
            x = np.full(3 + (seed + k) % 3, seed + k, float)
            np.testing.assert_array_equal(fast(x), plain(x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert compilations(fast) == 3


def test_pickling():
    decorated(X)
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    copy = pickle.loads(pickle.dumps(eqsat.optimize(plain, X, rules=["pointwise"], strict=True)))
    assert_same(copy(X), plain(X))
    assert copy.strict and copy.options.rules == ("pointwise",)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_calls_and_compiles():
    decorated(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results = pool.map_async(decorated, [X, X[:4]]).get(timeout=60)
    assert_same(results, [X * X + 1, (X * X + 1)[:4]])


def compile_with_own_options(x):
    @eqsat.rule
    def double_negation(a):
        negated = -a
        return -negated, a

    fast = eqsat.optimize(
        lambda x: np.negative(-x) + 1, rules=["default", double_negation], cost=lambda n: n.flops, strict=True
    )
    with pytest.raises(ZeroDivisionError):
        eqsat.optimize(plain, x, cost=lambda node: 1 // 0)
    return fast(x), "double_negation" in fast.report.fired


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_another_threads_calls():
    big, done = np.ones(1 << 20), threading.Event()
    decorated(big)

    def keep_calling():
        while not done.is_set():
            decorated(big)

    with ThreadPoolExecutor(1) as threads:
        threads.submit(keep_calling)
        try:
            pool = multiprocessing.get_context("fork").Pool(1)
        finally:
            done.set()
    with pool:
        assert_same(pool.apply_async(decorated, [big]).get(timeout=60), big + 1)
        assert_same(pool.apply_async(compile_with_own_options, [X]).get(timeout=60), (X + 1, True))


SCRIPT = """
import pickle, sys, cloudpickle, eqsat

SCALE = 3

@eqsat.optimize(strict=True)
def f(x, *, shift=1):
    return x * SCALE + shift

assert pickle.loads(pickle.dumps(f)).__wrapped__.__code__ is f.__wrapped__.__code__
sys.stdout.buffer.write(cloudpickle.dumps(f))
"""


def test_a_function_of_a_script_travels_by_value():
    sent = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout
    assert_same(pickle.loads(sent)(X), X * 3 + 1)


def test_the_dask_example_on_a_local_cluster():
    pytest.importorskip("distributed")
    example = Path(__file__).parents[2] / "examples" / "dask_smoothing.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=300)
    assert "agree with NumPy" in done.stdout, done.stderr
