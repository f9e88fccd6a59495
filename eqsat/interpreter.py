"""The meaning of the IR, in NumPy. It is the oracle for the rules and the back ends."""

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqsat.errors import UnsupportedError
from eqsat.ir.access import VIEWS, view_map
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, Program
from eqsat.ir.scalar_ops import ARG_REDUCTIONS, SCALAR_OPS, accumulator_dtype, evaluate, neutral_element
from eqsat.ir.types import BF16, F32, from_bits
from eqsat.ir.unfuse import unfuse_program

Array = np.ndarray


def interpret(program: Program, *args: Any) -> tuple[Array, ...]:
    """Run a program with static shapes. The results are fresh arrays, and `program.writes` change the arguments."""
    outputs = [np.array(value, order="C") for value in _values(program, args)[len(program.effects) :]]
    for (number, _), value in zip(program.writes, outputs[len(program.results) :]):
        args[number][...] = value
    return tuple(outputs[: len(program.results)])


def _values(program: Program, args: Sequence[Any]) -> list[Any]:
    """The values of the roots. A scalar region may be given arrays, and then runs on each element."""
    program = unfuse_program(program)
    values: dict[Node, Any] = {param: np.asarray(arg) for param, arg in zip(program.params, args, strict=True)}
    uses = collections.Counter([arg for node in program.nodes for arg in node.args] + list(program.roots))
    for node in program.nodes:
        if node.op != "param":
            values[node] = evaluate_node(node, *(values[arg] for arg in node.args))
        for arg in node.args:
            uses[arg] -= 1
            if not uses[arg]:
                del values[arg]
    return [values[root] for root in program.roots]


def evaluate_node(node: Node, *args: Any) -> Any:
    """The value of one node that is not a generic, given its operands' values."""
    with np.errstate(all="ignore"):
        return (_MEANINGS.get(node.op) or (_view if node.op in VIEWS else _unknown))(node, *args)


def _unknown(node: Node, *args: Any) -> Any:
    raise UnsupportedError(f"cannot run the op {node.op}")


def _coordinates(where: IndexMap) -> tuple[Array, ...]:
    grid = np.indices(where.domain, sparse=True)
    return tuple(np.broadcast_to(index.evaluate(grid), where.domain) for index in where.indices)


def _view(node: Node, x: Array) -> Array:
    where = view_map(node)
    assert where is not None
    if 0 in node.shape:
        return np.zeros(node.shape, node.dtype)
    if any(index.depth for index in where.indices):
        return np.asarray(x[_coordinates(where)])
    corner: Any = (*(slice(index.offset, None) for index in where.indices), ...)
    first = x[corner]
    strides = [where.flat(x.strides).stride(axis) or 0 for axis in range(node.rank)]
    raw = first.view(f"V{x.itemsize}")  # as_strided cannot describe the dtypes of ml_dtypes
    return np.lib.stride_tricks.as_strided(raw, node.shape, strides, writeable=False).view(x.dtype)


def _update(node: Node, base: Array, value: Array) -> Array:
    result = np.array(base)
    if value.size:
        result[_coordinates(node.attr) or ...] = value
    return result


def _pad(node: Node, x: Array, fill: Array) -> Array:
    for axis, (low, _, gap) in enumerate(node.attr):
        targets = low + np.arange(x.shape[axis]) * (gap + 1)
        kept = (targets >= 0) & (targets < node.shape[axis])
        padded = np.full(x.shape[:axis] + (node.shape[axis],) + x.shape[axis + 1 :], fill)
        np.moveaxis(padded, axis, 0)[targets[kept]] = np.moveaxis(x, axis, 0)[kept]
        x = padded
    return x


def _window(x: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[Any, ...]:
    firsts = [min(max(int(start), 0), n - size) for start, n, size in zip(starts, x.shape, sizes)]
    return (*(slice(first, first + size) for first, size in zip(firsts, sizes)), ...)


def _dynamic_update(node: Node, base: Array, value: Array, *starts: Array) -> Array:
    result = np.array(base)
    result[_window(base, starts, value.shape)] = value
    return result


def _scatter(node: Node, base: Array, positions: Array, values: Array) -> Array:
    result, run = base.flatten(), math.prod(values.shape[positions.ndim :])
    for position, new in zip(positions.ravel().tolist(), values.reshape(positions.size, run)):
        if 0 <= position <= result.size - run:
            target = result[position : position + run]
            target[:] = _values(node.attr.regions[0], [target, new])[0] if node.attr.regions else new
    return result.reshape(base.shape)


def _reduce(node: Node, x: Array) -> Array:
    op, axes = node.attr
    x = x.astype(F32 if x.dtype == BF16 else accumulator_dtype(op, x.dtype), copy=False)
    if op in ARG_REDUCTIONS:
        return np.asarray(getattr(np, op)(x, axis=axes[0]), node.dtype)
    # NumPy sums pairwise only along a contiguous last axis.
    count = math.prod(x.shape[axis] for axis in axes)
    rows = np.ascontiguousarray(np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*node.shape, count))
    ufunc: Any = SCALAR_OPS[op].meaning
    return np.asarray(ufunc.reduce(rows, axis=-1, dtype=x.dtype, initial=neutral_element(op, x.dtype)), node.dtype)


def _dot(node: Node, left: Array, right: Array) -> Array:
    def as_matrices(x: Array, batch: tuple[int, ...], summed: tuple[int, ...]) -> Array:
        groups = (batch, [axis for axis in range(x.ndim) if axis not in batch + summed], summed)
        ordered = x.transpose([axis for group in groups for axis in group])
        return ordered.reshape([math.prod(x.shape[axis] for axis in group) for group in groups])

    return (as_matrices(left, *node.attr[0::2]) @ as_matrices(right, *node.attr[1::2]).mT).reshape(node.shape)


def _scan(node: Node, x: Array) -> Array:
    op, axis = node.attr
    if isinstance(ufunc := SCALAR_OPS[op].meaning, np.ufunc):
        return ufunc.accumulate(x, axis=axis, dtype=x.dtype)
    rows = np.moveaxis(x, axis, 0).copy()
    for k in range(1, len(rows)):
        rows[k] = evaluate(op, x.dtype, rows[k - 1], rows[k])
    return np.moveaxis(rows, 0, axis)


def _fold(node: Node, *args: Array) -> list[Array]:
    types, (body,), axes = node.attr
    inputs = [np.moveaxis(x, axes, range(len(axes))) for x in args[: -len(types)]]
    state = list(args[-len(types) :])
    for point in np.ndindex(inputs[0].shape[: len(axes)]):
        state = _values(body, state + [x[point] for x in inputs])
    return [np.broadcast_to(value, type_.shape) for value, type_ in zip(state, types)]


def _call(node: Node, *args: Array) -> list[Array]:
    callee = node.attr.detail
    if callee.function is None:
        raise UnsupportedError(f"{node.origin or 'program'}: cannot run the op {callee.name}")
    return [np.asarray(value) for value in callee.function(*args)]


def _loop(node: Node, *args: Array) -> list[Array]:
    condition, body = node.attr.regions
    state = list(args)
    while interpret(condition, *state)[0]:
        state[: len(body.results)] = interpret(body, *state)
    return state[: len(body.results)]


def _case(node: Node, selector: Array, *args: Array) -> tuple[Array, ...]:
    branches = node.attr.regions
    return interpret(branches[int(selector) if 0 <= selector < len(branches) else -1], *args)


_MEANINGS: dict[str, Callable[..., Any]] = {
    "constant": lambda node: node.attr.array,
    "splat": lambda node: np.broadcast_to(from_bits(node.attr, node.dtype), node.shape),
    "iota": lambda node: np.broadcast_to(np.indices(node.shape, sparse=True)[node.attr], node.shape),
    "pointwise": lambda node, *args: evaluate(node.attr, node.dtype, *args),
    "reshape": lambda node, x: x.reshape(node.shape),
    "update": _update,
    "concat": lambda node, *parts: np.concatenate(parts, node.attr),
    "batch_concat": lambda node, *parts: np.stack(parts),
    "pad": _pad,
    "dynamic_slice": lambda node, x, *starts: x[_window(x, starts, node.shape)],
    "dynamic_update": _dynamic_update,
    "take": lambda node, x, positions: np.asarray(np.take(x, positions, mode="clip")),
    "scatter": _scatter,
    "reduce": _reduce,
    "dot": _dot,
    "scan": _scan,
    "fold": _fold,
    "call": _call,
    "loop": _loop,
    "case": _case,
    "result": lambda node, values: values[node.attr],
}
