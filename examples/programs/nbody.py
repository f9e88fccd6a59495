"""Gravitating particles, by direct summation and the leapfrog integrator."""

from dataclasses import dataclass

import numpy as np

G = 1.0
SOFTENING = 0.05


@dataclass
class Particles:
    position: np.ndarray
    velocity: np.ndarray
    mass: np.ndarray

    def separations(self):
        offsets = self.position[None, :, :] - self.position[:, None, :]
        return offsets, np.sqrt(np.sum(offsets**2, axis=-1) + SOFTENING**2)

    def acceleration(self):
        offsets, distance = self.separations()
        return G * np.einsum("ij,ijk->ik", self.mass / (distance * distance * distance), offsets)

    @property
    def energy(self):
        _, distance = self.separations()
        kinetic = 0.5 * np.sum(self.mass[:, None] * self.velocity**2)
        return kinetic - G * np.sum(np.triu(np.outer(self.mass, self.mass) / distance, 1))


def nbody(particles, dt, steps):
    """Move the particles in place, and return their energy."""
    acceleration = particles.acceleration()
    for _ in range(steps):
        particles.velocity += 0.5 * dt * acceleration
        particles.position += dt * particles.velocity
        acceleration = particles.acceleration()
        particles.velocity += 0.5 * dt * acceleration
    return particles.energy


def make_inputs(scale=1.0):
    rng = np.random.default_rng(0)
    n = max(10, round(1000 * scale))
    particles = Particles(rng.normal(size=(n, 3)), 0.3 * rng.normal(size=(n, 3)), rng.uniform(0.5, 1.5, n) / n)
    return particles, 0.01, max(2, round(4 * scale))
