"""Questions about an array's type and layout, which tracing answers at once."""

from typing import Any

import numpy as np

from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.conversion import adopt, leaves, lift
from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import COMPILED, METHODS, PROPERTIES, Function, Traced
from eqsat.frontends.numpy.views import is_dense
from eqsat.ir.types import kind

ANSWERED = (
    np.shape, np.ndim, np.size, np.result_type, np.promote_types, np.can_cast, np.issubdtype, np.isdtype, np.isscalar,
    np.iscomplexobj, np.isrealobj, np.finfo, np.iinfo, np.dtype, np.broadcast_shapes, np.ndindex, np.iterable,
    np.common_type, np.diag_indices_from, np.triu_indices_from, np.tril_indices_from,
)  # fmt: skip


def _hollow(x: Any) -> Any:
    """A real value of the same type, which takes no memory."""
    if isinstance(x, list | tuple) and any(isinstance(leaf, Traced) for leaf in leaves(x)):
        return type(x)(map(_hollow, x))
    if not isinstance(x, Traced):
        return getattr(x, "__wrapped__", x)
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if x.flavour is Flavour.ARRAY else x.python_type()


def _answering(function: Any) -> Function:
    def entry(*args: Any, **keywords: Any) -> Any:
        if function in (np.ndim, np.size) and len(args) == 1 and not keywords and isinstance(args[0], Traced):
            return getattr(args[0], function.__name__)
        if function in (np.ndindex, np.broadcast_shapes):  # these read values
            return function(*args, **keywords)
        return adopt(function(*map(_hollow, args), **keywords))

    return entry


def _errstate(**handling: Any) -> Any:
    if not set(handling.values()) <= {"ignore", "warn", None}:
        raise Untraceable("compiled code reports no floating-point errors", "test with np.isfinite afterwards")
    return np.errstate(**handling)


def _laid_out(a: Any) -> Any:
    if not a.buffer.known_layout:
        raise Untraceable("the layout in memory of this array is not known", "call np.ascontiguousarray first")
    return a


class _Flags:
    def __init__(self, array: Any) -> None:
        object.__setattr__(self, "_array", array)

    def __getattr__(self, name: str) -> Any:
        if name in ("c_contiguous", "contiguous", "c", "f_contiguous", "fortran", "f"):
            return is_dense(_laid_out(self._array.T if name[0] == "f" else self._array))
        raise Untraceable(f"ndarray.flags.{name} is not compiled")

    def __getitem__(self, name: str) -> bool:
        return getattr(self, name.lower())

    def __setattr__(self, name: str, value: Any) -> None:
        raise Untraceable(f"setting ndarray.flags.{name} is not compiled")


def _item(a: Any, *index: Any) -> Any:
    if not index and a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    key = index[0] if len(index) == 1 else index or 0
    element = lift(a[key] if isinstance(key, tuple) else a.reshape(-1)[key])
    if element.is_static:
        return element.known("an item").item()
    if element.dtype == np.uint64:
        current().check((element >= 2**63).node, AssumptionError, "compiled code assumes that an item is below 2**63")
    wide = {"b": bool, "i": int, "u": int, "f": float, "c": complex}[kind(a.dtype)]
    return Traced(element.astype(wide).node, Flavour.WEAK)


def _tolist(a: Any) -> Any:
    if a.is_static:
        return a.known("a list").tolist()
    return [_tolist(row) if isinstance(row, Traced) else row.item() for row in a] if a.ndim else _item(a)


COMPILED.update({function: _answering(function) for function in ANSWERED})
COMPILED[np.errstate] = _errstate
COMPILED[np.ndenumerate] = lambda arr: ((index, lift(arr)[index]) for index in np.ndindex(np.shape(arr)))
METHODS.update(item=_item, tolist=_tolist)
PROPERTIES.update(
    itemsize=lambda a: a.dtype.itemsize,
    nbytes=lambda a: a.size * a.dtype.itemsize,
    strides=lambda a: tuple(step * a.dtype.itemsize for step in _laid_out(a).element_strides),
    flags=_Flags,
    device=lambda a: "cpu",
)
