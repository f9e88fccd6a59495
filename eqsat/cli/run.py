"""`eqsat run`: an MLIR function on arrays from NumPy's files."""

import argparse
import io
import re

import numpy as np

from eqsat.cli.files import check_output, open_output, read_bytes, shown_name
from eqsat.cli.options import add_options, parse_options, rule_files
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
    check_output(arguments.output, [arguments.file, *arguments.inputs, *rule_files(arguments)])
    if (arguments.output or "").lower().endswith(".npy"):
        raise ProgramError(f"{arguments.output}: the results are saved as an archive, so name it .npz")
    options = parse_options(arguments)
    module = read_module(read_bytes(arguments.file), shown_name(arguments.file), options.limits)
    name = arguments.function.removeprefix("@") if arguments.function else module.entry
    inputs = [pair for file in arguments.inputs for pair in _load(file).items()]
    arrays = [array for _, array in inputs]
    types = module.signature(name).parameter_types
    arrays[: len(types)] = map(_as_argument, arrays, types)
    try:
        program = module.program(name, arrays)
    except ProgramError as error:
        culprit = re.match(r"argument (\d+) ", str(error))
        what = f"wrong input {inputs[int(culprit[1])][0]}" if culprit else "wrong inputs"
        raise located(error, module.function_origin(name), what) from None
    results = compile_program(program, options).run(*arrays)
    if arguments.output is None:
        for number, result in enumerate(results):
            print(f"result {number}: {TensorType(result.dtype, result.shape)}\n{result}")
    else:
        with open_output(arguments.output) as stream:
            np.savez(stream, *results)
    return 0


def _load(name: str) -> dict[str, np.ndarray]:
    """A file's arrays in order, each by what an error calls it."""
    data, shown = read_bytes(name), shown_name(name)
    if not data.startswith(_MAGICS):
        raise ProgramError(f"{shown}: not a .npy or .npz file")
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {shown: loaded}
        # A tool that packs an archive again need not keep its order.
        numbered = [f"arr_{number}" for number in range(len(loaded))]
        arrays = {f"{shown}[{key!r}]": loaded[key] for key in (numbered if set(numbered) == set(loaded) else loaded)}
    except Exception as error:  # NumPy, zipfile and each decompressor have their own kinds for a damaged file
        raise ProgramError(f"{shown}: cannot read an array: {error}") from None
    for place, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise ProgramError(f"{place}: not an array")
    return arrays


def _as_argument(array: np.ndarray, type_text: str) -> np.ndarray:
    """Dense and in the machine's byte order. NumPy's format has no bfloat16, and stores it as pairs of bytes."""
    type_ = parse_type(type_text)
    if array.dtype == "V2" and type_ is not None and type_.dtype == BF16:
        array = array.view(BF16)
    return np.asarray(array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), order="C")
