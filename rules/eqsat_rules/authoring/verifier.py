"""`eqsat.verify` for every kind of rule, and the check on first use of those that have no pattern."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from eqsat.egraph.rules import EgglogRule, Rule
from eqsat.egraph.saturation import saturate
from eqsat.errors import ProgramError, UnsoundRuleError
from eqsat.ir.nodes import Nested, Program
from eqsat.ir.types import NATIVE_DTYPES, is_static
from eqsat.limits import Limits
from eqsat_rules import SETS, is_built_in, resolve
from eqsat_rules.authoring.pattern_rule import PatternRule, rule

if TYPE_CHECKING:
    from eqsat_rules.authoring.verdicts import Verdict

_PROGRAMS, _ENOUGH_FIRINGS = 150, 20
_LIMITS = Limits(nodes=600, iterations=12)
_SMALL_OPS, _SMALL_ELEMENTS = 100, 1 << 20  # of a program that is quick to check node by node
_PASSES = ("pointwise", "fold", "splat", "slice", "batch", "fuse")

_passed: set[Hashable] = set()  # on random programs


def verify(given: Any, /, *, seed: int = 0, on: Iterable[Any] | None = None) -> Verdict:
    """Search for a counterexample to a rule, to the name of a built-in one, or to a function that `rule` would take.

    A rule with a pattern is tried over shapes, dtypes and values. Any other is run on random programs, or on the
    programs of the optimized functions in `on`.
    """
    if isinstance(given, str) and given in SETS:
        raise ProgramError(f"{given!r} is a set of rules; verify each of eqsat_rules.SETS[{given!r}]")
    (subject,) = resolve([rule(given) if inspect.isfunction(given) else given])
    if isinstance(subject, PatternRule):
        return subject.verify(seed)
    from eqsat_rules.algebra import examples
    from eqsat_rules.authoring.random_programs import random_program

    if on is None and (own := list(examples.programs(subject.name)) if is_built_in(subject) else None):
        return _verify_on(subject, own, seed, enough=len(own))
    programs = (random_program(seed * _PROGRAMS + k) for k in range(_PROGRAMS))
    return _verify_on(subject, programs if on is None else [optimized.current().source for optimized in on], seed)


def require_sound(fired: Sequence[Rule], program: Program) -> None:
    """Check the user's rules on the program that they fired in, if it is small, and otherwise on random ones.

    A pattern rule needs no such check: it verifies itself as it matches.
    """
    for subject in fired:
        if isinstance(subject, PatternRule) or is_built_in(subject):
            continue
        verdict = _verify_on(subject, [program] * _is_small(program))
        key = tuple(map(str, subject.commands())) if isinstance(subject, EgglogRule) else subject
        if not verdict.cases and key not in _passed:
            verdict = verify(subject)
            _passed.update([key] * (verdict.counterexample is None))
        if verdict.counterexample is not None:
            raise UnsoundRuleError(f"rule {subject.name} is unsound:", verdict.counterexample)


def _is_small(program: Program) -> bool:
    nodes = program.nodes
    is_plain = all(type(n.attr) is not Nested and is_static(n.shape) and n.dtype in NATIVE_DTYPES for n in nodes)
    return is_plain and len(nodes) <= _SMALL_OPS and sum(node.type.size for node in nodes) <= _SMALL_ELEMENTS


def _verify_on(subject: Rule, programs: Iterable[Program], seed: int = 0, enough: int = _ENOUGH_FIRINGS) -> Verdict:
    """Saturate programs until the rule has fired in enough of them, and check every node that results."""
    from eqsat_rules.authoring.comparison import Standard
    from eqsat_rules.authoring.graph_check import unequal_nodes
    from eqsat_rules.authoring.verdicts import Verdict

    # A rule about elements sees none until the passes have made them.
    rules = resolve([subject, *_PASSES * getattr(subject, "on_elements", False)])
    standard, cases = Standard(subject.fast_math), 0
    for program in programs:
        graph, report = saturate(program, rules, _LIMITS)
        if subject.name in report.fired:
            cases += 1
            if (found := unequal_nodes(graph, standard, seed + cases)) is not None:
                return Verdict(subject.name, found, cases, standard=str(standard))
            if cases == enough:
                break
    return Verdict(subject.name, None, cases, sampled=["programs that it fires in"], standard=str(standard))
