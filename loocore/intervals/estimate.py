"""From held-out losses to an interval and a p-value."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loocore.core.inputs import check_level
from loocore.core.lazy import scipy
from loocore.core.types import Floats
from loocore.intervals.doubts import IntervalWarning

_OPTIMISM = 3  # of one tuned parameter, in a loss's standard deviations over n; from simulation


class Estimate(NamedTuple):
    """A mean of dependent, skewed losses."""

    mean: float
    error: float  # the standard error
    skew: float
    freedom: float
    # The covariance that shared training rows add, as a share of the variance: found, or else assumed.
    dependence: float = 0.0
    inflation: float = 0.0

    def interval(self, level: float) -> tuple[float, float]:
        t = -float(scipy.special.stdtrit(self.freedom, (1 - level) / 2))
        below, above = (self.error * (t + t * t * max(side * self.skew, 0)) for side in (-1, 1))
        return self.mean - below, self.mean + above

    @property
    def pvalue(self) -> float:
        """1 less the level whose interval just reaches 0."""
        distance = abs(self.mean) / self.error if self.error else math.inf
        if self.mean == 0:
            return 1.0
        if distance == math.inf:
            return 0.0
        stretch = max(-math.copysign(1, self.mean) * self.skew, 0)
        t = 2 * distance / (1 + math.sqrt(1 + 4 * stretch * distance))
        return 2 * float(scipy.special.stdtr(self.freedom, -t))


def estimate(mean: float, moments: Floats, unit: float, dependence: float, inflation: float) -> Estimate:
    """From the `loss_moments` about the mean. Those and `dependence` are in units of `unit`.

    Where the dependence is not known, `inflation` stands in for it, as a share of the variance.
    """
    if not np.isfinite(moments).all():
        raise FloatingPointError
    total, weight_squares, squares, cubes = moments.tolist()
    freedom = max(total**2 / weight_squares - 1, 1.0)
    error = unit * math.sqrt(squares * (1 + 1 / freedom + inflation) + dependence) / total
    # Below this the losses are equal but for rounding, and their skew means nothing.
    if squares <= 1e-28 * total:
        return Estimate(mean, error, 0.0, freedom)
    return Estimate(mean, error, cubes / squares**1.5, freedom, dependence / squares, inflation)


class ErrorBar(NamedTuple):
    """The hull of some estimates' intervals."""

    estimates: list[Estimate]
    least: float  # that the risk can be
    most: float
    doubts: list[IntervalWarning]

    def interval(self, level: float) -> tuple[float, float]:
        lows, highs = zip(*(part.interval(check_level(level)) for part in self.estimates), strict=True)
        return max(min(lows), self.least), min(max(highs), self.most)

    @property
    def pvalue(self) -> float:
        if len({part.mean > 0 for part in self.estimates}) > 1:
            return 1.0
        return max(part.pvalue for part in self.estimates)

    @property
    def distinct_doubts(self) -> list[IntervalWarning]:
        return list({str(doubt): doubt for doubt in self.doubts}.values())

    def joined(self, other: "ErrorBar") -> "ErrorBar":
        return self._replace(estimates=self.estimates + other.estimates, doubts=self.doubts + other.doubts)

    def raised(self, parameters: int) -> "ErrorBar":
        """Also around a mean without the optimism of tuning so many parameters."""
        shift = _OPTIMISM * parameters
        higher = [
            e._replace(mean=e.mean + shift * e.error / math.sqrt(e.freedom + 1)) for e in self.estimates
        ]
        return self._replace(estimates=self.estimates + higher)

    def warn(self) -> None:
        """At the line that called the caller."""
        for doubt in self.distinct_doubts:
            warnings.warn(f"the interval may be too narrow: {doubt}", type(doubt), stacklevel=3)


def describe(error_bar: Callable[[], ErrorBar]) -> str:
    """The 95% interval as text. Its doubts and errors are part of the text."""
    try:
        bar = error_bar()
    except Exception as error:  # a user's loss may raise anything
        return f"no interval: {error}"
    low, high = bar.interval(0.95)
    notes = "".join(f"\n  it may be too narrow: {doubt}" for doubt in bar.distinct_doubts)
    return f"95% interval  [{low:.6g}, {high:.6g}]{notes}"
