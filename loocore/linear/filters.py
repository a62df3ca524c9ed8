"""Held-out residuals at many penalties, as filters on one set of eigenvectors."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from loocore.core import lapack
from loocore.core.folds import Folds
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.design import Design
from loocore.linear.trust import Untrusted, require
from loocore.losses import SQUARE, HeldOut
from loocore.native.linear.filters import filtered_losses

EIGEN_WORK = 10  # an eigendecomposition takes as long as so many operations, times the cube of its side
_CALL_WORK = 2e7  # and so does the Python around one penalty of one fold
_ROWS_TO_CONDENSE = 2  # for each vector
_MAX_INFLATION = 100
_BAND_SIDES = 6  # a band has so many eigenvalues for each penalty, or mixing its planes would cost too much
_WORTH_A_SEARCH = 20_000  # rows times responses, for which finding the planes takes less than it saves
_NEGLIGIBLE = 1e-13  # of a filter's largest value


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
        if score == SQUARE and self.squares is None and len(self.y) > _ROWS_TO_CONDENSE * len(self.values):
            with suppress(Untrusted):
                return self._condensed_losses(alphas, weights, threads)
        gains, filters = 1 / self.divisors(alphas), _banded(self.filters(alphas), self.y.size)
        return filtered_losses(
            self.y, self.vectors, self.coordinates, filters, gains, weights, score, threads
        )

    def _condensed_losses(self, alphas: Floats, weights: Floats, threads: int) -> Floats:
        """Sums of squares need only as many rows as there are vectors. No filter changes the rest of y."""
        roots = np.sqrt(weights)[:, None]
        vectors, y = self.vectors * roots, self.y * roots
        factor = np.zeros((len(self.values),) * 2, order="F")
        lapack.add_gram(factor, vectors)
        sizes = factor.diagonal().copy()
        require(
            lapack.invert_factor(factor) and (sizes * np.square(factor).sum(axis=0) < _MAX_INFLATION).all()
        )
        basis = lapack.product(vectors, factor.T)
        along = lapack.product(basis.T, y)
        y -= lapack.product(along.T, basis.T).T
        few = self._replace(y=along, vectors=lapack.product(basis.T, vectors))
        return few.losses(alphas, np.ones(len(along)), SQUARE, threads) + np.einsum("ij,ij->j", y, y)


class Fold(NamedTuple):
    """Rows that are held out together. Their residuals r solve `(base + sign * V f V') r = y - V (f * c)`.

    `own` has y, V, f and c, for rows that are scaled by their root weights, as r is.
    """

    own: Filtered
    roots: Floats
    base: Floats
    sign: float

    @property
    def rows(self) -> Rows | slice:
        return self.own.rows

    def inverse(self, alpha: float) -> Floats:
        system = np.array(self.base, order="F")
        lapack.add_gram(
            system, (self.own.vectors * np.sqrt(self.own.filters(np.array([alpha])).T)).T, self.sign
        )
        require(lapack.invert_factor(system))
        return lapack.square_factor(system)

    def residuals(self, alphas: Floats) -> Floats:
        """With one penalty for all responses."""
        own = self.own
        numerators = lapack.product(own.vectors * own.filters(alphas).T, own.coordinates)
        np.subtract(own.y, numerators, out=numerators)
        return lapack.product(self.inverse(alphas.item()) / self.roots[:, None], numerators)

    def losses(self, alphas: Floats, weights: Floats, score: int, threads: int) -> Floats:
        each = (self.residuals(alpha) for alpha in alphas[:, None])
        scores = (np.square(r, out=r) if score == SQUARE else np.abs(r, out=r) for r in each)
        return np.array([np.einsum("i,ij->j", weights, own) for own in scores])


def prefers_one_basis(folds: Folds, values: int, trained: int, penalties: int, responses: int) -> bool:
    """Whether a `Fold` for each costs less than its own eigenvectors, of a matrix with `trained` rows."""
    size = np.bincount(folds.labels).astype(float)
    each = 2 * size**2 * (values + size + 2 * responses) + size * values * responses + _CALL_WORK
    by_systems = EIGEN_WORK * values**3 + penalties * each.sum()
    return bool(
        by_systems < folds.count * (EIGEN_WORK * trained**3 + 2 * trained**2 * responses + _CALL_WORK)
    )


def filtered_values(
    design: Design, pieces: Sequence[Filtered | Fold], alphas: Floats, has_leverage: bool
) -> HeldOut:
    """With one penalty for each response, or one for all."""
    residuals = np.empty(design.responses.shape, order="F")
    leverage = np.zeros_like(residuals) if has_leverage else None
    for piece in pieces:
        residuals[piece.rows] = piece.residuals(alphas)
        if leverage is not None and isinstance(piece, Filtered):
            leverage[piece.rows] = piece.leverage(alphas)
    return design.outputs_of(
        residuals, None if leverage is None else leverage.reshape(np.asarray(design.y).shape)
    )


def _banded(filters: Floats, outputs: int) -> tuple[Rows, Floats, Floats]:
    """For the kernel: each band's start and number of planes; the planes; and their mixes."""
    values, penalties = filters.shape
    if outputs < _WORTH_A_SEARCH or values == 0:
        return np.array([0, penalties, values], np.intp), np.ascontiguousarray(filters), np.eye(penalties)
    sizes = np.maximum(filters.max(axis=0), np.finfo(float).tiny)
    count = max(values // (_BAND_SIDES * penalties), 1)
    ends = np.arange(count + 1) * values // count
    planes, mixes = zip(*map(_few_planes, np.split(filters / sizes, ends[1:-1])), strict=True)
    ranks = [len(mix) for mix in mixes]
    padded = [np.pad(own, [(0, 0), (0, max(ranks) - own.shape[1])]) for own in planes]
    bands = np.r_[np.column_stack([ends[:-1], ranks]).ravel(), values].astype(np.intp)
    return bands, np.ascontiguousarray(np.vstack(padded)), np.ascontiguousarray(np.vstack(mixes) * sizes)


def _few_planes(filters: Floats) -> tuple[Floats, Floats]:
    """`planes` and `mixes` whose product is `filters`, by Gaussian elimination with complete pivoting.

    Filters change smoothly with the eigenvalue and the penalty, so it soon leaves nothing but rounding.
    """
    planes, mixes = [filters[:, :0]], [filters[:0]]
    while True:
        row, column = np.unravel_index(np.abs(filters).argmax(), filters.shape)
        if not abs(filters[row, column]) > _NEGLIGIBLE:
            return np.hstack(planes), np.vstack(mixes)
        planes.append(filters[:, [column]])
        mixes.append(filters[[row]] / filters[row, column])
        filters = filters - planes[-1] * mixes[-1]
