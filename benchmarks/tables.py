"""Figures as Markdown."""

import math
import statistics

_UNITS = (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))


def print_row(*cells):
    print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |", flush=True)


def print_header(*titles):
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_table(header, rows):
    print_header(*header)
    for row in rows:
        print_row(*row)
    print()


def duration(seconds):
    """About three digits, and a unit."""
    unit, scale = next((pair for pair in _UNITS if seconds >= pair[1]), _UNITS[-1])
    value = seconds / scale
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def mean_ratio(ratios):
    """The geometric mean, as text."""
    return f"{statistics.geometric_mean(list(ratios) or [math.nan]):.2f}x"


def print_names(title, ratios):
    """A line that lists programs, the largest ratio first."""
    listed = ", ".join(f"{name} ({ratios[name]:.2f}x)" for name in sorted(ratios, key=ratios.get, reverse=True))
    print(f"- {title}: {listed or 'none'}")


def print_sources(sources):
    for title, source in sources.items():
        print(f"\n{title}:\n```python\n{source}```")
