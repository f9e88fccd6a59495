"""Casts, selects and comparisons."""

import functools
from collections.abc import Iterator

import ml_dtypes

from eqsat.egraph.rules import TensorGraph
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BF16, BOOL, NATIVE_DTYPES, DType, kind, real_dtype
from eqsat_rules.algebra.declaring import applied, either_order, identity, literal, same

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


@functools.cache
def _holds(wide: DType, narrow: DType) -> bool:
    """Whether one dtype has every value of another. NumPy's `can_cast` says that float64 holds int64."""
    if wide not in NATIVE_DTYPES or narrow not in NATIVE_DTYPES:
        return False
    if narrow == BOOL or wide == BOOL:
        return narrow == BOOL
    if kind(narrow) in "iu":
        values = ml_dtypes.iinfo(narrow)
        if kind(wide) in "iu":
            return ml_dtypes.iinfo(wide).min <= values.min and values.max <= ml_dtypes.iinfo(wide).max
        return values.bits <= ml_dtypes.finfo(real_dtype(wide)).nmant + 1
    if kind(wide) not in ("c", kind(narrow)):
        return False
    outer, inner = ml_dtypes.finfo(real_dtype(wide)), ml_dtypes.finfo(real_dtype(narrow))
    return inner.nmant <= outer.nmant and inner.nexp <= outer.nexp


@identity("cast", terminates=True)
def skip_lossless_cast(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x.astype(wide).astype(t) = x.astype(t), where wide holds every value of x"""
    middle, target = node.args[0].dtype, node.dtype
    if middle == target:
        yield node.args[0]
    for (x,) in applied(graph, node.args[0], "cast"):
        # Floats saturate where integers wrap, and a cast to bfloat16 may round twice.
        is_plain = target != BF16 and (kind(target) not in "iu" or (kind(x.dtype) in "fc") == (kind(middle) in "fc"))
        if _holds(middle, x.dtype) and (is_plain or _holds(target, x.dtype)):
            yield build.cast(x, target)


@identity("select", terminates=True)
def decide_select(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """where(True, a, b) = where(c, a, a) = a, where(c, True, False) = c, and where(c, where(c, a, b), d) skips b"""
    condition, *branches = node.args
    if (known := literal(graph, condition)) is not None:
        yield branches[not known]
    elif same(graph, *branches):
        yield branches[0]
    elif node.dtype == BOOL and [literal(graph, x) for x in branches] == [True, False]:
        yield condition
    else:
        for side, branch in enumerate(branches):
            for inner, *choices in applied(graph, branch, "select")[:1]:
                # One step at a time from the start of a nest, or a nest of n would have n * n forms.
                if same(graph, inner, condition) and not applied(graph, choices[side], "select"):
                    yield build.pointwise("select", condition, *branches[:side], choices[side], *branches[side + 1 :])


@identity("select", terminates=True)
def select_of_not(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """where(~c, a, b) = where(c, b, a)"""
    for (condition,) in applied(graph, node.args[0], "not"):
        yield build.pointwise("select", condition, node.args[2], node.args[1])


@identity("not", kinds="b", terminates=True)
def invert_comparison(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """~(a == b) = a != b, and ~(a < b) = a >= b where neither can be NaN"""
    for form in graph.forms(node.args[0], "pointwise"):
        if form.attr in ("eq", "ne") or (form.attr in _OPPOSITES and kind(form.args[0].dtype) in "biu"):
            yield build.pointwise(_OPPOSITES[form.attr], *form.args)


@identity(*_OPPOSITES, terminates=True)
def decide_comparison(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x < x is False, x == x is True where x cannot be NaN, and c.astype(t) != 0 is the boolean c"""
    if same(graph, *node.args):
        if node.attr in ("lt", "gt") or kind(node.args[0].dtype) in "biu":
            yield build.splat(node.attr in ("eq", "le", "ge"), BOOL)
    elif node.attr in ("ne", "gt"):
        for x, zero in either_order(node.args)[: 1 + (node.attr == "ne")]:
            flags = [flag for (flag,) in applied(graph, x, "cast") if flag.dtype == BOOL]
            if flags and x.dtype in NATIVE_DTYPES and literal(graph, zero) == 0:
                yield flags[0]


RULES = (skip_lossless_cast, decide_select, select_of_not, invert_comparison, decide_comparison)
