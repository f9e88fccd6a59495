"""A parsed module, and its functions as programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqsat.errors import EqsatError, ProgramError, UnsupportedError, unknown_name
from eqsat.frontends.mlir.dialects import LOWERINGS
from eqsat.frontends.mlir.parsing import parse
from eqsat.frontends.mlir.reader import Lowering, Reader, Reading, located, parameters
from eqsat.frontends.mlir.syntax import Op, split, type_list, unescaped
from eqsat.ir.mlir_notes import Attributes, Signature, parse_type
from eqsat.ir.nodes import Node, Origin, Program
from eqsat.ir.types import TensorType
from eqsat.limits import Limits

_SIGNATURE = ("function_type", "sym_name", "sym_visibility", "arg_attrs", "res_attrs")


class Verbatim(NamedTuple):
    """An op of a module that is printed as it came, in generic form: a global, a declaration, or the like."""

    text: str


def read_module(
    source: str | bytes,
    filename: str = "<string>",
    limits: Limits | None = None,
    lowerings: Mapping[str, Lowering] = LOWERINGS,
) -> Module:
    """Parse and verify MLIR text or bytecode."""
    return Module(*parse(source, filename), limits or Limits(), lowerings)


class Module:
    """`items` holds, in order, the name of each function that can be read, each nested `Module`, and the rest."""

    def __init__(self, op: Op, resources: str, limits: Limits, lowerings: Mapping[str, Lowering]) -> None:
        self.name = unescaped(op.get("sym_name")[1:-1])
        self.attributes: Attributes = tuple(op.attributes.items())
        self.resources = resources  # the section `{-# ... #-}`, to which constants that pass through may refer
        self.origin, self._limits, self._lowerings = op.origin, limits, lowerings
        self._functions: dict[str, Op] = {}
        self._branching: dict[str, Op] = {}
        self.items: list[str | Module | Verbatim] = [self._item(item) for block in op.blocks for item in block.ops]

    def _item(self, op: Op) -> str | Module | Verbatim:
        if op.results:
            raise UnsupportedError(
                f"{op.origin}: {op.name} defines a value outside any function; put it in a func.func"
            )
        if op.name == "builtin.module":
            return Module(op, self.resources, self._limits, self._lowerings)
        if op.name in ("func.func", "util.func") and op.blocks:
            name = unescaped(op.get("sym_name")[1:-1])
            if all(len(region) <= 1 for inner in (op, *op.walk()) for region in inner.regions):
                self._functions[name] = op
                return name
            self._branching[name] = op
        return Verbatim(op.text)

    @property
    def functions(self) -> list[str]:
        return list(self._functions)

    @property
    def entry(self) -> str:
        """`main`, or the only public function."""
        defined = self._functions | self._branching
        public = [name for name, op in defined.items() if op.get("sym_visibility") in ("", '"public"')]
        if "main" in defined or len(public) == 1:
            return "main" if "main" in defined else public[0]
        found = ", ".join(f"@{name}" for name in public) or "none"
        raise ProgramError(f"{self.origin}: needs a function @main or exactly one public function; it has {found}")

    def _function(self, name: str) -> Op:
        if name in self._branching:
            raise UnsupportedError(f"{self._branching[name].origin}: @{name} branches between blocks")
        if name not in self._functions:
            raise unknown_name("function", name, self._functions)
        return self._functions[name]

    def function_origin(self, name: str) -> Origin:
        return self._function(name).origin

    def signature(self, name: str) -> Signature:
        op = self._function(name)
        parameter_types, _, result_types = split(op.get("function_type"), " ")
        return Signature(
            type_list(parameter_types),
            type_list(result_types),
            op.get("sym_visibility")[1:-1],
            tuple(item for item in (op.properties | op.attributes).items() if item[0] not in _SIGNATURE),
            tuple(split(op.get("arg_attrs")[1:-1])),
            tuple(split(op.get("res_attrs")[1:-1])),
            op.name.removesuffix(".func"),
        )

    def program(self, name: str, arguments: Sequence[np.ndarray] | None = None) -> Program:
        """A function as it stands, where unknown ops pass through, or else specialised to run on some arguments."""
        return self._read(name, None, to_run=False)[0] if arguments is None else self.specialised(name, arguments)[0]

    def specialised(self, name: str, arguments: Sequence[np.ndarray] | None = None) -> tuple[Program, tuple[int, ...]]:
        """A program that runs, and the numbers of the arguments whose values, not only shapes, it is fixed to.

        A function with a static signature needs no arguments, unless their values set sizes.
        """
        signature, origin = self.signature(name), self._function(name).origin
        for text in (*signature.parameter_types, *signature.result_types):
            if (type_ := parse_type(text)) is None or (arguments is None and None in type_.shape):
                raise UnsupportedError(f"{origin}: @{name}: eqsat cannot run the type {text}")
        if arguments is not None:
            self.check_arguments(name, arguments)
        return self._read(name, arguments, to_run=True)

    def check_arguments(self, name: str, arguments: Sequence[np.ndarray]) -> None:
        types = self.signature(name).parameter_types
        if len(arguments) != len(types):
            raise ProgramError(f"@{name} takes {len(types)} arguments ({', '.join(types)}), but got {len(arguments)}")
        for number, (x, text) in enumerate(zip(arguments, types)):
            type_ = parse_type(text)
            assert type_ is not None
            fits = x.ndim == len(type_.shape) and all(n in (None, m) for n, m in zip(type_.shape, x.shape))
            if not fits or x.dtype != type_.dtype:
                raise ProgramError(f"argument {number} of @{name} must be {text}, not {TensorType(x.dtype, x.shape)}")

    def _read(self, name: str, arguments: Sequence[np.ndarray] | None, to_run: bool) -> tuple[Program, tuple[int, ...]]:
        op, signature = self._function(name), self.signature(name)
        reading = Reading(self._lowerings, self._functions, self.resources, self._limits.ops, to_run)
        while True:
            reader = Reader(reading, path=(op,))
            try:
                if arguments is None:
                    types = [reader.declared(text, k) for k, text in enumerate(signature.parameter_types)]
                else:
                    types = [TensorType(x.dtype, x.shape) for x in arguments]
                params = parameters(types, op.origin)
                reading.arguments = dict(zip(params, arguments or ()))
                results: list[Node] = reader.read(op.blocks[0], params)
            except EqsatError as error:
                raise located(error, op.origin, f"@{name}") from None
            if not reading.extents.changed:
                effects = tuple(reader.frame.effects)
                signature = signature._replace(is_precise=reading.is_precise)
                program = Program(tuple(params), tuple(results), effects=effects, name=name, source=signature)
                return program, tuple(sorted(reading.fixed))
            reading.extents.restart()
            reading = replace(reading, ops_read=0, outer={}, evaluated={})
