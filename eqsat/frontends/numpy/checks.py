"""Errors that only the data can reveal, such as an index out of bounds. One call at the end raises the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from eqsat.errors import UnsupportedError
from eqsat.ir import build
from eqsat.ir.nodes import Callee, Node
from eqsat.ir.types import I64


class AssumptionError(UnsupportedError):
    """These values are valid in NumPy, but not for the compiled program. The function must run as it is."""


class Check(NamedTuple):
    failed: Node  # a rank-0 boolean
    error: type[Exception]
    message: str  # "{}" stands for the culprit
    culprit: Node | None = None  # a rank-0 int64


@dataclass(frozen=True)
class RaiseFirst:
    """Takes the number of the first check that failed, counted from 1, and does nothing if that is 0."""

    errors: tuple[tuple[type[Exception], str], ...]
    passes_on_zero = True  # so native code tests the number itself, and comes back to Python only to raise

    def __call__(self, number: Any, culprit: Any) -> tuple[()]:
        if number:
            error, message = self.errors[int(number) - 1]
            raise error(message.replace("{}", str(culprit)))
        return ()

    def python_source(self) -> list[str]:
        """The parameters and then the statements of a function that does the same without eqsat."""
        lines = ["failed, culprit"]
        for number, (error, message) in enumerate(self.errors, 1):
            builtin = next(base.__name__ for base in error.__mro__ if base.__module__ == "builtins")
            words = repr(message) + '.replace("{}", str(culprit))' * ("{}" in message)
            lines += [f"if failed == {number}:", f"    raise {builtin}({words})"]
        return lines


def merged(checks: Sequence[Check]) -> Node:
    numbers = {error: k + 1 for k, error in enumerate(dict.fromkeys(check[1:3] for check in checks))}
    number = culprit = build.splat(0, I64)
    for check in reversed(checks):
        number = build.pointwise("select", check.failed, build.splat(numbers[check[1:3]], I64), number)
        if check.culprit is not None:
            culprit = build.pointwise("select", check.failed, check.culprit, culprit)
    name = "check " + "; ".join(f"{error.__name__}: {message}" for error, message in numbers)
    return build.call(Callee(name, RaiseFirst(tuple(numbers))), [number, culprit], [])
