"""Small seeded programs, on which to check the rules that have no pattern."""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from eqsat.errors import ProgramError
from eqsat.ir import build, maps
from eqsat.ir.lowering import lowered
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import BOOL, F16, F32, F64, I32, I64, DType, Shape

_DTYPES = (F32, F32, F32, F64, I32, I32, np.dtype("uint8"), F16)
_EXTENTS = (1, 2, 2, 3, 3, 4, 4, 6)
_MAX_ELEMENTS = 400


def random_program(seed: int) -> Program:
    return _Builder(random.Random(seed)).program()


class _Builder:
    """Each step applies one op to a recent value. Steps repeat often, as most rules are about two ops of a kind."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.dtype = rng, rng.choice(_DTYPES)
        self.params: list[Node] = []
        self.values: list[Node] = []

    def program(self) -> Program:
        rng = self.rng
        self.values.append(self.param(self.dtype, tuple(rng.choices(_EXTENTS, k=rng.choice((1, 2, 2, 2, 3))))))
        steps: list[Callable[[Node], Node]] = [self.unary, self.binary, self.binary, self.select, self.cast]
        steps += [self.transpose, self.broadcast, self.reshape, self.reverse, self.slice, self.slice, self.diagonal]
        steps += [self.concat, self.stack, self.extract, self.pad, self.update, self.window, self.take]
        steps += [self.reduce, self.reduce, self.dot, self.dot, self.scan, self.kernel]
        favourites = rng.sample(steps, 3)
        for _ in range(rng.randint(3, 7)):
            operand = self.values[-1] if rng.random() < 0.8 else rng.choice(self.values)
            try:
                value = rng.choice(favourites if rng.random() < 0.7 else steps)(operand)
            except (ProgramError, IndexError, ValueError):  # this op does not suit the operand
                continue
            if value.type.size <= _MAX_ELEMENTS and value.rank <= 4:
                self.values.append(value)
        used = {arg for value in self.values for arg in value.args}
        return Program(tuple(self.params), tuple(value for value in self.values if value not in used))

    def param(self, dtype: DType, shape: Shape) -> Node:
        self.params.append(build.param(len(self.params), dtype, shape))
        return self.params[-1]

    def other(self, dtype: DType, shape: Shape) -> Node:
        """Any value of a type: an earlier one, a literal, a constant, or a new parameter."""
        rng, draw = self.rng, self.rng.random()
        if (alike := [x for x in self.values + self.params if x.type == (dtype, shape)]) and draw < 0.3:
            return rng.choice(alike)
        if draw < 0.5:
            return build.splat(np.array(rng.choice((0, 0, 1, 1, 2, -1, 3, -0.0))).astype(dtype), dtype, shape)
        if draw < 0.55:
            return build.constant((np.arange(math.prod(shape)) % 5).reshape(shape).astype(dtype))
        if draw < 0.6 and shape:
            return build.cast(build.iota(shape, rng.randrange(len(shape))), dtype)
        if draw < 0.7 and shape:
            return build.broadcast(self.param(dtype, shape[rng.randint(1, len(shape)) :]), shape)
        return self.param(dtype, shape)

    def axis(self, x: Node) -> int:
        return self.rng.randrange(x.rank)

    def resized(self, x: Node, axis: int, extent: int) -> Shape:
        return (*x.shape[:axis], extent, *x.shape[axis + 1 :])

    def unary(self, x: Node) -> Node:
        return build.pointwise(self.rng.choice(("neg", "neg", "abs", "exp", "sqrt", "floor", "not", "tanh")), x)

    def binary(self, x: Node) -> Node:
        op = self.rng.choice(("add", "add", "mul", "mul", "mul", "sub", "div", "max", "min", "and"))
        return build.pointwise(
            op, *self.rng.sample([x, self.other(x.dtype, self.rng.choice((x.shape, x.shape, ())))], 2)
        )

    def select(self, x: Node) -> Node:
        test = build.pointwise(self.rng.choice(("lt", "ge", "eq", "ne")), x, self.other(*x.type))
        test = self.rng.choice((test, test, build.pointwise("not", test), self.other(BOOL, x.shape)))
        return build.pointwise("select", test, *self.rng.sample([x, self.other(*x.type)], 2))

    def cast(self, x: Node) -> Node:
        return build.cast(x, self.rng.choice((F32, F64, I32, I64, BOOL, self.dtype, self.dtype)))

    def transpose(self, x: Node) -> Node:
        return build.transpose(x, self.rng.sample(range(x.rank), x.rank))

    def broadcast(self, x: Node) -> Node:
        at = self.rng.randint(0, x.rank)
        shape = [self.rng.choice(_EXTENTS) if n == 1 else n for n in (*x.shape[:at], 1, *x.shape[at:])]
        return build.broadcast(x, tuple(shape), [axis for axis in range(x.rank + 1) if axis != at])

    def reshape(self, x: Node) -> Node:
        size = x.type.size
        part = self.rng.choice([n for n in range(1, size + 1) if size % n == 0])
        return build.reshape(x, self.rng.choice(((size,), (part, size // part), (1, *x.shape), x.shape[::-1])))

    def reverse(self, x: Node) -> Node:
        return build.reverse(x, [self.axis(x)])

    def region(self, x: Node) -> tuple[list[int], list[int], Shape]:
        """Starts, steps and sizes. Most axes are whole."""
        ranges: list[Any] = [range(n) for n in x.shape]
        for axis in {self.axis(x), self.axis(x)}:
            start = self.rng.randrange(x.shape[axis])
            stop = self.rng.randint(start + (self.rng.random() < 0.95), x.shape[axis])
            ranges[axis] = range(start, stop)[:: self.rng.choice((1, 1, 1, 2, -1))] or range(0)
        return [r.start for r in ranges], [r.step for r in ranges], tuple(map(len, ranges))

    def slice(self, x: Node) -> Node:
        starts, steps, sizes = self.region(x)
        dropped = [axis for axis, size in enumerate(sizes) if size == 1 and self.rng.random() < 0.5]
        return build.strided_slice(x, starts, steps, sizes, dropped)

    def diagonal(self, x: Node) -> Node:
        along = maps.identity((min(x.shape),))
        return build.view(x, IndexMap(along.domain, along.indices * x.rank))

    def concat(self, x: Node) -> Node:
        axis = self.axis(x)
        extents = self.rng.choices((0, *_EXTENTS, x.shape[axis]), k=self.rng.choice((1, 1, 2)))
        parts = [x, *(self.other(x.dtype, self.resized(x, axis, n)) for n in extents)]
        return build.concat(self.rng.sample(parts, len(parts)), axis)

    def stack(self, x: Node) -> Node:
        return build.batch_concat([x, *(self.other(*x.type) for _ in range(self.rng.randrange(3)))])

    def extract(self, x: Node) -> Node:
        x = self.stack(x) if self.rng.random() < 0.3 else x
        return build.batch_extract(x, self.rng.randrange(x.shape[0]))

    def pad(self, x: Node) -> Node:
        widths = [(*self.rng.choices((0, 0, 0, 1, 2, -1), k=2), self.rng.choice((0, 0, 0, 0, 1))) for _ in x.shape]
        return build.pad(x, self.other(x.dtype, ()), widths)  # type: ignore[arg-type]

    def update(self, x: Node) -> Node:
        where = maps.slicing(*self.region(x))
        return build.update(x, self.other(x.dtype, where.domain), where)

    def window(self, x: Node) -> Node:
        starts, sizes = [self.other(I32, ()) for _ in x.shape], self.region(x)[2]
        if self.rng.random() < 0.6:
            return build.dynamic_slice(x, starts, sizes)
        return build.dynamic_update(x, self.other(x.dtype, sizes), starts)

    def take(self, x: Node) -> Node:
        positions = self.other(I64, (self.rng.choice(_EXTENTS),))
        return build.take(x, build.pointwise("mod", positions, build.splat(x.type.size, I64)))

    def reduce(self, x: Node) -> Node:
        op = self.rng.choice(("add", "add", "add", "max", "min", "mul", "argmax"))
        return build.reduce(op, x, list({self.axis(x) for _ in range(self.rng.choice((1, 1, 2)))}))

    def dot(self, x: Node) -> Node:
        rng, free = self.rng, self.rng.choice(((), *((n,) for n in _EXTENTS)))
        if x.rank == 3 and rng.random() < 0.6:
            return build.dot(x, self.other(x.dtype, (*x.shape[::2], *free)), build.DotAxes((0,), (0,), (2,), (1,)))
        if rng.random() < 0.5:
            return build.dot(self.other(x.dtype, (*free, x.shape[0])), x, build.DotAxes((), (), (len(free),), (0,)))
        return build.dot(x, self.other(x.dtype, (x.shape[-1], *free)), build.DotAxes((), (), (x.rank - 1,), (0,)))

    def kernel(self, x: Node) -> Node:
        """A generic, as linalg input has."""
        return lowered(self.rng.choice((self.binary, self.reduce, self.transpose, self.dot, self.update))(x))

    def scan(self, x: Node) -> Node:
        return build.scan("add", x, self.axis(x))
