"""float16 and bfloat16, which registers hold as float32. LLVM's own conversions mostly need compiler-rt."""

import math

from eqsat.ir.types import BF16, DType
from eqsat_codegen.native.scalar.vectors import Vec, at_least, at_most, copysign, where

_REBIAS = (127 - 15) << 23


def _converts_float16(x: Vec) -> bool:
    return x.has("f16c") or x.fn.module.machine.triple.startswith(("aarch64", "arm64"))


def round_to_half(x: Vec, dtype: DType) -> Vec:
    """The nearest 16-bit float, ties to even."""
    if dtype == BF16:
        bits = x.bits()
        nearest = where(x.is_nan(), 0x7FC00000, bits + (((bits >> 16) & 1) + 0x7FFF))
        return (nearest & 0xFFFF0000).as_float()
    if _converts_float16(x):
        return x.to("half").to("float")
    # Adding a power of two that is 13 binades up leaves just the 11 bits that float16 has.
    binade = (x.bits() & 0x7F800000).as_float()
    shifter = at_most(at_least(binade, 2.0**-14), 2.0**15) * 2.0**13
    magnitude = (abs(x) + shifter) - shifter
    return copysign(where(magnitude > 65504, math.inf, magnitude), x)


def round_to_odd(x: Vec) -> Vec:
    """float64 as float32, with a last bit that records any loss, so that rounding it again does no harm."""
    nearest = x.to("float")
    back = nearest.to("double")
    toward_zero = nearest.bits() - (abs(back) > abs(x)).to("i32")
    return (toward_zero | back.compare("one", x).to("i32")).as_float()


def encode_half(x: Vec, dtype: DType) -> Vec:
    """The 16 bits of a value that is already rounded."""
    if dtype == BF16:
        return (x.bits().unsigned >> 16).to("i16")
    if _converts_float16(x):
        return x.to("half").bits()
    magnitude = abs(x)
    finite = where(magnitude < 2.0**-14, (magnitude + 0.5).bits() & 0x3FF, (magnitude.bits() - _REBIAS) >> 13)
    unsigned = where(magnitude < math.inf, finite, (magnitude.bits() >> 13) & 0x7FFF)
    return (unsigned | ((x.bits() >> 16) & 0x8000)).to("i16")


def decode_half(stored: Vec, dtype: DType) -> Vec:
    if dtype == BF16:
        return (stored.unsigned.to("i32") << 16).as_float()
    if _converts_float16(stored):
        return stored.as_float().to("float")
    wide = stored.with_sign(True).to("i32")
    unsigned = wide & 0x7FFF
    normal = (unsigned << 13) + _REBIAS
    finite = where(unsigned < 0x400, unsigned.to("float") * 2.0**-24, normal.as_float())
    return copysign(where(unsigned < 0x7C00, finite, (normal + _REBIAS).as_float()), wide.as_float())
