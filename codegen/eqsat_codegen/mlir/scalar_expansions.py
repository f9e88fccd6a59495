"""Scalar ops in terms of others, for the dialects that lack them. None of these is an optimization."""

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from eqsat.errors import UnsupportedError
from eqsat.ir import build
from eqsat.ir.access import VIEWS
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, C64, F32, HALVES, DType, from_bits, integer, kind, width


def apply(op: str, *operands: Any) -> Node:
    """A pointwise node. A Python number takes the dtype of the other operands."""
    like = next(x for x in operands[op == "select" :] if isinstance(x, Node))
    return build.pointwise(op, *(x if isinstance(x, Node) else build.splat(x, like.dtype) for x in operands))


def uniform_value(x: Node) -> Any:
    """The one value that a tensor is known to hold everywhere, or None."""
    while x.op in VIEWS:
        x = x.args[0]
    return from_bits(x.attr, x.dtype) if x.op == "splat" else None


def bit_counts(node: Node) -> tuple[int, int]:
    """The exponent bits and the mantissa bits of a `reduce_precision`."""
    exponent, mantissa = map(uniform_value, node.args[1:])
    if exponent is None or mantissa is None:
        raise UnsupportedError(f"{node.origin or 'program'}: reduce_precision needs constant bit counts in MLIR")
    return int(exponent), int(mantissa)


def expand_scalar_op(node: Node) -> Node:
    """An equal node over the same operands, which does not use this op on this kind of operand."""
    op, x = node.attr, node.args[-1]
    if op == "cast":
        return apply("ne", x, 0) if node.dtype == BOOL else _cast_by_parts(x, node.dtype)
    if op == "bitcast":
        return _bitcast_by_parts(x, node.dtype)
    if op == "reduce_precision":
        return _reduce_precision(node.args[0], *bit_counts(node))
    if op in ("lt", "le", "gt", "ge"):
        return _complex_order(op, *node.args)
    if op in ("cosh", "erfc", "hypot", "log2", "log10", "logistic", "sinh") and x.dtype in HALVES:
        return build.cast(apply(op, *(build.cast(arg, F32) for arg in node.args)), x.dtype)
    return _EXPANSIONS[op](*node.args)


def _bitcast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else build.pointwise("bitcast", x, dtype=dtype)


def _bits(x: Node) -> Node:
    return _bitcast(x, integer(width(x.dtype), signed=False))


def _parts(z: Node) -> tuple[Node, Node]:
    return apply("real", z), apply("imag", z)


def _cast_by_parts(x: Node, dtype: DType) -> Node:
    if kind(dtype) != "c":
        return build.cast(apply("real", x), dtype)
    part = np.finfo(dtype).dtype
    if kind(x.dtype) != "c":
        return apply("complex", build.cast(x, part), 0)
    return apply("complex", *(build.cast(value, part) for value in _parts(x)))


def _bitcast_by_parts(x: Node, dtype: DType) -> Node:
    half, whole = np.dtype("uint32"), np.dtype("uint64")
    if x.dtype == C64:
        low, high = (build.cast(_bits(part), whole) for part in _parts(x))
        return _bitcast(apply("or", low, apply("shl", high, 32)), dtype)
    halves = (_bits(x), apply("shr_logical", _bits(x), 32))
    return apply("complex", *(_bitcast(build.cast(bits, half), F32) for bits in halves))


def _complex_order(op: str, a: Node, b: Node) -> Node:
    (a_real, a_imag), (b_real, b_imag) = _parts(a), _parts(b)
    ordered = apply("and", apply("eq", a_imag, a_imag), apply("eq", b_imag, b_imag))
    by_real = apply("and", apply(op[0] + "t", a_real, b_real), ordered)
    return apply("or", by_real, apply("and", apply("eq", a_real, b_real), apply(op, a_imag, b_imag)))


def _extreme(order: str) -> Callable[[Node, Node], Node]:
    return lambda a, b: apply("select", apply("or", apply("ne", a, a), apply(order, a, b)), a, b)


def _extreme_number(op: str) -> Callable[[Node, Node], Node]:
    return lambda a, b: apply("select", apply("ne", a, a), b, apply("select", apply("ne", b, b), a, apply(op, a, b)))


def _wrong_side(remainder: Node, divisor: Node) -> Node:
    """Whether truncating division rounded up."""
    signs_differ = apply("ne", apply("lt", remainder, 0), apply("lt", divisor, 0))
    return apply("and", apply("ne", remainder, 0), signs_differ)


def _mod(a: Node, b: Node) -> Node:
    result = apply("rem", a, b)
    if kind(a.dtype) != "u":
        result = apply("select", _wrong_side(result, b), apply("add", result, b), result)
    if kind(a.dtype) == "f":
        return apply("select", apply("eq", result, 0), apply("copysign", 0, b), result)
    return apply("select", apply("eq", b, 0), 0, result)


def _floor_div(a: Node, b: Node) -> Node:
    if kind(a.dtype) == "f" and a.dtype.itemsize < 4:
        return build.cast(_floor_div(build.cast(a, F32), build.cast(b, F32)), a.dtype)
    plain, remainder = apply("div", a, b), apply("rem", a, b)
    quotient = apply("div", apply("sub", a, remainder), b) if kind(a.dtype) == "f" else plain
    if kind(a.dtype) != "u":
        quotient = apply("select", _wrong_side(remainder, b), apply("sub", quotient, 1), quotient)
    if kind(a.dtype) != "f":
        return apply("select", apply("eq", b, 0), 0, quotient)
    below = apply("floor", quotient)  # the quotient is whole but for rounding
    nearest = apply("select", apply("gt", apply("sub", quotient, below), 0.5), apply("add", below, 1), below)
    signed = apply("select", apply("eq", quotient, 0), apply("copysign", 0, plain), nearest)
    return apply("select", apply("eq", b, 0), plain, signed)


def _integer_power(base: Node, exponent: Node) -> Node:
    known = uniform_value(exponent)
    result = build.splat(1, base.dtype)
    square = base
    for bit in range(width(base.dtype) if known is None else max(int(known).bit_length(), 1)):
        if known is None:
            is_set = apply("ne", apply("and", apply("shr_logical", exponent, bit), 1), 0)
            result = apply("select", is_set, apply("mul", result, square), result)
        elif int(known) >> bit & 1:
            result = square if result.op == "splat" and bit == 0 else apply("mul", result, square)
        square = apply("mul", square, square)
    if kind(base.dtype) == "u" or (known is not None and known >= 0):
        return result
    return apply("select", apply("and", apply("lt", exponent, 0), apply("ne", apply("abs", base), 1)), 0, result)


def _sign(x: Node) -> Node:
    if kind(x.dtype) == "u":
        return apply("min", x, 1)
    return apply("select", apply("eq", x, 0), 0, apply("signum", x)) if kind(x.dtype) in "fc" else apply("signum", x)


def _signum(x: Node) -> Node:
    if kind(x.dtype) == "c":
        unit = apply("complex", *(apply("div", part, apply("abs", x)) for part in _parts(x)))
        return apply("select", apply("eq", x, 0), x, unit)
    if kind(x.dtype) == "f":
        return apply("select", apply("gt", apply("abs", x), 0), apply("copysign", 1, x), x)
    return apply("min", x, 1) if kind(x.dtype) == "u" else apply("min", apply("max", x, -1), 1)


def _copysign(a: Node, b: Node) -> Node:
    sign = 1 << (width(a.dtype) - 1)
    return _bitcast(apply("or", apply("and", _bits(a), sign - 1), apply("and", _bits(b), sign)), a.dtype)


def _nextafter(a: Node, b: Node) -> Node:
    outwards = apply("eq", apply("lt", a, b), apply("gt", a, 0))
    stepped = apply("select", outwards, apply("add", _bits(a), 1), apply("sub", _bits(a), 1))
    least = apply("or", apply("and", _bits(b), 1 << (width(a.dtype) - 1)), 1)
    moved = _bitcast(apply("select", apply("eq", a, 0), least, stepped), a.dtype)
    either_nan = apply("or", apply("ne", a, a), apply("ne", b, b))
    return apply("select", either_nan, apply("add", a, b), apply("select", apply("eq", a, b), b, moved))


def _reduce_precision(x: Node, exponent_bits: int, mantissa_bits: int) -> Node:
    info, bits = ml_dtypes.finfo(x.dtype), _bits(x)
    everything = (1 << width(x.dtype)) - 1
    if (lost := info.nmant - mantissa_bits) > 0:
        odd = apply("and", apply("shr_logical", bits, lost), 1)  # ties go to even
        bits = apply("and", apply("add", bits, apply("add", odd, (1 << (lost - 1)) - 1)), everything >> lost << lost)
    rounded = _bitcast(bits, x.dtype)
    if exponent_bits < info.nexp:
        bias, size = 2 ** (exponent_bits - 1) - 1, apply("abs", rounded)
        ranged = apply("select", apply("ge", size, 2.0 ** (bias + 1)), math.inf, size)
        rounded = apply("copysign", apply("select", apply("lt", size, 2.0 ** (1 - bias)), 0, ranged), x)
    return apply("select", apply("ne", x, x), x, rounded)


def _hypot(a: Node, b: Node) -> Node:
    infinite = apply("or", *(apply("eq", apply("abs", x), math.inf) for x in (a, b)))
    return apply("select", infinite, math.inf, apply("abs", apply("complex", a, b)))


def _logarithm(base: int) -> Callable[[Node], Node]:
    def expansion(x: Node) -> Node:
        def roughly(y: Node) -> Node:
            return apply("mul", apply("log", y), 1 / math.log(base))

        if kind(x.dtype) == "c":
            return apply("complex", *(apply("div", part, math.log(base)) for part in _parts(apply("log", x))))
        # The whole part is taken out first, so that a power of the base has an exact logarithm.
        reach = int(-math.log(np.finfo(x.dtype).smallest_normal, base)) - 1
        whole = apply("clamp", -reach, apply("round_even", roughly(x)), reach)
        return apply("add", whole, roughly(apply("div", x, apply("pow", base, whole))))

    return expansion


def _logistic(x: Node) -> Node:
    negative = apply("lt", apply("real", x) if kind(x.dtype) == "c" else x, 0)
    small = apply("exp", apply("select", negative, x, apply("neg", x)))
    return apply("div", apply("select", negative, small, 1), apply("add", small, 1))


def _erfc(x: Node) -> Node:
    """Above 1/2, where 1 - erf(x) would cancel: the trapezoidal rule on an integral for it, plus its pole's term."""
    step, count = (0.7, 6) if x.dtype == F32 else (0.5, 12)
    y = apply("min", x, 30)
    square = apply("mul", y, y)
    total = apply("div", 0.5, square)
    for k in range(1, count + 1):
        total = apply("add", total, apply("div", math.exp(-((k * step) ** 2)), apply("add", square, (k * step) ** 2)))
    coarse = apply("div", apply("floor", apply("mul", y, 64)), 64)  # its square is exact
    small = apply("exp", apply("mul", apply("sub", coarse, y), apply("add", coarse, y)))
    scaled = apply("mul", apply("mul", apply("mul", y, 2 * step / math.pi), total), small)
    tail = apply("mul", scaled, apply("exp", apply("neg", apply("mul", coarse, coarse))))
    pole = apply("div", 2, apply("expm1", apply("mul", y, 2 * math.pi / step)))
    tail = apply("select", apply("lt", y, math.pi / step), apply("sub", tail, pole), tail)
    return apply("select", apply("lt", x, 0.5), apply("sub", 1, apply("erf", x)), tail)


def _times_i(z: Node) -> Node:
    return apply("complex", apply("neg", apply("imag", z)), apply("real", z))


def _over_i(z: Node) -> Node:
    return apply("complex", apply("imag", z), apply("neg", apply("real", z)))


def _hyperbolic(x: Node, moderate: Node) -> Node:
    """The magnitude of sinh or cosh. Far out they are both exp|x| / 2, which is finite for longer than exp|x| is."""
    root = apply("exp", apply("mul", apply("abs", x), 0.5))
    return apply("select", apply("lt", apply("abs", x), 80), moderate, apply("mul", apply("mul", root, 0.5), root))


def _sinh(x: Node) -> Node:
    if kind(x.dtype) == "c":
        return _over_i(apply("sin", _times_i(x)))
    growth = apply("expm1", apply("abs", x))
    twice = apply("add", growth, apply("div", growth, apply("add", growth, 1)))
    size = _hyperbolic(x, apply("mul", twice, 0.5))
    return apply("select", apply("lt", apply("abs", x), 2.0**-30), x, apply("copysign", size, x))


def _cosh(x: Node) -> Node:
    if kind(x.dtype) == "c":
        return apply("cos", _times_i(x))
    rising = apply("exp", apply("abs", x))
    return _hyperbolic(x, apply("add", apply("mul", rising, 0.5), apply("div", 0.5, rising)))


def _shifted_root(z: Node, by: int) -> tuple[Node, Node]:
    """The parts of sqrt(z + by), keeping the sign of a zero imaginary part, which picks the side of a branch cut."""
    return _parts(apply("sqrt", apply("complex", apply("add", apply("real", z), by), apply("imag", z))))


def _complex_arcs(z: Node) -> tuple[Node, Node]:
    """asin(z) and acos(z), by Kahan's formulas."""
    (a, b), (c, d) = _shifted_root(apply("neg", z), 1), _shifted_root(z, 1)
    height = apply("asinh", apply("sub", apply("mul", a, d), apply("mul", b, c)))
    sine = apply("atan2", apply("real", z), apply("sub", apply("mul", a, c), apply("mul", b, d)))
    cosine = apply("mul", apply("atan2", a, c), 2)
    return apply("complex", sine, height), apply("complex", cosine, apply("neg", height))


def _complex_acosh(z: Node) -> Node:
    (a, b), (c, d) = _shifted_root(z, -1), _shifted_root(z, 1)
    size = apply("asinh", apply("add", apply("mul", a, c), apply("mul", b, d)))
    return apply("complex", size, apply("mul", apply("atan2", b, c), 2))


def _complex_atanh(z: Node) -> Node:
    twice = apply("sub", apply("log1p", z), apply("log1p", apply("neg", z)))
    return apply("complex", *(apply("mul", part, 0.5) for part in _parts(twice)))


_EXPANSIONS: dict[str, Callable[..., Node]] = {
    "abs": lambda x: x,  # unsigned
    "acos": lambda z: _complex_arcs(z)[1],
    "acosh": _complex_acosh,
    "asin": lambda z: _complex_arcs(z)[0],
    "asinh": lambda z: _over_i(apply("asin", _times_i(z))),
    "atan": lambda z: _over_i(apply("atanh", _times_i(z))),
    "atanh": _complex_atanh,
    "clamp": lambda low, x, high: apply("min", apply("max", x, low), high),
    "conj": lambda z: apply("complex", apply("real", z), apply("neg", apply("imag", z))),
    "copysign": _copysign,
    "cosh": _cosh,
    "erfc": _erfc,
    "exp2": lambda x: apply("pow", 2, x),
    "floor_div": _floor_div,
    "fmax": _extreme_number("max"),
    "fmin": _extreme_number("min"),
    "hypot": _hypot,
    "is_finite": lambda x: apply("lt", apply("abs", x), math.inf),
    "log10": _logarithm(10),
    "log2": _logarithm(2),
    "logistic": _logistic,
    "max": _extreme("ge"),
    "min": _extreme("le"),
    "mod": _mod,
    "nextafter": _nextafter,
    "pow": _integer_power,
    "sign": _sign,
    "signum": _signum,
    "sinh": _sinh,
    "trunc": lambda x: apply("select", apply("lt", x, 0), apply("ceil", x), apply("floor", x)),
}
