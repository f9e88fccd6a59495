"""StableHLO's ops over sliding windows. The windows are a view of the padded operand."""

import math
import re
from collections.abc import Sequence

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir.attributes import integers, number
from eqsat.frontends.mlir.contractions import contraction_dtype, note_precision
from eqsat.frontends.mlir.indexing import scattered
from eqsat.frontends.mlir.reader import Lowering, Reader, parameters, require_static, result_dtype
from eqsat.frontends.mlir.reductions import elementwise, is_neutral, monoids, reduced, scalar_region
from eqsat.frontends.mlir.syntax import Op
from eqsat.frontends.terms import apply, reshaped, spread
from eqsat.frontends.windows import Window, convolved, slid
from eqsat.ir import build
from eqsat.ir.nodes import Node, Program
from eqsat.ir.scalar_ops import accumulator_dtype
from eqsat.ir.types import C64, C128, F32, F64, I64, TensorType

_SHORT_AXIS = 64  # up to this, a cumulative reduction with any region is done window by window
_LONG_SUM = 256  # past this, a running float32 sum is kept in float64, to stay as accurate as a pairwise one


def _windows(op: Op, sizes: Sequence[int], *names: str, padding: Sequence[int] | None = None) -> list[Window]:
    """`names` are the attributes for the strides and the two dilations."""
    padding = padding or integers(op.get("padding")) or [0] * 2 * len(sizes)
    steps = [integers(op.get(name)) or [1] * len(sizes) for name in names]
    return [Window(*axis) for axis in zip(sizes, *steps, padding[::2], padding[1::2])]


def _reduce_window(reader: Reader, op: Op, *operands: Node) -> list[Node]:
    require_static(*operands)
    body, captured = scalar_region(reader, op)
    count = len(body.results)
    operands = tuple(build.cast(x, y.dtype) for x, y in zip(operands, body.results * 2))
    inputs, initial = operands[:count], operands[count:]
    sizes = integers(op.get("window_dimensions"))
    windows = _windows(op, sizes, "window_strides", "base_dilations", "window_dilations")
    moving = [axis for axis, window in enumerate(windows) if window != Window()]
    if len(moving) == 1 and (n := inputs[0].shape[axis := moving[0]]) > 1:
        backwards = windows[axis] == Window(n, high=n - 1)
        if backwards or windows[axis] == Window(n, low=n - 1):
            names = monoids(body, count)
            if names and all(map(is_neutral, names, initial)):
                return [_scanned(name, x, axis, backwards) for name, x in zip(names, inputs)]
            if n > _SHORT_AXIS:
                return _doubled(inputs, initial, axis, backwards, body, captured)
    views = [slid(x, fill, windows) for x, fill in zip(inputs, initial)]
    return reduced(views, initial, range(len(windows), views[0].rank), body, captured)


def _scanned(name: str, x: Node, axis: int, backwards: bool) -> Node:
    dtype = accumulator_dtype(name, x.dtype)
    if name == "add" and x.shape[axis] > _LONG_SUM:
        dtype = {F32: F64, C64: C128}.get(dtype, dtype)
    wide = build.cast(build.reverse(x, [axis]) if backwards else x, dtype)
    running = build.cast(build.scan(name, wide, axis), x.dtype)
    return build.reverse(running, [axis]) if backwards else running


def _doubled(
    inputs: Sequence[Node], initial: Sequence[Node], axis: int, backwards: bool, body: Program, captured: Sequence[Node]
) -> list[Node]:
    """Running reductions in log n steps. StableHLO allows any tree of the elements and any number of initial values."""
    shape, values = inputs[0].shape, list(inputs)
    for level in range((shape[axis] - 1).bit_length()):
        shift = -(1 << level) if backwards else 1 << level
        widths = [(shift, -shift, 0) if k == axis else (0, 0, 0) for k in range(len(shape))]
        moved = [build.pad(x, fill, widths) for x, fill in zip(values, initial)]
        values = elementwise(body, [*(values + moved if backwards else moved + values), *captured], shape)
    return elementwise(body, [*initial, *values, *captured], shape)  # the last window may have met no padding


def _select_and_scatter(reader: Reader, op: Op, x: Node, source: Node, initial: Node) -> list[Node]:
    require_static(x, source)
    (select, captured), (scatter, _) = scalar_region(reader, op), scalar_region(reader, op, 1)
    dtype = scatter.results[0].dtype
    base = spread(build.cast(initial, dtype), x.shape)
    if 0 in x.shape or 0 in source.shape:
        return [base]
    windows = _windows(op, integers(op.get("window_dimensions")), "window_strides", "", "")
    nothing, nowhere = build.splat(0, x.dtype), build.splat(-1, I64)
    values = slid(x, nothing, windows)
    places = slid(reshaped(build.iota((math.prod(x.shape),), 0), x.shape), nowhere, windows)

    params = parameters([TensorType(y.dtype, ()) for y in (x, places, x, places, *captured)], op.origin)
    best, best_place, value, place = params[:4]
    (stays,) = select.inlined([best, value, *params[4:]])
    stays = apply("or", apply("lt", place, 0), apply("and", apply("ge", best_place, 0), stays))
    step = Program(tuple(params), (apply("select", stays, best, value), apply("select", stays, best_place, place)))
    inputs = [values, places, *(spread(y, values.shape) for y in captured)]
    _, chosen = build.results(build.fold(inputs, [nothing, nowhere], range(x.rank, values.rank), step))
    return scattered([base], chosen, [build.cast(source, dtype)], scatter, captured)


def _convolution(reader: Reader, op: Op, x: Node, kernel: Node, padding: Node | None = None) -> Node:
    require_static(x, kernel)
    note_precision(reader, op)
    layouts = [re.findall(r"[\w?]+", layout) for layout in re.findall(r"\[(.*?)\]", op.get("dimension_numbers"))]
    if len(layouts) != 3 or any("?" in layout for layout in layouts):
        raise UnsupportedError("every dimension must have a role")
    sizes = dict(zip(layouts[1], kernel.shape))
    amounts = None if padding is None else reader.value_of(padding).ravel().tolist()
    names = "window_strides", "lhs_dilation", "rhs_dilation"
    windows = _windows(op, [sizes[str(k)] for k in range(x.rank - 2)], *names, padding=amounts)
    groups = (number(op.get(f"{role}_group_count"), 1) for role in ("feature", "batch"))
    if flipped := [layouts[1].index(str(k)) for k, flips in enumerate(integers(op.get("window_reversal"))) if flips]:
        kernel = build.reverse(kernel, flipped)
    dtype = contraction_dtype(result_dtype(op), x, kernel)
    product = convolved(build.cast(x, dtype), build.cast(kernel, dtype), layouts, windows, *groups)
    return build.cast(product, result_dtype(op))


LOWERINGS: dict[str, Lowering] = {
    "stablehlo.convolution": _convolution,
    "stablehlo.dynamic_conv": _convolution,
    "stablehlo.reduce_window": _reduce_window,
    "stablehlo.select_and_scatter": _select_and_scatter,
}
