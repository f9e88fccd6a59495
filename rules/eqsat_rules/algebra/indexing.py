"""Indexing and branching that turn out not to depend on the arguments."""

from collections.abc import Iterator

import numpy as np

from eqsat.egraph.rules import TensorGraph, tensor_rule
from eqsat.interpreter import interpret
from eqsat.ir import build
from eqsat.ir.access import VIEWS
from eqsat.ir.index import combine, variable
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import kind
from eqsat_rules.algebra.declaring import applied, bits_of, identity, is_sized, literal

_MOST_NODES, _MOST_ELEMENTS = 24, 1 << 22  # of a pattern of positions that is worked out while compiling
_PURE = VIEWS | {"pointwise", "iota", "splat", "constant", "concat", "generic"}


def _pattern(tensor: Node) -> np.ndarray | None:
    """The value of a short expression in constants and positions."""
    seen, pending = set[Node](), [tensor]
    while pending:
        if (node := pending.pop()) not in seen:
            if node.op not in _PURE or not is_sized(node) or node.type.size > _MOST_ELEMENTS or len(seen) > _MOST_NODES:
                return None
            seen.add(node)
            pending += node.args
    return interpret(Program((), (tensor,)))[0]


def _as_map(positions: np.ndarray, source: tuple[int, ...]) -> IndexMap | None:
    """The map that reads these row-major positions, if each index moves by constant steps."""
    if not source or positions.min() < 0 or positions.max() >= np.prod(source):
        return None
    grid, indices = np.indices(positions.shape, sparse=True), []
    for wanted in np.unravel_index(positions, source):
        first = int(wanted.flat[0])
        steps = [int(wanted.take(min(n - 1, 1), axis).flat[0]) - first for axis, n in enumerate(positions.shape)]
        indices.append(combine(zip(map(variable, range(positions.ndim), positions.shape), steps), first))
        if not np.all(indices[-1].evaluate(grid) == wanted):
            return None
    return IndexMap(positions.shape, tuple(indices))


@identity("take", sized=True, terminates=True)
def take_as_view(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x[arange(n), arange(n)] = diagonal(x), and likewise any positions that move by constant steps"""
    x, positions = node.args
    if (values := _pattern(positions)) is not None and (where := _as_map(values, x.shape)) is not None:
        yield build.view(x, where)


@identity("reduce", kinds="iufc", sized=True, terminates=True)
def sum_of_masked(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """sum(where(eye(n), x, 0)) = sum(diagonal(x)), and likewise any constant mask that moves by one step"""
    if node.attr[0] != "add" or node.rank:
        return
    for mask, x, otherwise in applied(graph, node.args[0], "select"):
        is_zero = bits_of(graph, otherwise) is not None and literal(graph, otherwise) == 0
        if is_zero and x.shape == mask.shape and (values := _pattern(mask)) is not None and values.any():
            where = _as_map(np.flatnonzero(values), x.shape)
            yield from [] if where is None else [build.reduce("add", build.view(x, where), [0])]


@tensor_rule("result", depth=2, terminates=True)
def known_branch(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """case(1, f, g)(x) = g(x)"""
    for case in graph.forms(node.args[0], "case"):
        selector, branches = case.args[0], case.attr.regions
        chosen = 0 if len(branches) == 1 else literal(graph, selector)
        if chosen is not None and kind(selector.dtype) in "biu":
            branch = branches[int(chosen) if 0 <= chosen < len(branches) else -1]
            types_agree = all(param.type == arg.type for param, arg in zip(branch.params, case.args[1:]))
            if types_agree and not any(inner.op == "call" for inner in branch.nodes):
                yield branch.inlined(case.args[1:])[node.attr]


RULES = (take_as_view, sum_of_masked, known_branch)
