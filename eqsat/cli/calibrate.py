"""`eqsat calibrate`: measure this machine, and save a profile for the cost model and the scheduler."""

import argparse
from pathlib import Path

from eqsat.cli.files import check_output, make_folder
from eqsat.errors import ProgramError
from eqsat_codegen.machine import forget_machine, uncalibrated_machine
from eqsat_codegen.native.calibration import calibrate
from eqsat_codegen.profile import LEVELS, profile_path, write_profile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="save here, not where eqsat looks for it")
    parser.add_argument("--seconds", type=float, default=10.0, metavar="S", help="time to measure for (default: 10)")


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.seconds <= 3600:
        raise ProgramError(f"--seconds must be from 0 to 3600, not {arguments.seconds}")
    machine = uncalibrated_machine()
    path = arguments.output or profile_path(machine.cpu)
    make_folder(path.parent)
    check_output(path)
    print(f"{machine.cpu}, {8 * machine.vector_bytes}-bit vectors, {machine.threads} threads", flush=True)
    machine = calibrate(machine, arguments.seconds)
    for level, bandwidth in zip(LEVELS, machine.bandwidth):
        print(f"{f'bandwidth, {level}':24}{bandwidth / 1e9:8.1f} GB/s a core")
    print(f"{'vector rate':24}{machine.vector_rate / 1e9:8.1f} billion instructions a second a core")
    print(f"{'launch':24}{machine.launch_seconds * 1e9:8.1f} ns")
    print(f"{'launch on the pool':24}{machine.wake_seconds * 1e9:8.1f} ns")
    write_profile(path, machine.cpu, vars(machine))
    forget_machine()
    print(f"saved these and {sum(map(len, machine.measured_flops.values()))} op costs in {path}")
    return 0
