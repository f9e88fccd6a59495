"""The benchmark programs, written as a NumPy user would write them.

`WORKLOADS` maps a name to (group, function, input specs, whether it needs `fast_math`). A spec is a shape (float32), or
(shape, dtype). A runner may rebind `np` to `jax.numpy`, so the programs write to no array. `CORE` names the short list.
"""

import numpy as np

WORKLOADS = {}
F16, F32, F64, U8, I32 = "float16", "float32", "float64", "uint8", "int32"


def workload(group, *specs, fast_math=False):
    def register(function):
        WORKLOADS[function.__name__] = (group, function, specs, fast_math)
        return function

    return register


class FortranOrder(tuple):
    """The spec (shape, dtype) of a column-major array. To a runner that knows no layouts it is an ordinary spec."""

    def arrange(self, array):
        return np.asfortranarray(array)


class EveryOtherColumn(tuple):
    """The spec (shape, dtype) of a view with a step of two along its last axis."""

    def arrange(self, array):
        return np.repeat(array, 2, axis=-1)[..., ::2]


def make_inputs(specs, seed=0):
    """Floats are standard normal, and integers are below 256."""
    rng = np.random.default_rng(seed)
    arrays = []
    for spec in specs:
        shape, dtype = spec if isinstance(spec[0], tuple) else (spec, F32)
        array = (rng.standard_normal(shape) if "float" in dtype else rng.integers(0, 256, shape)).astype(dtype)
        arrays.append(spec.arrange(array) if hasattr(spec, "arrange") else array)
    return arrays


def _softmax(x, axis=-1):
    e = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return e / np.sum(e, axis=axis, keepdims=True)


def _gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def _layer_norm(x, gain, bias):
    centred = x - np.mean(x, axis=-1, keepdims=True)
    variance = np.mean(centred * centred, axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


# layout: transposes, broadcasts, splats, slices, stacking


@workload("layout", (1500, 1200), (1200, 1500), (1500,))
def transpose_scale_shift(a, b, c):
    return a.T * b + c


@workload("layout", ((16, 224, 224, 3), U8), (3,), (3,))
def image_to_nchw(images, mean, scale):
    x = (images.astype(np.float32) / 255 - mean) * scale
    return np.transpose(x, (0, 3, 1, 2))


@workload("layout", (4, 256, 768), (256, 32), (256, 32))
def rotary_heads(x, cos, sin):
    heads = np.transpose(np.reshape(x, (4, 256, 12, 64)), (0, 2, 1, 3))
    low, high = heads[..., :32], heads[..., 32:]
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


@workload("layout", (4, 48, 64, 64), (48,))
def pixel_shuffle(x, bias):
    y = np.maximum(x + bias[:, None, None], np.zeros_like(x))
    y = np.transpose(np.reshape(y, (4, 3, 4, 4, 64, 64)), (0, 1, 4, 2, 5, 3))
    return np.reshape(y, (4, 3, 256, 256))


@workload("layout", (400, 500), (4, 400, 500))
def batched_tangents(x, seeds):
    slope = np.full(x.shape, 2.0, dtype=np.float32) * x + np.ones_like(x)
    batch = np.stack([seeds[i] * slope for i in range(4)])
    return np.stack([batch[3] - batch[0], batch[1] + batch[2]])


# pointwise


@workload("pointwise", (512, 3072), (3072,))
def bias_gelu(x, bias):
    return _gelu(x + bias)


@workload("pointwise", *[((500_000,), F64)] * 4)
def haversine(lat1, lon1, lat2, lon2):
    h = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 12742 * np.arcsin(np.sqrt(np.clip(h, 0, 1)))


@workload("pointwise", *[(1_000_000,)] * 4)
def adam_step(weight, grad, m, v):
    m = 0.9 * m + 0.1 * grad
    v = 0.999 * np.abs(v) + 0.001 * grad * grad
    return weight - 1e-3 * m / (np.sqrt(v) + 1e-8), m, v


# reduce


@workload("reduce", (12, 256, 256), (256, 256))
def masked_softmax(scores, mask):
    return _softmax(np.where(mask > -1, scores * 0.125, -1e9))


@workload("reduce", (2048, 768), (2048, 768), (768,), (768,))
def residual_layer_norm(x, skip, gain, bias):
    return _layer_norm(x + skip, gain, bias)


@workload("reduce", ((20_000, 50), F64))
def standardize_columns(x):
    return (x - np.mean(x, axis=0)) / np.std(x, axis=0)


@workload("reduce", ((700, 3), F64), ((700,), F64))
def nbody_acceleration(position, mass):
    d = position[None, :, :] - position[:, None, :]
    r2 = np.sum(d * d, axis=-1) + 0.01
    return np.sum(d * (mass / (r2 * np.sqrt(r2)))[..., None], axis=1)


@workload("reduce", (20_000, 16), (32, 16))
def nearest_centroid(points, centroids):
    return np.argmin(np.sum((points[:, None, :] - centroids[None, :, :]) ** 2, axis=-1), axis=1)


# stencil


@workload("stencil", ((700, 700), F64))
def heat_steps(u):
    for _ in range(4):
        rows = np.concatenate([u[:1], u, u[-1:]], axis=0)
        columns = np.concatenate([u[:, :1], u, u[:, -1:]], axis=1)
        u = u + 0.1 * (rows[2:] + rows[:-2] + columns[:, 2:] + columns[:, :-2] - 4 * u)
    return u


@workload("stencil", (1080, 1920))
def blur_then_edges(image):
    x = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    b = (x[:-2] + 2 * x[1:-1] + x[2:]) / 16
    gx, gy = b[1:-1, 2:] - b[1:-1, :-2], b[2:, 1:-1] - b[:-2, 1:-1]
    return np.sqrt(gx * gx + gy * gy)


# small: call overhead decides


@workload("small", (64,), (64,))
def small_chain(x, y):
    return np.tanh(x * y + 1) * 0.5 - x


@workload("small", ((6,), F64), ((6, 6), F64), ((6, 6), F64), ((6, 6), F64))
def kalman_predict(state, covariance, transition, noise):
    return transition @ state, transition @ covariance @ transition.T + noise


# matmul: near the machine's peak for every contender


@workload("matmul", (128, 768), (768, 3072), (3072,), (3072, 768))
def mlp(x, w1, b1, w2):
    return _gelu(x @ w1 * 0.036 + b1) @ w2


@workload("matmul", *[(256, 12, 64)] * 3)
def attention(q, k, v):
    q, k, v = (np.transpose(t, (1, 0, 2)) for t in (q, k, v))
    out = _softmax(q @ np.swapaxes(k, 1, 2) * 0.125) @ v
    return np.reshape(np.transpose(out, (1, 0, 2)), (256, 768))


# algebra: a cheaper program exists


@workload("algebra", (256, 512), (512, 2048))
def last_row_logits(hidden, weight):
    return np.tanh(hidden @ weight * 0.04)[-1]


@workload("algebra", ((600, 400), F64), ((400, 400), F64))
def quadratic_forms(x, precision):
    return np.diagonal(x @ precision @ x.T)


@workload("algebra", (768, 16), (16, 768), (768, 768), (768, 8), fast_math=True)
def low_rank_update(a, b, w, x):
    return (w + a @ b) @ x


CORE = tuple(WORKLOADS)


# The rest have awkward extents, other dtypes, and sizes from the first cache out to memory.


@workload("layout", ((1021, 1021), F64))
def symmetrize(a):
    return (a + a.T) * 0.5


@workload("layout", (2048, 2048))
def transpose_power_of_two(a):
    return a.T + 1


@workload("layout", (8, 3, 227, 227))
def planes_to_pixels(x):
    return np.transpose(np.clip(x * 64 + 128, 0, 255).astype(np.uint8), (0, 2, 3, 1))


@workload("layout", (8, 61, 29, 31), (61,))
def channels_last(x, scale):
    return np.transpose(x * scale[:, None, None], (0, 2, 3, 1))


@workload("layout", (500_009,), (500_009,))
def interleave_pairs(a, b):
    return np.stack([a + b, a - b], axis=-1)


@workload("layout", (997, 1009))
def flip_and_roll(a):
    return a[::-1, ::-1] + np.roll(a, 3, axis=1)


@workload("layout", (1200, 1600))
def halve_resolution(a):
    return (a[::2, ::2] + a[1::2, ::2] + a[::2, 1::2] + a[1::2, 1::2]) * 0.25


@workload("layout", (4, 128, 128, 5))
def repeat_pixels(x):
    return np.repeat(np.repeat(x, 2, axis=1), 2, axis=2)


@workload("layout", (32_000, 384), ((16, 257), I32))
def embedding_rows(table, ids):
    return table[ids * 100] * 2


@workload("pointwise", (200_003, 3), (3,))
def normalize_vectors(v, shift):
    w = v - shift
    return w / np.sqrt(np.sum(w * w, axis=1, keepdims=True))


@workload("pointwise", ((100_003, 3), F64), ((100_003, 3), F64))
def cross_products(a, b):
    x = a[:, 1] * b[:, 2] - a[:, 2] * b[:, 1]
    y = a[:, 2] * b[:, 0] - a[:, 0] * b[:, 2]
    return np.stack([x, y, a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]], axis=1)


@workload("pointwise", ((1080, 1920, 3), U8))
def luminance(rgb):
    wide = rgb.astype(np.int32)
    return ((77 * wide[..., 0] + 150 * wide[..., 1] + 29 * wide[..., 2]) >> 8).astype(np.uint8)


@workload("pointwise", ((1_000_003,), I32))
def integer_hash(k):
    k = (k ^ (k >> 3)) * 73244475
    return (k ^ (k >> 15)) % 1009 + k // 7


@workload("pointwise", ((1_000_003,), F16), ((1_000_003,), F16))
def half_axpy(x, y):
    return np.maximum(x * y + x, 0)


@workload("pointwise", (300_007,), (300_007,))
def complex_squares(re, im):
    z = re + 1j * im
    return np.abs(z * z + z)


@workload("pointwise", (513, 2731), (513, 2731))
def swiglu(gate, up):
    return gate / (1 + np.exp(-gate)) * up


@workload("pointwise", ((400_009,), F64))
def softplus_and_log(x):
    return np.log1p(np.exp(-np.abs(x))) + np.log(x * x + 1)


@workload("pointwise", (4093,), (4093,))
def saxpy_in_cache(x, y):
    return 2.5 * x + y


@workload("pointwise", (60_000_000,), (60_000_000,))
def triad_in_memory(x, y):
    return 2.5 * x + y


@workload("reduce", (4001, 3001))
def column_sums(a):
    return np.sum(a, axis=0)


@workload("reduce", (64, 509, 67))
def middle_axis_softmax(x):
    return _softmax(x, axis=1)


@workload("reduce", (200_003, 5))
def short_softmax(x):
    return _softmax(x)


@workload("reduce", (50_021, 10))
def ten_class_log_softmax(x):
    shifted = x - np.max(x, axis=1, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis=1, keepdims=True))


@workload("reduce", (16, 50_257))
def vocabulary_softmax(x):
    return _softmax(x)


@workload("reduce", (16, 64, 28, 28), (64,))
def batch_norm(x, gain):
    centred = x - np.mean(x, axis=(0, 2, 3), keepdims=True)
    return centred / np.sqrt(np.mean(centred * centred, axis=(0, 2, 3), keepdims=True) + 1e-5) * gain[:, None, None]


@workload("reduce", ((3_000_017,), F64))
def summary_statistics(x):
    return np.min(x), np.max(x), np.sum(x * x), np.sum(np.abs(x))


@workload("reduce", (4_000_037,))
def position_of_maximum(x):
    return np.argmax(x * x)


@workload("reduce", ((2003, 2011), U8))
def count_bright(image):
    return np.sum((image > 200) & (image < 250), axis=1), np.any(image == 7, axis=0)


@workload("reduce", (1009, 3), (1013, 3))
def pairwise_distances(a, b):
    return np.sqrt(np.sum((a[:, None] - b[None]) ** 2, axis=-1))


@workload("reduce", (8, 32, 112, 112))
def max_pool(x):
    return np.max(np.reshape(x, (8, 32, 56, 2, 56, 2)), axis=(3, 5))


@workload("reduce", (1009, 1013))
def running_sums(a):
    return np.cumsum(a * a, axis=1)


@workload("stencil", ((101, 103, 107), F64))
def laplacian_3d(u):
    c = u[1:-1, 1:-1, 1:-1]
    sides = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return sides + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * c


@workload("stencil", ((1021, 1021), U8))
def game_of_life(cells):
    alive = cells & 1
    near = sum(np.roll(alive, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    return (near == 3) | ((alive == 1) & (near == 2))


@workload("stencil", (1_000_003,), (17,))
def fir_filter(x, taps):
    return sum(taps[k] * x[k : k + 999_987] for k in range(17))


@workload("stencil", (509, 521), (509, 521))
def wave_steps(u, previous):
    for _ in range(6):
        p = np.pad(u, 1)
        u, previous = 2 * u - previous + 0.1 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u), u
    return u


@workload("small", ((3, 3), F64), ((40, 3), F64))
def rotate_points(rotation, points):
    moved = points @ rotation.T
    return moved - np.mean(moved, axis=0)


@workload("matmul", (1024, 1024), (1024, 1024))
def square_matmul(a, b):
    return a @ b


@workload("matmul", ((509, 521), F64), ((523, 521), F64))
def transposed_matmul(a, b):
    return a @ b.T


@workload("matmul", (20_011, 61))
def gram_matrix(x):
    return x.T @ x


@workload("matmul", (2003, 2011), (2011,))
def matrix_vector(a, v):
    return np.tanh(a @ v * 0.02)


@workload("matmul", (4, 1024), (1024, 4096))
def few_rows_matmul(x, w):
    return np.maximum(x @ w, 0)


@workload("matmul", (20_000, 4, 4), (20_000, 4, 4))
def many_tiny_matmuls(a, b):
    return a @ b


@workload("matmul", (64, 37, 41), (64, 41, 43))
def batched_matmul(a, b):
    return a @ b


@workload("matmul", (10_007, 64), (64, 10), (10,))
def linear_classifier(x, w, b):
    return _softmax(x @ w * 0.1 + b)


@workload("matmul", (256, 8192), (8192, 256))
def deep_matmul(a, b):
    return a @ b


@workload("algebra", ((500, 500), F64), ((500, 500), F64))
def trace_of_product(a, b):
    return np.trace(a @ b)


# inputs that are not in C order


@workload("strided", FortranOrder(((1201, 1499), F64)), ((1201, 1499), F64))
def blend_mixed_orders(columns, rows):
    return 0.25 * columns + 0.75 * rows


@workload("strided", FortranOrder(((50_021, 40), F32)))
def fortran_row_norms(table):
    return np.sqrt(np.sum(table * table, axis=1))


@workload("strided", *[EveryOtherColumn(((1009, 1013), F32))] * 2)
def strided_magnitude(real, imaginary):
    return np.sqrt(real * real + imaginary * imaginary)
