"""The kernel generator: schedules a lowered program, and writes its kernels and the order to launch them in."""

import math

from eqsat.ir.nodes import Program
from eqsat_codegen.machine import Machine
from eqsat_codegen.native.kernels import group_kernel, sequential_kernel
from eqsat_codegen.native.launches import Argument, Launch, NativeProgram, Pointer
from eqsat_codegen.schedule.arena import pack
from eqsat_codegen.schedule.grouping import group_stages
from eqsat_codegen.schedule.memory import Buffer, Storage, place
from eqsat_codegen.schedule.tasks import describe


def generate(program: Program, machine: Machine) -> NativeProgram:
    """The program has static shapes, has been through `lowered`, and has no `call`, `loop` or `case`."""
    placement = place(program, machine)
    groups = group_stages(placement.stages, machine)
    kernels: dict[str, str] = {}
    launches: list[tuple[Launch, list[tuple[Buffer, int]]]] = []
    lives: dict[Storage, tuple[int, int, int]] = {}
    for number, group in enumerate(groups):
        stage = group.members[0].stage
        if stage.sequential:
            symbol, text, (tasks, in_order) = sequential_kernel(stage.sequential, machine)
            group.parallel &= not in_order
            buffers, scratch = [(buffer, 0) for buffer in stage.buffers], 0
        else:
            task, buffers, scratch = describe(group)
            (symbol, text), tasks = group_kernel(task, machine), math.prod(group.counts)
        kernels[symbol] = text
        launches.append((Launch(symbol, (), tasks, group.parallel and tasks > 1, scratch), buffers))
        for storage in (buffer.storage for buffer, _ in buffers if buffer.storage.space == "arena"):
            lives[storage] = (lives[storage][0] if storage in lives else number, number, storage.nbytes)
    offsets, arena_bytes = pack(lives)

    def pointer(buffer: Buffer, skipped: int) -> Pointer:
        offset = offsets.get(buffer.storage, 0) + (buffer.offset + skipped) * buffer.layout.type.dtype.itemsize
        return Pointer(buffer.storage.space, buffer.storage.number, offset)

    written = dict(program.writes)
    return NativeProgram(
        kernels,
        tuple(launch._replace(pointers=tuple(pointer(*place) for place in buffers)) for launch, buffers in launches),
        tuple(Argument(param.type, param.attr.strides, k in written) for k, param in enumerate(program.params)),
        tuple(result.type for result in program.results),
        tuple(placement.constants),
        arena_bytes,
        sum(group.seconds / (machine.threads if group.parallel else 1) for group in groups),
        placement.output_strides,
    )
