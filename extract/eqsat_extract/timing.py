"""Times calls, one measurement at a time on the whole machine."""

import contextlib
import fcntl
import math
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eqsat.ir.nodes import Node
from eqsat.ir.types import kind

# Not under TMPDIR or the cache, which differ between the jobs and users that share a machine.
LOCK_FILE = "/tmp/eqsat-timing.lock"
_SHORTEST_BATCH = 20e-6  # seconds; reading the clock is then under 1% of what is timed
_DISTINCT_VALUES = 4093

_held = threading.local()


@contextlib.contextmanager
def machine_lock(exclusive: bool = True) -> Iterator[None]:
    """Timing holds it exclusively. Work that would disturb a timing, but not other such work, shares it."""
    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    outer = getattr(_held, "lock", None)
    if outer is not None and outer[0] != os.getpid():
        outer = None
    descriptor = outer[1] if outer else _open_lock()
    if outer and outer[2] == fcntl.LOCK_EX:
        mode = fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, mode)
        _held.lock = os.getpid(), descriptor, mode
        yield
    finally:
        _held.lock = outer
        fcntl.flock(descriptor, outer[2] if outer else fcntl.LOCK_UN)  # closing is not enough once a child has forked
        if not outer:
            os.close(descriptor)


def _open_lock() -> int:
    try:  # Linux refuses O_CREAT on another user's file in /tmp
        return os.open(LOCK_FILE, os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        descriptor = os.open(LOCK_FILE, os.O_RDONLY | os.O_NOFOLLOW | os.O_CREAT)
    with contextlib.suppress(PermissionError):
        os.fchmod(descriptor, 0o444)
    return descriptor


def time_calls(
    functions: Sequence[Callable[..., Any]], args: Sequence[Any], seconds: float, rounds: int
) -> list[float]:
    """For each function, the lowest median time of a call over some rounds, which together take about `seconds`.

    The functions take turns, so that a slow spell of the machine does not fall on one of them.
    """
    best = [math.inf] * len(functions)
    with machine_lock():
        for _ in range(rounds):
            best = [min(known, _median(function, args, seconds / rounds)) for known, function in zip(best, functions)]
    return best


def _median(function: Callable[..., Any], args: Sequence[Any], seconds: float) -> float:
    clock = time.perf_counter
    function(*args)  # it wakes the threads and fills the caches
    started = clock()
    function(*args)
    times = [clock() - started]
    batch = range(math.ceil(_SHORTEST_BATCH / max(times[0], 1e-7)))
    deadline = started + seconds
    while (started := clock()) < deadline:
        for _ in batch:
            function(*args)
        times.append((clock() - started) / len(batch))
    return statistics.median(times)


def argument_for(param: Node) -> np.ndarray:
    """An array of a parameter's type and strides. Its values are small and positive, so no op takes a slow path."""
    (dtype, shape), strides = param.type, param.attr.strides
    rng = np.random.default_rng(param.attr.number)
    values = rng.uniform(0.25, 1, _DISTINCT_VALUES) if kind(dtype) in "fc" else rng.integers(1, 100, _DISTINCT_VALUES)
    if strides is None or not param.type.size:
        return np.resize(values.astype(dtype), shape)
    reaches = [stride * (extent - 1) for stride, extent in zip(strides, shape)]
    memory = np.resize(values.astype(dtype), 1 + sum(map(abs, reaches)))
    first = -sum(reach for reach in reaches if reach < 0)
    return np.lib.stride_tricks.as_strided(memory[first:], shape, [stride * dtype.itemsize for stride in strides])
