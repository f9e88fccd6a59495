"""Matrix products and sums of products: their order, distributivity, and the views around them."""

from collections.abc import Iterator

from eqsat.egraph.rules import TensorGraph
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import HALVES
from eqsat_rules.algebra.declaring import applied, either_order, identity, ring_identity, same
from eqsat_rules.algebra.networks import RELABELLINGS, Network, flops, is_product, labelled

_WORTHWHILE = 0.9  # of the flops; to distribute adds kernels, so it must save more than a few
_MOST_TERMS = 4


def _is_contraction(node: Node) -> bool:
    """16-bit sums are left alone, as each partial result would be rounded to 16 bits."""
    return is_product(node) and node.dtype not in HALVES


def _networks(node: Node, graph: TensorGraph) -> Iterator[Network]:
    """All the products under a node, and then only those that nothing else needs, if that is fewer."""
    whole = Network.of(node).expanded()
    yield whole
    shared = {x for x in whole.opened if x is not node and flops(x) and len({c for _, c in graph.users(x)}) > 1}
    if shared:
        yield Network.of(node).expanded(lambda x: is_product(x) and x not in shared)


@ring_identity("dot", "reduce", sized=True, depth=0)
def reorder_products(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """(a @ b) @ c = a @ (b @ c), for the order of any nest of products and sums that has the fewest flops"""
    for network in _networks(node, graph) if _is_contraction(node) else ():
        if network.least_flops() < sum(map(flops, network.opened)):
            yield network.contracted()


def _is_sum(tensor: Node) -> bool:
    return tensor.op == "pointwise" and tensor.attr in ("add", "sub")


def _terms(total: Node) -> list[tuple[bool, Node]]:
    """A few terms of a sum, each with whether it is subtracted. The first is not."""
    terms = [(False, total)]
    while len(terms) < _MOST_TERMS and (sums := [k for k, (_, term) in enumerate(terms) if _is_sum(term)]):
        negated, term = terms[sums[0]]
        terms[sums[0] : sums[0] + 1] = [(negated, term.args[0]), (negated != (term.attr == "sub"), term.args[1])]
    return terms


@ring_identity("dot", "reduce", sized=True, depth=0)
def distribute(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """(w + a @ b) @ x = w @ x + a @ (b @ x), where that has fewer flops"""
    if not _is_contraction(node):
        return
    network = Network.of(node).expanded()
    tensors = [factor.tensor for factor in network.factors]
    for position, factor in enumerate(network.factors):
        # Expanding a square, as of a distance, would trade all its accuracy for a few flops.
        if not _is_sum(factor.tensor) or tensors.count(factor.tensor) > 1:
            continue
        terms = _terms(factor.tensor)
        if not any(is_product(term) or not term.rank for _, term in terms):
            continue
        parts = [network.replacing(position, [labelled(term, factor.by_axis())]).expanded() for _, term in terms]
        inside = frozenset().union(*(part.opened for part in parts)) - network.opened
        before = network.least_flops() + sum(map(flops, inside))
        if sum(part.least_flops() + node.type.size for part in parts) < _WORTHWHILE * before:
            total = parts[0].contracted()
            for (negated, _), part in zip(terms[1:], parts[1:]):
                total = build.pointwise("sub" if negated else "add", total, part.contracted())
            yield total


@ring_identity("add", "sub")
def factor_out(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """a @ x + b @ x = (a + b) @ x, and a * x + b * x = (a + b) * x"""
    left, right = node.args
    for first in graph.forms(left, "dot")[:2]:
        for second in graph.forms(right, "dot")[:2]:
            for side in (0, 1) if first.attr == second.attr else ():
                a, b = first.args[1 - side], second.args[1 - side]
                if same(graph, first.args[side], second.args[side]) and a.type == b.type:
                    total = build.pointwise(node.attr, a, b)
                    yield first.with_args((total, first.args[1]) if side else (first.args[0], total))
    for factors in applied(graph, left, "mul")[:1]:
        for others in applied(graph, right, "mul")[:1]:
            pairs = [(a, x, b) for a, x in either_order(factors) for b, y in either_order(others) if same(graph, x, y)]
            for a, x, b in pairs[:1]:
                yield build.pointwise("mul", build.pointwise(node.attr, a, b), x)


@identity("dot", sized=True, depth=0, terminates=True)
def dot_of_views(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """a.T @ b sums over the first axis of a, and broadcast(a) @ b = broadcast(a @ b)"""
    if not any(x.op in ("transpose", "broadcast") for x in node.args):
        return
    network = Network.of(node).expanded(lambda x: x is node or x.op in RELABELLINGS)
    summed = {label for label, extent in enumerate(network.extents) if extent > 1} - set(network.result.labels)
    # To sum one operand before multiplying would be to distribute, and a bare product keeps a -0.0 that a sum loses.
    if summed and all(summed <= set(factor.labels) for factor in network.factors):
        yield network.contracted()


@identity("transpose", terminates=True)
def transpose_of_dot(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """(a @ b).T = b.T @ a.T"""
    for product in graph.forms(node.args[0], "dot"):
        (a, b), axes = product.args, product.attr
        batch, middle = len(axes.left_batch), a.rank - len(axes.left_summed)
        if batch < middle < node.rank and node.attr == (
            *range(batch),
            *range(middle, node.rank),
            *range(batch, middle),
        ):
            yield build.dot(b, a, build.DotAxes(axes.right_batch, axes.left_batch, axes.right_summed, axes.left_summed))


RULES = (*reorder_products, *distribute, *factor_out, dot_of_views, transpose_of_dot)
