"""MLIR's own parser and verifier, which turn any spelling of a module into the generic form."""

import re
from typing import Any

import numpy as np

from eqsat.errors import LimitError, ProgramError, UnsupportedError, missing_extra
from eqsat.frontends.mlir.syntax import Op, parse_generic, place
from eqsat.limits import MAX_AFFINE_CHARACTERS, MAX_ALIAS_CHARACTERS, MAX_BRACKETS, MAX_RANK

_BYTECODE_MAGIC = b"ML\xefR"
_BRACKET_STEPS = np.array([(byte in b"([{<") - (byte in b")]}>") for byte in range(256)], np.int8)
_STRING_OR_COMMENT = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\n]*'
_ENZYME = re.compile(
    rf"{_STRING_OR_COMMENT}|(?<![\w.$%@#!])enzyme\.(?:(concat)\b|extract\s*(%[\w$.#-]+)\s*\[\s*(-?\d+)\s*\])"
)


def parse(source: str | bytes, filename: str, pipeline: str | None = None) -> tuple[Op, str]:
    """The verified module, after an MLIR pass pipeline if one is given, and the text of its resource section."""
    try:
        from iree.compiler import ir, passmanager
    except ImportError:
        raise missing_extra("reading MLIR", "mlir") from None

    if isinstance(source, str) or not source.startswith(_BYTECODE_MAGIC):
        source = _prepared(source, filename)
    with ir.Context() as context:
        context.enable_multithreading(False)  # a pool's threads would be missing after a fork
        context.allow_unregistered_dialects = True
        try:
            module = ir.Module.parse(source)
            if pipeline:
                passmanager.PassManager.parse(pipeline).run(module.operation)
        except ir.MLIRError as error:
            raise _diagnosis(error, filename) from None
        text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True, use_local_scope=True)
        resources = ""
        if "dense_resource<" in text:
            _, opening, section = module.operation.get_asm(print_generic_op_form=True).rpartition("\n{-#\n")
            resources = opening + section if opening else ""
    return parse_generic(text, filename), resources


def _prepared(source: str | bytes, filename: str) -> bytes:
    try:
        text = (source.encode() if isinstance(source, str) else source).decode("utf-8-sig")
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        lines = error.object[: error.start + 1].splitlines()
        where = f"{filename}:{len(lines)}:{len(lines[-1])}"
        raise ProgramError(f"{where}: neither MLIR bytecode nor UTF-8 text: {error.reason}") from None
    _require_within_limits(re.sub(_STRING_OR_COMMENT, "", text), filename)
    return (_ENZYME.sub(_in_generic_form, text) if "enzyme." in text else text).encode()


def _require_within_limits(code: str, filename: str) -> None:
    """MLIR's parser and printer recurse and cannot be interrupted, so what would overwhelm them is refused first."""
    code = code.replace("->", "").replace(">=", "").replace("<=", "")
    letters = np.frombuffer(code.encode(), np.uint8)
    brackets = letters[_BRACKET_STEPS[letters] != 0]
    expanded: dict[str, int] = {}
    for name, value in re.findall(r"(?m)^[ \t]*([#!][\w$.-]+)\s*=(.*)", code):
        inner = sum(expanded.get(other, 0) for other in re.findall(r"[#!][\w$.-]+", value))
        expanded[name] = min(len(value) + inner, len(code) + MAX_ALIAS_CHARACTERS + 1)
    affine = max(map(len, re.findall(r"affine_(?:map|set)\s*<([^>]*)", code)), default=0)
    if np.cumsum(_BRACKET_STEPS[brackets]).max(initial=0) > MAX_BRACKETS:
        raise LimitError(f"{filename}:1:1: brackets nest past the limit of {MAX_BRACKETS}")
    if re.search(rf"<(?:[\d?]+x){{{MAX_BRACKETS}}}", code):  # a lesser excess is found later, with its place
        raise LimitError(f"{filename}:1:1: a rank is past the limit of {MAX_RANK}")
    if affine > MAX_AFFINE_CHARACTERS:
        raise LimitError(f"{filename}:1:1: an affine map is past the limit of {MAX_AFFINE_CHARACTERS} characters")
    for name, size in expanded.items():
        if size > len(code) + MAX_ALIAS_CHARACTERS:
            raise LimitError(f"{filename}:1:1: {name} expands past the limit of {MAX_ALIAS_CHARACTERS} characters")


def _in_generic_form(match: re.Match[str]) -> str:
    """The parser lacks the enzyme dialect, but takes any op in generic form."""
    if match[1]:
        return '"enzyme.concat"'
    if match[2]:
        return f'"enzyme.extract"({match[2]}) <{{index = {match[3]}}}>' + "\n" * match[0].count("\n")
    return match[0]


def _diagnosis(error: Any, filename: str) -> Exception:
    if not error.error_diagnostics:
        return ProgramError(f"{filename}:1:1: {error.message}")
    first = error.error_diagnostics[0]
    kind = UnsupportedError if "sparse_tensor" in first.message else ProgramError
    file, line, column = place(str(first.location), filename) or (filename, 1, 1)
    return kind(f"{file}:{line}:{column}: {first.message}")
