"""A program's structure as a digest, which is the same in every process."""

import hashlib
from typing import Any

from eqsat.ir.nodes import Callee, Nested, Node, Program


class Structure:
    """The digest covers everything but file positions and what callees run.

    `nodes` has those of the regions too, in an order that is the same for all programs with this digest.
    """

    def __init__(self, program: Program) -> None:
        self.nodes: list[Node] = []
        self._callees: dict[Callee, int] = {}
        self._types: dict[Any, int] = {}
        text = self._spell(program) + repr([str(type_) for type_ in self._types])
        self.digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

    def _spell(self, program: Program) -> str:
        self.nodes += program.nodes
        number = {node: k for k, node in enumerate(program.nodes)}
        types = self._types
        rows = [
            (
                node.op,
                [number[arg] for arg in node.args],
                self._nested(node.attr) if type(node.attr) is Nested else node.attr,
                types.setdefault(node.type, len(types)),
                node.origin.attributes if node.origin else (),
            )
            for node in program.nodes
        ]
        groups = [[number[node] for node in group] for group in (program.params, program.results, program.effects)]
        writes = [(k, number[value]) for k, value in program.writes]
        notes = program.name, program.source, program.any_layout
        return hashlib.sha256(ascii((rows, groups, writes, notes)).encode()).hexdigest()

    def _nested(self, attr: Nested) -> tuple[Any, ...]:
        detail = attr.detail
        if isinstance(detail, Callee):
            detail = detail.name, self._callees.setdefault(detail, len(self._callees))
        return [str(type_) for type_ in attr.results], [self._spell(region) for region in attr.regions], detail
