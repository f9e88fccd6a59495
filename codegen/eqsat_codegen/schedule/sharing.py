"""Runs neighbouring nests of a task in one loop with several results, so that one's arithmetic hides another's waits."""

from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir.elements import BodyBuilder, Load
from eqsat.ir.index import Index, Var, variable
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.nests import flattened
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
    found: list[Placed] = []
    for number, call in enumerate(calls):
        piece, fixed = within_task(call, tile)
        placed = Placed(call, flattened(piece, call.layouts[-1], call.layouts, fixed), fixed)
        if found and (both := _together(found[-1], placed, calls[number + 1 :])):
            *apart, joint = (choose_tiling(each.nest, machine, None).slots for each in (found[-1], placed, both))
            if joint <= sum(apart):
                found[-1] = both
                continue
        found.append(placed)
    return found


def _is_plain(placed: Placed) -> bool:
    nest = placed.nest
    return not any(placed.call.ragged) and nest.unrolled is None and len(nest.all_loops) == len(nest.loops)


def _starts(call: Call) -> object:
    """Calls that are alike in this are given the same variables from outside."""
    return call.halo, [row.offset for row in call.rows]


def _together(first: Placed, second: Placed, later: Sequence[Call]) -> Placed | None:
    extents = [[var.extent for var in each.nest.loops] for each in (first, second)]
    alike = extents[0] == extents[1] and _starts(first.call) == _starts(second.call)
    if not (alike and _is_plain(first) and _is_plain(second)):
        return None
    first, second = _with_loops_numbered(first), _with_loops_numbered(second)
    if _interferes(first, second) or _interferes(second, first):
        return None

    # The last buffer is the target, and the others each stand once.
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
    buffers, layouts, regions = zip(*operands, _operands(second.call)[-1])
    wanted = {buffer for call in later for buffer in call.buffers}
    kept = [each for each in others if not isinstance(buffers[each.operand], Scratch) or buffers[each.operand] in wanted]
    if last.step != len(builder.steps) - 1 or len(builder.steps) > _MOST_STEPS or len(operands) > _MOST_STREAMS:
        return None
    in_place = first.call.in_place or second.call.in_place or _overwrites(first.call, second.call)
    call = second.call._replace(buffers=buffers, layouts=layouts, regions=regions, in_place=in_place)
    return Placed(call, Piece(first.nest.loops, (last.at,), tuple(builder.steps), tuple(kept)), None)


def _with_loops_numbered(placed: Placed) -> Placed:
    loops = {old.axis: Var(axis, old.extent) for axis, old in enumerate(placed.nest.loops)}
    return placed._replace(nest=placed.nest.substituted({k: (variable(*var), (var,)) for k, var in loops.items()}))


def _operands(call: Call) -> list[tuple[object, ...]]:
    return list(zip(call.buffers, call.layouts, call.regions))


def _overwrites(first: Call, second: Call) -> bool:
    return any(region.overlaps(second.regions[-1]) for region in first.regions)


def _interferes(writer: Placed, other: Placed) -> bool:
    """Whether the other touches what one writes, except to read it at the very point that writes it."""
    mine, theirs = _operands(writer.call), _operands(other.call)
    for output in writer.nest.outputs:
        region = writer.call.regions[output.operand]
        if any(region.overlaps(other.call.regions[rival.operand]) for rival in other.nest.outputs):
            return True
        for step in other.nest.body:
            if type(step) is Load and region.overlaps(other.call.regions[step.operand]):
                if step.args or (theirs[step.operand], step.indices[0]) != (mine[output.operand], output.at):
                    return True
    return False
