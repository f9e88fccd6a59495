"""Random nests of products, sums and views keep their value through the algebra rules."""

import random

import numpy as np
import pytest

from eqsat.egraph.saturation import saturate
from eqsat.ir import build
from eqsat.ir.nodes import Program
from eqsat.limits import Limits
from eqsat_rules import SETS
from eqsat_rules.authoring.comparison import Standard
from eqsat_rules.authoring.graph_check import unequal_nodes

EXTENTS = (1, 2, 3, 3, 5)


def nest(seed, dtype):
    """Built from the result down, so that every op fits."""
    rng, params, made = random.Random(seed), [], {}

    def term(shape, depth):
        if shape in made and rng.random() < 0.15:
            return made[shape]
        op = rng.choice(("dot", "dot", "dot", "sum", "transpose", "broadcast", "reshape", "mul", "sub", "neg", "div"))
        made[shape] = value = (depth and step(op, shape, depth - 1)) or leaf(shape)
        return value

    def leaf(shape):
        params.append(build.param(len(params), dtype, shape))
        return params[-1]

    def shuffled(shape, depth):
        """An operand with these extents in some order, and where each went."""
        places = rng.sample(range(len(shape)), len(shape))
        return term(tuple(shape[places.index(axis)] for axis in range(len(shape))), depth), places

    def among(shape, extents):
        """Extents placed among those of a shape, which keep their order."""
        axes = rng.sample(range(len(shape) + len(extents)), len(extents))
        rest = iter(shape)
        size = len(shape) + len(extents)
        return tuple(extents[axes.index(k)] if k in axes else next(rest) for k in range(size)), tuple(axes)

    def step(op, shape, depth):
        summed = tuple(rng.choices(EXTENTS, k=rng.choice((0, 1, 1, 1, 2)) * (len(shape) < 4)))
        if op == "dot":
            batch, middle = sorted(rng.choices(range(len(shape) + 1), k=2))
            (a, on_a), (b, on_b) = (
                among(free, shape[:batch] + summed) for free in (shape[batch:middle], shape[middle:])
            )
            axes = build.DotAxes(on_a[:batch], on_b[:batch], on_a[batch:], on_b[batch:])
            return build.dot(term(a, depth), term(b, depth), axes)
        if op == "sum":
            whole, axes = among(shape, summed)
            return build.reduce("add", term(whole, depth), axes)
        if op == "transpose":
            return build.transpose(*shuffled(shape, depth))
        if op == "broadcast":
            axes = rng.sample(range(len(shape)), rng.randint(0, len(shape)))
            return build.broadcast(term(tuple(rng.choice((1, shape[k], shape[k])) for k in axes), depth), shape, axes)
        if op == "reshape":
            return build.reshape(term(rng.choice((shape[::-1], among(shape, (1,))[0])), depth), shape)
        if op == "div":
            return build.pointwise(op, term(shape, depth), build.broadcast(leaf(shape[1:]), shape))
        others = [] if op == "neg" else [term(rng.choice((shape, shape, ())), depth)]
        return build.pointwise(op, term(shape, depth), *others)

    result = term(tuple(rng.choices(EXTENTS, k=rng.randrange(3))), 4)
    return Program(tuple(params), (result,))


def check(seeds, dtype, fast_math):
    rules, fired = [rule for rule in SETS["algebra"] if fast_math or not rule.fast_math], set()
    for seed in seeds:
        graph, report = saturate(nest(seed, np.dtype(dtype)), rules, Limits())
        fired.update(report.fired)
        assert report.stop_reason == "saturated", seed
        assert (found := unequal_nodes(graph, Standard(fast_math), seed, trials=2)) is None, f"{seed}:\n{found}"
    return fired


@pytest.mark.parametrize(
    ("dtype", "fast_math", "expected"),
    [("int32", False, "integer_distribute"), ("float32", False, "dot_of_views"), ("float64", True, "distribute")],
)
def test_every_form_has_the_value_of_its_class(dtype, fast_math, expected):
    assert expected in check(range(30), dtype, fast_math)
