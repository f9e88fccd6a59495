"""NumPy definitions of the scalar ops that no single ufunc gives."""

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from eqsat.ir.types import BF16, C128, F32, F64, DType, kind

Array = np.ndarray


def in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """Evaluate in double precision, so that a narrower result is correctly rounded almost everywhere."""
    return lambda *xs: function(*(x.astype(C128 if kind(x.dtype) == "c" else F64) for x in xs))


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def divide(a: Array, b: Array) -> Array:
    if kind(a.dtype) in "fc":
        return np.divide(a, b)
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)


def remainder(a: Array, b: Array) -> Array:
    return np.fmod(a, b) if kind(a.dtype) == "f" else np.where(b == 0, a, np.fmod(a, b))


def power(a: Array, b: Array) -> Array:
    if kind(a.dtype) in "fc":
        # NumPy takes a broadcast exponent of 0.5 for sqrt, which differs at -0.0 and -inf.
        whole_arrays = (np.atleast_1d(x).copy() for x in np.broadcast_arrays(a, b))
        return in_double(np.power)(*whole_arrays).reshape(np.broadcast_shapes(a.shape, b.shape))
    whole = np.power(a, np.where(b < 0, b & 1, b))
    return np.where((b < 0) & (np.abs(a) != 1), np.zeros_like(a), whole)


def signum(x: Array) -> Array:
    return np.where(x == 0, x, np.sign(x))


def shift(function: Callable[..., Any], sign: str) -> Callable[[Array, Array], Array]:
    return lambda a, b: function(a.view(f"{sign}{a.itemsize}"), b.view(f"{sign}{a.itemsize}"))


def popcount(x: Array) -> Array:
    return np.bitwise_count(_unsigned(x))


def leading_zeros(x: Array) -> Array:
    smeared = _unsigned(x)
    for step in range(x.itemsize.bit_length() + 2):
        smeared = smeared | (smeared >> (1 << step))
    return 8 * x.itemsize - np.bitwise_count(smeared)


def cast(x: Array, dtype: DType) -> Array:
    if kind(dtype) == "b":
        return x != 0
    if kind(x.dtype) == "c" and kind(dtype) != "c":
        x = x.real
    if dtype == BF16 and (kind(x.dtype) in "iu" or x.dtype == F64):
        # ml_dtypes goes through float32. Rounding to odd there keeps that from rounding twice.
        near = x.astype(F32)
        error = x.astype(np.longdouble) - near
        beyond = np.nextafter(near, np.where(error > 0, np.inf, -np.inf).astype(F32))
        x = np.where((abs(error) > 0) & (_unsigned(near) % 2 == 0), beyond, near)
    if kind(x.dtype) != "f" or kind(dtype) not in "iu":
        return x.astype(dtype)
    limits, wide = ml_dtypes.iinfo(dtype), x.astype(F64)
    inside = np.where((wide > limits.min) & (wide < float(limits.max)), wide, 0).astype(dtype)
    inside = np.where(wide >= float(limits.max), np.array(limits.max, dtype), inside)
    return np.where(wide <= limits.min, np.array(limits.min, dtype), inside)


def reduce_precision(x: Array, exponent_bits: Array, mantissa_bits: Array) -> Array:
    info, wide = ml_dtypes.finfo(x.dtype), x.astype(F64)
    last_place = np.maximum(np.frexp(wide)[1] - 1, info.minexp) - np.clip(mantissa_bits, 0, info.nmant)
    rounded = np.ldexp(np.rint(np.ldexp(wide, -last_place)), last_place)
    bias = 2 ** (np.clip(exponent_bits, 1, info.nexp) - 1) - 1
    ranged = np.where(np.abs(rounded) >= np.ldexp(2.0, bias), np.inf, np.abs(rounded))
    ranged = np.where(ranged < np.ldexp(2.0, -bias), 0.0, ranged)
    return np.where(exponent_bits < info.nexp, np.copysign(ranged, wide), rounded)


def round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def make_complex(real: Array, imag: Array) -> Array:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), C128)
    result.real, result.imag = real, imag
    return result


def logistic(x: Array) -> Array:
    return np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


def atan2(y: Array, x: Array) -> Array:
    if kind(x.dtype) == "c":
        return -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y))
    return np.arctan2(y, x)


erf = np.vectorize(math.erf, otypes=[F64])
erfc = np.vectorize(math.erfc, otypes=[F64])
