"""`saturate`: the programs that are equal to a function, to extract from any number of times."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from eqsat import pipeline
from eqsat.api import optimize
from eqsat.egraph.forks import where_egglog_works
from eqsat.errors import ProgramError
from eqsat.experiments.candidate import Candidate, Subject, measure_together
from eqsat.experiments.sampling import sample_selections
from eqsat.ir.nodes import Program
from eqsat.options import Options
from eqsat.replacing import replacing
from eqsat.report import Report
from eqsat_extract import gym
from eqsat_extract.pricing import Pricing
from eqsat_extract.problem import Problem, Selection


class Space:
    """A saturated e-graph. Where `cost` or `extractor` is left out, it is the one that `saturate` was given."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._saturated = subject, subject.saturated

    @property
    def report(self) -> Report:
        """What saturation did."""
        return self._saturated.report

    def extract(self, cost: Any = None, extractor: Any = None) -> Candidate:
        """The program that an extractor chooses under a cost model."""
        options = self._options(cost, extractor)
        choice = self._saturated.extract(options.cost, options.extractor)
        assert choice.extraction
        return Candidate(self._subject, options, choice, choice.extraction.selection)

    def sample(self, count: int, seed: int = 0) -> list[Candidate]:
        """Up to `count` distinct programs, from unfused to over-fused. The first is the one that `extract` gives."""
        if not isinstance(count, int) or count < 0:
            raise ProgramError(f"the number of programs to sample must be a whole number, not {count!r}")
        pricing = self._subject.pricing()
        return [self._candidate(each, pricing, None) for each in sample_selections(self._saturated, count, seed)]

    def measure(self, candidates: Iterable[Candidate], seconds: float = 0.1) -> list[float]:
        """The seconds of one call of each candidate. They take turns, for about `seconds` each."""
        return measure_together(self._subject, list(candidates), seconds)

    def problem(self, cost: Any = None) -> Problem:
        """The priced graph, as an extractor sees it."""
        return self._subject.pricing(cost).problem()

    def export(self, path: str | os.PathLike[str] | None = None, cost: Any = None) -> dict[str, Any]:
        """The priced graph in extraction-gym's JSON format, which is also written to `path` if there is one."""
        document = gym.export_graph(self.problem(cost), self._label)
        if path is not None:
            with replacing(path) as stream:
                stream.write(json.dumps(document).encode())
        return document

    def load(self, choices: gym.Source, cost: Any = None) -> Candidate:
        """The program for an outside extractor's {class id: node id}, over the export with the same `cost`."""
        pricing = self._subject.pricing(cost)
        return self._candidate(gym.load_choices(pricing.problem(), choices), pricing, cost)

    def _options(self, cost: Any, extractor: Any) -> Options:
        given = {name: value for name, value in (("cost", cost), ("extractor", extractor)) if value is not None}
        return dataclasses.replace(self._saturated.options, **given)

    def _candidate(self, selection: Selection, pricing: Pricing, cost: Any) -> Candidate:
        return Candidate(
            self._subject, self._options(cost, None), self._saturated.choice(selection, pricing), selection
        )

    def _label(self, number: int) -> str:
        eclass, op, attr, _ = self._saturated.graph.nodes[number]
        name = f"{op} {attr}" if isinstance(attr, str) else op
        return f"{name} {self._saturated.graph.classes[eclass].type}"

    def __repr__(self) -> str:
        graph = self._saturated.graph
        return f"<e-graph of {graph.program.name}: {len(graph.classes)} classes, {len(graph.nodes)} nodes>"


class _Traced(BaseException):
    """Stops a front end once it has made its program. No handler of ordinary errors may take it."""

    def __init__(self, program: Program) -> None:
        self.program = program


def _stop(program: Program, options: Options) -> NoReturn:
    raise _Traced(program)


def saturate(target: Any, /, *examples: Any, **keywords: Any) -> Space:
    """Saturate what `optimize` takes, with its example arguments and keywords. It is always strict."""
    make: Callable[[], Any] = functools.partial(optimize, target, **keywords | {"strict": True})
    tracer = make()
    options = tracer.options
    tracer.options = dataclasses.replace(options, chooser=_stop)
    try:
        tracer.specialise(*examples) if examples or callable(target) else tracer.current()
    except _Traced as traced:
        program = traced.program
    else:
        raise ProgramError("this function is compiled already: give `saturate` what it was made from")
    source, saturated = where_egglog_works(_saturated, program, options)
    return Space(Subject(make, examples, source, saturated))


def _saturated(program: Program, options: Options) -> tuple[Program, pipeline.Saturated]:
    """The program comes back too, so that it and the graph still share their callees after being pickled."""
    return program, pipeline.saturate(program, options)
