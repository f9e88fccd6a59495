"""Decides which stages run as one group.

From the end backwards, each stage that is left leads a group. It takes in the stages that feed it, and those beside
it that read the same large operand.
"""

import collections
import dataclasses
import heapq
from collections.abc import Iterator

from eqsat.ir.elements import Load, Lookup
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.groups import Forming, Group, stage_seconds
from eqsat_codegen.schedule.memory import Stage, Storage
from eqsat_codegen.schedule.plans import Part
from eqsat_codegen.schedule.rows import Member, as_feeder, as_sibling

_MOST_MEMBERS = 16
_NEARBY_STAGES = 24  # how far back to look for a sibling


def group_stages(stages: list[Stage], machine: Machine) -> list[Group]:
    grouping = _Grouping([single for stage in stages for single in _with_common_rows(stage, machine)], machine)
    for last in reversed(range(len(grouping.stages))):
        if last not in grouping.placed:
            for leader in (*grouping.in_the_way_of_siblings(last), last):
                grouping.lead(leader)
    return grouping.groups[::-1]


def _with_common_rows(stage: Stage, machine: Machine) -> list[Stage]:
    """The stage, or each of its parts as a stage where they cannot be cut into tasks together."""
    if len(stage.parts) > 1 and stage_seconds(stage, machine) > machine.wake_seconds:
        forming = Forming(stage, machine)
        if any(part.panel for part in stage.parts) or not any(map(forming.is_balanced, forming.depths)):
            return [_alone(stage, part) for part in stage.parts]
    return [stage]


def _alone(stage: Stage, part: Part) -> Stage:
    operands = {step.operand: None for step in part.piece.body if type(step) in (Load, Lookup)}
    return dataclasses.replace(stage, parts=(part,), reads=tuple(stage.buffers[k] for k in operands))


class _Grouping:
    def __init__(self, stages: list[Stage], machine: Machine) -> None:
        self.stages, self.machine = stages, machine
        self.placed: set[int] = set()
        self.groups: list[Group] = []
        self.writers: dict[Storage, list[int]] = collections.defaultdict(list)
        self.followers: list[set[int]] = [set() for _ in stages]  # those that must run later
        since_written: dict[Storage, list[int]] = collections.defaultdict(list)
        for number, stage in enumerate(stages):
            for storage in {buffer.storage for buffer in (*stage.reads, *stage.targets)}:
                for writer in self.writers[storage][-1:]:
                    self.followers[writer].add(number)
            for storage in {buffer.storage for buffer in stage.targets}:
                for reader in since_written.pop(storage, ()):
                    self.followers[reader].add(number)
                self.writers[storage].append(number)
            for storage in {buffer.storage for buffer in stage.reads}:
                since_written[storage].append(number)

    def _siblings(self, number: int, leader: int) -> Iterator[int]:
        """The stages shortly before a leader that read a large operand of this one."""
        large = {
            buffer.storage for buffer in self.stages[number].reads if buffer.layout.span > self.machine.cache_bytes[1]
        }
        if large and self.stages[number].parts:
            seconds = stage_seconds(self.stages[number], self.machine)
            for other in reversed(range(max(leader - _NEARBY_STAGES, 0), leader)):
                stage = self.stages[other]
                shares = other not in self.placed and stage.parts and any(x.storage in large for x in stage.reads)
                if shares and 1 / 8 < stage_seconds(stage, self.machine) / seconds < 8:
                    yield other

    def in_the_way_of_siblings(self, last: int) -> list[int]:
        """The small stages that wait for a sibling, such as the end of a split reduction. They can run after both."""
        found: set[int] = set()
        small = stage_seconds(self.stages[last], self.machine) / 8
        near = list(self._siblings(last, last))
        for sibling in {*near, *(further for other in near for further in self._siblings(other, last))}:
            waiting, pending = set[int](), [sibling]
            while pending:
                new = self.followers[pending.pop()] - self.placed - waiting
                waiting |= new
                pending += new
            if last not in waiting and all(stage_seconds(self.stages[k], self.machine) < small for k in waiting):
                found |= waiting
        return sorted(found, reverse=True)

    def lead(self, leader: int) -> None:
        if leader in self.placed:
            return
        forming, members = self._formed(leader, 0)
        axes = len(forming.ranges)
        # Statistics over the leading axis, as in a batch norm, can join only if the tasks are cut along another.
        made_here = any(buffer.storage.space == "arena" for buffer in self.stages[leader].reads)
        for first_axis in range(1, min(axes, 3) if made_here and not forming.panel else 0):
            if (other := self._formed(leader, first_axis))[0].seconds > 1.3 * forming.seconds:
                forming, members = other
        self.placed.update(members)
        self.groups.append(forming.finish([members[number] for number in sorted(members)]))

    def _formed(self, leader: int, first_axis: int) -> tuple[Forming, dict[int, Member]]:
        forming = Forming(self.stages[leader], self.machine, first_axis)
        members = {leader: forming.members[0]}
        feeders: list[int] = []
        siblings: collections.deque[int] = collections.deque()
        tried, may_have_siblings = set[int](), True
        newest: int | None = leader
        while newest is not None and forming.depths and len(members) < _MOST_MEMBERS:
            for buffer in self.stages[newest].reads:
                if len(self.writers[buffer.storage]) == 1 and buffer.storage.space != "argument":
                    heapq.heappush(feeders, -self.writers[buffer.storage][0])
            if may_have_siblings:  # the leader, or a sibling, which may read another large operand too
                siblings.extend(other for other in self._siblings(newest, leader) if other not in tried)
                tried.update(siblings)
            newest = None
            while newest is None and (feeders or siblings):
                may_have_siblings = not feeders
                number = -heapq.heappop(feeders) if feeders else siblings.popleft()
                if (member := self._as_member(number, members, forming)) and forming.admit(member):
                    members[number], newest = member, number
        return forming, members

    def _as_member(self, number: int, members: dict[int, Member], forming: Forming) -> Member | None:
        stage, followers = self.stages[number], self.followers[number]
        if number in members or number in self.placed or stage.sequential:
            return None
        inside = [members[follower] for follower in sorted(followers - self.placed) if follower in members]
        if len(inside) < len(followers - self.placed):
            return None
        if not inside:
            return as_sibling(stage, forming.ranges, self.machine.cache_bytes[1] // 2)
        storage, read = stage.targets[0].storage, {buffer.storage for buffer in stage.reads}
        overwrites = any(member.stage.targets[0].storage in read for member in inside)
        if overwrites or len(self.writers[storage]) > 1 or storage.space == "argument":
            return None
        read_later = any(x.storage is storage for k in followers & self.placed for x in self.stages[k].reads)
        return as_feeder(stage, inside, forming.ranges, storage.space == "arena" and not read_later)
