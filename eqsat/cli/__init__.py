"""The `eqsat` command. Each subcommand is a module here, with `add_arguments(parser)` and `run(arguments) -> int`."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from eqsat.cli.files import report_error
from eqsat.errors import EqsatError

COMMANDS = {
    "opt": "optimize an MLIR module and print it",
    "run": "optimize an MLIR function and run it on arrays",
    "explain": "show a program before and after, and the rules between",
    "rules": "list the rewrite rules",
    "verify": "check rewrite rules for counterexamples",
    "extract": "extract the cheapest term from an e-graph in JSON",
    "calibrate": "fit the cost model to this machine",
    "sweep": "compare cost models and extractors on programs",
}


def command() -> int:
    """The whole process."""
    status = main()
    gc.freeze()  # or Python would spend seconds on a large program's objects before it exits
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand. An EqsatError or an OSError from it becomes one line on standard error, and status 1."""
    try:
        arguments = _parse(sys.argv[1:] if argv is None else list(argv))
        status: int = arguments.run_command(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except EqsatError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError:
        message = "out of memory"
    report_error(message)
    return 1


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="eqsat", description="An equality-saturation optimizer for tensor programs.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[:1] == [name]:  # the others' imports would only slow the start
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run)
    return parser.parse_args(words)
