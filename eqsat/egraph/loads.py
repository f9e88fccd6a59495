"""The index arithmetic that rules ask for: each new load is answered with facts about where it reads."""

import collections
import math
from typing import Any

from eqsat.egraph.database import Database
from eqsat.egraph.tensors import ABSENT, Interned, Tensors
from eqsat.ir import build, maps
from eqsat.ir.access import VIEWS, reduction_maps, view_map
from eqsat.ir.elements import Apply, Load, Lookup, Position, Reduce, Scalar
from eqsat.ir.index import Digit, Index
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node
from eqsat.ir.types import Shape, TensorType, is_static, nominal
from eqsat.ir.unfuse import step_domains

# A tensor is recomputed at this many maps at most, nearest user first. Large programs get fewer.
_FEWEST_MAPS, _MOST_MAPS, _MAPS_IN_ALL = 3, 12, 12_000


class Loads:
    def __init__(self, database: Database, tensors: Tensors) -> None:
        self.maps: Interned[IndexMap] = Interned()
        self._database, self._tensors = database, tensors
        self._ration = min(max(_MAPS_IN_ALL // (len(tensors.classes) + 1), _FEWEST_MAPS), _MOST_MAPS)
        self._opened: collections.Counter[int] = collections.Counter()
        self._seen: set[tuple[int, int]] = set()
        self._answered: set[tuple[int, int]] = set()
        self._elements = 0
        for name, forms in tensors.classes.items():
            database.add("whole", name, self._whole(forms[0].shape))
            for form in forms:
                if form.op in ("generic", "generic_update"):
                    self._insert_generic(name, form)

    def _whole(self, shape: Shape) -> int:
        return self.maps.number(maps.identity(shape))

    def answer_new(self) -> None:
        for name, at in self._database.new_loads():
            if name != ABSENT and (key := (self._tensors.canonical[name], at)) not in self._seen:
                self._seen.add(key)
                self._answer(*key)

    def _answer(self, name: int, at: int) -> None:
        tensor, where = self._tensors.named[name], self.maps.values[at]
        if 0 in where.domain:
            return
        where = IndexMap(where.domain, where.indices[: tensor.rank])
        forms = self._tensors.forms(tensor)
        ops = {form.op for form in forms}
        if ops & {"pointwise", "take"} and at != self._whole(tensor.shape) and self._opened[name] < self._ration:
            self._opened[name] += 1
            self._database.add("opens", name, at)
        if ops & {"pointwise", "reduce", "dot"} and where.repeats and 2 * where.footprint <= tensor.type.size:
            self._narrow(name, at, where)
        for form in forms:
            if form.op in VIEWS or form.op in ("reduce", "dot", "concat"):
                spec = self._tensors.spec(form)
                if (spec, at) not in self._answered:
                    self._answered.add((spec, at))
                    self._locate(form, spec, at, where)

    def _locate(self, form: Node, spec: int, at: int, where: IndexMap) -> None:
        found: dict[int, IndexMap] = {}
        if form.op in VIEWS:
            if (view := view_map(form)) is not None:
                found = {0: where.through(view)}
        elif form.op != "concat":
            if not where.repeats:
                found = dict(enumerate(reduction_maps(form, where)))
                # A sum of one term may equal its own operand, and would then add unit axes to a load for ever.
                if set(found[0].domain[len(where.domain) :]) <= {1} and where.domain.count(1) > form.shape.count(1):
                    found = {}
        elif len(form.args) == 2 and isinstance(split := form.args[0].shape[form.attr], int):
            found = _parts(where, form.attr, split)
            if len(found) == 2:
                self._database.add("straddles", spec, at, *map(self.maps.number, found.values()))
                return
        if all(index.depth <= 1 for inner in found.values() for index in inner.indices):
            for operand, inner in found.items():
                self._database.add("reads", spec, at, operand, self.maps.number(inner))

    def _narrow(self, name: int, at: int, where: IndexMap) -> None:
        axes = sorted(frozenset().union(*(index.axes for index in where.indices)))
        shape = tuple(where.domain[axis] for axis in axes)
        if not is_static(shape) or 2 * math.prod(nominal(shape)) > self._tensors.named[name].type.size:
            return
        renamed = dict(zip(axes, maps.identity(shape).indices))
        compact = IndexMap(shape, tuple(index.substitute(renamed) for index in where.indices))
        part = self._tensors.add(build.view(self._tensors.named[name], compact))
        self._database.add("whole", part, self._whole(shape))
        self._database.add("narrows", name, at, part, self.maps.number(maps.broadcasting(shape, where.domain, axes)))

    def _insert_generic(self, name: int, node: Node) -> None:
        """The body of an input generic, as lazy elements that the rules can see."""
        where, body = node.attr if node.op == "generic_update" else (maps.identity(node.shape), node.attr)
        operands = [self._tensors.class_of(arg) for arg in node.args]
        elements: dict[tuple[int, Shape], int] = {}

        def insert(table: str, *row: int | str) -> int:
            self._elements += 1
            self._database.add(table, *row, self._elements)
            return self._elements

        for number, (step, domains) in enumerate(zip(body, step_domains(body, where.domain))):
            for domain, needed in domains.items():
                args, whole = [elements[key] for key in zip(step.args, needed)], self._whole(domain)
                row: tuple[Any, ...]
                if type(step) is Load:
                    row = ("Load", operands[step.operand], self.maps.number(IndexMap(domain, step.indices)))
                elif type(step) is Scalar:
                    row = (
                        "Scalar",
                        self._tensors.specs.number(("splat", step.bits, TensorType(step.dtype, ()), ())),
                        whole,
                    )
                elif type(step) is Position:
                    row = ("Position", 0, self.maps.number(IndexMap(domain, (step.at,))))
                elif type(step) is Apply:
                    args += [insert("Load", ABSENT, whole)] * (3 - len(args))
                    row = ("Apply", step.op, self._tensors.type_spec(TensorType(step.dtype, domain)), whole)
                elif type(step) is Lookup:
                    row = ("Lookup", operands[step.operand], whole)
                else:
                    row = ("Fold", step.op, whole) if type(step) is Reduce else ("Cat", whole)
                elements[number, domain] = insert(*row, *args)
        result = elements[len(body) - 1, where.domain]
        if node.op == "generic":
            self._database.add("Generic", result, name)
        else:
            spec = self._tensors.specs.number(("update", where, node.type, (node.shape, where.domain)))
            self._database.add("GenericUpdate", spec, operands[-1], result, name)


def _parts(where: IndexMap, axis: int, split: int) -> dict[int, IndexMap]:
    """The maps into the operands of a concat, which cut the domain in two if there are two; none if no cut does."""

    def into_second(part: IndexMap) -> IndexMap:
        return IndexMap(part.domain, tuple(i.shifted(-split) if k == axis else i for k, i in enumerate(part.indices)))

    index = where.indices[axis]
    low, high = index.bounds
    if high < split or low >= split:
        return {0: where} if high < split else {1: into_second(where)}
    atom, coefficient = max(index.terms, key=lambda term: abs(term[1]))
    var, unit = (atom.of.var, atom.divisor) if type(atom) is Digit else (atom, 1)
    if var is None or coefficient < 0 or math.isinf(high - low):
        return {}
    rest = Index(index.offset, tuple(term for term in index.terms if term[0] != atom))
    cut = -((rest.bounds[0] - split) // coefficient) * unit
    if not 0 < cut < var.extent:
        return {}
    ranges = ((0, cut), (cut, var.extent))
    first, second = (maps.restricted(where.domain, var.axis, *ends).through(where) for ends in ranges)
    if first.indices[axis].bounds[1] < split <= second.indices[axis].bounds[0]:
        return {0: first, 1: into_second(second)}
    return {}
