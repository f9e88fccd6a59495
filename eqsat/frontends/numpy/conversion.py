"""From what NumPy accepts as an operand, a dtype, a shape or an axis, to the one form that the IR takes."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.refusals import Untraceable, invalid
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import PYTHON_NUMBERS, Array, Traced
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import I64, NATIVE_DTYPES, DType, Shape, kind

_NATIVE = {dtype: dtype for dtype in NATIVE_DTYPES}


def native(dtype: Any) -> DType:
    found = _NATIVE.get(np.dtype(dtype))
    if found is None:
        raise Untraceable(f"the dtype {np.dtype(dtype)} is not compiled")
    return found


def leaves(value: Any) -> Iterator[Any]:
    """What nested lists and tuples hold."""
    if isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, list | tuple):
                yield from leaves(item)
            else:
                yield item
    else:
        yield value


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return change(value)
    items = [map_leaves(change, item) for item in value]
    return value._make(items) if hasattr(value, "_make") else tuple(items) if isinstance(value, tuple) else items


def known(value: Any, use: str) -> Any:
    """An argument that must be known while tracing, such as a width or a count."""
    return map_leaves(lambda x: x.known(use) if isinstance(x, Traced) else x, value)


def lift(x: Array, dtype: DType | None = None) -> Any:
    """`x` as a Traced. `dtype` is for what has none of its own."""
    if isinstance(x, Traced):
        return x.settle()
    if isinstance(x, list | tuple) and any(isinstance(leaf, Traced) for leaf in leaves(x)):
        if dtype is None:
            dtype = np.result_type(*{(k if isinstance(k, Traced) else np.asarray(k)).dtype for k in leaves(x)})
        parts = [convert(item, native(dtype)) for item in x]
        if len({part.shape for part in parts}) > 1:
            raise invalid(f"the items of an array have the shapes {' and '.join(str(p.shape) for p in parts)}")
        return Traced(build.concat([build.reshape(part, (1, *part.shape)) for part in parts], 0))
    if type(x) is not np.ndarray and not isinstance(x, np.generic) and hasattr(x, "__array_ufunc__"):
        raise Untraceable(f"a {type(x).__name__} has a meaning of its own, and is not compiled")
    array = np.asarray(x) if isinstance(x, np.ndarray | np.generic) else np.asarray(x, dtype)
    node = build.constant(array.astype(native(array.dtype.newbyteorder("=")), copy=False))
    if isinstance(x, np.generic) or type(x) in PYTHON_NUMBERS:
        return Traced(node, Flavour.SCALAR)
    traced = Traced(node)
    traced.buffer.known_layout = array.flags.c_contiguous
    if isinstance(x, np.ndarray):
        traced.buffer.plain, traced.writeable = (x, node), x.flags.writeable
    return traced


def adopt(value: Any) -> Any:
    """What NumPy itself has just made, with each array traced so that traced values can be written into it."""
    if type(value) is not np.ndarray:
        return map_leaves(adopt, value) if isinstance(value, list | tuple) else value
    traced = lift(value)
    traced.buffer.plain = None
    return traced


def convert(x: Array, dtype: DType) -> Node:
    """The value of `x` in a dtype, as an assignment converts it."""
    if type(x) in PYTHON_NUMBERS:
        return build.splat(x, dtype)
    x = x if isinstance(x, Traced) else lift(x, dtype)
    node = x.node
    if node.type.dtype is dtype:
        return node
    if x.flavour is Flavour.WEAK:
        _check_fits(node, dtype)
    if node.op == "splat":
        with np.errstate(all="ignore"):
            value = np.frombuffer(node.attr, node.dtype)
            return build.splat((value if kind(dtype) in "bc" else value.real).astype(dtype)[0], dtype, node.shape)
    return build.cast(node, dtype)


def _check_fits(number: Node, dtype: DType) -> None:
    if kind(number.dtype) == "c" and kind(dtype) in "iuf":
        raise TypeError(f"cannot convert a complex number to {dtype}")
    if kind(dtype) in "iu" and kind(number.dtype) != "b":
        limits = np.iinfo(dtype)
        if kind(number.dtype) == "f":
            number = build.pointwise("trunc", number)
        high = min(limits.max, np.iinfo(I64).max if number.dtype == I64 else 2**63 - 1024)
        inside = build.pointwise(
            "clamp", build.splat(limits.min, number.dtype), number, build.splat(high, number.dtype)
        )
        current().check(build.pointwise("ne", inside, number), OverflowError, f"a number is out of bounds for {dtype}")


def stretch(node: Node, shape: Shape) -> Node:
    """Broadcast as NumPy does, with no op where there is nothing to do."""
    if node.shape == shape:
        return node
    if node.rank > len(shape) or any(n not in (1, m) for n, m in zip(node.shape[::-1], shape[::-1])):
        raise invalid(f"could not broadcast from shape {node.shape} into shape {shape}")
    if node.op == "splat":
        return Node("splat", (), node.attr, node.type._replace(shape=shape))
    return build.broadcast(node, shape)


def reshaped(node: Node, shape: Sequence[int]) -> Node:
    return node if node.shape == tuple(shape) else build.reshape(node, tuple(shape))


def transposed(node: Node, order: Sequence[int]) -> Node:
    return node if list(order) == sorted(order) else build.transpose(node, order)


def common_shape(*shapes: Shape) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    try:
        return _broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise invalid(f"operands could not be broadcast together with shapes {listed}") from None


_broadcast_shapes = functools.lru_cache(1024)(np.broadcast_shapes)


def pointwise(op: str, *nodes: Node) -> Node:
    """A scalar op on operands that broadcast."""
    shape = common_shape(*[node.shape for node in nodes])
    return build.pointwise(op, *[stretch(node, shape) if node.shape else node for node in nodes])


def result(node: Node) -> Any:
    """A computed value, which NumPy gives as a scalar if it has no axes."""
    return Traced(node, Flavour.ARRAY if node.type.shape else Flavour.SCALAR)


def promoted(*operands: Array) -> DType:
    """The common dtype, to which Python numbers yield."""
    return native(np.result_type(*map(exemplar, operands)))


def exemplar(x: Array) -> Any:
    """What `np.result_type` treats as it would treat `x`."""
    if type(x) in PYTHON_NUMBERS:
        return type(x)()
    x = lift(x)
    return x.python_type() if x.flavour is Flavour.WEAK else x.dtype


def integers(values: Any) -> tuple[int, ...]:
    """One integer or several."""
    if isinstance(values, Traced):
        values = values.known("a shape or an axis")
    if isinstance(values, list | tuple | range) or (isinstance(values, np.ndarray) and values.ndim):
        return tuple(map(operator.index, values))
    return (operator.index(values),)


def shape_from(values: Any) -> Shape:
    shape = integers(values)
    if min(shape, default=0) < 0:
        raise invalid(f"negative dimensions are not allowed, as in {shape}")
    return shape


def axis_from(axis: Any, rank: int) -> int:
    return normalize_axis_index(operator.index(axis), rank)


def axes_from(axes: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axes is None else normalize_axis_tuple(integers(axes), rank)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies an index to one axis."""
    return (slice(None),) * axis + (index,)
