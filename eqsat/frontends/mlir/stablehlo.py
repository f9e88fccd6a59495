"""StableHLO's pointwise ops and views."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes

from eqsat.errors import ProgramError, UnsupportedError
from eqsat.frontends.mlir.attributes import elements, integers, keyword, number
from eqsat.frontends.mlir.reader import Lowering, Reader, require_static, result_dtype, static_result_shape
from eqsat.frontends.mlir.syntax import Op
from eqsat.frontends.mlir.terms import of_operands, reinterpreted
from eqsat.frontends.terms import apply, reshaped, spread
from eqsat.ir import build
from eqsat.ir.mlir_notes import element_type
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, I32, DType, Shape, integer, is_static, kind, real_dtype, width

_SAME_NAME = (
    "abs add and atan2 cbrt ceil clamp complex floor is_finite log logistic not or rsqrt select sqrt tan tanh xor"
)
_POINTWISE = {name: name for name in _SAME_NAME.split()} | {
    "cosine": "cos",
    "count_leading_zeros": "clz",
    "divide": "div",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "maximum": "max",
    "minimum": "min",
    "multiply": "mul",
    "negate": "neg",
    "popcnt": "popcount",
    "power": "pow",
    "remainder": "rem",
    "round_nearest_afz": "round_away",
    "round_nearest_even": "round_even",
    "shift_left": "shl",
    "shift_right_arithmetic": "shr_arith",
    "shift_right_logical": "shr_logical",
    "sign": "signum",
    "sine": "sin",
    "subtract": "sub",
}


def _pointwise(name: str) -> Lowering:
    def lower(reader: Reader, op: Op, *operands: Node) -> Node:
        if op.get("result_accuracy") and not reader.reading.to_run:
            raise UnsupportedError("only the op itself can ask another compiler for an accuracy")
        if kind(operands[0].dtype) == "c" and name == "rem":
            raise UnsupportedError("StableHLO does not say what the remainder of complex numbers is")
        if kind(operands[0].dtype) == "c" and name == "cbrt":
            return _principal_cube_root(*operands)
        if kind(operands[0].dtype) == "c" and name == "signum":
            return _direction(*operands)
        return reader.pointwise(name, *operands)

    return lower


def _direction(z: Node) -> Node:
    """StableHLO divides by the magnitude, where NumPy also gives an infinite number a direction."""
    is_finite = apply("and", *(apply("is_finite", apply(part, z)) for part in ("real", "imag")))
    return apply("select", is_finite, apply("signum", z), build.splat(complex("nan+nanj"), z.dtype))


def _principal_cube_root(z: Node) -> Node:
    size = apply("cbrt", apply("abs", z))
    angle = apply("div", apply("atan2", apply("imag", z), apply("real", z)), 3)
    height = apply("select", apply("eq", angle, 0), angle, apply("mul", size, apply("sin", angle)))  # not inf * 0
    return apply("complex", apply("mul", size, apply("cos", angle)), height)


def constant(reader: Reader, op: Op) -> Node:
    return build.constant(elements(op.get("value"), reader.reading.resources))


def _in_total_order(x: Node) -> Node:
    """Integers that order floats as -NaN < -inf < -0 < 0 < inf < NaN."""
    if width(x.dtype) % 8 or "fnu" in x.dtype.name:  # these have no sign bit, or keep NaN in the place of -0
        raise UnsupportedError(f"cannot order {x.dtype} totally")
    bits = reinterpreted(x, integer(width(x.dtype)))
    return apply("select", apply("lt", bits, 0), apply("xor", bits, (1 << width(x.dtype) - 1) - 1), bits)


def compare(reader: Reader, op: Op, left: Node, right: Node) -> Node:
    order = keyword(op.get("compare_type"))
    if (order, kind(left.dtype)) in (("SIGNED", "u"), ("UNSIGNED", "i")):
        raise UnsupportedError(f"StableHLO does not define the comparison type {order} for {element_type(left.dtype)}")
    if order == "TOTALORDER" and kind(left.dtype) == "f":
        left, right = _in_total_order(left), _in_total_order(right)
    return reader.pointwise(keyword(op.get("comparison_direction")).lower(), left, right)


def _convert(reader: Reader, op: Op, x: Node) -> Node:
    dtype = result_dtype(op)
    return build.cast(apply("real", x) if kind(x.dtype) == "c" and dtype == BOOL else x, dtype)


def _reduce_precision(reader: Reader, op: Op, x: Node) -> Node:
    bits = (build.splat(number(op.get(name)), I32) for name in ("exponent_bits", "mantissa_bits"))
    return build.pointwise("reduce_precision", x, *bits)


def bitcast(x: Node, dtype: DType) -> Node:
    """Where the widths differ, the narrower type has a last axis of pieces, the lowest bits first."""
    if x.dtype == dtype:
        return x
    if kind(x.dtype) == "c":
        parts = [reshaped(apply(part, x), (*x.shape, 1)) for part in ("real", "imag")]
        joined = build.concat(parts, x.rank)
        if width(x.dtype) < width(dtype):
            return bitcast(reshaped(joined, (*x.shape[:-1], 2 * width(dtype) // width(x.dtype))), dtype)
        pieces = bitcast(joined, dtype)
        return reshaped(pieces, (*x.shape, width(x.dtype) // width(dtype))) if pieces.rank > x.rank + 1 else pieces
    if kind(dtype) == "c":
        part = real_dtype(dtype)
        if width(x.dtype) < width(part):
            x = reshaped(x, (*x.shape[:-1], 2, width(part) // width(x.dtype)))
        pair = bitcast(x, part)
        real, imag = (reshaped(build.slice_axis(pair, pair.rank - 1, k, k + 1), pair.shape[:-1]) for k in (0, 1))
        return apply("complex", real, imag)
    if width(x.dtype) == width(dtype):
        return reinterpreted(x, dtype)
    source, target = (BOOL if type_ == BOOL else integer(width(type_), signed=False) for type_ in (x.dtype, dtype))
    narrow, wide = sorted((source, target), key=width)
    shape = x.shape if wide == target else (*x.shape, width(wide) // width(narrow))
    shifts = apply("mul", build.cast(build.iota(shape, len(shape) - 1), wide), width(narrow))
    bits = reinterpreted(x, source)
    if wide == target:
        return reinterpreted(build.reduce("or", apply("shl", build.cast(bits, wide), shifts), [x.rank - 1]), dtype)
    pieces = apply("shr_logical", build.broadcast(bits, shape, range(x.rank)), shifts)
    return reinterpreted(build.cast(apply("and", pieces, 1) if target == BOOL else pieces, target), dtype)


def _imaginary_part(x: Node) -> Node:
    if x.dtype == ml_dtypes.float8_e8m0fnu:
        raise UnsupportedError("f8E8M0FNU has no zero")
    return apply("imag", x) if kind(x.dtype) == "c" else build.splat(0, *x.type)


def _require_at_least(least: int, what: str, numbers: Sequence[int]) -> None:
    """For numbers that may come as operands, which MLIR's verifier does not see."""
    if min(numbers, default=least) < least:
        raise ProgramError(f"the {what} {tuple(numbers)} must be at least {least}")


def _iota(op: Op, shape: Shape) -> Node:
    _require_at_least(0, "sizes", shape)
    return build.cast(build.iota(shape, number(op.get("iota_dimension"))), result_dtype(op))


def _broadcast(op: Op, x: Node, shape: Shape) -> Node:
    _require_at_least(0, "sizes", shape)
    axes = integers(op.get("broadcast_dimensions"))
    if any(n != shape[axis] and n != 1 and not is_static((n, shape[axis])) for n, axis in zip(x.shape, axes)):
        raise UnsupportedError("a dynamic extent may or may not be stretched")
    return build.broadcast(x, shape, axes) if shape else x


def _broadcast_leading(reader: Reader, op: Op, x: Node) -> Node:
    return build.broadcast(x, (*integers(op.get("broadcast_sizes")), *x.shape))


def _reshape(x: Node, shape: Shape) -> Node:
    require_static(x)
    return build.reshape(x, shape) if x.shape or shape else x


def _between(x: Node, starts: list[int], stops: list[int], steps: list[int]) -> Node:
    _require_at_least(1, "strides", steps)
    return build.strided_slice(x, starts, steps, tuple(len(range(*axis)) for axis in zip(starts, stops, steps)))


def _slice(reader: Reader, op: Op, x: Node) -> Node:
    return _between(x, *(integers(op.get(name)) for name in ("start_indices", "limit_indices", "strides")))


def _dynamic_slice(reader: Reader, op: Op, x: Node, *starts: Node) -> Node:
    return build.dynamic_slice(x, starts, tuple(integers(op.get("slice_sizes"))))


def concatenate(reader: Reader, parts: tuple[Node, ...], axis: int) -> Node:
    rest = parts[0].shape
    fitted = [reader.shaped(x, (*rest[:axis], x.shape[axis], *rest[axis + 1 :])) for x in parts]
    if is_static(tuple(x.shape[axis] for x in parts)):
        return build.concat(fitted, axis)
    size = reader.extent_value(parts[0].shape[axis])
    for part in parts[1:]:
        size = apply("add", size, reader.extent_value(part.shape[axis]))
    extent = reader.extent(size)
    if is_static((extent,)):
        raise UnsupportedError("dynamic extents add up to a static one")
    return build.concat(fitted, axis, extent)


def padded(x: Node, fill: Node, lows: list[int], highs: list[int], gaps: list[int]) -> Node:
    _require_at_least(0, "interior paddings", gaps)
    widths = list(zip(lows, highs, gaps))
    require_static(tuple(n for n, amounts in zip(x.shape, widths) if any(amounts)))
    return build.pad(x, fill, widths)


def _pad(reader: Reader, op: Op, x: Node, fill: Node) -> Node:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    return padded(x, fill, *(integers(op.get(name)) for name in names))


def _reverse(reader: Reader, op: Op, x: Node) -> Node:
    axes = integers(op.get("dimensions"))
    require_static(tuple(x.shape[axis] for axis in axes))
    return build.reverse(x, axes)


def _dimension_size(reader: Reader, op: Op, x: Node) -> Node:
    return build.cast(reader.extent_value(x.shape[number(op.get("dimension"))]), I32)


def _with_sizes(lowering: Any, first_size: int) -> Lowering:
    """An op whose last operands are lists of sizes."""
    return lambda reader, op, *operands: lowering(
        op, *operands[:first_size], *(tuple(reader.value_of(x).tolist()) for x in operands[first_size:])
    )


def _normalized(reader: Reader, op: Op, x: Node, scale: Node, offset: Node, mean: Node, variance: Node) -> Node:
    def along(vector: Node) -> Node:
        axis = number(op.get("feature_index"))
        return spread(reader.shaped(vector, (x.shape[axis],)), x.shape, [axis])

    deviation = apply("sqrt", apply("add", variance, float(elements(op.get("epsilon")))))
    normal = apply("div", apply("sub", x, along(mean)), along(deviation))
    return apply("add", apply("mul", along(scale), normal), along(offset))


_OTHERS: dict[str, Lowering] = {
    "batch_norm_inference": _normalized,
    "bitcast_convert": lambda reader, op, x: bitcast(x, result_dtype(op)),
    "broadcast": _broadcast_leading,
    "broadcast_in_dim": lambda reader, op, x: _broadcast(op, x, static_result_shape(op)),
    "compare": compare,
    "concatenate": lambda reader, op, *parts: concatenate(reader, parts, number(op.get("dimension"))),
    "constant": constant,
    "convert": _convert,
    "dynamic_broadcast_in_dim": _with_sizes(_broadcast, 1),
    "dynamic_iota": _with_sizes(_iota, 0),
    "dynamic_pad": _with_sizes(lambda op, *operands: padded(*operands), 2),
    "dynamic_reshape": _with_sizes(lambda op, x, shape: _reshape(x, shape), 1),
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": lambda reader, op, x, value, *starts: build.dynamic_update(x, value, starts),
    "get_dimension_size": _dimension_size,
    "imag": of_operands(_imaginary_part),
    "iota": lambda reader, op: _iota(op, static_result_shape(op)),
    "pad": _pad,
    "real": of_operands(lambda x: apply("real", x) if kind(x.dtype) == "c" else x),
    "real_dynamic_slice": _with_sizes(lambda op, *operands: _between(*operands), 1),
    "reduce_precision": _reduce_precision,
    "reshape": lambda reader, op, x: _reshape(x, static_result_shape(op)),
    "reverse": _reverse,
    "slice": _slice,
    "transpose": lambda reader, op, x: build.transpose(x, integers(op.get("permutation"))),
}
LOWERINGS = {
    f"stablehlo.{name}": lowering
    for name, lowering in ({name: _pointwise(own) for name, own in _POINTWISE.items()} | _OTHERS).items()
}
