"""The thread pool.

A job's tasks are cut into chunks, and each thread is dealt the same run of them in every job, so that it finds its
part of an array in its own cache. A thread takes from the front of its own run, then from the back of the others'.
The job is over when its chunks are, so a thread that is slow to wake holds nobody up.
"""

import signal
import time

from eqsat_codegen.machine import MAX_THREADS
from eqsat_codegen.native.runtime.language import (
    WORD,
    C,
    Opaque,
    Record,
    Words,
    address,
    atomic_add,
    c_int,
    call,
    compare_and_swap,
    float_mode,
    pause,
    routine,
    set_float_mode,
    stack,
    static,
)

SPIN_NANOSECONDS = 100_000
YIELD_NANOSECONDS = 2_000_000
SPINS_BETWEEN_CLOCKS = 32
CHUNKS_A_THREAD = 16
CLOCK = time.CLOCK_MONOTONIC
SET_MASK = int(signal.SIG_SETMASK)

# A run is one word, so that a thread claims chunks and learns whether the job has room for it in one step.
END_SHIFT, THREADS_SHIFT, CHUNK_MASK = 20, 40, (1 << 20) - 1


class Job(Record):
    """It may be read only by a thread that holds a chunk, which keeps it from changing."""

    kernel: int
    pointers: int
    first_task: int
    tasks: int
    chunks: int
    scratch: int
    scratch_bytes: int
    float_mode: int


class Run(Record, atomic=True):
    chunks: int
    gap: Opaque


class Pool(Record, atomic=True):
    busy: int
    workers: int
    mutex: Opaque
    generation: int
    threads: int
    sleepers: int
    wake: Opaque
    unfinished: int


JOB = static("eqsat_job", Job)
RUNS = static("eqsat_runs", Run, MAX_THREADS)
POOL = static("eqsat_pool", Pool)


@routine
def reset_pool() -> None:
    """Start with no workers, as a forked child must."""
    C.memset(POOL, 0, Pool.record_bytes)
    C.memset(RUNS, 0, Run.record_bytes * MAX_THREADS)
    C.pthread_mutex_init(POOL.mutex, 0)
    C.pthread_cond_init(POOL.wake, 0)


@routine
def nanoseconds() -> int:
    now = Words(stack(2 * WORD))
    C.clock_gettime(CLOCK, now)
    return now[0] * 1_000_000_000 + now[1]


@routine
def share(kernel: int, pointers: int, first: int, end: int, scratch: int, scratch_bytes: int, threads: int) -> None:
    """Run tasks on several threads, or on this one alone while the pool serves another caller."""
    threads = min(threads, end - first)
    if threads < 2 or not compare_and_swap(address(POOL.busy), 0, 1):
        call(kernel, pointers, first, end, scratch)
        return
    if POOL.workers < threads - 1:
        start_workers(threads - 1)
    chunks = min(end - first, threads * CHUNKS_A_THREAD)
    JOB.kernel = kernel
    JOB.pointers = pointers
    JOB.first_task = first
    JOB.tasks = end - first
    JOB.chunks = chunks
    JOB.scratch = scratch
    JOB.scratch_bytes = scratch_bytes
    JOB.float_mode = float_mode()
    POOL.unfinished = chunks
    for k in range(threads):
        RUNS[k].chunks = threads << THREADS_SHIFT | (k + 1) * chunks // threads << END_SHIFT | k * chunks // threads
    POOL.threads = threads
    atomic_add(address(POOL.generation), 1)
    if POOL.sleepers:
        C.pthread_mutex_lock(POOL.mutex)
        C.pthread_mutex_unlock(POOL.mutex)
        C.pthread_cond_broadcast(POOL.wake)
    take_part(0)
    await_job()
    POOL.busy = 0


@routine
def start_workers(count: int) -> None:
    # Workers inherit a full signal mask, which leaves signals to Python's threads. If one cannot be started, the
    # others take its chunks.
    blocked = stack(128)
    before = stack(128)
    thread = Words(stack(WORD))
    C.sigfillset(blocked)
    C.pthread_sigmask(SET_MASK, blocked, before)
    for me in range(POOL.workers + 1, count + 1):
        if not c_int(C.pthread_create(thread, 0, serve, me)):
            C.pthread_detach(thread[0])
    POOL.workers = count
    C.pthread_sigmask(SET_MASK, before, 0)


@routine
def serve(me: int) -> None:
    while True:
        generation = POOL.generation
        take_part(me)
        await_next_job(generation)


@routine
def take_part(me: int) -> None:
    threads = POOL.threads
    finished = 0
    if me < threads:
        for k in range(threads):
            finished += drain(me, (me + k) % threads)
    if finished:
        atomic_add(address(POOL.unfinished), -finished)


@routine
def drain(me: int, owner: int) -> int:
    """Run what is left of one thread's chunks, half at a time, and count those that ran here."""
    finished = 0
    while True:
        run = RUNS[owner].chunks
        first = run & CHUNK_MASK
        end = run >> END_SHIFT & CHUNK_MASK
        if first == end or me >= run >> THREADS_SHIFT:
            return finished
        count = (end - first + 1) >> 1
        rest = run + count
        if owner != me:
            first = end - count
            rest = run - (count << END_SHIFT)
        if compare_and_swap(address(RUNS[owner].chunks), run, rest):
            if float_mode() != JOB.float_mode:
                set_float_mode(JOB.float_mode)
            first_task = JOB.first_task + first * JOB.tasks // JOB.chunks
            end_task = JOB.first_task + (first + count) * JOB.tasks // JOB.chunks
            call(JOB.kernel, JOB.pointers, first_task, end_task, JOB.scratch + me * JOB.scratch_bytes)
            finished += count


@routine
def await_job() -> None:
    began = 0
    while True:
        for _ in range(SPINS_BETWEEN_CLOCKS):
            if not POOL.unfinished:
                return
            pause()
        now = nanoseconds()
        if not began:
            began = now
        # A worker that is this late may be waiting for this very core.
        if now - began > YIELD_NANOSECONDS:
            C.usleep(50)
        elif now - began > SPIN_NANOSECONDS:
            C.sched_yield()


@routine
def await_next_job(generation: int) -> None:
    deadline = nanoseconds() + SPIN_NANOSECONDS
    while nanoseconds() < deadline:
        for _ in range(SPINS_BETWEEN_CLOCKS):
            if POOL.generation != generation:
                return
            pause()
    C.pthread_mutex_lock(POOL.mutex)
    atomic_add(address(POOL.sleepers), 1)
    while POOL.generation == generation:
        C.pthread_cond_wait(POOL.wake, POOL.mutex)
    atomic_add(address(POOL.sleepers), -1)
    C.pthread_mutex_unlock(POOL.mutex)
