"""A user's loss that is mostly 0, or only 0 and 1, whose sample can lack the rows that matter."""

import math
from typing import NamedTuple

import numpy as np

from loocore.core.types import Floats
from loocore.intervals.doubts import SkewWarning
from loocore.intervals.estimate import ErrorBar, Estimate

_FEW = 30  # rows that differ from the rest
_UNSEEN = 3.6  # rows; with none seen, the 95% interval then ends where the exact binomial one does


class LossCensus(NamedTuple):
    """Of one model's losses in some rows, or of two models'."""

    is_binary: bool
    least: float
    size: float  # the greatest magnitude
    excess: Floats  # for each model, how many more of its losses differ from 0 than do not
    events: int  # rows whose loss, or the difference of the two, is not 0
    rows: int

    @classmethod
    def of(cls, losses: list[Floats]) -> "LossCensus":
        rows = [own.reshape(len(own), -1).mean(axis=1) for own in losses]
        return cls(
            all(((own == 0) | (own == 1)).all() for own in losses),
            float(losses[0].min()),
            max(float(np.abs(own).max()) for own in losses),
            np.array([2 * np.count_nonzero(own) - own.size for own in losses], float),
            int(np.count_nonzero(rows[0] if len(rows) == 1 else rows[0] - rows[1])),
            len(rows[0]),
        )

    def plus(self, other: "LossCensus") -> "LossCensus":
        return LossCensus(
            self.is_binary and other.is_binary,
            min(self.least, other.least),
            max(self.size, other.size),
            self.excess + other.excess,
            self.events + other.events,
            self.rows + other.rows,
        )


def allow_for_rare_losses(bar: ErrorBar, by_rows: Estimate, census: LossCensus) -> ErrorBar:
    """It also keeps to the range that the losses show."""
    if len(census.excess) == 1:
        bar = bar._replace(
            least=0.0 if census.least >= 0 else -math.inf, most=1.0 if census.is_binary else math.inf
        )
    if census.is_binary:  # no larger loss can be missing from the sample
        bar = bar._replace(doubts=[doubt for doubt in bar.doubts if not isinstance(doubt, SkewWarning)])
    elif census.excess.max() > 0:
        return bar
    if min(census.events, census.rows - census.events) >= _FEW:
        return bar
    size = census.size or 1.0
    error = math.hypot(by_rows.error, size * math.sqrt(_UNSEEN) / (by_rows.freedom + 1))
    return bar._replace(estimates=[*bar.estimates, by_rows._replace(error=error, skew=0.0)])
