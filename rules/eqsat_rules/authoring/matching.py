"""Finding a pattern in the e-graph.

A skeleton proposes what the variables might be. The pattern is then traced at those types, and it matches if the graph
holds that very term. So the tracer alone says what NumPy's syntax means.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eqsat.egraph.rules import TensorGraph
from eqsat.ir import maps
from eqsat.ir.access import VIEWS, view_map
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node
from eqsat_rules.authoring.definition import Definition, Instance
from eqsat_rules.authoring.skeletons import IMPLICIT, Skeleton, commutes, key_of
from eqsat_rules.authoring.variables import CONST, TENSOR, Literal

_MAX_CHAIN = 4  # of implicit ops in a row
_MAX_READINGS = 128  # of one structural match

# What each variable may be, the best first, and the nodes that were passed on the way.
Proposal = tuple[dict[int, Sequence[Any]], tuple[Node, ...]]


class Site:
    """One node of the e-graph, as the root of a match."""

    def __init__(self, node: Node, graph: TensorGraph) -> None:
        self.node, self.graph = node, graph
        self.root = Node("root", (), None, node.type)  # a class that holds this node alone
        self._sources: dict[Node, list[Node]] = {}

    def forms(self, tensor: Node, op: str | None = None) -> Sequence[Node]:
        if tensor is self.root:
            return [self.node] if op in (None, self.node.op) else []
        return self.graph.forms(tensor, op)

    def sources(self, tensor: Node) -> list[Node]:
        """A class and those under its implicit ops. A variable would rather be before a broadcast, but after a cast."""
        if tensor not in self._sources:
            ranks, frontier = {tensor: 0}, [tensor]
            for _ in range(_MAX_CHAIN):
                steps = [(x, form) for x in frontier for form in self.forms(x) if key_of(form) in IMPLICIT]
                frontier = []
                for x, form in steps:
                    if form.args[0] not in ranks:
                        ranks[form.args[0]] = ranks[x] + (-1 if form.op == "broadcast" else _MAX_CHAIN)
                        frontier.append(form.args[0])
                if not frontier:
                    break
            self._sources[tensor] = sorted(ranks, key=ranks.__getitem__)
        return self._sources[tensor]

    def proposals(self, skeleton: Skeleton) -> Iterator[Proposal]:
        if skeleton.key == key_of(self.node):
            return self._on_form(skeleton, self.node, ({}, ()))
        return self._on_class(skeleton, self.node.args[0], ({}, (self.node,)))

    def _on_class(self, skeleton: Skeleton, tensor: Node, so_far: Proposal) -> Iterator[Proposal]:
        options: Sequence[Any] = self.sources(tensor)
        if skeleton.key not in (TENSOR, CONST, "splat"):
            for source in options:
                for form in self.forms(source):
                    if key_of(form) == skeleton.key:
                        yield from self._on_form(skeleton, form, so_far)
            return
        if skeleton.key != TENSOR:
            options = [Literal(form.dtype, form.attr) for source in options for form in self.forms(source, "splat")]
        if skeleton.variable in so_far[0]:
            options = [option for option in so_far[0][skeleton.variable] if option in options]
        if options:
            yield {**so_far[0], skeleton.variable: options} if skeleton.variable >= 0 else so_far[0], so_far[1]

    def _on_form(self, skeleton: Skeleton, form: Node, so_far: Proposal) -> Iterator[Proposal]:
        if len(form.args) != len(skeleton.args):
            return
        swaps = skeleton.commutes and form.args[0] is not form.args[1]
        for args in (form.args, form.args[::-1]) if swaps else (form.args,):
            found = [(so_far[0], (*so_far[1], form))]
            for part, arg in zip(skeleton.args, args):
                extended = (new for old in found for new in self._on_class(part, arg, old))
                found = list(itertools.islice(extended, _MAX_READINGS))
            yield from found

    def readings(self, definition: Definition, proposal: Proposal) -> Iterator[tuple[Any, ...]]:
        """A class or a value for each variable, the likeliest first."""
        options, passed = proposal
        choices = [
            options[number] if number in options else self._attributes(variable.kind, passed)
            for number, variable in enumerate(definition.variables)
        ]
        return itertools.islice(itertools.product(*choices), _MAX_READINGS)

    def _attributes(self, kind: str, passed: tuple[Node, ...]) -> list[Any]:
        near = [*passed, *(source for form in passed for arg in form.args for source in self.sources(arg))]
        found: list[Any]
        if kind == "Axis":
            found = list(range(max(node.rank for node in near)))
        elif kind == "Axes":
            found = [form.attr[1] for form in passed if form.op == "reduce"]
            found += [form.attr for form in passed if form.op == "reverse"]
            found += [tuple(k for k, step in enumerate(f.attr.steps) if step < 0) for f in passed if f.op == "slice"]
        elif kind == "Permutation":
            found = [form.attr for form in passed if form.op == "transpose"]
        else:
            found = [node.shape for node in near]
        return list(dict.fromkeys(found))

    def holds(self, instance: Instance, reading: Sequence[Any]) -> bool:
        """Whether the node is the traced pattern, over the classes that the reading gives its variables."""
        classes = {param: reading[number] for number, param in instance.params.items()}
        whole = maps.identity(self.node.shape)
        return instance.pattern.type == self.node.type and self._equal(instance.pattern, self.root, whole, classes)

    def _equal(self, term: Node, tensor: Node, domain: IndexMap, classes: Mapping[Node, Node]) -> bool:
        """Compare over a domain, to which a rank-0 side is broadcast. Views are compared by what they read."""
        if classes.get(term) is tensor:
            return True
        if term.dtype != tensor.dtype:
            return False
        wanted: IndexMap | None = domain if term.shape else IndexMap(domain.domain, ())
        while wanted is not None and term.op in VIEWS:
            step = view_map(term)
            wanted, term = step and wanted.through(step), term.args[0]
        for source, where in self._viewed(tensor, domain):
            if term.op == "splat":
                if any(form.attr == term.attr for form in self.forms(source, "splat")):
                    return True
            elif where == wanted and (classes.get(term) is source or self._has_form(term, source, classes)):
                return True
        return False

    def _viewed(self, tensor: Node, domain: IndexMap) -> Iterator[tuple[Node, IndexMap]]:
        """The classes of which this one is a view, itself first, each with the map into it."""
        frontier = [(tensor, domain if tensor.shape else IndexMap(domain.domain, ()))]
        seen = set(frontier)
        for _ in range(_MAX_CHAIN + 1):
            yield from frontier
            steps = [(form, where) for source, where in frontier for form in self.forms(source) if form.op in VIEWS]
            reached = [(form.args[0], where.through(step)) for form, where in steps if (step := view_map(form))]
            frontier = [pair for pair in dict.fromkeys(reached) if pair not in seen]
            seen.update(frontier)

    def _has_form(self, term: Node, tensor: Node, classes: Mapping[Node, Node]) -> bool:
        if term.op == "param":
            return False
        for form in self.forms(tensor, term.op):
            if form.attr != term.attr or form.type != term.type or len(form.args) != len(term.args):
                continue
            for args in (form.args, form.args[::-1]) if commutes(form) else (form.args,):
                if all(self._operand_equal(term, part, arg, classes) for part, arg in zip(term.args, args)):
                    return True
        return False

    def _operand_equal(self, user: Node, term: Node, tensor: Node, classes: Mapping[Node, Node]) -> bool:
        if user.op == "pointwise":
            return self._equal(term, tensor, maps.identity(user.shape), classes)
        return term.shape == tensor.shape and self._equal(term, tensor, maps.identity(term.shape), classes)

    def likeness(self, skeleton: Skeleton) -> tuple[int, str]:
        """How many of a skeleton's ops are found from this node down, and what the first difference is."""
        start = self.root if skeleton.key == key_of(self.node) else self.node.args[0]
        return self._likeness(skeleton, start)

    def _likeness(self, skeleton: Skeleton, tensor: Node) -> tuple[int, str]:
        if skeleton.key == TENSOR:
            return 0, ""
        key = "splat" if skeleton.key == CONST else skeleton.key
        forms = [form for source in self.sources(tensor) for form in self.forms(source)]
        have = _in_words(key_of(forms[0])) if forms else "an input"
        best = 0, f"the pattern has {_in_words(key)} where the program has {have}"
        for form in forms:
            if key_of(form) == key and len(form.args) == len(skeleton.args):
                for args in (form.args, form.args[::-1]) if skeleton.commutes else (form.args,):
                    parts = [self._likeness(part, arg) for part, arg in zip(skeleton.args, args)]
                    found = 1 + sum(count for count, _ in parts), next((miss for _, miss in parts if miss), "")
                    best = max(best, found, key=lambda pair: pair[0])
        return best


def _in_words(key: str) -> str:
    return {"splat": "a literal", "param": "an input", "result": "the result of a call or a loop"}.get(key, f"`{key}`")
