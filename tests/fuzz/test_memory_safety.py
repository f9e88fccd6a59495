"""Run-time indices far out of range, on arrays that touch guard pages. The random programs cover the rest."""

import numpy as np
import pytest

import eqsat
from fuzz.arrays import Fences, array
from fuzz.comparison import check


def assign(table, keys):
    table[keys] = 1


def accumulate(table, keys):
    np.add.at(table, keys, 1)


def write_after_reading(table, keys):
    table[0] = table[keys].sum(0)


def assign_row(table, keys):
    table[keys[-1]] += 1


USES = {
    "rows": lambda table, keys: table[keys] * 2,
    "columns": lambda table, keys: table[::-1, keys].sum(0),
    "elements": lambda table, keys: table[keys, keys],
    "one row": lambda table, keys: table[keys[-1]] + 1,
    "along an axis": lambda table, keys: np.take_along_axis(table, keys[:, None], 0),
    "product": lambda table, keys: table[keys] @ table.T,
    **{use.__name__: use for use in (assign, accumulate, write_after_reading, assign_row)},
}


@pytest.mark.parametrize("use", USES)
def test_an_index_out_of_range_raises_and_touches_nothing(use):
    fast, table = eqsat.optimize(USES[use], strict=True), array("float32", (19, 19))
    for side in ("start", "end"):
        for wild in (19, -20, 1 << 20, 1 << 32, 1 << 62, 2**63 - 1, -(2**63)):
            with Fences(side) as fences:
                fenced = fences.copy(table)
                with pytest.raises(IndexError):
                    fast(fenced, fences.copy(np.array([*range(18), wild])))
                np.testing.assert_array_equal(fenced, table)
                assert fences.are_intact()


@pytest.mark.parametrize("fence", ["start", "end"])
def test_the_ops_that_clamp_or_skip_an_index_stay_inside(fence):
    program = """
    a0 = array('float32', (5, 19))
    a1 = array('int64', (45,), 'special')
    a2 = array('float32', (45, 3))
    v3 = ir(build.take, a0, a1)
    v4 = np.where((a1 >= 0) & (a1 < 95), v3, 0)
    v5 = ir(build.scatter, a0, a1, a2)
    v6 = ir(lambda x, y, z: build.dynamic_slice(x, [y, z], (2, 17)), a0, a1.max(), a1.min())
    v7 = ir(lambda x, y, z, p: build.dynamic_update(x, y, [z, p]), a0, v6, a1.min(), a1.max())
    return v4, v5, v6, v7
    """
    check(program, fence=fence)
