import gc
import operator
import pickle
import sys
import types
import weakref

import numpy as np
import pytest

from eqsat.errors import ProgramError
from eqsat.ir.types import F64, I64, TensorType
from eqsat_codegen.machine import current_machine
from eqsat_codegen.native import guards, jit
from eqsat_codegen.native.entry import Loaded, load
from eqsat_codegen.native.launches import Argument, Launch, NativeProgram, Pointer
from eqsat_codegen.native.runtime import memory
from eqsat_codegen.native.runtime.library import runtime
from eqsat_codegen.native.tables import Copy
from written_kernels import binary_kernel, binary_program

X = np.arange(8.0)
ARRAYS = [guards.Array(0), guards.Array(1)]


def missed(*args, **keywords):
    return "missed", args, keywords


def guarded(positional, reads=(), result=guards.Output(0), program=None):  # noqa: B008
    program, machine = program or binary_program(8), current_machine()
    library = jit.link_kernels(jit.compile_kernels(program.kernels, machine))
    return Loaded(program, library, machine).guarded(positional, reads, result, missed)


def admits(function, *args):
    return not isinstance(function(*args), tuple)


def copying(type_, strides=None):
    """Copies as many bytes as its argument has, from the argument's first element on."""
    step = Copy((Pointer("output", 0, 0), Pointer("argument", 0, 0)), 0 if strides else type_.nbytes)
    return NativeProgram({}, (step,), (Argument(type_, strides, False),), (type_,), (), 0, 0.0)


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    moved[...] = array
    return moved


ODD_LAYOUTS = [X[::-1], np.arange(16.0)[::2], X.astype(">f8"), np.broadcast_to(2.0, 8), list(X)]


@pytest.mark.parametrize("size", [1, 64, 5000, 1 << 20])
def test_outputs_are_ordinary_aligned_arrays(size):
    x = np.arange(float(size))
    (out,) = load(binary_program(size))(x, x)
    assert type(out) is np.ndarray and out.base is None and out.ctypes.data % 64 == 0
    assert out.flags.owndata and out.flags.writeable and out.flags.c_contiguous
    out.resize(3 * size, refcheck=False)
    np.testing.assert_array_equal(out, np.pad(2 * x, (0, 2 * size)))
    out.__setstate__(X.__reduce__()[2])
    np.testing.assert_array_equal(out, X)


def test_a_block_is_reused_only_after_its_last_view_is_gone():
    x, run = np.ones(100_000), load(binary_program(100_000))
    view = run(x, x)[0][5:]
    address = view.base.ctypes.data
    (other,) = run(x, 2 * x)
    assert other.ctypes.data != address and (view == 2).all()
    del view
    assert run(x, x)[0].ctypes.data == address


def test_the_blocks_that_are_kept_are_bounded():
    run = load(NativeProgram({}, (), (), (TensorType(F64, (1 << 20,)), TensorType(F64, (5000,))), (), 0, 0.0))
    outputs = [run() for _ in range(200)]
    del outputs
    assert 0 < runtime().shelf.bytes <= memory.MAX_KEPT_BYTES and runtime().shelf.count <= memory.MAX_KEPT_BLOCKS


@pytest.mark.parametrize("bytes_", [1 << 55, 1 << 70])
@pytest.mark.parametrize("where", ["output", "arena"])
def test_a_failed_allocation_is_a_memory_error(where, bytes_):
    outputs = (TensorType(F64, (3,)), TensorType(F64, (bytes_ if where == "output" else 1,)))
    with pytest.raises(MemoryError):
        load(NativeProgram({}, (), (), outputs, (), bytes_ if where == "arena" else 0, 0.0))()


def test_calls_leak_no_references():
    function = guarded(ARRAYS, result=(guards.Passed(0), [guards.Output(0), None], guards.Value(missed)))
    watched = X, F64, missed
    before = list(map(sys.getrefcount, watched))
    for _ in range(100):
        function(X, X), function(X, 1)
    assert list(map(sys.getrefcount, watched)) == before


def test_arena_constants_and_offsets():
    symbol, text = binary_kernel("fmul")
    x, square = Pointer("argument", 0, 0), Pointer("arena", 0, 64)
    launches = (
        Launch(symbol, (x, x, square), 8, False, 8),
        Launch(symbol, (square, Pointer("constant", 0, 16), Pointer("output", 0, 0)), 8, True, 8),
    )
    type_ = TensorType(F64, (8,))
    program = NativeProgram(
        {symbol: text}, launches, (Argument(type_, None, False),), (type_,), (np.arange(10.0),), 128, 0
    )
    np.testing.assert_array_equal(load(program)(X)[0], X * X * (X + 2))


def test_an_unaligned_array_is_used_where_it_lies():
    # The weights in a memory-mapped checkpoint often are.
    assert admits(guarded(ARRAYS), unaligned(X), X)
    np.testing.assert_array_equal(load(binary_program(8))(unaligned(X), X)[0], X + X)


@pytest.mark.parametrize("odd", ODD_LAYOUTS)
def test_other_layouts_are_copied_or_missed(odd):
    np.testing.assert_array_equal(load(binary_program(8))(odd, X)[0], odd + X)
    assert not admits(guarded(ARRAYS), odd, X)


@pytest.mark.parametrize("args", [(X,), (X, X, X), (X[:7], X), (X[None], X), (X.astype("f4"), X), (None, X), ("x", X)])
def test_wrong_arguments_raise(args):
    with pytest.raises(ProgramError, match="argument"):
        load(binary_program(8))(*args)


def test_overlapping_arguments_are_read_before_they_are_written():
    x, run = np.arange(9.0), load(binary_program(8, in_place=True))
    assert run(x[1:], x[:-1]) == ()
    np.testing.assert_array_equal(x[1:], 2 * X + 1)
    with pytest.raises(ProgramError, match="writable"):
        run(np.broadcast_to(X, 8), X)


def test_a_written_argument_must_be_writable_and_apart():
    function, x = guarded(ARRAYS, result=None, program=binary_program(8, in_place=True)), np.ones(16)
    assert not any(admits(function, *args) for args in [(x[:8], x[7:15]), (x[7:15], x[:8]), (np.broadcast_to(X, 8), X)])
    assert function(x[:8], x[8:]) is None and x.sum() == 24


def test_strides_count_only_where_they_matter():
    function = guarded([guards.Array(0)], program=copying(TensorType(F64, (1, 4)), (99, -2)))
    assert admits(function, X[None, ::-2]) and not admits(function, X[None, ::2])
    assert admits(guarded([guards.Array(0)], program=copying(TensorType(F64, (0, 3)))), np.ones((3, 0)).T)
    with pytest.raises(ProgramError, match="repeat"):
        load(copying(TensorType(F64, (8,)), (0,)))(X)


def test_equal_dtypes_pass_and_subclasses_do_not():
    assert admits(guarded(ARRAYS), pickle.loads(pickle.dumps(X)), X)
    assert admits(guarded([guards.Array(0)], program=copying(TensorType(I64, (2,)))), np.ones(2, np.longlong))
    assert not admits(guarded(ARRAYS), np.ma.array(X), X)


def test_a_miss_gets_the_untouched_call():
    assert guarded(ARRAYS)(1, y=2) == ("missed", (1,), {"y": 2})
    assert guarded(ARRAYS)(X, X, z=3)[2] == {"z": 3}


@pytest.mark.parametrize(
    "value", [2.5, 1 - 2j, -(2**63), True, np.float16(1.5), np.uint8(200), np.True_, np.complex64(2j)]
)
def test_scalars_feed_arguments_of_rank_0(value):
    program = copying(TensorType(np.dtype(type(value)), ()))
    function = guarded([guards.Scalar(0, type(value))], result=guards.Output(0, scalar=True), program=program)
    assert function(value) == value and type(function(value)) is np.dtype(type(value)).type
    assert not admits(function, np.array(value)) and not admits(function, 2**63)


@pytest.mark.parametrize(
    ("value", "equal", "others"),
    [
        (10**20, int("1" + "0" * 20), [1e20, 1]),
        (1, 1, [True, 1.0]),
        (0.0, float("0"), [-0.0, 0]),
        (np.nan, float("nan"), [1.0]),
        ("mode", "".join(["mo", "de"]), ["mod", b"mode"]),
        (None, None, [0]),
        ((1, (2,)), (1, tuple(range(2, 3))), [(1, (2.0,)), (1,), [1, (2,)]]),
    ],
)
def test_specialised_values(value, equal, others):
    function = guarded([*ARRAYS, guards.Equal(value)])
    assert admits(function, X, X, equal) and not any(admits(function, X, X, other) for other in others)


def test_containers_and_repeated_arrays():
    function = guarded([guards.Entries((("w", guards.Items(list, tuple(ARRAYS))),)), guards.Array(1)])
    y = X + 1
    np.testing.assert_array_equal(function({"w": [X, y]}, y), X + y)
    wrong = [({"w": [X, y]}, X), ({"v": [X, y]}, y), ({"w": (X, y)}, y), ({"w": [X]}, y), ({}, y)]
    assert not any(admits(function, *args) for args in wrong)


def part_of(whole, *part):
    return guards.Held(whole, guards.Parts(guards.Same(whole), (guards.Part(*part),)))


def test_captured_reads_are_never_stale():
    scope, cell, items = {"w": X + 1}, types.CellType(len), [1, 2]
    reads = [
        part_of(scope, "key", "w", guards.Array(1)),
        part_of(scope, "key", "len", guards.Same(guards.ABSENT)),
        part_of(cell, "cell", None, guards.Same(len)),
        part_of(items, "getter", operator.itemgetter(-1), guards.Equal(2)),
        guards.Held(X, guards.Array(0)),
    ]
    function = guarded([], reads)
    scope["w"] = X + 2
    np.testing.assert_array_equal(function(), 2 * X + 2)
    scope["len"] = 1
    assert not admits(function)
    del scope["len"], cell.cell_contents
    assert not admits(function)
    cell.cell_contents = len
    items.clear()
    assert not admits(function)
    items.append(2)
    assert admits(function)


def test_guards_that_would_let_a_kernel_stray_are_refused():
    for positional in ([guards.Array(0)], [guards.Array(0), guards.Scalar(1, float)], [*ARRAYS, guards.Array(2)]):
        with pytest.raises(ValueError, match=r"feed|range"):
            guarded(positional)


def test_code_is_freed_with_its_last_builtin():
    program, machine = binary_program(8), current_machine()
    library = jit.link_kernels(jit.compile_kernels(program.kernels, machine))
    run, watch = Loaded(program, library, machine).unguarded(), weakref.ref(library)
    del library
    gc.collect()
    (out,) = run(X, X)
    assert watch() is not None
    del run
    gc.collect()
    assert watch() is None and out[7] == 14
