"""Runs one scalar op over arrays in generated code, for any target that this computer can run."""

import ctypes
import functools

import ml_dtypes
import numpy as np

from eqsat.errors import UnsupportedError
from eqsat.ir.types import kind, real_dtype
from eqsat_codegen.machine import host_machine, named_machine, require_runnable
from eqsat_codegen.native import jit, scalar
from eqsat_codegen.native.launches import KERNEL_PARAMS
from eqsat_codegen.native.llvm_text import Function, Module, i64, vector


@functools.cache
def machines():
    """This computer, and one of each older kind that has code paths of its own."""
    found = {"host": host_machine()}
    for cpu in ("haswell", "x86-64"):
        try:
            require_runnable(named_machine(cpu))
        except UnsupportedError:
            continue
        found[cpu] = named_machine(cpu)
    return found


def load_kernel(module, name):
    """A Python function of (arrays, first task, end task)."""
    library = jit.link([jit.compile_object(str(module), module.machine)], [name])
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)

    def call(arrays, first, end):
        pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        signature(library[name])(pointers, first, end, None)

    return call


def op_module(machine, op, dtype, args, lanes):
    """A kernel over planes: each part of each array operand, then of the result. A NumPy scalar is a constant."""
    fn = Function(Module(machine), "kernel", KERNEL_PARAMS)
    dtypes = [x.dtype for x in args if x.ndim] + [dtype]
    count = sum(1 + (kind(each) == "c") for each in dtypes)
    places = [fn.let("ptr", f"getelementptr ptr, {fn.params[0]}, {i64(k)}") for k in range(count)]
    pointers = iter([fn.let("ptr", f"load ptr, {place}") for place in places])

    def body(position, _):
        def address(of):
            return fn.let("ptr", f"getelementptr {scalar.storage_type(of)}, {next(pointers)}, {position}")

        def load(of):
            type_ = vector(lanes, scalar.storage_type(of))
            parts = [fn.let(type_, f"load {type_}, {address(of)}, align 1") for _ in range(1 + (kind(of) == "c"))]
            return scalar.from_storage(fn, of, parts)

        values = [load(x.dtype) if x.ndim else scalar.constant(x.dtype, x.tobytes(), lanes) for x in args]
        result = scalar.multiply_add(fn, *values) if op == "multiply_add" else scalar.apply(fn, op, dtype, values)
        for part in scalar.to_storage(fn, result):
            fn.do(f"store {part}, {address(dtype)}, align 1")

    fn.loop(fn.params[1], fn.params[2], lanes, body)
    fn.finish()
    return fn.module


def compile_op(machine, op, dtype, args, lanes=8):
    kernel = load_kernel(op_module(machine, op, dtype, args, lanes), "kernel")

    def run(*args):
        arrays = [x for x in args if x.ndim]
        size = len(arrays[0])
        padded = size + -size % lanes
        planes = [np.resize(part, padded) for x in arrays for part in parts_of(x)]
        outputs = [np.empty(padded, real_dtype(dtype)) for _ in range(1 + (kind(dtype) == "c"))]
        kernel(planes + outputs, 0, padded)
        return np.stack(outputs, axis=-1).view(dtype)[:size, 0]

    return run


def run_op(machine, op, dtype, *args, lanes=8):
    return compile_op(machine, op, dtype, args, lanes)(*args)


def parts_of(x):
    return (x.real, x.imag) if kind(x.dtype) == "c" else (x,)


def special_values(dtype):
    if kind(dtype) == "b":
        return np.array([False, True])
    if kind(dtype) in "iu":
        limits = np.iinfo(dtype)
        numbers = [0, 1, 2, 3, 7, limits.bits - 1, limits.bits, 100, -1, -2, -7, limits.max, limits.min, limits.min + 1]
        return np.array([n for n in numbers if n >= limits.min], dtype)
    if kind(dtype) == "c":
        parts = np.array([0.0, -0.0, 1, -1, 2.5, np.inf, -np.inf, np.nan], real_dtype(dtype))
        return np.stack(all_pairs(parts), axis=-1).view(dtype)[:, 0]
    info = ml_dtypes.finfo(dtype)
    extremes = [info.smallest_subnormal, info.smallest_normal, info.max, 0.5 - info.eps / 4, 1 / info.eps + 1]
    positive = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 127, 128, 256, 1000, np.inf, np.nan, *map(float, extremes)])
    return np.concatenate([positive, -positive]).astype(dtype)


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def random_bits(rng, dtype, size):
    if kind(dtype) == "b":
        return rng.random(size) < 0.5
    return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)


def ordinary_values(rng, dtype, size):
    if kind(dtype) == "c":
        return (3 * rng.standard_normal(2 * size)).astype(real_dtype(dtype)).view(dtype)
    values = 10 * rng.standard_normal(size)
    return (values if kind(dtype) == "f" else values.astype(np.int64)).astype(dtype)


def assert_identical(got, want, args=(), signed_zeros=True):
    """The same bits, but for NaN payloads."""
    assert got.dtype == want.dtype
    same = np.ones(got.shape, bool)
    with np.errstate(all="ignore"):
        for a, b in zip(parts_of(got), parts_of(want)):
            if kind(a.dtype) == "f":
                same &= (np.isnan(a) & np.isnan(b)) | (
                    (a == b) & ((np.signbit(a) == np.signbit(b)) | (not signed_zeros))
                )
            else:
                same &= a == b
    operands = [x[~same][:4] if x.ndim else x for x in args]
    assert same.all(), f"{(~same).sum()} differ: {operands} gave {got[~same][:4]}, not {want[~same][:4]}"
