import functools
import sys
import types

import numpy as np
import pytest

import eqsat
from calls.call_checks import agrees, assert_same, compilations, strict

X = np.arange(6.0) - 2

SOURCE = """
import numpy as np
RATE, STEPS, TABLE, OPTIONS, TERMS = 2.0, 2, np.arange(6.0), {"shift": 1.0}, [1.0, 2.0]

class Base:
    gain = 3.0
    def apply(self, x):
        return x * self.gain

class Model(Base):
    def __init__(self):
        self.bias = np.ones(6)
    @property
    def doubled(self):
        return 2 * self.bias
    def apply(self, x):
        return super().apply(x) + self.doubled + getattr(self, "extra", 0)

MODEL = Model()

def helper(x, power=2):
    return abs(x) ** power

def f(x):
    for _ in range(STEPS):
        x = x * RATE + TABLE
    return MODEL.apply(helper(x)) + OPTIONS.get("shift", 0) + OPTIONS.get("more", 0) + sum(TERMS)
"""
CHANGES = [
    "RATE = 0.5",
    "STEPS = 3",
    "TABLE[2] = 50",
    "TABLE = np.ones(6)",
    "TABLE = np.ones((2, 6), np.float32)",
    "TABLE.dtype = np.int64",
    "OPTIONS['shift'] = 7",
    "OPTIONS['more'] = 7",
    "OPTIONS.clear()",
    "TERMS.append(4.0)",
    "TERMS[0] = 9.0",
    "MODEL.bias *= 2",
    "MODEL.bias = np.zeros(6)",
    "MODEL.gain = 5.0",
    "MODEL.extra = 1",
    "MODEL.apply = np.negative",
    "MODEL = Base()",
    "MODEL.__class__ = Base",
    "Base.gain = 5.0",
    "Model.gain = 5.0",
    "Model.extra = 2",
    "Base.apply = lambda self, x: -x",
    "helper = np.sin",
    "helper.__defaults__ = (3,)",
    "helper.__code__ = (lambda x, power: x + power).__code__",
    "abs = np.sin",
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_next_call_sees_a_change(change):
    module = {"__name__": "model"}
    exec(SOURCE, module)
    fast = strict(module["f"])
    before = agrees(fast, X)
    exec(change, module)
    after = agrees(fast, X)
    assert not np.array_equal(before, after)


def test_a_closure_variable_that_keeps_changing_stops_compiling():
    rate, table = 0.0, X
    fast = strict(lambda x: x * rate + table)
    for k in range(5):
        rate, table = k / 4, X * k
        agrees(fast, X)
    assert compilations(fast) == 2


def test_a_module_attribute_and_an_import_inside_the_function(monkeypatch):
    settings = types.ModuleType("user_settings")
    monkeypatch.setitem(sys.modules, "user_settings", settings)

    @strict
    def f(x):
        import numpy
        from user_settings import shift

        out = numpy.zeros(6)
        out[1:] = x[:-1] * settings.scale + shift
        return out

    for settings.scale, settings.shift in ((1, 2), (3, 2), (3, 4)):
        agrees(f, X)


def test_a_captured_array_is_written_once_for_each_call():
    total, state = np.zeros(6), {"sum": np.zeros(6)}

    @strict
    def accumulate(x):
        total[:] += x
        state["sum"] += 2 * x

    accumulate.specialise(X)
    assert not total.any()
    for _ in range(3):
        accumulate(X)
    assert_same([total, state["sum"]], [3 * X, 6 * X])
    accumulate(total)
    assert_same([total, state["sum"]], [6 * X, 18 * X])


def test_a_memoised_helper_keeps_its_own_answers():
    scale = 1.0

    @functools.cache
    def window(n):
        return np.hanning(n) * scale

    fast = strict(lambda x: x * window(len(x)))
    first = agrees(fast, X)
    scale = 2.0
    assert_same(agrees(fast, X), first)
    window.cache_clear()
    assert_same(agrees(fast, X), 2 * first)


def test_what_is_captured_but_not_used_does_no_harm():
    context = {"log": sys.stderr, "rng": np.random.default_rng(), "names": np.array(["a"]), "scale": 2}
    agrees(strict(lambda x: x * context["scale"]), X)


def test_recursion_generators_and_decorators():
    def twice(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return 2 * function(*args, **kwargs)

        return wrapper

    def powers(x, n):
        yield from (x**k for k in range(n))

    @strict
    @twice
    def f(x, depth):
        return sum(powers(x, 3)) if depth == 0 else functools.reduce(np.add, [f(x, depth - 1), x])

    assert_same(f(X, 1), 2 * (2 * (1 + X + X**2) + X))


def test_a_captured_table_may_steer_the_code():
    widths, mask = np.array([1, 3]), np.array([True, False] * 3)

    @strict
    def f(x, rate):
        return [x[:width] * rate for width in widths], x[mask]

    for rate in (1.0, 2.0):
        agrees(f, X, rate)
    assert compilations(f) == 1
    widths[1] = 2
    agrees(f, X, 1.0)
    mask[1] = True
    agrees(f, X, 1.0)


def test_a_captured_bound_method():
    options, table = {"scale": 2}, X.copy()
    get, total = options.get, table.sum
    fast = strict(lambda x: x * get("scale") + total())
    for options["scale"], table[0] in ((2, 0), (3, 0), (3, 7)):
        agrees(fast, X)


def test_a_scipy_distribution_is_called_but_never_sampled():
    norm = pytest.importorskip("scipy.stats").norm
    fast = strict(lambda x, scale: norm.cdf(x * 2, scale=scale) + norm.pdf(x))
    for scale in (1.0, 2.0):
        agrees(fast, X, scale)
    with pytest.raises(eqsat.UnsupportedError, match="random"):
        strict(lambda x: x + norm.rvs(size=6))(X)


def test_a_function_that_validates_its_arguments():
    @strict
    def f(x):
        if not np.issubdtype(x.dtype, np.floating):
            raise TypeError("floats only")
        return x + sys.float_info.epsilon, x.dtype.type

    agrees(f, X)
    with pytest.raises(TypeError, match="floats only"):
        f(np.arange(3))
