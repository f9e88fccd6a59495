"""Which element types and scalar ops StableHLO and CHLO have, and under what names."""

from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, DType, kind, width
from eqsat_codegen.mlir.scalar_expansions import uniform_value

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

_SAME = "abs add and atan2 cbrt ceil clamp complex floor imag is_finite log logistic not or real rsqrt select sqrt"
_STABLEHLO = {op: op for op in f"{_SAME} tan tanh xor reduce_precision".split()} | {
    "bitcast": "bitcast_convert",
    "cast": "convert",
    "clz": "count_leading_zeros",
    "cos": "cosine",
    "div": "divide",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log1p": "log_plus_one",
    "max": "maximum",
    "min": "minimum",
    "mul": "multiply",
    "neg": "negate",
    "popcount": "popcnt",
    "pow": "power",
    "rem": "remainder",
    "round_away": "round_nearest_afz",
    "round_even": "round_nearest_even",
    "shl": "shift_left",
    "shr_arith": "shift_right_arithmetic",
    "shr_logical": "shift_right_logical",
    "signum": "sign",
    "sin": "sine",
    "sub": "subtract",
}
_NAMES = {op: f"stablehlo.{name}" for op, name in (_STABLEHLO | dict.fromkeys(COMPARISONS, "compare")).items()}
# Not sinh and cosh: CHLO defines them by exp(x - ln 2), whose error grows with x.
_NAMES |= {op: f"chlo.{op}" for op in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "erf", "erfc")}


def has_element_type(dtype: DType) -> bool:
    return kind(dtype) not in "iu" or width(dtype) in (2, 4, 8, 16, 32, 64)


def pointwise_name(node: Node, from_mlir: bool) -> str | None:
    """The op that means the same as a pointwise node, if there is one.

    XLA orders complex numbers by their real parts alone, and reads six bits of an integer exponent. So only a program
    that came as MLIR keeps those ops.
    """
    op, family = node.attr, kind(node.args[-1].dtype)
    if not from_mlir and family == "c" and op in ("max", "min", "clamp"):
        return None
    if not from_mlir and family in "iu" and op == "pow" and uniform_value(node.args[1]) not in range(64):
        return None
    lacking = (
        (family == "u" and op in ("abs", "signum"))
        or (family == "c" and op in ("lt", "le", "gt", "ge"))
        or (family == "c" and op == "cast" and node.dtype == BOOL)  # `convert` would ignore the imaginary part
        or (op == "bitcast" and (family == "c") != (kind(node.dtype) == "c"))
    )
    return None if lacking else _NAMES.get(op)
