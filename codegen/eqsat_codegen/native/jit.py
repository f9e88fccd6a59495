"""Turns LLVM IR into object code, and loads object code into this process."""

import collections
import ctypes
import functools
import heapq
import itertools
import math
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from eqsat.errors import EqsatError
from eqsat_codegen.machine import Machine

MEMO_BYTES = 32 << 20
_BATCH_CHARACTERS = 60_000
_LIBRARIES_AN_ENGINE = 128

# Whoever holds a seat may use that seat's target machines. A fork waits for them all, so that the child finds none of
# LLVM's locks held by a thread that it does not have.
_SEATS = [threading.RLock() for _ in range(8)]
_library_numbers = itertools.count()
_memo: collections.OrderedDict[tuple[str, str, str], bytes] = collections.OrderedDict()
_memo_lock = threading.RLock()


def compile_object(ir_text: str, machine: Machine, seat: int = 0) -> bytes:
    """Object code for one module. The IR is already vectorised and scheduled, so hardly any pass runs on it."""
    return _compile_together([ir_text], (), machine, seat)


def compile_kernels(kernels: Mapping[str, str], machine: Machine) -> dict[str, bytes]:
    """Object code by symbol; one object may hold several. Those not compiled lately are shared among threads."""
    with _memo_lock:
        found = {symbol: _memo.get((symbol, machine.cpu, machine.features), b"") for symbol in kernels}
    seats = min(machine.threads, len(_SEATS))
    pending = _batches({symbol: len(text) for symbol, text in kernels.items() if not found[symbol]}, seats)
    failures: list[Exception] = []

    def work(seat: int) -> None:
        while not failures:
            try:
                batch = pending.pop()
            except IndexError:
                return
            try:
                code = _compile_together([kernels[symbol] for symbol in batch], batch, machine, seat)
                found.update(dict.fromkeys(batch, code))
            except Exception as error:
                failures.append(error)

    # The caller only waits, because Ctrl-C cannot reach a thread that is inside LLVM.
    threads = [threading.Thread(target=work, args=(k,), name="eqsat-compile") for k in range(min(len(pending), seats))]
    try:
        for seat, thread in enumerate(threads):
            try:
                thread.start()
            except RuntimeError:  # the process may start no more threads
                work(seat)
        for thread in threads:
            if thread.ident is not None:
                thread.join()
    finally:
        pending.clear()
    if failures:
        raise failures[0]
    _remember(found, machine)
    return found


def link(objects: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int] | None = None) -> Any:
    """Load object code. The result maps each export to its address, and unloads the code when it is collected."""
    builder = llvm.JITLibraryBuilder().add_current_process()
    for code in objects:
        builder.add_object_img(code)
    for symbol in exports:
        builder.export_symbol(symbol)
    for symbol, address in (imports or {}).items():
        builder.import_symbol(symbol, address)
    try:
        number = next(_library_numbers)
        return builder.link(_engine(number // _LIBRARIES_AN_ENGINE), f"eqsat{number}")
    except RuntimeError as error:
        raise EqsatError(f"LLVM could not load the generated code: {error}") from error


def link_kernels(objects: Mapping[str, bytes]) -> Any:
    return link(dict.fromkeys(objects.values()), objects) if objects else {}


def _batches(sizes: Mapping[str, int], threads: int) -> list[list[str]]:
    """Groups of about one size, the largest last. Setting LLVM up for a module takes as long as a small kernel."""
    count = threads * math.ceil(sum(sizes.values()) / _BATCH_CHARACTERS / threads)
    batches: list[tuple[int, list[str]]] = [(0, [])] * count
    for symbol in sorted(sizes, key=sizes.__getitem__, reverse=True):
        size, members = batches[0]
        heapq.heapreplace(batches, (size + sizes[symbol], [*members, symbol]))
    return [members for _, members in sorted(batches) if members]


def _compile_together(texts: Sequence[str], kernels: Sequence[str], machine: Machine, seat: int) -> bytes:
    try:
        with _SEATS[seat], llvm.create_context() as context, llvm.parse_assembly(texts[0], context) as module:
            for text in texts[1:]:
                with llvm.parse_assembly(text, context) as other:
                    module.link_in(other)
            for symbol in kernels:  # a later program may need two objects that both have it
                module.get_function(symbol).linkage = "weak_odr"
            target, layout = _target_machine(machine.triple, machine.cpu, machine.features, seat)
            module.triple, module.data_layout = machine.triple, layout
            module.verify()
            if any("alwaysinline" in text or " alloca " in text for text in texts):
                _inline_and_promote(module, target)
            return _emit(module, target)
    except RuntimeError as error:
        raise EqsatError(f"LLVM could not compile the generated code: {error}") from error


def _remember(objects: Mapping[str, bytes], machine: Machine) -> None:
    with _memo_lock:
        for symbol, code in objects.items():
            key = symbol, machine.cpu, machine.features
            _memo[key] = code
            _memo.move_to_end(key)
        excess = sum(map(len, _memo.values())) - MEMO_BYTES
        while excess > 0:
            excess -= len(_memo.popitem(last=False)[1])


@functools.cache
def _target_machine(triple: str, cpu: str, features: str, seat: int) -> tuple[Any, str]:
    if triple == llvm.get_process_triple():
        _initialize()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # The small code model addresses constants relative to the instruction, which spares a register for each.
    target = llvm.Target.from_triple(triple).create_target_machine(cpu, features, 2, "pic", "small")
    return target, str(target.target_data)


def _inline_and_promote(module: Any, target: Any) -> None:
    with (
        llvm.create_pipeline_tuning_options(0) as tuning,
        llvm.create_pass_builder(target, tuning) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.run(module, builder)


def _emit(module: Any, target: Any) -> bytes:
    # llvmlite takes one lock around every call. This call touches only its own context and target machine, which is
    # what LLVM asks of threads, so it goes around the lock.
    with ffi.OutputString() as message:
        buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(target, module, 1, message)
        if not buffer:
            raise RuntimeError(str(message))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def _initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


@functools.lru_cache(maxsize=1)
def _engine(generation: int) -> Any:
    """An engine keeps a few kilobytes for each library that it ever had. An old one goes with its last library."""
    _initialize()
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def _before_fork() -> None:
    for lock in (*_SEATS, _memo_lock, ffi.lib._lock._lock):
        lock.acquire()


def _after_fork() -> None:
    for lock in (*_SEATS, _memo_lock, ffi.lib._lock._lock):
        lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
