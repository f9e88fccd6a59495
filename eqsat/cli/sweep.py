"""`eqsat sweep`: compile, check and time programs under each combination of rules, cost model and extractor."""

import argparse
from pathlib import Path
from typing import Any

from eqsat.cli.files import check_output, make_folder
from eqsat.cli.options import comma_separated
from eqsat.errors import ProgramError
from eqsat.experiments import plots
from eqsat.experiments.results import AXES, Row
from eqsat.experiments.sweep_file import AxisReader, read_sweep_file
from eqsat.experiments.sweeps import sweep

_AXES = {
    "programs": "suite, one of its programs, .mlir files, and .py files with a dict PROGRAMS (default: suite)",
    "rules": "rule sets, each of names and .py files joined by +, or none (default: default)",
    "costs": "cost models, by name or as FILE.py:NAME (default: roofline)",
    "extractors": "extractors, by name or as FILE.py:NAME (default: search)",
}
_PLOTS = {"predictions": plots.plot_predictions, "speedups": plots.plot_speedups, "growth": plots.plot_growth}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, help="a sweep file, in TOML; the options below override it")
    for name, summary in _AXES.items():
        parser.add_argument(f"--{name}", type=comma_separated, action="extend", metavar="A,B", help=summary)
    parser.add_argument("--fast-math", action="store_true", help="allow identities that hold only for real numbers")
    parser.add_argument("--seconds", type=float, metavar="S", help="of timing for each cell (default: 0.1)")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a .csv or .json file to write and resume")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="save three plots there")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def run(arguments: argparse.Namespace) -> int:
    """The status is 1 if any cell failed or gave a wrong answer."""
    keywords = _keywords(arguments)
    if arguments.plots:
        plots.require_matplotlib()
        make_folder(arguments.plots)
        for name in _PLOTS:
            check_output(arguments.plots / f"{name}.png")
    rows = sweep(**keywords, output=arguments.output, progress=not arguments.quiet)
    _print_table(rows)
    if arguments.plots:
        for name, plot in _PLOTS.items():
            plot(rows, arguments.plots / f"{name}.png")
    return int(any(row["status"] != "ok" for row in rows))


def _keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    keywords = read_sweep_file(arguments.file) if arguments.file else {}
    reader = AxisReader(Path())
    for name in _AXES:
        if (words := getattr(arguments, name)) is not None:
            try:
                keywords[name] = reader.axis(name, words or ([""] if name == "rules" else []))
            except ProgramError as error:
                raise ProgramError(f"--{name}: {error}") from error
    if arguments.fast_math:
        keywords["fast_math"] = True
    if arguments.seconds is not None:
        keywords["seconds"] = arguments.seconds
    return keywords


def _print_table(rows: list[Row]) -> None:
    lines = [[*AXES, "predicted", "time (us)", "kernels", "nodes", "compile (s)", "status"]]
    for row in rows:
        figures = [""] * 5
        if row["status"] != "failed":
            figures = [f"{row['predicted']:.3g}", f"{row['seconds'] * 1e6:.1f}", str(row["kernels"])]
            figures += [str(row["nodes"]), f"{row['compile_seconds'] or 0:.2f}"]
        status = f"{row['status']}: {row['error'].splitlines()[0]}" if row["error"] else row["status"]
        lines.append([*(row[axis] for axis in AXES), *figures, status])
    widths = [max(map(len, column)) for column in zip(*lines)]
    for *fields, status in lines:
        padded = (x.ljust(n) if k < len(AXES) else x.rjust(n) for k, (x, n) in enumerate(zip(fields, widths)))
        print(*padded, status, sep="  ")
