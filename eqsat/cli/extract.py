"""`eqsat extract`: run an extractor on an e-graph in extraction-gym's JSON format."""

import argparse
import json
import time
from pathlib import Path

from eqsat.errors import ProgramError
from eqsat_extract.extractors import EXTRACTORS, resolve_extractor
from eqsat_extract.gym import read_graph
from eqsat_extract.problem import Extraction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", type=Path, help="a JSON file with 'nodes' and 'root_eclasses'")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--extractor", default="search", metavar="NAME", help=f"{', '.join(EXTRACTORS)} (default: search)"
    )
    source.add_argument("--choices", type=Path, metavar="FILE", help="validate and price these choices instead")
    parser.add_argument("--time-limit", type=float, default=10.0, metavar="S", help="in seconds (default: 10)")
    parser.add_argument("--json", action="store_true", help="print the result, with the choices, as JSON")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.time_limit >= 0:
        raise ProgramError(f"--time-limit must be zero or more seconds, not {arguments.time_limit}")
    extractor = resolve_extractor(arguments.extractor)
    graph = read_graph(arguments.graph)
    start = time.perf_counter()
    if arguments.choices:
        extraction = Extraction(graph.selection(arguments.choices))
    else:
        extraction = extractor.extract(graph.problem, arguments.time_limit)
    seconds = time.perf_counter() - start
    choices = graph.choices(extraction.selection)
    summary = {
        "cost": graph.problem.cost(extraction.selection),
        **({} if extraction.bound is None else {"bound": extraction.bound}),
        **extraction.details,
        "classes": len(choices),
        "seconds": round(seconds, 3),
    }
    if arguments.json:
        print(json.dumps({**summary, "choices": choices}))
    else:
        for key, value in summary.items():
            print(f"{key:8} {value:.10g}" if isinstance(value, float) else f"{key:8} {value}")
    return 0
