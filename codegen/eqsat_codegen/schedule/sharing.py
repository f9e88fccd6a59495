"""Runs neighbouring nests of a task as one nest with several results.

What they both read is then loaded once, and one's arithmetic hides the other's waits for memory.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from eqsat.ir.elements import BodyBuilder, Load
from eqsat.ir.index import Index
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.nests import flattened
from eqsat_codegen.schedule.one_pass import in_one_pass, in_one_pass_if_quicker
from eqsat_codegen.schedule.pieces import Output, Piece
from eqsat_codegen.schedule.tasks import Call, Scratch, within_task
from eqsat_codegen.schedule.tiling import choose_tiling

_MOST_STEPS = 160
_MOST_STREAMS = 10  # of memory, which the registers for addresses and the ways of L1 must go round


class Placed(NamedTuple):
    """A call on the rows of one task."""

    call: Call
    nest: Piece
    fixed: int | None  # the loop that has run-time bounds


def nests_of_task(calls: Sequence[Call], tile: int, machine: Machine) -> list[Placed]:
    def slots(placed: Placed) -> float:
        return choose_tiling(placed.nest, machine, placed.fixed).slots

    found: list[Placed] = []
    for number, call in enumerate(calls):
        piece, fixed = within_task(call, tile)
        nest = flattened(piece, call.layouts[-1], call.layouts, fixed)
        placed = Placed(call, in_one_pass_if_quicker(nest, machine, fixed), fixed)
        both = _together(found[-1], placed, calls[number + 1 :]) if found else None
        if both and slots(both) <= slots(found[-1]) + slots(placed):
            found[-1] = both
        else:
            found.append(placed)
    return found


def _outline(placed: Placed) -> object:
    """Nests that are alike in this have the same points, and are given the same variables from outside."""
    call, nest, _ = placed
    extents = [var.extent for var in nest.loops]
    return call.halo, [row.offset for row in call.rows], extents, len(nest.all_loops) > len(extents)


def _together(first: Placed, second: Placed, later: Sequence[Call]) -> Placed | None:
    if _outline(first) != _outline(second):
        return None
    if any(any(call.ragged) or nest.unrolled is not None for call, nest, _ in (first, second)):
        return None
    first, second = _apart_but_for_own_loops(first, second)
    if _interferes(first, second) or _interferes(second, first):
        return None
    operands = dict.fromkeys(each for placed in (first, second) for each in _operands(placed.call))
    slots = {operand: slot for slot, operand in enumerate(operands)}
    builder, stored = BodyBuilder(), dict[tuple[int, Index], int]()
    for call, nest, _ in (first, second):
        own, new = [slots[operand] for operand in _operands(call)], list[int]()
        for step in nest.body:
            step = step._replace(args=tuple(new[arg] for arg in step.args))
            if type(step) is Load:
                step = step._replace(operand=own[step.operand])
            known = stored.get((step.operand, step.indices[0])) if type(step) is Load else None
            new.append(builder.add(step) if known is None else known)
        stored |= {(own[output.operand], output.at): new[output.step] for output in nest.outputs}
    *others, last = (Output(operand, at, step) for (operand, at), step in stored.items())
    if last.step != len(builder.steps) - 1 or len(builder.steps) > _MOST_STEPS or len(operands) > _MOST_STREAMS:
        return None
    buffers, layouts, regions = zip(*operands, _operands(second.call)[-1])
    unread = {x for x in buffers if isinstance(x, Scratch)}.difference(*(call.buffers for call in later))
    kept = tuple(output for output in others if buffers[output.operand] not in unread)
    joined = Piece(first.nest.loops, (last.at,), tuple(builder.steps), kept)
    overwrites = any(region.overlaps(second.call.regions[-1]) for region in first.call.regions)
    in_place = first.call.in_place or second.call.in_place or overwrites
    call = second.call._replace(buffers=buffers, layouts=layouts, regions=regions, in_place=in_place)
    shared = in_one_pass(joined) if len(joined.all_loops) > len(joined.loops) else joined
    return Placed(call, shared, None) if shared else None


def _apart_but_for_own_loops(*pair: Placed) -> list[Placed]:
    found, fresh = [], itertools.count(len(pair[0].nest.loops))
    for placed in pair:
        own = {var.axis: axis for axis, var in enumerate(placed.nest.loops)}
        axes = {var.axis: next(fresh) for var in placed.nest.all_loops if var.axis not in own}
        found.append(placed._replace(nest=placed.nest.renumbered(own | axes)))
    return found


def _operands(call: Call) -> list[tuple[Any, ...]]:
    return list(zip(call.buffers, call.layouts, call.regions))


def _interferes(writer: Placed, other: Placed) -> bool:
    """Whether the other touches what one writes, except to read it at the very point that writes it."""
    mine, theirs = _operands(writer.call), _operands(other.call)
    loads = [step for step in other.nest.body if type(step) is Load]
    for output in writer.nest.outputs:
        overlaps = writer.call.regions[output.operand].overlaps
        if any(overlaps(other.call.regions[rival.operand]) for rival in other.nest.outputs):
            return True
        for load in (load for load in loads if overlaps(other.call.regions[load.operand])):
            if load.args or (theirs[load.operand], load.indices[0]) != (mine[output.operand], output.at):
                return True
    return False
