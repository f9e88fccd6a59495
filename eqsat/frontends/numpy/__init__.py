"""The NumPy API over the IR. `trace.Trace` records a run, and `stand_in` gives the tracing version of a function."""

import functools
from typing import Any

import numpy as np

from eqsat.frontends.numpy import (  # noqa: F401 (each fills the table COMPILED)
    contractions,
    creation,
    differences,
    elementwise,
    introspection,
    joining,
    lookups,
    opaque,
    python_builtins,
    python_numbers,
)
from eqsat.frontends.numpy.stand_ins import ClassStandIn, StandIn, UfuncStandIn
from eqsat.frontends.numpy.traced import COMPILED
from eqsat.ir.types import NATIVE_DTYPES

_CLASSES = {int, float, np.ndarray, np.longlong, np.ulonglong, *(dtype.type for dtype in NATIVE_DTYPES)}
# By identity, since what is asked about may not be hashable. Each stand-in keeps its original alive.
_MADE: dict[int, Any] = {
    id(np.mgrid): creation.Grid(sparse=False),
    id(np.ogrid): creation.Grid(sparse=True),
    id(np.r_): joining.Joiner(columns=False),
    id(np.c_): joining.Joiner(columns=True),
}
_HARMLESS = (
    np.s_, np.index_exp, np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger, np.inexact,
    np.floating, np.complexfloating,
)  # fmt: skip
_MADE.update({id(value): value for value in _HARMLESS})
_FUNCTIONS = {id(function) for function in COMPILED if getattr(function, "__module__", "") != "_operator"} - {
    id(divmod)
}


def stand_in(original: Any) -> Any:
    """The version of a function, ufunc or class that takes traced arrays, or None if it is not known to be pure.

    Besides NumPy's, it knows some of SciPy's, much of `math`, and builtins such as `float`, `len` and `max`.
    """
    if (found := _MADE.get(id(original))) is not None or not callable(original):
        return found
    if isinstance(original, StandIn):
        return original
    if isinstance(owner := getattr(original, "__self__", None), np.ufunc):
        return getattr(stand_in(owner), original.__name__, None)
    if type(original) is np.vectorize and not (original.signature or original.excluded):
        return python_builtins.vectorized(original.pyfunc, original.otypes)
    if opaque.is_pure_ufunc(original):
        found = UfuncStandIn(original)
    elif isinstance(original, type) and original in _CLASSES:
        found = ClassStandIn(original)
    elif id(original) in _FUNCTIONS:
        found = StandIn(original, COMPILED[original])
    elif opaque.is_pure(original):
        found = StandIn(original, functools.partial(opaque.call, original))
    else:
        return None
    return _MADE.setdefault(id(original), found)
