"""General index maps in terms of the views that MLIR has."""

import math
from typing import NamedTuple

from eqsat.ir import build, maps
from eqsat.ir.index import combine, variable
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node
from eqsat.ir.types import Shape, Symbol, TensorType, is_static, row_major
from eqsat.ir.unfuse import index_values, spelled_view


class Alias(NamedTuple):
    """A run of a tensor's own memory, and the axis of the domain that moves along each of its axes."""

    tensor: Node
    axes: tuple[int, ...]


def dense_alias(x: Node, where: IndexMap) -> Alias | None:
    """What a map reads, if it reads all of one unbroken run, in any order of axes."""
    if not is_static(x.shape + where.domain):
        return _dynamic_alias(x, where)
    strides = row_major(x.shape)
    flat = where.flat(strides)
    terms = sorted(flat.terms, key=lambda term: -term[1])
    shape = tuple(atom.extent for atom, _ in terms)
    if flat.depth or tuple(stride for _, stride in terms) != row_major(shape):
        return None
    if (size := math.prod(shape)) < x.type.size:
        for axis, stride in enumerate(strides):
            starts = [flat.offset // step % extent for step, extent in zip(strides, x.shape)]
            if size % stride == flat.offset % stride == 0 and starts[axis] + size // stride <= x.shape[axis]:
                x = _run(x, starts, (1,) * axis + (size // stride,) + x.shape[axis + 1 :])
                break
        else:
            x = _run(build.reshape(x, (x.type.size,)), [flat.offset], (size,))
    return Alias(x if x.shape == shape else build.reshape(x, shape), tuple(atom.axis for atom, _ in terms))


def _dynamic_alias(x: Node, where: IndexMap) -> Alias | None:
    first = next((axis for axis, index in enumerate(where.indices) if index.terms), None)
    if first is None:
        return None
    moving = [where.indices[first].shifted(-where.indices[first].offset), *where.indices[first + 1 :]]
    sizes = tuple(index.var.extent if index.var else None if index.terms else 1 for index in moving)
    axes = tuple(index.var.axis for index in moving if index.var)
    if None in sizes or sizes[1:] != x.shape[first + 1 :] or len(set(axes)) < len(axes):
        return None
    run = _run(x, [index.offset for index in where.indices], (1,) * first + sizes)
    return Alias(build.reshape(run, tuple(size for size in sizes if size != 1)), axes)


def _run(x: Node, starts: list[int], sizes: Shape) -> Node:
    if sizes == x.shape:
        return x
    node = build.strided_slice(x, starts, [1] * x.rank, sizes)
    return Node(node.op, node.args, node.attr._replace(contiguous=True), node.type)


def view_as_tensor_ops(x: Node, where: IndexMap) -> Node:
    """Slices, reshapes, transposes and broadcasts, and a `gather` for only those axes that they cannot express."""
    if (plain := spelled_view(x, where)).op != "view" or plain is x:
        return plain
    refined = _without_digits(where)
    if (alias := dense_alias(x, refined)) is not None:
        value = spelled_view(alias.tensor, maps.broadcasting(alias.tensor.shape, refined.domain, alias.axes))
        return value if value.shape == where.domain else build.reshape(value, where.domain)
    return _gathered(x, where)


def _without_digits(where: IndexMap) -> IndexMap:
    """The same map over a domain whose axes are split where the map reads them by digits."""
    boundaries = {var.axis: divisors for var, divisors in maps.digit_boundaries(where.indices).items()}
    domain, indices = [], []
    for axis, extent in enumerate(where.domain):
        divisors = boundaries.get(axis, [1])[::-1]
        parts = []
        for above, divisor in zip([extent, *divisors], divisors):
            domain.append(above if isinstance(above, Symbol) else above // divisor)
            parts.append((variable(len(domain) - 1, domain[-1]), divisor))
        indices.append(combine(parts))
    return IndexMap(tuple(domain), tuple(indices)).through(where)


def _gathered(x: Node, where: IndexMap) -> Node:
    def is_plain(axis: int) -> bool:
        index, others = where.indices[axis], where.indices[:axis] + where.indices[axis + 1 :]
        alone = not any(index.axes & other.axes for other in others)
        return len(index.terms) == 1 and not index.depth and alone and is_static((index.terms[0][0].extent,))

    plain = [axis for axis in range(x.rank) if is_plain(axis)]
    looked_up = [axis for axis in range(x.rank) if axis not in plain]
    ranges = [
        (index.offset, index.terms[0][1], index.terms[0][0].extent) if axis in plain else (0, 1, x.shape[axis])
        for axis, index in enumerate(where.indices)
    ]
    source = spelled_view(x, maps.slicing(*zip(*ranges)))
    batch = sorted(frozenset().union(*(where.indices[axis].axes for axis in looked_up)))
    domain = (*(where.domain[axis] for axis in batch), 1)
    renamed = dict(zip(batch, maps.identity(domain).indices))
    columns = [index_values(where.indices[axis].substitute(renamed), domain) for axis in looked_up]
    starts = build.concat(columns, len(batch)) if len(columns) > 1 else columns[0]
    shape = (*domain[:-1], *(source.shape[axis] for axis in plain))
    gathered = Node("gather", (source, starts), tuple(looked_up), TensorType(x.dtype, shape))
    axes = batch + [where.indices[axis].terms[0][0].axis for axis in plain]
    return spelled_view(gathered, maps.broadcasting(shape, where.domain, axes))
