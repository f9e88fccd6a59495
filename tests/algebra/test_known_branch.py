"""A `case` whose selector is a constant."""

import numpy as np
import pytest

from eqsat.compiled import compile_program
from eqsat.ir import build
from eqsat.ir.nodes import Program
from eqsat.ir.types import F32, I32
from eqsat.options import Options


@pytest.mark.parametrize(("selector", "expected"), [(0, [-1, 2]), (1, [1, 2]), (-1, [1, 2]), (7, [1, 2])])
def test_the_branch_is_inlined(selector, expected):
    x, y = build.param(0, F32, (2,)), build.param(0, F32, (2,))
    branches = [Program((y,), (build.pointwise(op, y),)) for op in ("neg", "abs")]
    program = Program((x,), build.results(build.case(build.splat(selector, I32), branches, [x])))
    compiled = compile_program(program, Options())
    assert "case" not in {node.op for node in compiled.chosen.nodes}
    assert compiled.run(np.array([1, -2], F32))[0].tolist() == expected
