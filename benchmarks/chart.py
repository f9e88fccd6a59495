"""A picture of a race: a line for each program, on which every contender's speed is relative to the best peer's."""

from standings import US, speed_ups

_STYLES = {
    "NumPy": {"marker": "s", "color": "#8c8c8c"},
    "XLA": {"marker": "^", "color": "#e69f00"},
    "Inductor": {"marker": "v", "color": "#cc79a7"},
    "IREE": {"marker": "D", "color": "#009e73"},
    US: {"marker": "o", "color": "#0058a3", "s": 42, "zorder": 4},
}
_SLOWEST_SHOWN = 1 / 8
_LIMIT_SHOWN = 2  # times the greatest speed-up


def save_chart(results, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

    rows, ratios = results["programs"], speed_ups(results["programs"])
    groups = list(dict.fromkeys(rows[name]["group"] for name in ratios))
    names = sorted(ratios, key=lambda name: (groups.index(rows[name]["group"]), -ratios[name]))
    fastest_shown = _LIMIT_SHOWN * max(*ratios.values(), 2)

    def points(seconds_of):
        """Those past an edge lie on it."""
        found = [(name, y, seconds) for y, name in enumerate(names) if (seconds := seconds_of(rows[name]))]
        speeds = [ratios[name] * rows[name]["run"][US] / seconds for name, _, seconds in found]
        return [min(max(speed, _SLOWEST_SHOWN), fastest_shown) for speed in speeds], [y for _, y, _ in found]

    figure = Figure(figsize=(9, 1.6 + 0.19 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.hlines(range(len(names)), 1, [ratios[name] for name in names], color=_STYLES[US]["color"], alpha=0.35, lw=3)
    for label in results["contenders"]:
        speeds, lines = points(lambda row, label=label: row["run"].get(label))
        axes.scatter(speeds, lines, label=label, clip_on=False, **{"s": 18, "zorder": 3} | _STYLES[label])
    speeds, lines = points(lambda row: max(row["limit"].values(), default=None))
    axes.scatter(speeds, lines, label="the machine's limit", marker="|", color="black", s=70, zorder=5, clip_on=False)
    for k, group in enumerate(groups):
        lines = [y for y, name in enumerate(names) if rows[name]["group"] == group]
        axes.axhspan(lines[0] - 0.5, lines[-1] + 0.5, color="black", alpha=0.05 * (k % 2), linewidth=0)
        axes.text(1.015, lines[0], group, transform=axes.get_yaxis_transform(), va="center", size=9, weight="bold")
    axes.set(xscale="log", xlim=(_SLOWEST_SHOWN, fastest_shown), ylim=(len(names) - 0.5, -0.5))
    axes.xaxis.set(major_locator=LogLocator(2, numticks=20), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}x" if x >= 1 else f"1/{1 / x:g}"))
    axes.set_yticks(range(len(names)), names, size=8)
    axes.tick_params(left=False, top=True, labeltop=True)
    axes.grid(axis="x", alpha=0.3)
    axes.set_xlabel(f"Speed relative to the best peer (points past an edge lie on it)\n{results['machine']}", size=8)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=130, facecolor="white")
