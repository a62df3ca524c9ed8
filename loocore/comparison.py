"""The difference between two cross-validated risks."""

import numpy as np

from loocore.core.folds import Folds, numbered
from loocore.core.inputs import common_index
from loocore.core.schemes import Scheme
from loocore.intervals.estimate import ErrorBar, describe
from loocore.results import Result, error_bar_of, serial_note


class Comparison:
    """Two models' held-out losses, paired row by row. `compare` returns it.

    Attributes
    ----------
    difference : float
        The first model's risk minus the second's: negative if the first did better.
    pvalue : float
        Two-sided, for equal risks.

    Examples
    --------
    >>> from loocore import OLS, Ridge, compare, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> pair = compare(loo(OLS(), X, y), loo(Ridge(20.0), X, y))
    >>> print(f"{pair.difference:.3f}, p = {pair.pvalue:.2f}")
    -0.038, p = 0.18
    """

    def __init__(self, a: Result, b: Result, error_bar: ErrorBar) -> None:
        self.difference = a.risk - b.risk
        self._title = f"{a.method} comparison of {a.model!r} minus {b.model!r} on {a.n:,} rows"
        self._loss, self._notes = a.loss, serial_note(a, b)
        self.error_bar = error_bar

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """An approximate interval for the difference between the fitted models' risks.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low, high : float

        Warns
        -----
        IntervalWarning
            If the interval may be too narrow.

        Examples
        --------
        >>> from loocore import OLS, compare, laws, loo
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> low, high = compare(loo(OLS(), X, y), loo(OLS(), X[:, :1], y)).interval(0.9)
        >>> print(f"{low:.2f} to {high:.2f}")
        -4.81 to -2.79
        """
        interval = self.error_bar.interval(level)
        self.error_bar.warn()
        return interval

    @property
    def pvalue(self) -> float:
        """Two-sided, for equal risks. It is below `1 - level` when `interval(level)` leaves out 0."""
        self.error_bar.warn()
        return self.error_bar.pvalue

    def __repr__(self) -> str:
        difference = f"{self._loss} risk difference  {self.difference:.6g}, p = {self.error_bar.pvalue:.3g}"
        return "\n  ".join([self._title, difference, describe(lambda: self.error_bar), *self._notes])


def compare(a: Result, b: Result) -> Comparison:
    """Compare two models' cross-validated risks, pairing their losses row by row.

    Parameters
    ----------
    a, b : Result
        Two results of `loo`, or of `kfold` with the same folds. They must share their response (for
        densities, X), weights and loss. Regression models may use different columns.

    Returns
    -------
    Comparison
        The `difference`, `a.risk - b.risk`, with its `interval()` and `pvalue`.

    Raises
    ------
    ValueError
        If the results differ in data, folds or loss, or their data have changed since.

    Examples
    --------
    >>> from loocore import OLS, compare, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> pair = compare(loo(OLS(), X, y), loo(OLS(), X[:, :1], y))
    >>> print(f"{pair.difference:.2f}", pair.pvalue < 0.05)  # the second column helps
    -3.63 True
    """
    for result in a, b:
        if not isinstance(result, Result):
            raise TypeError(f"compare takes results of loo or kfold, not {type(result).__name__}")
    if a.scoring != b.scoring:
        raise ValueError(f"the results have different losses: {a.loss!r} and {b.loss!r}")
    if a.n != b.n:
        raise ValueError(f"the results are from different data: they have {a.n} and {b.n} rows")
    common_index(a=a.data.index, b=b.data.index)
    name = "X" if a.data.y is None else "y"
    first, second = (getattr(result.data, name) for result in (a, b))
    if second is None or not np.array_equal(first.reshape(a.n, -1), second.reshape(a.n, -1)):
        raise ValueError(f"the results are from different data: their {name} differ")
    first, second = (1.0 if result.data.weights is None else result.data.weights for result in (a, b))
    if np.any(first != second):
        raise ValueError("the results are from different data: their weights differ")
    if not _are_same(*(None if r.data.groups is None else numbered(r.data.groups) for r in (a, b))):
        raise ValueError("the results have different groups")
    if not _are_same(a.partition, b.partition):
        raise ValueError("the results have different folds: give them the same labels, rng or gap")
    return Comparison(a, b, error_bar_of(a, b))


def _are_same(a: Scheme, b: Scheme) -> bool:
    """Whether they hold out the same sets of rows, however those are numbered."""
    if not (isinstance(a, Folds) and isinstance(b, Folds)):
        return a == b
    renumbered = np.empty(a.count, np.int32)
    renumbered[a.labels] = b.labels
    return a.count == b.count and np.array_equal(renumbered[a.labels], b.labels)
