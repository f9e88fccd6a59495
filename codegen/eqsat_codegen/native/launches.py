"""What the kernel generator hands to the runtime: kernels, and the order and the memory to run them in.

A kernel is `void kernel(ptr pointers, i64 first_task, i64 end_task, ptr scratch)`. It runs the tasks from `first_task`
up to `end_task`, at least one. In a parallel launch, any thread may run any of them, and the result does not depend on
which does. In any other they run in order.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from eqsat.ir.types import TensorType

KERNEL_PARAMS = ("ptr", "i64", "i64", "ptr")
ALIGNMENT = 64  # of the arena, of scratch, and of all but small outputs


class Pointer(NamedTuple):
    space: Literal["argument", "output", "constant", "arena"]
    number: int  # which argument, output or constant
    offset: int  # in bytes


class Launch(NamedTuple):
    kernel: str
    pointers: tuple[Pointer, ...]
    tasks: int
    parallel: bool  # worth sharing with the pool
    scratch_bytes: int  # private to each thread


class Argument(NamedTuple):
    type: TensorType
    strides: tuple[int, ...] | None  # in elements; None is dense and row-major
    written: bool


@dataclass(frozen=True)
class NativeProgram:
    kernels: dict[str, str]  # each kernel's symbol is a hash of its code, and each has an LLVM module of its own
    launches: tuple[Launch, ...]
    arguments: tuple[Argument, ...]
    outputs: tuple[TensorType, ...]  # fresh on each call, with no gaps
    constants: tuple[np.ndarray, ...]
    arena_bytes: int  # the intermediates of one call
    seconds: float  # the estimated time of one call
    output_strides: dict[int, tuple[int, ...]] = field(default_factory=dict)  # of the outputs that are not row-major
