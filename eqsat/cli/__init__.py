"""The `eqsat` command. Each subcommand is a module here, with `add_arguments(parser)` and `run(arguments) -> int`."""

import argparse
import difflib
import gc
import importlib
import io
import os
import re
import sys
from collections.abc import Iterable, Sequence

from eqsat.cli.files import report_error
from eqsat.errors import EqsatError, unknown_name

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
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a program's names need not fit the locale's encoding
    status = main()
    gc.freeze()  # or Python would spend seconds on a large program's objects before it exits
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand. A fault in its input or the user's code is one line on standard error, and status 1."""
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
    except Exception as error:
        from eqsat_rules.authoring.rule_files import place_in_file

        if (place := place_in_file(error)) is None:
            raise  # a fault of eqsat's own, for which the traceback is the report
        message = f"{place}: {type(error).__name__}: {error}"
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
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        parser.error(str(unknown_name("command", words[0], COMMANDS)))
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        command = commands.choices[words[0]] if words[0] in COMMANDS else parser
        options = re.findall(r"--[\w-]+", command.format_help())
        command.error(f"unrecognized arguments: {' '.join(unknown)}{_nearest_option(unknown, options)}")
    return arguments


def _nearest_option(words: list[str], options: Iterable[str]) -> str:
    # Without their dashes, which would make any two options look alike.
    known = [option.lstrip("-") for option in options]
    given = [word.lstrip("-").partition("=")[0] for word in words if word.startswith("-")]
    nearest = [near for word in given for near in difflib.get_close_matches(word, known, n=1)]
    return f". Did you mean --{nearest[0]}?" if nearest else ""
