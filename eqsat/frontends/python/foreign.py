"""Code that is not the user's: what a trace may run as it is, and what ends a trace."""

import builtins
import enum
import inspect
import operator
import sys
import types
from typing import Any, NoReturn

import numpy as np

from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.python.refusal import MOVE_IT_OUT

# Tracing into these would only end, later and far from the user's line, at their compiled code.
_LIBRARIES = {"numpy", "scipy", "jax", "jaxlib", "torch", "numba", "pandas", "xarray", "dask", "ml_dtypes", "eqsat"}
_FOREIGN = (_LIBRARIES | sys.stdlib_module_names) - {"__main__", "argparse"}

# They touch only what they are given, and that is stand-ins.
_PURE_MODULES = {
    *("abc", "bisect", "cmath", "collections", "contextlib", "copy", "dataclasses", "enum", "fractions", "functools"),
    *("heapq", "itertools", "math", "numbers", "operator", "re", "statistics", "string", "typing", "collections_abc"),
}
_IMPURE_BUILTINS = {"breakpoint", "eval", "exec", "globals", "id", "input", "open", "print"}
_PURE_TYPES = (types.SimpleNamespace, types.NoneType, types.FunctionType, types.MethodType, types.EllipsisType)

_PLAIN_TYPES = {bool, int, float, complex, str, bytes, range, types.NoneType, types.EllipsisType}
_PLAIN_TYPES |= {types.NotImplementedType, object, types.GenericAlias, types.UnionType, np.finfo, np.iinfo}
_PLAIN_TYPES |= {type(sys.float_info), type(sys.version_info)}
_PLAIN_NAMES = {"fractions.Fraction", "re.Pattern", "_collections._tuplegetter", "collections._tuplegetter"}


def _package(module: Any) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_foreign_module(name: Any) -> bool:
    if _package(name) not in _FOREIGN:
        return False
    # A user's own `signal.py` or `statistics.py` may hide a module of the standard library.
    file = getattr(sys.modules.get(_package(name)), "__file__", None)
    return _package(name) in _LIBRARIES or file is None or file.startswith(_STANDARD_LIBRARY)


_STANDARD_LIBRARY = (enum.__file__.removesuffix("enum.py"), sys.base_exec_prefix)


def is_plain(value: Any) -> bool:
    """Whether a value is immutable all the way down, so that a trace may use it as it is."""
    kind = type(value)
    if kind in _PLAIN_TYPES or issubclass(kind, np.dtype):
        return True
    if issubclass(kind, np.generic):
        return kind is not np.void
    if kind is slice:
        return is_plain((value.start, value.stop, value.step))
    if kind in (tuple, frozenset):
        return all(map(is_plain, value))
    if issubclass(kind, enum.Enum):
        return _is_plain_enum(kind)
    if issubclass(kind, type):
        return issubclass(value, enum.Enum) and _is_plain_enum(value)
    return kind.__module__ in ("typing", "dataclasses") or f"{kind.__module__}.{kind.__name__}" in _PLAIN_NAMES


def _is_plain_enum(kind: Any) -> bool:
    own = [member for base in kind.__mro__ if not is_foreign_module(base.__module__) for member in vars(base).values()]
    code = [getattr(member, "fget", member) for member in own]
    has_methods = any(not is_foreign_module(f.__module__) for f in code if isinstance(f, types.FunctionType))
    return not has_methods and all(is_plain(member.value) for member in kind)


def is_pure(function: Any) -> bool:
    """Whether a foreign function or class has no state of its own and no side effect."""
    if isinstance(function, type) and (
        issubclass(function, BaseException | np.generic | np.dtype) or function in _PURE_TYPES
    ):
        return True
    if isinstance(function, operator.attrgetter | operator.itemgetter):
        return is_plain(function.__reduce__()[1])
    if not isinstance(function, type) and not inspect.isroutine(function):
        return False
    owner = getattr(function, "__self__", getattr(function, "__objclass__", None))
    if owner is not None and not isinstance(owner, types.ModuleType) and not isinstance(function, type):
        return is_pure(owner) if isinstance(owner, type) else is_plain(owner)
    module = getattr(function, "__module__", None)
    if module == "builtins":
        name = function.__name__
        return getattr(builtins, name, None) is function and name not in _IMPURE_BUILTINS
    return _package(module).lstrip("_") in _PURE_MODULES and is_foreign_module(module)


class Foreign:
    """Stands for a value that a trace may hold and pass around, but not use."""

    def __init__(self, reason: str, advice: str) -> None:
        object.__setattr__(self, "refusal", (reason, advice))

    def __getattribute__(self, name: str) -> Any:
        return Foreign if name == "__class__" else _refuse_use(self)


def _refuse_use(foreign: Foreign, *args: Any, **kwargs: Any) -> NoReturn:
    raise Untraceable(*object.__getattribute__(foreign, "refusal"))


_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_PROTOCOLS = (
    "call setattr delattr dir repr str format bytes hash bool int float complex index round trunc floor ceil len iter "
    "next reversed contains getitem setitem delitem enter exit neg pos abs invert eq ne lt le gt ge fspath "
    "instancecheck subclasscheck array array_ufunc array_function"
)
for _name in _PROTOCOLS.split() + [side + symbol for symbol in _OPERATORS.split() for side in ("", "r")]:
    setattr(Foreign, f"__{_name}__", _refuse_use)


def foreign(value: Any) -> Foreign:
    return Foreign(*_objection(value))


def refusal_to_use(value: Any) -> Untraceable:
    return Untraceable(*_objection(value))


def _objection(value: Any) -> tuple[str, str]:
    """The reason, which names the value, and the advice."""
    kind = type(value)
    if issubclass(kind, np.ndarray):
        what = f"of dtype {value.dtype}" if kind is np.ndarray else f"of the subclass {kind.__name__}"
        return f"it uses an array {what}", "pass a plain ndarray of numbers"
    is_named = issubclass(kind, type) or inspect.isroutine(value)
    name = getattr(value, "__qualname__", kind.__name__) if is_named else f"an instance of {kind.__qualname__}"
    home = f"{getattr(value, '__module__', '')} {type(getattr(value, '__self__', '')).__module__}" if is_named else ""
    if "random" in home + kind.__module__ or name.endswith(".rvs"):
        return f"it draws random numbers, with {name}", "draw them outside, and pass them as an argument"
    return f"it uses {name}, which eqsat cannot trace and does not know to be free of side effects", MOVE_IT_OUT
