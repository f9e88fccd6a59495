"""Each tensor op as generics with identity loads. This prices an op that no rule has lowered, and lets it run."""

import math
from collections.abc import Sequence

from eqsat.ir import build, maps
from eqsat.ir.access import VIEWS, reduction_maps, view_map
from eqsat.ir.elements import Apply, BodyBuilder, Cat, Load, Lookup, Position, Reduce, Scalar
from eqsat.ir.index import variable
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, topological
from eqsat.ir.types import I64, is_static, row_major

COMPOSITE = frozenset({"pad", "batch_concat", "dynamic_slice", "dynamic_update"})
_PRIMITIVE = VIEWS | {"splat", "iota", "pointwise", "reduce", "dot", "take", "concat", "update"}


def expanded(node: Node) -> Node | None:
    """One of COMPOSITE in simpler ops, or None where a symbolic extent prevents it."""
    if node.op == "batch_concat":
        return build.concat([build.reshape(part, (1, *part.shape)) for part in node.args], 0)
    if not all(is_static(x.shape) for x in (node, *node.args)):
        return None
    if node.op == "pad":
        return _padded(node)
    x = node.args[0]
    if node.op == "dynamic_slice":
        return build.take(x, _window_positions(x, node.args[1:], node.shape, node.rank))
    value = node.args[1]
    partial = [axis for axis in range(x.rank) if value.shape[axis] != x.shape[axis]]
    return build.scatter(x, _window_positions(x, node.args[2:], value.shape, max(partial, default=0)), value)


def _padded(node: Node) -> Node:
    x, fill = node.args
    starts, steps, sizes, skipped = [], [], [], []
    for n, padded, (low, _, gap) in zip(x.shape, node.shape, node.attr):
        first = max(0, -(low // (gap + 1)))
        skipped.append(first)
        starts.append(low + first * (gap + 1))
        steps.append(gap + 1)
        sizes.append(min(n, -((low - padded) // (gap + 1))) - first)
    if min(sizes, default=1) <= 0:
        return build.broadcast(fill, node.shape)
    if tuple(sizes) != x.shape:
        x = build.strided_slice(x, skipped, [1] * x.rank, tuple(sizes))
    if max(steps, default=1) > 1:
        return build.update(build.broadcast(fill, node.shape), x, maps.slicing(starts, steps, x.shape))
    for axis in reversed(range(x.rank)):
        margins = (starts[axis], node.shape[axis] - starts[axis] - sizes[axis])
        before, after = (build.broadcast(fill, x.shape[:axis] + (n,) + x.shape[axis + 1 :]) for n in margins)
        if any(margins):
            x = build.concat([before, x, after], axis)
    return x


def _window_positions(x: Node, starts: Sequence[Node], sizes: tuple[int, ...], rank: int) -> Node:
    """The row-major positions in `x` of a window's first `rank` axes."""

    def plus(total: Node, term: Node, stride: int) -> Node:
        return build.pointwise("add", total, build.pointwise("mul", term, build.splat(stride, I64)))

    total = build.splat(0, I64)
    for start, size, extent, stride in zip(starts, sizes, x.shape, row_major(x.shape)):
        if size < extent:
            if start.dtype == "uint64":
                start = build.pointwise("min", start, build.splat(extent, start.dtype))
            ends = build.splat(0, I64), build.splat(extent - size, I64)
            total = plus(total, build.pointwise("clamp", ends[0], build.cast(start, I64), ends[1]), stride)
    for axis, stride in enumerate(row_major(x.shape)[:rank]):
        total = plus(total, build.iota(sizes[:rank], axis), stride)
    return total


def lowered(node: Node) -> Node:
    """The same value over the same operands, from generics and the ops that have no generic form."""
    value = (expanded(node) if node.op in COMPOSITE else None) or node
    if node.op == "dynamic_slice" and value is not node:
        return _one_lookup(value, node)
    new: dict[Node, Node] = {}
    for step in topological([value], set(node.args).__contains__):
        new[step] = as_generic(step.with_args(new.get(arg, arg) for arg in step.args))
        new[step].origin = node.origin
    return new.get(value, value)


def _one_lookup(take: Node, node: Node) -> Node:
    """A dynamic slice is one op, so the arithmetic on its positions belongs in its one kernel."""
    body, steps = BodyBuilder(), {}
    for number, start in enumerate(node.args[1:], 1):
        steps[start] = body.add(Load(start.dtype, number, ()))
    for part in topological(take.args[1:], steps.__contains__):
        step = as_generic(part).attr[-1]
        steps[part] = body.add(step._replace(args=tuple(steps[arg] for arg in part.args)))
    result = body.add(Lookup(node.dtype, 0, (steps[take.args[1]],)))
    return Node("generic", node.args, body.finish(result), node.type, node.origin)


def as_generic(node: Node) -> Node:
    """One op as one generic, or the node itself if it has no such form."""
    if node.op not in _PRIMITIVE:
        return node
    body, whole = BodyBuilder(), maps.identity(node.shape)

    def load(operand: int, where: IndexMap | None = None) -> int:
        source = node.args[operand]
        return body.add(Load(source.dtype, operand, (where or maps.identity(source.shape)).indices))

    def joined(parts: Sequence[int]) -> int:
        if len(parts) == 1:
            return load(parts[0])
        first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        split = sum(node.args[k].shape[node.attr] for k in first)
        return body.add(Cat(node.dtype, node.attr, split, (joined(first), joined(second))))

    match node.op:
        case "splat":
            result = body.add(Scalar(node.dtype, node.attr))
        case "iota":
            result = body.add(Position(I64, variable(node.attr, node.shape[node.attr])))
        case "pointwise":
            result = body.add(Apply(node.dtype, node.attr, tuple(map(load, range(len(node.args))))))
        case "take":
            result = body.add(Lookup(node.dtype, 0, (load(1),)))
        case "concat":
            if not is_static(tuple(part.shape[node.attr] for part in node.args)):
                return node
            result = joined([k for k, part in enumerate(node.args) if part.shape[node.attr]] or [0])
        case "update":
            value = (Load(node.dtype, 0, maps.identity(node.attr.domain).indices),)
            return build.generic_update(node.args[0], node.attr, value, node.args[1:])
        case "reduce" | "dot":
            reads = reduction_maps(node, whole)
            terms = tuple(load(k, where) for k, where in enumerate(reads))
            term = terms[0] if node.op == "reduce" else body.add(Apply(node.dtype, "mul", terms))
            op = node.attr[0] if node.op == "reduce" else "add"
            result = body.add(Reduce(node.dtype, op, node.rank, reads[0].domain[node.rank :], (term,)))
        case _:
            if (where := view_map(node)) is None:
                return node
            result = load(0, where)
    return build.generic(node.shape, body.finish(result), node.args)


def in_halves(parts: Sequence[Node], axis: int) -> Node:
    """A concat as a balanced tree of concats of two."""
    if len(parts) == 1:
        return parts[0]
    middle = math.ceil(len(parts) / 2)
    return build.concat([in_halves(parts[:middle], axis), in_halves(parts[middle:], axis)], axis)
