"""One generic as stages. Packing an operand and splitting a long reduction each add a stage before the last."""

import functools
import math
from typing import NamedTuple

from eqsat.ir.elements import Apply, Body, Load, Lookup, Position, Reduce, dependencies
from eqsat.ir.index import Index, Var, combine, variable
from eqsat.ir.maps import IndexMap
from eqsat.ir.scalar_ops import ARG_REDUCTIONS
from eqsat.ir.types import I64, TensorType, row_major
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.nests import Layout, dense, flattened
from eqsat_codegen.schedule.one_pass import in_one_pass_if_quicker
from eqsat_codegen.schedule.pieces import Over, Piece, pruned, split_into_pieces
from eqsat_codegen.schedule.tiling import Tiling, choose_tiling, summing_order

_PARTIAL_SUMS = 32  # the parts that a reduction is cut into for the threads' sake, however many threads there are
_LONGEST_SEARCH_SECONDS = 0.25
_MOST_SEARCHES = 64  # more results than this make tasks enough
_PARTIAL_SLOTS = 1e8  # and more parts where they would take longer than this, so that an interrupt is seen
_PANEL_VECTORS = 4  # the width of the widest register tile
_LONGEST_CHAIN = 48
_FEWEST_ROWS = 128  # in a block of a wide reduction over rows, which keeps few pages in use at a time


class Part(NamedTuple):
    """A piece, with what it would like if it had the machine to itself."""

    piece: Piece
    steps: tuple[tuple[int, int], ...]  # its tile
    slots: float
    panel: tuple[int, ...]  # the loops that pick one panel of a large packed operand
    rereads: dict[int, int]  # for each loop, the bytes that every task sweeps again if the tasks are cut along it
    batches: tuple[Var, ...]  # the loops that `rereads` counts for one trip only, since every operand moves with them
    merged: frozenset[int]  # the loops that run as one with the next


class StagePlan(NamedTuple):
    target: int
    parts: tuple[Part, ...]


class Plan(NamedTuple):
    layouts: tuple[Layout, ...]  # the operands, the result, then temporaries. Stages refer to them by position
    stages: tuple[StagePlan, ...]

    @property
    def slots(self) -> float:
        return sum(part.slots for stage in self.stages for part in stage.parts)

    @property
    def splits_a_reduction(self) -> bool:
        return any(type(step) is Over for stage in self.stages[:-1] for part in stage.parts for step in part.piece.body)


@functools.lru_cache(maxsize=4096)
def plan_generic(
    body: Body, where: IndexMap, layouts: tuple[Layout, ...], machine: Machine, cuts_searches: bool = False
) -> Plan:
    """`layouts` has the operands and then the result, into which `body` is stored through `where`."""
    planner = _Planner(list(layouts), machine, cuts_searches)
    planner.add(len(layouts) - 1, split_into_pieces(body, where))
    return Plan(tuple(planner.layouts), tuple(planner.stages))


def plan_to_run(body: Body, where: IndexMap, layouts: tuple[Layout, ...], machine: Machine) -> Plan:
    """With long searches cut into blocks. Were their second pass priced, storing a vast operand would seem cheaper."""
    if any(type(step) is Reduce and step.op in ARG_REDUCTIONS for step in body):
        return plan_generic(body, where, layouts, machine, True)
    return plan_generic(body, where, layouts, machine)


class _Planner:
    def __init__(self, layouts: list[Layout], machine: Machine, cuts_searches: bool) -> None:
        self.layouts, self.machine, self.cuts_searches = layouts, machine, cuts_searches
        self.stages: list[StagePlan] = []

    def add(self, target: int, pieces: tuple[Piece, ...], may_split: bool = True) -> None:
        if parts := tuple(self._part(target, piece, may_split) for piece in pieces):
            self.stages.append(StagePlan(target, parts))

    def _part(self, target: int, piece: Piece, may_split: bool) -> Part:
        nest = flattened(piece, self.layouts[target], self.layouts)
        # A nest has its piece's steps, number for number, unless it looks something up.
        aligned = len(nest.body) == len(piece.body) and not any(type(step) is Load and step.args for step in nest.body)
        # Packing is itself a copy, which would be packed without end if its source has a stride of 0.
        tiling = choose_tiling(nest, self.machine, may_pack=aligned and len(piece.body) > 1)
        if may_split and (split := self._split(piece, nest, tiling)) is not None:
            return self._part(target, split, may_split)
        panel: tuple[int, ...] = ()
        if tiling.packed:
            piece, panel = self._packed(piece, nest, tiling)
            tiling = choose_tiling(flattened(piece, self.layouts[target], self.layouts), self.machine)
        elif (shared := in_one_pass_if_quicker(nest, self.machine)) is not nest:
            tiling = choose_tiling(shared, self.machine, None)
        merged = frozenset(dict(piece.loops).keys() - dict(nest.loops).keys())
        return Part(piece, tuple(tiling.steps.items()), tiling.slots, panel, *self._rereads(piece), merged)

    def _rereads(self, piece: Piece) -> tuple[dict[int, int], tuple[Var, ...]]:
        extents, swept = dict(piece.all_loops), dict.fromkeys(dict(piece.loops), 0)
        steps = zip(piece.body, dependencies(piece.body)) if len(extents) > len(swept) else ()
        loads = [(step, varies) for step, varies in steps if type(step) is Load and not varies <= swept.keys()]
        batches = tuple(var for var in piece.loops if all(var.axis in varies for _, varies in loads))
        for step, varies in loads:
            size = min(math.prod(extents[axis] for axis in varies), self.layouts[step.operand].type.size)
            for axis in swept.keys() - varies:
                swept[axis] += size * step.dtype.itemsize // math.prod(_extents(batches))
        return swept, batches

    def _temporary(self, layout: Layout) -> int:
        self.layouts.append(layout)
        return len(self.layouts) - 1

    def _packed(self, piece: Piece, nest: Piece, tiling: Tiling) -> tuple[Piece, tuple[int, ...]]:
        varies, body = dependencies(piece.body), list(piece.body)
        summed = (var for step in body if type(step) is Over for var in summing_order(step, tiling))
        order = [*piece.loops, *summed]
        panel: tuple[int, ...] = ()
        for number in tiling.packed:
            load = body[number]
            (axis,) = tiling.vector & varies[number]
            # A vector axis that was merged from several loops needs all of them innermost.
            merged = _merged_into(axis, piece, nest, self.layouts[load.operand].flat(load.indices))
            rows = [var for var in order if var.axis in varies[number] and var not in merged]
            loops = (*rows, *merged)
            row = _padded(math.prod(var.extent for var in merged), load.dtype.itemsize, self.machine)
            strides = tuple(row * n for n in row_major(_extents(rows))) + row_major(_extents(merged))
            copy = self._temporary(Layout(TensorType(load.dtype, _extents(loops)), strides))
            at = tuple(variable(*var) for var in loops)
            self.add(copy, (Piece(loops, at, (load,)),))
            body[number] = Load(load.dtype, copy, at)
            batch = [var for var in rows if var in piece.loops]
            size = self.layouts[copy].type.nbytes // math.prod(_extents(batch))
            panels = math.prod(_extents(batch)) * merged[-1].extent // tiling.steps[axis]
            _, second, last = self.machine.cache_bytes
            if merged[-1] in piece.loops and len(merged) == 1 and 4 * size > second and panels >= 4:
                # Each panel sweeps the other operand. If that is vast, it does better to pass once by all the panels.
                is_outweighed = size <= 2 * second and self._rereads(piece)[0][axis] > max(last // 8, size)
                panel = panel if is_outweighed else (*(var.axis for var in batch), axis)
        return piece._replace(body=tuple(body)), panel

    def _split(self, piece: Piece, nest: Piece, tiling: Tiling) -> Piece | None:
        """Compute the main reduction as partial results over blocks of its outer loop, where that pays."""
        varies, own = dependencies(piece.body), {var.axis for var in piece.loops}
        found = [k for k, step in enumerate(piece.body) if type(step) is Over and step.loops and varies[k] <= own]
        number = max(found, key=lambda k: math.prod(_extents(piece.body[k].loops)), default=None)
        if number is None:
            return None
        if (step := piece.body[number]).op in ARG_REDUCTIONS:
            return self._split_search(piece, number, tiling) if self.cuts_searches else None
        length = math.prod(_extents(step.loops))
        outer = step.loops[0]
        block = min(max(self._block(nest, tiling, length) * outer.extent // length, 1), outer.extent)
        outputs = tuple(var for var in piece.loops if var.axis in varies[number])
        at = tuple(variable(*var) for var in outputs)
        reduction = Piece(outputs, at, pruned(piece.body, number))
        if block == outer.extent:
            # A packed panel should stay in L2 beside the other operand's rows.
            panels = round(length * _PANEL_VECTORS * self.machine.vector_bytes / (self.machine.cache_bytes[1] / 4))
            count = min(panels, outer.extent, _LONGEST_CHAIN)
            if count < 2 or not tiling.packed or tiling.vector.isdisjoint(dict(nest.loops)):
                return None
            return _with_step_replaced(piece, number, self._chained(reduction, -(-outer.extent // count)))
        whole, rest = divmod(outer.extent, block)
        blocks = Var(1 + max(var.axis for var in piece.all_loops), whole)
        partial = self._temporary(dense(TensorType(step.dtype, (whole + bool(rest), *_extents(outputs)))))

        def cut(first: Index, size: int, row: Index, loops: tuple[Var, ...]) -> Piece:
            index = combine([(first, block), (variable(outer.axis, size), 1)])
            part = reduction.substituted({outer.axis: (index, (Var(outer.axis, size),))})
            return Piece(loops + outputs, (row, *at), part.body)

        row = variable(*blocks)
        self.add(partial, (cut(row, block, row, (blocks,) * (whole > 1)),), may_split=block == 1)
        if rest:
            self.add(partial, (cut(Index(whole), rest, Index(whole), ()),), may_split=False)
        every = Var(blocks.axis, whole + bool(rest))
        total = (Load(step.dtype, partial, (variable(*every), *at)), Over(step.dtype, step.op, (every,), (0,)))
        return _with_step_replaced(piece, number, total)

    def _split_search(self, piece: Piece, number: int, tiling: Tiling) -> Piece | None:
        """Find an argmax or argmin block by block. That takes two passes, but lets Ctrl-C stop a very long one."""
        step, seconds = piece.body[number], tiling.slots / self.machine.vector_rate
        outputs = tuple(var for var in piece.loops if var.axis in dependencies(piece.body)[number])
        outer, count = step.loops[0], math.prod(_extents(outputs))
        if seconds < _LONGEST_SEARCH_SECONDS or count > _MOST_SEARCHES:
            return None
        block = -(-outer.extent // max(int(16 * seconds / _LONGEST_SEARCH_SECONDS), 2))
        blocks = Var(1 + max(var.axis for var in piece.all_loops), -(-outer.extent // block))
        row, at = variable(*blocks), tuple(variable(*var) for var in outputs)
        shape, dtype = (blocks.extent, *_extents(outputs)), piece.body[step.args[0]].dtype
        positions, extremes = (self._temporary(dense(TensorType(each, shape))) for each in (I64, dtype))
        *terms, last = pruned(piece.body, number)
        for target, reduction in (
            (positions, last),
            (extremes, last._replace(op=ARG_REDUCTIONS[step.op], dtype=dtype)),
        ):
            whole, rest = divmod(outer.extent, block)
            cuts = [(variable(blocks.axis, whole), block, (Var(blocks.axis, whole),) * (whole > 1))]
            for first, size, loops in cuts + [(Index(whole), rest, ())] * bool(rest):
                index = combine([(first, block), (variable(outer.axis, size), 1)])
                part = Piece(outputs, at, (*terms, reduction)).substituted(
                    {outer.axis: (index, (Var(outer.axis, size),))}
                )
                self.add(target, (Piece(loops + outputs, (first, *at), part.body),), may_split=False)
        covered = block * math.prod(_extents(step.loops[1:]))
        best = (
            Load(dtype, extremes, (row, *at)),
            Over(I64, step.op, (blocks,), (0,)),
            Position(I64, Index(count)),
            Apply(I64, "mul", (1, 2)),
            Position(I64, combine(zip(at, row_major(shape[1:])))),
            Apply(I64, "add", (3, 4)),
            Lookup(I64, positions, (5,)),
            Position(I64, Index(covered)),
            Apply(I64, "mul", (1, 7)),
            Apply(I64, "add", (6, 8)),
        )
        return _with_step_replaced(piece, number, best)

    def _chained(self, reduction: Piece, block: int) -> Body:
        """Each block but the last is a stage that adds to the result of the one before. Returns the last's body."""
        step = reduction.body[-1]
        axis, extent = step.loops[0]
        body: Body = ()
        for start in range(0, extent, block):
            size = min(block, extent - start)
            own = reduction.substituted({axis: (variable(axis, size).shifted(start), (Var(axis, size),))}).body
            if body:
                so_far = self._temporary(dense(TensorType(step.dtype, _extents(reduction.loops))))
                self.add(so_far, (reduction._replace(body=body),), may_split=False)
                own += (Load(step.dtype, so_far, reduction.store), Apply(step.dtype, step.op, (len(own), len(own) - 1)))
            body = own
        return body

    def _block(self, nest: Piece, tiling: Tiling, length: int) -> int:
        """How many terms of a reduction of `length` one partial result should cover."""
        machine = self.machine
        tiles = math.prod(-(-var.extent // tiling.steps.get(var.axis, 1)) for var in nest.loops)
        narrow = tiles < 8 or (tiling.packed and nest.points <= min(length, 1 << 14))
        if narrow and length >= 16 * _PARTIAL_SUMS and tiling.slots > 2 * machine.wake_seconds * machine.vector_rate:
            block = max(length // max(_PARTIAL_SUMS, int(tiling.slots / _PARTIAL_SLOTS)), 1)
            if not tiling.packed:  # a block that stays in L2 can serve several reductions
                block = min(block, max(machine.cache_bytes[1] // 64 // nest.points, 256))
            return -(-block // 64) * 64 if block > 64 else block
        across = [var for var in nest.loops if var.axis in tiling.vector]
        if not across:
            return length
        (axis, extent), own = across[0], {var.axis for var in nest.loops}
        for number, (step, varies) in enumerate(zip(nest.body, dependencies(nest.body))):
            if (
                type(step) is Load
                and axis in varies
                and not varies <= own
                and number not in tiling.packed
                and step.indices[0].stride(axis) == 1
                and all(abs(step.indices[0].stride(a) or 0) >= extent > 2 * tiling.steps[axis] for a in varies - own)
                and extent * length * step.dtype.itemsize > machine.cache_bytes[1]
                and length >= 4 * _FEWEST_ROWS
                and math.prod(var.extent for var in nest.loops if var.axis not in varies) < 8
            ):
                return max(_FEWEST_ROWS, -(-length // 16))
        return length


def _with_step_replaced(piece: Piece, number: int, replacement: Body) -> Piece:
    """The replacement may use the loops of the step that it replaces."""
    grown = len(replacement) - 1
    inserted = (step._replace(args=tuple(arg + number for arg in step.args)) for step in replacement)
    later = (s._replace(args=tuple(arg + grown * (arg >= number) for arg in s.args)) for s in piece.body[number + 1 :])
    body = (*piece.body[:number], *inserted, *later)
    return piece._replace(body=pruned(body, len(body) - 1))


def _extents(loops: list[Var] | tuple[Var, ...]) -> tuple[int, ...]:
    return tuple(var.extent for var in loops)


def _merged_into(axis: int, piece: Piece, nest: Piece, address: Index) -> list[Var]:
    """The piece's loops that make up one of the nest's, outermost first."""
    loops = {var.axis: var for var in piece.all_loops}
    found, remaining = [loops[axis]], dict(nest.all_loops)
    while math.prod(_extents(found)) < remaining[axis]:
        wanted = (address.stride(found[0].axis) or 0) * found[0].extent
        found.insert(0, next(v for a, v in loops.items() if a not in remaining and address.stride(a) == wanted))
    return found


def _padded(row: int, itemsize: int, machine: Machine) -> int:
    """Whole vectors, and not a large power of two, which would send every row to the same few cache sets."""
    lanes = max(machine.vector_bytes // itemsize, 1)
    row = -(-row // lanes) * lanes
    return row + lanes * (row * itemsize % 512 == 0)
