"""CHLO. An op is a scalar op of the IR where there is one, and otherwise MLIR's own definition in StableHLO."""

import functools

from eqsat.errors import ProgramError, UnsupportedError
from eqsat.frontends.mlir.parsing import parse
from eqsat.frontends.mlir.reader import Lowering, Reader, require_static, result_dtype
from eqsat.frontends.mlir.stablehlo import constant
from eqsat.frontends.mlir.syntax import Block, Op
from eqsat.frontends.mlir.terms import of_operands
from eqsat.frontends.terms import apply, filled
from eqsat.ir import build
from eqsat.ir.mlir_notes import element_type
from eqsat.ir.nodes import Node
from eqsat.ir.types import integer, kind, width

# For real operands. Not sinh and cosh, whose definitions round several ULP away from the exact value.
_SAME_NAME = "acos acosh asin asinh atan atanh erf erfc tan"
_SCALAR_OPS = {f"chlo.{name}": name for name in _SAME_NAME.split()} | {"chlo.next_after": "nextafter"}
_DEFINED = "bessel_i1e cosh digamma erf_inv is_inf is_neg_inf is_pos_inf lgamma polygamma ragged_dot sinh square zeta"
_BROADCASTING = (
    "add and atan2 compare complex divide maximum minimum multiply next_after or polygamma power remainder select"
    " shift_left shift_right_arithmetic shift_right_logical subtract xor zeta"
)


@functools.lru_cache(maxsize=256)
def _definition(name: str, properties: str, operand_types: tuple[str, ...], result_type: str) -> Block:
    names = [f"%x{k}" for k in range(len(operand_types))]
    text = f"""func.func @f({", ".join(map(": ".join, zip(names, operand_types)))}) -> {result_type} {{
        %y = "{name}"({", ".join(names)}) {{{properties}}} : ({", ".join(operand_types)}) -> {result_type}
        return %y : {result_type}
    }}"""
    try:
        module, _ = parse(text, name, "builtin.module(func.func(chlo-legalize-to-stablehlo))")
    except ProgramError:
        raise UnsupportedError("has no definition in StableHLO for these types") from None
    return module.blocks[0].ops[0].blocks[0]


def _tensor_type(shape: tuple[int, ...], element: str) -> str:
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def _defined(reader: Reader, op: Op, *operands: Node) -> list[Node]:
    require_static(*operands)
    types = tuple(_tensor_type(x.shape, element_type(x.dtype)) for x in operands)
    result_type = op.result_types[0]
    if "?" in result_type:
        result_type = _tensor_type(max((x.shape for x in operands), key=len), element_type(result_dtype(op)))
    properties = ", ".join(map(" = ".join, op.properties.items()))
    block = _definition(op.name, properties, types, result_type)
    return reader.expansion(op, block, operands)


def _scalar(reader: Reader, op: Op, *operands: Node) -> Node | list[Node]:
    if kind(operands[0].dtype) == "c":
        return _defined(reader, op, *operands)
    return reader.pointwise(_SCALAR_OPS[op.name], *operands)


def _high_product(left: Node, right: Node) -> Node:
    bits = width(left.dtype)
    if bits > 32:
        raise UnsupportedError("takes integers of up to 32 bits")
    wide = integer(2 * bits, signed=kind(left.dtype) == "i")
    return build.cast(
        apply("shr_logical", apply("mul", build.cast(left, wide), build.cast(right, wide)), bits), left.dtype
    )


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_SCALAR_OPS, _scalar),
    **{f"chlo.{name}": _defined for name in _DEFINED.split()},
    **{f"chlo.broadcast_{name}": _defined for name in _BROADCASTING.split()},
    "chlo.conj": lambda reader, op, x: apply("conj", x) if kind(x.dtype) == "c" else x,
    "chlo.constant": constant,
    "chlo.constant_like": lambda reader, op, x: filled(constant(reader, op), x.shape),
    "chlo.mulhi": of_operands(_high_product),
}
