"""The extraction problem as plain data, and the one-method interface of an extractor."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


class ENode(NamedTuple):
    eclass: int
    children: tuple[int, ...]  # classes
    cost: float  # infinity forbids the node


class Kernel(NamedTuple):
    """How one shared class is computed: its node, and a node for each inlined class that this reaches."""

    node: int
    inner: tuple[tuple[int, int], ...] = ()  # (class, node), sorted


Selection = dict[int, Kernel]  # by shared class


@dataclass
class Problem:
    """Classes and nodes are numbered from 0. A shared class is paid for once, an inlined one in each kernel."""

    nodes: Sequence[ENode]
    inlined: Sequence[bool]  # by class
    roots: Sequence[int]  # shared classes
    start: Selection | None = None  # the input program, where there is one
    whole_kernel_cost: Callable[[Kernel], float] | None = None  # the true cost, where node costs only approximate it
    node_costs_are_close: bool = False  # whether they can stand in for whole-kernel costs on a plainly good or bad move
    surprising: frozenset[int] = frozenset()  # nodes whose effect on a kernel their own cost says little about
    last_resorts: frozenset[int] = frozenset()  # reads for which storing a class anew cannot beat inlining it

    @functools.cached_property
    def members(self) -> list[list[int]]:
        """The nodes of each class."""
        members: list[list[int]] = [[] for _ in self.inlined]
        for number, node in enumerate(self.nodes):
            members[node.eclass].append(number)
        return members

    @functools.cached_property
    def users(self) -> list[list[int]]:
        """The nodes that have each class as a child, once for each time that they do."""
        users: list[list[int]] = [[] for _ in self.inlined]
        for number, node in enumerate(self.nodes):
            for child in node.children:
                users[child].append(number)
        return users

    @functools.cached_property
    def has_negative_costs(self) -> bool:
        return any(node.cost < 0 for node in self.nodes)

    def nodes_of(self, kernel: Kernel) -> Iterator[int]:
        yield kernel.node
        yield from (node for _, node in kernel.inner)

    def operands(self, kernel: Kernel) -> list[int]:
        """The shared classes that a kernel reads, each once."""
        children = (child for node in self.nodes_of(kernel) for child in self.nodes[node].children)
        return [child for child in dict.fromkeys(children) if not self.inlined[child]]

    def kernel_cost(self, kernel: Kernel) -> float:
        if self.whole_kernel_cost:
            return self.whole_kernel_cost(kernel)
        return sum(self.nodes[node].cost for node in self.nodes_of(kernel))

    def live(self, selection: Selection) -> Selection:
        """The part of a valid selection that the roots need."""
        needed: Selection = {}
        pending = list(self.roots)
        while pending:
            if (eclass := pending.pop()) not in needed:
                needed[eclass] = selection[eclass]
                pending += self.operands(selection[eclass])
        return needed

    def cost(self, selection: Selection) -> float:
        return sum(map(self.kernel_cost, self.live(selection).values()))

    def node_cost(self, selection: Selection) -> float:
        """The sum of node costs, which is `cost` unless whole kernels are priced."""
        return sum(self.nodes[node].cost for kernel in self.live(selection).values() for node in self.nodes_of(kernel))


@dataclass
class Extraction:
    selection: Selection
    bound: float | None = None  # no selection has a lower sum of node costs, where the extractor can prove that
    details: dict[str, float | str] = field(default_factory=dict)


class Extractor(Protocol):
    def extract(self, problem: Problem, seconds: float) -> Extraction:
        """Choose a kernel for each shared class that the roots need, with no cycle, in about `seconds` at most."""
