"""Types, literals, names and attributes in MLIR's syntax."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from eqsat.ir.mlir_notes import Attributes, element_type
from eqsat.ir.types import NATIVE_DTYPES, DType, Symbol, TensorType, kind, width

_LONGEST_LIST = 64  # larger constants print as their bytes, which is shorter and much quicker to write and to parse


def shaped(shape: Iterable[Any], element: str) -> str:
    extents = "".join("?x" if extent is None or isinstance(extent, Symbol) else f"{extent}x" for extent in shape)
    return f"tensor<{extents}{element}>"


@functools.lru_cache(maxsize=4096)
def tensor_type(type_: TensorType, signless: bool = False) -> str:
    return shaped(type_.shape, element_type(type_.dtype, signless))


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def i64_array(numbers: Iterable[int]) -> str:
    text = listed(numbers)
    return f"array<i64: {text}>" if text else "array<i64>"


def quoted(text: str) -> str:
    """A string literal that holds any text."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data) + '"'


def identifier(name: str) -> str:
    """The name of a symbol, without its `@`, or of an attribute."""
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$.]*", name) else quoted(name)


def entries(attributes: Attributes) -> list[str]:
    return [identifier(name) + ("" if value == "unit" else f" = {value}") for name, value in attributes]


def dictionary(attributes: Attributes) -> str:
    """With a space before it, or nothing if there are no attributes."""
    return f" {{{listed(entries(attributes))}}}" if attributes else ""


def literal(value: Any, dtype: DType, signless: bool = False) -> str:
    """One element, which parses back to the same bits."""
    if kind(dtype) == "b":
        return "true" if value else "false"
    if kind(dtype) in "iu":
        number = int(value)
        return str(number - (1 << width(dtype)) if signless and number >> (width(dtype) - 1) == 1 else number)
    if kind(dtype) == "c":
        return f"({literal(value.real, value.real.dtype)}, {literal(value.imag, value.imag.dtype)})"
    if not np.isfinite(value):
        return f"0x{int(value.view(f'u{dtype.itemsize}')):0{2 * dtype.itemsize}X}"
    # MLIR reads a decimal as a double and rounds that, so the shortest digits of a narrower type can miss.
    digits = str(value) if dtype.type(float(str(value))).tobytes() == value.tobytes() else repr(float(value))
    mantissa, _, exponent = repr(float(digits)).partition("e")
    return mantissa + ".0" * ("." not in mantissa) + f"e{exponent}" * bool(exponent)


def dense(array: np.ndarray, signless: bool = False) -> str:
    if array.size > _LONGEST_LIST and array.dtype in NATIVE_DTYPES and kind(array.dtype) != "b":
        return f'dense<"0x{array.tobytes().hex().upper()}">'
    values = array[array.dtype.names[0]] if array.dtype.names else array
    items = [literal(value, array.dtype, signless) for value in values.flat]
    for extent in reversed(array.shape):
        items = [f"[{listed(items[k : k + extent])}]" for k in range(0, len(items), extent)]
    return f"dense<{items[0]}>"
