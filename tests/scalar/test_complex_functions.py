"""The inexact ops on complex numbers, against mpmath on ordinary values and NumPy on special ones."""

import mpmath
import numpy as np
import pytest

from eqsat.ir.scalar_ops import SCALAR_OPS, evaluate
from eqsat.ir.types import C64, C128
from scalar_harness import all_pairs, machines, ordinary_values, parts_of, run_op, special_values

pytestmark = [
    pytest.mark.parametrize("dtype", [C64, C128], ids=str),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

EXACT = {
    **{name: getattr(mpmath, name) for name in ("sqrt", "exp", "expm1", "log", "log10", "log1p", "sign")},
    **{
        name: getattr(mpmath, name)
        for base in ("sin", "cos", "tan")
        for name in (base, f"a{base}", f"{base}h", f"a{base}h")
    },
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "pow": lambda a, b: a**b,
    "abs": abs,
    "signum": mpmath.sign,
    "rsqrt": lambda z: 1 / mpmath.sqrt(z),
    "exp2": lambda z: 2**z,
    "log2": lambda z: mpmath.log(z, 2),
    "logistic": lambda z: 1 / (1 + mpmath.exp(-z)),
    "atan2": lambda y, x: -1j * mpmath.log((x + 1j * y) / mpmath.sqrt(x * x + y * y)),
}
# What the bound is multiplied by, from the result and the operands.
CONDITION = {
    "pow": lambda _, a, b: 1 + abs(b * mpmath.log(a)),
    "exp2": lambda _, z: 1 + abs(z),
    "logistic": lambda result, _: 1 + abs(result),
    "atan2": lambda result, y, x: (1 + 1 / abs(result)) * (abs(x) ** 2 + abs(y) ** 2) / abs(x * x + y * y),
}


def largest_error(name, dtype, args):
    """Relative to the exact result's modulus, in units of the machine epsilon."""
    results = [run_op(machine, name, SCALAR_OPS[name].result(dtype), *args) for machine in machines().values()]
    worst = 0
    with mpmath.workprec(120):
        for k, point in enumerate(zip(*np.broadcast_arrays(*args))):
            point = [mpmath.mpc(complex(z)) for z in point]
            exact = EXACT[name](*point)
            scale = abs(exact) * CONDITION.get(name, lambda *_: 1)(exact, *point)
            errors = [float(abs(complex(got[k]) - exact) / scale) for got in results]
            worst = np.max([worst, *errors])
    return worst / np.finfo(dtype).eps


@pytest.mark.parametrize("name", EXACT)
def test_within_four_epsilons_normwise(name, dtype):
    rng = np.random.default_rng(0)
    scales = rng.choice([1, 1, 0.2, 1e-6], 120).astype(dtype)
    args = [ordinary_values(rng, dtype, 120) * scales for _ in range(SCALAR_OPS[name].arity)]
    if name == "pow":
        args[0] = ordinary_values(rng, dtype, 120)
    assert largest_error(name, dtype, args) <= 4


@pytest.mark.parametrize("exponent", [-3, -1, 0, 1, 2, 7, 0.5, 1j])
def test_powers_with_a_constant(exponent, dtype):
    assert (
        largest_error("pow", dtype, [ordinary_values(np.random.default_rng(0), dtype, 50), dtype.type(exponent)]) <= 4
    )


@pytest.mark.parametrize("name", ["mul", "div", "abs", "sign", "signum", "sqrt", "exp", "log", "log2", "tanh", "acos"])
def test_special_values_are_numpys(name, dtype):
    op, values = SCALAR_OPS[name], special_values(dtype)
    args = all_pairs(values) if op.arity == 2 else (values,)
    want = evaluate(name, op.result(dtype), *args)
    for machine in machines().values():
        for got, wanted in zip(parts_of(run_op(machine, name, want.dtype, *args)), parts_of(want)):
            np.testing.assert_allclose(got, wanted, rtol=4 * np.finfo(dtype).eps)


def test_every_complex_function_is_covered(dtype):
    assert {name for name, op in SCALAR_OPS.items() if dtype.kind in op.kinds and not op.exact} <= set(EXACT)


@pytest.mark.parametrize("name", ["abs", "sqrt", "log"])
def test_extreme_moduli_and_the_unit_circle(name, dtype):
    rng = np.random.default_rng(0)
    turns = np.exp(1j * rng.uniform(-4, 4, 300) * rng.choice([1, 1e-4], 300))
    moduli = 2 ** (rng.uniform(-0.97, 0.97, 300) * np.finfo(dtype).maxexp * rng.integers(0, 2, 300))
    assert largest_error(name, dtype, [(moduli * turns).astype(dtype)]) <= 4
