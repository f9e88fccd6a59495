"""Scalar ops that do nothing, undo each other, or have a cheaper spelling."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from eqsat.egraph.rules import TensorGraph
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.scalar_ops import SCALAR_OPS, evaluate, neutral_element
from eqsat.ir.types import DType, kind, to_bits
from eqsat_rules.algebra.declaring import applied, bits_of, either_order, identity, literal, ring_identity, same

_RIGHT_NEUTRAL = {"sub": 0, "div": 1, "pow": 1, "shl": 0, "shr_logical": 0, "shr_arith": 0}
_COMMUTATIVE = ("add", "mul", "max", "min", "and", "or", "xor")
_ROUNDINGS = ("floor", "ceil", "trunc", "round_even", "round_away")


def _orders(node: Node) -> tuple[tuple[Node, ...], ...]:
    return either_order(node.args) if SCALAR_OPS[node.attr].commutative else (node.args,)


@functools.cache
def _neutral(op: str, dtype: DType) -> bytes:
    if op == "add" and kind(dtype) == "f":
        return to_bits(-0.0, dtype)  # adding 0.0 would turn -0.0 into 0.0
    return to_bits(_RIGHT_NEUTRAL[op] if op in _RIGHT_NEUTRAL else neutral_element(op, dtype), dtype)


@identity(*_COMMUTATIVE, *_RIGHT_NEUTRAL, kinds="biuf", terminates=True)
def drop_neutral(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x * 1 = x / 1 = x - 0 = x + -0.0 = max(x, -inf) = x | 0 = x << 0 = x"""
    for x, other in _orders(node):
        if bits_of(graph, other) == _neutral(node.attr, node.dtype):
            yield x


@identity("add", "mul", kinds="f", fast_math=True, terminates=True)
def drop_zero(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x + 0 = x, and x * 0 = 0"""
    for x, other in _orders(node):
        if literal(graph, other) == 0:
            yield x if node.attr == "add" else other


@identity("mul", "and", "or", kinds="biu", terminates=True)
def absorb(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x * 0 = x & 0 = 0, and x | ~0 = ~0, on integers and booleans"""
    for other in node.args:
        if bits_of(graph, other) == _neutral("and" if node.attr == "or" else "or", node.dtype):
            yield other


@identity("max", "min", "and", "or", "abs", *_ROUNDINGS, kinds="biuf", terminates=True)
def idempotent(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """max(x, x) = x, max(max(x, y), y) = max(x, y), abs(abs(x)) = abs(x), and floor(ceil(x)) = ceil(x)"""
    if len(node.args) == 1:
        if any(applied(graph, node.args[0], op) for op in (("abs",) if node.attr == "abs" else _ROUNDINGS)):
            yield node.args[0]
        return
    for x, y in either_order(node.args):
        if any(same(graph, y, z) for operands in ((x,), *applied(graph, x, node.attr)) for z in operands):
            yield x
            return


@identity("neg", "not", "conj", "bitcast", "real", "imag", terminates=True)
def cancel_inverse(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """-(-x) = ~(~x) = conj(conj(x)) = real(complex(x, y)) = x, and likewise a bitcast there and back"""
    for operands in applied(graph, node.args[0], "complex" if node.attr in ("real", "imag") else node.attr):
        if operands[0].dtype == node.dtype:
            yield operands[node.attr == "imag"]


@ring_identity("add", "sub", terminates=True)
def cancel_term(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """(x + y) - y = (x - y) + y = x, and x - x = 0"""
    if node.attr == "sub" and same(graph, *node.args):
        yield build.splat(0, node.dtype)
    for total, y in _orders(node):
        for operands in applied(graph, total, "add" if node.attr == "sub" else "sub"):
            orders = either_order(operands) if node.attr == "sub" else (operands,)
            yield from (x for x, other in orders if same(graph, other, y))


@identity("add", "sub", "mul", "div", "abs", kinds="if", terminates=True)
def absorb_negation(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x + -y = x - y, x - -y = x + y, -x * -y = x * y, and abs(-x) = abs(x)"""
    negated = [applied(graph, x, "neg")[:1] for x in node.args]
    if node.attr in ("add", "sub"):
        for side in (1, 0) if node.attr == "add" else (1,):
            for (y,) in negated[side]:
                yield build.pointwise("sub" if node.attr == "add" else "add", node.args[1 - side], y)
    elif all(negated) and (node.attr != "div" or kind(node.dtype) == "f"):  # the lowest integer is its own negation
        yield build.pointwise(node.attr, *(x for ((x,),) in negated))


@identity("div", "floor_div", "mod", kinds="iuf", terminates=True)
def divide_by_power_of_two(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x / 4 = x * 0.25, and on integers x // 4 = x >> 2 and x % 4 = x & 3"""
    x, c = node.args[0], literal(graph, node.args[1])
    if c is None:
        return
    if kind(node.dtype) == "f":
        if node.attr == "div" and abs(math.frexp(c)[0]) == 0.5:
            reciprocal = evaluate("div", node.dtype, np.ones((), node.dtype), c)
            if float(reciprocal) * float(c) == 1:
                yield build.pointwise("mul", x, build.splat(reciprocal, node.dtype))
    elif c > 0 and int(c).bit_count() == 1:
        if node.attr == "mod":
            yield build.pointwise("and", x, build.splat(c - 1, node.dtype))
        elif node.attr == "floor_div":
            shift = "shr_arith" if kind(node.dtype) == "i" else "shr_logical"
            yield build.pointwise(shift, x, build.splat(int(c).bit_length() - 1, node.dtype))


@identity("pow", kinds="iuf", terminates=True)
def small_power(node: Node, graph: TensorGraph) -> Iterator[Node]:
    """x ** 0 = 1, x ** 2 = x * x, x ** -1 = 1 / x on floats, and x ** 3 = x * x * x on integers"""
    x, exponent, is_float = node.args[0], literal(graph, node.args[1]), kind(node.dtype) == "f"
    if exponent == 0:
        yield build.splat(1, node.dtype)
    elif exponent == -1 and is_float:
        yield build.pointwise("div", build.splat(1, node.dtype), x)
    elif exponent == 2 or (exponent in (3, 4) and not is_float):
        square = build.pointwise("mul", x, x)
        yield square if exponent == 2 else build.pointwise("mul", square, x if exponent == 3 else square)


RULES = (
    *(drop_neutral, drop_zero, absorb, idempotent, cancel_inverse, *cancel_term),
    *(absorb_negation, divide_by_power_of_two, small_power),
)
