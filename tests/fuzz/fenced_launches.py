"""Runs a native program's steps from Python, with every buffer against a guard page and full of junk."""

import ctypes

import numpy as np

from eqsat_codegen.native.launches import ALIGNMENT, Launch
from eqsat_codegen.native.tables import Check, Copy, byte_strides

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)


def run_fenced(program, library, fences, arguments):
    """The outputs. A launch's later tasks run first, as they may on another thread."""
    outputs = [
        fences.empty(*type_, byte_strides(type_, program.output_strides.get(k)), ALIGNMENT)
        for k, type_ in enumerate(program.outputs)
    ]
    spaces = {
        "argument": arguments,
        "output": outputs,
        "constant": [fences.copy(np.ascontiguousarray(constant)) for constant in program.constants],
        "arena": [fences.block(program.arena_bytes, ALIGNMENT)],
    }
    position = 0
    while position < len(program.launches):
        step, advance = program.launches[position], 1
        addresses = [spaces[space][k * (space != "arena")].ctypes.data + offset for space, k, offset in step.pointers]
        if isinstance(step, Launch):
            pointers, kernel = np.array(addresses, np.uint64), _KERNEL(library[step.kernel])
            middle = step.tasks // 2 * step.parallel
            for first, end in ((middle, step.tasks), (0, middle)):
                if first < end:
                    kernel(pointers.ctypes.data, first, end, fences.block(step.scratch_bytes, ALIGNMENT).ctypes.data)
        elif isinstance(step, Copy):
            ctypes.memmove(*addresses, step.size)
        elif isinstance(step, Check):
            if ctypes.c_int64.from_address(addresses[0]).value:
                raise IndexError("a run-time check failed")
        else:
            choice = int.from_bytes(ctypes.string_at(addresses[0], step.size), "little") if step.size else 0
            advance = step.targets[min(choice, len(step.targets) - 1)]
        position += advance
    return tuple(outputs)
