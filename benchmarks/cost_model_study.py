"""How well does each built-in cost model rank the programs in an e-graph? Prints Markdown tables.

For each benchmark program it samples distinct extractions, times them in turns, and prices them under every model. A
model's choice is the program that `search` extracts under it. Run it on an idle machine.
"""

import argparse
import math
import statistics
import sys
from typing import NamedTuple

from programs import WORKLOADS, make_inputs
from selection import add_only
from tables import print_table

import eqsat

MODELS = ("roofline", "traffic", "flops", "size")
FEWEST_TO_RANK = 3
NEAR = 1.1


class Result(NamedTuple):
    candidates: list
    seconds: list[float]
    predicted: dict[str, list[float]]
    slowdown: dict[str, float]  # of each model's choice, over the fastest candidate

    def correlation(self, model):
        """A model that gives every candidate one cost has ranked nothing, and scores zero."""
        found = eqsat.rank_correlation(self.predicted[model], self.seconds)
        return 0.0 if math.isnan(found) else found


def study(name, models, arguments):
    _, function, specs, fast_math = WORKLOADS[name]
    space = eqsat.saturate(function, *make_inputs(specs), fast_math=fast_math)
    choices = {model: space.extract(model) for model in models}
    distinct = {}
    for candidate in (*choices.values(), *space.sample(arguments.samples, arguments.seed)):
        distinct.setdefault(candidate.digest, candidate)
    candidates = list(distinct.values())
    seconds = dict(zip(distinct, space.measure(candidates, arguments.seconds)))
    return Result(
        candidates,
        list(seconds.values()),
        {model: [candidate.predict(model) for candidate in candidates] for model in models},
        {model: seconds[choice.digest] / min(seconds.values()) for model, choice in choices.items()},
    )


def print_programs(results, models):
    print_table(
        ["Program", "Candidates", "Slowest / fastest", *(f"`{model}`" for model in models), "Default / fastest"],
        [
            [
                name,
                len(result.seconds),
                f"{max(result.seconds) / min(result.seconds):.1f}",
                *(f"{result.correlation(m):.2f}" if len(result.seconds) >= FEWEST_TO_RANK else "" for m in models),
                f"{result.slowdown['roofline']:.2f}",
            ]
            for name, result in results.items()
        ],
    )


def print_models(results, models):
    ranked = [result for result in results.values() if len(result.seconds) >= FEWEST_TO_RANK]
    total = sum(len(result.seconds) for result in results.values())
    print(f"{total} distinct extractions of {len(results)} programs, of which {len(ranked)} have enough to rank.\n")
    rows = []
    for model in models:
        slowdowns = [result.slowdown[model] for result in results.values()]
        near = sum(slowdown <= NEAR for slowdown in slowdowns)
        median = statistics.median([result.correlation(model) for result in ranked] or [math.nan])
        mean = statistics.geometric_mean(slowdowns)
        rows.append([f"`{model}`", f"{median:.2f}", f"{near} of {len(results)}", f"{mean:.2f}"])
    print_table(["Model", "Median Spearman", "Choice within 10% of the fastest", "Choice / fastest, geomean"], rows)


def print_details(results):
    """The candidates of each program, and the kernels whose time alone is furthest from `roofline`'s."""
    rows, kernels = [], {}
    for name, result in results.items():
        timed = sorted(enumerate(zip(result.seconds, result.predicted["roofline"])), key=lambda pair: pair[1])
        for number, (seconds, predicted) in timed:
            count = result.candidates[number].report.kernels
            rows.append([name, number or "default", count, f"{predicted * 1e6:.1f}", f"{seconds * 1e6:.1f}"])
        # The fastest and the default are where a wrong price changes the choice.
        for number in {0, *(number for number, _ in timed[:3])}:
            for row in result.candidates[number].kernel_rows("roofline"):
                if row["seconds"] and row["seconds"] > min(result.seconds) / 10:
                    kernels[name, row["dtype"], row["shape"], row["ops"]] = row["predicted"], row["seconds"]
    print_table(["Program", "Candidate", "Kernels", "Predicted, µs", "Measured, µs"], rows)
    worst = sorted(kernels.items(), key=lambda item: -abs(math.log(item[1][0] / item[1][1])))[:25]
    print_table(
        ["Program", "Kernel", "Ops", "Predicted, µs", "Alone, µs"],
        [
            [name, f"{dtype}{list(shape)}", ops[:100], f"{predicted * 1e6:.1f}", f"{seconds * 1e6:.1f}"]
            for (name, dtype, shape, ops), (predicted, seconds) in worst
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, default="core")
    parser.add_argument("--samples", type=int, default=14, help="for each program (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.15, help="of timing for each (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--measured", action="store_true", help="include the `measured` model, which takes longer")
    parser.add_argument("--verbose", action="store_true", help="also list candidates and the worst-predicted kernels")
    parser.add_argument("--plot", metavar="FILE", help="save `roofline`'s predictions against the times")
    arguments = parser.parse_args()
    models = (*MODELS, "measured") if arguments.measured else MODELS
    results = {}
    for name in arguments.only:
        print(name, file=sys.stderr)
        results[name] = study(name, models, arguments)
        if not arguments.verbose:
            results[name].candidates.clear()  # they hold their arrays and compiled code
    if arguments.verbose:
        print_details(results)
    print_programs(results, models)
    print_models(results, models)
    if arguments.plot:
        rows = [
            {"program": name, "cost": "roofline", "predicted": predicted, "seconds": seconds}
            for name, result in results.items()
            for predicted, seconds in zip(result.predicted["roofline"], result.seconds)
        ]
        eqsat.plot_predictions(rows, arguments.plot)


if __name__ == "__main__":
    main()
