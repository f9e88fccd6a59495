"""Reads the finished e-graph into a `Graph`, numbered so that it does not depend on egglog's own order."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from eqsat.egraph.graph import EClass, Graph, GraphNode, Rewrite
from eqsat.egraph.tensors import Tensors
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, Program
from eqsat.ir.scalar_ops import ARG_REDUCTIONS
from eqsat.ir.types import I64, Shape, TensorType

Rows = dict[str, list[tuple[Any, ...]]]


def _element_nodes(rows: Rows, tensors: Tensors, maps: Sequence[IndexMap]) -> Iterator[tuple[Any, ...]]:
    """(class, sort key, op, attr, children, domain, dtype). The dtype is None where it is the first child's."""
    specs, absent = tensors.specs.values, rows["Absent"][0][0]
    nothing = {eclass for source, _, eclass in rows["Load"] if source == absent}
    for source, at, eclass in rows["Load"]:
        if source != absent:
            yield eclass, at, "load", maps[at], (source,), maps[at].domain, None
    for spec, at, eclass in rows["Scalar"]:
        yield eclass, at, "scalar", specs[spec][1], (), maps[at].domain, specs[spec][2].dtype
    for axis, at, eclass in rows["Position"]:
        yield eclass, at, "position", maps[at].indices[axis], (), maps[at].domain, I64
    for op, spec, at, *args, eclass in rows["Apply"]:
        yield eclass, at, "apply", op, tuple(x for x in args if x not in nothing), maps[at].domain, specs[spec][2].dtype
    for source, at, position, eclass in rows["Lookup"]:
        yield eclass, at, "lookup", None, (source, position), maps[at].domain, None
    for op, at, body, eclass in rows["Fold"]:
        yield eclass, at, "reduction", op, (body,), maps[at].domain, I64 if op in ARG_REDUCTIONS else None
    for at, first, second, eclass in rows["Cat"]:
        yield eclass, at, "cat", None, (first, second), maps[at].domain, None


def snapshot(
    program: Program,
    rows: Rows,
    tensors: Tensors,
    maps: Sequence[IndexMap],
    applied: Mapping[str, list[tuple[Node, Node]]],
) -> Graph:
    lowest = tensors.name_classes(rows)
    by_name = {name: eclass for eclass, name in lowest.items()}
    members: dict[int, list[tuple[Any, ...]]] = collections.defaultdict(list)
    types: dict[int, TensorType] = {}
    for eclass, (spec, children) in tensors.decode(rows):
        members[eclass].append((tensors.specs.number(spec), spec[0], spec[1], children))
        types[eclass] = spec[2]
    for body, eclass in rows["Generic"]:
        members[eclass].append((len(tensors.specs.values), "kernel", None, (body,)))
    for spec_number, base, body, eclass in rows["GenericUpdate"]:
        where = tensors.specs.values[spec_number][1]
        members[eclass].append((len(tensors.specs.values), "kernel_update", where, (base, body)))
    tensor_classes = set(members)
    untyped: list[tuple[int, int, Shape]] = []
    for eclass, key, op, attr, children, domain, dtype in _element_nodes(rows, tensors, maps):
        if op == "load" and not types[children[0]].shape:
            attr = IndexMap(domain, ())
        members[eclass].append((key, op, attr, children))
        if dtype is None:
            untyped.append((eclass, children[0], domain))
        else:
            types[eclass] = TensorType(dtype, domain)
    while untyped:
        for eclass, child, domain in untyped:
            if child in types:
                types.setdefault(eclass, TensorType(types[child].dtype, domain))
        untyped = [item for item in untyped if item[0] not in types]

    def class_of(node: Node) -> int:
        return by_name[tensors.class_of(node)]

    graph = Graph(program)
    order = list(dict.fromkeys(map(class_of, program.nodes)))
    number = {eclass: k for k, eclass in enumerate(order)}
    forms: dict[tuple[Any, ...], int] = {}
    for eclass in order:  # grows as new classes are reached
        origin = tensors.named[lowest[eclass]].origin if eclass in lowest else None
        graph.classes.append(EClass(types[eclass], eclass not in tensor_classes, origin))
        if len(members[eclass]) > 1:
            members[eclass].sort(key=lambda m: (m[0], m[1], [lowest.get(c, number.get(c, -1)) for c in m[3]]))
        for key, op, attr, children in members[eclass]:
            for child in children:
                if child not in number:
                    number[child] = len(order)
                    order.append(child)
            if eclass in tensor_classes:
                forms[key, children] = len(graph.nodes)
            graph.nodes.append(GraphNode(number[eclass], op, attr, tuple(number[child] for child in children)))

    def node_of(node: Node) -> int | None:
        return forms.get((tensors.spec(node), tuple(map(class_of, node.args))))

    graph.roots = [number[class_of(root)] for root in program.roots]
    for node in program.nodes:
        found = node_of(node)
        assert found is not None
        graph.original.setdefault(number[class_of(node)], found)
    for rule, pairs in applied.items():
        graph.rewrites[rule] = [
            Rewrite(number[class_of(old)], node_of(old), node_of(new)) for old, new in pairs if class_of(old) in number
        ]
    return graph
