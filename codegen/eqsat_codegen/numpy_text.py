"""NumPy expressions for literals, scalar ops and views."""

import string
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir.build import DotAxes
from eqsat.ir.index import Index, Var
from eqsat.ir.nodes import Node, topological
from eqsat.ir.types import BOOL, NATIVE_DTYPES, DType, Shape, kind
from eqsat.ir.unfuse import unfuse

COMPARE, OR, XOR, AND, SUM, PRODUCT, UNARY, ATOM = range(8)


class Text(NamedTuple):
    """An expression. Its `shape` broadcasts to its node's, so a broadcast is written only where something needs it."""

    code: str
    shape: Shape
    binding: int = ATOM
    weak: str | None = None  # the same value as a Python literal, for use beside an array that gives it its dtype

    def at(self, binding: int) -> str:
        return self.code if self.binding >= binding else f"({self.code})"


def dtype_code(dtype: DType) -> str:
    return f"np.{dtype.name}" if hasattr(np, dtype.name) else f"ml_dtypes.{dtype.name}"


def tuple_code(items: Iterable[Any]) -> str:
    words = list(map(str, items))
    return f"({', '.join(words)}{',' * (len(words) == 1)})"


def number_code(value: Any, dtype: DType) -> str:
    """A Python literal that converts to exactly this value."""
    if kind(dtype) == "c":
        return f"complex({number_code(value.real, value.real.dtype)}, {number_code(value.imag, value.real.dtype)})"
    if kind(dtype) != "f":
        return repr(bool(value) if dtype == BOOL else int(value))
    exact = float(value)
    if not np.isfinite(exact):
        return "-" * bool(np.signbit(exact)) + ("np.nan" if np.isnan(exact) else "np.inf")
    with np.errstate(all="ignore"):
        short = float(str(value))
        return repr(short if dtype.type(short) == value else exact)


def literal(value: Any, dtype: DType) -> Text:
    number = number_code(value, dtype)
    is_weak = dtype in NATIVE_DTYPES and hasattr(np, dtype.name)
    return Text(f"{dtype_code(dtype)}({number})", (), ATOM, number if is_weak else None)


def array_code(array: np.ndarray) -> str:
    """An expression that makes a small array."""
    if not array.size:
        return f"np.zeros({array.shape}, {dtype_code(array.dtype)})"
    words = [number_code(value, array.dtype) for value in array.reshape(-1)]
    for extent in reversed(array.shape):
        words = [f"[{', '.join(words[k : k + extent])}]" for k in range(0, len(words), extent)]
    return f"np.array({words[0]}, {dtype_code(array.dtype)})"


_INFIX = {
    "add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT), "floor_div": ("//", PRODUCT),
    "mod": ("%", PRODUCT), "and": ("&", AND), "or": ("|", OR), "xor": ("^", XOR), "eq": ("==", COMPARE),
    "ne": ("!=", COMPARE), "lt": ("<", COMPARE), "le": ("<=", COMPARE), "gt": (">", COMPARE), "ge": (">=", COMPARE),
}  # fmt: skip
_PREFIX = {"neg": "-", "not": "~"}
# An op that is in no table has its own name in NumPy.
_UFUNCS = {
    "rem": "fmod", "pow": "power", "max": "maximum", "min": "minimum", "is_finite": "isfinite", "select": "where",
    "round_even": "rint", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh",
    "acosh": "arccosh", "atanh": "arctanh", "add": "add", "mul": "multiply", "sub": "subtract", "and": "bitwise_and",
    "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
# The kinds at which NumPy's op of that name means something else, or does not exist.
_UNLIKE_NUMPY = {"div": "iu", "rem": "iu", "pow": "iu", "atan2": "c"}
_FORMULAS = {"clamp": "np.minimum(np.maximum({1}, {0}), {2})", "rsqrt": "np.reciprocal(np.sqrt({0}))"}


def ufunc_code(op: str, dtype: DType) -> str | None:
    """The NumPy function that computes a scalar op on operands of this dtype, if there is one."""
    name = _UFUNCS.get(op, op)
    return f"np.{name}" if hasattr(np, name) and kind(dtype) not in _UNLIKE_NUMPY.get(op, "") else None


def scalar_op(node: Node, args: list[Text]) -> Text:
    op, dtype = node.attr, node.args[-1].dtype
    rank = max(len(arg.shape) for arg in args)
    padded = [(1,) * (rank - len(arg.shape)) + arg.shape for arg in args]
    shape = tuple(next((n for n in extents if n != 1), 1) for extents in zip(*padded))
    if op in ("cast", "bitcast"):
        source = args[0].at(ATOM) + ".real" * (kind(dtype) == "c" and kind(node.dtype) not in "cb" and op == "cast")
        return Text(f"{source}.{'astype' if op == 'cast' else 'view'}({dtype_code(node.dtype)})", shape)
    if op in _FORMULAS:
        return Text(_FORMULAS[op].format(*(arg.code for arg in args)), shape)
    if op in _PREFIX:
        return Text(_PREFIX[op] + args[0].at(ATOM), shape, UNARY)
    is_infix = op in _INFIX and kind(dtype) not in _UNLIKE_NUMPY.get(op, "")
    if not is_infix and ufunc_code(op, dtype) is None:
        operands = ", ".join(arg.code for arg in args)
        return Text(f'evaluate("{op}", np.dtype({dtype_code(node.dtype)}), {operands})', shape)
    first = int(op == "select")
    if any(arg.weak is None for arg in args[first:]):
        # Python's complex has operators of its own that would take a float64 scalar as a Python float.
        args[first:] = [Text(x.weak, (), UNARY) if x.weak and kind(dtype) != "c" else x for x in args[first:]]
    if is_infix:
        symbol, binding = _INFIX[op]
        return Text(f"{args[0].at(max(binding, OR))} {symbol} {args[1].at(binding + 1)}", shape, binding)
    return Text(f"{ufunc_code(op, dtype)}({', '.join(arg.code for arg in args)})", shape)


def subscript(parts: list[str]) -> str:
    while parts and parts[-1] == ":":
        parts = parts[:-1]
    return f"[{', '.join(parts)}]" if parts else ""


def range_code(start: int, step: int, size: Any, extent: Any) -> str:
    """A Python slice of `size` steps along an axis."""
    if size == 0:
        return ":0"
    stop = ""
    if isinstance(size, int):
        past = start + step * size
        if past >= 0 and (step < 0 or not isinstance(extent, int) or past < extent):
            stop = str(past - step + (1 if step > 0 else -1))
    is_first = start == 0 if step > 0 else isinstance(extent, int) and start == extent - 1
    return f"{'' if is_first else start}:{stop}" + (f":{step}" if step != 1 else "")


def index_code(index: Index, grid: str) -> str:
    """An index, over the sparse coordinates that the variable `grid` holds."""
    words = []
    for atom, coefficient in index.terms:
        if type(atom) is Var:
            word = f"{grid}[{atom.axis}]"
        else:
            word = f"({index_code(atom.of, grid)}) // {atom.divisor} % {atom.extent}"
        words.append(word if coefficient == 1 else f"{word} * {coefficient}")
    return " + ".join(words + [str(index.offset)] * bool(index.offset or not words))


def contraction(node: Node, left: Text, right: Text) -> Text:
    left_batch, right_batch, left_summed, right_summed = node.attr
    ranks, batch = (len(left.shape), len(right.shape)), tuple(range(len(left_batch)))
    is_stack = left_batch == right_batch == batch and ranks[0] == ranks[1] == len(batch) + 2
    is_plain = not left_batch and ranks[1] in (1, 2)
    if (is_stack or is_plain) and left_summed == (ranks[0] - 1,) and right_summed == (len(batch),):
        return Text(f"{left.at(PRODUCT)} @ {right.at(UNARY)}", node.shape, PRODUCT)
    if not left_batch:
        return Text(f"np.tensordot({left.code}, {right.code}, {(left_summed, right_summed)})", node.shape)
    fresh = iter(string.ascii_letters)
    on_left = [next(fresh) for _ in left.shape]
    paired = dict(zip(right_batch + right_summed, left_batch + left_summed))
    on_right = [on_left[paired[axis]] if axis in paired else next(fresh) for axis in range(ranks[1])]
    kept = [on_left[axis] for axis in left_batch] + [a for a in on_left + on_right if (a in on_left) != (a in on_right)]
    letters = f"{''.join(on_left)},{''.join(on_right)}->{''.join(kept)}"
    return Text(f'np.einsum("{letters}", {left.code}, {right.code})', node.shape)


def kernel_ops(generic: Node) -> Node:
    """A generic as tensor ops. Its reductions run over the last axes, and read better with the axes that they mean."""
    value, new = unfuse(generic), {arg: arg for arg in generic.args}
    for node in topological([value], set(generic.args).__contains__):
        plain = new[node] = node.with_args(new[arg] for arg in node.args)
        if node.op == "reduce":
            x, (axes,) = _untransposed(plain.args[0], [node.attr[1]], generic)
            new[node] = Node("reduce", [x], (node.attr[0], tuple(sorted(axes))), node.type)
        elif node.op == "dot":
            (left, on_left), (right, on_right) = (
                _untransposed(plain.args[k], node.attr[k::2], generic) for k in (0, 1)
            )
            new[node] = Node("dot", (left, right), DotAxes(on_left[0], on_right[0], on_left[1], on_right[1]), node.type)
    return new[value]


def _untransposed(x: Node, groups: Sequence[tuple[int, ...]], generic: Node) -> tuple[Node, Sequence[tuple[int, ...]]]:
    """What a transpose is of, and the same axes there, if all the other axes keep their order."""
    if x.op != "transpose" or x in generic.args:
        return x, groups
    rest = [source for axis, source in enumerate(x.attr) if not any(axis in group for group in groups)]
    return (
        (x.args[0], [tuple(x.attr[axis] for axis in group) for group in groups])
        if rest == sorted(rest)
        else (x, groups)
    )
