"""`eqsat verify`: search for counterexamples to rules. The status is 1 unless all of them pass."""

import argparse

from eqsat.cli.options import load_rules
from eqsat_rules import resolve
from eqsat_rules.authoring.verifier import verify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="FILE.py", help="a file of rules, or a built-in rule or set")
    parser.add_argument("--seed", type=int, default=0, help="of the search (default: %(default)s)")


def run(arguments: argparse.Namespace) -> int:
    passed = []
    for rule in [rule for name in arguments.names for rule in resolve(load_rules([name]))]:
        verdict = verify(rule, seed=abs(arguments.seed))
        print(f"{verdict}\n", flush=True)
        passed.append(verdict.ok)
    print(f"{sum(passed)} of {len(passed)} passed")
    return int(not all(passed))
