"""A vector register with Python's operators, so that a formula reads as one. Each operator emits one instruction."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from eqsat_codegen.native.llvm_text import Function, Operand, lanes_and_element, mangled, vector

WIDTHS = {"i1": 1, "i8": 8, "i16": 16, "half": 16, "i32": 32, "float": 32, "i64": 64, "double": 64}


class FloatFormat(NamedTuple):
    fraction_bits: int
    bias: int

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def largest(self) -> float:
        return (2 - 2.0**-self.fraction_bits) * 2.0**self.bias


FORMATS = {"float": FloatFormat(23, 127), "double": FloatFormat(52, 1023)}


def rounded(number: float, element: str) -> float:
    """The nearest value of a float type."""
    return struct.unpack("f", struct.pack("f", number))[0] if element == "float" else float(number)


def literal(number: float, element: str) -> str:
    if element in FORMATS:
        text = "0x" + struct.pack(">d", rounded(number, element)).hex()
    elif element == "i1":
        text = "true" if number else "false"
    else:
        half_range = 1 << (WIDTHS[element] - 1)
        text = str((int(number) + half_range) % (2 * half_range) - half_range)
    return f"{element} {text}"


def splat(number: float, lanes: int, element: str) -> Operand:
    return Operand(vector(lanes, element), f"splat ({literal(number, element)})")


class Vec:
    """Floats, integers or a mask. `signed` picks an integer's comparisons, right shifts and conversions."""

    __slots__ = ("element", "fn", "lanes", "operand", "signed")

    def __init__(self, fn: Function, operand: Operand, signed: bool = True) -> None:
        self.fn, self.operand = fn, operand
        self.lanes, self.element = lanes_and_element(operand.type)
        self.signed = signed and self.element != "i1"

    @property
    def width(self) -> int:
        return WIDTHS[self.element]

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def single(self) -> bool:
        return self.element == "float"

    @property
    def format(self) -> FloatFormat:
        return FORMATS[self.element]

    @property
    def known(self) -> Any:
        """The number in every lane of a constant, or else None."""
        if not self.operand.name.startswith("splat ("):
            return None
        text = self.operand.name[:-1].split()[-1]
        if self.is_float:
            return struct.unpack(">d", bytes.fromhex(text[2:]))[0] if text.startswith("0x") else float(text)
        number = int({"true": "1", "false": "0"}.get(text, text))
        return number if self.signed else number % (1 << self.width)

    def has(self, feature: str) -> bool:
        return self.fn.module.machine.has(feature)

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or self.fn.module.machine.triple.startswith(("aarch64", "arm64"))

    def like(self, other: Lanes) -> Vec:
        """A number as a constant of this type. A vector passes through."""
        if isinstance(other, Vec):
            return other
        return Vec(self.fn, splat(other, self.lanes, self.element), self.signed)

    def emit(self, instruction: str, element: str | None = None) -> Vec:
        return Vec(self.fn, self.fn.let(vector(self.lanes, element or self.element), instruction), self.signed)

    def intrinsic(self, name: str, *others: Vec | Operand) -> Vec:
        operands = [other.operand if isinstance(other, Vec) else other for other in others]
        type_ = self.operand.type
        return Vec(self.fn, self.fn.call(type_, f"llvm.{name}.{mangled(type_)}", self.operand, *operands), self.signed)

    def binary(self, opcode: str, other: Lanes) -> Vec:
        return Vec(self.fn, self.fn.binary(opcode, self.operand, self.like(other).operand), self.signed)

    def convert(self, opcode: str, element: str) -> Vec:
        if element == self.element:
            return self
        return self.emit(f"{opcode} {self.operand} to {vector(self.lanes, element)}", element)

    def to(self, element: str) -> Vec:
        """The same number in another type. A float that is out of an integer type's range becomes poison."""
        grows, sign = WIDTHS[element] > self.width, "s" if self.signed else "u"
        if element in ("half", *FORMATS):
            return self.convert(("fpext" if grows else "fptrunc") if self.is_float else f"{sign}itofp", element)
        if self.is_float:
            return self.convert(f"fpto{sign}i", element)
        return self.convert(("sext" if self.signed else "zext") if grows else "trunc", element)

    def with_sign(self, signed: bool) -> Vec:
        return Vec(self.fn, self.operand, signed)

    @property
    def unsigned(self) -> Vec:
        return self.with_sign(False)

    def bits(self) -> Vec:
        return self.convert("bitcast", f"i{self.width}").with_sign(True)

    def as_float(self) -> Vec:
        return self.convert("bitcast", {16: "half", 32: "float", 64: "double"}[self.width]).with_sign(True)

    def compare(self, predicate: str, other: Lanes) -> Vec:
        opcode = "fcmp" if self.is_float else "icmp"
        return self.emit(f"{opcode} {predicate} {self.operand}, {self.like(other).operand.name}", "i1")

    def _order(self, relation: str, other: Lanes) -> Vec:
        return self.compare(("o" if self.is_float else "s" if self.signed else "u") + relation, other)

    def eq(self, other: Lanes) -> Vec:
        return self.compare("oeq" if self.is_float else "eq", other)

    def ne(self, other: Lanes) -> Vec:
        return self.compare("une" if self.is_float else "ne", other)

    def is_nan(self) -> Vec:
        return self.compare("uno", 0)

    def is_finite(self) -> Vec:
        return abs(self) < math.inf

    def any(self) -> Operand:
        """Whether a mask is set in some lane, as an i1."""
        packed = self.fn.let(f"i{self.lanes}", f"bitcast {self.operand} to i{self.lanes}")
        return self.fn.let("i1", f"icmp ne {packed}, 0")

    def __lt__(self, other: Lanes) -> Vec:
        return self._order("lt", other)

    def __le__(self, other: Lanes) -> Vec:
        return self._order("le", other)

    def __gt__(self, other: Lanes) -> Vec:
        return self._order("gt", other)

    def __ge__(self, other: Lanes) -> Vec:
        return self._order("ge", other)

    def __add__(self, other: Lanes) -> Vec:
        return self.binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Lanes) -> Vec:
        return self.binary("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Lanes) -> Vec:
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Lanes) -> Vec:
        return self.binary("fdiv", other)

    def __and__(self, other: Lanes) -> Vec:
        return self.binary("and", other)

    def __or__(self, other: Lanes) -> Vec:
        return self.binary("or", other)

    def __xor__(self, other: Lanes) -> Vec:
        return self.binary("xor", other)

    def __lshift__(self, other: Lanes) -> Vec:
        return self.binary("shl", other)

    def __rshift__(self, other: Lanes) -> Vec:
        return self.binary("ashr" if self.signed else "lshr", other)

    def __radd__(self, other: float) -> Vec:
        return self + other

    def __rmul__(self, other: float) -> Vec:
        return self * other

    def __rsub__(self, other: float) -> Vec:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Vec:
        return self.like(other) / self

    def __neg__(self) -> Vec:
        return self.emit(f"fneg {self.operand}") if self.is_float else 0 - self

    def __invert__(self) -> Vec:
        return self ^ -1

    def __abs__(self) -> Vec:
        if self.is_float:
            return self.intrinsic("fabs")
        return self.intrinsic("abs", Operand("i1", "false")) if self.signed else self

    def __bool__(self) -> bool:
        raise TypeError("a vector has no truth value until it runs; use `where`")


Lanes: TypeAlias = Vec | float


def where(mask: Vec, chosen: Lanes, other: Lanes) -> Vec:
    model = chosen if isinstance(chosen, Vec) else other
    assert isinstance(model, Vec)
    return model.emit(f"select {mask.operand}, {model.like(chosen).operand}, {model.like(other).operand}")


def at_least(x: Vec, low: Lanes) -> Vec:
    """One instruction, which gives `x` if either is NaN."""
    return where(x < low, low, x)


def at_most(x: Vec, high: Lanes) -> Vec:
    """One instruction, which gives `x` if either is NaN."""
    return where(x > high, high, x)


def fma(a: Vec, b: Lanes, c: Lanes) -> Vec:
    """a * b + c, rounded once where the target can and twice elsewhere."""
    return a.intrinsic("fma", a.like(b), a.like(c)) if a.has_fma else a * b + c


def polynomial(x: Vec, coefficients: Sequence[Lanes]) -> Vec:
    """The constant term comes first. A long one runs as two chains of Horner's rule, which halves its latency."""
    if len(coefficients) > 9:
        square = x * x
        higher = fma(_horner(square, coefficients[3::2]), x, _horner(square, coefficients[2::2]))
        coefficients = [*coefficients[:2], higher]
    return _horner(x, coefficients)


def _horner(x: Vec, coefficients: Sequence[Lanes]) -> Vec:
    *lower, highest = coefficients
    return functools.reduce(lambda total, coefficient: fma(total, x, coefficient), reversed(lower), x.like(highest))


def copysign(magnitude: Lanes, sign: Vec) -> Vec:
    return sign.like(magnitude).intrinsic("copysign", sign)


def sqrt(x: Vec) -> Vec:
    return x.intrinsic("sqrt")
