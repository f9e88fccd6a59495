"""How each dtype is held in registers and in memory."""

from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir.types import BOOL, HALVES, DType, from_bits, kind, real_dtype
from eqsat_codegen.native.llvm_text import Function, Operand, lanes_and_element
from eqsat_codegen.native.scalar.halves import decode_half, encode_half
from eqsat_codegen.native.scalar.vectors import Vec, splat


class Value(NamedTuple):
    """Elements of one dtype, in a vector or, if complex, in two. 16-bit floats are held as float32, already rounded."""

    dtype: DType
    parts: tuple[Operand, ...]

    @property
    def lanes(self) -> int:
        return lanes_and_element(self.parts[0].type)[0]


def register_type(dtype: DType) -> str:
    """The element type of a value's parts."""
    if kind(dtype) in "fc":
        return "double" if real_dtype(dtype).itemsize == 8 else "float"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def storage_type(dtype: DType) -> str:
    """The element type in memory. A complex number takes two."""
    return "i8" if dtype == BOOL else "i16" if dtype in HALVES else register_type(dtype)


def constant(dtype: DType, bits: bytes, lanes: int) -> Value:
    number = from_bits(bits, dtype)
    parts = (number.real, number.imag) if kind(dtype) == "c" else (number,)
    return Value(dtype, tuple(splat(part, lanes, register_type(dtype)) for part in parts))


def from_storage(fn: Function, dtype: DType, parts: Sequence[Operand]) -> Value:
    if dtype == BOOL:
        parts = [Vec(fn, parts[0]).ne(0).operand]
    elif dtype in HALVES:
        parts = [decode_half(Vec(fn, parts[0]), dtype).operand]
    return Value(dtype, tuple(parts))


def to_storage(fn: Function, value: Value) -> tuple[Operand, ...]:
    if value.dtype == BOOL:
        return (Vec(fn, value.parts[0]).to("i8").operand,)
    if value.dtype in HALVES:
        return (encode_half(Vec(fn, value.parts[0]), value.dtype).operand,)
    return value.parts
