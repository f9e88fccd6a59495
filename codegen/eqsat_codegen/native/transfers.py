"""Loads and stores of vectors whose lanes lie a constant stride apart.

Accesses to neighbouring elements move together as whole rows, and are transposed in registers. Nothing touches memory
outside the range from the first element that is wanted to the last.

Before AVX-512, a shuffle is cheap only within 16 bytes. There each such block of lanes is loaded and stored by itself,
and one shuffle serves all the blocks.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from eqsat_codegen.native.llvm_text import Function, Operand, i64, mangled, vector
from eqsat_codegen.native.scalar.vectors import WIDTHS
from eqsat_codegen.native.shuffles import deinterleaved, first_lanes, interleaved, joined, picked, shuffle
from eqsat_codegen.schedule.tiling import SHUFFLED_STRIDE, power_of_two_below

_BLOCK_BYTES = 16


@dataclass
class Strip:
    """At offset k, lane n is the element at `pointer + k + n * stride`. Only the first `active` lanes exist."""

    fn: Function
    pointer: Operand
    element: str
    stride: int
    lanes: int
    active: int
    _loaded: dict[int, Operand] = field(default_factory=dict)
    _chunks: dict[tuple[int, int], Operand] = field(default_factory=dict)
    _windows: dict[tuple[int, int], Operand] = field(default_factory=dict)

    @property
    def _itemsize(self) -> int:
        return WIDTHS[self.element] // 8

    @property
    def _block(self) -> int:
        """The lanes that shuffles move among."""
        if self.fn.module.machine.has_masks or self.active < self.lanes or abs(self.stride) <= 2:
            return self.lanes
        return min(_BLOCK_BYTES // self._itemsize, self.lanes)

    @property
    def _block_offsets(self) -> range:
        return range(0, self.lanes * self.stride, self._block * self.stride)

    def at(self, offset: int | Operand) -> Operand:
        if offset == 0:
            return self.pointer
        index = i64(offset) if isinstance(offset, int) else offset
        type_ = "ptr" if index.type == "i64" else vector(self.lanes, "ptr")
        return self.fn.let(type_, f"getelementptr {self.element}, {self.pointer}, {index}")

    def _read(self, offset: int, lanes: int, active: int) -> Operand:
        type_ = vector(lanes, self.element)
        if active >= lanes:
            return self.fn.let(type_, f"load {type_}, {self.at(offset)}, align 1")
        operands = (self.at(offset), first_lanes(active, lanes), Operand(type_, "zeroinitializer"))
        return self.fn.call(type_, f"llvm.masked.load.{mangled(type_)}.p0", *operands)

    def _write(self, offset: int, value: Operand, lanes: int, active: int) -> None:
        if active >= lanes:
            self.fn.do(f"store {value}, {self.at(offset)}, align 1")
        elif self.fn.module.machine.has_masks:
            name = f"llvm.masked.store.{mangled(value.type)}.p0"
            self.fn.call("void", name, value, self.at(offset), first_lanes(active, lanes))
        else:
            start = 0
            while size := (active - start) and power_of_two_below(active - start):
                self._write(offset + start, shuffle(self.fn, value, None, range(start, start + size)), size, size)
                start += size

    def _write_blocks(self, offset: int, value: Operand, lanes: range, active: int) -> None:
        """Some lanes of each block."""
        for k, by in enumerate(self._block_offsets):
            own = [k * self._block + lane for lane in lanes]
            part = value if len(own) == self.lanes else shuffle(self.fn, value, None, own)
            self._write(offset + by, part, len(lanes), active)

    def _lane_offsets(self, offset: int) -> Operand:
        offsets = ", ".join(f"i64 {offset + lane * self.stride}" for lane in range(self.lanes))
        return Operand(vector(self.lanes, "i64"), f"<{offsets}>")

    def gather(self, offsets: Operand) -> Operand:
        type_ = vector(self.lanes, self.element)
        operands = (self.at(offsets), first_lanes(self.active, self.lanes), Operand(type_, "zeroinitializer"))
        return self.fn.call(type_, f"llvm.masked.gather.{mangled(type_)}.v{self.lanes}p0", *operands)

    def scatter(self, offsets: Operand, value: Operand) -> None:
        name = f"llvm.masked.scatter.{mangled(value.type)}.v{self.lanes}p0"
        self.fn.call("void", name, value, self.at(offsets), first_lanes(self.active, self.lanes))

    def _row(self, offset: int, wanted: Collection[int]) -> range:
        """The longest run of wanted offsets around this one that is a power of two, and no longer than the stride."""
        start = offset
        while start - 1 in wanted:
            start -= 1
        length = 1
        while 2 * length <= min(self._block, abs(self.stride)):
            first = offset - (offset - start) % (2 * length)
            if not all(k in wanted for k in range(first, first + 2 * length)):
                break
            length *= 2
        first = offset - (offset - start) % length
        return range(first, first + length)

    def load(self, offset: int, wanted: Collection[int]) -> Operand:
        """`wanted` has every offset that is going to be loaded."""
        if offset not in self._loaded:
            if self.stride == 1 or self.active == 1:
                self._loaded[offset] = self._read(offset, self.lanes, self.active)
            elif (widened := self._load_widened(offset, wanted)) is not None:
                self._loaded[offset] = widened
            elif len(row := self._row(offset, wanted)) > 1 and (len(row) > 2 or abs(self.stride) > SHUFFLED_STRIDE):
                self._loaded.update(zip(row, self._load_rows(row)))
            elif abs(self.stride) <= SHUFFLED_STRIDE:
                self._loaded[offset] = self._load_between(offset, wanted)
            else:
                self._loaded[offset] = self.gather(self._lane_offsets(offset))
        return self._loaded[offset]

    def _load_rows(self, row: range) -> list[Operand]:
        width, block = len(row), self._block
        if self.stride == width and self.active == self.lanes:
            parts = [self._read(row[0] + k * block, block, block) for k in range(self.lanes * width // block)]
        else:
            rows = [self._read(row[0] + lane * self.stride, width, width) for lane in range(self.active)]
            rows += rows[:1] * (self.lanes - self.active)
            parts = [joined(self.fn, rows[k : k + block // width]) for k in range(0, self.lanes, block // width)]
        return deinterleaved(self.fn, [joined(self.fn, parts[k::width]) for k in range(width)], block)

    def _span(self, offset: int, wanted: Collection[int], lanes: int) -> tuple[int, int]:
        """From the first element to past the last that an offset and its neighbours have in the first lanes."""
        lowest, period = min(wanted), abs(self.stride)
        neighbours = [k for k in wanted if (k - lowest) // period == (offset - lowest) // period]
        reach = self.stride * (lanes - 1)
        return min(neighbours) + min(reach, 0), max(neighbours) + max(reach, 0) + 1

    def _load_between(self, offset: int, wanted: Collection[int]) -> Operand:
        """Load everything that the neighbouring offsets span, once, and pick out the lanes."""
        block, active = self._block, min(self._block, self.active)
        first, end = self._span(offset, wanted, active)
        starts = [max(min(start, end - block), first) for start in range(first, end, block)]
        for start in starts:
            if (start, end) not in self._chunks:
                parts = [self._read(start + by, block, end - start) for by in self._block_offsets]
                self._chunks[start, end] = joined(self.fn, parts)
        positions = (offset + lane * self.stride for lane in range(active))
        picks = [(k := (position - first) // block, position - starts[k]) for position in positions]
        return picked(self.fn, [self._chunks[start, end] for start in starts], picks, block)

    def _load_widened(self, offset: int, wanted: Collection[int]) -> Operand | None:
        """Narrow elements beside wider work, such as a pixel's channels: one shuffle gives each its own 32 bits."""
        machine, size, lanes = self.fn.module.machine, self._itemsize, self.lanes
        if machine.has_masks or not (1 < self.stride <= 4 // size and lanes * size < machine.vector_bytes <= 4 * lanes):
            return None
        (first, end), window = self._span(offset, wanted, lanes), _BLOCK_BYTES // size
        if self.active < lanes or end - first < window:
            return None
        starts = [min(first + lane * self.stride, end - window) for lane in range(0, lanes, 4)]
        if (first, end) not in self._windows:
            self._windows[first, end] = joined(self.fn, [self._read(start, window, window) for start in starts])
        places = (lane // 4 * window + offset + lane * self.stride - starts[lane // 4] for lane in range(lanes))
        picks = (pick for place in places for pick in (place, *[None] * (4 // size - 1)))
        spaced, words = shuffle(self.fn, self._windows[first, end], None, picks), vector(lanes, "i32")
        narrow = vector(lanes, self.element)
        return self.fn.let(narrow, f"trunc {self.fn.let(words, f'bitcast {spaced} to {words}')} to {narrow}")

    def store(self, values: Mapping[int, Operand]) -> None:
        """Store a vector at each of some offsets."""
        left = dict(sorted(values.items()))
        period = abs(self.stride)
        while left:
            offset = next(iter(left))
            if self.stride == 1 or self.active == 1:
                self._write(offset, left.pop(offset), self.lanes, self.active)
            elif period <= SHUFFLED_STRIDE and all(offset + k in left for k in range(period)):
                self._store_run(offset, [left.pop(offset + k) for k in range(period)])
            elif len(row := self._row(offset, left)) > 1:
                self._store_rows(offset, [left.pop(k) for k in row])
            else:
                self.scatter(self._lane_offsets(offset), left.pop(offset))

    def _store_run(self, offset: int, vectors: list[Operand]) -> None:
        """The vectors fill one unbroken run between them."""
        block = self._block
        lanes = range(min(block, self.active))[:: 1 if self.stride > 0 else -1]
        picks = [(k, lane) for lane in lanes for k in range(len(vectors))]
        first = offset + lanes[0] * self.stride
        for start in range(0, len(picks), block):
            chunk = picked(self.fn, vectors, picks[start : start + block], block)
            self._write_blocks(first + start, chunk, range(block), len(picks) - start)

    def _store_rows(self, offset: int, vectors: list[Operand]) -> None:
        width, block = len(vectors), self._block
        chunks = interleaved(self.fn, vectors, block)
        for lane in range(min(block, self.active)):
            chunk, start = divmod(lane * width, block)
            self._write_blocks(offset + lane * self.stride, chunks[chunk], range(start, start + width), width)
