"""The linalg back end, in three forms. What linalg and the tensor dialect lack, or no rule lowered, stays StableHLO."""

from collections.abc import Callable, Sequence

from eqsat.errors import unknown_name
from eqsat.ir import build, maps
from eqsat.ir.access import view_map
from eqsat.ir.build import DotAxes
from eqsat.ir.elements import Apply, Body, Load, Position, Reduce
from eqsat.ir.index import variable
from eqsat.ir.lowering import as_generic
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, Program
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, accumulator_dtype
from eqsat.ir.types import I64, Shape, from_bits, is_static, kind
from eqsat.ir.unfuse import spelled_view
from eqsat_codegen.mlir import tensor_expansions as expansions
from eqsat_codegen.mlir.arith import scalar_constant
from eqsat_codegen.mlir.bare_scalars import bare_scalars, is_scalar_work, lone_element
from eqsat_codegen.mlir.block import Block, Value, declared, function_type, typed
from eqsat_codegen.mlir.module import ModuleContents, module_text
from eqsat_codegen.mlir.spelling import dictionary, listed, shaped
from eqsat_codegen.mlir.split import is_whole, split_generic
from eqsat_codegen.mlir.structured import LoopNest
from eqsat_codegen.mlir.tensor_ops import TensorOps
from eqsat_codegen.mlir.views import dense_alias
from eqsat_codegen.mlir.writer import Style, Writer, attributes_of, spelled
from eqsat_codegen.stablehlo import StablehloWriter

FORMS = ("linalg", "linalg-map", "flow")

_MATRIX_PRODUCTS = {
    (2, 2, DotAxes((), (), (1,), (0,))): "linalg.matmul",
    (3, 3, DotAxes((0,), (0,), (2,), (1,))): "linalg.batch_matmul",
}


def emit(program: Program | ModuleContents, form: str = "linalg") -> str:
    if form not in FORMS:
        raise unknown_name("form", form, FORMS)
    return module_text(program, LinalgWriter, form)


class LinalgWriter(TensorOps):
    def plan(self, program: Program, outputs: Sequence[tuple[Node, str]]) -> None:
        self._bare = bare_scalars(program, set(filter(self.is_bare, program.params)), outputs, self.from_mlir)
        self._in_range: set[Node] = set()
        self._of_index = {node for node, type_ in outputs if type_.endswith("index>") and node.dtype == I64}

    def region_writer(self, op_name: str) -> Callable[[Block, Style, Writer], Writer]:
        """The scalar region of an op such as `stablehlo.sort` means nothing to its compilers in any other dialect."""
        runs_tensors = op_name in ("stablehlo.while", "stablehlo.if", "stablehlo.case")
        return StablehloWriter if op_name.startswith(("stablehlo.", "chlo.")) and not runs_tensors else LinalgWriter

    def is_deferred(self, node: Node) -> bool:
        element = lone_element(node)
        return super().is_deferred(node) or (element is not None and (node in self._bare or self.is_bare(element)))

    def write_node(self, node: Node) -> Value | list[Value]:
        is_enzyme = node.op == "batch_extract" and self.from_mlir
        if is_scalar_work(node) and not is_enzyme and (node in self._bare or self.is_bare_work(node)):
            nest = LoopNest(self, (), self.block)
            body = _body_of(node)
            return nest.scalars.value(*nest.steps(body, [len(body) - 1], node.args))
        return super().write_node(node)

    def _write_loops(self, node: Node, body: Body) -> Value:
        if type(body[-1]) is Reduce:
            return self._write_reduction(node, body)
        nest = LoopNest(self, node.shape)
        elements = nest.steps(body, [len(body) - 1], node.args)
        type_ = shaped(node.shape, "index") if node in self._of_index else self.type_of(node)
        return nest.finish(elements, [self.empty(node.shape, type_)], attributes_of(node))[0]

    def _write_reduction(self, node: Node, body: Body) -> Value:
        reduction = body[-1]
        op, extents, (term,) = reduction.op, reduction.extents, reduction.args
        dtype = body[term].dtype
        if (wide := accumulator_dtype(op, dtype)) != dtype:
            widened = (*body[:-1], Apply(wide, "cast", (term,)), reduction._replace(dtype=wide, args=(len(body) - 1,)))
            return self.expand(node, build.cast(build.generic(node.shape, widened, node.args), dtype))
        combine, initial = expansions.reducer(op, dtype)
        roots = [term]
        if op in ARG_REDUCTIONS:
            body, roots = (*body[:-1], Position(I64, variable(node.rank, extents[0]))), [term, len(body) - 1]
        return self._reduce(node, node.shape + extents, body, roots, initial, combine, node.shape)[-1]

    def _reduce(
        self,
        node: Node,
        domain: Shape,
        body: Body,
        roots: Sequence[int],
        initial: Sequence[Node],
        combine: Program,
        shape: Shape,
    ) -> list[Value]:
        outputs = [self._initial(value, shape) for value in initial]
        if 0 in domain:
            return outputs
        nest = LoopNest(self, domain, reduces=True)
        return nest.finish(nest.steps(body, roots, node.args), outputs, attributes_of(node), combine)

    def _initial(self, value: Node, shape: Shape) -> Value:
        self.write_nodes([value])
        if value.op == "splat":
            return self.fill(scalar_constant(self.block, from_bits(value.attr, value.dtype), value.dtype), shape)
        return self.tensor(value) if value.shape == shape else self.fill(self.scalar(value), shape)

    def write_generic(self, node: Node) -> Value:
        body = node.attr
        if not is_whole(body):
            return self.expand(node, split_generic(node))
        if len(body) == 1 and type(body[0]) is Load:
            return self._write_view(node, node.args[body[0].operand], IndexMap(node.shape, body[0].indices))
        return self._write_loops(node, body)

    def write_pointwise(self, node: Node) -> Value:
        """StableHLO's own ops are the `pointwise` rules' to lower. One from another dialect is not raised into it."""
        if self.expanding or (node.origin and node.origin.dialect not in ("", "stablehlo", "chlo")):
            return self._write_loops(node, _body_of(node))
        return super().write_pointwise(node)

    def write_iota(self, node: Node) -> Value:
        return self._write_loops(node, _body_of(node))

    def write_take(self, node: Node) -> Value:
        return self._write_loops(node, _body_of(node))

    def write_view(self, node: Node) -> Value:
        return self._write_view(node, node.args[0], node.attr)

    def _write_view(self, node: Node, x: Node, where: IndexMap) -> Value:
        """As one op."""
        alias = dense_alias(x, where)
        if alias is not None and alias.axes == tuple(axis for axis, n in enumerate(where.domain) if n != 1):
            run = alias.tensor.args[0] if alias.tensor is not x and alias.tensor.op == "reshape" else alias.tensor
            return self.expand(node, build.reshape(run, node.shape))
        plain = spelled_view(x, where)
        if plain is x or (plain.op in ("slice", "transpose") and plain.args[0] is x):
            return self.expand(node, plain)
        return self._write_loops(
            Node("generic", (x,), None, node.type, node.origin), (Load(x.dtype, 0, where.indices),)
        )

    def write_reverse(self, node: Node) -> Value:
        if view_map(node) is None:
            return self.expand(node, expansions.reverse_as_take(node))
        return self._write_loops(node, _body_of(node))

    def write_slice(self, node: Node) -> Value:
        if any(step < 1 and size != 1 for step, size in zip(node.attr.steps, node.attr.sizes)):
            return self._write_loops(node, _body_of(node))
        return super().write_slice(node)

    def _named(self, node: Node, name: str, inputs: Sequence[Value], output: Value, detail: str) -> Value:
        text = f"linalg.{name} ins({typed(inputs)}) outs({typed([output])}) {detail}{dictionary(attributes_of(node))}"
        return self.block.pure(text, output.type)

    def write_transpose(self, node: Node) -> Value:
        if not node.shape:
            return self.value(node.args[0])
        operand, output = self.tensor(node.args[0]), self.empty(node.shape, self.type_of(node))
        return self._named(node, "transpose", [operand], output, f"permutation = [{listed(node.attr)}]")

    def write_broadcast(self, node: Node) -> Value:
        (x,) = node.args
        if not x.shape and self.is_bare(x):
            return self.fill(self.scalar(x), node.shape, attributes_of(node))
        kept = [axis for axis, extent in zip(node.attr, x.shape) if node.shape[axis] == extent]
        if kept != sorted(kept):
            return self._write_loops(node, _body_of(node))
        if len(kept) < x.rank:  # linalg.broadcast only adds axes, so those that stretch are dropped first
            x = build.reshape(x, tuple(node.shape[axis] for axis in kept))
            self.write_nodes([x])
        if len(kept) == node.rank:
            return self.value(x)
        operand, output = self.tensor(x), self.empty(node.shape, self.type_of(node))
        added = listed(axis for axis in range(node.rank) if axis not in kept)
        return self._named(node, "broadcast", [operand], output, f"dimensions = [{added}]")

    def write_concat(self, node: Node) -> Value:
        elements = [lone_element(part) for part in node.args]
        is_bare = [element is not None and self.is_bare(element) for element in elements]
        is_constant = [part.op == "splat" and part.shape == (1,) for part in node.args]
        if node.rank > 1 or not any(is_bare) or not all(map(max, is_bare, is_constant)):
            return super().write_concat(node)
        scalars = [self.scalar(element or part) for element, part in zip(elements, node.args)]
        return self.from_elements(scalars, node)

    def write_batch_concat(self, node: Node) -> Value:
        if not self.from_mlir:
            return super().write_batch_concat(node)
        bare = node.rank == 1 and any(map(self.is_bare, node.args))
        operands = [self.scalar(part) if bare else self.tensor(part) for part in node.args]
        return self._enzyme(node, f'"enzyme.concat"({listed(operands)})', operands, self.type_of(node))

    def write_batch_extract(self, node: Node) -> Value:
        if not self.from_mlir:
            return super().write_batch_extract(node)
        x, type_ = self.tensor(node.args[0]), self.type_of(node)
        type_ = spelled(type_).element if node in self._bare else type_
        return self._enzyme(node, f'"enzyme.extract"({x}) <{{index = {node.attr} : i64}}>', [x], type_)

    def _enzyme(self, node: Node, text: str, operands: Sequence[Value], type_: str) -> Value:
        return self.block.pure(f"{text}{dictionary(attributes_of(node))} : {function_type(operands, [type_])}", type_)

    def write_reduce(self, node: Node) -> Value:
        (x,), (op, axes) = node.args, node.attr
        if op in ARG_REDUCTIONS or accumulator_dtype(op, x.dtype) != x.dtype or not axes or 0 in x.shape:
            return self._write_loops(node, _body_of(node))
        combine, (initial,) = expansions.reducer(op, x.dtype)
        operand, output = self.tensor(x), self._initial(initial, node.shape)
        nest = LoopNest(self, x.shape)
        new, old = arguments = [Value(name, spelled(output.type).element) for name in ("%in0", "%out0")]
        (total,) = combine.inlined([nest.node_for(old, x.dtype), nest.node_for(new, x.dtype)])
        nest.block.finish("linalg.yield", [nest.scalars.value(total)])
        text = f"linalg.reduce ins({typed([operand])}) outs({typed([output])}) dimensions = [{listed(axes)}]"
        text += f"{dictionary(attributes_of(node))} ({declared(arguments)}) {nest.block.braced()}"
        return self.block.pure(text, output.type)

    def write_dot(self, node: Node) -> Value:
        name = _MATRIX_PRODUCTS.get((node.args[0].rank, node.args[1].rank, node.attr))
        if name is None or kind(node.dtype) == "b" or 0 in node.args[0].shape:
            return self._write_loops(node, _body_of(node))
        operands = [self.tensor(arg) for arg in node.args]
        output = self._initial(build.splat(0, node.dtype), node.shape)
        text = f"{name}{dictionary(attributes_of(node))} ins({typed(operands)}) outs({typed([output])})"
        return self.block.pure(f"{text} -> {output.type}", output.type)

    def write_fold(self, node: Node) -> list[Value]:
        types, (combine,), axes = node.attr
        inputs, initial = node.args[: -len(types)], node.args[-len(types) :]
        order = [*(axis for axis in range(inputs[0].rank) if axis not in axes), *axes]
        where = maps.transposing(inputs[0].shape, order)
        body = tuple(Load(x.dtype, number, where.indices) for number, x in enumerate(inputs))
        return self._reduce(node, where.domain, body, range(len(body)), initial, combine, types[0].shape)

    def write_scatter(self, node: Node) -> Value:
        """IREE writes where it is told, even outside the tensor, and takes few layouts of runs."""
        base, positions, values = node.args
        if node in self._in_range or not is_static(base.shape + values.shape) or 0 in values.shape:
            return super().write_scatter(node)
        if positions.type.size == 1 and not node.attr.regions:
            return self.expand(node, expansions.scatter_of_one_run(node))
        scatter, whole = expansions.scatter_of_elements(node)
        self._in_range.add(scatter)
        return self.expand(node, whole)


def _body_of(node: Node) -> Body:
    return as_generic(node).attr
