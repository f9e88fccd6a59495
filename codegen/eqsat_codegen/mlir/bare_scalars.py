"""Which rank-0 values to compute as bare scalars, because that is how all their users take them."""

from collections.abc import Sequence

from eqsat.ir.access import VIEWS
from eqsat.ir.elements import Reduce
from eqsat.ir.mlir_notes import BindExtent, ExtentValue, OpText
from eqsat.ir.nodes import Node, Program


def is_scalar_work(node: Node) -> bool:
    """Whether a node is one value that needs no loop."""
    if node.op == "generic":
        return not node.shape and not any(type(step) is Reduce for step in node.attr)
    return not node.shape and (node.op in VIEWS or node.op in ("pointwise", "take"))


def lone_element(node: Node) -> Node | None:
    """The rank-0 value that a node only wraps in unit axes."""
    wraps = node.op in VIEWS and node.shape and node.type.size == 1 and not node.args[0].shape
    return node.args[0] if wraps else None


def bare_scalars(
    program: Program, bare_params: set[Node], outputs: Sequence[tuple[Node, str]], from_mlir: bool
) -> set[Node]:
    possible = set(bare_params)  # nothing that they come from is a tensor of rank 0
    for node in program.nodes:
        if node.op == "result" and node.args[0].op == "call":
            source = node.args[0].attr.detail.source
            if type(source) is ExtentValue or (type(source) is OpText and _is_bare(source.result_types[node.attr])):
                possible.add(node)
        elif node.op == "splat" or (is_scalar_work(node) and all(x.shape or x in possible for x in node.args)):
            possible.add(node)

    as_tensor = {node for node, type_ in outputs if not _is_bare(type_)}
    as_scalar = {node for node, type_ in outputs if _is_bare(type_)}
    chosen = set()
    for node in reversed(program.nodes):
        if node in as_scalar and node not in as_tensor and (is_scalar_work(node) or lone_element(node)):
            chosen.add(node)
        wanted = _wanted_bare(node, possible, from_mlir)
        for arg, bare in zip(node.args, wanted or [node in chosen] * len(node.args)):
            (as_scalar if bare else as_tensor).add(arg)
    return chosen


def _wanted_bare(node: Node, possible: set[Node], from_mlir: bool) -> list[bool]:
    if node.op == "call":
        source = node.attr.detail.source
        if type(source) is OpText:
            return [_is_bare(type_) for type_ in source.operand_types + source.captured_types]
        return [type(source) is BindExtent] * len(node.args)
    if node.op in ("dynamic_slice", "dynamic_update"):
        return [not arg.shape and arg in possible for arg in node.args]
    if from_mlir and node.op in ("concat", "batch_concat") and node.rank == 1:
        elements = node.args if node.op == "batch_concat" else map(lone_element, node.args)
        if all(element in possible or part.op == "splat" for element, part in zip(elements, node.args)):
            return [True] * len(node.args)
    return []


def _is_bare(type_: str) -> bool:
    return not type_.startswith("tensor<")
