"""The functions that make arrays, and copies of them."""

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np

from eqsat.frontends.numpy import masked
from eqsat.frontends.numpy.conversion import (
    adopt,
    axis_from,
    convert,
    exemplar,
    integers,
    known,
    lift,
    native,
    shape_from,
)
from eqsat.frontends.numpy.dispatch import implements
from eqsat.frontends.numpy.indexing import assigned
from eqsat.frontends.numpy.refusals import Declined, invalid
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import COMPILED, METHODS, Array, Function, Traced
from eqsat.frontends.numpy.views import at_least, broadcast_arrays, contiguous, diagonal, transpose
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, I64, kind

_creates = functools.partial(implements, creates=True)
_lays_out = functools.partial(implements, creates=True, views=True)


def _allocated(node: Node, order: Any, like: Any = None) -> Any:
    """A new array in the layout that `order` asks for. "K" and "A" follow `like`."""
    if order not in (None, "C", "F", "K", "A"):
        raise Declined(f"order={order!r}")
    if order == "F" and node.rank > 1:
        reverse = Node("splat", (), node.attr, node.type._replace(shape=node.shape[::-1]))
        return transpose(Traced(reverse if node.op == "splat" else transpose(Traced(node)).node))
    array = Traced(node)
    array.buffer.known_layout = node.rank < 2 or order == "C" or like is None or like.is_ordered
    return array


@_lays_out(np.full)
def full(shape: Any, fill_value: Array, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
    dtype = lift(fill_value).dtype if dtype is None else native(dtype)
    return _allocated(assigned(_unsafely(fill_value), dtype, shape_from(shape)), order)


def _unsafely(value: Array) -> Array:
    """Filling casts a Python float where an assignment would refuse it."""
    return np.float64(value) if type(value) is float else value


@_lays_out(np.full_like, masked=masked.on_first)
def full_like(
    a: Array, fill_value: Array, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Any:
    a = lift(a)
    dtype, shape = a.dtype if dtype is None else native(dtype), a.shape if shape is None else shape_from(shape)
    return _allocated(assigned(_unsafely(fill_value), dtype, shape), order, a)


def _filled(value: int) -> Function:
    return lambda shape, dtype=None, order="C", *, device=None: full(shape, value, native(dtype), order)


def _filled_like(value: int) -> Function:
    return lambda a, dtype=None, order="K", subok=True, shape=None: full_like(a, value, dtype, order, subok, shape)


_lays_out(np.zeros, np.empty)(_filled(0))
_lays_out(np.ndarray)(lambda shape, dtype=None, *, order="C": full(shape, 0, native(dtype), order))
_lays_out(np.ones)(_filled(1))
_lays_out(np.zeros_like, np.empty_like, masked=masked.on_first)(_filled_like(0))
_lays_out(np.ones_like, masked=masked.on_first)(_filled_like(1))


@_lays_out(np.array, masked=masked.on_first)
def array(
    object: Array, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Any:
    dtype = None if dtype is None else native(dtype)
    x = lift(object, dtype)
    dtype = x.dtype if dtype is None else dtype
    shared = isinstance(object, Traced | np.ndarray) and x.flavour is Flavour.ARRAY and x.dtype == dtype
    if copy or not shared:
        if copy is False:
            raise invalid("unable to avoid a copy while creating an array as requested")
        x = _allocated(convert(x, dtype), order, x)
    elif order == "C":
        x = contiguous(x)
    elif order == "F":
        x = transpose(contiguous(transpose(x)))
    return at_least(x, operator.index(ndmin))


@_lays_out(np.asarray, np.asanyarray, masked=masked.on_first)
def asarray(a: Array, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


_lays_out(np.ascontiguousarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
_lays_out(np.asfortranarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
_lays_out(np.copy, masked=masked.on_first)(lambda a, order="K", subok=False: array(a, order=order))


@_lays_out(np.ndarray.astype, method="astype", masked=masked.on_first)
def astype(a: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True) -> Any:
    if casting == "same_value":
        raise Declined("casting='same_value'")
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError(f"cannot cast from {a.dtype} to {np.dtype(dtype)} by the rule {casting!r}")
    if a.flavour is not Flavour.ARRAY:
        return Traced(convert(Traced(a.node), native(dtype)), Flavour.SCALAR)
    return array(a, native(dtype), copy=copy or None, order=order)


_lays_out(np.astype, masked=masked.on_first)(lambda x, dtype, *, copy=True: astype(lift(x), dtype, copy=copy))
METHODS["copy"] = lambda a, order="C": COMPILED[np.copy](a, order) if a.flavour is Flavour.ARRAY else a


def iota(extent: int) -> Any:
    return Traced(build.iota((extent,), 0))


@_creates(np.arange)
def arange(*bounds: Any, **keywords: Any) -> Any:
    bounds, keywords = known(bounds, "the length of a range"), {k: known(x, "a range") for k, x in keywords.items()}
    dtype = keywords.get("dtype")
    if set(keywords) - {"dtype"} or not 0 < len(bounds) <= 3 or any(type(bound) is not int for bound in bounds):
        return adopt(np.arange(*bounds, **keywords))
    dtype = native(int if dtype is None else dtype)
    exact = 2 ** np.finfo(dtype).nmant if kind(dtype) in "fc" else 0 if dtype == BOOL else np.iinfo(dtype).max
    if 2 * max(map(abs, bounds)) > min(exact, 2**62) or 0 in bounds[2:] or (kind(dtype) == "u" and min(bounds) < 0):
        return adopt(np.arange(*bounds, **keywords))
    steps = range(*bounds)
    values = iota(len(steps)) if steps.step == 1 else iota(len(steps)) * steps.step
    return (values + steps.start if steps.start else values).astype(dtype)


@_creates(np.linspace)
def linspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None,
    axis: int = 0,
) -> Any:  # fmt: skip
    inexact = np.result_type(exemplar(start), exemplar(stop), 1.0)
    start, stop = Traced(convert(start, inexact)), Traced(convert(stop, inexact))
    (num,), delta = shape_from(num), stop - start
    gaps = num - 1 if endpoint else num
    number = iota(num).reshape((num,) + (1,) * delta.ndim)
    counted, step = number.astype(inexact), delta / gaps if gaps > 0 else math.nan
    if gaps <= 0:
        values = counted * delta
    elif (underflows := lift(step == 0).any()).is_static:
        values = counted / gaps * delta if underflows else counted * step
    else:
        values = np.where(underflows, counted / gaps * delta, counted * step)
    values = values + start
    if endpoint and num > 1:
        values = np.where(number == gaps, stop, values)
    if dtype is not None:
        values = (np.floor(values) if kind(native(dtype)) in "iu" else values).astype(dtype)
    values = np.moveaxis(values, 0, axis)
    values.buffer.known_layout = axis_from(axis, values.ndim) == 0
    return (values, step) if retstep else values


@_creates(np.logspace)
def logspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, base: Array = 10.0, dtype: Any = None
) -> Any:
    if np.ndim(base):
        raise Declined("an array of bases")
    values = np.power(base, linspace(start, stop, num, endpoint))
    return values if dtype is None else values.astype(dtype)


def _diagonal_number(rows: Any, columns: Any) -> Any:
    shape = shape_from((rows, rows if columns is None else columns))
    return Traced(build.iota(shape, 1)) - Traced(build.iota(shape, 0))


def _first(items: Any, count: int) -> list[Any]:
    found = list(itertools.islice(items, None if count < 0 else operator.index(count)))
    if len(found) < count or any(map(np.ndim, found)):
        raise invalid(f"fromiter needs scalars, at least {count} of them")
    return found


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Any:
    x = lift(x)
    if x.ndim != 1:
        raise invalid(f"vander needs a vector, not the shape {x.shape}")
    x, (columns,) = x.astype(np.promote_types(x.dtype, int)), shape_from(x.size if N is None else N)
    powers = [np.ones_like(x), *itertools.accumulate([x] * (columns - 1), operator.mul)]
    return np.stack(powers if increasing else powers[::-1], 1)[:, :columns]


@_lays_out(np.eye)
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float, order: Any = "C") -> Any:
    return _allocated(convert(_diagonal_number(N, M) == k, native(dtype)), order)


_creates(np.fromiter)(lambda iter, dtype, count=-1: array(_first(iter, count), dtype))
_creates(np.identity)(lambda n, dtype=None: eye(n, dtype=dtype))
_creates(np.tri)(lambda N, M=None, k=0, dtype=float: (_diagonal_number(N, M) <= k).astype(dtype))


def _triangle(keeps: Function) -> Function:
    def definition(m: Array, k: int = 0) -> Any:
        m = lift(m)
        return np.where(keeps(_diagonal_number(*(m.shape * 2)[-2:]), k), m, np.zeros((), m.dtype))

    return definition


implements(np.tril)(_triangle(operator.le))
implements(np.triu)(_triangle(operator.ge))


@implements(np.diag, views=True)
def diag(v: Array, k: int = 0) -> Any:
    v, (k,) = lift(v), integers(k)
    if v.ndim not in (1, 2):
        raise invalid(f"diag needs a vector or a matrix, not the shape {v.shape}")
    if v.ndim == 2:
        return diagonal(v, k)
    padded = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(_diagonal_number(padded.size, None) == k, padded, np.zeros((), v.dtype))


implements(np.diagflat)(lambda v, k=0: diag(np.ravel(lift(v)), k))


def _on_own_axes(vectors: Any) -> list[Any]:
    return [x.reshape([-1 if k == axis else 1 for k in range(len(vectors))]) for axis, x in enumerate(vectors)]


@_creates(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij") or not copy:
        raise Declined(f"indexing={indexing!r} and copy={copy}")
    grids = _on_own_axes([Traced(lift(x).node) for x in xi])
    if indexing == "xy" and len(grids) > 1:
        grids = [grid.swapaxes(0, 1) for grid in grids]
    return tuple(grids) if sparse else broadcast_arrays(*grids)


@_creates(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape = shape_from(dimensions)
    if sparse:
        return tuple(_on_own_axes([iota(n).astype(dtype) for n in shape]))
    if not shape:
        return full(0, 0, dtype)
    return np.stack([Traced(build.iota(shape, axis)).astype(dtype) for axis in range(len(shape))])


@_lays_out(np.fromfunction)
def fromfunction(function: Function, shape: Any, *, dtype: Any = float, **keywords: Any) -> Any:
    shape = shape_from(shape)
    return function(*(Traced(build.iota(shape, axis)).astype(dtype) for axis in range(len(shape))), **keywords)


@implements(np.ix_)
def ix_(*args: Array) -> Any:
    vectors = [lift(x, None if np.size(x) else I64) for x in args]
    if any(x.ndim != 1 for x in vectors):
        raise invalid("a cross index must be 1-dimensional")
    return tuple(_on_own_axes([np.nonzero(x)[0] if x.dtype == BOOL else x for x in vectors]))


class Grid:
    """Stands for `np.mgrid` or `np.ogrid`."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        plain = tuple(slice(*known((s.start, s.stop, s.step), "the shape of a grid")) for s in parts)
        if not isinstance(key, tuple):
            return adopt(np.ogrid[plain[0]])
        if all(type(bound) in (int, type(None)) for s in plain for bound in (s.start, s.stop, s.step)):
            axes = _on_own_axes([arange(s.start or 0, s.stop, 1 if s.step is None else s.step) for s in plain])
        else:
            axes = adopt(np.ogrid[plain])
        return tuple(axes) if self.sparse else np.stack(broadcast_arrays(*axes))
