"""The arrays and numbers that become a program's parameters."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.frontends.numpy.trace import Traced
from eqsat.frontends.python.reads import Read, equal
from eqsat.ir.types import NATIVE_DTYPES

ARRAY_TYPES = (np.ndarray, np.memmap)  # other subclasses give the operators a meaning of their own
_NUMBER_TYPES = {int, float, complex, *(dtype.type for dtype in NATIVE_DTYPES)} - {np.bool_}
_MAX_REMEMBERED = 10_000
MAX_TABLE_BYTES = 1 << 16


@dataclass(frozen=True)
class Input:
    read: Read
    traced: Traced
    is_staged: bool = False  # the program works on a copy, because it cannot address the array as it lies

    @property
    def is_written(self) -> bool:
        latest = self.traced.buffer.node
        return latest is None or latest.op != "param"


def is_number(value: Any) -> bool:
    return type(value) in _NUMBER_TYPES


def is_compilable(array: np.ndarray) -> bool:
    return array.dtype.kind != "T" and array.dtype.newbyteorder("=") in NATIVE_DTYPES


def is_table(read: Read) -> bool:
    """Whether an array is one that may steer the code, such as a stencil's offsets or a fixed mask."""
    is_kept = not read.is_argument or read.access == "slot" or bool(read.parent and read.parent.access == "fields")
    return is_kept and read.value.dtype.kind in "biu" and read.value.nbytes <= MAX_TABLE_BYTES


def needs_staging(array: np.ndarray) -> bool:
    return not array.dtype.isnative or any(s % array.itemsize for s in array.strides)


def staged(array: np.ndarray) -> np.ndarray:
    copy = np.array(array, array.dtype.newbyteorder("="), order="C")
    copy.flags.writeable = array.flags.writeable
    return copy


class Numbers:
    """Which numbers are parameters and which are constants, learnt over the traces of one function.

    A float argument is a parameter. An int or a captured number is a constant, which rules can use, until it is seen
    to change. A number whose value a trace has needed is `pinned`, a constant from then on, and so is a table.
    """

    def __init__(self) -> None:
        self._first: dict[Hashable, Any] = {}
        self._varying: set[Hashable] = set()
        self.pinned: set[Hashable] = set()

    def is_parameter(self, read: Read) -> bool:
        if read.path in self.pinned or (type(read.value) is int and not -(2**63) <= read.value < 2**63):
            return False
        if read.is_argument and not isinstance(read.value, int | np.integer):
            return True
        if len(self._first) > _MAX_REMEMBERED:
            self._first.clear()
        if not equal(self._first.setdefault(read.path, read.value), read.value):
            self._varying.add(read.path)
        return read.path in self._varying
