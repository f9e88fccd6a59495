"""The cheapest way, by node costs, to compute some tensors from those that a program stores already."""

import graphlib
import math
from collections.abc import Mapping, Sequence

from eqsat.ir import trampoline
from eqsat_extract.problem import Kernel, Problem, Selection

_NEARBY_CLASSES = 700  # how far one derivation may look; without a bound, the search is quadratic
_NONE = (math.inf, 0, 0, -1)

Best = tuple[float, int, int, int]  # cost, new kernels, nodes, and the node


class Deriver:
    def __init__(self, problem: Problem, stored: Mapping[int, Sequence[int]]) -> None:
        """`stored` has the operands of each tensor that the program stores, and is kept current by its owner."""
        self.problem, self.stored = problem, stored
        # A kernel may read only tensors of a lower rank, which keeps the program free of cycles.
        self.rank = {eclass: float(k) for k, eclass in enumerate(_in_order(stored))}
        self.retired: set[int] = set()  # tree costs overprice a shared value, and would store these again

    def has_alternative(self, eclass: int) -> bool:
        """Whether the users of a tensor could conceivably do without it."""
        problem = self.problem
        return all(problem.nodes[node].children for node in problem.members[eclass]) or any(
            problem.inlined[owner] and len(problem.members[owner]) > 1
            for owner in (problem.nodes[user].eclass for user in problem.users[eclass])
        )

    def derive(self, targets: Sequence[int], banned: int | None, keep: Mapping[int, Kernel]) -> Selection | None:
        """Kernels for the targets, given operands first, and for any new tensors. What it can of `keep` is unchanged."""
        changes: Selection = {}
        for target in targets:
            attempts = [(keep[target], True), (None, True)] if target in keep and keep[target].inner else [(None, True)]
            for kept, strict in (*attempts, (None, False)):
                derivation = _Derivation(self, target, banned, kept, changes, strict)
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
        self, deriver: Deriver, target: int, banned: int | None, kept: Kernel | None, changes: Selection, strict: bool
    ) -> None:
        self.deriver, self.problem, self.target, self.banned, self.changes = (
            deriver,
            deriver.problem,
            target,
            banned,
            changes,
        )
        self.strict, self.met_retired = strict, False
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

    def solve(self, eclass: int) -> trampoline.Recursion:
        problem, best = self.problem, self.best
        nodes, inlined = problem.nodes, problem.inlined
        best[eclass] = _NONE
        candidates = [self.kept[eclass]] if eclass in self.kept else problem.members[eclass]
        if len(candidates) > 1 and inlined[eclass]:
            # What is stored is simply read, from the earliest tensor that has it. To compute it instead is another move.
            leaves = [k for k in candidates if nodes[k].cost < math.inf and all(map(self._is_free, nodes[k].children))]
            if leaves:
                node = min(leaves, key=lambda k: (nodes[k].cost, [self.deriver.rank[c] for c in nodes[k].children]))
                best[eclass] = (nodes[node].cost, 0, 1, node)
                return best[eclass]
            # Reads of new tensors come last, since those tensors' kernels may be built on this very class.
            candidates = sorted(candidates, key=lambda k: not all(inlined[child] for child in nodes[k].children))
        for node in candidates:
            cost, kernels, size = nodes[node].cost, int(not inlined[eclass]), 1
            for child in nodes[node].children:
                if cost > best[eclass][0] or cost == math.inf:
                    break
                if child in best:
                    found = best[child]
                elif not inlined[child] and self._is_free(child):
                    continue
                elif self._may_visit(child):
                    found = yield self.solve(child)
                else:
                    found = _NONE
                cost, kernels, size = cost + found[0], kernels + found[1], size + found[2]
            else:
                if cost < math.inf:
                    best[eclass] = min(best[eclass], (cost, kernels, size, node))
        return best[eclass]

    def _may_visit(self, eclass: int) -> bool:
        if not self.problem.inlined[eclass]:
            if eclass == self.banned or self._is_stored(eclass):
                return False
            if self.strict and eclass in self.deriver.retired:
                self.met_retired = True
                return False
        return len(self.best) < self.budget

    def collect(self) -> None:
        """Add the target's kernel to the changes, and those of the new tensors that it reads."""
        nodes, inlined, rank = self.problem.nodes, self.problem.inlined, self.deriver.rank

        def store(eclass: int) -> trampoline.Recursion:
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
                    yield store(operand)
            self.changes[eclass] = Kernel(self.best[eclass][3], tuple(sorted(inner.items())))
            if eclass != self.target:
                rank[eclass] = (max((rank[operand] for operand in operands), default=-1) + rank[self.target]) / 2

        trampoline.run(store(self.target))
