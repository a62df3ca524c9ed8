"""A user's loss that is mostly 0, or only 0 and 1, whose sample can lack the rows that matter."""

import math

import numpy as np

from loocore.core.types import Floats
from loocore.intervals.doubts import SkewWarning
from loocore.intervals.estimate import ErrorBar, Estimate

_FEW = 30  # rows that differ from the rest
_UNSEEN = 3.6  # rows; with none seen, the 95% interval then ends where the exact binomial one does


def allow_for_rare_losses(bar: ErrorBar, by_rows: Estimate, losses: list[Floats]) -> ErrorBar:
    """Of one model's `losses`, or of the difference of two. It also keeps to the range that they show."""
    is_binary = all(((own == 0) | (own == 1)).all() for own in losses)
    if len(losses) == 1:
        bar = bar._replace(
            least=0.0 if losses[0].min() >= 0 else -math.inf, most=1.0 if is_binary else math.inf
        )
    if is_binary:  # no larger loss can be missing from the sample
        bar = bar._replace(doubts=[doubt for doubt in bar.doubts if not isinstance(doubt, SkewWarning)])
    elif any(2 * np.count_nonzero(own) > own.size for own in losses):
        return bar
    rows = [own.reshape(len(own), -1).mean(axis=1) for own in losses]
    events = np.count_nonzero(rows[0] if len(rows) == 1 else rows[0] - rows[1])
    if min(events, len(rows[0]) - events) >= _FEW:
        return bar
    size = max(float(np.abs(own).max()) for own in losses) or 1.0
    error = math.hypot(by_rows.error, size * math.sqrt(_UNSEEN) / (by_rows.freedom + 1))
    return bar._replace(estimates=[*bar.estimates, by_rows._replace(error=error, skew=0.0)])
