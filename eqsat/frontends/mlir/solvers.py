"""Fourier transforms and dense linear algebra, in NumPy and SciPy's LAPACK. Matrices are the last two axes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eqsat.ir.types import F32, HALVES, TensorType

Array = np.ndarray
Flags = Mapping[str, str]  # LAPACK's one-letter options, by JAX's names for them


def fft(transform: str, lengths: Sequence[int], result: TensorType, x: Array) -> list[Array]:
    if not x.size or not result.size:
        return [np.zeros(result.shape, result.dtype)]
    if not lengths:
        return [x.astype(result.dtype)]
    wide = x.astype(np.promote_types(x.dtype, np.float64))
    return [getattr(np.fft, f"{transform}n")(wide, lengths, range(-len(lengths), 0)).astype(result.dtype)]


def _widened(x: Array) -> Array:
    return x.astype(F32 if x.dtype in HALVES else x.dtype)


def cholesky(lower: bool, a: Array) -> list[Array]:
    """A matrix that is not positive definite gives NaNs."""
    factors = np.full(a.shape, np.nan, a.dtype)
    for at in np.ndindex(a.shape[:-2]):
        try:
            factors[at] = np.linalg.cholesky(_widened(a[at]), upper=not lower)
        except np.linalg.LinAlgError:
            continue
    return [factors]


def triangular_solve(left: bool, lower: bool, unit: bool, transpose: str, a: Array, b: Array) -> list[Array]:
    """Substitution, a row at a time for the whole batch. `transpose` is "N", "T" or, for the adjoint, "C"."""
    a, x = _widened(a.conj() if transpose == "C" else a), _widened(b)
    if (transpose != "N") == left:
        a, lower = a.mT, not lower
    rows = x if left else x.mT
    if not lower:
        a, rows = a[..., ::-1, ::-1], rows[..., ::-1, :]
    solved = np.array(rows, order="C")
    with np.errstate(all="ignore"):
        for k in range(a.shape[-1]):
            row = solved[..., k : k + 1, :]
            row -= np.ascontiguousarray(a[..., k : k + 1, :k]) @ solved[..., :k, :]
            if not unit:
                row /= a[..., k : k + 1, k : k + 1]
    rows[...] = solved
    return [x.astype(b.dtype)]


def _trsm(routine: Any, flags: Flags, a: Array, b: Array) -> Sequence[Any]:
    options = {"side": flags["side"] == "R", "lower": flags["uplo"] == "L", "diag": flags["diag"] == "U"}
    return [routine(1, a, b, trans_a="NTC".index(flags["trans_x"]), **options)]


def _getrf(routine: Any, flags: Flags, a: Array) -> Sequence[Any]:
    factors, pivots, info = routine(a)
    return factors, pivots + 1, info


def _eigh(routine: Any, flags: Flags, a: Array) -> Sequence[Any]:
    values, vectors, info = routine(a, compute_v=flags["mode"] == "V", lower=flags["uplo"] == "L")
    return vectors, values, info


def _svd(routine: Any, flags: Flags, a: Array) -> Sequence[Any]:
    u, values, vt, info = routine(a, compute_uv=flags["mode"] != "N", full_matrices=flags["mode"] == "A")
    return (a, values, 0, 0, info) if flags["mode"] == "N" else (a, values, u, vt, info)


def _gtsv(routine: Any, flags: Flags, below: Array, diagonal: Array, above: Array, b: Array) -> Sequence[Any]:
    *_, x, info = routine(below[1:], diagonal, above[:-1], b)
    return below, diagonal, above, x, info


# Each takes SciPy's routine of that name and one matrix, and gives the results of JAX's custom call.
LAPACK: dict[str, Callable[..., Sequence[Any]]] = {
    "potrf": lambda routine, flags, a: routine(a, lower=flags["uplo"] == "L", clean=False),
    "geqrf": lambda routine, flags, a: routine(a, lwork=64 * a.shape[1])[:2],
    **dict.fromkeys(("orgqr", "ungqr"), lambda routine, flags, a, tau: routine(a, tau, lwork=64 * a.shape[1])[:1]),
    **dict.fromkeys(("syevd", "heevd"), _eigh),
    **dict.fromkeys(("gesdd", "gesvd"), _svd),
    "getrf": _getrf,
    "gtsv": _gtsv,
    "trsm": _trsm,
}


def lapack(name: str, flags: Flags, types: Sequence[TensorType], *operands: Array) -> list[Array]:
    """A routine such as "sgetrf" on each matrix of a batch."""
    from scipy import linalg

    routine = getattr(linalg.blas if name.endswith("trsm") else linalg.lapack, name)
    results = [np.zeros(type_.shape, type_.dtype) for type_ in types]
    widest = max(operands, key=np.ndim)
    for at in np.ndindex(widest.shape[:-2]) if widest.size else ():
        for result, value in zip(results, LAPACK[name[1:]](routine, flags, *(x[at] for x in operands)), strict=True):
            result[at] = value
    return results
