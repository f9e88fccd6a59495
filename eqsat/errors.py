"""The errors that eqsat raises."""

import difflib
from collections.abc import Iterable
from typing import Any


class EqsatError(Exception):
    """The base of every error that eqsat raises."""


class ProgramError(EqsatError, ValueError):
    """The input is invalid."""


class UnsupportedError(EqsatError):
    """The input is valid, but eqsat cannot compile it."""


class MissingExtraError(UnsupportedError):
    """What was asked for needs a package that is not installed."""


class LimitError(EqsatError):
    """The input is past a stated limit."""


class UnsoundRuleError(EqsatError):
    """A rewrite rule changes the meaning of a program."""

    def __init__(self, message: str, counterexample: Any = None) -> None:
        super().__init__(message if counterexample is None else f"{message}\n\n{counterexample}")
        self.counterexample = counterexample


class FallbackWarning(UserWarning):
    """A function cannot be compiled, and runs in NumPy."""


def unknown_name(what: str, name: object, known: Iterable[str]) -> ProgramError:
    """The error for a misspelt name, with the nearest known one."""
    names = sorted(known)
    hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(str(name), names, n=1))
    return ProgramError(f"unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}")


def missing_extra(feature: str, extra: str) -> UnsupportedError:
    return MissingExtraError(f'{feature} needs the extra {extra!r}: in eqsat\'s checkout, run pip install ".[{extra}]"')
