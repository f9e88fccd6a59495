"""Whether two terms give equal values, as the numerical contract defines equal.

The contract leaves some results open: the rounding of a sum or a transcendental, the sign of a zero tie, a cast out of
range. To see how far that reaches the output, the pattern is run again with each such result nudged to the edge of what
is allowed. The replacement must land among those runs.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from eqsat.interpreter import evaluate_node
from eqsat.ir.nodes import Constant, Node, topological
from eqsat.ir.scalar_ops import SCALAR_OPS
from eqsat.ir.types import C128, F64, DType, TensorType, from_bits, kind, real_dtype, to_bits
from eqsat_rules.authoring.skeletons import commutes, key_of

Array = np.ndarray
Nudge = Callable[[Node, Array, list[Array], Array], Array]  # node, its value, its operands, +1 or -1 for each element

_RUNS = 12
_TIES = frozenset({"max", "min", "fmax", "fmin", "clamp", "reduce max", "reduce min"})
_ROUNDED = frozenset({"add", "sub", "mul", "div", "sqrt", "rem", "mod", "scan add", "scan mul"})
_NORMWISE = frozenset({"mul", "div", "abs", "sqrt", "sign", "signum"})
_POLES = frozenset({"div", "log", "log2", "log10", "log1p", "rsqrt", "atanh"})


class Standard(NamedTuple):
    """What equal means. Over the reals, floats are exact, and only points where the pattern is defined count."""

    over_reals: bool = False
    rtol: float = 0.0
    atol: float = 0.0

    def __str__(self) -> str:
        if self.rtol or self.atol:
            return f"to rtol={self.rtol:g}, atol={self.atol:g}"
        return "over the reals" if self.over_reals else "exact"


class Outcome(NamedTuple):
    wrong: Array  # for each element
    expected: Array
    got: Array
    by_tie: bool = False  # the replacement is wrong only if a tie between 0.0 and -0.0 goes one way


class Comparison:
    """With `flat`, the terms are elementwise, and the inputs are vectors of independent cases."""

    def __init__(self, params: Sequence[Node], sides: Sequence[Node], standard: Standard, flat: bool = False) -> None:
        self.standard, self.flat = standard, flat
        self._precision: dict[Node, float] = {}  # of each literal that was rounded, over the reals
        unique: dict[Any, Node] = {}
        numbers: dict[Node, int] = {}
        merged: dict[Node, Node] = {}
        nodes = topological([*params, *sides])
        widens = standard.over_reals and all(key_of(node) != "bitcast" for node in nodes)
        for node in nodes:
            args = [merged[arg] for arg in node.args]
            if flat and node.op == "broadcast":
                merged[node] = args[0]
                continue
            if commutes(node):
                args.sort(key=numbers.__getitem__)
            new = Node(node.op, args, node.attr, TensorType(node.dtype, () if flat else node.shape))
            new = self._widened(new) if widens else new
            merged[node] = unique.setdefault((new.op, new.attr, new.type, *map(numbers.get, args)), new)
            numbers.setdefault(merged[node], len(numbers))
        self.params = [merged[param] for param in params]
        self._pattern, self._replacement = (topological([merged[side]]) for side in sides)
        self.key = (*unique, *(numbers[merged[side]] for side in sides))
        self.literals = [from_bits(node.attr, node.dtype) for node in unique.values() if node.op == "splat"]
        # An op that both sides share gives both the same bits, whichever those are.
        self._shared = set() if standard.over_reals else set(self._pattern) & set(self._replacement)
        self.is_trivial = self._pattern[-1] is self._replacement[-1]

    def _widened(self, node: Node) -> Node:
        if kind(node.dtype) not in "fc":
            return node
        wide = Node(node.op, node.args, node.attr, TensorType(_wide(node.dtype), node.shape))
        if node.op == "splat":
            value = from_bits(node.attr, node.dtype).astype(wide.dtype)
            wide.attr = to_bits(value, wide.dtype)
            if value != np.round(value):
                self._precision[wide] = _eps(node.dtype)
        elif node.op == "constant":
            wide.attr = Constant(node.attr.array.astype(wide.dtype))
        return wide

    def compare(self, inputs: Sequence[Array]) -> Outcome:
        with np.errstate(all="ignore"):
            inputs = [x.astype(param.dtype, copy=False) for x, param in zip(inputs, self.params)]
            expected, got = (self._run(side, inputs)[0] for side in (self._pattern, self._replacement))
            outcome = Outcome(self._wrong(inputs, expected, got), expected, got)
            has_ties = any(key_of(node) in _TIES and node not in self._shared for node in self._replacement)
            if has_ties and kind(got.dtype) == "f" and not self.standard.over_reals:
                for sign in (1, -1):
                    if not outcome.wrong.any():
                        got = self._run(self._replacement, inputs, _break_tie, sign)[0]
                        outcome = Outcome(self._wrong(inputs, expected, got), expected, got, by_tie=True)
            return outcome

    def _wrong(self, inputs: Sequence[Array], expected: Array, got: Array) -> Array:
        wrong = np.array(~_same(expected, got))
        if self.standard.over_reals and kind(got.dtype) in "fc":
            allowed = self.standard.atol + max(self.standard.rtol, 1e-12) * np.abs(expected)
            wrong &= ~(np.abs(got - expected) <= allowed) & ~np.isnan(expected)
        if not wrong.any():
            return wrong
        if not self.flat:
            return wrong & ~self._is_allowed(inputs, expected, got)
        wrong[wrong] = ~self._is_allowed([x[wrong] for x in inputs], expected[wrong], got[wrong])
        return wrong

    def _is_allowed(self, inputs: Sequence[Array], expected: Array, got: Array) -> Array:
        nudge = self._over_reals if self.standard.over_reals else _within_contract
        allowed, radius = self._reach(self._pattern, inputs, expected, nudge, got)
        if kind(got.dtype) not in "fc":
            return allowed
        expected, got = expected.astype(_wide(got.dtype)), got.astype(_wide(got.dtype))
        if self.standard.over_reals:
            radius += self._reach(self._replacement, inputs, got, nudge, got)[1]
            radius += (self.standard.atol + self.standard.rtol * np.abs(expected)) / 2
            allowed = allowed | self._run(self._replacement, inputs)[1]
        return allowed | ((radius > 0) & (np.abs(got - expected) <= 2 * radius))

    def _reach(self, side: list[Node], inputs: Sequence[Array], base: Array, nudge: Nudge, got: Array) -> Any:
        """Where the nudged runs leave the result open or give `got`, and how far they move it elsewhere."""
        allowed, radius = np.zeros(base.shape, bool), np.zeros(base.shape)
        rng, wide = np.random.default_rng(0), _wide(base.dtype)
        for run in range(_RUNS):
            value = self._run(side, inputs, nudge, (1, -1)[run] if run < 2 else rng)[0]
            if kind(base.dtype) in "fc":
                distance = np.abs(value.astype(wide) - base.astype(wide))
                allowed = allowed | _same(value, got) | (~np.isfinite(distance) & ~_same(value, base))
                radius = np.fmax(radius, np.where(np.isfinite(distance), distance, 0))
            else:
                allowed = allowed | (value != base)
        return allowed, radius

    def _run(self, side: list[Node], inputs: Sequence[Array], nudge: Nudge | None = None, signs: Any = 1) -> Any:
        """The value, and where an op over the reals left the range of a float."""
        values = dict(zip(self.params, inputs))
        left_range: Any = False
        for node in side:
            if node.op == "param":
                continue
            args = [values[arg] for arg in node.args]
            value = evaluate_node(node, *args)
            if node.op == "dot" and kind(node.dtype) in "fc":
                value = value + node.dtype.type(0)  # BLAS's routines disagree about starting from 0.0
            if self.standard.over_reals and kind(node.dtype) in "fc" and args:
                overflows = np.isinf(value) & (key_of(node) not in _POLES)
                if node.op == "pointwise":  # an infinity that is only passed on came from a pole
                    overflows = overflows & (sum(np.isinf(arg) for arg in args) == 0)
                leaves = overflows | ((value == 0) & (key_of(node) in ("exp", "exp2")))
                left_range = left_range | (leaves if self.flat else leaves.any())
                if side is self._pattern:
                    value = np.where(np.isinf(value), np.nan, value)
            if nudge is not None and node not in self._shared and isinstance(value, Array | np.generic):
                sign = signs if isinstance(signs, int) else signs.integers(0, 2, value.shape) * 2 - 1
                value = np.asarray(nudge(node, np.asarray(value), args, np.asarray(sign))).astype(node.dtype)
            values[node] = value
        result = np.asarray(values[side[-1]])
        return np.broadcast_to(result, inputs[0].shape) if self.flat else result, left_range

    def _over_reals(self, node: Node, value: Array, args: list[Array], sign: Array) -> Array:
        key = key_of(node)
        if node in self._precision:
            return value * (1 + sign * self._precision[node])
        if node.op == "pointwise" and kind(node.dtype) not in "fc" and kind(node.args[0].dtype) in "fc":
            return _opened(value, sum(np.isnan(arg) for arg in args) > 0, sign)  # undefined stays undefined
        if kind(node.dtype) in "fc" and (key in _ROUNDED or _is_transcendental(node)):
            return value + sign * (4 * _eps(F64) * np.abs(value) + _least(F64) * (key in ("exp", "exp2")))
        return _within_contract(node, value, args, sign)


def _within_contract(node: Node, value: Array, args: list[Array], sign: Array) -> Array:
    key, operand = key_of(node), kind(node.args[-1].dtype) if args else ""
    if key == "cast" and operand in "fc" and kind(node.dtype) in "iu":
        limits, whole = np.iinfo(node.dtype), np.trunc(args[0].real.astype(F64))
        return _opened(value, ~((whole >= limits.min) & (whole < limits.max + 1.0)), sign)
    if key == "pow" and operand == "i":
        return _opened(value, args[1] < 0, sign)  # NumPy raises
    if kind(node.dtype) not in "fc":
        return value
    if key in ("reduce add", "reduce mul", "dot"):
        return _reordered(node, value, args, sign)
    wide, eps, least = value.astype(_wide(node.dtype)), _eps(node.dtype), _least(node.dtype)
    if operand == "c" and (key in _NORMWISE or _is_transcendental(node)):
        error = sign * (4 * eps * np.abs(wide) + 2 * least) * (1 + 1j if kind(node.dtype) == "c" else 1)
        return _opened(wide + error, ~(np.abs(wide) < _largest(node.dtype) / 4), sign)
    if operand == "c" and key in _TIES:  # which operand wins a tie, or among NaNs, shows in the other part
        return _opened(value, np.isnan(value), sign) + sign * least * (1 + 1j)
    if _is_transcendental(node):
        return np.where(np.isfinite(wide) & (wide != 0), wide + sign * 2 * np.fmax(eps * np.abs(wide), least), wide)
    return _break_tie(node, value, args, sign)


def _reordered(node: Node, value: Array, args: list[Array], sign: Array) -> Array:
    """A sum, a product or a contraction in any order. Where some order would overflow, the result is open."""
    wide, eps, least = value.astype(_wide(node.dtype)), _eps(node.dtype), _least(node.dtype)
    sizes = [np.abs(np.where(np.isfinite(x), x, 0).astype(wide.dtype)) for x in args]
    axes = node.attr.left_summed if node.op == "dot" else node.attr[1]
    count = math.prod(args[0].shape[axis] for axis in axes)
    if key_of(node) == "reduce mul":
        factors = np.where(sizes[0] == 0, 1, sizes[0])
        total, smallest = np.fmax(factors, 1).prod(axes), np.fmin(factors, 1).prod(axes)
        error = np.where(np.isfinite(wide), 2 * count * eps * np.abs(wide) + least * (kind(node.dtype) == "c"), 0)
        total = np.where(smallest < 4 * least / eps, np.inf, total)
    else:
        total = evaluate_node(node, *sizes) if node.op == "dot" else sizes[0].sum(axes)
        error = (count.bit_length() + 1) * eps * total
        if node.op == "dot":
            error = error + least * evaluate_node(node, *(np.sign(size) for size in sizes))
    is_open = ~(total < _largest(node.dtype) / 4)
    if kind(node.dtype) == "c":
        error, is_open = 2 * error * (1 + 1j), is_open | ~np.isfinite(wide)
    return _opened(np.where(error == 0, wide, wide + sign * error), is_open, sign)


def _break_tie(node: Node, value: Array, args: list[Array], sign: Array) -> Array:
    if key_of(node) not in _TIES or kind(node.dtype) != "f":
        return value
    tied = value == 0
    for is_negative in (False, True):
        present = sum((x == 0) & (np.signbit(x) == is_negative) for x in args) > 0
        tied = tied & (np.any(present, axis=node.attr[1]) if node.op == "reduce" else present)
    return np.where(tied, np.copysign(0.0, sign).astype(value.dtype), value)


def _opened(value: Array, where: Any, sign: Array) -> Array:
    """Values far apart, in place of those that could be anything."""
    high, low = (np.nan, -np.inf) if kind(value.dtype) in "fc" else (85, 0)
    return np.where(where, np.where(sign > 0, high, low).astype(value.dtype), value)


def _same(first: Array, second: Array) -> Array:
    """Equal bits, but for the payload of a NaN."""
    if kind(first.dtype) == "c":
        return _same(first.real, second.real) & _same(first.imag, second.imag)
    if kind(first.dtype) != "f":
        return np.asarray(first == second)
    bits = f"u{first.itemsize}"
    same = np.asarray(first).view(bits) == np.asarray(second).view(bits)
    return same if same.all() else same | (np.isnan(first) & np.isnan(second))


def _is_transcendental(node: Node) -> bool:
    return node.op == "pointwise" and not SCALAR_OPS[node.attr].exact


def _wide(dtype: DType) -> DType:
    return C128 if kind(dtype) == "c" else F64


def _eps(dtype: DType) -> float:
    return float(ml_dtypes.finfo(real_dtype(dtype)).eps)


def _least(dtype: DType) -> float:
    return float(ml_dtypes.finfo(real_dtype(dtype)).smallest_subnormal)


def _largest(dtype: DType) -> float:
    return float(ml_dtypes.finfo(real_dtype(dtype)).max)
