"""Scalar ops in the arith, math and complex dialects. Integers are signless there, so the op carries the sign."""

from collections.abc import Sequence
from typing import Any

from eqsat.ir.mlir_notes import element_type
from eqsat.ir.nodes import Node, topological
from eqsat.ir.types import F32, DType, from_bits, kind, width
from eqsat_codegen.mlir.block import Block, Value
from eqsat_codegen.mlir.scalar_expansions import expand_scalar_op, uniform_value
from eqsat_codegen.mlir.spelling import listed, literal
from eqsat_codegen.mlir.stablehlo_names import COMPARISONS


def _named(dialect: str, same: str = "", **renamed: str) -> dict[str, str]:
    return {op: f"{dialect}.{name}" for op, name in ({op: op for op in same.split()} | renamed).items()}


_BITWISE = {"and": "arith.andi", "or": "arith.ori", "xor": "arith.xori"}
_INTEGER = _BITWISE | _named("arith", add="addi", sub="subi", mul="muli") | _named("math", popcount="ctpop", clz="ctlz")
_FUNCTIONS = "sqrt rsqrt exp expm1 log log1p sin cos tan tanh atan2"
# By kind of operand, the ops whose operands and result all have one type. Those that IREE cannot compile or link
# for every CPU (ipowi, erfc, log10, trunc, maxnumf) are left to be expanded.
_PLAIN = {
    "b": _BITWISE | _named("arith", add="ori", mul="andi", max="ori", min="andi"),
    "i": _INTEGER | _named("arith", max="maxsi", min="minsi") | _named("math", abs="absi"),
    "u": _INTEGER | _named("arith", max="maxui", min="minui"),
    "f": _named("arith", add="addf", sub="subf", mul="mulf", div="divf", rem="remf", neg="negf")
    | _named("arith", max="maximumf", min="minimumf")
    | _named("math", _FUNCTIONS, pow="powf", abs="absf", round_even="roundeven", round_away="round")
    | _named("math", "floor ceil copysign cbrt exp2 log2 erf")
    | _named("math", "asin acos atan sinh cosh asinh acosh atanh"),
    "c": _named("complex", f"{_FUNCTIONS} add sub mul div pow neg conj"),
}
_PARTS = _named("complex", "abs", real="re", imag="im", eq="eq", ne="neq")
_SHIFTS = {"shl": "arith.shli", "shr_logical": "arith.shrui", "shr_arith": "arith.shrsi"}


def scalar_type(dtype: DType) -> str:
    return element_type(dtype, signless=True)


def scalar_constant(block: Block, value: Any, dtype: DType) -> Value:
    type_ = scalar_type(dtype)
    if kind(dtype) == "c":
        part = scalar_type(value.real.dtype)
        parts = listed(f"{literal(x, x.dtype)} : {part}" for x in (value.real, value.imag))
        return block.pure(f"complex.constant [{parts}] : {type_}", type_)
    return block.pure(f"arith.constant {literal(value, dtype, True)}{f' : {type_}' * (type_ != 'i1')}", type_)


class ScalarWriter:
    """Writes rank-0 `pointwise` and `splat` nodes. `values` holds those of any other nodes that they use."""

    def __init__(self, block: Block, values: dict[Node, Value] | None = None) -> None:
        self.block = block
        self.values = values or {}

    def value(self, root: Node) -> Value:
        for node in topological([root], lambda node: node in self.values or node.op == "splat"):
            self.values[node] = self._direct(node) or self.value(expand_scalar_op(node))
        if root not in self.values:
            return scalar_constant(self.block, from_bits(root.attr, root.dtype), root.dtype)
        return self.values[root]

    def _direct(self, node: Node) -> Value | None:
        op, dtype = node.attr, node.args[-1].dtype
        family, type_ = kind(dtype), scalar_type(node.dtype)
        args = map(self.value, node.args)  # lazily, or an op that must be expanded would leave dead constants
        if op in _PLAIN[family]:
            return self._op(_PLAIN[family][op], *args)
        if op == "select":
            return self._op("arith.select", *args)
        if op == "complex":
            return self.block.pure(f"complex.create {listed(args)} : {type_}", type_)
        if family == "c":
            text = f"{_PARTS[op]} {listed(args)} : {scalar_type(dtype)}" if op in _PARTS else None
            return self.block.pure(text, type_) if text else None
        if op in COMPARISONS:
            return self._compare(op, family, *args)
        if op == "cast" and kind(node.dtype) not in "bc":
            return self._cast(next(args), dtype, node.dtype)
        if op == "bitcast" and kind(node.dtype) != "c":
            return self._convert("arith.bitcast", next(args), node.dtype)
        if family == "f":
            return None
        if op == "not":
            return self._op("arith.xori", next(args), self._integer(-1, dtype))
        if op == "neg":
            return self._op("arith.subi", self._integer(0, dtype), next(args))
        if op in ("div", "rem"):
            return self._divide(op, node.args)
        return self._shift(op, node.args) if op in _SHIFTS else None

    def _op(self, name: str, *args: Value) -> Value:
        return self.block.pure(f"{name} {listed(args)} : {args[-1].type}", args[-1].type)

    def _integer(self, number: int, dtype: DType) -> Value:
        return scalar_constant(self.block, number, dtype)

    def _compare(self, op: str, family: str, a: Value, b: Value) -> Value:
        if family == "f":
            return self.block.pure(f"arith.cmpf {'u' if op == 'ne' else 'o'}{op}, {a}, {b} : {a.type}", "i1")
        sign = "" if op in ("eq", "ne") else "s" if family == "i" else "u"
        return self.block.pure(f"arith.cmpi {sign}{op}, {a}, {b} : {a.type}", "i1")

    def _convert(self, name: str, x: Value, dtype: DType) -> Value:
        type_ = scalar_type(dtype)
        return x if x.type == type_ else self.block.pure(f"{name} {x} : {x.type} to {type_}", type_)

    def _cast(self, x: Value, source: DType, target: DType) -> Value:
        sign = "s" if kind(source) == "i" else "u"
        if kind(source) != "f":
            if kind(target) == "f":
                return self._convert(f"arith.{sign}itofp", x, target)
            return self._convert(f"arith.ext{sign}i" if width(target) > width(source) else "arith.trunci", x, target)
        if width(source) < 32 and (kind(target) != "f" or width(source) == width(target)) and source != target:
            x, source = self._convert("arith.extf", x, F32), F32
        if kind(target) == "f":
            return self._convert("arith.extf" if width(target) > width(source) else "arith.truncf", x, target)
        return self._saturate(x, source, target)

    def _saturate(self, x: Value, source: DType, target: DType) -> Value:
        """arith leaves a float that is out of range undefined."""
        signed = kind(target) == "i"
        past = 1 << (width(target) - signed)
        result = self._convert("arith.fptosi" if signed else "arith.fptoui", x, target)
        for order, bound, limit in (("le", -past * signed, -past * signed), ("ge", past, past - 1)):
            edge = scalar_constant(self.block, source.type(float(bound) if past.bit_length() < 128 else "inf"), source)
            result = self._op("arith.select", self._compare(order, "f", x, edge), self._integer(limit, target), result)
        return self._op("arith.select", self._compare("ne", "f", x, x), self._integer(0, target), result)

    def _divide(self, op: str, operands: Sequence[Node]) -> Value:
        """arith leaves division by zero, and the overflow of the least integer over -1, undefined."""
        (a, b), dtype, known = map(self.value, operands), operands[0].dtype, uniform_value(operands[1])
        family = kind(dtype)
        name = f"arith.{op}{'s' if family == 'i' else 'u'}i"
        if known is not None and int(known) not in (0, -1):
            return self._op(name, a, b)
        avoided = by_zero = self._compare("eq", family, b, self._integer(0, dtype))
        if family == "i":
            least = self._compare("eq", family, a, self._integer(-1 << (width(dtype) - 1), dtype))
            overflows = self._op("arith.andi", least, self._compare("eq", family, b, self._integer(-1, dtype)))
            avoided = self._op("arith.ori", by_zero, overflows)
        result = self._op(name, a, self._op("arith.select", avoided, self._integer(1, dtype), b))
        return self._op("arith.select", by_zero, self._integer(-1, dtype) if op == "div" else a, result)

    def _shift(self, op: str, operands: Sequence[Node]) -> Value:
        """arith leaves a shift by the width or more undefined."""
        (x, count), dtype, known = map(self.value, operands), operands[0].dtype, uniform_value(operands[1])
        if known is not None and 0 <= int(known) < width(dtype):
            return self._op(_SHIFTS[op], x, count)
        most = self._integer(width(dtype) - 1, dtype)
        shifted = self._op(_SHIFTS[op], x, self._op("arith.minui", count, most))
        if op == "shr_arith":
            return shifted
        return self._op("arith.select", self._compare("le", "u", count, most), shifted, self._integer(0, dtype))
