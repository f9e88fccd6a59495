"""Assertions for the tests of rules. They need no test framework, and read well under pytest."""

import dataclasses
from typing import Any

from eqsat.api import optimize
from eqsat.explain.derivation import Lookups
from eqsat.ir.nodes import Program
from eqsat.pipeline import saturate
from eqsat_codegen import numpy_source
from eqsat_rules.authoring.verifier import verify

__all__ = ["assert_not_rewrites", "assert_rewrites", "assert_sound"]
__tracebackhide__ = True


def assert_sound(rule: Any) -> None:
    """Fail, with the counterexample, unless `eqsat.verify` passes the rule."""
    verdict = verify(rule)
    if not verdict.ok:
        raise AssertionError(str(verdict))


def assert_rewrites(start: Any, goal: Any, *examples: Any, **options: Any) -> None:
    """Fail unless the rules lead from one program to another, whatever either costs.

    Both are what `optimize` takes, as are the example arguments and the options.
    """
    is_reached, account = _attempt(start, goal, examples, options)
    if not is_reached:
        raise AssertionError(f"the rules do not reach the goal\n\n{account}")


def assert_not_rewrites(start: Any, goal: Any, *examples: Any, **options: Any) -> None:
    """Fail if the rules lead from one program to another."""
    is_reached, account = _attempt(start, goal, examples, options)
    if is_reached:
        raise AssertionError(f"the rules reach the goal, which they must not\n\n{account}")


def _attempt(start: Any, goal: Any, examples: tuple[Any, ...], options: dict[str, Any]) -> tuple[bool, str]:
    first, second = (_traced(target, examples) for target in (start, goal))
    saturated = saturate(first, optimize(start, **options).options)
    # A check that the goal would repeat is no part of what it computes.
    graph = dataclasses.replace(saturated.graph, roots=saturated.graph.roots[len(first.effects) :])
    shown = [numpy_source.emit(program, abridged=True) for program in (first, second)]
    account = f"start:\n{shown[0]}\ngoal:\n{shown[1]}\nfired: {saturated.report.fired}, {saturated.report.stop_reason}"
    return Lookups(graph).has(dataclasses.replace(second, effects=())), account


def _traced(target: Any, examples: tuple[Any, ...]) -> Program:
    return optimize(target, *examples, rules=(), strict=True).current().source
