"""The cheapest way, by node costs, to compute some tensors from those that a program stores already."""

import copy
import graphlib
import math
from collections.abc import Mapping, Sequence

from eqsat.ir import trampoline
from eqsat_extract.problem import Kernel, Problem, Selection

_NEARBY_CLASSES = 700  # how far one derivation may look; without a bound, the search is quadratic
_MANY = 32  # nodes in a class
_NONE = (math.inf, 0, 0, -1)

Reads = dict[int, dict[int, int]]  # for some kernels, the nodes that some of their inlined classes are to take
Best = tuple[float, int, int, int]  # cost, new kernels, nodes, and the node


class Deriver:
    def __init__(self, problem: Problem, stored: Mapping[int, Sequence[int]]) -> None:
        """`stored` has the operands of each tensor that the program stores, and is kept current by its owner."""
        self.problem, self.stored = problem, stored
        # A kernel may read only tensors of a lower rank, which keeps the program free of cycles.
        self.rank = {eclass: float(k) for k, eclass in enumerate(_in_order(stored))}
        self.retired: set[int] = set()  # tree costs overprice a shared value, and would store these again
        self.leaves: dict[int, int] = {}
        self._ordered: dict[int, list[int]] = {}

    def over(self, stored: Mapping[int, Sequence[int]]) -> "Deriver":
        """One for a copy of the program."""
        other = copy.copy(self)
        other.stored, other.rank, other.retired = stored, dict(self.rank), set(self.retired)
        return other

    def derive_stored(self, eclass: int, reads: Reads, keep: Mapping[int, Kernel]) -> Selection | None:
        """A kernel for a tensor that is not stored yet, and the kernels that are to read it."""
        first = min(self.rank[user] for user in reads)
        self.rank[eclass] = math.nextafter(first, -math.inf)
        changes = self.derive([eclass], None, {})
        for user in sorted(reads, key=self.rank.__getitem__) if changes else ():
            assert changes is not None
            kept = Kernel(keep[user].node, tuple((dict(keep[user].inner) | reads[user]).items()))
            derivation = _Derivation(self, user, None, kept, changes, True)
            if trampoline.run(derivation.solve(user))[0] == math.inf:
                return None
            derivation.collect()
        return changes

    def inlining_first(self, eclass: int) -> list[int]:
        """A class's nodes. Reads of tensors come last, since those tensors' kernels may be built on this very class."""
        if eclass not in self._ordered:
            nodes, inlined = self.problem.nodes, self.problem.inlined
            members = self.problem.members[eclass]
            self._ordered[eclass] = sorted(members, key=lambda k: not any(inlined[c] for c in nodes[k].children))
        return self._ordered[eclass]

    def has_alternative(self, eclass: int) -> bool:
        """Whether the users of a tensor could conceivably do without it."""
        problem = self.problem
        return all(problem.nodes[node].children for node in problem.members[eclass]) or any(
            problem.inlined[owner] and len(problem.members[owner]) > 1
            for owner in (problem.nodes[user].eclass for user in problem.users[eclass])
        )

    def derive(
        self, targets: Sequence[int], banned: int | None, keep: Mapping[int, Kernel], may_store: bool = True
    ) -> Selection | None:
        """Kernels for the targets, given operands first, and for any new tensors, as like `keep` as can be."""
        changes: Selection = {}
        for target in targets:
            attempts = [(keep[target], True), (None, True)] if target in keep and keep[target].inner else [(None, True)]
            for kept, strict in (*attempts, (None, False)):
                derivation = _Derivation(self, target, banned, kept, changes, strict, may_store)
                if trampoline.run(derivation.solve(target))[0] < math.inf:
                    derivation.collect()
                    break
                if not derivation.met_retired and kept is None:
                    return None
            else:
                return None
        return changes


def _in_order(operands: Mapping[int, Sequence[int]]) -> list[int]:
    """By class number where that puts operands first, as it does in an input program."""
    if all(operand < eclass for eclass, each in operands.items() for operand in each):
        return sorted(operands)
    return list(graphlib.TopologicalSorter(operands).static_order())


class _Derivation:
    def __init__(
        self,
        deriver: Deriver,
        target: int,
        banned: int | None,
        kept: Kernel | None,
        changes: Selection,
        strict: bool,
        may_store: bool = True,
    ) -> None:
        self.deriver, self.problem, self.target, self.banned, self.changes = (
            deriver,
            deriver.problem,
            target,
            banned,
            changes,
        )
        self.strict, self.may_store, self.met_retired = strict, may_store, False
        self.best: dict[int, Best] = {}
        nodes = self.problem.nodes
        choices = [(target, kept.node), *kept.inner] if kept else []
        self.kept = {eclass: node for eclass, node in choices if banned not in nodes[node].children}
        self.budget = _NEARBY_CLASSES + len(self.kept)

    def _is_stored(self, eclass: int) -> bool:
        return eclass in self.deriver.stored or eclass in self.changes

    def _is_free(self, eclass: int) -> bool:
        rank = self.deriver.rank
        return eclass != self.banned and self._is_stored(eclass) and rank[eclass] < rank[self.target]

    def _leaf(self, eclass: int) -> int | None:
        """What is stored is simply read, from the earliest tensor that has it. To compute it is another move."""
        nodes, rank, members = self.problem.nodes, self.deriver.rank, self.problem.members[eclass]
        # The border of a stencil is the same at every step, so one class can have as many nodes as the program.
        if len(members) > _MANY and (known := self.deriver.leaves.get(eclass)) is not None:
            members = [known] if all(map(self._is_free, nodes[known].children)) else members
        found = None
        for number in members:
            _, children, cost = nodes[number]
            if cost < math.inf and (not children or (len(children) == 1 and self._is_free(children[0]))):
                key = (cost, rank[children[0]] if children else -1.0, number)
                found = key if found is None or key < found else found
        if found:
            self.deriver.leaves[eclass] = found[2]
        return found[2] if found else None

    def solve(self, eclass: int) -> trampoline.Recursion:
        problem, best = self.problem, self.best
        nodes, inlined = problem.nodes, problem.inlined
        best[eclass] = _NONE
        if eclass in self.kept:
            candidates = [self.kept[eclass]]
        elif inlined[eclass] and (leaf := self._leaf(eclass)) is not None:
            best[eclass] = (nodes[leaf].cost, 0, 1, leaf)
            return best[eclass]
        else:
            candidates = self.deriver.inlining_first(eclass)
        for tried, node in enumerate(candidates):
            cost, kernels, size = nodes[node].cost, int(not inlined[eclass]), 1
            for child in nodes[node].children:
                if cost > best[eclass][0] or cost == math.inf:
                    break
                if child in best:
                    found = best[child]
                elif inlined[child]:
                    found = (yield self.solve(child)) if len(best) < self.budget else _NONE
                elif self._is_free(child):
                    continue
                elif best[eclass] is not _NONE and (
                    tried > _MANY or (node in problem.last_resorts if inlined[eclass] else eclass != self.target)
                ):
                    break
                else:
                    found = (yield self.solve(child)) if self._may_store(child) else _NONE
                cost, kernels, size = cost + found[0], kernels + found[1], size + found[2]
            else:
                if cost < math.inf:
                    best[eclass] = min(best[eclass], (cost, kernels, size, node))
        return best[eclass]

    def _may_store(self, eclass: int) -> bool:
        if not self.may_store or eclass == self.banned or self._is_stored(eclass):
            return False
        if self.strict and eclass in self.deriver.retired:
            self.met_retired = True
            return False
        return len(self.best) < self.budget

    def collect(self) -> None:
        """Add the target's kernel to the changes, and those of the new tensors that it reads."""
        trampoline.run(self._store(self.target))

    def _store(self, eclass: int) -> trampoline.Recursion:
        nodes, inlined, rank = self.problem.nodes, self.problem.inlined, self.deriver.rank
        inner: dict[int, int] = {}
        operands = []
        pending = list(nodes[self.best[eclass][3]].children)
        while pending:
            if not inlined[child := pending.pop()]:
                operands.append(child)
            elif child not in inner:
                inner[child] = self.best[child][3]
                pending += nodes[inner[child]].children
        for operand in operands:
            if not self._is_stored(operand):
                yield self._store(operand)
        self.changes[eclass] = Kernel(self.best[eclass][3], tuple(sorted(inner.items())))
        if eclass != self.target:
            rank[eclass] = (max((rank[operand] for operand in operands), default=-1) + rank[self.target]) / 2
