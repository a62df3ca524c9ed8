"""Cross terms of least squares and ridge, where S_ij = H_ij / (1 - H_ii) for the hat matrix H."""

from typing import Any

import numpy as np

from loocore.core.arrays import norms
from loocore.core.blas import algebra
from loocore.core.inputs import Data
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.intervals.terms import Smoother, Term
from loocore.linear.design import Design
from loocore.linear.spectrum import Spectrum
from loocore.native.linear.effects import hat_grams
from loocore.native.linear.gram import gram_solution

_MIN_SLACK = 1e-10  # a row with less 1 - h has next to no weight in any other row's fit


class Hat(Smoother):
    """Rows are scaled by their root weights, which leaves every product S_ij S_ji as it is."""

    def __init__(self, data: Data, intercept: bool, alpha: float, threads: int) -> None:
        self.design = Design.of(data.X, None, data.weights, intercept)
        self.is_wide, self._alpha, self._threads = self.design.is_wide, alpha, threads
        if not self.is_wide:
            factor = gram_solution(self.design, alpha, threads)
            self.triangular = factor is not None
            self.transform = self._spectral_transform() if factor is None else factor

    @algebra
    def cross(self, a: Term, b: Term) -> float:
        other, weights = b.smoother, self.design.weights
        if self.is_wide or other.is_wide:
            return float(a.against(b, weights) @ (self.matrix * other.matrix.T) @ b.against(a, weights))
        grams, diagonal, stiff = hat_grams([a] if a is b else [a, b], self._threads)
        total = np.einsum("ij,ij", grams[0], grams[-1]) - diagonal  # not BLAS, whose threads would wake
        if stiff:  # rows of high leverage, whose diagonal terms are too large to subtract
            left, right = self.coordinates(stiff), other.coordinates(stiff)
            u, v = a.against(b, weights, stiff) * _gain(left), b.against(a, weights, stiff) * _gain(right)
            total += u @ (left @ grams[-1] * right).sum(axis=1) + v @ (left @ grams[0] * right).sum(axis=1)
            total += u @ _off_diagonal((left @ left.T) * (right @ right.T)) @ v
        return float(total)

    def coordinates(self, rows: Any) -> Floats:
        """Those rows of Q, where H = Q Q'."""
        design = self.design
        shifted = design.X[rows] - design.shift
        terms = np.hstack([np.ones((len(shifted), design.first_slope)), shifted])
        return terms @ self.transform.T * np.sqrt(design.row_weights(np.asarray(rows)))[:, None]

    @cached_property
    def matrix(self) -> Floats:
        """All of S, for data with few rows."""
        if not self.is_wide:
            Q = self.coordinates(np.arange(len(self.design.X)))
            return _off_diagonal(Q @ Q.T * _gain(Q)[:, None])
        # I - H as a sum of non-negative terms. In rows with no part in the null space, alpha cancels.
        spectrum = self._spectrum()
        inside, null = np.hsplit(spectrum.row_space()[0], [len(spectrum.values)])
        damped = np.hypot(spectrum.values, np.sqrt(self._alpha))
        least = damped.min(initial=1e300)
        scaled = inside * (least / damped)
        slack, spare = scaled @ scaled.T, norms(null, axis=1) > spectrum.noise
        slack[spare] = slack[spare] * (np.sqrt(self._alpha) / least) ** 2 + null[spare] @ null.T
        return _off_diagonal(-slack / np.maximum(slack.diagonal(), 1e-300)[:, None])

    @algebra
    def _spectral_transform(self) -> Floats:
        spectrum = self._spectrum()
        transform = spectrum.orthonormal()[0]
        transform[self.design.first_slope :] *= np.sqrt(spectrum.shrinks(self._alpha))[:, None]
        return transform

    def _spectrum(self) -> Spectrum:
        X, _, weights, intercept = self.design[:4]
        design = Design.of(X, np.zeros(len(X)), weights, intercept)
        return Spectrum(design.condensed(self._threads), design, self._threads)


def _gain(coordinates: Floats) -> Floats:
    slack = 1 - (coordinates**2).sum(axis=1)
    return np.where(slack > _MIN_SLACK, 1 / slack, 0)


def _off_diagonal(matrix: Floats) -> Floats:
    np.fill_diagonal(matrix, 0)
    return matrix
