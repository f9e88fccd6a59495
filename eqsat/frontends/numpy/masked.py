"""`x[mask]`, whose length depends on the data. It stays at full size beside its mask, so that its uses are selects."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from eqsat.frontends.numpy.conversion import axes_from, leaves, lift, map_leaves, reshaped
from eqsat.frontends.numpy.recording import DATA, current
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import Array, Function, Traced
from eqsat.ir.nodes import Node

_ADVICE = "keep the full shape with np.where, or reduce with `where=`"


class Selection(NamedTuple):
    full: Any  # a Traced
    mask: Node
    axis: int  # the mask covers the axes of `full` from here on, and they count as one

    @property
    def after(self) -> int:
        return self.full.ndim - self.axis - self.mask.rank

    def aligned_mask(self) -> Any:
        """The mask, such that it broadcasts against `full`."""
        return Traced(reshaped(self.mask, self.mask.shape + (1,) * self.after))

    def matches(self, other: Selection) -> bool:
        return self.after == other.after and (self.mask is other.mask or current().same(self.mask, other.mask))

    def widen(self, x: Array) -> Array:
        """An operand that meets the selected elements, as one that meets `full`. None if there is no such."""
        if type(x) is Masked:
            return x.selection.full if self.matches(x.selection) else None
        if not _has_axes(x) or (node := lift(x).node).rank <= self.after:
            return x
        axis = node.rank - self.after - 1
        if node.shape[axis] != 1:
            return None
        return Traced(reshaped(node, node.shape[:axis] + (1,) * self.mask.rank + node.shape[axis + 1 :]))


class Masked(Traced):
    """Any use that needs the length turns it into a plain Traced if the mask is known, and ends the trace if not."""

    __slots__ = ()
    selection: Selection

    @classmethod
    def of(cls, full: Traced, mask: Node, axis: int) -> Masked:
        self = cls(full.node)
        self.selection = Selection(full, mask, axis)
        return self

    def settle(self) -> Any:
        full, mask, axis = self.selection
        chosen = current().value(mask, "the length of a selection by a mask", _ADVICE)
        node = full[(slice(None),) * axis + np.nonzero(chosen)].node
        self.__class__ = Traced  # type: ignore[assignment]
        Traced.__init__(self, node)
        self.buffer.known_layout = node.rank < 2
        full.buffer.pair_with(self.buffer)
        return self

    node = property(lambda self: self.settle().node)

    @property  # type: ignore[misc]
    def shape(self) -> Any:
        """Its length is a run-time number, if the mask is not known."""
        full, mask, axis = self.selection
        if current().inputs(mask) != DATA:
            return self.settle().shape
        return (*full.shape[:axis], Traced(Traced(mask).sum().node, Flavour.WEAK), *full.shape[axis + mask.rank :])

    @property
    def size(self) -> Any:
        shape, axis = list(self.shape), self.selection.axis
        length, others = shape.pop(axis), math.prod(shape)
        return (
            Traced((lift(length).astype(int) * others).node, Flavour.WEAK) if type(self) is Masked else length * others
        )

    @property
    def ndim(self) -> int:
        return self.selection.axis + 1 + self.selection.after


def settle_all(*values: Any) -> None:
    for x in leaves(values):
        if type(x) is Masked:
            x.settle()


def elementwise(function: Function, *args: Any, **keywords: Any) -> Any:
    """Apply a function of each element to operands that one mask has selected."""
    operands = [*args, *keywords.values()]
    first = next((x for x in operands if type(x) is Masked), None)
    wide = [first.selection.widen(x) for x in operands] if first is not None else []
    writes_plain = any(isinstance(x, Traced) and type(x) is not Masked for x in leaves(keywords.get("out")))
    if first is None or writes_plain or any(new is None and old is not None for new, old in zip(wide, operands)):
        settle_all(operands)
        return function(*args, **keywords)
    _, mask, _ = selection = first.selection

    def narrow(full: Any) -> Any:
        written = (x for x in operands if type(x) is Masked and x.selection.full is full)
        return next(written, None) if any(full is x for x in wide) else Masked.of(full, mask, full.ndim - span)

    span = selection.after + mask.rank
    return map_leaves(narrow, function(*wide[: len(args)], **dict(zip(keywords, wide[len(args) :]))))


def reducing(function: Function, a: Array, axis: Any = None, *args: Any, **keywords: Any) -> Any:
    """Apply a reduction that takes `where` to a selection."""
    if type(a) is not Masked or args or "where" in keywords or Masked in map(type, keywords.values()):
        settle_all(a, args, list(keywords.values()))
        return function(a, axis, *args, **keywords)
    full, mask, at = a.selection
    axes = axes_from(axis, a.ndim)
    others = tuple(k if k < at else k + mask.rank - 1 for k in axes if k != at)
    keepdims = keywords.get("keepdims", False)
    if at not in axes:
        return Masked.of(function(full, others, **keywords), mask, at - sum(k < at and not keepdims for k in axes))
    value = function(full, (*others, *range(at, at + mask.rank)), where=a.selection.aligned_mask(), **keywords)
    return value.reshape(value.shape[:at] + value.shape[at + mask.rank - 1 :]) if keepdims else value


def on_first(function: Function, a: Array, *args: Any, **keywords: Any) -> Any:
    """For a function of each element of its first argument, as long as the others are options and not shapes."""
    options = (*args, *keywords.values())
    if (
        type(a) is not Masked
        or keywords.get("ndmin")
        or "shape" in keywords
        or len(args) > 2
        or any(map(_has_axes, options))
    ):
        settle_all(a, options)
        return function(a, *args, **keywords)
    return elementwise(lambda x: function(x, *args, **keywords), a)


def _has_axes(x: Any) -> bool:
    return isinstance(x, list | tuple | range) or (isinstance(x, Traced | np.ndarray) and x.ndim > 0)


def multiplying(function: Function, a: Array, b: Array, *args: Any, **keywords: Any) -> Any:
    """For a matrix product of selected rows, or the dot product of two selections."""
    if type(a) is Masked and not args and not keywords:
        full, mask, axis = selection = a.selection
        if selection.after and type(b) is not Masked and lift(b).ndim in (1, 2):
            return Masked.of(function(full, b), mask, axis)
        if type(b) is Masked and a.ndim == b.ndim == 1 and selection.matches(b.selection):
            return (a * b).sum(dtype=np.result_type(a.dtype, b.dtype))
    settle_all(a, b)
    return function(a, b, *args, **keywords)
