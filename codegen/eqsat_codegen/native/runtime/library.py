"""Loads the runtime into this process, from the disk cache if it is there."""

import contextlib
import ctypes
import dataclasses
import functools
import os
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any

import llvmlite
import numpy as np

from eqsat.errors import EqsatError
from eqsat_codegen import store
from eqsat_codegen.machine import Machine, host_machine
from eqsat_codegen.native import jit
from eqsat_codegen.native.runtime import builtin, cpython, driver, memory, pool
from eqsat_codegen.native.runtime.translate import translate

_ALLOCATOR = (memory.array_malloc, memory.array_calloc, memory.array_realloc, memory.array_free)
_EXPORTS = (builtin.enter, pool.reset_pool, *_ALLOCATOR)
_METH_FASTCALL_KEYWORDS = 0x82
_SOURCE = store.source_stamp([os.path.dirname(store.__file__)])
_loading = threading.RLock()


@dataclasses.dataclass(frozen=True)
class Runtime:
    library: Any
    method: bytes  # the PyMethodDef of every builtin
    held: tuple[Any, ...]  # what the native side points at

    @property
    def shelf(self) -> memory.Shelf:
        return memory.Shelf(self.library["eqsat_shelf"])

    def new_builtin(self, owner: tuple[Any, ...]) -> Callable[..., Any]:
        return _new_function(self.method, owner, None)

    def start_afresh(self) -> None:
        """Forget the workers, and note which thread gets signals."""
        ctypes.PYFUNCTYPE(None)(self.library["reset_pool"])()
        driver.Process(self.library["eqsat_process"]).main_thread = threading.main_thread().ident or 0


_new_function = cpython.python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)


def runtime() -> Runtime:
    with _loading:
        return _load()


def load_runtime_if_cached() -> None:
    with contextlib.suppress(EqsatError):  # emitting MLIR needs no native code
        if store.read(_cache_key()):
            runtime()


def start_loading_runtime() -> None:
    """With an empty cache the runtime takes as long to compile as a program, so that goes on during saturation."""

    def load_quietly() -> None:
        with contextlib.suppress(Exception):  # whoever needs the runtime meets the error again
            runtime()

    if not _load.cache_info().currsize:
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=load_quietly, name="eqsat-compile").start()


def runtime_text(machine: Machine) -> str:
    return translate(_EXPORTS, machine)


def _cache_key() -> str:
    return f"runtime {host_machine().triple} {llvmlite.__version__} {sys.version} {_SOURCE}"


def _object_code() -> bytes:
    code = store.read(_cache_key())
    if code is None:
        machine = dataclasses.replace(host_machine(), cpu="", features="")
        code = jit.compile_object(runtime_text(machine), machine, seat=-1)
        store.write(_cache_key(), code)
    return code


@functools.cache
def _load() -> Runtime:
    cpython.check_layouts()
    exports = [*(routine.__name__ for routine in _EXPORTS), "eqsat_process", "eqsat_shelf"]
    library = jit.link([_object_code()], exports, cpython.numpy_functions())

    # A PyDataMem_Handler: a name, a version, a context and the four functions.
    handler = struct.pack("127sB5P", b"eqsat", 1, 0, *(library[routine.__name__] for routine in _ALLOCATOR))
    new_capsule = cpython.python_function("PyCapsule_New", ctypes.py_object, *[ctypes.c_char_p] * 3)
    capsule_name, method_name = b"mem_handler", ctypes.create_string_buffer(b"compiled")
    capsule = new_capsule(handler, capsule_name, None)
    method = struct.pack("PPiP", ctypes.addressof(method_name), library["enter"], _METH_FASTCALL_KEYWORDS, 0)

    loaded = Runtime(library, method, (handler, capsule, capsule_name, method_name))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(loaded))  # arrays and workers may outlive this module
    process = driver.Process(library["eqsat_process"])
    process.ndarray, process.allocator = id(np.ndarray), id(capsule)
    loaded.shelf.huge_pages = memory.ADVISE_HUGE and np._core.multiarray._get_madvise_hugepage()  # type: ignore[attr-defined]
    loaded.start_afresh()
    os.register_at_fork(after_in_child=loaded.start_afresh)
    return loaded


os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)
