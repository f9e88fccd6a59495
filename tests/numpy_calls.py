"""Calls of every compiled function. Each takes two arrays of one shape and dtype, whatever those are."""

import math

import numpy as np
from numpy.lib import stride_tricks

VIEWS = [
    lambda x, y: (x.T, np.transpose(x), x.transpose(), np.permute_dims(x, range(x.ndim))),
    lambda x, y: (x.transpose(1, 2, 0), x.transpose((-1, 0, 1))),
    lambda x, y: (x.mT, np.matrix_transpose(x), np.linalg.matrix_transpose(x), x.swapaxes(0, -1)),
    lambda x, y: (np.moveaxis(x, 0, -1), np.rollaxis(x, -1), np.rollaxis(x, 0, x.ndim)),
    lambda x, y: (x.reshape(-1), x.reshape(1, x.size), np.reshape(x, x.shape[::-1], order="F")),
    lambda x, y: (x.ravel(), np.ravel(x, "F"), x.flatten(), x.flatten("F"), x.flat[::2]),
    lambda x, y: (x.squeeze(), np.squeeze(x[None], 0), np.expand_dims(x, (0, -1))),
    lambda x, y: (np.atleast_1d(x), np.atleast_2d(x, y), np.atleast_3d(x)),
    lambda x, y: (np.broadcast_to(x, (2, *x.shape)), np.broadcast_arrays(x[..., None], y[..., None, None])),
    lambda x, y: (np.flip(x), np.flip(x, -1), np.flipud(x)),
    lambda x, y: (np.fliplr(x), [np.rot90(x, k) for k in range(-1, 3)], np.rot90(x, 1, (1, 0))),
    lambda x, y: [(x.diagonal(k), np.diagonal(x, k, -1, 0), np.linalg.diagonal(x, offset=k)) for k in (0, 1, -2, 9)],
    lambda x, y: (stride_tricks.sliding_window_view(x, 2, -1), stride_tricks.sliding_window_view(x, (2,) * x.ndim)),
    lambda x, y: stride_tricks.as_strided(x.copy(), (x.size // 2, 2), (x.itemsize, x.itemsize)) if x.size else None,
    lambda x, y: (np.array_split(x, 3, -1), np.split(x, [1, 3]), np.hsplit(x, [1]), np.unstack(x, axis=-1)),
    lambda x, y: (np.vsplit(x, 2), np.dsplit(x, 2)),
    lambda x, y: (x.real, x.imag, np.real(x), np.imag(x), x.conj(), x.conjugate(), x.view()),
    lambda x, y: x.view(f"u{x.itemsize}") if x.dtype.kind in "if" else None,
]

CREATION = [
    lambda x, y: (np.zeros(x.shape, x.dtype), np.ones(3), np.full((2, 2), 7), np.full(x.shape, x), np.zeros(2, "F")),
    lambda x, y: (np.empty(x.shape).shape, np.empty_like(x).shape, np.ndarray((2, 3), np.float32).shape),
    lambda x, y: (np.zeros_like(x), np.ones_like(x, np.int8), np.full_like(x, 2.5), np.zeros_like(x, shape=(2,))),
    lambda x, y: (np.array([x, y]), np.array([[x.sum(), 1], (2.0, y.sum())]), np.array(x, ndmin=3), np.array([1, 2])),
    lambda x, y: (np.asarray(x), np.asanyarray(x, complex), np.ascontiguousarray(x), np.asfortranarray(x)),
    lambda x, y: (np.copy(x), x.copy(), x.astype(bool), np.astype(x, "c16"), np.complex128(x), np.float32(3)),
    lambda x, y: (np.arange(5), np.arange(7, -3, -2, dtype="i1"), np.arange(0, 1, 0.1), np.arange(4, dtype="f4")),
    lambda x, y: (np.linspace(0, 1, 7), np.linspace(-1, 2, 5, False, True), np.linspace(0, 9, 4, dtype=int)),
    lambda x, y: (np.linspace(x, y, 3, axis=-1), np.linspace(x, 2, 1)) if x.dtype.kind in "fc" else None,
    lambda x, y: (np.logspace(0, 2, 3), np.eye(3), np.eye(2, 4, 1, x.dtype), np.identity(2), np.tri(3, 2, -1)),
    lambda x, y: (np.tril(x), np.triu(x, 1), np.tril(x, -1)),
    lambda x, y: (np.vander(x), np.vander(x, 3, True), np.fromiter((k for k in x), x.dtype)),
    lambda x, y: (np.diag(x), np.diag(x, 1), np.diag(x, -2), np.diagflat(x)),
    lambda x, y: (np.meshgrid(x, y, [1, 2]), np.meshgrid(x, y, indexing="ij", sparse=True)),
    lambda x, y: (np.indices((2, 3)), np.indices((2, 3), sparse=True), np.fromfunction(lambda i, j: i - j, (2, 3))),
    lambda x, y: (np.mgrid[:2, 1:6:2], np.ogrid[0:1:3j, :2], np.mgrid[-1:1:5j], np.mgrid[0:1:0.5, :2]),
    lambda x, y: (np.r_[x, y], np.c_[x, y]),
    lambda x, y: np.r_[0, x.ravel(), 1:3],
]

JOINING = [
    lambda x, y: (np.concatenate([x, y]), np.concatenate((x, y[..., :1], x), -1), np.concatenate([x, y], None)),
    lambda x, y: (np.stack([x, y]), np.stack([x, y, x], -1), np.hstack([x, y]), np.vstack([x, y]), np.dstack([x, y])),
    lambda x, y: (np.column_stack([x, y]), np.append(x, y), np.block([[x, y], [y, x]])),
    lambda x, y: (np.append(x, y, 0), np.delete(x, 1, -1), np.delete(x, [0, -1]), np.insert(x, 1, 5, 0)),
    lambda x, y: (np.insert(x, -1, [1, 2]), np.resize(x, (3, 5))),
    lambda x, y: (np.roll(x, 2), np.roll(x, -1, -1), np.roll(x, (1, 7), (0, -1)), np.roll(x, 0, 0)),
    lambda x, y: (np.roll(x, y.argmax()), np.roll(x, -y.argmin(), -1)),
    lambda x, y: (np.fft.fftshift(x), np.fft.ifftshift(x, -1)),
    lambda x, y: (np.tile(x, 2), np.tile(x, (2, 1, 3)), x.repeat(2), np.repeat(x, 3, -1), np.tile([1, 2], 2)),
    lambda x, y: np.repeat(x, np.arange(len(x)) + 1, 0),
    lambda x, y: (np.pad(x, 1), np.pad(x, (2, 0), constant_values=3), np.pad(x, 1, constant_values=(1, 2))),
    lambda x, y: [np.pad(x, w, mode) for mode in ("edge", "wrap", "reflect", "symmetric") for w in (1, (2, 30))],
]

REDUCTIONS = [
    lambda x, y: (x.sum(), np.sum(x, -1), x.sum((0, -1), keepdims=True)),
    lambda x, y: (np.sum(x, dtype=complex), np.sum(x, where=y > 0, initial=1), np.prod(x, 0), x.prod(())),
    lambda x, y: (x.max(), np.min(x, 0), np.amax(x, -1, keepdims=True), np.amin(x), np.ptp(x, 0)),
    lambda x, y: x.max(initial=1, where=y > 0),
    lambda x, y: (x.any(), np.all(x, 0), x.all(where=y > 0), np.count_nonzero(x, axis=0), np.count_nonzero(x)),
    lambda x, y: (x.mean(), np.mean(x, 0, keepdims=True), x.mean(-1, where=y > 0)),
    lambda x, y: (x.var(), np.std(x, 0), x.std(-1, ddof=1, keepdims=True), np.var(x, where=y > 0)),
    lambda x, y: (np.average(x), np.average(x, -1, np.arange(x.shape[-1]) + 1)),
    lambda x, y: (np.nansum(x), np.nanprod(x, 0), np.nanmean(x, 0), np.nanvar(x, -1), np.nanstd(x, ddof=1)),
    lambda x, y: (np.nanmax(x), np.nanmin(x, 0)),
    lambda x, y: (np.nanmax(x, initial=1, where=y > 0), np.nanmean(x, where=y > 0), np.nanstd(x[y > 0])),
    lambda x, y: (np.sum(x, 0, None, None, True), x.max(0, None, True), np.std(x, 0, None, None, 1)),
    lambda x, y: (np.nanargmax(x), np.nanargmin(x, -1)),
    lambda x, y: (x.argmax(), np.argmin(x, 0), x.argmin(keepdims=True), np.argmax(x, -1, keepdims=True)),
    lambda x, y: (x.cumsum(), np.cumsum(x, -1), np.cumprod(x, 0), np.nancumsum(x), np.nancumprod(x, 0)),
    lambda x, y: (np.cumulative_sum(x, axis=0, include_initial=True), np.cumulative_prod(x, axis=-1)),
    lambda x, y: (x.trace(), np.trace(x, 1, -1, 0), np.linalg.trace(x)),
    lambda x, y: (np.linalg.norm(x), np.linalg.vector_norm(x, keepdims=True)),
    lambda x, y: [np.linalg.norm(x, order, -1) for order in (None, 0, 1, 3, np.inf, -np.inf)],
    lambda x, y: [np.linalg.norm(x, order, (-1, 0), True) for order in ("fro", 1, -1, np.inf)],
    lambda x, y: (np.diff(x), np.diff(x, 2, 0), np.diff(x, prepend=y, append=x.sum()), np.diff(x, 0)),
    lambda x, y: (np.ediff1d(x), np.trapezoid(x), np.trapezoid(x, y, axis=0), np.trapezoid(x, dx=0.5)),
    lambda x, y: (np.gradient(x), np.gradient(x, 0.5, axis=-1, edge_order=2)),
    lambda x, y: [
        (np.convolve(x, y[:n], m), np.correlate(x, y[:n], m)) for m in ("full", "same", "valid") for n in (2, 3)
    ],
]

CONTRACTIONS = [
    lambda x, y: (x @ y.mT, np.linalg.matmul(x[0], y.mT), np.matmul(x, y[0].T), x[None] @ y.mT[:, None][:1]),
    lambda x, y: (x.ravel() @ y.ravel(), np.vdot(x, y), np.inner(x, y), np.outer(x, y), x.dot(2), np.kron(x, y)),
    lambda x, y: (np.dot(x, y.mT), np.dot(x, y[(0,) * (y.ndim - 1)])),
    lambda x, y: (np.tensordot(x, y, x.ndim), np.tensordot(x, y, 0), np.linalg.tensordot(x, y, axes=([0], [0]))),
    lambda x, y: (np.vecdot(x, y), np.linalg.vecdot(x, y, axis=0), np.linalg.outer(x.ravel(), y.ravel())),
    lambda x, y: (np.matvec(x, y[..., 0, :]), np.vecmat(y[..., 0], x)),
    lambda x, y: (np.linalg.multi_dot([x, y.T, x, y[0]]), [np.linalg.matrix_power(x @ y.T, n) for n in (0, 1, 3)]),
    lambda x, y: (np.cross(x[..., :3], y[..., :3]), np.linalg.cross(x[..., :3], y[..., -3:])),
    lambda x, y: (np.einsum("...", x), np.einsum("...,...", x, y), np.einsum(x, [...], y, [...], [...])),
    lambda x, y: (np.einsum("...i,...i", x, y), np.einsum("i...->...", x), np.einsum("...i,...j->j...i", x, y)),
    lambda x, y: np.einsum("ij,kj,kl", *(np.where(np.isinf(z), np.zeros_like(z), z) for z in (x, y, x))),
    lambda x, y: (np.einsum("ij,ij,ij->j", x, y, x), np.einsum("ji", x)),
    lambda x, y: (np.linalg.multi_dot([x[0], y.T, x, y.T]), np.linalg.multi_dot([x[0], y.T, y, x[1]])),
    lambda x, y: (np.einsum("ii", x[:2, :2]), np.einsum("ii->i", x[:2, :2]), np.einsum("ij,ij->", x[:1], y)),
    lambda x, y: np.einsum("bij,bik->kbj", x, y, optimize=True),
]

ELEMENTWISE = [
    lambda x, y: (np.where(x > y, x, y), np.where(x, 1, y), np.where(x, 1.5, 2), np.where(x, -1, y)),
    lambda x, y: (np.clip(x, 1, 2), x.clip(y), np.clip(x, None, 0.5), x.clip(max=1), np.clip(x, -1000, 1000)),
    lambda x, y: (np.round(x), x.round(1), np.around(x * 7, -1)),
    lambda x, y: (np.fix(x), np.isposinf(x), np.isneginf(x)),
    lambda x, y: (np.isreal(x), np.iscomplex(x), np.angle(x), np.angle(x, True), np.sinc(x)),
    lambda x, y: (np.nan_to_num(x), np.nan_to_num(x, nan=2, posinf=9)),
    lambda x, y: (np.isclose(x, y), np.isclose(x, 1, atol=1, equal_nan=True), np.allclose(x, x), np.array_equal(x, y)),
    lambda x, y: (np.select([x > 1, y > 1], [x, y], True), np.polyval([1, 2, 3], x), np.polyval(y.ravel()[:2], x)),
    lambda x, y: (np.polynomial.polynomial.polyval(x, [1, 2, 3]), np.polynomial.polynomial.polyval(2, y.ravel()[:2])),
    lambda x, y: (np.vectorize(math.erf)(x.real), np.vectorize(math.exp, [float])(x > 0), math.erfc(x.real.max())),
    lambda x, y: np.piecewise(x, [x > 1, x == 0], [lambda v: v * v, 1, lambda v: v + v]),
]

LOOKUPS = [
    lambda x, y: (np.take(x, [0, -1]), x.take(1, -1), np.take(x, [[9]], 0, mode="wrap"), x.take([-4], mode="clip")),
    lambda x, y: np.take_along_axis(x, np.argmax(y, -1, keepdims=True), -1),
    lambda x, y: np.put_along_axis(x, np.argmin(y, 0, keepdims=True), 1, 0),
    lambda x, y: (np.put(x, [0, -1, 1], [1, 0]), np.putmask(y, x > 1, x), np.place(x, y > 0, 1)),
    lambda x, y: (np.copyto(x, y, where=y > 0), y.fill(1)),
    lambda x, y: (np.fill_diagonal(x, 1), np.fill_diagonal(y, [0, 1])),
    lambda x, y: (np.choose(x > 0, [x, y]), (y > 0).choose([1, 2])),
    lambda x, y: (x[np.nonzero(y)].sum(), x.ravel()[np.flatnonzero(y)].sum(), x[np.where(y > 0)].sum()),
    lambda x, y: (np.extract(y, x).sum(), np.compress([0, 1], x, -1), np.compress(y.ravel(), x).sum()),
    lambda x, y: (np.unravel_index(x.argmax(), x.shape), x[np.ix_([1, 0], [0, 0, 1])]),
    lambda x, y: (np.bincount(x.ravel() > 0, minlength=3), np.bincount(x.ravel() > 0, y.ravel().real, 2)),
    lambda x, y: (np.apply_along_axis(np.sum, 0, x), np.apply_along_axis(lambda v: np.outer(v, v), -1, x)),
    lambda x, y: (sum(x), sum(x, 1.5), any(x.ravel()), all(x.ravel()), [v for _, v in np.ndenumerate(x)]),
    lambda x, y: (max(x.ravel()), min(y.ravel()), max(x.min(), y.max(), y.min())) if x.dtype.kind != "c" else None,
    lambda x, y: (x.tolist(), x.sum().item(), np.shape(x), np.ndim(x), np.size(x), x.nbytes, np.iscomplexobj(x)),
]

CALLS = VIEWS + CREATION + JOINING + REDUCTIONS + CONTRACTIONS + ELEMENTWISE + LOOKUPS


def operands(shape, dtype, special=False):
    """Small whole numbers, whose sums are exact in any order. `special` adds NaN, infinities and -0.0."""
    random, dtype = np.random.default_rng(len(shape)), np.dtype(dtype)
    values = random.integers(0 if dtype.kind in "bu" else -2, 4, (2, *shape))
    values = (values + 1j * random.integers(-2, 3, values.shape) if dtype.kind == "c" else values).astype(dtype)
    if special:
        values.flat[1:14:4] = np.nan, np.inf, -0.0, -np.inf
    return values[0, ...].copy(), values[1, ...].copy()


def line_of(call):
    return f"line{call.__code__.co_firstlineno}"
