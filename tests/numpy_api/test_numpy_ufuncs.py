"""Every ufunc against NumPy, over all dtypes and their special values."""

import itertools
import math
import operator

import numpy as np
import pytest

from eqsat.frontends.numpy.ufunc_loops import LOOPS, SCALAR_OP_OF
from eqsat.ir.scalar_ops import SCALAR_OPS
from numpy_oracle import DTYPES, check, special, traced

UFUNCS = sorted({f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}, key=repr)
INEXACT = {np.power, np.float_power, np.logaddexp, np.logaddexp2}
INEXACT |= {ufunc for ufunc, op in SCALAR_OP_OF.items() if not SCALAR_OPS[op].exact}
ZERO_TIES = {np.maximum, np.minimum, np.fmax, np.fmin, np.nextafter}


def operands(ufunc, dtypes):
    values = [special(dtype, finite="c" in "".join(dtypes)) for dtype in dtypes]
    if ufunc is np.power and values[1].dtype.kind == "i":
        values[1] = values[1] & 63
    return values if len(values) == 1 else (values[0][:, None], values[1])


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_on_special_values(ufunc):
    pairs = [(dtype,) * ufunc.nin for dtype in DTYPES]
    if ufunc.nin == 2:
        pairs += [("i8", "u8"), ("u8", "i1"), ("f4", "i4"), ("u1", "i1"), ("f2", "?"), ("f4", "c8"), ("f8", "i4")]
    accepted = 0
    for dtypes in pairs:
        exact = ufunc not in INEXACT and not any(dtype[0] == "c" for dtype in dtypes)
        exact = exact and (ufunc in ZERO_TIES or "signs")
        accepted += check(lambda *xs: ufunc(*xs), *operands(ufunc, dtypes), exact=exact)
    assert accepted or ufunc is np.isnat


def test_few_ufuncs_are_left_to_numpy():
    assert {ufunc.__name__ for ufunc in UFUNCS if ufunc not in LOOPS} == {"gcd", "lcm", "spacing", "isnat"}


OPERATORS = [
    getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "lt", "eq")
]
NUMBERS = [True, 3, -2, 300, 2**40, 0.1, -0.0, 1e300, 2 + 1j]


@pytest.mark.parametrize("function", OPERATORS)
def test_python_numbers_yield_to_the_dtype_of_an_array(function):
    for dtype, number in itertools.product(["?", "u1", "i4", "u8", "f2", "f4", "c8"], NUMBERS):
        x, exact = np.arange(1, 4).astype(dtype), dtype != "c8" and type(number) is not complex
        check(lambda x, number=number: (function(x, number), function(number, x[1])), x, exact=exact)
        check(lambda x, number: (function(x, number), function(number, x[1])), x, number, exact=exact)


def test_comparisons_take_any_python_integer():
    for dtype, number in itertools.product(["i1", "u8", "i8"], [-1, 2**63, 2**70, -(2**70)]):
        assert check(lambda x, number=number: (x < number, number <= x, x != number), special(dtype))


@pytest.mark.parametrize("function", [*OPERATORS[:6], operator.pow, operator.lt])
def test_run_time_numbers_follow_python(function):
    for a, b in itertools.product([7, -3, 0, 0.5, -2.5, 0.0], repeat=2):
        if function is not operator.pow or (float in (type(a), type(b)) and (a >= 0 or b == int(b))):
            check(lambda a, b: function(a, b), a, b, exact=function is not operator.pow)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_powers_that_numpy_makes_exact_are_exact(dtype):
    x = np.concatenate([special(dtype), np.random.default_rng(0).random(200).astype(dtype)])
    assert check(lambda x: (x**2, x**0.5, x**-1), x, exact="signs")
    for exponent in (2.0, 0.5, -1.0) * (dtype != "f2"):
        assert check(lambda x, p: (x**p, np.power(x, p)), x, exponent, exact="signs")
    assert check(lambda x: [k**0.5 for k in x], np.array([-0.0, -np.inf, 4, -1], dtype), exact="signs")


def test_math_and_builtins_keep_a_float_at_run_time():
    def function(x, dt):
        return x * math.sqrt(dt) + max(dt, 0.5) - math.atan2(dt, 2) * float(x[0]), min(x[0], x[1]), x.sum().item()

    assert check(function, np.float32([1, 2]), 0.25, exact=False)
    assert sum(node.op == "param" for node in traced(function, np.float32([1, 2]), 0.25)[0].nodes) == 2
    assert not check(function, np.float32([1, 2]), -1.0)


def test_out_where_dtype_and_casting():
    def function(x, y, out):
        np.add(x, y, out=out, where=x > 1)
        np.multiply(x[0], 2, out[0])
        np.divmod(x, 2, out=(x, None))
        return np.add(y, y, dtype=np.float32), np.negative(y, out=out[1], casting="unsafe")

    assert check(function, np.arange(6.0).reshape(2, 3), np.arange(3), np.ones((2, 3), "f4"))
    assert not check(lambda x: np.add(x, 0.5, out=x), np.arange(3))


@pytest.mark.parametrize(
    "ufunc", [np.add, np.multiply, np.maximum, np.fmin, np.logical_or, np.bitwise_xor, np.subtract]
)
def test_ufunc_methods(ufunc):
    def function(x):
        return ufunc.reduce(x), ufunc.reduce(x, -1, keepdims=True), ufunc.accumulate(x, 1), ufunc.outer(x, x[0])

    assert sum(check(function, (np.arange(6) % 4).reshape(2, 3).astype(dtype)) for dtype in DTYPES) >= 9
    assert check(lambda x: ufunc.reduceat(x, [0, 2]), np.arange(5))
