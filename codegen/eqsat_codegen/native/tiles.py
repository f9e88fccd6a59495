"""The values of a nest's steps at the points of the register tile that the enclosing loops have reached."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from eqsat.ir.elements import Apply, Load, Position, Scalar, dependencies
from eqsat.ir.index import Index, Var
from eqsat.ir.types import I64, DType, kind, to_bits
from eqsat_codegen.native import scalar
from eqsat_codegen.native.llvm_text import Function, Operand, i64, vector
from eqsat_codegen.native.prefetch import prefetch
from eqsat_codegen.native.scalar import Value
from eqsat_codegen.native.shuffles import as_vector, joined, shuffle, spread
from eqsat_codegen.native.transfers import Strip
from eqsat_codegen.schedule.lookahead import column_streams
from eqsat_codegen.schedule.pieces import Choice, Output, Piece
from eqsat_codegen.schedule.tiling import Tiling, power_of_two_below, width

Point = Mapping[int, int]  # by axis, the distance from the tile's corner; a missing axis is 0


class Span(NamedTuple):
    """The points of one axis that a tile covers."""

    start: Operand
    size: int


class Nest:
    """What does not change while a nest is written."""

    def __init__(self, fn: Function, piece: Piece, tiling: Tiling, pointers: Sequence[Operand]) -> None:
        self.fn, self.piece, self.body, self.tiling, self.pointers = fn, piece, piece.body, tiling, pointers
        self.varies = dependencies(piece.body)
        self.ahead = column_streams(piece, tiling, fn.module.machine)
        # The vector axis goes fastest: its few vectors stay in registers while each broadcast is used and dropped.
        order = sorted(tiling.steps, key=lambda axis: (axis in tiling.vector, axis))
        self.tiled = [tuple(axis for axis in order if axis in axes) for axes in self.varies]
        self.neighbours: dict[Hashable, list[int]] = {}  # the constant offsets of loads that differ in nothing else
        for step in piece.body:
            if type(step) is Load:
                self.neighbours.setdefault((step.operand, step.indices[0].terms, step.args), []).append(
                    step.indices[0].offset
                )


class Tile:
    def __init__(self, nest: Nest, spans: dict[int, Span], known: dict[Hashable, Any]) -> None:
        self.nest, self.fn, self.spans, self.known = nest, nest.fn, spans, known

    def within(self, axis: int, span: Span) -> Tile:
        return Tile(self.nest, {**self.spans, axis: span}, dict(self.known))

    def offsets(self, axis: int) -> range:
        return range(0, self.spans[axis].size, self.nest.tiling.lanes if axis in self.nest.tiling.vector else 1)

    def points(self, axes: Sequence[int]) -> list[Point]:
        return [dict(zip(axes, offsets)) for offsets in itertools.product(*map(self.offsets, axes))]

    def lanes(self, axes: frozenset[int]) -> int:
        return 1 if self.nest.tiling.vector.isdisjoint(axes) else self.nest.tiling.lanes

    def active(self, axis: int, point: Point) -> int:
        return min(self.nest.tiling.lanes, self.spans[axis].size - point.get(axis, 0))

    def _key(self, number: int, point: Point) -> tuple[int, ...]:
        return (number, *(point.get(axis, 0) for axis in self.nest.tiled[number]))

    def remember(self, number: int, point: Point, value: Value) -> None:
        self.known[self._key(number, point)] = value

    def value(self, number: int, point: Point, lanes: int = 1) -> Value:
        """A step's value, with at least `lanes` lanes. A step with no arguments is written when first wanted."""
        step, key = self.nest.body[number], self._key(number, point)
        if type(step) is Scalar:
            return scalar.constant(step.dtype, step.bits, lanes)
        if key not in self.known:
            self.known[key] = self._compute(number, point)
        value: Value = self.known[key]
        if lanes == 1 or self.lanes(self.nest.varies[number]) == lanes:
            return value
        if (key, lanes) not in self.known:
            self.known[key, lanes] = Value(value.dtype, tuple(spread(self.fn, part, lanes) for part in value.parts))
        return self.known[key, lanes]

    def compute_side_by_side(self, number: int) -> None:
        """A long formula at every point, on several vectors at once, so that their instructions take turns."""
        fn, step, lanes = self.fn, self.nest.body[number], self.lanes(self.nest.varies[number])
        machine, points = fn.module.machine, self.points(self.nest.tiled[number])
        most = max(machine.chains * machine.vector_bytes // (lanes * width(step.dtype)), 1)
        while points:
            count = power_of_two_below(min(most, len(points)))
            batch, points = points[:count], points[count:]
            args = [[self.value(arg, point, lanes) for point in batch] for arg in step.args]
            wide = [Value(arg[0].dtype, (joined(fn, [value.parts[0] for value in arg]),)) for arg in args]
            # Short of registers, LLVM would finish one vector before it starts the next.
            fn.keeps_order = machine.registers <= 16 and count * lanes * width(step.dtype) > machine.vector_bytes
            (result,) = scalar.apply(fn, step.op, step.dtype, wide).parts
            fn.keeps_order = False
            for k, point in enumerate(batch):
                part = result if count == 1 else shuffle(fn, result, None, range(k * lanes, (k + 1) * lanes))
                self.remember(number, point, Value(step.dtype, (part,)))

    def _compute(self, number: int, point: Point) -> Value:
        step, lanes = self.nest.body[number], self.lanes(self.nest.varies[number])
        if type(step) is Apply:
            return scalar.apply(self.fn, step.op, step.dtype, [self.value(arg, point, lanes) for arg in step.args])
        if type(step) is Choice:
            return self.value(step.args[point[step.axis]], point, lanes)
        if type(step) is Position:
            return self.position(step.at, point, lanes)
        return self._load(number, point)

    def position(self, index: Index, point: Point, lanes: int) -> Value:
        """An index at each lane of a point."""

        def number(value: int) -> Value:
            return scalar.constant(I64, to_bits(value, I64), lanes)

        moving, fixed = self._affine(index, point)
        per_lane = sum(c for atom, c in index.terms if type(atom) is Var and atom.axis in self.nest.tiling.vector)
        ramp = ", ".join(f"i64 {fixed + lane * per_lane}" for lane in range(lanes))
        total = Operand(vector(lanes, "i64"), f"<{ramp}>")
        if moving is not None:
            total = self.fn.binary("add", spread(self.fn, as_vector(self.fn, moving), lanes), total)
        for atom, coefficient in index.terms:
            if type(atom) is not Var:
                part = self.position(atom.of, point, lanes)
                for op, operand in (("floor_div", atom.divisor), ("mod", atom.extent), ("mul", coefficient)):
                    part = scalar.apply(self.fn, op, I64, [part, number(operand)])
                total = self.fn.binary("add", total, part.parts[0])
        return Value(I64, (total,))

    def _affine(self, index: Index, point: Point) -> tuple[Operand | None, int]:
        """An index without its digits, at a point's first lane: what is known only at run time, and a constant."""
        total, fixed = None, index.offset
        key: tuple[object, ...] = ("sum",)
        for atom, coefficient in index.terms:
            if type(atom) is Var:
                start = self.spans[atom.axis].start
                fixed += coefficient * point.get(atom.axis, 0)
                if not start.name.startswith("%"):
                    fixed += coefficient * int(start.name)
                    continue
                key += (start.name, coefficient)
                if key not in self.known:
                    term = start if coefficient == 1 else self.fn.binary("mul nsw", start, i64(coefficient))
                    self.known[key] = term if total is None else self.fn.binary("add nsw", total, term)
                total = self.known[key]
        return total, fixed

    def _strip(
        self, operand: int, dtype: DType, index: Index, point: Point, shift: Value | None = None
    ) -> tuple[Strip, int]:
        """The memory of an access with a constant stride between lanes, and the point's offset in it."""
        fn, tiling, parts = self.fn, self.nest.tiling, _parts(dtype)
        moving, fixed = self._affine(index, point)
        extras = [shift] if shift else []
        if digits := tuple(term for term in index.terms if type(term[0]) is not Var):
            extras.append(self.position(Index(0, digits), point, 1))
        axis = next(iter(tiling.vector & index.axes), None)
        active = 1 if axis is None else self.active(axis, point)
        key = ("strip", operand, index.terms, moving, tuple(extras), active, axis is not None and point.get(axis, 0))
        if key not in self.known:
            for extra in extras:
                lane = fn.let("i64", f"extractelement {extra.parts[0]}, i32 0")
                moving = lane if moving is None else fn.binary("add", moving, lane)
            pointer, element = self.nest.pointers[operand], scalar.storage_type(dtype)
            if moving is not None:
                pointer = fn.let("ptr", f"getelementptr [{parts} x {element}], {pointer}, {moving}")
            stride = 0 if axis is None else index.stride(axis) or 0
            self.known[key] = Strip(fn, pointer, element, stride * parts, self.lanes(index.axes), active)
        return self.known[key], fixed * parts

    def _scattered(
        self, operand: int, dtype: DType, index: Index, point: Point, axis: int, shift: Value | None = None
    ) -> tuple[Strip, list[Operand]]:
        """The memory of any other access, and the lanes' offsets for each part of an element."""
        fn, lanes = self.fn, self.nest.tiling.lanes
        offsets = self.position(index, point, lanes).parts[0]
        if shift:
            offsets = fn.binary("add", offsets, shift.parts[0])
        strip = Strip(fn, self.nest.pointers[operand], scalar.storage_type(dtype), 0, lanes, self.active(axis, point))
        if _parts(dtype) == 1:
            return strip, [offsets]
        real = fn.binary("add", offsets, offsets)
        return strip, [real, fn.binary("add", real, Operand(real.type, "splat (i64 1)"))]

    def _load(self, number: int, point: Point) -> Value:
        nest, step = self.nest, self.nest.body[number]
        index, parts = step.indices[0], range(_parts(step.dtype))
        axis = next(iter(nest.tiling.vector & nest.varies[number]), None)
        if axis is not None and (index.stride(axis) is None or any(axis in nest.varies[arg] for arg in step.args)):
            shift = self.value(step.args[0], point, nest.tiling.lanes) if step.args else None
            strip, offsets = self._scattered(step.operand, step.dtype, index, point, axis, shift)
            return scalar.from_storage(self.fn, step.dtype, [strip.gather(part) for part in offsets])
        shift = self.value(step.args[0], point) if step.args else None
        strip, offset = self._strip(step.operand, step.dtype, index, point, shift)
        if number in nest.ahead:
            prefetch(self.fn, strip.at(offset + nest.ahead[number] * len(parts)))
        wanted = {offset + part for part in parts}
        if strip.stride not in (0, 1) and not index.depth and not step.args:
            others = [a for a in nest.tiled[number] if a != axis]
            distances = [
                sum((index.stride(a) or 0) * (at[a] - point.get(a, 0)) for a in others) for at in self.points(others)
            ]
            siblings = nest.neighbours[step.operand, index.terms, step.args]
            wanted = {
                k + (sibling - index.offset + distance) * len(parts)
                for k in wanted
                for sibling in siblings
                for distance in distances
            }
        return scalar.from_storage(self.fn, step.dtype, [strip.load(offset + part, wanted) for part in parts])

    def store(self) -> None:
        """Store the results at every point. Everything is read first, as a target may be an operand."""
        nest = self.nest
        own = frozenset(var.axis for var in nest.piece.loops)
        points = self.points(sorted(own & nest.tiling.steps.keys()))
        values = [
            [scalar.to_storage(self.fn, self.value(output.step, point, self.lanes(own))) for point in points]
            for output in nest.piece.outputs
        ]
        for output, stored in zip(nest.piece.outputs, values):
            self._store(output, next(iter(nest.tiling.vector & own), None), points, stored)

    def _store(self, output: Output, axis: int | None, points: list[Point], values: list[tuple[Operand, ...]]) -> None:
        operand, index, dtype = output.operand, output.at, self.nest.body[output.step].dtype
        strips: dict[int, tuple[Strip, dict[int, Operand]]] = {}
        for point, parts in zip(points, values):
            if axis is not None and index.stride(axis) is None:
                strip, offsets = self._scattered(operand, dtype, index, point, axis)
                for part_offsets, part in zip(offsets, parts):
                    strip.scatter(part_offsets, part)
            else:
                strip, offset = self._strip(operand, dtype, index, point)
                strips.setdefault(id(strip), (strip, {}))[1].update(enumerate(parts, offset))
        for strip, by_offset in strips.values():
            strip.store(by_offset)


def _parts(dtype: DType) -> int:
    return 2 if kind(dtype) == "c" else 1
