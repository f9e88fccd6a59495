"""Is a program as fast however it reaches eqsat? Times each through every interface, on the same NumPy arrays.

Python     the NumPy function
StableHLO  the text that JAX prints for the same function, written with `jax.numpy`
JAX        that function, jitted
eqsat run  the whole command on that text: starting Python, reading the inputs, compiling, running and saving
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
from answers import check
from contenders import jitted, optimized, stablehlo_text, warm_up
from programs import WORKLOADS, make_inputs
from selection import add_only
from tables import duration, mean_ratio, print_header, print_names, print_row, print_sources
from turns import ROUNDS, empty_caches, timed

import eqsat
from eqsat_extract.timing import time_calls

INTERFACES = ("Python", "StableHLO", "JAX")
GAP = 2
_SECONDS = 0.08  # of timing for each interface


def command_seconds(name, inputs, expected, folder):
    program, given, results = (Path(folder, file) for file in ("program.mlir", "inputs.npz", "results.npz"))
    program.write_text(stablehlo_text(name, inputs))
    np.savez(given, *inputs)
    command = [sys.executable, "-m", "eqsat", "run", program, "--inputs", given, "-o", results]
    _, seconds = timed(subprocess.run, command + ["--fast-math"] * WORKLOADS[name][3], check=True)
    with np.load(results) as saved:
        check(list(saved.values()), expected)
    return seconds


def measure(name, folder, with_command):
    """The optimized functions, and the time of each and of the command."""
    _, function, specs, fast_math = WORKLOADS[name]
    inputs = make_inputs(specs)
    expected = function(*inputs)
    # The command goes first, so that it does not find the program in the cache.
    command = [command_seconds(name, inputs, expected, folder)] if with_command else []
    targets = stablehlo_text(name, inputs), jitted(name)
    functions = [optimized(name, inputs)]
    functions += [eqsat.optimize(target, *inputs, fast_math=fast_math, strict=True) for target in targets]
    for each in functions:
        check(each(*inputs), expected)
    return functions, time_calls(functions, inputs, _SECONDS, ROUNDS) + command


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_only(parser)
    parser.add_argument("--no-command", action="store_true", help="leave out `eqsat run`, which takes the longest")
    parser.add_argument("--verbose", action="store_true", help="print both programs where StableHLO and Python differ")
    arguments = parser.parse_args()
    times, differing = {}, {}
    print_header("Program", *INTERFACES, *["`eqsat run`"] * (not arguments.no_command))
    with empty_caches() as folder:
        warm_up()
        for name in arguments.only:
            functions, row = measure(name, folder, not arguments.no_command)
            times[name] = row
            print_row(name, *map(duration, row))
            if arguments.verbose and max(row[:2]) >= GAP * min(row[:2]):
                differing |= {f"{name}, {label}": each.emit("numpy") for label, each in zip(INTERFACES[:2], functions)}
    print()
    for k, label in enumerate(INTERFACES[1:], start=1):
        ratios = {name: row[k] / row[0] for name, row in times.items()}
        print(f"- Time through {label} over time through Python, geometric mean: {mean_ratio(ratios.values())}")
        print_names(f"Much slower through {label}", {name: x for name, x in ratios.items() if x >= GAP})
        print_names(f"Much faster through {label}", {name: 1 / x for name, x in ratios.items() if 1 / x >= GAP})
    print_sources(differing)


if __name__ == "__main__":
    main()
