"""Lloyd's algorithm for k-means, for a fixed number of iterations."""

import numpy as np


def squared_distances(points, centres):
    return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)


def kmeans(points, centres, iterations):
    """Return the centres, each point's label and the inertia. A centre that loses all its points stays put."""
    k = len(centres)
    for _ in range(iterations):
        labels = squared_distances(points, centres).argmin(axis=1)
        members = (labels[:, None] == np.arange(k)).astype(points.dtype)
        counts = members.sum(axis=0)[:, None]
        centres = np.where(counts > 0, members.T @ points / np.maximum(counts, 1), centres)
    distances = squared_distances(points, centres)
    return centres, distances.argmin(axis=1), distances.min(axis=1).sum()


def make_inputs(scale=1.0):
    rng = np.random.default_rng(0)
    n, k, features = max(64, round(50_000 * scale)), 16, 8
    true_centres = rng.normal(scale=4, size=(k, features))
    points = true_centres[rng.integers(k, size=n)] + rng.normal(size=(n, features))
    return points, points[:k].copy(), max(2, round(5 * scale))
