"""Times the programs of examples/programs against NumPy, in a process for each side. Tests check the answers."""

import argparse
import functools
import runpy
import sys
from pathlib import Path

from contenders import CONTENDERS
from tables import duration, mean_ratio, print_header, print_row
from turns import WARM_UP, Field, Ready, empty_caches, timed

import eqsat

FOLDER = Path(__file__).resolve().parent.parent / "examples" / "programs"


def prepare(label, scale, name):
    if name == WARM_UP:
        return CONTENDERS[label](name)
    module = runpy.run_path(str(FOLDER / f"{name}.py"))
    function, inputs = module[name], module["make_inputs"](scale)
    if label == "NumPy":
        return Ready(function, inputs, 0.0)
    fast, seconds = timed(eqsat.optimize, function, *inputs, strict=True)
    return Ready(fast, inputs, seconds)


def main():
    names = sorted(path.stem for path in FOLDER.glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(names), metavar="A,B", help="(default: %(default)s)")
    parser.add_argument("--scale", type=float, default=1.0, help="of the inputs (default: %(default)s)")
    arguments = parser.parse_args()
    wanted = arguments.only.split(",")
    if unknown := set(wanted) - set(names):
        parser.error(f"no program is named {', '.join(map(repr, sorted(unknown)))}")
    contenders = {label: functools.partial(prepare, label, arguments.scale) for label in ("NumPy", "eqsat")}
    ratios = []
    print_header("Program", *contenders, "Speed-up", "Cold compile")
    # OpenBLAS spins for long after a product, on a core that the next contender needs.
    with empty_caches(), Field(contenders, settle_seconds=0.25) as field:
        for name in wanted:
            row = field.race(name)
            if row["failed"]:
                sys.exit(f"{name} failed: {row['failed']}")
            ratios.append(row["run"]["NumPy"] / row["run"]["eqsat"])
            print_row(
                name, *map(duration, row["run"].values()), f"{ratios[-1]:.1f}x", duration(row["compile"]["eqsat"])
            )
    print(f"\n- Speed-up, geometric mean: {mean_ratio(ratios)}")


if __name__ == "__main__":
    main()
