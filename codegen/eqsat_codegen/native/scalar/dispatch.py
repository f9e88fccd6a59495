"""Finds the emitter for an op and a dtype."""

import operator
from collections.abc import Callable, Sequence

from eqsat.ir.types import BF16, HALVES, DType, kind
from eqsat_codegen.native.llvm_text import Function
from eqsat_codegen.native.scalar import casts, floats
from eqsat_codegen.native.scalar.complexes import COMPLEX_OPS, Complex
from eqsat_codegen.native.scalar.functions import real_function
from eqsat_codegen.native.scalar.halves import round_to_half
from eqsat_codegen.native.scalar.integers import BOOLEAN_OPS, INTEGER_OPS
from eqsat_codegen.native.scalar.values import Value
from eqsat_codegen.native.scalar.vectors import Vec, fma, where

_COMPARISONS: dict[str, Callable[..., Vec]] = {
    "eq": Vec.eq,
    "ne": Vec.ne,
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}


def apply(fn: Function, op: str, dtype: DType, args: Sequence[Value]) -> Value:
    """Emit a scalar op on operands with equal lanes. `dtype` is the result's. It may leave `fn` in a new block."""
    if op in ("cast", "bitcast"):
        return (casts.cast if op == "cast" else casts.bitcast)(fn, args[0], dtype)
    operands = [[Vec(fn, part, kind(arg.dtype) != "u") for part in arg.parts] for arg in args]
    result: Vec | Sequence[Vec]
    if op == "select":
        result = [where(operands[0][0], a, b) for a, b in zip(operands[1], operands[2])]
    elif op == "complex":
        result = operands[0] + operands[1]
    elif kind(args[0].dtype) == "c":
        result = COMPLEX_OPS[op](*(Complex(*parts) for parts in operands))
    else:
        result = _real(op, args[0].dtype, [parts[0] for parts in operands])
    return Value(dtype, (result.operand,) if isinstance(result, Vec) else tuple(part.operand for part in result))


def _real(op: str, dtype: DType, args: list[Vec]) -> Vec:
    if op in _COMPARISONS:
        return _COMPARISONS[op](*args)
    if kind(dtype) != "f":
        return (BOOLEAN_OPS if kind(dtype) == "b" else INTEGER_OPS)[op](*args)
    if op == "nextafter":
        return floats.next_after(args[0], args[1], dtype)
    if op == "reduce_precision":
        return floats.reduce_precision(args[0], args[1], args[2], dtype)
    if op == "sign" and dtype == BF16:
        op = "signum"  # ml_dtypes keeps the sign of a zero
    if op in floats.CLOSED_OPS:
        return floats.CLOSED_OPS[op](*args)
    result = floats.ROUNDED_OPS[op](*args) if op in floats.ROUNDED_OPS else real_function(op, *args)
    return round_to_half(result, dtype) if dtype in HALVES else result


def multiply_add(fn: Function, a: Value, b: Value, accumulator: Value) -> Value:
    """One step of a contraction, fused where the target can."""
    dtype = accumulator.dtype
    if kind(dtype) not in "fc":
        return apply(fn, "add", dtype, [accumulator, apply(fn, "mul", dtype, [a, b])])
    x, y, total = ([Vec(fn, part) for part in value.parts] for value in (a, b, accumulator))
    parts = [fma(x[0], factor, part) for factor, part in zip(y, total)]
    if kind(dtype) == "c":
        parts = [fma(-x[1], y[1], parts[0]), fma(x[1], y[0], parts[1])]
    return Value(dtype, tuple((round_to_half(part, dtype) if dtype in HALVES else part).operand for part in parts))
