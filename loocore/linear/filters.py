"""Held-out residuals at many penalties, as filters on one set of eigenvectors."""

from typing import NamedTuple

import numpy as np

from loocore.core import lapack
from loocore.core.blas import svd
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.design import Design
from loocore.losses import HeldOut
from loocore.native.linear.mixing import add_mixed_losses

_PLANE_NUMBERS = 2**21
_BATCH_ROWS = 4096
_NEGLIGIBLE = 4e-15  # of the largest singular value of some filters


class Filtered(NamedTuple):
    """Some rows, whose held-out residuals are `(y - vectors @ (f * coordinates)) / (slack + squares @ f)`.

    The filter f is `(top + rise * alpha) / (values + alpha)`. Without `squares`, there is no divisor.
    """

    rows: Rows | slice
    y: Floats  # (rows, responses)
    vectors: Floats  # (rows, values)
    coordinates: Floats  # (values, responses)
    values: Floats
    top: Floats | float
    rise: float = 0.0
    slack: Floats | None = None
    squares: Floats | None = None  # like `vectors`

    def filters(self, alphas: Floats) -> Floats:
        """A column for each penalty."""
        return (np.reshape(self.top, (-1, 1)) + self.rise * alphas) / (self.values[:, None] + alphas)

    def divisors(self, alphas: Floats) -> Floats:
        if self.slack is None or self.squares is None:
            return np.ones((len(self.y), len(alphas)), order="F")
        distinct, places = np.unique(alphas, return_inverse=True)
        return lapack.product(self.squares, self.filters(distinct)).T[places].T + self.slack[:, None]

    def leverage(self, alphas: Floats) -> Floats:
        """The divisor is 1 - h, times the ratio of the filter's numerator to alpha if it rises."""
        slack = self.divisors(alphas)
        if self.rise and self.top:
            slack *= alphas / (self.top + alphas)
        return np.maximum(1 - slack, 0)

    def residuals(self, alphas: Floats) -> Floats:
        """With one penalty for each response, or one for all."""
        residuals = lapack.product(self.vectors, self.filters(alphas) * self.coordinates)
        np.subtract(self.y, residuals, out=residuals)
        if self.squares is not None:
            residuals /= self.divisors(alphas)
        return residuals

    def losses(self, alphas: Floats, weights: Floats, score: int, threads: int) -> Floats:
        """Weighted sums, for each penalty and response."""
        mixes, planes = few_filters(self.filters(alphas))
        gains, responses = 1 / self.divisors(alphas), self.y.shape[1]
        totals = np.zeros((len(alphas), responses))
        step = _PLANE_NUMBERS // (len(planes) * max(min(len(self.y), _BATCH_ROWS), len(self.values))) + 1
        for columns in (slice(start, start + step) for start in range(0, responses, step)):
            scaled = spread_over(planes, self.coordinates[:, columns])
            for rows in (slice(start, start + _BATCH_ROWS) for start in range(0, len(self.y), _BATCH_ROWS)):
                fitted = lapack.product(self.vectors[rows], scaled)
                arguments = self.y[rows, columns], fitted, mixes, gains[rows], weights[rows]
                add_mixed_losses(*arguments, score, totals[:, columns], threads)
        return totals


def filtered_values(design: Design, pieces: list[Filtered], alphas: Floats, has_leverage: bool) -> HeldOut:
    """With one penalty for each response, or one for all."""
    residuals = np.empty(design.responses.shape, order="F")
    leverage = np.zeros_like(residuals) if has_leverage else None
    for piece in pieces:
        residuals[piece.rows] = piece.residuals(alphas)
        if leverage is not None:
            leverage[piece.rows] = piece.leverage(alphas)
    return design.outputs_of(residuals, None if leverage is None else leverage.reshape(np.shape(design.y)))


def few_filters(filters: Floats) -> tuple[Floats, Floats]:
    """`mixes` and `planes` whose product is `filters.T`, but for rounding.

    Filters change smoothly with the penalty, so a few planes span them all, and each costs one product.
    """
    if filters.size == 0 or filters.shape[1] == 1:
        return np.ones((filters.shape[1], 1)), filters.T[:1]
    sizes = np.maximum(filters.max(axis=0), np.finfo(float).tiny)
    left, values, right = svd((filters / sizes).T, full_matrices=False)
    rank = max(np.count_nonzero(values > _NEGLIGIBLE * values[0]), 1)
    return left[:, :rank] * values[:rank] * sizes[:, None], right[:rank]


def spread_over(planes: Floats, coordinates: Floats) -> Floats:
    """Each response's column times each plane, response by response."""
    scaled = coordinates.T[:, None, :] * planes
    return scaled.reshape(coordinates.shape[1] * len(planes), len(coordinates)).T
