"""Incompressible flow in a square cavity with a moving lid: finite differences and a Jacobi pressure solve."""

import numpy as np

PRESSURE_SWEEPS = 20


def ddx(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f, h):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbours(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def solve_pressure(p, source, h):
    for _ in range(PRESSURE_SWEEPS):
        p[1:-1, 1:-1] = 0.25 * (neighbours(p) - h**2 * source)
        p[:, 0], p[:, -1] = p[:, 1], p[:, -2]
        p[0, :] = p[1, :]
        p[-1, :] = 0


def advance(f, u, v, pressure_gradient, h, dt, viscosity):
    inner = f[1:-1, 1:-1]
    advection = u * (inner - f[1:-1, :-2]) / h + v * (inner - f[:-2, 1:-1]) / h
    diffusion = viscosity * (neighbours(f) - 4 * inner) / h**2
    return inner + dt * (diffusion - advection - pressure_gradient)


def cavity_flow(u, v, p, steps, dt, viscosity=0.1, lid_speed=1.0):
    """Advance the velocity (u, v) and the pressure p in place."""
    h = 2 / (u.shape[0] - 1)
    for _ in range(steps):
        ux, uy, vx, vy = ddx(u, h), ddy(u, h), ddx(v, h), ddy(v, h)
        solve_pressure(p, (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2, h)
        carrier = u[1:-1, 1:-1], v[1:-1, 1:-1]
        new_u = advance(u, *carrier, ddx(p, h), h, dt, viscosity)
        new_v = advance(v, *carrier, ddy(p, h), h, dt, viscosity)
        u[1:-1, 1:-1], v[1:-1, 1:-1] = new_u, new_v
        for f in (u, v):
            f[0, :] = f[-1, :] = f[:, 0] = f[:, -1] = 0
        u[-1, :] = lid_speed


def make_inputs(scale=1.0):
    n = max(8, round(256 * scale))
    u, v, p = (np.zeros((n, n)) for _ in range(3))
    return u, v, p, max(2, round(5 * scale)), 2 / n**2
