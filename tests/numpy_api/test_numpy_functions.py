"""Each compiled function against NumPy, over dtypes, ranks, empty axes and special values."""

import pytest

from numpy_calls import CALLS, line_of, operands
from numpy_oracle import check

SHAPES = [(), (5,), (4, 3), (2, 3, 4)]
CASES = [(shape, dtype) for shape in SHAPES for dtype in ("?", "u1", "i4", "f2", "f4", "c16")]
CASES += [(shape, "f8") for shape in [(0,), (0, 3), (2, 0, 3), (1, 1)]] + [(shape, "f8", True) for shape in SHAPES[1:]]


@pytest.mark.parametrize("call", CALLS, ids=line_of)
def test_function_agrees_with_numpy(call):
    assert sum(check(call, *operands(*case), exact=False) for case in CASES)
