"""How does the time to compile grow with the program? Every compilation is cold, in a new process."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from contenders import warm_up
from tables import duration, print_header, print_row
from turns import empty_caches, in_new_process, timed

import eqsat

# Each gives a function of about that many NumPy operations, and its example arguments.


def chain(ops):
    def function(x, y):
        for step in range(ops // 4):
            x = np.abs(x * y + (step % 7 + 0.5)) - y
        return x

    return function, [np.ones(1000, np.float32) for _ in range(2)]


def residual_stack(ops):
    def function(x, weight):
        for _ in range(ops // 12):
            centred = x - x.mean(-1, keepdims=True)
            hidden = centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
            x = x + np.maximum(hidden @ weight, 0) @ weight.T
        return x

    return function, [np.ones((64, 128), np.float32), np.ones((128, 128), np.float32)]


STENCIL_STEP_OPS = 10


def stencil_steps(ops):
    def function(u):
        for _ in range(ops // STENCIL_STEP_OPS):
            u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])

    return function, [np.ones((300, 300))]


def stablehlo_module(ops):
    """About that many ops: arithmetic on the last result and an earlier one, among transposes and broadcasts."""
    type_ = "tensor<64x64xf32>"
    forms = (
        "stablehlo.multiply {last}, {earlier} : {type}",
        "stablehlo.transpose {last}, dims = [1, 0] : ({type}) -> {type}",
        "stablehlo.add {last}, {earlier} : {type}",
        "stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<64xf32>) -> {type}",
        "stablehlo.subtract {second_last}, {last} : {type}",
        "stablehlo.tanh {last} : {type}",
    )
    ops += -ops % len(forms)  # to end on the broadcast would leave the rest dead
    lines = [f"func.func @main(%v0: {type_}, %row: tensor<64xf32>) -> {type_} {{"]
    for k in range(ops):
        operands = {"last": f"%v{k}", "second_last": f"%v{k - 1}", "earlier": f"%v{max(k - 6, 0)}"}
        lines.append(f"  %v{k + 1} = {forms[k % len(forms)].format(type=type_, **operands)}")
    return "\n".join([*lines, f"  return %v{ops} : {type_}", "}", ""])


def compile_seconds(family, ops):
    """The whole time, and the report."""
    warm_up()
    function, examples = family(ops)
    fast, seconds = timed(eqsat.optimize, function, *examples, strict=True)
    return seconds, fast.report


def print_compile(family, ops, smaller=None):
    seconds, report = in_new_process(compile_seconds, family, ops)
    stage = max(report.seconds, key=report.seconds.get)
    growth = f"{seconds / smaller:.1f}x" if smaller else ""
    longest = f"{stage}, {duration(report.seconds[stage])}"
    print_row(family.__name__, f"{ops:,}", duration(seconds), growth, longest, report.kernels, report.stop_reason)
    return seconds


def opt_seconds(ops):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "program.mlir")
        source.write_text(stablehlo_module(ops))
        command = [sys.executable, "-m", "eqsat", "opt", source, "-o", Path(folder, "optimized.mlir")]
        return timed(subprocess.run, command, check=True)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=200, help="and ten times as many (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=500, help="of the long stencil (default: %(default)s)")
    parser.add_argument("--opt-ops", type=int, default=1000, help="likewise, for `eqsat opt` (default: %(default)s)")
    arguments = parser.parse_args()
    print_header("Program", "Ops", "Compile", "Growth", "Longest stage", "Kernels", "Saturation")
    with empty_caches():
        for family in (chain, residual_stack, stencil_steps):
            print_compile(family, 10 * arguments.ops, smaller=print_compile(family, arguments.ops))
    with empty_caches():  # again, in case this length is one of those above
        print_compile(stencil_steps, arguments.steps * STENCIL_STEP_OPS)
    print(f"\nThe last row is {arguments.steps} steps.\n")
    print_header("StableHLO ops", "`eqsat opt`, the whole command")
    for ops in (arguments.opt_ops, 10 * arguments.opt_ops):
        print_row(f"{ops:,}", duration(opt_seconds(ops)))


if __name__ == "__main__":
    main()
