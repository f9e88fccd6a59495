"""A generic as plain loop nests: one for each part of its domain in which every `Cat` takes one side."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from eqsat.ir import trampoline
from eqsat.ir.elements import Apply, Body, BodyBuilder, Cat, Load, Position, Reduce, Scalar, Step
from eqsat.ir.index import Index, Var, combine, variable
from eqsat.ir.maps import IndexMap, digit_boundaries
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, accumulator_dtype, neutral_element
from eqsat.ir.types import BOOL, I64, DType, to_bits

Box = tuple[tuple[int, int], ...]  # (start, stop) on each axis

_LONGEST_CHOICE = 9


class Over(NamedTuple):
    """A reduction over its own loops, whose axis numbers no other loop has, but for those of reductions run with it."""

    dtype: DType
    op: str
    loops: tuple[Var, ...]
    args: tuple[int]

    def varies_with(self, axes_of_args: frozenset[int]) -> frozenset[int]:
        return axes_of_args - {var.axis for var in self.loops}


class Choice(NamedTuple):
    """One argument for each point of a short loop, which is always unrolled. It is the last step of its body."""

    dtype: DType
    axis: int
    args: tuple[int, ...]

    def varies_with(self, axes_of_args: frozenset[int]) -> frozenset[int]:
        return axes_of_args | {self.axis}


class Output(NamedTuple):
    """A nest stores a step's value in an operand. The operand -1 is its target."""

    operand: int
    at: Index
    step: int


class Piece(NamedTuple):
    """For each point of `loops`, store the body's value at `store`. No loop has an extent below 2."""

    loops: tuple[Var, ...]
    store: tuple[Index, ...]
    body: Body
    others: tuple[Output, ...] = ()  # only in a nest that several have been joined into

    @property
    def outputs(self) -> tuple[Output, ...]:
        """Of a nest."""
        return (*self.others, Output(-1, self.store[0], len(self.body) - 1))

    @property
    def all_loops(self) -> list[Var]:
        return [*self.loops, *(var for step in self.body if type(step) is Over for var in step.loops)]

    @property
    def points(self) -> int:
        return math.prod(var.extent for var in self.loops)

    @property
    def unrolled(self) -> int | None:
        return self.body[-1].axis if type(self.body[-1]) is Choice else None

    def indices(self) -> Iterator[Index]:
        yield from self.store
        for step in self.body:
            if type(step) is Load:
                yield from step.indices
            elif type(step) is Position:
                yield step.at

    def substituted(self, changes: Mapping[int, tuple[Index, Sequence[Var]]]) -> Piece:
        """Replace some loops: each by an index, and the new loops that it runs over."""
        values = _Unchanged({axis: index for axis, (index, _) in changes.items()}, self.all_loops)

        def loops(old: tuple[Var, ...]) -> tuple[Var, ...]:
            new = (var for was in old for var in (changes[was.axis][1] if was.axis in changes else (was,)))
            return tuple(var for var in new if var.extent > 1)

        def changed(step: Step) -> Step:
            if type(step) is Load:
                return step._replace(indices=tuple(index.substitute(values) for index in step.indices))
            if type(step) is Position:
                return step._replace(at=step.at.substitute(values))
            return step._replace(loops=loops(step.loops)) if type(step) is Over else step

        store = tuple(index.substitute(values) for index in self.store)
        others = tuple(output._replace(at=output.at.substitute(values)) for output in self.others)
        return Piece(loops(self.loops), store, tuple(map(changed, self.body)), others)

    def renumbered(self, axes: Mapping[int, int]) -> Piece:
        new = {var.axis: Var(axes[var.axis], var.extent) for var in self.all_loops if var.axis in axes}
        return self.substituted({old: (variable(*var), (var,)) for old, var in new.items()})


class _Unchanged(dict[int, Index]):
    """Variables without a new value stand for themselves. Negative axes are set from outside the piece."""

    def __init__(self, values: dict[int, Index], loops: Sequence[Var]) -> None:
        super().__init__({var.axis: variable(*var) for var in loops} | values)

    def __missing__(self, axis: int) -> Index:
        return outside(axis)


def outside(axis: int) -> Index:
    return variable(axis, 1 << 40)


def pruned(steps: Sequence[Step], result: int) -> Body:
    """Only the steps that one of them needs."""
    needed = {result}
    for number in range(result, -1, -1):
        if number in needed:
            needed.update(steps[number].args)
    if len(needed) == result + 1:
        return tuple(steps[: result + 1])
    new = {old: k for k, old in enumerate(sorted(needed))}
    return tuple(steps[old]._replace(args=tuple(new[arg] for arg in steps[old].args)) for old in new)


@functools.lru_cache(maxsize=4096)
def split_into_pieces(body: Body, where: IndexMap) -> tuple[Piece, ...]:
    """The pieces that store `body`, over the domain of `where`, through `where`."""
    pieces = []
    boxes: list[Box] = [] if 0 in where.domain else [tuple((0, extent) for extent in where.domain)]
    while boxes:
        box = boxes.pop()
        try:
            pieces.append(_without_digits(_piece(body, where, box)))
        except _Cut as cut:
            boxes += reversed(cut.halves(box, 0))
    return tuple(pieces)


def _piece(body: Body, where: IndexMap, box: Box) -> Piece:
    loops, at = _loops(box, 0)
    resolver = _Resolver(body, len(box) + 1)

    def resolved(place: tuple[Index, ...]) -> int:
        return trampoline.run(resolver.step(len(body) - 1, resolver.place(place)))

    try:
        result = resolved(at)
    except _Cut as cut:
        # The few parts of a stack, or the equal parts of a row, run side by side and share what they read.
        axis, (start, stop) = cut.axis, box[cut.axis]
        short = where.domain[axis] <= _LONGEST_CHOICE
        size = 1 if short else cut.at
        count, rest = divmod(stop - start, size)
        plain = not any(type(step) is Reduce for step in body) and not any(index.depth for index in where.indices)
        if not plain or not (short or (not rest and count <= 4 and 0 < axis == len(box) - 1)):
            raise
        part, choice = variable(axis, size), Var(len(box) if size > 1 else axis, count)
        try:
            places = (at[:axis] + (part.shifted(first),) + at[axis + 1 :] for first in range(start, stop, size))
            result = resolver.builder.add(Choice(body[-1].dtype, choice.axis, tuple(map(resolved, places))))
        except _Cut as inner:
            raise (cut if inner.axis == axis else inner) from None
        if size > 1:
            loops, at = (
                (*loops[:-1], choice, Var(axis, size)),
                (*at[:-1], combine([(variable(*choice), size), (part, 1)], start)),
            )
    store = tuple(index.substitute(at) for index in where.indices)
    return Piece(loops, store, pruned(resolver.builder.steps, result))


def _loops(box: Box, first_axis: int) -> tuple[tuple[Var, ...], tuple[Index, ...]]:
    every = [Var(first_axis + k, stop - start) for k, (start, stop) in enumerate(box)]
    return tuple(var for var in every if var.extent > 1), tuple(variable(*v).shifted(b[0]) for v, b in zip(every, box))


class _Cut(Exception):
    """A `Cat` takes both sides within a loop, which must be cut in two."""

    def __init__(self, axis: int, at: int) -> None:
        self.axis, self.at = axis, at

    def halves(self, box: Box, first_axis: int) -> list[Box]:
        k = self.axis - first_axis
        start, stop = box[k]
        return [box[:k] + (part,) + box[k + 1 :] for part in ((start, start + self.at), (start + self.at, stop))]


class _Resolver:
    """Rebuilds a body at a place: an index over the piece's loops for each axis of a step's domain."""

    def __init__(self, body: Body, next_axis: int) -> None:
        self.builder = BodyBuilder()
        self._body, self._next_axis = body, next_axis
        self._places: list[tuple[Index, ...]] = []
        self._place_numbers: dict[tuple[Index, ...], int] = {}
        self._done: dict[tuple[int, int], int] = {}

    def place(self, at: tuple[Index, ...]) -> int:
        if self._place_numbers.setdefault(at, len(self._places)) == len(self._places):
            self._places.append(at)
        return self._place_numbers[at]

    def step(self, number: int, place: int) -> trampoline.Recursion:
        if (number, place) in self._done:
            return self._done[number, place]
        step, at = self._body[number], self._places[place]
        if type(step) is Load:
            made = self.builder.add(Load(step.dtype, step.operand, tuple(i.substitute(at) for i in step.indices)))
        elif type(step) is Position:
            made = self.builder.add(Position(step.dtype, step.at.substitute(at)))
        elif type(step) is Cat:
            index = at[step.axis]
            low, high = index.bounds
            if low < step.split <= high:
                raise _Cut(index.terms[0][0].axis, step.split - low)
            if low >= step.split:
                place = self.place(at[: step.axis] + (index.shifted(-step.split),) + at[step.axis + 1 :])
            made = yield self.step(step.args[low >= step.split], place)
            return made
        elif type(step) is Reduce:
            wide = accumulator_dtype(step.op, step.dtype)
            box = tuple((0, extent) for extent in step.extents)
            made = self._cast((yield self._reduction(step._replace(dtype=wide), at, box)), step.dtype)
        else:
            args = []
            for arg in step.args:
                args.append((yield self.step(arg, place)))
            made = self.builder.add(step._replace(args=tuple(args)))
        self._done[number, place] = made
        return made

    def _apply(self, op: str, dtype: DType, *args: int) -> int:
        return self.builder.add(Apply(dtype, op, args))

    def _scalar(self, value: object, dtype: DType) -> int:
        return self.builder.add(Scalar(dtype, to_bits(value, dtype)))

    def _cast(self, number: int, dtype: DType) -> int:
        return number if self.builder.steps[number].dtype == dtype else self._apply("cast", dtype, number)

    def _reduction(self, step: Reduce, at: tuple[Index, ...], box: Box) -> trampoline.Recursion:
        finds = step.op in ARG_REDUCTIONS
        if 0 in step.extents:
            return self._scalar(neutral_element(step.op, step.dtype), step.dtype)
        first_axis = self._next_axis
        self._next_axis += len(box)
        loops, inner = _loops(box, first_axis)
        try:
            term = yield self.step(step.args[0], self.place(at + inner))
        except _Cut as cut:
            if not first_axis <= cut.axis < first_axis + len(box):
                raise
            halves = cut.halves(box, first_axis)
        else:
            found = self.builder.add(
                Over(step.dtype, step.op, loops, (term if finds else self._cast(term, step.dtype),))
            )
            return self._apply("add", I64, found, self._scalar(box[0][0], I64)) if finds and box[0][0] else found
        first, second = (yield self._reduction(step, at, halves[0])), (yield self._reduction(step, at, halves[1]))
        if not finds:
            return self._apply(step.op, step.dtype, first, second)
        extreme = step._replace(op=ARG_REDUCTIONS[step.op], dtype=self._body[step.args[0]].dtype)
        best, rival = (yield self._reduction(extreme, at, halves[0])), (yield self._reduction(extreme, at, halves[1]))
        return self._apply("select", I64, displaces(step.op, rival, best, self._apply), second, first)


def displaces(op: str, rival: Step, best: Step, apply: Callable[..., Step]) -> Step:
    """Whether a later value takes the place of the best so far, in an argmax or argmin. The first NaN wins."""
    holds = apply("le" if op == "argmax" else "ge", BOOL, rival, best)
    return apply("and", BOOL, apply("not", BOOL, holds), apply("eq", BOOL, best, best))


def _without_digits(piece: Piece) -> Piece:
    """Split each loop that is read by digits into a loop for each digit."""
    while boundaries := digit_boundaries(list(piece.indices())):
        fresh = itertools.count(1 + max(var.axis for var in piece.all_loops))
        changes = {}
        for var, units in boundaries.items():
            digits = [Var(next(fresh), top // unit) for unit, top in zip(units, [*units[1:], var.extent])]
            changes[var.axis] = (combine(zip((variable(*new) for new in digits), units)), digits[::-1])
        piece = piece.substituted(changes)
    return piece
