"""A program that is being written. Each line runs as it is added, so a move can see the types and values so far."""

import math

import numpy as np

from eqsat.errors import ProgramError
from eqsat.ir.types import BF16, NATIVE_DTYPES, kind
from fuzz.arrays import LAYOUTS
from fuzz.reference import MAX_ELEMENTS, Reference, Unspecified

# What a move raises if its line is ill-typed or has no single answer.
REJECTIONS = (
    Unspecified,
    ProgramError,
    TypeError,
    ValueError,
    IndexError,
    OverflowError,
    ZeroDivisionError,
    MemoryError,
)
_SMALL = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9)
_RAGGED = (12, 15, 16, 17, 24, 31, 32, 33, 47, 63, 64, 65, 70, 100, 129, 131, 257)
_DTYPES = [dtype.name for dtype in NATIVE_DTYPES if dtype != BF16] + ["float32"] * 8 + ["float64", "int32"] * 2


class Value(str):
    """The name of a value, with its type."""

    def __new__(cls, name, data):
        self = super().__new__(cls, name)
        self.data, self.shape, self.ndim, self.size = data, data.shape, data.ndim, data.size
        self.dtype, self.kind = data.dtype.name, kind(data.dtype)
        return self


class Draft:
    def __init__(self, rng, first_number=0, is_large=False):
        self.rng, self.number = rng, first_number
        self.lines, self.reference, self.pool, self.loose = [], Reference(), [], []
        self.extents = [self.pick(_RAGGED if self.chance(0.75 if is_large else 0.3) else _SMALL) for _ in range(3)]
        if self.chance(0.05):
            self.extents[0] = 0
        self.dtype = self.pick(_DTYPES)
        self.values = self.pick(["small"] * 5 + ["real", "special", "special", "extreme"])

    def pick(self, options):
        return self.rng.choice(options)

    def chance(self, probability):
        return self.rng.random() < probability

    def between(self, low, high):
        return self.rng.randint(low, high)

    def axis(self, x):
        return self.rng.randrange(x.ndim)

    def axes(self, x):
        return tuple(sorted(self.rng.sample(range(x.ndim), self.between(1, x.ndim))))

    def extent(self):
        return self.pick(self.extents if self.chance(0.85) else _SMALL)

    def any_dtype(self):
        return self.pick(_DTYPES)

    def let(self, expression, clause="", prefix="v"):
        name = f"{prefix}{self.number}"
        self.do(f"{name} = {expression}" + f"  # {clause}" * bool(clause))
        self.number += 1
        value = Value(name, self.reference.values[name])
        (self.loose if name in self.reference.tolerances else self.pool).append(value)
        return value

    def do(self, line):
        self.reference.run(line)
        self.lines.append(line)

    def argument(self, shape=None, dtype=None, values=None):
        while shape is None:
            shape = tuple(self.extent() for _ in range(self.pick((0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4))))
            shape = shape if math.prod(shape) <= MAX_ELEMENTS // 2 else None
        if math.prod(shape) > MAX_ELEMENTS:
            raise Unspecified
        dtype = dtype or (self.dtype if self.chance(0.9) else self.any_dtype())
        layout = self.pick(LAYOUTS) if self.chance(0.35) else "C"
        details = f"{tuple(shape)}, {values or self.values!r}, {layout!r}, {self.between(0, 99)}"
        return self.let(f"array({dtype!r}, {details})", prefix="a")

    def operand(self):
        """Mostly the latest value, which makes chains, and otherwise an earlier one, which makes sharing."""
        return self.pool[-1] if self.chance(0.7) else self.pick(self.pool)

    def shaped(self, shape, dtype=None):
        """A value of just this shape: one at hand, a view of one, or a new argument."""
        shape = tuple(shape)
        fitting = [x for x in self.pool if dtype in (None, x.dtype)]
        self.rng.shuffle(fitting)
        for x in fitting * self.chance(0.8):
            if x.shape == shape:
                if self.chance(0.6):
                    return x
                if shape:
                    return self.let(f"np.flip({x}, {self.axis(x)})")
            elif x.shape[::-1] == shape:
                return self.let(f"{x}.T")
            elif x.size == math.prod(shape):
                return self.let(f"{x}.reshape({shape})")
            elif x.ndim == len(shape) and all(have >= want for have, want in zip(x.shape, shape)):
                starts = [self.between(0, have - want) for have, want in zip(x.shape, shape)]
                return self.let(f"{x}[{', '.join(f'{k}:{k + n}' for k, n in zip(starts, shape))}]")
        return self.argument(shape, dtype)

    def partner(self, x, dtype=None):
        """A value that broadcasts to the shape of `x`."""
        shape = x.shape
        if self.chance(0.3):
            shape = tuple(n if self.chance(0.6) else 1 for n in shape[self.between(0, x.ndim) :])
        return self.shaped(shape, dtype)

    def literal(self, x):
        whole = ["0", "1", "2", "3", "7", "-1", "-2", "8"]
        return self.pick(whole + ["0.5", "-0.0", "1.0", "0.1", "np.inf", "np.nan", "255"] * (x.kind in "fc"))

    def partner_or_literal(self, x):
        literal = self.literal(x)
        return f"({literal})" if self.chance(0.25) and literal != "-0.0" else self.partner(x)

    def mask(self, x):
        return self.let(f"{self.shaped(x.shape)} {self.pick(['>', '<=', '!='])} {self.between(0, 2)}")

    def indices(self, shape, extent):
        """Run-time indices that are in range, and may be negative."""
        dtype = self.pick(["int64", "int64", "int32", "int16"])
        keys = self.argument(shape, dtype, "real")
        return self.let(f"{keys} % {extent}" + f" - {extent}" * self.chance(0.2)) if extent else keys

    def wild_indices(self, shape, dtype="int64"):
        """Run-time indices of which some are far out of range."""
        return self.argument(shape, dtype, "special")

    def is_writable(self, x):
        return isinstance(x.data, np.ndarray) and x.data.flags.writeable
