"""Moments of stabilized least squares about its limit line, from Hoelder's and Minkowski's inequalities.

The limit has the slope b. With V the centred clipped response less b X, and kappa = E XV = b delta, the
slope's error is (cov(X, V) - kappa) / (var X + delta), in the sample's moments.
"""

import math
from functools import cache, partial

import numpy as np

from loocore.bounds.examples import regression
from loocore.bounds.examples.regression import Signal
from loocore.bounds.result import Bound
from loocore.core.types import Floats


def known_law(signal: Signal, clip: float, delta: float, n: int, loss: str) -> Bound:
    line = Line(signal, clip, delta)
    errors = regression.errors(line.x, line.error)
    return regression.known_law(n, loss, signal.noise, *errors, line.distance, line.step)


class Line:
    """Each method bounds an L^p norm over r training rows."""

    def __init__(self, signal: Signal, clip: float, delta: float) -> None:
        self.x, self.delta = signal.points(clip), delta
        x, weights = self.x.values, self.x.weights
        clipped = signal.mean(x, clip)
        if not signal.is_odd:
            clipped -= weights @ clipped
        slope = weights @ (x * clipped) / (1 + delta)
        self.kappa, v = slope * delta, clipped - slope * x
        self.error = signal.mean(x) - signal.intercept / signal.noise - slope * x
        # For each p, the norm of the mean given X of one row's residual from the limit, V and XV - kappa
        self._of_error, self._of_v, self._of_product = (
            cache(partial(self.x.norm, values)) for values in (self.error, v, x * v - self.kappa)
        )

    def distance(self, r: int, p: int) -> Floats:
        """Of T_r - T*, which is the mean residual plus the slope's error times (x - mean X)."""
        at_zero = _averaging(r, p) * self._residual(p) + self.slope(r, 2 * p) * _normal(2 * p) / math.sqrt(r)
        return at_zero + self.slope(r, p) * np.abs(self.x.values)

    def step(self, r: int, p: int) -> Floats:
        """Of T_r - T_(r-1)."""
        of_mean = (1 + _averaging(r - 1, p)) * self._residual(p) / r
        of_pivot = self.slope_step(r, 2 * p) + self.slope(r - 1, 2 * p) / math.sqrt(r - 1)
        at_zero = of_mean + of_pivot * _normal(2 * p) / math.sqrt(r)
        return at_zero + self.slope_step(r, p) * np.abs(self.x.values)

    def slope(self, r: int, p: int) -> float:
        """Of the slope's error."""
        q = 3 * p // 2
        return (_averaging(r, q) * self._product(q) + self._product_of_means(r, q)) / self._floor(r, 3 * p)

    def slope_step(self, r: int, p: int) -> float:
        """Of the slope's change when the r-th row is added."""
        q, old = 3 * p // 2, r - 1
        crossed = _normal(q) * self._v(q) * (_averaging(old, q) + 1 / math.sqrt(old))
        new_row = self._product(q) + abs(self.kappa) / r + crossed + self._product_of_means(old, q)
        dilution = self.slope(old, 2 * q) * (_normal(4 * q) ** 2 + self.delta)
        return (new_row + dilution) / (r * self._floor(r, 3 * p))

    def _floor(self, r: int, p: int) -> float:
        """The norm of 1 / (var X + delta) is at most 1 / this."""
        return self.delta + max(r - 1 - 2 * p, 0) / r

    def _product_of_means(self, r: int, p: int) -> float:
        return _normal(2 * p) / math.sqrt(r) * _averaging(r, 2 * p) * self._v(2 * p)

    def _residual(self, p: int) -> float:
        return self._of_error(p) + _normal(p)

    def _v(self, p: int) -> float:
        return self._of_v(p) + _normal(p)

    def _product(self, p: int) -> float:
        return self._of_product(p) + _normal(p) ** 2


def _averaging(r: int, p: int) -> float:
    """The mean of r independent copies of a centred variable has at most this times its norm."""
    return math.sqrt((p - 1) / r)


def _normal(p: int) -> float:
    """The norm of a standard normal variable."""
    return math.sqrt(2) * math.exp((math.lgamma((p + 1) / 2) - math.lgamma(0.5)) / p)
