"""`fold`: a transpose, broadcast, reshape or reversal disappears into the index map of whatever loads it."""

from collections.abc import Iterator
from typing import Any

from egglog import eq, i64, rewrite, rule, union

from eqsat.egraph.language import Generic, Load, Tensor, View, reads, whole
from eqsat.egraph.rules import egglog_rule


@egglog_rule(on_elements=True, removes="view")
def fold_view(spec: i64, x: Tensor, at: i64, composed: i64) -> Iterator[Any]:
    """view(x, p)[m] = x[p(m)]"""
    yield rewrite(Load(View(spec, x), at)).to(Load(x, composed), reads(spec, at, 0, composed))


@egglog_rule(on_elements=True)
def lower_view(t: Tensor, spec: i64, x: Tensor, at: i64) -> Iterator[Any]:
    """view(x, p) = generic(view(x, p)[i]), so that a chain of views is one copy"""
    yield rule(eq(t).to(View(spec, x)), whole(t, at)).then(union(t).with_(Generic(Load(t, at))))


@egglog_rule(on_elements=True)
def drop_copy(x: Tensor, at: i64) -> Iterator[Any]:
    """generic(x[i]) = x"""
    yield rewrite(Generic(Load(x, at))).to(x, whole(x, at))


RULES = (fold_view, lower_view, drop_copy)
