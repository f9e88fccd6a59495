"""The values of printed attributes."""

import ast
import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.errors import ProgramError, UnsupportedError
from eqsat.frontends.mlir.syntax import dictionary, split
from eqsat.ir.index import Index, combine, digit
from eqsat.ir.mlir_notes import parse_type
from eqsat.ir.types import BOOL, DType, kind, real_dtype, width

DYNAMIC = -(1 << 63)  # in a list of offsets or sizes: the value is an operand


def number(text: str, default: int = 0) -> int:
    """An integer attribute, such as `3 : i64`."""
    return int(text.split()[0]) if text else default


def integers(text: str) -> list[int]:
    """The entries of `array<i64: 1, 2>`, `[1, 2]` or a dense attribute, in order. Booleans count as 0 and 1."""
    if text.startswith("dense"):
        return [int(entry) for entry in elements(text).flat]
    return [int(word == "true" if word[0] in "tf" else word) for word in re.findall(r"-?\b\d+|true|false", text)]


def keyword(text: str) -> str:
    """The case of an enumeration, such as `#stablehlo<fft_type FFT>`."""
    return re.findall(r"\w+", text)[-1] if text else ""


def fields(text: str) -> dict[str, list[int]]:
    """The fields of an attribute such as `#stablehlo.dot<lhs_contracting_dimensions = [1]>`."""
    return {name: integers(value) for name, value in dictionary(text[text.index("<") + 1 : -1]).items()}


def elements(text: str, resources: str = "") -> np.ndarray:
    """A scalar, dense or resource attribute. A splat is a broadcast array, and takes no memory."""
    literal, _, type_text = (text, "", "i1") if text in ("true", "false") else text.rpartition(" : ")
    type_: Any = parse_type(type_text)
    if type_ is None or literal.startswith("sparse"):
        raise UnsupportedError(f"cannot read a constant of the form {text[:40]}")
    if literal.startswith("dense_resource<"):
        blob = re.search(rf'\s{re.escape(literal[15:-1])}: "0x\w{{8}}(\w*)"', resources)
        if blob is None:
            raise UnsupportedError(f"the file does not hold the data of {literal}")
        values = _from_bytes(bytes.fromhex(blob[1]), type_.dtype, math.prod(type_.shape))
    elif literal.startswith('dense<"'):
        values = _from_bytes(bytes.fromhex(literal[9:-2]), type_.dtype, math.prod(type_.shape))
    else:
        values = from_words(re.findall(r"[\w.+-]+", literal.removeprefix("dense<")), type_.dtype)
    return np.broadcast_to(values.reshape(()), type_.shape) if values.size == 1 else values.reshape(type_.shape)


def from_words(words: Sequence[str], dtype: DType) -> np.ndarray:
    """Printed numbers. A complex one takes two words, and a float may be its bits in hexadecimal."""
    if dtype == BOOL:
        return np.array([word in ("true", "1", "-1") for word in words], BOOL)
    if kind(dtype) in "iu":
        return _from_integers([int(word == "true" if word[0] in "tf" else word) for word in words], dtype)
    part = real_dtype(dtype)
    values = np.array([0.0 if word.startswith("0x") else float(word) for word in words]).astype(part)
    for position, word in enumerate(words):
        if word.startswith("0x"):
            values.view(f"u{part.itemsize}")[position] = int(word, 16)
    return values.view(dtype)


def _from_integers(values: Sequence[int], dtype: DType) -> np.ndarray:
    try:
        return np.array(values, dtype[0] if dtype.names else dtype).view(dtype)
    except OverflowError:
        raise UnsupportedError("an integer constant needs more than 64 bits") from None


def _from_bytes(data: bytes, dtype: DType, count: int) -> np.ndarray:
    if dtype == BOOL and len(data) == (count + 7) // 8 < count:
        return np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little").view(BOOL)
    bits = width(dtype)
    size = (bits + 7) // 8
    if len(data) != count * size:
        raise ProgramError(f"a constant of {count} elements has {len(data)} bytes of data")
    if not dtype.names:
        return np.frombuffer(data, np.uint8) != 0 if dtype == BOOL else np.frombuffer(data, dtype)
    sign = (kind(dtype) == "i") << (bits - 1)
    words = (int.from_bytes(data[k : k + size], "little") % (1 << bits) for k in range(0, len(data), size))
    return _from_integers([(word ^ sign) - sign for word in words], dtype)


class AffineMap:
    """An `affine_map` attribute. Its results are Python expressions, in which `@` stands for `ceildiv`."""

    def __init__(self, text: str) -> None:
        inputs, _, outputs = text.removeprefix("affine_map<")[:-1].partition(" -> ")
        self.inputs = re.findall(r"\w+", inputs)
        outputs = outputs.replace("floordiv", "//").replace("ceildiv", "@").replace("mod", "%")
        self.results = [ast.parse(result, mode="eval").body for result in split(outputs[1:-1])]

    @functools.cached_property
    def dimensions(self) -> list[int | None]:
        """For each result, the number of the input that it is, if it is no more than that."""
        return [self.inputs.index(e.id) if isinstance(e, ast.Name) else None for e in self.results]

    def indices(self, values: Sequence[Index]) -> tuple[Index, ...]:
        named = dict(zip(self.inputs, values))
        return tuple(_index(result, named) for result in self.results)


@functools.lru_cache(maxsize=256)
def affine_maps(text: str) -> tuple[AffineMap, ...]:
    return tuple(AffineMap(entry) for entry in split(text[1:-1]))


def _index(expression: ast.expr, values: dict[str, Index]) -> Index:
    if isinstance(expression, ast.Name):
        return values[expression.id]
    if isinstance(expression, ast.UnaryOp):
        return combine([(_index(expression.operand, values), -1)])
    if not isinstance(expression, ast.BinOp):
        return Index(ast.literal_eval(expression))
    left, right, op = _index(expression.left, values), _index(expression.right, values), type(expression.op)
    if op in (ast.Add, ast.Sub):
        return combine([(left, 1), (right, 1 if op is ast.Add else -1)])
    if op is ast.Mult and not right.terms:
        return combine([(left, right.offset)])
    if right.terms or right.offset <= 0 or math.isinf(left.bounds[1] - left.bounds[0]):
        raise UnsupportedError("an indexing map divides by a number that is not positive, or divides a dynamic extent")
    divisor = right.offset
    if op is ast.Mod:
        return digit(left, 1, divisor)
    left = left.shifted(divisor - 1) if op is ast.MatMult else left
    low, high = (bound // divisor for bound in left.bounds)
    return digit(left.shifted(-low * divisor), divisor, high - low + 1).shifted(low)
