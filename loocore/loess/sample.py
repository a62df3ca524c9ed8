"""Training rows in the order of x, and the engine's answers at sorted targets."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.arrays import raise_unless_finite
from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.native.loess.sliding import fit_at
from loocore.native.loess.sorting import find_runs, gather, sort_column
from loocore.native.loess.tree import build_tree

Rows = NDArray[np.int32]

_SAMPLED_ROWS = 101


class Output(IntEnum):
    VALUE = 0
    SLOPE = 1
    VARIANCE = 2
    KERNEL = 3  # the radius, then c such that a row's share is w tricube(u) (c0 + c1 u + c2 u^2)


class Sample(NamedTuple):
    """One response on the sorted rows that have weight."""

    x: Floats
    y: Floats
    weights: Floats | None
    runs: Rows | None  # None if there are no ties
    run_starts: Rows | None
    typical: float  # of |y|
    residuals: Floats | None = None
    tree: Floats | None = None

    def planted(self, threads: int) -> "Sample":
        return self._replace(tree=build_tree(self, threads))


class Targets(NamedTuple):
    """Ascending places. Each hides the rows `members[first:stop]`, or with no members that range itself."""

    places: Floats
    rows: Rows | None  # where their answers go
    firsts: Rows | None = None
    stops: Rows | None = None
    members: Rows | None = None
    are_own: bool = False  # target i is row i of the sample, and may not see that


class Local(NamedTuple):
    """The settings of a fit."""

    span: float
    degree: int

    @property
    def least_neighbours(self) -> int:
        """The farthest has no weight, and nor has another that is as far on the other side."""
        return max(self.degree, 1) + 2

    def require_rows(self, training: int) -> None:
        neighbours = int(self.span * training + 1e-10)
        if neighbours < self.least_neighbours:
            raise ValueError(
                f"a span of {self.span:g} takes {neighbours} of {training} training rows, "
                f"but degree {self.degree} needs at least {self.least_neighbours}"
            )


class Sorted:
    """A data set by x. Its rows of positive weight train, and have a `Sample` for each response."""

    def __init__(self, x: Floats, rows: Rows, has_ties: bool, data: Data, threads: int) -> None:
        """`rows` are those of `data` that train, in ascending order of their values `x`."""
        self.x, self.rows, self.data, self.threads = x, rows, data, threads
        raise_unless_finite(x[-1:] - x[:1], 4 * x[[0, -1]])
        weights = None if data.weights is None else gather(data.weights, rows, 0.0, threads)
        runs, starts = find_runs(x) if has_ties else (None, None)
        self.shifts, self.samples = [], []
        for column in np.asarray(data.y).reshape(len(data.X), -1).T:
            probe = column[rows[:: len(rows) // _SAMPLED_ROWS + 1]]
            middle = float(np.median(probe))
            shift = middle if np.ptp(probe) < abs(middle) / 2 else 0.0  # spares digits at a large offset
            typical = float(np.median(np.abs(probe - shift)))
            self.shifts.append(shift)
            self.samples.append(
                Sample(x, gather(column, rows, shift, threads), weights, runs, starts, typical).planted(
                    threads
                )
            )

    @classmethod
    def of(cls, data: Data, threads: int) -> "Sorted":
        x, rows, has_ties = sort_column(data.X[:, 0], threads)
        if data.weights is not None and not data.weights.all():
            raise_unless_finite(np.asarray(data.y))
            counted = data.weights[rows] > 0
            x, rows = x[counted], rows[counted]
        return cls(x, rows, has_ties, data, threads)

    def only(self, kept: NDArray[np.bool_]) -> "Sorted":
        return Sorted(
            self.x[kept], self.rows[kept], self.samples[0].runs is not None, self.data, self.threads
        )

    def fill(self, local: Local, targets: Targets, output: Output, out: Any, threads: int) -> None:
        """`out` has a contiguous column for each response. Values are less `shifts`."""
        for sample, column in zip(self.samples, out.T, strict=True):
            fit_at(sample, targets, *local, output, column, threads)


def sorted_targets(places: Floats, threads: int) -> Targets:
    x, rows, _ = sort_column(places, threads)
    return Targets(x, rows)
