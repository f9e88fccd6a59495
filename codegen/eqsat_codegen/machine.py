"""What the scheduler and the cost models know about the target."""

import dataclasses
import functools
import os
from dataclasses import dataclass, field

import llvmlite.binding as llvm

from eqsat.errors import ProgramError, UnsupportedError
from eqsat.ir.scalar_ops import SCALAR_OPS
from eqsat.ir.types import F64, DType
from eqsat_codegen import cpus, host, profile

MAX_THREADS = 256
# The op table's costs count on AVX-512's tables in registers and its instructions for exponents.
_WITHOUT_AVX512 = {
    "exp": 20, "exp2": 19, "log": 28, "log2": 30, "log10": 32, "log1p": 38, "logistic": 44, "tanh": 26, "erf": 46,
    "erfc": 85, "pow": 95, "cbrt": 85, "rsqrt": 15, "asinh": 64, "acosh": 58, "atanh": 55,
}  # fmt: skip
_FLOAT64_FACTOR = 1.4  # longer polynomials, and slower division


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
    measured_flops: dict[str, dict[str, float]] = field(default_factory=dict, hash=False)  # by dtype, then by op

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def has_masks(self) -> bool:
        """Whether a part of a vector moves as cheaply as the whole, and any lanes of two vectors mix in one step."""
        return self.vector_bytes == 64

    @property
    def chains(self) -> int:
        """How many vectors go side by side through a long formula, to keep the arithmetic units busy."""
        return 2 if self.vector_bytes == 64 else 4

    def op_flops(self, op: str, dtype: DType) -> float:
        """What a scalar op costs on one vector, in simple vector instructions."""
        if self.measured_flops and op in (measured := self.measured_flops.get(_dtype_name(dtype), {})):
            return measured[op]
        row = SCALAR_OPS[op]
        flops = row.flops if self.vector_bytes == 64 else _WITHOUT_AVX512.get(op, row.flops)
        is_longer = dtype == F64 and (not row.exact or op in ("div", "sqrt"))
        return flops * _FLOAT64_FACTOR if is_longer else flops


@functools.cache
def _dtype_name(dtype: DType) -> str:
    return dtype.name  # NumPy spends microseconds on this


def current_machine() -> Machine:
    """The target that the environment asks for, with its calibrated profile if there is one."""
    return _calibrated(*map(os.environ.get, ("EQSAT_TARGET_CPU", "EQSAT_NUM_THREADS", "EQSAT_PROFILE")))


def uncalibrated_machine() -> Machine:
    cpu = os.environ.get("EQSAT_TARGET_CPU", "").strip()
    machine = host_machine() if cpu in ("", "native", "host") else named_machine(cpu)
    return dataclasses.replace(machine, threads=_thread_count())


def forget_machine() -> None:
    """Look at the profile and at the CPUs that this process may use again."""
    _calibrated.cache_clear()


@functools.cache
def host_machine() -> Machine:
    """This computer, on one thread."""
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    if cpus.architecture(triple) not in ("x86_64", "aarch64"):
        raise UnsupportedError(f"native code needs an x86-64 or AArch64 processor, not {triple}")
    return _machine(triple, llvm.get_host_cpu_name(), features)


def named_machine(cpu: str) -> Machine:
    """A processor by its LLVM name, on one thread and with this computer's caches."""
    here = host_machine()
    if cpu == here.cpu:
        return here
    architecture, enabled = cpus.describe(cpu)
    if architecture != cpus.architecture(here.triple):
        return _machine(f"{architecture}-unknown-linux-gnu", cpu, dict.fromkeys(enabled, True))
    # All else is switched off, so that the list is the whole truth about what the code may use.
    return _machine(here.triple, cpu, dict.fromkeys(llvm.get_host_cpu_features(), False) | dict.fromkeys(enabled, True))


def require_runnable(machine: Machine) -> None:
    here = host_machine()
    if cpus.architecture(machine.triple) != cpus.architecture(here.triple):
        lacking = [cpus.architecture(machine.triple)]
    else:
        wanted = set(machine.features.split(",")) - set(here.features.split(","))
        lacking = sorted(feature[1:] for feature in wanted if feature.startswith("+"))
    if lacking:
        raise UnsupportedError(
            f"code for {machine.cpu} cannot run on this {here.cpu}, which lacks {', '.join(lacking)}; "
            "unset EQSAT_TARGET_CPU"
        )


def _machine(triple: str, cpu: str, features: dict[str, bool]) -> Machine:
    if cpus.architecture(triple) == "aarch64":
        vector_bytes, registers = 16, 32
    elif all(features.get(f"avx512{part}") for part in ("f", "bw", "dq", "vl")):
        vector_bytes, registers = 64, 32
    else:
        vector_bytes, registers = 32 if features.get("avx") else 16, 16
    # LLVM applies them in order, and switching one off switches off those that need it.
    listed = ",".join("-+"[on] + name for on, name in sorted((on, name) for name, on in features.items()))
    return Machine(triple, cpu, listed, vector_bytes, registers, 1, host.cache_sizes())


def _thread_count() -> int:
    text = os.environ.get("EQSAT_NUM_THREADS", "").strip()
    if not text:
        return min(host.usable_cpus(), MAX_THREADS)
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ProgramError(f"EQSAT_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {text!r}")
    return int(text)


@functools.lru_cache(maxsize=8)
def _calibrated(cpu: str | None, threads: str | None, chosen_profile: str | None) -> Machine:
    machine = uncalibrated_machine()
    path = profile.profile_path(machine.cpu)
    return dataclasses.replace(machine, **profile.read_profile(path)) if os.path.exists(path) else machine


os.register_at_fork(after_in_child=forget_machine)  # a worker process is often pinned to CPUs of its own
