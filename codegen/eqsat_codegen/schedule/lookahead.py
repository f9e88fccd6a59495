"""What to prefetch where the hardware cannot see it coming: rows far apart, and the next task's operands.

The stages of a group take turns: one waits for memory while the arithmetic units idle, and the next the other way
round. So the busiest nest prefetches, a little on each trip of its inner loop, what the next task is going to read.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir.elements import Load
from eqsat.ir.index import Index
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.pieces import Over, Piece
from eqsat_codegen.schedule.tasks import Call
from eqsat_codegen.schedule.tiling import LINE, Tiling, summing_order

_MOST_LINES = 4  # on one trip; more would compete with the loop's own loads
_MOST_SLABS = 2
_FEWEST_TRIPS = 8  # that are worth a loop of their own between two prefetches
_ROWS_AHEAD = 12


class Pace(NamedTuple):
    """How a nest walks through rows of memory that it prefetches, in bytes."""

    row: int
    stride: int
    per_turn: int
    trips: int = 1  # of the innermost loop, from one turn to the next


class Slab(NamedTuple):
    call: int  # which of the task's calls reads it
    operand: int
    start: Index  # in elements, over the variables that are set from outside
    pace: Pace


def busiest_reduction(nest: Piece) -> int | None:
    """The step whose inner loop runs most often."""
    own = {var.axis for var in nest.loops}
    found = [k for k, step in enumerate(nest.body) if type(step) is Over and step.loops]
    return max(found, key=lambda k: math.prod(v.extent for v in nest.body[k].loops if v.axis not in own), default=None)


def lookahead(
    calls: Sequence[Call], nests: Sequence[tuple[Piece, Tiling]], tile: int, machine: Machine
) -> tuple[int, list[Slab]]:
    """The call that prefetches, and what."""
    busiest = max(range(len(calls)), key=lambda k: nests[k][1].slots)
    nest, tiling = nests[busiest]
    if not calls[0].rows or any(any(call.ragged) for call in calls):
        return busiest, []
    reduction = busiest_reduction(nest)
    loops = (*nest.loops, *(() if reduction is None else nest.body[reduction].loops))
    trips = math.prod(-(-var.extent // tiling.steps.get(var.axis, 1)) for var in loops)
    slabs: dict[object, Slab] = {}
    for number, (call, (reader, _)) in enumerate(zip(calls, nests)):
        target = Load(reader.body[-1].dtype, -1, reader.store)  # a store waits for its line as a load does
        for step in (*reader.body, *[target] * (number == busiest and reduction is not None)):
            if type(step) is not Load or step.args or not isinstance(call.buffers[step.operand], int):
                continue
            (index,), size = step.indices, step.dtype.itemsize
            advance = index.stride(-len(call.rows))
            moving = sorted(((c, atom.extent) for atom, c in index.terms if not index.depth and atom.axis >= 0))
            streamed = number == busiest and len(moving) == len(loops)  # the hardware sees that coming
            if not advance or not moving or moving[0][0] != 1 or streamed:
                continue
            row, rows = 1, list[tuple[int, int]]()
            for stride, extent in moving:
                row, rows = (row * extent, rows) if stride == row and not rows else (row, [*rows, (stride, extent)])
            if len(rows) > 1 or call.layouts[step.operand].span <= machine.cache_bytes[1]:
                continue
            stride, count = rows[0] if rows else (row, 1)
            per_trip = -(-row * size * count // trips)
            if 3 * row * size * count <= machine.cache_bytes[1] and per_trip <= _MOST_LINES * LINE:
                start = Index(index.offset + advance * tile, tuple(term for term in index.terms if term[0].axis < 0))
                pace = Pace(max(row * size, per_trip), stride * size, per_trip)
                slabs.setdefault(call.buffers[step.operand], Slab(number, step.operand, start, pace))
    chosen = sorted(slabs.values(), key=lambda slab: -slab.pace.per_turn)[:_MOST_SLABS]
    if reduction is not None and chosen:
        inner = summing_order(nest.body[reduction], tiling)[-1]
        chosen = _less_often(chosen, inner.extent // tiling.steps.get(inner.axis, 1))
    return busiest, chosen


def _less_often(slabs: list[Slab], inner_trips: int) -> list[Slab]:
    """Where a trip's share is a few bytes, keeping count on each would hold up the arithmetic."""
    trips = min(min(pace.row, LINE) // pace.per_turn for *_, pace in slabs)
    if trips < _FEWEST_TRIPS or inner_trips < trips:
        return slabs
    return [slab._replace(pace=slab.pace._replace(per_turn=slab.pace.per_turn * trips, trips=trips)) for slab in slabs]


def column_streams(nest: Piece, tiling: Tiling, machine: Machine) -> dict[int, int]:
    """The loads that walk down the columns of a large array, each with the elements ahead of itself to prefetch."""
    number, extents = busiest_reduction(nest), dict(nest.all_loops)
    across = [var.axis for var in nest.loops if var.axis in tiling.vector]
    if number is None or not across:
        return {}
    axis, found = summing_order(nest.body[number], tiling)[-1].axis, {}
    for k, step in enumerate(nest.body):
        if type(step) is Load and not step.args and step.indices[0].stride(across[0]) == 1:
            stride = step.indices[0].stride(axis) or 0
            far = abs(stride) > 2 * tiling.steps[across[0]] and extents[axis] >= 4 * _ROWS_AHEAD
            if far and 2 * abs(stride) * step.dtype.itemsize * extents[axis] > machine.cache_bytes[1]:
                found[k] = _ROWS_AHEAD * stride
    return found
