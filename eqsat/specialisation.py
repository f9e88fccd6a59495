"""One trace of a Python function, compiled, with what it takes to run it on a call's own values."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.compiled import Compiled, compile_program
from eqsat.frontends.python.calls import TracedCall
from eqsat.frontends.python.inputs import staged
from eqsat.frontends.python.reads import binder
from eqsat.native_entry import NotNativeError, call_guards, checker, input_guards, result_form
from eqsat.options import Options
from eqsat.report import Report
from eqsat_codegen.native import guards

_OVERLAP_EFFORT: Any = 10_000  # candidate solutions that np.shares_memory may try


class OverlapError(Exception):
    """An array that the program writes shares memory with another, so the program does not apply. Nothing has run."""


class Specialisation:
    """It keeps no argument alive."""

    def __init__(self, traced: TracedCall, options: Options, miss: Callable[..., Any]) -> None:
        self.compiled = compile_program(traced.program, options)
        self.bind = binder(traced.reads, traced.given, traced.distinct)
        self.handles_errors = traced.handles_errors
        self.entry: Callable[..., Any] | None = None  # takes the user's own call, and hands it to `miss` if it differs
        self._displayed = self.compiled if traced.displayed is traced.program else traced.displayed
        self._recipe = traced.recipe
        self._staged = [given.is_staged for given in traced.inputs]
        self._written = [number for number, _ in traced.program.writes]
        self._reports_views = traced.has_views and not self._written
        self._run_any = self.compiled.run
        self._run: Callable[..., Any] = self._run_carefully
        self._are_apart: Callable[..., bool] = _unknown
        if not any(self._staged):
            self._add_native_paths(traced, miss)

    def _add_native_paths(self, traced: TracedCall, miss: Callable[..., Any]) -> None:
        """Each hands what it does not admit to its twin in Python."""
        compiled, inputs = self.compiled, input_guards(traced)
        idle = checker(traced, compiled.machine)
        outputs = tuple(map(guards.Output, range(len(traced.program.results))))
        if run := compiled.guarded(inputs, (), outputs, self._run_carefully):
            self._run = run
        elif self._written:
            self._are_apart = idle.guarded(inputs, (), guards.Value(True), _unknown)
        else:
            self._run = self._run_any
        with contextlib.suppress(NotNativeError):
            args, kwargs, captured = call_guards(traced)
            form = result_form(traced.recipe, len(inputs))
            self.bind = idle.guarded([args, kwargs], captured, tuple(map(guards.Passed, range(len(inputs)))), self.bind)
            if not kwargs.entries and not traced.may_need_rerun:
                self.entry = compiled.guarded(args.items, captured, form, miss)

    @property
    def displayed(self) -> Compiled:
        if not isinstance(self._displayed, Compiled):
            self._displayed = compile_program(self._displayed, self.compiled.options)
        return self._displayed

    @property
    def report(self) -> Report:
        """Of the program that runs, unless views are missing from it. Beside writes, they would count as copies."""
        return (self.displayed if self._reports_views else self.compiled).report

    def run(self, given: tuple[Any, ...]) -> Any:
        return self._recipe(self._run(*given[: len(self._staged)]), given)

    def _run_carefully(self, *inputs: Any) -> tuple[np.ndarray, ...]:
        for number in () if self._are_apart(*inputs) else self._written:
            if any(k != number and _may_overlap(inputs[number], other) for k, other in enumerate(inputs)):
                raise OverlapError
        arrays = [staged(value) if is_staged else np.asarray(value) for value, is_staged in zip(inputs, self._staged)]
        outputs = self._run_any(*arrays)
        for number in self._written:
            if self._staged[number]:
                inputs[number][...] = arrays[number]
        return outputs


def _unknown(*inputs: Any) -> bool:
    return False


def _may_overlap(array: np.ndarray, other: Any) -> bool:
    try:
        return isinstance(other, np.ndarray) and np.shares_memory(array, other, max_work=_OVERLAP_EFFORT)
    except np.exceptions.TooHardError:
        return True
