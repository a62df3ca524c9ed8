"""L^p norms of a centred variable and of its mean over many rows."""

import math

import numpy as np

from loocore.core.lazy import scipy
from loocore.core.types import Floats


class Centred:
    """A variable of mean 0, known by log |E V^k| for k from 0 to an even order. Logarithms never overflow."""

    def __init__(self, log_moments: Floats) -> None:
        self._log_moments, self._of_sums = log_moments, {1: log_moments}

    @classmethod
    def normal_mixture(cls, weights: Floats, mean: Floats, sd: float | Floats, order: int) -> "Centred":
        """The variable mean + sd e, where `mean` and `sd` take their values with these probabilities."""
        unit = np.hypot(mean, sd).max()
        mean, variance = mean / unit, (sd / unit) ** 2
        powers = [np.ones_like(mean), mean]
        for k in range(2, order + 1):
            powers.append(mean * powers[-1] + (k - 1) * variance * powers[-2])
        moments = np.maximum(np.abs(np.array(powers) @ weights), 1e-300)
        return cls(np.log(moments) + np.arange(order + 1) * math.log(unit))

    def norm(self, p: int) -> float:
        return self.of_mean(1, p)

    def of_mean(self, r: int, p: int) -> float:
        """A bound on the norm of the mean of r independent copies. An odd p lies between its neighbours."""
        if r not in self._of_sums:
            self._of_sums[r] = self._of_sum(r)
        logs = self._of_sums[r]
        return math.exp((logs[p - p % 2] + logs[p + p % 2]) / (2 * p)) / r

    def _of_sum(self, r: int) -> Floats:
        """Add over the ways to group k factors by row: two or more to a group, and r rows for each."""
        logs, orders = np.full_like(self._log_moments, -np.inf), np.arange(self._log_moments.size)
        logs[0], log_factorials = 0, scipy.special.gammaln(orders + 1)
        for k in orders[2:]:
            j = orders[2 : k + 1]  # the size of the first factor's group
            ways = log_factorials[k - 1] - log_factorials[j - 1] - log_factorials[k - j] + math.log(r)
            logs[k] = np.logaddexp.reduce(ways + self._log_moments[j] + logs[k - j])
        return logs


def normal_norm(p: int) -> float:
    """The L^p norm of a standard normal variable."""
    return math.sqrt(2) * math.exp((math.lgamma((p + 1) / 2) - math.lgamma(0.5)) / p)
