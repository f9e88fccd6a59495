"""Compares cases in another process, so that a crash or a hang is one more failure."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from fuzz.cases import random_case
from fuzz.comparison import Outcome, compare

_CPU_SECONDS = 120  # for one case


class Worker:
    def __init__(self, prepare=None):
        """`prepare` runs first in each new process."""
        self._prepare, self._pool = prepare, None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None

    def compare(self, case):
        return self._run(_compare_in_time, case)

    def try_seed(self, seed, programs=1):
        return self._run(_try_seed, seed, programs)

    def _run(self, job, *args):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), self._prepare)
        try:
            return self._pool.submit(job, *args).result()
        except BrokenProcessPool:
            self.__exit__()
            return Outcome("crash or hang", "the process died")


def _try_seed(seed, programs):
    return _compare_in_time(random_case(seed, programs))


def _compare_in_time(case):
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)  # its signal ends the process, even inside a kernel
    try:
        return compare(case)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
