"""Turns the ops of a block into nodes, by a table with one lowering for each op."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from eqsat.errors import EqsatError, LimitError, ProgramError, UnsupportedError
from eqsat.frontends.mlir.extents import Extents
from eqsat.frontends.mlir.syntax import Block, Op
from eqsat.interpreter import interpret
from eqsat.ir import build
from eqsat.ir.mlir_notes import STAND_IN, BindExtent, ExtentValue, OpText, parse_type
from eqsat.ir.nodes import Callee, Node, Origin, Program, topological
from eqsat.ir.types import I64, DType, Extent, Shape, Symbol, TensorType, from_bits, is_static
from eqsat.limits import MAX_NESTING

# (reader, op, *operands) to a node or a list of nodes. Raising UnsupportedError leaves the op as it is.
Lowering: TypeAlias = Callable[..., Any]


@dataclass
class Reading:
    """What the readers of one function and of all its regions share."""

    lowerings: Mapping[str, Lowering]
    functions: Mapping[str, Op]
    resources: str
    max_ops: int
    to_run: bool  # an op that cannot be lowered is an error; otherwise it passes through
    extents: Extents = field(default_factory=Extents)
    arguments: dict[Node, np.ndarray] = field(default_factory=dict)
    fixed: set[int] = field(default_factory=set)  # the parameters whose values have set a size
    outer: dict[Node, Node] = field(default_factory=dict)  # what each parameter for a captured value stands for
    evaluated: dict[Node, np.ndarray] = field(default_factory=dict)
    ops_read: int = 0
    is_precise: bool = False  # some contraction asks for more than an accelerator's default precision


@dataclass
class Frame:
    """What is gathered for one `Program`."""

    effects: list[Node] = field(default_factory=list)
    extent_values: dict[Symbol, Node] = field(default_factory=dict)
    symbols: dict[Node, Symbol] = field(default_factory=dict)


@dataclass
class Reader:
    reading: Reading
    frame: Frame = field(default_factory=Frame)
    values: dict[str, Any] = field(default_factory=dict)
    path: tuple[Op, ...] = ()  # the calls and the ops with regions that lead here
    loop_indices: Sequence[Node] | None = None  # inside the body of a linalg op
    _sizes: Iterator[Hashable] = field(init=False)  # names for the current op's sizes, the same on each reading

    def inner(self, op: Op, frame: Frame, values: dict[str, Any], indices: Sequence[Node] | None = None) -> Reader:
        if len(self.path) >= MAX_NESTING:
            raise LimitError(f"calls and regions nest past the limit of {MAX_NESTING}")
        return Reader(self.reading, frame, values, (*self.path, op), indices)

    def read(self, block: Block, arguments: Sequence[Any], with_terminator: bool = False) -> list[Any]:
        """Read a block, and give the operands of its last op."""
        self.values.update(zip(block.arguments, arguments))
        for op in block.ops if with_terminator else block.ops[:-1]:
            try:
                self._read_op(op)
            except EqsatError as error:
                raise located(error, op.origin, op.name) from None
        return [] if with_terminator else self._operands(block.ops[-1].operands)

    def expansion(self, op: Op, block: Block, operands: Sequence[Node]) -> list[Node]:
        """Read a definition that is not in the user's file, and whose nodes so belong to the op that it defines."""
        results = self.inner(op, self.frame, {}).read(block, operands)
        for node in topological(results, lambda node: node in operands):
            node.origin = op.origin
        return results

    def _operands(self, names: Sequence[str]) -> list[Any]:
        try:
            return [self.values[name] for name in names]
        except KeyError:
            raise UnsupportedError("a value is used before its definition") from None

    def _read_op(self, op: Op) -> None:
        reading = self.reading
        reading.ops_read += self.loop_indices is None
        self._sizes = zip(itertools.repeat(op), itertools.count())
        if reading.ops_read > reading.max_ops:
            raise LimitError(f"the function, with its calls inlined, is past the limit of {reading.max_ops} ops")
        operands, effect_count = self._operands(op.operands), len(self.frame.effects)
        try:
            results = self._lowered(op, operands)
        except UnsupportedError:
            if reading.to_run or self.loop_indices is not None:
                raise
            self.frame.effects[effect_count:] = [
                node for node in self.frame.effects[effect_count:] if type(node.attr.detail.source) is BindExtent
            ]
            results = self._passed_through(op, operands)
        nodes = [result for result in results if type(result) is Node]
        for node in topological([*nodes, *self.frame.effects[effect_count:]], lambda node: node.origin is not None):
            node.origin = op.origin
        if op.attributes:
            for node in nodes:
                if node.origin is op.origin and not (node.op == "result" and node.args[0].op == "call"):
                    node.origin = op.origin._replace(attributes=op.discardable)
        self.values.update(zip(op.results, results, strict=True))

    def _lowered(self, op: Op, operands: list[Any]) -> list[Any]:
        lowering = self.reading.lowerings.get(op.name)
        if lowering is None:
            raise UnsupportedError("eqsat cannot run this op")
        for text in (*op.operand_types, *op.result_types):
            if parse_type(text) is None and not (self.reading.to_run and text.startswith("tuple<")):
                raise UnsupportedError(f"eqsat cannot run the type {text}")
        results = lowering(self, op, *operands)
        results = [results] if type(results) is Node else results
        if len(results) != len(op.results):
            raise ProgramError(f"gives {len(results)} results, not {len(op.results)}")
        return [self.conformed(x, text) if type(x) is Node else x for x, text in zip(results, op.result_types)]

    def conformed(self, node: Node, type_text: str) -> Node:
        """A node that must have a spelled type."""
        type_ = parse_type(type_text)
        if type_ is None or (node.dtype == type_.dtype and node.shape == type_.shape):
            return node
        fits = all(n is None or n == m or isinstance(m, Symbol) for n, m in zip(type_.shape, node.shape))
        if node.dtype != type_.dtype or node.rank != len(type_.shape) or not fits:
            raise ProgramError(f"gives {node.type}, which is not {type_text}")
        return self.shaped(node, tuple(m if n is None else n for n, m in zip(type_.shape, node.shape)))

    def shaped(self, node: Node, shape: Shape) -> Node:
        """A node that must have a shape."""
        if node.shape == shape:
            return node
        if node.rank != len(shape) or is_static(node.shape + shape):
            raise ProgramError(f"the shapes {shape} and {node.shape} must be equal")
        for left, right in zip(node.shape, shape):
            self.reading.extents.join(left, right)
        return Node("reshape", (node,), None, TensorType(node.dtype, shape))  # gone on the next reading

    def alike(self, *nodes: Node) -> list[Node]:
        """Nodes that must have one shape, but for those of rank 0."""
        shape = max((node.shape for node in nodes), key=len)
        return [self.shaped(node, shape) if node.shape else node for node in nodes]

    def pointwise(self, name: str, *operands: Node, dtype: DType | None = None) -> Node:
        return build.pointwise(name, *self.alike(*operands), dtype=dtype)

    def declared(self, type_text: str, place: Hashable) -> TensorType:
        """The type of a value about which nothing is known but its spelled type."""
        type_ = parse_type(type_text)
        if type_ is None:
            return STAND_IN
        introduce = self.reading.extents.introduce
        shape = (introduce((self.path, place, axis))[0] if n is None else n for axis, n in enumerate(type_.shape))
        return TensorType(type_.dtype, tuple(shape))

    def value_of(self, node: Node) -> np.ndarray:
        """The value of a node that sets a size. It may depend on the arguments, to which the program is then fixed."""
        reading = self.reading
        while node in reading.outer:
            node = reading.outer[node]
        if node.op == "splat":
            return np.broadcast_to(from_bits(node.attr, node.dtype), node.shape)
        if node not in reading.evaluated:
            inputs: dict[Node, np.ndarray] = {}
            for needed in topological([node], reading.evaluated.__contains__):
                inputs |= {arg: reading.evaluated[arg] for arg in needed.args if arg in reading.evaluated}
                if needed in reading.outer:
                    inputs[needed] = self.value_of(needed)
                elif needed in reading.arguments:
                    inputs[needed] = reading.arguments[needed]
                    reading.fixed.add(needed.attr.number)
                elif needed.op == "param" or not (reading.to_run or _is_evaluable(needed)):
                    raise UnsupportedError("a size depends on a value that is not known before the program runs")
            reading.evaluated[node] = _evaluated(node, inputs)
        return reading.evaluated[node]

    def extent(self, size: Node | int) -> Extent:
        """The extent that a run-time size gives."""
        if not isinstance(size, Node):
            return size
        if size in self.frame.symbols:
            return self.frame.symbols[size]
        if self.reading.to_run or size.op == "splat":
            if (value := int(self.value_of(size))) < 0:
                raise ProgramError(f"the size {value} is negative")
            return value
        if self.loop_indices is not None:
            raise UnsupportedError("a size is computed in the body of a linalg op")
        extent, is_first = self.reading.extents.introduce((self.path, "size", next(self._sizes)))
        if is_first:
            callee = Callee(f"bind {extent}", None, BindExtent(extent))
            self.frame.effects.append(build.call(callee, [build.cast(size, I64)], []))
        self.frame.symbols[size] = extent
        return extent

    def extent_value(self, extent: Extent) -> Node:
        """An extent as a rank-0 int64."""
        if not isinstance(extent, Symbol):
            return build.splat(extent, I64)
        if extent not in self.frame.extent_values:
            callee = Callee(f"extent {extent}", None, ExtentValue(extent))
            (value,) = build.results(build.call(callee, [], [TensorType(I64, ())]))
            self.frame.extent_values[extent], self.frame.symbols[value] = value, extent
        return self.frame.extent_values[extent]

    def captured(self, op: Op) -> dict[str, Node]:
        """The values that an op's regions take as extra parameters. A constant is not among them: it is shared."""
        values = dict(zip(op.captures, self._operands(list(op.captures))))
        if any(type(value) is not Node for value in values.values()):
            raise UnsupportedError("a region uses a tuple from outside")
        return {name: x for name, x in values.items() if not (x.op in ("splat", "constant") and is_static(x.shape))}

    def region(self, op: Op, block: Block, types: Sequence[TensorType], printed: bool = False) -> Program:
        """A block as a program over its arguments and the captured values. `printed` keeps its terminator."""
        captured = self.captured(op)
        outer_types = [self.declared(op.captures[name], (block, name)) if printed else x.type
                       for name, x in captured.items()]  # fmt: skip
        params = parameters([*types, *outer_types], op.origin)
        self.reading.outer.update(zip(params[len(types) :], captured.values()))
        values = {name: self.values[name] for name in op.captures} | dict(zip(captured, params[len(types) :]))
        reader = self.inner(op, Frame(), values)
        results = reader.read(block, params[: len(block.arguments)], with_terminator=printed)
        if any(type(result) is not Node for result in results):
            raise UnsupportedError("a region gives a tuple")
        return Program(tuple(params), tuple(results), effects=tuple(reader.frame.effects))

    def opaque(
        self, op: Op, operands: Sequence[Node], name: str, function: Callable[..., Any], shapes: Sequence[Shape]
    ) -> list[Node]:
        """The op as a call that prints as it came. `name` must say all that `function` depends on."""
        require_static(*operands)
        types = [TensorType(result_dtype(op, k), shape) for k, shape in enumerate(shapes)]
        return list(build.results(self._call(op, operands, name, function, types)))

    def _passed_through(self, op: Op, operands: Sequence[Node]) -> list[Node]:
        types = [self.declared(text, (op, k)) for k, text in enumerate(op.result_types)]
        call = self._call(op, operands, op.name, None, types)
        self.frame.effects.append(call)
        return list(build.results(call))

    def _call(
        self,
        op: Op,
        operands: Sequence[Node],
        name: str,
        function: Callable[..., Any] | None,
        types: Sequence[TensorType],
    ) -> Node:
        captured = self.captured(op) if op.regions else {}
        printer = self if function is None else Reader(self._for_printing(), self.frame, self.values, self.path)
        regions = []
        for block in (region[0] if region else Block() for region in op.regions):
            arguments = [printer.declared(text, (block, k)) for k, text in enumerate(block.types)]
            regions.append(printer.region(op, block, arguments, printed=True))
        text = OpText(
            op.name,
            tuple(op.properties.items()),
            tuple(op.attributes.items()),
            op.operand_types,
            op.result_types,
            tuple(tuple(region[0].types) if region else None for region in op.regions),
            tuple(op.captures[name] for name in captured),
        )
        return build.call(Callee(name, function, text), [*operands, *captured.values()], types, regions)

    def _for_printing(self) -> Reading:
        reading = self.reading
        return Reading(reading.lowerings, reading.functions, reading.resources, reading.max_ops, to_run=False)


def _is_evaluable(node: Node) -> bool:
    return node.op not in ("call", "loop") and is_static(node.shape)


def _evaluated(node: Node, inputs: dict[Node, np.ndarray]) -> np.ndarray:
    params = parameters([x.type for x in inputs], node.origin)
    (result,) = Program(tuple(inputs), (node,)).inlined(params)
    return interpret(Program(tuple(params), (result,)), *inputs.values())[0]


def parameters(types: Sequence[TensorType], origin: Origin | None) -> list[Node]:
    params = [build.param(number, *type_) for number, type_ in enumerate(types)]
    for param in params:
        param.origin = origin
    return params


def located(error: EqsatError, origin: Origin, what: str) -> EqsatError:
    """The error with its place in front, unless an op further in has given it one."""
    if not hasattr(error, "origin"):
        error = type(error)(f"{origin}: {what}: {error}")
        vars(error)["origin"] = origin
    return error


def require_static(*operands: Node | Shape) -> None:
    if not all(is_static(x.shape if isinstance(x, Node) else x) for x in operands):
        raise UnsupportedError("needs static shapes")


def result_dtype(op: Op, number: int = 0) -> DType:
    type_: Any = parse_type(op.result_types[number])
    return type_.dtype


def result_shape(op: Op) -> Shape:
    """The shape of the first result, with None for each `?`."""
    type_: Any = parse_type(op.result_types[0])
    return type_.shape


def static_result_shape(op: Op) -> Shape:
    if None in result_shape(op):
        raise UnsupportedError("needs a static result shape")
    return result_shape(op)
