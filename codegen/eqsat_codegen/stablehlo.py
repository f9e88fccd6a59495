"""The StableHLO back end."""

from collections.abc import Sequence

from eqsat.errors import UnsupportedError
from eqsat.ir import build
from eqsat.ir.access import view_map
from eqsat.ir.mlir_notes import ANY_ORDER, element_type
from eqsat.ir.nodes import Node, Program, topological
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, accumulator_dtype
from eqsat.ir.types import I32, I64, Extent, Shape, TensorType, is_static, kind
from eqsat.ir.unfuse import unfuse, unfuse_program
from eqsat_codegen.mlir import tensor_expansions as expansions
from eqsat_codegen.mlir.block import Value, function_type
from eqsat_codegen.mlir.extents import extent_node, flattened
from eqsat_codegen.mlir.module import ModuleContents, module_text
from eqsat_codegen.mlir.scalar_expansions import apply, bit_counts, expand_scalar_op
from eqsat_codegen.mlir.spelling import dictionary, i64_array, listed, shaped, tensor_type
from eqsat_codegen.mlir.split import split_generic
from eqsat_codegen.mlir.stablehlo_names import COMPARISONS, has_element_type, pointwise_name
from eqsat_codegen.mlir.views import view_as_tensor_ops
from eqsat_codegen.mlir.writer import Writer, attributes_of, spelled

_MAY_BE_SCALAR = {"select": (0,), "clamp": (0, 2)}


def emit(program: Program | ModuleContents) -> str:
    return module_text(program, StablehloWriter, "stablehlo")


def _require_element_types(*nodes: Node) -> None:
    for node in nodes:
        if not has_element_type(node.dtype):
            raise UnsupportedError(f"{node.origin or 'program'}: StableHLO has no type {element_type(node.dtype)}")


class StablehloWriter(Writer):
    signless = False

    def plan(self, program: Program, outputs: Sequence[tuple[Node, str]]) -> None:
        pass

    def signed(self, *nodes: Node) -> list[Value]:
        """The operands of a StableHLO op, whose types tell unsigned integers apart."""
        _require_element_types(*nodes)
        self.write_nodes(nodes)
        return [self.get(node, tensor_type(node.type)) for node in nodes]

    def _op(self, node: Node, text: str, operands: Sequence[Value]) -> Value:
        _require_element_types(node)
        type_ = tensor_type(node.type)
        return self.block.pure(f"{text}{dictionary(attributes_of(node))} : {function_type(operands, [type_])}", type_)

    def _plain(self, node: Node, name: str, operands: Sequence[Value], detail: str = "") -> Value:
        return self._op(node, f"stablehlo.{name} {listed(operands)}{detail}", operands)

    def cast_shape(self, value: Value, type_: str) -> Value:
        dtype, element, *_ = spelled(type_)
        if element.startswith(("index", "si")) or not has_element_type(dtype) or self.signless:
            return super().cast_shape(value, type_)
        return self.block.undoing(f"stablehlo.convert {value} : ({value.type}) -> {type_}", type_, value)

    def extent(self, extent: Extent) -> Value:
        source, axis = self.extent_source(extent)
        if axis is not None and not has_element_type(spelled(source.type).dtype):
            source = self.block.pure(f"tensor.dim {source}, {self.index_constant(axis)} : {source.type}", "index")
        elif axis is not None:
            source = self.convert(source, shaped(spelled(source.type).shape, element_type(spelled(source.type).dtype)))
            text = f"stablehlo.get_dimension_size {source}, dim = {axis} : ({source.type}) -> tensor<i32>"
            size = self.block.pure(text, "tensor<i32>")
            source = self.block.pure(f"stablehlo.convert {size} : (tensor<i32>) -> tensor<i64>", "tensor<i64>")
        return source

    def _vector(self, entries: Sequence[Node]) -> Value:
        parts = [expansions.filled(x, (1,)) if x.op == "splat" else build.reshape(x, (1,)) for x in entries]
        return self.signed(build.concat(parts, 0) if len(parts) > 1 else parts[0])[0]

    def _shape(self, shape: Shape) -> Value:
        return self._vector([extent_node(extent) for extent in shape])

    def write_splat(self, node: Node) -> Value:
        return self.expand(node, build.broadcast(Node("splat", (), node.attr, TensorType(node.dtype, ())), node.shape))

    def write_iota(self, node: Node) -> Value:
        if not is_static(node.shape):
            return self._plain(node, "dynamic_iota", [self._shape(node.shape)], f", dim = {node.attr}")
        type_ = tensor_type(node.type)
        return self.block.pure(f"stablehlo.iota dim = {node.attr}{dictionary(attributes_of(node))} : {type_}", type_)

    def write_pointwise(self, node: Node) -> Value:
        op, name = node.attr, pointwise_name(node, self.from_mlir)
        if name is None:
            return self.expand(node, expansions.filled(expand_scalar_op(node), node.shape))
        _require_element_types(node)
        args = node.args[:1] if op == "reduce_precision" else node.args
        kept = _MAY_BE_SCALAR.get(op, ())
        operands = self.signed(*(x if k in kept else expansions.filled(x, node.shape) for k, x in enumerate(args)))
        text = f"{name} {f'{op.upper()}, ' * (op in COMPARISONS)}{listed(operands)}"
        if op == "reduce_precision":
            text += ", format = e{}m{}".format(*bit_counts(node))
        type_ = tensor_type(node.type)
        if op in COMPARISONS or op in ("select", "bitcast") or any(x.type != type_ for x in operands):
            return self._op(node, text, operands)
        types = f"{type_} -> {type_}" if name.startswith("chlo") else type_
        return self.block.pure(f"{text}{dictionary(attributes_of(node))} : {types}", type_)

    def write_generic(self, node: Node) -> Value:
        whole, new = split_generic(node, narrow=True), {arg: arg for arg in node.args}
        for piece in topological([whole], new.__contains__):
            new[piece] = unfuse(piece.with_args(new[arg] for arg in piece.args))
        return self.expand(node, new[whole])

    def write_generic_update(self, node: Node) -> Value:
        where, body = node.attr
        value = build.generic(where.domain, body, node.args)
        return self.expand(node, build.update(node.args[-1], value, where))

    def write_transpose(self, node: Node) -> Value:
        return self._plain(node, "transpose", self.signed(*node.args), f", dims = [{listed(node.attr)}]")

    def write_broadcast(self, node: Node) -> Value:
        operands, dims = self.signed(*node.args), f", dims = [{listed(node.attr)}]"
        if is_static(node.shape):
            return self._plain(node, "broadcast_in_dim", operands, dims)
        return self._plain(node, "dynamic_broadcast_in_dim", [*operands, self._shape(node.shape)], dims)

    def write_reshape(self, node: Node) -> Value:
        if is_static(node.shape):
            return self._plain(node, "reshape", self.signed(*node.args))
        return self._plain(node, "dynamic_reshape", [*self.signed(*node.args), self._shape(node.shape)])

    def write_reverse(self, node: Node) -> Value:
        (x,) = self.signed(*node.args)
        text = f"stablehlo.reverse {x}, dims = [{listed(node.attr)}]{dictionary(attributes_of(node))} : {x.type}"
        return self.block.pure(text, x.type)

    def write_slice(self, node: Node) -> Value:
        starts, steps, sizes, dropped, _ = node.attr
        if dropped:
            return self.expand(node, build.reshape(build.strided_slice(node.args[0], starts, steps, sizes), node.shape))
        if min(steps, default=1) < 1:
            return self.expand(node, expansions.slice_forwards(node))
        if not is_static(sizes):
            return self._slice_at(node, [extent_node(start) for start in starts], steps)
        (x,) = self.signed(*node.args)
        ranges = (f"{a}:{a + (n - 1) * step + 1}" + f":{step}" * (step > 1) for a, step, n in zip(starts, steps, sizes))
        return self._op(node, f"stablehlo.slice {x} [{listed(ranges)}]", [x])

    def _slice_at(self, node: Node, starts: Sequence[Node], steps: Sequence[int]) -> Value:
        limits = []
        for start, step, size in zip(starts, steps, node.shape):
            span = extent_node(size)
            if step > 1:
                span = apply("max", apply("sub", apply("mul", span, step), step - 1), 0)
            limits.append(apply("add", start, span))
        vectors = [self._vector(starts), self._vector(limits), self._shape(tuple(steps))]
        return self._plain(node, "real_dynamic_slice", [*self.signed(node.args[0]), *vectors])

    def write_view(self, node: Node) -> Value:
        where = view_map(node)
        assert where is not None
        return self.expand(node, view_as_tensor_ops(node.args[0], where))

    def write_take(self, node: Node) -> Value:
        return self.expand(node, Node("gather", (flattened(node.args[0]), node.args[1]), (0,), node.type))

    def write_gather(self, node: Node) -> Value:
        """Not an op of the IR. It looks up the axes in its attribute, and keeps the others whole, as its last."""
        x, looked_up = node.args[0], listed(node.attr)
        batch_rank = node.rank - x.rank + len(node.attr)
        numbers = f"offset_dims = [{listed(range(batch_rank, node.rank))}], collapsed_slice_dims = [{looked_up}]"
        numbers += f", start_index_map = [{looked_up}], index_vector_dim = {batch_rank}"
        sizes = i64_array(1 if axis in node.attr else extent for axis, extent in enumerate(x.shape))
        operands = self.signed(*node.args)
        properties = f"dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = {sizes}"
        return self._op(node, f'"stablehlo.gather"({listed(operands)}) <{{{properties}}}>', operands)

    def write_update(self, node: Node) -> Value:
        base, value = node.args
        if 0 in value.shape:
            return self.value(base)
        if (found := expansions.as_window(value, node.attr)) is not None:
            value, window = found
            if all(step == 1 for step in window.steps):
                return self.expand(node, build.dynamic_update(base, value, [*map(extent_node, window.starts)]))
            if is_static(base.shape + value.shape):
                return self.expand(node, expansions.window_by_mask(base, value, window))
        return self.expand(node, expansions.update_as_scatter(node))

    def write_concat(self, node: Node) -> Value:
        return self._plain(node, "concatenate", self.signed(*node.args), f", dim = {node.attr}")

    def write_batch_concat(self, node: Node) -> Value:
        return self.expand(node, expansions.batch_as_tensor_ops(node))

    def write_batch_extract(self, node: Node) -> Value:
        return self.expand(node, expansions.batch_as_tensor_ops(node))

    def write_pad(self, node: Node) -> Value:
        low, high, interior = (listed(widths[k] for widths in node.attr) for k in range(3))
        return self._plain(
            node, "pad", self.signed(*node.args), f", low = [{low}], high = [{high}], interior = [{interior}]"
        )

    def write_dynamic_slice(self, node: Node) -> Value:
        x, starts = node.args[0], node.args[1:]
        if not is_static(node.shape):
            return self._slice_at(node, expansions.clamped_starts(starts, x.shape, node.shape), [1] * x.rank)
        operands = self.signed(x, *expansions.of_one_dtype(starts))
        return (
            self._plain(node, "dynamic_slice", operands, f", sizes = [{listed(node.shape)}]") if starts else operands[0]
        )

    def write_dynamic_update(self, node: Node) -> Value:
        operands = self.signed(*node.args[:2], *expansions.of_one_dtype(node.args[2:]))
        return self._plain(node, "dynamic_update_slice", operands)

    def write_scatter(self, node: Node) -> Value:
        base, positions, values = node.args
        if 0 in values.shape:
            return self.value(base)
        if base.rank != 1 or values.rank > positions.rank + 1:
            return self.expand(node, expansions.scatter_into_vector(node))
        has_runs = values.rank > positions.rank
        run = values.shape[-1] if has_runs else 1
        if is_static((run, *base.shape)) and run > base.shape[0]:
            return self.value(base)  # every run is skipped, and StableHLO refuses a window wider than its operand
        numbers = f"update_window_dims = [{positions.rank}]" if has_runs else "inserted_window_dims = [0]"
        numbers += f", scatter_dims_to_operand_dims = [0], index_vector_dim = {positions.rank}"
        old, new = build.param(0, base.dtype, ()), build.param(1, base.dtype, ())
        region = self._scalar_region(*(node.attr.regions or [Program((old, new), (new,))]))
        if has_runs:  # StableHLO would write the part of a run that lies inside
            last = apply("sub", extent_node(base.shape[0]), extent_node(values.shape[-1]))
            inside = apply("and", apply("ge", positions, 0), apply("le", positions, last))
            positions = apply("select", inside, positions, extent_node(base.shape[0]))
        operands = self.signed(base, positions, values)
        properties = f"scatter_dimension_numbers = #stablehlo.scatter<{numbers}>"
        return self._op(node, f'"stablehlo.scatter"({listed(operands)}) <{{{properties}}}> ({region})', operands)

    def _scalar_region(self, program: Program) -> str:
        arguments, results = ([tensor_type(x.type) for x in group] for group in (program.params, program.results))
        return self.region(unfuse_program(program), arguments, (), results, StablehloWriter)

    def write_reduce(self, node: Node) -> Value:
        (x,), (op, axes) = node.args, node.attr
        if (wide := accumulator_dtype(op, x.dtype)) != x.dtype:
            return self.expand(node, build.cast(build.reduce(op, build.cast(x, wide), axes), x.dtype))
        body, initial = expansions.reducer(op, x.dtype)
        if op in ARG_REDUCTIONS:
            both = build.fold([x, build.iota(x.shape, axes[0])], initial, axes, body)
            return self.expand(node, build.results(both)[1])
        if (name := pointwise_name(body.results[0], self.from_mlir)) is None:
            return self.expand(node, *build.results(build.fold([x], initial, axes, body)))
        operands = self.signed(x, *initial)
        text = "stablehlo.reduce({} init: {}) applies {} across dimensions = [{}]"
        return self._op(node, text.format(*operands, name, listed(axes)), operands)

    def write_fold(self, node: Node) -> list[Value]:
        types, (body,), axes = node.attr
        inputs, initial = node.args[: -len(types)], node.args[-len(types) :]
        # StableHLO's reduce may feed the body with its own results, in any order.
        if body.source != ANY_ORDER or [TensorType(x.dtype, ()) for x in inputs] != [x.type for x in initial]:
            return self.expand_all(node, expansions.fold_as_loop(node))
        head = f"<{{dimensions = {i64_array(axes)}}}> ({self._scalar_region(body)})"
        return self._several(node, "reduce", self.signed(*node.args), head, list(map(tensor_type, types)))

    def _several(self, node: Node, name: str, operands: Sequence[Value], detail: str, types: list[str]) -> list[Value]:
        _require_element_types(*build.results(node))
        text = f'"stablehlo.{name}"({listed(operands)}) {detail}{dictionary(attributes_of(node))}'
        return self.block.op(f"{text} : {function_type(operands, types)}", types)

    def write_dot(self, node: Node) -> Value:
        left_batch, right_batch, left_summed, right_summed = map(listed, node.attr)
        batching = f", batching_dims = [{left_batch}] x [{right_batch}]" * bool(left_batch)
        detail = f"{batching}, contracting_dims = [{left_summed}] x [{right_summed}]"
        if self.is_precise and kind(node.dtype) in "fc":
            detail += ", precision = [HIGHEST, HIGHEST]"
        return self._plain(node, "dot_general", self.signed(*node.args), detail)

    def write_scan(self, node: Node) -> Value:
        return self.expand(node, expansions.scan_as_loop(node))

    def write_loop(self, node: Node) -> list[Value]:
        condition, body = node.attr.regions
        types = [tensor_type(type_, self.signless) for type_ in node.attr.results]
        carried = [self.tensor(arg) for arg in node.args[: len(types)]]
        fixed = [self.value(arg) for arg in node.args[len(types) :]]
        regions = [self.region(condition, types, fixed, ["tensor<i1>"]), self.region(body, types, fixed, types)]
        return self._several(node, "while", carried, f"({listed(regions)})", types)

    def write_case(self, node: Node) -> list[Value]:
        selector, branches = node.args[0], node.attr.regions
        if selector.dtype != I32:
            narrow = build.cast(apply("clamp", -1, build.cast(selector, I64), len(branches)), I32)
            return self.expand_all(node, build.results(node.with_args([narrow, *node.args[1:]])))
        types = [tensor_type(type_, self.signless) for type_ in node.attr.results]
        captured = [self.value(arg) for arg in node.args[1:]]
        regions = [self.region(branch, (), captured, types) for branch in branches]
        return self._several(node, "case", self.signed(selector), f"({listed(regions)})", types)
