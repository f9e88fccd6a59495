"""Translates routines, in the subset of Python that `language` describes, to LLVM IR."""

import ast
import builtins
import functools
import linecache
from collections.abc import Iterable
from typing import Any, NamedTuple

from eqsat_codegen.machine import Machine
from eqsat_codegen.native.llvm_text import Function, Module, Operand, i64
from eqsat_codegen.native.runtime.language import WORD, C, Opaque, Record, Static, Words, address, as_pointer

_ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.Mod: "srem",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_ORDERS: dict[type, str] = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}


class _Value(NamedTuple):
    word: Operand
    kind: Any = int


class _Place(NamedTuple):
    pointer: Operand
    kind: Any = int
    size: int = WORD
    atomic: bool = False


def translate(routines: Iterable[Any], machine: Machine) -> str:
    """A module with the routines and all that they use. Each one's symbol is its name."""
    module, pending = Module(machine), list(routines)
    definitions = functools.cache(_definitions)
    done = set()
    while pending:
        if (routine := pending.pop()) not in done:
            done.add(routine)
            _Translator(module, routine, pending).translate(definitions(routine.__code__.co_filename)[routine.__name__])
    return str(module)


def _definitions(file: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse("".join(linecache.getlines(file)))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


class _Translator:
    def __init__(self, module: Module, routine: Any, pending: list[Any]) -> None:
        self.routine, self.pending = routine, pending
        self.f = Function(module, routine.__name__, ["i64"] * routine.__code__.co_argcount, "i64")
        self.locals: dict[str, _Place] = {}
        self.loop_exits: list[str] = []

    def translate(self, definition: ast.FunctionDef) -> None:
        for param, word in zip(definition.args.args, self.f.params):
            self.assign(ast.Name(param.arg), _Value(word, self.routine.__annotations__[param.arg]))
        self.block(definition.body[bool(ast.get_docstring(definition)) :])
        self.f.finish(i64(0))

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def jump(self, target: str, following: str) -> None:
        self.f.do(f"br label %{target}")
        self.f.start_block(following)

    def statement(self, node: ast.stmt) -> None:
        f = self.f
        match node:
            case ast.Assign([target], value):
                self.assign(target, self.value(value))
            case ast.AugAssign(target, op, value):
                self.assign(target, self.value(ast.BinOp(target, op, value)))
            case ast.Expr(value):
                self.value(value)
            case ast.Return(value):
                f.do(f"ret {self.value(value).word if value else i64(0)}")
                f.start_block(f.fresh("unreached"))
            case ast.Break():
                self.jump(self.loop_exits[-1], f.fresh("unreached"))
            case ast.If(test, body, otherwise):
                yes, no, after = f.fresh("yes"), f.fresh("no"), f.fresh("after")
                self.branch(test, yes, no, yes)
                self.block(body)
                self.jump(after, no)
                self.block(otherwise)
                self.jump(after, after)
            case ast.While(test, body, []):
                head, inside, after = f.fresh("head"), f.fresh("inside"), f.fresh("after")
                self.jump(head, head)
                self.branch(test, inside, after, inside)
                self.loop_exits.append(after)
                self.block(body)
                self.loop_exits.pop()
                self.jump(head, after)
            case ast.For(ast.Name() as counter, ast.Call(ast.Name("range"), [*start, stop]), body, []) if not start[1:]:
                limit = ast.Name(f.fresh("limit "))
                self.assign(limit, self.value(stop))
                self.assign(counter, self.value(start[0] if start else ast.Constant(0)))
                advance = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                self.statement(ast.While(ast.Compare(counter, [ast.Lt()], [limit]), [*body, advance], []))
            case _:
                raise self.refusal(node)

    def branch(self, test: ast.expr, yes: str, no: str, following: str) -> None:
        f = self.f
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return self.branch(operand, no, yes, following)
            case ast.BoolOp(op, [*first, last]):
                for operand in first:
                    more = f.fresh("more")
                    self.branch(
                        operand, more if type(op) is ast.And else yes, no if type(op) is ast.And else more, more
                    )
                return self.branch(last, yes, no, following)
            case ast.Compare(left, [order], [right]):
                truth = f.let(
                    "i1", f"icmp {_ORDERS[type(order)]} {self.value(left).word}, {self.value(right).word.name}"
                )
            case ast.Compare():
                raise self.refusal(test)
            case _:
                truth = f.let("i1", f"icmp ne {self.value(test).word}, 0")
        f.do(f"br {truth}, label %{yes}, label %{no}")
        f.start_block(following)

    def value(self, node: ast.expr) -> _Value:
        f = self.f
        match node:
            case ast.Constant(int(number)):
                return _Value(i64(int(number)))
            case ast.Name(name) if name not in self.locals:
                return self.constant(self.lookup(name))
            case ast.Attribute(ast.Name(name), attribute) if name not in self.locals and isinstance(
                self.lookup(name), type
            ):
                return self.constant(getattr(self.lookup(name), attribute))
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self.read(self.place(node))
            case ast.UnaryOp(ast.USub(), operand):
                return _Value(f.binary("sub", i64(0), self.value(operand).word))
            case ast.BinOp(left, op, right):
                return _Value(f.binary(_ARITHMETIC[type(op)], self.value(left).word, self.value(right).word))
            case ast.IfExp(test, first, second):
                chosen = ast.Name(f.fresh("chosen "))
                self.statement(ast.If(test, [ast.Assign([chosen], first)], [ast.Assign([chosen], second)]))
                return self.value(chosen)
            case ast.BoolOp() | ast.Compare() | ast.UnaryOp(ast.Not()):
                return self.value(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
            case ast.Call(ast.Attribute(ast.Name(name), symbol), args, []) if self.lookup(name) is C:
                return _Value(f.call("i64", symbol, *(self.value(arg).word for arg in args)))
            case ast.Call(ast.Name(name), [place], []) if self.lookup(name) is address:
                return self.word_of(self.place(place).pointer)
            case ast.Call(ast.Name(name), args, []):
                return self.call(self.lookup(name), [self.value(arg).word for arg in args])
        raise self.refusal(node)

    def call(self, callee: Any, args: list[Operand]) -> _Value:
        if isinstance(callee, type):
            return _Value(args[0], callee)
        if callee in (min, max):
            return _Value(self.f.call("i64", f"llvm.s{callee.__name__}.i64", *args))
        if hasattr(callee, "is_primitive"):
            return _Value(callee(self.f, *args) or i64(0))
        assert callee.is_routine and len(args) == callee.__code__.co_argcount, callee
        self.pending.append(callee)
        return _Value(self.f.call("i64", callee.__name__, *args), callee.__annotations__["return"])

    def constant(self, value: Any) -> _Value:
        if isinstance(value, int):
            return _Value(i64(int(value)))
        if isinstance(value, Static):
            size = value.record.record_bytes * value.count
            self.f.module.define(
                value.symbol, lambda: f"@{value.symbol} = global [{size} x i8] zeroinitializer, align 128"
            )
            return self.word_of(Operand("ptr", f"@{value.symbol}"), value.record)
        self.pending.append(value)
        return self.word_of(Operand("ptr", f"@{value.__name__}"))

    def place(self, node: ast.expr) -> _Place:
        f = self.f
        match node:
            case ast.Name(name):
                return self.locals[name]
            case ast.Attribute(owner, name):
                word, record = self.value(owner)
                offset, size, kind = record.fields[name]
                pointer = as_pointer(f, f.binary("add", word, i64(offset)))
                return _Place(pointer, kind, 0 if kind is Opaque else size, record.atomic)
            case ast.Subscript(owner, position):
                word, kind = self.value(owner)
                assert issubclass(kind, Record | Words), ast.unparse(node)
                offset_word = f.binary("mul", self.value(position).word, i64(getattr(kind, "record_bytes", WORD)))
                pointer = as_pointer(f, f.binary("add", word, offset_word))
                return _Place(pointer) if kind is Words else _Place(pointer, kind, 0)
        raise self.refusal(node)

    def read(self, place: _Place) -> _Value:
        """What is at a place. One of size 0 reads as its address."""
        if not place.size:
            return self.word_of(place.pointer, place.kind)
        type_ = f"i{8 * place.size}"
        load = f"atomic i64, {place.pointer} acquire, align 8" if place.atomic else f"{type_}, {place.pointer}"
        word = self.f.let(type_, f"load {load}")
        return _Value(word if place.size == WORD else self.f.let("i64", f"sext {word} to i64"), place.kind)

    def assign(self, target: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Name) and target.id not in self.locals:
            self.locals[target.id] = _Place(self.f.alloca("i64"), value.kind)
        place, word = self.place(target), value.word
        if place.size != WORD:
            word = self.f.let(f"i{8 * place.size}", f"trunc {word} to i{8 * place.size}")
        self.f.do(
            f"store atomic {word}, {place.pointer} release, align 8"
            if place.atomic
            else f"store {word}, {place.pointer}"
        )

    def word_of(self, pointer: Operand, kind: Any = int) -> _Value:
        return _Value(self.f.let("i64", f"ptrtoint {pointer} to i64"), kind)

    def lookup(self, name: str) -> Any:
        scope = self.routine.__globals__
        return scope[name] if name in scope else getattr(builtins, name)

    def refusal(self, node: ast.AST) -> SyntaxError:
        return SyntaxError(f"{self.routine.__name__}: a routine cannot hold `{ast.unparse(node)}`")
