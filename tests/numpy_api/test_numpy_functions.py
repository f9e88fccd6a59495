"""Each compiled function against NumPy, over dtypes, ranks, empty axes and special values."""

from pathlib import Path

import numpy as np
import pytest

from eqsat.frontends.numpy.coverage import tables
from eqsat.frontends.numpy.introspection import ANSWERED
from eqsat.frontends.numpy.traced import COMPILED, METHODS, name_of
from eqsat.frontends.python.functions import nested_code
from numpy_calls import CALLS, line_of, operands
from numpy_oracle import check

SHAPES = [(), (5,), (4, 3), (2, 3, 4)]
CASES = [(shape, dtype) for shape in SHAPES for dtype in ("?", "u1", "i4", "f2", "f4", "c16")]
CASES += [(shape, "f8") for shape in [(0,), (0, 3), (2, 0, 3), (1, 1)]] + [(shape, "f8", True) for shape in SHAPES[1:]]


@pytest.mark.parametrize("call", CALLS, ids=line_of)
def test_function_agrees_with_numpy(call):
    assert sum(check(call, *operands(*case), exact=False) for case in CASES)


def test_every_compiled_function_is_called_above():
    called = {name for call in CALLS for code in nested_code(call.__code__) for name in code.co_names}
    functions = [f for f in COMPILED if name_of(f).startswith("np.") and not isinstance(f, np.ufunc)]
    names = {f.__name__ for f in functions if f not in ANSWERED} | set(METHODS)
    assert names - called == {"errstate", "sort", "argsort", "argpartition", "searchsorted"}


def test_the_documented_tables_are_current():
    page = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text("utf-8")
    assert tables() in page, "paste the output of `python -m eqsat.frontends.numpy.coverage` into docs/numpy.md"
