"""The values that a trace read, and the test of whether a later call would read the same.

Arguments and captured state are alike here: each value is reached by a path, and must pass a check.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

MISSING: Any = type("Missing", (), {})()

# How a value is reached from its parent's value `p`, with the key `k`.
_ACCESSES = {
    "args": "args",
    "kwargs": "kwargs",
    "fixed": "{k}",
    "item": "{p}[{k}]",
    "entry": "dict_get({p}, {k}, MISSING)",
    "members": "tuple({p})",
    "bytes": "{p}.tobytes()",
    "attribute": "getattr({p}, {k}, MISSING)",
    "fields": "get_attribute({p}, '__dict__')",
    "slot": "slot_value({p}, {k})",
    "cell": "cell_value({p})",
    "call": "{p}(*{k}[0], **dict({k}[1]))",
}

# What the value `v` must be, given the expectation `e`.
_CHECKS = {
    "none": "",
    "same": "{v} is {e}",
    "alias": "{v} is {e}",  # e is an earlier read
    "equal": "{v} is {e} or equal({v}, {e})",
    "type": "type({v}) is {e}",
    "int64": "type({v}) is int and -(2**63) <= {v} < 2**63",
    "sized": "type({v}) is {e}[0] and len({v}) == {e}[1]",
    "array": "type({v}) is {e}[0] and ({v}.shape, {v}.strides, {v}.dtype, {v}.flags.num & ACCESS_FLAGS) == {e}[1]",
}
_ACCESS_FLAGS = 0x500  # NPY_ARRAY_ALIGNED and NPY_ARRAY_WRITEABLE


class Read:
    __slots__ = ("access", "check", "expected", "is_argument", "key", "parent", "path", "value")

    def __init__(self, parent: Read | None, access: str, key: Any, value: Any) -> None:
        self.parent, self.access, self.key, self.value = parent, access, key, value
        self.is_argument: bool = access in ("args", "kwargs") or bool(
            parent and parent.is_argument and key != "__globals__"
        )
        self.check: str = "none"
        self.expected: Any = None
        # It names the same place in another trace.
        self.path: Hashable = hash((parent and parent.path, access, id(key) if access == "fixed" else key))

    def expect(self, check: str, expected: Any = MISSING) -> None:
        """Without an expectation, the value as it is now sets it."""
        value = self.value
        if check == "type":
            expected = type(value)
        elif check == "sized":
            expected = type(value), len(value)
        elif check == "array":
            expected = type(value), (value.shape, value.strides, value.dtype, value.flags.num & _ACCESS_FLAGS)
        elif check in ("same", "equal"):
            expected = value
        self.check, self.expected = check, expected


def slot_value(instance: Any, slot: Any) -> Any:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return MISSING


def cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def equal(a: Any, b: Any) -> bool:
    """Whether no program can tell two immutable values apart: 1 is not True, 0.0 is not -0.0, and NaN is NaN."""
    if type(a) is not type(b):
        return False
    if type(a) is tuple:
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(equal, a, b)))
    if type(a) is float and a:
        return bool(a == b or (a != a and b != b))
    if isinstance(a, float | complex | np.generic):
        return np.asarray(a).dtype == np.asarray(b).dtype and np.asarray(a).tobytes() == np.asarray(b).tobytes()
    return a is b or bool(a == b)


_NAMES = {
    "ACCESS_FLAGS": _ACCESS_FLAGS,
    "MISSING": MISSING,
    "cell_value": cell_value,
    "dict_get": dict.get,
    "equal": equal,
    "get_attribute": object.__getattribute__,
    "slot_value": slot_value,
}
_GETTERS = {
    access: eval(f"lambda p, k: {text.format(p='p', k='k')}", dict(_NAMES)) for access, text in _ACCESSES.items()
}


def fetch(parent: Read | None, access: str, key: Any = None) -> Read:
    return Read(parent, access, key, _GETTERS[access](parent and parent.value, key))


Binder = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Any, ...] | None]


def binder(reads: Sequence[Read], wanted: Sequence[Read], distinct: Sequence[Read] = ()) -> Binder:
    """A function from a call's arguments to the present values of `wanted`, or to None if a check fails.

    It is generated, because a loop over the reads would cost several times as much on each call. Keys and expectations
    are passed as objects, so nothing of the user's becomes source. It holds no argument alive.
    """
    names = dict(_NAMES)
    variable: dict[Read | None, str] = {read: f"v{number}" for number, read in enumerate(reads)}
    lines = ["def bind(args, kwargs):"]
    for number, read in enumerate(reads):
        names[f"k{number}"] = read.key
        lines.append(f" v{number} = " + _ACCESSES[read.access].format(p=variable.get(read.parent), k=f"k{number}"))
        if read.check == "alias":
            expected = variable[read.expected]
        else:
            names[expected := f"e{number}"] = read.expected
        is_settled = read.access == "fixed" and read.check in ("same", "equal", "type")
        if not is_settled and (test := _CHECKS[read.check].format(v=variable[read], e=expected)):
            lines.append(f" if not ({test}): return None")
    if distinct:
        identities = ", ".join(f"id({variable[read]})" for read in distinct)
        lines.append(f" if len({{{identities}}}) != {len(distinct)}: return None")
    lines.append(f" return ({''.join(variable[read] + ', ' for read in wanted)})")

    def bind(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if "bind" not in names:  # compiled late, since the native guards answer most calls
            exec(compile("\n".join(lines), "<eqsat guards>", "exec"), names)
        return names["bind"](args, kwargs)

    return bind
