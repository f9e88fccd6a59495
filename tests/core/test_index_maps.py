"""Index maps against NumPy's own views."""

import math

import numpy as np
import pytest

from eqsat.interpreter import interpret
from eqsat.ir import build, maps
from eqsat.ir.access import view_map
from eqsat.ir.nodes import Program
from eqsat.ir.types import I64
from eqsat.ir.unfuse import spelled_view


def random_view(rng, node, array):
    choice = rng.integers(4)
    if choice == 0:
        order = rng.permutation(array.ndim).tolist()
        return build.transpose(node, order), array.transpose(order)
    if choice == 1:
        first = int(rng.choice([n for n in range(1, array.size + 1) if array.size % n == 0]))
        second = math.gcd(array.size // first, int(rng.integers(1, 7)))
        shape = (first, second, array.size // first // second)[: 3 if second > 1 or rng.integers(2) else 1]
        shape = shape if len(shape) == 3 else (array.size,)
        return build.reshape(node, shape), array.reshape(shape)
    if choice == 2:
        shape = (2, *(3 if n == 1 else n for n in array.shape))
        return build.broadcast(node, shape), np.broadcast_to(array, shape)
    cuts = tuple(slice(int(rng.integers(n)), None, int(rng.choice([1, 1, 2, -1, -2]))) for n in array.shape)
    starts, steps = [cut.start for cut in cuts], [cut.step for cut in cuts]
    return build.strided_slice(node, starts, steps, array[cuts].shape), array[cuts]


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_of_views_composes_into_one_map(seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        source = array = np.arange(4 * 6 * 8).reshape(4, 6, 8)
        x = node = build.param(0, I64, source.shape)
        where = maps.identity(source.shape)
        for _ in range(rng.integers(1, 6)):
            node, array = random_view(rng, node, array)
            where = view_map(node).through(where)
        for result in interpret(Program((x,), (node, spelled_view(x, where))), source):
            np.testing.assert_array_equal(result, array)
        assert where.footprint >= len(np.unique(array))


def test_a_reshape_and_its_inverse_compose_to_the_identity():
    assert maps.reshaping((4, 6), (24,)).through(maps.reshaping((24,), (4, 6))) == maps.identity((24,))
    assert maps.reshaping((24,), (4, 6)).through(maps.reshaping((4, 6), (24,))) == maps.identity((4, 6))
