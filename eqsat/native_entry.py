"""A trace's checks and result, restated for the native entry point, so that a call runs no Python at all."""

import collections
import operator
from typing import Any, NamedTuple

import numpy as np

from eqsat.frontends.numpy.trace import Flavour
from eqsat.frontends.python import results
from eqsat.frontends.python.calls import TracedCall
from eqsat.frontends.python.reads import MISSING, Read
from eqsat_codegen.machine import Machine
from eqsat_codegen.native import guards
from eqsat_codegen.native.entry import Loaded, idle
from eqsat_codegen.native.stages import arguments_of


class NotNativeError(Exception):
    """Only the Python path can check this call, or build its result."""


def checker(traced: TracedCall, machine: Machine) -> Loaded:
    """A program with the same arguments that does nothing, so that its guards can be used alone."""
    return idle(arguments_of(traced.program), machine)


def input_guards(traced: TracedCall) -> list[guards.Guard]:
    """One for each parameter of the program."""
    return [
        guards.Array(number) if given.traced.flavour is Flavour.ARRAY else guards.Scalar(number, type(given.read.value))
        for number, given in enumerate(traced.inputs)
    ]


class CallGuards(NamedTuple):
    """They imply the trace's own checks."""

    args: guards.Items
    kwargs: guards.Entries
    captured: list[guards.Held]


def call_guards(traced: TracedCall) -> CallGuards:
    if traced.distinct:
        raise NotNativeError
    translation = _Translation(traced)
    roots = translation.children[None]
    args, kwargs = (translation.guard(root) for root in roots if root.access != "fixed")
    assert isinstance(args, guards.Items) and isinstance(kwargs, guards.Entries)
    captured = [root for root in roots if root.access == "fixed" and translation.depends_on_state(root)]
    return CallGuards(args, kwargs, [guards.Held(root.value, translation.guard(root)) for root in captured])


class _Translation:
    def __init__(self, traced: TracedCall) -> None:
        self.inputs = dict(zip((given.read for given in traced.inputs), input_guards(traced)))
        self.children: dict[Read | None, list[Read]] = collections.defaultdict(list)
        for read in traced.reads:
            self.children[read.parent].append(read)
        # Where two paths must lead to one object, both are held to the object that they lead to now.
        self.pinned = {read.expected for read in traced.reads if read.check == "alias"}

    def depends_on_state(self, root: Read) -> bool:
        return bool(self.children[root]) or root in self.inputs or root.check in ("alias", "sized")

    def guard(self, read: Read) -> guards.Guard:
        value, children = read.value, self.children[read]
        if (source := read.expected if read.check == "alias" else read) in self.inputs:
            return self._input(read, self.inputs[source])
        if value is MISSING:
            return guards.Same(guards.ABSENT)
        if read.check == "equal" and not children:
            return guards.Equal(value)
        is_pinned = read.check in ("same", "equal", "alias") or read in self.pinned
        if read.check == "sized" and not is_pinned and (whole := self._container(read)):
            return whole
        parts = [self._part(child) for child in children]
        if read.check == "sized":
            parts.insert(0, guards.Part("getter", len, guards.Equal(len(value))))
        if is_pinned and not parts:
            return guards.Same(value)
        return guards.Parts(guards.Same(value) if is_pinned else type(value), tuple(parts))

    def _input(self, read: Read, feeds: guards.Guard) -> guards.Guard:
        parts = [self._part(child) for child in self.children[read]]
        if read.check == "array" and not read.value.flags.writeable:  # `Array` alone would admit a writable one
            parts.append(guards.Part("getter", operator.attrgetter("flags.writeable"), guards.Same(False)))
        return guards.Parts(np.ndarray, (guards.Part("getter", np.asarray, feeds), *parts)) if parts else feeds

    def _container(self, read: Read) -> guards.Guard | None:
        """The cheaper guard for a container that was read whole."""
        kind, children = type(read.value), self.children[read]
        accesses = [child.access for child in children]
        if kind in (tuple, list) and accesses == ["members"]:
            return guards.Items(kind, tuple(map(guards.Equal, read.value)))
        if kind in (tuple, list):
            return guards.Items(kind, tuple(map(self.guard, children)))
        if kind is dict and accesses[:1] == ["members"] and [child.key for child in children[1:]] == list(read.value):
            return guards.Entries(tuple((child.key, self.guard(child)) for child in children[1:]))
        return None

    def _part(self, read: Read) -> guards.Part:
        assert read.parent is not None
        match read.access:
            case "entry":
                return guards.Part("key", read.key, self.guard(read))
            case "cell":
                return guards.Part("cell", None, self.guard(read))
            case "item":
                getter: Any = operator.itemgetter(read.key)
            case "members":
                getter = tuple
            case "bytes":
                getter = np.ndarray.tobytes
            case "fields":
                getter = operator.attrgetter("__dict__")
            case "slot":
                getter = read.key.__get__
            case "attribute" if callable(read.parent.value):  # a module's could run any code
                getter = operator.attrgetter(read.key)
            case _:
                raise NotNativeError
        return guards.Part("getter", getter, self.guard(read))


def result_form(recipe: results.Recipe, input_count: int) -> guards.Form:
    match recipe:
        case results.Output(number, Flavour.WEAK):
            return guards.Made(lambda parts: parts[0].item(), [guards.Output(number)])
        case results.View(base, placement):
            return guards.Made(lambda parts: placement(parts[0]), [result_form(base, input_count)])
        case results.Output(number, flavour):
            return guards.Output(number, flavour is Flavour.SCALAR)
        case results.Given(number) if number < input_count:
            return guards.Passed(number)
        case results.Fixed(value):
            return guards.Value(value)
        case results.Built(make, parts):
            forms = [result_form(part, input_count) for part in parts]
            return tuple(forms) if make is tuple else forms if make is list else guards.Made(make, forms)
    raise NotNativeError
