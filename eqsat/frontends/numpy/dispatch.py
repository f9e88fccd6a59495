"""What every NumPy function shares: `out=`, fresh results, and the choice between compiling and calling it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.errors import ProgramError
from eqsat.frontends.numpy import opaque
from eqsat.frontends.numpy.conversion import adopt, convert, leaves, map_leaves, stretch
from eqsat.frontends.numpy.masked import Masked
from eqsat.frontends.numpy.refusals import Declined, Untraceable, invalid, plain_array_written, user_line
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import COMPILED, METHODS, Array, Function, Traced, name_of


def implements(
    *functions: Any, method: str = "", views: bool = False, creates: bool = False, masked: Function | None = None
) -> Callable[[Function], Function]:
    """Register a definition of NumPy functions, and of an array method with the same parameters.

    Unless it `views`, its results are copies. Unless it `creates`, NumPy itself serves calls on plain Python values.
    `masked` adapts it to operands such as `x[mask]`.
    """

    def register(definition: Function) -> Function:
        for function in functions:
            COMPILED[function] = make_entry(function, definition, views, creates, masked)
        if method:
            METHODS[method] = COMPILED[functions[0]]
        return definition

    return register


def make_entry(
    function: Any, definition: Function, views: bool = False, creates: bool = False, masked: Function | None = None
) -> Function:
    code = getattr(definition, "__code__", None)
    takes_out = code is not None and "out" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    def entry(*args: Any, **keywords: Any) -> Any:
        arrays = [x for x in leaves((args, *keywords.values())) if isinstance(x, Traced | np.ndarray)]
        if not arrays and not creates:
            return adopt(function(*args, **keywords))
        keywords = {name: value for name, value in keywords.items() if value is not np._NoValue}  # type: ignore[attr-defined]
        out = keywords.get("out") if takes_out else keywords.pop("out", None)
        try:
            if masked and any(type(x) is Masked for x in arrays):
                value = masked(definition, *args, **keywords)
            else:
                value = definition(*args, **keywords)
        except ProgramError as error:
            raise error if str(error).startswith(str(user_line())) else invalid(str(error)) from None
        except (Declined, TypeError) as error:
            cause = str(error) if isinstance(error, Declined) else _mismatch(definition, args, keywords)
            if cause is None:
                raise
            if isinstance(error, TypeError) and (simpler := _respelt(function, definition, args, keywords)):
                return entry(*simpler[0], **({} if out is None else {"out": out}) | simpler[1])
            if not opaque.is_pure(function) or (takes_out and out is not None):
                raise Untraceable(f"{name_of(function)} is not compiled: {cause}") from None
            value = opaque.call(function, *args, **keywords)
        if out is not None and not takes_out:
            if isinstance(out, Traced) and out.dtype != value.dtype:
                raise Untraceable(f"{name_of(function)} is not compiled with an `out` of another dtype")
            return deliver_whole(value, out)
        if views or (takes_out and any(value is x for x in arrays)):
            return value
        ordered = all(type(x) is not Traced or x.is_ordered for x in arrays)
        return map_leaves(functools.partial(_fresh, ordered), value)

    entry.__name__ = getattr(function, "__name__", "")
    return entry


def _mismatch(definition: Function, args: Any, keywords: Any) -> str | None:
    try:
        inspect.signature(definition).bind(*args, **keywords)
    except TypeError as error:
        return str(error)
    return None


def _respelt(function: Any, definition: Function, args: Any, keywords: Any) -> tuple[Any, dict[str, Any]] | None:
    """The same call with its options by name, and without those at NumPy's default, if the definition takes that."""
    try:
        signature = inspect.signature(function)
        given = signature.bind(*args, **keywords).arguments
    except (TypeError, ValueError):
        return None
    required, options = [], {}
    for name, value in given.items():
        parameter = signature.parameters[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return None
        if parameter.default is parameter.empty:
            required.append(value)
        elif value is not parameter.default:
            options[name] = value
    others = {name: value for name, value in options.items() if name != "out"}
    return None if _mismatch(definition, required, others) else (required, options)


def _fresh(ordered: bool, x: Any) -> Any:
    if type(x) is not Traced:
        return x
    copy = Traced(x.node, x.flavour)
    copy.buffer.known_layout = x.ndim < 2 or (ordered and x.buffer.known_layout)
    return copy


def destination(out: Array) -> Traced:
    if isinstance(out, np.ndarray):
        raise plain_array_written()
    if out is ...:
        raise Untraceable("`out=...` is not compiled", "wrap the result in np.asarray")
    if not isinstance(out, Traced) or out.flavour is not Flavour.ARRAY:
        raise TypeError("only an array can be written to")
    return out


def deliver_whole(value: Any, out: Array, casting: Any = "same_kind") -> Any:
    """As `deliver`, for a function that does not broadcast its result."""
    if isinstance(out, Traced) and out.shape != value.shape:
        raise ProgramError(f"{user_line()}: a result of shape {value.shape} does not fit `out` of shape {out.shape}")
    return deliver(value, out, casting)


def deliver(value: Any, out: Array, casting: Any = "same_kind", where: Array = True) -> Any:
    """The value, or `out` once the value is in it."""
    if out is None:
        return value
    out = destination(out)
    if value.dtype != out.dtype and not np.can_cast(value.dtype, out.dtype, casting):
        raise TypeError(f"{user_line()}: cannot cast from {value.dtype} to {out.dtype} by the rule {casting!r}")
    node = convert(value, out.dtype)
    if where is not True:
        if isinstance(where, Traced | np.ndarray) and where.dtype != bool:
            raise TypeError(f"{user_line()}: `where` must be boolean, not {where.dtype}")
        node = np.where(where, Traced(node), out).node  # type: ignore[attr-defined]
    out.write(stretch(node, out.shape))
    return out
