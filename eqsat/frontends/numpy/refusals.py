"""How tracing says no, and at which line of the user's code."""

import contextvars
import functools
import os
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

import numpy as np

import eqsat
from eqsat.errors import ProgramError
from eqsat.ir.nodes import Origin

_LIBRARIES = tuple(os.path.dirname(str(package.__file__)) + os.sep for package in (eqsat, np))
RAISED: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("raised")  # to find those that were swallowed
_origin = functools.lru_cache(4096)(Origin)


def user_line() -> Origin:
    """The innermost line on the stack that is neither eqsat's nor NumPy's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return _origin(frame.f_code.co_filename, frame.f_lineno) if frame else _origin("<unknown>", 0)


class Untraceable(BaseException):
    """Tracing cannot go on. It is no `Exception`, so that the traced function's own handlers let it pass.

    `scalars` holds the numbers of the run-time scalar parameters whose values would let it go on, if there are such.
    """

    def __init__(self, reason: str, advice: str = "", scalars: Iterable[int] = (), origin: Origin | None = None):
        super().__init__(reason, advice)
        self.reason, self.advice, self.scalars = reason, advice, frozenset(scalars)
        self.origin = origin or user_line()
        RAISED.get([]).append(self)

    def __str__(self) -> str:
        return f"{self.origin}: {self.reason}" + (f"; {self.advice}" if self.advice else "")


class Declined(Exception):
    """A function is not compiled for these arguments. If it is pure, it is then called as it is."""


def plain_array_written() -> Untraceable:
    """A plain array comes from a method of a constant scalar, as in `np.float64(2)[None]`. Its reads are not seen."""
    return Untraceable("an array that is not traced is written to", "make it with np.array")


def invalid(cause: str) -> ProgramError:
    """The error for what NumPy refuses with a ValueError."""
    return ProgramError(f"{user_line()}: {cause}")
