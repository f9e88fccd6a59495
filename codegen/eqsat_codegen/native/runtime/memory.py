"""Aligned blocks for outputs and intermediates. Large ones are kept for the next call, which then has no page faults.

Every routine here runs with the GIL held, and that is their only lock.
"""

import mmap

from eqsat_codegen.native.launches import ALIGNMENT
from eqsat_codegen.native.runtime.language import C, Record, routine, static

MAX_KEPT_BYTES = 256 << 20
MAX_KEPT_BLOCKS = 128
SMALLEST_KEPT = 32 << 10  # malloc recycles smaller ones well
SMALLEST_HUGE = 4 << 20  # where NumPy starts to ask for huge pages
PAGE, HUGE_PAGE = 4096, 2 << 20
ADVISE_HUGE = getattr(mmap, "MADV_HUGEPAGE", 0)


class Header(Record):
    """Lies just before each block."""

    allocation: int
    capacity: int


class Kept(Record):
    block: int
    capacity: int


class Shelf(Record):
    count: int
    bytes: int
    huge_pages: int


KEPT = static("eqsat_kept", Kept, MAX_KEPT_BLOCKS)  # the oldest first
SHELF = static("eqsat_shelf", Shelf)


@routine
def allocate(size: int) -> int:
    """A block, or 0 if there is no memory."""
    if size < SMALLEST_KEPT:
        return new_block(size, ALIGNMENT)
    for age in range(SHELF.count):
        k = SHELF.count - 1 - age
        if KEPT[k].capacity >= size and KEPT[k].capacity - size <= size >> 3:
            return unshelve(k)
    trim_shelf(MAX_KEPT_BYTES - size)
    # NumPy's large arrays start 16 bytes into a page. Stores that ran just ahead of loads, modulo the page size,
    # would make the processor suspect that they overlap.
    huge = size >= SMALLEST_HUGE and SHELF.huge_pages
    block = new_block(size, HUGE_PAGE if huge else PAGE)
    if not block:
        trim_shelf(0)
        return new_block(size, ALIGNMENT)
    if huge:
        C.madvise(block, size, ADVISE_HUGE)
    return block


@routine
def release(block: int) -> None:
    header = Header(block)[-1]
    if header.capacity < SMALLEST_KEPT or header.capacity > MAX_KEPT_BYTES:
        C.free(header.allocation)
        return
    trim_shelf(MAX_KEPT_BYTES - header.capacity)
    if SHELF.count == MAX_KEPT_BLOCKS:
        trim_shelf(SHELF.bytes - 1)
    KEPT[SHELF.count].block = block
    KEPT[SHELF.count].capacity = header.capacity
    SHELF.count += 1
    SHELF.bytes += header.capacity


@routine
def new_block(size: int, alignment: int) -> int:
    allocation = C.malloc(size + Header.record_bytes + alignment)
    if not allocation:
        return 0
    block = (allocation + Header.record_bytes + alignment - 1) & -alignment
    Header(block)[-1].allocation = allocation
    Header(block)[-1].capacity = size
    return block


@routine
def unshelve(k: int) -> int:
    block = KEPT[k].block
    SHELF.bytes -= KEPT[k].capacity
    SHELF.count -= 1
    C.memmove(KEPT[k], KEPT[k + 1], (SHELF.count - k) * Kept.record_bytes)
    return block


@routine
def trim_shelf(size: int) -> None:
    while SHELF.count and SHELF.bytes > size:
        C.free(Header(unshelve(0))[-1].allocation)


# NumPy's allocator interface, through which an output owns its block as any array owns its data.


@routine
def array_malloc(context: int, size: int) -> int:
    return allocate(size)


@routine
def array_calloc(context: int, count: int, size: int) -> int:
    block = allocate(count * size)
    return C.memset(block, 0, count * size) if block else 0


@routine
def array_realloc(context: int, old: int, size: int) -> int:
    block = allocate(size)
    if block and old:
        C.memcpy(block, old, min(size, Header(old)[-1].capacity))
        release(old)
    return block


@routine
def array_free(context: int, block: int, size: int) -> None:
    if block:
        release(block)
