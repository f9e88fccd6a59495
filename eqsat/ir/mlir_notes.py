"""What the MLIR reader leaves in a program for the MLIR emitters, as plain data. Types and attributes are as printed.

In the IR a signless integer is signed, `index` is int64, a bare scalar has rank 0, and an extent that the module
spells `?` may be a known integer. So an emitter converts between a node and its spelled type at each boundary.

Each Symbol of a program is, at its first appearance in the order of `Program.nodes`, an extent of a parameter, an
extent of a result of an `OpText` call, or bound by a `BindExtent` call. Those calls are in `Program.effects`.
"""

import functools
import re
from typing import NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from eqsat.ir.types import BF16, BOOL, C64, C128, F16, F32, F64, I64, DType, Symbol, TensorType, integer, kind, width

Attributes: TypeAlias = tuple[tuple[str, str], ...]  # (name, value); a unit attribute has the value "unit"

STAND_IN = TensorType(np.dtype("uint8"), ())  # for a value whose type `parse_type` does not know, such as a memref
# The `Program.source` of the body of a `fold` that may be applied in any order, and to its own results.
ANY_ORDER = "any order"


class Signature(NamedTuple):
    """The `Program.source` of a function. Its name is `Program.name`."""

    parameter_types: tuple[str, ...]
    result_types: tuple[str, ...]
    visibility: str = ""  # or "public", "private" or "nested"
    attributes: Attributes = ()
    parameter_attributes: tuple[str, ...] = ()  # none, or a dictionary such as "{}" for each
    result_attributes: tuple[str, ...] = ()
    dialect: str = "func"  # or "util"
    is_precise: bool = False  # some contraction asks for more than the default precision; rules merge and split them


class OpText(NamedTuple):
    """The `Callee.source` of an op to print as `"name"(operands) <{properties}> (regions) {attributes} : types`.

    The call's arguments are the op's operands and then the values that its regions capture. A region's parameters
    are its block's arguments and then all the captured values. It has no results: its terminator is its last effect.
    """

    name: str
    properties: Attributes
    attributes: Attributes
    operand_types: tuple[str, ...]
    result_types: tuple[str, ...]
    block_types: tuple[tuple[str, ...] | None, ...] = ()  # for each region; None if it has no block
    captured_types: tuple[str, ...] = ()


class BindExtent(NamedTuple):
    """The `Callee.source` of a call with no result, whose one operand, a rank-0 int64, is the value of a symbol."""

    symbol: Symbol


class ExtentValue(NamedTuple):
    """The `Callee.source` of a call with no operand, whose one result, a rank-0 int64, is the value of a symbol."""

    symbol: Symbol


class SpelledType(NamedTuple):
    dtype: DType
    element: str
    shape: tuple[int | None, ...]  # None for `?`
    is_tensor: bool


_SMALL_FLOATS = "4E2M1FN 6E2M3FN 6E3M2FN 8E3M4 8E4M3 8E4M3FN 8E4M3FNUZ 8E4M3B11FNUZ 8E5M2 8E5M2FNUZ 8E8M0FNU"
_DTYPES = {"i1": BOOL, "f16": F16, "bf16": BF16, "f32": F32, "f64": F64, "complex<f32>": C64, "complex<f64>": C128}
_DTYPES |= {
    f"f{name}": np.dtype(getattr(ml_dtypes, f"float{name[0]}_{name[1:].lower()}")) for name in _SMALL_FLOATS.split()
}
_ELEMENTS = {dtype: name for name, dtype in _DTYPES.items()}


@functools.lru_cache(maxsize=4096)
def parse_type(text: str) -> SpelledType | None:
    """A scalar type or a ranked tensor type without an encoding. None for any other."""
    tensor = re.fullmatch(r"tensor<((?:(?:\d+|\?)x)*)(.*)>", text)
    extents, element = tensor.groups() if tensor else ("", text)
    dtype = I64 if element == "index" else _DTYPES.get(element)
    if dtype is None and (match := re.fullmatch(r"([su]?)i([1-9]\d*)", element)):
        dtype = integer(int(match[2]), signed=match[1] != "u")
    if dtype is None:
        return None
    shape = tuple(None if extent == "?" else int(extent) for extent in extents.split("x")[:-1])
    return SpelledType(dtype, element, shape, bool(tensor))


def element_type(dtype: DType, signless: bool = False) -> str:
    """The MLIR spelling of a dtype."""
    return _ELEMENTS.get(dtype) or f"{'ui' if kind(dtype) == 'u' and not signless else 'i'}{width(dtype)}"
