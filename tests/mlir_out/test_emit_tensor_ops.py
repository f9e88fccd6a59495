"""Each tensor op, and each kind of generic, gives the interpreter's values in XLA, in IREE and when read back."""

import re

import numpy as np
import pytest

from eqsat.interpreter import interpret
from eqsat.ir import build, maps
from eqsat.ir.build import DotAxes, pointwise, splat
from eqsat.ir.elements import Apply, Cat, Load, Lookup, Position, Reduce, Scalar
from eqsat.ir.index import Index, combine, digit, variable
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Callee, Program
from eqsat.ir.types import BOOL, F16, F32, I32, I64, to_bits
from eqsat_codegen import linalg, stablehlo
from mlir_oracles import FORMS, assert_same, op_counts, read_back, run_iree, run_xla

U8 = np.dtype("uint8")
X, K = build.param(0, F32, (4, 6)), build.param(1, I32, ())
ARGS = (np.random.default_rng(0).permutation(24).reshape(4, 6).astype(F32) - 9, np.array(3, I32))
ROW, COLUMN = variable(0, 4), variable(1, 6)


def emit(program, form):
    return stablehlo.emit(program) if form == "stablehlo" else linalg.emit(program, form)


def region(function, *types):
    params = tuple(build.param(k, *type_) for k, type_ in enumerate(types))
    results = function(*params)
    return Program(params, results if isinstance(results, tuple) else (results,))


def generic(shape, *body, operands=(X,)):
    return build.generic(shape, body, operands)


def load(*indices, operand=0):
    return Load(F32, operand, indices)


def negated(shape, *indices):
    return generic(shape, load(*indices), Apply(F32, "neg", (0,)))


def constant(number):
    return Scalar(F32, to_bits(number, F32))


def plus(*terms, offset=0):
    return combine([(variable(axis, extent), step) for axis, extent, step in terms], offset)


ADD = region(lambda a, b: pointwise("add", a, b), (F32, ()), (F32, ()))
HORNER = region(lambda total, x: pointwise("add", pointwise("mul", total, splat(2, F32)), x), (F32, ()), (F32, ()))
POSITIONS = build.constant(np.array([[20, -1], [3, 23], [3, 99]]))
BYTES = build.cast(pointwise("abs", X), U8)

VIEWS = {
    "transpose": build.transpose(build.reshape(X, (2, 3, 4)), (1, 2, 0)),
    "reshape across axes": build.reshape(X, (3, 1, 8)),
    "reshape of one element": build.reshape(build.reshape(K, (1, 1)), ()),
    "stretch": build.broadcast(build.reshape(X, (4, 1, 6)), (2, 4, 3, 6)),
    "permuting broadcast": build.broadcast(X, (6, 2, 4), (2, 0)),
    "reverse": build.reverse(BYTES, [1]),
    "strided slice": build.strided_slice(X, (1, 1), (1, 2), (1, 3), (0,)),
    "backward slice": build.strided_slice(X, (3, 1), (-2, 2), (2, 2)),
    "windows": build.view(X, IndexMap((2, 4, 3), (plus((0, 2, 2)), plus((1, 4, 1), (2, 3, 1))))),
    "diagonal": build.view(X, IndexMap((2, 4), (variable(1, 4), variable(1, 4).shifted(1)))),
    "merged transpose": build.view(X, maps.reshaping((6, 4), (24,)).through(maps.transposing((4, 6), (1, 0)))),
    "rotation": build.view(X, IndexMap((4, 6), (ROW, digit(COLUMN.shifted(-2), 1, 6)))),
    "stack": build.batch_extract(build.batch_concat([X, splat(-0.0, F32, (4, 6))]), 1),
    "concat": build.concat([X, splat(1, F32, (4, 0)), build.cast(build.iota((4, 2), 0), F32)], 1),
    "pad": build.pad(X, splat(np.inf, F32), [(1, 0, 0), (0, 2, 0)]),
    "cropping pad": build.pad(X, build.cast(K, F32), [(-3, 1, 1), (2, -4, 2)]),
    "constants": build.concat(
        [build.constant(np.arange(99, dtype=F32) / 7), build.constant(F32.type([np.nan, 1e-7]))], 0
    ),
}
INDEXING = {
    "dynamic slice": build.dynamic_slice(X, [K, build.cast(K, U8)], (2, 2)),
    "dynamic update": build.dynamic_update(X, splat(7, F32, (2, 2)), [pointwise("neg", K), K]),
    "take": build.take(X, build.constant(np.array([[23, 0], [7, 7]]))),
    "update": build.update(X, build.slice_axis(X, 1, 0, 2), maps.slicing((0, 3), (1, 1), (4, 2))),
    "strided update": build.update(X, build.constant(F32.type([7, 8])), maps.slicing((3, 5), (-2, 1), (2, 1), (1,))),
    "transposed update": build.update(X, build.reshape(X, (6, 4)), maps.transposing((4, 6), (1, 0))),
    "diagonal update": build.update(X, build.cast(build.iota((4,), 0), F32), IndexMap((4,), (ROW, ROW))),
    "scatter": build.scatter(X, POSITIONS, splat(2, F32, (3, 2)), ADD),
    "scatter of runs": build.scatter(X, POSITIONS, build.reshape(X, (3, 2, 2, 2)), ADD),
    "one run": build.scatter(X, build.cast(K, I64), splat(1, F32, (2, 3))),
    "one run too far": build.scatter(X, build.cast(K, I64), splat(1, F32, (22,))),
    "unsigned scatter": build.scatter(BYTES, build.constant(np.array([5, 2])), splat(200, U8, (2,))),
}
REDUCTIONS = {
    **{op: build.reduce(op, X, [0]) for op in ("add", "mul", "max", "argmax", "argmin")},
    "first extreme": build.reduce("argmax", pointwise("gt", X, splat(0, F32)), [1]),
    "first NaN": build.reduce("argmin", pointwise("sqrt", X), [1]),
    "unsigned": build.reduce("min", pointwise("not", BYTES), [0, 1]),
    "all": build.reduce("and", build.cast(X, BOOL), [1]),
    "half": build.reduce("add", build.cast(pointwise("mul", X, splat(101, F32)), F16), [1]),
    "complex": pointwise("imag", build.reduce("max", pointwise("complex", splat(1, F32), X), [1])),
    "nothing": build.reduce("mul", build.slice_axis(X, 1, 2, 2), [1]),
    "matmul": build.dot(X, build.reshape(X, (6, 4)), DotAxes((), (), (1,), (0,))),
    "batched": build.dot(BYTES, BYTES, DotAxes((0,), (0,), (1,), (1,))),
    "outer": build.dot(X, X, DotAxes((1,), (1,), (), ())),
    "boolean dot": build.dot(*[pointwise("gt", X, splat(9, F32))] * 2, DotAxes((), (), (1,), (1,))),
    "ordered fold": build.results(build.fold([X], [build.reduce("max", X, [1])], [1], HORNER))[0],
}
STEP = region(lambda i, x, n: (pointwise("add", i, splat(1, I32)), pointwise("add", x, x)), K.type, X.type, K.type)
UNTIL = region(lambda i, x, n: pointwise("lt", i, n), K.type, X.type, K.type)
BRANCHES = [region(lambda x: x, X.type), region(lambda x: pointwise("neg", x), X.type)]
CONTROL = {
    "scan": build.scan("sub", X, 1),
    "unsigned scan": build.scan("max", pointwise("not", BYTES), 0),
    "loop": build.results(build.loop(UNTIL, STEP, [splat(0, I32), X, K]))[1],
    "case": build.results(build.case(build.cast(K, I64), BRANCHES, [X]))[0],
}
WHOLE = load(ROW, COLUMN)
GENERICS = {
    "transposed and broadcast": negated((6, 2, 4), variable(2, 4), variable(0, 6)),
    "offset and step": negated((3, 2), plus((0, 3, 1), offset=1), plus((1, 2, 2), offset=1)),
    "first columns": negated((4, 3), ROW, variable(1, 3)),
    "first rows": negated((2, 6), variable(0, 2), COLUMN),
    "one row": negated((6,), Index(2), variable(0, 6)),
    "backwards": negated((4, 6), ROW, plus((1, 6, -1), offset=5)),
    "digits": negated((8, 3), *maps.reshaping((4, 6), (8, 3)).indices),
    "position": generic((4, 6), WHOLE, Position(I64, plus((0, 4, 3), (1, 6, -1))), Apply(F32, "cast", (1,)),
                        Apply(F32, "add", (0, 2))),
    "lookup": generic((4,), Position(I64, plus((0, 4, 5))), Lookup(F32, 0, (0,))),
    "scalar operand": generic((4, 6), WHOLE, Load(I32, 1, ()), Apply(F32, "cast", (1,)), Apply(F32, "mul", (0, 2)),
                              operands=(X, K)),
    "work around a reduction": generic((4, 6), load(ROW, variable(2, 6)), Apply(F32, "abs", (0,)),
                                       Reduce(F32, "max", 2, (6,), (1,)), WHOLE, Apply(F32, "sub", (3, 2))),
    "nested reductions": generic((), WHOLE, Reduce(F32, "add", 1, (6,), (0,)), Apply(F32, "abs", (1,)),
                                 Reduce(F32, "argmax", 0, (4,), (2,))._replace(dtype=I64)),
    "work inside a product": generic((4, 4), load(ROW, variable(2, 6)), Apply(F32, "abs", (0,)),
                                     load(variable(1, 4), variable(2, 6)), Apply(F32, "mul", (1, 2)),
                                     Reduce(F32, "add", 2, (6,), (3,))),
    "loop with no operand": generic((2,), constant(3), Apply(F32, "mul", (0, 0)), Reduce(F32, "add", 1, (5,), (1,))),
    "sum of positions": generic((2,), Position(I64, variable(1, 5)), Reduce(I64, "add", 1, (5,), (0,))),
    "sum of first columns": generic((4,), load(ROW, variable(1, 3)), Reduce(F32, "add", 1, (3,), (0,))),
    "sum backwards": generic((), load(Index(1), plus((0, 6, -1), offset=5)), Reduce(F32, "add", 0, (6,), (0,))),
    "sliding sum": generic((4, 4), load(ROW, plus((1, 4, 1), (2, 3, 1))), Reduce(F32, "add", 2, (3,), (0,))),
    "cats": generic((4, 9), constant(1), WHOLE, load(ROW, variable(1, 2)), Cat(F32, 1, 6, (1, 2)),
                    Cat(F32, 1, 1, (0, 3)), Apply(F32, "neg", (4,))),
    "summed cat": generic((4,), WHOLE, constant(5), Cat(F32, 1, 6, (0, 1)), Reduce(F32, "add", 1, (8,), (2,))),
    "update": build.generic_update(X, maps.slicing((1, 0), (2, 1), (2, 6)),
                                   (load(Index(0), COLUMN), Apply(F32, "neg", (0,))), [X]),
}  # fmt: skip
GROUPS = {"views": VIEWS, "indexing": INDEXING, "reductions": REDUCTIONS, "control": CONTROL, "generics": GENERICS}


def check(nodes, form, run):
    program = Program((X, K), tuple(nodes.values()))
    for name, got, wanted in zip(nodes, run(emit(program, form), *ARGS), interpret(program, *ARGS), strict=True):
        assert_same([got], [wanted], 1e-6, name)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("group", GROUPS)
def test_reads_back(group, form):
    check(GROUPS[group], form, read_back)


@pytest.mark.parametrize("group", GROUPS)
def test_xla_agrees(group):
    check(GROUPS[group], "stablehlo", run_xla)


@pytest.mark.parametrize("group", GROUPS)
def test_iree_agrees(group):
    check(GROUPS[group], "flow", run_iree)


@pytest.mark.parametrize("form", FORMS)
def test_written_arguments_follow_the_results(form):
    program = Program((X, K), (K,), writes=((0, GENERICS["backwards"]),), name='<lambda> "quoted"\n')
    text = emit(program, form)
    assert text.startswith('module @"<lambda> \\22quoted\\22\\0A" {')
    assert_same(read_back(text, *ARGS), [ARGS[1], -ARGS[0][:, ::-1]])


@pytest.mark.parametrize("form", FORMS)
def test_a_python_call_is_a_custom_call_and_a_check_is_left_out(form):
    (result,) = build.results(build.call(Callee('np.sort") //', sorted), [X], [X.type]))
    check = build.call(Callee("check", print), [K], [])
    assert op_counts(emit(Program((X, K), (result,), effects=(check,)), form))["stablehlo.custom_call"] == 1


@pytest.mark.parametrize(
    ("name", "generics"),
    [("offset and step", 1), ("first columns", 1), ("digits", 1), ("sliding sum", 1), ("work around a reduction", 2)],
)
def test_what_a_map_can_express_is_not_stored(name, generics):
    counts = op_counts(linalg.emit(Program((X, K), (GENERICS[name],))))
    assert (counts["linalg.generic"], counts["tensor.extract_slice"], counts["linalg.broadcast"]) == (generics, 0, 0)


@pytest.mark.parametrize("name", ["work inside a product", "work around a reduction"])
def test_stablehlo_spreads_no_work_over_axes_that_it_does_not_depend_on(name):
    assert not re.search(r"tensor<\d+x\d+x\d+x", stablehlo.emit(Program((X, K), (GENERICS[name],))))


@pytest.mark.parametrize("form", FORMS)
def test_a_deep_program_needs_no_recursion(form):
    body = [WHOLE, *(Apply(F32, "neg", (k,)) for k in range(1500))]
    node = generic(X.shape, *body)
    for _ in range(1500):
        node = pointwise("neg", node)
    assert emit(Program((X, K), (node,)), form).count("neg") == 3000
