"""Measures this computer, with small kernels that each strain one thing."""

import dataclasses
import hashlib
import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

from eqsat.ir.scalar_ops import SCALAR_OPS, ScalarOp
from eqsat.ir.types import F32, F64, I32, I64, DType, kind
from eqsat_codegen.machine import Machine
from eqsat_codegen.native import scalar
from eqsat_codegen.native.entry import load
from eqsat_codegen.native.launches import KERNEL_PARAMS, Launch, NativeProgram, Pointer
from eqsat_codegen.native.llvm_text import Function, Module, Operand, i64, vector
from eqsat_codegen.native.runtime.pool import SPIN_NANOSECONDS

DTYPES = (F32, F64, I32, I64)
_MIXED_OPERANDS = ("select", "cast", "bitcast", "reduce_precision", "complex")
_BLOCK_BYTES = 4096  # of each array, for one task
_LARGEST_FOOTPRINT = 768 << 20
_UNROLL, _CHAINS, _CHAIN_STEPS = 4, 12, 256
_REPEATS = 5

Kernel = tuple[str, str]


def calibrate(machine: Machine, seconds: float) -> Machine:
    """The machine with measured rates. About `seconds` go to timing, and a few more to compiling."""
    probes = [(op, dtype) for dtype in DTYPES for op in SCALAR_OPS.values() if _is_measured(op, dtype)]
    bench = Probes(machine, seconds / 2 / 10)
    first, second, last = machine.cache_bytes
    footprints = first // 2, second // 2, min(last // 2, 4 * second), min(8 * last, _LARGEST_FOOTPRINT)
    rate = bench.vector_rate()
    measured = dataclasses.replace(
        machine,
        bandwidth=tuple(map(bench.bandwidth, footprints)),  # type: ignore[arg-type]
        vector_rate=rate,
        launch_seconds=bench.launch_seconds(),
        wake_seconds=bench.wake_seconds() if machine.threads > 1 else machine.wake_seconds,
        measured_flops={dtype.name: {} for dtype in DTYPES},
    )
    bench = Probes(machine, seconds / 2 / len(probes))
    for op, dtype in probes:
        # One instruction of each vector's time goes to keeping the result alive.
        measured.measured_flops[dtype.name][op.name] = round(max(bench.op_seconds(op, dtype) * rate - 1, 0.5), 2)
    return measured


def _is_measured(op: ScalarOp, dtype: DType) -> bool:
    return kind(dtype) in op.kinds and op.name not in _MIXED_OPERANDS


class Probes:
    """Each measurement takes about `seconds`."""

    def __init__(self, machine: Machine, seconds: float) -> None:
        self.machine, self.seconds = machine, seconds

    def kernel(self, pointers: int, task: Callable[[Function, Operand, list[Operand]], None]) -> Kernel:
        f = Function(Module(self.machine), "probe", KERNEL_PARAMS)
        loaded = [f.let("ptr", f"load ptr, {_offset(f, f.params[0], i64(8 * k))}") for k in range(pointers)]
        f.loop(f.params[1], f.params[2], 1, lambda number, _: task(f, number, loaded))
        f.finish()
        symbol = "probe_" + hashlib.sha256(str(f.module).encode()).hexdigest()[:20]
        return symbol, str(f.module).replace("@probe(", f"@{symbol}(")

    def times(
        self, kernel: Kernel, launches: Sequence[Launch], arena: int, data: Sequence[np.ndarray], rest: float = 0.0
    ) -> list[float]:
        run = load(NativeProgram(dict([kernel]), tuple(launches), (), (), tuple(data), arena, 0.0), self.machine)
        times: list[float] = []
        deadline = time.perf_counter() + self.seconds
        while len(times) < _REPEATS or time.perf_counter() < deadline:
            if rest:
                time.sleep(rest)
            started = time.perf_counter()
            run()
            times.append(time.perf_counter() - started)
        return times

    def fastest(self, kernel: Kernel, launches: Sequence[Launch], arena: int, data: Sequence[np.ndarray] = ()) -> float:
        """Whatever else the computer does can only add to a time."""
        return min(self.times(kernel, launches, arena, data))

    def arithmetic(self) -> Kernel:
        """Each task runs independent chains of multiply-adds."""
        one = scalar.constant(F32, np.float32(1).tobytes(), self.machine.vector_bytes // 4)

        def task(f: Function, _: Operand, pointers: list[Operand]) -> None:
            type_ = one.parts[0].type
            factor, *starts = (f.let(type_, f"load volatile {type_}, {pointers[0]}") for _ in range(_CHAINS + 1))
            x = scalar.Value(F32, (factor,))

            def advance(_: Operand, totals: list[Operand]) -> list[Operand]:
                return [scalar.multiply_add(f, x, x, scalar.Value(F32, (total,))).parts[0] for total in totals]

            for total in f.loop(i64(0), i64(_CHAIN_STEPS), 1, advance, starts):
                f.do(f"store volatile {total}, {f.params[3]}")

        return self.kernel(1, task)

    def vector_rate(self) -> float:
        kernel, tasks = self.arithmetic(), 256
        launch = Launch(kernel[0], (Pointer("constant", 0, 0),), tasks, False, 64)
        return tasks * _CHAIN_STEPS * _CHAINS / self.fastest(kernel, [launch], 0, [np.ones(16, F32)])

    def stream(self, blocks: int) -> Kernel:
        """Each task adds a block of two arrays into a third."""
        width = self.machine.vector_bytes
        type_ = vector(width // 4, "i32")

        def task(f: Function, number: Operand, pointers: list[Operand]) -> None:
            start = f.binary("mul", f.binary("urem", number, i64(blocks)), i64(_BLOCK_BYTES))

            def step(at: Operand, _: list[Operand]) -> None:
                for k in range(_UNROLL):
                    a, b, out = (_offset(f, _offset(f, pointer, at), i64(k * width)) for pointer in pointers)
                    f.do(f"store {f.binary('add', *(f.let(type_, f'load {type_}, {x}') for x in (a, b)))}, {out}")

            f.loop(start, f.binary("add", start, i64(_BLOCK_BYTES)), _UNROLL * width, step)

        return self.kernel(3, task)

    def bandwidth(self, footprint: int, shared: bool = False) -> float:
        """Bytes a second over that many bytes, for one core or `shared` among all the threads."""
        blocks = max(footprint // 3 // _BLOCK_BYTES, 1)
        kernel, tasks = self.stream(blocks), max(4 * blocks, 4096)
        # Constants, because they are written once beforehand: memory that never was reads as one shared page of zeros.
        arrays = [np.ones(blocks * _BLOCK_BYTES + 64, np.uint8) for _ in range(3)]
        arrays = [array[-array.ctypes.data % 64 :] for array in arrays]
        launch = Launch(kernel[0], tuple(Pointer("constant", k, 0) for k in range(3)), tasks, False, 0)
        # A launch for each pass, so that no thread finds in its cache what a program's single pass would not.
        launches = [launch._replace(tasks=blocks, parallel=True)] * (tasks // blocks) if shared else [launch]
        return 3 * sum(each.tasks for each in launches) * _BLOCK_BYTES / self.fastest(kernel, launches, 0, arrays)

    def launch_seconds(self) -> float:
        kernel, count = self.kernel(0, lambda *_: None), 2000
        return self.fastest(kernel, [Launch(kernel[0], (Pointer("arena", 0, 0),) * 3, 1, False, 0)] * count, 64) / count

    def wake_seconds(self) -> float:
        """What a shared launch loses against a perfect speed-up: between its loss with workers awake and asleep."""
        threads, kernel = self.machine.threads, self.arithmetic()
        alone = Launch(kernel[0], (Pointer("constant", 0, 0),), 16 * threads, False, 64)
        losses = []
        for rest in (0.0, 5 * SPIN_NANOSECONDS / 1e9):
            serial, shared = (
                statistics.median(self.times(kernel, [alone._replace(parallel=parallel)], 0, [np.ones(16, F32)], rest))
                for parallel in (False, True)
            )
            losses.append(max(shared - serial / threads, serial / alone.tasks))
        return statistics.geometric_mean(losses)

    def op_seconds(self, op: ScalarOp, dtype: DType) -> float:
        """The time of an op on one vector, with its operands in the L1 cache."""
        width = self.machine.vector_bytes
        type_ = vector(width // dtype.itemsize, scalar.storage_type(dtype))
        bits = vector(width // dtype.itemsize, f"i{8 * dtype.itemsize}")

        def task(f: Function, _: Operand, pointers: list[Operand]) -> None:
            def one(at: Operand, total: Operand) -> Operand:
                loads = [f.let(type_, f"load {type_}, {_offset(f, pointer, at)}") for pointer in pointers[1:]]
                assert op.result
                operands = [scalar.from_storage(f, dtype, [operand]) for operand in loads]
                (result,) = scalar.apply(f, op.name, op.result(dtype), operands).parts
                cast = "sext" if op.result(dtype) != dtype else "bitcast"
                return f.binary("add", total, f.let(bits, f"{cast} {result} to {bits}"))

            def step(at: Operand, totals: list[Operand]) -> list[Operand]:
                return [one(f.binary("add", at, i64(k * width)), total) for k, total in enumerate(totals)]

            zeros = [Operand(bits, "zeroinitializer")] * _UNROLL
            for total in f.loop(i64(0), i64(_BLOCK_BYTES), _UNROLL * width, step, zeros):
                f.do(f"store volatile {total}, {pointers[0]}")

        low, high = (1, 20) if kind(dtype) == "i" or op.name == "acosh" else (0.1, 0.9)
        data = np.random.default_rng(0).uniform(low, high, (op.arity, _BLOCK_BYTES // dtype.itemsize)).astype(dtype)
        kernel, tasks = self.kernel(1 + op.arity, task), 256
        pointers = Pointer("arena", 0, 0), *(Pointer("constant", k, 0) for k in range(op.arity))
        seconds = self.fastest(kernel, [Launch(kernel[0], pointers, tasks, False, 0)], 64, list(data))
        return seconds / tasks / (_BLOCK_BYTES // width)


def _offset(f: Function, pointer: Operand, bytes_: Operand) -> Operand:
    return f.let("ptr", f"getelementptr i8, {pointer}, {bytes_}")
