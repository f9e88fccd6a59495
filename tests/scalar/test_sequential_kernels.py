"""Scans, folds and scatters against the interpreter."""

import numpy as np
import pytest

from eqsat.interpreter import evaluate_node
from eqsat.ir import build
from eqsat.ir.nodes import Program
from eqsat.ir.types import BOOL, C64, C128, F16, F32, F64, I32, I64
from eqsat_codegen.machine import current_machine
from eqsat_codegen.native import sequential
from eqsat_codegen.native.llvm_text import Module
from scalar_harness import assert_identical, load_kernel, ordinary_values

MARGIN = 1024


@pytest.fixture(autouse=True, params=["whole", "in legs"])
def walks(request, monkeypatch):
    if request.param == "in legs":
        monkeypatch.setattr(sequential, "_LONGEST_WALK", 8)
        monkeypatch.setattr(sequential, "_LEG", 7)


def params(*arrays):
    return [build.param(k, x.dtype, x.shape) for k, x in enumerate(arrays)]


def check(node, *args):
    """Run the tasks one by one, backwards if they may be, with a margin around each result that must stay as it is."""
    module = Module(current_machine())
    tasks, in_order = sequential.emit_sequential(module, "kernel", node)
    kernel = load_kernel(module, "kernel")
    wanted = evaluate_node(node, *args)
    wanted = wanted if node.op == "fold" else [wanted]
    blocks = [np.full(x.nbytes + 2 * MARGIN, 0x55, np.uint8) for x in wanted]
    results = [block[MARGIN:-MARGIN].view(x.dtype).reshape(x.shape) for block, x in zip(blocks, wanted)]
    if node.op == "scatter":
        results[0][...] = args[0]
        args = (np.zeros_like(args[0]), *args[1:])
    for task in range(tasks) if in_order else reversed(range(tasks)):
        kernel([*args, *results], task, task + 1)
    for block, got, want in zip(blocks, results, wanted):
        assert_identical(got, want)
        assert (block[:MARGIN] == 0x55).all() and (block[-MARGIN:] == 0x55).all()


@pytest.mark.parametrize("shape", [(1,), (100,), (7, 3), (3, 1, 70), (2, 5, 3, 7), (3, 2500)], ids=str)
@pytest.mark.parametrize(("op", "dtype"), [("add", F32), ("max", I64), ("add", F16), ("sub", C128), ("xor", BOOL)])
def test_scan(shape, op, dtype):
    x = ordinary_values(np.random.default_rng(0), dtype, np.prod(shape)).reshape(shape)
    for axis in range(len(shape)):
        check(build.scan(op, *params(x), axis), x)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((50,), (0,)),
        ((7, 9), (1,)),
        ((9, 70), (0,)),
        ((3, 4, 5, 6), (0, 2)),
        ((3, 4, 5, 6), (1, 3)),
        ((5, 0), (1,)),
        ((0, 5), (0,)),
        ((4, 1), (1,)),
        ((6,), ()),
    ],
    ids=str,
)
def test_fold_with_two_accumulators(shape, axes):
    rng = np.random.default_rng(0)
    total, count, x, k = (build.param(number, dtype, ()) for number, dtype in enumerate((F64, I32, F64, I32)))
    halved = build.pointwise("mul", total, build.reshape(build.splat(0.5, F64), ()))
    picked = build.pointwise("select", build.pointwise("gt", x, total), k, count)
    body = Program((total, count, x, k), (build.pointwise("add", halved, x), picked))
    kept = tuple(n for axis, n in enumerate(shape) if axis not in axes)
    args = rng.standard_normal(shape), rng.integers(0, 99, shape, I32), np.array(rng.random(kept)), np.array(-1, I32)
    nodes = params(*args)
    check(build.fold(nodes[:2], nodes[2:], axes, body), *args)


@pytest.mark.parametrize("run", [(), (0,), (3,), (2, 75), (301,)], ids=str)
@pytest.mark.parametrize("dtype", [F32, C64], ids=str)
@pytest.mark.parametrize("combine", [None, "sub"])
def test_scatter_keeps_the_order_and_skips_what_is_outside(run, dtype, combine):
    rng = np.random.default_rng(0)
    size = int(np.prod(run))
    edges = [0, -1, 300 - size, 301 - size, np.iinfo(I64).max, np.iinfo(I64).min]
    positions = np.append(rng.integers(-20, 320, 194), edges).reshape(20, 10)
    base = ordinary_values(rng, dtype, 300).reshape(10, 30)
    values = ordinary_values(rng, dtype, 200 * size).reshape(20, 10, *run)
    pair = tuple(build.param(k, dtype, ()) for k in range(2))
    region = Program(pair, (build.pointwise(combine, *pair),)) if combine else None
    check(build.scatter(*params(base, positions, values), region), base, positions, values)
