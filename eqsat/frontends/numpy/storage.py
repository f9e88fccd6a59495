"""Mutable memory over the immutable IR: a buffer holds its latest value, and an array is a chain of views of one."""

from __future__ import annotations

import enum
import weakref
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.refusals import Untraceable, invalid, plain_array_written
from eqsat.ir import build, maps
from eqsat.ir.access import VIEWS, view_map
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node
from eqsat.ir.types import DType, row_major

# A loop that writes and takes a view on each turn would rebuild an ever longer chain. Past this, it becomes one view.
_LONG_CHAIN = 6


class Flavour(enum.StrEnum):
    ARRAY = "array"
    SCALAR = "scalar"  # a NumPy scalar
    WEAK = "weak"  # a Python number


class Buffer:
    """One allocation. Those that the function makes count as row-major.

    NumPy may lay a result out otherwise when an operand is not row-major. Then `known_layout` is false, and a reshape
    may be a view or a copy. It gets a twin buffer, and a write to either twin makes the other unreadable.
    """

    __slots__ = ("__weakref__", "argument", "known_layout", "node", "plain", "twins")

    def __init__(self, node: Node) -> None:
        self.node: Node | None = node
        self.argument: int | None = None  # the number of the parameter
        self.known_layout = True
        self.plain: tuple[np.ndarray, Node] | None = None  # an untraced array that it mirrors, and its last value
        self.twins: weakref.WeakSet[Buffer] | None = None

    def pair_with(self, other: Buffer) -> None:
        self.twins = other.twins = self.twins or weakref.WeakSet([self])
        self.twins.add(other)
        other.plain = self.plain

    def follow(self, array: np.ndarray, last: Node) -> None:
        """Catch up with a plain array, whose changes the trace does not see."""
        now = build.constant(array.astype(last.dtype, copy=False))
        if (now.op, now.attr, now.type) != (last.op, last.attr, last.type):
            if self.twins or now.type != last.type:
                raise plain_array_written()
            self.node, self.plain = now, (array, now)


@dataclass(frozen=True)
class Placement:
    """Where a view lies in its buffer. Called on the buffer's real array, it gives the real view."""

    first: tuple[int, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writeable: bool

    def __call__(self, base: np.ndarray) -> np.ndarray:
        corner: Any = (*(slice(k, None) for k in self.first), ...)
        start = base[corner].view(f"V{base.itemsize}")
        strides = [stride * base.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(start, self.shape, strides, writeable=self.writeable).view(base.dtype)


class Stored:
    """`_node` is `_depth` views on top of `_source`, which was the buffer's value when the array was last read."""

    __slots__ = ("__weakref__", "_depth", "_node", "_source", "buffer", "flavour", "steps", "writeable")

    def __init__(self, node: Node, flavour: Flavour = Flavour.ARRAY) -> None:
        current().note(node)
        self.buffer, self.flavour, self.writeable = Buffer(node), flavour, True
        self._node = self._source = node
        self._depth = 0
        self.steps: tuple[int, ...] | None = None  # NumPy's strides, in elements; None if row-major and dense

    @property
    def node(self) -> Node:
        """The array's value now."""
        if self.buffer.plain:
            self.buffer.follow(*self.buffer.plain)
        latest = self.buffer.node
        if latest is not self._source:
            if latest is None:
                reason = "an array was changed through a reshape that may be a view or a copy"
                raise Untraceable(reason, "call np.ascontiguousarray before the reshape")
            self._source = latest
            if self._depth > _LONG_CHAIN and (where := self._where()) is not None:
                latest, self._depth = build.view(latest, where), 1
            else:
                for view in reversed(self._chain()):
                    latest = Node(view.op, (latest, *view.args[1:]), view.attr, view.type)
            current().note(latest)
            self._node = latest
        return self._node

    @property
    def dtype(self) -> DType:
        return self._node.type.dtype

    @property
    def shape(self) -> Any:
        return self._node.type.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        view: Any = np.reshape(self, shape, copy=False)  # type: ignore[call-overload]
        if self.buffer.argument is not None and not self._depth:
            raise Untraceable("the shape of an argument is assigned to", "use reshape")
        self._node, self._source, self._depth, self.steps = view._node, view._source, view._depth, view.steps

    @property
    def ndim(self) -> int:
        return len(self._node.type.shape)

    @property
    def is_view(self) -> bool:
        return self._depth > 0

    @property
    def element_strides(self) -> tuple[int, ...]:
        return row_major(self.shape) if self.steps is None else self.steps

    @property
    def is_ordered(self) -> bool:
        """Whether the axes are known to lie in row-major order, so that NumPy's results from it are row-major."""
        if self.steps is None:
            return self.buffer.known_layout
        steps = [abs(step) for step, n in zip(self.steps, self.shape) if n > 1]
        moving = [step for step in steps if step]
        if steps[: len(moving)] != moving:
            return False  # a copy that keeps the order puts a repeated axis innermost
        return len(moving) < 2 or (self.buffer.known_layout and moving == sorted(set(moving), reverse=True))

    def whole(self) -> Self:
        """The array that covers this one's buffer."""
        _ = self.node
        whole = type(self)(self._source)
        whole.buffer = self.buffer
        whole.steps = self._source.attr.strides if self._source.op == "param" else None
        return whole

    def placement(self) -> Placement | None:
        """None for a view at a run-time index, or of another dtype than its buffer."""
        if (where := self._where()) is None:
            return None
        first = tuple(index.evaluate([0] * self.ndim) for index in where.indices)
        return Placement(first, self.shape, self.element_strides, self.writeable)

    def viewed(self, view: Node, steps: tuple[int, ...] | None) -> Self:
        """The array for a node that is one view op on top of `self.node`, or is that node itself."""
        array = type(self)(view)
        if self.flavour is Flavour.ARRAY:
            array.buffer, array._source, array.writeable = self.buffer, self._source, self.writeable
            array._depth = self._depth + (view is not self._node)
            array.steps = steps
        return array

    def is_same_view(self, other: Stored) -> bool:
        if self.buffer is not other.buffer or self._depth != other._depth:
            return False
        pairs = zip(self._chain(), other._chain())
        return all((a.op, a.attr, a.type, a.args[1:]) == (b.op, b.attr, b.type, b.args[1:]) for a, b in pairs)

    def write(self, value: Node) -> None:
        """Store a value of the array's own type."""
        if not self.writeable:
            raise invalid("assignment destination is read-only")
        if self.buffer.plain:
            raise plain_array_written()
        if 0 in self.shape:
            return
        view = self.node if self._depth else self._node
        where: IndexMap | None = None  # None while `value` covers the whole of `view`
        for _ in range(self._depth):
            if view.op not in VIEWS:
                value, where = _undo(view, value if where is None else build.update(view, value, where)), None
            elif where is not None:
                where = where.through(_map(view))
            elif view.op in ("reshape", "transpose"):
                value = _undo(view, value)
            else:
                where = _map(view)
            view = view.args[0]
        if where is not None:
            if where.repeats or not _is_one_to_one(self.shape, self.element_strides):
                raise Untraceable("a write goes through a view whose elements overlap", "write to a copy")
            value = build.update(view, value, where)
        current().note(value)
        for twin in self.buffer.twins or ():
            twin.node = None
        self.buffer.node = value

    def _where(self) -> IndexMap | None:
        """The map into the buffer, if every view has one."""
        where = maps.identity(self.shape)
        for view in self._chain():
            if view.op not in VIEWS:
                return None
            where = where.through(_map(view))
        return where

    def _chain(self) -> list[Node]:
        """The views, the outermost first."""
        views, node = [], self._node
        for _ in range(self._depth):
            views.append(node)
            node = node.args[0]
        return views


def _map(view: Node) -> IndexMap:
    where = view_map(view)
    assert where is not None
    return where


def _is_one_to_one(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    reach = 0
    for stride, n in sorted((abs(stride), n) for stride, n in zip(strides, shape) if n > 1):
        if stride <= reach:
            return False
        reach += stride * (n - 1)
    return True


def _undo(view: Node, value: Node) -> Node:
    """What a view's operand becomes when the whole view is given a new value."""
    base = view.args[0]
    match view.op, view.attr:
        case "reshape", _:
            return build.reshape(value, base.shape)
        case "transpose", permutation:
            return build.transpose(value, [permutation.index(axis) for axis in range(base.rank)])
        case "dynamic_slice", _:
            return build.dynamic_update(base, value, view.args[1:])
        case _, "real":
            return build.pointwise("complex", value, build.pointwise("imag", base))
        case _, "imag":
            return build.pointwise("complex", build.pointwise("real", base), value)
    return build.pointwise(view.attr, value, dtype=base.dtype)
