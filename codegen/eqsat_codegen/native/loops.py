"""The one emitter: writes a nest's loops as its tiling says, with each step as far out as it can go."""

import collections
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from eqsat.ir.elements import Apply, Load, Scalar
from eqsat.ir.index import Var
from eqsat.ir.scalar_ops import ARG_REDUCTIONS
from eqsat.ir.types import kind
from eqsat_codegen.native.accumulators import Accumulator, State
from eqsat_codegen.native.llvm_text import Function, Operand, i64
from eqsat_codegen.native.prefetch import Prefetcher
from eqsat_codegen.native.scalar import Value
from eqsat_codegen.native.tiles import Nest, Span, Tile
from eqsat_codegen.schedule.lookahead import busiest_reduction
from eqsat_codegen.schedule.pieces import Over, Piece
from eqsat_codegen.schedule.tiling import INDEPENDENT_SUMS, Tiling, is_long_formula, overlaps, summing_order

States = list[State]
Inner = Callable[[Tile, States], States]

# A float sum starts afresh after this many terms, and the partial sums are added up in the same way. A large tile has
# no registers to spare for the outer sums, and gets longer runs, as in a BLAS.
_RUN, _RUN_OF_LARGE_TILE, _LARGE_TILE = 64, 512, 10
_LONGEST_WAIT = 64  # steps, which are then computed by recursion
_LONG_LOOP = 16  # trips


class Setting(NamedTuple):
    pointers: Sequence[Operand]  # the operands, then the target
    outside: Mapping[int, Operand]  # the variables of the negative axes
    bounds: Mapping[int, tuple[Operand, Operand]]  # the range of a loop that has it only at run time
    in_place: bool
    prefetchers: Sequence[Prefetcher]


def emit_nest(fn: Function, piece: Piece, tiling: Tiling, setting: Setting) -> None:
    nest = Nest(fn, piece, tiling, setting.pointers)
    writer = _Writer(nest, setting)
    tile = Tile(nest, {axis: Span(value, 1) for axis, value in setting.outside.items()}, {})
    writer.evaluate(tile, None)
    writer.outputs(tile, tiling.order)


class _Writer:
    def __init__(self, nest: Nest, setting: Setting) -> None:
        self.nest, self.fn, self.bounds, self.in_place = nest, nest.fn, setting.bounds, setting.in_place
        self.prefetchers = {busiest_reduction(nest.piece): setting.prefetchers}
        body = nest.body
        loops = [
            *nest.tiling.order,
            *(var for step in reversed(body) if type(step) is Over for var in summing_order(step, nest.tiling)),
        ]
        depth = {var.axis: k for k, var in enumerate(loops)}
        homes = [max(axes & depth.keys(), key=depth.__getitem__, default=None) for axes in nest.varies]
        users = collections.defaultdict(list)
        for number, step in enumerate(body):
            for arg in step.args:
                users[arg].append(number)
        self.fused = {
            k
            for k, step in enumerate(body)
            if type(step) is Apply and step.op == "mul" and users[k]
            if all(type(body[user]) is Over and body[user].op == "add" for user in users[k])
        }
        # A term that each sum of a tile has to itself waits for its turn too, or they would all be held at once.
        tiled_outputs = {var.axis for var in nest.piece.loops} & nest.tiling.steps.keys()
        waiting = set(self.fused)
        for number in reversed(range(max(len(body) - _LONGEST_WAIT, 0), len(body)) if tiled_outputs else ()):
            step, own = body[number], tiled_outputs <= nest.varies[number]
            if type(step) is Apply and own and not is_long_formula(step) and users[number]:
                next_ = [k for k in users[number] if type(body[k]) is not Over]
                is_result = any(output.step == number for output in nest.piece.outputs)
                inside = homes[number] not in dict(nest.piece.loops) and not is_result
                if inside and all(k in waiting and homes[k] == homes[number] for k in next_):
                    waiting.add(number)
        self.by_home: dict[int | None, list[int]] = collections.defaultdict(list)
        for number, step in enumerate(body):
            # Loads wait until they are wanted, which spares registers, unless that is inside a further loop.
            early = type(step) is not Load or any(
                homes[user] != homes[number] for user in users[number] if type(body[user]) is not Over
            )
            if early and type(step) is not Scalar and number not in waiting:
                self.by_home[homes[number]].append(number)

    def evaluate(self, tile: Tile, axis: int | None) -> None:
        """The steps that the loop of an axis makes it possible to compute."""
        for number in self.by_home[axis]:
            if type(self.nest.body[number]) is Over:
                if (together := self._sharing_loops(number))[0] == number:
                    self._reduce(tile, together)
            elif is_long_formula(self.nest.body[number]):
                tile.compute_side_by_side(number)
            elif type(self.nest.body[number]) is not Load or self._is_loop_ahead(tile, number):
                for point in tile.points(self.nest.tiled[number]):
                    tile.value(number, point)

    def _sharing_loops(self, number: int) -> list[int]:
        body, loops = self.nest.body, self.nest.body[number].loops
        return [k for k, step in enumerate(body) if type(step) is Over and step.loops == loops] if loops else [number]

    def _is_loop_ahead(self, tile: Tile, number: int) -> bool:
        steps = self.nest.tiling.steps
        users = (axes for step, axes in zip(self.nest.body, self.nest.varies) if number in step.args)
        ahead = frozenset[int]().union(*users) - tile.spans.keys()
        return any(var.axis in ahead and var.extent > steps.get(var.axis, 1) for var in self.nest.piece.all_loops)

    def _enter(self, tile: Tile, axis: int, start: Operand, size: int) -> Tile:
        inner = tile.within(axis, Span(start, size))
        self.evaluate(inner, axis)
        return inner

    def outputs(self, tile: Tile, loops: Sequence[Var]) -> None:
        if not loops:
            for prefetcher in self.prefetchers.get(None, ()):
                prefetcher.advance()
            tile.store()
            return
        (axis, extent), tiling = loops[0], self.nest.tiling
        step = tiling.steps.get(axis, 1)

        def inner(tile: Tile, states: States) -> States:
            self.outputs(tile, loops[1:])
            return states

        def trip(at: Operand, _: object = None) -> None:
            inner(self._enter(tile, axis, at, step), [])

        def all_but_the_tail_then_the_tail(start: Operand, _: object) -> None:
            self.fn.loop(start, i64(extent - step + 1), step, trip)

        if axis in self.bounds:
            self._repeat(*self.bounds[axis], 1, [], lambda at, _: inner(self._enter(tile, axis, at, 1), []))
        elif (
            extent % step and not self.in_place and overlaps(extent, step, tiling.lanes if axis in tiling.vector else 1)
        ):
            if len(loops) == 1 and extent >= _LONG_LOOP * step:  # a plain counter makes for cheaper addresses
                self.fn.loop(i64(0), i64(extent - step + 1), extent - step, all_but_the_tail_then_the_tail)
            else:
                self.fn.loop(i64(0), i64(extent), step, lambda at, _: trip(self._least(at, i64(extent - step))))
        else:
            self._sweep(tile, loops[0], [], inner)

    def _least(self, first: Operand, second: Operand) -> Operand:
        return self.fn.call("i64", "llvm.smin.i64", first, second)

    def _repeat(
        self, start: Operand, stop: Operand, step: int, states: States, body: Callable[[Operand, States], States]
    ) -> States:
        def flat(states: States) -> list[Operand]:
            return [part for state in states for value in state for part in value.parts]

        def rebuilt(operands: Sequence[Operand]) -> States:
            parts = iter(operands)
            return [tuple(Value(v.dtype, tuple(next(parts) for _ in v.parts)) for v in state) for state in states]

        return rebuilt(
            self.fn.loop(start, stop, step, lambda at, carried: flat(body(at, rebuilt(carried))), flat(states))
        )

    def _sweep(
        self,
        tile: Tile,
        var: Var,
        states: States,
        inner: Inner,
        runs: Sequence[int] = (),
        accumulators: Sequence[Accumulator] = (),
        prefetchers: Sequence[Prefetcher] = (),
    ) -> States:
        """A whole loop and its tail. Each of `runs`, longest first, is a number of trips that are summed afresh.

        `accumulators` has one for each of the states.
        """
        step = self.nest.tiling.steps.get(var.axis, 1)
        end = var.extent - var.extent % step

        def trip(at: Operand, now: States) -> States:
            return inner(self._enter(tile, var.axis, at, step), now)

        def trips(start: Operand, stop: Operand, states: States, runs: Sequence[int]) -> States:
            apart = step * max((prefetcher.pace.trips for prefetcher in prefetchers), default=1)

            def turn(at: Operand, now: States) -> States:
                for prefetcher in prefetchers:
                    prefetcher.advance()
                if apart == step:
                    return trip(at, now)
                return self._repeat(at, self._least(self.fn.binary("add nsw", at, i64(apart)), stop), step, now, trip)

            if not runs:
                return self._repeat(start, stop, apart, states, turn)

            def run(at: Operand, now: States) -> States:
                until = self._least(self.fn.binary("add nsw", at, i64(runs[0] * step)), stop)
                afresh = trips(at, until, [accumulator.start() for accumulator in accumulators], runs[1:])
                return list(map(Accumulator.merged, accumulators, now, afresh))

            return self._repeat(start, stop, runs[0] * step, states, run)

        for prefetcher in list(prefetchers) * ((end == step) + (end < var.extent)):  # for the trips outside the loop
            prefetcher.advance()
        states = trip(i64(0), states) if end == step else trips(i64(0), i64(end), states, runs)
        return inner(self._enter(tile, var.axis, i64(end), var.extent - end), states) if end < var.extent else states

    def _reduce(self, tile: Tile, numbers: list[int]) -> None:
        """Reductions that have the same loops and the same outputs."""
        nest, first, tiling = self.nest, numbers[0], self.nest.tiling
        loops = summing_order(nest.body[first], tiling)
        along = next((var.axis for var in loops if var.axis in tiling.vector), None)
        lanes = tile.lanes(nest.varies[first]) if along is None else tiling.lanes
        results = [(number, point) for number in numbers for point in tile.points(nest.tiled[first])]
        unrolled = [var.axis for var in loops if var.axis in tiling.steps]
        trips = [-(-var.extent // tiling.steps.get(var.axis, 1)) for var in loops]
        terms = math.prod(-(-tiling.steps[axis] // (lanes if axis == along else 1)) for axis in unrolled)
        held = len(results) * (2 if nest.body[first].op in ARG_REDUCTIONS else 1)
        ways = min(terms, max(INDEPENDENT_SUMS // held, 1)) if math.prod(trips) > 1 else 1
        by_number = {
            number: Accumulator(nest, number, lanes, nest.body[term].args if term in self.fused else None)
            for number in numbers
            for term in nest.body[number].args
        }
        accumulators = [by_number[number] for number, _ in results for _ in range(ways)]
        runs: list[list[int]] = [[] for _ in loops]
        if any(nest.body[number].op == "add" and kind(nest.body[number].dtype) in "fc" for number in numbers):
            runs = _runs(trips, -(-terms // ways), _RUN if len(results) < _LARGE_TILE else _RUN_OF_LARGE_TILE)

        def descend(level: int, tile: Tile, states: States) -> States:
            if level < len(loops):
                ahead = self.prefetchers.get(first, ()) if level == len(loops) - 1 else ()
                deeper = functools.partial(descend, level + 1)
                return self._sweep(tile, loops[level], states, deeper, runs[level], accumulators, ahead)
            states = list(states)
            for k, offsets in enumerate(tile.points(unrolled)):
                active = lanes if along is None else tile.active(along, offsets)
                for n, (_, output) in enumerate(results):
                    slot = n * ways + k % ways
                    states[slot] = accumulators[slot].taken_in(states[slot], tile, {**output, **offsets}, active)
            return states

        states = descend(0, tile, [accumulator.start() for accumulator in accumulators])
        for n, (number, output) in enumerate(results):
            value = by_number[number].result(states[n * ways : (n + 1) * ways], along is not None)
            tile.remember(number, output, value)


def _runs(trips: Sequence[int], chain: int, longest: int) -> list[list[int]]:
    """For each loop, the numbers of trips to sum afresh, so that a chain of `chain` a trip stays near `longest`."""
    runs: list[list[int]] = [[] for _ in trips]
    for level in reversed(range(len(trips))):
        size = 1
        while chain * -(-trips[level] // size) > 1.25 * longest:
            size *= max(longest // chain, 1)
            runs[level].insert(0, size)
            chain = 1
        chain *= -(-trips[level] // size)
    return runs
