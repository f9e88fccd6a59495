"""Contenders in processes of their own, which take turns, so that one's spinning threads cannot slow another."""

import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

ROUNDS = 5
WARM_UP = "warm_up"  # the name of a program that is never timed
_ROUND_SECONDS = 0.06
_SETTLE_SECONDS = 0.03  # for the threads of the last contender to fall asleep

_ready = None


class Ready(NamedTuple):
    """What a contender, a function of a program's name, returns."""

    call: Callable
    arguments: Sequence
    compile_seconds: float | None
    notes: dict | None = None  # for a script's own measures


def keep_caches_in(folder):
    os.environ.update(EQSAT_CACHE_DIR=f"{folder}/eqsat", TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor")


@contextlib.contextmanager
def empty_caches():
    """Compilers start cold here and in child processes, and leave the user's caches alone. Gives a scratch folder."""
    with tempfile.TemporaryDirectory(prefix="eqsat-bench-") as folder:
        keep_caches_in(folder)
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or its workers start up while another contender is timed
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR"):
            os.environ.pop(name, None)  # the first two would keep NumPy's BLAS from its best kernels
        yield folder


def new_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(function, *arguments):
    with new_process() as process:
        return process.submit(function, *arguments).result()


def timed(function, *arguments, **keywords):
    """The result of one call, and its seconds."""
    started = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - started


class Field(contextlib.AbstractContextManager):
    """Some contenders by label. Each new process first prepares `warm_up`, which pays for imports and set-up."""

    def __init__(self, contenders, settle_seconds=_SETTLE_SECONDS, warm_up=WARM_UP):
        self._contenders, self._settle_seconds, self._warm_up = contenders, settle_seconds, warm_up
        self._processes = {}
        self.failed = {}  # by label, why a contender dropped out of the latest program

    def __exit__(self, *_):
        for process in self._processes.values():
            process.shutdown()

    def race(self, name):
        """By label: the lowest of the rounds' median times, the compile time, or else why the contender failed."""
        compiled = self.prepare(name)
        run = self.take_turns(_median_time, ROUNDS)
        return {
            "run": {label: min(times) for label, times in run.items()},
            "compile": {label: compiled[label] for label in run},
            "failed": self.failed,
        }

    def prepare(self, name):
        """The contenders compile a program, one after the other. Gives their compile times by label."""
        compiled, self.failed = {}, {}
        for label, contender in self._contenders.items():
            with self._noting_failure(label):
                compiled[label] = self._process(label).submit(_prepare, contender, name).result()
        return compiled

    def take_turns(self, measure, rounds):
        """For each contender that lasts, the result in each round of `measure` on what it has prepared."""
        results = {label: [] for label in self._contenders}
        for _ in range(rounds):
            for label in [label for label in results if label not in self.failed]:
                time.sleep(self._settle_seconds)
                with self._noting_failure(label):
                    results[label].append(self._process(label).submit(_one_turn, measure).result())
        return {label: found for label, found in results.items() if label not in self.failed}

    def _process(self, label):
        if label not in self._processes:
            self._processes[label] = new_process()
            if self._warm_up:
                self._processes[label].submit(_prepare, self._contenders[label], self._warm_up).result()
        return self._processes[label]

    @contextlib.contextmanager
    def _noting_failure(self, label):
        try:
            yield
        except BrokenProcessPool:
            self.failed[label] = "its process crashed"
            self._processes.pop(label).shutdown()
        except Exception as error:
            self.failed[label] = " ".join(str(error).split())[:160]


def _prepare(contender, name):
    global _ready
    _ready = None
    try:
        _ready = contender(name)
    except Exception as error:  # which may not survive pickling
        raise RuntimeError(f"{type(error).__name__}: {error}") from None
    return _ready.compile_seconds


def _one_turn(measure):
    return measure(_ready)


def _median_time(ready):
    from eqsat_extract.timing import time_calls  # not at the top: without a warm-up, a compile time counts imports

    return time_calls([ready.call], ready.arguments, _ROUND_SECONDS, 1)[0]
