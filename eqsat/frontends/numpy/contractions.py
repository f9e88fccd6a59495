"""Matrix products, `einsum` and their relatives."""

import functools
import math
import operator
import string
from typing import Any

import numpy as np

from eqsat.frontends.numpy import masked
from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.conversion import (
    axes_from,
    common_shape,
    convert,
    lift,
    native,
    result,
    stretch,
    transposed,
)
from eqsat.frontends.numpy.dispatch import deliver_whole, implements
from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.refusals import Declined, invalid
from eqsat.frontends.numpy.traced import Array, Traced
from eqsat.frontends.numpy.views import at_least, diagonal_view, moveaxis
from eqsat.ir import build
from eqsat.ir.build import DotAxes
from eqsat.ir.nodes import Node
from eqsat.ir.types import kind


def _common(*operands: Array, dtype: Any = None) -> list[Node]:
    arrays = [Traced(lift(x).node) for x in operands]
    dtype = native(np.result_type(*(x.dtype for x in arrays)) if dtype is None else dtype)
    return [convert(x, dtype) for x in arrays]


def _contract(a: Node, b: Node, left: Any, right: Any, batch: tuple[int, ...] = ()) -> Node:
    if [a.shape[k] for k in left] != [b.shape[k] for k in right]:
        raise invalid(f"the shapes {a.shape} and {b.shape} are not aligned on the axes {left} and {right}")
    return build.dot(a, b, DotAxes(batch, batch, tuple(left), tuple(right)))


@implements(np.matmul, np.linalg.matmul, masked=masked.multiplying)
def matmul(x1: Array, x2: Array, out: Array = None, *, dtype: Any = None) -> Any:
    a, b = _common(x1, x2, dtype=dtype)
    if not a.rank or not b.rank:
        raise invalid(f"matmul needs arrays, not the shapes {a.shape} and {b.shape}")
    if a.shape[-1] != b.shape[max(b.rank - 2, 0)]:
        raise invalid(f"matmul: the shapes {a.shape} and {b.shape} are not aligned")
    if a.rank > 2 and b.rank > 2:
        batch = common_shape(a.shape[:-2], b.shape[:-2])
        a, b = stretch(a, batch + a.shape[-2:]), stretch(b, batch + b.shape[-2:])
        node = _contract(a, b, [a.rank - 1], [b.rank - 2], tuple(range(len(batch))))
    else:
        node = _contract(a, b, [a.rank - 1], [max(b.rank - 2, 0)])
        if a.rank == 2 and b.rank > 2:
            node = transposed(node, [*range(1, node.rank - 1), 0, node.rank - 1])
    return deliver_whole(result(node), out[0] if isinstance(out, tuple) else out)


@implements(np.dot, method="dot", masked=masked.multiplying)
def dot(a: Array, b: Array, out: Array = None) -> Any:
    x, y = _common(a, b)
    if not x.rank or not y.rank:
        return deliver_whole(Traced(x) * Traced(y), out, "no")
    return deliver_whole(result(_contract(x, y, [x.rank - 1], [max(y.rank - 2, 0)])), out, "no")


@implements(np.inner)
def inner(a: Array, b: Array) -> Any:
    x, y = _common(a, b)
    return result(_contract(x, y, [x.rank - 1], [y.rank - 1])) if x.rank and y.rank else Traced(x) * Traced(y)


def _conjugate(x: Array) -> Any:
    x = lift(x)
    return np.conjugate(x) if kind(x.dtype) == "c" else x


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Any:
    return dot(_conjugate(a).reshape(-1), np.ravel(lift(b)))


@implements(np.outer, np.linalg.outer)
def outer(a: Array, b: Array, out: Array = None) -> Any:
    return np.multiply(np.ravel(lift(a))[:, None], np.ravel(lift(b))[None, :], out=out)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Any:
    x, y = _common(a, b)
    left, right = axes if isinstance(axes, list | tuple) else (range(-operator.index(axes), 0), range(axes))
    return Traced(_contract(x, y, axes_from(left, x.rank), axes_from(right, y.rank)))


def _core(subscripts: str, a: Any, b: Any, summed: tuple[int, int]) -> Any:
    if not a.ndim or not b.ndim or a.shape[summed[0]] != b.shape[summed[1]]:
        raise invalid(f"the shapes {a.shape} and {b.shape} are not aligned")
    return einsum(subscripts, a, b)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Any:
    return _core("...i,...i", np.moveaxis(_conjugate(x1), axis, -1), np.moveaxis(lift(x2), axis, -1), (-1, -1))


implements(np.matvec)(lambda x1, x2: _core("...ij,...j", lift(x1), lift(x2), (-1, -1)))
implements(np.vecmat)(lambda x1, x2: _core("...i,...ij", _conjugate(x1), lift(x2), (-1, -2)))


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    if len(arrays) == 2:
        return dot(*arrays)
    if len(arrays) < 2:
        raise invalid("multi_dot needs at least two arrays")
    first, *middle, last = map(lift, arrays)
    chain = [first[None] if first.ndim == 1 else first, *middle, last[:, None] if last.ndim == 1 else last]
    if any(x.ndim != 2 for x in chain):
        raise np.linalg.LinAlgError(f"multi_dot needs matrices, not {' and '.join(str(x.shape) for x in chain)}")
    cuts = _cheapest_cuts([x.shape[0] for x in chain] + [chain[-1].shape[1]])

    def product(start: int, stop: int) -> Any:
        if stop - start == 1:
            return chain[start]
        return dot(product(start, cuts[start, stop]), product(cuts[start, stop], stop))

    return product(0, len(chain))[0 if first.ndim == 1 else slice(None), 0 if last.ndim == 1 else slice(None)]


def _cheapest_cuts(extents: list[int]) -> dict[tuple[int, int], int]:
    """Where NumPy cuts each stretch of a chain of matrices in two: the first place with the fewest multiplications."""
    costs, cuts = {(k, k + 1): 0 for k in range(len(extents))}, {}
    for length in range(2, len(extents)):
        for start, stop in enumerate(range(length, len(extents))):
            costs[start, stop], cuts[start, stop] = min(
                (costs[start, cut] + costs[cut, stop] + extents[start] * extents[cut] * extents[stop], cut)
                for cut in range(start + 1, stop)
            )
    return cuts


@implements(np.linalg.matrix_power, views=True)
def matrix_power(a: Array, n: int) -> Any:
    a, n = lift(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the shape {a.shape} is not that of a square matrix")
    if n == 0:
        return np.broadcast_to(lift(np.eye(a.shape[-1], dtype=a.dtype)), a.shape).copy()
    squares = [np.linalg.inv(a) if n < 0 else a]
    while len(squares) < abs(n).bit_length():
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(operator.matmul, [x for k, x in enumerate(squares) if abs(n) >> k & 1])


@implements(np.kron)
def kron(a: Array, b: Array) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    a, b = at_least(a, rank), at_least(b, rank)
    blocks = a.reshape([m for n in a.shape for m in (n, 1)]) * b.reshape([m for n in b.shape for m in (1, n)])
    return blocks.reshape([n * m for n, m in zip(a.shape, b.shape)])[()]


@implements(np.cross, np.linalg.cross)
def cross(a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = (list(moveaxis(Traced(x), k, 0)) for x, k in zip(_common(a, b), (axisa, axisb)))
    if len(u) == len(v) == 2:
        return Traced(lift(u[0] * v[1] - u[1] * v[0]).node)
    if not len(u) == len(v) == 3:
        raise Declined("vectors of different lengths")
    return np.stack([u[j] * v[k] - u[k] * v[j] for j, k in ((1, 2), (2, 0), (0, 1))], axisc)


def _as_text(operands: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The other calling form, in which each operand is followed by a list of numbers."""
    letters = string.ascii_uppercase + string.ascii_lowercase
    terms = ["".join("..." if k is ... else letters[k] for k in term) for term in operands[1::2]]
    output = "".join("..." if k is ... else letters[k] for k in operands[-1]) if len(operands) % 2 else None
    return ",".join(terms) + ("" if output is None else "->" + output), operands[: 2 * len(terms) : 2]


def _parse(subscripts: str, arrays: list[Any]) -> tuple[list[list[Any]], list[Any]]:
    """The labels of each operand and of the result. The axes of an ellipsis get negative numbers."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    shapes = " and ".join(str(x.shape) for x in arrays)

    def labels(term: str, spare: int) -> list[Any]:
        before, dots, after = term.partition("...")
        if spare < 0 or (spare and not dots) or not set(before + after) <= set(string.ascii_letters):
            raise invalid(f"einsum: {subscripts!r} does not fit the shapes {shapes}")
        return [*before, *range(-spare, 0), *after]

    terms = inputs.split(",")
    spares = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, arrays)]
    once = "..." + "".join(sorted(k for k in set(inputs) if k.isalpha() and inputs.count(k) == 1))
    found, wanted = list(map(labels, terms, spares)), labels(output if arrow else once, max(spares))
    if len(terms) != len(arrays) or len(set(wanted)) < len(wanted) or not set(wanted) <= set().union(*found):
        raise invalid(f"einsum: {subscripts!r} does not fit the shapes {shapes}")
    return found, wanted


def _without_repeats(x: Any, labels: list[Any]) -> tuple[Any, list[Any]]:
    while repeated := [k for k, label in enumerate(labels) if labels.index(label) < k]:
        second = repeated[0]
        first = labels.index(labels[second])
        if x.shape[first] != x.shape[second]:
            raise invalid(f"einsum: the axes {first} and {second} of the shape {x.shape} share a label")
        x = diagonal_view(x, 0, first, second)
        labels = [label for k, label in enumerate(labels) if k not in (first, second)] + [labels[first]]
    return x, labels


Term = tuple[Node, list[Any]]


def _summed(term: Term, needed: set[Any]) -> Term:
    node, labels = term
    axes = [k for k, label in enumerate(labels) if label not in needed]
    return build.reduce("add", node, axes) if axes else node, [label for label in labels if label in needed]


def _paired(first: Term, second: Term, needed: set[Any], extents: dict[Any, int]) -> Term:
    (a, left), (b, right) = _summed(first, needed | set(second[1])), _summed(second, needed | set(first[1]))
    batch = [label for label in left if label in right and label in needed]
    summed = [label for label in left if label in right and label not in needed]
    labels = batch + [label for label in left + right if label not in batch + summed]
    if summed:
        axes = [tuple(side.index(label) for label in group) for group in (batch, summed) for side in (left, right)]
        return build.dot(a, b, DotAxes(*axes)), labels
    shape = tuple(extents[label] for label in labels)
    spread = (x if own == labels else build.broadcast(x, shape, [labels.index(k) for k in own])
              for x, own in ((a, left), (b, right)))  # fmt: skip
    return build.pointwise("mul", *spread), labels


@implements(np.einsum, views=True)
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    subscripts, operands = (operands[0], operands[1:]) if isinstance(operands[0], str) else _as_text(operands)
    arrays = [lift(x) for x in operands]
    inputs, output = _parse(subscripts, arrays)
    arrays, inputs = map(list, zip(*map(_without_repeats, arrays, inputs)))
    if len(arrays) == 1 and len(inputs[0]) == len(output) and dtype is None:
        return np.transpose(arrays[0], [inputs[0].index(label) for label in output])[()]
    extents: dict[Any, int] = {}
    for x, labels in zip(arrays, inputs):
        for label, n in zip(labels, x.shape):
            if n != 1 and extents.setdefault(label, n) != n:
                raise invalid(f"einsum: {subscripts!r} does not fit {' and '.join(str(x.shape) for x in arrays)}")
    extents = {label: extents.get(label, 1) for labels in inputs for label in labels}
    terms = [(stretch(x, tuple(map(extents.get, own))), own) for x, own in zip(_common(*arrays, dtype=dtype), inputs)]

    def needed(pair: tuple[int, int]) -> set[Any]:
        return set(output).union(*(labels for k, (_, labels) in enumerate(terms) if k not in pair))

    def work(pair: tuple[int, int]) -> tuple[int, int]:
        labels = set(terms[pair[0]][1] + terms[pair[1]][1])
        return math.prod(extents[k] for k in labels & needed(pair)), math.prod(extents[k] for k in labels)

    # The source names no order of evaluation, so take the pair with the smallest result each time.
    sums_early = False
    while len(terms) > 1:
        pair = min(((j, k) for k in range(len(terms)) for j in range(k)), key=work)
        left, right = (set(terms[k][1]) for k in pair)
        sums_early |= not (left | right if len(terms) > 2 else left ^ right) <= needed(pair)
        terms[pair[0]] = _paired(terms[pair[0]], terms[pair[1]], needed(pair), extents)
        del terms[pair[1]]
    node, labels = _summed(terms[0], set(output))
    if sums_early and len(arrays) > 2 and kind(node.dtype) in "fc" and not optimize:
        # NumPy multiplies all the factors before it sums. It gets NaN from inf * 2 - inf * 1, and this gets inf * 1.
        assumption = "compiled code assumes that an einsum of three or more operands gives no infinity"
        current().check(np.isinf(Traced(node)).node, AssumptionError, assumption)  # type: ignore[attr-defined]
    if node.op == "pointwise" and kind(node.dtype) in "fc" and not optimize:
        node = build.pointwise("add", node, build.splat(0, node.dtype))  # NumPy adds each product to 0, which ends -0.0
    value = result(transposed(node, [labels.index(label) for label in output]))
    value.buffer.known_layout = len(output) < 2
    return value
