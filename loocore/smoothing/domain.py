"""Where columns end or wrap, and the maps that take a row to its images."""

import math
import numbers
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loocore.core.curve import column_names
from loocore.core.inputs import Data, check_number
from loocore.core.types import Floats
from loocore.native.gauss.entry import wrap

Ends: TypeAlias = tuple[float | None, float | None]
Support: TypeAlias = Ends | tuple[Ends | None, ...] | None
Period: TypeAlias = float | tuple[float | None, ...] | None

_LIMIT = 1e290
_FLAT = 1.3  # cycles; a wider kernel is constant to 1e-14
_NEARLY_FLAT = 0.35  # it keeps under a tenth of the longest wave
_SAMPLE = 4096


class Axis(NamedTuple):
    """One column. What it lacks is infinite, and it never has both an end and a period."""

    low: float = -math.inf
    high: float = math.inf
    period: float = math.inf

    @property
    def wraps(self) -> bool:
        return self.period < math.inf

    @property
    def is_free(self) -> bool:
        return self == Axis()

    @property
    def cycle(self) -> float:
        """The length after which images repeat."""
        return self.period if self.wraps else 2 * (self.high - self.low)

    def maps(self, first: float, last: float) -> list[tuple[int, float]]:
        """Each (sign, shift) that may take a row between `first` and `last`, with the identity first.

        Rows of a periodic column must lie within half a period of 0.
        """
        maps = [(1, 0.0), *((-1, 2 * end) for end in (self.low, self.high) if math.isfinite(end))]
        low, high = (-self.period / 2, self.period / 2) if self.wraps else (self.low, self.high)
        if self.cycle < math.inf:
            for turns in range(1, math.ceil(max(high - first, last - low) / self.cycle) + 1):
                shift = turns * self.cycle
                maps += [(1, -shift), (1, shift)]
                if not self.wraps:
                    maps += [(-1, 2 * low - shift), (-1, 2 * high + shift)]
        return maps

    def kernels(self, points: Floats, rows: Floats, bandwidth: float) -> Floats:
        """The kernel summed over each row's images, to within 1e-17. The points and rows broadcast."""
        if self.wraps:
            points, rows = (
                wrap(values.ravel(), self.period).reshape(values.shape) for values in (points, rows)
            )
        total = np.zeros(())
        for sign, shift in self.maps(points.min() - 9 * bandwidth, points.max() + 9 * bandwidth):
            total = total + np.exp(-(((points - (sign * rows + shift)) / bandwidth) ** 2) / 2)
        return total

    def limits(self, column: Floats) -> tuple[float, float]:
        """The support, or one period that covers the column. If none does, the period from 0."""
        if not self.wraps:
            return self.low, self.high
        least, most = float(column.min()), float(column.max())
        starts = (0.0, -self.period / 2, least)
        start = next((start for start in starts if start <= least and most <= start + self.period), 0.0)
        return start, start + self.period

    def fold(self, column: Floats, low: float, high: float) -> Floats:
        """Each value's image within the `limits`."""
        if self.wraps:
            folded = low + np.mod(column - low, self.period)
        elif self.cycle < math.inf:
            folded = low + np.abs(wrap(column - low, self.cycle))
        else:
            folded = np.where(column < low, 2 * low - column, 2 * high - column)
        return np.where((column < low) | (column > high), np.clip(folded, low, high), column)


Domain: TypeAlias = tuple[Axis, ...]


def check_support(support: Any) -> Support:
    if support is None:
        return None
    if not _is_sequence(support):
        raise TypeError(f"support must be (low, high), or one such pair for each column, not {support!r}")
    if any(map(_is_sequence, support)):
        return tuple(None if ends is None else _check_ends(ends) for ends in support)
    return _check_ends(support)


def check_period(period: Any) -> Period:
    if _is_sequence(period):
        return tuple(None if one is None else check_length(one, "period") for one in period)
    return None if period is None else check_length(period, "period")


def check_length(value: object, name: str) -> float:
    length = check_number(value, name)
    if not 1 / _LIMIT <= length <= _LIMIT:
        raise ValueError(f"{name} must lie within a factor {_LIMIT:g} of 1, not {length}")
    return length


def as_domain(support: Support, period: Period, columns: int) -> Domain | None:
    """None if no column has an end or a period."""
    is_one_pair = support is None or not any(map(_is_sequence, support))
    supports: Any = (support,) * columns if is_one_pair else support
    periods = period if isinstance(period, tuple) else (period,) * columns
    for name, values in (("support", supports), ("period", periods)):
        if len(values) != columns:
            raise ValueError(f"{name} has {len(values)} entries but X has {columns} columns")
    axes = []
    for place, (ends, length) in enumerate(zip(supports, periods, strict=True)):
        low, high = ends or (None, None)
        if length is not None and (low, high) != (None, None):
            raise ValueError(f"column {place} has both a support and a period; give each column one at most")
        axes.append(
            Axis(-math.inf if low is None else low, math.inf if high is None else high, length or math.inf)
        )
    return None if all(axis.is_free for axis in axes) else tuple(axes)


def require_inside(domain: Domain, data: Data) -> None:
    for place, (axis, column) in enumerate(zip(domain, data.X.T, strict=True)):
        is_below = axis.low > -math.inf and column.min() < axis.low
        if is_below or (axis.high < math.inf and column.max() > axis.high):
            data.require_finite()
            row = np.argmax((column < axis.low) | (column > axis.high))
            where = f", column {column_names(data)[place]!r}" if len(domain) > 1 else ""
            raise ValueError(
                f"X has {column[row]} in row {row}{where}, outside the support from {axis.low} to {axis.high}"
            )


def cycles_of(domain: Domain | None, X: Floats) -> dict[int, tuple[float, float]]:
    return {place: axis.limits(X[:, place]) for place, axis in enumerate(domain or ()) if axis.wraps}


def narrowed(domain: Domain, bandwidths: Floats) -> Floats:
    """Bandwidths that give the same density, and need only a few images."""
    return np.minimum(bandwidths, [_FLAT * axis.cycle for axis in domain])


def flattened(domain: Domain, bandwidths: Any) -> Floats:
    """Each that would be nearly flat along a cycle, widened until it is."""
    cycles = np.array([axis.cycle for axis in domain])
    return np.where(bandwidths > _NEARLY_FLAT * cycles, np.maximum(bandwidths, 2 * cycles), bandwidths)


def in_one_period(domain: Domain, X: Floats, targets: Floats | None) -> tuple[Floats, Floats | None, Floats]:
    """Both with each periodic column moved exactly into one period, and the ends of every column."""
    arrays = [X] if targets is None else [X, targets]
    ends = np.array([(axis.low, axis.high) for axis in domain])
    for place, axis in enumerate(domain):
        if not axis.wraps:
            continue
        least = min(array[:, place].min(initial=math.inf) for array in arrays)
        start = 0 if least >= 0 else -axis.period / 2
        if least < start or any(array[:, place].max(initial=0) > start + axis.period for array in arrays):
            arrays = [_with_column(array, place, wrap(array[:, place], axis.period)) for array in arrays]
            start = -axis.period / 2
        ends[place] = start, start + axis.period
    return arrays[0], None if targets is None else arrays[1], ends


def cut_open(domain: Domain, X: Floats) -> Floats:
    """With each periodic column cut at a wide gap, so that rows that are near mostly look near."""
    for place, axis in enumerate(domain):
        if axis.wraps:
            column = wrap(X[:, place], axis.period)
            sample = np.sort(column[:: len(X) // _SAMPLE + 1])
            gaps = np.diff(sample, append=sample[0] + axis.period)
            cut = sample[gaps.argmax()] + gaps.max() / 2
            column[column == -axis.period / 2] = axis.period / 2
            X = _with_column(X, place, np.where(column > cut, column - axis.period, column))
    return X


def _with_column(X: Floats, place: int, column: Floats) -> Floats:
    if X.shape[1] == 1:
        return column[:, None]
    X = np.array(X, order="F")
    X[:, place] = column
    return X


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _check_ends(ends: Any) -> Ends:
    if not _is_sequence(ends) or len(ends) != 2:
        raise ValueError(
            f"support must be (low, high), or one such pair for each column, but it has {ends!r}"
        )
    low, high = _check_end(ends[0], -math.inf), _check_end(ends[1], math.inf)
    if low is not None and high is not None and not high - low >= 1 / _LIMIT:
        raise ValueError(f"the support's low end must be below its high end, but they are {low} and {high}")
    return low, high


def _check_end(end: Any, absent: float) -> float | None:
    if end is not None and (not isinstance(end, numbers.Real) or isinstance(end, bool)):
        raise TypeError(f"an end of the support must be a real number or None, not {end!r}")
    if end is None or end == absent:
        return None
    if not abs(float(end)) <= _LIMIT:
        raise ValueError(f"an end of the support must be None or lie within {_LIMIT:g} of 0, not {end}")
    return float(end)
