"""The back end that `torch.compile(model, backend="eqsat")` finds."""

import collections
import functools
import inspect
import itertools
import operator
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from eqsat.api import checked_options, optimize
from eqsat.compiled import compile_program
from eqsat.errors import UnsupportedError, unknown_name
from eqsat.frontends.aten.coverage import decompositions
from eqsat.frontends.aten.partition import partitioned
from eqsat.frontends.aten.reader import Reading, read
from eqsat.frontends.aten.tensors import borrowed
from eqsat.frontends.aten.threads import rest_pytorch_threads
from eqsat.optimized import Optimized
from eqsat.options import Options

_LONG_PROGRAM_BYTES = 16 << 20  # a program whose values total less ends too soon to gain by resting PyTorch's threads

_graphs: weakref.WeakValueDictionary[int, "Graph"] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_dtype = operator.attrgetter("dtype")


def graphs() -> list["Graph"]:
    """The graphs that have run and that PyTorch still holds, oldest first."""
    return [graph for graph in _graphs.values() if graph.latest is not None or graph.in_pytorch]


def compile_graph(
    module: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """`options` holds keywords of `eqsat.optimize`. The modes of `torch.compile` are Inductor's, and change nothing."""
    keywords = dict(options or {})
    known = [name for name, given in inspect.signature(optimize).parameters.items() if given.kind is given.KEYWORD_ONLY]
    for name in keywords.keys() - known:
        raise unknown_name("option", name, known)
    strict = keywords.pop("strict", False)
    compiler = functools.partial(_compile_aten, options=checked_options(**keywords), strict=strict)
    backend = aot_autograd(
        fw_compiler=compiler, decompositions=decompositions(), partition_fn=min_cut_rematerialization_partition
    )
    return backend(module, examples)


def _compile_aten(module: fx.GraphModule, examples: Sequence[Any], options: Options, strict: bool) -> Any:
    graph = _graphs[next(_numbers)] = Graph(module, options, strict)

    def run(inputs: list[Any]) -> Any:
        given = inputs.copy()
        inputs.clear()  # AOTAutograd's convention, by which the callee decides when saved tensors are freed
        return graph(*given)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _counted(nodes: Iterable[fx.Node]) -> collections.Counter[str]:
    return collections.Counter(str(node.target) for node in nodes if hasattr(node.target, "namespace"))


class Graph(Optimized):
    """One graph that PyTorch captured, forward or backward. Each new set of sizes compiles when it is first run."""

    def __init__(self, module: fx.GraphModule, options: Options, strict: bool) -> None:
        super().__init__(options)
        self.strict = strict
        outer, names, left = partitioned(module)
        self._left = self.allowed(_counted(left))
        self.parts = [_Part(self, getattr(outer, name)) for name in names] if outer else [_Part(self, module)]
        self.specialisations.capacity *= len(self.parts)
        for name, part in zip(names, self.parts):
            delattr(outer, name)
            setattr(outer, name, part)
        self._run = outer.forward if outer else self.parts[0]

    def __call__(self, *inputs: Any) -> Any:  # type: ignore[override]
        return self._run(*inputs)

    @property
    def in_pytorch(self) -> dict[str, int]:
        """The ops that PyTorch runs, each with the number of times that it appears."""
        return dict(sum((part.in_pytorch for part in self.parts), self._left))

    def allowed(self, in_pytorch: collections.Counter[str]) -> collections.Counter[str]:
        if self.strict and in_pytorch:
            raise UnsupportedError(f"eqsat does not compile {', '.join(in_pytorch)}; without `strict`, PyTorch runs it")
        return in_pytorch

    def __repr__(self) -> str:
        kernels = sum(part.latest.compiled.report.kernels for part in self.parts if part.latest)
        return f"<graph of {kernels} kernels; in PyTorch: {self.in_pytorch or 'nothing'}>"


class _Part:
    """A graph, or a part of one, that is one program once its sizes are known."""

    def __init__(self, graph: Graph, module: fx.GraphModule) -> None:
        self.graph, self.module = graph, module
        self.in_pytorch: collections.Counter[str] = collections.Counter()
        self.latest: _Specialisation | None = None
        self._attributes = tuple(operator.attrgetter(x.target)(module) for x in module.graph.find_nodes(op="get_attr"))
        self._returns_one = isinstance(module.graph.output_node().args[0], fx.Node)

    def __call__(self, *given: Any) -> Any:
        inputs = given + self._attributes
        tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
        numbers = [repr(x) for x in inputs if not isinstance(x, torch.Tensor)] if len(tensors) < len(inputs) else ()
        layouts = *map(torch.Tensor.size, tensors), *map(torch.Tensor.stride, tensors), *map(_dtype, tensors)
        found = self.graph.specialisations.get_or_make((self, layouts, *numbers), lambda: self._specialised(inputs))
        if not isinstance(found, _Specialisation):
            return self.module(*given)
        self.latest, self.graph.latest = found, found.compiled
        outputs = found.run(inputs)
        return outputs[0] if self._returns_one else outputs

    def _specialised(self, inputs: Sequence[Any]) -> Any:
        started = time.perf_counter()
        try:
            reading = read(self.module.graph, inputs)
        except UnsupportedError:
            if self.graph.strict:
                raise
            self.in_pytorch = _counted(self.module.graph.nodes)
            return self.module
        self.in_pytorch = self.graph.allowed(reading.in_pytorch)
        seconds = time.perf_counter() - started
        found = _Specialisation(reading, self.graph.options)
        found.compiled.report.seconds["trace"] = seconds
        return found


class _Specialisation:
    """It holds the addresses of the last call's tensors, and keeps none of them alive."""

    def __init__(self, reading: Reading, options: Options) -> None:
        self.compiled = compile_program(reading.program, options)
        self._places, self._outputs = reading.arguments, reading.outputs
        self._is_long = sum(node.type.nbytes for node in reading.program.nodes) > _LONG_PROGRAM_BYTES
        self._last: tuple[list[Any], list[Any]] = ([None] * len(self._places),) * 2

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        tensors = list(map(inputs.__getitem__, self._places))
        addresses = list(map(torch.Tensor.data_ptr, tensors))
        known, arrays = self._last
        if addresses != known:
            arrays = [
                array if new == old else borrowed(x) for x, new, old, array in zip(tensors, addresses, known, arrays)
            ]
            self._last = addresses, arrays
        if self._is_long:
            rest_pytorch_threads()
        results = list(self.compiled.run(*arrays))
        return [output(inputs, results) for output in self._outputs]
