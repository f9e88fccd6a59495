"""The cases in passes/*.mlir. Each has a function, the options to run on it, and what the output must hold:

    // opt: --rules pointwise      the options
    // 2 of: linalg.generic        how often some text must appear
    // iree: no                    IREE cannot call this function

The output must also keep the signature, and give the input's values when read back and in IREE.
"""

import argparse
import functools
import re
from pathlib import Path

import numpy as np
import pytest

from eqsat.cli import opt
from eqsat.cli.options import parse_options
from eqsat.frontends.mlir import read_module
from eqsat.ir.mlir_notes import parse_type
from mlir_oracles import assert_same, compile_iree, read_back

FILES = {
    path.stem: path.read_text().split("// -----\n") for path in sorted(Path(__file__).parent.glob("passes/*.mlir"))
}
CASES = {f"{name}-{re.search(r'@(.*?)[(]', case)[1]}": case for name, cases in FILES.items() for case in cases}


@functools.cache
def after(case):
    parser = argparse.ArgumentParser()
    opt.add_arguments(parser)
    arguments = parser.parse_args(re.search("// opt: (.*)", case)[1].split())
    return opt.optimize_text(case, arguments.emit, parse_options(arguments))


def arguments_for(case):
    module, rng = read_module(case), np.random.default_rng(0)
    found = []
    for type_ in map(parse_type, module.signature(module.entry).parameter_types):
        shape = [4 if extent is None else extent for extent in type_.shape]
        values = rng.integers(0, 200, shape) if shape else np.array(2)
        found.append((values / 150 if type_.dtype.kind in "fc" else values).astype(type_.dtype))
    return [np.asarray(value) for value in found]


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = CASES[name]
    for count, text in re.findall(r"// (\d+) of: (.*)", case):
        assert after(case).count(text) == int(count), f"{text}\n{after(case)}"
    before, again = read_module(case), read_module(after(case))
    assert again.signature(before.entry) == before.signature(before.entry)
    args = arguments_for(case)
    assert_same(read_back(after(case), *args), read_back(case, *args), 1e-6)


def test_the_examples_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "passes.md").read_text()
    blocks = re.findall(r"```mlir\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == 12
    for before, shown in zip(blocks[::2], blocks[1::2]):
        assert "".join(shown.split()) in "".join(after(before.replace("// eqsat opt", "// opt:")).split())


@pytest.mark.parametrize("name", FILES)
def test_values_in_iree(name):
    cases = [case for case in FILES[name] if "// iree: no" not in case]
    # IREE takes unsigned types one way beside StableHLO and another way without it.
    for with_stablehlo in (False, True):
        group = [case for case in cases if ("stablehlo." in after(case)) == with_stablehlo]
        functions = "\n".join(after(case).strip().removeprefix("module {").removesuffix("}") for case in group)
        run = compile_iree(functions) if group else None
        for case in group:
            args, function = arguments_for(case), read_module(case).entry
            assert_same(run(function, *args), read_back(case, *args), 1e-4, function)
