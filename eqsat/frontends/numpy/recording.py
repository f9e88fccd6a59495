"""What one trace knows of its nodes: how many there are, where they come from, and which have a value already."""

from __future__ import annotations

import collections
import contextvars
from typing import Any

import numpy as np

from eqsat.errors import UnsupportedError
from eqsat.frontends.numpy.checks import AssumptionError, Check
from eqsat.frontends.numpy.refusals import Untraceable, user_line
from eqsat.interpreter import evaluate_node
from eqsat.ir import build
from eqsat.ir.nodes import Node, topological
from eqsat.ir.types import I64
from eqsat.limits import Limits

CURRENT: contextvars.ContextVar[Recording] = contextvars.ContextVar("trace")
DATA = frozenset({-1})  # stands for every array parameter at once
SMALL = 4096  # elements
_LARGE_VALUES_KEPT = 16


def current() -> Recording:
    try:
        return CURRENT.get()
    except LookupError:
        raise UnsupportedError(f"{user_line()}: a traced array is used outside its trace") from None


class Recording:
    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self.ops = 0
        self.checks: list[Check] = []
        self.probes: dict[Any, Any] = {}  # what each opaque call was seen to return
        # Scalars that are NumPy's for some data and Python's for other, and whether the two are of one kind.
        self.either_type: dict[Node, bool] = {}
        # An element of a constant is a real NumPy scalar, which Python takes anywhere, unless it is to stay traced.
        self.traces_elements = self.gave_real_elements = False
        self._inputs: dict[Node, frozenset[int]] = {}
        self._values: dict[Node, Any] = {}
        self._large: collections.deque[Node] = collections.deque()
        self._numbers: dict[Node, int] = {}
        self._structures: dict[Any, int] = {}

    def note(self, node: Node) -> None:
        """Count the new nodes under this one, and give them the user's line."""
        if node.origin is not None:
            return
        origin, pending = user_line(), [node]
        while pending:
            node = pending.pop()
            if node.origin is None and node.op != "param":
                node.origin = origin
                self.ops += 1
                pending += node.args
        self.spend(0)

    def spend(self, ops: int) -> None:
        self.ops += ops
        if self.ops > self.limits.ops:
            advice = "use whole-array operations, optimize the body of the loop, or raise Limits(ops=...)"
            raise Untraceable(f"the trace is past the limit of {self.limits.ops} ops", advice)

    def inputs(self, root: Node) -> frozenset[int]:
        """The numbers of the scalar parameters that a node depends on, or DATA if it depends on an array."""
        known = self._inputs
        if root not in known:
            for node in topological([root], known.__contains__):
                found = frozenset().union(*(known[arg] for arg in node.args))
                known[node] = DATA if node.op == "param" or found >= DATA else found
        return known[root]

    def is_static(self, node: Node) -> bool:
        return node.op == "splat" or not self.inputs(node)

    def value(self, root: Node, use: str, advice: str = "") -> np.ndarray:
        """The value of a node that depends on no parameter. `use` says what needs it."""
        if inputs := self.inputs(root):
            raise Untraceable(f"{use} depends on the values of the arguments", advice, inputs - DATA)
        values = self._values
        order = topological([root], values.__contains__)
        uses = collections.Counter(arg for node in order for arg in node.args)
        for node in order:
            values[node] = evaluate_node(node, *(values[arg] for arg in node.args))
            uses.subtract(node.args)
            if node.type.size > SMALL:
                self._large.append(node)
                for _ in range(len(self._large) - _LARGE_VALUES_KEPT):
                    if uses[oldest := self._large.popleft()]:
                        self._large.append(oldest)
                        break
                    del values[oldest]
        value = np.asarray(values[root]).view()
        value.flags.writeable = False
        return value

    def same(self, first: Node, second: Node) -> bool:
        """Whether two nodes are the same computation, as the masks in `a[x > 0] = b[x > 0]` are."""
        numbers = self._numbers
        for node in topological([first, second], numbers.__contains__):
            structure = (node.op, node.attr, node.type, *(numbers[arg] for arg in node.args))
            numbers[node] = self._structures.setdefault(structure, len(self._structures))
        return numbers[first] == numbers[second]

    def check(self, failed: Node, error: type[Exception], message: str, culprit: Node | None = None) -> None:
        """Raise an error if any element of `failed` is true: now if that is known, or else when the program runs."""
        if failed.rank:
            failed = build.reduce("or", failed, range(failed.rank))
        message = f"{user_line()}: {message}"
        if not self.is_static(failed):
            self.note(failed)
            self.checks.append(Check(failed, error, message, culprit and build.cast(culprit, I64)))
        elif self.value(failed, "a check"):
            if error is AssumptionError:
                raise Untraceable(message.partition(": ")[2])
            raise error(message.replace("{}", str(self.value(culprit, "a check"))) if culprit else message)
