"""Splits a program at the ops that the kernel generator does not take, into stages that pass values through slots."""

import collections
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir import build, maps
from eqsat.ir.lowering import as_generic
from eqsat.ir.nodes import Node, Program, topological
from eqsat.ir.types import TensorType

# Independent calls share one region before them and one after, until this much would be alive at once.
BATCH_BYTES = 16 << 20

_UPDATED_OPERAND = {"generic_update": -1, "update": 0, "dynamic_update": 0, "scatter": 0}


class Duplicate(NamedTuple):
    """The action that copies a dense array."""


class Stage(NamedTuple):
    action: Any  # a Duplicate, a Program without barriers, or a barrier's Node; later, what these compile to
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]  # a loop's are its first inputs, which it may overwrite
    freed: tuple[int, ...] = ()


class Script(NamedTuple):
    """The parameters are in the first slots. Each result has memory of its own, unless it is a donated parameter's."""

    types: tuple[TensorType, ...]  # of the slots
    constants: dict[int, np.ndarray]
    stages: tuple[Stage, ...]
    results: tuple[int, ...]


def split(program: Program, is_barrier: Callable[[Node], bool], donated: int = 0, nested: bool = False) -> Script:
    """The first `donated` parameters may be overwritten, and result k may stay in parameter k.

    The results of a `nested` program may be overwritten in turn, so they are never what a call returned.
    """
    program = _with_dense_operands(program, is_barrier)
    return _Splitter(program, _schedule(program, is_barrier), donated).script(nested)


def is_control(node: Node) -> bool:
    return node.op in ("loop", "case")


def holds_call(node: Node) -> bool:
    if is_control(node):
        return any(holds_call(inner) for region in node.attr.regions for inner in region.nodes)
    return node.op == "call"


def updated_base(node: Node, within: Container[Node]) -> Node:
    """The tensor that a chain of updates and loops starts from."""
    while node in within:
        if node.op in _UPDATED_OPERAND:
            node = node.args[_UPDATED_OPERAND[node.op]]
        elif node.op == "result" and node.args[0].op == "loop" and node.args[0] in within:
            node = node.args[0].args[node.attr]
        else:
            break
    return node


def _with_dense_operands(program: Program, is_barrier: Callable[[Node], bool]) -> Program:
    """Loops, cases and results take dense arrays."""
    strided = {param for param in program.params if param.attr.strides is not None}
    if not strided:
        return program

    def copied(node: Node) -> Node:
        return as_generic(build.view(node, maps.identity(node.shape)))

    def densify(node: Node) -> Node:
        if node.op == "call" or not is_barrier(node) or strided.isdisjoint(node.args):
            return node
        return node.with_args(copied(arg) if arg in strided else arg for arg in node.args)

    program = program.transformed(densify)
    results = [copied(result) if result in strided else result for result in program.results]
    return program.with_roots([*program.effects, *results, *(value for _, value in program.writes)])


def _schedule(program: Program, is_barrier: Callable[[Node], bool]) -> list[list[Node] | Node]:
    """Regions, as their nodes, and barriers, in the order to run them. The last entry is the region that writes."""
    barriers = dict.fromkeys(filter(is_barrier, program.nodes))
    before_barriers = set(topological(barriers))
    written, effects = {program.params[number] for number, _ in program.writes}, set(program.effects)
    last = len(program.nodes)
    level: dict[Node, int] = {}  # the first region that can hold a node or see its value
    regions, between = collections.defaultdict(list), collections.defaultdict(list)
    floor = effect_floor = batched = 0
    for node in program.nodes:
        ready = max((level[arg] for arg in node.args), default=0)
        if node in barriers:
            at = max(ready, floor, effect_floor)  # nothing overtakes a check that may raise
            between[at].append(node)
            level[node] = at + 1
            effect_floor = at if node in effects else effect_floor
            batched += sum(type_.nbytes for type_ in node.attr.results)
            if batched > BATCH_BYTES:
                floor, batched = at + 1, 0
        elif node.op in ("param", "constant") or (node.op == "result" and node.args[0] in barriers):
            level[node] = ready
        else:
            # An update of an argument waits for the last region, where it can be done in place.
            waits = node not in before_barriers and updated_base(node, (node,)) in written
            level[node] = last if waits else ready if node.op == "result" else max(ready, floor)
            regions[level[node]].append(node)
            batched += node.type.nbytes
    final = max(between, default=-1) + 1
    order: list[list[Node] | Node] = []
    for at in range(final):
        order += [regions[at], *between[at]]
    return [*order, regions[final] + (regions[last] if last != final else [])]


class _Splitter:
    def __init__(self, program: Program, order: list[list[Node] | Node], donated: int) -> None:
        self.program, self.order, self.donated = program, order, donated
        self.slots = {param: k for k, param in enumerate(program.params)}
        self.types = [param.type for param in program.params]
        self.owned = set(range(donated))  # the slots that may be overwritten once their value is dead
        if not any(map(holds_call, program.nodes)):
            # Nothing can fail halfway, so an argument that will be written may be worked on where it is.
            self.owned.update(k for k, _ in program.writes if program.params[k].attr.strides is None)
        self.constants: dict[int, np.ndarray] = {}
        self.rescued: dict[Node, int] = {}  # copies of the results that were in an argument before it was written
        self.stages: list[Stage] = []
        self.picks = collections.defaultdict(list)
        self.last_use: dict[Node, int] = {}
        for node in program.nodes:
            if node.op == "result":
                self.picks[node.args[0]].append(node)
        for position, entry in enumerate(order):
            for node in entry if isinstance(entry, list) else [entry]:
                self.note_uses(node.args, position)
        self.note_uses([value for _, value in program.writes], len(order) - 1)
        self.note_uses(program.results, len(order))

    def note_uses(self, nodes: Any, position: int) -> None:
        for node in nodes:
            self.last_use[self.canonical(node)] = position

    def canonical(self, node: Node) -> Node:
        """Several nodes may pick the same result."""
        if node.op != "result":
            return node
        return next(pick for pick in self.picks[node.args[0]] if pick.attr == node.attr)

    def script(self, nested: bool) -> Script:
        for position, entry in enumerate(self.order):
            (self.add_region if isinstance(entry, list) else self.add_barrier)(entry, position)  # type: ignore[arg-type]
        results: dict[int, None] = {}
        for k, node in enumerate(self.program.results):
            slot = self.rescued.get(self.canonical(node), self.slot(node))
            if slot < len(self.program.params):
                usable = slot == k < self.donated
            else:
                usable = slot in self.owned or not (nested or slot in self.constants)
            results[slot if usable and slot not in results else self.duplicate(slot)] = None
        last_stage = {slot: k for k, stage in enumerate(self.stages) for slot in (*stage.inputs, *stage.outputs)}
        freed = collections.defaultdict(list)
        for slot, k in last_stage.items():
            if slot >= len(self.program.params) and slot not in results and slot not in self.constants:
                freed[k].append(slot)
        stages = tuple(stage._replace(freed=tuple(freed[k])) for k, stage in enumerate(self.stages))
        return Script(tuple(self.types), self.constants, stages, tuple(results))

    def slot(self, node: Node) -> int:
        node = self.canonical(node)
        if node not in self.slots:
            self.slots[node] = self.new_slot(node.type, owned=False)
            self.constants[self.slots[node]] = node.attr.array
        return self.slots[node]

    def new_slot(self, type_: TensorType, owned: bool = True) -> int:
        if owned:
            self.owned.add(len(self.types))
        self.types.append(type_)
        return len(self.types) - 1

    def duplicate(self, slot: int) -> int:
        copy = self.new_slot(self.types[slot])
        self.stages.append(Stage(Duplicate(), (slot,), (copy,)))
        return copy

    def dies_at(self, node: Node, position: int) -> bool:
        node = self.canonical(node)
        return self.slots.get(node) in self.owned and self.last_use[node] == position

    def add_barrier(self, node: Node, position: int) -> None:
        inputs = [self.slot(arg) for arg in node.args]
        if node.op == "loop":
            uses = collections.Counter(inputs)
            for k in range(len(node.attr.results)):
                if uses[inputs[k]] > 1 or not self.dies_at(node.args[k], position):
                    inputs[k] = self.duplicate(inputs[k])
            outputs = inputs[: len(node.attr.results)]
        else:
            outputs = [self.new_slot(type_, owned=node.op != "call") for type_ in node.attr.results]
        self.slots.update((pick, outputs[pick.attr]) for pick in self.picks[node])
        self.stages.append(Stage(node, tuple(inputs), tuple(outputs)))

    def add_region(self, nodes: list[Node], position: int) -> None:
        new: dict[Node, Node] = {}
        params: dict[int, Node] = {}  # by slot

        def inside(node: Node) -> Node:
            if node in new or node.op == "constant":
                return new.get(node, node)
            slot = self.slot(node)
            if slot not in params:
                params[slot] = build.param(len(params), *node.type, node.attr.strides if node.op == "param" else None)
            return params[slot]

        for node in nodes:
            new[node] = node.with_args(map(inside, node.args))
        writes: dict[int, Node] = {}
        if position == len(self.order) - 1:
            written = dict(self.program.writes)
            self.owned -= written.keys()
            for result in map(self.canonical, self.program.results):
                if self.slots.get(result) in written:
                    self.rescued[result] = self.duplicate(self.slots[result])
            for k, value in written.items():
                if self.slots.get(self.canonical(value)) != k:
                    writes[inside(self.program.params[k]).attr.number] = inside(value)
        results, outputs = [], []
        for node in nodes:
            if self.last_use.get(node, position) > position:
                base = updated_base(node, new)
                if base not in new and self.dies_at(base, position) and inside(base).attr.number not in writes:
                    writes[inside(base).attr.number] = new[node]
                    self.slots[node] = self.slot(base)
                else:
                    results.append(new[node])
                    outputs.append(self.new_slot(node.type))
                    self.slots[node] = outputs[-1]
        if results or writes:
            region = Program(tuple(params.values()), tuple(results), tuple(writes.items()))
            self.stages.append(Stage(region, tuple(params), tuple(outputs)))
