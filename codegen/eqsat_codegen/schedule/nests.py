"""A piece over memory: each access is one flat index, and loops that walk memory as one are merged."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eqsat.ir.elements import Apply, Body, BodyBuilder, Load, Lookup, Position, Scalar, dependencies
from eqsat.ir.index import Index, Var, combine, variable
from eqsat.ir.scalar_ops import ARG_REDUCTIONS
from eqsat.ir.types import I64, TensorType, from_bits, row_major, to_bits
from eqsat_codegen.schedule.pieces import Over, Piece, pruned


class Layout(NamedTuple):
    type: TensorType
    strides: tuple[int, ...]  # in elements

    @property
    def is_dense(self) -> bool:
        pairs = zip(self.type.shape, self.strides, row_major(self.type.shape))
        return all(extent <= 1 or stride == wanted for extent, stride, wanted in pairs)

    @property
    def is_ordered(self) -> bool:
        """Whether the axes lie in row-major order, with or without gaps."""
        paces = [abs(stride) for extent, stride in zip(self.type.shape, self.strides) if extent > 1]
        return paces == sorted(paces, reverse=True)

    @property
    def span(self) -> int:
        """The bytes from its first element to its last."""
        (dtype, shape), strides = self
        return 0 if 0 in shape else dtype.itemsize * (1 + sum((n - 1) * abs(s) for n, s in zip(shape, strides)))

    def flat(self, indices: Sequence[Index]) -> Index:
        return combine(zip(indices, self.strides))


def dense(type_: TensorType) -> Layout:
    return Layout(type_, row_major(type_.shape))


def spaced(type_: TensorType) -> Layout:
    """Row-major, with a gap after each row if the rows would otherwise all fall into the same few cache sets."""
    dtype, shape = type_
    if len(shape) < 2 or shape[-1] * dtype.itemsize % 2048 or type_.size < 16 * shape[-1] or 0 in shape:
        return dense(type_)
    return Layout(type_, row_major((*shape[:-1], shape[-1] + 64 // dtype.itemsize)))


def like(type_: TensorType, addresses: Sequence[Index]) -> Layout:
    """A layout without gaps, in the order that all the reads which cover every axis agree on, or else row-major."""
    axes = [axis for axis, extent in enumerate(type_.shape) if extent > 1]
    paces = [{axis: abs(address.stride(axis) or 0) for axis in axes} for address in addresses]
    orders = {tuple(sorted(axes, key=pace.__getitem__, reverse=True)) for pace in paces if all(pace.values())}
    if len(orders) != 1 or 0 in type_.shape:
        return dense(type_)
    order = orders.pop()
    strides = dict(zip(order, row_major(tuple(type_.shape[axis] for axis in order))))
    return Layout(type_, tuple(strides.get(axis, 1) for axis in range(len(type_.shape))))


def flattened(
    piece: Piece, target: Layout, layouts: Mapping[int, Layout] | Sequence[Layout], keep: int | None = None
) -> Piece:
    """The nest for a piece. A `Load` in it may have an argument, which is added to its index.

    The loop of axis `keep` is not merged with another.
    """
    body = tuple(
        step._replace(indices=(layouts[step.operand].flat(step.indices),)) if type(step) is Load else step
        for step in piece.body
    )
    if any(type(step) is Lookup for step in body):
        body = _without_lookups(body, layouts)
    return _merged(Piece(piece.loops, (target.flat(piece.store),), body), keep)


def _without_lookups(body: Body, layouts: Mapping[int, Layout] | Sequence[Layout]) -> Body:
    """Split each looked-up position into an index and a clamped offset, so that a row of a table loads as a row."""
    builder, varies = BodyBuilder(), dependencies(body)
    new: list[int] = []

    def number(value: int) -> int:
        return builder.add(Scalar(I64, to_bits(value, I64)))

    def literal(k: int) -> int | None:
        return int(from_bits(body[k].bits, I64)) if type(body[k]) is Scalar else None

    def summands(root: int) -> tuple[Index, list[tuple[int, int]]]:
        known: list[tuple[Index, int]] = []
        data: list[tuple[int, int]] = []
        pending = [(root, 1)]
        while pending:
            k, factor = pending.pop()
            step = body[k]
            op = step.op if type(step) is Apply and len(known) + len(data) + len(pending) < 64 else None
            if type(step) is Position:
                known.append((step.at, factor))
            elif op == "add":
                pending += [(arg, factor) for arg in step.args]
            elif op == "mul" and (by := literal(step.args[1])) is not None and abs(by * factor) < 1 << 48:
                pending.append((step.args[0], factor * by))
            else:
                data.append((k, factor))
        return combine(known), data

    for step in body:
        if type(step) is not Lookup:
            new.append(builder.add(step._replace(args=tuple(new[arg] for arg in step.args))))
            continue
        index, data = summands(step.args[0])
        moving = frozenset[int]().union(*(varies[k] for k, _ in data))
        free = Index(0, tuple(term for term in index.terms if not Index(0, (term,)).axes & moving))
        last = layouts[step.operand].type.size - 1
        if free.bounds[1] - free.bounds[0] > last:
            free = Index()
        offset = builder.add(Position(I64, combine([(index, 1), (free, -1)])))
        for k, factor in data:
            term = new[k] if factor == 1 else builder.add(Apply(I64, "mul", (new[k], number(factor))))
            offset = builder.add(Apply(I64, "add", (offset, term)))
        offset = builder.add(Apply(I64, "clamp", (number(-free.bounds[0]), offset, number(last - free.bounds[1]))))
        new.append(builder.add(Load(step.dtype, step.operand, (free,), (offset,))))  # type: ignore[arg-type]
    return pruned(builder.steps, new[-1])


def _merged(nest: Piece, keep: int | None) -> Piece:
    """Order the loops as memory runs, outermost first, and merge neighbours. The inner one keeps its axis number."""
    indices = list(nest.indices())
    strides = {var.axis: [index.stride(var.axis) for index in indices] for var in nest.all_loops}
    changes: dict[int, tuple[Index, Sequence[Var]]] = {}

    def merge(loops: Sequence[Var]) -> None:
        for outer, inner in itertools.pairwise(loops):
            pairs = zip(strides[outer.axis], strides[inner.axis])
            free = {keep, nest.unrolled}.isdisjoint((outer.axis, inner.axis))
            if free and all(b is not None and a == b * inner.extent for a, b in pairs):
                extent = inner.extent * (changes[outer.axis][1][0] if outer.axis in changes else outer).extent
                changes[outer.axis] = (Index(), ())
                changes[inner.axis] = (variable(inner.axis, extent), (Var(inner.axis, extent),))

    def widest_first(loops: Sequence[Var], among: slice) -> tuple[Var, ...]:
        def pace(var: Var) -> int:
            return min((abs(stride) for stride in strides[var.axis][among] if stride), default=1 << 60)

        return tuple(sorted(loops, key=pace, reverse=True))

    body = tuple(
        step._replace(loops=widest_first(step.loops, slice(1, None)))
        if type(step) is Over and step.op not in ARG_REDUCTIONS
        else step
        for step in nest.body
    )
    nest = Piece(widest_first(nest.loops, slice(1)), nest.store, body)
    for loops in (nest.loops, *(step.loops for step in body if type(step) is Over)):
        merge(loops)
    return nest.substituted(changes) if changes else nest
