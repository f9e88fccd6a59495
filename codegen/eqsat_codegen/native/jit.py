"""Turns LLVM IR into object code, and loads object code into this process."""

import collections
import ctypes
import functools
import itertools
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from eqsat.errors import EqsatError
from eqsat_codegen.machine import Machine

MEMO_BYTES = 32 << 20

# Whoever holds a seat may use that seat's target machines. A fork waits for them all, so that the child finds none of
# LLVM's locks held by a thread that it does not have.
_SEATS = [threading.RLock() for _ in range(8)]
_library_numbers = itertools.count()
_memo: collections.OrderedDict[tuple[str, str, str], bytes] = collections.OrderedDict()
_memo_lock = threading.RLock()


def compile_object(ir_text: str, machine: Machine, seat: int = 0) -> bytes:
    """Object code for one module. The IR is already vectorised and scheduled, so hardly any pass runs on it."""
    try:
        with _SEATS[seat], llvm.create_context() as context, llvm.parse_assembly(ir_text, context) as module:
            target, layout = _target_machine(machine.triple, machine.cpu, machine.features, seat)
            module.triple, module.data_layout = machine.triple, layout
            module.verify()
            if "alwaysinline" in ir_text or " alloca " in ir_text:
                _inline_and_promote(module, target)
            return _emit(module, target)
    except RuntimeError as error:
        raise EqsatError(f"LLVM could not compile the generated code: {error}") from error


def compile_kernels(kernels: Mapping[str, str], machine: Machine) -> dict[str, bytes]:
    """Object code by symbol. Kernels that were not compiled lately are shared among threads."""
    with _memo_lock:
        found = {symbol: _memo.get((symbol, machine.cpu, machine.features), b"") for symbol in kernels}
    pending = sorted((symbol for symbol in kernels if not found[symbol]), key=lambda symbol: len(kernels[symbol]))
    failures: list[Exception] = []

    def work(seat: int) -> None:
        while not failures:
            try:
                symbol = pending.pop()
            except IndexError:
                return
            try:
                found[symbol] = compile_object(kernels[symbol], machine, seat)
            except Exception as error:
                failures.append(error)

    # The caller only waits, because Ctrl-C cannot reach a thread that is inside LLVM.
    seats = range(min(len(pending), machine.threads, len(_SEATS)))
    threads = [threading.Thread(target=work, args=(seat,), name="eqsat-compile") for seat in seats]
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
        return builder.link(_engine(), f"eqsat{next(_library_numbers)}")
    except RuntimeError as error:
        raise EqsatError(f"LLVM could not load the generated code: {error}") from error


def link_kernels(objects: Mapping[str, bytes]) -> Any:
    return link(objects.values(), objects) if objects else {}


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


@functools.cache
def _engine() -> Any:
    _initialize()
    engine = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # its code runs until the last array is freed
    return engine


def _before_fork() -> None:
    for lock in (*_SEATS, _memo_lock, ffi.lib._lock._lock):
        lock.acquire()


def _after_fork() -> None:
    for lock in (*_SEATS, _memo_lock, ffi.lib._lock._lock):
        lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
