"""Generics as ordinary tensor ops, for the interpreter and for the back ends that have no loops."""

from eqsat.ir import build, maps
from eqsat.ir.elements import Apply, Body, Cat, Load, Lookup, Position, Reduce, Scalar
from eqsat.ir.index import Index, Var
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, Program, topological
from eqsat.ir.types import I64, Shape, TensorType


def unfuse_program(program: Program) -> Program:
    return program.transformed(unfuse)


def unfuse(node: Node) -> Node:
    """The same value over the same operands, with no generic."""
    if node.op == "generic":
        value = _expand(node.attr, node.shape, node.args)
    elif node.op == "generic_update":
        where, body = node.attr
        value = build.update(node.args[-1], _expand(body, where.domain, node.args), where)
    else:
        return node
    for new in topological([value], node.args.__contains__):
        new.origin = node.origin
    return value


def step_domains(body: Body, domain: Shape) -> list[dict[Shape, tuple[Shape, ...]]]:
    """For each step, the domains that it is evaluated over, each with the domains of the step's arguments."""
    found: list[dict[Shape, tuple[Shape, ...]]] = [{} for _ in body]
    found[-1][domain] = ()
    for step, domains in zip(reversed(body), reversed(found)):
        for own in domains:
            if type(step) is Reduce:
                domains[own] = (own + step.extents,)
            elif type(step) is Cat:
                sizes = (step.split, own[step.axis] - step.split)
                domains[own] = tuple(own[: step.axis] + (size,) + own[step.axis + 1 :] for size in sizes)
            else:
                domains[own] = (own,) * len(step.args)
            for arg, needed in zip(step.args, domains[own]):
                found[arg][needed] = ()
    return found


def _expand(body: Body, shape: Shape, operands: tuple[Node, ...]) -> Node:
    values: dict[tuple[int, Shape], Node] = {}
    for number, (step, domains) in enumerate(zip(body, step_domains(body, shape))):
        for domain, needed in domains.items():
            args = [values[key] for key in zip(step.args, needed)]
            if type(step) is Load:
                value = spelled_view(operands[step.operand], IndexMap(domain, step.indices))
            elif type(step) is Scalar:
                value = Node("splat", (), step.bits, TensorType(step.dtype, domain))
            elif type(step) is Position:
                value = index_values(step.at, domain)
            elif type(step) is Apply:
                value = build.pointwise(step.op, *args, dtype=step.dtype)
            elif type(step) is Lookup:
                value = build.take(operands[step.operand], args[0])
            elif type(step) is Cat:
                value = build.concat(args, step.axis)
            elif (contraction := _contraction(body, step, needed[0], operands, values)) is not None:
                value = contraction
            else:
                value = build.reduce(step.op, args[0], range(len(domain), args[0].rank))
            values[number, domain] = value
    return values[len(body) - 1, shape]


def _contraction(
    body: Body, step: Reduce, domain: Shape, operands: tuple[Node, ...], values: dict[tuple[int, Shape], Node]
) -> Node | None:
    """A sum of products as a `dot`, so that the products never stand in memory."""
    product = body[step.args[0]]
    if step.op != "add" or type(product) is not Apply or product.op != "mul" or not step.extents:
        return None
    summed = list(range(step.first_axis, len(domain)))
    sides, used = [], []
    for arg in product.args:
        side, axes = values[arg, domain], list(range(len(domain)))
        if type(load := body[arg]) is Load:
            axes = sorted(frozenset(summed).union(*(index.axes for index in load.indices)))
            narrow = maps.identity(tuple(domain[axis] for axis in axes))
            renamed = dict(zip(axes, narrow.indices))
            where = IndexMap(narrow.domain, tuple(index.substitute(renamed) for index in load.indices))
            side = spelled_view(operands[load.operand], where)
        sides.append(side)
        used.append(axes)
    batch = [axis for axis in used[0] if axis in used[1] and axis not in summed]
    numbers = [tuple(axes.index(axis) for axis in group) for group in (batch, summed) for axes in used]
    order = batch + [axis for axes in used for axis in axes if axis not in batch + summed]
    result = build.dot(sides[0], sides[1], build.DotAxes(*numbers))
    return spelled_view(result, maps.broadcasting(result.shape, domain[: step.first_axis], order))


def index_values(index: Index, domain: Shape) -> Node:
    """An index at every point of a domain, as int64."""

    def with_constant(op: str, x: Node, number: int) -> Node:
        return build.pointwise(op, x, build.splat(number, I64))

    total = None
    for atom, coefficient in index.terms:
        if type(atom) is Var:
            term = build.iota(domain, atom.axis)
        else:
            quotient = with_constant("floor_div", index_values(atom.of, domain), atom.divisor)
            term = with_constant("mod", quotient, atom.extent)
        term = term if coefficient == 1 else with_constant("mul", term, coefficient)
        total = term if total is None else build.pointwise("add", total, term)
    if total is None:
        return build.splat(index.offset, I64, domain)
    return with_constant("add", total, index.offset) if index.offset else total


def spelled_view(x: Node, where: IndexMap) -> Node:
    """A view as a slice, a transpose and a broadcast, or a reshape, where those can say it."""
    if 0 in where.domain:
        if x.op == "splat":  # its value may be a setting of the op that reads it, such as a number of bits
            return Node("splat", (), x.attr, TensorType(x.dtype, where.domain))
        return build.splat(0, x.dtype, where.domain)
    if where == maps.identity(x.shape):
        return x
    if x.type.size == TensorType(x.dtype, where.domain).size and where == maps.reshaping(x.shape, where.domain):
        return build.reshape(x, where.domain)
    terms = [term for index in where.indices for term in index.terms]
    if any(len(index.terms) > 1 or index.depth for index in where.indices) or len({v for v, _ in terms}) < len(terms):
        return build.view(x, where)
    starts = [index.offset for index in where.indices]
    steps = [index.terms[0][1] if index.terms else 1 for index in where.indices]
    sizes = tuple(index.terms[0][0].extent if index.terms else 1 for index in where.indices)
    dropped = [axis for axis, index in enumerate(where.indices) if not index.terms]
    if dropped or sizes != x.shape or any(step != 1 for step in steps):
        x = build.strided_slice(x, starts, steps, sizes, dropped)
    axes = [var.axis for var, _ in terms]
    if axes != sorted(axes):
        x = build.transpose(x, [axes.index(axis) for axis in sorted(axes)])
    return x if x.shape == where.domain else build.broadcast(x, where.domain, sorted(axes))
