"""The options that every optimizing subcommand takes."""

import argparse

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
        help="rule sets and rules; an empty string for none (default: default)",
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
        rules=Options().rules if arguments.rules is None else tuple(arguments.rules),
        cost=arguments.cost,
        extractor=arguments.extractor,
        fast_math=arguments.fast_math,
        limits=Limits(**{name: getattr(arguments, f"max_{name}") for name in _LIMITS}),
    )


def comma_separated(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
