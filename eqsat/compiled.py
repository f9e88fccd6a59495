"""One program, optimized and ready to run."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from eqsat.cache import CacheEntry
from eqsat.collector import paused_collector
from eqsat.ir.nodes import Program
from eqsat.options import Options
from eqsat.report import Report
from eqsat_codegen.machine import Machine, current_machine, require_runnable
from eqsat_codegen.native import guards, jit, scripts
from eqsat_codegen.native.entry import Loaded, Run
from eqsat_codegen.native.runtime.library import load_runtime_if_cached, start_loading_runtime
from eqsat_codegen.native.stages import Staged, require_native_types, stage

Value = TypeVar("Value")

load_runtime_if_cached()  # like any other library, so that a program that is cached too starts at once


class _lazy(Generic[Value]):
    """A cached property without the lock that Python 3.11's has, which a fork could leave held."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.compute.__name__, self.compute(instance))


class _Saved(NamedTuple):
    chosen: bytes  # packed apart, because a call does not need it
    report: Report
    staged: Staged
    objects: dict[str, bytes]


def compile_program(program: Program, options: Options) -> "Compiled":
    """Choose a program, or find it in the disk cache. Native code is made when `run` or `guarded` is first used."""
    return Compiled(program, options, current_machine())


class Compiled:
    def __init__(self, source: Program, options: Options, machine: Machine) -> None:
        self.source, self.options, self.machine = source, options, machine
        started = time.perf_counter()
        self._entry = CacheEntry(source, options, machine)
        self._saved: _Saved | None = self._entry.load()
        looked = time.perf_counter() - started
        if self._saved:
            self.report = dataclasses.replace(self._saved.report, seconds={})
        else:
            start_loading_runtime()
            from eqsat.pipeline import choose

            choice = (options.chooser or choose)(source, options)
            self._entry.forget_if_options_changed()
            self.chosen, self.report = choice.program, choice.report
        self.report.seconds["cache"] = looked

    @property
    def is_from_disk(self) -> bool:
        return self._saved is not None

    @_lazy
    def chosen(self) -> Program:
        assert self._saved
        return self._entry.unpack(self._saved.chosen)

    def llvm(self) -> str:
        """The kernels, each a module of its own."""
        return "\n".join(f"; ModuleID = '{symbol}'\n{text}" for symbol, text in self._staged.kernels.items())

    @_lazy
    def run(self) -> Run:
        """Arrays of the parameters' types in, a tuple of fresh arrays out. Other strides than theirs cost a copy."""
        staged, library = self._staged, self._library
        with self._timing("load"):
            if staged.script is None:
                return self._loaded.unguarded()
            run = scripts.bind(staged.script, staged.arguments, library, self.machine)
            return run if staged.native is None else self._loaded.arrays_or(run)

    def guarded(
        self, positional: Sequence[guards.Guard], held: Sequence[guards.Held], result: guards.Form, miss: Any
    ) -> Callable[..., Any] | None:
        """A builtin that checks the guards and runs the program, or None if the program has calls that need Python.

        `miss` also gets a call that fails one of the program's own checks, before any argument is written.
        """
        if self._staged.native is None:
            return None
        _ = self._library  # which keeps its own times
        with self._timing("load"):
            return self._loaded.guarded(positional, held, result, miss)

    @_lazy
    def _staged(self) -> Staged:
        if self._saved:
            return self._saved.staged
        require_native_types(self.chosen)
        from eqsat.pipeline import lower_for_native
        from eqsat_codegen.native.generate import generate

        with self._timing("generate"), paused_collector():
            return stage(lower_for_native(self.chosen), self.machine, generate)

    @_lazy
    def _library(self) -> Any:
        require_runnable(self.machine)
        staged = self._staged
        if self._saved:
            objects = self._saved.objects
        else:
            with self._timing("llvm"):
                objects = jit.compile_kernels(staged.kernels, self.machine)
            with self._timing("cache"):
                self._entry.save(lambda pack: _Saved(pack(self.chosen), self.report, staged, objects))
        with self._timing("load"):
            return jit.link_kernels(objects)

    @_lazy
    def _loaded(self) -> Loaded:
        assert self._staged.native
        return Loaded(self._staged.native, self._library, self.machine)

    @contextlib.contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        started, seconds = time.perf_counter(), self.report.seconds
        yield
        seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - started
