"""Work that need not be done at every element: constants, and the repeats of a broadcast."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from eqsat.egraph.rules import TensorGraph
from eqsat.interpreter import evaluate_node
from eqsat.ir import build
from eqsat.ir.access import VIEWS
from eqsat.ir.nodes import Node
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, evaluate
from eqsat.ir.types import HALVES, Shape, kind
from eqsat_rules.algebra.declaring import identity, is_sized, literal, ring_identity
from eqsat_rules.algebra.networks import reciprocal, times

_LARGEST_FOLDED = 4096  # elements, of a result and of each operand
_DEEPEST_VIEW = 4


def _contents(graph: TensorGraph, tensor: Node, views: int = _DEEPEST_VIEW) -> np.ndarray | None:
    """The elements of a small tensor that depends on no argument."""
    for form in graph.forms(tensor):
        if form.op in ("splat", "constant", "iota"):
            return evaluate_node(form) if is_sized(form) and form.type.size <= _LARGEST_FOLDED else None
    if tensor.op in VIEWS and views and (source := _contents(graph, tensor.args[0], views - 1)) is not None:
        return evaluate_node(tensor, source) if is_sized(tensor) and tensor.type.size <= _LARGEST_FOLDED else None
    return None


def _may_be_known(graph: TensorGraph, tensor: Node) -> bool:
    return tensor.op in VIEWS or any(not form.args and form.op != "param" for form in graph.forms(tensor))


@identity("pointwise", "reduce", "dot", "concat", terminates=True, depth=2)
def fold_constants(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """op(c, d) = the value, for splats of any size and other constants of up to 4096 elements"""
    if not all(_may_be_known(graph, x) for x in node.args) or not all(map(is_sized, (node, *node.args))):
        return
    if any(form.op in ("splat", "constant") for form in graph.forms(node)):
        return
    if node.op == "pointwise" and all(value is not None for value in [literal(graph, x) for x in node.args]):
        yield build.splat(evaluate(node.attr, node.dtype, *(literal(graph, x) for x in node.args)), node.dtype)
    elif node.type.size <= _LARGEST_FOLDED:
        operands = []
        for x in node.args:
            operands.append(_contents(graph, x))
            if operands[-1] is None:
                return
        yield build.constant(np.asarray(evaluate_node(node, *operands)))


def _unstretched(graph: TensorGraph, tensor: Node) -> tuple[Node, tuple[int, ...]] | None:
    """The smallest tensor that this one is a broadcast of, and the axes on which that lies."""
    if not tensor.rank:
        return tensor, ()
    sources = []
    for form in graph.forms(tensor):
        if form.op == "splat":
            return Node("splat", (), form.attr, form.type._replace(shape=())), ()
        if form.op == "broadcast" and is_sized(form) and form.args[0].type.size < form.type.size:
            sources.append((form.args[0], form.attr))
    return min(sources, key=lambda source: source[0].type.size) if sources else None


def _stretched(x: Node, shape: Shape, axes: list[int]) -> Node:
    return x if x.shape == shape and axes == sorted(axes) else build.broadcast(x, shape, axes)


@identity("pointwise", terminates=True)
def pointwise_before_broadcast(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """op(broadcast(a), broadcast(b)) = broadcast(op(a, b))"""
    sources = []
    for arg in node.args:
        if (source := _unstretched(graph, arg)) is None:
            return
        sources.append(source)
    if not node.rank or not is_sized(node) or all(x.op == "splat" for x, _ in sources):
        return
    axes = sorted({axis for _, on in sources for axis in on})
    varying = {axis for x, on in sources for axis, extent in zip(on, x.shape) if extent != 1}
    shape = tuple(node.shape[axis] if axis in varying else 1 for axis in axes)
    if math.prod(shape) < node.type.size:
        operands = [_stretched(x, shape, [axes.index(axis) for axis in on]) if x.rank else x for x, on in sources]
        yield build.broadcast(build.pointwise(node.attr, *operands, dtype=node.dtype), node.shape, axes)


@identity("reduce", sized=True, terminates=True)
def reduce_before_broadcast(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """max(broadcast(x)) = broadcast(max(x)), and the sum of n repeats of x is n * x"""
    (op, reduced), whole = node.attr, node.args[0]
    if not whole.rank or (source := _unstretched(graph, whole)) is None:
        return
    x, on = source
    inside = [k for k, axis in enumerate(on) if axis in reduced]
    repeats = whole.type.size // node.type.size // math.prod(x.shape[k] for k in inside)
    if op in ARG_REDUCTIONS and not inside:
        yield build.splat(0, node.dtype)
        return
    # A 16-bit sum rounds only once, and a complex product with an infinity has a NaN that the sum does not.
    counts = repeats > 1 and (op in ("mul", "xor") or (op == "add" and kind(x.dtype) != "b"))
    if counts and (op != "add" or x.dtype in HALVES or kind(x.dtype) == "c"):
        return
    if inside:
        x = build.reduce(op, x, inside)
    elif op == "add":  # a sum starts from 0.0, so it is never -0.0
        x = build.pointwise("add", x, build.splat(0, x.dtype))
    elif op == "mul" and kind(x.dtype) == "c":
        return
    kept = [axis for axis in range(whole.rank) if axis not in reduced]
    yield _stretched(times(x, repeats) if counts else x, node.shape, [kept.index(axis) for axis in on if axis in kept])


@identity("div", kinds="f", fast_math=True, terminates=True)
def divide_by_invariant(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x / broadcast(d) = x * broadcast(1 / d)"""
    x, divisor = node.args
    if not node.rank or (source := _unstretched(graph, divisor)) is None or literal(graph, x) is not None:
        return
    inverse = reciprocal(source[0])
    # The reciprocal of an ordinary 16-bit float can overflow.
    if node.dtype not in HALVES:
        yield build.pointwise("mul", x, build.broadcast(inverse, node.shape, source[1]) if source[1] else inverse)


def _with_literal(graph: TensorGraph, tensor: Node, op: str) -> Iterator[tuple[Node, Any]]:
    """Each way in which a tensor is x + c, or x * c."""
    for form in graph.forms(tensor, "pointwise"):
        yield from _split(graph, form, op)


def _split(graph: TensorGraph, form: Node, op: str) -> Iterator[tuple[Node, Any]]:
    if form.attr == op or (form.attr, op) == ("sub", "add"):
        if (c := literal(graph, form.args[1])) is not None:
            yield form.args[0], c if form.attr == op else evaluate("neg", form.dtype, c)[()]
        elif form.attr == op and (c := literal(graph, form.args[0])) is not None:
            yield form.args[1], c


@ring_identity("add", "sub", "mul", terminates=True)
def merge_literals(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """(x + c) + d = x + (c + d), and (x * c) * d = x * (c * d)"""
    op = "mul" if node.attr == "mul" else "add"
    for inner, d in _split(graph, node, op):
        for x, c in _with_literal(graph, inner, op):
            # Only the start of a run of literals is a base, or a run of n would have n * n forms.
            if literal(graph, x) is None and next(_with_literal(graph, x, op), None) is None:
                merged = evaluate(op, node.dtype, c, d)
                if kind(node.dtype) in "iu" or (np.isfinite(merged) and (merged != 0 or op == "add")):
                    yield build.pointwise(op, x, build.splat(merged, node.dtype))


RULES = (fold_constants, pointwise_before_broadcast, reduce_before_broadcast, divide_by_invariant, *merge_literals)
