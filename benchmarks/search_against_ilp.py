"""How near does `search` come to `ilp` on random programs? Prints a Markdown table.

Nothing is run, so the figures do not depend on the machine's load, unless `ilp` reaches its time limit.
"""

import argparse
import random

import numpy as np

import eqsat

EXTENTS = (64, 256, 768)
NEAR = 1.01

# Each takes two square arrays and gives one.
STEPS = (
    lambda x, y: x + y,
    lambda x, y: x * y,
    lambda x, y: x - y.T,
    lambda x, y: np.maximum(x, 0),
    lambda x, y: np.exp(x),
    lambda x, y: np.tanh(x) * y,
    lambda x, y: np.where(x > y, x, 0.5),
    lambda x, y: x[::-1],
    lambda x, y: x * np.sin(y[0]),
    lambda x, y: x / np.sqrt(y[:, :1]),
    lambda x, y: x - np.max(y, axis=1, keepdims=True),
    lambda x, y: x * np.sum(y, axis=0),
    lambda x, y: np.roll(x, 1, axis=0) + x,
    lambda x, y: np.concatenate([x[:, ::2], y[:, 1::2]], axis=1),
    lambda x, y: np.pad(x[1:-1, 2:] + x[1:-1, :-2], 1),
    lambda x, y: x @ y,
)


def random_function(seed):
    """A function of 5 to 20 steps, most of which use recent values, and its example arguments."""
    rng = random.Random(seed)
    steps = [
        (rng.choice(STEPS), *(max(known - 1 - int(rng.expovariate(0.5)), 0) for _ in range(2)))
        for known in range(3, 3 + rng.randint(5, 20))
    ]
    results = sorted({len(steps) + 2, *rng.sample(range(3, len(steps) + 3), rng.randrange(3))})

    def function(*arrays):
        values = list(arrays)
        for step, first, second in steps:
            values.append(step(values[first], values[second]))
        return [values[k] for k in results]

    return function, [np.empty((extent, extent), np.float32) for extent in [rng.choice(EXTENTS)] * 3]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=80, help="(default: %(default)s)")
    parser.add_argument("--costs", default="roofline", help="cost models, with commas (default: %(default)s)")
    parser.add_argument("--time-limit", type=float, default=2.0, help="for each extraction (default: %(default)s s)")
    parser.add_argument("--verbose", action="store_true", help="list the seeds on which `search` is over 1%% worse")
    arguments = parser.parse_args()
    ratios = {model: [] for model in arguments.costs.split(",")}
    solved = dict.fromkeys(ratios, 0)
    for seed in range(arguments.programs):
        function, examples = random_function(seed)
        space = eqsat.saturate(function, *examples, limits={"seconds": arguments.time_limit})
        for model in ratios:
            search, ilp = space.extract(model, "search"), space.extract(model, "ilp")
            ratios[model].append(search.report.cost / ilp.report.cost if search.report.cost else 1.0)
            solved[model] += ilp.extraction.details["status"] in ("optimal", "kept the search's")
            if arguments.verbose and ratios[model][-1] > NEAR:
                kernels = f"{search.report.kernels} kernels against {ilp.report.kernels}"
                print(f"seed {seed}, {model}: {ratios[model][-1]:.3f} times the cost, {kernels}")
    print("| Cost model | `search` within 1% of `ilp` | Worst ratio | `ilp` finished |\n|---|---|---|---|")
    for model, found in ratios.items():
        near = sum(ratio <= NEAR for ratio in found)
        print(f"| `{model}` | {near} of {len(found)} | {max(found):.3f} | {solved[model]} of {len(found)} |")


if __name__ == "__main__":
    main()
