"""What the scheduler and the cost models know about the target."""

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str  # LLVM's feature string, complete enough for `has`
    vector_bytes: int
    registers: int  # vector registers
    threads: int
    cache_bytes: tuple[int, int, int]  # L1 data and L2 for one core, then the last level
    bandwidth: tuple[float, float, float, float] = (250e9, 130e9, 70e9, 25e9)  # bytes a second for one core, to memory
    vector_rate: float = 8e9  # simple vector instructions, such as FMAs, a second for one core
    launch_seconds: float = 1e-8  # to start a kernel on the calling thread
    wake_seconds: float = 2e-6  # to share a kernel with the pool

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"


@functools.cache
def current_machine() -> Machine:
    features = llvm.get_host_cpu_features()
    wide = bool(features.get("avx512f"))
    threads = int(os.environ.get("EQSAT_NUM_THREADS", len(os.sched_getaffinity(0))))
    caches = (48 << 10, 1 << 20, 32 << 20)
    identity = llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten()
    return Machine(*identity, 64 if wide else 32, 32 if wide else 16, threads, caches)
