"""`eqsat run`: an MLIR function on arrays from NumPy's files."""

import argparse
import io
import zipfile
import zlib
from tokenize import TokenError

import numpy as np

from eqsat.cli.files import open_output, read_bytes, shown_name
from eqsat.cli.options import add_options, parse_options
from eqsat.compiled import compile_program
from eqsat.errors import ProgramError
from eqsat.frontends.mlir import read_module
from eqsat.frontends.mlir.reader import located
from eqsat.ir.mlir_notes import parse_type
from eqsat.ir.types import BF16, TensorType

_MAGICS = (np.lib.format.MAGIC_PREFIX, b"PK")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="MLIR text or bytecode; - is standard input")
    parser.add_argument(
        "--inputs",
        nargs="*",
        action="extend",
        default=[],
        metavar="ARRAY",
        help="the arguments in order, as .npy files, or as .npz files that hold several",
    )
    parser.add_argument("--function", metavar="NAME", help="default: main, or the only public function")
    parser.add_argument("-o", "--output", metavar="OUT.npz", help="save the results as arr_0, arr_1, ... and not print")
    add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    options = parse_options(arguments)
    module = read_module(read_bytes(arguments.file), shown_name(arguments.file), options.limits)
    name = arguments.function.removeprefix("@") if arguments.function else module.entry
    arrays = [array for file in arguments.inputs for array in _load(file)]
    types = module.signature(name).parameter_types
    arrays[: len(types)] = map(_as_argument, arrays, types)
    try:
        program = module.program(name, arrays)
    except ProgramError as error:
        raise located(error, module.function_origin(name), "wrong inputs") from None
    results = compile_program(program, options).run(*arrays)
    if arguments.output is None:
        for number, result in enumerate(results):
            print(f"result {number}: {TensorType(result.dtype, result.shape)}\n{result}")
    else:
        with open_output(arguments.output) as stream:
            np.savez(stream, *results)
    return 0


def _load(name: str) -> list[np.ndarray]:
    data = read_bytes(name)
    if not data.startswith(_MAGICS):
        raise ProgramError(f"{shown_name(name)}: not a .npy or .npz file")
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return [loaded] if isinstance(loaded, np.ndarray) else [np.asarray(array) for array in loaded.values()]
    except (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise ProgramError(f"{shown_name(name)}: cannot read an array: {error}") from None


def _as_argument(array: np.ndarray, type_text: str) -> np.ndarray:
    """Dense and in the machine's byte order. NumPy's format has no bfloat16, and stores it as pairs of bytes."""
    type_ = parse_type(type_text)
    if array.dtype == "V2" and type_ is not None and type_.dtype == BF16:
        array = array.view(BF16)
    return np.asarray(array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), order="C")
