"""StableHLO's pointwise ops, views and contractions."""

from typing import Any

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir.attributes import elements, fields, integers, keyword, number
from eqsat.frontends.mlir.reader import Lowering, Reader, require_static, result_dtype, static_result_shape
from eqsat.frontends.mlir.syntax import Op
from eqsat.frontends.mlir.terms import of_operands, reinterpreted, scalar_op, unchanged
from eqsat.frontends.terms import apply, reshaped, spread
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, F32, HALVES, I32, DType, Shape, integer, is_static, kind, real_dtype, width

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


def constant(reader: Reader, op: Op) -> Node:
    return build.constant(elements(op.get("value"), reader.reading.resources))


def _in_total_order(x: Node) -> Node:
    """Integers that order floats as -NaN < -inf < -0 < 0 < inf < NaN."""
    if width(x.dtype) % 8:
        raise UnsupportedError(f"cannot order {x.dtype} totally")
    bits = reinterpreted(x, integer(width(x.dtype)))
    return apply("select", apply("lt", bits, 0), apply("xor", bits, (1 << width(x.dtype) - 1) - 1), bits)


def compare(reader: Reader, op: Op, left: Node, right: Node) -> Node:
    if keyword(op.get("compare_type")) == "TOTALORDER" and kind(left.dtype) == "f":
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
        pieces = bitcast(build.concat(parts, x.rank), dtype)
        return reshaped(pieces, (*x.shape, width(x.dtype) // width(dtype))) if pieces.rank > x.rank + 1 else pieces
    if kind(dtype) == "c":
        part = real_dtype(dtype)
        if width(x.dtype) < width(part):
            x = reshaped(x, (*x.shape[:-1], 2, x.shape[-1] // 2))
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


def _iota(op: Op, shape: Shape) -> Node:
    return build.cast(build.iota(shape, number(op.get("iota_dimension"))), result_dtype(op))


def _broadcast(op: Op, x: Node, shape: Shape) -> Node:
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
    return build.strided_slice(x, starts, steps, tuple(len(range(*axis)) for axis in zip(starts, stops, steps)))


def _slice(reader: Reader, op: Op, x: Node) -> Node:
    return _between(x, *(integers(op.get(name)) for name in ("start_indices", "limit_indices", "strides")))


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


def contraction_dtype(dtype: DType, *operands: Node) -> DType:
    """The dtype in which to multiply and add, for a result of `dtype`."""
    widest = max((dtype, *(x.dtype for x in operands if kind(x.dtype) == kind(dtype))), key=width)
    return F32 if widest in HALVES and any(x.dtype != widest for x in operands) else widest


def _contract(reader: Reader, op: Op, left: Node, right: Node, axes: build.DotAxes) -> Node:
    pairs = dict(zip((*axes.right_batch, *axes.right_summed), (*axes.left_batch, *axes.left_summed)))
    right = reader.shaped(right, tuple(left.shape[pairs[k]] if k in pairs else n for k, n in enumerate(right.shape)))
    dtype = contraction_dtype(result_dtype(op), left, right)
    return build.cast(build.dot(build.cast(left, dtype), build.cast(right, dtype), axes), result_dtype(op))


def _dot_general(reader: Reader, op: Op, left: Node, right: Node) -> Node:
    given = fields(op.get("dot_dimension_numbers"))
    names = (f"{side}_{role}_dimensions" for role in ("batching", "contracting") for side in ("lhs", "rhs"))
    return _contract(reader, op, left, right, build.DotAxes(*(tuple(given.get(name, ())) for name in names)))


def _dot(reader: Reader, op: Op, left: Node, right: Node) -> Node:
    return _contract(reader, op, left, right, build.DotAxes((), (), (left.rank - 1,), (0,)))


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
    "dot": _dot,
    "dot_general": _dot_general,
    "dynamic_broadcast_in_dim": _with_sizes(_broadcast, 1),
    "dynamic_iota": _with_sizes(_iota, 0),
    "dynamic_pad": _with_sizes(lambda op, *operands: padded(*operands), 2),
    "dynamic_reshape": _with_sizes(lambda op, x, shape: _reshape(x, shape), 1),
    "dynamic_slice": lambda reader, op, x, *starts: build.dynamic_slice(x, starts, static_result_shape(op)),
    "dynamic_update_slice": lambda reader, op, x, value, *starts: build.dynamic_update(x, value, starts),
    "get_dimension_size": _dimension_size,
    "imag": of_operands(lambda x: apply("imag", x) if kind(x.dtype) == "c" else build.splat(0, *x.type)),
    "iota": lambda reader, op: _iota(op, static_result_shape(op)),
    "optimization_barrier": unchanged,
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
    for name, lowering in ({name: scalar_op(own) for name, own in _POINTWISE.items()} | _OTHERS).items()
}
