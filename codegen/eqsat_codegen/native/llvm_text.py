"""Writes LLVM IR as text, which is several times quicker than building llvmlite's objects."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from eqsat_codegen.machine import Machine


class Operand(NamedTuple):
    """A register or a constant, with its type. It prints as both, the way that most instructions want it."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def i64(number: int) -> Operand:
    return Operand("i64", str(number))


def vector(lanes: int, element: str) -> str:
    return f"<{lanes} x {element}>"


def lanes_and_element(type_: str) -> tuple[int, str]:
    lanes, element = type_[1:-1].split(" x ")
    return int(lanes), element


def mangled(type_: str) -> str:
    """A type as it is spelled in the name of an intrinsic."""
    if type_.startswith("<"):
        lanes, element = lanes_and_element(type_)
        return f"v{lanes}{mangled(element)}"
    return {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}.get(type_, type_)


class Module:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.globals: dict[str, str] = {}

    def define(self, name: str, text: Callable[[], str]) -> None:
        """Add a global, unless one of this name is there already."""
        if name not in self.globals:
            self.globals[name] = text()

    def __str__(self) -> str:
        return "\n".join(self.globals.values()) + "\n"


class Function:
    def __init__(self, module: Module, name: str, param_types: Sequence[str], returns: str = "void") -> None:
        self.module, self.name, self.returns = module, name, returns
        self.params = [Operand(type_, f"%arg{k}") for k, type_ in enumerate(param_types)]
        self.block = "entry"
        self.keeps_order = False  # whether LLVM must leave arithmetic in the order that it is written
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append("  " + instruction)

    def let(self, type_: str, instruction: str) -> Operand:
        name = self.fresh("%v")
        self._lines.append(f"  {name} = {instruction}")
        return Operand(type_, name)

    def binary(self, opcode: str, left: Operand, right: Operand) -> Operand:
        return self._in_order(self.let(left.type, f"{opcode} {left.type} {left.name}, {right.name}"))

    def _in_order(self, result: Operand) -> Operand:
        """A fake use emits no code, but LLVM's scheduler moves nothing across it."""
        if self.keeps_order and result.type.startswith("<"):
            self.module.define("llvm.fake.use", lambda: "declare void @llvm.fake.use(...)")
            self.do("call void (...) @llvm.fake.use(i64 0)")
        return result

    def call(self, returns: str, name: str, *args: Operand) -> Operand:
        """Call an intrinsic or another function, declaring it if the module does not define it."""
        self.module.define(name, lambda: f"declare {returns} @{name}({', '.join(arg.type for arg in args)})")
        instruction = f"call {returns} @{name}({', '.join(map(str, args))})"
        if returns != "void":
            return self._in_order(self.let(returns, instruction))
        self.do(instruction)
        return Operand("void", "")

    def alloca(self, type_: str) -> Operand:
        name = self.fresh("%slot")
        self._allocas.append(f"  {name} = alloca {type_}, align 64")
        return Operand("ptr", name)

    def start_block(self, label: str) -> None:
        self.block = label
        self._lines.append(f"{label}:")

    @contextlib.contextmanager
    def when(self, condition: Operand) -> Iterator[None]:
        """Code that runs only if an i1 is true."""
        then, after = self.fresh("then"), self.fresh("after")
        self.do(f"br {condition}, label %{then}, label %{after}")
        self.start_block(then)
        yield
        self.do(f"br label %{after}")
        self.start_block(after)

    def loop(
        self,
        start: Operand,
        stop: Operand,
        step: int,
        body: Callable[[Operand, list[Operand]], Sequence[Operand] | None],
        carried: Sequence[Operand] = (),
    ) -> list[Operand]:
        """A counted loop that runs at least once. `body` maps the counter and the carried values to their next ones."""
        before, head, after = self.block, self.fresh("loop"), self.fresh("done")
        self.do(f"br label %{head}")
        self.start_block(head)
        phis = [Operand(value.type, self.fresh("%v")) for value in (start, *carried)]
        place = len(self._lines)
        self._lines.append("")
        results = list(body(phis[0], phis[1:]) or ())
        following = self.binary("add nsw", phis[0], i64(step))
        again = self.let("i1", f"icmp slt {following}, {stop.name}")
        self.do(f"br {again}, label %{head}, label %{after}")
        self._lines[place] = "\n".join(
            f"  {phi.name} = phi {phi.type} [{first.name}, %{before}], [{later.name}, %{self.block}]"
            for phi, first, later in zip(phis, (start, *carried), (following, *results), strict=True)
        )
        self.start_block(after)
        return results

    def finish(self, result: Operand | None = None, linkage: str = "", attributes: str = "nounwind") -> str:
        """Close the function, add it to its module and return its text."""
        header = f"define {linkage} {self.returns} @{self.name}({', '.join(map(str, self.params))}) {attributes} {{"
        text = "\n".join([header, "entry:", *self._allocas, *self._lines, f"  ret {result or 'void'}", "}"])
        self.module.globals[self.name] = text
        return text
