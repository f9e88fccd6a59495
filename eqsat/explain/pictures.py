"""Pictures of a compilation: the program before and after, and the e-graph with the chosen nodes marked."""

import collections
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from eqsat.compiled import Compiled
from eqsat.egraph.graph import Graph
from eqsat.errors import ProgramError
from eqsat.explain.derivation import Lookups
from eqsat.explain.layout import STYLE, Box, Cell, Drawing, draw, escaped
from eqsat.ir.elements import Apply, Reduce
from eqsat.ir.nodes import CONTROL_OPS, Node, Program, topological
from eqsat.ir.types import TensorType, from_bits
from eqsat.pipeline import saturate
from eqsat.replacing import replacing
from eqsat_codegen import numpy_source

MAX_BOXES = 300  # in one panel; a larger graph shows those nearest its results
_MAX_CELLS = 12  # in one class
_HEADING_HEIGHT = 34

_PAGE_STYLE = """
.eqsat { background: #fff; color: #1f2933; font: 14px system-ui, sans-serif; padding: 8px 16px; }
.eqsat { display: flex; flex-wrap: wrap; gap: 0 32px; }
.eqsat section { flex: 1 1 420px; min-width: 0; }
.eqsat section:last-child { flex-basis: 100%; }
.eqsat h2 { font-size: 16px; }
.eqsat .frame, .eqsat pre { overflow: auto; border: 1px solid #d9dee4; border-radius: 6px; }
.eqsat pre { background: #f7f9fb; color: inherit; font-size: 12px; padding: 10px; max-height: 24em; }
.eqsat .frame svg { display: block; margin: auto; max-width: none; }
"""


class _Panel(NamedTuple):
    title: str
    drawing: Drawing
    source: str = ""


@dataclass(frozen=True, repr=False)
class Picture:
    """It shows itself in a notebook. The HTML and the SVG each stand alone, with no script and no link."""

    panels: tuple[_Panel, ...]

    def _repr_html_(self) -> str:
        sections = [
            f"<section><h2>{escaped(title)}</h2>{f'<pre>{escaped(source)}</pre>' * bool(source)}"
            f'<div class="frame">{_svg(*drawing)}</div></section>'
            for title, drawing, source in self.panels
        ]
        return f'<style>{STYLE}{_PAGE_STYLE}</style><div class="eqsat">{"".join(sections)}</div>'

    @property
    def html(self) -> str:
        return f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>eqsat</title>\n{self._repr_html_()}\n'

    @property
    def svg(self) -> str:
        parts, top = [f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>'], 0.0
        for title, drawing, _ in self.panels:
            parts.append(f'<text class="heading" x="12" y="{top + 24:.0f}">{escaped(title)}</text>')
            parts.append(f'<g transform="translate(0 {top + _HEADING_HEIGHT:.0f})">{drawing.body}</g>')
            top += _HEADING_HEIGHT + drawing.height
        width = max(max(panel.drawing.width, 9 * len(panel.title)) for panel in self.panels)
        return _svg(f'<g class="eqsat">{"".join(parts)}</g>', width, top)

    def text_for(self, path: str | os.PathLike[str]) -> str:
        """The HTML or the SVG, as a file's suffix asks."""
        return self.svg if picture_form(path) == "svg" else self.html

    def save(self, path: str | os.PathLike[str]) -> None:
        text = self.text_for(path)
        with replacing(path) as stream:
            stream.write(text.encode())

    def __repr__(self) -> str:
        return "<picture: show it in a notebook, or save it as .html or .svg>"


def picture_form(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".html", ".htm", ".svg"):
        raise ProgramError(f"{os.fspath(path)}: a picture is saved as .html or .svg")
    return "svg" if suffix == ".svg" else "html"


def _svg(body: str, width: float, height: float) -> str:
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}">\n{body}\n</svg>'


def picture(compiled: Compiled) -> Picture:
    report = compiled.report
    return Picture(
        (
            _program_panel(f"Before: cost {report.input_cost:.4g}", compiled.source),
            _program_panel(f"After: cost {report.cost:.4g}", compiled.chosen),
            _graph_panel(saturate(compiled.source, compiled.options).graph, compiled.chosen),
        )
    )


def _label(op: str, attr: Any, type_: TensorType) -> str:
    match op:
        case "pointwise" | "apply":
            return str(attr)
        case "param":
            return f"arg{attr.number}"
        case "splat" | "scalar":
            return str(from_bits(attr, type_.dtype))
        case "generic" | "generic_update":
            body = attr if op == "generic" else attr[1]
            ops = [
                step.op if type(step) is Apply else f"reduce {step.op}"
                for step in body
                if type(step) in (Apply, Reduce)
            ]
            return f"kernel: {', '.join(ops) or 'copy'}"
        case "reduce" | "scan":
            return f"{op} {attr[0]} {attr[1]}"
        case "call":
            return str(attr.detail.name)
        case "load" | "position" | "reduction" | "transpose" | "result" | "view" | "concat":
            return f"{op} {attr}"
    return op


def _nearest(roots: list[Any], operands: Any) -> set[Any]:
    reached = dict.fromkeys(roots[:MAX_BOXES])
    pending = collections.deque(reached)
    while pending:
        for operand in operands(pending.popleft()):
            if operand not in reached and len(reached) < MAX_BOXES:
                reached[operand] = None
                pending.append(operand)
    return set(reached)


def _extent(shown: int, total: int, what: str) -> str:
    return f" (the {shown} of {total} {what} nearest the results)" if shown < total else ""


def _program_panel(title: str, program: Program) -> _Panel:
    nodes, shown = topological(program.roots), _nearest(list(program.roots), lambda node: node.args)
    numbers = {node: number for number, node in enumerate(node for node in nodes if node in shown)}

    def box(node: Node) -> Box:
        label, operands = _label(node.op, node.attr, node.type), tuple(numbers[x] for x in node.args if x in shown)
        cell = Cell(label, operands, f"{label}\n{node.origin or ''}".strip(), node.op.startswith("generic"))
        return Box([cell], "" if node.op in (*CONTROL_OPS, "fold") else str(node.type))

    source = numpy_source.emit(program, lines=True, abridged=True)
    return _Panel(title + _extent(len(shown), len(nodes), "ops"), draw(list(map(box, numbers))), source)


def _graph_panel(graph: Graph, chosen: Program) -> _Panel:
    lookups = Lookups(graph)
    lookups.has(chosen)
    members = collections.defaultdict(list)
    for number in sorted(range(len(graph.nodes)), key=lambda number: number not in lookups.visited):
        members[graph.nodes[number].eclass].append(number)

    def operands(eclass: int) -> list[int]:
        return [child for number in members[eclass][:_MAX_CELLS] for child in graph.nodes[number].children]

    # `topological` leaves out the edges that close a cycle, and needs only the links.
    links = {
        eclass: Node("class", (), eclass, graph.classes[eclass].type) for eclass in _nearest(graph.roots, operands)
    }
    for eclass, link in links.items():
        link.args = tuple(links[child] for child in operands(eclass) if child in links)
    order = topological(links[root] for root in graph.roots if root in links)
    places = {link.attr: place for place, link in enumerate(order)}

    def box(eclass: int) -> Box:
        (type_, is_element, origin), cells = graph.classes[eclass], []
        for number in members[eclass][:_MAX_CELLS]:
            _, op, attr, children = graph.nodes[number]
            label, inputs = _label(op, attr, type_), tuple(places[child] for child in children if child in places)
            cells.append(Cell(label, inputs, f"{label}\n{origin or ''}".strip(), number in lookups.visited))
        more = len(members[eclass]) - _MAX_CELLS
        return Box(cells + [Cell(f"{more} more")] * (more > 0), str(type_), is_element)

    title = "E-graph: chosen nodes are green, and a dashed class is computed where it is used"
    return _Panel(title + _extent(len(places), len(graph.classes), "classes"), draw(list(map(box, places))))
