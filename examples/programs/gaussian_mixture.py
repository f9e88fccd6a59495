"""Expectation-maximisation for a mixture of Gaussians with full covariances. LAPACK runs between the kernels."""

import numpy as np


def log_densities(x, means, covariances):
    factors = np.linalg.cholesky(covariances)
    whitened = (x - means[:, None, :]) @ np.linalg.inv(factors).transpose(0, 2, 1)
    log_determinants = 2 * np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    return -0.5 * ((whitened**2).sum(axis=2) + log_determinants[:, None] + x.shape[1] * np.log(2 * np.pi))


def gaussian_mixture(x, weights, means, covariances, iterations, regularisation=1e-6):
    history = []
    for _ in range(iterations):
        joint = log_densities(x, means, covariances) + np.log(weights)[:, None]
        peak = joint.max(axis=0)
        evidence = peak + np.log(np.exp(joint - peak).sum(axis=0))
        responsibilities = np.exp(joint - evidence)
        history.append(evidence.mean())

        totals = responsibilities.sum(axis=1)
        weights = totals / len(x)
        means = responsibilities @ x / totals[:, None]
        centred = x - means[:, None, :]
        scatter = (responsibilities[:, :, None] * centred).transpose(0, 2, 1) @ centred
        covariances = scatter / totals[:, None, None] + regularisation * np.eye(x.shape[1])
    return {"weights": weights, "means": means, "covariances": covariances, "log_likelihood": np.array(history)}


def make_inputs(scale=1.0):
    rng = np.random.default_rng(0)
    n, k, features = max(400, round(40_000 * scale)), 6, 8
    centres = rng.normal(scale=3, size=(k, features))
    x = centres[rng.integers(k, size=n)] + rng.normal(size=(n, features))
    return x, np.full(k, 1 / k), centres + 0.5, np.tile(np.eye(features), (k, 1, 1)), max(2, round(3 * scale))
