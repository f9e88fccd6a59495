"""Arithmetic on Python numbers that are known only at run time."""

import functools
import operator
from typing import Any

import numpy as np

from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.conversion import convert, known, lift
from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import COMPILED, PYTHON_TYPES, Function, Traced, is_python_number
from eqsat.ir.types import C128, F64, I64, kind

_EXACT_IN_FLOAT64 = 2**53
_UFUNCS: dict[Any, Any] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.truediv: np.divide,
    operator.floordiv: np.floor_divide, operator.mod: np.remainder, operator.neg: np.negative,
    operator.pos: np.positive, operator.abs: np.absolute, operator.pow: np.power,
    operator.eq: np.equal, operator.ne: np.not_equal, operator.lt: np.less, operator.le: np.less_equal,
    operator.gt: np.greater, operator.ge: np.greater_equal,
}  # fmt: skip
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_SPECIALISING = (operator.and_, operator.or_, operator.xor, operator.invert, operator.lshift, operator.rshift,
                 operator.matmul, divmod)  # fmt: skip


def as_weak(x: Any) -> Any:
    return Traced(x.node, Flavour.WEAK)


def as_strong(x: Any, dtype: Any) -> Any:
    return Traced(convert(x, dtype), Flavour.SCALAR)


def kind_of(x: Any) -> str:
    return kind(x.dtype if isinstance(x, Traced) else np.dtype(type(x)))


def _specialised(function: Function, *operands: Any) -> Any:
    return function(*known(operands, f"the result of {function.__name__} on Python numbers"))


def assume(holds: Any, what: str) -> None:
    current().check((~holds).node, AssumptionError, f"compiled code assumes that {what}")


def _assume_exact(x: Any) -> None:
    assume(abs(x) < _EXACT_IN_FLOAT64, "Python integers stay below 2**53")


def _operate(function: Any, *operands: Any) -> Any:
    kinds = {kind_of(x) for x in operands}
    integral = kinds <= {"b", "i"}
    if any(type(x) is int and abs(x) >= _EXACT_IN_FLOAT64 for x in operands) or (
        function is operator.pow and (integral or "c" in kinds)
    ):
        return _specialised(function, *operands)
    if "c" in kinds:
        function(*(PYTHON_TYPES[kind_of(x)](1) for x in operands))  # raises for what complex numbers lack
    floats = [as_strong(x, C128 if "c" in kinds else F64) for x in operands]
    if function in _DIVISIONS:
        current().check((floats[1] == 0).node, ZeroDivisionError, "division by zero")
    ufunc = _UFUNCS[function]
    if integral and function is not operator.truediv:
        if function not in _COMPARISONS:
            _assume_exact(ufunc(*floats))
        return as_weak(ufunc(*(as_strong(x, I64) for x in operands)))
    if function is operator.truediv or function in _COMPARISONS:
        for x, as_float in zip(operands, floats):
            if isinstance(x, Traced) and kind_of(x) == "i" and (integral or function in _COMPARISONS):
                _assume_exact(as_float)
    if function is operator.pow:
        return as_weak(real_result(_scalar_power(*floats), floats))
    return as_weak(ufunc(*floats))


def real_result(value: Any, operands: list[Any]) -> Any:
    """Where NumPy gives NaN or an infinity, Python may raise or turn to complex numbers."""
    passed_on = functools.reduce(operator.or_, map(np.isnan, operands))
    assume(np.isfinite(value) | passed_on, "a function of Python floats has a finite, real result")
    return value


def _scalar_power(x: Any, exponent: Any) -> Any:
    """Scalars go through C's `pow`, which differs from a square root at -0.0 and -inf."""
    value = np.power(x, exponent)
    if kind(value.dtype) != "f" or (lift(exponent).is_static and exponent != 0.5):
        return value
    return np.where((exponent == 0.5) & ((x == 0) | np.isinf(x)), abs(x), value)[()]


def _power(x: Any, exponent: Any) -> Any:
    if is_python_number(x) and is_python_number(exponent):
        return _operate(operator.pow, x, exponent)
    if isinstance(x, Traced) and x.flavour is Flavour.ARRAY:
        if isinstance(exponent, Traced) and exponent.flavour is Flavour.WEAK and kind(exponent.dtype) == "i":
            exponent = exponent.known("an integer exponent")
        return np.square(x) if type(exponent) is int and exponent == 2 else np.power(x, exponent)
    return np.power(x, exponent) if lift(x).ndim or lift(exponent).ndim else _scalar_power(x, exponent)


COMPILED.update({function: functools.partial(_operate, function) for function in _UFUNCS})
COMPILED.update({function: functools.partial(_specialised, function) for function in _SPECIALISING})
COMPILED[operator.pow] = _power
