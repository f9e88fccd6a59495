"""`explain`: the program before and after, and the rules between."""

import textwrap

from eqsat.compiled import Compiled
from eqsat.explain.derivation import needed_rules, regions_of
from eqsat.pipeline import lower_for_native
from eqsat.report import Report
from eqsat_codegen import numpy_source
from eqsat_rules import resolve


class Explanation(str):
    """The text, with its parts as attributes."""

    before: str
    after: str
    rules: list[str]
    opaque_calls: list[str]

    def __repr__(self) -> str:
        return str(self)


def explain(compiled: Compiled) -> Explanation:
    report = compiled.report
    fired = [rule for rule in resolve(compiled.options.rules) if rule.name in report.fired]
    owed = needed_rules(compiled.source, compiled.options, fired, compiled.chosen)
    programs = compiled.source, lower_for_native(compiled.chosen)  # an op that no rule touched is a kernel too
    before, after = (numpy_source.emit(program, lines=True, abridged=True) for program in programs)
    calls = [
        f"{node.origin}: " * bool(node.origin) + node.attr.detail.name
        for program in regions_of(compiled.chosen)
        for node in program.nodes
        if node.op == "call" and node.attr.results
    ]
    width = max((len(rule.name) for rule in owed), default=0)
    sections = {
        f"Before (cost {report.input_cost:.4g})": before,
        f"After (cost {report.cost:.4g})": after,
        "Rules that the result owes to": "\n".join(f"{rule.name:{width}}  {rule.identity}" for rule in owed) or "none",
        "Opaque calls, which run as they are and which nothing fuses across": "\n".join(calls),
        "Saturation stopped early": early_stop(report),
    }
    parts = [f"{title}:\n{textwrap.indent(body.rstrip(), '    ')}" for title, body in sections.items() if body]
    text = Explanation("\n\n".join(parts))
    text.before, text.after, text.rules, text.opaque_calls = before, after, [rule.name for rule in owed], calls
    return text


def early_stop(report: Report) -> str:
    """The limit that was reached and the rule that grew the graph most, or nothing if the graph was saturated."""
    if report.stop_reason == "saturated":
        return ""
    name = report.fastest_growing
    culprit = f"; {name} made the most nodes ({report.rules[name].new_nodes})" if name else ""
    return f"the {report.stop_reason} was reached{culprit}"
