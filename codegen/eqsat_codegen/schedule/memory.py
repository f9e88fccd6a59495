"""Orders a program's kernels and gives each value its memory: in place where that is safe, else fresh."""

from __future__ import annotations

import collections
import heapq
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from eqsat.errors import UnsupportedError
from eqsat.ir import maps
from eqsat.ir.access import is_alias, view_map
from eqsat.ir.elements import Body, Load, Lookup
from eqsat.ir.lowering import as_generic
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import TensorType
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.nests import Layout, dense, like, spaced
from eqsat_codegen.schedule.pieces import split_into_pieces
from eqsat_codegen.schedule.plans import Part, plan_to_run


@dataclass(eq=False)
class Storage:
    nbytes: int
    space: Literal["argument", "output", "constant", "arena"] = "arena"
    number: int = 0
    writable: bool = True
    unread: int = 0  # uses still to come of the values in it


@dataclass(eq=False)
class Buffer:
    layout: Layout
    storage: Storage
    offset: int = 0  # in elements


@dataclass(eq=False)
class Stage:
    """Either loop nests, whose loads name `buffers` by position, or one order-dependent op over all of `buffers`."""

    buffers: tuple[Buffer, ...]
    reads: tuple[Buffer, ...]
    targets: tuple[Buffer, ...]
    parts: tuple[Part, ...] = ()
    sequential: Node | None = None


@dataclass
class Placement:
    stages: list[Stage] = field(default_factory=list)
    constants: list[np.ndarray] = field(default_factory=list)
    output_strides: dict[int, tuple[int, ...]] = field(default_factory=dict)


def place(program: Program, machine: Machine) -> Placement:
    return _Placer(program, machine).finish()


def fresh(layout: Layout) -> Buffer:
    return Buffer(layout, Storage(layout.span))


def param_layout(param: Node) -> Layout:
    return dense(param.type) if param.attr.strides is None else Layout(param.type, param.attr.strides)


def reads_what_it_overwrites(body: Body, where: IndexMap, operands: set[int]) -> bool:
    """Whether a point may read an element that another point writes, where `operands` are the target itself."""
    if any(type(step) is Lookup and step.operand in operands for step in body):
        return True
    loads = [step for step in body if type(step) is Load and step.operand in operands]
    if not loads:
        return False
    written = [index.bounds for index in where.indices]
    for piece in split_into_pieces(body, where):
        for step in piece.body:
            if type(step) is Load and step.operand in operands and step.indices != piece.store:
                ranges = zip((index.bounds for index in step.indices), written)
                if all(low <= last and first <= high for (low, high), (first, last) in ranges):
                    return True
    return False


def is_small_part(part: Node, whole: Node) -> bool:
    return 4 * part.type.size < whole.type.size


def _overwritten(node: Node) -> Node | None:
    return {"generic_update": node.args[-1:], "scatter": node.args[:1]}.get(node.op, (None,))[0]


def _run_order(program: Program) -> list[Node]:
    """Operands first, and an update after the other readers of its base where it can be, so that it needs no copy."""
    nodes = program.nodes
    position = {node: k for k, node in enumerate(nodes)}
    users: dict[Node, list[Node]] = collections.defaultdict(list)
    waiting: dict[Node, int] = {}
    memory: dict[Node, Node] = {}
    for node in nodes:
        waiting[node] = len(set(node.args))
        memory[node] = memory[node.args[0]] if is_alias(node) else node
        for arg in set(node.args):
            users[arg].append(node)
    replaced = {value: program.params[number] for number, value in program.writes}
    readers = collections.Counter(source for node in nodes for source in {memory[arg] for arg in node.args})
    ready = [k for k, node in enumerate(nodes) if not node.args]
    held: dict[Node, list[int]] = {}  # updates that are ready, by the memory whose other readers they wait for
    order = []
    while ready or held:
        if ready:
            node = nodes[heapq.heappop(ready)]
            if (base := _overwritten(node) or replaced.get(node)) is not None:
                source = memory[base]
                if readers[source] > any(memory[arg] is source for arg in node.args):
                    held.setdefault(source, []).append(position[node])
                    continue
        else:
            source = next(iter(held))
            node = nodes[held[source].pop(0)]
            if not held[source]:
                del held[source]
        order.append(node)
        for source in {memory[arg] for arg in node.args}:
            readers[source] -= 1
            if readers[source] <= 1:
                for k in held.pop(source, ()):
                    heapq.heappush(ready, k)
        for user in users[node]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, position[user])
    return order


class _Placer:
    def __init__(self, program: Program, machine: Machine) -> None:
        self.program, self.machine = program, machine
        self.placement = Placement()
        self.buffers: dict[Node, Buffer] = {}
        self.several: dict[Node, tuple[Buffer, ...]] = {}
        self.overwritten = set(map(_overwritten, program.nodes))
        self.free_results = {program.results[number] for number in program.any_layout}
        self.wanted_dense = {x for k, x in enumerate(program.results) if k not in program.any_layout}
        self.wanted_dense.update(
            arg for node in program.nodes if not node.op.startswith("generic") for arg in node.args
        )
        written = dict(program.writes)
        self.arguments = [
            Buffer(param_layout(param), Storage(param.type.nbytes, "argument", k, k in written))
            for k, param in enumerate(program.params)
        ]
        self.destinations = {value: self.arguments[number] for number, value in program.writes}

    def finish(self) -> Placement:
        program = self.program
        uses = collections.Counter([arg for node in program.nodes for arg in node.args] + list(program.roots))
        for param, buffer in zip(program.params, self.arguments):
            self.buffers[param] = buffer
            buffer.storage.unread = uses[param]
        for node in _run_order(program):
            if node.op == "param":
                continue
            operands = [self.buffers[arg] for arg in node.args if node.op != "result"]
            for operand in operands:
                operand.storage.unread -= 1
            if node.op == "fold":
                self.several[node] = self._sequential(node, operands, [fresh(dense(t)) for t in node.attr.results])
            else:
                self.buffers[node] = self._value(node, operands)
                self.buffers[node].storage.unread += uses[node]
        for number, result in enumerate(program.results):
            buffer = self.buffers[result]
            whole = buffer.storage.space == "arena" and buffer.storage.nbytes == result.type.nbytes
            if not whole or not (buffer.layout.is_dense or number in program.any_layout):
                buffer = self._copy(buffer)
            if not buffer.layout.is_dense:
                self.placement.output_strides[number] = buffer.layout.strides
            buffer.storage.space, buffer.storage.number = "output", number
        self._write_arguments()
        return self.placement

    def _write_arguments(self) -> None:
        moves = []
        for number, value in self.program.writes:
            source, target = self.buffers[value], self.arguments[number]
            if (source.storage, source.offset, source.layout) != (target.storage, 0, target.layout):
                may_change = source.storage.space == "argument" and source.storage.writable
                moves.append((self._copy(source) if may_change else source, target))
        for source, target in moves:
            self._copy(source, target)

    def _value(self, node: Node, operands: list[Buffer]) -> Buffer:
        if is_alias(node):
            source = operands[0]
            # A small part of something that is updated later is copied now, or the update would have to copy it all.
            if source.layout.is_dense and not (node.args[0] in self.overwritten and is_small_part(node, node.args[0])):
                where = view_map(node) if node.op == "slice" and node.type.size else None
                start = where.flat(source.layout.strides).offset if where else 0
                return Buffer(dense(node.type), source.storage, source.offset + start)
            node = as_generic(node)
        match node.op:
            case "constant":
                self.placement.constants.append(node.attr.array)
                storage = Storage(node.type.nbytes, "constant", len(self.placement.constants) - 1, writable=False)
                return Buffer(dense(node.type), storage)
            case "result":
                return self.several[node.args[0]][node.attr]
            case "generic":
                where, target = maps.identity(node.shape), self.destinations.get(node)
                if target is None or target.storage.unread or self._conflict(node.attr, where, operands, target):
                    target = fresh(self._layout(node, operands))
                return self._generic(node.attr, where, operands, target)
            case "generic_update":
                return self._update(node.attr[0], node.attr[1], operands)
            case "scan":
                return self._sequential(node, operands, [fresh(dense(node.type))])[0]
            case "scatter":
                base = operands[0]
                shared = any(other.storage is base.storage for other in operands[1:])
                target = base if self._is_spent(base) and base.layout.is_dense and not shared else self._copy(base)
                return self._sequential(node, [target, *operands[1:]], [target])[0]
        raise UnsupportedError(f"{node.origin or 'program'}: native code has no op {node.op}")

    def _layout(self, node: Node, operands: list[Buffer]) -> Layout:
        """Row-major, unless the operands agree on another order and nothing that follows minds."""
        free = node in self.free_results
        layout = dense(node.type)
        if node in self.wanted_dense:
            return layout
        if free or not all(x.layout.is_ordered for x in operands):
            loads = (step for step in node.attr if type(step) is Load)
            layout = like(node.type, [operands[step.operand].layout.flat(step.indices) for step in loads])
        return layout if free or node in self.overwritten or not layout.is_dense else spaced(node.type)

    def _is_spent(self, buffer: Buffer) -> bool:
        return buffer.storage.writable and not buffer.storage.unread

    def _conflict(self, body: Body, where: IndexMap, operands: list[Buffer], target: Buffer) -> bool:
        read = {step.operand for step in body if type(step) in (Load, Lookup)}
        shared = {k for k in read if operands[k].storage is target.storage}
        alike = all((operands[k].layout, operands[k].offset) == (target.layout, target.offset) for k in shared)
        return not alike or reads_what_it_overwrites(body, where, shared)

    def _update(self, where: IndexMap, body: Body, operands: list[Buffer]) -> Buffer:
        base = operands[-1]
        if not self._is_spent(base):
            return self._generic(body, where, operands, self._copy(base))
        if self._conflict(body, where, operands, base):
            value = fresh(dense(TensorType(body[-1].dtype, where.domain)))
            return self._copy(self._generic(body, maps.identity(where.domain), operands, value), base, where)
        return self._generic(body, where, operands, base)

    def _copy(self, source: Buffer, target: Buffer | None = None, where: IndexMap | None = None) -> Buffer:
        dtype, shape = type_ = source.layout.type
        whole = maps.identity(shape)
        return self._generic((Load(dtype, 0, whole.indices),), where or whole, [source], target or fresh(dense(type_)))

    def _dense(self, buffer: Buffer) -> Buffer:
        return buffer if buffer.layout.is_dense else self._copy(buffer)

    def _generic(self, body: Body, where: IndexMap, operands: list[Buffer], target: Buffer) -> Buffer:
        tables = {step.operand for step in body if type(step) is Lookup}
        known = [*(self._dense(x) if k in tables else x for k, x in enumerate(operands)), target]
        plan = plan_to_run(body, where, tuple(buffer.layout for buffer in known), self.machine)
        buffers = (*known, *map(fresh, plan.layouts[len(known) :]))
        for stage in plan.stages:
            read = {s.operand: None for part in stage.parts for s in part.piece.body if type(s) in (Load, Lookup)}
            self.placement.stages.append(
                Stage(buffers, tuple(buffers[k] for k in read), (buffers[stage.target],), stage.parts)
            )
        return target

    def _sequential(self, node: Node, operands: list[Buffer], targets: list[Buffer]) -> tuple[Buffer, ...]:
        if targets[0].layout.type.size and (node.op != "scatter" or node.args[2].type.size):
            reads = tuple(map(self._dense, operands))
            self.placement.stages.append(Stage((*reads, *targets), reads, tuple(targets), sequential=node))
        return tuple(targets)
