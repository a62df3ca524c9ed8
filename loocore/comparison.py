"""The difference between two cross-validated risks."""

import numpy as np

from loocore.inputs import common_index
from loocore.intervals.estimate import ErrorBar, describe
from loocore.results import Result, error_bar_of


class Comparison:
    """Two models' held-out losses, paired row by row.

    Attributes
    ----------
    difference
        The first model's risk minus the second's: negative if the first did better.
    """

    def __init__(self, a: Result, b: Result, error_bar: ErrorBar) -> None:
        self.difference = a.risk - b.risk
        self._title = f"{a._method} comparison of {a.model!r} minus {b.model!r} on {a.n:,} rows"
        self._loss = a.loss
        self._error_bar = error_bar

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """An approximate interval `(low, high)` for the difference between the fitted models' risks."""
        interval = self._error_bar.interval(level)
        self._error_bar.warn()
        return interval

    @property
    def pvalue(self) -> float:
        """Two-sided, for equal risks. It is below `1 - level` when `interval(level)` leaves out 0."""
        self._error_bar.warn()
        return self._error_bar.pvalue

    def __repr__(self) -> str:
        difference = f"{self._loss} risk difference  {self.difference:.6g}, p = {self._error_bar.pvalue:.3g}"
        return f"{self._title}\n  {difference}\n  {describe(lambda: self._error_bar)}"


def compare(a: Result, b: Result) -> Comparison:
    """Compare two results of `loo`, or of `kfold` with the same folds.

    They must share their rows, response, weights and loss. Regression models may use different columns.
    """
    for result in a, b:
        if not isinstance(result, Result):
            raise TypeError(f"compare takes results of loo or kfold, not {type(result).__name__}")
    if a._loss != b._loss:
        raise ValueError(f"the results have different losses: {a.loss!r} and {b.loss!r}")
    if a.n != b.n:
        raise ValueError(f"the results are from different data: they have {a.n} and {b.n} rows")
    common_index(a=a._data.index, b=b._data.index)
    name = "X" if a._data.y is None else "y"
    first, second = (getattr(result._data, name) for result in (a, b))
    if second is None or not np.array_equal(first.reshape(a.n, -1), second.reshape(a.n, -1)):
        raise ValueError(f"the results are from different data: their {name} differ")
    first, second = (1.0 if result._data.weights is None else result._data.weights for result in (a, b))
    if np.any(first != second):
        raise ValueError("the results are from different data: their weights differ")
    if not _same_folds(a, b):
        raise ValueError("the results have different folds: give kfold the same labels, or the same rng")
    return Comparison(a, b, error_bar_of(a, b))


def _same_folds(a: Result, b: Result) -> bool:
    """Whether they hold out the same sets of rows, however those are numbered."""
    if a._folds is None or b._folds is None:
        return a._folds is b._folds
    renumbered = np.empty(a._folds.count, np.int32)
    renumbered[a._folds.labels] = b._folds.labels
    return a._folds.count == b._folds.count and np.array_equal(renumbered[a._folds.labels], b._folds.labels)
