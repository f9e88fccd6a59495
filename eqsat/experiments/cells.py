"""One cell of a sweep: compile a program one way, check its answer and time it."""

import contextlib
import dataclasses
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np

from eqsat.errors import EqsatError
from eqsat.experiments.candidate import Candidate
from eqsat.experiments.results import Row, new_row
from eqsat.experiments.space import saturate
from eqsat.interpreter import interpret
from eqsat.ir.types import NATIVE_DTYPES, kind
from eqsat_extract.timing import machine_lock
from eqsat_rules.authoring.rule_files import place_in_file


@dataclasses.dataclass(frozen=True)
class Cell:
    labels: Row
    program: Any  # (target, *examples), or a function of no arguments that gives that
    keywords: dict[str, Any]
    seconds: float

    def __reduce__(self) -> tuple[Any, ...]:
        """Through cloudpickle, so that a lambda reaches a worker process under any executor."""
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(vars(self)),)


def _unpickled(payload: bytes) -> Cell:
    return Cell(**pickle.loads(payload))


def failed(labels: Row, error: BaseException) -> Row:
    place = None if isinstance(error, EqsatError) else place_in_file(error)
    return new_row(labels, status="failed", error=f"{type(error).__name__}: {error}" + f" (at {place})" * bool(place))


def run_cell(cell: Cell) -> Row:
    try:
        return _run(cell)
    except Exception as error:
        return failed(cell.labels, error)


def _run(cell: Cell) -> Row:
    # `measured` takes the lock itself, and in a forked worker it does so from another process.
    with contextlib.nullcontext() if cell.keywords["cost"] == "measured" else machine_lock(exclusive=False):
        target, *examples = cell.program() if callable(cell.program) else cell.program
        candidate = saturate(target, *examples, **cell.keywords).extract()
        _ = candidate.function
    with machine_lock(exclusive=bool(candidate.subject.source.writes)):  # cells in other threads share the arrays
        difference = _check(candidate, target)
    report, details = candidate.report, candidate.extraction.details if candidate.extraction else {}
    return new_row(
        cell.labels,
        status="wrong" if difference else "ok",
        predicted=float(report.cost),
        seconds=candidate.measure(cell.seconds),
        kernels=report.kernels,
        nodes=len(candidate.subject.saturated.graph.nodes),
        compile_seconds=sum(report.seconds.values()),
        gap=details.get("gap"),
        stop_reason=report.stop_reason,
        growth=list(report.growth),
        error=difference,
    )


def _check(candidate: Candidate, target: Any) -> str | None:
    """How the candidate's results, and the arguments that it writes, differ from the original's."""
    subject = candidate.subject

    def outcome(function: Callable[..., Any]) -> dict[str, Any]:
        with subject.restoring(candidate.function) as written, np.errstate(all="ignore"):
            return _leaves({"result": function(*subject.examples), "written argument": written})

    def interpreted(*arrays: Any) -> Any:
        results = interpret(subject.source, *map(np.asarray, arrays, (p.dtype for p in subject.source.params)))
        return results[0] if len(results) == 1 else results

    got, want = outcome(candidate), outcome(getattr(candidate.function, "__wrapped__", interpreted))
    if got.keys() != want.keys():
        return f"it gives {', '.join(got)} instead of {', '.join(want)}"
    return next((f"{place} {fault}" for place in want if (fault := _difference(got[place], want[place]))), None)


def _leaves(named: dict[str, Any]) -> dict[str, Any]:
    leaves, pending = {}, list(named.items())
    while pending:
        place, value = pending.pop()
        if isinstance(value, Mapping | tuple | list):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            pending += [(f"{place}[{key!r}]", item) for key, item in items]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            pending += [(f"{place}.{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value)]
        elif not hasattr(value, "__array__") and getattr(value, "__dict__", None) and not callable(value):
            pending += [(f"{place}.{name}", item) for name, item in vars(value).items() if item is not value]
        else:
            leaves[place] = np.array(value)
    return leaves


def _difference(got: np.ndarray, want: np.ndarray) -> str | None:
    """Sums may be reordered, so floats must agree to half their digits, relative to the largest of them."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)} instead of {want.dtype}{list(want.shape)}"
    agrees = got == want
    if want.dtype in NATIVE_DTYPES and kind(want.dtype) in "fc":
        tolerance = float(ml_dtypes.finfo(want.dtype).eps) ** 0.5
        got, want = (array.astype(complex if kind(array.dtype) == "c" else float) for array in (got, want))
        scale = np.max(np.abs(want), where=np.isfinite(want), initial=0)
        agrees = np.isclose(got, want, 0, tolerance * scale, equal_nan=True)
    if np.all(agrees):
        return None
    index = tuple(np.argwhere(~np.asarray(agrees))[0].tolist())
    return f"is {got[index]} instead of {want[index]} at {list(index)}"
