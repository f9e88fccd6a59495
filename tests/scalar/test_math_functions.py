"""The functions that are within 2 ULP, and what must hold of every op whatever the lanes and the target."""

import numpy as np
import pytest

from eqsat.ir.scalar_ops import SCALAR_OPS, evaluate
from eqsat.ir.types import BF16, C64, F16, F32, F64, HALVES, I32, kind
from eqsat_codegen.machine import host_machine, named_machine
from eqsat_codegen.native import jit
from scalar_accuracy import FUNCTIONS, exact_values, largest_errors, samples, ulp_errors
from scalar_harness import assert_identical, machines, op_module, run_op

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
on_each_machine = pytest.mark.parametrize("cpu", machines())
at_each_width = pytest.mark.parametrize("dtype", [F32, F64], ids=str)


def assert_within_two_ulp(name, dtype, args):
    if dtype == F64 and np.finfo(np.longdouble).nmant < 63:
        pytest.skip("the oracle needs a long double that is wider than float64")
    for cpu, (error, where) in largest_errors(name, dtype, [args], machines()).items():
        assert error <= 2, f"{name}{where} on {cpu}"


@at_each_width
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_two_ulp(name, dtype):
    size = 1500 if name.startswith("erf") and dtype == F64 else 40_000
    assert_within_two_ulp(name, dtype, samples(name, dtype, size, np.random.default_rng(1)))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "logistic", "rsqrt", "erf"])
def test_every_half_is_nearly_correctly_rounded(name, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    assert ulp_errors(run_op(host_machine(), name, dtype, every), exact_values(name, every)).max() < 0.501


@at_each_width
@pytest.mark.parametrize("number", [0, 1, 2, 3, 4, 5, 6, -1, -2, -3, 0.5, -0.5, 1.5, -1.5, 2.2, 101, np.inf, np.nan])
def test_powers_with_a_constant(number, dtype):
    x, y = samples("pow", dtype, 10_000, np.random.default_rng(1))
    assert_within_two_ulp("pow", dtype, (x, dtype.type(number)))
    if number in (0, 1, 2.2, -2):
        assert_within_two_ulp("pow", dtype, (dtype.type(number), y))


@on_each_machine
@at_each_width
def test_whole_answers_are_exact(cpu, dtype):
    k = np.arange(11, dtype=dtype)
    cases = [("log10", [10**k], k), ("log2", [2**-k], 0 - k), ("exp2", [k], 2**k), ("cbrt", [k**3], k)]
    cases += [("rsqrt", [4**k], 2**-k), ("hypot", [3 * k, 4 * k], 5 * k)]
    cases += [("exp", [0 * k], k**0), ("cos", [k * 1e-10], k**0), ("logistic", [0 * k], k**0 / 2)]
    cases += [(name, [20 + k * 1e5], k**0) for name in ("tanh", "erf", "logistic") if dtype == F32]
    cases += [("pow", [k, np.full_like(k, n)], k**n) for n in (1, 2, 3)] + [("pow", [dtype.type(10), k], 10**k)]
    for name, args, want in cases:
        assert_identical(run_op(machines()[cpu], name, dtype, *args), want, args)


@on_each_machine
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "logistic"])
def test_bounded_functions_stay_bounded(cpu, name):
    peaks = np.pi / 2 * np.arange(100).repeat(500) + np.random.default_rng(0).normal(0, 1e-3, 50_000)
    x = np.concatenate([peaks, np.linspace(3, 20, 200_000)]).astype(F32)
    assert abs(run_op(machines()[cpu], name, F32, x)).max() == 1


@pytest.mark.parametrize(
    ("name", "dtype"), [("exp", F32), ("log", F64), ("tanh", F32), ("sin", F64), ("pow", F32), ("mod", F32)], ids=str
)
def test_a_result_depends_on_neither_the_lanes_nor_its_neighbours(name, dtype):
    rng = np.random.default_rng(0)
    args = samples(name, dtype, 2000, rng)
    want = run_op(host_machine(), name, dtype, *args)
    for lanes in (1, 2, 16, 64):
        order = rng.permutation(len(want))
        assert_identical(run_op(host_machine(), name, dtype, *(x[order] for x in args), lanes=lanes), want[order])


@pytest.mark.parametrize("dtype", [I32, F16, BF16, F64, C64], ids=str)
def test_compiles_for_aarch64_without_compiler_rt(dtype):
    machine = named_machine("neoverse-n1")
    for op in SCALAR_OPS.values():
        if kind(dtype) in op.kinds and op.result and op.name not in ("select", "reduce_precision", "complex"):
            module = op_module(machine, op.name, op.result(dtype), [np.zeros(4, dtype)] * op.arity, 4)
            code = jit.compile_object(str(module), machine)
            assert not any(helper in code for helper in (b"__trunc", b"__extend", b"__div", b"__gnu_")), op.name


@pytest.mark.parametrize("shape", [(), (1,), (3,)], ids=str)
def test_the_meaning_of_a_half_power_does_not_depend_on_the_shapes(shape):
    for base, want in ((-np.inf, np.inf), (-0.0, 0.0)):
        got = evaluate("pow", F32, np.full(shape, base, F32), np.float32(0.5))
        assert_identical(got, np.full(shape, want, F32))
