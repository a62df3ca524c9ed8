"""The error of a mean whose rows are independent only between units, such as groups or blocks of time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.intervals.estimate import Estimate

_FITTED_UNITS = 4  # the least inflation, times the number of units; from simulation
_FEW_UNITS = 9
SERIAL_ROWS = 20_000  # enough to tell


class UnitSums(NamedTuple):
    """Over some rows. Each has a share of the weight, and a term: that times its loss less the mean."""

    terms: Floats  # in each unit
    shares: Floats  # in each unit
    squares: float  # of all terms

    @classmethod
    def of(cls, terms: Floats, shares: Floats, labels: NDArray[np.int32], count: int) -> "UnitSums":
        own = np.bincount(labels, shares, count).astype(float)
        return cls(np.bincount(labels, terms, count).astype(float), own, float((terms * terms).sum()))

    def plus(self, other: "UnitSums") -> "UnitSums":
        return UnitSums(self.terms + other.terms, self.shares + other.shares, self.squares + other.squares)

    @property
    def totals(self) -> Floats:
        """Each unit's sum of terms, enlarged for its own part in the mean."""
        return self.terms / np.sqrt(np.maximum(1 - self.shares, 1e-16))


def estimate_by_units(
    by_rows: Estimate, sums: UnitSums, scale: float, shared_part: Callable[[], float]
) -> Estimate:
    """The terms in `sums` are in units of `scale`.

    `shared_part` gives the part of the risk that comes from what the rows of a unit have in common.
    """
    totals, own = sums.totals, sums.shares
    squares, cubes = float((totals * totals).sum()), float((totals * totals * totals).sum())
    count = 1 / float((own * own).sum())  # of equal units that would be as informative
    # Units covary through the fits as rows do. A factor on the variance acts twice on that covariance.
    design_effect = max(squares / max(sums.squares, 1e-300), 1)
    inflation = max(by_rows.dependence * design_effect + by_rows.inflation, _FITTED_UNITS / count)
    skew = cubes / squares**1.5 if squares > 1e-60 else 0.0
    error, freedom = scale * math.sqrt(squares * (1 + inflation)), max(count - 1, 1.0)
    # Each unit is predicted from the others, so the losses of a few agree however far off they are.
    if count < _FEW_UNITS:
        error = max(error, abs(shared_part()) * math.sqrt(2 / freedom))
    return Estimate(by_rows.mean, error, skew, freedom)


def share_between_units(residuals: Floats, labels: NDArray[np.int32]) -> float:
    """Of the squared residuals, the share that the units' means explain."""
    rows = residuals.reshape(len(labels), -1) / max(np.abs(residuals).max(), 1e-300)
    sizes = np.maximum(np.bincount(labels), 1)
    between = sum((np.bincount(labels, column) ** 2 / sizes).sum() for column in rows.T)
    return float(between / max((rows * rows).sum(), 1e-300))


@quietly
def serial_correlation(residuals: Floats, weights: Floats | None) -> float | None:
    """Between each row's residuals and the next's, if it is beyond chance and large enough to matter."""
    counted = residuals if weights is None or weights.all() else residuals[weights > 0]
    columns = counted[:SERIAL_ROWS].reshape(min(len(counted), SERIAL_ROWS), -1)
    scaled = columns / np.maximum(np.abs(columns).max(axis=0), 1e-300)
    centred = scaled - scaled.mean(axis=0)
    correlation = float((centred[1:] * centred[:-1]).sum() / max((centred * centred).sum(), 1e-300))
    return correlation if correlation > max(0.2, 4 / math.sqrt(len(columns))) else None
