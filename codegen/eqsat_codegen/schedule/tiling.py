"""Chooses a nest's vector axis, register tile and loop order, by estimating each candidate's instructions.

Estimates are in slots: the time of one simple vector instruction when the core runs flat out.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from eqsat.ir.elements import Apply, Load, Position, Step, dependencies
from eqsat.ir.index import Index, Var
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, SCALAR_OPS
from eqsat.ir.types import HALVES, I64, DType, kind, real_dtype
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.pieces import Over, Piece

LINE = 64  # bytes
SHUFFLED_STRIDE = 8  # up to this stride, whole vectors are loaded and the lanes picked out of them
INDEPENDENT_SUMS = 8  # enough to hide the latency of an addition
_LATENCY = 8  # slots from one link of a chain of sums to the next
_CODE_STEPS = 260  # steps times points in one loop body: compile time bounds unrolling
_LONGEST_ROW = 16  # of a transposed tile; LLVM is slow on larger networks of shuffles
_NEW_LINE = 1.5  # slots to bring a line from L2
_LONG_CHAIN = 10  # slots
_WAITING = 0.5  # of a long formula's time again, where its vectors go through one by one
_FAR_LINE = 6  # slots of waiting for a cache line that nothing has prefetched
_SPILLING = 1.5  # times as long, where a tile's sums do not fit the registers
_WORTH_PACKING = 6  # uses of each element


class Tiling(NamedTuple):
    order: tuple[Var, ...]  # the nest's own loops, outermost first
    vector: frozenset[int]  # one of those axes, or else one axis of each outermost reduction
    lanes: int
    steps: dict[int, int]  # the points that one trip of a loop covers, where that is not 1
    slots: float = 0.0
    packed: tuple[int, ...] = ()  # loads that the estimate assumes to read a copy with the vector axis innermost


def overlaps(extent: int, step: int, lanes: int) -> bool:
    """Whether a ragged loop does best to end on a full trip that repeats some points, and need no code for its tail."""
    return step <= lanes or -extent % step <= extent // 12


def summing_order(reduction: Over, tiling: Tiling) -> tuple[Var, ...]:
    """A reduction's loops, outermost first. A short loop of scalars does not go innermost, where it would cost most."""
    loops = reduction.loops
    if len(loops) < 2 or reduction.op in ARG_REDUCTIONS or loops[-1].axis in tiling.steps or loops[-1].extent >= 16:
        return loops
    longest = max(loops, key=lambda var: var.extent)
    return (*(var for var in loops if var != longest), longest)


def width(dtype: DType) -> int:
    """The bytes of one lane in a register."""
    return 4 if dtype in HALVES else real_dtype(dtype).itemsize


def is_long_formula(step: Step) -> bool:
    return type(step) is Apply and not SCALAR_OPS[step.op].exact and kind(step.dtype) == "f"


def power_of_two_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def power_of_two_below(number: int) -> int:
    return 1 << (max(number, 1).bit_length() - 1)


@functools.lru_cache(maxsize=8192)
def choose_tiling(nest: Piece, machine: Machine, fixed: int | None = None, may_pack: bool = False) -> Tiling:
    """`fixed` is an axis whose bounds are known only at run time, and which must go one point at a time."""
    study = _Study(nest, machine, fixed, may_pack)
    return min(map(study.priced, study.candidates()), key=lambda tiling: tiling.slots)


class _Access(NamedTuple):
    number: int  # of the step; -1 for a store
    dtype: DType
    strides: dict[int, int | None]
    varies: frozenset[int]
    scope: frozenset[int]


class _Study:
    def __init__(self, nest: Piece, machine: Machine, fixed: int | None, may_pack: bool) -> None:
        self.nest, self.machine, self.may_pack = nest, machine, may_pack
        body = nest.body
        self.extents = {var.axis: var.extent for var in nest.all_loops}
        self.own = frozenset(var.axis for var in nest.loops)
        self.free = [var for var in nest.loops if var.axis not in (fixed, nest.unrolled)]
        self.varies = [axes.intersection(self.extents) for axes in dependencies(body)]
        self.reductions = [k for k, step in enumerate(body) if type(step) is Over]
        self.outermost = [k for k in self.reductions if self.varies[k] <= self.own]
        self.sums_have_parts = any(kind(body[k].dtype) == "c" for k in self.reductions)
        self.inside: dict[int, frozenset[int]] = {}  # for a reduction's axis, all the loops around its body
        for k in reversed(self.reductions):
            axes = frozenset(var.axis for var in body[k].loops)
            self.inside.update(dict.fromkeys(axes, self._scope(self.varies[k]) | axes))
        self.accesses = [self._access(-1, body[k].dtype, at, self.own, frozenset()) for _, at, k in nest.outputs]
        self.work: dict[tuple[frozenset[int], int], float] = {}  # slots by the axes that they vary with, and lane width
        fused = {body[k].args[0] for k in self.reductions if body[k].op == "add"}
        for k, step in enumerate(body):
            if type(step) is Load:
                scattered = self.varies[body[k].args[0]] if body[k].args else frozenset[int]()
                self.accesses.append(self._access(k, step.dtype, step.indices[0], self.varies[k], scattered))
            elif type(step) is Over:
                dtype = body[step.args[0]].dtype
                slots = 7.0 if step.op in ARG_REDUCTIONS else machine.op_flops(step.op, dtype)
                if kind(dtype) == "c":  # a sum has two parts, and each takes two of a product's terms
                    slots *= 4 if getattr(body[step.args[0]], "op", None) == "mul" else 2
                self._count(self.varies[k] | {var.axis for var in step.loops} & self.extents.keys(), dtype, slots)
            elif type(step) is Apply and not (step.op == "mul" and k in fused):
                dtype = max(step.dtype, body[step.args[-1]].dtype, key=width)
                self._count(self.varies[k], dtype, machine.op_flops(step.op, dtype))
            elif type(step) is Position:
                self._count(self.varies[k], I64, 2 + 40 * step.at.depth)
        self.scopes = {
            axes: self._scope(axes)
            for axes in {*(key[0] for key in self.work), *(self.varies[k] for k in self.reductions)}
        }
        self.formula_width = max((width(step.dtype) for step in body if is_long_formula(step)), default=0)
        self.inner_steps = sum(not axes <= self.own for axes in self.varies)

    def _scope(self, varies: frozenset[int]) -> frozenset[int]:
        """The loops around a step. One that ignores the innermost loop is hoisted out of it."""
        if inner := varies - self.own:
            return frozenset[int]().union(*(self.inside[axis] for axis in inner))
        return self.own if self.nest.loops and self.nest.loops[-1].axis in varies else varies

    def _count(self, varies: frozenset[int], dtype: DType, slots: float) -> None:
        key = (frozenset(varies), width(dtype))
        self.work[key] = self.work.get(key, 0) + slots

    def _access(
        self, number: int, dtype: DType, at: Index, varies: frozenset[int], scattered: frozenset[int]
    ) -> _Access:
        strides = {axis: None if axis in scattered else at.stride(axis) for axis in varies}
        return _Access(number, dtype, strides, varies, self._scope(varies))

    def _lanes(self, var: Var) -> int:
        """Enough to fill a register with the widest type that matters. Positions beside other work do not."""
        dtypes = [
            step.dtype for step, axes in zip(self.nest.body, self.varies) if var.axis in axes and not axes <= self.own
        ]
        dtypes = dtypes or [step.dtype for step, axes in zip(self.nest.body, self.varies) if var.axis in axes]
        dtypes = [dtype for dtype in dtypes if kind(dtype) in "fc"] or dtypes or [self.nest.body[-1].dtype]
        return min(self.machine.vector_bytes // max(map(width, dtypes)), power_of_two_above(var.extent))

    def _unit(self, axis: int) -> bool:
        return any(access.strides.get(axis) in (1, -1) for access in self.accesses)

    def candidates(self) -> Iterator[Tiling]:
        short = self._short_reductions()
        yield self._tiling((), 1, short)
        longest = max(self.free, key=lambda var: var.extent, default=None)
        for var in self.free:
            if var in (longest, *self.free[-2:]) or self._unit(var.axis):
                yield from self._across(var, short)
        if self.outermost and all(self.nest.body[k].loops for k in self.outermost):
            yield from self._along(short)

    def _short_reductions(self) -> dict[int, int]:
        steps: dict[int, int] = {}
        for k in self.reductions:
            points = math.prod(var.extent for var in self.nest.body[k].loops)
            if points <= 4 or (points <= 9 and self.inner_steps <= 4):
                steps.update(self.nest.body[k].loops)
        return steps

    def _tiling(self, vector: tuple[int, ...], lanes: int, steps: dict[int, int]) -> Tiling:
        order = self.nest.loops
        if (unrolled := self.nest.unrolled) is not None:
            steps = steps | {unrolled: self.extents[unrolled]}
        if len(vector) == 1 and vector[0] in self.own:
            # Where a reduction reads the same vectors for many outputs, those outputs come next, while they are cached.
            streams = [a.varies for a in self.accesses if vector[0] in a.varies and not a.varies <= self.own]
            shared = self.own - min(streams, key=len) if streams else frozenset()
            order = tuple(sorted(order, key=lambda var: var.axis in shared))
        return Tiling(order, frozenset(vector), lanes, {a: min(n, self.extents[a]) for a, n in steps.items() if n > 1})

    def _partners(self, axis: int) -> set[int]:
        """The axes along which a strided access is contiguous, so that a tile over both moves as whole rows."""
        strided = (a.strides for a in self.accesses if a.strides.get(axis, 0) not in (0, 1, -1, None))
        return {other for strides in strided for other, stride in strides.items() if stride == 1}

    def _sharers(self, but: int | None) -> list[Var]:
        """The loops whose neighbouring points read some of the same values in a reduction."""
        inner = [a.varies for a in self.accesses if not a.varies <= self.own]
        return [var for var in self.free if var.axis != but and any(var.axis not in axes for axes in inner)][-3:]

    def _across(self, var: Var, short: dict[int, int]) -> Iterator[Tiling]:
        """Each lane computes another output."""
        axis, lanes = var.axis, self._lanes(var)
        unrolled = math.prod(short.values()) if len(self.reductions) == 1 else max(short.values(), default=1)
        size = len(self.nest.body) + self.inner_steps * (unrolled - 1)
        # The core cannot look far enough ahead to overlap long chains of arithmetic. More lanes interleave several.
        chain = sum(slots for (axes, _), slots in self.work.items() if axis in axes)
        widens = not self.reductions and chain > _LONG_CHAIN and var.extent >= 8 * lanes and lanes <= 32
        ways = self.machine.chains if any(map(is_long_formula, self.nest.body)) and lanes <= 16 else 2
        wide = ways * lanes if widens and not self._partners(axis) else lanes
        yield self._tiling((axis,), wide, short | {axis: wide})
        last = {self.nest.body[k].loops[-1].axis for k in self.reductions if self.nest.body[k].loops}
        rows = {}
        for partner in sorted(self._partners(axis) & ({var.axis for var in self.free} | last) - short.keys()):
            most = max(_CODE_STEPS // (size if partner in self.own else self.inner_steps), 4)
            extent = self.extents[partner]
            rows[partner] = (
                extent
                if extent <= min(SHUFFLED_STRIDE, most)
                else power_of_two_below(min(lanes, extent, most, _LONGEST_ROW))
            )
            yield self._tiling((axis,), lanes, short | {axis: lanes, partner: rows[partner]})
        if len(rows) > 1 and math.prod(rows.values()) * size <= 2 * _CODE_STEPS:
            yield self._tiling((axis,), lanes, short | rows | {axis: lanes})
        within = {
            a
            for access in self.accesses
            for a, s in access.strides.items()
            if s and abs(s) < abs(access.strides.get(axis) or 0)
        }
        tiny = {
            other.axis: other.extent for other in self.free if other.axis in within and other.extent <= SHUFFLED_STRIDE
        }
        if len(tiny) > 1 and math.prod(tiny.values()) * size <= _CODE_STEPS:
            yield self._tiling((axis,), lanes, short | tiny | {axis: lanes})
        if not last - short.keys():
            return
        points = min(self.machine.registers // len(self.outermost), _CODE_STEPS // (self.inner_steps + 1))
        if any(self.nest.body[k].op in ARG_REDUCTIONS for k in self.reductions):
            points //= 3
        elif self.sums_have_parts:
            points //= 2
        vectors = -(-var.extent // lanes)
        for count in {min(n, vectors, max(points // 2, 1)) for n in (2, 4, 8)}:
            yield self._tiling((axis,), lanes, short | {axis: count * lanes})
        for other in self._sharers(axis):
            for count in range(1, min(vectors, 4) + 1):
                most = min((points - self.inner_steps + 2) // count - 1, self._tallest(other), other.extent)
                evened = -(-other.extent // -(-other.extent // most)) if most > 0 else 0
                for height in {most, evened, most - 1, most - 2}:
                    if height > 1:
                        yield self._tiling((axis,), lanes, {axis: count * lanes, other.axis: height})

    def _tallest(self, var: Var) -> int:
        """Rows that lie a large power of two apart share one set of L1, which has few ways."""
        apart = [(a.strides.get(var.axis) or 1) * a.dtype.itemsize for a in self.accesses if not a.varies <= self.own]
        return 8 if any(distance % 2048 == 0 for distance in apart) else 14

    def _along(self, short: dict[int, int]) -> Iterator[Tiling]:
        """The lanes share one output's reduction."""
        inner = [self.nest.body[k].loops[-1] for k in self.outermost]
        lanes, axes = max(map(self._lanes, inner)), tuple(var.axis for var in inner)
        for count in (1, 2, 4):
            if count == 1 or count * self.inner_steps <= _CODE_STEPS // 4:
                yield self._tiling(axes, lanes, short | dict.fromkeys(axes, count * lanes))
        tile = short | dict.fromkeys(axes, lanes)
        for var in reversed(self._sharers(None)[-2:]):
            tile = tile | {var.axis: 4}
            points = math.prod(min(tile.get(var.axis, 1), var.extent) for var in self.free)
            if (
                points * len(self.outermost) <= self.machine.registers // 2
                and points * len(self.nest.body) <= _CODE_STEPS
            ):
                yield self._tiling(axes, lanes, tile)

    def priced(self, tiling: Tiling) -> Tiling:
        vector, lanes, steps = tiling.vector, tiling.lanes, tiling.steps
        trips, visits = {}, {}
        for axis, extent in self.extents.items():
            step, unit = steps.get(axis, 1), lanes if axis in vector else 1
            trips[axis] = -(-extent // step)
            repeated = axis in self.own and overlaps(extent, step, unit)
            padded, exact = trips[axis] * -(-step // unit), -(-extent // unit)
            # A tail is a worse tile, and more code.
            visits[axis] = padded if repeated else (padded + exact) / 2 if axis in self.own else exact

        def count(varies: frozenset[int], scope: frozenset[int]) -> float:
            total = 1.0
            for axis in scope:
                total *= visits[axis] if axis in varies else trips[axis]
            return total

        def registers(varies: frozenset[int], lane_bytes: int) -> float:
            return max(1.0, lanes * lane_bytes / self.machine.vector_bytes) if varies & vector else 1.0

        compute = sum(n * count(axes, self.scopes[axes]) * registers(axes, w) for (axes, w), n in self.work.items())
        moves, waits, packed = 0.0, 0.0, []
        for access in self.accesses:
            times = count(access.varies, access.scope) * (2 if kind(access.dtype) == "c" else 1)
            loads, shuffles = self._access_slots(access, tiling)
            if (pack := self._packing_slots(access, tiling, loads + shuffles)) is not None:
                packed.append(access.number)
                waits += pack
                loads, shuffles = self._stream_slots(access, tiling), 0
            elif not access.varies <= self.own and vector.isdisjoint(access.varies):
                rounds = math.prod(trips[axis] for axis in access.scope)
                moves += _NEW_LINE * rounds * self._new_lines(access, tiling)
                waits += _FAR_LINE * rounds * self._is_far(access)
            moves += times * loads * registers(access.varies, real_dtype(access.dtype).itemsize)
            compute += times * shuffles * registers(access.varies, real_dtype(access.dtype).itemsize)
        by_loops: dict[tuple[Var, ...], float] = {}  # reductions that share loops wait side by side
        for k in self.reductions:
            axes = [var.axis for var in self.nest.body[k].loops]
            inner_trips = math.prod(trips[axis] for axis in axes)
            outputs = count(self.varies[k], self.scopes[self.varies[k]])
            rounds = inner_trips * math.prod(trips[axis] for axis in self.scopes[self.varies[k]])
            along = bool(vector.intersection(axes))
            links: float = 1 if along else math.prod(steps.get(axis, 1) for axis in axes)
            if inner_trips > 1:  # a small tile spreads its terms over several sums
                links = max(links / max(INDEPENDENT_SUMS * rounds / inner_trips / outputs, 1), 1)
            links *= {"argmax": 3, "argmin": 3, "max": 1.5, "min": 1.5}.get(
                self.nest.body[k].op, 1
            )  # they compare, then select
            # The core overlaps short chains with their neighbours.
            chain = rounds * links * _LATENCY * min(1.0, inner_trips * links / 32) + rounds
            by_loops[self.nest.body[k].loops] = max(chain, by_loops.get(self.nest.body[k].loops, 0))
            if along:
                waits += outputs * (6 + (12 if self.nest.body[k].op in ARG_REDUCTIONS else 3) * lanes.bit_length())
        compute += math.prod(trips[axis] for axis in self.own)
        points = math.prod(-(-step // (lanes if axis in vector else 1)) for axis, step in steps.items())
        if self.formula_width and not vector.isdisjoint(steps):
            side_by_side = points * max(lanes * self.formula_width // self.machine.vector_bytes, 1)
            compute *= 1 + _WAITING * max(1 - side_by_side / self.machine.chains, 0)
        slots = max(compute, moves, sum(by_loops.values())) + 0.2 * (compute + moves - max(compute, moves)) + waits
        if self.sums_have_parts and 2 * points + 4 > self.machine.registers:
            slots *= _SPILLING
        if vector.isdisjoint(self.own) and steps.keys() & self.own and compute > moves:
            slots *= 1.3  # sharing loads among rows gains little here, and ties the hands of a group that has this nest
        return tiling._replace(slots=slots * (1 + 0.0005 * points), packed=tuple(packed))

    def _new_lines(self, access: _Access, tiling: Tiling) -> float:
        """The cache lines that a tile of scalars moves on to with each trip of the innermost loop."""
        size = access.dtype.itemsize
        owner = next(
            self.nest.body[k] for k in self.reductions if access.varies.intersection(dict(self.nest.body[k].loops))
        )
        lines = min(abs(access.strides.get(summing_order(owner, tiling)[-1].axis) or 0) * size / LINE, 1)
        for axis, step in tiling.steps.items():
            lines *= 1 + (step - 1) * min(abs(access.strides.get(axis) or 0) * size / LINE, 1)
        return lines

    def _is_far(self, access: _Access) -> bool:
        """Whether a reduction takes a few scalars from each of many distant rows, where no prefetcher follows."""
        summed = [abs(access.strides[axis] or 0) for axis in access.varies - self.own]
        size = math.prod(self.extents[axis] for axis in access.varies) * access.dtype.itemsize
        apart = min(summed, default=0) * access.dtype.itemsize >= 512
        return apart and 2 * size > self.machine.cache_bytes[1]

    def _stream_slots(self, access: _Access, tiling: Tiling) -> float:
        """A contiguous vector. Those that a reduction sweeps again and again come from L2, or from further away."""
        if access.varies <= self.own:
            # A vector at an odd offset straddles two cache lines.
            offset = self.nest.body[access.number].indices[0].offset if access.number >= 0 else 0
            return 2.0 if access.number < 0 else 2.6 if offset * access.dtype.itemsize % LINE else 1.3
        sweep = math.prod(tiling.steps.get(a, 1) if a in self.own else self.extents[a] for a in access.varies)
        return 2.5 if self.may_pack or 2 * sweep * access.dtype.itemsize <= self.machine.cache_bytes[1] else 4.0

    def _access_slots(self, access: _Access, tiling: Tiling) -> tuple[float, float]:
        """The memory instructions and the shuffles for one vector."""
        along = access.varies & tiling.vector
        if not along:
            return 1.0 + 20 * (None in access.strides.values() and not self.nest.body[access.number].args), 0.0
        (axis,) = along
        stride, lanes = access.strides[axis], tiling.lanes
        if stride in (1, -1):
            extent = self.extents[axis]
            stores = extent.bit_count() if access.number < 0 and extent < lanes and not self.machine.has_masks else 1
            shuffles = stores - 1 + (stride == -1 or kind(access.dtype) == "c")
            return stores * self._stream_slots(access, tiling), float(shuffles)
        run = 1  # the neighbouring elements that the tile covers
        for other, apart in sorted(access.strides.items(), key=lambda item: item[1] or 0):
            run *= tiling.steps.get(other, 1) if apart == run and other != axis else 1
        if stride is not None and abs(stride) <= SHUFFLED_STRIDE and (access.number >= 0 or run == abs(stride)):
            return 1.5 * abs(stride) / run, float(abs(stride) - 1)
        if stride is not None and run > 1:
            rows = power_of_two_below(min(run, lanes))
            return (3.0 if access.number < 0 else 2.0) * lanes / rows, rows.bit_length() + lanes / rows - 2
        return (8.0 if access.number < 0 else 5.0) * lanes, 0.0 if stride is not None else 20.0

    def _packing_slots(self, access: _Access, tiling: Tiling, slots: float) -> float | None:
        """What a copy with the vector axis innermost costs, if this load should read one."""
        along = access.varies & tiling.vector
        if not self.may_pack or access.number < 0 or not along or self.nest.body[access.number].args:
            return None
        (axis,) = along
        size = math.prod(self.extents[a] for a in access.varies)
        uses = math.prod(self.extents[a] for a in self.own | access.scope) // size
        if access.strides[axis] != 1:
            return (
                100 + size / tiling.lanes * min(slots + 4, 16)
                if uses >= _WORTH_PACKING and uses * size > 4096
                else None
            )
        # Rows far apart defeat the caches' indexing and the prefetcher. Overlapping windows are compact as they are.
        summed = [abs(access.strides[a] or 0) for a in access.varies - self.own]
        apart = axis in self.own and min(summed, default=0) > tiling.steps.get(axis, 1)
        large = size * access.dtype.itemsize > self.machine.cache_bytes[0] // 2
        return size / tiling.lanes * 4 if apart and large and uses >= 8 else None
