import runpy
from pathlib import Path

import pytest

import eqsat
from calls.call_checks import assert_same

PROGRAMS = sorted((Path(__file__).parents[2] / "examples" / "programs").glob("*.py"))
SINGLE_PRECISION = {"adam_training", "transformer"}


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_it_agrees_with_numpy(path):
    module = runpy.run_path(str(path))
    function, ours, theirs = module[path.stem], module["make_inputs"](0.03), module["make_inputs"](0.03)
    fast = eqsat.optimize(function, strict=True)
    tolerance = 1e-5 if path.stem in SINGLE_PRECISION else 1e-10
    for _ in range(2):  # the second call starts from what the first one wrote
        assert_same(fast(*ours), function(*theirs), tolerance, tolerance)
        assert_same(ours, theirs, tolerance, tolerance)
    assert len(fast.specialisations) == 1
