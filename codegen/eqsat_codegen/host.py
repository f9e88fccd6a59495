"""What the operating system says of this computer's caches, and of the CPUs that this process may use."""

import functools
import math
import os
from pathlib import Path

_USUAL_CACHES = (32 << 10, 512 << 10, 8 << 20)
_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def usable_cpus(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Rounded down, because a process that overspends its quota is stopped for tens of milliseconds.
    return max(1, int(min(allowed, cpu_quota(root))))


def cpu_quota(root: Path) -> float:
    """The tightest quota, in CPUs, on this process's control group and the groups above it."""
    quota = math.inf
    for line in _text(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        names = [name for name in group.split("/") if name]
        for depth in range(len(names) + 1):
            directory = "/".join([f"{root}/sys/fs/cgroup", controllers, *names[:depth]])
            numbers = " ".join(_text(f"{directory}/{file}") for file in files).split()
            if len(numbers) == 2 and all(number.isdecimal() and int(number) for number in numbers):
                quota = min(quota, int(numbers[0]) / int(numbers[1]))
    return quota


@functools.cache
def cache_sizes(root: Path = Path("/")) -> tuple[int, int, int]:
    """The bytes of the L1 data cache, of L2 and of the last level."""
    sizes = {}
    for index in range(8):
        directory = f"{root}/sys/devices/system/cpu/cpu0/cache/index{index}"
        if not (kind := _text(f"{directory}/type")):
            break
        level, size = _text(f"{directory}/level"), _text(f"{directory}/size")
        if kind != "Instruction" and level.isdecimal() and size[:-1].isdecimal() and size[-1] in _UNITS:
            sizes[int(level)] = int(size[:-1]) * _UNITS[size[-1]]
    first, second = sizes.get(1) or _USUAL_CACHES[0], sizes.get(2) or _USUAL_CACHES[1]
    return first, second, max(second, sizes.get(3, 0) if sizes else _USUAL_CACHES[2])


def _text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
