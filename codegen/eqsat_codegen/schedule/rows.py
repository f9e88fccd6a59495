"""How a stage's loops line up with the axes that a group of stages is cut into tasks along."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from eqsat.ir.elements import Load, Lookup, dependencies
from eqsat.ir.index import Index, Var, combine, variable
from eqsat_codegen.schedule.memory import Stage
from eqsat_codegen.schedule.plans import Part

Range = tuple[int, int]  # the first and the last, inclusive

_WIDEST_HALO = 12  # rows that each task may compute again beyond its own
_RAGGED_ROW = 32  # the fewest points in a row that is worth a loop with run-time bounds


@dataclass
class Member:
    """A stage in a group. A group's depth is how many of its axes it uses: the last is tiled, the others are not."""

    stage: Stage
    rows: list[
        tuple[Index, ...]
    ]  # for each part, its place on each axis: a loop variable plus a constant, or a constant
    halos: tuple[Range, ...]  # on each axis, the rows before and after a task's own that it must compute
    axes: tuple[int, ...] = ()  # the target's axis for each of the group's, in a stage that feeds the group
    private: bool = False  # only the group reads it, so it lives in a thread's scratch

    def main_parts(self) -> list[tuple[Part, tuple[Index, ...]]]:
        """Without the slivers at the borders, whose wishes do not count."""
        largest = max(part.piece.points for part in self.stage.parts)
        return [pair for pair in zip(self.stage.parts, self.rows) if 16 * pair[0].piece.points >= largest]

    def granule(self, axis: int) -> int:
        """The height of its register tile along a group axis."""
        return max(dict(part.steps).get(loop_of(rows[axis]), 1) for part, rows in self.main_parts())  # type: ignore[arg-type]

    def reread_bytes(self, depth: int) -> int:
        """What each task reads just as the others do."""
        found = 0
        for part, rows in self.main_parts():
            *outer, tiled = map(loop_of, rows[:depth])
            whole = math.prod(var.extent for var in part.batches if var.axis not in outer)
            found = max(found, 0 if tiled is None else part.rereads[tiled] * whole)
        return found

    def swept_bytes(self, depth: int) -> int:
        """The most that one load reads for one row."""
        found = 0
        for part, rows in self.main_parts():
            extents, fixed = dict(part.piece.all_loops), set(map(loop_of, rows[:depth]))
            for step, varies in zip(part.piece.body, dependencies(part.piece.body)):
                if type(step) is Load and loop_of(rows[depth - 1]) in varies:
                    size = math.prod(extents[axis] for axis in varies - fixed) * step.dtype.itemsize
                    found = max(
                        found,
                        min(
                            size,
                            self.stage.buffers[step.operand].storage.nbytes
                            // extents[rows[depth - 1].terms[0][0].axis],
                        ),
                    )
        return found

    def is_ragged(self, row: Index, axis: int, ranges: Sequence[Range]) -> bool:
        low, high = row.bounds
        return low > ranges[axis][0] + self.halos[axis][0] or high < ranges[axis][1] + self.halos[axis][1]

    def depths(self, ranges: Sequence[Range]) -> set[int]:
        """The depths at which it keeps its tiles."""
        found = set()
        for axis in range(len(self.halos)):
            tiled = self.granule(axis) > 1
            if all(
                not rows[axis].terms
                or not self.is_ragged(rows[axis], axis, ranges)
                or (not tiled and _keeps_its_vectors(part, rows[: axis + 1]))
                for part, rows in self.main_parts()
            ):
                found.add(axis + 1)
            if tiled or self.halos[axis] != (0, 0):
                break
        return found


def loop_of(row: Index) -> int | None:
    return row.terms[0][0].axis if row.terms else None


def _keeps_its_vectors(part: Part, rows: Sequence[Index]) -> bool:
    """Whether a part runs as well when it goes one row at a time."""
    inside = math.prod(var.extent for var in part.piece.all_loops if var.axis not in map(loop_of, rows))
    return loop_of(rows[-1]) not in part.merged or inside >= _RAGGED_ROW


def _is_row(part: Part, axis: int) -> bool:
    index = part.piece.store[axis]
    return not index.terms or (index.shifted(-index.offset).var is not None and loop_of(index) != part.piece.unrolled)


def as_leader(stage: Stage, cache_bytes: int, first_axis: int = 0) -> tuple[Member, list[Range]]:
    """The last stage of a group sets its axes: loops outside its register tile first, then the tile's outermost."""
    if len(stage.parts) == 1:
        (part,) = stage.parts
        address = stage.targets[0].layout.flat(part.piece.store)
        loops: list[Var] = sorted(part.piece.loops, key=lambda var: -abs(address.stride(var.axis) or 0))
        loops = [var for var in loops if var.axis != part.piece.unrolled]
        if part.panel:
            loops = [var for axis in part.panel for var in loops if var.axis == axis]
        else:
            bearable = max(cache_bytes, 2 * min(part.rereads.values(), default=0))
            loops.sort(key=lambda var: (part.rereads[var.axis] > bearable, var.axis in dict(part.steps)))
        rows = [tuple(variable(*var) for var in loops)]
    else:
        rows = [() for _ in stage.parts]
        for axis, column in enumerate(zip(*(part.piece.store for part in stage.parts))):
            if all(_is_row(part, axis) for part in stage.parts) and (len(set(column)) > 1 or column[0].terms):
                rows = [(*known, row) for known, row in zip(rows, column)]
    rows = [(*row[first_axis : first_axis + 1], *row[:first_axis], *row[first_axis + 1 :]) for row in rows]
    ranges = [(min(row.bounds[0] for row in column), max(row.bounds[1] for row in column)) for column in zip(*rows)]
    return Member(stage, rows, ((0, 0),) * len(ranges)), ranges


def as_sibling(stage: Stage, ranges: Sequence[Range], cache_bytes: int) -> Member:
    """A stage that owes nothing to the group, and is cut into tasks along as many of its axes as are alike."""
    member, own = as_leader(stage, cache_bytes)
    alike = list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(own, ranges)))
    return Member(stage, member.rows, member.halos[: len(alike)])


def as_feeder(stage: Stage, readers: Sequence[Member], ranges: Sequence[Range], private: bool) -> Member:
    """A stage whose target the group reads, lined up with as many of the group's axes as its readers allow."""
    (target,) = stage.targets
    reads: list[tuple[Load, tuple[Index, ...], Member]] = []
    depth = min(len(reader.halos) for reader in readers)
    for reader in readers:
        for part, rows in zip(reader.stage.parts, reader.rows):
            for step in part.piece.body:
                if type(step) in (Load, Lookup) and reader.stage.buffers[step.operand].storage is target.storage:
                    reads.append((step, rows, reader))
                    if type(step) is Lookup or reader.stage.buffers[step.operand] is not target:
                        depth = 0
    axes: list[int] = []
    halos: list[Range] = []
    for position in range(depth if reads else 0):  # a stage may list a buffer that only its sibling loads
        for axis, extent in enumerate(target.layout.type.shape):
            if axis in axes or not all(_is_row(part, axis) for part in stage.parts):
                continue
            halo = _halo(reads, position, axis)
            if halo is not None and (private or (halo == (0, 0) and ranges[position] == (0, extent - 1))):
                axes.append(axis)
                halos.append(halo)
                break
        else:
            break
    rows_by_part = [tuple(part.piece.store[axis] for axis in axes) for part in stage.parts]
    return Member(stage, rows_by_part, tuple(halos), tuple(axes), private)


def _halo(reads: Sequence[tuple[Load, tuple[Index, ...], Member]], position: int, axis: int) -> Range | None:
    """The rows around a task's own that its readers need, if an axis of the target follows one of the group."""
    firsts, lasts = [], []
    for load, rows, reader in reads:
        distance = combine([(load.indices[axis], 1), (rows[position], -1)])
        if loop_of(rows[position]) in distance.axes:
            return None
        firsts.append(distance.bounds[0] + reader.halos[position][0])
        lasts.append(distance.bounds[1] + reader.halos[position][1])
    return (min(firsts), max(lasts)) if max(lasts) - min(firsts) <= _WIDEST_HALO else None
