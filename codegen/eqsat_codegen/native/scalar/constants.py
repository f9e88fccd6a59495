"""Fitted coefficients, which tools/fit_polynomials.py writes, and real numbers as sums of floats."""

import functools
import json
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from eqsat_codegen.native.scalar.vectors import rounded

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
LN2 = Fraction("0.693147180559945309417232121458176568075500134360255")
LN10 = Fraction("2.302585092994045684017991454684364207601101488628773")


@functools.cache
def _table() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("coefficients.json").read_bytes())


def fitted(name: str, grade: str) -> Any:
    """`grade` is "float", "double", or "mixed" for double arithmetic that need only serve a float result."""
    return _table()[f"{name}.{grade}"]


@functools.cache
def as_sum(number: Fraction, element: str, count: int = 2, positive: bool = False) -> tuple[float, ...]:
    """Floats of falling size that add up to a number. Positive parts keep the sign of a zero or an infinite factor."""
    parts = []
    for _ in range(count):
        part = rounded(float(number), element)
        if positive and part > number:
            part = float(np.nextafter(np.float32(part) if element == "float" else part, 0))
        parts.append(part)
        number -= Fraction(part)
    return tuple(parts)
