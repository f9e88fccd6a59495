"""Ops that work on each element, with PyTorch's type promotion."""

import math
from collections.abc import Callable
from typing import Any

import torch

from eqsat.errors import UnsupportedError
from eqsat.frontends.aten.lowering import Lowering, Op, converted, each, is_float, math_dtype, times, truth
from eqsat.frontends.aten.tensors import DTYPES
from eqsat.frontends.numpy.checks import Check
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, kind

_SAME_NAME = (  # noqa: SIM905
    "mul neg sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh "
    "acosh atanh erf erfc hypot copysign fmax fmin"
).split()
_RENAMED = {"sigmoid": "logistic", "maximum": "max", "minimum": "min", "max.other": "max", "min.other": "min"}
_RENAMED |= {f"bitwise_{name}": name for name in ("and", "or", "xor", "not")}
_RENAMED |= {"bitwise_left_shift": "shl", "__lshift__": "shl"}


def _operands(op: Op, *values: Any) -> list[Node]:
    return [converted(value, math_dtype(op.dtype)) for value in values]


def _scalar_op(name: str) -> Lowering:
    return lambda op, *values: each(name, *_operands(op, *values))


def _of_floats(function: Callable[..., Node]) -> Lowering:
    """A function of one tensor, and of settings that stay Python values."""
    return lambda op, x, *settings, **named: function(*_operands(op, x), *settings, **named)


def _sum(name: str) -> Lowering:
    def lower(op: Op, x: Any, y: Any, alpha: Any = 1) -> Node:
        x, y = _operands(op, x, y)
        return each(name, x, times(y, alpha))

    return lower


def _comparison(name: str) -> Lowering:
    def lower(op: Op, x: Any, y: Any) -> Node:
        dtype = DTYPES[torch.result_type(*op.examples)]
        return each(name, converted(x, dtype), converted(y, dtype))

    return lower


def _quotient(name: str) -> Lowering:
    def lower(op: Op, x: Any, y: Any) -> Node:
        x, divisor = _operands(op, x, y)
        if kind(x.dtype) in "iu" and (isinstance(y, Node) or y == 0):
            failed = build.reduce("or", each("eq", divisor, 0), range(divisor.rank))
            op.checks.append(Check(failed, RuntimeError, "ZeroDivisionError"))
        return each(name, x, divisor)

    return lower


def _divide(op: Op, x: Any, y: Any, rounding_mode: str | None = None) -> Node:
    quotient = _quotient("floor_div" if rounding_mode == "floor" else "div")(op, x, y)
    if rounding_mode == "trunc" and is_float(quotient):
        return each("trunc", build.cast(quotient, op.dtype))
    return quotient


def _power(op: Op, x: Any, exponent: Any) -> Node:
    """PyTorch defines these scalar exponents by products and roots, which round and treat -0.0 in their own way."""
    x, y = _operands(op, x, exponent)
    if isinstance(exponent, Node) or exponent not in (1, 2, 3, 0.5, -0.5, -1, -2):
        return each("pow", x, y)
    if exponent in (0.5, -0.5):
        return each("sqrt" if exponent > 0 else "rsqrt", x)
    product = x
    for _ in range(int(abs(exponent)) - 1):
        product = each("mul", product, x)
    return product if exponent > 0 else each("div", 1, product)


def _clamp(op: Op, x: Node, min: Any = None, max: Any = None) -> Node:
    x = build.cast(x, op.dtype)
    for name, bound in (("max", min), ("min", max)):
        x = x if bound is None else each(name, x, converted(bound, op.dtype))
    return x


def _rounding(name: str) -> Lowering:
    return lambda op, x: each(name, x) if is_float(x) else x


def _sign(op: Op, x: Node) -> Node:
    if x.dtype == BOOL:
        return x
    return each("sub", *(build.cast(each(name, x, 0), x.dtype) for name in ("gt", "lt")))  # 0 for a NaN


def _is_infinite(op: Op, x: Node) -> Node:
    if kind(x.dtype) == "c":
        raise UnsupportedError("complex numbers")
    return each("eq", each("abs", x), math.inf) if is_float(x) else truth(False)


def _gelu(x: Node, approximate: str = "none") -> Node:
    if approximate == "tanh":
        cubic = each("add", x, times(each("mul", each("mul", x, x), x), 0.044715))
        curve = each("tanh", times(cubic, math.sqrt(2 / math.pi)))
    else:
        curve = each("erf", times(x, math.sqrt(0.5)))
    return each("mul", times(x, 0.5), each("add", curve, 1))


def _elu(x: Node, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Node:
    return each("select", each("gt", x, 0), times(x, scale), times(each("expm1", times(x, input_scale)), alpha * scale))


def _where(op: Op, condition: Node, x: Any, y: Any) -> Node:
    return each("select", truth(condition), converted(x, op.dtype), converted(y, op.dtype))


def _logical(name: str) -> Lowering:
    return lambda op, *values: each(name, *map(truth, values))


LOWERINGS: dict[str, Lowering] = {
    **{name: _scalar_op(name) for name in _SAME_NAME},
    **{name: _scalar_op(own) for name, own in _RENAMED.items()},
    **{name: _comparison(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"logical_{name}": _logical(name) for name in ("and", "or", "xor", "not")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys(
        ("bitwise_right_shift", "__rshift__"),
        lambda op, x, y: _scalar_op("shr_logical" if kind(op.dtype) == "u" else "shr_arith")(op, x, y),
    ),
    "round.default": _rounding("round_even"),
    "add": _sum("add"),
    "sub": _sum("sub"),
    "div": _divide,
    "fmod": _quotient("rem"),
    "remainder": _quotient("mod"),
    "reciprocal": _of_floats(lambda x: each("div", 1, x)),
    "pow": _power,
    "abs": lambda op, x: each("abs", x),
    "sign": _sign,
    "isnan": lambda op, x: each("ne", x, x),
    "isinf": _is_infinite,
    "clamp": _clamp,
    "hardtanh": lambda op, x, low=-1, high=1: _clamp(op, x, low, high),
    "relu": lambda op, x: each("max", x, 0),
    "gelu": _of_floats(_gelu),
    "silu": _of_floats(lambda x: each("div", x, each("add", each("exp", each("neg", x)), 1))),
    "elu": _of_floats(_elu),
    "where.self": _where,
    "masked_fill": lambda op, x, mask, value: _where(op, mask, value, x),
}
