"""Matrix products and attention."""

import math
from typing import Any

from eqsat.errors import UnsupportedError
from eqsat.frontends.aten.lowering import Lowering, Op, counting, each, math_dtype, reduced, times, widened
from eqsat.frontends.aten.reductions import softmax
from eqsat.frontends.terms import reshaped, spread
from eqsat.ir import build
from eqsat.ir.nodes import Node


def _product(x: Node, y: Node, x_summed: int = -1, y_summed: int = -2) -> Node:
    """Of matrices, or of stacks of them."""
    batch = tuple(range(x.rank - 2))
    return build.dot(x, y, build.DotAxes(batch, batch, (x_summed % x.rank,), (y_summed % y.rank,)))


def _matmul(op: Op, x: Node, y: Node, out_dtype: Any = None) -> Node:
    return _product(build.cast(x, math_dtype(op.dtype)), build.cast(y, math_dtype(op.dtype)))


def _add_product(op: Op, bias: Node, x: Node, y: Node, *, beta: Any = 1, alpha: Any = 1) -> Node:
    product = times(_matmul(op, x, y), alpha)
    return product if beta == 0 else each("add", product, times(build.cast(bias, product.dtype), beta))


def _for_each_head(x: Node, query: Node) -> Node:
    """Keys or values, of which one head may serve several of the query's."""
    batch, heads, *rest = x.shape
    grouped = (batch, heads, query.shape[1] // heads, *rest)
    x = widened(x)
    return x if heads == query.shape[1] else reshaped(spread(x, grouped, (0, 1, 3, 4)), (*query.shape[:2], *rest))


def _scale(query: Node, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _scores(query: Node, key: Node, dropout: float, is_causal: bool, mask: Node | None, scale: float | None) -> Node:
    if dropout:
        raise UnsupportedError("dropout")
    scores = times(_product(widened(query), _for_each_head(key, query), -1, -1), _scale(query, scale))
    if is_causal:
        rows, columns = scores.shape[2:]
        scores = each("select", each("le", counting(columns, 1, 2), counting(rows, 0, 2)), scores, -math.inf)
    return scores if mask is None else each("add", scores, build.cast(mask, scores.dtype))


def _attention(
    op: Op,
    query: Node,
    key: Node,
    value: Node,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Node | None = None,
    scale: float | None = None,
) -> list[Node]:
    weights, log_total = softmax(_scores(query, key, dropout_p, is_causal, attn_mask, scale), [3], allows_empty=True)
    return [_product(weights, _for_each_head(value, query)), log_total]


def _attention_backward(
    op: Op,
    grad: Node,
    query: Node,
    key: Node,
    value: Node,
    result: Node,
    log_total: Node,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Node | None = None,
    scale: float | None = None,
) -> list[Node]:
    def over_groups(x: Node) -> Node:
        batch, heads, *rest = x.shape
        if heads == key.shape[1]:
            return x
        return build.reduce("add", reshaped(x, (batch, key.shape[1], heads // key.shape[1], *rest)), [2])

    grad, scores = widened(grad), _scores(query, key, dropout_p, is_causal, attn_mask, scale)
    weights = each("exp", each("sub", scores, reshaped(log_total, (*log_total.shape, 1))))
    expected = reduced("add", each("mul", grad, widened(result)), [3])
    grad_weights = _product(grad, _for_each_head(value, query), -1, -1)
    grad_scores = times(each("mul", weights, each("sub", grad_weights, expected)), _scale(query, scale))
    return [
        _product(grad_scores, _for_each_head(key, query)),
        over_groups(_product(grad_scores, widened(query), -2, -2)),
        over_groups(_product(weights, grad, -2, -2)),
    ]


LOWERINGS: dict[str, Lowering] = {
    "mm": _matmul,
    "bmm": _matmul,
    "addmm.default": _add_product,
    "baddbmm.default": _add_product,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward,
}
