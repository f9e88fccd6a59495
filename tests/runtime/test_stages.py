import random
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from eqsat.compiled import compile_program
from eqsat.errors import ProgramError, UnsupportedError
from eqsat.interpreter import interpret
from eqsat.ir import build, maps
from eqsat.ir.nodes import Callee, Program
from eqsat.ir.types import F64, I32, I64, Symbol, TensorType
from eqsat.options import Options
from eqsat_codegen.native import guards

SIZE = 6
VECTOR = TensorType(I64, (SIZE,))
CALLEES = [Callee("sort", lambda x: [np.sort(x)]), Callee("flip", lambda x: [x[::-1]]), Callee("same", lambda x: [x])]


def params(*types):
    return tuple(build.param(k, *type_) for k, type_ in enumerate(types))


def call(function, *args, types=None):
    return build.results(build.call(Callee("callee", function), args, types or [args[0].type]))


def add(x, y):
    return build.pointwise("add", x, y if hasattr(y, "op") else build.splat(y, x.dtype))


def first(x):
    return build.reshape(build.slice_axis(x, 0, 0, 1), ())


def counted_loop(count, step, carried, others=()):
    """`step(counter, *carried, *others)` gives the next carried values."""
    args = (build.splat(0, I64), *carried, *others)
    tested, given = (params(*(arg.type for arg in args)) for _ in range(2))
    condition = Program(tested, (build.pointwise("lt", tested[0], build.splat(count, I64)),))
    return build.results(build.loop(condition, Program(given, (add(given[0], 1), *step(*given))), args))[1:]


def set_element(x, position, value):
    return build.dynamic_update(x, build.reshape(value, (1,)), [position])


def native(program):
    return compile_program(program, Options())


def random_values(rng, given, count, depth, calls):
    """Values made of the given ones by pointwise ops, updates, calls, loops and cases."""
    values = list(given)
    for _ in range(rng.randint(0, 4)):
        x, y, z = (rng.choice(values[-3:] if rng.random() < 0.5 else values) for _ in range(3))
        match rng.choice(["add", "update", "dynamic", "constant"] + ["call"] * 2 * calls + ["loop", "case"] * depth):
            case "add":
                values.append(add(add(x, 1), build.reverse(y, [0])))
            case "update":
                values.append(build.update(x, build.slice_axis(y, 0, 0, 3), maps.slicing([2], [1], (3,))))
            case "dynamic":
                values.append(set_element(x, first(z), first(y)))
            case "constant":
                values.append(build.constant(np.arange(SIZE) - rng.randint(0, 3)))
            case "call":
                values += build.results(build.call(rng.choice(CALLEES), [x], [VECTOR]))
            case "loop":
                step = lambda _, *inner: random_values(rng, inner, 2, depth - 1, calls)  # noqa: E731
                values += counted_loop(rng.randint(0, 3), step, [x, y], [z])
            case "case":
                inners = [params(VECTOR, VECTOR) for _ in range(3)]
                branches = [Program(inner, random_values(rng, inner, 2, depth - 1, calls)) for inner in inners]
                values += build.results(build.case(build.cast(first(z), I32), branches, [x, y]))
    return tuple(rng.choice(values[-3:] if rng.random() < 0.7 else values) for _ in range(count))


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_agree_with_the_interpreter(seed):
    rng = random.Random(seed)
    given = (*params(VECTOR, VECTOR), build.param(2, *VECTOR, (-2,)))
    *results, value, other = random_values(rng, given, 4, 2, seed % 2)
    writes = tuple(zip(rng.sample(range(3), rng.randint(0, 2)), (value, other)))
    program = Program(given, tuple(results), writes)
    run = native(program).run
    for trial in range(3):
        memory = np.random.default_rng(trial).integers(-1, 4, (2, 4 * SIZE))
        memory[1] = memory[0]
        found, expected = (
            function(row[:SIZE], row[SIZE : 2 * SIZE], row[: 2 * SIZE : -2])
            for function, row in zip((run, lambda *args: interpret(program, *args)), memory)
        )
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(*memory)
        assert not np.shares_memory(*found)
        assert all(array.flags.writeable and not np.shares_memory(array, memory) for array in found)


def test_independent_calls_share_their_regions():
    (x,) = params(VECTOR)
    total = x
    for k in range(1, 9):
        total = add(total, *call(lambda v: [np.sort(v)], add(x, k)))
    compiled = native(Program((x,), (total,)))
    assert [type(stage.action).__name__ for stage in compiled._staged.script.stages].count("NativeProgram") == 2
    assert compiled.guarded([guards.Array(0)], [], None, None) is None


def test_a_loop_without_calls_runs_in_one_builtin():
    a, b = params(TensorType(I64, ()), TensorType(I64, ()))
    compiled = native(Program((a, b), counted_loop(51, lambda _, a, b: (b, add(a, b)), [a, b])))
    fibonacci = compiled.guarded([guards.Scalar(0, int), guards.Scalar(1, int)], [], guards.Output(0, True), None)
    assert fibonacci(0, 1) == 20365011074


def peak_bytes(function, *args):
    tracemalloc.start()
    try:
        return function(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("with_call", [False, True])
def test_carried_values_are_updated_in_place(with_call):
    (x,) = params(TensorType(I64, (100_000,)))

    def outer(i, x):
        i = call(lambda v: [v + 0], i)[0] if with_call else i
        return counted_loop(2, lambda j, x, i: [set_element(x, add(i, j), add(i, 1))], [set_element(x, i, i)], [i])

    compiled = native(Program((x,), counted_loop(5, outer, [x])))
    (found,), peak = peak_bytes(compiled.run, zeros := np.zeros(100_000, I64))
    assert list(found[:7]) == [1, 2, 3, 4, 5, 5, 0] and not zeros.any()
    assert peak + getattr(compiled._staged.native, "arena_bytes", 0) < 1.5 * zeros.nbytes


def test_many_large_calls_are_not_all_alive_at_once():
    (x,) = params(TensorType(F64, (1 << 20,)))
    total = build.splat(0, F64)
    for k in range(1, 17):
        total = add(total, first(*call(lambda v: [-v], add(x, k))))
    (found,), peak = peak_bytes(
        compile_program(Program((x,), (total,)), Options(rules=())).run, ones := np.ones(1 << 20)
    )
    assert found == -sum(range(2, 18)) and peak < 6 * ones.nbytes


@pytest.mark.parametrize("inline", [False, True])
def test_a_failed_check_leaves_the_arguments_alone(inline):
    def check(value):
        called.append(int(value))
        if value:
            raise IndexError("not zero")
        return []

    called, check.passes_on_zero = [], inline
    (x,) = params(VECTOR)
    effect = build.call(Callee(f"check {inline}", check), [first(add(x, x))], [])
    run = native(Program((x,), (), ((0, add(x, 1)),), (effect,))).run
    good, bad = np.zeros(SIZE, I64), np.full(SIZE, -5)
    with pytest.raises(IndexError):
        run(bad)
    assert run(good) == () and (good == 1).all() and (bad == -5).all()
    assert called == ([-10] if inline else [-10, 0])


def test_a_callee_cannot_write_to_its_operands():
    (x,) = params(VECTOR)
    with pytest.raises(ValueError, match="read-only"):
        native(Program((x,), call(lambda v: [np.add(v, 1, out=v)], x))).run(given := np.zeros(SIZE, I64))
    assert not given.any()


@pytest.mark.parametrize("function", [lambda v: [v[1:]], lambda v: [v * 0.5], lambda v: [v, v]])
def test_a_wrong_result_of_a_callee_is_an_error(function):
    (x,) = params(VECTOR)
    with pytest.raises(ProgramError, match="callee gave"):
        native(Program((x,), (add(*call(function, x), 1),))).run(np.zeros(SIZE, I64))


@pytest.mark.parametrize(
    ("type_", "words"), [((np.dtype(ml_dtypes.float8_e5m2), (4,)), "float8_e5m2"), ((F64, (Symbol("n"),)), "known")]
)
def test_what_cannot_run_is_still_chosen(type_, words):
    (x,) = params(type_)
    compiled = native(Program((x,), (add(x, x),)))
    assert compiled.chosen.results[0].type == type_ and compiled.report.cost > 0
    with pytest.raises(UnsupportedError, match=words):
        _ = compiled.run


def test_the_report_does_not_wait_for_llvm():
    (x,) = params(TensorType(F64, (77,)))
    compiled = native(Program((x,), (add(add(x, x), 3),)))
    assert compiled.report.kernels == 1 and "llvm" not in compiled.report.seconds and "fadd" in compiled.llvm()
    assert compiled.run(np.ones(77))[0][76] == 5 and {"generate", "llvm", "load"} <= compiled.report.seconds.keys()
