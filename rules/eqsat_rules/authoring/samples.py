"""The seeded cases that verification tries: shapes, dtypes and values."""

import functools
import itertools
import math
import random
from collections.abc import Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from eqsat.ir.nodes import Node
from eqsat.ir.types import BF16, BOOL, F32, F64, I32, NATIVE_DTYPES, DType, Shape, TensorType, kind, real_dtype
from eqsat_rules.authoring import source
from eqsat_rules.authoring.definition import Definition
from eqsat_rules.authoring.variables import CONST, TENSOR, Binding, Literal

Shapes = tuple[Shape, ...]
DTypes = tuple[DType, ...]

# The familiar ones come first, so that they are the ones that a counterexample has.
# Without bfloat16, whose promotion with Python floats depends on the version of ml_dtypes. First use checks it.
DTYPES = tuple(dtype for dtype in dict.fromkeys((F32, I32, F64, BOOL, *NATIVE_DTYPES)) if dtype != BF16)
_MIXED = tuple(map(np.dtype, ("f4", "f8", "i4", "i8", "i1", "u1", "u8", "?", "f2", "c8")))
_ALIKE = (
    (), (1,), (2,), (3,), (0,), (7,), (12,), (40,), (1, 1), (2, 2), (2, 3), (3, 2), (1, 3), (3, 1), (0, 2), (2, 0),
    (0, 0), (3, 3), (4, 4), (6, 8), (8, 8), (2, 2, 2), (2, 3, 4), (3, 3, 3), (2, 1, 3), (2, 0, 3), (2, 3, 3),
    (2, 2, 2, 2), (2, 3, 4, 5), (3, 1, 2, 2), (2, 3, 0, 2),
)  # fmt: skip
_UNLIKE = (
    ((2,), ()), ((2,), (1,)), ((2,), (0,)), ((2,), (3,)), ((2, 2), ()), ((2, 2), (2,)), ((2, 3), (2, 1)),
    ((2, 2), (1, 2)), ((2, 2), (0, 2)), ((2, 2), (2, 0)), ((2, 2, 2), (2, 2)), ((2, 2, 2), (2,)),
)  # fmt: skip
_MAX_EXTENT = 1 << 20


def elements(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes)


def _smallest_first(found: Iterable[Shapes]) -> list[Shapes]:
    """Empty ones come last, since a counterexample with elements is easier to follow."""

    def size(shapes: Shapes) -> tuple[int, ...]:
        return any(0 in shape for shape in shapes), elements(shapes), sum(map(len, shapes))

    return sorted(dict.fromkeys(found), key=size)


def named_extents(definition: Definition) -> list[int]:
    numbers = set().union(*map(source.integers_in, (definition.function, *definition.guards)))
    near = {n + step for n in numbers if 3 < n < _MAX_EXTENT for step in (-1, 0, 1, n)}
    return sorted(near)[:16]


def shape_cases(definition: Definition, rng: random.Random) -> list[Shapes]:
    """A shape for each tensor variable. Most patterns are well typed at only some of these."""
    count = len(definition.tensors)
    alike: list[Shape] = list(_ALIKE)
    for n in named_extents(definition):
        alike += [(n,), (2, n), (n, 2)] + [(n, n)] * (n <= 32)
    found = [(shape,) * count for shape in alike]
    if count == 1:
        return _smallest_first(found + [(_any_shape(rng),) for _ in range(20)])
    for wide, narrow in _UNLIKE:
        for k, (one, rest) in itertools.product(range(count), ((wide, narrow), (narrow, wide))):
            found.append(tuple(one if j == k else rest for j in range(count)))
    for _ in range(12):
        chain, batch = [rng.choice((0, 1, 2, 2, 3, 3, 4)) for _ in range(count + 1)], rng.choice(((), (), (2,)))
        links = [min(k, rng.choice((1, count))) for k in range(count)]
        found.append(tuple((*batch, *chain[k : k + 2]) for k in links))
        base = rng.choice(_ALIKE[2:])
        axis = rng.choice((0, len(base) - 1, rng.randrange(len(base))))
        found.append(tuple((*base[:axis], rng.randrange(4), *base[axis + 1 :]) for _ in range(count)))
        found.append(tuple(_broadcastable(base, rng) for _ in range(count)))
        found.append(tuple((2,) * rng.randrange(4) for _ in range(count)))
        found.append(tuple(tuple(rng.choice((2, 3)) for _ in "ij") for _ in range(count)))
        found.append(tuple(_any_shape(rng) for _ in range(count)))
    return _smallest_first(found)


def _any_shape(rng: random.Random) -> Shape:
    return tuple(rng.choice((0, 1, 1, 2, 2, 2, 3, 3, 3, 5)) for _ in range(rng.randrange(5)))


def _broadcastable(shape: Shape, rng: random.Random) -> Shape:
    return tuple(rng.choice((1, n, n)) for n in shape[rng.choice((0, 0, rng.randrange(len(shape) + 1))) :])


def shapes_like(shapes: Shapes, extents: Sequence[int], rng: random.Random) -> list[Shapes]:
    """Small shapes with the same ranks, unit axes and empty axes, in which equal extents stay equal."""
    distinct = sorted({n for shape in shapes for n in shape} - {0, 1})
    choices = [[n] * len(distinct) for n in (2, 3)] + [[min(n, 8) for n in distinct]]
    choices += [[rng.choice((2, 2, 3, 3, 4, 5, *extents)) for _ in distinct] for _ in range(10)]
    renamings = [{0: 0, 1: 1, **dict(zip(distinct, choice))} for choice in choices]
    found = [tuple(tuple(renaming[n] for n in shape) for shape in shapes) for renaming in renamings]
    return _smallest_first(case for case in found if elements(case) <= 1 << 14)


def mixed_dtypes(count: int, rng: random.Random) -> list[DTypes]:
    """Dtypes that differ between the variables, so that NumPy promotes."""
    if count < 3:
        return [case for case in itertools.product(_MIXED, repeat=count) if len(set(case)) > 1]
    found = [
        tuple(one if k == odd else rest for k in range(count))
        for one, rest in itertools.permutations(_MIXED, 2)
        for odd in [rng.randrange(count)]
    ]
    found += [tuple(rng.choice(_MIXED[:4]) for _ in range(count)) for _ in range(16)]
    return [case for case in dict.fromkeys(found) if len(set(case)) > 1]


def random_binding(definition: Definition, dtypes: DTypes, shapes: Shapes, rng: random.Random) -> Binding:
    """The given tensors, with a plausible value for each other variable."""
    types = map(TensorType, dtypes, shapes)
    return tuple(
        next(types) if variable.kind == TENSOR else _random_value(variable.kind, dtypes, rng.choice(shapes), rng)
        for variable in definition.variables
    )


def _random_value(kind_: str, dtypes: DTypes, shape: Shape, rng: random.Random) -> Any:
    rank = len(shape)
    if kind_ == CONST:
        dtype = rng.choice([dtype for dtype in dtypes if dtype != BOOL] or [BOOL])
        return Literal.of(rng.choice(hard_values(dtype)[: rng.choice((12, None))]), dtype)
    if kind_ == "Axis":
        return rng.randrange(max(rank, 1))
    if kind_ == "Axes":
        return tuple(sorted(rng.sample(range(rank), rng.randint(min(rank, 1), rank))))
    if kind_ == "Permutation":
        return tuple(rng.sample(range(rank), rank))
    return rng.choice(((math.prod(shape),), shape[::-1], (1, *shape), (2, *shape), tuple(max(n, 2) for n in shape)))


@functools.cache
def hard_values(dtype: DType) -> np.ndarray:
    """The values at which identities tend to break, the plainest first."""
    if dtype == BOOL:
        return np.array([False, True])
    if kind(dtype) == "c":
        parts = hard_values(real_dtype(dtype))
        pairs = [(x, 0) for x in parts[:26]] + list(itertools.product(parts[[0, 1, 2, 5, 6, 7]], parts[1:8]))
        return np.array([complex(*pair) for pair in pairs], dtype)
    if kind(dtype) in "iu":
        low, high, bits = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), 8 * dtype.itemsize
        near = [
            0,
            1,
            -1,
            2,
            3,
            -2,
            low,
            high,
            4,
            -3,
            8,
            5,
            7,
            10,
            -7,
            100,
            low + 1,
            high - 1,
            high // 2,
            bits - 1,
            bits,
        ]
        near += [high // 2 + 1, low // 2 - 1, math.isqrt(high) + 1]
        near += [sign * (2**power + step) for power in (7, 8, 11, 16, 24, 32, 53) for sign, step in _AROUND]
        return np.array([n for n in dict.fromkeys(near) if low <= n <= high], dtype)
    info = ml_dtypes.finfo(dtype)
    top, tiny, eps, least = map(float, (info.max, info.smallest_normal, info.eps, info.smallest_subnormal))
    sizes = [top, least, 0.1, 4, 1.5, 2.5, tiny, 3 * least, 0.6 * top, 2 * math.sqrt(top), math.sqrt(tiny) / 3]
    sizes += [1 + eps, 1 - eps / 2, 0.5 - eps / 4, eps / 2, 1 / eps + 1, 2 / eps, math.log(top) + 1, 256, 2.0**31]
    plain = [0, 1, -1, 2, 3, math.nan, math.inf, -0.0, -math.inf, 0.5, -2, -0.5]
    with np.errstate(all="ignore"):
        return np.array(plain + [sign * size for size in sizes for sign in (1, -1)]).astype(dtype)


_AROUND = ((1, 0), (1, 1), (-1, 1))


def _near(literals: Sequence[Any], dtype: DType) -> np.ndarray:
    """The values at and beside the literals of a rule, where its behaviour may change."""
    real = real_dtype(dtype)
    exact = [x.real for x in literals if np.isfinite(x.real)]
    with np.errstate(all="ignore"):
        values = np.array([np.asarray(x).astype(real) for x in exact], real)
        if kind(real) == "f":
            beside = [np.nextafter(values, real.type(side)) for side in (np.inf, -np.inf)] + [values + values]
        else:
            beside = [] if real == BOOL else [values + real.type(1), values - real.type(1)]
        return np.concatenate([values, *beside, *([] if real == BOOL else [-values])]).astype(dtype)


def edge_values(dtype: DType, literals: Sequence[Any], over_reals: bool) -> np.ndarray:
    """The hard values and those near a rule's literals. Over the reals, only those of a moderate size."""
    values = np.concatenate([hard_values(dtype), _near(literals[:8], dtype)]) if literals else hard_values(dtype)
    if not over_reals:
        return values
    with np.errstate(all="ignore"):
        sizes = np.abs(values.astype(np.complex128))
    largest = max([16, *(2 * abs(complex(x)) for x in literals if np.isfinite(x))])
    return values[(sizes == 0) | ((sizes >= 1e-6) & (sizes <= largest))]


def trial_arrays(
    params: Sequence[Node],
    trial: int,
    choices: random.Random,
    rng: np.random.Generator,
    over_reals: bool,
    literals: Sequence[Any] = (),
) -> list[np.ndarray]:
    """Ordinary values show a wrong position or a wrong rounding; a few hard ones at a time show the rest."""
    style = {0: "whole", 2: "spread"}.get(trial) or choices.choice(("moderate", "moderate", "spread", "whole"))
    share = 0.0 if trial == 0 or trial % 4 == 2 else choices.choice((0.2, 0.5, 1.0, 1.0))
    if trial % 8 == 6 and not over_reals:
        style = choices.choice(("huge", "huge", "tiny"))
    arrays: list[np.ndarray] = []
    for param in params:
        values = random_values(param.dtype, param.type.size, style, rng)
        if share:
            hard = edge_values(param.dtype, literals, over_reals)[: choices.choice((16, None))]
            few = hard[rng.integers(0, len(hard), choices.randint(1, 3))]
            values = np.where(rng.random(values.size) < share, few[rng.integers(0, len(few), values.size)], values)
        if trial % 5 == 4 and arrays and (arrays[-1].dtype, arrays[-1].size) == (values.dtype, values.size):
            twin = arrays[-1].reshape(-1)  # ties and cancellations between variables
            twin = -twin if trial % 2 and kind(twin.dtype) != "b" else twin
            values = np.where(rng.random(values.size) < 0.7, twin, values)
        arrays.append(values.reshape(param.shape))
    return arrays


def every_value(dtype: DType) -> np.ndarray:
    """All the values of a dtype of up to 16 bits, with one NaN."""
    if dtype == BOOL:
        return hard_values(dtype)
    values = np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        return np.append(values[values == values], dtype.type("nan")) if kind(dtype) == "f" else values


def random_values(dtype: DType, count: int, style: str, rng: np.random.Generator) -> np.ndarray:
    """The styles: "whole" (small integers), "moderate", "spread" (many magnitudes), "huge", "tiny" and "any"."""
    if dtype == BOOL:
        return rng.random(count) < 0.5
    if kind(dtype) == "c":
        return random_values(real_dtype(dtype), 2 * count, style, rng).view(dtype)
    with np.errstate(all="ignore"):
        if style == "any":
            values = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
            return np.where(values == values, values, np.ones((), dtype))
        if style == "whole" or kind(dtype) != "f":
            reach = 10 if style == "whole" else 100 if style == "moderate" else 1 << 20
            return rng.integers(-reach * (kind(dtype) != "u"), reach, count).astype(dtype)
        if style in ("huge", "tiny"):
            info = ml_dtypes.finfo(dtype)
            return (rng.uniform(-1, 1, count) * float(info.max if style == "huge" else info.tiny)).astype(dtype)
        scale = 10 ** rng.uniform(-6, 3, count) if style == "spread" else 3
        return (rng.standard_normal(count) * scale).astype(dtype)
