import concurrent.futures
import ctypes
import ctypes.util
import dataclasses
import os
import platform
import signal
import threading
import time

import numpy as np
import pytest

from eqsat_codegen.machine import current_machine
from eqsat_codegen.native.entry import load
from eqsat_codegen.native.tables import Jump
from written_kernels import binary_program, sleeping_program

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def on_threads(program, threads):
    return load(program, dataclasses.replace(current_machine(), threads=threads))


def threads_used(run):
    return len(set(run()[0].view(np.int64)))


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("tasks", [1, 2, 3, 33, 100_003])
@pytest.mark.parametrize("seconds", [0.0, 5.0])
def test_each_task_runs_exactly_once(tasks, threads, seconds):
    run = on_threads(binary_program(tasks, parallel=True, in_place=True, seconds=seconds), threads)
    x, y = np.zeros(tasks), np.arange(float(tasks))
    for _ in range(20):
        run(x, y)
    np.testing.assert_array_equal(x, 20 * y)


def test_a_job_uses_no_more_threads_than_its_machine_has():
    assert threads_used(on_threads(sleeping_program(64, 3000, 0.001), 4)) > 1
    assert threads_used(on_threads(sleeping_program(64, 500, 0.001), 2)) <= 2


def test_concurrent_callers():
    runs = [on_threads(binary_program(20_000, parallel=True, seconds=1e-3), threads) for threads in (2, 4)]

    def caller(k):
        x = np.arange(20_000.0) + k
        return all((runs[turn % 2](x, x)[0] == 2 * x).all() for turn in range(100))

    with concurrent.futures.ThreadPoolExecutor(4) as executor:
        assert all(executor.map(caller, range(4)))


def test_idle_workers_go_to_sleep():
    if not os.path.isdir("/proc/self/task"):
        pytest.skip("needs Linux")
    on_threads(sleeping_program(8, 1, 0.0), 3)()

    def running():
        tasks = [task for task in os.listdir("/proc/self/task") if int(task) != threading.get_native_id()]
        return [task for task in tasks if open(f"/proc/self/task/{task}/stat").read().rpartition(") ")[2][0] == "R"]

    assert any(time.sleep(0.02) or not running() for _ in range(250))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the number of the mode is that of x86-64")
def test_workers_round_as_the_caller_does():
    libm, size = ctypes.CDLL(ctypes.util.find_library("m")), 2_000_000
    run, one, tiny = on_threads(binary_program(size, parallel=True), 3), np.ones(size), np.full(size, 1e-30)
    run(one, tiny)
    libm.fesetround(0x800)
    try:
        (upward,) = run(one, tiny)
    finally:
        libm.fesetround(0)
    assert (upward > 1).all() and (run(one, tiny)[0] == 1).all()


ENDLESS = {
    "one launch": lambda: sleeping_program(10**6, 10_000, 1000.0),
    "a loop": lambda: dataclasses.replace(sleeping_program(1, 1, 0.0), launches=(Jump((), 0, (0,)),)),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_run_that_has_released_the_gil(name):
    run = on_threads(ENDLESS[name](), 2)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            run()
    finally:
        signal.signal(signal.SIGINT, before)
    assert (on_threads(binary_program(99, parallel=True), 2)(np.ones(99), np.ones(99))[0] == 2).all()


def test_a_child_forked_during_a_call_has_a_pool_and_compiles():
    run = on_threads(sleeping_program(64, 3000, 0.001), 2)
    caller = threading.Thread(target=run)
    caller.start()
    time.sleep(0.01)
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            quotient = on_threads(binary_program(9, "fdiv", parallel=True), 2)(np.ones(9), np.full(9, 4.0))[0]
            os._exit(0 if threads_used(run) == 2 and (quotient == 0.25).all() else 1)
        finally:
            os._exit(2)
    caller.join()
    assert os.waitpid(child, 0)[1] == 0
