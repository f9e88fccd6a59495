"""StableHLO's `reduce` and `map`, and what their scalar regions turn out to be."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import ml_dtypes
import numpy as np

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir.attributes import integers
from eqsat.frontends.mlir.reader import Lowering, Reader
from eqsat.frontends.mlir.syntax import Op
from eqsat.frontends.mlir.terms import reinterpreted
from eqsat.frontends.terms import apply, spread
from eqsat.interpreter import interpret
from eqsat.ir import build
from eqsat.ir.access import VIEWS
from eqsat.ir.mlir_notes import ANY_ORDER
from eqsat.ir.nodes import Node, Program, topological
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, REDUCTIONS, neutral_element
from eqsat.ir.types import I32, I64, NATIVE_DTYPES, Shape, from_bits, integer, is_static, kind, width

_ORDER_OPS = frozenset({"eq", "ne", "lt", "le", "gt", "ge", "select"})


def scalar_region(reader: Reader, op: Op, number: int = 0) -> tuple[Program, list[Node]]:
    """A region of pointwise ops on rank-0 values, and the values that it captures, which are its last parameters."""
    block = op.regions[number][0]
    program = reader.region(op, block, [reader.declared(text, (block, k)) for k, text in enumerate(block.types)])
    if program.effects or any(x.op not in ("param", "splat", "pointwise") or x.shape for x in program.nodes):
        raise UnsupportedError("its region is not made of scalar ops")
    return program, list(reader.captured(op).values())


def elementwise(body: Program, arguments: Sequence[Node], shape: Shape) -> list[Node]:
    """A scalar region applied to each element of some tensors."""
    new = dict(zip(body.params, arguments))
    for node in body.nodes:
        if node.op == "pointwise":
            new[node] = build.pointwise(node.attr, *(new.get(arg, arg) for arg in node.args), dtype=node.dtype)
    return [spread(new.get(result, result), shape) for result in body.results]


def monoid(value: Node, accumulator: Node) -> tuple[str, Node] | None:
    """The reduction and the term, if the value is `reduction(accumulator, term)`."""
    if value.op == "pointwise" and value.attr in REDUCTIONS and value.args.count(accumulator) == 1:
        return value.attr, value.args[1 - value.args.index(accumulator)]
    return None


def monoids(body: Program, count: int) -> list[str] | None:
    """The reduction for each accumulator, if each takes in its own element and nothing else."""
    found = [monoid(*pair) for pair in zip(body.results, body.params)]
    names = [pair[0] for pair, element in zip(found, body.params[count:]) if pair and pair[1] is element]
    return names if len(names) == count else None


def is_neutral(name: str, x: Node) -> bool:
    """Zeros of either sign count for a sum, since the number of times that an initial value is used is unspecified."""
    if x.op != "splat" or x.dtype not in NATIVE_DTYPES:
        return False
    return bool(from_bits(x.attr, x.dtype) == np.asarray(neutral_element(name, x.dtype), x.dtype))


def combined(name: str, initial: Node, value: Node) -> Node:
    return value if is_neutral(name, initial) else apply(name, initial, value)


def _reduced_from(initial: Node, name: str, x: Node, axes: Sequence[int]) -> Node:
    total = build.reduce(name, x, axes)
    if name == "add" and x.dtype in NATIVE_DTYPES and kind(x.dtype) == "f" and _may_be_negative_zero(initial):
        # The IR's sums start from 0.0, which would lose the sign where every term is -0.0.
        bits = width(x.dtype)
        is_negative_zero = apply("eq", reinterpreted(x, integer(bits)), -(1 << bits - 1))
        return apply("select", build.reduce("and", is_negative_zero, axes), initial, apply("add", initial, total))
    return combined(name, initial, total)


def _may_be_negative_zero(x: Node) -> bool:
    while x.op in VIEWS or (x.op == "pointwise" and x.attr == "cast"):
        x = x.args[0]
    return kind(x.dtype) in "fc" and (x.op != "splat" or bool(np.signbit(np.real(from_bits(x.attr, x.dtype)))))


def reduced(
    inputs: Sequence[Node], initial: Sequence[Node], axes: Sequence[int], body: Program, captured: Sequence[Node]
) -> list[Node]:
    inputs, initial = ([build.cast(x, y.dtype) for x, y in zip(xs, body.results)] for xs in (inputs, initial))
    if any(inputs[0].shape[axis] == 0 for axis in axes):
        return [spread(x, tuple(n for axis, n in enumerate(inputs[0].shape) if axis not in axes)) for x in initial]
    has_zero = all(x.dtype != ml_dtypes.float8_e8m0fnu for x in inputs)
    if has_zero and (names := monoids(body, len(inputs))):
        return [_reduced_from(start, name, x, axes) for name, start, x in zip(names, initial, inputs)]
    if not captured and (extreme := _arg_extreme(inputs, initial, axes, body)):
        return extreme
    inputs = [*inputs, *(spread(x, inputs[0].shape) for x in captured)]
    return list(build.results(build.fold(inputs, initial, axes, replace(body, source=ANY_ORDER))))


def _arg_extreme(inputs: Sequence[Node], initial: Sequence[Node], axes: Sequence[int], body: Program) -> list[Node]:
    """The first extreme of an axis and its position, if that is what a reduction over values and an iota finds."""
    if len(inputs) != 2 or len(axes) != 1 or not is_static(inputs[0].shape):
        return []
    (values, positions), count = inputs, inputs[0].shape[axes[0]]
    counter = positions.args[0] if positions.op == "pointwise" and positions.attr == "cast" else positions
    counts_up = counter.op == "iota" and counter.attr == axes[0] and positions.dtype in (I32, I64)
    if not (counts_up and 0 < count < 1 << 31 and kind(values.dtype) in "iuf" and is_neutral("add", initial[1])):
        return []
    for name, extreme in ARG_REDUCTIONS.items():
        if is_neutral(extreme, initial[0]) and _keeps_first_extreme(body, extreme):
            where = build.reduce(name, values, axes)
            return [build.reduce(extreme, values, axes), build.cast(where, positions.dtype)]
    return []


def _keeps_first_extreme(body: Program, extreme: str) -> bool:
    """A body that only compares and selects depends on nothing but the order of its operands, so try every order."""
    roles = dict(zip(body.params, ("value", "position") * 2))
    for node in topological(body.results, roles.__contains__):
        given = {roles[arg] for arg in node.args[node.attr == "select" :]}
        is_logic = given == {"truth"} and node.attr in ("and", "or", "not")
        if node.op != "pointwise" or len(given) != 1 or not (is_logic or node.attr in _ORDER_OPS):
            return False
        roles[node] = given.pop() if node.attr == "select" else "truth"
    dtype = body.params[0].dtype
    samples = [1, 2, np.nan] if kind(dtype) == "f" else [1, 2]
    for kept, new, position in itertools.product(samples, samples, (0, 1)):
        moves = kept == kept and (new != new or (new > kept if extreme == "max" else new < kept))
        arguments = [np.asarray(x, param.dtype) for x, param in zip((kept, 0, new, position), body.params)]
        found = [float(x) for x in interpret(body, *arguments)]
        if not np.array_equal(found, [new, position] if moves else [kept, 0], equal_nan=True):
            return False
    return [roles[result] for result in body.results] == ["value", "position"]


def _reduce(reader: Reader, op: Op, *operands: Node) -> list[Node]:
    count = len(operands) // 2
    inputs, axes = reader.alike(*operands[:count]), integers(op.get("dimensions"))
    return reduced(inputs, operands[count:], axes, *scalar_region(reader, op))


def _map(reader: Reader, op: Op, *operands: Node) -> list[Node]:
    body, captured = scalar_region(reader, op)
    return elementwise(body, [*reader.alike(*operands), *captured], operands[0].shape)


LOWERINGS: dict[str, Lowering] = {"stablehlo.map": _map, "stablehlo.reduce": _reduce}
