"""Element types, extents and tensor types."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL, I32, I64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")
F16, BF16, F32, F64 = np.dtype("float16"), np.dtype(ml_dtypes.bfloat16), np.dtype("float32"), np.dtype("float64")
C64, C128 = np.dtype("complex64"), np.dtype("complex128")
INTEGERS = tuple(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
HALVES = (F16, BF16)
NATIVE_DTYPES = (BOOL, *INTEGERS, *HALVES, F32, F64, C64, C128)


@functools.cache
def kind(dtype: DType) -> str:
    """One of "b", "i", "u", "f" and "c". NumPy's own `kind` does not know the types of ml_dtypes."""
    for prefix, letter in (("bool", "b"), ("int", "i"), ("uint", "u"), ("complex", "c")):
        if dtype_name(dtype).startswith(prefix):
            return letter
    return "f" if "float" in dtype.name else "?"


def dtype_name(dtype: DType) -> str:
    if not dtype.names:
        return dtype.name
    return dtype.names[0] if len(dtype.names) == 1 and re.fullmatch(r"u?int\d+", dtype.names[0]) else str(dtype)


def integer(bits: int, signed: bool = True) -> DType:
    """An integer of any width. One that NumPy lacks is a record of one 64-bit field, and can be printed but not run."""
    prefix = "int" if signed else "uint"
    return np.dtype(f"{prefix}{bits}" if bits in (8, 16, 32, 64) else [(f"{prefix}{bits}", f"{prefix}64")])


def width(dtype: DType) -> int:
    """The number of bits that a value has."""
    if kind(dtype) in "iu":
        return int(dtype_name(dtype).lstrip("uint"))
    return 1 if dtype == BOOL else 8 * dtype.itemsize if kind(dtype) == "c" else ml_dtypes.finfo(dtype).bits


def real_dtype(dtype: DType) -> DType:
    return F32 if dtype == C64 else F64 if dtype == C128 else dtype


@dataclass(frozen=True)
class Symbol:
    """An extent that is known only at run time. Equal names mean equal extents."""

    name: str

    def __repr__(self) -> str:
        return f"?{self.name}"


# An int or a Symbol. Most code runs on static shapes only, and a union would need a cast at each use.
Extent: TypeAlias = Any
Shape: TypeAlias = tuple[Extent, ...]

NOMINAL_EXTENT = 256


def is_static(shape: Shape) -> bool:
    return not any(isinstance(extent, Symbol) for extent in shape)


def nominal(shape: Shape) -> tuple[int, ...]:
    """The shape with a typical extent for each symbol, for estimates."""
    return tuple(NOMINAL_EXTENT if isinstance(extent, Symbol) else extent for extent in shape)


def row_major(shape: Shape) -> tuple[int, ...]:
    """The strides, in elements, of a dense array."""
    strides, stride = [], 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent
    return tuple(reversed(strides))


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(nominal(self.shape))

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype)}[{', '.join(map(str, self.shape))}]"


def to_bits(value: Any, dtype: DType) -> bytes:
    """A scalar as its bytes, which tell 0.0 from -0.0 and make a NaN equal to itself."""
    with np.errstate(all="ignore"):
        return np.asarray(value, dtype).tobytes()


def from_bits(bits: bytes, dtype: DType) -> Any:
    return np.frombuffer(bits, dtype[0] if dtype.names else dtype)[0]
