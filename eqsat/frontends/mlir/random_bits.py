"""The counter-based generators of `stablehlo.rng_bit_generator`, laid out so that they give XLA's bits."""

import math

import numpy as np

from eqsat.ir.types import DType, Shape

Array = np.ndarray

_LOW = np.uint64(0xFFFFFFFF)


def _halves(x: Array) -> list[Array]:
    return [x & _LOW, x >> np.uint64(32)]


def _joined(low: Array, high: Array) -> Array:
    return low.astype(np.uint64) | high.astype(np.uint64) << np.uint64(32)


def _as(bits: Array, dtype: DType, shape: Shape) -> Array:
    return bits.astype(f"u{dtype.itemsize}").view(dtype).reshape(shape)


def philox(dtype: DType, shape: Shape, state: Array) -> list[Array]:
    """Philox 4x32 with 10 rounds. The state is the key and a 128-bit counter, whose high half may be the key again."""
    words, size = np.array(state).view(np.uint64), math.prod(shape)
    blocks = -(-size // (2 if dtype.itemsize == 8 else 4))
    low = words[1] + np.arange(blocks + 1, dtype=np.uint64)
    high = words[2 % len(words)] + (low < words[1]).astype(np.uint64)
    x, key = _halves(low[:-1]) + _halves(high[:-1]), _halves(words[0])
    for _ in range(10):
        first, second = _halves(x[0] * np.uint64(0xD2511F53)), _halves(x[2] * np.uint64(0xCD9E8D57))
        x = [second[1] ^ x[1] ^ key[0], second[0], first[1] ^ x[3] ^ key[1], first[0]]
        key = [(key[0] + np.uint64(0x9E3779B9)) & _LOW, (key[1] + np.uint64(0xBB67AE85)) & _LOW]
    lanes = [_joined(x[0], x[1]), _joined(x[2], x[3])] if dtype.itemsize == 8 else x
    words[1:] = [low[-1], high[-1]][: len(words) - 1]
    return [words.view(state.dtype), _as(np.stack(lanes, -1).ravel()[:size], dtype, shape)]


def threefry(dtype: DType, shape: Shape, state: Array) -> list[Array]:
    """Threefry 2x32 with 20 rounds. The state is the key and a counter. Each block fills two neighbours on one axis."""
    words, full = np.array(state).view(np.uint64), shape or (1,)
    even = [axis for axis, extent in enumerate(full) if extent % 2 == 0]
    axis = even[0] if even else full.index(max(full))
    half = full if dtype.itemsize == 8 else (*full[:axis], (full[axis] + 1) // 2, *full[axis + 1 :])
    counters = words[1] + np.arange(math.prod(half), dtype=np.uint64).reshape(half)
    keys = [part.astype(np.uint32) for part in _halves(words[:1])]
    keys.append(keys[0] ^ keys[1] ^ np.uint32(0x1BD11BDA))
    x, y = (part.astype(np.uint32) + key for part, key in zip(_halves(counters), keys))
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            x = x + y
            y = (y << np.uint32(turn) | y >> np.uint32(32 - turn)) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + np.uint32(group)
    words[1:2] += np.uint64(counters.size)
    if dtype.itemsize == 8:
        return [words.view(state.dtype), _as(_joined(x, y), dtype, shape)]
    paired = np.stack([x, y], axis + 1).reshape(*half[:axis], 2 * half[axis], *half[axis + 1 :])
    return [words.view(state.dtype), _as(paired[tuple(map(slice, full))], dtype, shape)]
