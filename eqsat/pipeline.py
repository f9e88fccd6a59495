"""Saturate a program and extract the cheapest equal one."""

import copy
import dataclasses
import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from eqsat.collector import paused_collector
from eqsat.egraph import saturation
from eqsat.egraph.forks import where_egglog_works
from eqsat.egraph.graph import Graph
from eqsat.errors import LimitError, ProgramError
from eqsat.ir.access import is_alias
from eqsat.ir.lowering import lowered
from eqsat.ir.nodes import CONTROL_OPS, Nested, Node, Program
from eqsat.options import Options
from eqsat.report import Report, RuleActivity
from eqsat_codegen.machine import current_machine
from eqsat_extract.choices import require_roots
from eqsat_extract.extractors import resolve_extractor
from eqsat_extract.pricing import Pricing
from eqsat_extract.problem import Extraction, Selection
from eqsat_extract.tree import cheapest_trees
from eqsat_extract.validate import validate
from eqsat_rules import resolve
from eqsat_rules.authoring.verifier import require_sound


@dataclass(frozen=True)
class Choice:
    program: Program
    report: Report
    extraction: Extraction | None = None


@dataclass(frozen=True)
class Saturated:
    """An e-graph, to extract from any number of times. The regions of its ops are optimized already."""

    graph: Graph
    report: Report
    options: Options

    def pricing(self, cost: Any = None) -> Pricing:
        return Pricing(self.graph, self.options.cost if cost is None else cost, current_machine())

    def extract(self, cost: Any = None, extractor: Any = None, forbidden: Collection[int] = ()) -> Choice:
        """The defaults are those of the options. To force a class to use some of its nodes, forbid the others."""
        start = time.perf_counter()
        pricing = self.pricing(cost)
        problem = pricing.problem(forbidden)
        chosen = resolve_extractor(self.options.extractor if extractor is None else extractor)
        try:
            extraction = chosen.extract(problem, self.options.limits.seconds)
            validate(problem, extraction.selection, self._class_name)
        except ProgramError:  # the costs, not the extractor, are at fault if they allow no program at all
            require_roots(problem, cheapest_trees(problem).choices, self._class_name)
            raise
        selection = problem.live(extraction.selection)
        for eclass, kernel in selection.items():
            if pricing.kernel_cost(kernel) == math.inf:
                raise ProgramError(f"the extractor found no kernel of finite cost for class {self._class_name(eclass)}")
        choice = self.choice(selection, pricing)
        choice.report.seconds["extract"] = choice.report.seconds.get("extract", 0) + time.perf_counter() - start
        return dataclasses.replace(choice, extraction=extraction)

    def choice(self, selection: Selection, pricing: Pricing) -> Choice:
        """The program for a valid selection that has only the classes that it needs."""
        report = copy.deepcopy(self.report)
        report.cost += sum(map(pricing.kernel_cost, selection.values()))
        report.input_cost += pricing.input_cost()
        ops = (each.operation.op for kernel in selection.values() for each in pricing.kernels(kernel))
        report.kernels += sum(op not in CONTROL_OPS for op in ops)
        return Choice(self.graph.build(selection), report)

    def _class_name(self, eclass: int) -> str:
        type_, _, origin = self.graph.classes[eclass]
        return f"{eclass} ({type_}{f' from {origin}' if origin else ''})"


def saturate(program: Program, options: Options) -> Saturated:
    if len(program.nodes) > options.limits.ops:
        raise LimitError(f"the program has {len(program.nodes)} ops, and the limit is {options.limits.ops}")
    rules = [rule for rule in resolve(options.rules) if options.fast_math or not rule.fast_math]
    inner: dict[Program, Choice] = {}

    def with_regions_optimized(node: Node) -> Node:
        if node.op not in CONTROL_OPS or not node.attr.regions:
            return node
        inner.update({region: choose(region, options) for region in node.attr.regions if region not in inner})
        regions = tuple(inner[region].program for region in node.attr.regions)
        return Node(node.op, node.args, node.attr._replace(regions=regions), node.type, node.origin)

    if any(isinstance(node.attr, Nested) and node.attr.regions for node in program.nodes):
        program = program.transformed(with_regions_optimized)
    start = time.perf_counter()
    graph, report = saturation.saturate(program, rules, options.limits)
    require_sound([rule for rule in rules if rule.name in report.fired], program)
    report.seconds["saturate"] = time.perf_counter() - start
    for choice in inner.values():
        _add_to(report, choice.report)
    return Saturated(graph, report, options)


def _add_to(report: Report, region: Report) -> None:
    report.kernels += region.kernels
    report.cost += region.cost
    report.input_cost += region.input_cost
    if region.stop_reason != "saturated":
        report.stop_reason, report.fastest_growing = region.stop_reason, region.fastest_growing
    for stage, seconds in region.seconds.items():
        report.seconds[stage] = report.seconds.get(stage, 0) + seconds
    for name, activity in region.rules.items():
        totals = zip(dataclasses.astuple(report.rules[name]), dataclasses.astuple(activity))
        report.rules[name] = RuleActivity(*map(sum, totals))


def choose(program: Program, options: Options) -> Choice:
    return where_egglog_works(_choose_here, program, options)


def _choose_here(program: Program, options: Options) -> Choice:
    with paused_collector():
        return saturate(program, options).extract()


def lower_for_native(program: Program) -> Program:
    """Turn whatever the rules left as tensor ops into generics, with no fusion, in the regions that run too."""

    def lower(node: Node) -> Node:
        if node.op in ("loop", "case"):
            regions = tuple(map(lower_for_native, node.attr.regions))
            return Node(node.op, node.args, node.attr._replace(regions=regions), node.type, node.origin)
        return node if is_alias(node) else lowered(node)

    return program.transformed(lower)
