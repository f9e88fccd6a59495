"""Run optimized functions on the blocks of a Dask array: python examples/dask_smoothing.py

Each worker compiles once for each shape of block. Give `Client` a scheduler's address to use more machines.
"""

import dask.array as da
import numpy as np
from distributed import Client

import eqsat

SWEEPS = 4


@eqsat.optimize(strict=True)
def to_decibels(power):
    return 10 * np.log10(np.maximum(power, 1e-6))


@eqsat.optimize(strict=True)
def smooth(field):
    field = field.copy()  # a task must not change its block
    for _ in range(SWEEPS):
        field[1:-1, 1:-1] = 0.25 * (field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2])
    return field


def smoothed_decibels(power):
    # `meta` spares Dask a trial call on an empty array, which would compile a program that nobody needs.
    meta = np.empty((0, 0), power.dtype)
    decibels = power.map_blocks(to_decibels, meta=meta)
    return decibels.map_overlap(smooth, depth=SWEEPS, boundary="none", meta=meta)


if __name__ == "__main__":
    power = np.random.default_rng(0).exponential(size=(512, 512))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        result = smoothed_decibels(da.from_array(power, chunks=256)).compute()
    expected = smooth.__wrapped__(to_decibels.__wrapped__(power))
    np.testing.assert_allclose(result, expected, rtol=1e-12, atol=1e-12)
    print(f"{result.shape[0]} x {result.shape[1]} values agree with NumPy")
