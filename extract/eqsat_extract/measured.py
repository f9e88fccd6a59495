"""`measured`: compiles a kernel alone and times it, once on each machine."""

import dataclasses
import functools
import os
import struct

import numpy as np

import eqsat_codegen
from eqsat.ir.nodes import CONTROL_OPS, Program
from eqsat.ir.structure import Structure
from eqsat.ir.types import NATIVE_DTYPES, TensorType, is_static
from eqsat_codegen import store
from eqsat_codegen.machine import Machine
from eqsat_codegen.native.entry import load
from eqsat_codegen.native.generate import generate
from eqsat_codegen.native.launches import ALIGNMENT
from eqsat_extract.features import CostKernel
from eqsat_extract.timing import argument_for, time_calls

_SECONDS, _ROUNDS = 0.006, 3
_MAX_REMEMBERED = 1 << 16
_GENERATOR = store.source_stamp([os.path.dirname(eqsat_codegen.__file__)])

_remembered: dict[tuple[str, Machine], float] = {}


def kernel_seconds(kernel: CostKernel, machine: Machine) -> float | None:
    """None for a call, loop or branch, whose time depends on its arguments, and for what native code cannot run."""
    program = _as_it_runs(kernel)
    types = [node.type for node in (*program.params, *program.roots, kernel.operation)]
    types += [TensorType(node.dtype, node.shape) for node in kernel.nodes]
    runs = all(is_static(shape) and dtype in NATIVE_DTYPES for dtype, shape in types)
    if kernel.operation.op in CONTROL_OPS or not runs:
        return None
    digest = Structure(program).digest
    if (seconds := _remembered.get((digest, machine))) is None:
        key = f"measured {digest} {machine} {_GENERATOR}"
        if saved := store.read(key):
            [seconds] = struct.unpack("d", saved)
        else:
            seconds = _time(program, machine)
            store.write(key, struct.pack("d", seconds))
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        _remembered[digest, machine] = seconds
    return seconds


def _as_it_runs(kernel: CostKernel) -> Program:
    """An update works in place. Where it needs a copy of its base, that is priced as a kernel of its own."""
    program, operation = kernel.program, kernel.operation
    if operation.op not in ("generic_update", "scatter"):
        return program
    base = operation.args[-1 if operation.op == "generic_update" else 0]
    if 0 in (base.attr.strides or ()):
        return program
    return dataclasses.replace(program, results=(), writes=((base.attr.number, operation),))


def _time(program: Program, machine: Machine) -> float:
    run = load(generate(program, machine), machine)
    [seconds] = time_calls([run], [_aligned(argument_for(param)) for param in program.params], _SECONDS, _ROUNDS)
    # A program pays for the call from Python once, however many kernels it has.
    return max(seconds - _call_seconds(machine), machine.launch_seconds)


def _aligned(array: np.ndarray) -> np.ndarray:
    """Like an intermediate, which starts on a cache line."""
    if not array.flags.c_contiguous:
        return array
    memory = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    aligned = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % ALIGNMENT)
    aligned[...] = array
    return aligned


@functools.cache
def _call_seconds(machine: Machine) -> float:
    return time_calls([load(generate(Program((), ()), machine), machine)], (), _SECONDS, _ROUNDS)[0]
