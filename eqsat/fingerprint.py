"""A digest of the user's rules, cost models and extractors, by their code and by all that it can read."""

import builtins
import contextlib
import copyreg
import dataclasses
import dis
import functools
import hashlib
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

MAX_OBJECTS = 100_000
MAX_ARRAY_BYTES = 64 << 20

# What these give depends only on their arguments, apart from the names that follow. They count by name and version.
_PURE_PACKAGES = frozenset(
    "eqsat eqsat_rules eqsat_extract eqsat_codegen numpy ml_dtypes egglog networkx highspy builtins __future__ abc "  # noqa: SIM905
    "_abc bisect _bisect cmath collections _collections copy copyreg dataclasses enum fractions functools _functools "
    "heapq _heapq itertools math operator _operator statistics types typing".split()
)
_IMPURE_NAMES = frozenset(
    "open input print breakpoint eval exec globals __import__ __globals__ "  # noqa: SIM905
    "random load loadtxt genfromtxt fromfile memmap".split()
)
_REFLECTIVE_NAMES = frozenset({"getattr", "hasattr", "vars", "dir", "__dict__", "attrgetter"})
_GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME")
_HEAP_TYPE = 1 << 9
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice)
_NATIVE_FUNCTIONS = (np.ufunc, type(np.sum), types.MethodDescriptorType, types.WrapperDescriptorType)
_BOOKKEEPING = frozenset(
    "__dict__ __weakref__ __doc__ __annotations__ __dataclass_fields__ __dataclass_params__ __firstlineno__ "  # noqa: SIM905
    "__annotate_func__ __annotations_cache__ __orig_bases__ __repr__ __slotnames__ _abc_impl".split()
)


class _Unknowable(Exception):
    """The behaviour of a value depends on something that cannot be seen from here."""


def fingerprint(value: Any) -> str | None:
    """None if the value may read files, clocks or other state, or is too large to look through."""
    try:
        return _Walk().digest(value)
    except _Unknowable:
        return None


def _is_pure(module: str | None) -> bool:
    parts = (module or "").split(".")
    return parts[0] in _PURE_PACKAGES and _IMPURE_NAMES.isdisjoint(parts)


class _Walk:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.seen: dict[int, tuple[int, Any]] = {}  # it holds each object, so that no other gets its identity
        self.names: set[str] = set()  # that the user's code mentions
        self.modules: list[types.ModuleType] = []  # the user's own

    def digest(self, root: Any) -> str:
        pending, followed = [root], set()
        while pending:
            while pending:
                pending += reversed(list(self.visit(pending.pop())))
            # A module can be passed around, so any name in any of the code may be one of its attributes.
            for module in self.modules:
                for name in sorted(self.names & vars(module).keys()):
                    if (module, name) not in followed:
                        followed.add((module, name))
                        pending += [name, vars(module)[name]]
        if self.names & _IMPURE_NAMES or (self.modules and self.names & _REFLECTIVE_NAMES):
            raise _Unknowable
        return self.hash.hexdigest()

    def note(self, *facts: Any) -> None:
        self.hash.update(ascii(facts).encode())

    def visit(self, value: Any) -> Iterable[Any]:
        """Note what a value is, and give what it holds."""
        if type(value) in _PLAIN:
            self.note(hex(value) if type(value) is int else value, type(value).__name__)
            return ()
        if id(value) in self.seen:
            self.note("again", self.seen[id(value)][0])
            return ()
        if len(self.seen) > MAX_OBJECTS:
            raise _Unknowable
        self.seen[id(value)] = len(self.seen), value
        members = list(self.members(value))
        self.note(type(value).__qualname__, len(members))
        if len(members) > MAX_OBJECTS:
            raise _Unknowable
        return members

    def members(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in (tuple, list):
            return value
        if kind in (dict, types.MappingProxyType):
            return [part for pair in value.items() for part in pair]
        if kind in (set, frozenset):
            return sorted(value, key=repr)
        if kind is types.CodeType:
            return self.code(value)
        if kind is types.FunctionType:
            return self.function(value)
        if kind is types.ModuleType:
            return self.module(value)
        if isinstance(value, type):
            return self.class_(value)
        if kind is types.MethodType:
            return value.__func__, value.__self__
        if kind is types.BuiltinFunctionType:
            self.names.add(value.__name__)
            return value.__qualname__, value.__self__
        if isinstance(value, _NATIVE_FUNCTIONS):
            return self.by_name(getattr(value, "__objclass__", value), value.__name__)
        if kind in (staticmethod, classmethod) or kind is functools._lru_cache_wrapper:
            return (value.__wrapped__,)
        if kind in (property, functools.cached_property):
            return (value.fget if kind is property else value.func,)
        if kind is types.MemberDescriptorType:
            return (value.__name__,)
        if kind is np.ndarray and not value.dtype.hasobject and value.nbytes <= MAX_ARRAY_BYTES:
            return repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
        if kind.__module__.startswith("eqsat"):  # ours keep memos, which are no part of what they mean
            if hasattr(kind, "defining_parts"):
                return kind, value.defining_parts()
            if dataclasses.is_dataclass(value):
                return kind, [getattr(value, field.name) for field in dataclasses.fields(value)]
        return self.state(value)

    def by_name(self, owner: Any, name: str) -> tuple[Any, ...]:
        module = owner.__name__ if isinstance(owner, types.ModuleType) else getattr(owner, "__module__", None)
        if not _is_pure(module):
            raise _Unknowable
        self.names.add(name)
        return module, name, str(getattr(sys.modules.get(str(module).partition(".")[0]), "__version__", ""))

    def code(self, code: types.CodeType) -> tuple[Any, ...]:
        self.names.update(code.co_names)
        if not all(_is_pure(step.argval) for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"):
            raise _Unknowable
        signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames
        return code.co_code, code.co_exceptiontable, code.co_names, code.co_consts, signature

    def function(self, function: types.FunctionType) -> list[Any]:
        members = [function.__name__, function.__defaults__, function.__kwdefaults__, vars(function)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is empty
                members.append(cell.cell_contents)
        scope = function.__globals__
        if _is_pure(home := scope.get("__name__")):
            return [*members, function.__code__.co_qualname, *self.by_name(sys.modules[str(home)], function.__name__)]
        _require_users_own(scope)
        codes = [function.__code__]
        for code in codes:
            codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        read = {step.argval for code in codes for step in dis.get_instructions(code) if step.opname in _GLOBAL_READS}
        captured = {name: scope[name] if name in scope else vars(builtins).get(name) for name in sorted(read)}
        return [*members, function.__code__, captured, _annotations(function)]

    def module(self, module: types.ModuleType) -> tuple[Any, ...]:
        if _is_pure(module.__name__):
            return self.by_name(module, "")
        if "__getattr__" in vars(module) or not hasattr(module, "__file__"):
            raise _Unknowable
        _require_users_own(vars(module))
        self.modules.append(module)
        return (module.__name__,)

    def class_(self, class_: type) -> tuple[Any, ...]:
        is_exported = getattr(sys.modules.get(class_.__module__), class_.__name__, None) is class_
        if not class_.__flags__ & _HEAP_TYPE or (is_exported and _is_pure(class_.__module__)):
            return self.by_name(class_, class_.__qualname__)
        if is_exported:
            _require_users_own(vars(sys.modules[class_.__module__]))
        members = {name: member for name, member in vars(class_).items() if name not in _BOOKKEEPING}
        return class_.__qualname__, type(class_), class_.__bases__, members

    def state(self, value: Any) -> list[Any]:
        """What pickle would save, and the instance's attributes, of which it may leave some out."""
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            raise _Unknowable from error
        parts = [reduced] if isinstance(reduced, str) else [*reduced[:3], *(list(rest or ()) for rest in reduced[3:5])]
        return [type(value), *parts, getattr(value, "__dict__", None)]


def _annotations(function: types.FunctionType) -> str:
    """They say what kind each variable of a rule is."""
    try:
        return repr(function.__annotations__)
    except NameError:  # Python 3.14 evaluates them only now
        return ""


def _require_users_own(scope: dict[str, Any]) -> None:
    """The rest of the standard library reaches the outside world. Other code is judged by what it refers to."""
    if str(scope.get("__name__")).partition(".")[0] in sys.stdlib_module_names:
        raise _Unknowable
