"""Emitted NumPy source runs, and gives what the interpreter gives."""

import ast

import numpy as np
import pytest

from eqsat.interpreter import interpret
from eqsat.ir import build, maps
from eqsat.ir.elements import Apply, Cat, Load, Position, Reduce, Scalar
from eqsat.ir.index import combine, variable
from eqsat.ir.lowering import lowered
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Callee, Origin, Program
from eqsat.ir.scalar_ops import REDUCTIONS, SCALAR_OPS
from eqsat.ir.types import BF16, BOOL, C64, F16, F32, F64, I32, I64, NATIVE_DTYPES, Symbol, kind, to_bits
from eqsat.options import Options
from eqsat.pipeline import choose
from eqsat_codegen.numpy_source import emit
from eqsat_rules.authoring.random_programs import random_program


def load(program, **options):
    module = {}
    exec(emit(program, **options), module)
    return module


def assert_runs_alike(program, rtol=0.0):
    rng = np.random.default_rng(0)
    args = [np.asarray(rng.uniform(-5 * (kind(p.dtype) != "u"), 5, p.shape)).astype(p.dtype) for p in program.params]
    copies = [arg.copy() for arg in args]
    with np.errstate(all="ignore"):
        got = load(program)["main"](*copies)
    expected = interpret(program, *args)
    for actual, wanted in zip([*(got if len(expected) != 1 else [got]), *copies], [*expected, *args], strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), emit(program)
        np.testing.assert_allclose(actual.astype(complex), wanted.astype(complex), rtol, rtol, err_msg=emit(program))


def program_of(function, *types):
    params = tuple(build.param(k, *type_) for k, type_ in enumerate(types))
    results = function(*params)
    return Program(params, results if isinstance(results, tuple) else (results,))


@pytest.mark.parametrize("op", sorted(SCALAR_OPS.keys() - {"cast", "bitcast", "reduce_precision"}))
def test_scalar_ops_with_arrays_and_literals(op):
    row = SCALAR_OPS[op]
    for dtype in NATIVE_DTYPES:
        if kind(dtype) in row.kinds and (op != "complex" or dtype in (F32, F64)):
            dtypes = [BOOL if op == "select" and k == 0 else dtype for k in range(row.arity)]
            params = tuple(build.param(k, d, (7,)) for k, d in enumerate(dtypes))
            literals = [build.splat(3 if kind(d) in "bu" else -3, d) for d in dtypes]
            mixes = [params, literals, [*params[:1], *literals[1:]], [*literals[:-1], params[-1]]]
            tolerance = 0 if row.exact and kind(dtype) != "c" else 1e-2 if dtype.itemsize == 2 else 1e-5
            assert_runs_alike(Program(params, tuple(build.pointwise(op, *mix) for mix in mixes)), tolerance)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions_keep_their_dtype(op):
    for dtype in (BOOL, np.dtype("int8")) + (F16, BF16, F32) * (op not in ("and", "or", "xor")):
        assert_runs_alike(program_of(lambda x: build.reduce(op, x, [1]), (dtype, (2, 3))), 1e-6)
        if not op.startswith("arg"):
            assert_runs_alike(program_of(lambda x: build.reduce(op, x, [0, 2]), (dtype, (0, 3, 2))))


ADD = program_of(lambda a, b: build.pointwise("add", a, b), (F32, ()), (F32, ()))
ROW, COLUMN = variable(0, 4), variable(1, 6)
START = build.splat(9, I32)
TENSOR_OPS = {
    "identity": lambda x: x,
    "transposes": lambda x: build.transpose(build.transpose(build.reshape(x, (2, 3, 4)), (2, 0, 1)), (1, 0, 2)),
    "permuting broadcast": lambda x: build.broadcast(x, (6, 2, 4, 3), (2, 0)),
    "reverse": lambda x: build.reverse(x, [1]),
    "slices": lambda x: (
        build.strided_slice(x, (3, 1), (-2, 2), (2, 2)),
        build.strided_slice(x, (2, 4), (1, -1), (1, 3), (0,)),
        build.strided_slice(x, (0, 0), (1, 1), (0, 6)),
    ),
    "windows": lambda x: build.view(x, IndexMap((4, 2, 3), (ROW, combine([(ROW, 1), (variable(2, 3), 1)])))),
    "merged view": lambda x: build.view(x, maps.reshaping((4, 6), (8, 3))),
    "update": lambda x: build.update(x, build.splat(7, F32, (2,)), maps.slicing((3, 5), (-2, 1), (2, 1), (1,))),
    "diagonal update": lambda x: build.update(x, build.cast(build.iota((4,), 0), F32), IndexMap((4,), (ROW, ROW))),
    "stacks": lambda x: build.batch_extract(build.batch_concat([x, build.splat(-0.0, F32, (4, 6))]), 1),
    "concat": lambda x: build.concat([x, build.cast(build.iota((4, 2), 0), F32)], 1),
    "pad": lambda x: build.pad(x, build.splat(np.inf, F32), [(1, 0, 0), (0, 2, 0)]),
    "cutting pad": lambda x: build.pad(x, build.splat(1, F32), [(-3, 1, 1), (2, -4, 2)]),
    "dynamic": lambda x: build.dynamic_update(
        x, build.dynamic_slice(x, [START] * 2, (2, 2)), [build.splat(1, I32)] * 2
    ),
    "take": lambda x: build.take(x, build.iota((3, 2), 0)),
    "scatter": lambda x: build.scatter(x, build.iota((4,), 0), x, ADD),
    "dots": lambda x: tuple(
        build.dot(x, x, build.DotAxes(*axes))
        for axes in (((), (), (1,), (1,)), ((0,), (0,), (1,), (1,)), ((1,), (1,), (), ()), ((), (), (), ()))
    ),
    "matmul": lambda x: build.dot(x, build.transpose(x, (1, 0)), build.DotAxes((), (), (1,), (0,))),
    "scans": lambda x: (build.scan("add", x, 1), build.scan("div", build.cast(x, I32), 0)),
    "casts": lambda x: (build.cast(build.cast(x, C64), BF16), build.pointwise("bitcast", x, dtype=I32)),
    "fold": lambda x: build.results(build.fold([x], [build.splat(1, F32)], [0], ADD)),
    "constants": lambda x: (build.constant(np.arange(99.0).astype(BF16)), build.constant(np.array([[np.nan, 0.1]]))),
    "case": lambda x: build.results(build.case(START, [ADD, ADD], [build.reduce("max", x, [0, 1])] * 2)),
}


@pytest.mark.parametrize("name", TENSOR_OPS)
def test_tensor_ops(name):
    assert_runs_alike(program_of(TENSOR_OPS[name], (F32, (4, 6))), 1e-5)


def test_loop():
    condition = program_of(lambda i, x: build.pointwise("lt", i, START), (I32, ()), (F32, (3,)))
    body = program_of(
        lambda i, x: (build.pointwise("add", i, build.splat(2, I32)), build.pointwise("add", x, x)),
        *[(I32, ()), (F32, (3,))],
    )
    assert_runs_alike(program_of(lambda *xs: build.results(build.loop(condition, body, xs)), (I32, ()), (F32, (3,))))


def test_arguments_are_written_after_everything_is_read():
    a, b = build.param(0, F32, (3,)), build.param(1, F32, (3,))
    assert_runs_alike(Program((a, b), (build.reverse(a, [0]),), writes=((0, b), (1, a))))


def test_a_kernel_is_one_statement_or_one_block():
    x, bias = build.param(0, F32, (4, 6)), build.param(1, F32, (4,))
    steps = (Load(F32, 0, (ROW, COLUMN)), Load(F32, 1, (ROW,)), Apply(F32, "add", (0, 1)))
    first = build.generic((4, 6), (*steps, Scalar(F32, to_bits(2, F32)), Apply(F32, "mul", (2, 3))), [x, bias])
    second = build.generic((4,), (*steps, Apply(F32, "sub", (2, 2)), Reduce(F32, "max", 1, (6,), (3,))), [first, bias])
    third = build.generic((4,), (Position(I64, variable(0, 2)), Cat(I64, 0, 2, (0, 0))), [])
    program = Program((x, bias), (second, third))
    assert_runs_alike(program)
    source = emit(program)
    assert "    t0 = (arg0 + arg1[:, None]) * 2.0  # kernel 1\n" in source
    assert (
        "# kernel 2 begins\n    t1 = t0 + arg1[:, None]\n    t2 = (t1 - t1).max(axis=1)\n    # kernel 2 ends" in source
    )


def test_random_programs_before_and_after_fusion():
    for seed in range(60):
        program = random_program(seed)
        for each in (program, choose(program, Options()).program):
            assert_runs_alike(each, 2e-2 if any(node.dtype == F16 for node in each.nodes) else 1e-4)


def test_a_reduction_reads_with_its_own_axes():
    x, w = build.param(0, F32, (4, 6)), build.param(1, F32, (4, 5))
    sums = lowered(build.reduce("add", w, [0]))
    source = emit(
        Program((x, w), (sums, lowered(build.dot(build.transpose(x, (1, 0)), w, build.DotAxes((), (), (1,), (0,))))))
    )
    assert "arg1.sum(axis=0)  # kernel 1" in source
    assert " @ arg1  # kernel 2" in source


def test_symbolic_extents_come_from_the_arguments():
    rows = Symbol("rows; raise SystemExit")
    main = load(program_of(lambda x, y: build.broadcast(y, (rows, 2)), (F32, (rows,)), (F32, (2,))))["main"]
    assert main(np.zeros(5), np.arange(2.0)).tolist() == [[0, 1]] * 5


def test_a_deep_program_parses():
    x = value = build.param(0, I64, (2,))
    for _ in range(3000):
        value = build.pointwise("sub", build.splat(1, I64), value)
    assert_runs_alike(Program((x,), (value,)))


def test_names_and_lines_stay_text():
    hostile = "\"']\r\nraise SystemExit\x0c\x00 #"
    x = build.param(0, F32, (2,))
    (called,) = build.results(build.call(Callee(hostile, None), [x], [x.type]))
    value = build.pointwise("neg", called)
    value.origin = Origin(hostile, 1)
    program = Program((x,), (value,), name=hostile)
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(emit(program, lines=True))))
    module = load(program, lines=True)
    module["call0"] = lambda x: [x + 1]
    assert module["main"](np.ones(2)).tolist() == [-2, -2]
