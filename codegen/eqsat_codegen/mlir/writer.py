"""The walk over a program that both MLIR back ends share: values, their spelled types, regions and opaque ops."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from eqsat.ir.mlir_notes import (
    Attributes,
    BindExtent,
    ExtentValue,
    OpText,
    Signature,
    SpelledType,
    element_type,
    parse_type,
)
from eqsat.ir.nodes import Node, Program, topological
from eqsat.ir.types import Extent, Symbol, TensorType, from_bits, is_static
from eqsat_codegen.mlir.arith import ScalarWriter, scalar_constant, scalar_type
from eqsat_codegen.mlir.block import Block, Value, function_type
from eqsat_codegen.mlir.extents import Computed
from eqsat_codegen.mlir.spelling import dense, dictionary, listed, literal, quoted, shaped, tensor_type
from eqsat_codegen.mlir.stablehlo_names import has_element_type


@dataclass(frozen=True)
class Style:
    form: str
    beside_stablehlo: bool = False  # IREE makes such a module signless by itself, and takes other casts in it


def attributes_of(node: Node) -> Attributes:
    return node.origin.attributes if node.origin else ()


def spelled(type_: str) -> SpelledType:
    parsed = parse_type(type_)
    assert parsed is not None, type_
    return parsed


class Writer(abc.ABC):
    """Writes one program into one block. The method `write_OP(node)` writes a node, and gives its value or values.

    A value has whichever spelled type was nearest to hand, and `get` converts it to the one that its user needs.
    """

    signless: bool

    def __init__(self, block: Block, style: Style, parent: Writer | None = None) -> None:
        self.block, self.style = block, style
        self.parent = parent
        self.values: dict[Node, Any] = {}  # None: not written until an op needs it
        self.expanding: bool = parent is not None and parent.expanding  # inside an expansion of some other op
        self.from_mlir: bool = parent is not None and parent.from_mlir
        self.is_precise: bool = parent is not None and parent.is_precise
        self._extents: dict[Symbol, tuple[Value, int | None]] = {}  # an axis of a tensor, or an integer

    def write_program(self, program: Program, arguments: Sequence[Value], types: Sequence[str]) -> list[Value]:
        """The values of the results and then of the writes, with the given types."""
        for param, argument in zip(program.params, arguments, strict=True):
            self.values[param] = argument
            self._bind_extents(param.type, argument)
        if isinstance(program.source, Signature):
            self.from_mlir, self.is_precise = True, program.source.is_precise
        for node in program.nodes:
            if node.op == "result" and attributes_of(node):  # the reader leaves an op's attributes on its results
                node.args[0].origin = node.origin
        outputs = program.roots[len(program.effects) :]
        self.plan(program, list(zip(outputs, types)))
        # A check that only raises a Python exception has no spelling in MLIR.
        self.write_nodes([*(node for node in program.effects if not _is_python_call(node)), *outputs])
        return [self.get(node, type_) for node, type_ in zip(outputs, types, strict=True)]

    @abc.abstractmethod
    def plan(self, program: Program, outputs: Sequence[tuple[Node, str]]) -> None:
        """A look at the whole program before any of it is written."""

    def write_nodes(self, roots: Sequence[Node]) -> None:
        for node in topological(roots, self.values.__contains__):
            self.values[node] = None if self.is_deferred(node) else self.write_node(node)

    def is_deferred(self, node: Node) -> bool:
        return node.op in ("splat", "constant") or (0 in node.shape and node.op not in _SEVERAL_RESULTS)

    def write_node(self, node: Node) -> Any:
        if node.op == "pointwise" and self.is_bare_work(node):
            return self.write_bare(node)
        return getattr(self, f"write_{node.op}")(node)

    def expand(self, node: Node, replacement: Node) -> Value:
        """Write an equal node in a node's place. Only its last op takes the attributes."""
        return self.expand_all(node, [replacement])[0]

    def expand_all(self, node: Node, replacements: Sequence[Node]) -> list[Value]:
        for new in topological(replacements, self.values.__contains__):
            new.origin = node.origin if new in replacements else node.origin and node.origin._replace(attributes=())
        was_expanding, self.expanding = self.expanding, True
        self.write_nodes(replacements)
        self.expanding = was_expanding
        return [self.value(new) for new in replacements]

    def value(self, node: Node) -> Value:
        """A node's value, of whatever type."""
        return self.values[node] or self.tensor(node)

    def type_of(self, node: Node) -> str:
        return tensor_type(node.type, self.signless)

    def tensor(self, node: Node) -> Value:
        return self.get(node, self.type_of(node))

    def scalar(self, node: Node) -> Value:
        return self.get(node, scalar_type(node.dtype))

    def get(self, node: Node, type_: str) -> Value:
        value = self.values[node]
        if value is None:
            value = self._write_deferred(node, spelled(type_))
        return self.convert(value, type_)

    def _write_deferred(self, node: Node, wanted: SpelledType) -> Value:
        if node.op == "splat" and wanted.element == "index" and not wanted.is_tensor:
            return self.index_constant(int(from_bits(node.attr, node.dtype)))
        if node.op == "splat" and not wanted.is_tensor:
            return scalar_constant(self.block, from_bits(node.attr, node.dtype), node.dtype)
        spreads_splat = node.op == "broadcast" and node.args[0].op == "splat" and not node.args[0].shape
        if not is_static(node.shape) and 0 in node.shape and not spreads_splat:
            return self.write_splat(Node("splat", (), bytes(node.dtype.itemsize), node.type))
        if not is_static(node.shape) or (node.op not in ("splat", "constant") and node.type.size):
            return self.write_node(node)
        is_index = wanted.element == "index"
        # `arith.constant` is signless, and would need a cast.
        signless = self.signless and not (wanted.element.startswith("ui") and self.style.beside_stablehlo)
        signless |= not has_element_type(node.dtype)
        type_ = shaped(node.shape, "index" if is_index else element_type(node.dtype, signless))
        if not node.type.size:
            elements = "dense<>"
        elif node.op == "splat":
            elements = f"dense<{literal(from_bits(node.attr, node.dtype), node.dtype, signless)}>"
        else:
            elements = dense(node.attr.array, signless)
        name = "arith.constant" if is_index or signless else "stablehlo.constant"
        return self.block.pure(f"{name}{dictionary(attributes_of(node))} {elements} : {type_}", type_)

    @abc.abstractmethod
    def write_splat(self, node: Node) -> Value:
        """A splat whose shape is dynamic."""

    def convert(self, value: Value, type_: str) -> Value:
        """The same numbers under another spelled type."""
        if value.type == type_:
            return value
        have, want = spelled(value.type), spelled(type_)
        if not have.is_tensor and want.is_tensor:
            element = self.convert(value, scalar_type(want.dtype) if want.element != "index" else "index")
            value = self.block.pure(f"tensor.from_elements {element} : {(own := shaped((), element.type))}", own)
        elif have.is_tensor and not want.is_tensor:
            element_name = "index" if have.element == "index" else scalar_type(have.dtype)
            tensor = self.convert(value, shaped((), element_name))
            value = self.block.pure(f"tensor.extract {tensor}[] : {tensor.type}", element_name)
        elif have.element != want.element:
            value = self._cast_elements(value, want.element)
        else:
            value = self.cast_shape(value, type_)
        return self.convert(value, type_)

    def _cast_elements(self, value: Value, element: str) -> Value:
        have = spelled(value.type)
        name, arrow, type_ = "tensor.bitcast", "to", shaped(have.shape, element) if have.is_tensor else element
        if "index" in (have.element, element):
            name = "arith.index_cast"
        elif not have.is_tensor or self.style.beside_stablehlo:
            name = "builtin.unrealized_conversion_cast"
        elif all(extent == 1 for extent in have.shape):
            name, arrow = "flow.tensor.bitcast", "->"  # IREE would move the other into a kernel, and fail on it there
        return self.block.undoing(f"{name} {value} : {value.type} {arrow} {type_}", type_, value)

    def cast_shape(self, value: Value, type_: str) -> Value:
        return self.block.undoing(f"tensor.cast {value} : {value.type} to {type_}", type_, value)

    def is_bare(self, node: Node) -> bool:
        """Whether a node was written as a scalar, not as a tensor of rank 0."""
        value = self.values[node]
        return value is not None and not value.type.startswith("tensor<")

    def is_bare_work(self, node: Node) -> bool:
        operands = [arg for arg in node.args if arg.op != "splat" or arg.shape]
        return not node.shape and bool(operands) and all(map(self.is_bare, operands))

    def write_bare(self, node: Node) -> Value:
        return ScalarWriter(self.block, {x: self.scalar(x) for x in node.args if x.op != "splat"}).value(node)

    def index_constant(self, number: int) -> Value:
        return self.block.pure(f"arith.constant {number} : index", "index")

    def _bind_extents(self, type_: TensorType, value: Value) -> None:
        for axis, extent in enumerate(type_.shape):
            if isinstance(extent, Symbol):
                self._extents.setdefault(extent, (value, axis))

    def extent_source(self, symbol: Symbol) -> tuple[Value, int | None]:
        """A tensor and its axis that has this extent, or else an integer and None."""
        if isinstance(symbol, Computed):
            self.write_nodes([symbol.value])
            return self.value(symbol.value), None
        if symbol in self._extents or self.parent is None:
            return self._extents[symbol]
        return self.parent.extent_source(symbol)

    @abc.abstractmethod
    def extent(self, extent: Extent) -> Value:
        """The value of an extent, in the type that the dialect has for it."""

    def write_result(self, node: Node) -> Value:
        return self.values[node.args[0]][node.attr]

    def region(
        self,
        program: Program,
        argument_types: Sequence[str],
        captured: Sequence[Value],
        result_types: Sequence[str] = (),
        writer: Callable[[Block, Style, Writer], Writer] | None = None,
    ) -> str:
        """A program over a new block's arguments and some outer values. With results, it ends in StableHLO's return."""
        block = self.block.nested()
        arguments = [block.argument(type_) for type_ in argument_types]
        inner = (writer or type(self))(block, self.style, self)
        block.finish("stablehlo.return", inner.write_program(program, [*arguments, *captured], result_types))
        return block.braced(arguments)

    def write_call(self, node: Node) -> list[Value]:
        source = node.attr.detail.source
        if type(source) is ExtentValue:
            return [self.extent(source.symbol)]
        if type(source) is BindExtent:
            self._extents[source.symbol] = (self.value(node.args[0]), None)
            return []
        results = self._write_op_text(node, source) if type(source) is OpText else self._write_custom_call(node)
        for type_, result in zip(node.attr.results, results):
            self._bind_extents(type_, result)
        return results

    def _write_op_text(self, node: Node, op: OpText) -> list[Value]:
        values = [self.get(*pair) for pair in zip(node.args, op.operand_types + op.captured_types, strict=True)]
        operands, captured = values[: len(op.operand_types)], values[len(op.operand_types) :]
        regions = [
            "{}" if types is None else self.region(program, types, captured, (), self.region_writer(op.name))
            for program, types in zip(node.attr.regions, op.block_types, strict=True)
        ]
        text = f"{quoted(op.name)}({listed(operands)})"
        text += f" <{dictionary(op.properties).lstrip()}>" * bool(op.properties)
        text += f" ({listed(regions)})" * bool(regions)
        text += f"{dictionary(op.attributes)} : {function_type(operands, op.result_types)}"
        return self.block.op(text, op.result_types)

    def region_writer(self, op_name: str) -> Callable[[Block, Style, Writer], Writer]:
        return type(self)

    def _write_custom_call(self, node: Node) -> list[Value]:
        operands = [self.get(arg, tensor_type(arg.type)) for arg in node.args]
        types = [tensor_type(type_) for type_ in node.attr.results]
        target = quoted(node.attr.detail.name)
        return self.block.op(
            f"stablehlo.custom_call @{target}({listed(operands)}) : {function_type(operands, types)}", types
        )


_SEVERAL_RESULTS = frozenset({"call", "case", "fold", "loop"})


def _is_python_call(node: Node) -> bool:
    return node.op == "call" and type(node.attr.detail.source) not in (OpText, BindExtent, ExtentValue)
