"""Reductions and running reductions."""

import functools
import math
from typing import Any

import numpy as np

from eqsat.frontends.numpy import masked
from eqsat.frontends.numpy.conversion import (
    axes_from,
    axis_from,
    convert,
    lift,
    native,
    pointwise,
    reshaped,
    result,
    stretch,
)
from eqsat.frontends.numpy.dispatch import implements
from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.refusals import Declined, invalid
from eqsat.frontends.numpy.traced import Array, Function, Traced
from eqsat.frontends.numpy.ufunc_loops import SCALAR_OP_OF
from eqsat.ir import build
from eqsat.ir.scalar_ops import REDUCTIONS, neutral_element
from eqsat.ir.types import BOOL, F16, F32, F64, DType, kind, real_dtype

_OPS: dict[Any, str] = SCALAR_OP_OF | {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor"}
_reduction = functools.partial(implements, masked=masked.reducing)


@functools.cache
def _result_dtype(ufunc: Any, dtype: DType) -> DType:
    return native(ufunc.reduce(np.ones(1, dtype)).dtype)


def _axes(a: Any, axis: Any) -> tuple[int, ...]:
    return () if not a.ndim and axis in (0, -1) else axes_from(axis, a.ndim)


def _kept(node: Any, a: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    return result(reshaped(node, [1 if k in axes else n for k, n in enumerate(a.shape)]) if keepdims else node)


def reduce(
    ufunc: Any, array: Array, axis: Any = 0, dtype: Any = None, keepdims: bool = False, initial: Array = None,
    where: Array = True,
) -> Any:  # fmt: skip
    a, op = lift(array), _OPS.get(ufunc, "")
    if ufunc in (np.fmax, np.fmin) and kind(a.dtype) != "c" and initial is None and where is True and dtype is None:
        return _skipping_nan(np.maximum if ufunc is np.fmax else np.minimum, a, axis, keepdims=keepdims)
    if op not in REDUCTIONS:
        raise Declined(f"np.{ufunc.__name__} cannot be reordered")
    axes = _axes(a, axis)
    dtype = _result_dtype(ufunc, a.dtype) if dtype is None else ufunc.reduce(np.ones(1, dtype), dtype=dtype).dtype
    node = convert(Traced(a.node), native(dtype))
    if initial is None and ufunc.identity is None and (where is not True or any(not a.shape[k] for k in axes)):
        raise invalid(f"np.{ufunc.__name__} has no identity, so reducing the shape {a.shape} here needs `initial`")
    if where is not True:
        neutral = build.splat(neutral_element(op, node.dtype), node.dtype)
        node = pointwise("select", stretch(convert(where, BOOL), a.shape), node, neutral)
    node = build.reduce(op, node, axes)
    return _kept(node if initial is None else pointwise(op, convert(initial, node.dtype), node), a, axes, keepdims)


def accumulate(ufunc: Any, array: Array, axis: int = 0, dtype: Any = None) -> Any:
    a, op = lift(array), _OPS.get(ufunc, "")
    if op not in (*REDUCTIONS, "sub"):
        raise Declined(f"np.{ufunc.__name__} is not compiled as a scan")
    dtype = _result_dtype(ufunc, a.dtype) if dtype is None else native(dtype)
    return Traced(build.scan(op, convert(a, dtype), axis_from(axis, a.ndim)))


def _folding(ufunc: Any, replace_nan: int | None = None) -> Function:
    def definition(
        a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Array = None,
        where: Array = True,
    ) -> Any:  # fmt: skip
        return reduce(ufunc, _without_nan(a, replace_nan), axis, dtype, keepdims, initial, where)

    return definition


def _without_nan(a: Array, replacement: Any) -> Any:
    a = lift(a)
    return a if replacement is None or kind(a.dtype) not in "fc" else np.where(np.isnan(a), replacement, a)


def _extreme(ufunc: Any) -> Function:
    def definition(a: Array, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True) -> Any:
        return reduce(ufunc, a, axis, None, keepdims, initial, where)

    return definition


def _masked_extreme(op: str) -> Function:
    """A selection needs no `initial`, but it must not be empty."""

    def adapt(definition: Function, a: Array, axis: Any = None, **keywords: Any) -> Any:
        if type(a) is masked.Masked and "initial" not in keywords and a.selection.axis in axes_from(axis, a.ndim):
            empty = ~Traced(a.selection.mask).any()
            current().check(empty.node, ValueError, f"the {op}imum of a zero-size array has no identity")
            keywords["initial"] = neutral_element(op, a.dtype)
        return masked.reducing(definition, a, axis, **keywords)

    return adapt


def _logical(ufunc: Any) -> Function:
    return lambda a, axis=None, *, keepdims=False, where=True: reduce(ufunc, a, axis, None, keepdims, None, where)


def _skipping_nan(
    ufunc: Any, a: Array, axis: Any = None, *, keepdims: bool = False, initial: Array = None, where: Array = True
) -> Any:
    a = lift(a)
    if kind(a.dtype) not in "fc":
        return reduce(ufunc, a, axis, None, keepdims, initial, where)
    present = _without_nan(a, neutral_element(_OPS[ufunc], a.dtype))
    if initial is None:
        extreme = reduce(ufunc, present, axis, None, keepdims, None, where)
        return np.where(np.isnan(a).all(axis, keepdims=keepdims), math.nan, extreme)[()]
    if np.isnan(initial):
        raise Declined("NaN as `initial`")
    return reduce(ufunc, present, axis, None, keepdims, initial, where)


total = _reduction(np.sum, method="sum")(_folding(np.add))
_reduction(np.prod, method="prod")(_folding(np.multiply))
_reduction(np.nansum)(_folding(np.add, 0))
_reduction(np.nanprod)(_folding(np.multiply, 1))
_reduction(np.any, method="any")(_logical(np.logical_or))
_reduction(np.all, method="all")(_logical(np.logical_and))
implements(np.max, np.amax, method="max", masked=_masked_extreme("max"))(_extreme(np.maximum))
implements(np.min, np.amin, method="min", masked=_masked_extreme("min"))(_extreme(np.minimum))
implements(np.nanmax)(functools.partial(_skipping_nan, np.maximum))
implements(np.nanmin)(functools.partial(_skipping_nan, np.minimum))
implements(np.ptp)(lambda a, axis=None, *, keepdims=False: np.subtract(
    np.max(lift(a), axis, keepdims=keepdims), np.min(lift(a), axis, keepdims=keepdims)
))  # fmt: skip


@_reduction(np.count_nonzero)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False, where: Array = True) -> Any:
    return total(Traced(convert(a, BOOL)), axis, keepdims=keepdims, where=where)


def _count(a: Any, axis: Any, keepdims: bool, where: Array) -> Any:
    if where is True:
        return math.prod(a.shape[k] for k in axes_from(axis, a.ndim))
    return count_nonzero(Traced(stretch(convert(where, BOOL), a.shape)), axis, keepdims=keepdims)


def _divided(value: Any, count: Any) -> Any:
    """A quotient in the dtype of `value`, although the count may not be exact in it."""
    if type(count) is int and count <= 2**24 and kind(value.dtype) == "f" and value.dtype.itemsize > 2:
        return value / count
    return np.divide(value, lift(count).astype(F64)).astype(value.dtype)


def _mean_dtype(a: Any, dtype: Any) -> Any:
    return F64 if dtype is None and kind(a.dtype) in "biu" else dtype


@_reduction(np.mean, method="mean")
def mean(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True) -> Any:
    a = lift(a)
    if dtype is None and a.dtype == F16:
        return mean(a, axis, F32, keepdims=keepdims, where=where).astype(F16)
    summed = total(a, axis, _mean_dtype(a, dtype), keepdims=keepdims, where=where)
    return _divided(summed, _count(a, axis, keepdims, where))


def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if kind(x.dtype) == "c" else x * x


@_reduction(np.var, method="var")
def var(
    a: Array, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Array = True,
    correction: Any = None,
) -> Any:  # fmt: skip
    a, ddof = lift(a), ddof if correction is None else correction
    dtype = _mean_dtype(a, dtype)
    centre = _divided(total(a, axis, dtype, keepdims=True, where=where), _count(a, axis, True, where))
    squares = total(squared_magnitude(a - centre), axis, dtype, keepdims=keepdims, where=where)
    count = _count(a, axis, keepdims, where) - ddof
    return _divided(squares, max(count, 0) if type(count) is int else np.maximum(count, 0))


@_reduction(np.std, method="std")
@functools.wraps(var)
def std(*args: Any, **keywords: Any) -> Any:
    variance = var(*args, **keywords)
    return np.sqrt(variance).astype(variance.dtype)


def _present(a: Any, where: Array) -> Any:
    return a == a if where is True else (a == a) & where


@_reduction(np.nanmean)
def nanmean(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True) -> Any:
    a = lift(a)
    return mean(a, axis, dtype, keepdims=keepdims, where=_present(a, where) if kind(a.dtype) in "fc" else where)


@_reduction(np.nanvar)
def nanvar(
    a: Array, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Array = True
) -> Any:
    a = lift(a)
    if kind(a.dtype) not in "fc":
        return var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where)
    present = _present(a, where)
    variance = var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=present)
    return np.where(_count(a, axis, keepdims, present) <= ddof, math.nan, variance)[()]


_reduction(np.nanstd)(functools.wraps(nanvar)(lambda *args, **keywords: np.sqrt(nanvar(*args, **keywords))))


@implements(np.average)
def average(a: Array, axis: Any = None, weights: Array = None, *, keepdims: bool = False) -> Any:
    a = lift(a)
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    weights = lift(weights)
    if weights.shape != a.shape:
        axes = axes_from(axis, a.ndim)
        if axis is None or weights.shape != tuple(a.shape[k] for k in axes):
            raise Declined(f"weights of shape {weights.shape} do not fit the shape {a.shape}")
        weights = Traced(build.broadcast(weights.node, a.shape, axes))
    dtype = np.result_type(a.dtype, weights.dtype, *[F64] * (kind(a.dtype) in "biu"))
    scale = total(weights, axis, dtype, keepdims=keepdims)
    current().check((scale == 0).node, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return total(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale


def _position(op: str, replace_nan: float | None = None) -> Function:
    def definition(a: Array, axis: Any = None, *, keepdims: bool = False) -> Any:
        a = lift(a)
        flat, at = (a.reshape(-1), 0) if axis is None or not a.ndim else (a, axis_from(axis, a.ndim))
        if not flat.shape[at]:
            raise invalid(f"attempt to get {op} of an empty sequence")
        if replace_nan is not None and kind(a.dtype) in "fc":
            current().check(np.isnan(flat).all(at).node, ValueError, "All-NaN slice encountered")
        return _kept(build.reduce(op, _without_nan(flat, replace_nan).node, [at]), a, _axes(a, axis), keepdims)

    return definition


implements(np.argmax, method="argmax")(_position("argmax"))
implements(np.argmin, method="argmin")(_position("argmin"))
implements(np.nanargmax)(_position("argmax", -math.inf))
implements(np.nanargmin)(_position("argmin", math.inf))


def _running(ufunc: Any, replace_nan: int | None = None) -> Function:
    def definition(a: Array, axis: Any = None, dtype: Any = None) -> Any:
        a = _without_nan(a, replace_nan)
        return accumulate(ufunc, a.reshape(-1) if axis is None or not a.ndim else a, axis or 0, dtype)

    return definition


def _cumulative(ufunc: Any) -> Function:
    def definition(x: Array, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Any:
        if axis is None and np.ndim(x) > 1:
            raise invalid("an array of more than one dimension needs `axis`")
        values = _running(ufunc)(x, axis, dtype)
        widths = [(int(include_initial and k == axis_from(axis or 0, values.ndim)), 0) for k in range(values.ndim)]
        return np.pad(values, widths, constant_values=ufunc.identity)

    return definition


implements(np.cumsum, method="cumsum")(_running(np.add))
implements(np.cumprod, method="cumprod")(_running(np.multiply))
implements(np.nancumsum)(_running(np.add, 0))
implements(np.nancumprod)(_running(np.multiply, 1))
implements(np.cumulative_sum)(_cumulative(np.add))
implements(np.cumulative_prod)(_cumulative(np.multiply))


@implements(np.trace, method="trace")
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return total(np.diagonal(lift(a), offset, axis1, axis2), -1, dtype)


implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


def _masked_norm(definition: Function, x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if type(x) is masked.Masked and ord in (None, 2) and kind(x.dtype) in "fc" and (x.ndim == 1 or type(axis) is int):
        return np.sqrt(np.sum(squared_magnitude(x), axis, keepdims=keepdims))
    return definition(x, ord, axis, keepdims)


@implements(np.linalg.norm, masked=_masked_norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = lift(x)
    axes = axes_from(axis, x.ndim)
    if len(axes) == 1 or (ord is None and (axis is None or len(axes) == 2)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) == 2 and ord in ("fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf) or not x.size:
        raise Declined(f"ord={ord!r} on {len(axes)} axes")
    sums = vector_norm(x, axis=axes[abs(ord) != 1], keepdims=True, ord=1)
    return (np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = lift(x)
    if isinstance(ord, str):
        raise invalid(f"invalid norm order {ord!r} for vectors")
    x = x if kind(x.dtype) in "fc" else x.astype(F64)
    if ord == 2:
        return np.sqrt(total(squared_magnitude(x), axis, keepdims=keepdims))
    if ord == 0:
        return total(x != 0, axis, real_dtype(x.dtype), keepdims=keepdims)
    if abs(ord) == math.inf:
        return abs(x).max(axis, keepdims=keepdims, initial=0) if ord > 0 else abs(x).min(axis, keepdims=keepdims)
    if ord == 1:
        return total(abs(x), axis, keepdims=keepdims)
    return np.power(total(abs(x) ** ord, axis, keepdims=keepdims), 1 / ord).astype(real_dtype(x.dtype))
