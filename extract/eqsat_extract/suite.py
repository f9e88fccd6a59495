"""The programs that a sweep runs by default: small, and each with a choice that a cost model can get wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _normal(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def decayed_columns() -> tuple[Any, ...]:
    """A costly vector under a broadcast: fused, it is computed again for each row."""

    def program(rates: Any, samples: Any) -> Any:
        return np.exp(-np.abs(rates))[None, :] * samples

    return program, *_normal((700,), (500, 700))


def shared_wave() -> tuple[Any, ...]:
    """A costly array with three readers, to store or to compute three times."""

    def program(phase: Any, offset: Any) -> Any:
        wave = np.sin(phase) * np.cos(phase + offset)
        return wave + offset, np.sum(wave * wave, axis=0), np.max(wave, axis=1)

    return program, *_normal((400, 600), (400, 600))


def shared_difference() -> tuple[Any, ...]:
    """A cheap array with three readers, which costs more to store than to compute."""

    def program(forecast: Any, observed: Any) -> Any:
        error = forecast - observed
        return np.mean(error), np.mean(np.abs(error), axis=1), np.where(error > 1, observed, forecast)

    return program, *_normal((600, 900), (900,))


def repeated_smoothing() -> tuple[Any, ...]:
    """Each stage that is fused into the next multiplies its work."""

    def program(signal: Any) -> Any:
        for _ in range(4):
            signal = np.tanh(signal[:-2] + signal[1:-1] + signal[2:])
        return signal

    return program, *_normal((200_000,))


def skew_part() -> tuple[Any, ...]:
    """One array read along both of its axes."""

    def program(flows: Any, weights: Any) -> Any:
        weighted = np.sqrt(np.abs(flows)) * weights
        return weighted - weighted.T

    return program, *_normal((600, 600), (600,))


def gated_projection() -> tuple[Any, ...]:
    """Pointwise work before and after a matrix product."""

    def program(features: Any, projection: Any) -> Any:
        return np.maximum(np.tanh(features) @ projection, 0) * 0.5

    return program, *_normal((300, 200), (200, 250))


SUITE: dict[str, Callable[[], tuple[Any, ...]]] = {
    make.__name__: make
    for make in (decayed_columns, shared_wave, shared_difference, repeated_smoothing, skew_part, gated_projection)
}
