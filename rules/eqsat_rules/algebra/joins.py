"""Views, reductions, products and pads of a concatenation, and views that undo each other."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from eqsat.egraph.rules import TensorGraph
from eqsat.ir import build, maps
from eqsat.ir.access import VIEWS, view_map
from eqsat.ir.nodes import Node
from eqsat.ir.scalar_ops import ARG_REDUCTIONS
from eqsat.ir.types import HALVES, kind
from eqsat_rules.algebra.declaring import identity, is_sized, same

_MOST_PARTS = 4


def _joins(graph: TensorGraph, tensor: Node) -> list[Node]:
    """One way to join a tensor from parts, which are all smaller, if there is any."""
    return [form for form in graph.forms(tensor, "concat") if len(form.args) > 1 and all(map(is_sized, form.args))][:1]


def _few_parts(graph: TensorGraph, tensor: Node) -> Iterator[tuple[int, Sequence[Node]]]:
    """The axis and the parts of a short concat. To split each level of a deep one would take an iteration a level."""
    for join in _joins(graph, tensor):
        inner = [part for x in join.args for nested in _joins(graph, x) for part in nested.args]
        if len(join.args) <= _MOST_PARTS and not any(_joins(graph, part) for part in inner):
            yield join.attr, join.args


def _ranges(parts: Sequence[Node], axis: int) -> Iterator[tuple[int, int]]:
    return itertools.pairwise(itertools.accumulate((part.shape[axis] for part in parts), initial=0))


@identity(*VIEWS, terminates=True)
def cancel_views(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x.T.T = x[::-1][::-1] = x[:] = x, for any one or two views that leave each element where it was"""
    for inner in (None, *(form for form in graph.forms(node.args[0]) if form.op in VIEWS)):
        x = (inner or node).args[0]
        if x.shape != node.shape or not is_sized(x) or (where := view_map(node)) is None:
            continue
        if inner is not None:
            if (first := view_map(inner)) is None:
                continue
            where = where.through(first)
        if where == maps.identity(x.shape):
            yield x


@identity("slice", sized=True, terminates=True)
def slice_of_concat(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """concatenate(a, b)[i:j] = a[i:j], where the slice stays within one part"""
    for join in _joins(graph, node.args[0]):
        axis, (starts, steps, sizes, dropped, _) = join.attr, node.attr
        ends = starts[axis], starts[axis] + steps[axis] * (sizes[axis] - 1)
        for part, (start, stop) in zip(join.args, _ranges(join.args, axis)):
            # The loads of `batch` reach into a nest of concats; here each level would take an iteration.
            if start <= min(ends) and max(ends) < stop and not _joins(graph, part):
                shifted = [first - start * (k == axis) for k, first in enumerate(starts)]
                yield build.strided_slice(part, shifted, steps, sizes, dropped)


@identity("concat", sized=True, terminates=True)
def concat_of_slices(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """concatenate(x[i:j], x[j:k]) = x[i:k]"""
    for first in graph.forms(node.args[0], "slice"):
        x, (starts, steps, _, dropped, _), axis = first.args[0], first.attr, node.attr
        if dropped or not is_sized(x):
            continue
        for part, (offset, _) in zip(node.args, _ranges(node.args, axis)):
            expected = tuple(start + offset * steps[k] * (k == axis) for k, start in enumerate(starts))
            slices = graph.forms(part, "slice")
            if not any(s.attr[:4] == (expected, steps, part.shape, ()) and same(graph, s.args[0], x) for s in slices):
                break
        else:
            yield build.strided_slice(x, starts, steps, node.shape)


@identity("reduce", sized=True, terminates=True)
def reduce_of_concat(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """sum(concatenate(a, b)) = sum(a) + sum(b), or concatenate(sum(a), sum(b)) if the joined axis stays"""
    op, reduced = node.attr
    keeps_order = (op == "mul" and kind(node.dtype) in "fc") or (op == "add" and node.dtype in HALVES)
    for axis, parts in _few_parts(graph, node.args[0]):
        results = [build.reduce(op, part, reduced) for part in parts]
        if axis not in reduced:
            yield build.concat(results, axis - sum(k < axis for k in reduced))
        elif op not in ARG_REDUCTIONS and not keeps_order:
            yield functools.reduce(functools.partial(build.pointwise, op), results)


@identity("dot", sized=True)
def dot_of_concat(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """concatenate(a, b) @ w = a @ w[:k] + b @ w[k:], where the joined axis is summed"""
    summed = node.attr[2:]
    for side in (0, 1):
        for axis, parts in _few_parts(graph, node.args[side]):
            if axis in summed[side]:
                other, across = node.args[1 - side], summed[1 - side][summed[side].index(axis)]
                pairs = zip(parts, (build.slice_axis(other, across, *ends) for ends in _ranges(parts, axis)))
                products = [node.with_args(pair[::-1] if side else pair) for pair in pairs]
                yield functools.reduce(functools.partial(build.pointwise, "add"), products)
                return


def _result_axis(product: Node, side: int, axis: int) -> int | None:
    """Where an axis of an operand is in a contraction's result, unless it is summed or a batch axis."""
    batch, summed = product.attr[side::2]
    if axis in batch + summed:
        return None
    before = product.args[0].rank - len(summed) if side else len(batch)
    return before + sum(k not in batch + summed for k in range(axis))


@identity("concat", sized=True)
def concat_of_dots(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """concatenate(x @ a, x @ b) = x @ concatenate(a, b)"""
    for first, side in itertools.product(graph.forms(node.args[0], "dot"), (0, 1)):
        shared, own = first.args[1 - side], first.args[side]
        for axis in (k for k in range(own.rank) if _result_axis(first, side, k) == node.attr):
            found = [
                [
                    p.args[side]
                    for p in graph.forms(x, "dot")
                    if p.attr == first.attr and same(graph, p.args[1 - side], shared)
                ]
                for x in node.args
            ]
            if len(found) > 1 and all(found):
                joined = build.concat([each[0] for each in found], axis)
                yield build.dot(*((shared, joined) if side else (joined, shared)), first.attr)


@identity("concat", sized=True, terminates=True)
def concat_of_pads(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """concatenate(pad(a), pad(b)) = pad(concatenate(a, b)), where both pad the other axes alike"""
    for first in graph.forms(node.args[0], "pad")[:1]:
        widths, fill = first.attr, first.args[1]
        found = [
            [p.args[0] for p in graph.forms(x, "pad") if p.attr == widths and same(graph, p.args[1], fill)]
            for x in node.args
        ]
        if len(found) > 1 and all(found) and not any(widths[node.attr]) and all(is_sized(x) for x, *_ in found):
            yield build.pad(build.concat([each[0] for each in found], node.attr), fill, widths)


RULES = (
    *(cancel_views, slice_of_concat, concat_of_slices, reduce_of_concat),
    *(dot_of_concat, concat_of_dots, concat_of_pads),
)
