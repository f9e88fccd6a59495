"""What each ufunc computes, on nodes that already have the dtypes of NumPy's loop."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.frontends.numpy.conversion import common_shape, pointwise, stretch
from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.refusals import Declined
from eqsat.frontends.numpy.traced import Function, Traced
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, F16, F32, F64, I64, from_bits, kind

# The ufuncs that are one scalar op.
SCALAR_OP_OF: dict[Any, str] = {
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "div", np.floor_divide: "floor_div",
    np.remainder: "mod", np.maximum: "max", np.minimum: "min", np.negative: "neg", np.sign: "sign", np.fabs: "abs",
    np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor", np.invert: "not", np.left_shift: "shl",
    np.copysign: "copysign", np.nextafter: "nextafter", np.sqrt: "sqrt", np.cbrt: "cbrt", np.hypot: "hypot",
    np.exp: "exp", np.exp2: "exp2", np.expm1: "expm1", np.log: "log", np.log2: "log2", np.log10: "log10",
    np.log1p: "log1p", np.sin: "sin", np.cos: "cos", np.tan: "tan", np.arcsin: "asin", np.arccos: "acos",
    np.arctan: "atan", np.arctan2: "atan2", np.sinh: "sinh", np.cosh: "cosh", np.tanh: "tanh", np.arcsinh: "asinh",
    np.arccosh: "acosh", np.arctanh: "atanh",
}  # fmt: skip
COMPARISONS = {np.equal: "eq", np.not_equal: "ne", np.less: "lt", np.less_equal: "le", np.greater: "gt",
               np.greater_equal: "ge"}  # fmt: skip
LOOPS: dict[Any, Function] = {ufunc: functools.partial(pointwise, op) for ufunc, op in SCALAR_OP_OF.items()}


def _loop(*ufuncs: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOOPS.update(dict.fromkeys(ufuncs, function))
        return function

    return register


def _composed(ufunc: Any) -> Callable[[Function], Function]:
    """Register a loop that is written in NumPy. As in NumPy, float16 is computed in float32."""

    def register(function: Function) -> Function:
        def loop(*nodes: Node) -> Any:
            half = nodes[0].dtype == F16
            values = function(*(Traced(build.cast(x, F32) if x.dtype == F16 else x) for x in nodes))
            found = [x.node for x in (values if ufunc.nout > 1 else [values])]
            found = [build.cast(x, F16) if half and x.dtype == F32 else x for x in found]
            return found if ufunc.nout > 1 else found[0]

        LOOPS[ufunc] = loop
        return function

    return register


def _like(x: Node, value: Any) -> Node:
    return build.splat(value, x.dtype)


def _only_for(kinds: str, op: str, otherwise: Function = lambda x: x) -> Function:
    return lambda *xs: pointwise(op, *xs) if kind(xs[0].dtype) in kinds else otherwise(*xs)


def _compare(op: str, a: Node, b: Node) -> Node:
    if a.dtype == b.dtype:
        return pointwise(op, a, b)
    if np.promote_types(a.dtype, b.dtype) == I64:
        return pointwise(op, build.cast(a, I64), build.cast(b, I64))
    unsigned = np.dtype("uint64")
    signed = a if kind(a.dtype) == "i" else b
    if kind(signed.dtype) == "u":
        return pointwise(op, build.cast(a, unsigned), build.cast(b, unsigned))
    if_negative = op in (("ne", "lt", "le") if signed is a else ("ne", "gt", "ge"))
    otherwise = pointwise(op, build.cast(a, unsigned), build.cast(b, unsigned))
    return pointwise("select", pointwise("lt", signed, _like(signed, 0)), build.splat(if_negative, BOOL), otherwise)


def _logical(op: str, *nodes: Node) -> Node:
    return pointwise(op, *(build.cast(x, BOOL) for x in nodes))


def _on_parts(real_loop: Function, join: str) -> Function:
    """Extend a loop to complex numbers, by joining its results on their two parts."""

    def loop(x: Node) -> Node:
        if kind(x.dtype) != "c":
            return real_loop(x)
        return pointwise(join, real_loop(pointwise("real", x)), real_loop(pointwise("imag", x)))

    return loop


def _is_infinite(x: Node) -> Node:
    if kind(x.dtype) != "f":
        return build.splat(False, BOOL, x.shape)
    return pointwise("eq", pointwise("abs", x), _like(x, math.inf))


def _ignoring_nan(op: str) -> Function:
    def loop(a: Node, b: Node) -> Node:
        if kind(a.dtype) == "c":
            raise Declined("complex numbers")
        return pointwise("f" + op if kind(a.dtype) == "f" else op, a, b)

    return loop


LOOPS |= {ufunc: functools.partial(_compare, op) for ufunc, op in COMPARISONS.items()}
LOOPS |= {getattr(np, f"logical_{op}"): functools.partial(_logical, op) for op in ("and", "or", "xor", "not")}
LOOPS |= {
    np.positive: lambda x: x,
    np.square: lambda x: pointwise("mul", x, x),
    np.absolute: _only_for("ifc", "abs"),
    np.conjugate: _only_for("c", "conj"),
    np.floor: _only_for("f", "floor"),
    np.ceil: _only_for("f", "ceil"),
    np.trunc: _only_for("f", "trunc"),
    np.rint: _on_parts(_only_for("f", "round_even"), "complex"),
    np.right_shift: _only_for("i", "shr_arith", functools.partial(pointwise, "shr_logical")),
    np.fmax: _ignoring_nan("max"),
    np.fmin: _ignoring_nan("min"),
    np.isnan: lambda x: pointwise("ne", x, x),
    np.isinf: _on_parts(_is_infinite, "or"),
    np.isfinite: _on_parts(_only_for("f", "is_finite", lambda x: build.splat(True, BOOL, x.shape)), "and"),
    np.signbit: lambda x: pointwise("lt", pointwise("copysign", _like(x, 1), x), _like(x, 0)),
    np.divmod: lambda a, b: (pointwise("floor_div", a, b), pointwise("mod", a, b)),
}


@_loop(np.fmod)
def _fmod(a: Node, b: Node) -> Node:
    if kind(a.dtype) == "f":
        return pointwise("rem", a, b)
    return pointwise("select", pointwise("eq", b, _like(b, 0)), _like(a, 0), pointwise("rem", a, b))


@_loop(np.reciprocal)
def _reciprocal(x: Node) -> Node:
    if kind(x.dtype) in "fc":
        return pointwise("div", _like(x, 1), x)
    raise Declined("what 1 / 0 gives depends on the platform")


@_loop(np.bitwise_count)
def _bitwise_count(x: Node) -> Node:
    return build.cast(pointwise("popcount", LOOPS[np.absolute](x)), np.dtype("uint8"))


_EXACT_POWERS: dict[float, Function] = {
    2: lambda x: pointwise("mul", x, x),
    0.5: lambda x: pointwise("sqrt", x),
    -1: _reciprocal,
    1: lambda x: x,
}


@_loop(np.power, np.float_power)
def _power(x: Node, exponent: Node) -> Node:
    shape = common_shape(x.shape, exponent.shape)
    if kind(x.dtype) == "i" and 0 not in shape:
        negative = pointwise("lt", exponent, _like(exponent, 0))
        current().check(negative, ValueError, "Integers to negative integer powers are not allowed.")
    if exponent.op == "splat" and not exponent.rank and 0 not in shape:
        value = from_bits(exponent.attr, exponent.dtype)
        if value in _EXACT_POWERS and (value != 1 or kind(x.dtype) != "c"):
            return stretch(_EXACT_POWERS[value](x), shape)
    general = pointwise("pow", x, exponent)
    if exponent.rank or exponent.op == "splat" or kind(x.dtype) != "f":
        return general
    for value, exact in _EXACT_POWERS.items():
        general = pointwise("select", pointwise("eq", exponent, _like(exponent, value)), exact(x), general)
    return general


@_composed(np.deg2rad)
@_composed(np.radians)
def _radians(x: Any) -> Any:
    return x * (x.dtype.type(math.pi) / x.dtype.type(180))


@_composed(np.rad2deg)
@_composed(np.degrees)
def _degrees(x: Any) -> Any:
    return x * (x.dtype.type(180) / x.dtype.type(math.pi))


@_composed(np.heaviside)
def _heaviside(x: Any, at_zero: Any) -> Any:
    return np.where(x == 0, at_zero, np.where(x != x, x, (x > 0).astype(x.dtype)))


@_composed(np.logaddexp)
def _logaddexp(a: Any, b: Any) -> Any:
    return np.where(a == b, a + math.log(2), np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))))


@_composed(np.logaddexp2)
def _logaddexp2(a: Any, b: Any) -> Any:
    return np.where(a == b, a + 1, np.maximum(a, b) + math.log2(math.e) * np.log1p(np.exp2(-abs(a - b))))


@_composed(np.modf)
def _modf(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


def _power_of_two(exponent: Any) -> Any:
    return ((exponent + 1023) << 52).view(F64)


@_composed(np.ldexp)
def _ldexp(x: Any, exponent: Any) -> Any:
    if x.dtype == F64:
        raise Declined("scaling in several steps could round twice")
    return (x.astype(F64) * _power_of_two(np.clip(exponent.astype(I64), -400, 400))).astype(x.dtype)


@_composed(np.frexp)
def _frexp(x: Any) -> Any:
    wide = x.astype(F64)
    tiny = abs(wide) < 2.0**-1022
    bits = np.where(tiny, wide * 2.0**64, wide).view(I64)
    exponent = ((bits >> 52) & 0x7FF) - np.where(tiny, 1022 + 64, 1022)
    fraction = ((bits & ~(0x7FF << 52)) | (1022 << 52)).view(F64).astype(x.dtype)
    ordinary = np.isfinite(x) & (x != 0)
    return np.where(ordinary, fraction, x), np.where(ordinary, exponent, 0).astype(np.intc)
