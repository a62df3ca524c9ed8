"""A fitted kernel density."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import Data, as_numbers, check_count
from loocore.core.lazy import cached_property, load
from loocore.core.quiet import quietly
from loocore.core.types import Floats, Seed
from loocore.models import FittedDensity
from loocore.smoothing.densities import Kernel
from loocore.smoothing.distribution import Distribution
from loocore.smoothing.domain import Axis, cycles_of, narrowed


class KernelDensityFit(FittedDensity):
    """What `KernelDensity.fit` returns.

    Attributes
    ----------
    data : Data
        A copy of the rows `X` and their `weights`, as they were given.
    spreads : ndarray of shape (p,)
        The kernel's standard deviation along each column.
    limits : ndarray of shape (p, 2)
        Each column's low and high end: its support, or one period that covers its rows, or else infinite.
        If the rows span more than a period, it is the period that starts at 0.

    Examples
    --------
    >>> from loocore import KernelDensity
    >>> KernelDensity(1, period=24).fit([1, 2, 23]).limits
    array([[ 0., 24.]])
    """

    def __init__(self, data: Data, kernel: Kernel) -> None:
        self.n_columns = data.X.shape[1]
        self.data = data
        self.spreads = kernel.spreads
        self._kernel = kernel
        self._axes = kernel.domain or (Axis(),) * self.n_columns

    @cached_property
    def limits(self) -> Floats:
        """A row of (low, high) for each column."""
        return np.array([axis.limits(column) for axis, column in zip(self._axes, self.data.X.T, strict=True)])

    @quietly
    def cdf(self, x: ArrayLike) -> Any:
        """The probability of a value up to x, for a density in one column.

        Parameters
        ----------
        x : float or array_like of shape (k,) or (k, 1)

        Returns
        -------
        float or ndarray of shape (k,)
            It is 0 below `limits` and 1 above, even with a period.

        Raises
        ------
        ValueError
            If the density has several columns, or x holds NaN.

        Notes
        -----
        Time is linear in the rows and the points. The error is below 1e-13, and in the lower tail it is
        relative: see docs/kernels.md.

        Examples
        --------
        >>> from loocore import KernelDensity
        >>> KernelDensity(1, support=(0, None)).fit([0, 1, 2]).cdf([0, 1, 3]).round(3)
        array([0.   , 0.439, 0.939])
        """
        values = self._distribution.cdf(_as_column(x, "x"))
        return values if np.ndim(x) else float(values[0])

    @quietly
    def quantile(self, q: ArrayLike) -> Any:
        """The value at which `cdf` reaches q, for a density in one column.

        Parameters
        ----------
        q : float or array_like of shape (k,)
            From 0 to 1. Those two give the `limits`, which may be infinite.

        Returns
        -------
        float or ndarray of shape (k,)

        Raises
        ------
        ValueError
            If the density has several columns, or q is not a probability.

        Examples
        --------
        >>> from loocore import KernelDensity
        >>> KernelDensity(1).fit([0, 1, 2]).quantile([0.1, 0.5]).round(2)
        array([-0.68,  1.  ])
        """
        levels = _as_column(q, "q")
        if (is_outside := (levels < 0) | (levels > 1)).any():
            raise ValueError(f"q must lie between 0 and 1, not {levels[is_outside][0]}")
        values = self._distribution.quantile(levels)
        return values if np.ndim(q) else float(values[0])

    @quietly
    def sample(self, n: int, rng: Seed = None) -> Floats:
        """Independent draws from the density, all within its `limits`.

        Parameters
        ----------
        n : int
        rng : int or numpy.random.Generator, optional
            By default each call draws differently.

        Returns
        -------
        ndarray of shape (n,) for one column, or else (n, p)

        Examples
        --------
        >>> from loocore import KernelDensity
        >>> draws = KernelDensity(0.2, support=(0, 1)).fit([0.1, 0.5, 1]).sample(1000, rng=0)
        >>> print(draws.shape, draws.max() <= 1)
        (1000,) True
        """
        n, generator = check_count(n, "n", 0), load("numpy.random").default_rng(rng)
        X, weights, whitening = self.data.X, self.data.weights, self._kernel.whitening
        draws = X[generator.choice(len(X), n, p=None if weights is None else weights / weights.sum())]
        noise = generator.standard_normal(draws.shape)
        if whitening is None:
            draws += noise * narrowed(self._axes, self.spreads)
        else:
            draws += np.einsum("ij,kj->ik", noise, whitening.matrix)
        for place, axis in enumerate(self._axes):
            if not axis.is_free:
                draws[:, place] = axis.fold(draws[:, place], *self.limits[place])
        return draws[:, 0] if self.n_columns == 1 else draws

    def log_values_at(self, X: Floats, threads: int) -> Floats:
        if self._kernel.domain is None or self._is_inside(
            X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)
        ):
            return self._kernel.sums(self.data, X, None, False, threads)[0]
        if not np.isfinite(X).all():
            raise FloatingPointError
        logs, is_inside = np.full(len(X), -np.inf), self._is_inside(X, X)
        logs[is_inside] = self._kernel.sums(self.data, X[is_inside], None, False, threads)[0]
        return logs

    def cycles(self) -> dict[int, tuple[float, float]]:
        return cycles_of(self._axes, self.data.X)

    def squared_integral(self, threads: int) -> float:
        if not self._kernel.is_plain:
            return self._kernel.squared_integral(self.data, threads)
        return self._kernel.sums(self.data, None, None, True, threads)[1]

    def _is_inside(self, least: Floats, most: Floats) -> Any:
        lows, highs, _ = np.transpose(self._axes)
        return ((lows <= least) & (most <= highs)).all(axis=-1)

    @cached_property
    def _distribution(self) -> Distribution:
        if self.n_columns > 1:
            raise ValueError(f"cdf and quantile need a density in one column, but this has {self.n_columns}")
        return Distribution(self.data, self.spreads[0], self._axes[0], *self.limits[0].tolist())


def _as_column(given: ArrayLike, name: str) -> Floats:
    values = as_numbers(given, name)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be a number or one column, but its shape is {values.shape}")
    if (is_missing := np.isnan(values)).any():
        raise ValueError(f"{name} has NaN or a missing value in row {is_missing.argmax()}")
    return values.reshape(-1)
