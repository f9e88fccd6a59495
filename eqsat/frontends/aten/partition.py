"""Cuts a graph at the nodes that no program can hold, such as those whose sizes depend on data."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.passes.split_module import split_module
from torch.utils._pytree import tree_leaves

from eqsat.frontends.aten.tensors import DTYPES

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
# Their kernels return workspaces of other sizes than tracing predicts.
_UNPREDICTABLE = ("aten.mkldnn_rnn_layer", "aten._embedding_bag")


def _is_plain(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        is_array = value.device.type == "cpu" and value.layout == torch.strided and value.dtype in DTYPES
        if not is_array or value.is_conj() or value.is_neg():
            return False
    elif not isinstance(value, _NUMBERS):
        return value is None
    return not free_unbacked_symbols(value)


def _values(node: fx.Node) -> Iterator[Any]:
    for source in (node, *node.all_input_nodes):
        yield from tree_leaves(source.meta.get("val", source if source.op == "get_attr" else None))


def _fits(node: fx.Node) -> bool:
    target, value = node.target, node.meta.get("val")
    if isinstance(target, torch._ops.OpOverload):
        reads_data = torch.Tag.data_dependent_output in target.tags
        if reads_data or target._schema.is_mutable or str(target).startswith(_UNPREDICTABLE):
            return False
    elif not isinstance(value, _NUMBERS):
        return False
    return all(map(_is_plain, _values(node)))


def partitioned(module: fx.GraphModule) -> tuple[fx.GraphModule | None, list[str], list[fx.Node]]:
    """A module that calls the parts in turn, the names of those to compile, and the nodes of the others.

    The module is None if the whole graph fits in one program.
    """
    parts: dict[fx.Node, int] = {}  # the even ones are compiled
    part = 0
    for node in module.graph.nodes:
        if node.op == "call_function":
            if node.target is operator.getitem and node.args[0] in parts:
                parts[node] = parts[node.args[0]]
            else:
                parts[node] = part = part + (_fits(node) == part % 2)
    left = [node for node, number in parts.items() if number % 2]
    if not left:
        return None, [], []
    outer = split_module(module, module, lambda node: parts.get(node, 0), keep_original_order=True)
    return outer, [f"submod_{number}" for number in sorted(set(parts.values())) if number % 2 == 0], left
