"""`eqsat explain`: show a program before and after, and the rules between."""

import argparse
import inspect
import re
from pathlib import Path
from typing import Any

import numpy as np

from eqsat.api import optimize
from eqsat.cli.files import check_output, read_bytes, write_output
from eqsat.cli.options import add_options, is_python_file, parse_options, rule_files
from eqsat.errors import ProgramError, unknown_name
from eqsat.explain.pictures import picture_form
from eqsat.ir.types import NATIVE_DTYPES
from eqsat_rules.authoring.rule_files import defined_in, run_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="an MLIR file, - for standard input, or FILE.py:FUNCTION")
    parser.add_argument(
        "--arg", action="append", default=[], metavar="TYPE", help="the next argument's type, such as float32[64,3]"
    )
    parser.add_argument("--why-not", action="append", default=[], metavar="RULE", help="say why a rule is not used")
    parser.add_argument("--picture", metavar="OUT", help="also draw the programs and the e-graph, as .html or .svg")
    add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.picture is not None:
        check_output(arguments.picture, [arguments.file, *rule_files(arguments)])
        picture_form(arguments.picture)
    examples = list(map(_example, arguments.arg))
    options = parse_options(arguments)
    keywords = {name: getattr(options, name) for name in ("rules", "cost", "extractor", "fast_math", "limits")}
    target = _target(arguments.file)
    if callable(target):
        _check_count(arguments.file, target, examples)
    optimized = optimize(target, **keywords, strict=True)
    if examples or callable(target):
        optimized.specialise(*examples)
    answers = list(map(optimized.why_not, arguments.why_not)) or [optimized.explain()]
    if arguments.picture:
        write_output(arguments.picture, optimized.picture().text_for(arguments.picture))
    print(*answers, sep="\n\n")
    return 0


def _check_count(name: str, function: Any, examples: list[np.ndarray]) -> None:
    try:
        inspect.signature(function).bind(*examples)
    except ValueError:  # some built-in functions state no signature
        pass
    except TypeError as error:
        raise ProgramError(f"{name}: {error}; give one --arg for each argument, such as --arg float32[64,3]") from None


def _target(name: str) -> Any:
    file, _, function = name.rpartition(":")
    if is_python_file(name):
        raise ProgramError(f"name the function, as in {name}:FUNCTION")
    if not is_python_file(file):
        return read_bytes(name) if name == "-" else Path(name)
    functions = {key: value for key, value in run_file(file).items() if callable(value)}
    return defined_in(file, functions, function, "function")


def _example(text: str) -> np.ndarray:
    """An array of that type. Tracing does not read its elements."""
    found, dtypes = re.fullmatch(r"(\w+)\[((?:\d+,)*\d*)\]", text.replace(" ", "")), {d.name: d for d in NATIVE_DTYPES}
    if found is None:
        raise ProgramError(f"--arg takes a type such as float32[64,3], not {text!r}")
    if found[1] not in dtypes:
        raise unknown_name("dtype", found[1], dtypes)
    try:
        return np.zeros([int(extent) for extent in found[2].split(",") if extent], dtypes[found[1]])
    except (ValueError, MemoryError) as error:
        raise ProgramError(f"--arg {text}: {error}") from None
