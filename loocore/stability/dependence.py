"""Chebyshev's inequality for the mean of dependent rounds."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import check_count, check_number
from loocore.core.quiet import quiet_methods, quietly
from loocore.stability.arguments import finite_array
from loocore.stability.report import plug_in_if


@quietly
def autocovariance_time(correlations: ArrayLike, folds: int) -> float:
    """The factor by which dependence inflates the variance of a mean of K rounds.

    Parameters
    ----------
    correlations : float or array_like of shape (folds - 1,)
        rho_l for the lags 1 to K - 1, or one number for exchangeable rounds such as random folds.
        They must not come from the K values of one split, which always make the time 0.
    folds : int
        K, at least 2.

    Returns
    -------
    float
        1 + 2 sum_l (1 - l/K) rho_l, between 0 and K.

    Raises
    ------
    ValueError
        If a correlation is outside [-1, 1], or together they make the time negative.

    Examples
    --------
    >>> from loocore import stability
    >>> round(stability.autocovariance_time(0.25, folds=5), 3)
    2.0
    """
    folds = check_count(folds, "folds", 2)
    rho = finite_array(np.atleast_1d(correlations), "correlations")
    if np.ndim(correlations) and rho.shape != (folds - 1,):
        raise ValueError(f"correlations must be one number or {folds - 1} lags; its shape is {rho.shape}")
    time = float(1 + 2 * np.sum((1 - np.arange(1, folds) / folds) * rho))
    if np.abs(rho).max() > 1 or time < -1e-12 * folds:
        raise ValueError(f"no {folds} variables have these correlations")
    return min(max(time, 0.0), float(folds))


@dataclass(frozen=True)
@quiet_methods
class Dependence:
    """Rounds with a common mean and variance, and how strongly they depend on each other.

    Parameters
    ----------
    variance : float
        The variance of one round.
    time : float
        The `autocovariance_time`, from 0 to `folds`. It is 1 for uncorrelated rounds.
    folds : int
        K, at least 2.
    estimated : bool, default False
        True if the variance or the time was estimated. That voids guarantees.

    Examples
    --------
    >>> from loocore import stability
    >>> round(stability.Dependence(variance=0.004, time=2, folds=5).mean_variance, 4)
    0.0016
    """

    variance: float
    time: float
    folds: int
    estimated: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        check_number(self.variance, "variance", zero=True)
        if check_number(self.time, "time", zero=True) > check_count(self.folds, "folds", 2):
            raise ValueError(f"time cannot exceed folds, {self.folds}, but is {self.time}")

    @property
    def plug_ins(self) -> tuple[str, ...]:
        return plug_in_if(self.estimated, "the variance and autocovariance time")

    @property
    def mean_variance(self) -> float:
        """The variance of the mean of the rounds."""
        return self.variance * self.time / self.folds

    def probability(self, epsilon: float, *, two_sided: bool = True) -> float:
        """A bound on the chance that the mean of the rounds is `epsilon` or more from its expectation.

        Parameters
        ----------
        epsilon : float
            The deviation, above 0.
        two_sided : bool, default True
            True counts either direction (Chebyshev), and False only an excess (Cantelli).

        Returns
        -------
        float
            Between 0 and 1.

        Examples
        --------
        >>> from loocore import stability
        >>> dependence = stability.Dependence(variance=0.0004, time=2, folds=5)
        >>> round(dependence.probability(0.05), 3), round(dependence.probability(0.05, two_sided=False), 3)
        (0.064, 0.06)
        """
        epsilon = check_number(epsilon, "epsilon")
        ratio = self.mean_variance / epsilon / epsilon
        if two_sided:
            return min(ratio, 1.0)
        return 1 / (1 + 1 / ratio) if ratio else 0.0
