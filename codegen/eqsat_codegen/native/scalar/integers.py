"""The ops on integers and booleans."""

import operator
from collections.abc import Callable
from typing import TypeVar

from eqsat_codegen.native.llvm_text import Operand, i64, mangled
from eqsat_codegen.native.scalar.vectors import Vec, where

_Number = TypeVar("_Number")


def _quotient(a: Vec, b: Vec) -> Vec:
    """Truncated, and unspecified where `b` is 0."""
    divide = "sdiv" if a.signed else "udiv"
    if b.known not in (None, 0, -1):
        return a.binary(divide, b)
    # These two divisors could trap.
    awkward = (b + 1).unsigned < 2 if a.signed else b.eq(0)
    safe = where(awkward, 1, b)
    if a.width == 64 or a.lanes == 1:
        quotient = a.binary(divide, safe)
    else:
        # No vector unit divides integers, and a float with bits to spare cannot round up to the next whole number.
        element = "double" if a.width == 32 else "float"
        quotient = (a.to(element) / safe.to(element)).to(a.element)
    return where(awkward, -a, quotient) if a.signed else quotient


def _if_zero(b: Vec, then: float, otherwise: Vec) -> Vec:
    return otherwise if b.known else where(b.eq(0), then, otherwise)


def _floor_divmod(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    if b.known and b.known > 0 and b.known.bit_count() == 1:
        return a >> (b.known.bit_length() - 1), a & (b.known - 1)
    quotient = _quotient(a, b)
    rest = a - quotient * b
    if a.signed:
        overshot = rest < 0 if b.known and b.known > 0 else rest.ne(0) & ((rest ^ b) < 0)
        quotient, rest = where(overshot, quotient - 1, quotient), where(overshot, rest + b, rest)
    return _if_zero(b, 0, quotient), _if_zero(b, 0, rest)


def repeated_product(x: _Number, count: int, multiply: Callable[[_Number, _Number], _Number]) -> _Number:
    """Of one factor or more, by squaring."""
    result = x
    for bit in bin(count)[3:]:
        result = multiply(result, result)
        if bit == "1":
            result = multiply(result, x)
    return result


def whole_power(x: Vec, exponent: int) -> Vec:
    """For floats too. The exponent is not negative."""
    return repeated_product(x, exponent, operator.mul) if exponent else x.like(1)


def _power(a: Vec, b: Vec) -> Vec:
    if b.known is not None and b.known >= 0:
        return whole_power(a, b.known)
    fn = a.fn
    exponent = where(b < 0, b & 1, b) if b.signed else b

    def step(_: Operand, carried: list[Operand]) -> list[Operand]:
        result, square, rest = (Vec(fn, operand, signed=False) for operand in carried)
        return [x.operand for x in (where((rest & 1).ne(0), result * square, result), square * square, rest >> 1)]

    every_bit = fn.call(b.element, f"llvm.vector.reduce.or.{mangled(b.operand.type)}", exponent.operand)
    if b.width < 64:
        every_bit = fn.let("i64", f"zext {every_bit} to i64")
    unused_bits = fn.call("i64", "llvm.ctlz.i64", every_bit, Operand("i1", "false"))
    result = Vec(fn, fn.loop(unused_bits, i64(64), 1, step, [a.like(1).operand, a.operand, exponent.operand])[0])
    return where((b < 0) & abs(a).ne(1), 0, result) if b.signed else result


def _maximum(a: Vec, b: Vec) -> Vec:
    return a.intrinsic("smax" if a.signed else "umax", b)


def _minimum(a: Vec, b: Vec) -> Vec:
    return a.intrinsic("smin" if a.signed else "umin", b)


def _sign(x: Vec) -> Vec:
    return _minimum(_maximum(x, x.like(-1)) if x.signed else x, x.like(1))


def _logical_shift(opcode: str) -> Callable[[Vec, Vec], Vec]:
    return lambda x, count: where(count.unsigned < x.width, x.binary(opcode, count), 0)


INTEGER_OPS: dict[str, Callable[..., Vec]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: _if_zero(b, -1, _quotient(a, b)),
    "rem": lambda a, b: a - _quotient(a, b) * b,
    "floor_div": lambda a, b: _floor_divmod(a, b)[0],
    "mod": lambda a, b: _floor_divmod(a, b)[1],
    "pow": _power,
    "max": _maximum,
    "min": _minimum,
    "clamp": lambda low, x, high: _minimum(_maximum(x, low), high),
    "neg": operator.neg,
    "abs": abs,
    "sign": _sign,
    "signum": _sign,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shl": _logical_shift("shl"),
    "shr_logical": _logical_shift("lshr"),
    "shr_arith": lambda x, count: x.binary("ashr", _minimum(count.unsigned, count.like(x.width - 1))),
    "popcount": lambda x: x.intrinsic("ctpop"),
    "clz": lambda x: x.intrinsic("ctlz", Operand("i1", "false")),
}

BOOLEAN_OPS: dict[str, Callable[..., Vec]] = {
    **dict.fromkeys(("add", "max", "or"), operator.or_),
    **dict.fromkeys(("mul", "min", "and"), operator.and_),
    "xor": operator.xor,
    "not": operator.invert,
    "clamp": lambda low, x, high: (x | low) & high,
}
