"""Prices and Greeks of a book of European options."""

from typing import NamedTuple

import numpy as np

# Abramowitz and Stegun's approximation 26.2.17, from the highest power down.
TAIL_COEFFICIENTS = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)


class Valuation(NamedTuple):
    price: np.ndarray
    delta: np.ndarray
    gamma: np.ndarray
    vega: np.ndarray


def normal_pdf(x):
    return np.exp(-0.5 * x**2) / np.sqrt(2 * np.pi)


def normal_cdf(x):
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = 0
    for coefficient in TAIL_COEFFICIENTS:
        series = (series + coefficient) * t
    tail = normal_pdf(x) * series
    return np.where(x > 0, 1 - tail, tail)


def black_scholes(spot, strike, years, volatility, is_call, rate):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    d2 = d1 - spread
    sign = np.where(is_call, 1.0, -1.0)
    delta = sign * normal_cdf(sign * d1)
    price = spot * delta - sign * strike * np.exp(-rate * years) * normal_cdf(sign * d2)
    density = normal_pdf(d1)
    return Valuation(price, delta, gamma=density / (spot * spread), vega=spot * density * np.sqrt(years))


def make_inputs(scale=1.0):
    rng = np.random.default_rng(0)
    n = max(50, round(500_000 * scale))
    spot, strike = rng.uniform(50, 150, (2, n))
    return spot, strike, rng.uniform(0.1, 3, n), rng.uniform(0.1, 0.6, n), rng.random(n) < 0.5, 0.03
