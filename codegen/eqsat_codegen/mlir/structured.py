"""The body of a generic as a `linalg.generic` or a `linalg.map`, or as scalar ops where there is no loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from eqsat.ir import build
from eqsat.ir.elements import Apply, Body, Load, Lookup, Position, Scalar
from eqsat.ir.index import Index, Var
from eqsat.ir.maps import IndexMap
from eqsat.ir.mlir_notes import Attributes
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import I64, DType, Shape, TensorType, from_bits
from eqsat_codegen.mlir.arith import ScalarWriter, scalar_constant, scalar_type
from eqsat_codegen.mlir.block import Block, Value, declared, result_list, typed
from eqsat_codegen.mlir.extents import flattened
from eqsat_codegen.mlir.scalar_expansions import uniform_value
from eqsat_codegen.mlir.spelling import dictionary, entries, listed, shaped
from eqsat_codegen.mlir.tensor_expansions import on_each_element
from eqsat_codegen.mlir.tensor_ops import TensorOps
from eqsat_codegen.mlir.views import dense_alias
from eqsat_codegen.mlir.writer import spelled


class Input(NamedTuple):
    value: Value
    indices: tuple[str, ...]  # affine expressions


class LoopNest:
    """One linalg op over `domain`. Steps that are read through an indexing map become its inputs."""

    def __init__(self, writer: TensorOps, domain: Shape, block: Block | None = None, reduces: bool = False) -> None:
        """Given a block, the domain is empty and the steps go straight into that block."""
        self.writer, self.domain = writer, domain
        self.reduces = reduces
        self.has_region = block is None
        self.block = block or writer.block.nested("t")
        self.scalars = ScalarWriter(self.block)
        self.inputs: dict[Input, Value] = {}  # with the block argument of each
        self._loops = tuple(f"d{axis}" for axis in range(len(domain)))

    def steps(self, body: Body, roots: Sequence[int], operands: Sequence[Node]) -> list[Node]:
        """Some steps of a body, which hold no Reduce and no Cat, as nodes that `self.scalars` can write."""
        live = set(roots)
        for number in range(max(roots, default=-1), -1, -1):
            if number in live:
                step = body[number]
                live.update(step.args[:1] if type(step) is Apply and step.op == "reduce_precision" else step.args)
        # IREE vectorises a reduction wrongly unless its term comes from a tensor, so one of rank 0 stands in.
        lacks_tensor = self.reduces and not any(type(body[number]) in (Load, Lookup) for number in live)
        nodes: list[Node] = []
        for number, step in enumerate(body[: max(roots, default=-1) + 1]):
            if lacks_tensor and number in live and type(step) is Scalar:
                node, lacks_tensor = (
                    self.node_for(self._boxed(from_bits(step.bits, step.dtype), step.dtype), step.dtype),
                    False,
                )
            elif lacks_tensor and number in live and type(step) is Position:
                at = self._arithmetic("addi", self._index(step.at), self._respelled(self._boxed(0, I64), "index"))
                node, lacks_tensor = self.node_for(at, I64), False
            elif type(step) is Scalar:
                node = Node("splat", (), step.bits, TensorType(step.dtype, ()))
            elif (
                type(step) is Load
                and self.writer.expanding
                and not self.reduces
                and operands[step.operand].op == "splat"
            ):
                node = Node("splat", (), operands[step.operand].attr, TensorType(step.dtype, ()))
            elif type(step) is Apply:
                node = build.pointwise(step.op, *(nodes[arg] for arg in step.args), dtype=step.dtype)
            elif number not in live:  # a bit count, which must be constant
                known = uniform_value(operands[step.operand]) if type(step) is Load else None
                node = build.param(0, step.dtype, ()) if known is None else build.splat(known, step.dtype)
            elif type(step) is Position:
                node = self.node_for(self._index(step.at), step.dtype)
            elif type(step) is Lookup:
                node = self.node_for(self._look_up(operands[step.operand], nodes[step.args[0]]), step.dtype)
            else:
                node = self.node_for(self._load(operands[step.operand], step.indices), step.dtype)
            nodes.append(node)
        return [nodes[root] for root in roots]

    def _boxed(self, value: Any, dtype: DType) -> Value:
        scalar = scalar_constant(self.writer.block, value, dtype)
        return self._input(self.writer.convert(scalar, shaped((), scalar.type)), ())

    def node_for(self, value: Value, dtype: DType) -> Node:
        node = build.param(0, dtype, ())
        self.scalars.values[node] = self._respelled(value, scalar_type(dtype))
        return node

    def _respelled(self, value: Value, type_: str) -> Value:
        if value.type == type_:
            return value
        return self.block.undoing(f"arith.index_cast {value} : {value.type} to {type_}", type_, value)

    def _load(self, x: Node, indices: tuple[Index, ...]) -> Value:
        writer = self.writer
        if not x.shape:
            if self.reduces:
                return self._input(writer.readable(x), ())
            if not self.has_region or (writer.style.form == "linalg-map" and (self.domain or writer.is_bare(x))):
                return writer.scalar(x)
            return self._input(writer.scalar(x) if writer.is_bare(x) else writer.readable(x), ())
        if self.has_region and 0 not in x.shape:
            expressions = self._affine(x.shape, indices)
            is_whole = expressions is not None and all(i.var or n == 1 for i, n in zip(indices, x.shape))
            prefers_run = writer.style.form == "flow" or expressions is None
            if not is_whole and prefers_run and (alias := dense_alias(x, IndexMap(self.domain, indices))) is not None:
                writer.write_nodes([alias.tensor])
                return self._input(writer.tensor(alias.tensor), tuple(self._loops[axis] for axis in alias.axes))
            if expressions is not None:
                return self._input(writer.readable(x), expressions)
        return self._extract(writer.readable(x), [self._index(index) for index in indices])

    def _affine(self, shape: Shape, indices: Sequence[Index]) -> tuple[str, ...] | None:
        """The results of an indexing map, if linalg allows one and tiles it rightly: it must only ever count up."""
        units = [axis for axis, extent in enumerate(self.domain) if extent == 1]
        units = units if len(shape) == len(self.domain) else units[max(len(units) - shape.count(1), 0) :]
        expressions = []
        for axis, (index, extent) in enumerate(zip(indices, shape)):
            # A loop variable that stands alone takes its bound from the tensor.
            if index.depth or any(step < 0 for _, step in index.terms) or (index.var and index.var.extent != extent):
                return None
            words = [f"d{var.axis}" + f" * {step}" * (step != 1) for var, step in index.terms]
            if extent == 1 and units and (axis in units or len(shape) != len(self.domain)):
                words = [f"d{units.pop(units.index(axis) if len(shape) == len(self.domain) else 0)}"]
            expressions.append(" + ".join(words + [str(index.offset)] * bool(index.offset or not words)))
        return tuple(expressions)

    def _input(self, value: Value, indices: tuple[str, ...]) -> Value:
        argument = Value(f"%in{len(self.inputs)}", spelled(value.type).element)
        return self.inputs.setdefault(Input(value, indices), argument)

    def _extract(self, tensor: Value, indices: Sequence[Value]) -> Value:
        text = f"tensor.extract {tensor}[{listed(indices)}] : {tensor.type}"
        return self.block.pure(text, spelled(tensor.type).element)

    def _look_up(self, x: Node, position: Node) -> Value:
        flat = flattened(x)
        self.writer.write_nodes([flat])
        last = self.writer.last_index(flat.shape[0])
        at = self._arithmetic("minui", self._respelled(self.scalars.value(position), "index"), last)
        return self._extract(self.writer.readable(flat), [at])

    def _arithmetic(self, name: str, a: Value, b: Value | int) -> Value:
        operand = b if isinstance(b, Value) else self._constant(b)
        return self.block.pure(f"arith.{name} {a}, {operand} : index", "index")

    def _constant(self, number: int) -> Value:
        return self.block.pure(f"arith.constant {number} : index", "index")

    def _index(self, index: Index) -> Value:
        total = None
        for atom, coefficient in index.terms:
            if type(atom) is Var:
                term = self.block.pure(f"linalg.index {atom.axis} : index", "index")
            else:
                period = atom.divisor * atom.extent  # whole periods make the dividend positive, and change no digit
                term = self._index(atom.of.shifted(-(min(atom.of.bounds[0], 0) // period) * period))
                term = self._arithmetic("divui", term, atom.divisor) if atom.divisor > 1 else term
                term = self._arithmetic("remui", term, atom.extent)
            term = self._arithmetic("muli", term, coefficient) if coefficient != 1 else term
            total = self._arithmetic("addi", total, term) if total else term
        if total is None:
            return self._constant(index.offset)
        return self._arithmetic("addi", total, index.offset) if index.offset else total

    def finish(
        self, elements: Sequence[Node], outputs: Sequence[Value], attributes: Attributes, combine: Program | None = None
    ) -> list[Value]:
        """Write the op. With `combine`, from (*accumulators, *elements), the axes that the outputs lack are reduced."""
        accumulators = [Value(f"%out{k}", spelled(output.type).element) for k, output in enumerate(outputs)]
        if combine is not None:
            old = [self.node_for(value, param.dtype) for value, param in zip(accumulators, combine.params)]
            elements = on_each_element(combine, [*old, *elements])
        yielded = [self._respelled(self.scalars.value(x), out.type) for x, out in zip(elements, accumulators)]
        self.block.finish("linalg.yield", yielded)

        kept = self._loops[: len(spelled(outputs[0].type).shape)]
        self._bound_loops(kept)
        ins = f" ins({typed([value for value, _ in self.inputs])})" * bool(self.inputs)
        operands = f"{ins} outs({typed(outputs)})"
        arguments, types = [*self.inputs.values(), *accumulators], [output.type for output in outputs]
        is_plain = all(indices == self._loops and spelled(x.type).is_tensor for x, indices in self.inputs)
        if self.writer.style.form == "linalg-map" and is_plain and combine is None:
            text = f"linalg.map{operands}{dictionary(attributes)} ({declared(arguments)}) {self.block.braced()}"
            return self.writer.block.op(text, types)
        indexing = [indices for _, indices in self.inputs] + [kept] * len(outputs)
        affine_maps = listed(f"affine_map<({listed(self._loops)}) -> ({listed(indices)})>" for indices in indexing)
        iterators = listed('"parallel"' if loop in kept else '"reduction"' for loop in self._loops)
        traits = listed([f"indexing_maps = [{affine_maps}]", f"iterator_types = [{iterators}]"])
        extra = f" attrs = {{{listed(entries(attributes))}}}" * bool(attributes)
        text = f"linalg.generic {{{traits}}}{operands}{extra} {self.block.braced(arguments)} -> {result_list(types)}"
        return self.writer.block.op(text, types)

    def _bound_loops(self, kept: Sequence[str]) -> None:
        """Linalg takes each loop's bound from an operand, so a loop that has none gets a tensor that is never read."""
        bounded = {*kept, *(expression for _, indices in self.inputs for expression in indices)}
        if free := [axis for axis, loop in enumerate(self._loops) if loop not in bounded]:
            shape = tuple(self.domain[axis] for axis in free)
            self._input(self.writer.empty(shape, shaped(shape, "i8")), tuple(self._loops[axis] for axis in free))
