"""Every hold-out scheme as a list of blocks of rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.folds import Folds
from loocore.core.schemes import Gap, Scheme

Rows = NDArray[np.intp]


class Blocks:
    """Each is held out in turn. All its rows are tested, or under a gap only its centre."""

    def __init__(self, scheme: Scheme, rows: int) -> None:
        self.scheme, self._rows = scheme, rows
        self.count = scheme.count if isinstance(scheme, Folds) else rows

    def held(self, block: int) -> Rows:
        if isinstance(self.scheme, Folds):
            order, starts = self.scheme.groups
            return order[starts[block] : starts[block + 1]]
        return np.arange(max(block - self._width, 0), min(block + self._width + 1, self._rows))

    def tested(self, block: int) -> Rows:
        return self.held(block) if isinstance(self.scheme, Folds) else np.array([block])

    def holding(self, rows: Rows) -> list[int]:
        """The blocks that hold all of these rows, which ascend."""
        if len(rows) == 0:
            return []
        if isinstance(self.scheme, Folds):
            labels = self.scheme.labels[rows]
            return [int(labels[0])] if (labels == labels[0]).all() else []
        return list(range(max(rows[-1] - self._width, 0), min(rows[0] + self._width + 1, self._rows)))

    def batches(self, most_rows: int, chosen: Rows | None = None) -> Iterator["Batch"]:
        """Of all blocks, with about so many rows in each. Under leave-one-out, some may be chosen."""
        if isinstance(self.scheme, Folds):
            order, starts = self.scheme.groups
            cuts = np.unique(np.r_[np.searchsorted(starts, np.arange(0, self._rows, most_rows)), self.count])
            for first, stop in pairwise(cuts):
                ends = starts[first : stop + 1] - starts[first]
                yield Batch(np.arange(first, stop), order[starts[first] : starts[stop]], ends[:-1], ends[1:])
            return
        chosen = np.arange(self._rows) if chosen is None else chosen
        for blocks in (chosen[start : start + most_rows] for start in range(0, len(chosen), most_rows)):
            if self.scheme is None:
                yield Batch(blocks, blocks, np.arange(len(blocks)), np.arange(1, len(blocks) + 1))
                continue
            starts, stops = np.clip([blocks - self._width, blocks + self._width + 1], 0, self._rows)
            first = starts[0]
            yield Batch(blocks, np.arange(first, stops[-1]), starts - first, stops - first, blocks - first)

    @property
    def _width(self) -> int:
        return self.scheme.width if isinstance(self.scheme, Gap) else 0


class Batch(NamedTuple):
    """Some blocks, as ranges of `rows`."""

    blocks: Rows
    rows: Rows
    starts: Rows
    stops: Rows
    centres: Rows | None = None  # the one place that each block tests, if it does not test all
