"""How well predicted costs order measured times."""

import math
from collections.abc import Sequence

import numpy as np

from eqsat.errors import ProgramError


def rank_correlation(predicted: Sequence[float], measured: Sequence[float]) -> float:
    """Spearman's coefficient, with ties sharing their mean rank. NaN if either side has no two different values."""
    if len(predicted) != len(measured):
        raise ProgramError(f"there are {len(predicted)} predictions for {len(measured)} measurements")
    if len(set(predicted)) < 2 or len(set(measured)) < 2:
        return math.nan
    return float(np.corrcoef(_ranks(predicted), _ranks(measured))[0, 1])


def _ranks(values: Sequence[float]) -> np.ndarray:
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[position]
