"""Runs a program's steps. A long program runs without the GIL, and stops now and then to let Python handle signals."""

from eqsat_codegen.native.runtime.cpython import Descriptor
from eqsat_codegen.native.runtime.language import WORD, Byte, C, Record, Words, c_int, call, routine, stack, static
from eqsat_codegen.native.runtime.memory import allocate, release
from eqsat_codegen.native.runtime.pool import nanoseconds, share

LAUNCH, COPY, JUMP, CHECK = range(4)
RAISED, FINISHED, ABANDONED = range(3)  # how a run ends

# The addresses that differ from call to call are its bases: these two, then the arguments, then the outputs.
ABSOLUTE, ARENA, FIRST_ARGUMENT = range(3)

SLICE_NANOSECONDS = 150_000_000  # a launch that takes longer runs in slices
POLL_NANOSECONDS = 100_000_000
QUICK_NANOSECONDS = 20_000  # reading the clock around a shorter launch would slow it
STEPS_BETWEEN_CLOCKS = 256


class Address(Record):
    base: int
    offset: int


class Step(Record):
    action: int
    addresses: Address
    address_count: int
    size: int  # the tasks of a launch, or the bytes of a copy or of a jump's selector
    kernel: int
    threads: int
    slice_tasks: int  # this and `quick` are estimates at first, and then follow what is measured
    quick: int
    targets: Words
    last_target: int


class Layout(Record):
    """What an argument must be, or what an output will be."""

    descriptor: Descriptor
    type_number: int
    other_type_number: int  # `long` and `long long` are one dtype with two numbers
    rank: int
    shape: Words
    strides: Words
    lowest: int  # the bytes that the elements span, counted from the first element
    highest: int
    written: int


class Plan(Record):
    steps: Step
    step_count: int
    most_addresses: int
    arguments: Layout
    argument_count: int
    outputs: Layout
    output_count: int
    arena_bytes: int
    scratch_bytes: int  # for each thread, after the arena
    block_bytes: int
    long: int


class Watch(Record):
    thread_state: int
    next_poll: int


class Flag(Record):
    value: Byte


class Process(Record):
    main_thread: int
    ndarray: int
    allocator: int


PROCESS = static("eqsat_process", Process)


@routine
def run_plan(plan: Plan, bases: Words) -> int:
    block = 0
    if plan.block_bytes:
        block = allocate(plan.block_bytes)
        if not block:
            C.PyErr_NoMemory()
            return RAISED
    bases[ABSOLUTE] = 0
    bases[ARENA] = block
    if plan.long:
        watch = Watch(stack(Watch.record_bytes))
        watch.next_poll = 0
        watch.thread_state = C.PyEval_SaveThread()
        outcome = run_steps(plan, bases, watch if C.pthread_self() == PROCESS.main_thread else Watch(0))
        C.PyEval_RestoreThread(watch.thread_state)
    else:
        outcome = run_steps(plan, bases, Watch(0))
    if block:
        release(block)
    return outcome


@routine
def run_steps(plan: Plan, bases: Words, watch: Watch) -> int:
    pointers = Words(stack(WORD * plan.most_addresses))
    scratch = bases[ARENA] + plan.arena_bytes
    position = 0
    unwatched = 0  # steps since the last look at the clock
    while position < plan.step_count:
        step = plan.steps[position]
        position += 1
        for k in range(step.address_count):
            pointers[k] = bases[step.addresses[k].base] + step.addresses[k].offset
        if step.action == COPY:
            C.memmove(pointers[0], pointers[1], step.size)
        elif step.action == JUMP:
            choice = 0
            if step.size:
                choice = Flag(pointers[0]).value if step.size == 1 else Words(pointers[0])[0]
            position = step.targets[step.last_target if choice < 0 else min(choice, step.last_target)]
        elif step.action == CHECK:
            if Words(pointers[0])[0]:
                return ABANDONED
        elif watch and not step.quick:
            if not launch_in_slices(plan, step, pointers, scratch, watch):
                return RAISED
        elif step.threads == 1:
            call(step.kernel, pointers, 0, step.size, scratch)
        else:
            share(step.kernel, pointers, 0, step.size, scratch, plan.scratch_bytes, step.threads)
        unwatched += 1 if step.quick or step.action == LAUNCH else STEPS_BETWEEN_CLOCKS
        if watch and unwatched >= STEPS_BETWEEN_CLOCKS:
            unwatched = 0
            if interrupted(watch, nanoseconds()):
                return RAISED
    return FINISHED


@routine
def launch_in_slices(plan: Plan, step: Step, pointers: Words, scratch: int, watch: Watch) -> int:
    first = 0
    while first < step.size:
        count = min(step.slice_tasks, step.size - first)
        began = nanoseconds()
        share(step.kernel, pointers, first, first + count, scratch, plan.scratch_bytes, step.threads)
        now = nanoseconds()
        first += count
        fitting = SLICE_NANOSECONDS // max((now - began) // count, 1)
        step.slice_tasks = max(fitting // step.threads, 1) * step.threads
        step.quick = count == step.size and now - began < QUICK_NANOSECONDS
        if interrupted(watch, now):
            return False
    return True


@routine
def interrupted(watch: Watch, now: int) -> int:
    """Whether a signal handler has raised."""
    if not watch.next_poll:
        watch.next_poll = now + POLL_NANOSECONDS
    if now < watch.next_poll:
        return False
    C.PyEval_RestoreThread(watch.thread_state)
    raised = c_int(C.PyErr_CheckSignals())
    watch.thread_state = C.PyEval_SaveThread()
    watch.next_poll = nanoseconds() + POLL_NANOSECONDS
    return raised
