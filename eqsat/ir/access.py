"""The index maps through which views, reductions and contractions read their operands."""

from eqsat.ir import maps
from eqsat.ir.index import Index, variable
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node
from eqsat.ir.types import is_static

VIEWS = frozenset({"transpose", "broadcast", "reshape", "reverse", "slice", "batch_extract", "view"})


def view_map(node: Node) -> IndexMap | None:
    """The map of one of VIEWS, or None where a symbolic extent leaves it without one."""
    source = node.args[0].shape
    match node.op:
        case "transpose":
            return maps.transposing(source, node.attr)
        case "broadcast":
            return maps.broadcasting(source, node.shape, node.attr)
        case "reshape":
            return maps.reshaping(source, node.shape)
        case "reverse":
            if not is_static(tuple(source[axis] for axis in node.attr)):
                return None
            starts = [n - 1 if axis in node.attr else 0 for axis, n in enumerate(source)]
            return maps.slicing(starts, [-1 if axis in node.attr else 1 for axis in range(node.rank)], source)
        case "slice":
            return maps.slicing(*node.attr[:4])
        case "batch_extract":
            return IndexMap(node.shape, (Index(node.attr), *maps.identity(node.shape).indices))
    return node.attr


def reduction_maps(node: Node, where: IndexMap) -> tuple[IndexMap, ...]:
    """What a `reduce` or a `dot` reads of each operand to give the elements at `where`.

    The maps' domain is that of `where` with the reduced axes appended.
    """
    summed = [node.attr[1]] if node.op == "reduce" else [node.attr.left_summed, node.attr.right_summed]
    batches = [()] if node.op == "reduce" else [node.attr.left_batch, node.attr.right_batch]
    extents = tuple(node.args[0].shape[axis] for axis in summed[0])
    inner = [variable(len(where.domain) + k, extent) for k, extent in enumerate(extents)]
    free = iter(where.indices[len(batches[0]) :])
    found = []
    for operand, batch, reduced in zip(node.args, batches, summed):
        placed = dict(zip(batch, where.indices)) | dict(zip(reduced, inner))
        indices = tuple(placed[axis] if axis in placed else next(free) for axis in range(operand.rank))
        found.append(IndexMap(where.domain + extents, indices))
    return tuple(found)


def is_alias(node: Node) -> bool:
    """Whether a node is the memory of its operand under another name."""
    return node.op == "reshape" or (node.op == "slice" and node.attr.contiguous)
