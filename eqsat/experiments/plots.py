"""Plots of a sweep's rows. Each function gives a Matplotlib figure, and saves it if it is given a path."""

import functools
import math
import os
import statistics
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from eqsat.errors import ProgramError, missing_extra, unknown_name
from eqsat.experiments.ranks import rank_correlation
from eqsat.experiments.results import AXES, Row, read_results
from eqsat.replacing import replacing

Rows = Iterable[Row] | str | os.PathLike[str]  # or the file that a sweep wrote
Target = str | os.PathLike[str] | None

_MARKERS = "os^Dv<>P"
_PANELS_ACROSS = 3


def require_matplotlib() -> Any:
    try:
        import matplotlib.figure
    except ImportError:
        raise missing_extra("plotting", "plot") from None
    return matplotlib


def _with_plain_text(plot: Callable[..., Any]) -> Callable[..., Any]:
    """A label with dollar signs is not mathematics."""

    @functools.wraps(plot)
    def plain(*args: Any, **kwargs: Any) -> Any:
        with require_matplotlib().rc_context({"text.parse_math": False, "text.usetex": False}):
            return plot(*args, **kwargs)

    return plain


@_with_plain_text
def plot_predictions(rows: Rows, path: Target = None) -> Any:
    """Predicted cost against measured time, with a panel for each cost model.

    A row needs "predicted" and "seconds", and may have "program" and "cost".
    """
    timed = _timed(rows)
    panels, programs = _grouped(timed, "cost"), list(_grouped(timed, "program"))
    across = min(len(panels), _PANELS_ACROSS if len(panels) != 4 else 2)
    down = math.ceil(len(panels) / across)
    figure, dots = _figure(4.4 * across + 2.2, max(4.0 * down, 0.22 * len(programs))), {}
    for number, (cost, members) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, across, number)
        groups = _grouped(members, "program")
        for program, group in groups.items():
            style = _style(programs.index(program))
            dots[program] = axes.scatter(*_pairs(group), s=28, alpha=0.75, linewidths=0, **style)
        title = f"{cost}\nSpearman {_shown(rank_correlation(*_pairs(members)))}".strip()
        within = [rank_correlation(*_pairs(group)) for group in groups.values() if len(group) > 2]
        if len(groups) > 1 and (within := [each for each in within if not math.isnan(each)]):
            title += f"; median within a program {statistics.median(within):.2f}"
        axes.set_title(title, fontsize=10)
        axes.set(xlabel="predicted cost", ylabel="measured time")
        _logarithmic(axes, "y", unit="s")
        if all(row["predicted"] > 0 for row in members):
            _logarithmic(axes, "x", unit="")
    if any(programs):
        figure.legend(dots.values(), dots.keys(), loc="outside right upper", frameon=False, fontsize=9)
    return _saved(figure, path)


@_with_plain_text
def plot_speedups(rows: Rows, path: Target = None, baseline: str | None = None) -> Any:
    """Each configuration's speed-up over `baseline`, which is the first by default: a dot a program, and their mean."""
    timed = _timed(rows)
    varied = [axis for axis in AXES[1:] if len(_grouped(timed, axis)) > 1] or list(AXES[1:])
    groups = _grouped(timed, *varied)
    baseline = next(iter(groups)) if baseline is None else baseline
    if baseline not in groups:
        raise unknown_name("configuration", baseline, groups)
    reference = {row.get("program", ""): row["seconds"] for row in groups[baseline]}
    figure, dots = _figure(9, max(1.4 + 0.4 * len(groups), 0.6 + 0.22 * len(reference))), {}
    axes, programs, labels = figure.add_subplot(), list(reference), []
    for position, (name, group) in enumerate(groups.items()):
        times = {row.get("program", ""): row["seconds"] for row in group}
        speedups = {program: reference[program] / times[program] for program in programs if program in times}
        for program, speedup in speedups.items():
            spread = 0.5 * ((programs.index(program) + 0.5) / len(programs) - 0.5)
            style = _style(programs.index(program))
            dots[program] = axes.scatter(speedup, position + spread, s=24, linewidths=0, zorder=3, **style)
        mean = statistics.geometric_mean(speedups.values()) if speedups else math.nan
        axes.barh(position, mean - 1, 0.7, left=1, color="0.82")
        labels.append(f"{name}   {_shown(mean)}x")
    axes.axvline(1, color="0.3", linewidth=1)
    axes.use_sticky_edges = False
    _logarithmic(axes, "x")
    axes.set_yticks(range(len(groups)), labels)
    axes.set(xlabel=f"speed-up over {baseline} (bars: geometric mean)", ylim=(len(groups) - 0.4, -0.6))
    figure.legend(dots.values(), dots.keys(), loc="outside right upper", frameon=False, fontsize=9)
    return _saved(figure, path)


@_with_plain_text
def plot_growth(rows: Rows | Mapping[str, Any], path: Target = None) -> Any:
    """The e-graph's nodes after each iteration, from rows or from a dict of labels to anything with a `report`."""
    if isinstance(rows, Mapping):
        curves = {label: value.report.growth for label, value in rows.items()}
    else:
        timed = _timed(rows)
        named = ("program", "rules") if len(_grouped(timed, "rules")) > 1 else ("program",)
        curves = {label: group[0]["growth"] for label, group in _grouped(timed, *named).items()}
    figure = _figure(8.5, max(4.2, 0.22 * len(curves)))
    axes = figure.add_subplot()
    lines = [axes.plot(range(1, len(n) + 1), n, markersize=4, **_style(k))[0] for k, n in enumerate(curves.values())]
    axes.set(xlabel="iteration", ylabel="e-graph nodes")
    axes.xaxis.get_major_locator().set_params(integer=True)
    if any(curves.values()):
        _logarithmic(axes, "y")
    figure.legend(lines, curves.keys(), loc="outside right upper", frameon=False, fontsize=9)
    return _saved(figure, path)


def _timed(rows: Rows) -> list[Row]:
    given = read_results(rows) if isinstance(rows, str | os.PathLike) else rows
    timed = [row for row in given if row.get("status", "ok") == "ok" and row.get("seconds")]
    if not timed:
        raise ProgramError("there is nothing to plot: no row has a right answer and a time")
    return timed


def _grouped(rows: list[Row], *columns: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(" / ".join(str(row.get(column, "")) for column in columns), []).append(row)
    return groups


def _pairs(rows: list[Row]) -> tuple[list[float], list[float]]:
    return [row["predicted"] for row in rows], [row["seconds"] for row in rows]


def _shown(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.2f}"


def _style(number: int) -> dict[str, str]:
    return {"color": f"C{number % 10}", "marker": _MARKERS[(number + number // 10) % len(_MARKERS)]}


def _logarithmic(axes: Any, which: str, unit: str | None = None) -> None:
    """A short range gets labels between the powers of ten too. With a unit, they take SI prefixes."""
    from matplotlib import ticker

    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    if high / low < 4:
        axis.set_major_locator(ticker.MaxNLocator(5))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
    axis.set_major_formatter(ticker.FormatStrFormatter("%g") if unit is None else ticker.EngFormatter(unit))
    axis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(True, axis=which, color="0.92")
    axes.set_axisbelow(True)


def _figure(width: float, height: float) -> Any:
    return require_matplotlib().figure.Figure((width, height), dpi=120, layout="constrained")


def _saved(figure: Any, path: Target) -> Any:
    if path is not None:
        form, known = Path(path).suffix[1:].lower(), figure.canvas.get_supported_filetypes()
        if form not in known:
            raise unknown_name("picture format", form, known)
        with replacing(path) as stream:
            figure.savefig(stream, format=form)
    return figure
