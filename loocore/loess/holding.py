"""Held-out values of Loess under every scheme, from one sort."""

from collections.abc import Iterator

import numpy as np

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.lazy import cached_property
from loocore.core.progress import Progress
from loocore.core.quiet import quiet_methods
from loocore.core.schemes import Gap, Scheme
from loocore.loess.sample import Local, Output, Rows, Sorted, Targets, sorted_targets
from loocore.losses import HeldOut
from loocore.native.common.folds import group_rows

# In nanoseconds
_REFIT = 12  # for each row of the data
_HIDING = 200  # for each target whose hidden rows are scattered
_EACH_HIDDEN = 1.5  # and for each of those rows

_KEPT_ROWS = 10**7  # in the training sets of folds, between spans


@quiet_methods
class Holding:
    """What does not depend on the span."""

    def __init__(self, data: Data, scheme: Scheme, threads: int) -> None:
        self.data, self._scheme, self._threads = data, scheme, threads
        self.whole = Sorted.of(data, threads)
        self._refits: dict[int, tuple[Sorted, Targets]] = {}

    @cached_property
    def fewest_training_rows(self) -> int:
        scheme, rows = self._scheme, self.whole.rows
        if isinstance(scheme, Folds):
            return len(rows) - int(np.bincount(scheme.labels[rows]).max())
        if scheme is None:
            return len(rows) - 1
        firsts, stops = self._gap_ranges(scheme)
        return len(rows) - int((stops - firsts).max())

    def hold_out(self, local: Local) -> HeldOut:
        local.require_rows(self.fewest_training_rows)
        y = np.asarray(self.data.y)
        fitted = np.empty((len(y), len(self.whole.samples)), order="F")
        for training, targets in self._jobs():
            training.fill(local, targets, Output.VALUE, fitted, self._threads)
            if training is not self.whole and training.shifts != self.whole.shifts:
                fitted[targets.rows] += np.subtract(training.shifts, self.whole.shifts)
        if not any(self.whole.shifts):
            return HeldOut.of(fitted, self.data)
        shifts = np.array(self.whole.shifts)
        residuals = y.reshape(fitted.shape) - shifts - fitted
        return HeldOut((fitted + shifts).reshape(y.shape), residuals.reshape(y.shape))

    def _jobs(self) -> Iterator[tuple[Sorted, Targets]]:
        yield from ((self.whole, targets) for targets in self._shared_targets)
        if not isinstance(self._scheme, Folds):
            return
        with Progress("refitting") as progress:
            for done, fold in enumerate(self._large_folds.tolist()):
                job = self._refits.get(fold) or self._refit(self._scheme, fold)
                if (len(self._refits) + 1) * len(self.data.X) <= _KEPT_ROWS:
                    self._refits[fold] = job
                yield job
                progress((done + 1) / len(self._large_folds))

    def _refit(self, folds: Folds, fold: int) -> tuple[Sorted, Targets]:
        every, is_held = self._all_rows, self._sorted_labels == fold
        is_trained = (
            ~is_held if len(is_held) == len(self.whole.rows) else folds.labels[self.whole.rows] != fold
        )
        return self.whole.only(is_trained), Targets(every.places[is_held], np.asarray(every.rows)[is_held])

    @cached_property
    def _all_rows(self) -> Targets:
        if len(self.whole.rows) == len(self.data.X):
            return Targets(self.whole.x, self.whole.rows)
        return sorted_targets(self.data.X[:, 0], self._threads)

    @cached_property
    def _sorted_labels(self) -> Rows:
        assert isinstance(self._scheme, Folds)
        return self._scheme.labels[self._all_rows.rows]

    @cached_property
    def _large_folds(self) -> np.ndarray:
        """Those that are cheaper to refit than to take out of each of their rows' sums."""
        sizes = np.bincount(self._sorted_labels)
        return np.flatnonzero(sizes * (_HIDING + _EACH_HIDDEN * sizes) > _REFIT * len(self.data.X) + 1e5)

    @cached_property
    def _shared_targets(self) -> list[Targets]:
        """Those that the sample of all rows serves."""
        whole, every, scheme = self.whole, self._all_rows, self._scheme
        rows = np.asarray(every.rows)
        if scheme is None:
            own = Targets(whole.x, whole.rows, are_own=True)
            if self.data.weights is None or len(whole.rows) == len(rows):
                return [own]
            is_idle = self.data.weights[rows] == 0
            return [own, Targets(every.places[is_idle], rows[is_idle])]
        if isinstance(scheme, Gap):
            firsts, stops = self._gap_ranges(scheme)
            if (rows[1:] > rows[:-1]).all():  # x is time, so the hidden rows are neighbours
                return [every._replace(firsts=firsts, stops=stops)]
            members = np.argsort(whole.rows).astype(np.int32)
            return [every._replace(firsts=firsts[rows], stops=stops[rows], members=members)]
        if len(self._large_folds) == scheme.count:
            return []
        members, starts = (
            own.astype(np.int32) for own in group_rows(scheme.labels[whole.rows], scheme.count)
        )
        is_small = ~np.isin(self._sorted_labels, self._large_folds)
        labels = self._sorted_labels[is_small]
        return [Targets(every.places[is_small], rows[is_small], starts[labels], starts[labels + 1], members)]

    def _gap_ranges(self, gap: Gap) -> tuple[Rows, Rows]:
        """Each row's window, among the rows that have weight."""
        count, weights = len(self.data.X), self.data.weights
        before = np.arange(count + 1) if weights is None else np.r_[0, np.cumsum(weights > 0)]
        ends = np.clip(np.arange(count) + np.array([[-gap.width], [gap.width + 1]]), 0, count)
        firsts, stops = before.astype(np.int32)[ends]
        return firsts, stops
