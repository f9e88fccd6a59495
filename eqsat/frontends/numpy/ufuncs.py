"""Calling a ufunc: promotion, broadcasting, `out=` and `where=`."""

import functools
from typing import Any

import numpy as np

from eqsat.frontends.numpy import masked, opaque
from eqsat.frontends.numpy.conversion import adopt, convert, lift, native, result
from eqsat.frontends.numpy.dispatch import deliver
from eqsat.frontends.numpy.refusals import Declined, Untraceable
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import COMPILED, PYTHON_NUMBERS, Traced, is_python_number, name_of
from eqsat.frontends.numpy.ufunc_loops import COMPARISONS, LOOPS
from eqsat.ir.types import BOOL, I64, DType, kind

_SCALARS = frozenset(np.ScalarType)
_PLAIN_KEYWORDS = frozenset({"dtype", "casting", "order", "subok"})


def apply(ufunc: Any, *args: Any, out: Any = None, where: Any = True, **keywords: Any) -> Any:
    if len(args) != ufunc.nin:
        if not ufunc.nin < len(args) <= ufunc.nargs or out is not None:
            raise TypeError(f"{ufunc.__name__}() takes from {ufunc.nin} to {ufunc.nargs} positional arguments")
        args, out = args[: ufunc.nin], (args[ufunc.nin :] + (None,))[: ufunc.nout]
    if isinstance(out, tuple) and len(out) == 1:
        out = out[0]
    if out is None and _SCALARS.issuperset(map(type, args)) and where is True:
        return adopt(ufunc(*args, **keywords))
    if masked.Masked in map(type, args) or type(out) is masked.Masked:
        return masked.elementwise(functools.partial(apply, ufunc), *args, out=out, where=where, **keywords)
    if not _PLAIN_KEYWORDS.issuperset(keywords) or keywords.get("order", "K") != "K":
        raise Untraceable(f"{name_of(ufunc)} is not compiled with the keywords {', '.join(keywords)}")
    operands = [x if type(x) in PYTHON_NUMBERS else lift(x) for x in args]
    try:
        values = _compute(ufunc, operands, keywords.get("dtype"), keywords.get("casting", "same_kind"))
    except Declined:
        values = opaque.call(ufunc, *operands, **keywords)
    if ufunc.nout == 1:
        return _finish(values, operands, out, keywords, where)
    outs = out or (None,) * ufunc.nout
    return tuple(_finish(value, operands, target, keywords, where) for value, target in zip(values, outs, strict=True))


def _finish(value: Any, operands: list[Any], out: Any, keywords: dict[str, Any], where: Any) -> Any:
    if out is not None:
        return deliver(lift(value), out, keywords.get("casting", "same_kind"), where)
    if type(value) is Traced and value.ndim > 1:
        value.buffer.known_layout = all(type(x) is not Traced or x.is_ordered for x in operands)
    return value if where is True else np.broadcast_arrays(value, where)[0].copy()


def _compute(ufunc: Any, operands: list[Any], dtype: Any, casting: str) -> Any:
    if (loop := LOOPS.get(ufunc)) is None:
        raise Declined("it has no loop")
    dtypes = loop_dtypes(ufunc, tuple(map(_type_of, operands)), None if dtype is None else np.dtype(dtype), casting)
    if ufunc in COMPARISONS and kind(dtypes[0]) in "iu":
        dtypes = tuple(_wide_enough(x, dtype) for x, dtype in zip(operands, dtypes))
        if None in dtypes:  # past 64 bits, a Python integer compares alike with every element
            answer = ufunc(*(x if type(x) is int else np.int8(0) for x in operands))
            return np.full_like(next(x for x in operands if type(x) is Traced), answer, BOOL)[()]
    nodes = loop(*map(convert, operands, dtypes))
    return tuple(map(result, nodes)) if ufunc.nout > 1 else result(nodes)


def _type_of(x: Any) -> Any:
    found = type(x) if type(x) is not Traced else x.python_type if x.flavour is Flavour.WEAK else x.dtype
    return BOOL if found is bool else found


def _wide_enough(x: Any, dtype: DType) -> Any:
    """A comparison takes a Python integer at its value, even outside the range of the other operand."""
    if not is_python_number(x):
        return dtype
    if type(x) is Traced:
        return I64
    fitting = (k for k in (dtype, I64, np.dtype("uint64")) if np.iinfo(k).min <= x <= np.iinfo(k).max)
    return next(fitting, None)


def loop_dtypes(ufunc: Any, types: tuple[Any, ...], dtype: DType | None, casting: str) -> tuple[DType, ...]:
    # A dtype equals the Python type of its kind, which would confuse a cache.
    return _resolve(ufunc, types, tuple(map(type, types)), dtype, dtype is None, casting)


@functools.lru_cache(4096)
def _resolve(ufunc: Any, types: Any, classes: Any, dtype: Any, free: bool, casting: str) -> tuple[DType, ...]:
    if all(cls is type for cls in classes):
        types = tuple(np.dtype(python_type) for python_type in types)
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    found = ufunc.resolve_dtypes(types + (None,) * ufunc.nout, signature=signature, casting=casting)
    return tuple(map(native, found[: ufunc.nin]))


COMPILED.update({ufunc: functools.partial(apply, ufunc) for ufunc in LOOPS})
