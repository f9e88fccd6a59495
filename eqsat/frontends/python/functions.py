"""Copies of the user's functions, whose globals, cells, defaults and imports give stand-ins."""

from __future__ import annotations

import builtins
import dis
import functools
import itertools
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from eqsat.frontends.python.foreign import is_foreign_module
from eqsat.frontends.python.reads import MISSING, Read, cell_value
from eqsat.frontends.python.refusal import refuse_write
from eqsat.ir.nodes import Origin

if TYPE_CHECKING:
    from eqsat.frontends.python.capture import Capture


class Globals(dict[str, Any]):
    """Fetches each name on first use. It serves as the builtins too, where class bodies and imports look."""

    def __init__(self, capture: Capture, source: Read) -> None:
        super().__init__(
            __builtins__=self,
            __build_class__=builtins.__build_class__,
            __import__=self._import,
            __name__=source.value.get("__name__"),
        )
        self.capture, self.source, self.given = capture, source, dict(self)
        capture.final_checks.append(self._check_unchanged)

    def __missing__(self, name: str) -> Any:
        read = self.capture.read(self.source, "entry", name)
        if (value := self.capture.stand_in(read)) is MISSING:
            value = self.capture.stand_in_for_fixed(vars(builtins)[name])
        self[name] = self.given[name] = value
        return value

    def _import(self, name: str, _globals: Any = None, _locals: Any = None, names: Any = (), level: int = 0) -> Any:
        return self.capture.stand_in_for_fixed(builtins.__import__(name, self.source.value, None, names, level))

    def _check_unchanged(self) -> None:
        # The interpreter stores a global without calling `__setitem__`.
        for name in self.keys() | self.given.keys():
            if self.get(name, MISSING) is not self.given.get(name, MISSING):
                refuse_write(f"the global {name!r}", _line_that_stores(self.capture, "GLOBAL", name))


def copy_function(capture: Capture, read: Read) -> Any:
    """The guards are on its parts, so a lambda that the caller makes anew for each call compiles once."""
    real = read.value
    read.expect("type")
    code, source = capture.read(read, "attribute", "__code__"), capture.read(read, "attribute", "__globals__")
    code.expect("same")
    source.expect("same")
    capture.code.add(real.__code__)
    if id(real.__globals__) not in capture.globals:
        capture.globals[id(real.__globals__)] = Globals(capture, source)
    closure = capture.read(read, "attribute", "__closure__") if real.__closure__ else None
    cells = [capture.read(closure, "item", number) for number in range(len(real.__closure__ or ()))]
    new_cells = [(name, cell) for name, cell in zip(real.__code__.co_freevars, cells) if not capture.has_met(cell)]
    for _, cell in new_cells:
        capture.remember(cell, types.CellType())
    copied_cells = tuple(capture.stand_in_met(cell) for cell in cells)
    copied = types.FunctionType(real.__code__, capture.globals[id(real.__globals__)], real.__name__, None, copied_cells)
    copied.__qualname__, copied.__doc__ = real.__qualname__, real.__doc__
    capture.remember(read, copied)
    for name, cell in new_cells:
        _fill_cell(capture, name, cell)
    for part in ("__defaults__", "__kwdefaults__", "__dict__"):
        if getattr(real, part):
            setattr(copied, part, capture.stand_in(capture.read(read, "attribute", part)))
    capture.watch(vars(copied), f"an attribute of the function {real.__name__}")
    return copied


def _fill_cell(capture: Capture, name: str, read: Read) -> None:
    cell = capture.stand_in_met(read)
    value = capture.stand_in(capture.read(read, "cell"))
    if value is not MISSING:
        cell.cell_contents = value

    def check_unchanged() -> None:
        if cell_value(cell) is not value:
            refuse_write(f"the nonlocal variable {name!r}", _line_that_stores(capture, "DEREF", name))

    capture.final_checks.append(check_unchanged)


def module_stand_in(capture: Capture, read: Read) -> Any:
    read.expect("same")
    module = read.value
    is_library = is_foreign_module(module.__name__)

    @functools.cache
    def member(name: str) -> Any:
        value = getattr(module, name, MISSING)
        if is_library and (callable(value) or isinstance(value, types.ModuleType)):
            return capture.stand_in_for_fixed(value)
        if name in vars(module):
            return capture.stand_in(capture.read(capture.read(read, "fields"), "entry", name))
        return capture.stand_in(capture.read(read, "attribute", name))

    class Module:
        def __getattribute__(self, name: str) -> Any:
            if (value := member(name)) is MISSING:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return value

        def __setattr__(self, name: str, value: Any = MISSING) -> None:
            if member(name) is not value:
                refuse_write(f"the global {module.__name__}.{name}")

        __delattr__ = __setattr__

    return capture.remember(read, Module())


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def uses(code: types.CodeType, opname: str) -> bool:
    return dis.opmap[opname] in code.co_code[::2]


def compares_scalar_types(code: types.CodeType) -> bool:
    """Whether it may ask `x.dtype.type is np.float32`, where only the right side would be a stand-in."""
    if not compares_identities(code):
        return False
    pairs = itertools.pairwise(dis.get_instructions(code))
    return any(first.argval == "dtype" and (op.opname, op.argval) == ("LOAD_ATTR", "type") for first, op in pairs)


@functools.lru_cache(maxsize=1024)
def compares_identities(code: types.CodeType) -> bool:
    """Whether it has an `is` whose right side is no literal, and so may notice one array passed twice."""
    if not uses(code, "IS_OP"):
        return False
    ops = [op.opname for op in dis.get_instructions(code)]
    return any(op == "IS_OP" and before != "LOAD_CONST" for before, op in itertools.pairwise(ops))


def _line_that_stores(capture: Capture, scope: str, name: str) -> Origin | None:
    for code in capture.all_code():
        for op in dis.get_instructions(code):
            is_outer = scope == "GLOBAL" or name in code.co_freevars
            if op.opname in (f"STORE_{scope}", f"DELETE_{scope}") and op.argval == name and is_outer and op.positions:
                return Origin(code.co_filename, op.positions.lineno or code.co_firstlineno)
    return None
