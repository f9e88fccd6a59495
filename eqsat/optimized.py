"""What `optimize` returns, whatever the front end."""

import importlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from eqsat.compiled import Compiled
from eqsat.errors import ProgramError, unknown_name
from eqsat.options import Options
from eqsat.report import Report

MAX_SPECIALISATIONS = 64

Value = TypeVar("Value")


def _back_end(name: str) -> Any:
    return importlib.import_module(f"eqsat_codegen.{name}")


FORMS: dict[str, Callable[[Any], str]] = {
    "numpy": lambda compiled: _back_end("numpy_source").emit(compiled.chosen),
    "stablehlo": lambda compiled: _back_end("stablehlo").emit(compiled.chosen),
    "linalg": lambda compiled: _back_end("linalg").emit(compiled.chosen, "linalg"),
    "linalg-map": lambda compiled: _back_end("linalg").emit(compiled.chosen, "linalg-map"),
    "flow": lambda compiled: _back_end("linalg").emit(compiled.chosen, "flow"),
    "llvm": lambda compiled: compiled.llvm(),
}


class BoundedCache(Generic[Value]):
    """Keeps the values that were used most recently.

    It has no lock, which a fork could leave held: each step is one atomic operation on the dictionary.
    """

    def __init__(self) -> None:
        self.capacity = MAX_SPECIALISATIONS
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable) -> Value | None:
        try:
            self._values.move_to_end(key)
            return self._values[key]
        except KeyError:
            return None

    def put(self, key: Hashable, value: Value) -> Value:
        self._values[key] = value
        while len(self._values) > self.capacity:
            self._values.popitem(last=False)
        return value

    def get_or_make(self, key: Hashable, make: Callable[[], Value]) -> Value:
        value = self.get(key)
        return self.put(key, make()) if value is None else value

    def newest_first(self) -> list[Value]:
        return list(self._values.values())[::-1]

    def __len__(self) -> int:
        return len(self._values)


class Optimized:
    """A callable that compiles once for each kind of arguments, and shows what it compiled last.

    A front end defines `specialise` and `__call__`, keeps what it compiled in `specialisations`, and sets `latest`.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.specialisations: BoundedCache[Any] = BoundedCache()
        self.latest: Compiled | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def specialise(self, *args: Any, **kwargs: Any) -> Any:
        """Compile for arguments like these, without running."""
        raise NotImplementedError

    def current(self) -> Compiled:
        """The compilation that `report`, `emit`, `explain` and `why_not` describe."""
        if self.latest is None:
            raise ProgramError("nothing is compiled yet: call the function once, or give `optimize` example arguments")
        return self.latest

    def route_calls_to(self, target: Callable[..., Any]) -> None:
        """Make `self(...)` be `target(...)`, with no Python frame in between.

        Python looks `__call__` up on the class, so the object moves to a class of its own.
        """
        shared = type(self)
        if "_unshared" not in vars(shared):
            members = {"_unshared": True, "__module__": shared.__module__, "__doc__": shared.__doc__}
            self.__class__ = type(shared.__name__, (shared,), members)
        type(self).__call__ = staticmethod(target)  # type: ignore[method-assign]

    @property
    def report(self) -> Report:
        """What the compilation did."""
        return self.current().report

    def emit(self, form: str) -> str:
        """The chosen program as text, in one of `FORMS`."""
        if not isinstance(form, str) or form not in FORMS:
            raise unknown_name("form", form, FORMS)
        return FORMS[form](self.current())

    def explain(self) -> Any:
        """The program before and after, and the rules that the chosen one owes to."""
        return importlib.import_module("eqsat.explain").explain(self.current())

    def why_not(self, rule: Any) -> Any:
        """Why the chosen program does not use a rule."""
        return importlib.import_module("eqsat.explain").why_not(self.current(), rule, self.binder())

    def binder(self) -> Callable[..., Any]:
        """From the arguments of a call to the arrays that the current program takes, or None if they do not fit."""
        return lambda args, kwargs: None if kwargs else args

    def picture(self) -> Any:
        """The program before and after, and the e-graph: to show in a notebook, or to `save` as HTML or SVG."""
        return importlib.import_module("eqsat.explain").picture(self.current())
