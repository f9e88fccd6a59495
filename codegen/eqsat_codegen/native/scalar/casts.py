"""Conversions between dtypes, by value and by bits."""

import math

import numpy as np

from eqsat.ir.types import BOOL, C64, F16, HALVES, DType, kind
from eqsat_codegen.native.llvm_text import Function
from eqsat_codegen.native.scalar.halves import round_to_half, round_to_odd
from eqsat_codegen.native.scalar.values import Value, from_storage, register_type, storage_type, to_storage
from eqsat_codegen.native.scalar.vectors import Vec, at_least, where


def cast(fn: Function, value: Value, dtype: DType) -> Value:
    parts = [Vec(fn, part, kind(value.dtype) != "u") for part in value.parts]
    if value.dtype == dtype:
        return value
    if dtype == BOOL:
        parts = [parts[0].ne(0) | parts[1].ne(0) if len(parts) == 2 else parts[0].ne(0)]
    elif kind(dtype) == "c":
        parts = [part.to(register_type(dtype)) for part in parts]
        parts += [parts[0].like(0)] * (2 - len(parts))
    elif dtype in HALVES:
        parts = [round_to_half(_on_the_way_to_half(parts[0], dtype), dtype)]
    elif parts[0].is_float and kind(dtype) != "f":
        parts = [_saturated(parts[0], dtype)]
    else:
        parts = [parts[0].to(register_type(dtype))]
    return Value(dtype, tuple(part.operand for part in parts))


def _on_the_way_to_half(x: Vec, dtype: DType) -> Vec:
    """A float32 that has the same nearest 16-bit float, which rounding to the nearest float32 would not ensure."""
    if x.single or x.width < 32 or (dtype == F16 and not x.is_float):  # float16 overflows before an integer rounds
        return x.to("float")
    if x.element == "i64":
        sticky = (x | ((x & 0x7FF) + 0x7FF)) & ~0x7FF
        x = where(abs(x).unsigned < 1 << 53, x, sticky)
    return round_to_odd(x.to("double"))


def _saturated(x: Vec, dtype: DType) -> Vec:
    limits = np.iinfo(dtype)
    raised = where(x.is_nan(), 0, at_least(x, limits.min)) if limits.min else where(x > 0, x, 0)
    # The lanes in which the conversion is poison are the ones that the selection drops.
    whole = raised.with_sign(kind(dtype) == "i").to(register_type(dtype))
    return where(x >= math.ldexp(1, limits.max.bit_length()), limits.max, whole)


def bitcast(fn: Function, value: Value, dtype: DType) -> Value:
    if value.dtype == dtype:
        return value
    parts = [Vec(fn, part) for part in to_storage(fn, value)]
    whole = parts[0]
    if value.dtype == C64:
        low, high = (part.bits().unsigned.to("i64") for part in parts)
        whole = low | (high << 32)
    if dtype == C64:
        return Value(dtype, tuple(half.to("i32").as_float().operand for half in (whole.bits(), whole.bits() >> 32)))
    return from_storage(fn, dtype, [whole.convert("bitcast", storage_type(dtype)).operand])
