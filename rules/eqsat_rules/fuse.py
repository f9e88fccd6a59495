"""`fuse`: whatever is loaded can be computed on the spot instead. The cost model decides where that pays."""

from collections.abc import Iterator
from typing import Any

from egglog import String, eq, i64, rewrite, rule, union

from eqsat.egraph.language import (
    Absent,
    Apply,
    Dot,
    Element,
    Fold,
    Generic,
    GenericUpdate,
    Iota,
    Load,
    Lookup,
    Pointwise,
    Position,
    Reduce,
    Take,
    Tensor,
    Update,
    narrows,
    opens,
    reads,
    whole,
)
from eqsat.egraph.rules import TensorGraph, egglog_rule, tensor_rule
from eqsat.ir.lowering import expanded
from eqsat.ir.nodes import Node
from eqsat.ir.unfuse import unfuse


@egglog_rule(on_elements=True)
def fuse_pointwise(
    e: Element, t: Tensor, op: String, spec: i64, a: Tensor, b: Tensor, c: Tensor, at: i64
) -> Iterator[Any]:
    """op(a, b)[m] = op(a[m], b[m])"""
    for allowed in (whole, opens):
        yield rule(eq(e).to(Load(t, at)), eq(t).to(Pointwise(op, spec, a, b, c)), allowed(t, at)).then(
            union(e).with_(Apply(op, spec, at, Load(a, at), Load(b, at), Load(c, at)))
        )


@egglog_rule(on_elements=True)
def fuse_reduction(t: Tensor, op: String, spec: i64, x: Tensor, at: i64, inner: i64) -> Iterator[Any]:
    """sum(x, k)[m] = sum(x[m, k] for k), where m reads no element twice"""
    yield rewrite(Load(Reduce(op, spec, x), at)).to(Fold(op, at, Load(x, inner)), reads(spec, at, 0, inner))
    yield rule(eq(t).to(Reduce(op, spec, x)), whole(t, at)).then(union(t).with_(Generic(Load(t, at))))


@egglog_rule(on_elements=True)
def fuse_contraction(t: Tensor, spec: i64, a: Tensor, b: Tensor, at: i64, left: i64, right: i64) -> Iterator[Any]:
    """(a @ b)[i, j] = sum(a[i, k] * b[k, j] for k), where no (i, j) is read twice"""
    product = Apply("mul", spec, left, Load(a, left), Load(b, right), Load(Absent(), left))
    yield rewrite(Load(Dot(spec, a, b), at)).to(
        Fold("add", at, product), reads(spec, at, 0, left), reads(spec, at, 1, right)
    )
    yield rule(eq(t).to(Dot(spec, a, b)), whole(t, at)).then(union(t).with_(Generic(Load(t, at))))


@egglog_rule(on_elements=True)
def fuse_take(t: Tensor, spec: i64, x: Tensor, positions: Tensor, at: i64) -> Iterator[Any]:
    """take(x, p)[m] = x.flat[p[m]]"""
    yield rewrite(Load(Take(spec, x, positions), at)).to(Lookup(x, at, Load(positions, at)))
    yield rule(eq(t).to(Take(spec, x, positions)), whole(t, at)).then(union(t).with_(Generic(Load(t, at))))


@egglog_rule(on_elements=True)
def fuse_iota(axis: i64, spec: i64, at: i64) -> Iterator[Any]:
    """arange(n)[m] = m"""
    yield rewrite(Load(Iota(axis, spec), at)).to(Position(axis, at))


@egglog_rule(on_elements=True)
def fuse_update(spec: i64, base: Tensor, value: Tensor, at: i64) -> Iterator[Any]:
    """x[m] = v computes v straight into x"""
    yield rewrite(Update(spec, base, value)).to(GenericUpdate(spec, base, Load(value, at)), whole(value, at))


@egglog_rule(on_elements=True)
def narrow(x: Tensor, part: Tensor, at: i64, within: i64) -> Iterator[Any]:
    """x[m] = part[n], where m reads only a small part of x, so that only that part need be computed"""
    yield rewrite(Load(x, at)).to(Load(part, within), narrows(x, at, part, within))


@tensor_rule("generic", "generic_update", terminates=True)
def open_generic(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """generic(op(a[p], b[q])) = op(view(a, p), view(b, q)), which the other rules can fuse"""
    yield unfuse(node)


@tensor_rule("dynamic_slice", "dynamic_update", terminates=True)
def index_window(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x[s : s + n] = take(x, s + arange(n)), and likewise for a write"""
    yield from filter(None, [expanded(node)])


RULES = (
    *(fuse_pointwise, fuse_reduction, fuse_contraction, fuse_take, fuse_iota, fuse_update),
    *(narrow, open_generic, index_window),
)
