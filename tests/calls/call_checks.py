"""Compare an optimized function with the function itself."""

import copy
import dataclasses
import inspect
import sys

import numpy as np

import eqsat


def assert_same(got, want, rtol=1e-12, atol=0):
    """The same structure, types and values."""
    assert type(got) is type(want)
    if isinstance(want, np.ndarray | np.generic | float | complex):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "fc":
            np.testing.assert_allclose(got, want, rtol=max(rtol, 8 * np.finfo(want.dtype).eps), atol=atol)
        else:
            np.testing.assert_array_equal(got, want)
    elif isinstance(want, dict):
        assert list(got) == list(want)
        assert_same(list(got.values()), list(want.values()), rtol, atol)
    elif isinstance(want, tuple | list):
        for a, b in zip(got, want, strict=True):
            assert_same(a, b, rtol, atol)
    elif dataclasses.is_dataclass(want):
        assert_same(dataclasses.astuple(got), dataclasses.astuple(want), rtol, atol)
    elif hasattr(want, "__dict__") and not inspect.isroutine(want) and not isinstance(want, type | np.ufunc):
        assert_same(vars(got), vars(want), rtol, atol)
    else:
        assert got == want


def agrees(fast, *args, **kwargs):
    """Call both on copies, and compare the results and what the calls left in the arguments."""
    (ours, our_keywords), (theirs, their_keywords) = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
    got = fast(*ours, **our_keywords)
    assert_same(got, fast.__wrapped__(*theirs, **their_keywords))
    assert_same((ours, our_keywords), (theirs, their_keywords))
    return got


def strict(function):
    return eqsat.optimize(function, strict=True)


def compilations(fast):
    return len(fast.specialisations)


def python_frames(call, *args):
    """The names of the Python functions that a call runs."""
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name) if event == "call" else None)
    try:
        call(*args)
    finally:
        sys.setprofile(None)
    return names
