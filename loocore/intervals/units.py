"""The error of a mean whose rows are independent only between units, such as groups or blocks of time."""

import math

import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats
from loocore.intervals.estimate import Estimate


def unit_totals(terms: Floats, shares: Floats, labels: NDArray[np.int32]) -> tuple[Floats, Floats]:
    """Each unit's sum of terms that add up to 0, enlarged for its own part in the mean; and its share."""
    own = np.bincount(labels, shares)
    return np.bincount(labels, terms) / np.sqrt(np.maximum(1 - own, 1e-16)), own


def estimate_by_units(
    mean: float,
    deviations: Floats,
    unit: float,
    inflation: float,
    weights: Floats | None,
    labels: NDArray[np.int32],
) -> Estimate:
    """`deviations` are the rows' losses less their mean, in units of `unit`.

    `inflation` is the covariance that the shared training rows add, as a share of the variance.
    """
    shares = np.full(len(labels), 1 / len(labels)) if weights is None else weights / weights.sum()
    totals, own = unit_totals(shares * deviations, shares, labels)
    squares, cubes = float((totals * totals).sum()), float((totals * totals * totals).sum())
    freedom = max(1 / float((own * own).sum()) - 1, 1.0)
    error = unit * math.sqrt(squares * (1 + max(inflation, 3 / (freedom + 1))))
    return Estimate(mean, error, cubes / squares**1.5 if squares > 1e-60 else 0.0, freedom)
