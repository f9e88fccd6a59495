"""The builtins and the functions of `math`, which would otherwise need the values of traced scalars."""

import collections
import functools
import math
import operator
from typing import Any

import numpy as np

from eqsat.frontends.numpy.conversion import convert, known, lift, pointwise, promoted
from eqsat.frontends.numpy.masked import Masked
from eqsat.frontends.numpy.python_numbers import as_strong, as_weak, assume, kind_of, real_result
from eqsat.frontends.numpy.recording import DATA, current
from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.numpy.traced import COMPILED, Function, Traced, is_python_number
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import C64, F32, F64, HALVES, I64, INTEGERS, kind


def _is_real_scalar(x: Any) -> bool:
    return isinstance(x, int | float | np.floating | np.integer) or (
        type(x) is Traced and not x.ndim and kind(x.dtype) != "c"
    )


def _for_traced_scalars(function: Function, definition: Function, arity: int = 1) -> Function:
    def entry(*args: Any, **keywords: Any) -> Any:
        if len(args) == arity and not keywords and all(map(_is_real_scalar, args)):
            if not all(x.is_static for x in args if isinstance(x, Traced)):
                return definition(*args)
            args = known(args, "a number")
        return function(*args, **keywords)

    return entry


def _math(ufunc: Any, may_raise: bool) -> Function:
    def definition(*args: Any) -> Any:
        floats = [as_strong(x, F64) for x in args]
        return as_weak(real_result(ufunc(*floats), floats) if may_raise else ufunc(*floats))

    return definition


def _extreme(function: Function, beats: Function) -> Function:
    def definition(first: Any, second: Any) -> Any:
        numpy_scalars = [lift(x) for x in (first, second) if not is_python_number(x)]
        types = {x.python_type if isinstance(x, Traced) else type(x) for x in (first, second)}
        is_mixed = len(numpy_scalars) == 1 and promoted(first, second) == numpy_scalars[0].dtype
        if np.ndarray in types or (len(types) > 1 and not is_mixed):  # the result's type would depend on the values
            return function(first, second)
        chosen = np.where(beats(second, first), second, first)[()]
        if is_mixed:
            current().either_type[chosen.node] = kind_of(first) == kind_of(second)
        return chosen if numpy_scalars else as_weak(chosen)

    return definition


def require_types_not_to_matter(scalars: dict[Node, bool], program: Program) -> None:
    """`max(norm, 1e-8)` gives a NumPy scalar or a Python number. It is traced as the former, if nothing can tell."""
    if not scalars:
        return
    dtypes, users = {node.dtype for node in program.nodes}, collections.defaultdict(list)
    for node in program.nodes:
        for arg in node.args:
            users[arg].append(node)
    for scalar, of_one_kind in scalars.items():
        narrower = {*HALVES, F32, C64, *(INTEGERS if scalar.dtype == I64 else ())} - {I64}
        is_widest = of_one_kind and scalar.dtype in (F64, I64) and not dtypes & narrower
        if not is_widest and (
            scalar in program.results or not all(_fixes_dtype(user, scalar) for user in users[scalar])
        ):
            reason = "the type that min() or max() returns depends on the data"
            raise Untraceable(reason, "use np.minimum or np.maximum", origin=scalar.origin)


def _fixes_dtype(user: Node, scalar: Node) -> bool:
    """Whether an op has an array that had the scalar's dtype of itself, and to which a Python number would yield."""
    arrays = (x for x in user.args if x.rank and x.dtype == scalar.dtype)
    return user.op == "pointwise" and any(x.op not in ("splat", "broadcast") and x.attr != "cast" for x in arrays)


def _truncated(x: Any) -> Any:
    if current().inputs(x.node) != DATA:
        return int(x)
    if kind(x.dtype) == "f" or x.dtype == np.uint64:
        assume(abs(as_strong(x, F64)) < 2.0**63, "int() is given a finite number below 2**63")
    return as_weak(as_strong(Traced(x.node), I64))


def _folding(function: Function, beats: Function) -> Function:
    """`min` or `max`, of several scalars or of a vector."""
    choose = _for_traced_scalars(function, _extreme(function, beats), 2)

    def entry(*args: Any, **keywords: Any) -> Any:
        if keywords or not args:
            return function(*args, **keywords)
        if len(args) == 1 and _is_vector(x := args[0]) and kind(x.dtype) != "c":
            # A NaN never beats another element, but stays if it comes first.
            return np.where(x[0] != x[0], x[0], (np.nanmax if function is max else np.nanmin)(x))[()]
        items = args if len(args) > 1 else tuple(args[0])
        return functools.reduce(choose, items) if items else function(items)

    return entry


def _is_vector(x: Any) -> bool:
    return type(x) is Traced and x.ndim == 1 and x.size > 0 and not x.is_static


def _sum(items: Any, /, start: Any = 0) -> Any:
    if type(items) is not Traced or not items.ndim or not is_python_number(start) or not len(items):
        return sum(items, start)
    total = np.sum(items, 0, dtype=promoted(items, start))
    return total if type(start) is int and not start else start + total


def _quantifier(function: Function, reduction: Function) -> Function:
    return lambda items: as_weak(reduction(items)) if _is_vector(items) else function(items)


def _length(x: Any) -> Any:
    return x.shape[0] if type(x) is Masked else len(x)


_PARTIAL = (
    math.sqrt, math.exp, math.exp2, math.expm1, math.log, math.log2, math.log10, math.log1p, math.sin, math.cos,
    math.tan, math.asin, math.acos, math.sinh, math.cosh, math.acosh, math.atanh, math.pow,
)  # fmt: skip
_TOTAL = (
    math.atan, math.atan2, math.tanh, math.asinh, math.cbrt, math.fabs, math.copysign, math.hypot, math.radians,
    math.degrees, math.isnan, math.isinf, math.isfinite,
)  # fmt: skip
for _function in _PARTIAL + _TOTAL:
    _ufunc = getattr(np, _function.__name__)
    COMPILED[_function] = _for_traced_scalars(_function, _math(_ufunc, _function in _PARTIAL), _ufunc.nin)
COMPILED[math.erf], COMPILED[math.erfc] = (
    _for_traced_scalars(function, lambda x, op=function.__name__: as_weak(Traced(pointwise(op, convert(x, F64)))))
    for function in (math.erf, math.erfc)
)
COMPILED.update(
    {
        float: _for_traced_scalars(float, lambda x: as_weak(as_strong(x, F64))),
        int: _for_traced_scalars(int, _truncated),
        len: _length,
        max: _folding(max, operator.gt),
        min: _folding(min, operator.lt),
        sum: _sum,
        any: _quantifier(any, np.any),
        all: _quantifier(all, np.all),
    }
)


def vectorized(function: Any, otypes: Any = None) -> Function | None:
    """What `np.vectorize` makes of a function of `math` from one float to another, such as `math.erf`."""
    function = getattr(function, "__wrapped__", function)
    is_error_function = function is math.erf or function is math.erfc
    if not (is_error_function or any(function is partial for partial in _PARTIAL)) or function is math.pow:
        return None
    if otypes is not None and [np.dtype(code) for code in otypes] != [F64]:
        return None

    def apply(x: Any) -> Any:
        x = Traced(lift(x).node)
        if kind(x.dtype) == "c" or not (x.size or otypes):
            raise Untraceable(f"np.vectorize(math.{function.__name__}) needs real numbers, and at least one")
        floats = x.astype(F64)
        if is_error_function:
            return Traced(pointwise(function.__name__, floats.node))
        return Traced(real_result(getattr(np, function.__name__)(floats), [floats]).node)

    return apply


def _vectorize(pyfunc: Any = None, otypes: Any = None, **others: Any) -> Function:
    if others or (found := vectorized(pyfunc, otypes)) is None:
        raise Untraceable("np.vectorize is compiled only for the functions of math", "use ufuncs and np.where")
    return found


COMPILED[np.vectorize] = _vectorize
