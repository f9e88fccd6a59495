"""The ops that move elements about, in the tensor and flow dialects."""

from collections.abc import Sequence

from eqsat.ir.lowering import expanded
from eqsat.ir.mlir_notes import Attributes
from eqsat.ir.nodes import Node
from eqsat.ir.types import Extent, Shape, Symbol, from_bits, is_static, kind
from eqsat_codegen.mlir import tensor_expansions as expansions
from eqsat_codegen.mlir.arith import scalar_constant, scalar_type
from eqsat_codegen.mlir.block import Value, function_type, typed
from eqsat_codegen.mlir.reassociation import reassociation
from eqsat_codegen.mlir.spelling import dictionary, listed, shaped
from eqsat_codegen.mlir.writer import attributes_of, spelled
from eqsat_codegen.stablehlo import StablehloWriter

Offset = int | Value


class TensorOps(StablehloWriter):
    signless = True

    def readable(self, node: Node) -> Value:
        """The tensor for an op that reads `index` elements as well as any other."""
        value = self.values[node]
        keeps_index = value is not None and value.type == shaped(node.shape, "index")
        return value if keeps_index else self.tensor(node)

    def extent(self, extent: Extent) -> Value:
        if not isinstance(extent, Symbol):
            return self.index_constant(extent)
        source, axis = self.extent_source(extent)
        if axis is None:
            return self.convert(source, "index")
        if (type_ := spelled(source.type)).element != "index":
            source = self.convert(source, shaped(type_.shape, scalar_type(type_.dtype)))
        return self.block.pure(f"tensor.dim {source}, {self.index_constant(axis)} : {source.type}", "index")

    def last_index(self, extent: Extent) -> Value:
        return self._difference(extent, 1)

    def _difference(self, a: Extent, b: Extent) -> Value:
        if is_static((a, b)):
            return self.index_constant(a - b)
        return self.block.pure(f"arith.subi {self.extent(a)}, {self.extent(b)} : index", "index")

    def _dynamic_extents(self, shape: Shape) -> str:
        return listed(self.extent(extent) for extent in shape if isinstance(extent, Symbol))

    def _sizes(self, shape: Shape) -> str:
        return listed(self.extent(extent) if isinstance(extent, Symbol) else extent for extent in shape)

    def empty(self, shape: Shape, type_: str) -> Value:
        return self.block.pure(f"tensor.empty({self._dynamic_extents(shape)}) : {type_}", type_)

    def fill(self, scalar: Value, shape: Shape, attributes: Attributes = ()) -> Value:
        output = self.empty(shape, shaped(shape, scalar.type))
        text = f"linalg.fill{dictionary(attributes)} ins({typed([scalar])}) outs({typed([output])}) -> {output.type}"
        return self.block.pure(text, output.type)

    def from_elements(self, scalars: Sequence[Value], node: Node) -> Value:
        text = f"tensor.from_elements {listed(scalars)}{dictionary(attributes_of(node))} : {self.type_of(node)}"
        return self.block.pure(text, self.type_of(node))

    def write_splat(self, node: Node) -> Value:
        scalar = scalar_constant(self.block, from_bits(node.attr, node.dtype), node.dtype)
        return self.fill(scalar, node.shape, attributes_of(node))

    def write_reshape(self, node: Node) -> Value:
        (x,) = node.args
        if not x.shape and self.is_bare(x):
            return self.from_elements([self.scalar(x)], node)
        return self._reshaped(self.tensor(x), x.shape, node)

    def _reshaped(self, value: Value, shape: Shape, node: Node) -> Value:
        """A value of some shape, in that of a node."""
        if shape == node.shape:
            return value
        element, attributes = spelled(value.type).element, attributes_of(node)
        if len(shape) > node.rank and (groups := reassociation(shape, node.shape)) is not None:
            return self._collapsed(value, groups, node.shape, attributes)
        if len(shape) >= node.rank or (groups := reassociation(node.shape, shape)) is None:
            if len(shape) != 1:
                size = node.type._replace(shape=shape).size if is_static(shape) else None
                whole = list(range(len(shape)))
                value = self._collapsed(value, [whole], (size,)) if shape else self._expanded(value, [], (1,))
            value = self.convert(value, shaped([node.type.size if is_static(node.shape) else None], element))
            if node.rank <= 1:
                return value if node.rank else self._collapsed(value, [], (), attributes)
            groups = [list(range(node.rank))]
        return self._expanded(value, groups, node.shape, attributes)

    def _collapsed(self, value: Value, groups: list[list[int]], shape: Shape, attributes: Attributes = ()) -> Value:
        type_ = shaped(shape, spelled(value.type).element)
        text = f"tensor.collapse_shape {value} {groups}{dictionary(attributes)} : {value.type} into {type_}"
        return self.block.pure(text, type_)

    def _expanded(self, value: Value, groups: list[list[int]], shape: Shape, attributes: Attributes = ()) -> Value:
        type_ = shaped(shape, spelled(value.type).element)
        text = f"tensor.expand_shape {value} {groups} output_shape [{self._sizes(shape)}]{dictionary(attributes)}"
        return self.block.pure(f"{text} : {value.type} into {type_}", type_)

    def write_slice(self, node: Node) -> Value:
        starts, steps, sizes, _, contiguous = node.attr
        return self._slice(node, starts, [1 if n == 1 else step for step, n in zip(steps, sizes)], sizes, contiguous)

    def write_dynamic_slice(self, node: Node) -> Value:
        starts = self._offsets(node.args[1:], node.args[0].shape, node.shape)
        return self._slice(node, starts, [1] * node.rank, node.shape, node.attr)

    def _offsets(self, starts: Sequence[Node], shape: Shape, sizes: Shape) -> list[Offset]:
        """Run-time starts, clamped so that the window fits."""
        offsets: list[Offset] = []
        for start, extent, size in zip(starts, shape, sizes):
            known = max(int(from_bits(start.attr, start.dtype)), 0) if start.op == "splat" else None
            if extent == size or known == 0:
                offsets.append(0)
            elif known is not None and is_static((extent, size)):
                offsets.append(min(known, extent - size))
            else:
                offset, room = self._not_negative(start), self._difference(extent, size)
                offsets.append(self.block.pure(f"arith.minui {offset}, {room} : index", "index"))
        return offsets

    def _not_negative(self, start: Node) -> Value:
        is_signed = kind(start.dtype) == "i"
        if is_signed and start.dtype.itemsize == 8 and not start.dtype.names:
            value = self.get(start, "index")
        else:
            value = self.scalar(start)
            value = self.block.pure(f"arith.index_cast{'' if is_signed else 'ui'} {typed([value])} to index", "index")
        return (
            self.block.pure(f"arith.maxsi {value}, {self.index_constant(0)} : index", "index") if is_signed else value
        )

    def _slice(
        self, node: Node, starts: Sequence[Offset], steps: Sequence[int], sizes: Shape, contiguous: bool
    ) -> Value:
        (x, *_), attributes = node.args, dictionary(attributes_of(node))
        source = self.tensor(x)
        if not x.shape:
            return source
        if not (contiguous and self.style.form == "flow"):
            ranges = f"[{listed(starts)}] [{self._sizes(sizes)}] [{listed(steps)}]"
            text = f"tensor.extract_slice {source}{ranges}{attributes} : {source.type} to {self.type_of(node)}"
            return self.block.pure(text, self.type_of(node))
        offsets = listed(start if isinstance(start, Value) else self.index_constant(start) for start in starts)
        type_ = shaped(sizes, scalar_type(node.dtype))
        before, after = (f"{{{self._dynamic_extents(shape)}}}" * (not is_static(shape)) for shape in (x.shape, sizes))
        text = f"flow.tensor.slice {source}[{offsets} for {listed(map(self.extent, sizes))}]"
        text += f" : {source.type}{before} -> {type_}{after}{f' attributes{attributes}' * bool(attributes)}"
        return self._reshaped(self.block.pure(text, type_), sizes, Node(node.op, (), None, node.type))

    def write_update(self, node: Node) -> Value:
        if 0 in node.args[1].shape or (found := expansions.as_window(node.args[1], node.attr)) is None:
            return super().write_update(node)
        value, window = found
        self.write_nodes([value])
        return self._insert(node, value, window.starts, window.steps)

    def write_dynamic_update(self, node: Node) -> Value:
        value = node.args[1]
        if 0 in value.shape:
            return self.value(node.args[0])
        return self._insert(node, value, self._offsets(node.args[2:], node.shape, value.shape), [1] * node.rank)

    def _insert(self, node: Node, value: Node, starts: Sequence[Offset], steps: Sequence[int]) -> Value:
        if not node.shape:
            return self.value(value)
        source, base = self.tensor(value), self.tensor(node.args[0])
        ranges = f"[{listed(starts)}] [{self._sizes(value.shape)}] [{listed(steps)}]{dictionary(attributes_of(node))}"
        text = f"tensor.insert_slice {source} into {base}{ranges} : {source.type} into {base.type}"
        return self.block.pure(text, base.type)

    def write_concat(self, node: Node) -> Value:
        parts, type_ = [self.tensor(part) for part in node.args if 0 not in part.shape], self.type_of(node)
        text = f"tensor.concat dim({node.attr}) {listed(parts)}{dictionary(attributes_of(node))}"
        return self.block.pure(f"{text} : {function_type(parts, [type_])}", type_)

    def write_pad(self, node: Node) -> Value:
        x, fill = node.args
        if 0 in x.shape or not x.shape or any(min(low, high) < 0 or gap for low, high, gap in node.attr):
            simpler = expanded(node)
            return super().write_pad(node) if simpler is None else self.expand(node, simpler)
        source, type_, region = self.tensor(x), self.type_of(node), self.block.nested("t")
        indices = [region.argument("index") for _ in x.shape]
        region.finish("tensor.yield", [self.scalar(fill)])
        low, high = (listed(widths[side] for widths in node.attr) for side in (0, 1))
        text = f"tensor.pad {source} low[{low}] high[{high}] {region.braced(indices)}{dictionary(attributes_of(node))}"
        return self.block.pure(f"{text} : {source.type} to {type_}", type_)
