"""Every scalar op on every dtype means the same in each emitted form as in the interpreter."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from eqsat.interpreter import interpret
from eqsat.ir import build
from eqsat.ir.lowering import as_generic
from eqsat.ir.nodes import Program
from eqsat.ir.scalar_ops import SCALAR_OPS
from eqsat.ir.types import BF16, BOOL, C64, C128, F16, F32, F64, I32, I64, NATIVE_DTYPES, kind
from eqsat_codegen import linalg, stablehlo
from mlir_oracles import assert_same, read_back, run_iree, run_xla

U8 = np.dtype("uint8")
# The sign of a zero tie is unspecified, and so is any rounding of a function.
ZERO_TIES = ("max", "min", "fmax", "fmin", "clamp")


def samples(dtype, tame):
    if kind(dtype) == "b":
        values = [False, True]
    elif kind(dtype) in "iu":
        info = np.iinfo(dtype)
        values = [info.min, info.max, 0, 1, 2, 3, 7, info.bits, 50, *((-1, -2, -7) if info.min else (info.max - 6,))]
    elif kind(dtype) == "c":
        values = [0.5 + 0.25j, -1.5 + 0.75j, 0.5 - 2j, -0.25 - 0.5j, 2 + 1j] + [0j, 3j] * (not tame)
    else:
        values = [0.25, 0.5, 0.75, 1.5, 2.5, 8]
        if not tame:
            values += [0.0, -0.0, -0.5, -1.5, -7, 1, 1000, np.inf, -np.inf, np.nan, 2000 if dtype == F16 else 1e20]
    pairs = np.array(list(itertools.product(values, repeat=2)), dtype)
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def applications(dtype, exact, size):
    a, b = params = (build.param(0, dtype, (size,)), build.param(1, dtype, (size,)))
    nodes = {}
    for name, row in SCALAR_OPS.items():
        rounds = (not row.exact and kind(dtype) in "fc") or name in ZERO_TIES or kind(dtype) == "c"
        rounds |= dtype in (F16, BF16) and name in ("sign", "nextafter")  # NumPy's 16-bit loops pick other zeros
        if kind(dtype) not in row.kinds or rounds == exact or (name == "complex" and dtype not in (F32, F64)):
            continue
        if name == "cast":
            nodes |= {f"cast to {to}": build.cast(a, to) for to in NATIVE_DTYPES if to != dtype}
        elif name == "bitcast":
            alike = [to for to in NATIVE_DTYPES[1:] if to.itemsize == dtype.itemsize and to != dtype]
            if dtype != C128:
                back = (build.pointwise(name, build.pointwise(name, a, dtype=to), dtype=dtype) for to in alike)
                nodes |= {f"bitcast {k}": node for k, node in enumerate(back)}
        elif name == "reduce_precision":
            nodes[name] = build.pointwise(name, a, build.splat(3, I32), build.splat(1, I32))
        elif name == "select":
            nodes[name] = build.pointwise(name, build.pointwise("eq", a, b), a, build.splat(1, dtype))
        else:
            nodes[name] = build.pointwise(name, *(a, b, build.splat(2, dtype))[: row.arity])
    return list(nodes), Program(params, tuple(nodes.values()))


def check(dtype, run, emit, tame=False, skipped=()):
    for exact in (True, False):
        args = samples(dtype, tame and not exact)
        names, program = applications(dtype, exact, len(args[0]))
        kept = [k for k, name in enumerate(names) if not any(word in name for word in skipped)]
        program = program.with_roots([program.results[k] for k in kept])
        if kept:
            tolerance = 0 if exact or kind(dtype) in "biu" else 20 * float(ml_dtypes.finfo(dtype).eps)
            tolerance = max(tolerance, 1e-4) if run is run_iree and tolerance else tolerance
            for k, got, wanted in zip(kept, run(emit(program), *args), interpret(program, *args), strict=True):
                assert_same([got], [wanted], tolerance, names[k])


def as_linalg(program):
    return linalg.emit(program.transformed(lambda node: as_generic(node) if node.op == "pointwise" else node))


@pytest.mark.parametrize("emit", [as_linalg, stablehlo.emit])
@pytest.mark.parametrize("dtype", NATIVE_DTYPES, ids=str)
def test_reads_back(dtype, emit):
    check(dtype, read_back, emit, tame=kind(dtype) == "c")


@pytest.mark.parametrize("dtype", [BOOL, U8, I64, BF16, F64, C64], ids=str)
def test_xla_agrees(dtype):
    check(dtype, run_xla, stablehlo.emit, tame=True)


@pytest.mark.parametrize("dtype", [U8, I32, F32, C64], ids=str)  # IREE cannot link most float64 functions
def test_iree_agrees(dtype):
    check(dtype, run_iree, as_linalg, tame=True, skipped=("bfloat16",))
