"""The table of scalar ops. Each row gives an op's types, its meaning in NumPy, its cost and its properties."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from eqsat.ir import scalar_meanings as meanings
from eqsat.ir.types import BOOL, C64, C128, F32, HALVES, DType, kind, real_dtype

ALL, NUMBERS, REALS, INEXACT, FLOATS, INTS, BITS = "biufc", "iufc", "iuf", "fc", "f", "iu", "biu"


@dataclass(frozen=True)
class ScalarOp:
    name: str
    arity: int
    kinds: str  # of the operands, which share one dtype; `select` and `reduce_precision` have others besides
    meaning: Callable[..., Any]
    flops: float = 1  # roughly, vector instructions for float32
    result: Callable[[DType], DType] | None = lambda dtype: dtype  # None: the node says, and `meaning` is told
    commutative: bool = False
    exact: bool = True  # bit-identical on real operands, where the others are within 2 ULP


def _comparison(name: str, meaning: Callable[..., Any], commutative: bool = False) -> ScalarOp:
    return ScalarOp(name, 2, ALL, meaning, result=lambda _: BOOL, commutative=commutative)


def _function(name: str, kinds: str, meaning: Callable[..., Any], flops: float, arity: int = 1) -> ScalarOp:
    return ScalarOp(name, arity, kinds, meanings.in_double(meaning), flops, exact=False)


_ROWS = (
    ScalarOp("add", 2, ALL, np.add, commutative=True),  # `or` on booleans
    ScalarOp("sub", 2, NUMBERS, np.subtract),
    ScalarOp("mul", 2, ALL, np.multiply, commutative=True),  # `and` on booleans
    ScalarOp("div", 2, NUMBERS, meanings.divide, 6),  # integers truncate, and x / 0 has all bits set
    ScalarOp("rem", 2, REALS, meanings.remainder, 16),  # the sign of the dividend; for integers x % 0 is x
    ScalarOp("floor_div", 2, REALS, np.floor_divide, 41),
    ScalarOp("mod", 2, REALS, np.remainder, 22),  # the sign of the divisor
    ScalarOp("pow", 2, NUMBERS, meanings.power, 73, exact=False),
    ScalarOp("max", 2, ALL, np.maximum, 2, commutative=True),  # NaN wins
    ScalarOp("min", 2, ALL, np.minimum, 2, commutative=True),
    ScalarOp("fmax", 2, FLOATS, np.fmax, 2, commutative=True),  # NaN loses
    ScalarOp("fmin", 2, FLOATS, np.fmin, 2, commutative=True),
    ScalarOp("clamp", 3, ALL, lambda low, x, high: np.minimum(np.maximum(x, low), high), 4),
    ScalarOp("neg", 1, NUMBERS, np.negative),
    ScalarOp("abs", 1, NUMBERS, np.abs, result=real_dtype),
    ScalarOp("sign", 1, NUMBERS, np.sign, 3),  # NumPy's: 0.0 for -0.0
    ScalarOp("signum", 1, NUMBERS, meanings.signum, 3),  # StableHLO's: -0.0 for -0.0
    ScalarOp("and", 2, BITS, np.bitwise_and, commutative=True),
    ScalarOp("or", 2, BITS, np.bitwise_or, commutative=True),
    ScalarOp("xor", 2, BITS, np.bitwise_xor, commutative=True),
    ScalarOp("not", 1, BITS, np.invert),
    # A shift count is unsigned, and one past the width shifts everything out.
    ScalarOp("shl", 2, INTS, meanings.shift(np.left_shift, "u")),
    ScalarOp("shr_logical", 2, INTS, meanings.shift(np.right_shift, "u")),
    ScalarOp("shr_arith", 2, INTS, meanings.shift(np.right_shift, "i")),
    ScalarOp("popcount", 1, INTS, meanings.popcount, 2),
    ScalarOp("clz", 1, INTS, meanings.leading_zeros, 2),
    _comparison("eq", np.equal, commutative=True),
    _comparison("ne", np.not_equal, commutative=True),
    _comparison("lt", np.less),  # complex numbers are ordered by real part, then imaginary part
    _comparison("le", np.less_equal),
    _comparison("gt", np.greater),
    _comparison("ge", np.greater_equal),
    ScalarOp("is_finite", 1, FLOATS, np.isfinite, 2, lambda _: BOOL),
    ScalarOp("select", 3, ALL, np.where),
    ScalarOp("cast", 1, ALL, meanings.cast, result=None),  # floats saturate to integers, and NaN becomes 0
    ScalarOp("bitcast", 1, NUMBERS, lambda x, dtype: x.view(dtype), 0, None),
    ScalarOp("reduce_precision", 3, FLOATS, meanings.reduce_precision, 10),  # x, exponent bits, mantissa bits
    ScalarOp("floor", 1, FLOATS, np.floor),
    ScalarOp("ceil", 1, FLOATS, np.ceil),
    ScalarOp("trunc", 1, FLOATS, np.trunc),
    ScalarOp("round_even", 1, FLOATS, np.rint),
    ScalarOp("round_away", 1, FLOATS, meanings.round_away, 3),
    ScalarOp("copysign", 2, FLOATS, np.copysign),
    ScalarOp("nextafter", 2, FLOATS, np.nextafter, 10),
    ScalarOp("real", 1, "c", np.real, 0, real_dtype),
    ScalarOp("imag", 1, "c", np.imag, 0, real_dtype),
    ScalarOp("conj", 1, "c", np.conj),
    ScalarOp("complex", 2, FLOATS, meanings.make_complex, 0, lambda dtype: C64 if dtype == F32 else C128),
    ScalarOp("sqrt", 1, INEXACT, np.sqrt, 9),
    _function("rsqrt", INEXACT, lambda x: 1 / np.sqrt(x), 6),
    _function("cbrt", FLOATS, np.cbrt, 42),
    _function("hypot", FLOATS, np.hypot, 18, arity=2),
    _function("exp", INEXACT, np.exp, 11),
    _function("exp2", INEXACT, np.exp2, 11),
    _function("expm1", INEXACT, np.expm1, 21),
    _function("log", INEXACT, np.log, 12),
    _function("log2", INEXACT, np.log2, 22),
    _function("log10", INEXACT, np.log10, 23),
    _function("log1p", INEXACT, np.log1p, 24),
    _function("logistic", INEXACT, meanings.logistic, 31),
    _function("sin", INEXACT, np.sin, 20),
    _function("cos", INEXACT, np.cos, 20),
    _function("tan", INEXACT, np.tan, 40),
    _function("asin", INEXACT, np.arcsin, 25),
    _function("acos", INEXACT, np.arccos, 27),
    _function("atan", INEXACT, np.arctan, 25),
    _function("atan2", INEXACT, meanings.atan2, 37, arity=2),
    _function("sinh", INEXACT, np.sinh, 34),
    _function("cosh", INEXACT, np.cosh, 32),
    _function("tanh", INEXACT, np.tanh, 16),
    _function("asinh", INEXACT, np.arcsinh, 49),
    _function("acosh", INEXACT, np.arccosh, 47),
    _function("atanh", INEXACT, np.arctanh, 40),
    _function("erf", FLOATS, meanings.erf, 17),
    _function("erfc", FLOATS, meanings.erfc, 68),
)
SCALAR_OPS = {op.name: op for op in _ROWS}

ARG_REDUCTIONS = {"argmax": "max", "argmin": "min"}
REDUCTIONS = ("add", "mul", "max", "min", "and", "or", "xor", *ARG_REDUCTIONS)


def evaluate(name: str, dtype: DType, *operands: Any) -> np.ndarray:
    """Apply an op to arrays. `dtype` is the result's."""
    op = SCALAR_OPS[name]
    arrays = [np.asarray(operand) for operand in operands]
    with np.errstate(all="ignore"):
        return np.asarray(op.meaning(*arrays) if op.result else op.meaning(*arrays, dtype)).astype(dtype, copy=False)


def neutral_element(reduction: str, dtype: DType) -> Any:
    """What a reduction over no elements gives."""
    if reduction in ("max", "min") and kind(dtype) != "b":
        if kind(dtype) in INTS:
            return getattr(ml_dtypes.iinfo(dtype), "min" if reduction == "max" else "max")
        infinity = -np.inf if reduction == "max" else np.inf
        return complex(infinity, infinity) if kind(dtype) == "c" else infinity
    if reduction == "and":
        return np.invert(np.zeros((), dtype))
    return int(reduction in ("mul", "min"))


def accumulator_dtype(reduction: str, dtype: DType) -> DType:
    """Sums and products of 16-bit floats run in float32 and round once."""
    return F32 if dtype in HALVES and reduction in ("add", "mul") else dtype
