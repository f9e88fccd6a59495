"""Walks through the memory that the next task will read, and asks for it."""

from eqsat_codegen.native.llvm_text import Function, Operand, i64
from eqsat_codegen.schedule.lookahead import Pace
from eqsat_codegen.schedule.tiling import LINE

_READ_INTO_L2 = (Operand("i32", "0"), Operand("i32", "2"), Operand("i32", "1"))


def prefetch(fn: Function, address: Operand) -> None:
    """It cannot fault, so it may run past the end of an array."""
    fn.call("void", "llvm.prefetch.p0", address, *_READ_INTO_L2)


class Prefetcher:
    def __init__(self, fn: Function, start: Operand, pace: Pace) -> None:
        self.fn, self.pace = fn, pace
        self.row, self.column = fn.alloca("ptr"), fn.alloca("i64")
        fn.do(f"store {start}, {self.row}")
        fn.do(f"store i64 0, {self.column}")

    def advance(self) -> None:
        """One turn's share."""
        fn, (row_bytes, stride, per_turn, _) = self.fn, self.pace
        row, column = fn.let("ptr", f"load ptr, {self.row}"), fn.let("i64", f"load i64, {self.column}")
        column = fn.binary("add", column, i64(per_turn))
        at = fn.let("ptr", f"getelementptr i8, {row}, {column}")
        for back in range(0, per_turn, LINE):
            prefetch(fn, fn.let("ptr", f"getelementptr i8, {at}, i64 {-back}"))
        if stride != row_bytes:
            ended = fn.let("i1", f"icmp sge {column}, {row_bytes}")
            row = fn.let("ptr", f"select {ended}, {fn.let('ptr', f'getelementptr i8, {row}, i64 {stride}')}, {row}")
            column = fn.let("i64", f"select {ended}, {fn.binary('sub', column, i64(row_bytes))}, {column}")
            fn.do(f"store {row}, {self.row}")
        fn.do(f"store {column}, {self.column}")
