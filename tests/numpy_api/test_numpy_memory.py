"""Subscripts, views and writes: what NumPy shares is shared, and what it copies is copied."""

import random

import numpy as np
import pytest

from eqsat.frontends.numpy import stand_in
from eqsat.frontends.numpy.trace import Trace, Untraceable
from eqsat.interpreter import interpret
from numpy_oracle import check, traced


def grid(*shape, dtype="f8"):
    return np.random.default_rng(0).permutation(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def random_key(draw, shape, basic=False):
    """A function from a run-time integer array to a subscript."""
    items = []
    for n in shape[: draw.randint(0, len(shape))]:
        choices = [slice(None), slice(draw.randint(-n, n), draw.choice([None, n - 1]), draw.choice([1, 2, -1]))]
        if n:
            choices += [draw.randrange(-n, n), lambda k, n=n: k[1] % n]
        if n and not basic:
            choices += [[0, -1], lambda k, n=n: k % (2 * n) - n, lambda k, n=n: k[:, None] % n, np.arange(n) < 2]
        items += [None] * (draw.random() < 0.15) + [draw.choice(choices)]
    if draw.random() < 0.3:
        items.insert(draw.randint(0, len(items)), ...)
    return lambda k: tuple(item(k) if callable(item) else item for item in items)


@pytest.mark.parametrize("seed", range(4))
def test_random_subscripts(seed):
    draw, accepted = random.Random(seed), 0
    for _ in range(100):
        x = grid(*[draw.choice([1, 2, 3, 3, 4]) for _ in range(draw.randint(1, 4))])
        key = random_key(draw, x.shape)

        def function(x, y, z, k, key=key):
            picked = x[key(k)] * 1
            y[key(k)] = np.arange(picked.size).reshape(picked.shape)
            z[key(k)] += 100
            np.add.at(x, key(k), picked)
            return picked

        accepted += check(function, x, x + 1, x + 2, np.array([5, 2]))
    assert accepted > 60


def contiguous(x):
    return (np.ascontiguousarray if isinstance(x, np.ndarray) else stand_in(np.ascontiguousarray))(x)


def random_step(draw, x):
    """A function that makes another array from one like `x`, or writes to it."""
    order, key = draw.sample(range(x.ndim), x.ndim), random_key(draw, x.shape, basic=True)
    shape = draw.choice([(-1,), (2, -1), x.shape[::-1], (1, *x.shape)])
    layout, number = draw.choice("CFK"), draw.randrange(100)
    return draw.choice([
        lambda x, k: x[key(k)], lambda x, k: x[key(k)], lambda x, k: x.transpose(order), lambda x, k: np.flip(x),
        lambda x, k: x.reshape(shape), lambda x, k: x.ravel(), lambda x, k: x.reshape(shape, order="F"),
        lambda x, k: x.copy(layout), lambda x, k: x.astype(x.dtype, copy=False), lambda x, k: x + 1,
        lambda x, k: x.real, lambda x, k: x.imag, lambda x, k: x.squeeze(),
        lambda x, k: np.einsum("ii->i", x) if x.size else x,
        lambda x, k: contiguous(x), lambda x, k: np.roll(x, 1, 0), lambda x, k: x[..., [0, 0]],
        lambda x, k: x.__setitem__(key(k), number), lambda x, k: x.__iadd__(np.flip(x)),
        lambda x, k: x.__setitem__(x.real > number, 1), lambda x, k: x.__imul__(2),
    ])  # fmt: skip


def random_program(draw, x, k):
    arrays, steps = [x], []
    while len(steps) < 10:
        source = draw.randrange(max(len(arrays) - 3, 0), len(arrays))
        step = random_step(draw, arrays[source])
        try:
            made = step(arrays[source], k)
        except (ValueError, IndexError):
            continue
        steps.append((source, step))
        if made is not None and not np.isscalar(made):
            arrays.append(made)

    def function(x, k):
        arrays = [x]
        for source, step in steps:
            made = step(arrays[source], k)
            if made is not None and not np.isscalar(made):
                arrays.append(made)
        return arrays

    return function


LAYOUTS = [lambda x: x.copy(), lambda x: x.copy().T, lambda x: x.copy()[::-1, :, ::2], lambda x: x * 1j]


@pytest.mark.parametrize("layout", range(len(LAYOUTS)))
def test_random_chains_of_views_and_writes(layout):
    draw, k, refused = random.Random(layout), np.array([5, 2]), 0
    for _ in range(150):
        function = random_program(draw, LAYOUTS[layout](grid(2, 4, 4)), k)
        try:
            assert check(function, LAYOUTS[layout](grid(2, 4, 4)), k)
        except Untraceable as refusal:
            assert "a view or a copy" in refusal.reason
            refused += 1
    assert refused < 30  # few chains write through a reshape of an array whose layout is unknown


def masked_updates(x, y):
    x[y > 3] = np.sqrt(y[y > 3]) + x[y > 3] * 2
    x[x < 2] += 1
    y[x[:, 0] > 4, 1:] -= x[0, 1:]
    y[:, x[0] > 4] = x[:, x[0] > 4]
    places = np.where(x > 5)
    y[places] = np.where(x[places] > 7, np.clip(y[places], 0, 2), -1)
    y[x > 100] = np.zeros_like(y[x > 100]).astype(int)


def masked_reductions(x, y):
    mask, rows = y > 3, y[:, 0] > 1
    chosen = x[mask]
    x += 1
    whole = chosen.sum(), np.mean(chosen), chosen.max(), np.min(chosen), chosen.size, np.count_nonzero(chosen)
    by_row = x[rows].mean(axis=0), x[rows, 1].sum(), x[rows][:, 2].max(), x[rows].sum(axis=1).min()
    return whole, by_row, chosen[chosen > 4].sum(), x[rows].max(0, keepdims=True), x[0][chosen.astype(int) % 4].sum()


def masked_rows(x, y):
    rows = y[:, 0] > 1
    x[rows] = x[rows][:, [3, 2, 0, 1]]
    lengths = len(x[rows]), x[rows].shape, x[rows].size
    return lengths, (x[rows] @ y[0]).sum(), np.linalg.norm(x[rows], axis=1).max(), np.dot(x[y > 2], y[y > 2])


def run_time_places(x, y):
    k = int(y[0, :2].argmax()) + 1
    x[:, k - 1 : k + 2] += y[k, k : k + 1]
    return x[int(y[0, 0] % 3)] + 0, x[k : k + 1, [0, 2]]


def selected_indices(x, y):
    inside, k = y > 3, y.astype(int) - 9
    inside &= k < 0
    np.add.at(x[0], k[inside] // 2, y[inside])
    x[k[inside] % 3, k[inside] % 4] = -y[inside]
    y[k[inside] // 2] += 1
    y[:, k[inside] // 3] = x[:, :1]


def known_masks(x, y):
    mask = np.arange(4) % 2 == 0
    x[:, mask] = y[:, :2]
    return x[:, mask], len(y[0][mask]), np.nonzero(mask), np.concatenate([x[0][mask], y[0]])


def local_arrays(x, y):
    table = np.zeros((2, 4), order="F")
    for k in np.arange(2):
        table[k] = x[k] + np.array([1, 2, 3, 4])[k]
    row = table[x[0].argmax() % 2]
    row *= 2
    x[1:] = x[:-1]
    x[0], y[0] = y[0], x[0]
    y.flat[::5] = 1, 2
    other = y.copy()
    other.shape = (6, 2)
    return table, other, np.arange(12)[x.astype(int)]


@pytest.mark.parametrize(
    "function",
    [masked_updates, masked_reductions, masked_rows, run_time_places, selected_indices, known_masks, local_arrays],
)
def test_program_with_writes(function):
    assert check(function, grid(3, 4), grid(4, 3).T.copy())


def test_a_loop_of_views_and_writes_traces_in_linear_size():
    def function(x, turns):
        for _ in range(turns):
            x = x.T.reshape(4, 2, 2).reshape(4, 4)[::-1]
            x[0] += x[1]

    assert check(lambda x: function(x, 20), grid(4, 4))
    with Trace() as trace:
        function(trace.argument(grid(4, 4)), 300)
    assert trace.ops < 300 * 40


def test_masks_compile_to_selects():
    program, _ = traced(masked_updates, grid(3, 4), grid(3, 4))
    assert not {node.op for node in program.nodes} & {"take", "scatter", "call"}


def test_an_augmented_assignment_is_one_update_of_what_it_touches():
    def function(u):
        u[1:-1, 2] += 1

    updates = [node for node in traced(function, grid(9, 9))[0].nodes if node.op == "update"]
    assert [node.args[1].shape for node in updates] == [(7,)]


@pytest.mark.parametrize("index", [np.array([0, 3]), np.array([-4, 1]), np.int64(3), np.array([-(2**63)]), 3])
def test_an_index_out_of_bounds_raises_before_any_write(index):
    def function(x, index):
        x += 1
        return x[index]

    x = grid(3)
    with pytest.raises(
        IndexError, match=r"test_numpy_memory.py:\d+: index -?\d+ is out of bounds for axis 0 with size 3"
    ):
        interpret(traced(function, x, index)[0], x, index)
    np.testing.assert_array_equal(x, grid(3))


def test_what_numpy_cannot_write_is_refused():
    frozen = grid(3)
    frozen.flags.writeable = False
    for function, x in [(lambda x: x.fill(0), frozen), (lambda x: np.broadcast_to(x, (2, 3)).fill(0), grid(3))]:
        with pytest.raises(ValueError, match="read-only"):
            traced(function, x)


def test_a_placement_rebuilds_the_view():
    def function(x):
        return x[::-1, 1:].T[1], x.diagonal(1), x.T.reshape(2, 2, 3)[1]

    x = grid(3, 4)
    for view, expected in zip(traced(function, x)[1], function(x), strict=True):
        assert view.buffer.argument == 0
        assert view.placement()(x).__array_interface__ == expected.__array_interface__
