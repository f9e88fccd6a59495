"""The ops that run as calls to NumPy or SciPy, and are printed as they came."""

import functools
import importlib.util
import re
from collections.abc import Sequence
from typing import Any

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir import random_bits, solvers, sorting
from eqsat.frontends.mlir.attributes import integers, keyword, number
from eqsat.frontends.mlir.reader import Lowering, Reader, require_static, result_dtype
from eqsat.frontends.mlir.reductions import scalar_region
from eqsat.frontends.mlir.syntax import Op, dictionary
from eqsat.ir.mlir_notes import parse_type
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import Shape, TensorType

_ANNOTATIONS = ("Sharding", "LayoutConstraint", "annotate_device_placement")


def _call(reader: Reader, op: Op, operands: Sequence[Node], shapes: Sequence[Shape], *call: Any) -> list[Node]:
    """`call` is a function and its first arguments, which together name the callee."""
    settings = [sorting.fingerprint(x) if isinstance(x, Program) else str(x) for x in call[1:]]
    return reader.opaque(
        op, operands, f"{call[0].__name__}({', '.join(settings)})", functools.partial(call[0], *call[1:]), shapes
    )


def _result_types(op: Op) -> list[TensorType]:
    types: list[Any] = [parse_type(text) for text in op.result_types]
    if any(type_ is None or None in type_.shape for type_ in types):
        raise UnsupportedError("needs results with static shapes")
    return [TensorType(type_.dtype, type_.shape) for type_ in types]


def _sort(reader: Reader, op: Op, *operands: Node) -> list[Node]:
    comparator, _ = scalar_region(reader, op)
    axis, count = number(op.get("dimension"), -1) % operands[0].rank, len(operands)
    keys = sorting.sort_keys(comparator, count)
    method = (sorting.sort_by_keys, *keys) if keys else (sorting.merge_sort, comparator)
    return _call(reader, op, operands, [x.shape for x in operands], *method, axis, count)


def _top_k(reader: Reader, op: Op, x: Node) -> list[Node]:
    k = number(op.get("k"))
    return _call(reader, op, [x], [(*x.shape[:-1], k)] * 2, sorting.top_k, k)


def _fft(reader: Reader, op: Op, x: Node) -> list[Node]:
    transform, lengths = keyword(op.get("fft_type")).lower(), tuple(integers(op.get("fft_length")))
    require_static(x)
    shape = x.shape
    if lengths and transform in ("rfft", "irfft"):
        shape = (*shape[:-1], lengths[-1] // 2 + 1 if transform == "rfft" and lengths[-1] else lengths[-1])
    elif lengths:  # between complex numbers, the attribute only counts the axes
        lengths = shape[-len(lengths) :]
    return _call(reader, op, [x], [shape], solvers.fft, transform, lengths, TensorType(result_dtype(op), shape))


def _cholesky(reader: Reader, op: Op, a: Node) -> list[Node]:
    return _call(reader, op, [a], [a.shape], solvers.cholesky, op.get("lower") == "true")


def _triangular_solve(reader: Reader, op: Op, a: Node, b: Node) -> list[Node]:
    flags = (op.get(name) == "true" for name in ("left_side", "lower", "unit_diagonal"))
    transpose = {"TRANSPOSE": "T", "ADJOINT": "C"}.get(keyword(op.get("transpose_a")), "N")
    return _call(reader, op, [a, b], [b.shape], solvers.triangular_solve, *flags, transpose)


def _random_bits(reader: Reader, op: Op, state: Node) -> list[Node]:
    generator = random_bits.threefry if keyword(op.get("rng_algorithm")) == "THREE_FRY" else random_bits.philox
    if state.rank != 1 or state.type.nbytes not in (16, 24):
        raise UnsupportedError("the state must hold two or three 64-bit words")
    bits = _result_types(op)[1]
    return _call(reader, op, [state], [state.shape, bits.shape], generator, *bits)


def _custom_call(reader: Reader, op: Op, *operands: Node) -> Sequence[Node]:
    target = op.get("call_target_name")[1:-1]
    if target in _ANNOTATIONS and reader.reading.to_run:
        return operands
    routine = re.fullmatch(r"lapack_([sdcz](\w+))_ffi", target)
    if not routine or routine[2] not in solvers.LAPACK:
        raise UnsupportedError(f"eqsat cannot run the target @{target}")
    if importlib.util.find_spec("scipy") is None:
        raise UnsupportedError(f"@{target} needs SciPy: run pip install scipy")
    options = dictionary((op.get("mhlo.backend_config") or op.get("backend_config"))[1:-1])
    flags = {name: chr(number(value)) for name, value in options.items()}
    types = _result_types(op)
    return _call(reader, op, operands, [type_.shape for type_ in types], solvers.lapack, routine[1], flags, types)


LOWERINGS: dict[str, Lowering] = {
    "chlo.top_k": _top_k,
    "stablehlo.cholesky": _cholesky,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.fft": _fft,
    "stablehlo.rng_bit_generator": _random_bits,
    "stablehlo.sort": _sort,
    "stablehlo.triangular_solve": _triangular_solve,
}
