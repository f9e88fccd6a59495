"""The arguments of random programs, and memory that has an unreadable page on each side."""

import collections
import ctypes
import mmap

import ml_dtypes
import numpy as np

from eqsat.ir.types import kind

LAYOUTS = ("C", "F", "strided", "reversed", "window", "rotated", "repeated")
_JUNK = 0xFB  # a large negative number in every signed type
_libc = ctypes.CDLL(None, use_errno=True)


def array(dtype, shape, values="small", layout="C", seed=0):
    """`values` is "small" (whole numbers, whose sums are exact), "real", "special" or "extreme"."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        if kind(dtype) == "c":
            dense = np.empty(shape, dtype)
            dense.real, dense.imag = (_numbers(rng, dense.real.dtype, shape, values) for _ in range(2))
        else:
            dense = _numbers(rng, dtype, shape, values)
    return _laid_out(dense, layout) if dense.ndim and dense.size else dense


def _numbers(rng, dtype, shape, values):
    if kind(dtype) == "b":
        return np.asarray(rng.random(shape) < (0.5 if values == "small" else 0.9))
    numbers = np.asarray(rng.integers(0 if kind(dtype) == "u" else -3, 5, shape)).astype(dtype)
    if values == "small":
        return numbers
    if kind(dtype) == "f":
        info = ml_dtypes.finfo(dtype)
        if values == "real":
            return np.asarray(rng.normal(0, 2, shape)).astype(dtype)
        odd = [np.nan, np.inf, -np.inf, -0.0, -0.0, 0.5, -1.5, 2.5]
        odd += [info.max, info.min, info.tiny, info.smallest_subnormal, -info.eps, 1e4] * (values == "extreme")
    else:
        info = np.iinfo(dtype)
        if values == "real":
            return np.asarray(rng.integers(info.min, info.max, shape, dtype, endpoint=True))
        odd = [info.min, info.max, info.max - 1, info.max // 2 + 1, info.bits, info.bits - 1]
    return np.where(rng.random(shape) < 0.2, rng.choice(np.array(odd, dtype), shape), numbers)


def _laid_out(dense, layout):
    match layout:
        case "F":
            return np.asfortranarray(dense)
        case "strided":
            return np.repeat(dense, 2, -1)[..., ::2]
        case "reversed":
            return np.flip(np.flip(dense).copy())
        case "window":
            return np.pad(dense, 1)[(slice(1, -1),) * dense.ndim]
        case "rotated":
            return np.moveaxis(np.moveaxis(dense, 0, -1).copy(), -1, 0)
        case "repeated":
            return np.broadcast_to(dense[:1], dense.shape)
    return dense


class Fences:
    """Lends memory that touches a guard page at its "start" or its "end". Leaving the `with` block takes it back."""

    _free = collections.defaultdict(list)  # noqa: RUF012

    def __init__(self, side):
        self.side, self._lent, self._margins = side, [], []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for region in self._lent:
            self._free[region.size].append(region)

    def block(self, size, alignment=1):
        """Bytes full of junk. Alignment may leave a gap before the guard page, which `are_intact` watches."""
        capacity = max(1 << size.bit_length(), mmap.PAGESIZE)
        region = self._free[capacity].pop() if self._free[capacity] else _guarded_region(capacity)
        self._lent.append(region)
        start = 0 if self.side == "start" else (capacity - size) // alignment * alignment
        region[max(start - 256, 0) : start + size + 256] = _JUNK
        self._margins += [region[max(start - 256, 0) : start], region[start + size : start + size + 256]]
        return region[start : start + size] if size else region[min(start, capacity - 1) :][:0]

    def empty(self, dtype, shape, strides, alignment=1):
        reaches = [stride * (n - 1) for stride, n in zip(strides, shape)] if all(shape) else []
        size = (sum(map(abs, reaches)) + dtype.itemsize) * all(shape)
        first = -sum(min(reach, 0) for reach in reaches)
        return np.ndarray(shape, dtype, self.block(size, max(alignment, dtype.alignment)), first, strides)

    def copy(self, x):
        """An array with the same values and strides."""
        placed = self.empty(x.dtype, x.shape, x.strides)
        placed[...] = x
        placed.flags.writeable = x.flags.writeable
        return placed

    def are_intact(self):
        return not self._margins or bool((np.concatenate(self._margins) == _JUNK).all())


def _guarded_region(size):
    page = mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, size + 2 * page, mmap.MAP_PRIVATE), np.uint8)
    for guard in (0, page + size):
        if _libc.mprotect(ctypes.c_void_p(whole.ctypes.data + guard), ctypes.c_size_t(page), 0):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    return whole[page : page + size]
