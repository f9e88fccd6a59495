"""The options that every optimizing subcommand takes."""

import argparse
from typing import Any

from eqsat.limits import Limits
from eqsat.options import Options

_LIMITS = {
    "nodes": "stop saturating at this many e-graph nodes",
    "iterations": "stop saturating after this many iterations",
    "seconds": "stop saturating after this many seconds",
    "ops": "refuse a program with more ops than this",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    defaults = Options()
    group = parser.add_argument_group("optimization")
    group.add_argument(
        "--rules",
        type=comma_separated,
        action="extend",
        metavar="A,B",
        help="sets, rules and .py files of rules; files alone add to the default; an empty string for none",
    )
    group.add_argument("--cost", default=defaults.cost, metavar="NAME", help="the cost model (default: %(default)s)")
    group.add_argument(
        "--extractor", default=defaults.extractor, metavar="NAME", help="the extractor (default: %(default)s)"
    )
    group.add_argument("--fast-math", action="store_true", help="allow identities that hold only for real numbers")
    for name, summary in _LIMITS.items():
        default = getattr(defaults.limits, name)
        group.add_argument(
            f"--max-{name}", type=type(default), default=default, metavar="N", help=f"{summary} (default: {default})"
        )


def parse_options(arguments: argparse.Namespace) -> Options:
    return Options(
        rules=load_rules(_with_default(arguments.rules)),
        cost=arguments.cost,
        extractor=arguments.extractor,
        fast_math=arguments.fast_math,
        limits=Limits(**{name: getattr(arguments, f"max_{name}") for name in _LIMITS}),
    )


def is_python_file(name: str) -> bool:
    return name.lower().endswith(".py")


def rule_files(arguments: argparse.Namespace) -> list[str]:
    return list(filter(is_python_file, arguments.rules or ()))


def _with_default(names: list[str] | None) -> list[str]:
    if names is None or (names and all(map(is_python_file, names))):
        return [*Options().rules, *(names or ())]
    return names


def load_rules(names: list[str]) -> tuple[Any, ...]:
    """The names, with the rules of each Python file in its place."""
    if not any(map(is_python_file, names)):
        return tuple(names)
    from eqsat_rules.authoring.rule_files import rules_in

    return tuple(item for name in dict.fromkeys(names) for item in (rules_in(name) if is_python_file(name) else [name]))


def comma_separated(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
