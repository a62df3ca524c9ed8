"""Ties in a column beyond what rounding explains, and a density's bandwidth in spite of them.

A held-out row's copy stays in the fit, so leave-one-out rewards a spike on every repeated value. Ties from
plain rounding do no harm once the bandwidth is half the step. Heaps, caps, imputed values and copied rows do.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.native.gauss.entry import kernel_log_peak
from loocore.smoothing.densities import Kernel
from loocore.smoothing.domain import Axis, narrowed
from loocore.smoothing.plugin import oversmoothed_bandwidth, plug_in_bandwidth
from loocore.smoothing.scales import are_apart

_HARMLESS = 0.05  # excess tied pairs a row; they move the best bandwidth by a few percent
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class ExcessTies:
    """A column's distinct values, with their heaps cut down to what the values beside them suggest."""

    values: Floats
    weights: Floats
    copies_kept: Floats  # the share of each weight that stays in the fit when one of its rows is held out
    counts: Floats  # of rows, before the cut
    least_bandwidth: float
    most_bandwidth: float

    @classmethod
    def find(cls, column: Floats, weights: Floats | None) -> "ExcessTies | None":
        """None if there are too few to matter. No weight is zero."""
        if not may_have_ties(column):
            return None
        order = None if weights is None else np.argsort(column)
        ordered = np.sort(column) if order is None else column[order]
        starts = np.flatnonzero(np.r_[True, are_apart(ordered)])
        values, counts = ordered[starts], np.diff(np.r_[starts, len(column)]).astype(float)
        if len(values) < 3 or counts.max() == 1:
            return None
        step = _rounding_step(values, counts)
        places = _in_steps(values, counts, step)
        below, above = _counts_at(places, counts, -1), _counts_at(places, counts, 1)
        # The step is one of the gaps, so it joins two values even where nothing was rounded.
        is_rounded = len(values) < 10 or np.count_nonzero(above) > 2
        beside = np.maximum(below, above) if is_rounded else np.zeros(len(values))
        capped = np.minimum(counts, beside + 3 * np.sqrt(beside) + 2)
        tied, explained = _tied_pairs(capped), _explained_pairs(places, capped) if is_rounded else 0.0
        if tied <= 1.1 * explained + 3 * math.sqrt(2 * explained):  # within the estimate's own error
            explained = tied
        if _tied_pairs(counts) - explained <= max(_HARMLESS * len(column), 2):
            return None
        mass = counts if weights is None else np.add.reduceat(weights[order], starts)
        kept = explained / max(tied, 1) * (capped - 1) / capped
        mass = mass * capped / counts
        # The plug-in rule guards against values that nearly tie, as after a change of units.
        copies = 1 + max(tied - explained, 0) / capped.sum()  # of the average row, itself included
        plug_in = plug_in_bandwidth(values, mass, max(capped.sum() / copies, len(values)))
        least = max(step / 2, _heap_floor(values, counts, capped), plug_in / 3)
        return cls(values, mass, kept, counts, least, oversmoothed_bandwidth(values, mass, capped.sum()))

    def risk(self, bandwidth: float, axis: Axis, threads: int) -> float:
        """The "ise" criterion, where a row is held out with the copies that rounding does not explain."""
        width, weights = narrowed((axis,), np.array([bandwidth], float)), self.weights
        kernel = Kernel(width, None if axis.is_free else (axis,))
        log_others, integral, _ = kernel.sums(
            Data(self.values[:, None], None, weights), None, None, True, threads
        )
        own = math.exp(kernel_log_peak(width)) * axis.kernels(self.values, self.values, width[0])
        others, copies = weights.sum() - weights, weights * self.copies_kept
        held_out = (others * np.exp(log_others) + copies * own) / (others + copies)
        return integral - 2 * float(np.average(held_out, weights=weights))


def may_have_ties(column: Floats) -> bool:
    """False if a sample shows that there are too few to matter. Sorting all rows would outlast a search."""
    rows = len(column)
    size = math.isqrt(round(12 * rows / _HARMLESS))  # at the harmless rate, it would hold six tied pairs
    if 4 * size > rows:
        return bool(np.count_nonzero(~are_apart(np.sort(column))) > 1)
    # Rows in step with no period, and each one's successor, as copies often stand together.
    turns = np.arange(size) * _GOLDEN
    places = ((turns - np.floor(turns)) * (rows - 1)).astype(np.intp)
    sample = column[places]
    return bool((sample == column[1:][places]).any() or np.count_nonzero(~are_apart(np.sort(sample))) > 1)


def _rounding_step(values: Floats, counts: Floats) -> float:
    """Of a few usual gaps, the one that pairs up most rows. A stray or imputed value cannot set it."""
    gaps, weights = np.diff(values), np.minimum(counts[:-1], counts[1:])
    order = np.argsort(gaps)
    total = np.cumsum(weights[order])
    usual = gaps[order[np.searchsorted(total, np.array([0.1, 0.3, 0.5]) * total[-1])]].tolist()
    return max(usual, key=lambda step: np.minimum(counts, _counts_at(values, counts, step)).sum())


def _in_steps(values: Floats, counts: Floats, step: float) -> Floats:
    """The values on a scale where a step is 1, even if it varies, as in the log of a rounded number."""
    gaps, weights = np.diff(values), np.minimum(counts[:-1], counts[1:])
    is_like_next = np.abs(np.diff(gaps)) < 0.1 * gaps[1:]
    is_step = np.r_[is_like_next, False] | np.r_[False, is_like_next]
    even_steps = weights[np.abs(gaps - step) <= 1e-3 * step].sum()
    if len(values) >= 10 and weights[is_step].sum() > max(0.7 * weights.sum(), 2 * even_steps):
        return np.r_[0, np.cumsum(np.where(is_step, 1.0, 3.0))]
    return (values - np.median(values)) / step


def _heap_floor(values: Floats, counts: Floats, capped: Floats) -> float:
    """If most rows lie in heaps, the least bandwidth that joins those up; else 0."""
    is_heap = counts > 2 * capped
    heaps, sizes = values[is_heap], counts[is_heap]
    if len(heaps) < 5 or sizes.sum() < counts.sum() / 2:
        return 0.0
    step = _rounding_step(heaps, sizes)
    is_on_grid = _counts_at(heaps, sizes, step) + _counts_at(heaps, sizes, -step) > 0
    if is_on_grid.sum() > 2 and sizes[is_on_grid].sum() > sizes.sum() / 2:  # a coarser rounding
        return step / 2
    return plug_in_bandwidth(heaps, sizes, len(heaps)) / 3  # each is one draw, many times repeated


def _counts_at(values: Floats, counts: Floats, offset: float) -> Floats:
    """The count at each value plus `offset`, or 0."""
    slack = 1e-3 * abs(offset)
    places: NDArray[np.intp] = np.minimum(np.searchsorted(values, values + offset - slack), len(values) - 1)
    return np.where(np.abs(values[places] - (values + offset)) <= slack, counts[places], 0)


def _tied_pairs(counts: Floats) -> float:
    return float((counts * (counts - 1)).sum())


def _explained_pairs(places: Floats, counts: Floats) -> float:
    """The tied pairs that a smooth law would give, from the pairs one and two steps apart."""
    one, two = (float((counts * _counts_at(places, counts, steps)).sum()) for steps in (1, 2))
    return one * min(max(one / max(two, 1), 1) ** (1 / 3), 2)
