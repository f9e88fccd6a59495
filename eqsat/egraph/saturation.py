"""Runs rules over a program until nothing changes or a limit is reached."""

import collections
import contextlib
import time
from collections.abc import Sequence

from eqsat.egraph.database import Database
from eqsat.egraph.forks import require_usable_egglog
from eqsat.egraph.graph import Graph
from eqsat.egraph.loads import Loads
from eqsat.egraph.rules import EgglogRule, Rule, TensorRule
from eqsat.egraph.snapshot import snapshot
from eqsat.egraph.tensors import Tensors
from eqsat.errors import EqsatError, ProgramError, UnsoundRuleError
from eqsat.ir.nodes import Node, Program
from eqsat.ir.scalar_ops import SCALAR_OPS
from eqsat.limits import Limits
from eqsat.report import Report, RuleActivity

# Associativity and the like never finish. They may grow the graph this far, which leaves room to lower all of it.
_REWRITE_NODES, _REWRITE_GROWTH = 1500, 3


def saturate(program: Program, rules: Sequence[Rule], limits: Limits) -> tuple[Graph, Report]:
    """The e-graph lives only during this call, because egglog panics if another thread so much as frees one."""
    require_usable_egglog()
    try:
        run = _Run(program, rules, limits)
        with contextlib.closing(run.database):
            return run.finish()
    except (KeyError, IndexError) as error:
        if not (own := [rule.name for rule in rules if isinstance(rule, EgglogRule) and not rule.on_elements]):
            raise
        raise ProgramError(f"one of {', '.join(own)} made a node that eqsat does not know: {error}") from error
    except BaseException as error:
        if type(error).__name__ not in ("PanicException", "EggSmolError"):
            raise
        message = f"egglog failed: {error}"
    raise EqsatError(message)


class _Run:
    def __init__(self, program: Program, rules: Sequence[Rule], limits: Limits) -> None:
        self.program, self.limits = program, limits
        self.deadline = time.perf_counter() + limits.seconds
        self.report = Report(rules={rule.name: RuleActivity() for rule in rules})
        self.tensor_rules = [rule for rule in rules if isinstance(rule, TensorRule)]
        self.egglog_rules = [rule for rule in rules if isinstance(rule, EgglogRule)]
        self.database = Database(self.egglog_rules, self.report.rules)
        self.tensors = Tensors(self.database)
        self.applied: dict[str, list[tuple[Node, Node]]] = collections.defaultdict(list)

    def finish(self) -> tuple[Graph, Report]:
        for node in self.program.nodes:
            self.tensors.add(node)
        self.tensors.refresh()
        self.report.growth.append(self.database.size())
        self._rewrite_tensors()
        loads = Loads(self.database, self.tensors)
        self._lower(loads)
        graph = snapshot(self.program, self.database.read(), self.tensors, loads.maps.values, self.applied)
        self._mark_replaced(graph)
        return graph, self.report

    def _may_go_on(self, iterations: int) -> bool:
        for reason, reached in (
            ("node limit", self.report.growth[-1] >= self.limits.nodes),
            ("iteration limit", iterations >= self.limits.iterations),
            ("time limit", time.perf_counter() >= self.deadline),
        ):
            if reached:
                self._stop(reason)
                return False
        return True

    def _stop(self, reason: str) -> None:
        report = self.report
        busiest = max(report.fired, key=lambda name: report.rules[name].new_nodes, default=None)
        report.stop_reason, report.fastest_growing = reason, report.fastest_growing or busiest

    def _rewrite_tensors(self) -> None:
        tensors, rules = self.tensors, self.tensor_rules
        budget = min(self.limits.nodes, _REWRITE_NODES + _REWRITE_GROWTH * self.report.growth[0])
        in_egglog = any(not rule.on_elements for rule in self.egglog_rules)
        seen: set[Node] = set()
        iterations = 0
        while (rules or in_egglog) and self._may_go_on(iterations):
            room = budget - self.report.growth[-1]
            if room <= 0:
                self._stop("node limit")
                rules, in_egglog = [rule for rule in rules if rule.terminates], False
            changed = self._apply(rules, seen, room)
            if in_egglog:
                self.database.flush()
                changed |= self._step("rewrite")
            if not changed:
                return
            tensors.refresh()
            self.report.growth.append(self.database.size())
            iterations += 1

    def _apply(self, rules: Sequence[TensorRule], seen: set[Node], room: int) -> bool:
        """One iteration of the tensor rules, over the nodes that are new or have something new within reach."""
        tensors = self.tensors
        fresh = {form for forms in tensors.classes.values() for form in forms if form not in seen}
        seen |= fresh
        near = {0: fresh, -1: {user for form in fresh for arg in form.args for user, _ in tensors.users(arg)} | fresh}
        for depth in range(1, max((abs(rule.depth) for rule in rules), default=0) + 1):
            near[depth] = near[depth - 1] | {user for form in near[depth - 1] for user, _ in tensors.users(form)}
            near[-depth] = near[-1] | near[depth]
        by_op = collections.defaultdict(list)
        for rule in rules:
            for op in rule.ops.union(SCALAR_OPS) if "pointwise" in rule.ops else rule.ops:
                by_op[op].append(rule)
        changed, start_size = False, len(tensors.named)
        for name, forms in tensors.classes.items():
            for form in forms:
                for rule in by_op.get(form.attr if form.op == "pointwise" else form.op, ()):
                    if form not in near[rule.depth]:
                        continue
                    start, size = time.perf_counter(), len(tensors.named)
                    if start >= self.deadline or (size - start_size >= room and not rule.terminates):
                        changed = True  # so that the caller sees the limit
                        continue
                    activity = self.report.rules[rule.name]
                    for replacement in rule.rewrite(form, tensors):
                        if replacement.type != form.type:
                            raise UnsoundRuleError(f"the rule {rule.name} turns {form.type} into {replacement.type}")
                        made = tensors.add(replacement, form)
                        activity.matches += 1
                        self.applied[rule.name].append((form, replacement))
                        if made != name:
                            self.database.add("union", name, made)
                            if rule.terminates:
                                tensors.foresee(name, made)
                            changed = True
                    activity.new_nodes += len(tensors.named) - size
                    activity.seconds += time.perf_counter() - start
        return changed

    def _step(self, ruleset: str) -> bool:
        """One egglog iteration. egglog does not say which rule made a node, so growth is shared out by matches."""
        before = {name: activity.matches for name, activity in self.report.rules.items()}
        size = self.database.size()
        changed = self.database.step(ruleset)
        grown = max(self.database.size() - size, 0)
        matches = {name: activity.matches - before[name] for name, activity in self.report.rules.items()}
        if total := sum(matches.values()):
            for name, count in matches.items():
                self.report.rules[name].new_nodes += round(grown * count / total)
        return changed

    def _lower(self, loads: Loads) -> None:
        self.database.flush()
        own_rules = any(not rule.on_elements for rule in self.egglog_rules) and self.report.stop_reason == "saturated"
        iterations = 0
        while self.egglog_rules and self._may_go_on(iterations):
            changed = self._step("lower")
            if own_rules:
                changed |= self._step("rewrite")
            loads.answer_new()
            changed |= self.database.flush()
            self.report.growth.append(self.database.size())
            if not changed:
                return
            iterations += 1

    def _mark_replaced(self, graph: Graph) -> None:
        for rule in self.tensor_rules:
            if rule.lowers:
                rewrites = graph.rewrites.get(rule.name, ())
                graph.replaced.update(r.matched for r in rewrites if r.matched is not None and r.matched != r.made)
        removed = {rule.removes for rule in self.egglog_rules}
        if "view" in removed:
            graph.replaced.update(graph.loads_of_copies())
        has_kernel = {node.eclass for node in graph.nodes if node.op == "kernel"}
        graph.replaced.update(
            k for k, node in enumerate(graph.nodes) if node.op in removed - {"view"} and node.eclass in has_kernel
        )
