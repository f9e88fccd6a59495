"""Stand-ins for lists, dicts and sets: real ones, holding stand-ins, that end the trace when changed."""

import collections
import copy
from collections.abc import Iterable
from typing import Any, NoReturn

from eqsat.frontends.python.refusal import refuse_write

_WRITERS = (
    "__delitem__ __iadd__ __iand__ __imul__ __ior__ __isub__ __ixor__ add append clear difference_update discard "
    "extend insert intersection_update move_to_end pop popitem remove reverse sort symmetric_difference_update update "
    "__missing__"
)


def _read_only(base: Any) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        refuse_write(f"a {base.__name__} that was made outside the call")

    def set_item(self: Any, key: Any, value: Any) -> None:
        # `params["w"] -= step` changes the array, and then stores the same array again.
        if (isinstance(self, dict) and key not in self) or self[key] is not value:
            refuse()

    def plain(self: Any) -> Any:
        return base(None, self) if base is collections.defaultdict else base(self)

    members: dict[str, Any] = {name: refuse for name in _WRITERS.split() if hasattr(base, name)}
    members |= {
        "__new__": lambda _, *args, **kwargs: base(*args, **kwargs),  # `type(xs)(...)` in a library makes a plain one
        "__class__": base,
        "__deepcopy__": lambda self, memo: copy.deepcopy(self.copy(), memo),
    }
    members["__copy__"] = members["copy"] = refuse if base is collections.defaultdict else plain
    if base is not set:
        members["__setitem__"] = set_item
    if issubclass(base, dict):
        members["setdefault"] = lambda self, key, default=None: self[key] if key in self else refuse()
    return type(base.__name__, (base,), members)


READ_ONLY = {base: _read_only(base) for base in (list, set, dict, collections.OrderedDict, collections.defaultdict)}


def empty_like(kind: Any) -> Any:
    return kind.__new__(READ_ONLY[kind])


def fill(container: Any, items: Iterable[Any]) -> None:
    """Put values, or a dict's pairs, into a read-only container."""
    base = container.__class__
    for item in items:
        if issubclass(base, dict):
            base.__setitem__(container, *item)
        else:
            (list.append if base is list else set.add)(container, item)


def contents(container: Any) -> list[Any]:
    """Everything that a container holds, to compare by identity later."""
    return [*container, *container.values()] if isinstance(container, dict) else list(container)
