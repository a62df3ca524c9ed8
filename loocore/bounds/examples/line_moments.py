"""Moments of stabilized least squares about its limit line, from Hoelder's and Minkowski's inequalities.

The limit has the slope b. With V the centred clipped response less b X, and kappa = E XV = b delta, the
slope's error is (cov(X, V) - kappa) / (var X + delta), in the sample's moments.
"""

import math

import numpy as np

from loocore.bounds.examples import regression
from loocore.bounds.examples.regression import Signal
from loocore.bounds.moments import Centred, normal_norm
from loocore.bounds.result import Bound
from loocore.core.types import Floats

HIGHEST = 72  # the order of moment that step(r, 4) reaches


def known_law(signal: Signal, clip: float, delta: float, n: int, loss: str) -> Bound:
    line = Line(signal, clip, delta)
    errors = regression.errors(line.x, line.error)
    return regression.known_law(n, loss, signal.noise, *errors, line)


class Line:
    """Each method bounds an L^p norm over r training rows."""

    def __init__(self, signal: Signal, clip: float, delta: float) -> None:
        self.x, self.delta = signal.points(clip), delta
        x, weights = self.x.values, self.x.weights
        clipped = signal.mean(x, clip)
        if not signal.is_odd:
            clipped -= weights @ clipped
        slope = weights @ (x * clipped) / (1 + delta)
        self.kappa, v = float(slope * delta), clipped - slope * x
        self.error = signal.mean(x) - signal.intercept / signal.noise - slope * x
        self._residual = Centred.normal_mixture(weights, self.error, 1.0, HIGHEST)
        self._v = Centred.normal_mixture(weights, v, 1.0, HIGHEST)
        self._product = Centred.normal_mixture(weights, x * v - self.kappa, x, HIGHEST)

    def distance(self, r: int, p: int) -> Floats:
        """Of T_r - T*, which is the mean residual plus the slope's error times (x - mean X)."""
        at_zero = self._residual.of_mean(r, p) + self.slope(r, 2 * p) * normal_norm(2 * p) / math.sqrt(r)
        return at_zero + self.slope(r, p) * np.abs(self.x.values)

    def step(self, r: int, p: int) -> Floats:
        """Of T_r - T_(r-1)."""
        of_mean = (self._residual.norm(p) + self._residual.of_mean(r - 1, p)) / r
        of_pivot = self.slope_step(r, 2 * p) + self.slope(r - 1, 2 * p) / math.sqrt(r - 1)
        at_zero = of_mean + of_pivot * normal_norm(2 * p) / math.sqrt(r)
        return at_zero + self.slope_step(r, p) * np.abs(self.x.values)

    def step_by_distance(self, r: int) -> Floats:
        return self.step(r, 4) * self.distance(r - 1, 4)

    def slope(self, r: int, p: int) -> float:
        """Of the slope's error."""
        q = 3 * p // 2
        return (self._product.of_mean(r, q) + self._product_of_means(r, q)) / self._floor(r, 3 * p)

    def slope_step(self, r: int, p: int) -> float:
        """Of the slope's change when the r-th row is added."""
        q, old = 3 * p // 2, r - 1
        crossed = normal_norm(q) * (self._v.of_mean(old, q) + self._v.norm(q) / math.sqrt(old))
        new_row = self._product.norm(q) + abs(self.kappa) / r + crossed + self._product_of_means(old, q)
        dilution = self.slope(old, 2 * q) * (normal_norm(4 * q) ** 2 + self.delta)
        return (new_row + dilution) / (r * self._floor(r, 3 * p))

    def _floor(self, r: int, p: int) -> float:
        """The norm of 1 / (var X + delta) is at most 1 / this."""
        return self.delta + max(r - 1 - 2 * p, 0) / r

    def _product_of_means(self, r: int, p: int) -> float:
        return normal_norm(2 * p) / math.sqrt(r) * self._v.of_mean(r, 2 * p)
