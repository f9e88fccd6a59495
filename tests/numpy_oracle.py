"""Runs a function both on NumPy and through the tracer and the interpreter, and compares all that it does."""

import types
import warnings

import numpy as np

from eqsat.frontends.numpy import stand_in
from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.conversion import leaves
from eqsat.frontends.numpy.trace import Trace, Traced, Untraceable
from eqsat.interpreter import interpret

DTYPES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")


class TracingModule:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        value = getattr(self._module, name)
        return TracingModule(value) if isinstance(value, types.ModuleType) else stand_in(value) or value


def with_stand_ins(function):
    names = {k: TracingModule(v) if isinstance(v, types.ModuleType) else v for k, v in function.__globals__.items()}
    names |= {cls.__name__: stand_in(cls) for cls in (int, float, len, min, max, sum, any, all)}
    return types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def traced(function, *args, limits=None):
    """The program, and the function's results as it returned them."""
    with Trace(limits) as trace:
        params = [(trace.argument if hasattr(x, "dtype") else trace.scalar_argument)(x) for x in args]
        results = [x for x in leaves(with_stand_ins(function)(*params)) if x is not None]
        return trace.finish(results), results


def copied(args):
    """Copies with the same strides."""

    def copy(x):
        if not isinstance(x, np.ndarray) or x.base is None or not x.size:
            return x.copy("K") if isinstance(x, np.ndarray) else x
        offset = x.ctypes.data - x.base.ctypes.data
        return np.ndarray(x.shape, x.dtype, x.base.copy("K").ravel("K"), offset, x.strides)

    return [copy(x) for x in args]


def assert_same(got, expected, exact):
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if exact or got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected)
        if got.dtype.kind == "f" and exact == "signs":
            assert (np.signbit(got) == np.signbit(expected))[expected == expected].all()
    else:
        tolerance = 16 * float(np.finfo(got.dtype).eps)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * min(float(scale), 100))


def check(function, *args, exact=True):
    """Whether NumPy accepts the call. If it raises, the traced function must raise alike or give up."""
    theirs, ours = copied(args), copied(args)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            expected = [x for x in leaves(function(*theirs)) if x is not None]
        except (TypeError, ValueError, IndexError, ArithmeticError) as error:
            assert_refused(function, ours, error)
            return False
        program, results = traced(function, *ours)
        got = interpret(program, *ours)
    assert [x.python_type if isinstance(x, Traced) else type(x) for x in results] == [type(x) for x in expected]
    for value, wanted in zip([*got, *ours], [*expected, *theirs], strict=True):
        assert_same(value, wanted, exact)
    return True


def assert_refused(function, args, error):
    family = next(cls for cls in (IndexError, ValueError, TypeError, ArithmeticError) if isinstance(error, cls))
    try:
        interpret(traced(function, *args)[0], *args)
    except (family, Untraceable, AssumptionError):
        return
    raise AssertionError(f"NumPy raises {error!r}")


def special(dtype, finite=False):
    """A vector of the values at which a dtype's arithmetic is most often got wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([k for k in (0, 1, -1, 2, 7, -7, 33, 64, limits.min, limits.max) if k >= limits.min], dtype)
    limits = np.finfo(dtype)
    values = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 0.1, 7.75]
    values += [] if finite else [np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
    real = np.array(values, limits.dtype)
    return real if dtype.kind == "f" else (real + 1j * np.roll(real, 3)).astype(dtype)
