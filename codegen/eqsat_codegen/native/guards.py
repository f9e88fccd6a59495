"""What a guarded builtin asks of a call, and what it returns."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

ABSENT = object()  # `Same(ABSENT)` passes where a part is missing: no such key, or an empty cell


@dataclass(frozen=True)
class Array:
    """An exact ndarray with the dtype, shape and strides of the program's argument `number`, which it feeds.

    It is in native byte order, at any address. If written, it is writable and its span meets no other argument's.
    Where several guards have one number, they must all find the same object.
    """

    number: int


@dataclass(frozen=True)
class Scalar:
    """An instance of exactly `type`, which feeds the rank-0 argument `number`.

    The argument's dtype is that of the NumPy scalar, or float64, complex128, int64 or bool for Python's own numbers.
    """

    number: int
    type: type


@dataclass(frozen=True, eq=False)
class Same:
    value: object


@dataclass(frozen=True, eq=False)
class Equal:
    """The same type and value, all through a tuple. Floats compare by their bits, and unknown types by identity."""

    value: object


@dataclass(frozen=True)
class Items:
    """Exactly this type of tuple or list, with a guard for each item."""

    type: type
    items: tuple["Guard", ...]


@dataclass(frozen=True)
class Entries:
    """A plain dict with these keys, in this order, with a guard for each value."""

    entries: tuple[tuple[object, "Guard"], ...]


@dataclass(frozen=True, eq=False)
class Part:
    """A dict's item under the key `of`, a cell's contents, or what the builtin `of` returns for the object.

    A getter that raises has found nothing. What it returns must be owned by the object, if it feeds an argument.
    """

    source: Literal["key", "cell", "getter"]
    of: Any
    guard: "Guard"


@dataclass(frozen=True, eq=False)
class Parts:
    """An object that passes `whole`, which is `Same` or an exact type, and whose parts pass their guards."""

    whole: Same | type
    parts: tuple[Part, ...]


Guard: TypeAlias = Array | Scalar | Same | Equal | Items | Entries | Parts


@dataclass(frozen=True, eq=False)
class Held:
    """An object that the builtin keeps, such as a captured array, or the globals whose parts a function reads."""

    container: object
    guard: Guard


@dataclass(frozen=True)
class Output:
    number: int
    scalar: bool = False  # a NumPy scalar, if it has rank 0


@dataclass(frozen=True)
class Passed:
    """The object that fed the program's argument `number`."""

    number: int


@dataclass(frozen=True, eq=False)
class Value:
    value: object


@dataclass(frozen=True, eq=False)
class Made:
    """What `make` returns for the list of the parts."""

    make: Any
    parts: list["Form"]


Form: TypeAlias = "Output | Passed | Value | Made | tuple[Form, ...] | list[Form] | None"
