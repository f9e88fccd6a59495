"""Nested products and sums as one einsum, and the order of contraction that needs the least arithmetic."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir import build, maps
from eqsat.ir.access import view_map
from eqsat.ir.nodes import Node
from eqsat.ir.types import Shape, kind
from eqsat_rules.algebra.declaring import is_sized

RELABELLINGS = ("transpose", "broadcast", "reshape")
_MOST_FACTORS = 10  # the search for an order takes up to 3 ** n steps
_MOST_OPENED = 48

Labels = tuple[int, ...]


class Factor(NamedTuple):
    """A tensor with a label for each axis whose extent is not 1."""

    tensor: Node
    labels: Labels

    def by_axis(self) -> list[int | None]:
        labels = iter(self.labels)
        return [None if extent == 1 else next(labels) for extent in self.tensor.shape]


def labelled(tensor: Node, by_axis: Iterable[int | None]) -> Factor:
    return Factor(tensor, tuple(label for label, n in zip(by_axis, tensor.shape) if label is not None and n != 1))


def is_product(tensor: Node) -> bool:
    """Whether a network can hold a tensor's op. It holds -x, and a division by what repeats, as products."""
    if tensor.op == "reduce":
        return tensor.attr[0] == "add"
    if tensor.op != "pointwise":
        return tensor.op in ("dot", *RELABELLINGS)
    if tensor.attr == "div" and kind(tensor.dtype) in "fc":
        divisor = tensor.args[1]
        return (divisor.args[0] if divisor.op == "broadcast" else divisor).type.size < tensor.type.size
    return tensor.attr in ("mul", "neg")


def _multiplicands(product: Node) -> tuple[Node, ...]:
    if product.attr == "mul":
        return product.args
    if product.attr == "neg":
        return product.args[0], build.splat(np.int8(-1).astype(product.dtype), product.dtype)
    x, divisor = product.args
    return x, divisor.with_args([reciprocal(divisor.args[0])]) if divisor.op == "broadcast" else reciprocal(divisor)


def reciprocal(tensor: Node) -> Node:
    return build.pointwise("div", build.splat(1, tensor.dtype), tensor)


def flops(tensor: Node) -> int:
    if tensor.op == "dot":
        return 2 * tensor.type.size * math.prod(tensor.args[0].shape[axis] for axis in tensor.attr.left_summed)
    return 0 if tensor.op in RELABELLINGS else max(x.type.size for x in (tensor, *tensor.args))


class Network(NamedTuple):
    """The product of some factors, summed over each label that the result lacks."""

    result: Factor
    factors: tuple[Factor, ...]
    extents: tuple[int, ...]  # by label
    opened: frozenset[Node] = frozenset()  # the ops that it stands for

    @staticmethod
    def of(node: Node) -> Network:
        extents = tuple(extent for extent in node.shape if extent != 1)
        whole = Factor(node, tuple(range(len(extents))))
        return Network(whole, (whole,), extents)

    def replacing(self, position: int, factors: Sequence[Factor]) -> Network:
        before, (old, *after) = self.factors[:position], self.factors[position:]
        return self._replace(factors=(*before, *factors, *after), opened=self.opened | {old.tensor})

    def expanded(self, may_open: Callable[[Node], bool] = is_product) -> Network:
        """With factors replaced by their operands, views first and then the costliest, while there is room.

        This follows each tensor as it was first written, which never leads round a cycle of the graph.
        """
        network, closed = self, set[Node]()
        for _ in range(_MOST_OPENED):
            has_room = len(network.factors) < _MOST_FACTORS
            candidates = [
                (flops(x) or math.inf, k)
                for k, (x, _) in enumerate(network.factors)
                if x not in closed and may_open(x) and (has_room or x.op not in ("dot", "pointwise"))
            ]
            if not candidates:
                break
            position = max(candidates)[1]
            if (wider := network._opening(position)) is None:
                closed.add(network.factors[position].tensor)
            else:
                network = wider
        return network

    def _opening(self, position: int) -> Network | None:
        node, outer = self.factors[position].tensor, self.factors[position].by_axis()
        if not all(map(is_sized, node.args)):
            return None
        if node.op == "pointwise":
            return self.replacing(position, [labelled(x, outer) for x in _multiplicands(node)])
        if node.op in RELABELLINGS:
            where, names = view_map(node), dict(zip(maps.identity(node.shape).indices, outer))
            if where is None or any(n != 1 and i not in names for i, n in zip(where.indices, node.args[0].shape)):
                return None
            return self.replacing(position, [labelled(node.args[0], map(names.get, where.indices))])
        groups = [((), node.attr[1])] if node.op == "reduce" else [node.attr[0::2], node.attr[1::2]]
        inner = tuple(node.args[0].shape[axis] for axis in groups[0][1])
        free, factors = iter(outer[len(groups[0][0]) :]), []
        for x, (batch, summed) in zip(node.args, groups):
            placed = dict(zip(batch, outer)) | dict(zip(summed, itertools.count(len(self.extents))))
            factors.append(labelled(x, [placed[axis] if axis in placed else next(free) for axis in range(x.rank)]))
        return self.replacing(position, factors)._replace(extents=self.extents + inner)

    def least_flops(self) -> int:
        return self._order()[0]

    def _order(self) -> tuple[int, Any]:
        return _best_order(tuple(_mask(x.labels) for x in self.factors), _mask(self.result.labels), self.extents)

    def contracted(self) -> Node:
        """The result, computed in the best order."""
        present = {label for factor in self.factors for label in factor.labels}
        repeats = math.prod(n for k, n in enumerate(self.extents) if k not in present and k not in self.result.labels)
        value = self._computed(self._order()[1])
        if repeats > 1:
            value = value._replace(tensor=times(value.tensor, repeats))
        return _spread(value, self.result.by_axis(), self.result.tensor.shape)

    def _computed(self, plan: Any) -> Factor:
        kept, *parts = plan
        if len(parts) == 1:
            tensor, labels = factor = self.factors[parts[0]]
            summed = [axis for axis, label in enumerate(labels) if not kept >> label & 1]
            tensor = _reshaped(tensor, self._shape(factor.labels))
            remaining = tuple(label for label in labels if kept >> label & 1)
            return Factor(build.reduce("add", tensor, summed) if summed else tensor, remaining)
        left, right = map(self._computed, parts)
        shared = [label for label in left.labels if label in right.labels]
        batch, summed = ([label for label in shared if kept >> label & 1 == stays] for stays in (1, 0))
        if not summed:
            labels = tuple(dict.fromkeys(sum(sorted((left.labels, right.labels), key=len, reverse=True), ())))
            operands = (_spread(x, labels, self._shape(labels)) if x.labels else x.tensor for x in (left, right))
            return Factor(build.pointwise("mul", *operands), labels)
        free = [[label for label in x.labels if label not in shared] for x in (left, right)]
        if (*batch, *free[1], *free[0]) == self.result.labels != (*batch, *free[0], *free[1]):
            left, right, free = right, left, free[::-1]
        axes = build.DotAxes(*(tuple(map(x.labels.index, group)) for group in (batch, summed) for x in (left, right)))
        return Factor(build.dot(left.tensor, right.tensor, axes), (*batch, *free[0], *free[1]))

    def _shape(self, labels: Labels) -> Shape:
        return tuple(self.extents[label] for label in labels)


def times(tensor: Node, count: int) -> Node:
    """The count wraps as a sum of integers does."""
    return build.pointwise("mul", tensor, build.splat(np.uint64(count % 2**64).astype(tensor.dtype), tensor.dtype))


def _reshaped(tensor: Node, shape: Shape) -> Node:
    return tensor if tensor.shape == shape else build.reshape(tensor, shape)


def _spread(factor: Factor, by_axis: Sequence[int | None], shape: Shape) -> Node:
    """A factor that has no unit axes, laid out along the axes that have its labels."""
    tensor, axes = factor.tensor, [by_axis.index(label) for label in factor.labels]
    if axes != sorted(axes):
        tensor = build.transpose(tensor, sorted(range(len(axes)), key=axes.__getitem__))
    return (
        _reshaped(tensor, shape)
        if tensor.type.size == math.prod(shape)
        else build.broadcast(tensor, shape, sorted(axes))
    )


def _mask(labels: Iterable[int]) -> int:
    return sum(1 << label for label in labels)


@functools.lru_cache(1024)
def _best_order(factors: tuple[int, ...], result: int, extents: tuple[int, ...]) -> tuple[int, Any]:
    """The least flops, and a plan: (labels kept, a factor's number) or (labels kept, plan, plan). Sets are bit masks.

    This is dynamic programming over sets of factors. It tries outer products only if no order does without them.
    """

    @functools.cache
    def size(labels: int) -> int:
        return math.prod(extent for label, extent in enumerate(extents) if labels >> label & 1)

    @functools.cache
    def kept(members: int) -> int:
        inside, outside = 0, result
        for k, labels in enumerate(factors):
            inside, outside = (inside | labels, outside) if members >> k & 1 else (inside, outside | labels)
        return inside & outside

    singles = {1 << k: (size(x) * (x != kept(1 << k)), (kept(1 << k), k)) for k, x in enumerate(factors)}
    for outer_products in (False, True):
        levels: list[dict[int, tuple[int, Any]]] = [{}, singles]
        for count in range(2, len(factors) + 1):
            best: dict[int, tuple[int, Any]] = {}
            for fewer in range(1, count // 2 + 1):
                for (a, (cost_a, plan_a)), (b, (cost_b, plan_b)) in itertools.product(
                    levels[fewer].items(), levels[count - fewer].items()
                ):
                    if a & b or (plan_a[0] and plan_b[0] and not (plan_a[0] & plan_b[0] or outer_products)):
                        continue
                    labels, stays = plan_a[0] | plan_b[0], kept(a | b)
                    cost = cost_a + cost_b + size(labels) * (1 + (labels != stays))
                    if a | b not in best or cost < best[a | b][0]:
                        best[a | b] = cost, ((stays, plan_a, plan_b) if a & -a < b & -b else (stays, plan_b, plan_a))
            levels.append(best)
        if levels[-1]:
            break
    return next(iter(levels[-1].values()))
