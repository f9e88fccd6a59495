"""The AVX-512 instructions that LLVM does not reach from portable IR, on any number of lanes.

On a target without them they abort the process, so each use stands behind `available`.
"""

from collections.abc import Sequence

from eqsat_codegen.native.llvm_text import Operand, vector
from eqsat_codegen.native.scalar.vectors import Vec, literal
from eqsat_codegen.native.shuffles import joined, shuffle

_CURRENT_ROUNDING = Operand("i32", "4")


def available(x: Vec) -> bool:
    return x.has("avx512f") and x.has("avx512dq")


def _by_register(name: str, model: Vec, *args: Vec | Operand) -> Vec:
    """Call an intrinsic on each 512 bits of the vectors. A short vector is padded with zeros."""
    fn, lanes, full = model.fn, model.lanes, 512 // model.width

    def piece(x: Vec | Operand, start: int) -> Operand:
        if not isinstance(x, Vec):
            return x
        if lanes == full:
            return x.operand
        return shuffle(fn, x.operand, x.like(0).operand, [min(k, lanes) for k in range(start, start + full)])

    pieces = [
        fn.call(vector(full, model.element), f"llvm.x86.avx512.{name}.512", *(piece(x, start) for x in args))
        for start in range(0, lanes, full)
    ]
    return Vec(fn, shuffle(fn, pieces[0], None, range(lanes)) if lanes < full else joined(fn, pieces))


def _unmasked(name: str, x: Vec, *args: Vec | Operand, last: Sequence[Operand] = (_CURRENT_ROUNDING,)) -> Vec:
    full = 512 // x.width
    no_mask = Operand(vector(full, x.element), "zeroinitializer"), Operand(f"i{full}", "-1")
    return _by_register(f"{name}.{'ps' if x.single else 'pd'}", x, x, *args, *no_mask, *last)


def scale(x: Vec, exponent: Vec) -> Vec:
    """x * 2 ** floor(exponent), for any exponent."""
    return _unmasked("mask.scalef", x, exponent)


def exponent(x: Vec) -> Vec:
    """floor(log2(|x|)) as a float, with subnormals, 0, infinity and NaN right."""
    return _unmasked("mask.getexp", x)


def mantissa(x: Vec) -> Vec:
    """In [1, 2). It is 1 for a zero or +infinity, and NaN for a negative number."""
    return _unmasked("mask.getmant", x, Operand("i32", str(0b1100)))


def limit_magnitude(x: Vec, bound: float) -> Vec:
    """Clamp to [-bound, bound]. A quiet NaN becomes one of the two."""
    return _unmasked("mask.range", x, x.like(bound), Operand("i32", str(0b0010)))


def rough_rsqrt(x: Vec) -> Vec:
    """Good to 14 bits."""
    return _unmasked("rsqrt14", x, last=())


def look_up(table: Sequence[float], index: Vec) -> Vec:
    """The entries at an index's low bits, from a table that fills one or two registers. They are as wide as it is."""
    model = Vec(index.fn, Operand(vector(index.lanes, "float" if index.width == 32 else "double"), "poison"))
    full = 512 // index.width
    entries = [literal(entry, model.element) for entry in table]
    first, *second = (
        Operand(vector(full, model.element), f"<{', '.join(entries[k : k + full])}>")
        for k in range(0, len(table), full)
    )
    if second:
        return _by_register(f"vpermi2var.{'ps' if model.single else 'pd'}", model, first, index, *second)
    return _by_register(f"permvar.{'sf' if model.single else 'df'}", model, first, index)
