"""Wide data, dense or sparse, by the Gram matrix K of the rows.

With P the inverse of K + alpha on the range of K, and N its null vectors, I - H = N N' + alpha P. Held-out
residuals solve (I - H) r = (I - H) y on the held-out rows. Where N has no part in those, alpha cancels.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from loocore.core import lapack
from loocore.core.blas import svd
from loocore.core.folds import Folds
from loocore.core.lazy import cached_property
from loocore.core.schemes import Scheme
from loocore.core.tables import with_short_indices
from loocore.core.types import Floats
from loocore.linear.blocks import Blocks, Rows
from loocore.linear.design import FLAT, Design
from loocore.linear.filters import EIGEN_WORK, Filtered, Fold, filtered_values
from loocore.linear.trust import (
    MAX_GAIN,
    Untrusted,
    dominant_blocks,
    require,
    require_in_range,
    require_responses_in_range,
)
from loocore.losses import HeldOut
from loocore.native.linear.sparse import sparse_gram

_MAX_FOLDS = 12  # that get an eigendecomposition each
_BATCH_NUMBERS = 2**22
_LEAST_BATCH = 1024  # columns
_HARMLESS_OFFSET = 10  # of the rows' squared distance from 0, over that from each other
_NULL_VALUE = 1e-13  # of the largest eigenvalue
_EPSILON = np.finfo(float).eps


class Axes(NamedTuple):
    """The eigenvalues of K that are not 0, with their vectors."""

    values: Floats
    vectors: Floats
    null: Floats
    noise: float  # in `null`


class Inverse(NamedTuple):
    """P, as `root @ root.T` less the outer product of `excess`."""

    alpha: float
    root: Floats
    excess: Floats
    null: Floats
    noise: float

    def times(self, columns: Floats) -> Floats:
        product = lapack.product(self.root, lapack.product(self.root.T, columns))
        return product - self.excess[:, None] * np.einsum("i,ij->j", self.excess, columns)

    def diagonal(self) -> Floats:
        return np.einsum("ij,ij->i", self.root, self.root) - self.excess**2

    def block(self, rows: Rows) -> Floats:
        block = np.asfortranarray(-np.outer(self.excess[rows], self.excess[rows]))
        lapack.add_gram(block, self.root[rows].T)
        return lapack.mirrored(block)


class Dual:
    """It raises Untrusted where rounding errors could grow by more than `most_gain`."""

    def __init__(self, design: Design, sparse: Any, most_gain: float, threads: int) -> None:
        """`sparse` is a CSR array of further columns, or None."""
        self.design, self._sparse, self._most_gain = design, sparse, most_gain
        rows, shift = len(design.X), design.shift[: design.X.shape[1]]
        spread = np.median(np.square(design.X[:: rows // 4 + 1] - shift).sum(axis=1))
        self._is_shifted = not np.square(shift).sum() <= _HARMLESS_OFFSET * spread  # which takes a copy
        if sparse is None:
            self._gram = np.full((rows, rows), 0.0, order="F")
        else:
            self._gram = sparse_gram(with_short_indices(sparse.T.tocsr()), None, threads).T
        for columns in self._dense_columns():
            lapack.add_gram(self._gram, columns.T)
        require_in_range(self._gram.diagonal())
        self._y = np.subtract(design.responses, design.response_shift, order="F")
        require(np.isfinite(self._y).all())
        require_responses_in_range(design)
        self._weights = design.row_weights(np.arange(rows))
        self.whole = self._trained_on(np.flatnonzero(self._weights))

    def _dense_columns(self) -> Iterator[Floats]:
        """Some at a time, and if shifted in a buffer that the next batch overwrites."""
        X, step = self.design.X, max(_BATCH_NUMBERS // len(self.design.X), _LEAST_BATCH)
        buffer = np.empty_like(X[:, :step])
        for start in range(0, X.shape[1], step):
            columns = X[:, start : start + step]
            shift = self.design.shift[start : start + columns.shape[1]]
            yield np.subtract(columns, shift, out=buffer[:, : len(shift)]) if self._is_shifted else columns

    def _trained_on(self, rows: Rows) -> "Training":
        return Training(self, rows, self._weights[rows], self._y[rows], self._most_gain)

    def gram(self, rows: Rows, columns: Rows) -> Floats:
        """Part of K before any centring or weights. Of all of it, only the lower triangle, and no copy."""
        if len(rows) == len(columns) == len(self._gram):
            return self._gram
        return self._whole_gram[np.ix_(columns, rows)].T

    @cached_property
    def _whole_gram(self) -> Floats:
        return lapack.mirrored(self._gram).T

    def slopes(self, multipliers: Floats) -> Floats:
        """The dense and then the sparse columns, times some multipliers of the rows."""
        parts = [lapack.product(columns.T, multipliers) for columns in self._dense_columns()]
        return np.vstack(parts if self._sparse is None else [*parts, self._sparse.T @ multipliers])

    def column_sizes(self, weights: Floats) -> Floats:
        squares = [np.einsum("i,ij,ij->j", weights, columns, columns) for columns in self._dense_columns()]
        return np.sqrt(
            np.hstack(squares if self._sparse is None else [*squares, self._sparse.power(2).T @ weights])
        )

    def coefficients(self, alphas: Floats) -> Floats:
        """For each response: of the terms, and then of the sparse columns. `alphas` may have one each."""
        whole = self.whole
        if len(alphas) == 1:
            pulls = whole.inverse(float(alphas[0])).times(whole.y)
        else:
            values, vectors, *_ = whole.axes_for(alphas)
            pulls = lapack.product(vectors, lapack.product(vectors.T, whole.y) / (values[:, None] + alphas))
        slopes = self.slopes(whole.multipliers(pulls))
        if not self.design.intercept:
            return slopes.T.copy()
        centre = self.slopes(self._weights[:, None] / self._weights.sum())[:, 0]
        if not self._is_shifted:
            centre[: self.design.X.shape[1]] -= self.design.shift[: self.design.X.shape[1]]
        return np.vstack([whole.means - np.einsum("i,ij->j", centre, slopes), slopes]).T.copy()

    def span(self) -> tuple[float, float]:
        """The penalties below and above which the risk is flat, as far as they can be trusted."""
        values = self.whole.axes.values[self.whole.axes.values > 0]
        if len(values) == 0:
            return 1 / FLAT, FLAT
        return max(float(values.min()) / FLAT, 2 * self.whole.least_penalty()), float(values.max()) * FLAT

    def fitted(self, weights: Floats, rows: Rows, alphas: list[float]) -> Iterator[tuple[Floats, Floats]]:
        """At each penalty, for the fit with these weights: some rows' shifted predictions, and the shift."""
        trained = np.flatnonzero(weights)
        training = Training(self, trained, weights[trained], self._y[trained], self._most_gain)
        if len(alphas) > EIGEN_WORK:
            training.axes_for(np.array(alphas))
        kernel = training.kernel_at(rows)
        for alpha in alphas:
            pulls = training.inverse(alpha).times(training.y)
            yield training.means + lapack.product(kernel, pulls), self.design.response_shift

    def hold_out(self, scheme: Scheme, alpha: float) -> HeldOut:
        whole, blocks = self.whole, self._blocks(scheme)
        inverse, residuals = whole.inverse(alpha), np.empty(self._y.shape, order="F")
        pulls, spare = inverse.times(whole.y), lapack.product(inverse.null.T, whole.y)
        idle = np.flatnonzero(self._weights == 0)
        if len(idle) > 0:
            reach = inverse.times(whole.kernel_at(idle).T).T + whole.unit * whole.share**0.5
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

    @staticmethod
    def can_filter(scheme: Scheme) -> TypeGuard[Folds | None]:
        return scheme is None or (isinstance(scheme, Folds) and scheme.count <= _MAX_FOLDS)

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
            self._trained_on(np.setdiff1d(self.whole.rows, rows)).tested_on(rows, self._y[rows], alphas)
            for rows in map(blocks.held, range(folds.count))
        ]

    def folded(self, folds: Folds, alphas: Floats) -> list[Fold]:
        """From the one basis of all rows, which must have weight and be independent."""
        blocks, whole = self._blocks(folds), self.whole
        values, vectors, null, _ = whole.axes_for(alphas)
        require(len(whole.rows) == len(self._y) and null.size == 0)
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


class Training:
    """Some rows of positive weight. K and y are centred on them, and scaled by the roots of the weights."""

    def __init__(self, dual: Dual, rows: Rows, weights: Floats, y: Floats, most_gain: float) -> None:
        self._dual, self.rows, self.roots, self._most_gain = dual, rows, np.sqrt(weights), most_gain
        self.share = 1 / weights.sum() if dual.design.intercept else 0.0
        self.unit = self.roots * self.share**0.5  # the intercept's direction, or 0
        self.means = np.einsum("i,ij->j", weights * self.share, y)
        self.y = (y - self.means) * self.roots[:, None]
        self._gram = dual.gram(rows, rows)
        if dual.design.weights is not None:
            self._gram = self._gram * self.roots
            self._gram *= self.roots[:, None]
        self._sizes = self._gram.diagonal().copy()
        require_in_range(self._sizes)
        self._typical = float(self._sizes.mean()) or 1.0
        self._along_unit = lapack.symmetric_times(self._gram, self.unit)

    def _centred(self, along_unit: float) -> Floats:
        """With this eigenvalue in the intercept's direction, where it would have 0."""
        matrix, middle = self._gram.copy("F"), np.einsum("i,i", self.unit, self._along_unit)
        lapack.subtract_pair(matrix, self.unit, self._along_unit - (middle + along_unit) / 2 * self.unit)
        return matrix

    def inverse(self, alpha: float) -> Inverse:
        if not self.has_axes:
            with suppress(Untrusted):
                return self._by_cholesky(alpha)
        values, vectors, null, noise = self.axes_for(np.array([alpha]))
        return Inverse(alpha, vectors / np.sqrt(values + alpha), np.zeros(len(vectors)), null, noise)

    def _by_cholesky(self, alpha: float) -> Inverse:
        factor = self._centred(self._typical)
        factor.T.flat[:: len(factor) + 1] += alpha
        require(lapack.invert_factor(factor))
        inverse = Inverse(alpha, factor.T, self.unit / np.sqrt(self._typical + alpha), factor[:, :0], 0.0)
        diagonal = inverse.diagonal()
        require((diagonal * (self._sizes + self._typical) <= MAX_GAIN).all())
        require((diagonal * MAX_GAIN > inverse.excess**2).all())
        return inverse

    @property
    def has_axes(self) -> bool:
        return "axes" in vars(self)

    @cached_property
    def axes(self) -> Axes:
        found = lapack.eigen(self._centred(-self._typical))
        if found is None:
            raise Untrusted
        first = 1 if self.share else 0
        values, vectors = np.maximum(found[0][first:], 0), found[1][:, first:]
        count = int(np.count_nonzero(values <= _NULL_VALUE * self._scale(values)))
        if count > 0 and not self._is_null(vectors[:, :count]):
            count = 0
        noise = 100 * _EPSILON * self._scale(values) / values[count:].min(initial=self._typical)
        return Axes(values[count:], vectors[:, count:], vectors[:, :count], noise if count else 0.0)

    def _scale(self, values: Floats) -> float:
        """At which K was rounded."""
        return float(max(values.max(initial=0), self._sizes.max(), self._typical))

    def least_penalty(self) -> float:
        """That can be trusted."""
        values = self.axes.values
        return max(self._scale(values) / self._most_gain - values.min(initial=np.inf), 0.0)

    def axes_for(self, alphas: Floats) -> Axes:
        require(alphas.min() >= self.least_penalty() and self.axes.noise < 1e-4)
        return self.axes

    def _is_null(self, vectors: Floats) -> bool:
        """Whether they combine the rows to 0, and not just to something whose square is lost in K."""
        mixture = np.einsum("ik,k->i", vectors, np.cos(np.arange(vectors.shape[1])))
        left = np.abs(self._dual.slopes(self.multipliers(mixture[:, None]))[:, 0])
        sizes = self._dual.column_sizes(self.multipliers(self.roots[:, None], centred=False)[:, 0])
        return bool((left <= min(_EPSILON * self._most_gain, 1e-8) * np.linalg.norm(mixture) * sizes).all())

    def multipliers(self, pulls: Floats, centred: bool = True) -> Floats:
        """Of all the design's rows."""
        if centred:
            pulls = pulls - self.unit[:, None] * np.einsum("i,ij->j", self.unit, pulls)
        multipliers = np.zeros((len(self._dual.design.X), pulls.shape[1]))
        multipliers[self.rows] = pulls * self.roots[:, None]
        return multipliers

    def kernel_at(self, rows: Rows) -> Floats:
        """Their centred products with the training rows, up to a multiple of `unit`."""
        return self._dual.gram(rows, self.rows) * self.roots - self._along_unit * self.share**0.5

    def tested_on(self, rows: Rows, y: Floats, alphas: Floats) -> Filtered:
        values, vectors, *_ = self.axes_for(alphas)
        mapped = lapack.product(self.kernel_at(rows), vectors) / values
        return Filtered(rows, y - self.means, mapped, self.coordinates, values, values)

    @cached_property
    def coordinates(self) -> Floats:
        return lapack.product(self.axes.vectors.T, self.y)

    def left_out(self, alphas: Floats) -> Iterator[Filtered]:
        """The rows with a part in the null space, and then the others."""
        values, vectors, null, noise = self.axes_for(alphas)
        is_free = np.einsum("ij,ij->i", null, null) > noise**2
        spare = lapack.product(null.T, self.y)
        for chosen, top, part in (is_free, 0.0, null), (~is_free, values.min(initial=1), null[:, :0]):
            own, roots, part = vectors[chosen], self.roots[chosen, None], part[chosen]
            y, slack = lapack.product(part / roots, spare[: part.shape[1]]), np.einsum("ij,ij->i", part, part)
            yield Filtered(
                self.rows[chosen], y, own / -roots, self.coordinates, values, top, 1.0, slack, own**2
            )
