"""Runs a case in every way that eqsat can, and compares each answer with NumPy's."""

import contextlib
import dataclasses
import functools
import re
import traceback
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np

import eqsat
from eqsat.frontends.python.foreign import is_plain
from eqsat.interpreter import interpret
from eqsat.ir import build
from eqsat.ir.nodes import topological
from eqsat.optimized import FORMS
from eqsat_codegen.machine import host_machine, named_machine, require_runnable
from fuzz.arrays import Fences
from fuzz.cases import Case, is_argument
from fuzz.fenced_launches import run_fenced
from fuzz.reference import Reference, difference, ir, namespace, region

# Where the tracer means to leave a function to NumPy. Any other refusal is a failure.
_DELIBERATE_REFUSAL = re.compile("ascontiguousarray|is not compiled|a view, which eqsat cannot make")


class Outcome(NamedTuple):
    status: str  # "agreed", "declined", "invalid", or the kind of failure
    detail: str = ""

    @property
    def failed(self):
        return self.status not in ("agreed", "declined", "invalid")


def check(text, **settings):
    outcome = compare(Case.parse(text, **settings))
    assert outcome.status == "agreed", f"{outcome.status}: {outcome.detail}"


def compare(case):
    try:
        reference = Reference(case.lines)
        expected = {name: reference.values[name] for name in (*case.results, *_parameters(case))}
    except Exception as error:
        return Outcome("invalid", repr(error))
    options = dict(case.settings)
    machine = _machine(*(options.pop(name, None) for name in ("cpu", "caches", "threads", "vector_bytes")))
    form, side = options.pop("form", None), options.pop("fence", "end")
    examples = [eval(line.partition(" = ")[2], namespace()) for line in case.lines if is_argument(line)]
    way = "compiling"
    try:
        with _compiling_for(machine), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            fast = eqsat.optimize(_function(case), strict=True, **options)
            fast.specialise(*examples)
            for way, run in _ways(fast, form).items():
                other_side = "start" if side == "end" else "end"
                with Fences(side if way == "native code" else other_side) as fences:
                    arguments = [fences.copy(x) for x in examples]
                    for (name, want), got in zip(expected.items(), (*run(fences, arguments), *arguments), strict=True):
                        if found := difference(got, want, reference.tolerances.get(name)):
                            return Outcome(f"wrong answer from {way}", f"{name}: {found}")
                    if not fences.are_intact():
                        return Outcome(f"write out of bounds from {way}")
    except Exception as error:
        if isinstance(error, eqsat.UnsupportedError) and _DELIBERATE_REFUSAL.search(str(error)):
            return Outcome("declined", str(error))
        return Outcome(f"{type(error).__name__} from {way}", "".join(traceback.format_exception(error, limit=-4)))
    return Outcome("agreed")


def _parameters(case):
    return [line.partition(" = ")[0] for line in case.lines if is_argument(line)]


def _function(case):
    body = [line for line in case.lines if not is_argument(line)] + [f"return [{', '.join(case.results)}]"]
    scope = namespace() | {"__name__": "generated"}
    exec("\n    ".join([f"def program({', '.join(_parameters(case))}):", *body]), scope)
    return scope["program"]


def _ways(fast, form):
    """By name, functions from fences and the arguments to the results. Those nearest to the source come first."""
    (specialisation,) = fast.specialisations.newest_first()
    compiled = specialisation.compiled

    def in_place_of_native_code(run):
        def call(fences, arguments):
            given = specialisation.bind(tuple(arguments), {})
            return specialisation._recipe(run(fences, given[: len(compiled.source.params)]), given)

        return call

    runs = {
        "the interpreter, as traced": lambda _, inputs: interpret(compiled.source, *inputs),
        "the interpreter, as optimized": lambda _, inputs: interpret(compiled.chosen, *inputs),
    }
    if compiled._staged.native:
        runs["fenced kernels"] = functools.partial(run_fenced, compiled._staged.native, compiled._library)
    has_calls = any(node.op == "call" for node in topological(compiled.chosen.roots[len(compiled.chosen.effects) :]))
    if form == "numpy" or (form and not has_calls):  # MLIR cannot call back into Python
        runs[f"the {form} form"] = lambda _, inputs: _run_form(compiled, form, inputs)
    ways = {name: in_place_of_native_code(run) for name, run in runs.items()}
    return ways | {"native code": lambda _, arguments: fast(*arguments)}


def _run_form(compiled, form, inputs):
    text, program = FORMS[form](compiled), compiled.chosen
    if form == "numpy":
        exec(text, scope := {})
        results = scope["main"](*inputs)
        return [np.array(x, order="C") for x in ((results,) if len(program.results) == 1 else results or ())]
    from mlir_oracles import read_back

    results = read_back(text, *inputs)
    for (number, _), value in zip(program.writes, results[len(program.results) :], strict=True):
        inputs[number][...] = value
    return results[: len(program.results)]


@functools.cache
def _machine(cpu, caches, threads, vector_bytes):
    """Tiny caches and cheap threads make small arrays take the schedules of large ones."""
    machine = host_machine()
    with contextlib.suppress(eqsat.UnsupportedError):
        require_runnable(named := named_machine(cpu or machine.cpu))
        machine = named
    if vector_bytes:  # LLVM splits vectors that are too wide for this computer
        machine = dataclasses.replace(machine, vector_bytes=vector_bytes, registers=32 if vector_bytes == 64 else 16)
    if caches:
        machine = dataclasses.replace(machine, cache_bytes=caches, wake_seconds=1e-9 if caches[0] < 4096 else 3e-8)
    return dataclasses.replace(machine, threads=threads or 1)


@contextlib.contextmanager
def _compiling_for(machine):
    with (
        mock.patch("eqsat.compiled.current_machine", lambda: machine),
        mock.patch("eqsat.pipeline.current_machine", lambda: machine),
        mock.patch("eqsat.compiled.CacheEntry", _NoCache),
        mock.patch("eqsat.frontends.python.capture.is_plain", _is_left_alone),
    ):
        yield


def _is_left_alone(value):
    """The tracer must hand the IR's constructors to the program as they are."""
    return any(value is helper for helper in (ir, region, build, build.pointwise)) or is_plain(value)


class _NoCache:
    def __init__(self, *key):
        self.load = self.save = self.forget_if_options_changed = lambda *_: None
