"""What each rule that has no pattern does, by example. `eqsat.verify` runs a rule on these, at every dtype."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eqsat.errors import EqsatError
from eqsat.frontends.numpy.trace import Trace, Untraceable
from eqsat.ir.nodes import Program
from eqsat.ir.types import NATIVE_DTYPES, Shape


class Example(NamedTuple):
    start: Callable[..., Any]
    goal: Callable[..., Any]
    shapes: tuple[Shape, ...]
    dtype: str  # one at which the rule reaches the goal as it is written


def _on(start: Callable[..., Any], goal: Callable[..., Any], *shapes: Shape, dtype: str = "float32") -> Example:
    return Example(start, goal, shapes or ((4, 6),) * start.__code__.co_argcount, dtype)


def _on_integers(start: Callable[..., Any], goal: Callable[..., Any]) -> Example:
    return _on(start, goal, dtype="int32")


def _rows(x: Any) -> Any:
    return np.broadcast_to(x, (5, *x.shape))


def _join(*parts: Any) -> Any:
    return np.concatenate(parts)


def _margins(x: Any) -> Any:
    return np.pad(x, ((0, 0), (1, 2)))


# The examples of a law of arithmetic serve its `integer_` rule too.
EXAMPLES: dict[str, list[Example]] = {
    "fold_constants": [
        _on(lambda x: np.full_like(x, 3) * 2 + x, lambda x: np.full_like(x, 6) + x),
        _on(lambda x: (np.zeros_like(x) + np.eye(4, 6, dtype=x.dtype)).sum(), lambda x: np.full_like(x, 4, shape=())),
    ],
    "pointwise_before_broadcast": [
        _on(lambda x: np.exp(_rows(x)), lambda x: _rows(np.exp(x))),
        _on(lambda a, b: _rows(a) * _rows(b), lambda a, b: _rows(a * b), (4, 1), (4, 1)),
    ],
    "reduce_before_broadcast": [
        _on(lambda x: _rows(x).max(0), lambda x: x),
        _on(lambda x: _rows(x).sum(2), lambda x: _rows(x.sum(1))),
        _on(lambda x: _rows(x).sum(0, x.dtype), lambda x: (x + 0) * 5),
        _on(lambda x: _rows(x).sum((0, 1), x.dtype), lambda x: x.sum(0) * 5),
        _on(lambda x: _rows(x).argmin(2), lambda x: _rows(x.argmin(1))),
    ],
    "divide_by_invariant": [_on(lambda x, d: x / d, lambda x, d: x * (1 / d), (4, 6), (6,))],
    "merge_literals": [_on(lambda x: x + 3 - 1 + 5, lambda x: x + 7), _on(lambda x: 3 * x * 5, lambda x: x * 15)],
    "drop_neutral": [
        _on(lambda x: (1 * x - 0) / 1, lambda x: x),
        _on(lambda x: np.maximum(x + -0.0, -np.inf), lambda x: x),
        _on_integers(lambda x: ((x + 0) << 0 | 0) ^ 0, lambda x: x),
    ],
    "drop_zero": [_on(lambda x, y: x + y * 0, lambda x, y: x)],
    "absorb": [
        _on_integers(lambda x: x * 0, lambda x: np.zeros_like(x)),
        _on_integers(lambda x: x | -1, lambda x: np.full_like(x, -1)),
    ],
    "idempotent": [
        _on(lambda x, y: np.maximum(np.maximum(x, y), y), lambda x, y: np.maximum(x, y)),
        _on(lambda x: abs(abs(x)), lambda x: abs(x)),
        _on(lambda x: np.floor(np.ceil(x)), lambda x: np.ceil(x)),
        _on_integers(lambda x: x & x, lambda x: x),
    ],
    "cancel_inverse": [
        _on(lambda x: np.negative(-x), lambda x: x),
        _on(lambda x: x.conj().conj(), lambda x: x, dtype="complex64"),
        _on_integers(lambda x: ~~x, lambda x: x),
    ],
    "cancel_term": [
        _on(lambda x, y: y + x - y, lambda x, y: x),
        _on(lambda x, y: y + (x - y), lambda x, y: x),
        _on(lambda x: x - x, lambda x: np.zeros_like(x)),
    ],
    "absorb_negation": [
        _on(lambda x, y: -y + x, lambda x, y: x - y),
        _on(lambda x, y: x - -y, lambda x, y: x + y),
        _on(lambda x, y: -x * -y, lambda x, y: x * y),
        _on(lambda x: abs(-x), lambda x: abs(x)),
    ],
    "divide_by_power_of_two": [
        _on(lambda x: x / -4, lambda x: x * -0.25),
        _on_integers(lambda x: x // 8, lambda x: x >> 3),
        _on_integers(lambda x: x % 8, lambda x: x & 7),
    ],
    "small_power": [
        _on_integers(lambda x: np.power(x, 3), lambda x: x * x * x),
        _on(lambda x: np.power(x, np.full_like(x, 2)), lambda x: x * x),
        _on(lambda x: np.power(x, np.full_like(x, -1)), lambda x: 1 / x),
    ],
    "skip_lossless_cast": [
        _on(lambda x: x.astype("float64").astype(x.dtype), lambda x: x),
        _on(lambda x: x.astype("int32").astype("float32"), lambda x: x.astype("float32"), dtype="uint8"),
    ],
    "decide_select": [
        _on(lambda x, y: np.where(x < y, x, x), lambda x, y: x),
        _on(lambda x, y: np.where(np.ones_like(x, bool), x, y), lambda x, y: x),
        _on(lambda x, y: np.where(x < y, True, False), lambda x, y: x < y),
        _on(lambda x, y, z: np.where(x < y, np.where(x < y, z, x), y), lambda x, y, z: np.where(x < y, z, y)),
    ],
    "select_of_not": [_on(lambda x, y: np.where(~(x < y), x, y), lambda x, y: np.where(x < y, y, x))],
    "invert_comparison": [
        _on(lambda x, y: ~(x == y), lambda x, y: x != y),
        _on_integers(lambda x, y: ~(x < y), lambda x, y: x >= y),
    ],
    "decide_comparison": [
        _on_integers(lambda x: x <= x, lambda x: np.ones_like(x, bool)),
        _on(lambda x: x > x, lambda x: np.zeros_like(x, bool)),
        _on(lambda x, y: (x < y).astype(x.dtype) != 0, lambda x, y: x < y),
    ],
    "cancel_views": [_on(lambda x: (-x).T.copy().T, lambda x: -x), _on(lambda x: x[::-1].copy()[::-1], lambda x: x)],
    "slice_of_concat": [_on(lambda a, b: _join(a, b)[5:7], lambda a, b: b[1:3])],
    "concat_of_slices": [_on(lambda x: _join(x[:1], x[1:3]), lambda x: x[:3])],
    "reduce_of_concat": [
        _on(lambda a, b: _join(a, b).sum(0, a.dtype), lambda a, b: a.sum(0) + b.sum(0)),
        _on(lambda a, b: _join(a, b).max(), lambda a, b: np.maximum(a.max(), b.max())),
        _on(lambda a, b: _join(a, b).argmax(1), lambda a, b: _join(a.argmax(1), b.argmax(1))),
    ],
    "dot_of_concat": [_on(lambda a, b, w: _join(a, b) @ w, lambda a, b, w: a @ w[:2] + b @ w[2:], (2,), (3,), (5, 4))],
    "concat_of_dots": [
        _on(lambda a, b, x: _join(a @ x, b @ x), lambda a, b, x: _join(a, b) @ x, (2, 3), (4, 3), (3, 5))
    ],
    "concat_of_pads": [_on(lambda a, b: _join(_margins(a), _margins(b)), lambda a, b: _margins(_join(a, b)))],
    "reorder_products": [
        _on(lambda a, b, v: a @ b @ v, lambda a, b, v: a @ (b @ v), (4, 5), (5, 6), (6,)),
        _on(lambda a, b: (a @ b).sum(0, a.dtype), lambda a, b: a.sum(0) @ b, (4, 5), (5, 6)),
        _on(lambda x, c: (x * c).sum(1, x.dtype), lambda x, c: x.sum(1) * c, (4, 6), ()),
        _on(lambda a, v: (a * 3) @ v, lambda a, v: (a @ v) * 3, (4, 6), (6,)),
        _on(lambda a, v: -a @ v, lambda a, v: (a @ v) * -1, (4, 6), (6,)),
    ],
    "distribute": [
        _on(lambda w, a, b, x: (w - a @ b) @ x, lambda w, a, b, x: w @ x - a @ (b @ x), (8, 8), (8, 2), (2, 8), (8,))
    ],
    "factor_out": [
        _on(lambda a, b, x: a @ x - b @ x, lambda a, b, x: (a - b) @ x, (4, 5), (4, 5), (5, 3)),
        _on(lambda a, b, x: a * x + x * b, lambda a, b, x: (a + b) * x),
    ],
    "take_as_view": [_on(lambda x: x[[0, 1, 2], [0, 1, 2]], lambda x: np.diagonal(x), (3, 3))],
    "sum_of_masked": [_on(lambda x: np.where(np.eye(4, 6, dtype=bool), x, 0).sum(), lambda x: np.diagonal(x).sum())],
    "dot_of_views": [
        _on(lambda a, b: a.T @ b, lambda a, b: np.tensordot(a, b, (0, 0))),
        _on(lambda a, b: _rows(a) @ b, lambda a, b: _rows(a @ b), (4, 3), (3, 2)),
    ],
    "transpose_of_dot": [_on(lambda a, b: (a @ b).T, lambda a, b: np.tensordot(b, a, (0, 1)), (4, 3), (3, 2))],
}


def programs(rule_name: str) -> Iterator[Program]:
    """The starts of a rule's examples, at each dtype at which NumPy allows them."""
    for dtype in NATIVE_DTYPES:
        for example in EXAMPLES.get(rule_name.removeprefix("integer_"), ()):
            try:
                with Trace() as trace, np.errstate(all="ignore"):
                    result = example.start(*(trace.argument(np.zeros(shape, dtype)) for shape in example.shapes))
            except (TypeError, ValueError, OverflowError, EqsatError, Untraceable):
                continue
            yield trace.finish([result])
