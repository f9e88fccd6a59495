"""Reductions, running reductions, softmax and the normalisations."""

import math
from collections.abc import Sequence
from typing import Any

from eqsat.errors import UnsupportedError
from eqsat.frontends.aten.lowering import (
    Lowering,
    Op,
    along,
    averaged,
    axes_of,
    each,
    is_float,
    math_dtype,
    reduced,
    times,
    truth,
    widened,
)
from eqsat.frontends.terms import reshaped
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import C64, C128, F32, F64, I64, kind


def _reduction(name: str) -> Lowering:
    def lower(op: Op, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
        return reduced(name, widened(build.cast(x, op.dtype)), axes_of(x, dim))

    return lower


def _logical(name: str) -> Lowering:
    return lambda op, x, dim=None, keepdim=False: reduced(name, truth(x), [] if dim == [] else axes_of(x, dim))


def _mean(op: Op, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    return averaged(build.cast(x, math_dtype(op.dtype)), axes_of(x, dim))


def _position(name: str) -> Lowering:
    def lower(op: Op, x: Node, dim: int | None = None, keepdim: bool = False) -> Node:
        if not x.rank:
            return build.splat(0, I64)
        x = reshaped(x, [x.type.size]) if dim is None else x
        return build.reduce(name, x, [(dim or 0) % x.rank])

    return lower


def _extreme(name: str) -> Lowering:
    return lambda op, *args: (_reduction(name)(op, *args), _position(f"arg{name}")(op, *args))


def _running(name: str) -> Lowering:
    def lower(op: Op, x: Node, dim: int, dtype: Any = None) -> Node:
        x = widened(build.cast(x, op.dtype))
        wide = build.cast(x, {F32: F64, C64: C128}.get(op.dtype, x.dtype))  # as PyTorch accumulates on a CPU
        return build.scan(name, wide, dim % x.rank) if x.rank else x

    return lower


def _moments(x: Node, axes: Sequence[int], correction: float = 0) -> tuple[Node, Node, Node]:
    """The mean, the deviations from it, and the variance."""
    if not is_float(x):
        raise UnsupportedError("complex numbers")
    mean = averaged(x, axes)
    deviations = each("sub", x, mean)
    return mean, deviations, averaged(each("mul", deviations, deviations), axes, correction)


def _variance_and_mean(op: Op, x: Node, dim: Any = None, correction: Any = None, keepdim: bool = False) -> list[Node]:
    mean, _, variance = _moments(widened(x), axes_of(x, dim), 1 if correction is None else correction)
    return [variance, mean]


def _vector_norm(op: Op, x: Node, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    if kind(x.dtype) == "c":
        raise UnsupportedError("complex numbers")
    x, axes = build.cast(x, math_dtype(op.dtype)), axes_of(x, dim)
    if ord == 0:
        return reduced("add", build.cast(truth(x), x.dtype), axes)
    if ord in (1, math.inf, -math.inf) or all(x.shape[axis] == 1 for axis in axes):
        return reduced({math.inf: "max", -math.inf: "min"}.get(ord, "add"), each("abs", x), axes)
    if ord == 2:
        return each("sqrt", reduced("add", each("mul", x, x), axes))
    return each("pow", reduced("add", each("pow", each("abs", x), ord), axes), 1 / ord)


def softmax(x: Node, axes: Sequence[int], allows_empty: bool = False) -> tuple[Node, Node]:
    """The weights, and the log of the sum of exponentials. With `allows_empty`, both are 0 for a row of -inf."""
    peak = reduced("max", x, axes)
    if allows_empty:
        peak = each("select", each("eq", peak, -math.inf), 0, peak)
    powers = each("exp", each("sub", x, peak))
    total = reduced("add", powers, axes)
    if allows_empty:
        total = each("max", total, 1)  # in any other row, the peak alone gives 1
    return each("mul", powers, each("div", 1, total)), each("add", peak, each("log", total))


def _log_softmax(op: Op, x: Node, dim: int, half_to_float: bool) -> Node:
    x, axes = widened(x), axes_of(x, dim)
    shifted = each("sub", x, reduced("max", x, axes))
    return each("sub", shifted, each("log", reduced("add", each("exp", shifted), axes)))


def _affine(x: Node, weight: Node | None, bias: Node | None) -> Node:
    for name, factor in (("mul", weight), ("add", bias)):
        x = x if factor is None else each(name, x, build.cast(factor, x.dtype))
    return x


def _inverse_deviation(variance: Node, eps: float) -> Node:
    return each("rsqrt", each("add", variance, eps))


def _per_channel(x: Node, *vectors: Node | None) -> list[Any]:
    return [vector and along(build.cast(vector, x.dtype), 1, x.rank) for vector in vectors]


def _layer_norm(op: Op, x: Node, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> list[Node]:
    mean, deviations, variance = _moments(widened(x), range(x.rank - len(shape), x.rank))
    scale = _inverse_deviation(variance, eps)
    return [_affine(each("mul", deviations, scale), weight, bias), mean, scale]


def _group_norm(
    op: Op, x: Node, weight: Any, bias: Any, batch: int, channels: int, area: int, groups: int, eps: float
) -> list[Node]:
    mean, deviations, variance = _moments(reshaped(widened(x), (batch, groups, channels // groups, area)), (2, 3))
    weight, bias = (vector and reshaped(vector, (groups, channels // groups, 1)) for vector in (weight, bias))
    scale = _inverse_deviation(variance, eps)
    return [_affine(deviations, _affine(scale, weight, None), bias), mean, scale]


def _batch_norm(
    op: Op, x: Node, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, eps: float
) -> list[Node]:
    """The result, the mean and the inverse deviation that it used, and the new running statistics."""
    x, axes = widened(x), [axis for axis in range(x.rank) if axis != 1]
    weight, bias, mean, variance = _per_channel(x, weight, bias, mean, variance)
    running = [mean, variance]
    if training:
        mean, deviations, variance = _moments(x, axes)
        count = x.type.size // x.shape[1]
        seen = mean, times(variance, count / (count - 1) if count > 1 else math.nan)
        running = [
            old and each("add", times(old, 1 - momentum), times(new, momentum)) for old, new in zip(running, seen)
        ]
    else:
        deviations = each("sub", x, mean)
    scale = _inverse_deviation(variance, eps)
    return [_affine(deviations, _affine(scale, weight, None), bias), mean, scale, *running]


def _frozen_batch_norm(op: Op, x: Node, weight: Any, bias: Any, mean: Node, variance: Node, *rest: float) -> list[Node]:
    return _batch_norm(op, x, weight, bias, mean, variance, False, *rest)


LOWERINGS: dict[str, Lowering] = {
    "sum": _reduction("add"),
    "prod": _reduction("mul"),
    **dict.fromkeys(("amax", "max.default"), _reduction("max")),
    **dict.fromkeys(("amin", "min.default"), _reduction("min")),
    "any": _logical("or"),
    "all": _logical("and"),
    "mean": _mean,
    "argmax": _position("argmax"),
    "argmin": _position("argmin"),
    "max.dim": _extreme("max"),
    "min.dim": _extreme("min"),
    "cumsum": _running("add"),
    "cumprod": _running("mul"),
    "var.correction": lambda op, *args, **named: _variance_and_mean(op, *args, **named)[0],
    "var_mean.correction": _variance_and_mean,
    "linalg_vector_norm": _vector_norm,
    "_softmax": lambda op, x, dim, half_to_float: softmax(widened(x), axes_of(x, dim))[0],
    "_safe_softmax": lambda op, x, dim, dtype=None: softmax(widened(build.cast(x, op.dtype)), axes_of(x, dim), True)[0],
    "_log_softmax": _log_softmax,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "_native_batch_norm_legit_functional": _batch_norm,
    "_native_batch_norm_legit_no_training": _frozen_batch_norm,
    "_native_batch_norm_legit.no_stats": lambda op, x, w, b, *rest: _batch_norm(op, x, w, b, None, None, *rest),
}
