"""Functions and modules around the ops that a writer gives."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from eqsat.ir.mlir_notes import Attributes, Signature
from eqsat.ir.nodes import Program
from eqsat_codegen.mlir.block import Block, Value, result_list, typed
from eqsat_codegen.mlir.spelling import dictionary, identifier, listed, quoted, tensor_type
from eqsat_codegen.mlir.writer import Style, Writer

_STABLEHLO_OP = re.compile(r'^ *(?:%[^=\n]*= )?"?(?:stablehlo|chlo)\.', re.MULTILINE)


class ModuleContents(NamedTuple):
    items: Sequence[Program | ModuleContents | str]  # a string is an op that is printed as it is
    name: str = ""
    attributes: Attributes = ()
    resources: str = ""


def module_text(source: Program | ModuleContents, writer: type[Writer], form: str) -> str:
    module = _module_of(source) if isinstance(source, Program) else source
    text = "\n".join(_module_lines(module, writer, Style(form), 0))
    if writer.signless and "tensor.bitcast %" in text and _STABLEHLO_OP.search(text):
        text = "\n".join(_module_lines(module, writer, Style(form, beside_stablehlo=True), 0))
    return text + "\n" + module.resources * ("dense_resource<" in text)


def _module_of(program: Program) -> ModuleContents:
    """XLA runs `@main` only, so the name of a Python function goes to the module."""
    if isinstance(program.source, Signature) or program.name == "main":
        return ModuleContents([program])
    return ModuleContents([replace(program, name="main")], program.name)


def _module_lines(module: ModuleContents, writer: type[Writer], style: Style, depth: int) -> Iterator[str]:
    name = f" @{identifier(module.name)}" * bool(module.name)
    yield f"{'  ' * depth}module{name}{_attribute_clause(module.attributes)} {{"
    for item in module.items:
        if isinstance(item, Program):
            yield _function(item, writer(Block(depth + 2), style))
        elif isinstance(item, ModuleContents):
            yield from _module_lines(item, writer, style, depth + 1)
        else:
            yield "  " * (depth + 1) + item.strip()
    yield "  " * depth + "}"


def _attribute_clause(attributes: Attributes) -> str:
    return f" attributes{dictionary(attributes)}" * bool(attributes)


def _signature(program: Program) -> Signature:
    if isinstance(program.source, Signature):
        return program.source
    outputs = program.roots[len(program.effects) :]
    return Signature(tuple(tensor_type(x.type) for x in program.params), tuple(tensor_type(x.type) for x in outputs))


def _with_attributes(items: Sequence[str], attributes: Sequence[str]) -> list[str]:
    return [item + f" {own}" * (own != "{}") for item, own in zip(items, attributes or ["{}"] * len(items))]


def _in_generic_form(name: str, signature: Signature, body: str) -> str:
    """For `util.func`, whose own syntax spells some of its attributes inside the types."""
    type_ = f"({listed(signature.parameter_types)}) -> ({listed(signature.result_types)})"
    optional = {
        "sym_visibility": signature.visibility and quoted(signature.visibility),
        "arg_attrs": f"[{listed(signature.parameter_attributes)}]" * bool(signature.parameter_attributes),
        "res_attrs": f"[{listed(signature.result_attributes)}]" * bool(signature.result_attributes),
    }
    attributes = (("sym_name", quoted(name)), ("function_type", type_), *(item for item in optional.items() if item[1]))
    return f'"{signature.dialect}.func"() ({body}){dictionary(attributes + signature.attributes)} : () -> ()'


def _function(program: Program, writer: Writer) -> str:
    signature, block = _signature(program), writer.block
    arguments = [Value(f"%arg{number}", type_) for number, type_ in enumerate(signature.parameter_types)]
    results = writer.write_program(program, arguments, signature.result_types)
    if signature.dialect == "util":
        block.op(f"util.return {typed(results)}".rstrip())
        return "  " * (block.depth - 1) + _in_generic_form(program.name, signature, block.braced(arguments))
    block.op(f"return {typed(results)}".rstrip())

    parameters = _with_attributes([f"{x}: {x.type}" for x in arguments], signature.parameter_attributes)
    head = " ".join(filter(None, ["func.func", signature.visibility, f"@{identifier(program.name)}"]))
    head += f"({listed(parameters)})"
    if results:
        types = _with_attributes(signature.result_types, signature.result_attributes)
        head += f" -> {result_list(types) if tuple(types) == signature.result_types else f'({listed(types)})'}"
    notes = [
        f"// Result {number} is what argument {param} holds after the call."
        for number, (param, _) in enumerate(program.writes, len(program.results))
    ]
    lines = [*notes, f"{head}{_attribute_clause(signature.attributes)} {block.braced()}"]
    return "\n".join("  " * (block.depth - 1) + line for line in lines)
