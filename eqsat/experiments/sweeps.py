"""`sweep`: programs x rule sets x cost models x extractors."""

import contextlib
import hashlib
import itertools
import os
import sys
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor, Future, as_completed
from pathlib import Path
from typing import Any

import numpy as np

from eqsat.api import optimize
from eqsat.errors import ProgramError, unknown_name
from eqsat.experiments.cells import Cell, failed, run_cell
from eqsat.experiments.results import AXES, Row, cell_of, read_results, write_results
from eqsat.fingerprint import fingerprint
from eqsat.limits import Limits
from eqsat_extract.suite import SUITE

Progress = Callable[[Row, int, int], None]

_LONGEST_ERROR = 2000


def sweep(
    programs: Any = "suite",
    *,
    rules: Any = "default",
    costs: Any = "roofline",
    extractors: Any = "search",
    fast_math: bool = False,
    limits: Limits | Mapping[str, float] | None = None,
    seconds: float = 0.1,
    output: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    progress: bool | Progress = True,
) -> list[Row]:
    """Compile, check and time every combination, and give a row for each.

    Each of the four axes is one value, a list of them, or a dict from labels to them.

    Args:
        programs: Each is `(target, *examples)`, a function of no arguments that gives that, the path of an MLIR file,
            the name of one program of the suite, or "suite".
        rules: Each is what `optimize` takes as `rules`.
        seconds: About how long to time each cell for.
        output: A .csv or .json file that gets each row as it is made. The finished cells in it are not run again.
        executor: Runs the cells. By default they run here, one by one.
        progress: Whether to print a line for each cell, or a function of the row, the cells done and all the cells.
    """
    check_seconds(seconds)
    cells = _cells(_programs(programs), rules, costs, extractors, {"fast_math": fast_math, "limits": limits}, seconds)
    known = {cell_of(row): row for row in read_results(output)} if output and os.path.exists(output) else {}
    pending = [cell for cell in cells if not _is_finished(cell, known.get(cell_of(cell.labels)))]
    if output is not None and pending:
        write_results(output, known.values())  # a file that cannot be written fails now, before any work
    show = _print_progress if progress is True else progress
    with contextlib.closing(_run(pending, executor)) as rows:
        for done, row in enumerate(rows, len(cells) - len(pending) + 1):
            known[cell_of(row)] = row | {"error": row["error"] and row["error"][:_LONGEST_ERROR]}
            if output is not None:
                write_results(output, known.values())
            if show:
                show(row, done, len(cells))
    return [known[cell_of(cell.labels)] for cell in cells]


def check_seconds(seconds: Any) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds < float("inf"):
        raise ProgramError(f"'seconds' must be a number that is not negative, not {seconds!r}")


def _is_finished(cell: Cell, row: Row | None) -> bool:
    return row is not None and row["status"] != "failed" and row["digest"] == cell.labels["digest"]


def _run(cells: list[Cell], executor: Executor | None) -> Generator[Row, None, None]:
    if executor is None:
        yield from map(run_cell, cells)
        return
    futures: dict[Future[Row], Cell] = {}
    try:
        for cell in cells:
            try:
                futures[executor.submit(run_cell, cell)] = cell
            except Exception as error:  # some executors pickle here
                yield failed(cell.labels, error)
        for future in as_completed(futures):
            try:
                row = future.result()
            except Exception as error:  # the cell did not pickle, or its worker died
                row = failed(futures[future].labels, error)
            yield row
    finally:
        for future in futures:
            if not future.done():
                future.cancel()


def _print_progress(row: Row, done: int, total: int) -> None:
    if row["status"] == "ok":
        outcome = f"{row['seconds'] * 1e6:.1f} us, {row['kernels']} kernel{'s' * (row['kernels'] != 1)}"
    else:
        outcome = f"{row['status']}: {row['error'].splitlines()[0]}"
    print(f"[{done}/{total}] {' / '.join(cell_of(row))}: {outcome}", file=sys.stderr, flush=True)


def _cells(
    programs: dict[str, Any], rules: Any, costs: Any, extractors: Any, shared: dict[str, Any], seconds: float
) -> list[Cell]:
    axes = [_labelled(name, axis) for name, axis in (("rules", rules), ("costs", costs), ("extractors", extractors))]
    settings = []
    for combination in itertools.product(*(axis.items() for axis in axes)):
        keywords = dict(zip(AXES[1:], (value for _, value in combination))) | shared
        options = optimize(len, **keywords).options  # it compiles nothing yet, but refuses a misspelt name
        settings.append(([label for label, _ in combination], keywords, fingerprint(options)))
    cells = []
    for name, program in programs.items():
        identity = _identity(program)
        for labels, keywords, setting in settings:
            digest = "d" + hashlib.sha256(f"{identity} {setting}".encode()).hexdigest()[:12]  # never read as a number
            cells.append(Cell(dict(zip(AXES, (name, *labels)), digest=digest), program, keywords, seconds))
    return cells


def _identity(program: Any) -> str | None:
    """It changes with the program's code and its arguments' types, where those can be seen."""
    if callable(program):
        return fingerprint(program)
    target, *examples = program
    if isinstance(target, os.PathLike) and os.path.isfile(target):
        target = Path(target).read_bytes()
    types = [(str(x.dtype), x.shape, x.strides) if isinstance(x, np.ndarray) else fingerprint(x) for x in examples]
    return f"{fingerprint(getattr(target, '__wrapped__', target))} {types}"


def _programs(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, list) else [given]
        given = [each for item in listed for each in (SUITE if isinstance(item, str) and item == "suite" else [item])]
    programs = {}
    for label, program in _labelled("programs", given).items():
        if isinstance(program, str):
            if program not in SUITE:
                raise unknown_name("program", program, ["suite", *SUITE])
            program = SUITE[program]
        elif isinstance(program, os.PathLike):
            program = (program,)
        if not callable(program) and not (isinstance(program, tuple | list) and program):
            raise ProgramError(f"the program {label!r} must be (target, *examples), not {type(program).__name__}")
        programs[label] = program
    return programs


def _labelled(axis: str, given: Any) -> dict[str, Any]:
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(given, Mapping):
        pairs = given.items()
    else:
        is_list = isinstance(given, list | tuple) and not hasattr(given, "_fields")
        values = given if is_list else [given]
        pairs = [(_label(x[0] if axis == "programs" and isinstance(x, tuple | list) and x else x), x) for x in values]
    labelled = {}
    for label, value in pairs:
        if not isinstance(label, str) or not label:
            raise ProgramError(f"a label of {axis!r} must be a string that is not empty, not {label!r}")
        if label in labelled:
            raise ProgramError(f"two of {axis!r} are labelled {label!r}: give a dict from labels to them")
        labelled[label] = value
    if not labelled:
        raise ProgramError(f"{axis!r} is empty, so there is nothing to sweep")
    return labelled


def _label(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "+".join(map(_label, value)) or "none"
    if isinstance(value, os.PathLike):
        return Path(value).name
    if isinstance(value, str):
        return value if value.isidentifier() or len(value) < 40 else "mlir"
    return str(getattr(value, "name", None) or getattr(value, "__name__", None) or type(value).__name__)
