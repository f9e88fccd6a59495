"""Sorting by any comparator, in NumPy. The functions here are what the opaque calls run."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from eqsat.interpreter import interpret
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import BF16, F32, kind

Array = np.ndarray


def fingerprint(program: Program) -> str:
    """A name for what a scalar region computes."""
    number = {node: k for k, node in enumerate(program.nodes)}
    rows = [(x.op, x.attr, str(x.type), [number[arg] for arg in x.args]) for x in program.nodes]
    return hashlib.blake2b(repr((rows, [number[x] for x in program.results])).encode(), digest_size=16).hexdigest()


def sort_keys(comparator: Program, count: int) -> tuple[Program, tuple[bool, ...]] | None:
    """If a comparator orders by keys, the keys of its left element, most significant first, and which descend."""
    forms: dict[Node, int] = {}  # equal for nodes that are the same function of either element
    sides: dict[Node, frozenset[int]] = {}
    known: dict[Any, int] = {}
    for number, node in enumerate(comparator.nodes):
        is_element = number < 2 * count
        form = number // 2 if is_element else (node.op, node.attr, node.dtype, *(forms[arg] for arg in node.args))
        forms[node] = known.setdefault(form, len(known))
        sides[node] = frozenset([number % 2] if is_element else []).union(*(sides[arg] for arg in node.args))

    def compared(node: Node, *ops: str) -> Node | None:
        if node.op != "pointwise" or node.attr not in ops or kind(node.args[0].dtype) == "c":
            return None
        left, right = node.args
        return left if forms[left] == forms[right] and (sides[left], sides[right]) == ({0}, {1}) else None

    keys, descending, node = [], [], comparator.results[0]
    while True:  # before(key) or (equal(key) and the rest)
        strict, tie = node.args if node.attr == "or" else (node, None)
        if (key := compared(strict, "lt", "gt")) is None:
            return None
        keys.append(key)
        descending.append(strict.attr == "gt")
        if tie is None:
            return Program(comparator.params, tuple(keys)), tuple(descending)
        if tie.attr != "and" or (equal := compared(tie.args[0], "eq")) is None or forms[equal] != forms[key]:
            return None
        node = tie.args[1]


def sort_by_keys(keys: Program, descending: Sequence[bool], axis: int, count: int, *operands: Array) -> list[Array]:
    arrays, captured = operands[:count], operands[count:]
    values = interpret(keys, *(x for x in arrays for _ in range(2)), *captured)
    columns = [_reversed(key) if flip else _sortable(key) for key, flip in zip(values, descending)]
    order = np.lexsort(columns[::-1], axis) if len(columns) > 1 else _stable_order(columns[0], axis)
    return [np.take_along_axis(x, order, axis) for x in arrays]


def _sortable(key: Array) -> Array:
    return key.astype(F32) if key.dtype == BF16 else key


def _reversed(key: Array) -> Array:
    return -_sortable(key) if kind(key.dtype) == "f" else ~key


def _stable_order(key: Array, axis: int, first: int | None = None) -> Array:
    """The positions of the `first` least keys. With its position packed beside it, a key can use the unstable sorts."""
    key = np.moveaxis(key, axis, -1)
    if key.dtype.kind not in "iu" or key.itemsize != 4 or key.shape[-1] >> 31:
        return np.moveaxis(np.argsort(key, kind="stable")[..., :first], -1, axis)
    packed = (key.astype(np.int64) << 31) | np.arange(key.shape[-1])
    if first is not None and first < key.shape[-1]:
        packed = np.partition(packed, first)[..., :first]
    return np.moveaxis(np.sort(packed) & ((1 << 31) - 1), -1, axis)


def merge_sort(comparator: Program, axis: int, count: int, *operands: Array) -> list[Array]:
    """A stable sort that compares whole arrays at once: each element finds its place in a merge by bisection."""
    arrays, captured = [np.moveaxis(x, axis, -1) for x in operands[:count]], operands[count:]
    size = arrays[0].shape[-1]
    places = np.broadcast_to(np.arange(size), arrays[0].shape)
    for level in range(max(size - 1, 0).bit_length()):
        run = 1 << level
        is_second = places & run != 0
        other = np.minimum((places ^ run) & -run, size)  # where the run to merge with starts
        low, high = other, np.minimum(other + run, size)
        for _ in range(level + 1):
            middle = (low + high) // 2
            probes = [np.take_along_axis(x, np.minimum(middle, size - 1), -1) for x in arrays]
            pairs = [np.where(is_second, *pair) for x, y in zip(arrays, probes) for pair in ((x, y), (y, x))]
            passes = (interpret(comparator, *pairs, *captured)[0] != is_second) & (low < high)
            low, high = np.where(passes, middle + 1, low), np.where(passes, high, middle)
        # A comparator that is no strict order can send two elements to one place, so sort the places.
        order = np.argsort((places & -2 * run) + (places & run - 1) + low - other, kind="stable")
        arrays = [np.take_along_axis(x, order, -1) for x in arrays]
    return [np.moveaxis(x, -1, axis) for x in arrays]


def top_k(k: int, x: Array) -> list[Array]:
    """The largest elements of the last axis in the total order, and their positions, the first of equals first."""
    key = x
    if kind(x.dtype) == "f":
        bits = x.view(f"i{x.itemsize}")
        key = np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    order = _stable_order(~key, -1, k)
    return [np.take_along_axis(x, order, -1), order.astype(np.int32)]
