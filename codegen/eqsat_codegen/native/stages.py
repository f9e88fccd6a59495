"""Compiles a program with calls, loops and cases: native programs wherever possible, and a script around its calls."""

from collections.abc import Callable
from typing import Any, NamedTuple

from eqsat.errors import UnsupportedError
from eqsat.ir import build
from eqsat.ir.lowering import as_generic
from eqsat.ir.nodes import Nested, Node, Program
from eqsat.ir.structure import Structure
from eqsat.ir.types import I64, NATIVE_DTYPES, is_static
from eqsat_codegen.machine import Machine
from eqsat_codegen.native.compose import Call, Case, Loop, compose
from eqsat_codegen.native.launches import Argument, NativeProgram
from eqsat_codegen.native.split import Duplicate, Script, holds_call, is_control, split

Generate = Callable[[Program, Machine], NativeProgram]


class Staged(NamedTuple):
    native: NativeProgram | None  # the whole program, if it calls nothing but checks; it gives up where one fails
    script: Script | None  # the whole program, if it has calls
    arguments: tuple[Argument, ...]
    kernels: dict[str, str]


def stage(program: Program, machine: Machine, generate: Generate) -> Staged:
    """The program's other ops must be those that `generate` takes."""
    stager = _Stager(machine, generate)
    arguments = arguments_of(program)
    if any(map(holds_call, program.nodes)):
        script = stager.script(program, True)
        native = compose(script, arguments) if all(_is_native(stage.action) for stage in script.stages) else None
    else:
        script, native = None, stager.native(program)
    return Staged(native, script, arguments, stager.kernels)


def require_native_types(program: Program) -> None:
    native = frozenset(NATIVE_DTYPES)
    pending = [program]
    while pending:
        for node in reversed(pending.pop().nodes):  # the last first, because parameters have no origin
            types = {node.type}
            if type(node.attr) is Nested:
                types.update(node.attr.results)
                pending += node.attr.regions if node.op != "call" else ()
            for type_ in types:
                if not is_static(type_.shape):
                    raise UnsupportedError(f"{node.origin or program.name}: the shape of {type_} must be known to run")
            body = node.attr if node.op == "generic" else node.attr[1] if node.op == "generic_update" else ()
            for dtype in {typed.dtype for typed in (*types, *body)} - native:
                raise UnsupportedError(f"{node.origin or program.name}: native code does not support {dtype.name}")


def arguments_of(program: Program) -> tuple[Argument, ...]:
    written = {number for number, _ in program.writes}
    return tuple(Argument(param.type, param.attr.strides, k in written) for k, param in enumerate(program.params))


def _is_native(action: Any) -> bool:
    return action.is_check if isinstance(action, Call) else isinstance(action, NativeProgram | Duplicate)


def _with_wide_selector(node: Node) -> Node:
    if node.op != "case" or node.args[0].dtype == I64:
        return node
    return node.with_args((as_generic(build.cast(node.args[0], I64)), *node.args[1:]))


class _Stager:
    def __init__(self, machine: Machine, generate: Generate) -> None:
        self.machine, self.generate = machine, generate
        self.kernels: dict[str, str] = {}
        self._generated: dict[str, NativeProgram] = {}

    def native(self, program: Program, may_repeat: bool = False) -> NativeProgram:
        if any(map(is_control, program.nodes)):
            return compose(self.script(program, False), arguments_of(program))
        # An unrolled loop around a call has the same region once for each step.
        key = Structure(program).digest if may_repeat else ""
        if key not in self._generated:
            self._generated[key] = self.generate(program, self.machine)
            self.kernels |= self._generated[key].kernels
        return self._generated[key]

    def script(self, program: Program, in_python: bool, donated: int = 0, nested: bool = False) -> Script:
        """Python runs calls and the loops and cases that hold them. The driver runs the other loops and cases."""
        script = split(
            program.transformed(_with_wide_selector), holds_call if in_python else is_control, donated, nested
        )
        stages = tuple(stage._replace(action=self.action(stage.action, in_python)) for stage in script.stages)
        return script._replace(stages=stages)

    def action(self, action: Any, in_python: bool) -> Any:
        match action:
            case Program():
                return self.native(action, may_repeat=True)
            case Node(op="call"):
                return Call(action.attr.detail, action.attr.results, action.origin)
            case Node(op="loop"):
                condition, body = action.attr.regions
                return Loop(self.script(condition, in_python), self.script(body, in_python, len(body.results), True))
            case Node(op="case"):
                return Case(tuple(self.script(branch, in_python, nested=True) for branch in action.attr.regions))
        return action
