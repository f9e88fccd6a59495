"""The time that a program would take at this machine's measured bandwidth or peak rate of arithmetic.

Bytes are those of the arguments that the chosen program reads, once each, and of its results. The bandwidth is that of
adding two arrays into a third, with as many bytes in all, on one thread or on all, whichever is higher. Flops are the
chosen program's, as the op table counts them, and the peak is that of multiply-adds on every thread.

It is a yardstick, not a proof: a program that only reads, or that writes past the caches, can beat that bandwidth.
"""

import functools
import math

from eqsat.ir.access import is_alias
from eqsat.pipeline import lower_for_native
from eqsat_codegen.machine import current_machine
from eqsat_codegen.native.calibration import Probes
from eqsat_extract.features import Source, describe_kernel
from eqsat_extract.timing import machine_lock

_PROBE_SECONDS = 0.05


def work(program):
    """Bytes moved, and flops times the bytes of their operands: the lanes of a vector go by their width."""
    program = lower_for_native(program)
    arguments, read, flop_bytes = set(program.params), 0, 0
    for node in program.nodes:
        if node.args and is_alias(node):
            if node.args[0] in arguments:
                arguments.add(node)
        elif node.args and node.op != "result":
            sources = tuple(Source(x.type, "external" if x in arguments else "intermediate") for x in node.args)
            kernel = describe_kernel(node.op, node.attr, Source(node.type, "intermediate"), sources)
            if node.op in ("generic", "generic_update"):
                read += sum(nbytes for (home, _), nbytes in kernel.traffic.items() if home == "external")
            else:
                read += sum(source.type.nbytes for source in sources if source.home == "external")
            flop_bytes += sum(step.flops * step.dtype.itemsize for step in kernel.nodes)
    read = min(read, sum(param.type.nbytes for param in program.params))
    return read + sum(result.type.nbytes for result in program.results), flop_bytes


def _probes():
    return Probes(current_machine(), _PROBE_SECONDS)


@functools.cache
def _bandwidth(footprint):
    return max(_probes().bandwidth(footprint, shared) for shared in (False, True))


@functools.cache
def _peak_flop_bytes():
    machine = current_machine()
    return 2 * _probes().vector_rate() * machine.vector_bytes * machine.threads


def limit_seconds(program):
    """By what sets the limit, "bytes" or "flops". The greater one holds."""
    nbytes, flop_bytes = work(program)
    footprint = round(2 ** (round(4 * math.log2(max(nbytes, 1))) / 4))  # programs of a like size share a measurement
    with machine_lock():
        return {"bytes": nbytes / _bandwidth(footprint), "flops": flop_bytes / _peak_flop_bytes()}
