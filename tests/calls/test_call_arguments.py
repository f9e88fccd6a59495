import collections
import dataclasses
import functools
import gc
import inspect
import types
import typing
import weakref

import numpy as np
import pytest

import eqsat
from calls.call_checks import agrees, assert_same, compilations, python_frames, strict
from eqsat.optimized import MAX_SPECIALISATIONS

X = np.arange(12.0).reshape(3, 4) - 5


def test_keywords_and_defaults():
    @strict
    def f(x, scale=2.0, *rest, shift=X, **more):
        return x * scale + shift + sum(rest) + sum(more.values())

    agrees(f, X)
    agrees(f, x=X, scale=3.0)
    agrees(f, X, 1.5, X, X, shift=1, self=X, args=2.0)


@dataclasses.dataclass(frozen=True)
class State:
    position: np.ndarray
    speed: float = 1.0
    tags: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass(slots=True)
class Slotted:
    a: np.ndarray
    b: np.ndarray

    def __post_init__(self):
        self.b = self.b * 2


class Pair(typing.NamedTuple):
    first: np.ndarray
    second: np.ndarray

    def total(self):
        return self.first + self.second


def test_structures_go_in_and_come_out():
    @strict
    def f(state, pair, tree, slotted, options):
        moved = dataclasses.replace(state, position=state.position + state.speed)
        leaves = {name: [2 * leaf for leaf in group] for name, group in tree.items()}
        made = types.SimpleNamespace(x=options.x + 1)
        return moved, pair._replace(first=pair.total()), leaves, Slotted(slotted.b, slotted.a), made, None, "text", 3

    for k in (1.0, 2.0):
        tree = collections.OrderedDict(a=[X * k], b=(X, k))
        agrees(f, State(X * k, k), Pair(X, X * k), tree, Slotted(X, X + k), types.SimpleNamespace(x=X * k))
    assert compilations(f) == 1


def test_a_changed_structure_compiles_again():
    f = strict(lambda tree: [value * 2 for value in (tree.values() if isinstance(tree, dict) else tree)])
    for tree in ({"a": X, "b": -X}, {"b": -X, "a": X}, {"a": X}, [X, -X], [X, -X, X + 1], (X,)):
        agrees(f, tree)


def unaligned(array):
    result = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), 1)
    result[...] = array
    return result


def record_field(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", "u1")])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x.copy()[::-1, ::-1],
    "unaligned": unaligned,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "field": record_field,
    "rank 0": lambda x: np.array(x[0, 0]),
    "empty": lambda x: x[:0].copy(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written(layout):
    def f(x, out):
        out += x * 2
        return x - 1, out

    fast = eqsat.optimize(f, X, X.copy(), strict=True)
    make = LAYOUTS[layout]
    ours, theirs = make(X + 1), make(X + 1)
    got, want = fast(make(X), ours), f(make(X), theirs)
    assert_same(got, want)
    assert got[1] is ours


def test_a_read_only_array_is_read_but_not_written():
    frozen = np.broadcast_to(X[0], X.shape)
    agrees(strict(lambda x: x + 1), frozen)

    @strict
    def clear(x):
        x[0] = 0

    clear(X.copy())
    frozen = X.copy()
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        clear(frozen)
    tail = strict(lambda x: x[1:])
    assert [tail(x).flags.writeable for x in (frozen, X, frozen)] == [False, True, False]


def test_a_memory_map_is_an_ordinary_array(tmp_path):
    mapped = np.memmap(tmp_path / "values", X.dtype, "w+", shape=X.shape)

    @strict
    def f(out, x):
        out += x
        return out * 2

    assert_same([f(mapped, X), f(mapped, X), np.array(mapped)], [2 * X, 4 * X, 2 * X])


@pytest.mark.parametrize("second", [lambda x: x[:6], lambda x: x[1:7], lambda x: x[5::-1], lambda x: x[6:]])
def test_arguments_that_overlap_one_that_is_written(second):
    def f(a, b):
        a += 1
        return a * b

    fast = eqsat.optimize(f, np.ones(6), np.ones(6), strict=True)
    ours, theirs = np.arange(12.0), np.arange(12.0)
    assert_same(fast(ours[:6], second(ours)), f(theirs[:6], second(theirs)))
    assert_same(ours, theirs)


def test_the_same_array_twice():
    @strict
    def f(a, b):
        a += 1
        return a * b

    @strict
    def is_self_distance(a, b):
        return a - b + (a is b)

    for function in (f, is_self_distance):
        for pair in ((X, -X), (X, X), (X, -X), (X, X)):
            agrees(function, *pair)


def test_results_keep_their_identity():
    @strict
    def f(x, y):
        x *= 2
        z = x + y
        return x, x[1:, ::-2], y, y.T, z, z, z[0]

    x, y = X.copy(), X.copy()
    results = f(x, y)
    assert_same(results, f.__wrapped__(X.copy(), X.copy()))
    assert results[0] is x and results[2] is y and results[4] is results[5]
    assert np.shares_memory(results[1], x) and np.shares_memory(results[3], y)
    assert np.shares_memory(results[6], results[4])
    assert len(f.current().source.results) == 7


def test_a_new_float_compiles_nothing():
    f = strict(lambda x, rate, other: x.astype(np.float32) * rate + other)
    for rate in (0.1, 0.2, -0.0, float("inf")):
        agrees(f, X + 0.5, rate, np.float32(min(rate, 1)))
    assert compilations(f) == 1


def test_a_counter_compiles_twice_and_a_size_each_time():
    counted, sized = strict(lambda x, step: x * 0.9**step + step), strict(lambda x, n: x[:n] * 2)
    for k in (1, 2, 3, 1, 2):
        agrees(counted, X, k)
        agrees(sized, X, k)
    assert (compilations(counted), compilations(sized)) == (2, 3)


def test_a_float_that_decides_a_branch_specialises():
    f = strict(lambda x, t, rate: x * rate if t > 0 else x - rate)
    for t, rate in ((1.0, 1.0), (-1.0, 2.0), (1.0, 3.0)):
        agrees(f, X, t, rate)
    assert compilations(f) == 2


def test_values_that_are_equal_but_not_alike():
    f = strict(lambda x, k: 1 / (x * k))
    with np.errstate(all="ignore"):
        for k in (1, True, 1.0, 0.0, -0.0, np.int8(1), np.float32(1), 1 + 0j, np.True_):
            agrees(f, np.array([1, 3], np.int8), k)


def test_type_tests_see_the_real_types():
    def describe(x, rate, items, state):
        return (
            [isinstance(x, np.ndarray), type(x) is np.ndarray, isinstance(x, (list, np.ndarray)), callable(x)],
            [isinstance(rate, int | float), type(rate) is float, hasattr(rate, "shape"), np.isscalar(rate)],
            [type(items) is list, isinstance(items, list), type(items)(range(2)), type(x).__name__],
            [type(state) is State, isinstance(state, State), isinstance(State(x), State), type(state).__name__],
            [isinstance(x.sum(), np.floating), isinstance(x.sum(), np.ndarray), getattr(rate, "ndim", None)],
        )

    agrees(strict(describe), X, 0.5, [X], State(X))


class Layer:
    def __init__(self, weight):
        self.weight = weight

    @eqsat.optimize(strict=True)
    def __call__(self, x):
        """Scale."""
        return self.activate(x * self.weight)

    def activate(self, x):
        return np.maximum(x, 0)

    @eqsat.optimize(strict=True)
    @staticmethod
    def double(x):
        return 2 * x

    @classmethod
    @eqsat.optimize(strict=True)
    def make(cls, x):
        return cls(x + 1)


def test_methods():
    for weight in (X + 1, -X):
        layer = Layer(weight)
        assert_same(layer(X), np.maximum(X * weight, 0))
        assert_same(layer.double(X), 2 * X)
        assert_same(strict(layer.activate)(X), np.maximum(X, 0))
        assert_same(strict(layer)(X), np.maximum(X * weight, 0))
    assert compilations(Layer.__call__) == 1
    assert type(Layer.make(X)) is Layer


def test_functions_as_arguments():
    f = strict(lambda g, x: g(x) + 1)
    for k in (2.0, 3.0):
        agrees(f, lambda x, k=k: x * k, X)
    assert compilations(f) == 1
    for g in (np.sin, np.cos, functools.partial(np.maximum, 0.5), strict(lambda x: -x), np.add.reduce):
        assert_same(f(g, X), g(X) + 1)


def test_it_looks_like_the_function():
    fast = Layer.__call__
    assert (fast.__name__, fast.__doc__, fast.__wrapped__.__name__) == ("__call__", "Scale.", "__call__")
    assert list(inspect.signature(fast).parameters) == ["self", "x"]


def test_no_argument_is_kept_alive():
    fast = strict(lambda layer, x: layer.activate(x) + layer.weight)
    layer, x = Layer(X.copy()), X.copy()
    fast(layer, x)
    references = [weakref.ref(value) for value in (layer, layer.weight, x)]
    del layer, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_the_cache_of_specialisations_is_bounded():
    f = strict(lambda x, n: (x, n, range(n)))
    for n in range(MAX_SPECIALISATIONS + 5):
        assert f(X, n)[2] == range(n)
    assert compilations(f) == MAX_SPECIALISATIONS


def test_a_repeated_call_runs_no_python():
    def helper(x):
        return np.tanh(x) * X

    @strict
    def f(x, rate, steps, tree, state, layer):
        return [layer.activate(helper(x)) * rate + steps, tree["a"][0].sum()], state.position * layer.weight, None

    def arguments():
        return X.copy(), 0.5, 3, {"a": [X.copy()]}, State(X.copy()), Layer(X.copy())

    agrees(f, *arguments())
    assert python_frames(f, *arguments()) == []
