"""What does the e-graph earn? Times three choices of program, all run by the same scheduler and generator.

no rules  `rules=[]`: each op is a kernel.
greedy    Fuse everything. The rules are the five passes and `fuse`, and the only cost is the number of tensors stored.
          So a tensor is inlined into its readers whenever the rules allow that, however much work it repeats. The rules
          do not inline a reduction into a reader that broadcasts it. Two bounds, which the search shares, keep the
          result compilable: that on the nodes of a kernel, and that on the distinct views through which a tensor fuses.
search    The defaults.
"""

import argparse

from answers import check
from contenders import optimized
from programs import WORKLOADS, make_inputs
from selection import add_only
from tables import duration, mean_ratio, print_header, print_names, print_row, print_sources
from turns import ROUNDS, empty_caches

from eqsat_extract.timing import time_calls

NOISE = 1.1
_SECONDS = 0.1  # of timing for each choice
_SECOND_LOOK = 4  # times as long, for a difference that would be reported


def tensors_stored(node):
    return float(node.op != "load" and node.home is not None)


CHOICES = {
    "no rules": {"rules": []},
    "greedy": {"rules": ["pointwise", "fold", "splat", "slice", "batch", "fuse"], "cost": tensors_stored},
    "search": {},
}


def gain(seconds):
    """Of the search, over the better of the other two."""
    return min(seconds[:-1]) / seconds[-1]


def measure(name):
    """The three optimized functions, and their times. Those with the same native code get the same time."""
    _, function, specs, _ = WORKLOADS[name]
    inputs = make_inputs(specs)
    expected = function(*inputs)
    choices = [optimized(name, inputs, **options) for options in CHOICES.values()]
    for choice in choices:
        check(choice(*inputs), expected)
    codes = [choice.emit("llvm") for choice in choices]
    distinct = dict(zip(codes, choices))

    def times(length):
        by_code = dict(zip(distinct, time_calls(list(distinct.values()), inputs, length * _SECONDS, length * ROUNDS)))
        return [by_code[code] for code in codes]

    seconds = times(1)
    if not 1 / NOISE <= gain(seconds) <= NOISE:
        seconds = times(_SECOND_LOOK)
    return choices, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_only(parser)
    parser.add_argument("--verbose", action="store_true", help="print the three programs where the search loses")
    arguments = parser.parse_args()
    times, losing = {}, {}
    print_header("Program", *(f"{label} (kernels)" for label in CHOICES), "Search over the better")
    with empty_caches():
        for name in arguments.only:
            choices, times[name] = measure(name)
            cells = (f"{duration(seconds)} ({choice.report.kernels})" for seconds, choice in zip(times[name], choices))
            print_row(name, *cells, f"{gain(times[name]):.2f}x")
            if arguments.verbose and gain(times[name]) < 1 / NOISE:
                losing |= {f"{name}, {label}": choice.emit("numpy") for label, choice in zip(CHOICES, choices)}
    print()
    for k, label in enumerate(list(CHOICES)[:-1]):
        print(f"- Search over {label}, geometric mean: {mean_ratio(row[k] / row[-1] for row in times.values())}")
    gains = {name: gain(row) for name, row in times.items()}
    margin = f"by more than {NOISE - 1:.0%}"
    print_names(f"The search beats both {margin}", {name: x for name, x in gains.items() if x > NOISE})
    print_names(f"The search loses {margin}", {name: 1 / x for name, x in gains.items() if 1 / x > NOISE})
    print_sources(losing)


if __name__ == "__main__":
    main()
