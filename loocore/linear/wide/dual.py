"""Fit and cross-validate wide data."""

from collections.abc import Iterator
from typing import Any, TypeGuard

import numpy as np

from loocore.core import lapack
from loocore.core.blas import svd
from loocore.core.folds import Folds
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.linear.blocks import Blocks, Rows
from loocore.linear.design import Design
from loocore.linear.filters import EIGEN_WORK, Filtered, Fold, filtered_values
from loocore.linear.trust import (
    MAX_GAIN,
    dominant_blocks,
    require,
    require_responses_in_range,
)
from loocore.linear.wide.rows import RowGram
from loocore.linear.wide.training import Inverse, Training
from loocore.losses import HeldOut

_MAX_FOLDS = 12  # that get an eigendecomposition each


class Dual:
    """It raises Untrusted where rounding errors could grow by more than `most_gain`."""

    def __init__(self, design: Design, sparse: Any, most_gain: float, threads: int) -> None:
        """`sparse` is a CSR array of further columns, or None."""
        self.design, self._most_gain, self._matrix = design, most_gain, RowGram(design, sparse, threads)
        self._y = np.subtract(design.responses, design.response_shift, order="F")
        require(np.isfinite(self._y).all())
        require_responses_in_range(design)
        self._weights = design.row_weights(np.arange(len(design.X)))
        self.whole = self._trained_with(self._weights)

    def _trained_with(self, weights: Floats) -> Training:
        rows = np.flatnonzero(weights)
        return Training(
            self._matrix, self.design.intercept, rows, weights[rows], self._y[rows], self._most_gain
        )

    def coefficients(self, alphas: Floats) -> Floats:
        """For each response: of the terms, and then of the sparse columns. `alphas` may have one each."""
        whole, matrix = self.whole, self._matrix
        heavy = np.empty((len(matrix.heavy_places), whole.y.shape[1]))
        if len(alphas) > 1 and heavy.size == 0:
            values, vectors, *_ = whole.axes_for(alphas)
            pulls = lapack.product(vectors, whole.coordinates / (values[:, None] + alphas))
        else:
            pulls = np.empty_like(whole.y)
            if len(alphas) > 1:
                whole.axes_for(alphas)  # they then serve every penalty
            for alpha in np.unique(alphas).tolist():
                own, inverse = np.broadcast_to(alphas == alpha, heavy.shape[1]), whole.inverse(alpha)
                pulls[:, own], heavy[:, own] = (
                    inverse.times(whole.y[:, own]),
                    lapack.product(inverse.heavy, whole.y[:, own]),
                )
        slopes = matrix.combined(whole.multipliers(pulls))
        slopes[matrix.heavy_places] = heavy
        if self.design.intercept:
            slopes = np.vstack(
                [whole.means - np.einsum("i,ij->j", matrix.centre(self._weights), slopes), slopes]
            )
        return slopes.T.copy()

    def span(self) -> tuple[float, float]:
        return self.whole.span()

    def fitted(self, weights: Floats, rows: Rows, alphas: list[float]) -> Iterator[tuple[Floats, Floats]]:
        """At each penalty, for the fit with these weights: some rows' shifted predictions, and the shift."""
        training = self._trained_with(weights)
        if len(alphas) > EIGEN_WORK:
            training.axes_for(np.array(alphas))
        for alpha in alphas:
            shares = training.shares(training.inverse(alpha), rows)
            yield training.means + lapack.product(shares, training.y), self.design.response_shift

    def hold_out(self, scheme: Scheme, alpha: float) -> HeldOut:
        whole, blocks = self.whole, self._blocks(scheme)
        inverse, residuals = whole.inverse(alpha), np.empty(self._y.shape, order="F")
        pulls, spare = inverse.times(whole.y), lapack.product(inverse.null.T, whole.y)
        idle = np.flatnonzero(self._weights == 0)
        if len(idle) > 0:
            reach = whole.shares(inverse, idle)
            residuals[idle] = idle_residuals = self._y[idle] - whole.means - lapack.product(reach, whole.y)
        if scheme is None:
            slack, diagonal = np.einsum("ij,ij->i", inverse.null, inverse.null), inverse.diagonal()
            is_free = slack > inverse.noise**2
            slack = np.where(is_free, slack, 0) + alpha * diagonal
            free = (lapack.product(inverse.null, spare) + alpha * pulls) / slack[:, None]
            solved = np.where(is_free[:, None], free, pulls / diagonal[:, None])
            residuals[whole.rows], leverage = solved / whole.roots[:, None], np.zeros(len(self._y))
            leverage[whole.rows] = np.maximum(1 - slack, 0)
            return self.design.outputs_of(residuals, leverage)
        for block in range(blocks.count):
            held, tested = blocks.held(block), blocks.tested(block)
            places = np.searchsorted(whole.rows, held[self._weights[held] > 0])
            solved = _solve_block(inverse, places, pulls[places], spare)
            is_tested = np.isin(whole.rows[places], tested)
            residuals[whole.rows[places[is_tested]]] = (solved / whole.roots[places, None])[is_tested]
            if len(own := np.flatnonzero(np.isin(idle, tested))) > 0:
                residuals[idle[own]] = idle_residuals[own] + reach[np.ix_(own, places)] @ solved
        return self.design.outputs_of(residuals)

    def hold_out_each(self, scheme: Scheme, alphas: Floats) -> HeldOut | None:
        """With a penalty for each response, if the scheme has few training sets."""
        if not self.can_filter(scheme):
            return None
        return filtered_values(self.design, self.filtered(scheme, alphas), alphas, scheme is None)

    def can_filter(self, scheme: Scheme) -> TypeGuard[Folds | None]:
        has_few_sets = scheme is None or (isinstance(scheme, Folds) and scheme.count <= _MAX_FOLDS)
        return has_few_sets and self._matrix.heavy.size == 0

    def _blocks(self, scheme: Scheme) -> Blocks:
        blocks = Blocks(scheme, len(self._y))
        is_dominated = dominant_blocks(self.design, blocks)
        require(self._most_gain > MAX_GAIN or not is_dominated)
        return blocks

    def filtered(self, folds: Folds | None, alphas: Floats) -> list[Filtered]:
        """For penalties from the least of these on. Each fold takes an eigendecomposition of its own."""
        blocks = self._blocks(folds)
        if folds is None:
            idle = np.flatnonzero(self._weights == 0)
            pieces = [*self.whole.left_out(alphas), self.whole.tested_on(idle, self._y[idle], alphas)]
            return [piece for piece in pieces if len(piece.y) > 0]
        return [
            self._trained_with(self._weights * (folds.labels != fold)).tested_on(rows, self._y[rows], alphas)
            for fold, rows in enumerate(map(blocks.held, range(folds.count)))
        ]

    def folded(self, folds: Folds, alphas: Floats) -> list[Fold]:
        """From the one basis of all rows, which must have weight and be independent."""
        blocks, whole = self._blocks(folds), self.whole
        values, vectors, null, _ = whole.axes_for(alphas)
        require(len(whole.rows) == len(self._y) and null.size == 0 and self._matrix.heavy.size == 0)
        pieces = []
        for rows in map(blocks.held, range(folds.count)):
            y = np.broadcast_to(0.0, (len(rows), self._y.shape[1]))
            own = Filtered(rows, y, -vectors[rows], whole.coordinates, values, values.min(), 1.0)
            pieces.append(Fold(own, whole.roots[rows], np.zeros((len(rows), len(rows))), 1.0))
        return pieces


def _solve_block(inverse: Inverse, places: Rows, pulls: Floats, spare: Floats) -> Floats:
    """`pulls` is P y in these rows, and `spare` is N'y."""
    if len(places) == 0:
        return pulls
    system, null = inverse.block(places), inverse.null[places]
    if np.abs(null).max(initial=0) > inverse.noise:
        axes, sizes, _ = svd(null, full_matrices=len(null) > null.shape[1])
        free = np.count_nonzero(sizes > inverse.noise)
        system, pulls, null = axes.T @ system, axes.T @ pulls, axes[:, :free].T @ null
        system[:free] = inverse.alpha * system[:free] + null @ inverse.null[places].T
        pulls[:free] = inverse.alpha * pulls[:free] + null @ spare
        scales = np.abs(system).max(axis=1, keepdims=True)
        return np.asarray(np.linalg.solve(system / scales, pulls / scales), float)
    require(lapack.invert_factor(system))
    return lapack.product(lapack.square_factor(system), pulls)
