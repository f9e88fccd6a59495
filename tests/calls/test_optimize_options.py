import numpy as np
import pytest

import eqsat

X = np.arange(4.0)


def f(x):
    return x * 2 + 1


@pytest.mark.parametrize("target", [None, 3, X, [f]])
def test_a_target_of_no_known_kind(target):
    with pytest.raises(eqsat.ProgramError, match=f"not {type(target).__name__}"):
        eqsat.optimize(target)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"rules": ["defualt"]}, "default"),
        ({"rules": "fuze"}, "fuse"),
        ({"cost": "rooflin"}, "roofline"),
        ({"extractor": "serch"}, "search"),
        ({"limits": {"node": 5}}, "nodes"),
    ],
)
def test_a_misspelt_option_is_no_reason_to_fall_back(options, hint):
    with pytest.raises(eqsat.ProgramError, match=f"Did you mean '{hint}'"):
        eqsat.optimize(f, **options)


def test_a_misspelt_form():
    with pytest.raises(eqsat.ProgramError, match="Did you mean 'linalg'"):
        eqsat.optimize(f, X).emit("linlag")


def test_the_report_is_of_the_latest_call():
    fast = eqsat.optimize(strict=True)(f)
    with pytest.raises(eqsat.ProgramError, match="nothing is compiled yet"):
        _ = fast.report
    for x in (X, X[:2], X):
        fast(x)
        assert fast.current().source.params[0].shape == x.shape
    assert "trace" in fast.report.seconds
