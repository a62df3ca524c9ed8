"""Chebyshev's inequality for the mean of dependent rounds."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from loocore.inputs import check_count, check_number
from loocore.quiet import quiet_methods, quietly
from loocore.stability.arguments import finite_array


@quietly
def autocovariance_time(correlations: ArrayLike, folds: int) -> float:
    """1 + 2 sum_l (1 - l/K) rho_l: the factor by which dependence inflates the variance of a mean of K.

    `correlations` holds lags 1 to K - 1, or is one number for exchangeable rounds such as random folds.
    They must not come from the K values of one split, which always make the time 0.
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
    """`folds` rounds with a common mean, a common `variance` and an autocovariance `time`.

    Pass `estimated=True` if either was estimated: that voids guarantees.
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
        return ("the variance and autocovariance time",) * self.estimated

    @property
    def mean_variance(self) -> float:
        """The variance of the mean of the rounds."""
        return self.variance * self.time / self.folds

    def probability(self, epsilon: float, *, two_sided: bool = True) -> float:
        """Bound the chance that their mean is off by `epsilon` (Chebyshev), or above by it (Cantelli)."""
        epsilon = check_number(epsilon, "epsilon")
        ratio = self.mean_variance / epsilon / epsilon
        return min(ratio, 1.0) if two_sided else 1 / (1 + 1 / ratio) if ratio else 0.0
