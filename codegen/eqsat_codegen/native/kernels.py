"""A group's kernel: a loop over tasks that finds each task's rows and calls the nests on them."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir.nodes import Node
from eqsat_codegen.machine import Machine
from eqsat_codegen.native.launches import KERNEL_PARAMS
from eqsat_codegen.native.llvm_text import Function, Module, Operand, i64
from eqsat_codegen.native.loops import Setting, emit_nest
from eqsat_codegen.native.prefetch import Prefetcher
from eqsat_codegen.native.sequential import Tasks, emit_sequential
from eqsat_codegen.schedule.lookahead import Pace, Slab, lookahead
from eqsat_codegen.schedule.pieces import Piece
from eqsat_codegen.schedule.sharing import nests_of_task
from eqsat_codegen.schedule.tasks import Call, Scratch, Task
from eqsat_codegen.schedule.tiling import choose_tiling

_UNNAMED = "eqsat.kernel"


def _named(module: Module) -> tuple[str, str]:
    text = str(module)
    symbol = "kernel_" + hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
    return symbol, text.replace(f"@{_UNNAMED}(", f"@{symbol}(")


def sequential_kernel(node: Node, machine: Machine) -> tuple[str, str, Tasks]:
    """The symbol, the module's text and the tasks."""
    module = Module(machine)
    tasks = emit_sequential(module, _UNNAMED, node)
    return *_named(module), tasks


@functools.lru_cache(maxsize=1024)
def group_kernel(task: Task, machine: Machine) -> tuple[str, str]:
    """The symbol and the module's text."""
    writer = _KernelWriter(task, Module(machine))
    fn = writer.fn
    fn.loop(fn.params[1], fn.params[2], 1, lambda number, _: writer.run_task(number))
    fn.finish()
    return _named(fn.module)


class _Variant(NamedTuple):
    """All that a nest's code depends on."""

    nest: Piece
    buffers: int  # a nest that was made of two may no longer use them all
    fixed: int | None
    in_place: bool
    paces: tuple[Pace, ...]


class _KernelWriter:
    def __init__(self, task: Task, module: Module) -> None:
        self.task = task
        self.fn = fn = Function(module, _UNNAMED, KERNEL_PARAMS)
        self.nests: dict[_Variant, str] = {}
        self.pointers: dict[object, Operand] = {
            buffer: fn.let("ptr", f"load ptr, {fn.let('ptr', f'getelementptr ptr, {fn.params[0]}, i64 {buffer}')}")
            for buffer in sorted({buffer for call in task.calls for buffer in call.buffers if isinstance(buffer, int)})
        }

    def _plus(self, value: Operand, number: int) -> Operand:
        return self.fn.binary("add", value, i64(number)) if number else value

    def run_task(self, number: Operand) -> None:
        fn, (calls, ranges, tile) = self.fn, self.task
        if not ranges:
            self._run([], 1)
            return
        rows = ranges[-1][1] - ranges[-1][0] + 1
        digits: list[Operand] = []
        for count in (-(-rows // tile), *(last - first + 1 for first, last in reversed(ranges[:-1]))):
            digits.insert(0, fn.binary("urem", number, i64(count)))
            number = fn.binary("udiv", number, i64(count))
        row = fn.binary("mul", digits[-1], i64(tile))

        def starts(row: Operand) -> list[Operand]:
            return [self._plus(at, first) for at, (first, _) in zip([*digits[:-1], row], ranges)]

        if rows % tile == 0 or not any(call.in_place for call in calls):
            # The last task steps back to be as large as the others, and writes a few rows again, unchanged.
            self._run(starts(fn.call("i64", "llvm.smin.i64", row, i64(rows - tile))), tile)
            return
        for predicate, height in (("slt", tile), ("sge", rows % tile)):
            with fn.when(fn.let("i1", f"icmp {predicate} {row}, {rows - rows % tile}")):
                self._run(starts(row), height)

    def _run(self, starts: Sequence[Operand], tile: int) -> None:
        machine = self.fn.module.machine
        placed = nests_of_task(self.task.calls, tile, machine)
        calls = [each.call for each in placed]
        nests = [(nest, choose_tiling(nest, machine, fixed)) for _, nest, fixed in placed]
        busiest, slabs = lookahead(calls, nests, tile, machine)
        for number, (call, nest, fixed) in enumerate(placed):
            ahead = slabs if number == busiest else []
            variant = _Variant(nest, len(call.buffers), fixed, call.in_place, tuple(slab.pace for slab in ahead))
            pointers = [self._slab(slab, calls[slab.call], starts) for slab in ahead]
            with contextlib.ExitStack() as guards:
                self._call(call, variant, starts, tile, pointers, guards)

    def _outside(self, call: Call, starts: Sequence[Operand]) -> list[Operand]:
        """Where the task starts in each of the call's loops that follow an axis of the group."""
        before = [*[0] * len(starts[1:]), call.halo[0]]
        return [self._plus(start, by - row.offset) for start, by, row in zip(starts, before, call.rows)]

    def _slab(self, slab: Slab, call: Call, starts: Sequence[Operand]) -> Operand:
        fn, outside, offset = self.fn, self._outside(call, starts), i64(slab.start.offset)
        for var, coefficient in slab.start.terms:
            offset = fn.binary("add", offset, fn.binary("mul", outside[-1 - var.axis], i64(coefficient)))
        element = f"[{call.layouts[slab.operand].type.dtype.itemsize} x i8]"
        return fn.let("ptr", f"getelementptr {element}, {self.pointers[call.buffers[slab.operand]]}, {offset}")

    def _call(
        self,
        call: Call,
        variant: _Variant,
        starts: Sequence[Operand],
        tile: int,
        slabs: list[Operand],
        guards: contextlib.ExitStack,
    ) -> None:
        fn, outside, bounds = self.fn, self._outside(call, starts), []
        for position, (start, row) in enumerate(zip(outside, call.rows)):
            if call.ragged[position]:
                height = tile + call.halo[1] - call.halo[0] if position == len(starts) - 1 else 1
                first = fn.call("i64", "llvm.smax.i64", start, i64(0))
                end = fn.call("i64", "llvm.smin.i64", self._plus(start, height), i64(row.bounds[1] - row.offset + 1))
                guards.enter_context(fn.when(fn.let("i1", f"icmp slt {first}, {end.name}")))
                bounds = [first, end]
        pointers = [self._scratch(b, starts[-1]) if isinstance(b, Scratch) else self.pointers[b] for b in call.buffers]
        groups = [pointers, outside, [] if variant.fixed is None else bounds, slabs]
        if variant not in self.nests:
            self.nests[variant] = f"nest{len(self.nests)}"
            self._define(variant, groups)
        fn.call("void", self.nests[variant], *itertools.chain(*groups))

    def _scratch(self, buffer: Scratch, start: Operand) -> Operand:
        """Where row 0 would lie, so that a nest indexes scratch as it would the whole tensor."""
        skipped = self.fn.binary("mul", self._plus(start, buffer.first_row), i64(-buffer.row_bytes))
        return self.fn.let("ptr", f"getelementptr i8, {self.fn.params[3]}, {self._plus(skipped, buffer.offset)}")

    def _define(self, variant: _Variant, groups: list[list[Operand]]) -> None:
        module, (nest, _, fixed, in_place, paces) = self.fn.module, variant
        fn = Function(module, self.nests[variant], [operand.type for group in groups for operand in group])
        params = iter(fn.params)
        pointers, outside, bounds, slabs = ([next(params) for _ in group] for group in groups)
        setting = Setting(
            pointers,
            {-1 - k: value for k, value in enumerate(outside)},
            {} if fixed is None else {fixed: (bounds[0], bounds[1])},
            in_place,
            [Prefetcher(fn, *pair) for pair in zip(slabs, paces)],
        )
        emit_nest(fn, nest, choose_tiling(nest, module.machine, fixed), setting)
        fn.finish(linkage="internal")
