"""Runs a program in NumPy a line at a time, and works out how far the numerical contract lets each value stray.

A program is text. `a1 = array(...)` is an argument, `v2 = ...` a value, a line that starts otherwise writes to an
array, and the last line returns. A comment names the clause of the contract that covers a line; without one, the line
is bit-identical. A value that may stray can only be returned or snapped to a grid, so errors never compound.
"""

import functools
import re
import warnings

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eqsat.frontends.numpy.conversion import lift
from eqsat.frontends.numpy.traced import Traced
from eqsat.interpreter import interpret
from eqsat.ir import build
from eqsat.ir.nodes import Program
from eqsat.ir.types import BF16, kind
from fuzz.arrays import array

NAME = re.compile(r"\b[av]\d+\b")
DEFINITION = re.compile(r"([av]\d+) = (.*)")
MAX_ELEMENTS = 40_000


class Unspecified(Exception):
    """The contract allows more than one answer."""


def ir(make, *operands):
    """Apply ops that NumPy cannot spell. `make` maps nodes to a node, and the interpreter says what that means."""
    if any(isinstance(x, Traced) for x in operands):
        return Traced(make(*(lift(x).node for x in operands)))
    return interpret(region(make, *operands), *operands)[0]


def region(make, *examples, scalar=False):
    params = tuple(build.param(k, x.dtype, () if scalar else x.shape) for k, x in enumerate(examples))
    made = make(*params)
    return Program(params, made if isinstance(made, tuple) else (made,))


def namespace():
    helpers = {"array": array, "ir": ir, "region": region, "windows": sliding_window_view}
    return {"np": np, "build": build, "op": build.pointwise, "bfloat16": BF16, **helpers}


@functools.lru_cache(maxsize=512)
def _compiled(text, mode):
    return compile(text, "<fuzz>", mode)


class Reference:
    def __init__(self, lines=()):
        self.values, self.tolerances = namespace(), {}
        self.overflowed = set()  # a product that overflows by itself need not do so in a fused multiply-add
        for line in lines:
            self.run(line)

    def run(self, line):
        """Raises, and changes nothing, if NumPy refuses the line or its result is unspecified."""
        code, _, clause = line.partition("  # ")
        defined = DEFINITION.fullmatch(code)
        names = list(dict.fromkeys(NAME.findall(defined[2] if defined else code)))
        operands = [np.asarray(self.values[name]) for name in names]
        if clause != "snap" and any(name in self.tolerances for name in names):
            raise Unspecified
        overflows = list(self.overflowed.intersection(names))
        _require(not overflows or clause not in ("sum", "einsum", "mean"))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            if not defined:
                _require_orderly_write(code, operands)
                exec(_compiled(code, "exec"), self.values)
                return

            def again(*others):
                return np.asarray(eval(_compiled(defined[2], "eval"), namespace() | dict(zip(names, others))))

            with np.errstate(over="call", call=lambda *_: overflows.append(code)):
                value = eval(_compiled(defined[2], "eval"), self.values)
            if not isinstance(value, np.ndarray | np.generic) or value.size > MAX_ELEMENTS or value.ndim > 5:
                raise Unspecified
            if clause == "snap":
                tolerance = _snap(value, operands[0], self.tolerances.get(names[0], 0), again)
            else:
                tolerance = _CLAUSES[clause](np.asarray(value), operands, again) if clause else None
        self.values[defined[1]] = value
        if overflows:
            self.overflowed.add(defined[1])
        if tolerance is not None:
            self.tolerances[defined[1]] = tolerance


def difference(got, want, tolerance=None):
    """How a result breaks the contract, or None."""
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{got.shape} in place of {want.dtype}{want.shape}"
    if got.tobytes() == want.tobytes():
        return None
    if kind(want.dtype) in "biu":
        same = got.view(f"u{got.itemsize}") == want.view(f"u{got.itemsize}")
    else:
        with np.errstate(all="ignore"):
            ours, theirs = _wide(got), _wide(want)
            same = np.True_
            for x, y in ((ours.real, theirs.real), (ours.imag, theirs.imag)):
                close = (x == y) & (np.signbit(x) == np.signbit(y))
                if tolerance is not None:
                    close |= np.isfinite(y) & (abs(x - y) <= tolerance)
                same = same & (close | np.isnan(x) & np.isnan(y))
    if same.all():
        return None
    first = tuple(map(int, np.argwhere(~same)[0]))
    return f"{np.sum(~same)} of {want.size} elements differ; at {first}, {got[first]!r} in place of {want[first]!r}"


def _wide(x):
    return x.astype(np.complex128 if kind(x.dtype) == "c" else np.float64)


def _inexact(operands):
    return [_wide(x) for x in operands if kind(x.dtype) in "fc"]


def _precision(dtype):
    info = ml_dtypes.finfo(dtype)
    return float(info.eps), float(info.smallest_subnormal), float(info.max)


def _require(condition):
    if not condition:
        raise Unspecified


def _require_orderly_write(code, operands):
    """NumPy copies an overlapping source first, except in an indexed write or a plain one along a single axis."""
    target, *sources = operands
    for source in sources:
        if np.may_share_memory(target, source) and not re.match(r"\w+ \S+= |np\.\w+\(.*out=", code):
            _require("[...] = " in code and (target.ndim != 1 or target.strides == source.strides))


def _require_moderate(operands):
    sizes = [abs(_wide(x)) for x in operands]
    _require(all(((size == 0) | (size > 1e-4) & (size < 1e4)).all() for size in sizes))


def _function(value, operands, again):
    """Ours is within 2 ULP, and NumPy's own within 4."""
    if kind(value.dtype) not in "fc":
        return None
    eps, tiny, largest = _precision(value.dtype)
    size = abs(_wide(value))
    if any(kind(x.dtype) == "c" for x in (value, *operands)):
        _require_moderate(operands)
        _require((size < largest**0.5).all())
        return 32 * eps * (size + 1) * (1 + max(abs(_wide(x)).max(initial=0) for x in operands))
    _require(not ((size > largest * (1 - 8 * eps)) & np.isfinite(size)).any())
    return 8 * (eps * size + tiny)


def _arithmetic(value, operands, again):
    """Bit-identical, but for complex numbers."""
    return _function(value, operands, again) if any(kind(x.dtype) == "c" for x in (value, *operands)) else None


def _sum(value, operands, again, may_be_exact=True):
    """Sums of products. They are exact in any order if the terms are small multiples of a quarter."""
    if kind(value.dtype) not in "fc":
        return None
    eps, tiny, largest = _precision(value.dtype)
    wide = [_wide(x) for x in operands]
    _require(kind(value.dtype) == "f" or all(np.isfinite(x).all() for x in wide))
    finite = [np.where(np.isfinite(x), x, 0) for x in wide]
    magnitude = _wide(again(*(abs(x.real) + abs(x.imag) for x in finite))).real
    _require((magnitude < largest / 4).all())
    if may_be_exact and (magnitude * 16 < 1 / eps).all() and all((np.round(x * 4) == x * 4).all() for x in finite):
        return _zero_tie(value, [value], again)  # whether a sum starts from 0.0 differs among NumPy's own loops
    terms = max(x.size for x in operands)
    if may_be_exact:
        terms = _wide(again(*(np.ones(x.shape) for x in wide))).real
    return (terms + 4) * (eps * magnitude + tiny)


def _einsum(value, operands, again):
    """NumPy may sum before it multiplies, or skip a factor of zero, which infinities and signed zeros can tell."""
    _require(all(np.isfinite(x).all() for x in _inexact(operands)))
    tolerance = _sum(value, operands, again)
    return 0.0 if tolerance is None and _inexact([value]) else tolerance


def _mean(value, operands, again):
    _require(kind(value.dtype) in "fc" and (abs(np.nan_to_num(_wide(operands[0]), posinf=0, neginf=0)) < 1e4).all())
    return _sum(value, operands, again, may_be_exact=False)


def _product(value, operands, again):
    if kind(value.dtype) not in "fc":
        return None
    (x,) = map(_wide, operands)
    _require(kind(value.dtype) == "f" and (np.round(x) == x).all())
    _require((_wide(again(np.maximum(abs(x), 1))) < 1 / _precision(value.dtype)[0]).all())
    return None


def _zero_tie(value, operands, again):
    """The sign of a zero may differ if a negative zero took part."""
    if kind(value.dtype) == "c":
        _require(not any(np.isnan(x).any() for x in _inexact(operands)))
    parts = [part for x in _inexact(operands) for part in (x.real, x.imag)]
    return 0.0 if any((np.signbit(part) & (part == 0)).any() for part in parts) else None


def _bits(value, operands, again):
    """The sign and the payload of a NaN are unspecified."""
    _require(not any(np.isnan(x).any() for x in _inexact([value, *operands])))


def _cast(value, operands, again):
    if kind(value.dtype) in "iu":
        limits = np.iinfo(value.dtype)
        _require(all(((x.real >= limits.min) & (x.real < limits.max)).all() for x in _inexact(operands)))


def _snap(value, operand, tolerance, again):
    """A monotonic function is exact where it is the same at both ends of its operand's range."""
    slack = np.where(np.isfinite(operand), 2 * tolerance, 0)
    for end in (_wide(operand) - slack, _wide(operand) + slack):
        _require(difference(again(np.asarray(end).astype(operand.dtype)), value) is None)


_CLAUSES = {
    "function": _function,
    "arithmetic": _arithmetic,
    "sum": _sum,
    "einsum": _einsum,
    "mean": _mean,
    "product": _product,
    "tie": _zero_tie,
    "bits": _bits,
    "cast": _cast,
}
