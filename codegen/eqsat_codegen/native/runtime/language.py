"""The subset of Python in which the runtime is written. `translate` turns it into LLVM IR; Python never runs it.

Every value is a signed 64-bit word. A `Record` is a word that points at fields, and indexes as a C pointer does.
A function marked `@routine` may use assignments, `if`, `while`, `for` over a `range`, integer operators, `min` and
`max`, and may call other routines, primitives and, through `C`, any function in the process. Division truncates.
"""

import ctypes
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from eqsat_codegen.native.llvm_text import Function, Operand, i64

WORD = 8
AnyFunction = TypeVar("AnyFunction", bound=Callable[..., Any])
AnyRecord = TypeVar("AnyRecord", bound="Record")


class Int32(int):
    """The type of a field that is a C int."""


class Byte(int):
    """The type of a field that is a C char."""


class Opaque(int):
    """The type of a field of 128 bytes, which reads as its own address: room for a C struct, or a cache line's gap."""


class Words(int):
    """A pointer to words."""

    def __getitem__(self, position: int) -> int:
        return ctypes.c_int64.from_address(self + WORD * position).value

    def __setitem__(self, position: int, value: int) -> None:
        ctypes.c_int64.from_address(self + WORD * position).value = value


class Field(NamedTuple):
    offset: int
    size: int
    kind: Any


class Record(int):
    """A pointer to the annotated fields, laid out as C would. Python can read and write them too."""

    fields: ClassVar[dict[str, Field]] = {}
    record_bytes: ClassVar[int] = 0
    atomic: ClassVar[bool] = False

    def __init_subclass__(cls, atomic: bool = False) -> None:
        cls.fields, cls.atomic, offset = dict(cls.fields), atomic, cls.record_bytes
        for name, kind in cls.__annotations__.items():
            size = {Int32: 4, Byte: 1, Opaque: 128}.get(kind, WORD)
            offset += -offset % min(size, WORD)
            cls.fields[name] = Field(offset, size, cls if kind == cls.__name__ else kind)
            setattr(cls, name, _accessor(cls.fields[name]))
            offset += size
        cls.record_bytes = offset + -offset % WORD

    def __getitem__(self, position: int) -> Self:
        return type(self)(self + position * self.record_bytes)


def _accessor(field: Field) -> property:
    scalar: Any = {1: ctypes.c_int8, 4: ctypes.c_int32}.get(field.size, ctypes.c_int64)
    return property(
        lambda record: field.kind(scalar.from_address(record + field.offset).value),
        lambda record, value: setattr(scalar.from_address(record + field.offset), "value", value),
    )


@dataclasses.dataclass(frozen=True)
class Static:
    symbol: str
    record: type[Record]
    count: int


def static(symbol: str, record: type[AnyRecord], count: int = 1) -> AnyRecord:
    """Records that start as zeros and last as long as the process."""
    return Static(symbol, record, count)  # type: ignore[return-value]


def routine(function: AnyFunction) -> AnyFunction:
    function.is_routine = True  # type: ignore[attr-defined]
    return function


def primitive(emit: Callable[..., Operand | None]) -> Callable[..., int]:
    """An operation that writes its own IR, given the function and its operands."""
    emit.is_primitive = True  # type: ignore[attr-defined]
    return emit  # type: ignore[return-value]


class ForeignFunctions:
    def __getattr__(self, name: str) -> Callable[..., int]:
        raise AttributeError(f"only a routine can call {name}")


C = ForeignFunctions()


def address(place: int) -> int:
    """The address of a field or of an entry of `Words`."""
    raise TypeError("only a routine can take an address")


def as_pointer(f: Function, word: Operand) -> Operand:
    return f.let("ptr", f"inttoptr {word} to ptr")


@primitive
def stack(f: Function, size: Operand) -> Operand:
    """Bytes that last until the routine returns."""
    return f.let("i64", f"ptrtoint {f.let('ptr', f'alloca i8, {size}, align 16')} to i64")


@primitive
def c_int(f: Function, word: Operand) -> Operand:
    """The result of a C function that returns an int."""
    return f.let("i64", f"sext {f.let('i32', f'trunc {word} to i32')} to i64")


@primitive
def call(f: Function, target: Operand, *args: Operand) -> Operand:
    return f.let("i64", f"call i64 {as_pointer(f, target).name}({', '.join(map(str, args))})")


@primitive
def atomic_add(f: Function, place: Operand, amount: Operand) -> None:
    f.let("i64", f"atomicrmw add {as_pointer(f, place)}, {amount} seq_cst")


@primitive
def compare_and_swap(f: Function, place: Operand, old: Operand, new: Operand) -> Operand:
    pair = f.let("{i64, i1}", f"cmpxchg {as_pointer(f, place)}, {old}, {new} seq_cst seq_cst")
    return f.let("i64", f"zext {f.let('i1', f'extractvalue {pair}, 1')} to i64")


@primitive
def pause(f: Function) -> None:
    """Tell the processor that this is a spin loop."""
    if f.module.machine.triple.startswith("x86_64"):
        f.call("void", "llvm.x86.sse2.pause")
    else:
        f.call("void", "llvm.aarch64.hint", Operand("i32", "1"))


@primitive
def float_mode(f: Function) -> Operand:
    """This thread's rounding direction and treatment of subnormals."""
    if not f.module.machine.triple.startswith("x86_64"):
        return f.call("i64", "llvm.aarch64.get.fpcr")
    slot = f.alloca("i32")
    f.call("void", "llvm.x86.sse.stmxcsr", slot)
    register = f.let("i64", f"zext {f.let('i32', f'load i32, {slot}')} to i64")
    return f.binary("and", register, i64(~0x3F))  # without the flags of past exceptions


@primitive
def set_float_mode(f: Function, mode: Operand) -> None:
    if f.module.machine.triple.startswith("x86_64"):
        slot = f.alloca("i32")
        f.do(f"store {f.let('i32', f'trunc {mode} to i32')}, {slot}")
        f.call("void", "llvm.x86.sse.ldmxcsr", slot)
    else:
        f.call("void", "llvm.aarch64.set.fpcr", mode)
