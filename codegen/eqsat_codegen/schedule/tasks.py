"""What one task of a group does: the nests that it runs, on which rows, and where its scratch lies."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir.elements import Load, Lookup
from eqsat.ir.index import Index, Var, combine, variable
from eqsat.ir.types import TensorType
from eqsat_codegen.schedule.arena import pack
from eqsat_codegen.schedule.groups import Group
from eqsat_codegen.schedule.memory import Buffer, Stage, Storage
from eqsat_codegen.schedule.nests import Layout
from eqsat_codegen.schedule.pieces import Piece
from eqsat_codegen.schedule.rows import Member, Range, loop_of


class Scratch(NamedTuple):
    """A buffer of which a task holds only its own rows."""

    offset: int  # in bytes
    first_row: int  # relative to the task's first
    row_bytes: int


class Region(NamedTuple):
    """The memory that a buffer may touch: a storage, by its number in the task, or some bytes of the scratch."""

    storage: int
    start: int = 0
    stop: int = 1

    def overlaps(self, other: "Region") -> bool:
        return self.storage == other.storage and self.start < other.stop and other.start < self.stop


class Call(NamedTuple):
    """One piece of a member. Its loads name `buffers` by position, and the last of those is its target."""

    piece: Piece
    layouts: tuple[Layout, ...]
    buffers: tuple[int | Scratch, ...]  # a number is one of the launch's pointers
    regions: tuple[Region, ...]
    rows: tuple[Index, ...]
    ragged: tuple[bool, ...]  # on each axis, whether some task reaches past the piece
    halo: Range
    in_place: bool


class Task(NamedTuple):
    """Equal groups have equal tasks, and share one kernel."""

    calls: tuple[Call, ...]
    ranges: tuple[Range, ...]
    tile: int


def describe(group: Group) -> tuple[Task, list[tuple[Buffer, int]], int]:
    """The task, the buffers and element offsets of its launch, and its bytes of scratch."""
    depth = len(group.ranges)
    private = {member.stage.targets[0]: member for member in group.members if member.private}
    layouts = {buffer: _scratch_layout(member, depth, group.tile) for buffer, member in private.items()}
    lives: dict[Buffer, tuple[int, int, int]] = {}
    for number, member in enumerate(group.members):
        for buffer in (*member.stage.reads, *member.stage.targets):
            if buffer in private:
                lives[buffer] = (lives[buffer][0] if buffer in lives else number, number, layouts[buffer].span)
    offsets, scratch_bytes = pack(lives)
    pointers: dict[tuple[Buffer, int], int] = {}

    def locate(buffer: Buffer, corner: Sequence[int]) -> int | Scratch:
        if buffer not in private:
            return pointers.setdefault((buffer, sum(map(operator.mul, corner, buffer.layout.strides))), len(pointers))
        stride = layouts[buffer].strides[private[buffer].axes[depth - 1]] * buffer.layout.type.dtype.itemsize
        return Scratch(offsets[buffer], private[buffer].halos[depth - 1][0], stride)

    storages: dict[Storage, int] = {}

    def region(buffer: Buffer) -> Region:
        if buffer in private:
            return Region(-1, offsets[buffer], offsets[buffer] + layouts[buffer].span)
        return Region(storages.setdefault(buffer.storage, len(storages)))

    calls = []
    for member in group.members:
        stage = member.stage
        in_place = any(buffer.storage is stage.targets[0].storage for buffer in stage.reads)
        buffers = (*stage.buffers, stage.targets[0])
        corners = {slot: corner for slot, corner in _corners(stage).items() if buffers[slot] not in private}
        for part, rows in zip(stage.parts, member.rows):
            piece, slots = _relative(part.piece, corners)
            calls.append(
                Call(
                    piece,
                    tuple(layouts.get(buffers[slot], buffers[slot].layout) for slot in slots),
                    tuple(locate(buffers[slot], corners.get(slot, ())) for slot in slots),
                    tuple(region(buffers[slot]) for slot in slots),
                    rows[:depth],
                    tuple(member.is_ragged(rows[axis], axis, group.ranges) for axis in range(depth)),
                    member.halos[depth - 1] if depth else (0, 0),
                    in_place,
                )
            )
    return Task(tuple(calls), tuple(group.ranges), group.tile), list(pointers), scratch_bytes


def _corners(stage: Stage) -> dict[int, tuple[int, ...]]:
    """The least constant offsets at which a stage uses each buffer, with the target as -1.

    They go into the launch's pointers, so that the steps of a loop over rows share one kernel.
    """
    uses: dict[int, list[tuple[Index, ...]]] = {-1: [part.piece.store for part in stage.parts]}
    steps = [step for part in stage.parts for step in part.piece.body]
    tables = {step.operand for step in steps if type(step) is Lookup}
    for step in steps:
        if type(step) is Load and step.operand not in tables:
            uses.setdefault(step.operand, []).append(step.indices)
    return {slot: tuple(min(index.offset for index in axis) for axis in zip(*each)) for slot, each in uses.items()}


def _relative(piece: Piece, corners: dict[int, tuple[int, ...]]) -> tuple[Piece, list[int]]:
    """The piece with its indices counted from the corners and its operands from 0, and their old numbers."""
    slots: dict[int, int] = {}

    def moved(indices: tuple[Index, ...], slot: int) -> tuple[Index, ...]:
        return tuple(i.shifted(-by) for i, by in zip(indices, corners[slot])) if slot in corners else indices

    body = []
    for step in piece.body:
        if type(step) is Load:
            step = step._replace(indices=moved(step.indices, step.operand))
        if type(step) in (Load, Lookup):
            step = step._replace(operand=slots.setdefault(step.operand, len(slots)))
        body.append(step)
    return Piece(piece.loops, moved(piece.store, -1), tuple(body)), [*slots, -1]


def _scratch_layout(member: Member, depth: int, tile: int) -> Layout:
    (dtype, shape), strides = member.stage.targets[0].layout
    *outer, tiled = member.axes[:depth]
    first, last = member.halos[depth - 1]
    held = [1 if axis in outer else tile + last - first if axis == tiled else n for axis, n in enumerate(shape)]
    if any(n > 1 and stride > strides[tiled] for n, stride in zip(held, strides)):
        strides = tuple(math.prod(n for n, other in zip(held, strides) if other < stride) for stride in strides)
    return Layout(TensorType(dtype, tuple(held)), tuple(0 if axis in outer else s for axis, s in enumerate(strides)))


def within_task(call: Call, tile: int) -> tuple[Piece, int | None]:
    """The piece over one task's rows, and its loop that has run-time bounds, if one does.

    The variable of axis `-1 - k` is set from outside, to where the task starts in the loop of group axis k.
    """
    changes: dict[int, tuple[Index, tuple[Var, ...]]] = {}
    fixed = None
    for position, row in enumerate(call.rows):
        if (axis := loop_of(row)) is None:
            continue
        last = position == len(call.rows) - 1
        if last and call.ragged[position]:
            fixed = axis
            continue
        height = tile + call.halo[1] - call.halo[0] if last else 1
        start = variable(-1 - position, row.terms[0][0].extent - height + 1)
        changes[axis] = (combine([(start, 1), (variable(axis, height), 1)]), (Var(axis, height),))
    return (call.piece.substituted(changes) if changes else call.piece), fixed
