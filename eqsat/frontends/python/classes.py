"""Stand-ins for the user's classes and their instances.

A shadow is a class with the same members as the real one, each replaced by its stand-in on first use. So methods,
properties, operators, `super()` and construction all work as Python defines them. An object from outside the call is
an instance of the shadow that fetches each attribute on first use.
"""

from __future__ import annotations

import abc
import functools
import gc
import types
import typing
from typing import TYPE_CHECKING, Any

from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.python.foreign import is_foreign_module, is_plain
from eqsat.frontends.python.reads import MISSING, Read
from eqsat.frontends.python.refusal import MOVE_IT_OUT, refuse_write

if TYPE_CHECKING:
    from eqsat.frontends.python.capture import Capture

_METACLASSES = (type, abc.ABCMeta, type(typing.Protocol))
_MARKERS = (object, abc.ABC, typing.Generic, typing.Protocol)
_STORAGE = (tuple, types.SimpleNamespace)
_KEPT = {"__module__", "__doc__", "__annotations__", "__dataclass_fields__", "__dataclass_params__", "__match_args__"}
_DROPPED = {"__dict__", "__weakref__", "__slots__", "__slotnames__", "__init_subclass__", "__abstractmethods__"}
_READ_ALL_STATE = {"__dict__", "__dir__", "__getstate__", "__reduce__", "__reduce_ex__"}


def can_shadow(cls: type) -> bool:
    own = [base for base in cls.__mro__ if base not in _MARKERS + _STORAGE]
    is_python = all(not is_foreign_module(base.__module__) and "__getattribute__" not in vars(base) for base in own)
    return bool(own) and is_python and type(cls) in _METACLASSES


class Shadow(type):
    def __setattr__(cls, name: str, value: Any = MISSING) -> None:
        if name == "__slotnames__":  # the `copy` module's own note
            super().__setattr__(name, value)
        elif value is MISSING or getattr(cls, name, MISSING) is not value:
            refuse_write(f"the class attribute {cls.__name__}.{name}")

    __delattr__ = __setattr__


class _Instance:
    """The base of every shadow."""

    def __getattribute__(self, name: str) -> Any:
        if mirror := _mirror_of(self):
            mirror.fetch_all() if name in _READ_ALL_STATE else mirror.fetch(name)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        # `self.w -= step` changes the array, and then stores the same array again.
        mirror = _mirror_of(self)
        is_computed = any(isinstance(vars(base).get(name), _DataMember) for base in type(self).__mro__)
        if mirror and not is_computed and mirror.fetch(name) is not value:
            refuse_write(f"the attribute {name!r} of a {type(self).__name__}")
        object.__setattr__(self, name, value)


def _mirror_of(instance: Any) -> _Mirror | None:
    mirror: _Mirror | None = type(instance)._eqsat_mirrors.get(id(instance))
    return mirror


class _Member:
    """A member of a real class, fetched when it is first used."""

    def __init__(self, capture: Capture, members: Read, name: str) -> None:
        self.capture, self.members, self.name = capture, members, name

    @functools.cached_property
    def value(self) -> Any:
        capture = self.capture
        read = capture.read(self.members, "entry", self.name)
        real = read.value
        read.expect("same")
        if type(real) in (staticmethod, classmethod):
            return type(real)(capture.stand_in_for_fixed(real.__func__))
        if type(real) is property:
            return property(*map(capture.stand_in_for_fixed, (real.fget, real.fset, real.fdel)))
        if type(real) is functools.cached_property:
            cached = functools.cached_property(capture.stand_in_for_fixed(real.func))
            cached.attrname = real.attrname
            return cached
        value = capture.stand_in(read)
        if hasattr(type(real), "__get__") and not hasattr(type(value), "__get__") and not is_plain(real):
            raise Untraceable(f"it uses {self.name!r}, a {type(real).__name__}", MOVE_IT_OUT)
        return value

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        value = self.value
        return type(value).__get__(value, instance, owner) if hasattr(type(value), "__get__") else value


class _DataMember(_Member):
    def __set__(self, instance: Any, value: Any) -> None:
        type(self.value).__set__(self.value, instance, value)

    def __delete__(self, instance: Any) -> None:
        type(self.value).__delete__(self.value, instance)


def shadow_class(capture: Capture, read: Read) -> Any:
    real = read.value
    read.expect("same")
    # The size tells of a new member, which may hide an inherited one.
    members = capture.read(None, "fixed", _class_dict(real))
    members.expect("sized")
    namespace: dict[str, Any] = {"__qualname__": real.__qualname__, "_eqsat_mirrors": {}}
    for name, member in vars(real).items():
        if name in _KEPT or (member is None and name.startswith("__")):
            namespace[name] = member
        elif name not in _DROPPED and type(member) is not types.MemberDescriptorType:
            namespace[name] = (_DataMember if hasattr(type(member), "__set__") else _Member)(capture, members, name)
    bases = [capture.stand_in_for_fixed(base) for base in real.__bases__ if base not in _MARKERS + _STORAGE]
    storage = [base for base in real.__bases__ if base in _STORAGE]
    return capture.remember(read, Shadow(real.__name__, (*(bases or [_Instance]), *storage), namespace))


def _class_dict(cls: type) -> dict[str, Any]:
    """The dict behind a class's read-only view of it, which the native guards can search."""
    members: dict[str, Any] = gc.get_referents(vars(cls))[0]
    return members


def slots_of(cls: type) -> dict[str, Any]:
    members = (item for base in reversed(cls.__mro__) if base not in _STORAGE for item in vars(base).items())
    return {name: member for name, member in members if type(member) is types.MemberDescriptorType}


class _Mirror:
    """Fills an instance of a shadow from the object that it stands for."""

    def __init__(self, capture: Capture, read: Read, instance: Any) -> None:
        self.capture, self.read, self.name = capture, read, type(instance).__name__
        self.state = state_of(instance)
        self.slots = slots_of(type(read.value))
        self.fields = capture.read(read, "fields") if type(read.value).__dictoffset__ else None
        self.fetched: dict[str, Any] = {}
        self.is_complete = False
        capture.final_checks.append(self._check_unchanged)

    def fetch(self, name: str) -> Any:
        if name not in self.fetched:
            value = MISSING
            if name in self.slots:
                value = self.capture.stand_in(self.capture.read(self.read, "slot", self.slots[name]))
            elif self.fields:
                value = self.capture.stand_in(self.capture.read(self.fields, "entry", name))
            self.fetched[name] = value
            if value is not MISSING:
                self.state.setdefault(name, value)
        return self.fetched[name]

    def fetch_all(self) -> None:
        if self.is_complete:
            return
        self.is_complete = True
        if self.fields:
            self.fields.expect("sized")
            self.capture.read(self.fields, "members").expect("equal")
        for name in [*self.slots, *(self.fields.value if self.fields else ())]:
            if self.fetch(name) is not MISSING:
                self.state[name] = self.state.pop(name)  # into the real object's order

    def _check_unchanged(self) -> None:
        for name in self.state.keys() | self.fetched.keys():
            if self.state.get(name, MISSING) is not self.fetched.get(name, MISSING):
                refuse_write(f"the attribute {name!r} of a {self.name}")


def state_of(instance: Any) -> dict[str, Any]:
    state: dict[str, Any] = object.__getattribute__(instance, "__dict__")
    return state


def instance_stand_in(capture: Capture, read: Read) -> Any:
    real = read.value
    shadow = capture.stand_in_for_fixed(type(real))
    if isinstance(real, tuple):
        read.expect("sized")
        instance = tuple.__new__(shadow, capture.item_stand_ins(read))
    else:
        read.expect("type")
        instance = (types.SimpleNamespace if isinstance(real, types.SimpleNamespace) else object).__new__(shadow)
    capture.remember(read, instance)
    mirror = _Mirror(capture, read, instance)
    if shadow is not types.SimpleNamespace:
        shadow._eqsat_mirrors[id(instance)] = mirror
    if isinstance(real, types.SimpleNamespace):  # its methods are compiled, and look at the state directly
        mirror.fetch_all()
    return instance
