"""A stand-in for each value that a traced call can reach, so that the trace touches nothing real."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eqsat.frontends import numpy as numpy_api
from eqsat.frontends.numpy.conversion import lift
from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.numpy.trace import Trace
from eqsat.frontends.python import classes, containers, functions, inputs
from eqsat.frontends.python.distributions import distribution_stand_in
from eqsat.frontends.python.foreign import Foreign, foreign, is_foreign_module, is_plain, is_pure
from eqsat.frontends.python.introspection import introspection
from eqsat.frontends.python.reads import MISSING, Read, fetch
from eqsat.frontends.python.refusal import MOVE_IT_OUT, refuse_write

MAX_READS = 50_000
MAX_SEPARATE_ITEMS = 64  # a longer sequence of plain values is one constant
MAX_CONTAINER_ITEMS = 5_000
MAX_SCALARS = 256  # further numbers are constants

_CachedFunction = type(functools.cache(len))


class Transparent:
    """A callable that a trace looks through, to its `__wrapped__`."""

    binds: bool  # whether it is a method when it is found on a class


class Capture:
    def __init__(self, trace: Trace, numbers: inputs.Numbers) -> None:
        self.trace, self.numbers = trace, numbers
        self.reads: list[Read] = []
        self.inputs: list[inputs.Input] = []  # in the order of the parameters
        self.code: set[types.CodeType] = set()
        self.globals: dict[int, functions.Globals] = {}
        self.final_checks: list[Callable[[], None]] = []  # for the writes that no hook sees
        self._met: dict[int, tuple[Read, Any]] = {}  # by the real value's id
        self._origins: dict[int, Read] = {}  # by the stand-in's id
        self._scalars = 0
        self._introspection = introspection(self)

    def read(self, parent: Read | None, access: str, key: Any = None) -> Read:
        return self.record(fetch(parent, access, key))

    def record(self, read: Read) -> Read:
        if len(self.reads) >= MAX_READS:
            raise Untraceable(f"it reads more than {MAX_READS} Python values", "put the numbers into arrays")
        self.reads.append(read)
        return read

    def stand_in(self, read: Read) -> Any:
        """The value that the traced code gets for a read. This also decides the read's check."""
        value = read.value
        if value is MISSING:
            read.expect("same")
            return value
        if inputs.is_number(value) and self._scalars < MAX_SCALARS and self.numbers.is_parameter(read):
            self._scalars += 1
            read.expect("int64" if type(value) is int else "type")
            is_numpy = isinstance(value, np.generic)
            traced = self.trace.argument(value) if is_numpy else self.trace.scalar_argument(value)
            self.inputs.append(inputs.Input(read, traced))
            return traced
        if type(value) is tuple:
            return self._tuple(read)
        if is_plain(value):
            read.expect("equal")
            return value
        if self.has_met(read):
            return self.stand_in_met(read)
        return self.remember(read, self._new_stand_in(read))

    def stand_in_for_fixed(self, value: Any) -> Any:
        """For a value that the checks so far have already settled."""
        first, stand_in = self._met.get(id(value), (None, None))
        if value is None or (first and first.check == "same"):
            return stand_in
        return self.stand_in(self.read(None, "fixed", value))

    def item_stand_ins(self, read: Read) -> list[Any]:
        sequence = read.value
        if len(sequence) > MAX_SEPARATE_ITEMS and all(map(is_plain, sequence)):
            self.read(read, "members").expect("equal")
            return list(sequence)
        return [self.stand_in(self.read(read, "item", number)) for number in range(len(sequence))]

    def has_met(self, read: Read) -> bool:
        return id(read.value) in self._met

    def stand_in_met(self, read: Read) -> Any:
        first, stand_in = self._met[id(read.value)]
        if first is not read:
            read.expect("alias", first)
        return stand_in

    def remember(self, read: Read, stand_in: Any) -> Any:
        self._met.setdefault(id(read.value), (read, stand_in))
        self._origins.setdefault(id(stand_in), read)
        return stand_in

    def origin(self, stand_in: Any) -> Read | None:
        """The read that a value stands for, or None if the traced code made it."""
        return self._origins.get(id(stand_in))

    def real(self, value: Any) -> Any:
        read = self.origin(value)
        return value if read is None else read.value

    def distinct_objects(self) -> list[Read]:
        """The reads whose checks would pass if two of them became one object."""
        return [read for read, _ in self._met.values() if read.check in ("array", "sized", "type")]

    def watch(self, container: Any, what: str) -> None:
        before = containers.contents(container)

        def check_unchanged() -> None:
            after = containers.contents(container)
            if len(after) != len(before) or not all(map(operator.is_, after, before)):
                refuse_write(what)

        self.final_checks.append(check_unchanged)

    def all_code(self) -> Iterator[types.CodeType]:
        return (nested for code in self.code for nested in functions.nested_code(code))

    def _new_stand_in(self, read: Read) -> Any:
        value = read.value
        kind = type(value)
        if kind in inputs.ARRAY_TYPES:
            return self._array(read)
        if kind in containers.READ_ONLY:
            return self._container(read)
        if issubclass(kind, types.ModuleType):
            return functions.module_stand_in(self, read)
        if kind is types.FunctionType and not is_foreign_module(value.__globals__.get("__name__")):
            return functions.copy_function(self, read)
        if issubclass(kind, type) and classes.can_shadow(value):
            return classes.shadow_class(self, read)
        if issubclass(kind, Transparent):
            read.expect("same")
            inner = self.stand_in_for_fixed(value.__wrapped__)
            return inner if value.binds else staticmethod(inner)
        if kind is types.SimpleNamespace or classes.can_shadow(kind):
            return classes.instance_stand_in(self, read)
        if callable(value) and (composed := self._composed_callable(read)) is not None:
            return composed
        if (trusted := self._trusted(value)) is not None:
            read.expect("equal" if kind is types.BuiltinMethodType else "same")
            return trusted
        read.expect("same" if issubclass(kind, type) else "type")
        return foreign(value)

    def _trusted(self, value: Any) -> Any:
        if id(value) in self._introspection:
            return self._introspection[id(value)]
        if (traced_version := numpy_api.stand_in(value)) is not None:
            return traced_version
        return value if callable(value) and is_pure(value) else distribution_stand_in(value)

    def _array(self, read: Read) -> Any:
        array = read.value
        read.expect("array")
        if not inputs.is_compilable(array):
            return foreign(array)
        is_staged = inputs.needs_staging(array)
        traced = self.trace.argument(inputs.staged(array) if is_staged else np.asarray(array))
        self.inputs.append(inputs.Input(read, traced, is_staged))
        if read.path in self.numbers.pinned and inputs.is_table(read):
            # It stays a parameter too, so that an overlap with a written array is seen.
            self.read(read, "bytes").expect("equal")
            return lift(np.array(array))
        return traced

    def _tuple(self, read: Read) -> Any:
        read.expect("sized")
        return tuple(self.item_stand_ins(read))

    def _container(self, read: Read) -> Any:
        real = read.value
        is_list, what = type(real) is list, f"a {type(real).__name__} that was made outside the call"
        if len(real) > MAX_CONTAINER_ITEMS:
            read.expect("type")
            return Foreign(f"it uses a {type(real).__name__} of over {MAX_CONTAINER_ITEMS} items", "use an array")
        if not is_list and not all(map(self._equals_its_stand_in, real)):
            read.expect("type")
            return Foreign(f"it uses {what}, with keys that are not plain values", MOVE_IT_OUT)
        read.expect("sized")
        container = self.remember(read, containers.empty_like(type(real)))
        if is_list:
            containers.fill(container, self.item_stand_ins(read))
        else:
            self.read(read, "members").expect("equal")
            pairs = ((key, self.stand_in(self.read(read, "entry", key))) for key in list(real))
            containers.fill(container, pairs if isinstance(real, dict) else real)
        self.watch(container, what)
        return container

    def _equals_its_stand_in(self, key: Any) -> bool:
        return is_plain(key) or (isinstance(key, type) and self._trusted(key) == key)

    def _composed_callable(self, read: Read) -> Any:
        """A callable that is made of other values, and that Python makes anew on each use."""
        value = read.value

        def part(name: str) -> Any:
            return self.stand_in(self.read(read, "attribute", name))

        if type(value) is functools.partial:
            read.expect("type")
            return functools.partial(part("func"), *part("args"), **part("keywords"))
        if type(value) is types.MethodType and not is_foreign_module(getattr(value, "__module__", None)):
            read.expect("type")
            return types.MethodType(part("__func__"), part("__self__"))
        if type(value) is types.BuiltinMethodType and type(value.__self__) in (*containers.READ_ONLY, np.ndarray):
            read.expect("equal")
            return getattr(part("__self__"), value.__name__, None)
        if type(value) is _CachedFunction and value.cache_parameters()["maxsize"] != 0:
            read.expect("same")
            return functools.partial(self._call_cached, read, {})
        return None

    def _call_cached(self, function: Read, results: dict[Any, Any], /, *args: Any, **kwargs: Any) -> Any:
        """A memoised function is a table that may hold old answers, so the guards look the real one up."""
        key = (args, tuple(kwargs.items()))
        if not is_plain(key):
            raise Untraceable(f"it passes computed values to the memoised {function.value.__name__}", MOVE_IT_OUT)
        if repr(key) not in results:
            results[repr(key)] = self.stand_in(self.read(function, "call", key))
        return results[repr(key)]
