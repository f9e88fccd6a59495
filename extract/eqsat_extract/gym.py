"""E-graphs in extraction-gym's JSON format: read one, write one, and load an outside extractor's choices."""

from __future__ import annotations

import collections
import contextlib
import difflib
import json
import math
import os
import reprlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eqsat.errors import ProgramError
from eqsat_extract.choices import require_roots
from eqsat_extract.cloning import Clones, clone_inlined_classes
from eqsat_extract.greedy import Greedy
from eqsat_extract.problem import ENode, Kernel, Problem, Selection
from eqsat_extract.tree import cheapest_trees
from eqsat_extract.validate import validate

MAX_COST = 1e290  # so that no sum of costs overflows

Source = str | os.PathLike[str] | Mapping[str, Any]  # a JSON file, or its parsed content


@dataclass
class Graph:
    """A problem whose classes are all shared, with the ids that its JSON form gives to classes and nodes."""

    problem: Problem
    class_ids: list[str]
    node_ids: list[str]

    def choices(self, selection: Selection) -> dict[str, str]:
        """{class id: node id} for what the roots need."""
        validate(self.problem, selection, self.class_ids.__getitem__)
        live = self.problem.live(selection)
        return {self.class_ids[eclass]: self.node_ids[live[eclass].node] for eclass in sorted(live)}

    def selection(self, choices: Source) -> Selection:
        """Validate {class id: node id}, given alone or under the key "choices"."""
        with _content(choices) as content:
            return self._selection(_object(content, "the choices"))

    def _selection(self, given: Mapping[str, Any]) -> Selection:
        if isinstance(given.get("choices"), Mapping):
            given = given["choices"]
        classes, nodes = _numbering(self.class_ids), _numbering(self.node_ids)
        selection = {
            _find(classes, eclass, "the choices", "class"): Kernel(_find(nodes, node, f"choices[{eclass!r}]", "node"))
            for eclass, node in given.items()
        }
        validate(self.problem, selection, self.class_ids.__getitem__)
        return self.problem.live(selection)


def read_graph(source: Source) -> Graph:
    """A node's "cost" defaults to 1 and may be negative. An infinite cost, or "subsumed", forbids the node."""
    with _content(source) as content:
        return _graph(_object(content, "the graph"))


def _graph(document: Mapping[str, Any]) -> Graph:
    entries = _object(_required(document, "nodes", "the graph"), "'nodes'")
    classes: dict[str, int] = {}
    class_of: dict[str, int] = {}
    for name, entry in entries.items():
        where = f"nodes[{name!r}]"
        eclass = _id(_required(_object(entry, where), "eclass", where), f"{where}['eclass']")
        class_of[str(name)] = classes.setdefault(eclass, len(classes))
    nodes = [_node(str(name), entry, class_of) for name, entry in entries.items()]
    listed = _array(_required(document, "root_eclasses", "the graph"), "'root_eclasses'")
    if not listed:
        raise ProgramError("'root_eclasses' is empty: it must name the classes to extract")
    roots = dict.fromkeys(_find(classes, root, "'root_eclasses'", "class") for root in listed)
    graph = Graph(Problem(nodes, [False] * len(classes), list(roots)), list(classes), list(class_of))
    require_roots(graph.problem, cheapest_trees(graph.problem).choices, graph.class_ids.__getitem__)
    return graph


def export_graph(problem: Problem, label: Callable[[int], str]) -> dict[str, Any]:
    """The graph as JSON data, with `label(node)` as each node's "op". Forbidden nodes are left out.

    The format has no inlined classes, so each kernel gets its own copies: class "7@3" is class 7 in the kernel of 3.
    """
    clones, graph = _exported(problem)
    # The format names a child class by any one of its nodes.
    representatives = cheapest_trees(clones.problem).choices
    nodes = {
        graph.node_ids[number]: {
            "op": label(clones.originals[number]),
            "children": [graph.node_ids[representatives[child]] for child in children],
            "eclass": graph.class_ids[eclass],
            "cost": float(cost),
        }
        for number, (eclass, children, cost) in enumerate(clones.problem.nodes)
        if cost != math.inf and all(child in representatives for child in children)
    }
    require_roots(clones.problem, representatives, graph.class_ids.__getitem__)
    document = {"nodes": nodes, "root_eclasses": [graph.class_ids[root] for root in clones.problem.roots]}
    return document if clones.complete else {"comment": "The longest fusions are left out, for size.", **document}


def load_choices(problem: Problem, choices: Source) -> Selection:
    """The validated selection for an outside extractor's {class id: node id} over `export_graph(problem, ...)`."""
    clones, graph = _exported(problem)
    return clones.selection({eclass: kernel.node for eclass, kernel in graph.selection(choices).items()})


def _exported(problem: Problem) -> tuple[Clones, Graph]:
    start = problem.start
    if start is None or not math.isfinite(problem.node_cost(start)):
        start = Greedy().extract(problem, math.inf).selection
    clones = clone_inlined_classes(problem, start)
    class_ids = [str(owner) if owner == eclass else f"{eclass}@{owner}" for owner, eclass in clones.classes]
    node_ids = [f"{class_ids[node.eclass]}.{number}" for node, number in zip(clones.problem.nodes, clones.originals)]
    return clones, Graph(clones.problem, class_ids, node_ids)


@contextlib.contextmanager
def _content(source: Source) -> Iterator[object]:
    """The parsed JSON. An error in what it holds names the file."""
    if not isinstance(source, str | os.PathLike):
        yield source
        return
    content = _parsed(source)
    try:
        yield content
    except ProgramError as error:
        raise ProgramError(f"{source}: {error}") from None


def _parsed(source: str | os.PathLike[str]) -> object:
    try:
        return json.loads(Path(source).read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise ProgramError(f"cannot read {source}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise ProgramError(f"{source}, line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise ProgramError(f"{source}: invalid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return entries


def _node(name: str, entry: Mapping[str, Any], class_of: Mapping[str, int]) -> ENode:
    where = f"nodes[{name!r}]['children']"
    children = [_find(class_of, child, where, "node") for child in _array(entry.get("children", []), where)]
    cost = entry.get("cost", 1.0)
    if isinstance(cost, bool) or not isinstance(cost, int | float) or not (abs(cost) <= MAX_COST or cost == math.inf):
        raise ProgramError(f"nodes[{name!r}]['cost'] must be a number within ±{MAX_COST}, not {reprlib.repr(cost)}")
    if (subsumed := entry.get("subsumed")) not in (None, False, True):
        raise ProgramError(f"nodes[{name!r}]['subsumed'] must be true or false, not {reprlib.repr(subsumed)}")
    return ENode(class_of[name], tuple(children), math.inf if subsumed else float(cost))


def _numbering(ids: list[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(ids)}


def _find(numbers: Mapping[str, int], name: object, where: str, what: str) -> int:
    number = numbers.get(name if isinstance(name, str) else _id(name, f"an entry of {where}"))
    if number is None:
        raise ProgramError(f"{where}: the graph has no {what} {name!r}")
    return number


def _id(value: object, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ProgramError(f"{where} must be an id, which is a string or an integer, not {reprlib.repr(value)}")
    return str(value)


def _required(entry: Mapping[str, Any], key: str, where: str) -> object:
    if key not in entry:
        hint = "".join(f", but has {near!r}" for near in difflib.get_close_matches(key, list(map(str, entry)), n=1))
        raise ProgramError(f"{where} lacks the key {key!r}{hint}")
    return entry[key]


def _object(value: object, where: str) -> Mapping[str, Any]:
    if not isinstance(value, dict | Mapping):
        raise ProgramError(f"{where} must be a JSON object, not {reprlib.repr(value)}")
    return value


def _array(value: object, where: str) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise ProgramError(f"{where} must be a JSON array, not {reprlib.repr(value)}")
    return value
