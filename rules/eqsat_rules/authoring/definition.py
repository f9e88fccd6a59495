"""A rule as its author wrote it, and its two sides as IR once the variables have types."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import ProgramError
from eqsat.frontends.numpy.conversion import lift
from eqsat.frontends.numpy.trace import Trace, Traced, Untraceable
from eqsat.ir import build
from eqsat.ir.nodes import Node, topological
from eqsat.ir.types import DType, TensorType, kind
from eqsat_rules.authoring import source
from eqsat_rules.authoring.terms import Failure, Term
from eqsat_rules.authoring.variables import CONST, TENSOR, Binding, Literal, Variable, described, seen_by_guards


class Instance(NamedTuple):
    params: dict[int, Node]  # by the number of the variable
    pattern: Node
    replacement: Node | Failure
    checks: tuple[Node, ...]  # booleans; where one is true, NumPy raises


class Declined(NamedTuple):
    """The function returned None."""


@dataclass(frozen=True, eq=False)
class Definition:
    function: Callable[..., Any]
    variables: tuple[Variable, ...]
    guards: tuple[Callable[..., Any], ...] = ()
    dtypes: Mapping[str, frozenset[DType]] = field(default_factory=dict)  # by variable, where they are narrowed
    over_reals: bool = False
    rtol: float = 0.0
    atol: float = 0.0
    backwards: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def tensors(self) -> list[int]:
        return [number for number, variable in enumerate(self.variables) if variable.kind == TENSOR]

    @functools.cached_property
    def constants(self) -> list[int]:
        return [number for number, variable in enumerate(self.variables) if variable.kind == CONST]

    def place(self, line: int | None = None) -> str:
        return f"{self.function.__code__.co_filename}:{line or source.last_line(self.function)}"

    def malformed(self, cause: str, line: int | None = None) -> ProgramError:
        return ProgramError(f"{self.place(line)}: rule {self.name}{', read backwards' * self.backwards}: {cause}")

    def describe(self, binding: Binding) -> str:
        return ", ".join(f"{variable.name} = {described(value)}" for variable, value in zip(self.variables, binding))

    @functools.cached_property
    def guard_arguments(self) -> list[list[int]]:
        """For each guard, the variables that it asks for by name. One with `*args` gets all the tensors."""
        numbers = {variable.name: number for number, variable in enumerate(self.variables)}
        found = []
        for guard in self.guards:
            code = guard.__code__
            names = code.co_varnames[: code.co_argcount - len(guard.__defaults__ or ())]
            if unknown := [name for name in names if name not in numbers]:
                cause = f"the guard {source.guard_name(guard)} takes {unknown[0]}, which is no variable of the rule"
                raise self.malformed(cause, self.function.__code__.co_firstlineno)
            found.append([numbers[name] for name in names] + self.tensors * bool(code.co_flags & inspect.CO_VARARGS))
        return found

    def failed_guard(self, binding: Binding) -> Callable[..., Any] | Variable | None:
        """The first guard that says no, or the first variable whose dtype is not allowed."""
        for variable, value in zip(self.variables, binding):
            if variable.name in self.dtypes and value.dtype not in self.dtypes[variable.name]:
                return variable
        for guard, numbers in zip(self.guards, self.guard_arguments):
            try:
                with np.errstate(all="ignore"):
                    if not guard(*(seen_by_guards(binding[number]) for number in numbers)):
                        return guard
            except (IndexError, TypeError, ValueError, ArithmeticError):  # it asks for what these types do not have
                return guard
            except Exception as error:
                cause = f"the guard {source.guard_name(guard)} raises {type(error).__name__}: {error}"
                raise self.malformed(cause, self.function.__code__.co_firstlineno) from error
        return None

    def instantiate(self, binding: Binding) -> Instance | Failure | Declined:
        """Trace the function. A Failure means that the pattern is ill typed here."""
        params = {number: build.param(k, *binding[number]) for k, number in enumerate(self.tensors)}
        with Trace() as trace, np.errstate(all="ignore"):
            arguments = [value.value if type(value) is Literal else value for value in binding]
            for number, param in params.items():
                arguments[number] = Term(Traced(param))
            try:
                sides = self.function(*arguments)
            except Failure as failure:
                return failure
            except (Exception, Untraceable) as error:
                frames = traceback.walk_tb(error.__traceback__)
                lines = [line for frame, line in frames if frame.f_code is self.function.__code__]
                return Failure(error, lines[0] if lines else source.last_line(self.function))
            if sides is None:
                return Declined()
            if not isinstance(sides, tuple | list) or len(sides) != 2:
                raise self.malformed("it must return a pair, the pattern and its replacement")
            first, second = sides[::-1] if self.backwards else sides
            pattern = self._as_node(first)
            if isinstance(pattern, Failure):
                return pattern
            replacement = self._as_node(second, pattern.type)
        return Instance(params, pattern, replacement, tuple(check.failed for check in trace.checks))

    def _as_node(self, side: Any, goal: TensorType | None = None) -> Node | Failure:
        """A literal replacement stands for its splat, and a Python number takes the pattern's dtype if it can."""
        if isinstance(side, Term) and isinstance(side.value, Failure):
            return side.value
        if not isinstance(side, Term | np.ndarray | np.generic | int | float | complex):
            raise self.malformed(f"each side must be an array or a number, not {type(side).__name__}")
        try:
            if goal is not None and type(side) in (bool, int, float, complex) and _fits(side, goal.dtype):
                return build.splat(side, *goal)
            node: Node = lift(side.value if isinstance(side, Term) else side).node
        except (Exception, Untraceable) as error:
            return Failure(error, source.last_line(self.function))
        for call in topological([node]):
            if call.op == "call":
                reason = f"{call.attr.detail.name} is an opaque call, which a rule cannot use"
                return Failure(Untraceable(reason), source.last_line(self.function))
        if goal is not None and node.op == "splat" and not node.shape:
            return Node("splat", (), node.attr, TensorType(node.dtype, goal.shape))
        return node


def _fits(number: Any, dtype: DType) -> bool:
    if isinstance(number, complex):
        return kind(dtype) == "c"
    return kind(dtype) in "fc" or (bool(np.isfinite(float(number))) and np.asarray(number, dtype) == number)
