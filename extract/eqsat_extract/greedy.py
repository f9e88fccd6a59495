"""`greedy`: bottom-up, each class takes the node whose whole program is cheapest, with shared values paid once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eqsat_extract.choices import Choices, bottom_up, selection_of
from eqsat_extract.problem import Extraction, Problem

# A cone lists only its members among this many consecutive classes, which keeps time and memory linear. What lies
# further back is taken to be common to all the children of a node.
WINDOW = 8192


class _Cone(NamedTuple):
    """A set of classes and their total cost. Bit i stands for the class that was number `first + i` to be paid for."""

    cost: float = 0.0
    first: int = 0
    bits: int = 0


_EMPTY = _Cone()


class _Ledger:
    """The classes that were paid for so far, and the arithmetic of cones over them."""

    def __init__(self, classes: int) -> None:
        self.cones = [_EMPTY] * classes
        self._costs = np.zeros(classes)
        self._count = 0

    def union(self, classes: Iterable[int]) -> _Cone:
        cones = [cone for eclass in classes if (cone := self.cones[eclass]) is not _EMPTY]
        if len(cones) < 2:
            return cones[0] if cones else _EMPTY
        largest = max(cones)
        first = max(cone.first for cone in cones)
        bits = 0
        for cone in cones:
            bits |= cone.bits >> (first - cone.first)
        extra = bits ^ (largest.bits >> (first - largest.first))
        return _Cone(largest.cost + self._cost_of(extra, first), first, bits)

    def extended(self, cone: _Cone, cost: float) -> _Cone:
        """`cone` with one new class."""
        if not cost:
            return cone
        index = self._count
        self._costs[index] = cost
        self._count += 1
        first = max(index - WINDOW, 0)
        return _Cone(cone.cost + cost, first, cone.bits >> (first - cone.first) | 1 << (index - first))

    def _cost_of(self, bits: int, first: int) -> float:
        length = bits.bit_length()
        if bits.bit_count() < 2:
            return float(self._costs[first + length - 1]) if bits else 0.0
        packed = np.frombuffer(bits.to_bytes((length + 7) // 8, "little"), np.uint8)
        members = np.unpackbits(packed, count=length, bitorder="little").view(bool)
        return float(self._costs[first : first + length][members].sum())


def greedy_choices(problem: Problem) -> Choices:
    """A node for every class that can be computed, children first."""
    nodes = problem.nodes
    totals = [0.0] * len(problem.inlined)
    kernels = _Ledger(len(totals))  # the shared classes beneath a class, each at the cost of its kernel
    elements = _Ledger(len(totals))  # the inlined classes beneath a class, within its own kernel

    def price(number: int) -> float:
        _, children, cost = nodes[number]
        return cost + kernels.union(children).cost + elements.union(children).cost

    def floor(number: int) -> float:
        return nodes[number].cost + max(map(totals.__getitem__, nodes[number].children))

    choices: Choices = {}
    for eclass, number, total in bottom_up(problem, price, None if problem.has_negative_costs else floor):
        choices[eclass], totals[eclass] = number, total
        _, children, cost = nodes[number]
        operands, body = kernels.union(children), elements.union(children)
        if problem.inlined[eclass]:
            kernels.cones[eclass], elements.cones[eclass] = operands, elements.extended(body, cost)
        else:
            kernels.cones[eclass] = kernels.extended(operands, cost + body.cost)
    return choices


class Greedy:
    def extract(self, problem: Problem, seconds: float) -> Extraction:
        return Extraction(selection_of(problem, greedy_choices(problem)))
