"""`eqsat opt`: MLIR in, MLIR out. It compiles no native code."""

import argparse
import contextlib
import re
import sys
from collections.abc import Iterator

from eqsat.cli.files import check_output, read_bytes, report_error, shown_name, write_output
from eqsat.cli.options import add_options, parse_options, rule_files
from eqsat.errors import EqsatError, LimitError, unknown_name
from eqsat.frontends.mlir import Module, read_module
from eqsat.ir.nodes import Program
from eqsat.options import Options
from eqsat.pipeline import choose
from eqsat_codegen import linalg, stablehlo
from eqsat_codegen.mlir.module import ModuleContents
from eqsat_extract.cost_models import COST_MODELS
from eqsat_extract.extractors import EXTRACTORS
from eqsat_rules import resolve

FORMS = (*linalg.FORMS, "stablehlo")
_SEPARATOR = re.compile(rb"^[ \t]*// -----[ \t\r]*$", re.MULTILINE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="MLIR text or bytecode; - is standard input (the default)")
    parser.add_argument("--emit", default="linalg", metavar="FORM", help=f"{', '.join(FORMS)} (default: %(default)s)")
    parser.add_argument(
        "-o", "--output", default="-", metavar="OUT", help="the file to write (default: standard output)"
    )
    parser.add_argument(
        "--split-input-file", action="store_true", help="treat the parts between `// -----` lines as separate modules"
    )
    add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    # A misspelt name is one error, not one for each part.
    for what, name, known in (
        ("form", arguments.emit, FORMS),
        ("cost model", arguments.cost, COST_MODELS),
        ("extractor", arguments.extractor, EXTRACTORS),
    ):
        if name not in known:
            raise unknown_name(what, name, known)
    check_output(arguments.output, rule_files(arguments))  # the module itself may be optimized in place
    with contextlib.redirect_stdout(sys.stderr):  # what a file of rules prints is not part of the module
        outputs = list(_outputs(arguments))
    failed = None in outputs
    if not failed or arguments.output == "-":
        write_output(arguments.output, "\n// -----\n".join(output or "" for output in outputs))
    return int(failed)


def _outputs(arguments: argparse.Namespace) -> Iterator[str | None]:
    """The text of each part, or None once its error is reported."""
    options = parse_options(arguments)
    resolve(options.rules)
    source = read_bytes(arguments.file)
    for part in _parts(source) if arguments.split_input_file else [source]:
        try:
            yield optimize_text(part, arguments.emit, options, shown_name(arguments.file))
        except EqsatError as error:
            report_error(error)
            yield None


def _parts(source: bytes) -> Iterator[bytes]:
    """Each starts with a blank line for every line before it, so that an error names its line in the whole file."""
    lines_before = 0
    for part in _SEPARATOR.split(source):
        yield b"\n" * lines_before + part
        lines_before += part.count(b"\n")


def optimize_text(source: str | bytes, form: str, options: Options, filename: str = "<string>") -> str:
    """A module with each of its functions optimized."""
    contents = _optimized(read_module(source, filename, options.limits), options)
    return stablehlo.emit(contents) if form == "stablehlo" else linalg.emit(contents, form)


def _optimized(module: Module, options: Options) -> ModuleContents:
    items: list[Program | ModuleContents | str] = []
    for item in module.items:
        if isinstance(item, str):
            items.append(_chosen(module, item, options))
        else:
            items.append(_optimized(item, options) if isinstance(item, Module) else item.text)
    return ModuleContents(items, module.name, module.attributes, module.resources)


def _chosen(module: Module, name: str, options: Options) -> Program:
    program = module.program(name)
    try:
        return choose(program, options).program
    except LimitError as error:
        raise LimitError(f"{module.function_origin(name)}: @{name}: {error}") from None
