"""Makes a native program callable from Python, as a builtin function that checks its own arguments."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from eqsat.errors import EqsatError, ProgramError
from eqsat.ir.types import NATIVE_DTYPES
from eqsat_codegen.machine import Machine, current_machine, require_runnable
from eqsat_codegen.native import guards, jit
from eqsat_codegen.native.launches import Argument, NativeProgram
from eqsat_codegen.native.runtime import builtin
from eqsat_codegen.native.runtime.driver import FIRST_ARGUMENT
from eqsat_codegen.native.runtime.library import runtime
from eqsat_codegen.native.tables import Tables, byte_span, byte_strides, packed, write_plan

Run = Callable[..., tuple[np.ndarray, ...]]

# The types whose instances hold their value as a kernel would read it.
_BOXES = {float, complex, *(dtype.type for dtype in NATIVE_DTYPES), np.longlong, np.ulonglong}


def load(program: NativeProgram, machine: Machine | None = None) -> Run:
    """Compile and load a program: arrays in, a tuple of fresh arrays out."""
    machine = machine or current_machine()
    require_runnable(machine)
    return Loaded(program, jit.link_kernels(jit.compile_kernels(program.kernels, machine)), machine).unguarded()


class Loaded:
    """A program whose code is in memory. The code is freed with the last builtin that was made from it."""

    def __init__(self, program: NativeProgram, library: Any, machine: Machine) -> None:
        self.arguments, self.outputs = program.arguments, program.outputs
        self._tables = Tables()
        self._tables.hold(library)
        self._plan = write_plan(self._tables, program, library, machine.threads)

    def guarded(
        self, positional: Sequence[guards.Guard], held: Sequence[guards.Held], result: guards.Form, miss: Any
    ) -> Callable[..., Any]:
        """A builtin that runs the program if every guard passes, and otherwise hands the untouched call to `miss`."""
        writer = _EntryWriter(self)
        entry = {
            "plan": self._plan,
            "checks": writer.checks(positional),
            "check_count": len(positional),
            "held": writer.tables.words(writer.tables.hold(kept.container) for kept in held),
            "held_checks": writer.checks([kept.guard for kept in held]),
            "held_count": len(held),
            "form": writer.forms([result]),
            "miss": writer.tables.hold(miss),
        }
        if unfed := set(range(len(self.arguments))) - writer.fed:
            raise ValueError(f"no guard feeds the arguments {sorted(unfed)}")
        return runtime().new_builtin((np.array(packed(builtin.Entry, entry), np.int64), writer.tables, self._tables))

    def arrays_or(self, miss: Run) -> Run:
        """A builtin from the arguments, as arrays, to a tuple of the outputs."""
        positional = [guards.Array(k) for k in range(len(self.arguments))]
        return self.guarded(positional, (), tuple(map(guards.Output, range(len(self.outputs)))), miss)

    def unguarded(self) -> Run:
        """A builtin that takes any arrays of the right types, and copies those that are laid out otherwise."""
        arguments, strict = self.arguments, self.arrays_or(_refuse)

        def run_on_copies(*given: Any) -> tuple[np.ndarray, ...]:
            arrays = checked_arguments(arguments, given)
            laid_out = [_laid_out(k, argument, array) for k, (argument, array) in enumerate(zip(arguments, arrays))]
            outputs = strict(*laid_out)
            for argument, array, copy in zip(arguments, arrays, laid_out):
                if argument.written:
                    array[...] = copy
            return outputs

        return self.arrays_or(run_on_copies)


def idle(arguments: Sequence[Argument], machine: Machine) -> Loaded:
    """A program that does nothing, so that its guards can be used alone."""
    return Loaded(NativeProgram({}, (), tuple(arguments), (), (), 0, 0.0), {}, machine)


def checked_arguments(arguments: Sequence[Argument], given: Sequence[Any]) -> list[np.ndarray]:
    if len(given) != len(arguments):
        raise ProgramError(f"the program takes {len(arguments)} arguments, but got {len(given)}")
    arrays = [np.asarray(value) for value in given]
    for k, (argument, array) in enumerate(zip(arguments, arrays)):
        dtype, shape = argument.type
        if array.shape != shape or (array.dtype != dtype and array.dtype.newbyteorder() != dtype):
            raise ProgramError(f"argument {k} must be {argument.type}, but is {array.dtype.name}{list(array.shape)}")
        if argument.written and not (isinstance(given[k], np.ndarray) and array.flags.writeable):
            raise ProgramError(f"the program writes to argument {k}, which must be a writable array")
    return arrays


def _refuse(*given: Any) -> NoReturn:
    raise EqsatError("the arguments changed while they were being copied")


def _laid_out(number: int, argument: Argument, array: np.ndarray) -> np.ndarray:
    """The array with the argument's strides. One that is written is copied, in case it overlaps another."""
    (dtype, shape), strides = argument.type, byte_strides(argument.type, argument.strides)
    fits = all(extent == 1 or given == wanted for extent, given, wanted in zip(shape, array.strides, strides))
    if fits and array.dtype == dtype and not argument.written:
        return array
    if argument.strides is None or not array.size:
        return np.array(array, dtype, order="C")
    lowest, highest = byte_span(argument.type, strides)
    copy = np.ndarray(shape, dtype, np.empty(highest - lowest, np.uint8), -lowest, strides)
    copy[...] = array
    if copy.tobytes() != array.astype(dtype, copy=False).tobytes():
        raise ProgramError(f"argument {number} must repeat its elements as an array with the strides {strides} does")
    return copy


class _EntryWriter:
    """Writes guards and forms as tables. Guards are written in the order in which they will be checked."""

    def __init__(self, loaded: Loaded) -> None:
        self.loaded, self.tables = loaded, Tables()
        self.fed: set[int] = set()

    def checks(self, members: Sequence[guards.Guard]) -> int:
        return self.tables.records(builtin.Check, map(self.check, members))

    def check(self, guard: guards.Guard) -> dict[str, int]:
        hold = self.tables.hold
        match guard:
            case guards.Array(number) | guards.Scalar(number) if number in self.fed:
                return {"asks": builtin.ALIAS, "argument": number}
            case guards.Array(number):
                self.feed(number)
                return {"asks": builtin.ARRAY, "type": hold(np.ndarray), "argument": number}
            case guards.Scalar(number, kind):
                argument = self.feed(number)
                if kind not in {int, bool, *_BOXES} or argument.type != (np.dtype(kind), ()) or argument.written:
                    raise ValueError(f"a {kind.__name__} cannot feed an argument of type {argument.type}")
                asks = builtin.BOXED if kind in _BOXES else builtin.INTEGER
                return {"asks": asks, "type": hold(kind), "argument": number}
            case guards.Equal(value) if type(value) in (int, str, bytes):
                return {"asks": builtin.EQUAL, "type": hold(type(value)), "expected": hold(value)}
            case guards.Equal(value) if type(value) in _BOXES:
                size = np.dtype(type(value)).itemsize
                return {"asks": builtin.SAME_BITS, "type": hold(type(value)), "expected": hold(value), "count": size}
            case guards.Equal(tuple() as value) if type(value) is tuple:
                return self.check(guards.Items(tuple, tuple(map(guards.Equal, value))))
            case guards.Same(value) | guards.Equal(value):
                return {"asks": builtin.SAME, "expected": 0 if value is guards.ABSENT else hold(value)}
            case guards.Items(kind, items) if getattr(kind, "__len__", None) in (tuple.__len__, list.__len__):
                asks = builtin.LIST_ITEMS if issubclass(kind, list) else builtin.TUPLE_ITEMS
                return {"asks": asks, "type": hold(kind), "children": self.checks(items), "count": len(items)}
            case guards.Entries(entries):
                children = self.checks([*(value for _, value in entries), *(guards.Equal(key) for key, _ in entries)])
                return {"asks": builtin.ENTRIES, "type": hold(dict), "children": children, "count": len(entries)}
            case guards.Parts(whole, parts):
                row = {"expected": hold(whole.value)} if isinstance(whole, guards.Same) else {"type": hold(whole)}
                children = self.tables.records(builtin.Check, map(self.part, parts))
                return row | {"asks": builtin.PARTS, "children": children, "count": len(parts)}
        raise ValueError(f"{guard} cannot be checked natively")

    def part(self, part: guards.Part) -> dict[str, int]:
        source = {"key": builtin.DICT_ITEM, "cell": builtin.CELL, "getter": builtin.GETTER}[part.source]
        return self.check(part.guard) | {"source": source, "key": self.tables.hold(part.of)}

    def feed(self, number: int) -> Argument:
        self.fed.add(_within(number, self.loaded.arguments))
        return self.loaded.arguments[number]

    def forms(self, members: Sequence[guards.Form]) -> int:
        return self.tables.records(builtin.Form, map(self.form, members))

    def form(self, form: guards.Form) -> dict[str, int]:
        match form:
            case guards.Output(number, scalar):
                slot = FIRST_ARGUMENT + len(self.loaded.arguments) + _within(number, self.loaded.outputs)
                return {"gives": builtin.SCALAR if scalar else builtin.SLOT, "which": slot}
            case guards.Passed(number):
                return {"gives": builtin.SLOT, "which": FIRST_ARGUMENT + _within(number, self.loaded.arguments)}
            case guards.Made(make, parts):
                return self.form(parts) | {"gives": builtin.MADE, "which": self.tables.hold(make)}
            case tuple() | list():
                gives = builtin.TUPLE if isinstance(form, tuple) else builtin.LIST
                return {"gives": gives, "children": self.forms(form), "count": len(form)}
        return {"gives": builtin.VALUE, "which": self.tables.hold(form and form.value)}


def _within(number: int, choices: Sequence[Any]) -> int:
    if not 0 <= number < len(choices):
        raise ValueError(f"{number} is out of range for a program with {len(choices)} of these")
    return number
