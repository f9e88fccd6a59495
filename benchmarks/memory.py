"""How much memory does a call take, against NumPy, and does it grow over many calls? Needs Linux and glibc.

The figure is how far the resident set of a new process peaks above where it stood with the inputs made and the program
compiled. So it includes the outputs, and the blocks that eqsat keeps for the next call.
"""

import argparse
import ctypes
import gc
import re
from pathlib import Path

from contenders import optimized
from programs import WORKLOADS, make_inputs
from selection import add_only
from tables import print_header, print_names, print_row
from turns import empty_caches, in_new_process

MIB = 1 << 20
_SLACK = MIB  # for the stacks of threads, and for code that is paged in
_FEW_CALLS = 3
# Outputs and intermediates that are small enough for malloc, and large enough for eqsat to keep.
_REPEATED = ("small_chain", "kalman_predict", "saxpy_in_cache", "batched_matmul", "linear_classifier")


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[1])


def _peak_growth(function, inputs, calls):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the calls would reuse freed pages that are still resident
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before = _status_bytes("VmRSS")
    for _ in range(calls):
        function(*inputs)
    return max(_status_bytes("VmHWM") - before, 0)


def peak_bytes(name):
    """NumPy's and eqsat's. NumPy goes first, because it gives back all that it took."""
    _, function, specs, _ = WORKLOADS[name]
    inputs = make_inputs(specs)
    return _peak_growth(function, inputs, _FEW_CALLS), _peak_growth(optimized(name, inputs), inputs, _FEW_CALLS)


def later_growth(name, calls):
    inputs = make_inputs(WORKLOADS[name][2])
    function = optimized(name, inputs)
    return _peak_growth(function, inputs, _FEW_CALLS), _peak_growth(function, inputs, calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_only(parser)
    parser.add_argument("--calls", type=int, default=10_000, help="of each of a few programs (default: %(default)s)")
    arguments = parser.parse_args()
    with empty_caches():
        over = {}
        print_header("Program", "NumPy, MiB", "eqsat, MiB")
        for name in arguments.only:
            theirs, ours = in_new_process(peak_bytes, name)
            print_row(name, f"{theirs / MIB:.1f}", f"{ours / MIB:.1f}")
            if ours > theirs + _SLACK:
                over[name] = ours / max(theirs, _SLACK)
        print()
        print_names(f"More than {_SLACK // MIB} MiB above NumPy", over)
        print()
        print_header("Program", f"First {_FEW_CALLS} calls, KiB", f"Growth over {arguments.calls:,} more, KiB")
        for name in [name for name in arguments.only if name in _REPEATED] or arguments.only[:1]:
            print_row(name, *(size >> 10 for size in in_new_process(later_growth, name, arguments.calls)))


if __name__ == "__main__":
    main()
