"""One run of a function on traced arguments, and the program that it leaves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.frontends.numpy import checks, python_builtins
from eqsat.frontends.numpy.conversion import lift, native
from eqsat.frontends.numpy.recording import CURRENT, DATA, Recording
from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.numpy.storage import Flavour, Placement
from eqsat.frontends.numpy.traced import Traced
from eqsat.ir import build
from eqsat.ir.layouts import element_strides
from eqsat.ir.nodes import Node, Program
from eqsat.limits import Limits

__all__ = ["Flavour", "Placement", "Trace", "Traced", "Untraceable"]


class Trace(Recording):
    """Within `with Trace(limits) as trace`, make the arguments, call the function on them, and `finish`."""

    def __init__(self, limits: Limits | None = None) -> None:
        super().__init__(limits)
        self._params: list[tuple[Node, Traced]] = []
        self._tokens: list[Any] = []

    def __enter__(self) -> Trace:
        self._tokens.append(CURRENT.set(self))
        return self

    def __exit__(self, *error: object) -> None:
        CURRENT.reset(self._tokens.pop())

    def argument(self, value: np.ndarray | np.generic) -> Traced:
        """The next parameter, like an array in native byte order, or like a NumPy scalar."""
        if isinstance(value, np.generic):
            return self._parameter(np.asarray(value), Flavour.SCALAR)
        return self._parameter(value, Flavour.ARRAY)

    def scalar_argument(self, number: complex) -> Traced:
        """The next parameter, a Python number whose value is known only at run time."""
        return self._parameter(np.asarray(number, type(number)), Flavour.WEAK)

    def _parameter(self, example: np.ndarray, flavour: Flavour) -> Traced:
        number = len(self._params)
        strides = element_strides(example)
        node = build.param(number, native(example.dtype), example.shape, strides)
        self._inputs[node] = DATA if flavour is Flavour.ARRAY else frozenset({number})
        with self:
            traced = Traced(node, flavour)
        traced.buffer.argument, traced.steps, traced.writeable = number, strides, example.flags.writeable
        self._params.append((node, traced))
        return traced

    def finish(self, results: Sequence[Any]) -> Program:
        with self:
            values = tuple(lift(result).node for result in results)
            writes = tuple((k, x.node) for k, (param, x) in enumerate(self._params) if x.node is not param)
        effects = (checks.merged(self.checks),) if self.checks else ()
        program = Program(tuple(param for param, _ in self._params), values, writes, effects)
        if sum(node.op == "param" for node in program.nodes) > len(program.params):
            raise Untraceable("an array that was kept from another trace is used", "pass it as an argument")
        python_builtins.require_types_not_to_matter(self.either_type, program)
        return program
