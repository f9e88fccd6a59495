"""Versions of `type`, `isinstance` and their kin that answer for the real value behind a stand-in."""

from __future__ import annotations

import types
import typing
from typing import TYPE_CHECKING, Any

from eqsat.frontends.numpy.trace import Traced
from eqsat.frontends.python.classes import Shadow

if TYPE_CHECKING:
    from eqsat.frontends.python.capture import Capture


def introspection(capture: Capture) -> dict[int, Any]:
    """The replacements, by the id of the builtin."""

    def real_type(value: Any) -> Any:
        if isinstance(value, Traced):
            return value.python_type
        if (read := capture.origin(value)) is not None:
            return type(read.value)
        return capture.real(type(value))

    def real_classes(classes: Any) -> Any:
        if type(classes) is tuple:
            return tuple(map(real_classes, classes))
        if type(classes) in (types.UnionType, type(typing.Optional[int])):  # noqa: UP045
            return real_classes(classes.__args__)
        return capture.real(classes)

    def is_instance(value: Any, classes: Any) -> bool:
        kind = real_type(value)
        if kind is not type(value):
            return issubclass(kind, real_classes(classes))
        return isinstance(value, real_classes(classes)) or (type(kind) is Shadow and _derives(kind, classes))

    def type_of(value: Any, *definition: Any) -> Any:
        if definition:
            return type(value, *definition)
        kind = real_type(value)
        is_local = kind is type(value) and kind.__module__ != "builtins" and not isinstance(value, Traced)
        return kind if is_local and not kind.__module__.startswith("numpy") else capture.stand_in_for_fixed(kind)

    def has_attribute(value: Any, name: str) -> bool:
        return hasattr(value.python_type if isinstance(value, Traced) else value, name)

    def get_attribute(value: Any, name: str, *default: Any) -> Any:
        return default[0] if default and not has_attribute(value, name) else getattr(value, name)

    replacements = {
        type: type_of,
        isinstance: is_instance,
        issubclass: lambda cls, classes: issubclass(capture.real(cls), real_classes(classes)),
        hasattr: has_attribute,
        getattr: get_attribute,
        callable: lambda value: callable(capture.real(value)),
    }
    return {id(builtin): replacement for builtin, replacement in replacements.items()}


def _derives(local_class: type, classes: Any) -> bool:
    """For a class that the traced code has defined, whose bases are shadows."""
    options = classes if type(classes) is tuple else (classes,)
    return any(base is option for base in local_class.__mro__ for option in options)
