"""`eqsat.verify`, for every kind of rule."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from eqsat.egraph.rules import Rule
from eqsat.errors import ProgramError
from eqsat.ir.nodes import Program
from eqsat.limits import Limits
from eqsat_rules import SETS, resolve
from eqsat_rules.authoring.comparison import Standard
from eqsat_rules.authoring.pattern_rule import PatternRule, rule
from eqsat_rules.authoring.verdicts import Verdict

_PROGRAMS, _ENOUGH_FIRINGS = 400, 25
_LIMITS = Limits(nodes=600)


def verify(given: Any, /, *, seed: int = 0) -> Verdict:
    """Search for a counterexample to a rule, to the name of a built-in one, or to a function that `rule` would take.

    A rule with a pattern is tried over shapes, dtypes and values. Any other is run on random programs.
    """
    rules = resolve([rule(given) if inspect.isfunction(given) else given])
    if isinstance(given, str) and given in SETS:
        raise ProgramError(f"{given!r} is a set of rules; verify each of eqsat_rules.SETS[{given!r}]")
    if isinstance(rules[0], PatternRule):
        return rules[0].verify(seed)
    from eqsat_rules.authoring.random_programs import random_program

    return verify_on(rules[0], (random_program(seed * _PROGRAMS + k) for k in range(_PROGRAMS)), seed)


def verify_on(subject: Rule, programs: Iterable[Program], seed: int = 0, enough: int = _ENOUGH_FIRINGS) -> Verdict:
    """Saturate programs until the rule has fired in enough of them, and check every node that results."""
    from eqsat.egraph.saturation import saturate
    from eqsat_rules.authoring.graph_check import unequal_nodes

    rules, standard = [subject, *_company(subject)], Standard(subject.fast_math)
    name = "over the reals" if subject.fast_math else "exact"
    cases = 0
    for program in programs:
        graph, report = saturate(program, rules, _LIMITS)
        if subject.name in report.fired:
            cases += 1
            if (found := unequal_nodes(graph, standard, seed + cases)) is not None:
                return Verdict(subject.name, found, cases, standard=name)
            if cases == enough:
                break
    return Verdict(subject.name, None, cases, sampled=["random programs"], standard=name)


def _company(subject: Rule) -> Sequence[Rule]:
    """A rule about elements sees none until the passes have made them."""
    if not getattr(subject, "on_elements", False):
        return ()
    return [
        other for other in resolve(["pointwise", "fold", "splat", "slice", "batch", "fuse"]) if other is not subject
    ]
