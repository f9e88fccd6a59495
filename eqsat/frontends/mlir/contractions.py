"""StableHLO's `dot` and `dot_general`, and the precision that they share with `convolution`."""

import ml_dtypes

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir.attributes import fields
from eqsat.frontends.mlir.reader import Lowering, Reader, result_dtype
from eqsat.frontends.mlir.syntax import Op, dictionary
from eqsat.ir import build
from eqsat.ir.mlir_notes import parse_type
from eqsat.ir.nodes import Node
from eqsat.ir.types import F32, HALVES, DType, kind, width

_GENERALITY = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def contraction_dtype(dtype: DType, *operands: Node) -> DType:
    """The dtype in which to multiply and add, for a result of `dtype`."""
    # Cast to the result's kind first, an operand could lose its fraction or its imaginary part.
    dtype = max((dtype, *(x.dtype for x in operands)), key=lambda type_: _GENERALITY[kind(type_)])
    widest = max((dtype, *(x.dtype for x in operands if kind(x.dtype) == kind(dtype))), key=width)
    if widest == ml_dtypes.float8_e8m0fnu:
        raise UnsupportedError("f8E8M0FNU has no zero for a sum to start from")
    return F32 if widest in HALVES and any(x.dtype != widest for x in operands) else widest


def note_precision(reader: Reader, op: Op) -> None:
    """eqsat's own contractions take no shortcuts, but the compiler of a module that it prints must be told not to."""
    reader.reading.is_precise |= "HIGH" in op.get("precision_config") or bool(op.get("algorithm"))


def _accumulated_in(reader: Reader, algorithm: str, dtype: DType) -> DType:
    """An algorithm sets a least precision: like XLA on a CPU, eqsat does not round the operands to its types."""
    if not reader.reading.to_run:
        raise UnsupportedError("only the op itself can ask another compiler for an algorithm")
    asked = parse_type(dictionary(algorithm[algorithm.index("<") + 1 : -1])["accumulation_type"])
    return max(dtype, asked.dtype, key=width) if asked and kind(asked.dtype) == kind(dtype) else dtype


def _contract(reader: Reader, op: Op, left: Node, right: Node, axes: build.DotAxes) -> Node:
    note_precision(reader, op)
    pairs = dict(zip((*axes.right_batch, *axes.right_summed), (*axes.left_batch, *axes.left_summed)))
    right = reader.shaped(right, tuple(left.shape[pairs[k]] if k in pairs else n for k, n in enumerate(right.shape)))
    dtype = contraction_dtype(result_dtype(op), left, right)
    if algorithm := op.get("algorithm"):
        dtype = _accumulated_in(reader, algorithm, dtype)
    return build.cast(build.dot(build.cast(left, dtype), build.cast(right, dtype), axes), result_dtype(op))


def _dot_general(reader: Reader, op: Op, left: Node, right: Node) -> Node:
    given = fields(op.get("dot_dimension_numbers"))
    names = (f"{side}_{role}_dimensions" for role in ("batching", "contracting") for side in ("lhs", "rhs"))
    return _contract(reader, op, left, right, build.DotAxes(*(tuple(given.get(name, ())) for name in names)))


def _dot(reader: Reader, op: Op, left: Node, right: Node) -> Node:
    return _contract(reader, op, left, right, build.DotAxes((), (), (left.rank - 1,), (0,)))


LOWERINGS: dict[str, Lowering] = {"stablehlo.dot": _dot, "stablehlo.dot_general": _dot_general}
