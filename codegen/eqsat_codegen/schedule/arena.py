"""Packs buffers into one block, so that those whose lives do not meet share memory."""

import bisect
import heapq
from collections.abc import Mapping
from typing import TypeVar

from eqsat_codegen.native.launches import ALIGNMENT

Key = TypeVar("Key")


def pack(lives: Mapping[Key, tuple[int, int, int]]) -> tuple[dict[Key, int], int]:
    """Offsets for (first step, last step, bytes), and the size of the block. Each takes the lowest gap that fits."""
    offsets: dict[Key, int] = {}
    taken: list[tuple[int, int]] = []
    endings: list[tuple[int, tuple[int, int]]] = []
    total = in_use = 0
    for key, (first, last, nbytes) in sorted(lives.items(), key=lambda item: item[1][0]):
        while endings and endings[0][0] < first:
            low, high = taken.pop(bisect.bisect_left(taken, heapq.heappop(endings)[1]))
            in_use -= high - low
        size, start = max(-(-nbytes // ALIGNMENT), 1) * ALIGNMENT, 0
        if taken and taken[-1][1] - in_use < size:  # no gap can fit it, and there may be thousands to look at
            start = taken[-1][1]
        for low, high in () if start else taken:
            if low - start >= size:
                break
            start = high
        offsets[key] = start
        bisect.insort(taken, (start, start + size))
        heapq.heappush(endings, (last, (start, start + size)))
        total, in_use = max(total, start + size), in_use + size
    return offsets, total
