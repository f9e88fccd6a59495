"""From what a traced call returned, to a recipe that builds the same from a real call's values."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.frontends.numpy.conversion import lift
from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.numpy.trace import Flavour, Placement, Traced
from eqsat.frontends.python import classes
from eqsat.frontends.python.capture import Capture
from eqsat.frontends.python.foreign import is_plain, is_pure
from eqsat.frontends.python.reads import Read

Values = Sequence[Any]


@dataclass(frozen=True)
class Output:
    """A result of the program."""

    number: int
    flavour: Flavour

    def __call__(self, outputs: Values, given: Values) -> Any:
        array = outputs[self.number]
        return array if self.flavour is Flavour.ARRAY else array[()] if self.flavour is Flavour.SCALAR else array.item()


@dataclass(frozen=True)
class Given:
    """An argument or a captured value, itself."""

    number: int

    def __call__(self, outputs: Values, given: Values) -> Any:
        return given[self.number]


@dataclass(frozen=True)
class Fixed:
    value: Any

    def __call__(self, outputs: Values, given: Values) -> Any:
        return self.value


@dataclass(frozen=True)
class View:
    base: Output | Given
    placement: Placement

    def __call__(self, outputs: Values, given: Values) -> Any:
        return self.placement(self.base(outputs, given))


@dataclass(frozen=True)
class Built:
    """A container or an object."""

    make: Callable[[list[Any]], Any]
    parts: tuple[Recipe, ...]

    def __call__(self, outputs: Values, given: Values) -> Any:
        return self.make([part(outputs, given) for part in self.parts])


Recipe = Output | Given | Fixed | View | Built


class Results:
    def __init__(self, capture: Capture, returned: Any) -> None:
        self.capture = capture
        self.outputs: list[Traced] = []  # what the program must compute
        self.arrays: list[Traced] = []  # the same, with those that are only views or arguments
        self.given = [given.read for given in capture.inputs]  # then the other reads that are returned
        self._recipes: dict[int, Recipe] = {}
        self._wholes: dict[Any, Output] = {}
        self.recipe = self._recipe(returned)

    @property
    def unordered(self) -> tuple[int, ...]:
        """The outputs that NumPy may not lay out in row-major order, and of which no view is returned."""
        viewed = {recipe.base for recipe in self._recipes.values() if isinstance(recipe, View)}
        return tuple(k for k, x in enumerate(self.outputs) if not x.is_ordered and Output(k, x.flavour) not in viewed)

    def _recipe(self, value: Any) -> Recipe:
        if issubclass(type(value), Traced):
            self.arrays.append(value)
        if id(value) not in self._recipes:
            self._recipes[id(value)] = self._new_recipe(value)
        return self._recipes[id(value)]

    def _new_recipe(self, value: Any) -> Recipe:
        kind, read = type(value), self.capture.origin(value)
        if read is not None:
            return self._given(read)
        if issubclass(kind, Traced):
            return self._array(value)
        if kind is np.ndarray:
            self.arrays.append(lift(value))
            return self._array(self.arrays[-1])
        if is_plain(value) and kind is not tuple and not (kind is str and "<traced " in value):
            return Fixed(value)
        if kind is type and is_pure(value):
            return Fixed(value)
        if kind in (tuple, list) or (kind is set and all(map(is_plain, value))):
            return self._built(kind, value)
        if kind in (dict, collections.OrderedDict) and is_plain(keys := tuple(value)):
            return self._built(lambda values: kind(zip(keys, values)), value.values())
        if kind is types.SimpleNamespace or (type(kind) is classes.Shadow and self.capture.origin(kind)):
            return self._instance(value)
        if issubclass(kind, tuple) and hasattr(kind, "_make") and kind.__module__.startswith("numpy"):
            return self._built(kind._make, value)
        advice = "return arrays and numbers, in tuples, lists, dicts or dataclasses"
        raise Untraceable(f"it returns an instance of {kind.__name__} that eqsat cannot make", advice)

    def _built(self, make: Callable[[list[Any]], Any], parts: Any) -> Built:
        return Built(make, tuple(map(self._recipe, parts)))

    def _given(self, read: Read) -> Given:
        if read not in self.given:
            self.given.append(read)
        return Given(self.given.index(read))

    def _array(self, array: Traced) -> Recipe:
        buffer = array.buffer
        if array.flavour is Flavour.ARRAY and buffer.argument is not None:
            source = self.capture.inputs[buffer.argument]
            if not source.is_staged and (placement := array.placement()):
                return View(Given(buffer.argument), placement)
            if source.is_written:
                raise Untraceable("it returns a view, which eqsat cannot make, of an array that it wrote", "copy it")
        elif buffer in self._wholes and (placement := array.placement()):
            return View(self._wholes[buffer], placement)
        self.outputs.append(array)
        output = Output(len(self.outputs) - 1, array.flavour)
        if array.flavour is Flavour.ARRAY and not array.is_view:
            self._wholes[buffer] = output
        return output

    def _instance(self, instance: Any) -> Built:
        cls, state = self.capture.real(type(instance)), classes.state_of(instance)
        items = tuple(instance) if isinstance(instance, tuple) else ()
        count, names, slots = len(items), tuple(state), classes.slots_of(cls)
        storage: Any = next(base for base in (tuple, types.SimpleNamespace, object) if issubclass(cls, base))

        def make(values: list[Any]) -> Any:
            # Its constructor has run in the trace, so only the state is set.
            made = tuple.__new__(cls, values[:count]) if storage is tuple else storage.__new__(cls)
            for name, value in zip(names, values[count:]):
                if name in slots:
                    slots[name].__set__(made, value)
                else:
                    classes.state_of(made)[name] = value
            return made

        return self._built(make, (*items, *state.values()))
