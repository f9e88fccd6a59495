"""JAX programs against XLA. They reach every StableHLO op that JAX emits."""

import numpy as np
import pytest

import eqsat
from eqsat.interpreter import interpret

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

from eqsat.frontends.jax import stage  # noqa: E402

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(low, high, *shape):
    return RANDOM.integers(low, high, shape).astype(np.int32)


def conv(**settings):
    settings = {"window_strides": (1, 1), "padding": "SAME"} | settings
    return lambda x, w: lax.conv_general_dilated(x, w, **settings)


def max_pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 2), (1, 2, 1), "SAME")


def gradient(f, *numbers):
    return jax.grad(lambda *xs: (f(*xs) ** 2).sum(), numbers or 0)


def random_bits(algorithm, shape, dtype):
    return lambda key: lax.rng_bit_generator(key, shape, dtype, algorithm)


def window_scatter(x, at, values):
    return lax.scatter_add(x, at, values, lax.ScatterDimensionNumbers((1, 2), (), (0,)), mode="drop")


SPECIAL = np.array([[1, np.nan, 3, np.nan], [0.0, -0.0, -np.inf, np.inf], [2, 5, 5, 1], [-np.inf] * 4], np.float32)
POSITIVE = (lambda a: a @ a.mT + 4 * np.eye(4, dtype=np.float32))(floats(2, 4, 4))
STATE = np.array([1, 2, 0xFFFFFFFE, 0xFFFFFFFF], np.uint32)
THREEFRY, PHILOX = lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_PHILOX

PROGRAMS = {
    "embedding": (lambda x, i: x[i], floats(7, 5), ints(-9, 9, 3, 4)),
    "gather columns": (lambda x, i, j: x[i, :, j], floats(4, 3, 5), ints(0, 4, 6), ints(0, 5, 6)),
    "batched gather": (lambda x, i: jnp.take_along_axis(x, i, 1), floats(3, 5, 2), ints(0, 5, 3, 4, 2)),
    "batched slices": (jax.vmap(lambda x, i: lax.dynamic_slice(x, (i, 1), (2, 2))), floats(3, 5, 4), ints(0, 7, 3)),
    "gather gradient": (gradient(lambda x, i: x[i]), floats(7, 5), ints(0, 7, 20)),
    "batched scatter": (jax.vmap(lambda x, i: x.at[i].mul(3.0)), floats(3, 5, 2), ints(-7, 7, 3, 4)),
    "scatter columns": (lambda x, i, v: x.at[:, i].max(v), floats(3, 5), ints(0, 6, 4), floats(3, 4)),
    "dropped windows": (window_scatter, floats(5, 3), np.array([[-1], [1], [4]], np.int32), floats(3, 2, 3)),
    "convolution": (conv(window_strides=(2, 1)), floats(2, 3, 7, 6), floats(4, 3, 3, 2)),
    "channels last": (conv(dimension_numbers=("NHWC", "HWIO", "NHWC")), floats(2, 5, 6, 3), floats(3, 3, 3, 4)),
    "grouped gradients": (gradient(conv(feature_group_count=2), 0, 1), floats(2, 4, 5, 5), floats(6, 2, 3, 3)),
    "dilated gradients": (
        gradient(
            conv(window_strides=(2, 3), padding=((-1, 2), (1, 1)), lhs_dilation=(2, 1), rhs_dilation=(1, 2)), 0, 1
        ),
        floats(1, 2, 5, 9),
        floats(3, 2, 2, 3),
    ),
    "pooling": (max_pool, floats(2, 7, 5)),
    "pooling gradient": (gradient(max_pool), ints(0, 3, 2, 7, 5).astype(np.float32)),
    "pooling tangent": (lambda x, t: jax.jvp(max_pool, (x,), (t,)), floats(2, 7, 5), floats(2, 7, 5)),
    "cumulative": (lambda x: (jnp.cumsum(x, 1), lax.cummax(x, 0, True), lax.cumlogsumexp(x, 1, True)), floats(3, 70)),
    "arg extremes": (lambda x: (x.argmax(1), x.argmin(0), jnp.nanargmax(x[:3], 1)), SPECIAL),
    "any reduction": (lambda x: lax.reduce(x, 0.0, jnp.hypot, (0, 2)), floats(3, 4, 5)),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x, 0), jnp.argsort(x, descending=True)), SPECIAL),
    "sort by two keys": (lambda *xs: lax.sort(xs, num_keys=2), ints(0, 3, 30), ints(-2, 2, 30), floats(30)),
    "top k": (lambda x, y: (lax.top_k(x, 3), lax.top_k(y, 2)), ints(-3, 3, 2, 9), SPECIAL),
    "scan": (
        lambda h, xs, w: lax.scan(lambda h, x: (jnp.tanh(h @ w + x), h), h, xs),
        floats(3),
        floats(5, 3),
        floats(3, 3),
    ),
    "scan gradient": (gradient(lambda xs: lax.scan(lambda h, x: (h * x + 1, h), 1.0, xs)[1]), floats(6)),
    "while": (lambda x: lax.while_loop(lambda y: y.sum() < 50, lambda y: y * 2 + x, x), np.abs(floats(3))),
    "switch": (lambda i, x: lax.switch(i, [jnp.sin, jnp.cos, lambda y: -y], x), np.int32(1), floats(3)),
    "checkpoint": (gradient(jax.checkpoint(lambda x: jax.nn.gelu(jax.nn.relu(x), False))), floats(5)),
    "special functions": (
        lambda x: (lax.lgamma(x), lax.digamma(x), lax.erf_inv(x), jnp.sinh(x), jnp.square(x)),
        floats(9) % 1,
    ),
    "fft": (lambda x: (jnp.fft.fft2(x), jnp.fft.irfft(jnp.fft.rfft(x), 5)), floats(3, 5)),
    "solvers": (
        lambda a, b: (jnp.linalg.cholesky(a), jnp.linalg.solve(a, b), jnp.linalg.det(a)),
        POSITIVE,
        floats(2, 4, 3),
    ),
    "factorisations": (
        lambda a: (jnp.linalg.qr(a), jnp.linalg.eigh(a), jnp.linalg.svd(a), jnp.linalg.norm(a[0], 2)),
        POSITIVE,
    ),
    "tridiagonal": (lambda d, b: lax.linalg.tridiagonal_solve(d, d + 9, d, b), floats(4), floats(4, 2)),
    "normal": (lambda seed: jax.random.normal(jax.random.key(seed), (5,)), np.int32(3)),
    "threefry": (random_bits(THREEFRY, (3, 5), np.uint32), STATE),
    "threefry even": (random_bits(THREEFRY, (3, 4, 2), np.uint32), STATE),
    "threefry bytes": (random_bits(THREEFRY, (3, 7), np.uint8), STATE),
    "threefry halves": (random_bits(THREEFRY, (6,), np.uint16), STATE),
    "philox": (random_bits(PHILOX, (3, 5), np.uint32), STATE),
    "philox bytes": (random_bits(PHILOX, (3, 7), np.uint8), STATE),
    "high product": (lax.mulhi, ints(-(1 << 31), 1 << 31, 9), ints(-(1 << 31), 1 << 31, 9)),
    "narrower bits": (lambda x: lax.bitcast_convert_type(x, np.int8), floats(3)),
    "wider bits": (lambda x: lax.bitcast_convert_type(x, np.int32), ints(-99, 99, 3, 2).astype(np.int16)),
}


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected)):
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        if np.dtype(x.dtype).kind in "biu":
            np.testing.assert_array_equal(x, y)
        else:
            np.testing.assert_allclose(np.asarray(x, complex), np.asarray(y, complex), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", PROGRAMS)
def test_gives_what_xla_gives(name):
    function, *args = PROGRAMS[name]
    expected = jax.jit(function)(*args)
    staged = stage(jax.jit(function), args, {}, eqsat.Limits())
    assert_same(staged.result_tree.unflatten(interpret(staged.program, *args)), expected)
    assert_same(eqsat.optimize(jax.jit(function))(*args), expected)


def operations(function, *args):
    return [
        node.attr[0] if node.op == "reduce" else node.op
        for node in stage(jax.jit(function), args, {}, eqsat.Limits()).program.nodes
    ]


def test_argmax_and_cumsum_are_read_as_what_they_are():
    found = operations(lambda x: (x.argmax(), jnp.cumsum(x)), floats(100))
    assert {"argmax", "scan"} <= set(found) and not {"fold", "view"} & set(found)


def test_pytrees_keywords_and_static_arguments():
    def f(params, power, *, scale, unused=None):
        return {"y": [params["a"] ** power * scale], "n": params["b"][0] + 1, "none": None}

    jitted = jax.jit(f, static_argnames="power")
    fast, params = eqsat.optimize(jitted), {"a": jnp.arange(3.0), "b": (4, jnp.ones(2))}
    for power, scale in ((2, 0.5), (3, 0.5), (2, 4.0)):
        assert_same(fast(params, power, scale=scale), jitted(params, power, scale=scale))
    assert len(fast.specialisations) == 2


def test_results_follow_the_kind_of_the_arguments():
    fast = eqsat.optimize(jax.jit(lambda x: x + 1))
    assert type(fast(np.arange(3.0))) is np.ndarray and fast(np.arange(3.0)).dtype == np.float32
    assert isinstance(fast(jnp.arange(3.0)), jax.Array)
    assert_same(fast(jnp.ones(3, jnp.bfloat16)), jnp.full(3, 2, jnp.bfloat16))


def test_arrays_cross_without_a_copy(monkeypatch):
    x = jnp.asarray(floats(1 << 12))
    fast, seen = eqsat.optimize(jax.jit(lambda x: x * 2), x), []
    run = fast.current().run
    monkeypatch.setitem(vars(fast.current()), "run", lambda array: seen.extend([array, *run(array)]) or seen[1:])
    result = fast(x)
    assert [array.ctypes.data for array in seen] == [x.unsafe_buffer_pointer(), result.unsafe_buffer_pointer()]


def test_captured_arrays_are_arguments():
    outer, inner, x = floats(20, 20), jnp.asarray(floats(20, 20)), floats(20)
    jitted = jax.jit(lambda x: jax.jit(lambda y: y @ inner)(x @ outer))
    fast = eqsat.optimize(jitted, x)
    assert_same(fast(x), jitted(x))
    assert "constant" not in {node.op for node in fast.current().source.nodes}


def test_keys_pass_in_and_out():
    jitted = jax.jit(lambda key: (jax.random.split(key), jax.random.uniform(key, (3,))))
    (keys, values), (expected_keys, expected) = (f(jax.random.key(1)) for f in (eqsat.optimize(jitted), jitted))
    assert_same((jax.random.key_data(keys), values), (jax.random.key_data(expected_keys), expected))


def test_can_be_differentiated_in_turn():
    assert jax.grad(eqsat.optimize(jax.jit(lambda x: x * x)))(3.0) == 6


def test_a_callback_is_refused_at_the_users_line():
    def noisy(x):
        return jax.pure_callback(np.sin, x, x)

    with pytest.raises(eqsat.UnsupportedError, match=r"test_jax_functions.py:\d+:\d+: .*callback"):
        eqsat.optimize(jax.jit(noisy), floats(3))
