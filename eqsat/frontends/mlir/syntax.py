"""MLIR's generic form, as MLIR prints it, turned into plain data.

The printed form is read in place of the bindings' objects because it alone tells properties from discardable
attributes, shows every dense constant, and spells an unknown op so that it can be printed again.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from eqsat.errors import LimitError, UnsupportedError
from eqsat.ir.nodes import Origin
from eqsat.limits import MAX_NESTING

_PUNCTUATION = re.compile(r'"[^"]*"|->|>=|[][<>(){}, ]')
_BRACKETS = re.compile(r'"[^"]*"|->|>=|[][<>(){}]')
_HEAD = re.compile(r'(?:(%[^\s:]+)(?::(\d+))? = )?"([^"]*)"\(([^)]*)\)(?:\[[^]]*\])?')
_PLACE = re.compile(r'"([^"]*)":(\d+):(\d+)')
_CACHED_ATTRIBUTES = ("linalg.memoized_indexing_maps", "operandSegmentSizes")


@dataclass(eq=False)
class Block:
    arguments: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False)
class Op:
    name: str
    operands: list[str]
    results: list[str]
    properties: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    operand_types: tuple[str, ...] = ()
    result_types: tuple[str, ...] = ()
    regions: list[list[Block]] = field(default_factory=list)
    origin: Origin = field(default=Origin("", 0))
    lines: list[str] = field(default_factory=list)  # of the whole module; the op's own are `span`
    span: tuple[int, int] = (0, 0)

    def get(self, name: str, default: str = "") -> str:
        """An attribute as printed, inherent or not."""
        return self.properties.get(name) or self.attributes.get(name, default)

    @property
    def discardable(self) -> tuple[tuple[str, str], ...]:
        """The attributes that belong to the user, not to the op's meaning."""
        own = ("index",) if self.name == "enzyme.extract" else _CACHED_ATTRIBUTES
        return tuple(item for item in self.attributes.items() if item[0] not in own)

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region]

    @property
    def text(self) -> str:
        return "\n".join(self.lines[slice(*self.span)])

    def walk(self) -> Iterator[Op]:
        """The ops inside this one, at any depth, in the order of the text."""
        for block in self.blocks:
            for op in block.ops:
                yield op
                if op.regions:
                    yield from op.walk()

    @functools.cached_property
    def captures(self) -> dict[str, str]:
        """The type of each value that the regions use and do not define."""
        inside = list(self.walk())
        defined = {name for op in inside for name in op.results}
        defined.update(name for op in (self, *inside) for block in op.blocks for name in block.arguments)
        uses = (use for op in inside for use in zip(op.operands, op.operand_types))
        return {name: type_ for name, type_ in uses if name not in defined}


def split(text: str, separator: str = ",") -> list[str]:
    """Split at the commas or spaces that are outside all brackets and strings."""
    parts, start, position, depth = [], 0, 0, 0
    while match := (_BRACKETS if depth else _PUNCTUATION).search(text, position):
        token, position = match[0], match.end()
        if token == separator:
            parts.append(text[start : match.start()])
            start = position
        elif len(token) == 1:
            depth += (token in "([{<") - (token in ")]}>")
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def dictionary(entries: str) -> dict[str, str]:
    """The entries between a dictionary's braces."""
    matches = (re.match(r'("[^"]*"|[^\s=]+)\s*=?\s*', entry) for entry in split(entries))
    return {match[1]: match.string[match.end() :] or "unit" for match in matches if match}


@functools.lru_cache(maxsize=256)
def unescaped(text: str) -> str:
    """The characters between the quotes of a string."""
    raw = re.sub(rb"\\(\\|\w\w)", lambda m: m[1] if len(m[1]) == 1 else bytes.fromhex(m[1].decode()), text.encode())
    return raw.decode(errors="replace")


def place(location: str, filename: str) -> tuple[str, int, int] | None:
    """The first file, line and column in a location."""
    match = _PLACE.search(location)
    if match is None:
        return None
    return filename if match[1] == "-" else unescaped(match[1]), max(int(match[2]), 1), max(int(match[3]), 1)


def type_list(text: str) -> tuple[str, ...]:
    return tuple(split(text[1:-1])) if text.startswith("(") else (text,)


def parse_generic(text: str, filename: str) -> Op:
    """The one op at the top of the text. The lines that ops keep have no locations."""
    if (sparse := text.find("#sparse_tensor.encoding")) >= 0:
        where = Origin(*place(text[sparse:], filename) or (filename, 1, 1))
        raise UnsupportedError(f"{where}: sparse tensor encodings are not supported")
    top = Op("", [], [], regions=[[]])
    open_ops, lines = [top], text.rstrip().split("\n")
    describe = functools.cache(_description)
    for number, indented in enumerate(lines):
        line = indented.lstrip()
        if line.startswith("^"):
            block, lines[number] = _block(line)
            open_ops[-1].regions[-1].append(block)
            continue
        if line == "}, {":
            open_ops[-1].regions.append([])
            continue
        if line.startswith("})"):
            op, rest = open_ops.pop(), line[2:]
        else:
            op, rest = _head(line, filename)
            op.lines, op.span = lines, (number, number)
            region = open_ops[-1].regions[-1]
            if not region:
                region.append(Block())
            region[-1].ops.append(op)
            if rest.endswith(" ({"):
                op.properties = describe(rest[:-3])[0]
                op.regions.append([])
                open_ops.append(op)
                if len(open_ops) > MAX_NESTING:
                    raise LimitError(f"{filename}:1:1: regions nest past the limit of {MAX_NESTING}")
                continue
        location = rest[rest.rfind(" loc(") :]
        if location.count('"') % 2:  # those letters were inside a string
            location = " " + split(rest, " ")[-1]
        properties, op.attributes, op.operand_types, op.result_types = describe(rest[: -len(location)])
        op.properties = op.properties or properties
        op.origin = Origin(*place(location, filename) or (filename, 1, 1), dialect=op.name.partition(".")[0])
        op.span, lines[number] = (op.span[0], number + 1), indented[: -len(location)]
    return top.blocks[0].ops[0]


def _head(line: str, filename: str) -> tuple[Op, str]:
    match = _HEAD.match(line)
    if match is None:
        raise UnsupportedError(f"{filename}:1:1: cannot read an attribute or a type that spans lines: {line[:60]}")
    result, count, name, operands = match.groups()
    results = [f"{result}#{k}" for k in range(int(count))] if count else [result] if result else []
    return Op(name, operands.split(", ") if operands else [], results), line[match.end() :]


def _description(text: str) -> tuple[dict[str, str], dict[str, str], tuple[str, ...], tuple[str, ...]]:
    """The parts of `<{properties}> {attributes} : (operand types) -> result types`, of which any may be missing."""
    words = split(text, " ")
    properties = dictionary(words.pop(0)[2:-2]) if words and words[0].startswith("<{") else {}
    attributes = dictionary(words.pop(0)[1:-1]) if words and words[0].startswith("{") else {}
    return properties, attributes, type_list(words[1]) if words else (), type_list(words[3]) if words else ()


def _block(line: str) -> tuple[Block, str]:
    """A block's arguments, and its label without locations."""
    label, _, arguments = split(line, " ")[0].removesuffix(":").partition("(")
    words = [split(argument, " ") for argument in split(arguments[:-1])]
    block = Block([word[0][:-1] for word in words], [" ".join(word[1:-1]) for word in words])
    listed = ", ".join(f"{name}: {type_}" for name, type_ in zip(block.arguments, block.types))
    return block, f"{label}({listed}):" if listed else f"{label}:"
