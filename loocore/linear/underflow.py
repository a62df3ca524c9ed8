"""Refuse data so small that a factorisation would lose digits to underflow.

The Gram route needs no such check: it trusts only sums of squares that are far from underflow.
"""

import numpy as np

from loocore.core.arrays import raise_unless_finite
from loocore.core.folds import Folds
from loocore.core.schemes import Gap, Scheme
from loocore.core.types import Floats
from loocore.linear.design import Design
from loocore.native.linear.design import column_magnitudes

_LEAST = 1e-300  # eight digits above underflow
_LEAST_ENTRY = 1e-284  # above it, distinct entries of X differ by more than `_LEAST`
_PLAIN = 1e100  # data within this factor of 1 are safe under any weights


def is_plainly_in_range(design: Design, condensed: Floats, folds: Folds | None = None) -> bool:
    """Whether a few rows and the factor show that `Magnitudes`, which reads all, would refuse nothing."""
    rows = np.arange(0, len(design.X), len(design.X) // 64 | 1)
    rows = rows[design.row_weights(rows) > 0]
    owners = rows if folds is None else folds.labels[rows]
    is_large = np.abs(np.hstack([design.X[rows], design.responses[rows]])) > 1 / _PLAIN
    is_even = owners % 2 == 0  # a column that is large in two folds is so in every training set
    always_visible = is_large[is_even].any(axis=0) & is_large[~is_even].any(axis=0)
    return bool(always_visible.all() and max(np.abs(condensed).max(), np.abs(design.shift).max()) < _PLAIN)


def require_fit_in_range(design: Design, condensed: Floats, alpha: float, threads: int) -> None:
    if not is_plainly_in_range(design, condensed):
        magnitudes = Magnitudes(design, threads)
        if alpha == 0:
            magnitudes.require_visible_columns(holds_out=False)


class Magnitudes:
    """Of a design's columns. Making one raises ValueError if a response is too small."""

    def __init__(self, design: Design, threads: int) -> None:
        least, greatest = column_magnitudes(design, threads)
        raise_unless_finite(greatest)
        p, weights = design.X.shape[1], design.weights
        lightest = 1.0 if weights is None else np.sqrt(weights.min(where=weights > 0, initial=1))
        response = greatest[p:].min(where=greatest[p:] > 0, initial=np.inf)
        if response * lightest < _LEAST:
            raise ValueError("y, or y times its weight, underflows float64: rescale y")
        if response < _LEAST * greatest[:p].max(initial=0):
            raise ValueError("the slope underflows float64: rescale X or y")
        self._design, self._floor = design, _LEAST_ENTRY / lightest
        self._faint_columns = np.flatnonzero(least[:p] < self._floor).tolist()  # they have a tiny entry

    def require_visible_columns(self, holds_out: bool, folds: Scheme = None) -> None:
        """For fits with no penalty, which alone are changed if a tiny column passes for zeros."""
        design = self._design
        for column in self._faint_columns:
            rows = np.flatnonzero(np.abs(design.X[:, column]) >= self._floor)
            rows = rows[design.row_weights(rows) > 0]
            if isinstance(folds, Gap):
                is_visible = len(rows) > 0 and rows[-1] - rows[0] > 2 * folds.width
            else:
                visible_in = len(rows if folds is None else np.unique(folds.labels[rows]))
                is_visible = visible_in >= (2 if holds_out else 1)
            if not is_visible:
                raise ValueError(f"column {column} of X underflows float64 in a training set: rescale X")
