"""Kernels for the ops whose order of evaluation is fixed: `scan`, `fold` and `scatter`.

The steps of one result cannot share a vector, so the lanes are neighbouring results that step together.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from eqsat.errors import UnsupportedError
from eqsat.ir.access import VIEWS
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import DType, Shape, kind, row_major
from eqsat.ir.unfuse import unfuse_program
from eqsat_codegen.native import scalar
from eqsat_codegen.native.launches import KERNEL_PARAMS
from eqsat_codegen.native.llvm_text import Function, Module, Operand, i64, vector
from eqsat_codegen.native.scalar import Value
from eqsat_codegen.native.shuffles import joined, shuffle

_MOST_LANES = 64
_CHAINS = 4  # independent registers, which hide the latency of a step
_STRIP_BYTES = 4096  # a stretch of memory that is long enough for the prefetcher
# An interrupt is seen between tasks, so a longer walk is cut into legs. That is seldom, because it costs the threads.
_LONGEST_WALK = 1 << 26  # elements
_LEG = 1 << 20


class Tasks(NamedTuple):
    total: int
    in_order: bool  # whether each may go on from the one before


def emit_sequential(module: Module, name: str, node: Node) -> Tasks:
    """Add the node's kernel to the module.

    The kernel's pointers are the node's dense operands and then its results. A scatter's result already holds the base.
    """
    fn = Function(module, name, KERNEL_PARAMS)
    results = node.attr.results if node.op == "fold" else (node.type,)
    arrays = [
        _Array(fn, fn.let("ptr", f"load ptr, {fn.let('ptr', f'getelementptr ptr, {fn.params[0]}, i64 {k}')}"), x.dtype)
        for k, x in enumerate((*node.args, *results))
    ]
    tasks = {"scan": _scan, "fold": _fold, "scatter": _scatter}[node.op](fn, node, arrays)
    fn.finish()
    return tasks


class _Array(NamedTuple):
    fn: Function
    pointer: Operand
    dtype: DType

    @property
    def part_count(self) -> int:
        return 2 if kind(self.dtype) == "c" else 1

    def address(self, position: Operand) -> Operand:
        return self.fn.let("ptr", f"getelementptr [{self.dtype.itemsize} x i8], {self.pointer}, {position}")

    def load(self, position: Operand, lanes: int, stride: int = 1) -> Value:
        fn, count = self.fn, self.part_count
        if stride > 1:
            starts, each = [fn.binary("add", position, i64(k * stride)) for k in range(lanes)], 1
        else:
            starts, each = [position], lanes if stride else 1
        type_ = vector(each * count, scalar.storage_type(self.dtype))
        whole = joined(fn, [fn.let(type_, f"load {type_}, {self.address(start)}, align 1") for start in starts])
        firsts = [k * count if stride else 0 for k in range(lanes)]
        parts = [shuffle(fn, whole, None, [first + part for first in firsts]) for part in range(count)]
        return scalar.from_storage(fn, self.dtype, parts)

    def store(self, value: Value, position: Operand, stride: int = 1) -> None:
        fn, lanes, parts = self.fn, value.lanes, scalar.to_storage(self.fn, value)
        for run in [range(lanes)] if stride == 1 else [range(k, k + 1) for k in range(lanes)]:
            piece = shuffle(fn, parts[0], parts[-1], [k + part * lanes for k in run for part in range(len(parts))])
            fn.do(f"store {piece}, {self.address(fn.binary('add', position, i64(run[0] * stride)))}, align 1")


def _evaluate(fn: Function, region: Program, args: Sequence[Value]) -> list[Value]:
    """Run a scalar region in every lane."""
    region, lanes = unfuse_program(region), args[0].lanes
    values = dict(zip(region.params, args, strict=True))
    for node in region.nodes:
        if node.op == "pointwise":
            values[node] = scalar.apply(fn, node.attr, node.dtype, [values[arg] for arg in node.args])
        elif node.op == "splat":
            values[node] = scalar.constant(node.dtype, node.attr, lanes)
        elif node.op in VIEWS:
            values[node] = values[node.args[0]]
        elif node.op != "param":
            raise UnsupportedError(f"{node.origin or 'program'}: cannot compile {node.op} inside a scalar region")
    return [values[result] for result in region.results]


class _Axis(NamedTuple):
    extent: int
    stride: int


def _split(shape: Shape, stepped: Sequence[int]) -> tuple[list[_Axis], list[_Axis]]:
    """The other axes and the stepped ones, with neighbours of one kind merged. There is at least one other axis."""
    groups: tuple[list[_Axis], list[_Axis]] = ([], [])
    strides = row_major(shape)
    for is_stepped, run in itertools.groupby((k for k, n in enumerate(shape) if n != 1), stepped.__contains__):
        axes = list(run)
        groups[is_stepped].append(_Axis(math.prod(shape[axis] for axis in axes), strides[axes[-1]]))
    return groups[0] or [_Axis(1, 1)], groups[1]


def _lane_count(fn: Function, axis: _Axis, arrays: Sequence[_Array]) -> int:
    """The power of two that suits an axis, which is no more than its extent."""
    widest = max(array.dtype.itemsize for array in arrays)
    wanted = _CHAINS * (fn.module.machine.vector_bytes // widest if axis.stride == 1 else 1)
    return 1 << (min(wanted, axis.extent, _MOST_LANES).bit_length() - 1)


def _block_start(fn: Function, block: Operand, width: int, extent: int) -> Operand:
    """The last block overlaps the one before, and writes the same values again, so that nothing needs a mask."""
    return fn.call("i64", "llvm.umin.i64", fn.binary("mul", block, i64(width)), i64(extent - width))


class _Leg(NamedTuple):
    """The steps along the outermost axis that one task takes."""

    first: Operand
    steps: Operand


def _at_first(fn: Function, leg: _Leg | None) -> contextlib.AbstractContextManager[None]:
    return fn.when(fn.let("i1", f"icmp eq {leg.first}, 0")) if leg else contextlib.nullcontext()


def _leg(fn: Function, number: Operand, length: int, steps: int) -> _Leg:
    first = fn.binary("mul", number, i64(length))
    return _Leg(first, fn.call("i64", "llvm.umin.i64", fn.binary("sub", i64(steps), first), i64(length)))


def _each_block(
    fn: Function,
    kept: Sequence[_Axis],
    width: int,
    stepped: Sequence[_Axis],
    body: Callable[[Operand, Operand, _Leg | None], None],
) -> Tasks:
    """Make a task of each `width` results, or of each leg of their walk.

    `body` gets the first result's position in the operand and among the kept, and the leg if there are several.
    """
    *outer, last = kept
    blocks, elements = -(-last.extent // width), width * math.prod(axis.extent for axis in stepped)
    steps = length = 1
    if stepped and elements > _LONGEST_WALK:
        steps = stepped[0].extent
        length = max(steps * _LEG // elements, 1)
    legs = -(-steps // length)

    def task(number: Operand, _: list[Operand]) -> None:
        leg = None
        if legs > 1:
            leg = _leg(fn, fn.binary("urem", number, i64(legs)), length, steps)
            number = fn.binary("udiv", number, i64(legs))
        start = _block_start(fn, fn.binary("urem", number, i64(blocks)), width, last.extent)
        row = fn.binary("udiv", number, i64(blocks))
        among_kept = fn.binary("add", fn.binary("mul", row, i64(last.extent)), start)
        position = fn.binary("mul", start, i64(last.stride))
        for extent, stride in reversed(outer):
            position = fn.binary("add", position, fn.binary("mul", fn.binary("urem", row, i64(extent)), i64(stride)))
            row = fn.binary("udiv", row, i64(extent))
        body(position, among_kept, leg)

    fn.loop(fn.params[1], fn.params[2], 1, task)
    return Tasks(legs * blocks * math.prod(axis.extent for axis in outer), in_order=legs > 1)


def _walk(
    fn: Function,
    start: Operand,
    axes: Sequence[_Axis],
    state: list[Value],
    step: Callable[[Operand, list[Value]], list[Value]],
    leg: _Leg | None = None,
) -> list[Value]:
    """Carry values in registers through the positions that the axes span."""
    if not axes:
        return step(start, state)
    if any(axis.extent == 0 for axis in axes):
        return state

    def values(parts: list[Operand]) -> list[Value]:
        remaining = iter(parts)
        return [Value(value.dtype, tuple(next(remaining) for _ in value.parts)) for value in state]

    def body(position: Operand, carried: list[Operand]) -> list[Operand]:
        return [part for value in _walk(fn, position, axes[1:], values(carried), step) for part in value.parts]

    extent, stride = axes[0]
    start = _resumed(fn, start, stride, leg)
    stop = fn.binary("add", start, fn.binary("mul", leg.steps, i64(stride)) if leg else i64(extent * stride))
    return values(fn.loop(start, stop, stride, body, [part for value in state for part in value.parts]))


def _resumed(fn: Function, start: Operand, stride: int, leg: _Leg | None) -> Operand:
    return fn.binary("add", start, fn.binary("mul", leg.first, i64(stride))) if leg else start


def _scan(fn: Function, node: Node, arrays: list[_Array]) -> Tasks:
    (op, axis), (source, result) = node.attr, arrays
    kept, stepped = _split(node.shape, [axis])
    steps, stride = stepped[0] if stepped else _Axis(1, 1)
    across, later = kept[-1], [_Axis(steps - 1, stride)]
    lanes = _lane_count(fn, across, arrays)

    def step(position: Operand, state: list[Value]) -> list[Value]:
        total = scalar.apply(fn, op, node.dtype, [state[0], source.load(position, lanes, across.stride)])
        result.store(total, position, across.stride)
        return [total]

    def first_step(position: Operand) -> Value:
        first = source.load(position, lanes, across.stride)
        result.store(first, position, across.stride)
        return first

    def in_registers(start: Operand, _: Operand, leg: _Leg | None) -> None:
        with _at_first(fn, leg):
            total = first_step(start)
        if leg:
            total = result.load(_resumed(fn, start, stride, leg), lanes, across.stride)
        _walk(fn, fn.binary("add", start, i64(stride)), later, [total], step, leg)

    if across.stride > 1 or across.extent <= 2 * lanes:
        return _each_block(fn, kept, lanes, later, in_registers)

    # Long rows are read along memory, a strip at a time, and each takes its totals from the row before.
    strips = -(-across.extent * node.dtype.itemsize // _STRIP_BYTES)
    width = -(-across.extent // strips)

    def along_strip(start: Operand, action: Callable[[Operand], object]) -> list[Value]:
        def block(number: Operand, _: list[Operand]) -> None:
            action(fn.binary("add", start, _block_start(fn, number, lanes, width)))

        fn.loop(i64(0), i64(-(-width // lanes)), 1, block)
        return []

    def later_step(position: Operand) -> None:
        step(position, [result.load(fn.binary("sub", position, i64(stride)), lanes)])

    def in_strips(start: Operand, _: Operand, leg: _Leg | None) -> None:
        with _at_first(fn, leg):
            along_strip(start, first_step)
        _walk(fn, fn.binary("add", start, i64(stride)), later, [], lambda row, _: along_strip(row, later_step), leg)

    return _each_block(fn, kept, width, later, in_strips)


def _fold(fn: Function, node: Node, arrays: list[_Array]) -> Tasks:
    types, (body,), axes = node.attr
    count = len(types)
    inputs, initial, results = arrays[: -2 * count], arrays[-2 * count : -count], arrays[-count:]
    kept, stepped = _split(node.args[0].shape, axes)
    lanes = _lane_count(fn, kept[-1], arrays)

    def step(position: Operand, state: list[Value]) -> list[Value]:
        return _evaluate(fn, body, state + [x.load(position, lanes, kept[-1].stride) for x in inputs])

    def keep(state: list[Value], place: Operand) -> None:
        for result, value in zip(results, state, strict=True):
            result.store(value, place)

    def block(start: Operand, place: Operand, leg: _Leg | None) -> None:
        shapes = [x.shape for x in node.args[-count:]]
        state = [x.load(place, lanes) if shape else x.load(i64(0), lanes, 0) for x, shape in zip(initial, shapes)]
        if leg:
            with _at_first(fn, leg):
                keep(state, place)
            state = [result.load(place, lanes) for result in results]
        keep(_walk(fn, start, stepped, state, step, leg), place)

    return _each_block(fn, kept, lanes, stepped, block)


def _scatter(fn: Function, node: Node, arrays: list[_Array]) -> Tasks:
    """The tasks run in order, because any two runs may overlap."""
    _, positions, values, result = arrays
    count, run = node.args[1].type.size, math.prod(node.args[2].shape[node.args[1].rank :])
    if not count or not 0 < run <= node.type.size:
        return Tasks(1, in_order=True)
    widest = _lane_count(fn, _Axis(run, 1), [result])

    def one_run(number: Operand, _: list[Operand]) -> None:
        start = fn.let("i64", f"load i64, {positions.address(number)}, align 1")

        def write(offset: Operand, lanes: int) -> None:
            target = fn.binary("add", start, offset)
            value = values.load(fn.binary("add", fn.binary("mul", number, i64(run)), offset), lanes)
            if node.attr.regions:
                (value,) = _evaluate(fn, node.attr.regions[0], [result.load(target, lanes), value])
            result.store(value, target)

        with fn.when(fn.let("i1", f"icmp ule {start}, {node.type.size - run}")):
            done = run - run % widest
            fn.loop(i64(0), i64(done), widest, lambda offset, _: write(offset, widest))
            while done < run:
                lanes = 1 << ((run - done).bit_length() - 1)
                write(i64(done), lanes)
                done += lanes

    def task(number: Operand, _: list[Operand]) -> None:
        leg = _leg(fn, number, length, count)
        fn.loop(leg.first, fn.binary("add", leg.first, leg.steps), 1, one_run)

    length = max(_LEG // run, 1)
    fn.loop(fn.params[1], fn.params[2], 1, task)
    return Tasks(-(-count // length), in_order=True)
