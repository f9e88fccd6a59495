"""Convolutions and pooling, with their gradients. The spatial axes are the last ones."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.frontends.aten.indexing import scattered
from eqsat.frontends.aten.lowering import Lowering, Op, along, converted, counting, each, times, widened
from eqsat.frontends.terms import reshaped, spread, transposed
from eqsat.frontends.windows import Window, convolved, slid
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.scalar_ops import neutral_element
from eqsat.ir.types import DType, Shape


def _windows(sizes: Sequence[int], *settings: Any) -> list[Window]:
    """From the strides, the padding and the dilations, each one number or one for each axis."""
    steps = (np.broadcast_to(setting, len(sizes)).tolist() for setting in settings)
    return [Window(size, stride, 1, dilation, low, low) for size, stride, low, dilation in zip(sizes, *steps)]


def _span(window: Window) -> int:
    return (window.size - 1) * window.dilation + 1


def _fitted(windows: Sequence[Window], extents: Shape, counts: Shape) -> list[Window]:
    """The windows, with enough padding at the far end to give these counts and no more."""
    fitted = []
    for window, extent, count in zip(windows, extents, counts):
        high = (count - 1) * window.stride + _span(window) - window.low - (extent - 1) * window.base_dilation - 1
        fitted.append(window if window.count(extent) == count else window._replace(high=high))
    return fitted


def _reversed(windows: Sequence[Window], extents: Shape, counts: Shape) -> list[Window]:
    """Over the results of `windows`, those that hold all the results to which each element contributed."""
    turned = [Window(w.size, 1, w.stride, w.dilation, _span(w) - 1 - w.low, _span(w) - 1 - w.low) for w in windows]
    return _fitted(turned, extents, counts)


def _layouts(rank: int, *leading: str) -> list[list[str]]:
    return [[*roles, *map(str, range(rank - 2))] for roles in leading]


def _forward(x: Node, weight: Node, windows: Sequence[Window], groups: int, shape: Shape) -> Node:
    return convolved(x, weight, _layouts(x.rank, "bf", "oi", "bf"), _fitted(windows, x.shape[2:], shape[2:]), groups)


def _transposed(x: Node, weight: Node, windows: Sequence[Window], groups: int, shape: Shape) -> Node:
    inputs, outputs, *sizes = weight.shape
    grouped = reshaped(build.reverse(weight, range(2, x.rank)), (groups, inputs // groups, outputs, *sizes))
    swapped = transposed(grouped, (0, 2, 1, *range(3, grouped.rank)))
    kernel = reshaped(swapped, (groups * outputs, inputs // groups, *sizes))
    return _forward(x, kernel, _reversed(windows, x.shape[2:], shape[2:]), groups, shape)


def _weight_gradient(x: Node, grad: Node, windows: Sequence[Window], groups: int, shape: Shape) -> Node:
    """The gradient slides over `x` as a kernel would, and the sum runs over the batch."""
    sliding = [Window(n, w.dilation, 1, w.stride, w.low, w.high) for w, n in zip(windows, grad.shape[2:])]
    layouts = _layouts(x.rank, "fb", "io", "fb")
    return convolved(x, grad, layouts, _fitted(sliding, x.shape[2:], shape[2:]), batch_groups=groups)


def _convolution(op: Op, x: Node, weight: Node, bias: Node | None, *settings: Any) -> Node:
    *steps, is_transposed, _, groups = settings
    windows = _windows(weight.shape[2:], *steps)
    result = (_transposed if is_transposed else _forward)(widened(x), widened(weight), windows, groups, op.shape)
    return result if bias is None else each("add", result, along(widened(bias), 1, x.rank))


def _convolution_backward(op: Op, grad: Node, x: Node, weight: Node, bias_sizes: Any, *settings: Any) -> list[Node]:
    *steps, is_transposed, _, groups, _ = settings
    grad, x, weight, windows = widened(grad), widened(x), widened(weight), _windows(weight.shape[2:], *steps)
    large, small = (grad, x) if is_transposed else (x, grad)
    return [
        (_forward if is_transposed else _transposed)(grad, weight, windows, groups, x.shape),
        _weight_gradient(large, small, windows, groups, weight.shape),
        build.reduce("add", grad, [0, *range(2, grad.rank)]),
    ]


def _pooling(rank: int, source: Shape, result: Shape, size: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    windows = _windows(np.broadcast_to(size, rank).tolist(), stride or size, padding, dilation)
    return _fitted(windows, source[-rank:], result[-rank:])


def _patches(x: Node, fill: Any, windows: Sequence[Window]) -> Node:
    return slid(x, converted(fill, x.dtype), [Window()] * (x.rank - len(windows)) + list(windows))


def _pooled(name: str, x: Node, windows: Sequence[Window]) -> Node:
    patches = _patches(x, neutral_element(name, x.dtype), windows)
    return build.reduce(name, patches, range(x.rank, patches.rank))


def _max_pool(
    rank: int,
    op: Op,
    x: Node,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[Node]:
    windows = _pooling(rank, x.shape, op.shape, size, stride, padding, dilation)
    peak, patches = _pooled("max", x, windows), _patches(x, 0, windows)
    area = math.prod(x.shape[-rank:])
    places = _patches(reshaped(counting(area), x.shape[-rank:]), area, windows)
    is_peak = each("or", each("eq", patches, spread(peak, patches.shape, range(x.rank))), each("ne", patches, patches))
    return [peak, build.reduce("min", each("select", is_peak, places, area), range(x.rank, patches.rank))]


def _max_pool_backward(rank: int, op: Op, grad: Node, x: Node, *settings: Any) -> Node:
    grad, area = widened(grad), math.prod(x.shape[-rank:])
    planes = reshaped(counting(x.type.size // area), x.shape[:-rank] + (1,) * rank)
    positions = each("add", settings[-1], times(planes, area))
    return scattered(build.splat(0, grad.dtype, x.shape), positions, grad, "add")


def _divisors(windows: Sequence[Window], extents: Shape, counts_padding: bool, given: Any, dtype: DType) -> Node:
    """How many elements each window averages. What `ceil_mode` adds beyond the padding never counts."""
    if given:
        return converted(given, dtype)
    counts = []
    for window, extent in zip(windows, extents):
        starts, margin = np.arange(window.count(extent)) * window.stride - window.low, window.low * counts_padding
        counts.append(np.minimum(starts + window.size, extent + margin) - np.maximum(starts, -margin))
    return build.constant(functools.reduce(np.multiply.outer, counts).astype(dtype))


def _average_pool(
    rank: int,
    op: Op,
    x: Node,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Node:
    x, windows = widened(x), _pooling(rank, x.shape, op.shape, size, stride, padding, 1)
    return each(
        "div", _pooled("add", x, windows), _divisors(windows, x.shape[-rank:], counts_padding, divisor, x.dtype)
    )


def _average_pool_backward(rank: int, op: Op, grad: Node, x: Node, *settings: Any) -> Node:
    size, stride, padding, _, counts_padding, divisor = settings
    grad, windows = widened(grad), _pooling(rank, x.shape, grad.shape, size, stride, padding, 1)
    shares = each("div", grad, _divisors(windows, x.shape[-rank:], counts_padding, divisor, grad.dtype))
    return _pooled("add", shares, _reversed(windows, grad.shape[-rank:], x.shape[-rank:]))


_POOLS: dict[str, Lowering] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _average_pool,
    "avg_pool{}d_backward": _average_pool_backward,
}
LOWERINGS: dict[str, Lowering] = {
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    **{name.format(rank): functools.partial(lower, rank) for name, lower in _POOLS.items() for rank in (2, 3)},
}
