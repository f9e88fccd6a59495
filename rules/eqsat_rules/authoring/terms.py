"""Traced arrays that hold an error instead of raising it.

One call of a rule's function builds both sides. If an op raised, nobody could tell a pattern that is ill typed, which
only fails to match, from a replacement that is, which is a fault of the rule.
"""

from __future__ import annotations

import operator
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from eqsat.frontends.numpy.conversion import leaves, map_leaves
from eqsat.frontends.numpy.trace import Traced, Untraceable


class Failure(Exception):
    """Why a term could not be built, and at which line of the rule."""

    def __init__(self, error: BaseException, line: int) -> None:
        super().__init__(error, line)
        self.error, self.line = error, line

    @property
    def is_unsupported(self) -> bool:
        return isinstance(self.error, Untraceable)

    def __str__(self) -> str:
        if isinstance(self.error, Untraceable):
            return self.error.reason
        return re.sub(rf"^{re.escape(__file__)}:\d+: ", "", str(self.error))


class Term:
    __slots__ = ("value",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Traced | Failure) -> None:
        self.value = value

    def required(self) -> Traced:
        if isinstance(self.value, Failure):
            raise self.value
        return self.value

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        return _apply(getattr(ufunc, method), *args, **keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return _apply(function, *args, **keywords)

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        if not self.required().is_static:
            raise Untraceable("np.array, np.asarray and scalar types cannot take a variable; use np.stack or .astype")
        return self.required().__array__(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "dtype", "ndim", "size"):
            return getattr(self.required(), name)
        found = _apply(getattr, self, name)
        is_method = callable(found) and not isinstance(found, Term)
        return (lambda *args, **keywords: _apply(found, *args, **keywords)) if is_method else found

    def __call__(self, *args: Any, **keywords: Any) -> Term:
        """A method of a failed term gives that term."""
        if isinstance(self.value, Failure):
            return self
        raise TypeError("an array is not callable")

    def __setitem__(self, where: Any, value: Any) -> None:
        if isinstance(outcome := _apply(operator.setitem, self, where, value), Term):
            self.value = outcome.value

    def __len__(self) -> int:
        return len(self.required())

    def __iter__(self) -> Iterator[Term]:
        return map(Term, self.required())

    def __bool__(self) -> bool:
        return bool(self.required())

    def __index__(self) -> int:
        return operator.index(self.required())


def _apply(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    for leaf in leaves([args, list(keywords.values())]):
        if type(leaf) is Term and isinstance(leaf.value, Failure):
            return Term(leaf.value)
    try:
        result = function(*_unwrapped(args), **{name: _unwrapped(value) for name, value in keywords.items()})
    except (Exception, Untraceable) as error:
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__ and frame.f_back:
            frame = frame.f_back
        return Term(Failure(error.with_traceback(None), frame.f_lineno))
    return map_leaves(lambda leaf: Term(leaf) if isinstance(leaf, Traced) else leaf, result)


def _unwrapped(value: Any) -> Any:
    return map_leaves(lambda leaf: leaf.value if type(leaf) is Term else leaf, value)


def _define_operators() -> None:
    def forward(function: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
        return lambda *operands: _apply(function, *operands[::order])

    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
    for name in (*arithmetic, "lshift", "rshift"):
        setattr(Term, f"__{name}__", forward(getattr(operator, f"__{name}__")))
        setattr(Term, f"__r{name}__", forward(getattr(operator, f"__{name}__"), -1))
    for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "getitem"):
        setattr(Term, f"__{name}__", forward(getattr(operator, name)))


_define_operators()
