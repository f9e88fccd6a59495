"""`why_not`: why the chosen program does not use a rule, with the evidence."""

import dataclasses
import functools
import itertools
import math
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.compiled import Compiled, compile_program
from eqsat.egraph.rules import EgglogRule, Rule, TensorRule
from eqsat.errors import EqsatError, ProgramError
from eqsat.explain.derivation import Lookups, needed_rules, regions_of, saturated_with, with_region
from eqsat.explain.summary import early_stop
from eqsat.ir.nodes import Node, Program
from eqsat.limits import Limits
from eqsat.options import Options
from eqsat.pipeline import Choice, Saturated
from eqsat_codegen import numpy_source
from eqsat_rules import SETS, resolve
from eqsat_rules.authoring.graph_terms import GraphTerms
from eqsat_rules.authoring.matching import Site
from eqsat_rules.authoring.pattern_rule import Miss, PatternRule

_USES_TRIED, _NODES_TRIED = 8, 6000


Binder = Callable[[tuple[Any, ...], dict[str, Any]], Any]  # from a call's arguments to the program's arrays


class Alternative:
    """A program that was not chosen. Call it as you call the optimized function; it returns its arrays flat."""

    def __init__(self, program: Program, options: Options, bind: Binder) -> None:
        self.program, self._options, self._bind = program, dataclasses.replace(options, rules=()), bind

    @functools.cached_property
    def _compiled(self) -> Compiled:
        return compile_program(self.program, self._options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (given := self._bind(args, kwargs)) is None:
            raise ProgramError("this program takes only arguments like those that the function was compiled for")
        results = self._compiled.run(*map(np.asarray, given[: len(self.program.params)]))
        return results[0] if len(results) == 1 else results

    def __repr__(self) -> str:
        return numpy_source.emit(self.program, lines=True, abridged=True)


@dataclass(frozen=True, repr=False)
class WhyNot:
    rule: str
    reason: str  # "used", "no match", "guard failed", "needs fast_math", "budget", "costlier" or "not listed"
    evidence: str
    chosen_cost: float
    cost: float | None = None  # of `program`
    program: Alternative | None = None  # the best that was found with the rule

    def __repr__(self) -> str:
        shown = "" if self.program is None else f"\n\n{textwrap.indent(repr(self.program).rstrip(), '    ')}"
        return f"{self.rule}: {self.reason}: {self.evidence}{shown}"


def why_not(compiled: Compiled, rule: Any, bind: Binder = lambda args, _: args) -> WhyNot:
    listed = resolve(compiled.options.rules)
    if isinstance(rule, str) and rule in SETS:
        raise ProgramError(f"{rule!r} is a set; ask about one of {', '.join(each.name for each in SETS[rule])}")
    if isinstance(rule, str):
        subject = next((each for each in listed if each.name == rule), None) or resolve([rule])[0]
    elif isinstance(rule, TensorRule | EgglogRule):
        subject = rule
    else:  # egglog's own rules get their names from their places in the list
        given = compiled.options.rules
        place = next((k for k, item in enumerate(given) if item is rule), len(given))
        subject = resolve([*given[:place], rule])[-1]
        subject = next((each for each in listed if each.name == subject.name), subject)
    inquiry = _Inquiry(compiled.source, compiled.options, listed, subject, compiled.chosen, compiled.report.cost, bind)
    return inquiry.answer() if subject in listed else inquiry.if_it_were_listed()


@dataclass(frozen=True)
class _Inquiry:
    source: Program
    options: Options
    listed: tuple[Rule, ...]
    subject: Rule
    chosen: Program
    chosen_cost: float
    bind: Binder

    def says(self, reason: str, evidence: str, best: Choice | None = None) -> WhyNot:
        found = (best.report.cost, Alternative(best.program, self.options, self.bind)) if best else (None, None)
        return WhyNot(self.subject.name, reason, evidence, self.chosen_cost, *found)

    @functools.cached_property
    def saturated(self) -> Saturated:
        return saturated_with(self.source, self.options, self.listed)

    def under(self, options: Options, listed: tuple[Rule, ...]) -> tuple[WhyNot, Choice]:
        """The answer for a compilation with other options."""
        choice = saturated_with(self.source, options, listed).extract()
        inquiry = _Inquiry(self.source, options, listed, self.subject, choice.program, choice.report.cost, self.bind)
        return inquiry.answer(), choice

    def hypothetically(self, reason: str, change: str, options: Options, listed: tuple[Rule, ...]) -> WhyNot:
        answer, choice = self.under(options, listed)
        if answer.reason in ("no match", "guard failed"):
            return self.says(answer.reason, answer.evidence)
        if answer.reason == "used":
            costs = f"for a cost of {choice.report.cost:.4g} against {self.chosen_cost:.4g}"
            return self.says(reason, f"{change}, it is used, {costs}", choice)
        return self.says(reason, f"{change}, the answer is {answer.reason!r}: {answer.evidence}")

    def if_it_were_listed(self) -> WhyNot:
        listed = resolve([*self.listed, self.subject])
        return self.hypothetically("not listed", "it is not in `rules`; if added", self.options, listed)

    def answer(self) -> WhyNot:
        if self.subject.fast_math and not self.options.fast_math:
            options = dataclasses.replace(self.options, fast_math=True)
            return self.hypothetically("needs fast_math", "with fast_math=True", options, self.listed)
        report = self.saturated.report
        matches = report.fired.get(self.subject.name, 0)
        if matches and self.is_used():
            return self.says("used", f"the chosen program owes to it; it matched {matches} time{'s' * (matches > 1)}")
        stop, roomy = early_stop(report), _at_least_default(self.options.limits)
        if stop and roomy != self.options.limits:
            options = dataclasses.replace(self.options, limits=roomy)
            answer = self.hypothetically("budget", f"{stop}. With the default limits", options, self.listed)
            if answer.program is not None or not matches:
                return answer
        return self.costlier() if matches else self.unmatched(stop)

    def is_used(self) -> bool:
        others = [rule for rule in self.listed if rule is not self.subject and rule.name in self.saturated.report.fired]
        return self.subject in needed_rules(
            self.source, self.options, [*others, self.subject], self.chosen, self.subject
        )

    def unmatched(self, stop: str) -> WhyNot:
        rule, note = self.subject, f" (but {stop})" * bool(stop)
        if not isinstance(rule, TensorRule):
            return self.says("no match", f"egglog found no match for {rule.identity}{note}")
        misses: list[tuple[Miss, Node]] = []
        for _, terms in self.graphs():
            for form in (form for tensor in terms.tensors.values() for form in terms.forms(tensor)):
                if form.op not in rule.ops and not (form.op == "pointwise" and form.attr in rule.ops):
                    continue
                if stop and next(iter(rule.rewrite(form, terms)), None) is not None:
                    return self.says("budget", f"it matches {_place(form)}, but {stop}")
                if isinstance(rule, PatternRule):
                    misses += [(miss, form) for way in rule.directions if (miss := way.miss(Site(form, terms)))]
                else:
                    misses.append((Miss(0, "the rule gives nothing"), form))
        if not misses:
            keys = [way.outline.root for way in rule.directions] if isinstance(rule, PatternRule) else sorted(rule.ops)
            return self.says("no match", f"the program has no `{'` or `'.join(keys)}`{note}")
        miss, form = max(misses, key=lambda pair: pair[0].score)
        if math.isinf(miss.score):
            return self.says("guard failed", f"the pattern matches {_place(form)}, but {miss.words}")
        return self.says("no match", f"the nearest miss is {_place(form)}: {miss.words}{note}")

    def costlier(self) -> WhyNot:
        others = [rule for rule in self.listed if rule is not self.subject]
        without = Lookups(saturated_with(self.source, self.options, others).graph)
        uses = self.rewritten(others, without) if isinstance(self.subject, TensorRule) else self.forced(without)
        best = min(uses, key=lambda choice: choice.report.cost, default=None)
        if best is None:
            return self.says("costlier", "it matched, but no program that needs it beats the chosen one")
        costs = f"costs {best.report.cost:.4g}, and the chosen one {self.chosen_cost:.4g}"
        return self.says("costlier", f"the best program found that uses it {costs}", best)

    def rewritten(self, others: list[Rule], without: Lookups) -> Iterator[Choice]:
        """Make one use of the rule in the input, and optimize that with as many rules as do not undo it."""
        passes = [rule for rule in others if getattr(rule, "on_elements", False) or getattr(rule, "lowers", False)]
        for program in itertools.islice(self.single_uses(), self.tries):
            choice = saturated_with(program, self.options, self.listed).extract()
            yield saturated_with(program, self.options, passes).extract() if without.has(choice.program) else choice

    def single_uses(self) -> Iterator[Program]:
        for region, terms in self.graphs():
            for number in dict.fromkeys(use.made for use in terms.graph.rewrites.get(self.subject.name, ())):
                if number is not None and (program := terms.program_with(number)) is not None:
                    yield with_region(self.source, region, program)

    def graphs(self) -> Iterator[tuple[Program, GraphTerms]]:
        for region in regions_of(self.source):
            saturated = self.saturated if region is self.source else saturated_with(region, self.options, self.listed)
            yield region, GraphTerms(saturated.graph)

    @property
    def tries(self) -> int:
        """How many uses of the rule to price. Each takes a compilation."""
        return min(max(_NODES_TRIED // (len(self.saturated.graph.nodes) + 1), 1), _USES_TRIED)

    def forced(self, without: Lookups) -> Iterator[Choice]:
        """Extract with one class held to the nodes that only this rule brings."""
        graph = self.saturated.graph
        is_old = list(map(bool, without.counterparts(graph)))
        old = {node.eclass for node, known in zip(graph.nodes, is_old) if known}
        joins = dict.fromkeys(
            node.eclass for node, known in zip(graph.nodes, is_old) if not known and node.eclass in old
        )
        for eclass in list(joins)[: self.tries]:
            forbidden = [k for k, node in enumerate(graph.nodes) if node.eclass == eclass and is_old[k]]
            try:
                choice = self.saturated.extract(forbidden=forbidden)
            except EqsatError:  # the class's new nodes all lead back to itself
                continue
            if not without.has(choice.program):
                yield choice


def _at_least_default(limits: Limits) -> Limits:
    return Limits(*map(max, dataclasses.astuple(limits), dataclasses.astuple(Limits())))


def _place(node: Node) -> str:
    return f"`{numpy_source.outline(node)}`" + (f" at {node.origin}" if node.origin else "")
