"""Lays a native program out as the tables that the runtime reads."""

import array
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir.types import TensorType, row_major
from eqsat_codegen.native.launches import ALIGNMENT, Launch, NativeProgram, Pointer
from eqsat_codegen.native.runtime import driver
from eqsat_codegen.native.runtime.language import WORD, Record

LONG_SECONDS = 20e-6  # a program that is expected to take longer releases the GIL
_FIRST_SLICE_SECONDS = 0.02  # far below the driver's aim, because the estimate may be low
_QUICK_COPY_BYTES = 1 << 16
_LARGEST_ALIGNED_CONSTANT = 16 << 20  # a copy of a larger one would cost more than it gains
_TOO_MANY_BYTES = 1 << 62


class Copy(NamedTuple):
    """A step that copies bytes from its second pointer to its first."""

    pointers: tuple[Pointer, ...]
    size: int


class Jump(NamedTuple):
    """A step that goes on at the target that a bool or an int64 selects, or at the last if it is out of range."""

    pointers: tuple[Pointer, ...]  # the selector, if there is a choice
    size: int  # of the selector
    targets: tuple[int, ...]  # counted from this step


class Check(NamedTuple):
    """A step that abandons the run unless an int64 is zero. The call then goes where one that fails a guard does."""

    pointers: tuple[Pointer, ...]


class Tables:
    """Native memory, and the Python objects that it points at."""

    def __init__(self) -> None:
        self.held: list[Any] = []

    def hold(self, value: object) -> int:
        self.held.append(value)
        return id(value)

    def words(self, words: Iterable[int]) -> int:
        self.held.append(table := array.array("q", words))
        return table.buffer_info()[0]

    def records(self, record: type[Record], rows: Iterable[Mapping[str, int]]) -> int:
        return self.words([word for row in rows for word in packed(record, row)])


def packed(record: type[Record], row: Mapping[str, int]) -> list[int]:
    """The words of a record whose fields are all words. Those left out are zero."""
    assert row.keys() <= record.fields.keys() and record.record_bytes == WORD * len(record.fields)
    return [row.get(name, 0) for name in record.fields]


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def byte_span(type_: TensorType, strides: Sequence[int]) -> tuple[int, int]:
    """Where an array's bytes start and end, counted from its first element. The strides are in bytes."""
    if not type_.size:
        return 0, 0
    reaches = [stride * (extent - 1) for stride, extent in zip(strides, type_.shape)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + type_.dtype.itemsize


def byte_strides(type_: TensorType, strides: Sequence[int] | None) -> list[int]:
    return [stride * type_.dtype.itemsize for stride in (row_major(type_.shape) if strides is None else strides)]


def write_plan(tables: Tables, program: NativeProgram, kernels: Mapping[str, int], threads: int) -> int:
    """The address of a `Plan`. `kernels` has the address of each symbol."""
    launches = [step for step in program.launches if isinstance(step, Launch)]
    threads = threads if any(launch.parallel for launch in launches) else 1
    arena_bytes = aligned(program.arena_bytes)
    scratch_bytes = aligned(max((launch.scratch_bytes for launch in launches), default=0))
    block_bytes = arena_bytes + threads * scratch_bytes
    if (needed := block_bytes + sum(type_.nbytes for type_ in program.outputs)) >= _TOO_MANY_BYTES:
        raise MemoryError(f"the program needs {needed} bytes")
    constants = [_place_constant(tables, constant) for constant in program.constants]
    first_base = {"argument": driver.FIRST_ARGUMENT, "output": driver.FIRST_ARGUMENT + len(program.arguments)}

    def address(pointer: Pointer) -> tuple[int, int]:
        if pointer.space == "constant":
            return driver.ABSOLUTE, constants[pointer.number] + pointer.offset
        return driver.ARENA if pointer.space == "arena" else first_base[pointer.space] + pointer.number, pointer.offset

    def step_row(position: int, step: Any) -> dict[str, int]:
        addresses = tables.words([word for pointer in step.pointers for word in address(pointer)])
        row = {"addresses": addresses, "address_count": len(step.pointers)}
        if isinstance(step, Copy):
            return row | {"action": driver.COPY, "size": step.size, "quick": step.size <= _QUICK_COPY_BYTES}
        if isinstance(step, Check):
            return row | {"action": driver.CHECK, "quick": True}
        if isinstance(step, Jump):
            row |= {"targets": tables.words([position + target for target in step.targets]), "quick": True}
            return row | {"action": driver.JUMP, "size": step.size, "last_target": len(step.targets) - 1}
        if not step.tasks:
            return {"action": driver.JUMP, "targets": tables.words([position + 1]), "quick": True}
        sharing = threads if step.parallel else 1
        rounds = math.ceil(step.tasks / sharing / max(1, program.seconds / _FIRST_SLICE_SECONDS))
        row |= {"action": driver.LAUNCH, "kernel": kernels[step.kernel], "size": step.tasks}
        return row | {"threads": sharing, "slice_tasks": max(rounds, 1) * sharing}

    loops = any(isinstance(step, Jump) and min(step.targets) <= 0 for step in program.launches)
    plan = {
        "steps": tables.records(driver.Step, (step_row(*numbered) for numbered in enumerate(program.launches))),
        "step_count": len(program.launches),
        "most_addresses": max((len(step.pointers) for step in program.launches), default=0),
        "arguments": tables.records(driver.Layout, (_layout(tables, *argument) for argument in program.arguments)),
        "argument_count": len(program.arguments),
        "outputs": tables.records(
            driver.Layout,
            (_layout(tables, type_, program.output_strides.get(k), True) for k, type_ in enumerate(program.outputs)),
        ),
        "output_count": len(program.outputs),
        "arena_bytes": arena_bytes,
        "scratch_bytes": scratch_bytes,
        "block_bytes": block_bytes,
        "long": loops or program.seconds > LONG_SECONDS,
    }
    return tables.records(driver.Plan, [plan])


def _layout(tables: Tables, type_: TensorType, strides: Sequence[int] | None, written: bool) -> dict[str, int]:
    dtype, in_bytes = type_.dtype, byte_strides(type_, strides)
    usual = np.dtype(dtype.str) if dtype.kind in "iu" else dtype
    twin = np.dtype({"l": "q", "L": "Q"}.get(usual.char, usual))
    lowest, highest = byte_span(type_, in_bytes)
    return {
        "descriptor": tables.hold(dtype),
        "type_number": usual.num,
        "other_type_number": twin.num,
        "rank": len(type_.shape),
        "shape": tables.words(type_.shape),
        "strides": tables.words(in_bytes),
        "lowest": lowest,
        "highest": highest,
        "written": written,
    }


def _place_constant(tables: Tables, constant: np.ndarray) -> int:
    data = np.ascontiguousarray(constant).reshape(-1).view(np.uint8)
    misalignment = data.ctypes.data % (ALIGNMENT if data.size <= _LARGEST_ALIGNED_CONSTANT else constant.itemsize)
    if misalignment:
        room = np.empty(data.size + ALIGNMENT, np.uint8)
        room = room[-room.ctypes.data % ALIGNMENT :][: data.size]
        room[:], data = data, room
    tables.hold(data)
    return data.ctypes.data
