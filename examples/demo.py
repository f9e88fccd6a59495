"""Assign points to their nearest centres and weigh each by its distance: what eqsat makes of six lines of NumPy."""

import timeit

import numpy as np

import eqsat


def soft_assignments(points, centres):
    squared = np.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1)
    weights = np.exp(squared.min(axis=1, keepdims=True) - squared)
    return weights / weights.sum(axis=1, keepdims=True)


def main():
    rng = np.random.default_rng(0)
    points, centres = rng.random((20_000, 8), np.float32), rng.random((64, 8), np.float32)
    fast = eqsat.optimize(soft_assignments, points, centres, strict=True)
    print(fast.explain())

    np.testing.assert_allclose(fast(points, centres), soft_assignments(points, centres), rtol=1e-5)
    print("\nThe answers agree.")
    for name, function in (("NumPy", soft_assignments), ("eqsat", fast)):
        seconds = min(timeit.repeat(lambda f=function: f(points, centres), number=1, repeat=10))
        print(f"{name}: {seconds * 1e3:6.2f} ms")


if __name__ == "__main__":
    main()
