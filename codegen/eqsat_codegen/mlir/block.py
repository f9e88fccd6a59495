"""A block of ops in SSA form, as lines of text."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from eqsat_codegen.mlir.spelling import listed


class Value(NamedTuple):
    name: str
    type: str

    def __str__(self) -> str:
        return self.name


def types_of(values: Iterable[Value]) -> str:
    return listed(value.type for value in values)


def typed(values: Sequence[Value]) -> str:
    """As operands are listed: `%a, %b : f32, f32`."""
    return f"{listed(values)} : {types_of(values)}" if values else ""


def declared(values: Iterable[Value]) -> str:
    """As arguments are listed: `%a: f32, %b: f32`."""
    return listed(f"{value}: {value.type}" for value in values)


def function_type(operands: Iterable[Value], results: Sequence[str]) -> str:
    return f"({types_of(operands)}) -> {result_list(results)}"


def result_list(types: Sequence[str]) -> str:
    return types[0] if len(types) == 1 and not types[0].startswith("(") else f"({listed(types)})"


class Block:
    def __init__(self, depth: int = 1, names: Iterator[str] | None = None) -> None:
        self.depth = depth
        self.lines: list[str] = []
        self._names = names or (f"%{number}" for number in itertools.count())
        self._written: dict[str, Value] = {}
        self._cast_from: dict[Value, Value] = {}

    def nested(self, prefix: str | None = None) -> Block:
        """A block for a region. With a prefix it numbers its own values, and must hold no block with the same one."""
        names = self._names if prefix is None else (f"%{prefix}{number}" for number in itertools.count())
        return Block(self.depth + 1, names)

    def argument(self, type_: str) -> Value:
        return Value(next(self._names), type_)

    def pure(self, text: str, type_: str) -> Value:
        """The result of an op that has no effect, and so is written only once in a block."""
        if text not in self._written:
            (self._written[text],) = self.op(text, [type_])
        return self._written[text]

    def undoing(self, text: str, type_: str, operand: Value) -> Value:
        """The result of a cast that changes no number, or the value that the operand was cast from."""
        source = self._cast_from.get(operand, operand)
        if source.type == type_:
            return source
        result = self.pure(text, type_)
        self._cast_from[result] = operand
        return result

    def finish(self, terminator: str, operands: Sequence[Value]) -> None:
        """End the block, unless it yields nothing: then its last op came with the program."""
        if operands:
            self.op(f"{terminator} {typed(operands)}")

    def op(self, text: str, types: Sequence[str] = ()) -> list[Value]:
        results = [self.argument(type_) for type_ in types]
        self.lines.append("  " * self.depth + (f"{listed(results)} = {text}" if results else text))
        return results

    def braced(self, arguments: Sequence[Value] = ()) -> str:
        """The text of a region that has this one block."""
        outer = "  " * (self.depth - 1)
        label = [f"{outer}^bb0({declared(arguments)}):"] if arguments else []
        return "\n".join(["{", *label, *self.lines, outer + "}"])
