"""The lengths in a column of data that bound a bandwidth search."""

import numpy as np
from numpy.typing import NDArray

from loocore.core.lazy import cached_property
from loocore.core.types import Floats

_SAMPLE = 2048


class Scales:
    """Shifting the column or reordering it changes none of these, and rescaling it rescales them all."""

    def __init__(self, column: Floats) -> None:
        self._column = column
        self.range = float(column.max()) - float(column.min())
        # Sorting all rows is costly, so a sample first says whether a bandwidth is near their spacing.
        self._coarse = _low_gap(_gaps(column[:: max(len(column) // _SAMPLE, 1)]))

    @cached_property
    def _all_gaps(self) -> Floats:
        return _gaps(self._column)

    @property
    def _some_gaps(self) -> Floats:
        return self._all_gaps[:: max(len(self._all_gaps) // 20_000, 1)]

    @cached_property
    def spread(self) -> float:
        """A width that outliers do not move."""
        low, high = np.quantile(self._column, [0.1, 0.9])
        return float(high - low) / 2.5 or self.sd

    @cached_property
    def sd(self) -> float:
        return self.range and self.range * float((self._column / self.range).std())

    @cached_property
    def step(self) -> float:
        """The least gap, which is the step if the data were rounded."""
        return float(self._all_gaps.min())

    @cached_property
    def small_gap(self) -> float:
        return _low_gap(self._some_gaps)

    @cached_property
    def usual_gap(self) -> float:
        """The median distance from a row to the next, where ties count as 0."""
        ties = 1 - len(self._all_gaps) / len(self._column)
        return float(np.quantile(self._some_gaps, (0.5 - ties) / (1 - ties))) if ties < 0.5 else 0.0

    def least_bandwidth(self, density: bool) -> float:
        """Below this a density sees the rounding, and a regression only each row's nearest neighbour."""
        return max(self.step / 2, self.small_gap / 4) if density else self.small_gap / 8

    def is_fine(self, bandwidth: float) -> bool:
        """False if the bandwidth is surely well above the spacing."""
        return bandwidth < 2 * self._coarse


def are_apart(ascending: Floats) -> NDArray[np.bool_]:
    """Whether each value differs from the next by more than arithmetic explains: 0.1 + 0.2 ties with 0.3."""
    gaps = np.diff(ascending)
    width = ascending[-1 - len(ascending) // 100] - ascending[len(ascending) // 100]
    return gaps > np.maximum(1e-15 * np.abs(ascending[1:]), 1e-11 * width)


def _gaps(values: Floats) -> Floats:
    values = np.sort(values)
    gaps = np.diff(values)
    distinct = gaps[are_apart(values)]
    return distinct if len(distinct) else gaps[gaps > 0]


def _low_gap(gaps: Floats) -> float:
    return float(np.partition(gaps, len(gaps) // 10)[len(gaps) // 10]) if len(gaps) else np.inf
