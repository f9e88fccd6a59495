"""`search`: start from the input program, and keep each change that makes it cheaper.

The main move bans a stored tensor and derives its users again without it. That inlines it, switches to another form, or
stores something else instead. A last phase tries a few moves the other way.
Node costs propose the new kernels, and whole-kernel costs accept them.
"""

import collections
import copy
import graphlib
import math
import time
from collections.abc import Iterable, Mapping

from eqsat_extract.derivation import Deriver, Reads
from eqsat_extract.problem import Extraction, Kernel, Problem, Selection

_LARGEST_KERNEL = 160  # nodes; it bounds the time of a move, and that of compiling the kernel
_HOPELESS = 4  # a move that multiplies the node costs by this is not worth pricing
_ROUNDS = 4
# Beyond either, each tensor gets one more try after the quick round, and only moves that look good are priced.
_MANY_KERNELS, _MANY_OPS = 2000, 8000
_UNPROMISING = 1.05
_OTHER_CUTS = 12


class Search:
    def extract(self, problem: Problem, seconds: float) -> Extraction:
        if problem.start is None:
            from eqsat_extract.refine import refine

            return Extraction(refine(problem, seconds))
        deadline = time.perf_counter() + seconds
        state = _State(problem, problem.start)
        state.repair()
        repaired = dict(state.live)
        state.improve(deadline, trusting=problem.node_costs_are_close)
        if problem.cost(state.live) > problem.cost(repaired) * (1 + 1e-9):
            state = _State(problem, repaired)
            state.improve(deadline, trusting=False)
        return Extraction((_with_other_cuts(state, deadline) if state.thorough else state).live)


def _with_other_cuts(state: "_State", deadline: float) -> "_State":
    """Banning only ever fuses. Try to store what is computed in several places, and to fuse around that instead."""
    problem, tried = state.problem, set[int]()
    cost, openings = problem.cost(state.live), state.openings()
    while openings and len(tried) < _OTHER_CUTS and time.perf_counter() < deadline:
        eclass, reads = openings.pop()
        if eclass not in tried:
            tried.add(eclass)
            trial = state.copy()
            if trial.store(eclass, reads) and (lower := problem.cost(trial.live)) < cost * (1 - 1e-3):
                state, cost, openings = trial, lower, trial.openings()
    return state


class _State:
    def __init__(self, problem: Problem, start: Selection) -> None:
        self.problem, self.roots = problem, set(problem.roots)
        self.live = problem.live(start)
        self.operands = {eclass: problem.operands(kernel) for eclass, kernel in self.live.items()}
        self.users: dict[int, set[int]] = collections.defaultdict(set)
        for eclass, operands in self.operands.items():
            for operand in operands:
                self.users[operand].add(eclass)
        self.deriver = Deriver(problem, self.operands)
        self.touched: set[int] = set()
        self.thorough = True

    def copy(self) -> "_State":
        other = copy.copy(self)
        other.live, other.operands, other.touched = dict(self.live), dict(self.operands), set()
        other.users = collections.defaultdict(set, {eclass: set(users) for eclass, users in self.users.items()})
        other.deriver = self.deriver.over(other.operands)
        return other

    def openings(self) -> list[tuple[int, Reads]]:
        """The tensors that it might pay to store, the likeliest last, with the reads that would then replace work."""
        problem, nodes = self.problem, self.problem.nodes
        reads: dict[int, Reads] = collections.defaultdict(lambda: collections.defaultdict(dict))
        savings: dict[int, list[float]] = collections.defaultdict(list)
        for owner, kernel in self.live.items():
            work = self._work_under(kernel)
            for eclass, chosen in kernel.inner:
                for number in problem.members[eclass] if work[eclass] and len(problem.members[eclass]) < 32 else ():
                    tensor, *others = nodes[number].children or (owner,)
                    if not others and not problem.inlined[tensor] and tensor not in self.live:
                        reads[tensor][owner][eclass] = number
                        awkward = chosen in problem.surprising or number not in problem.last_resorts
                        savings[tensor] += [work[eclass]] * (1 + awkward)
        ranked = sorted((sum(each) - max(each), tensor) for tensor, each in savings.items() if len(each) > 1)
        return [(tensor, reads[tensor]) for _, tensor in ranked]

    def _work_under(self, kernel: Kernel) -> dict[int, float]:
        """For each inlined class, the cost of its costliest chain of nodes, but for the read at the end."""
        nodes, chosen, inlined = self.problem.nodes, dict(kernel.inner), self.problem.inlined
        below = {eclass: [child for child in nodes[node].children if inlined[child]] for eclass, node in kernel.inner}
        work: dict[int, float] = {}
        for eclass in graphlib.TopologicalSorter(below).static_order():
            work[eclass] = (
                nodes[chosen[eclass]].cost + max(map(work.__getitem__, below[eclass])) if below[eclass] else 0
            )
        return work

    def store(self, eclass: int, reads: Reads) -> bool:
        """Store a tensor whatever it costs, and then ban those around it where that pays."""
        if not (changes := self.deriver.derive_stored(eclass, reads, self.live)):
            return False
        self._commit(changes, self._dropped(changes))
        for neighbour in reversed(self._in_order(self.touched & self.live.keys() - {eclass})):
            self._ban(neighbour, quickly=False)
        return True

    def _in_order(self, classes: Iterable[int]) -> list[int]:
        return sorted(classes, key=lambda eclass: (self.deriver.rank[eclass], eclass))

    def _node_cost(self, kernel: Kernel) -> float:
        nodes = self.problem.nodes
        return sum([nodes[node].cost for _, node in kernel.inner], nodes[kernel.node].cost)

    def repair(self) -> None:
        """Replace the input's forbidden nodes."""
        for eclass in self._in_order(self.live):
            forbidden = eclass in self.live and self._node_cost(self.live[eclass]) == math.inf
            if forbidden and (changes := self.deriver.derive([eclass], None, {})):
                self._commit(changes, self._dropped(changes))

    def improve(self, deadline: float, trusting: bool) -> None:
        """Where `trusting`, a first round takes the plainly good moves on node costs alone, which is much quicker."""
        is_long = len(self.live) > _MANY_OPS
        if trusting:
            for eclass in reversed(self._in_order(self.live)):
                if time.perf_counter() < deadline:
                    self._ban(eclass, quickly=True)
        self.touched = set(self.live)
        self.thorough = len(self.live) <= _MANY_KERNELS and not is_long
        for _ in range(_ROUNDS if self.thorough else 1):
            pending, self.touched = self.touched, set()
            for eclass in reversed(self._in_order(pending & self.live.keys())):
                stays = time.perf_counter() < deadline and eclass in self.live and not self._ban(eclass, quickly=False)
                if stays and (self.thorough or not self.live[eclass].inner):
                    self._try(self.deriver.derive([eclass], None, {}), quickly=False)

    def _ban(self, eclass: int, quickly: bool) -> bool:
        if eclass in self.roots or eclass not in self.live or not self.deriver.has_alternative(eclass):
            return False
        users = self._in_order(self.users[eclass])
        if any(len(self.operands[user]) > _LARGEST_KERNEL for user in users):
            return False  # a kernel for so wide a user would be refused, after a derivation for each of its operands
        if len(users) > 1 and self._ban_for_some(eclass, users, quickly):
            return True
        patched = self.deriver.derive(users, eclass, self.live)
        accepted = self._try(patched, quickly)
        if (
            not accepted
            and not quickly
            and self.thorough
            and (afresh := self.deriver.derive(users, eclass, {})) != patched
        ):
            accepted = self._try(afresh, quickly)
        if not accepted and not quickly and patched and len(patched) > len(users):
            accepted = self._try(self.deriver.derive(users, eclass, self.live, may_store=False), quickly)
        if accepted:
            self.deriver.retired.add(eclass)
        return accepted

    def _ban_for_some(self, eclass: int, users: list[int], quickly: bool) -> bool:
        """Free those users of a tensor that lose nothing by it, such as the loads of a view that a call also reads."""
        if quickly:
            for user in users:
                if user in self.live and (changes := self.deriver.derive([user], eclass, self.live)):
                    self._try(changes, quickly, only_shrinking=True)
            if eclass not in self.live:
                self.deriver.retired.add(eclass)
        return eclass not in self.live or (quickly and len(self.users[eclass]) > 1)

    def _try(self, changes: Selection | None, quickly: bool, only_shrinking: bool = False) -> bool:
        problem, live = self.problem, self.live
        if not changes or all(live.get(eclass) == kernel for eclass, kernel in changes.items()):
            return False
        dropped = self._dropped(changes)
        old = [live[eclass] for eclass in {*changes, *dropped} if eclass in live]
        new = [kernel for eclass, kernel in changes.items() if eclass not in dropped]
        if max(len(kernel.inner) for kernel in new) > max(_LARGEST_KERNEL, *(len(kernel.inner) for kernel in old)):
            return False
        before, after = sum(map(self._node_cost, old)), sum(map(self._node_cost, new))
        if quickly:
            gained = {node for kernel in new for node in problem.nodes_of(kernel)}
            for eclass in changes.keys() & live.keys():
                gained.difference_update(problem.nodes_of(live[eclass]))
            replaced = sum(len(live[eclass].inner) for eclass in changes if eclass in live)
            lowers = any(not live[eclass].inner for eclass in changes if eclass in live)
            if after > before or (only_shrinking and not lowers and sum(len(k.inner) for k in new) > replaced):
                return False
            if not gained.isdisjoint(problem.surprising) or (only_shrinking and after > before * (1 + 1e-6)):
                return False
        else:
            bearable = (_HOPELESS if self.thorough else _UNPROMISING) * before
            if (problem.node_costs_are_close and after > bearable > 0) or not _is_better(problem, new, old):
                return False
        self._commit(changes, dropped)
        return True

    def _dropped(self, changes: Mapping[int, Kernel]) -> set[int]:
        """The tensors that nothing would need after some changes."""
        operands = {eclass: self.problem.operands(kernel) for eclass, kernel in changes.items()}
        gain = collections.Counter(operand for each in operands.values() for operand in each)
        released = [operand for eclass in changes for operand in self.operands.get(eclass, ())]
        dropped = set()
        while released:
            eclass = released.pop()
            gain[eclass] -= 1
            if len(self.users[eclass]) + gain[eclass] == 0 and eclass not in self.roots:
                dropped.add(eclass)
                released += operands[eclass] if eclass in operands else self.operands[eclass]
        return dropped

    def _commit(self, changes: Mapping[int, Kernel], dropped: set[int]) -> None:
        for eclass in {*changes, *dropped} & self.live.keys():
            del self.live[eclass]
            for operand in self.operands.pop(eclass):
                self.users[operand].remove(eclass)
                self.touched.add(operand)
        for eclass, kernel in changes.items():
            if eclass not in dropped:
                self.live[eclass], self.operands[eclass] = kernel, self.problem.operands(kernel)
                self.touched.update((eclass, *self.operands[eclass]))
                for operand in self.operands[eclass]:
                    self.users[operand].add(eclass)


def _is_better(problem: Problem, new: list[Kernel], old: list[Kernel]) -> bool:
    """By forbidden kernels, then cost, then kernels, then nodes."""
    after, before = ([problem.kernel_cost(kernel) for kernel in kernels] for kernels in (new, old))
    if math.inf in after or math.inf in before:
        return after.count(math.inf) < before.count(math.inf)
    if not math.isclose(sum(after), sum(before), rel_tol=1e-9):
        return sum(after) < sum(before)
    return (len(new), sum(len(k.inner) for k in new)) < (len(old), sum(len(k.inner) for k in old))
