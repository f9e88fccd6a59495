"""Fixed costs: a call on 64 elements, and a new process's way to its first result, without and with the disk cache."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from contenders import optimized
from programs import WORKLOADS, make_inputs
from selection import add_only
from tables import duration, print_header, print_row, print_table
from turns import ROUNDS, empty_caches

from eqsat_extract.timing import time_calls

# A script, because a child of `multiprocessing` would have imported eqsat before its clock started.
_FIRST_CALL = """
import json, sys, time
from programs import WORKLOADS, make_inputs

_, function, specs, fast_math = WORKLOADS[sys.argv[1]]
inputs = make_inputs(specs)
started = time.perf_counter()
from eqsat import optimize
imported = time.perf_counter()
fast = optimize(function, fast_math=fast_math, strict=True)
fast(*inputs)
print(json.dumps([imported - started, time.perf_counter() - imported, fast.current().is_from_disk]))
"""


def first_call(name, cache, from_disk):
    """The seconds of the import, and of the first call."""
    environment = os.environ | {"EQSAT_CACHE_DIR": cache}
    command = [sys.executable, "-c", _FIRST_CALL, name]
    *seconds, hit = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent, env=environment))
    if hit != from_disk:
        sys.exit(f"{name} was {'' if hit else 'not '}in the disk cache. Did eqsat's source change during the run?")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, default="small_chain,masked_softmax,attention")
    parser.add_argument("--repeats", type=int, default=3, help="of the second process (default: %(default)s)")
    arguments = parser.parse_args()
    with empty_caches() as folder:
        _, function, specs, _ = WORKLOADS["small_chain"]
        inputs = make_inputs(specs)
        seconds = time_calls([function, optimized("small_chain", inputs)], inputs, 0.3, ROUNDS)
        print_table(["A call on 64 elements", "NumPy", "eqsat"], [["small_chain", *map(duration, seconds)]])
        print_header("Program", "Empty cache: import", "First call", "Second process: import", "First call")
        for name in arguments.only:
            cache = os.path.join(folder, name)
            cold = first_call(name, cache, from_disk=False)
            warm = min((first_call(name, cache, from_disk=True) for _ in range(arguments.repeats)), key=sum)
            print_row(name, *map(duration, cold + warm))


if __name__ == "__main__":
    main()
