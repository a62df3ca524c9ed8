"""The distribution function of a density in one column, and its inverse."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.native.gauss.cumulative import box_moments, cumulative_sums
from loocore.native.gauss.entry import wrap
from loocore.smoothing.domain import Axis, narrowed

_REACH = 40  # bandwidths, at which the kernel underflows
_MAGNITUDE = np.int64(2**63 - 1)  # the bits of a float but its sign


class Distribution:
    """Rows are gathered in boxes once, and the boxes get the images."""

    def __init__(self, data: Data, bandwidth: float, axis: Axis, low: float, high: float) -> None:
        self._bandwidth = bandwidth = float(narrowed((axis,), np.array([bandwidth]))[0])
        self._low, self._high = low, high
        x = wrap(data.X[:, 0], axis.period) if axis.wraps else data.X[:, 0]
        weights = None if data.weights is None else data.weights / data.weights.sum()
        centres, moments = box_moments(x, weights, bandwidth)
        order = np.argsort(centres, kind="stable")
        starts = np.flatnonzero(np.r_[True, np.diff(centres[order]) > 0])
        centres, moments = centres[order[starts]], np.add.reduceat(moments[order], starts)
        if weights is None:
            moments /= len(x)
        reach = _REACH * bandwidth
        images = []
        for sign, shift in _exact_maps(axis, low, high, reach):
            moved, remainders = _shifted(sign * centres, shift)
            is_near = (low - reach <= moved) & (moved <= high + reach)
            signs = sign ** np.arange(moments.shape[1])
            images.append((moved[is_near], remainders[is_near], moments[is_near] * signs))
        centres, remainders, moments = (np.concatenate(arrays) for arrays in zip(*images, strict=True))
        order = np.lexsort([remainders, centres])
        masses = np.where(centres < low, 0, moments[:, 0])[order]
        before = np.r_[0, np.cumsum(masses, dtype=np.longdouble)].astype(float)
        self._boxes = centres[order], remainders[order], moments[order], before
        self._first = max(low, math.nextafter(centres.min() - reach, -math.inf))
        self._last = min(high, math.nextafter(centres.max() + reach, math.inf))
        self._at_first, self._at_last = self._sums(np.array([self._first, self._last]))

    def cdf(self, x: Floats) -> Floats:
        values = self._sums(np.clip(x, self._first, self._last))
        values -= self._at_first
        values /= self._at_last - self._at_first
        return np.clip(values, 0, 1, out=values)

    def quantile(self, q: Floats) -> Floats:
        """Bisection among the floats in their order, which ends within 64 steps at any scale."""
        below, above = (
            np.full(len(q), _flip(np.array(end).view(np.int64))) for end in (self._first, self._last)
        )
        while (below + 1 < above).any():
            middle = (below & above) + ((below ^ above) >> 1)  # their mean, which cannot overflow
            is_short = self.cdf(_flip(middle).view(np.float64)) < q
            below, above = np.where(is_short, middle, below), np.where(is_short, above, middle)
        return np.select([q == 0, q == 1], [self._low, self._high], _flip(above).view(np.float64))

    def _sums(self, x: Floats) -> Floats:
        return cumulative_sums(*self._boxes, self._low, self._bandwidth, x)


def _flip(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Between the bits of floats and integers that are in the same order, either way."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)


def _exact_maps(axis: Axis, low: float, high: float, reach: float) -> list[tuple[int, Fraction]]:
    """Those of the axis that come within reach of the limits."""
    if axis.cycle == math.inf:
        return [(sign, Fraction(shift)) for sign, shift in axis.maps(low, high)]
    most = math.ceil(reach / axis.cycle) + 1
    if axis.wraps:
        cycle = Fraction(axis.period)
        maps = [(1, round(Fraction(low) / cycle) * cycle)]
    else:
        cycle = 2 * (Fraction(high) - Fraction(low))
        maps = [(1, Fraction(0)), (-1, 2 * Fraction(low))]
    return [(sign, shift + turns * cycle) for sign, shift in maps for turns in range(-most, most + 1)]


def _shifted(values: Floats, shift: Fraction) -> tuple[Floats, Floats]:
    """The sums, and what rounding took from them."""
    rounded = float(shift)
    sums = values + rounded
    part = sums - values
    return sums, (values - (sums - part)) + (rounded - part) + float(shift - Fraction(rounded))
