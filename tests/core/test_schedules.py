"""Every kind of schedule against NumPy. A machine with tiny caches makes small arrays group, pack, split and share."""

import dataclasses
import os

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import eqsat
from eqsat.compiled import Compiled
from eqsat.options import Options
from eqsat_codegen.machine import current_machine, named_machine
from eqsat_codegen.native import jit

ROUNDS = int(os.environ.get("SCHEDULE_ROUNDS", 2))
PROGRAMS = {}


def program(*shapes):
    """Each shape is a string with a letter or a digit for each extent."""

    def register(function):
        PROGRAMS[function.__name__] = (function, shapes)
        return function

    return register


@program("ab", "ba", "a")
def transposed(x, y, v):
    return x.T * y + v, x[::-1, ::-2].T


@program("abc", "c")
def permuted(x, v):
    return np.transpose(x + v, (2, 0, 1)), np.transpose(x, (1, 2, 0)).reshape(-1, x.shape[0]) * 2


@program("abc")
def reductions(x):
    return x.sum(0), x.max(1), x.min(2), x.sum(), (x * x).sum((0, 2)), x.argmax(0), x.argmin(2), x.argmax()


@program("abc", "bc")
def rows_share_statistics(x, m):
    shifted = x * m - (x * m).max(-1, keepdims=True)
    return shifted * shifted.sum(-1, keepdims=True), shifted - shifted.min(1, keepdims=True)


@program("ab", "bc", "c", "ca")
def products(x, w, bias, u):
    hidden = np.maximum(x @ w + bias, 0)
    return hidden @ u, x.T @ x, hidden @ w.T, x @ w[:, 0], x[0] @ w


@program("a3b", "c3b", "c3a")
def batched_products(q, k, v):
    scores = q.transpose(1, 0, 2) @ k.transpose(1, 2, 0)
    scores = scores - scores.max(-1, keepdims=True)
    return (scores @ v.transpose(1, 0, 2)).transpose(1, 0, 2).reshape(len(q), -1)


@program("a3", "b3")
def pairs(p, q):
    d = p[:, None] - q[None]
    squared = (d * d).sum(-1)
    return (d * squared[..., None]).sum(1), squared.argmin(1)


@program("ab")
def stencil_steps(u):
    for _ in range(3):
        p = np.pad(u, 1)
        u = p[2:, 1:-1] + p[:-2, 1:-1] - p[1:-1, 2:] + np.roll(u, 1, 0)
    return u


@program("abc")
def shrinking_stencil(u):
    u = np.concatenate([u, u, u, u, u])
    first = u[2:] * u[:-2]
    second = first[1:] - first[:-1]
    return second[1:] * second[:-1] + first[2:], first.sum(-1)


@program("ab", "ab", "cb")
def joined(x, y, z):
    both = np.concatenate([x * y, z])
    return np.stack([x + y, x - y, y], -1), np.stack([x, y * 2]), both @ both.T, both.argmax(0), both.sum(0)


@program("abc", "bc")
def halves(x, m):
    row = np.concatenate([x * m, x - m, np.roll(x, 1, 0)], -1)
    return row, np.concatenate([row[..., ::-1], row], -1)[1:] + 1, np.concatenate([x, np.roll(x, 2, -1)], -1)


@program("ab", "ab")
def in_place(x, y):
    x += y * y.sum(1, keepdims=True)
    y[1:] = y[:-1] + x[1:]
    x[:, ::2] *= 2
    kept = y[0].copy()
    y[0] = y[-1]
    y[-1] = kept


@program("ab", "bc", "ac")
def accumulated_product(x, w, total):
    total += x @ w


@program("ab", "c")
def looked_up(table, keys):
    rows = keys.real.astype(np.int64) % len(table)
    return table[rows] * 2, table.T[:, rows].sum(1), table[rows, rows % table.shape[1]]


@program("3ab", "c333")
def windows(image, weights):
    patches = sliding_window_view(np.pad(image, ((0, 0), (1, 1), (1, 1))), (3, 3), axis=(1, 2))
    return np.einsum("ihwyx,oiyx->ohw", patches, weights), patches[:, ::2, ::2].max((3, 4))


@program("abc", "abc", "abc")
def several_results(x, y, z):
    first, second = x * 2 + y, z - y * y
    hidden = first * second + x
    return first, second, hidden * hidden, hidden - first[::-1], hidden + z


@program("abc", "abc")
def statistics_side_by_side(x, y):
    row_wise = (x * y).sum(-1) * (x * x).sum(-1) - y.max(-1)
    return x.sum(), y.min(), (x * y).sum(), (y * y).sum(), x.min(0), (x * y).max(0), y.sum(0), row_wise


@program("ab3", "a4", "b2")
def channels(pixels, quads, pairs):
    wide = pixels.real.astype(np.float32)
    mixed = quads[:, 1].real * np.float32(2) + quads[:, 3].real
    return wide[..., 0] + wide[..., 1] * wide[..., 2], mixed, pairs[:, 1].real.astype(np.int32)


def machine_for(rng):
    """LLVM splits vectors that are too wide for this computer, so the schedules of every width run here."""
    first, vector_bytes = int(rng.choice([256, 2048, 8192])), int(rng.choice([16, 32, 64]))
    return dataclasses.replace(
        current_machine(),
        vector_bytes=vector_bytes,
        registers=32 if vector_bytes == 64 else 16,
        cache_bytes=(first, first * int(rng.choice([4, 16])), first * 64),
        wake_seconds=float(rng.choice([1e-9, 3e-8])),
        threads=int(rng.choice([1, 2, 3])),
    )


@pytest.mark.parametrize("round_", range(ROUNDS))
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_schedule_gives_numpys_answer(name, round_):
    function, shapes = PROGRAMS[name]
    rng = np.random.default_rng([round_, *name.encode()])
    extents = {letter: int(rng.choice([1, 2, 3, 5, 8, 17, 32, 45, 70, 131])) for letter in "abc"}
    dtype = rng.choice(["float32", "float32", "float64", "int32", "int8", "int16", "complex64"])
    # Small whole numbers, so that sums are exact in any order.
    arrays = [rng.integers(-2, 3, [extents.get(c) or int(c) for c in shape]).astype(dtype) for shape in shapes]
    arrays = [np.asfortranarray(x) if rng.random() < 0.2 else x for x in arrays]
    source = eqsat.optimize(function, strict=True)
    source.specialise(*arrays)
    traced = source.current().source
    options = Options(rules=() if rng.random() < 0.15 else ("default",))
    ours, theirs = [x.copy("K") for x in arrays], [x.copy("K") for x in arrays]
    got, want = Compiled(traced, options, machine_for(rng)).run(*ours), function(*theirs)
    want = () if want is None else want if isinstance(want, tuple) else (want,)
    for actual, expected in zip((*got, *ours), (*want, *theirs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5 * (actual.dtype.kind in "fc"), strict=True)


def test_a_result_keeps_the_order_of_fortran_operands_only_where_numpys_does():
    def scaled(x, y):
        t = x * 2
        return t + y, (t + y).copy(), np.sqrt(y.T) + 1, t - t.mean(0)

    x, y = np.asfortranarray(np.arange(12.0).reshape(3, 4)), np.asfortranarray(np.ones((3, 4)))
    for got, want in zip(eqsat.optimize(scaled, strict=True)(x, y), scaled(x, y), strict=True):
        np.testing.assert_array_equal(got, want)
        assert got.flags.c_contiguous or not want.flags.c_contiguous
        assert got.flags.c_contiguous != got.flags.f_contiguous
    assert eqsat.optimize(lambda x: x + 1, strict=True)(x).flags.f_contiguous


def compiled_for(machine, function, *arrays):
    return Compiled(eqsat.optimize(function, *arrays, strict=True).current().source, Options(), machine)


def test_results_over_the_same_points_share_one_loop():
    def step(x, y):
        first, second = x * 2 + y, np.sqrt(x) - y
        return first, second, first / second

    arrays = np.ones((2, 1 << 20), np.float32)
    assert compiled_for(named_machine("haswell"), step, *arrays).llvm().count("define internal void @nest") == 1


def test_reductions_of_the_same_arrays_read_them_once():
    def moments(x, y):
        return (x * y).sum(1) * (x * x).sum(1) + (y * y).sum(1)

    text = compiled_for(named_machine("haswell"), moments, *np.ones((2, 4096, 256), np.float32)).llvm()
    assert 2 * text.count("= call <8 x float> @llvm.fma") == 3 * text.count("= load <8 x float>") > 0


@pytest.mark.parametrize("cpu", ["skylake-avx512", "neoverse-n1"])
def test_formulas_side_by_side_compile_for_other_processors(cpu):
    def network(x, w):
        return np.tanh(x @ w), np.exp(x).sum(1), np.log(x) ** x, np.sin(x.astype(np.float64)).max(0)

    machine = named_machine(cpu)
    kernels = compiled_for(machine, network, *np.ones((2, 70, 70), np.float32))._staged.kernels
    assert all(jit.compile_kernels(kernels, machine).values())


def test_a_reader_of_one_row_does_not_cut_its_source_into_columns():
    def framed(image):
        bright = np.exp(image)
        return bright[0] * 2, bright

    compiled = compiled_for(named_machine("haswell"), framed, np.ones((300, 4000, 3), np.float32))
    assert max(launch.tasks for launch in compiled._staged.native.launches) <= 300
