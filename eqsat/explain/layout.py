"""Draws a directed graph of boxes in layers, as SVG. Data flows down."""

import collections
import html
import itertools
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_LETTER, _PAD, _GAP, _CELL_HEIGHT, _CAPTION, _LAYER_GAP, _MARGIN = 7.3, 6, 16, 24, 14, 46, 12
_LONGEST_LABEL = 34
_SWEEPS, _LONGEST_ROUTE = 4, 16

STYLE = """
.eqsat text { font: 12px ui-monospace, Menlo, Consolas, monospace; fill: #1f2933; text-anchor: middle; }
.eqsat .caption { font-size: 10px; fill: #52606d; stroke: #fff; stroke-width: 2; paint-order: stroke; }
.eqsat .heading { font: 600 15px system-ui, sans-serif; text-anchor: start; }
.eqsat .box { fill: #eef2f7; stroke: #9aa5b1; }
.eqsat .box.lazy { fill: #fff; stroke-dasharray: 4 3; }
.eqsat .cell rect { fill: #fff; stroke: #9aa5b1; }
.eqsat .cell.marked rect { fill: #c6f0d2; stroke: #14703a; stroke-width: 2; }
.eqsat path { fill: none; stroke: #b4bdc7; }
.eqsat path.marked { stroke: #14703a; stroke-width: 2; }
.eqsat .cell path { stroke: none; pointer-events: none; }
.eqsat .cell:hover path, .eqsat .cell:hover rect { stroke: #d9480f; stroke-width: 2; }
"""


class Cell(NamedTuple):
    label: str
    operands: tuple[int, ...] = ()  # boxes
    tooltip: str = ""
    is_marked: bool = False


class Box(NamedTuple):
    cells: list[Cell]
    caption: str
    is_lazy: bool = False


class Drawing(NamedTuple):
    body: str
    width: float
    height: float


def escaped(text: str) -> str:
    """XML has no way to write most control characters."""
    return html.escape("".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text))


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _cell_width(cell: Cell) -> float:
    return len(_short(cell.label)) * _LETTER + 2 * _PAD


def _box_width(box: Box) -> float:
    return max(sum(_cell_width(cell) + _PAD for cell in box.cells), len(_short(box.caption)) * _LETTER * 0.85) + _PAD


def _layers(boxes: Sequence[Box]) -> list[list[int]]:
    """The boxes come operands first, so an edge to a later box is one that closes a cycle, and does not count."""
    operands = [{x for cell in box.cells for x in cell.operands if x < number} for number, box in enumerate(boxes)]
    depths: list[int] = []
    for below in operands:
        depths.append(1 + max((depths[x] for x in below), default=-1))
    highest_user: dict[int, int] = {}
    for number in reversed(range(len(boxes))):  # each sinks to just above its users, which shortens the edges
        depths[number] = highest_user.get(number, depths[number] + 1) - 1
        for x in operands[number]:
            highest_user[x] = min(highest_user.get(x, depths[number]), depths[number])
    layers = collections.defaultdict(list)
    for number, depth in enumerate(depths):
        layers[depth].append(number)
    return [layers[depth] for depth in sorted(layers)]


def _lanes(boxes: Sequence[Box], layers: list[list[int]]) -> dict[tuple[int, int], list[int]]:
    """The places that each edge passes, from its source to its user. A long edge gets a lane in each layer between."""
    rows = {k: row for row, layer in enumerate(layers) for k in layer}
    lanes: dict[tuple[int, int], int] = {}  # by source and row, so that the edges from one box share theirs
    routes = {}
    for user, box in enumerate(boxes):
        for source in dict.fromkeys(x for cell in box.cells for x in cell.operands):
            between = range(rows[source] + 1, rows[user]) if rows[user] - rows[source] <= _LONGEST_ROUTE else ()
            for row in between:
                if (source, row) not in lanes:
                    lanes[source, row] = len(boxes) + len(lanes)
                    layers[row].append(lanes[source, row])
            routes[source, user] = [source, *(lanes[source, row] for row in between), user]
    return routes


def _centres(routes: Iterable[list[int]], layers: list[list[int]], widths: list[float]) -> list[float]:
    """Each box and lane moves towards its neighbours, as far as the others in its layer let it."""
    neighbours: list[list[int]] = [[] for _ in widths]
    for above, below in dict.fromkeys(pair for route in routes for pair in itertools.pairwise(route)):
        neighbours[above].append(below)
        neighbours[below].append(above)
    centres = [0.0] * len(widths)
    for layer in (layers[::-1] + layers) * _SWEEPS:
        wanted = {k: statistics.fmean([centres[x] for x in neighbours[k]] or [0]) for k in layer}
        order = sorted(layer, key=wanted.__getitem__)
        centres[order[0]] = wanted[order[0]]
        for left, k in itertools.pairwise(order):
            centres[k] = max(wanted[k], centres[left] + (widths[left] + widths[k]) / 2 + _GAP)
        drift = statistics.fmean(centres[k] - wanted[k] for k in layer)
        for k in layer:
            centres[k] -= drift
    least = min((centre - width / 2 for centre, width in zip(centres, widths)), default=0)
    return [centre - least + _MARGIN for centre in centres]


def _curve(points: list[tuple[float, int]], height: int) -> str:
    """From under the first point to the cell under the last. Each point is the top of a place."""
    bend = _LAYER_GAP * 0.6
    steps = [
        f"C{x:.1f} {y + height + bend:.1f} {next_x:.1f} {next_y - bend:.1f} {next_x:.1f} {next_y}"
        for (x, y), (next_x, next_y) in itertools.pairwise(points)
    ]
    return f"M{points[0][0]:.1f} {points[0][1] + height}{f'v{height}'.join(steps)}v{_PAD}"


def draw(boxes: Sequence[Box]) -> Drawing:
    layers, widths, height = _layers(boxes), list(map(_box_width, boxes)), _CELL_HEIGHT + _CAPTION + 2 * _PAD - 2
    routes = _lanes(boxes, layers)
    widths += [0.0] * (sum(map(len, layers)) - len(boxes))
    centres = _centres(routes.values(), layers, widths)
    tops = {k: _MARGIN + row * (height + _LAYER_GAP) for row, layer in enumerate(layers) for k in layer}
    frames, edges, shapes = [], [], []
    for number, box in enumerate(boxes):
        centre, top = centres[number], tops[number]
        frame = f'x="{centre - widths[number] / 2:.1f}" y="{top}" width="{widths[number]:.1f}" height="{height}"'
        frames.append(f'<rect class="box{" lazy" * box.is_lazy}" {frame} rx="7"/>')
        caption = escaped(_short(box.caption))
        shapes.append(f'<text class="caption" x="{centre:.1f}" y="{top + height - _PAD + 1}">{caption}</text>')
        left = centre - (sum(_cell_width(cell) + _PAD for cell in box.cells) - _PAD) / 2
        for cell in box.cells:
            width, mark = _cell_width(cell), " marked" * cell.is_marked
            curves = ""
            for k, operand in enumerate(cell.operands):
                *passed, _ = routes[operand, number]
                points = [(centres[place], tops[place]) for place in passed]
                points.append((left + width * (k + 1) / (len(cell.operands) + 1), top))
                curves += _curve(points, height)
            edges.append((cell.is_marked, f'<path class="{mark.strip()}" d="{curves}"/>' * bool(curves)))
            shapes.append(
                f'<g class="cell{mark}"><title>{escaped(cell.tooltip or cell.label)}</title><path d="{curves}"/>'
                f'<rect x="{left:.1f}" y="{top + _PAD}" width="{width:.1f}" height="{_CELL_HEIGHT}" rx="4"/>'
                f'<text x="{left + width / 2:.1f}" y="{top + _PAD + 16}">{escaped(_short(cell.label))}</text></g>'
            )
            left += width + _PAD
    right = max((centre + width / 2 for centre, width in zip(centres, widths)), default=0)
    # Edges lie over the frames, or one that passes a box would seem to start there.
    body = "\n".join([*frames, *(path for _, path in sorted(edges, key=lambda edge: edge[0]) if path), *shapes])
    return Drawing(body, right + _MARGIN, max(tops.values(), default=0) + height + _MARGIN)
