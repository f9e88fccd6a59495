"""The arith, math, complex, index and affine ops, on scalars or elementwise on tensors."""

import ast
import functools
from collections.abc import Callable

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir.attributes import AffineMap, from_words, keyword, number
from eqsat.frontends.mlir.reader import Lowering, Reader, result_dtype, result_shape
from eqsat.frontends.mlir.stablehlo import constant
from eqsat.frontends.mlir.syntax import Op, split
from eqsat.frontends.mlir.terms import as_unsigned, of_operands, reinterpreted, scalar_op
from eqsat.frontends.terms import apply
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import BOOL, F32, F64, HALVES, I64, integer, kind, width

_FUNCTIONS = "sqrt rsqrt exp expm1 log log1p sin cos tan tanh atan2"
_DIRECT = {
    "arith": "addf:add subf:sub mulf:mul divf:div remf:rem negf:neg maximumf:max minimumf:min maxnumf:fmax"
    " minnumf:fmin andi:and ori:or xori:xor select",
    "math": f"{_FUNCTIONS} cbrt exp2 log2 log10 asin acos atan sinh cosh asinh acosh atanh erf erfc floor ceil trunc"
    " copysign absf:abs absi:abs powf:pow ipowi:pow round:round_away roundeven:round_even ctlz:clz ctpop:popcount"
    " isfinite:is_finite",
    "complex": f"{_FUNCTIONS} abs add sub mul div neg pow conj eq neq:ne re:real im:imag create:complex sign:signum",
    "index": "and or xor",
}
_INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
_AFFINE = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floor_div", ast.Mod: "mod"}


def _as_signed(x: Node) -> Node:
    """As a signed number, a true `i1` is -1."""
    return apply("neg", build.cast(x, integer(8))) if x.dtype == BOOL else reinterpreted(x, integer(width(x.dtype)))


def _wrapped(x: Node, like: Node) -> Node:
    return build.cast(apply("and", x, 1) if like.dtype == BOOL else x, like.dtype)


def _signed(function: str | Callable[..., Node]) -> Lowering:
    compute = functools.partial(apply, function) if isinstance(function, str) else function
    return of_operands(lambda *xs: _wrapped(compute(*map(_as_signed, xs)), xs[0]))


def _unsigned(function: str | Callable[..., Node]) -> Lowering:
    compute = functools.partial(apply, function) if isinstance(function, str) else function

    def widened(x: Node) -> Node:
        return build.cast(x, integer(8, signed=False)) if x.dtype == BOOL else as_unsigned(x)

    return of_operands(lambda *xs: _wrapped(compute(*map(widened, xs)), xs[0]))


def _ceil_div(a: Node, b: Node) -> Node:
    return apply("add", apply("floor_div", a, b), build.cast(apply("ne", apply("mod", a, b), 0), a.dtype))


def _conversion(read: Callable[[Node], Node], unsigned_result: bool = False) -> Lowering:
    def lower(reader: Reader, op: Op, x: Node, *_: Node) -> Node:
        dtype = result_dtype(op)
        if op.get("roundingmode") and number(op.get("roundingmode")):
            raise UnsupportedError("rounds only to the nearest even")
        if dtype == BOOL:
            return apply("ne", apply("and", build.cast(x, I64) if kind(x.dtype) == "f" else x, 1), 0)
        between = integer(width(dtype), signed=False) if unsigned_result else dtype
        return build.cast(build.cast(read(x), between), dtype)

    return lower


def _compare_integers(reader: Reader, op: Op, left: Node, right: Node) -> Node:
    predicate = _INTEGER_PREDICATES[number(op.get("predicate"))] if op.get("predicate") else keyword(op.get("pred"))
    read = {"s": _as_signed, "u": as_unsigned}.get(predicate[0], lambda x: x)
    return reader.pointwise(predicate[-2:], read(left), read(right))


def _compare_floats(reader: Reader, op: Op, *operands: Node) -> Node:
    left, right = reader.alike(*operands)
    predicate = _FLOAT_PREDICATES.split()[number(op.get("predicate"))]
    if predicate in ("false", "true"):
        return build.splat(predicate == "true", BOOL, left.shape)
    if predicate in ("oeq", "ogt", "oge", "olt", "ole", "une"):
        return apply(predicate[1:], left, right)
    if predicate in ("ord", "uno"):
        test, joint = ("eq", "and") if predicate == "ord" else ("ne", "or")
        return apply(test, left, left) if left is right else apply(joint, *(apply(test, x, x) for x in (left, right)))
    if predicate in ("one", "ueq"):
        apart = apply("or", apply("lt", left, right), apply("gt", left, right))
        return apart if predicate == "one" else apply("not", apart)
    return apply("not", apply({"ugt": "le", "uge": "lt", "ult": "ge", "ule": "gt"}[predicate], left, right))


def _same_bits(reader: Reader, op: Op, *operands: Node) -> Node:
    """A cast that keeps every bit and the shape, as between signless and unsigned integers."""
    if len(operands) != 1 or len(op.results) != 1:
        raise UnsupportedError("casts one value to one value only")
    (x,), dtype = operands, result_dtype(op)
    mixes_complex = x.dtype != dtype and "c" in (kind(x.dtype), kind(dtype))
    if width(x.dtype) != width(dtype) or x.rank != len(result_shape(op)) or mixes_complex:
        raise UnsupportedError("the types differ in more than their reading of the bits")
    return reinterpreted(x, dtype)


def _complex_constant(reader: Reader, op: Op) -> Node:
    words = [part.split()[0] for part in split(op.get("value")[1:-1])]
    return build.constant(from_words(words, result_dtype(op)).reshape(()))


def _fused_multiply_add(a: Node, b: Node, c: Node) -> Node:
    """Products of narrower floats are exact in float64, and rounding the sum to odd makes two roundings one."""
    if a.dtype not in (F32, *HALVES):
        raise UnsupportedError(f"has no exact form for {a.dtype}")
    product, addend = apply("mul", build.cast(a, F64), build.cast(b, F64)), build.cast(c, F64)
    near = apply("add", product, addend)
    part = apply("sub", near, product)
    error = apply("add", apply("sub", product, apply("sub", near, part)), apply("sub", addend, part))
    is_even = apply("eq", apply("and", reinterpreted(near, I64), 1), 0)
    moves = apply("and", is_even, apply("gt", apply("abs", error), 0))
    odd = apply("nextafter", near, apply("copysign", float("inf"), error))
    return build.cast(apply("select", moves, odd, near), a.dtype)


def _trailing_zeros(x: Node) -> Node:
    return apply("popcount", apply("and", apply("not", x), apply("sub", x, 1)))


def _affine_value(expression: ast.expr, values: dict[str, Node]) -> Node:
    if isinstance(expression, ast.Name):
        return values[expression.id]
    if isinstance(expression, ast.UnaryOp):
        return apply("neg", _affine_value(expression.operand, values))
    if not isinstance(expression, ast.BinOp):
        return build.splat(ast.literal_eval(expression), I64)
    sides = _affine_value(expression.left, values), _affine_value(expression.right, values)
    return _ceil_div(*sides) if isinstance(expression.op, ast.MatMult) else apply(_AFFINE[type(expression.op)], *sides)


def _affine(joint: str) -> Lowering:
    def lower(reader: Reader, op: Op, *operands: Node) -> Node:
        affine_map = AffineMap(op.get("map"))
        values = (_affine_value(result, dict(zip(affine_map.inputs, operands))) for result in affine_map.results)
        return functools.reduce(functools.partial(apply, joint), values)

    return lower


def _named(lowering: Lowering, *names: str) -> dict[str, Lowering]:
    return dict.fromkeys(names, lowering)


LOWERINGS: dict[str, Lowering] = {
    **{
        f"{dialect}.{entry.split(':')[0]}": scalar_op(entry.split(":")[-1])
        for dialect, entries in _DIRECT.items()
        for entry in entries.split()
    },
    **_named(constant, "arith.constant", "index.constant", "index.bool.constant"),
    **_named(_signed("add"), "arith.addi", "index.add"),
    **_named(_signed("sub"), "arith.subi", "index.sub"),
    **_named(of_operands(functools.partial(apply, "mul")), "arith.muli", "index.mul"),
    **_named(_signed("div"), "arith.divsi", "index.divs"),
    **_named(_unsigned("div"), "arith.divui", "index.divu"),
    **_named(_signed("rem"), "arith.remsi", "index.rems"),
    **_named(_unsigned("rem"), "arith.remui", "index.remu"),
    **_named(_signed("floor_div"), "arith.floordivsi", "index.floordivs"),
    **_named(_signed(_ceil_div), "arith.ceildivsi", "index.ceildivs"),
    **_named(_unsigned(_ceil_div), "arith.ceildivui", "index.ceildivu"),
    **_named(_signed("max"), "arith.maxsi", "index.maxs"),
    **_named(_signed("min"), "arith.minsi", "index.mins"),
    **_named(_unsigned("max"), "arith.maxui", "index.maxu"),
    **_named(_unsigned("min"), "arith.minui", "index.minu"),
    **_named(_signed("shl"), "arith.shli", "index.shl"),
    **_named(_signed("shr_arith"), "arith.shrsi", "index.shrs"),
    **_named(_signed("shr_logical"), "arith.shrui", "index.shru"),
    **_named(_compare_integers, "arith.cmpi", "index.cmp"),
    **_named(_conversion(_as_signed), "arith.extsi", "arith.sitofp", "arith.index_cast", "index.casts"),
    **_named(_conversion(as_unsigned), "arith.extui", "arith.uitofp", "arith.index_castui", "index.castu"),
    **_named(_conversion(lambda x: x), "arith.trunci", "arith.extf", "arith.truncf", "arith.convertf", "arith.fptosi"),
    **_named(_same_bits, "arith.bitcast", "tensor.bitcast", "builtin.unrealized_conversion_cast"),
    "flow.tensor.bitcast": lambda reader, op, x, *sizes: _same_bits(reader, op, x),
    "affine.apply": _affine("add"),
    "affine.max": _affine("max"),
    "affine.min": _affine("min"),
    "arith.cmpf": _compare_floats,
    "arith.fptoui": _conversion(lambda x: x, unsigned_result=True),
    "complex.angle": of_operands(lambda x: apply("atan2", apply("imag", x), apply("real", x))),
    "complex.constant": _complex_constant,
    "math.clampf": of_operands(lambda x, low, high: apply("clamp", low, x, high)),
    "math.cttz": of_operands(_trailing_zeros),
    "math.fma": of_operands(_fused_multiply_add),
    "math.fpowi": of_operands(lambda x, n: build.cast(apply("pow", build.cast(x, F64), build.cast(n, F64)), x.dtype)),
    "math.isinf": of_operands(lambda x: apply("eq", apply("abs", x), float("inf"))),
    "math.isnan": of_operands(lambda x: apply("ne", x, x)),
    "math.sincos": lambda reader, op, x: [apply("sin", x), apply("cos", x)],
}
