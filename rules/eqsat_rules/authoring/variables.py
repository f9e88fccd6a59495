"""The kinds of variable that a rule can have. A parameter's annotation gives its kind; the default is a tensor."""

import inspect
import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias

from eqsat.ir.types import DType, TensorType, from_bits, kind, to_bits

Const: TypeAlias = Annotated[Any, "Const"]  # one value at every position, bound as a NumPy scalar
Axis: TypeAlias = Annotated[int, "Axis"]
Axes: TypeAlias = Annotated[tuple[int, ...], "Axes"]
Permutation: TypeAlias = Annotated[tuple[int, ...], "Permutation"]
Shape: TypeAlias = Annotated[tuple[int, ...], "Shape"]

TENSOR, CONST = "Tensor", "Const"
_KINDS = (CONST, "Axis", "Axes", "Permutation", "Shape")


class Variable(NamedTuple):
    name: str
    kind: str


class Literal(NamedTuple):
    dtype: DType
    bits: bytes

    @classmethod
    def of(cls, value: Any, dtype: DType) -> "Literal":
        return cls(dtype, to_bits(value, dtype))

    @property
    def value(self) -> Any:
        return from_bits(self.bits, self.dtype)


# For each variable: a TensorType, a Literal, an int or a tuple of ints.
Binding: TypeAlias = tuple[Any, ...]


class TensorFacts(NamedTuple):
    """What a guard sees of a tensor."""

    dtype: DType
    shape: tuple[Any, ...]

    @property
    def kind(self) -> str:
        return kind(self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def variables_of(function: Callable[..., Any]) -> tuple[Variable, ...]:
    code, hints = function.__code__, function.__annotations__
    names = code.co_varnames[: code.co_argcount]
    return tuple(Variable(name, _kind_of(hints.get(name))) for name in names)


def has_only_positional_parameters(function: Callable[..., Any]) -> bool:
    code = function.__code__
    return not (code.co_kwonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS))


def _kind_of(hint: Any) -> str:
    # A string is what `from __future__ import annotations` leaves.
    name = hint.rpartition(".")[2] if isinstance(hint, str) else getattr(hint, "__metadata__", [None])[0]
    return name if name in _KINDS else TENSOR


def seen_by_guards(value: Any) -> Any:
    if type(value) is TensorType:
        return TensorFacts(*value)
    return value.value if type(value) is Literal else value


def described(value: Any) -> str:
    return f"{value.dtype.name}({value.value})" if type(value) is Literal else str(value)
