"""Electromagnetic waves in two dimensions, by Yee's finite-difference time-domain scheme."""

import numpy as np


class Grid:
    courant = 0.5

    def __init__(self, permittivity, loss):
        rows, columns = permittivity.shape
        self.ez = np.zeros((rows, columns))
        self.hx = np.zeros((rows, columns - 1))
        self.hy = np.zeros((rows - 1, columns))
        self.decay = ((1 - loss) / (1 + loss))[1:-1, 1:-1]
        self.gain = (self.courant / permittivity / (1 + loss))[1:-1, 1:-1]
        self.antenna = rows // 2, columns // 4

    def update_magnetic(self):
        self.hx -= self.courant * np.diff(self.ez, axis=1)
        self.hy += self.courant * np.diff(self.ez, axis=0)

    def update_electric(self, current):
        curl = np.diff(self.hy[:, 1:-1], axis=0) - np.diff(self.hx[1:-1, :], axis=1)
        interior = self.ez[1:-1, 1:-1]
        interior *= self.decay
        interior += self.gain * curl
        self.ez[self.antenna] += current


def maxwell(grid, signal):
    """Take one step for each sample of the signal, and return the field that a probe near the antenna saw."""
    row, column = grid.antenna
    probe = np.empty(len(signal))
    for step, current in enumerate(signal):
        grid.update_magnetic()
        grid.update_electric(current)
        probe[step] = grid.ez[row, column + 1]
    return probe


def make_inputs(scale=1.0):
    n = max(12, round(500 * scale))
    y, x = np.ogrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    lens = np.where(x**2 + y**2 < 0.1, 2.25, 1.0)
    absorber = np.clip(np.maximum(abs(x), abs(y)) - 0.8, 0, None) ** 2
    return Grid(lens, absorber), np.sin(0.3 * np.arange(1, 1 + max(4, round(40 * scale))))
