"""A group: stages that share a loop over tasks, so that what one hands to the next stays in cache."""

from __future__ import annotations

import math
from dataclasses import dataclass

from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.memory import Stage
from eqsat_codegen.schedule.rows import Member, Range, as_leader, loop_of

_TASKS_PER_THREAD = 8
_SHORTEST_RUN = 512  # bytes
_LONGEST_TASK_SECONDS = 0.01  # an interrupt is seen between tasks


@dataclass
class Group:
    members: list[Member]  # in the order that they run
    ranges: list[Range]  # of the axes in use
    tile: int  # the rows of the last axis in one task
    seconds: float  # on one thread
    parallel: bool

    @property
    def counts(self) -> list[int]:
        """The tasks along each axis."""
        extents = _extents(self.ranges)
        return extents[:-1] + [-(-extent // self.tile) for extent in extents[-1:]]


def _extents(ranges: list[Range]) -> list[int]:
    return [last - first + 1 for first, last in ranges]


def stage_seconds(stage: Stage, machine: Machine) -> float:
    if stage.sequential:
        return 8 * max(buffer.layout.type.size for buffer in stage.buffers[1:]) / machine.vector_rate
    points = sum(part.piece.points for part in stage.parts)
    slots = sum(part.slots for part in stage.parts)
    moved = sum(
        min(buffer.layout.type.size, max(points, slots)) * buffer.layout.type.dtype.itemsize for buffer in stage.reads
    )
    moved += points * stage.targets[0].layout.type.dtype.itemsize
    return max(slots / machine.vector_rate, moved / machine.bandwidth[1 + (moved > machine.cache_bytes[1])])


class Forming:
    """A group that is taking in members, and the depths at which all of them can still run."""

    def __init__(self, stage: Stage, machine: Machine, first_axis: int = 0) -> None:
        self.machine, self.first_axis = machine, first_axis
        leader, self.ranges = as_leader(stage, machine.cache_bytes[1] // 2, first_axis)
        self.members = [leader]
        self.seconds = stage_seconds(stage, machine)
        self.panel = len(stage.parts) == 1 and bool(stage.parts[0].panel)
        self.depths = {len(self.ranges)} if self.panel else leader.depths(self.ranges)

    def _granule(self, depth: int, members: list[Member]) -> int:
        # A stage with one value a row, such as a mean's division, is too small to set the height of a task.
        work = [sum(part.slots for part in member.stage.parts) for member in members]
        granules = [m.granule(depth - 1) for m, slots in zip(members, work) if self.panel or 50 * slots >= max(work)]
        return granules[0] if self.panel else math.lcm(*granules) if math.lcm(*granules) <= 96 else max(granules)

    def _row_bytes(self, depth: int, members: list[Member]) -> float:
        """What the stages hand to each other for one row."""
        sizes = []
        if len(members[0].stage.parts) > 1:  # its parts write to the same rows, and often read the same ones
            sizes.append(members[0].stage.targets[0].layout.type.nbytes / math.prod(_extents(self.ranges[:depth])))
        for member in members[1:]:
            type_ = member.stage.targets[0].layout.type
            rows = math.prod(type_.shape[axis] for axis in member.axes[:depth])
            sizes.append(type_.nbytes / rows if member.axes else member.swept_bytes(depth) / 3)
        return sum(sorted(sizes)[-3:])

    def _halo(self, depth: int, members: list[Member]) -> int:
        return max(member.halos[depth - 1][1] - member.halos[depth - 1][0] for member in members)

    def is_balanced(self, depth: int, members: list[Member] | None = None) -> bool:
        members = members or self.members
        *outer, rows = _extents(self.ranges[:depth])
        tasks = math.prod(outer) * -(-rows // max(self._granule(depth, members), 4 * self._halo(depth, members)))
        return tasks >= 4 * self.machine.threads or tasks % self.machine.threads == 0

    def _narrowest(self, depth: int) -> int:
        """Tasks that are cut along an inner axis need some cache lines in a row, or nothing prefetches them."""
        leader = self.members[0]
        (part, rows), layout = leader.main_parts()[0], leader.stage.targets[0].layout
        if not self.first_axis or depth > 1 or (axis := loop_of(rows[0])) is None:
            return 1
        return -(-_SHORTEST_RUN // (abs(layout.flat(part.piece.store).stride(axis) or 1) * layout.type.dtype.itemsize))

    def _fits(self, depth: int, members: list[Member], budget: float) -> bool:
        rows = max(self._granule(depth, members), 5 * self._halo(depth, members), self._narrowest(depth))
        return min(rows, _extents(self.ranges)[depth - 1]) * self._row_bytes(depth, members) <= budget

    def _stays_cached(self, depth: int, members: list[Member]) -> bool:
        """A stencil's rows may spill out of L2, since whole arrays or narrow columns would be slower still."""
        _, second, last = self.machine.cache_bytes
        spilled = last / self.machine.threads / 4 if self._halo(depth, members) and not self.first_axis else 0
        return self._fits(depth, members, max(second / 2, spilled))

    def _dwarfs_the_group(self, feeder: Stage) -> bool:
        """Stages that read only a border of an array must not decide how all of it is cut into tasks."""
        pieces = (part.piece for member in self.members for part in member.stage.parts)
        points = sum(math.prod(var.extent for var in piece.all_loops) for piece in pieces)
        return feeder.targets[0].layout.type.size > 8 * points

    def admit(self, member: Member) -> bool:
        stage, members = member.stage, [*self.members, member]
        seconds = self.seconds + stage_seconds(stage, self.machine)
        if any(part.panel for part in stage.parts) or not member.halos:
            return False
        if member.axes and self._dwarfs_the_group(stage):
            return False
        follows_panel = self.panel and set(member.halos) == {(0, 0)}
        depths = self.depths & ({len(member.halos)} if follows_panel else member.depths(self.ranges))
        if seconds <= self.machine.wake_seconds:
            return False  # small stages run whole, and stand apart so that equal ones share their code
        deepest = max(self.depths)
        feeds_a_sweep = any(other.reread_bytes(deepest) for other in self.members)
        if feeds_a_sweep and max(depths, default=0) < deepest and seconds < 1.08 * self.seconds:
            return False  # packing one operand is too little work to make a matrix product's tasks larger for
        if not self.panel:
            depths = {d for d in depths if self.is_balanced(d, members) and self._stays_cached(d, members)}
        # Operands that every task sweeps stay in L2 from one task to the next only if they fit there together.
        depths = {
            d
            for d in depths
            if not member.reread_bytes(d)
            or sum(m.reread_bytes(d) for m in members) <= self.machine.cache_bytes[1] * 0.6
        }
        if depths:
            self.members, self.depths, self.seconds = members, depths, seconds
        return bool(depths)

    def finish(self, in_order: list[Member]) -> Group:
        machine, members = self.machine, self.members
        parallel = machine.threads > 1 and self.seconds > 1.5 * machine.wake_seconds
        if not self.depths or (len(members) == 1 and not parallel and self.seconds < _LONGEST_TASK_SECONDS):
            return Group(in_order, [], 1, self.seconds, parallel and bool(members[0].stage.sequential))
        sweeps = any(
            len(part.steps) > 1 and len(part.piece.all_loops) > len(part.piece.loops)
            for m in members
            for part in m.stage.parts
        )
        budget = machine.cache_bytes[1] / 8 if sweeps else machine.cache_bytes[0] / 2
        good = [d for d in sorted(self.depths) if self.is_balanced(d) and self._fits(d, members, budget)]
        good = [d for d in good if self.seconds <= 4 * _LONGEST_TASK_SECONDS * math.prod(_extents(self.ranges[:d]))]
        depth = good[0] if good else max(self.depths)
        *outer, rows = _extents(self.ranges[:depth])
        granule, halo, row_bytes = (
            self._granule(depth, members),
            self._halo(depth, members),
            self._row_bytes(depth, members),
        )
        tasks = max(min(machine.threads * _TASKS_PER_THREAD, self.seconds / machine.wake_seconds), machine.threads)
        wanted = rows * math.prod(outer) / max(tasks, self.seconds / _LONGEST_TASK_SECONDS)
        if sweeps:  # a slab that is small enough to prefetch
            row_bytes = max(row_bytes, *(member.swept_bytes(depth) for member in members))
        if row_bytes:
            wanted = min(wanted, budget / row_bytes)
        if halo:
            wanted = max(wanted, 4 * halo, min(12 * halo, machine.cache_bytes[1] / 2 / row_bytes))
        wanted = max(wanted, self._narrowest(depth))
        if granule == 1 and wanted >= 64:
            granule = 16  # rows that are merged with a short inner loop then start on whole vectors
        tile = granule if self.panel else _even_tile(rows, math.prod(outer), wanted, granule, machine.threads)
        return Group(in_order, self.ranges[:depth], min(tile, rows), self.seconds, parallel)


def _even_tile(rows: int, repeats: int, wanted: float, granule: int, threads: int) -> int:
    """A multiple of the granule near the wanted size that leaves the threads the least to do twice, or to wait for."""

    def waste(tile: int) -> float:
        longest = -(-repeats * -(-rows // tile) // threads) * min(tile, rows)
        return longest * threads / (rows * repeats) + 0.02 * abs(math.log(tile / wanted))

    counts = (rows / wanted * factor for factor in (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2))
    return min((max(math.ceil(rows / max(round(count), 1) / granule), 1) * granule for count in counts), key=waste)
