"""Stand-ins for what is more than a function: ufuncs with their methods, and classes."""

import functools
from typing import Any

import numpy as np

from eqsat.frontends.numpy import indexing, reductions, special_functions, ufuncs
from eqsat.frontends.numpy.conversion import convert, lift, native, promoted, result
from eqsat.frontends.numpy.dispatch import destination, make_entry
from eqsat.frontends.numpy.masked import Masked
from eqsat.frontends.numpy.refusals import Declined
from eqsat.frontends.numpy.traced import COMPILED, Array, Function, Traced
from eqsat.frontends.numpy.ufunc_loops import LOOPS, SCALAR_OP_OF
from eqsat.ir.types import kind


class StandIn:
    """Compares and hashes as the original, and has its other attributes."""

    def __init__(self, original: Any, call: Function) -> None:
        self.__wrapped__, self._call = original, call

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._call(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ == (other.__wrapped__ if isinstance(other, StandIn) else other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class ClassStandIn(StandIn, type):
    """For `np.ndarray` or a scalar type. It is a class, for `match`, and NumPy takes its `dtype` attribute."""

    def __new__(cls, original: type) -> Any:
        bases = (original,) if original in (int, float) else ()
        return type.__new__(cls, original.__name__, bases, {"__module__": original.__module__})

    def __init__(self, original: type) -> None:
        super().__init__(original, COMPILED.get(original) or functools.partial(_scalar, original))
        if original is not np.ndarray:
            self.dtype = np.dtype(original)

    def __instancecheck__(self, value: Any) -> bool:
        return issubclass(value.python_type if isinstance(value, Traced) else type(value), self.__wrapped__)

    def __subclasscheck__(self, other: Any) -> bool:
        return issubclass(other.__wrapped__ if isinstance(other, StandIn) else other, self.__wrapped__)

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | (other.__wrapped__ if isinstance(other, StandIn) else other)

    def __ror__(self, other: Any) -> Any:
        return other | self.__wrapped__

    def __getitem__(self, parameters: Any) -> Any:
        return self


def _scalar(cls: type, *args: Any) -> Any:
    if not any(isinstance(x, Traced | np.ndarray | list | tuple) for x in args) or len(args) > 1:
        return cls(*args)
    if isinstance(args[0], Traced | np.ndarray) and args[0].ndim:
        return COMPILED[np.asarray](args[0], cls)  # the array itself, if it has this dtype
    return result(convert(args[0], native(cls)))


class UfuncStandIn(StandIn):
    def __init__(self, ufunc: Any) -> None:
        if (loop := special_functions.loop_of(ufunc)) is not None:
            LOOPS[ufunc] = loop
        super().__init__(ufunc, COMPILED.get(ufunc) or functools.partial(ufuncs.apply, ufunc))
        methods: dict[str, Function] = {
            "reduce": _reduce,
            "accumulate": reductions.accumulate,
            "outer": _outer,
            "at": _at,
            "reduceat": _reduceat,
        }
        for method, definition in methods.items():
            setattr(self, method, make_entry(getattr(ufunc, method), functools.partial(definition, ufunc)))


def _reduce(ufunc: Any, array: Array, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False,
            initial: Array = None, where: Array = True) -> Any:  # fmt: skip
    return reductions.reduce(ufunc, array, axis, dtype, keepdims, initial, where)


def _reduceat(ufunc: Any, *args: Any, **keywords: Any) -> Any:
    raise Declined("segments")


def _outer(ufunc: Any, a: Array, b: Array, **keywords: Any) -> Any:
    a, b = Traced(lift(a).node), Traced(lift(b).node)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **keywords)


def _at(ufunc: Any, a: Array, indices: Any, b: Array = None) -> None:
    found = indexing.subscript(destination(a), indices)
    if not found.arrays:
        ufunc(found.view, *([] if b is None else [Traced(lift(b).node)]), out=found.view, casting="unsafe")
        return
    if ufunc not in SCALAR_OP_OF or b is None:
        raise Declined("it is no single binary op")
    wide = ufuncs.loop_dtypes(
        ufunc, (a.dtype, promoted(a, b.selection.full if type(b) is Masked else b)), None, "same_kind"
    )[0]
    # Narrowing first changes nothing in a sum of integers, and only the rounding in a sum of floats.
    summable = ufunc in (np.add, np.subtract) and {kind(wide), kind(a.dtype)} in ({"i", "u"}, {kind(wide)})
    if wide != a.dtype and not summable:
        raise Declined(f"it computes in {wide}, but the array holds {a.dtype}")
    indexing.scatter(found, b, indexing.combining(ufunc, a.dtype))
