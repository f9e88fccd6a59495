"""The body of a generic: how one element is computed, as a list of steps that refer to earlier ones by number."""

from typing import Any, NamedTuple, TypeAlias

from eqsat.ir.index import Index
from eqsat.ir.types import DType, Shape


class Load(NamedTuple):
    """An element of the generic's operand number `operand`."""

    dtype: DType
    operand: int
    indices: tuple[Index, ...]
    args: tuple[()] = ()


class Scalar(NamedTuple):
    dtype: DType
    bits: bytes
    args: tuple[()] = ()


class Position(NamedTuple):
    """The value of an index, as an int64."""

    dtype: DType
    at: Index
    args: tuple[()] = ()


class Apply(NamedTuple):
    dtype: DType
    op: str
    args: tuple[int, ...]


class Lookup(NamedTuple):
    """The element of an operand at the row-major position that the one argument computes."""

    dtype: DType
    operand: int
    args: tuple[int, ...]


class Reduce(NamedTuple):
    """Reduces its one argument, whose domain is this step's with `extents` appended as axes `first_axis` and up."""

    dtype: DType
    op: str
    first_axis: int
    extents: Shape
    args: tuple[int, ...]

    def varies_with(self, axes_of_args: frozenset[int]) -> frozenset[int]:
        return frozenset(axis for axis in axes_of_args if axis < self.first_axis)


class Cat(NamedTuple):
    """The first argument below `split` on a domain axis, and the second from there on. Each counts the axis from 0."""

    dtype: DType
    axis: int
    split: int
    args: tuple[int, ...]

    def varies_with(self, axes_of_args: frozenset[int]) -> frozenset[int]:
        return axes_of_args | {self.axis}


# One of the classes above. Every one has `dtype` and `args`; the rest is told apart by `type(step)`.
Step: TypeAlias = Any
Body: TypeAlias = tuple[Step, ...]  # the last step is the result


def dependencies(body: Body) -> list[frozenset[int]]:
    """The axes that each step's value varies with."""
    found: list[frozenset[int]] = []
    for step in body:
        axes = frozenset[int]().union(*(found[arg] for arg in step.args))
        if type(step) is Load:
            axes = axes.union(*(index.axes for index in step.indices))
        elif type(step) is Position:
            axes = step.at.axes
        elif type(step) not in (Apply, Scalar, Lookup):
            axes = step.varies_with(axes)
        found.append(axes)
    return found


class BodyBuilder:
    """Collects steps, each distinct one once."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._numbers: dict[Step, int] = {}

    def add(self, step: Step) -> int:
        number = self._numbers.setdefault(step, len(self.steps))
        if number == len(self.steps):
            self.steps.append(step)
        return number

    def finish(self, result: int) -> Body:
        return tuple(self.steps[: result + 1])
