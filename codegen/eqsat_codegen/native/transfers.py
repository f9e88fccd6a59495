"""Loads and stores of vectors whose lanes lie a constant stride apart.

Accesses to neighbouring elements move together as whole rows, and are transposed in registers. Nothing touches memory
outside the range from the first element that is wanted to the last.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from eqsat_codegen.native.llvm_text import Function, Operand, i64, mangled, vector
from eqsat_codegen.native.shuffles import deinterleaved, first_lanes, interleaved, joined, picked, shuffle
from eqsat_codegen.schedule.tiling import SHUFFLED_STRIDE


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
        else:
            name = f"llvm.masked.store.{mangled(value.type)}.p0"
            self.fn.call("void", name, value, self.at(offset), first_lanes(active, lanes))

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
        while 2 * length <= min(self.lanes, abs(self.stride)):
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
            elif len(row := self._row(offset, wanted)) > 1 and (len(row) > 2 or abs(self.stride) > SHUFFLED_STRIDE):
                self._loaded.update(zip(row, self._load_rows(row)))
            elif abs(self.stride) <= SHUFFLED_STRIDE:
                self._loaded[offset] = self._load_between(offset, wanted)
            else:
                self._loaded[offset] = self.gather(self._lane_offsets(offset))
        return self._loaded[offset]

    def _load_rows(self, row: range) -> list[Operand]:
        width, lanes = len(row), self.lanes
        if self.stride == width and self.active == lanes:
            return deinterleaved(self.fn, [self._read(row[0] + k * lanes, lanes, lanes) for k in range(width)])
        rows = [self._read(row[0] + lane * self.stride, width, width) for lane in range(self.active)]
        rows += rows[:1] * (lanes - self.active)
        return deinterleaved(
            self.fn, [joined(self.fn, rows[k : k + lanes // width]) for k in range(0, lanes, lanes // width)]
        )

    def _load_between(self, offset: int, wanted: Collection[int]) -> Operand:
        """Load everything that the neighbouring offsets span, once, and pick out the lanes."""
        lowest, period = min(wanted), abs(self.stride)
        neighbours = [k for k in wanted if (k - lowest) // period == (offset - lowest) // period]
        reach = self.stride * (self.active - 1)
        first, end = min(neighbours) + min(reach, 0), max(neighbours) + max(reach, 0) + 1
        starts = [max(min(start, end - self.lanes), first) for start in range(first, end, self.lanes)]
        for start in starts:
            if (start, end) not in self._chunks:
                self._chunks[start, end] = self._read(start, self.lanes, end - start)
        positions = (offset + lane * self.stride for lane in range(self.active))
        picks = [(k := (position - first) // self.lanes, position - starts[k]) for position in positions]
        return picked(self.fn, [self._chunks[start, end] for start in starts], picks, self.lanes)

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
        lanes = range(self.active)[:: 1 if self.stride > 0 else -1]
        picks = [(k, lane) for lane in lanes for k in range(len(vectors))]
        first = offset + lanes[0] * self.stride
        for start in range(0, len(picks), self.lanes):
            chunk = picked(self.fn, vectors, picks[start : start + self.lanes], self.lanes)
            self._write(first + start, chunk, self.lanes, len(picks) - start)

    def _store_rows(self, offset: int, vectors: list[Operand]) -> None:
        width = len(vectors)
        chunks = interleaved(self.fn, vectors)
        for lane in range(self.active):
            chunk, start = divmod(lane * width, self.lanes)
            row = (
                chunks[chunk]
                if width == self.lanes
                else shuffle(self.fn, chunks[chunk], None, range(start, start + width))
            )
            self._write(offset + lane * self.stride, row, width, width)
