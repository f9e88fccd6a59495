"""The entry function of an MLIR module, optimized."""

import os
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eqsat.compiled import Compiled, compile_program
from eqsat.errors import ProgramError, UnsupportedError
from eqsat.frontends.mlir import read_module
from eqsat.ir.layouts import element_strides, with_strides
from eqsat.ir.mlir_notes import parse_type
from eqsat.ir.nodes import Program
from eqsat.ir.types import kind
from eqsat.optimized import BoundedCache, Optimized
from eqsat.options import Options
from eqsat_codegen.native import guards

_ACCEPTED_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}  # of Python numbers, by the parameter's


class MlirFunction(Optimized):
    """One result is returned as an array, and any other number as a tuple."""

    def __init__(self, target: str | bytes | os.PathLike[str], options: Options) -> None:
        super().__init__(options)
        started = time.perf_counter()
        self._source = _source(target)
        self._module = read_module(*self._source, options.limits)
        self._name = self._module.entry
        self._parse_seconds = time.perf_counter() - started
        self._types = [parse_type(text) for text in self._module.signature(self._name).parameter_types]
        self._fixed: BoundedCache[tuple[int, ...]] = BoundedCache()  # by shapes: the arguments that set sizes
        self._static: Compiled | None = None  # made before any call, and fit for every call
        self._routed: Callable[..., Any] | None = None

    def _dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        """Every call that the latest specialisation's native guards do not admit."""
        if kwargs:
            raise ProgramError(f"@{self._name} takes positional arguments only, not {', '.join(kwargs)}")
        arrays = self._arrays(args)
        results = self._find(arrays).run(*arrays)
        return results[0] if len(results) == 1 else results

    __call__ = _dispatch

    def specialise(self, /, *args: Any, **kwargs: Any) -> None:
        _ = self._find(self._arrays(args)).run  # native code is made on first use

    def current(self) -> Compiled:
        """Before any call, the function as it stands, dynamic extents and unknown ops included."""
        if self.latest is None:
            started = time.perf_counter()
            try:
                program, can_run = self._module.specialised(self._name)[0], True
            except UnsupportedError:
                program, can_run = self._module.program(self._name), False
            self.latest = self._compile(program, started)
            self._static = self.latest if can_run else None
        return self.latest

    def _arrays(self, args: Sequence[Any]) -> list[np.ndarray]:
        arrays = []
        for number, (value, type_) in enumerate(zip(args, self._types + [None] * len(args))):
            try:
                array = np.asarray(value)
                if type(value) in (bool, int, float, complex, list, tuple) and type_ is not None:
                    fits = not array.size or kind(array.dtype) in _ACCEPTED_KINDS[kind(type_.dtype)]
                    array = np.asarray(value, type_.dtype) if fits else array
            except (OverflowError, TypeError, ValueError) as error:
                raise ProgramError(f"argument {number} of @{self._name}: {error}") from None
            if type(value).__name__ == "MaskedArray":
                raise ProgramError(f"argument {number} of @{self._name} is a masked array, and MLIR has no masks")
            arrays.append(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder()))
        return arrays

    def _find(self, arrays: list[np.ndarray]) -> Compiled:
        types = tuple((x.dtype, x.shape) for x in arrays)
        strides = tuple(map(element_strides, arrays))

        def key(fixed: tuple[int, ...]) -> Hashable:
            return types, strides, fixed, *(arrays[number].tobytes() for number in fixed)

        found = self.specialisations.get(key(self._fixed.get(types) or ()))
        if found is None:
            started = time.perf_counter()
            fixed: tuple[int, ...] = ()
            if self._static and not any(strides):
                self._module.check_arguments(self._name, arrays)
                compiled = self._static
            else:
                program, fixed = self._module.specialised(self._name, arrays)
                compiled = self._compile(with_strides(program, strides), started)
            entry = None if fixed else self._entry(compiled)
            found = self.specialisations.put(key(self._fixed.put(types, fixed)), (compiled, entry))
        self.latest, entry = found
        if entry is not self._routed:
            self._routed = entry
            self.route_calls_to(entry or self._dispatch)
        return found[0]

    def _compile(self, program: Program, started: float) -> Compiled:
        seconds = self._parse_seconds + time.perf_counter() - started
        compiled = compile_program(program, self.options)
        compiled.report.seconds["read"] = seconds
        return compiled

    def _entry(self, compiled: Compiled) -> Callable[..., Any] | None:
        outputs = tuple(guards.Output(number) for number in range(len(compiled.source.results)))
        positional = [guards.Array(number) for number in range(len(self._types))]
        return compiled.guarded(positional, (), outputs[0] if len(outputs) == 1 else outputs, self._dispatch)

    def __repr__(self) -> str:
        return f"<optimized @{self._name} of {self._source[1]}>"

    def __reduce__(self) -> Any:
        return MlirFunction, (self._source[0], self.options)


def _source(target: str | bytes | os.PathLike[str]) -> tuple[str | bytes, str]:
    """The module's text or bytecode, and the name that errors give it."""
    if isinstance(target, os.PathLike):
        try:
            return Path(target).read_bytes(), os.fspath(target)
        except OSError as error:
            raise ProgramError(f"cannot read {os.fspath(target)}: {error.strerror}") from None
    if isinstance(target, str) and target.endswith((".mlir", ".mlirbc")) and "\n" not in target:
        raise ProgramError(f"a string is read as MLIR text; for the file, pass pathlib.Path({target!r})")
    return target, "<string>"
