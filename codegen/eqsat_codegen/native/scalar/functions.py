"""The real functions that are within 2 ULP."""

from collections.abc import Callable

from eqsat_codegen.native.scalar import exponentials, logarithms, powers, trigonometry
from eqsat_codegen.native.scalar.library import call_library
from eqsat_codegen.native.scalar.vectors import Vec

_INLINE: dict[str, Callable[..., Vec]] = {
    "pow": powers.power,
    "cbrt": powers.cbrt,
    "hypot": powers.hypot,
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "expm1": exponentials.expm1,
    "logistic": exponentials.logistic,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "erf": exponentials.erf,
    "erfc": exponentials.erfc,
    "log": logarithms.log,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "log1p": logarithms.log1p,
    "asinh": logarithms.asinh,
    "acosh": logarithms.acosh,
    "atanh": logarithms.atanh,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "asin": trigonometry.asin,
    "acos": trigonometry.acos,
    "atan": trigonometry.atan,
    "atan2": trigonometry.atan2,
}
# The C library's float64 versions of these come near 2 ULP or pass it.
_NEED_EXTENDED = frozenset({"erfc", "log10", "asinh", "acosh", "atanh"})
# These recover a product's rounding error with a fused multiply-add, and call the library on a target that has none.
_NEED_FMA = _NEED_EXTENDED | {"pow", "log2", "sin", "cos", "tan"}


def real_function(name: str, *args: Vec) -> Vec:
    x = args[0]
    if name == "rsqrt":
        return powers.rsqrt(x)
    if name == "pow" and args[1].known is not None and (short := powers.constant_power(x, args[1].known)) is not None:
        return short
    if x.has_fma or name not in _NEED_FMA:
        return _INLINE[name](*args)
    return call_library(name, *args, extended=name in _NEED_EXTENDED and not x.single)[0]
