"""The ops that must give NumPy's bits, at every dtype and on every kind of target."""

import numpy as np
import pytest

from eqsat.ir.scalar_ops import SCALAR_OPS, evaluate
from eqsat.ir.types import BF16, BOOL, F16, F32, F64, HALVES, I32, INTEGERS, NATIVE_DTYPES, kind
from scalar_harness import (
    all_pairs,
    assert_identical,
    machines,
    ordinary_values,
    random_bits,
    run_op,
    special_values,
)

pytestmark = [pytest.mark.parametrize("cpu", machines()), pytest.mark.filterwarnings("ignore::RuntimeWarning")]
OWN_TESTS = {"select", "cast", "bitcast", "reduce_precision"}
INEXACT_ON_COMPLEX = {"mul", "div", "pow", "abs", "sign", "signum", "sqrt"}
ZERO_TIES = {"max", "min", "fmax", "fmin", "clamp"}


def operands(dtype, arity):
    rng = np.random.default_rng(0)
    pairs = all_pairs(special_values(dtype))
    firsts = (*pairs, rng.permutation(pairs[0]))[:arity]
    return [np.concatenate([x, random_bits(rng, dtype, 2000), ordinary_values(rng, dtype, 2000)]) for x in firsts]


def check(cpu, name, dtype, *args):
    got = run_op(machines()[cpu], name, dtype, *args)
    assert_identical(got, evaluate(name, dtype, *args), (np.str_(name), *args), signed_zeros=name not in ZERO_TIES)


def is_exact(op, dtype):
    if kind(dtype) not in op.kinds or op.name in OWN_TESTS or (op.name == "complex" and dtype in HALVES):
        return False
    return kind(dtype) in "biu" or (op.exact and not (kind(dtype) == "c" and op.name in INEXACT_ON_COMPLEX))


@pytest.mark.parametrize("dtype", NATIVE_DTYPES, ids=str)
def test_exact_ops(cpu, dtype):
    for op in SCALAR_OPS.values():
        if is_exact(op, dtype):
            check(cpu, op.name, op.result(dtype), *operands(dtype, op.arity))
    a, b = operands(dtype, 2)
    check(cpu, "select", dtype, random_bits(np.random.default_rng(0), BOOL, len(a)), a, b)


@pytest.mark.parametrize("dtype", NATIVE_DTYPES, ids=str)
def test_casts(cpu, dtype):
    (x,) = operands(dtype, 1)
    if kind(dtype) == "f":
        edges = np.ldexp(1.0, [7, 8, 15, 16, 31, 32, 63, 64]).astype(dtype)
        x = np.concatenate([x, edges, -edges, np.nextafter(edges, dtype.type(0))])
    if kind(dtype) in "iu":
        ties = np.array([(257 << shift) + nudge for shift in range(0, 55, 3) for nudge in (-1, 0, 1)])
        x = np.concatenate([x, ties.astype(dtype), (-ties).astype(dtype)])
    for target in NATIVE_DTYPES:
        check(cpu, "cast", target, x)
        if target.itemsize == dtype.itemsize and BOOL not in (dtype, target):
            check(cpu, "bitcast", target, x[x == x])


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_half_and_every_tie_between_two(cpu, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    check(cpu, "cast", F32, every)
    ties = (every[:-1].astype(F64) + every[1:].astype(F64)) / 2
    for source in (F32, F64):
        exact = np.append(ties, 65520).astype(source)
        check(cpu, "cast", dtype, np.concatenate([exact, np.nextafter(exact, 0), np.nextafter(exact, np.inf)]))


@pytest.mark.parametrize("dtype", [INTEGERS[k] for k in (0, 2, 3, 5, 7)], ids=str)
def test_constant_integer_operands(cpu, dtype):
    (x,) = operands(dtype, 1)
    for number in np.array([0, 1, 7, 8, -1, -4]).astype(dtype):
        for name in ("div", "rem", "floor_div", "mod", "pow"):
            check(cpu, name, dtype, x, number)


def test_constant_float_operands(cpu):
    (x,) = operands(F32, 1)
    for number in np.array([0, np.nan], F32):
        for name in ("max", "min", "fmax", "div", "mod"):
            check(cpu, name, F32, x, number)
            check(cpu, name, F32, number, x)


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_reduce_precision(cpu, dtype):
    (x,) = operands(dtype, 1)
    rng = np.random.default_rng(0)
    check(cpu, "reduce_precision", dtype, x, *(rng.integers(low, 14, len(x), I32) for low in (1, 0)))
    check(cpu, "reduce_precision", dtype, x, np.int32(11), np.int32(60))


def test_any_nonzero_byte_is_true(cpu):
    got = run_op(machines()[cpu], "not", BOOL, np.arange(256, dtype=np.uint8).view(BOOL))
    assert got.view(np.uint8).tolist() == [1] + [0] * 255


@pytest.mark.parametrize("dtype", NATIVE_DTYPES, ids=str)
def test_multiply_add(cpu, dtype):
    rng = np.random.default_rng(0)
    a, b, c = (
        (rng.integers(0, 9, 64) + (1j * rng.integers(0, 9, 64) if kind(dtype) == "c" else 0)).astype(dtype)
        for _ in range(3)
    )
    assert_identical(run_op(machines()[cpu], "multiply_add", dtype, a, b, c), a * b + c)
