"""`eqsat rules`: list rules, each with its identity."""

import argparse

from eqsat.cli.options import comma_separated, load_rules
from eqsat_rules import SETS, resolve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="sets, rules or Python files (default: every set)")


def run(arguments: argparse.Namespace) -> int:
    names = comma_separated(",".join(arguments.names)) or [name for name in SETS if name != "default"]
    for name, rules in [(name, resolve(load_rules([name]))) for name in names]:
        print(name)
        width = max(len(rule.name) for rule in rules)
        for rule in rules:
            print(f"  {rule.name:{width}}  {rule.identity}{'  [fast_math]' * rule.fast_math}")
    return 0
