"""One program out of a saturated e-graph, to call, price and time."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eqsat import pipeline
from eqsat.cache import CacheEntry
from eqsat.compiled import compile_program
from eqsat.errors import ProgramError, unknown_name
from eqsat.experiments.sampling import running_digest
from eqsat.ir.nodes import Program
from eqsat.ir.structure import Structure
from eqsat.ir.types import is_static
from eqsat.optimized import FORMS, Optimized
from eqsat.options import Options
from eqsat_codegen.machine import current_machine
from eqsat_extract.features import CostKernel
from eqsat_extract.measured import kernel_seconds
from eqsat_extract.pricing import Pricing
from eqsat_extract.problem import Selection
from eqsat_extract.timing import argument_for, machine_lock, time_calls

_ROUNDS = 5


class Subject:
    """What the candidates of one e-graph share. `make` gives a fresh optimized function that has compiled nothing."""

    def __init__(
        self, make: Callable[[], Optimized], examples: tuple[Any, ...], source: Program, saturated: pipeline.Saturated
    ) -> None:
        self.make, self._examples, self.source, self.saturated = make, examples, source, saturated
        self.digest = Structure(source).digest
        self._named: dict[str, Pricing] = {}

    def pricing(self, cost: Any = None) -> Pricing:
        """Only a built-in model's prices are kept, because a user's may change as it is fitted."""
        cost = self.saturated.options.cost if cost is None else cost
        if not isinstance(cost, str):
            return self.saturated.pricing(cost)
        if cost not in self._named:
            self._named[cost] = self.saturated.pricing(cost)
        return self._named[cost]

    @functools.cached_property
    def examples(self) -> tuple[Any, ...]:
        """MLIR states its own types, and may come without any."""
        if self._examples or hasattr(self.make(), "__wrapped__"):
            return self._examples
        if not all(is_static(param.shape) for param in self.source.params):
            raise ProgramError("a program with dynamic shapes needs example arguments to be run")
        return tuple(map(argument_for, self.source.params))

    @contextlib.contextmanager
    def restoring(self, function: Optimized) -> Iterator[list[np.ndarray]]:
        """Gives the arrays that a call on the examples writes to, and puts their values back afterwards."""
        given = function.binder()(self.examples, {}) if self.source.writes else ()
        written = [given[number] for number, _ in self.source.writes]
        saved = [array.copy() for array in written]
        try:
            yield written
        finally:
            for array, before in zip(written, saved):
                array[...] = before


class Candidate:
    """It is called as the original is. Arguments of other types than the examples' are optimized afresh."""

    def __init__(self, subject: Subject, options: Options, choice: pipeline.Choice, selection: Selection) -> None:
        self.subject, self._options, self._choice, self._selection = subject, options, choice, selection
        self.report, self.extraction = choice.report, choice.extraction

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @functools.cached_property
    def function(self) -> Optimized:
        """The compiled function, whose calls pass through no Python code of this class."""
        function = self.subject.make()
        function.options = dataclasses.replace(self._options, chooser=self._choose)
        function.specialise(*self.subject.examples)
        return function

    def _choose(self, program: Program, options: Options) -> pipeline.Choice:
        subject = self.subject
        structure = Structure(program)
        if structure.digest != subject.digest:
            return pipeline.choose(program, self._options)
        if program is subject.source or all(node.op != "call" for node in structure.nodes):
            return self._choice
        # Equal digests say nothing of what the callees run, so the choice takes those of the new trace.
        old, new = (CacheEntry(each, options, current_machine()) for each in (subject.source, program))
        return dataclasses.replace(self._choice, program=new.unpack(old.pack(self._choice.program)))

    def emit(self, form: str) -> str:
        """The program as text, in any form that an optimized function's `emit` takes."""
        if not isinstance(form, str) or form not in FORMS:
            raise unknown_name("form", form, FORMS)
        options = dataclasses.replace(self._options, chooser=self._choose)
        return FORMS[form](compile_program(self.subject.source, options))

    @functools.cached_property
    def digest(self) -> str:
        """Equal for candidates that are the same program."""
        return running_digest(self._choice.program)

    @functools.cached_property
    def _live(self) -> Selection:
        return self.subject.pricing("size").problem().live(self._selection)

    @functools.cached_property
    def kernels(self) -> list[CostKernel]:
        """What a cost model is shown of each kernel. A loop or a branch counts as one."""
        pricing = self.subject.pricing("size")
        return [part for eclass in sorted(self._live) for part in pricing.kernels(self._live[eclass])]

    def predict(self, cost: Any = None) -> float:
        """The sum of the kernels' costs under any cost model. The default is the one that chose this program."""
        return sum(map(self._pricing(cost).kernel_cost, self._live.values()))

    def _pricing(self, cost: Any) -> Pricing:
        return self.subject.pricing(self._options.cost if cost is None else cost)

    def measure(self, seconds: float = 0.1) -> float:
        """The seconds of one call on the examples, from about `seconds` of calls."""
        return measure_together(self.subject, [self], seconds)[0]

    def kernel_rows(self, cost: Any = None) -> list[dict[str, Any]]:
        """A row of plain data for each kernel, with its `seconds` when run alone, or None if it cannot be."""
        model, machine = self._pricing(cost).model, current_machine()
        assert model.node
        return [
            {
                "ops": " ".join(node.op for node in kernel.nodes),
                "dtype": kernel.dtype.name,
                "shape": kernel.shape,
                "flops": kernel.flops,
                "bytes": kernel.bytes,
                **{
                    f"{access}_bytes": sum(node.bytes for node in kernel.nodes if node.access == access)
                    for access in ("contiguous", "broadcast", "strided", "gather")
                },
                "predicted": model.kernel(kernel) if model.kernel else sum(map(model.node, kernel.nodes)),
                "seconds": kernel_seconds(kernel, machine),
            }
            for kernel in self.kernels
        ]

    def __repr__(self) -> str:
        return f"<candidate for {self.subject.source.name}: {self.report.kernels} kernels, cost {self.report.cost:.4g}>"


def measure_together(subject: Subject, candidates: Sequence[Candidate], seconds: float) -> list[float]:
    if any(candidate.subject is not subject for candidate in candidates):
        raise ProgramError("candidates that are timed together must come from the same e-graph")
    functions = [candidate.function for candidate in candidates]
    if not functions:
        return []
    with machine_lock(), subject.restoring(functions[0]):
        return time_calls(functions, subject.examples, seconds, _ROUNDS)
