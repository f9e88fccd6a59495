"""An ATen graph, at the sizes of one call, as a program."""

import collections
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode

from eqsat.errors import ProgramError, UnsupportedError
from eqsat.frontends.aten.calls import Operand, TorchCall
from eqsat.frontends.aten.coverage import is_random, lowering_of
from eqsat.frontends.aten.lowering import Op, stretched
from eqsat.frontends.aten.outputs import Computed, Literal, Output, Passed, Placed
from eqsat.frontends.aten.tensors import inverse, is_dense, may_overlap, memory_order, type_of
from eqsat.frontends.aten.views import strided
from eqsat.frontends.numpy.checks import Check, merged
from eqsat.frontends.terms import reshaped, transposed
from eqsat.ir import build
from eqsat.ir.nodes import Callee, Node, Origin, Program, topological
from eqsat.ir.types import TensorType

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_ABOUT_LAYOUT = (torch.ops.aten._assert_tensor_metadata.default,)  # tracing has checked these


class Reading(NamedTuple):
    program: Program
    arguments: list[int]  # for each parameter, its place among the graph's inputs
    outputs: list[Output]
    in_pytorch: collections.Counter[str]


def read(graph: fx.Graph, inputs: Sequence[Any]) -> Reading:
    """`inputs` are the values of the graph's placeholders, and then those of its attributes."""
    sources = [*graph.find_nodes(op="placeholder"), *graph.find_nodes(op="get_attr")]
    reader = _Reader(sources, _examples(graph, dict(zip(sources, inputs, strict=True))))
    for node in graph.nodes:
        if node.op == "call_function":
            reader.read(node)
    returned = graph.output_node().args[0]
    return reader.finish([returned] if isinstance(returned, fx.Node) else returned or ())


def _is_alike(traced: Any, given: Any) -> bool:
    if not isinstance(traced, torch.Tensor):
        return type(traced) is type(given) and traced == given
    is_static = all(type(n) is int for n in (*traced.shape, *traced.stride(), traced.storage_offset()))
    return is_static and (traced.dtype, traced.shape, traced.stride()) == (given.dtype, given.shape, given.stride())


def _examples(graph: fx.Graph, inputs: dict[fx.Node, Any]) -> dict[fx.Node, Any]:
    """For each node a number, or tensors with no data. Those of the trace serve unless its sizes are symbolic."""
    nodes = [node for node in graph.nodes if node.op != "output"]
    traced = {node: node.meta.get("val") for node in nodes}
    if all(_is_alike(traced[node], value) for node, value in inputs.items()):
        return traced
    examples: dict[fx.Node, Any] = {}
    with FakeTensorMode(), torch.no_grad():
        for node in nodes:
            if node not in inputs:
                args, kwargs = fx.map_arg((node.args, node.kwargs), examples.__getitem__)
                examples[node] = node.target(*args, **kwargs)
            elif isinstance(x := inputs[node], torch.Tensor):
                memory = torch.empty(x.untyped_storage().nbytes() // x.itemsize, dtype=x.dtype, device="cpu")
                examples[node] = memory.as_strided(x.shape, x.stride(), x.storage_offset())
            else:
                examples[node] = x
    return examples


def _origin(node: fx.Node) -> Origin | None:
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return Origin(frames[-1][0], int(frames[-1][1])) if frames else None


def _conformed(x: Node | None, wanted: TensorType | None) -> Node | None:
    if wanted is None or not wanted.size:
        return wanted and build.splat(0, *wanted)
    assert x is not None
    x = build.cast(x, wanted.dtype)
    return reshaped(x, wanted.shape) if x.type.size == wanted.size else stretched(x, wanted.shape)


def _byte_offset(tensor: Any) -> int:
    return tensor.storage_offset() * tensor.itemsize


class _Reader:
    def __init__(self, sources: Sequence[fx.Node], examples: dict[fx.Node, Any]) -> None:
        self.examples = examples
        self.places = {node: k for k, node in enumerate(sources)}
        self.values: dict[fx.Node, Any] = {}
        self.bases: dict[fx.Node, fx.Node] = {}  # for each view, the tensor that owns its memory
        self.params: dict[int, Node] = {}
        self.known: set[Node] = set()
        self.checks: list[Check] = []
        self.effects: list[Node] = []
        self.in_pytorch: collections.Counter[str] = collections.Counter()

    def value(self, node: fx.Node) -> Any:
        if node not in self.values:
            self.values[node] = example = self.examples[node]
            if isinstance(example, torch.Tensor):
                strides = None if example.is_contiguous() else example.stride()
                param = build.param(len(self.params), *type_of(example), strides)
                self.values[node] = self.params[self.places[node]] = param
                self.known.add(param)
        return self.values[node]

    def read(self, node: fx.Node) -> None:
        example, target = self.examples[node], node.target
        if isinstance(example, int | float) or target in _ABOUT_LAYOUT:
            return
        if getattr(target, "is_view", False) or (target is operator.getitem and node.args[0] in self.bases):
            self.bases[node] = self.bases.get(node.args[0], node.args[0])
        if target is operator.getitem:
            self.values[node] = self.value(node.args[0])[node.args[1]]
            return
        several = isinstance(example, tuple | list)
        types = [type_of(x) if isinstance(x, torch.Tensor) else None for x in (example if several else [example])]
        results = self.lowered(node, types) or self.called(node, types)
        self.values[node] = results if several else results[0]
        origin = _origin(node)
        for made in topological(filter(None, results), self.known.__contains__):
            made.origin = origin
            self.known.add(made)

    def lowered(self, node: fx.Node, types: list[TensorType | None]) -> list[Node | None] | None:
        lower = lowering_of(node.target)
        if (lower or node in self.bases) and any(types) and not any(type_ and type_.size for type_ in types):
            return [_conformed(None, type_) for type_ in types]
        if node.target is torch.ops.aten.as_strided.default:
            return [self.restrided(node)]
        operands = [x for x in map(self.value, node.all_input_nodes) if isinstance(x, Node)]
        if not lower or (node.target is not torch.ops.aten.cat.default and not all(x.type.size for x in operands)):
            return None
        args, kwargs = fx.map_arg((node.args, node.kwargs), self.value)
        op = Op(types, fx.map_arg(node.args, self.examples.__getitem__), [])
        try:
            given = lower(op, *args, **kwargs)
        except (UnsupportedError, ProgramError):  # the IR refuses a scalar op on a dtype that it is not defined for
            return None
        self.checks += op.checks
        return list(map(_conformed, [given] if isinstance(given, Node) else given, types))

    def restrided(self, node: fx.Node) -> Node:
        view, base = self.examples[node], self.examples[self.bases[node]]
        if not is_dense(base) or base.dtype != view.dtype:
            raise UnsupportedError("as_strided of a tensor that does not fill its memory")
        offset = view.storage_offset() - base.storage_offset()
        return strided(self.in_memory_order(self.bases[node]), tuple(view.shape), view.stride(), offset)

    def in_memory_order(self, node: fx.Node) -> Node:
        return transposed(self.value(node), memory_order(self.examples[node]))

    def called(self, node: fx.Node, types: list[TensorType | None]) -> list[Node | None]:
        operands: list[Node] = []

        def operand(source: fx.Node) -> Any:
            if not isinstance(value := self.value(source), Node):
                return value
            operands.append(self.in_memory_order(source))
            return Operand(len(operands) - 1, tuple(inverse(memory_order(self.examples[source]))))

        args, kwargs = fx.map_arg((node.args, node.kwargs), operand)
        picked = {user.args[1] for user in node.users if user.target is operator.getitem}
        wanted = {k: type_ for k, type_ in enumerate(types) if type_ and (k in picked or not picked)}
        name = f"{node.target}{args}{kwargs or ''} -> {list(wanted)}"
        # Effects run in order, whether or not they are read, and the number keeps two draws from being one.
        has_effect = is_random(node.target) or not any(types)
        name += f" #{len(self.effects)}" * has_effect
        callee = Callee(name, TorchCall(node.target, args, kwargs, tuple(wanted)))
        call = build.call(callee, operands, list(wanted.values()))
        self.effects += [call] * has_effect
        self.in_pytorch[str(node.target)] += 1
        results = dict(zip(wanted, build.results(call)))
        return [results.get(k) for k in range(len(types))]

    def finish(self, returned: Sequence[Any]) -> Reading:
        """Outputs share memory with inputs and with each other as they do in eager mode."""
        tensors = {x: None for x in returned if isinstance(x, fx.Node) and isinstance(self.examples[x], torch.Tensor)}
        sharers = collections.Counter(self.bases.get(node, node) for node in tensors)
        computed: dict[fx.Node, Computed] = {}
        results: list[Node] = []

        def whole(node: fx.Node) -> Passed | Computed:
            if node in self.places:
                return Passed(self.places[node])
            if node not in computed:
                x = self.examples[node]
                order = tuple(inverse(memory_order(x)))
                computed[node] = Computed(len(results), order, None if is_dense(x) else x.stride())
                results.append(self.in_memory_order(node))
            return computed[node]

        def output(node: Any) -> Output:
            if not isinstance(node, fx.Node) or node not in tensors:
                return Literal(self.examples[node] if isinstance(node, fx.Node) else node)
            base, x = self.bases.get(node, node), self.examples[node]
            # A view of which nothing else is returned is computed alone, so the rest of its base may never be.
            if base is node or (base not in self.places and sharers[base] == 1 and not may_overlap(x)):
                return whole(node)
            offset = _byte_offset(x) - _byte_offset(self.examples[base])
            return Placed(whole(base), x.dtype, offset, tuple(x.shape), x.stride())

        outputs = list(map(output, returned))
        effects = (*self.effects, *([merged(self.checks)] if self.checks else []))
        program = Program(tuple(self.params.values()), tuple(results), effects=effects)
        return Reading(program, list(self.params), outputs, self.in_pytorch)
