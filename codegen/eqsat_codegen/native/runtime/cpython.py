"""The structs of CPython and NumPy that the runtime reads, and a check that they are laid out as it assumes."""

import ctypes
import sys
import types
from typing import Any

import numpy as np

from eqsat.errors import UnsupportedError
from eqsat_codegen.native.runtime.language import Byte, Int32, Record, Words

OWNS_DATA, WRITEABLE, C_ARRAY = 0x4, 0x400, 0x501
SWAPPED = ord(">" if sys.byteorder == "little" else "<")
TRACE_DOMAIN = np.lib.tracemalloc_domain
_NUMPY_API = {"PyArray_Return": 76, "PyArray_NewFromDescr": 94}  # positions that NumPy's ABI fixes


class Object(Record):
    references: int
    type: int


class Box(Object):
    """A cell, a float, a complex or a NumPy scalar."""

    contents: int


class Descriptor(Object):
    scalar_type: int
    kind: Byte
    character: Byte
    byte_order: Byte
    former_flags: Byte
    type_number: Int32


class NdArray(Object):
    data: int
    rank: Int32
    shape: Words
    strides: Words
    base: int
    descriptor: Descriptor
    flags: Int32
    weak_references: int
    buffer_info: int
    allocator: int


def python_function(name: str, returns: Any, *params: Any) -> Any:
    """A function of the C API, with a signature that no other user of `ctypes.pythonapi` can change."""
    return ctypes.PYFUNCTYPE(returns, *params)((name, ctypes.pythonapi))


def numpy_functions() -> dict[str, int]:
    pointer_in = python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = Words(pointer_in(np._core._multiarray_umath._ARRAY_API, None))  # type: ignore[attr-defined]
    return {name: table[position] for name, position in _NUMPY_API.items()}


def check_layouts() -> None:
    if ctypes.sizeof(ctypes.c_void_p) != 8 or object.__basicsize__ != Object.record_bytes or not _layouts_agree():
        raise UnsupportedError(
            f"native code needs a 64-bit CPython with the GIL and NumPy 2; Python {sys.version} with NumPy "
            f"{np.__version__} lays out its objects otherwise"
        )


def _layouts_agree() -> bool:
    owner = np.zeros((3, 5), np.dtype("int16").newbyteorder())
    view, cell = owner[1:], types.CellType(owner)
    array, descriptor = NdArray(id(view)), Descriptor(id(view.dtype))
    numbers = [1.5, 1.5 + 2j, np.True_, np.int8(3), np.float32(1.5), np.complex128(1.5 + 2j)]
    is_capsule = python_function("PyCapsule_IsValid", ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
    return (
        np.ndarray.__basicsize__ >= NdArray.record_bytes
        and (array.type, array.data, array.rank) == (id(np.ndarray), view.__array_interface__["data"][0], 2)
        and (array.base, array.descriptor, array.flags) == (id(owner), descriptor, view.flags.num)
        and (array.shape[1], array.strides[0]) == (5, 10)
        and (descriptor.type_number, descriptor.byte_order) == (view.dtype.num, SWAPPED)
        and array.allocator == 0
        and bool(is_capsule(NdArray(id(owner)).allocator, b"mem_handler"))
        and Box(id(cell)).contents == id(owner)
        and all(
            ctypes.string_at(id(number) + Object.record_bytes, len(bits)) == bits
            for number in numbers
            for bits in [np.asarray(number).tobytes()]
        )
    )
