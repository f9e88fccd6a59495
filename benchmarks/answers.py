"""A time counts only if the answer is NumPy's."""

import numpy as np

# Wide enough for any order of summation. The test suite holds eqsat to its much tighter contract.
_TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-9}
_NEAR_TIES = 1e-4  # the share of integers that may differ, since an argmin or a rounding can fall either way


class WrongAnswer(Exception):
    pass


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def check(results, expected):
    for got, want in zip(map(np.asarray, as_tuple(results)), map(np.asarray, as_tuple(expected)), strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise WrongAnswer(f"got {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}")
        if np.array_equal(got, want):
            continue
        tolerance = _TOLERANCES.get(want.real.dtype.name, 0)
        scale = np.abs(want).mean(dtype=np.float64, where=np.isfinite(want))
        wrong = ~np.isclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        if wrong.mean() > (0 if tolerance else _NEAR_TIES):
            raise WrongAnswer(f"{wrong.sum()} of {want.size} values are wrong")
