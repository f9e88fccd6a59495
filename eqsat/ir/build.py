"""The tensor ops: one checked constructor each. Axes are never negative here."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import LimitError, ProgramError
from eqsat.ir.elements import Body
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import SEVERAL, Callee, Constant, Nested, Node, Program
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, REDUCTIONS, SCALAR_OPS
from eqsat.ir.types import BOOL, F32, F64, HALVES, I32, I64, DType, Shape, Symbol, TensorType, is_static, kind, to_bits
from eqsat.limits import MAX_CONSTANT_BYTES, MAX_RANK


class Param(NamedTuple):
    number: int
    strides: tuple[int, ...] | None = None  # in elements, where the argument is not dense and row-major


class Slice(NamedTuple):
    starts: tuple[int, ...]
    steps: tuple[int, ...]  # of either sign
    sizes: Shape
    dropped: tuple[int, ...] = ()  # unit axes that the result lacks
    contiguous: bool = False  # set by the `slice` rules: the result is a run of the operand's own memory


class DotAxes(NamedTuple):
    left_batch: tuple[int, ...]
    right_batch: tuple[int, ...]
    left_summed: tuple[int, ...]
    right_summed: tuple[int, ...]


def _node(op: str, args: Sequence[Node], attr: Any, dtype: DType, shape: Sequence[Any]) -> Node:
    if len(shape) > MAX_RANK:
        raise LimitError(f"{op}: rank {len(shape)} is past the limit of {MAX_RANK}")
    return Node(op, args, attr, TensorType(dtype, tuple(shape)))


def _require(condition: object, op: str, cause: str, *operands: Node) -> None:
    if not condition:
        raise ProgramError(f"{op}: {cause}" + (f"; got {' and '.join(str(x.type) for x in operands)}" * bool(operands)))


def _require_axes(op: str, axes: Sequence[int], x: Node) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < x.rank for axis in axes)
    _require(valid, op, f"the axes {tuple(axes)} must be distinct and in range", x)


def param(number: int, dtype: DType, shape: Shape, strides: tuple[int, ...] | None = None) -> Node:
    return _node("param", (), Param(number, strides), dtype, shape)


def splat(value: Any, dtype: DType, shape: Shape = ()) -> Node:
    """One value at every position. The attribute is its bytes."""
    return _node("splat", (), to_bits(value, dtype), dtype, shape)


def constant(array: np.ndarray) -> Node:
    """A copy of an array, or a splat if all its elements have the same bits."""
    stored = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    if stored.size == 1 or array.size == 0:
        return splat(array.flat[0] if array.size else 0, array.dtype, array.shape)
    if array.nbytes > MAX_CONSTANT_BYTES:
        raise LimitError(f"a constant of {array.nbytes} bytes is past the limit of {MAX_CONSTANT_BYTES}")
    dense = np.array(array, order="C")
    rows = dense.reshape(-1).view(f"u{min(array.itemsize, 8)}").reshape(array.size, -1)
    if (rows == rows[0]).all():
        return splat(array.flat[0], array.dtype, array.shape)
    dense.flags.writeable = False
    return _node("constant", (), Constant(dense), array.dtype, array.shape)


def iota(shape: Shape, axis: int) -> Node:
    """Each element's position along an axis, as int64."""
    _require(0 <= axis < len(shape), "iota", f"axis {axis} is out of range for the shape {shape}")
    return _node("iota", (), axis, I64, shape)


def pointwise(op: str, *args: Node, dtype: DType | None = None) -> Node:
    """A scalar op on each element. An operand has the result's shape or rank 0. Casts need `dtype`."""
    row = SCALAR_OPS[op]
    _require(len(args) == row.arity, op, f"takes {row.arity} operands", *args)
    shapes = {arg.shape for arg in args if arg.shape}
    _require(len(shapes) <= 1, op, "the shapes differ", *args)
    alike = args[1:] if op == "select" else args[:1] if op == "reduce_precision" else args
    common = alike[0].dtype
    _require(all(arg.dtype == common for arg in alike), op, "the dtypes differ", *args)
    _require(kind(common) in row.kinds, op, "is not defined for this dtype", *args)
    if op == "select":
        _require(args[0].dtype == BOOL, op, "the condition must be boolean", *args)
    elif op == "reduce_precision":
        _require(args[1].dtype == args[2].dtype == I32, op, "the bit counts must be int32", *args)
    elif op == "complex":
        _require(common in (F32, F64), op, "the parts must be float32 or float64", *args)
    result = row.result(common) if row.result else dtype
    assert result is not None
    _require(op != "bitcast" or result.itemsize == common.itemsize, op, f"{result} has another width", *args)
    return _node("pointwise", args, op, result, next(iter(shapes), ()))


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else pointwise("cast", x, dtype=dtype)


def transpose(x: Node, permutation: Sequence[int]) -> Node:
    _require(sorted(permutation) == list(range(x.rank)), "transpose", f"{permutation} is not a permutation", x)
    return _node("transpose", (x,), tuple(permutation), x.dtype, [x.shape[axis] for axis in permutation])


def broadcast(x: Node, shape: Shape, axes: Sequence[int] | None = None) -> Node:
    """Axis k becomes axis `axes[k]` of `shape`, stretched if its extent is 1. The default aligns as NumPy does."""
    axes = tuple(range(len(shape) - x.rank, len(shape)) if axes is None else axes)
    fits = len(set(axes)) == x.rank and all(0 <= a < len(shape) and n in (1, shape[a]) for n, a in zip(x.shape, axes))
    _require(fits, "broadcast", f"cannot reach the shape {tuple(shape)}", x)
    return _node("broadcast", (x,), axes, x.dtype, shape)


def reshape(x: Node, shape: Shape) -> Node:
    fits = not is_static((*x.shape, *shape)) or (math.prod(shape) == x.type.size and min(shape, default=0) >= 0)
    _require(fits, "reshape", f"cannot reach the shape {tuple(shape)}", x)
    return _node("reshape", (x,), None, x.dtype, shape)


def reverse(x: Node, axes: Sequence[int]) -> Node:
    _require_axes("reverse", axes, x)
    return _node("reverse", (x,), tuple(axes), x.dtype, x.shape)


def strided_slice(
    x: Node, starts: Sequence[int], steps: Sequence[int], sizes: Shape, dropped: Sequence[int] = ()
) -> Node:
    """The op "slice"."""
    _require(len(starts) == len(steps) == len(sizes) == x.rank, "slice", "needs a range for each axis", x)
    for axis, (start, step, size, extent) in enumerate(zip(starts, steps, sizes, x.shape)):
        if is_static((size, extent)) and size:
            inside = size > 0 and 0 <= start < extent and 0 <= start + step * (size - 1) < extent
            _require(inside, "slice", f"{size} steps of {step} from {start} leave axis {axis}", x)
    _require(all(sizes[axis] == 1 for axis in dropped), "slice", "only unit axes can be dropped", x)
    attr = Slice(tuple(starts), tuple(steps), tuple(sizes), tuple(dropped))
    return _node("slice", (x,), attr, x.dtype, [n for axis, n in enumerate(sizes) if axis not in dropped])


def slice_axis(x: Node, axis: int, start: int, stop: int) -> Node:
    starts = [start * (k == axis) for k in range(x.rank)]
    return strided_slice(x, starts, [1] * x.rank, x.shape[:axis] + (stop - start,) + x.shape[axis + 1 :])


def _require_inside(op: str, x: Node, where: IndexMap) -> None:
    _require(len(where.indices) == x.rank, op, f"the map {where} has another rank", x)
    if 0 not in where.domain and is_static(where.domain + x.shape):
        inside = all(low >= 0 and high < n for i, n in zip(where.indices, x.shape) for low, high in [i.bounds])
        _require(inside, op, f"the map {where} over {where.domain} leaves the tensor", x)


def view(x: Node, where: IndexMap) -> Node:
    """Any other view, such as a diagonal or sliding windows."""
    _require_inside("view", x, where)
    return _node("view", (x,), where, x.dtype, where.domain)


def update(base: Node, value: Node, where: IndexMap) -> Node:
    """`base` with `value` written through a map that reaches no element twice."""
    _require_inside("update", base, where)
    _require(value.type == (base.dtype, where.domain), "update", f"the value must fill {where.domain}", base, value)
    return _node("update", (base, value), where, base.dtype, base.shape)


def concat(parts: Sequence[Node], axis: int, extent: Symbol | None = None) -> Node:
    """`extent` names the joined axis where a part's is a symbol."""
    _require_axes("concat", [axis], parts[0])
    rests = {(x.dtype, x.rank, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}
    _require(len(rests) == 1, "concat", f"the parts may differ only on axis {axis}", *parts)
    dtype, _, before, after = rests.pop()
    return _node("concat", parts, axis, dtype, (*before, extent or sum(x.shape[axis] for x in parts), *after))


def batch_concat(parts: Sequence[Node]) -> Node:
    """`enzyme.concat`: stack along a new axis 0."""
    _require(len({x.type for x in parts}) == 1, "batch_concat", "the parts must have one type", *parts)
    return _node("batch_concat", parts, None, parts[0].dtype, (len(parts), *parts[0].shape))


def batch_extract(x: Node, position: int) -> Node:
    """`enzyme.extract`: one entry of axis 0."""
    inside = x.rank and position >= 0 and (isinstance(x.shape[0], Symbol) or position < x.shape[0])
    _require(inside, "batch_extract", f"index {position} is out of bounds", x)
    return _node("batch_extract", (x,), position, x.dtype, x.shape[1:])


def pad(x: Node, fill: Node, widths: Sequence[tuple[int, int, int]]) -> Node:
    """(before, after, between) elements of a rank-0 `fill` on each axis. The first two may be negative."""
    _require(fill.type == (x.dtype, ()) and len(widths) == x.rank, "pad", "needs a scalar and each axis", x, fill)
    shape = [
        n + low + high + gap * max(n - 1, 0) if low or high or gap else n
        for n, (low, high, gap) in zip(x.shape, widths)
    ]
    _require(all(isinstance(n, Symbol) or n >= 0 for n in shape), "pad", f"{widths} leaves a negative extent", x)
    return _node("pad", (x, fill), tuple(map(tuple, widths)), x.dtype, shape)


def dynamic_slice(x: Node, starts: Sequence[Node], sizes: Shape) -> Node:
    """A slice at run-time starts, rank-0 integers that are clamped so that it fits. The attribute: is it contiguous?"""
    _require(len(starts) == len(sizes) == x.rank, "dynamic_slice", "needs a start and a size for each axis", x)
    fits = all(not is_static(pair) or pair[0] <= pair[1] for pair in zip(sizes, x.shape))
    _require(fits, "dynamic_slice", f"the sizes {tuple(sizes)} do not fit", x)
    return _node("dynamic_slice", (x, *starts), False, x.dtype, sizes)


def dynamic_update(base: Node, value: Node, starts: Sequence[Node]) -> Node:
    _require(
        dynamic_slice(base, starts, value.shape).type == value.type, "dynamic_update", "dtypes differ", base, value
    )
    return _node("dynamic_update", (base, value, *starts), None, base.dtype, base.shape)


def take(x: Node, positions: Node) -> Node:
    """The elements at int64 row-major positions. One that is out of range gives an unspecified element of `x`."""
    _require(positions.dtype == I64, "take", "the positions must be int64", x, positions)
    _require(x.type.size or not positions.type.size, "take", "there is nothing to take from", x, positions)
    return _node("take", (x, positions), None, x.dtype, positions.shape)


def scatter(base: Node, positions: Node, values: Node, combine: Program | None = None) -> Node:
    """Write values at int64 row-major positions, in order, or the scalar `combine(old, value)`.

    The shape of `positions` is a prefix of that of `values`, whose other axes form a run that starts at each position.
    A run that does not lie wholly inside `base` is skipped.
    """
    fits = positions.dtype == I64 and values.dtype == base.dtype and values.shape[: positions.rank] == positions.shape
    _require(fits, "scatter", "needs int64 positions and a value for each", base, positions, values)
    return _node("scatter", (base, positions, values), Nested((), (combine,) if combine else ()), *base.type)


def reduce(op: str, x: Node, axes: Sequence[int]) -> Node:
    """Drop axes by one of REDUCTIONS. `argmax` and `argmin` take one axis, and give the first extreme or NaN."""
    _require_axes(op, axes, x)
    defined = op in REDUCTIONS and kind(x.dtype) in SCALAR_OPS[ARG_REDUCTIONS.get(op, op)].kinds
    _require(defined, op, "is not a reduction of this dtype", x)
    _require(op not in ARG_REDUCTIONS or (len(axes) == 1 and x.shape[axes[0]] != 0), op, "needs one axis, not empty", x)
    shape = [n for axis, n in enumerate(x.shape) if axis not in axes]
    return _node("reduce", (x,), (op, tuple(sorted(axes))), I64 if op in ARG_REDUCTIONS else x.dtype, shape)


def dot(left: Node, right: Node, axes: DotAxes) -> Node:
    """A contraction. The result has the batch axes, then the left's other axes, then the right's."""
    on_left, on_right = (*axes.left_batch, *axes.left_summed), (*axes.right_batch, *axes.right_summed)
    _require_axes("dot", on_left, left)
    _require_axes("dot", on_right, right)
    fits = [left.shape[a] for a in on_left] == [right.shape[a] for a in on_right] and left.dtype == right.dtype
    _require(fits, "dot", f"the dtypes, and the extents of axes {on_left} and {on_right}, must agree", left, right)
    if left.dtype in HALVES:  # the products must not be rounded to 16 bits
        return cast(dot(cast(left, F32), cast(right, F32), axes), left.dtype)
    shape = [left.shape[axis] for axis in axes.left_batch]
    shape += [n for x, used in ((left, on_left), (right, on_right)) for a, n in enumerate(x.shape) if a not in used]
    return _node("dot", (left, right), DotAxes(*map(tuple, axes)), left.dtype, shape)


def scan(op: str, x: Node, axis: int) -> Node:
    """The running results of a binary scalar op along an axis, strictly in order."""
    _require_axes("scan", [axis], x)
    _require(pointwise(op, x, x).dtype == x.dtype, "scan", f"{op} changes the dtype", x)
    return _node("scan", (x,), (op, axis), *x.type)


def generic(shape: Shape, body: Body, operands: Sequence[Node]) -> Node:
    """A tensor whose every element is computed by `body`."""
    return _node("generic", operands, body, body[-1].dtype, shape)


def generic_update(base: Node, where: IndexMap, body: Body, operands: Sequence[Node]) -> Node:
    """An `update` whose value is a generic over `where.domain`. The base is the last of the node's operands."""
    return _node("generic_update", (*operands, base), (where, body), *base.type)


def _several(op: str, args: Sequence[Node], attr: Nested) -> Node:
    return Node(op, args, attr, SEVERAL)


def results(node: Node) -> tuple[Node, ...]:
    """The values of a `fold`, `call`, `loop` or `case`."""
    return tuple(Node("result", (node,), k, type_, node.origin) for k, type_ in enumerate(node.attr.results))


def fold(inputs: Sequence[Node], initial: Sequence[Node], axes: Sequence[int], body: Program) -> Node:
    """A reduction with any scalar body from (*accumulators, *elements) to accumulators, in row-major order.

    An initial value has rank 0 or the result's shape.
    """
    _require_axes("fold", axes, inputs[0])
    _require(len({x.shape for x in inputs}) == 1, "fold", "the shapes differ", *inputs)
    shape = tuple(n for axis, n in enumerate(inputs[0].shape) if axis not in axes)
    types = tuple(TensorType(x.dtype, shape) for x in initial)
    return _several("fold", (*inputs, *initial), Nested(types, (body,), tuple(sorted(axes))))


def call(callee: Callee, args: Sequence[Node], types: Sequence[TensorType], regions: Sequence[Program] = ()) -> Node:
    """An op that eqsat does not look into. Its regions are optimized, and are for printing only."""
    return _several("call", args, Nested(tuple(types), tuple(regions), callee))


def loop(condition: Program, body: Program, args: Sequence[Node]) -> Node:
    """A while loop. Both regions take all `args`; the body's results replace the first ones, which are the results."""
    carried = tuple(x.type for x in body.results)
    _require(carried == tuple(x.type for x in args[: len(carried)]), "loop", "the body changes a type", *args)
    return _several("loop", args, Nested(carried, (condition, body)))


def case(selector: Node, branches: Sequence[Program], args: Sequence[Node]) -> Node:
    """Run the branch that a rank-0 integer selects, or the last if it is out of range. Each takes all `args`."""
    types = {tuple(x.type for x in branch.results) for branch in branches}
    _require(len(types) == 1, "case", "the branches give different types")
    return _several("case", (selector, *args), Nested(types.pop(), tuple(branches)))
