"""`roofline`: a kernel's seconds, from the instructions of its schedule, the bytes that it moves and its launch."""

from eqsat.ir import maps
from eqsat.ir.types import NATIVE_DTYPES, is_static
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.nests import Layout, dense
from eqsat_codegen.schedule.plans import Plan, plan_generic
from eqsat_codegen.schedule.tiling import width
from eqsat_extract.features import CostKernel, CostNode, Home

_PIECE_SECONDS = 2e-9
_STEPS_AS_BAD_AS_TWICE_THE_TIME = 2500  # of code for the borders of a domain, which costs compile time for little work
_STREAMED = 0.9  # what is made and used row by row stays in L1, where loads and stores overlap
_OPERANDS_KEPT = 4
_OVERLAP = 0.7  # of the lesser of computing and moving, hidden behind the greater


class Roofline:
    def __init__(self, machine: Machine, external_bytes: int) -> None:
        """`external_bytes`, the size of the arguments and results, says which cache they stay in between calls."""
        self.machine, self.external_bytes = machine, external_bytes

    def _seconds_per_byte(self, home: Home | None, size: int) -> float:
        machine = self.machine
        first, second, last = machine.cache_bytes
        held = self.external_bytes if home == "external" else 2 * size
        level = sum(held > capacity for capacity in (first, second * machine.threads, last))
        if home == "intermediate":  # it was written as far out as it is read from, and the store did not know that
            return 2 / machine.bandwidth[level] - _STREAMED / machine.bandwidth[0]
        return 1 / machine.bandwidth[level] if home == "external" else _STREAMED / machine.bandwidth[0]

    def _compute_seconds(self, node: CostNode) -> float:
        lane_bytes = max(width(node.dtype), 4) if node.dtype in NATIVE_DTYPES else 8
        return node.flops * lane_bytes / self.machine.vector_bytes / self.machine.vector_rate

    def node(self, node: CostNode) -> float:
        launches = node.op != "load" and node.home is not None
        moving = node.bytes * self._seconds_per_byte(node.home, node.bytes) if node.bytes else 0.0
        return self._compute_seconds(node) + moving + launches * self.machine.launch_seconds

    def kernel(self, kernel: CostKernel) -> float:
        machine, plan = self.machine, self._plan(kernel)
        moving = 0.0
        for (home, size), nbytes in kernel.traffic.items():
            # A reduction that is cut into blocks cannot take an operand row by row as it is made.
            waits = home == "streamed" and size > kernel.operation.type.nbytes and plan and plan.splits_a_reduction
            moving += nbytes * self._seconds_per_byte("intermediate" if waits else home, size)
        # Operands that were made one by one must all be kept until now, which fusing less would avoid.
        waiting = sum(s.home == "intermediate" and s.type.nbytes > machine.cache_bytes[1] // 4 for s in kernel.sources)
        moving *= 1 + max(waiting - _OPERANDS_KEPT, 0)
        if plan is None:
            return max(sum(map(self._compute_seconds, kernel.nodes)), moving) + machine.launch_seconds
        computing = plan.slots / machine.vector_rate
        seconds = computing + moving - _OVERLAP * min(computing, moving)
        seconds = min(seconds, seconds / machine.threads + machine.wake_seconds / 2)
        sizes = [len(part.piece.body) for stage in plan.stages for part in stage.parts]
        seconds *= 1 + (sum(sizes) - max(sizes, default=0)) / _STEPS_AS_BAD_AS_TWICE_THE_TIME
        return seconds + len(plan.stages) * machine.launch_seconds + len(sizes) * _PIECE_SECONDS

    def _plan(self, kernel: CostKernel) -> Plan | None:
        operation = kernel.operation
        if operation.op not in ("generic", "generic_update") or not all(
            is_static(node.shape) and node.dtype in NATIVE_DTYPES and all(map(is_static, node.operand_shapes))
            for node in kernel.nodes
        ):
            return None
        if not all(is_static(x.shape) for x in (operation, *operation.args)):
            return None
        layouts = [Layout(s.type, s.strides) if s.strides else dense(s.type) for s in kernel.sources]
        where, body = (maps.identity(operation.shape), operation.attr) if operation.op == "generic" else operation.attr
        return plan_generic(body, where, (*layouts, dense(operation.type)), self.machine)
