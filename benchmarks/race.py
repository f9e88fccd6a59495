"""Races eqsat against NumPy, XLA, Inductor and IREE on the same programs, in one run. Prints Markdown.

Each contender has a process of its own, and they take turns. A time is the lowest of five rounds' medians. A compile
time is that of a program that no cache holds, in a process that has compiled another. Run it on an idle machine.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import sys
from pathlib import Path

from chart import save_chart
from contenders import CONTENDERS, missing_module, optimized
from machine_limit import limit_seconds
from programs import WORKLOADS, make_inputs
from selection import add_only
from standings import US, print_heading, print_program, print_summary, speed_ups
from turns import Field, empty_caches

from eqsat_codegen.machine import current_machine

_DISTRIBUTIONS = {"NumPy": "numpy", "XLA": "jaxlib", "Inductor": "torch", "IREE": "iree-base-compiler"}


def installed(labels):
    for label in labels:
        if module := missing_module(label):
            print(f"Skipping {label}, because {module} is not installed.", file=sys.stderr)
        else:
            yield label


def describe_machine(labels):
    machine = current_machine()
    versions = (f"{name} {importlib.metadata.version(name)}" for name in map(_DISTRIBUTIONS.get, labels) if name)
    return ", ".join([machine.cpu, f"{machine.threads} thread{'s' * (machine.threads > 1)}", *versions])


def race(names, labels):
    """Prints each row as it is measured."""
    results = {"machine": describe_machine(labels), "contenders": labels, "programs": {}}
    print_heading(results)
    with empty_caches(), Field({label: CONTENDERS[label] for label in labels}) as field:
        for name in names:
            group, _, specs, _ = WORKLOADS[name]
            row = results["programs"][name] = {"group": group, "limit": {}, **field.race(name)}
            if US in row["run"]:
                row["limit"] = limit_seconds(optimized(name, make_inputs(specs)).current().chosen)
            print_program(name, row, labels)
    return results


def replay(path, names):
    results = json.loads(path.read_text())
    results["programs"] = {name: row for name, row in results["programs"].items() if name in names}
    print_heading(results)
    for name, row in results["programs"].items():
        print_program(name, row, results["contenders"])
    return results


def _peers_named(text):
    words = {word.strip().lower() for word in text.split(",")}
    if unknown := words - {label.lower() for label in CONTENDERS}:
        raise argparse.ArgumentTypeError(f"no peer is named {', '.join(map(repr, sorted(unknown)))}")
    return [label for label in CONTENDERS if label.lower() in words or label == US]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_only(parser)
    parser.add_argument("--peers", type=_peers_named, default="numpy,xla,inductor,iree", help="(default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="save a picture, as .svg or .png")
    parser.add_argument("--load", type=Path, metavar="FILE", help="show saved results, and measure nothing")
    arguments = parser.parse_args()
    # Whatever would spoil a long run at its end is refused now.
    if arguments.chart and arguments.chart.suffix.lower() not in (".svg", ".png"):
        parser.error("the chart's name must end in .svg or .png")
    if arguments.chart and importlib.util.find_spec("matplotlib") is None:
        parser.error("a chart needs matplotlib: pip install 'eqsat[plot]'")
    if arguments.load and not arguments.load.is_file():
        parser.error(f"{arguments.load} is not a file")
    for path in filter(None, (arguments.json, arguments.chart)):
        path.parent.mkdir(parents=True, exist_ok=True)

    names = arguments.only
    results = replay(arguments.load, names) if arguments.load else race(names, list(installed(arguments.peers)))
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print_summary(results)
    if arguments.chart and not speed_ups(results["programs"]):
        sys.exit("There is no chart, because no program has both eqsat's time and a peer's.")
    if arguments.chart:
        save_chart(results, arguments.chart)
    sys.exit(any(US in row["failed"] for row in results["programs"].values()))


if __name__ == "__main__":
    main()
