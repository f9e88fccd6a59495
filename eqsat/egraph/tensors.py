"""The tensor side of the e-graph: IR nodes go in under names, and the classes come back as IR nodes."""

import collections
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from eqsat.egraph.database import Database
from eqsat.ir.access import VIEWS
from eqsat.ir.nodes import Node, topological
from eqsat.ir.types import Shape, TensorType, is_static

T = TypeVar("T", bound=Hashable)
Spec = tuple[str, Any, TensorType, tuple[Shape, ...]]  # a node with only the shapes of its operands
Form = tuple[Spec, tuple[int, ...]]  # with the names, or the classes, of its operands

ABSENT = -1
_CONSTRUCTORS = {"slice": "Slice", "dot": "Dot", "take": "Take", "update": "Update", "splat": "Splat"}


class Interned(Generic[T]):
    def __init__(self) -> None:
        self.values: list[T] = []
        self._numbers: dict[T, int] = {}

    def number(self, value: T) -> int:
        number = self._numbers.setdefault(value, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number


class Tensors:
    """Implements `TensorGraph`. A class is known by the lowest of its names."""

    def __init__(self, database: Database) -> None:
        self.specs: Interned[Spec] = Interned()
        self.named: list[Node] = []  # by name
        self.canonical: list[int] = []  # by name
        self.classes: dict[int, list[Node]] = {}
        self._database = database
        self._names: dict[Node, int] = {}
        self._nodes: dict[tuple[int, tuple[int, ...]], Node] = {}  # by spec number and operand names
        self._users: dict[int, list[tuple[Node, Node]]] = {}
        database.add("Absent", ABSENT)

    def class_of(self, node: Node) -> int:
        return self.canonical[self._names[node]]

    def forms(self, tensor: Node, op: str | None = None) -> Sequence[Node]:
        forms = self.classes.get(self.class_of(tensor), (tensor,)) if tensor in self._names else (tensor,)
        return forms if op is None else [form for form in forms if form.op == op]

    def users(self, tensor: Node) -> Sequence[tuple[Node, Node]]:
        return self._users.get(self.class_of(tensor), ()) if tensor in self._names else ()

    def add(self, value: Node, like: Node | None = None) -> int:
        """Insert a term and return its class. New nodes take their origin from `like`."""
        for node in topological([value], self._names.__contains__):
            operands = tuple(map(self.class_of, node.args))
            key = (self.spec(node), operands)
            if key not in self._nodes:
                form = self._nodes[key] = node.with_args(self.named[name] for name in operands)
                form.origin = node.origin or (like.origin if like else None)
                self._names[form] = name = self._new_name(form)
                self._database.add(*self._row(form, *key), name)
            self._names[node] = self._names[self._nodes[key]]
        return self.class_of(value)

    def foresee(self, name: int, equal: int) -> None:
        """Show a class a new form ahead of `refresh`, so that one iteration can carry a rewrite along a whole chain."""
        self.classes[name] = [*self.classes[name], self.named[equal]]

    def _new_name(self, node: Node) -> int:
        self.canonical.append(len(self.named))
        self.named.append(node)
        return len(self.named) - 1

    def _row(self, node: Node, spec: int, operands: tuple[int, ...]) -> tuple[Any, ...]:
        if node.op == "pointwise":
            return "Pointwise", node.attr, self.type_spec(node.type), *(*operands, ABSENT, ABSENT)[:3]
        if node.op == "reduce":
            return "Reduce", node.attr[0], spec, *operands
        if node.op == "iota":
            return "Iota", node.attr, spec
        if node.op == "concat" and len(operands) == 2 and is_static(tuple(x.shape[node.attr] for x in node.args)):
            return "Concat", spec, *operands
        if node.op in _CONSTRUCTORS or node.op in VIEWS - {"batch_extract"}:
            return _CONSTRUCTORS.get(node.op, "View"), spec, *operands
        rest = ABSENT
        for operand in reversed(operands):
            pair = self._new_name(node)
            self._database.add("Pair", operand, rest, pair)
            rest = pair
        return "Opaque", spec, rest

    def spec(self, node: Node) -> int:
        shapes = () if node.op == "pointwise" else tuple(arg.shape for arg in node.args)
        return self.specs.number((node.op, node.attr, node.type, shapes))

    def type_spec(self, type_: TensorType) -> int:
        return self.specs.number(("pointwise", None, type_, ()))

    def decode(self, rows: dict[str, list[tuple[Any, ...]]]) -> Iterator[tuple[int, Form]]:
        """The tensor ops among the database's rows, each with its class."""
        specs, absent = self.specs.values, rows["Absent"][0][0]
        pairs = {eclass: (first, rest) for first, rest, eclass in rows["Pair"]}
        for op, spec, *operands, eclass in rows["Pointwise"]:
            yield eclass, (("pointwise", op, specs[spec][2], ()), tuple(x for x in operands if x != absent))
        for op, spec, operand, eclass in rows["Reduce"]:
            yield eclass, (("reduce", (op, specs[spec][1][1]), specs[spec][2], specs[spec][3]), (operand,))
        for axis, spec, eclass in rows["Iota"]:
            yield eclass, (("iota", axis, specs[spec][2], ()), ())
        for table in ("View", "Concat", *_CONSTRUCTORS.values()):
            for spec, *operands, eclass in rows[table]:
                yield eclass, (specs[spec], tuple(operands))
        for spec, rest, eclass in rows["Opaque"]:
            operands = []
            while rest != absent:
                first, rest = pairs[rest]
                operands.append(first)
            yield eclass, (specs[spec], tuple(operands))

    def name_classes(self, rows: dict[str, list[tuple[Any, ...]]]) -> dict[int, int]:
        """The lowest name of each of the database's classes that has one."""
        lowest: dict[int, int] = {}
        for name, eclass in sorted(rows["Named"]):
            if name != ABSENT:
                self.canonical[name] = lowest.setdefault(eclass, name)
        return lowest

    def refresh(self) -> None:
        """Catch up with the unions that the database has made, and with what egglog rules have added."""
        self._database.flush()
        rows = self._database.read()
        lowest = self.name_classes(rows)
        waiting = list(self.decode(rows))
        found: list[tuple[int, int, tuple[int, ...]]] = []
        while waiting:
            ready = [item for item in waiting if all(x in lowest for x in item[1][1])]
            waiting = [item for item in waiting if not all(x in lowest for x in item[1][1])] if ready else []
            for eclass, (spec, children) in ready:
                operands = tuple(lowest[child] for child in children)
                if eclass not in lowest:
                    lowest[eclass] = self.add(Node(spec[0], (self.named[x] for x in operands), *spec[1:3]))
                found.append((lowest[eclass], self.specs.number(spec), operands))
        self.classes, self._users = collections.defaultdict(list), collections.defaultdict(list)
        for name, number, operands in sorted(found):
            if (form := self._nodes.get((number, operands))) is None:
                op, attr, type_, _ = self.specs.values[number]
                form = Node(op, (self.named[x] for x in operands), attr, type_, self.named[name].origin)
                self._nodes[number, operands], self._names[form] = form, name
            self.classes[name].append(form)
            for operand in dict.fromkeys(operands):
                self._users[operand].append((form, self.named[name]))
