"""The rest of the NumPy API, a line each.

X and Y have one shape and dtype, M is a mask of that shape, V is a vector as long as axis K, and N is a small number.
"""

import re

from fuzz.reference import Unspecified

_EXPRESSIONS = {
    "": """np.append(X, Y, K); np.append(X, Y); np.array([X, Y]); np.array_equal(X, Y); np.array_split(X, 3, K)[1];
        np.atleast_3d(X); np.block([X, Y]); np.block([[X, Y], [Y, X]]); +np.broadcast_arrays(X, V)[1]; np.c_[X, Y];
        np.r_[X, Y]; np.choose(M, [X, Y]); np.column_stack([X, Y]); np.dstack([X, Y]); np.hstack([X, Y]);
        np.vstack([X, Y]); np.compress([True, False, True], X, K); np.cumsum(X); np.nancumsum(X, K);
        np.cumulative_sum(X, axis=K, include_initial=True); np.delete(X, [0, -1], K); np.delete(X, slice(0, N, 2), K);
        np.diagflat(V, N); np.diff(X, axis=K, prepend=Y); np.ediff1d(X); np.fliplr(X); np.flipud(X); X.flatten('F');
        np.insert(X, N, 1, K); np.iscomplex(X); np.isposinf(X); np.isneginf(X);
        np.meshgrid(V, V[:N])[0]; np.meshgrid(V, V[:N], indexing='ij')[1]; np.moveaxis(X, K, -1); np.rollaxis(X, K);
        X.mT; np.resize(X, (N, 5)); np.repeat(X, N); np.rot90(X, N, (K, -1)); np.select([M, X == Y], [X, Y], N);
        np.swapaxes(X, K, 0); np.take(X, [N, 0]); np.take(X, [-7, N, 90], K, mode='wrap'); np.tile(X, (N, 1, 2));
        np.unstack(X, axis=K)[-1]; np.fft.fftshift(X); np.fft.ifftshift(X, K); np.asfortranarray(X); X.flat[N:];
        np.ascontiguousarray(X); np.add.outer(V, V); np.subtract.outer(X, V[:N]); np.divmod(X, Y)[0];
        np.divmod(X, Y)[1]; np.modf(X)[0]; np.frexp(X)[0]; np.ldexp(X, N); np.fix(X); np.round(+X); np.round(+X, 1);
        np.isclose(X.real, Y.real); X[M].size + np.int8(0); np.count_nonzero(X[M]); X[M].any(); X[..., None, ::-1];
        X[[0, -1], ..., [N, 0]]; X[np.ix_([0, N], [0, 0])]; X[[[0], [N]]]; X[:, None, [0, N]]; X[N, ..., [0]];
        X[X.shape[0] - 1 - M.any()].copy(); X.ravel()[np.argmax(M)]; np.unravel_index(np.argmax(M), M.shape)[K];
        np.logical_or.reduce(X, K); np.logical_xor.accumulate(M, K); np.subtract.accumulate(X, K);
        np.nanargmax(np.nan_to_num(X.real), K); np.full_like(X, Y.flat[0]); np.indices(X.shape)[K] - X;
        np.add(X, Y, out=X.copy(), where=M); np.einsum('...ii->...i', X); np.einsum('i...->...i', X);
        np.pad(X, N, constant_values=(1, 2)); np.pad(X, 4, 'wrap'); np.pad(X, 4, 'reflect'); np.pad(X, 4, 'symmetric');
        np.roll(X, (N, -1), (K, 0)); np.bincount(M.ravel() * N, minlength=4); np.where(M, N, 2.5);
        X - np.float32(N); X - np.int8(N); np.uint8(N) + X; X + 1j; X < 300; X == -1; X >= 2**63; M + M; M * N; ~M""",
    "tie": """np.nanmax(X.real, K); np.nanmin(X.real, K); np.ptp(X.real, K); np.max(X, K, initial=N);
        np.min(X, K, where=M, initial=N); X[M].max(initial=0); np.clip(X.real, Y.real, N); np.fmax.reduce(X, K);
        np.linalg.norm(X.real, np.inf, K)""",
    "einsum": "np.dot(X, V); np.inner(X, Y); np.tensordot(X, V, (K, 0)); np.tensordot(X, Y, X.ndim)",
    "sum": """np.trace(X, N); np.vdot(X, Y); np.vecdot(X, Y, axis=K); np.outer(V, V);
        np.kron(X, V[:N]); np.matvec(X, V); np.vecmat(V, X);
        np.convolve(V, V[:3], 'same'); np.convolve(V[:N], V); np.correlate(V, V[:2], 'valid'); X.mT @ X;
        np.correlate(V[:3], V, 'same'); np.sum(X, K, initial=N); np.add.reduce(X, ())""",
}
_WRITES = """X.fill(N); X.flat[N::2] = 1; np.fill_diagonal(X, N); np.put(X, [0, N], [1, 2]); np.putmask(X, M, Y);
    np.place(X, M, N); X[M] = Y[M]; X[M] += Y[M]; X[[0, N, 0]] += Y[0]; X[..., [N, 0]] = Y[..., :2];
    X.real[...] = Y.real; X[:N], X[-N:] = Y[-N:], Y[:N]; np.put_along_axis(X, M.argmax(K, keepdims=True), N, K);
    np.negative(Y, out=X, where=M); np.cumsum(Y, K, X.dtype, X); X[int(M.any())] = Y[0]; X.T[0] = X.T[-1].copy()"""


def _filled(d, x, template):
    # Some idioms square the size, and NumPy checks no index or label if the result is empty.
    if x.size > 1000 or (not x.size and re.search(r"\[|einsum|take", template)):
        raise Unspecified
    axis = d.axis(x)
    makers = {
        "X": lambda: x,
        "Y": lambda: d.shaped(x.shape, x.dtype),
        "M": lambda: d.mask(x),
        "V": lambda: d.shaped((x.shape[axis],), x.dtype),
        "K": lambda: axis,
        "N": lambda: d.between(0, 3),
    }
    parts = {letter: str(make()) for letter, make in makers.items() if re.search(rf"\b{letter}\b", template)}
    return re.sub(r"\b[XYMVKN]\b", lambda found: parts[found[0]], template.strip())


def idiom(d, x):
    clause, template = d.pick([(clause, line) for clause, lines in _EXPRESSIONS.items() for line in lines.split(";")])
    d.let(_filled(d, x, template), clause)


def writing_idiom(d, x):
    if not d.is_writable(x):
        raise Unspecified
    d.do(_filled(d, x, d.pick(_WRITES.split(";"))))
    d.pool.append(x)


MOVES = {idiom: 10, writing_idiom: 2}
