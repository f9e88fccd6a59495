"""Flow past a cylinder in a periodic channel, by the D2Q9 lattice Boltzmann method."""

import numpy as np

DIRECTIONS = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
OPPOSITE = [DIRECTIONS.index((-x, -y)) for x, y in DIRECTIONS]
CX, CY = np.array(DIRECTIONS, float).T[:, :, None, None]
WEIGHTS = np.array([4 / 9] + 4 * [1 / 9] + 4 * [1 / 36])[:, None, None]


def moments(f):
    density = f.sum(axis=0)
    return density, (f * CX).sum(axis=0) / density, (f * CY).sum(axis=0) / density


def equilibrium(density, ux, uy):
    along = 3 * (CX * ux + CY * uy)
    return WEIGHTS * density * (1 + along + 0.5 * along**2 - 1.5 * (ux**2 + uy**2))


def lattice_boltzmann(f, solid, relaxation_time, steps):
    """Advance the populations in place, and return the vorticity."""
    for _ in range(steps):
        relaxed = f + (equilibrium(*moments(f)) - f) / relaxation_time
        outgoing = np.where(solid, f[OPPOSITE], relaxed)
        for i, (x, y) in enumerate(DIRECTIONS):
            f[i] = np.roll(outgoing[i], (y, x), axis=(0, 1))
    _, ux, uy = moments(f)
    vorticity = np.gradient(uy, axis=1) - np.gradient(ux, axis=0)
    vorticity[solid] = 0
    return vorticity


def make_inputs(scale=1.0):
    height, width = max(10, round(150 * scale)), max(20, round(500 * scale))
    y, x = np.mgrid[:height, :width]
    solid = (x - width / 4) ** 2 + (y - height / 2) ** 2 < (height / 6) ** 2
    f = equilibrium(1.0, np.full(solid.shape, 0.08), 0.01 * np.sin(2 * np.pi * x / width))
    return f, solid, 0.6, max(2, round(8 * scale))
