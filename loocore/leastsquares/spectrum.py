"""One singular value decomposition, accurate whatever the columns' scales, that serves every penalty."""

from typing import NamedTuple

import numpy as np
import scipy

from loocore import native
from loocore.leastsquares.blas import interruptible, jacobi_svd
from loocore.leastsquares.design import Design, Spread, norms, require_finite
from loocore.types import Floats

RANK_CUT = 2.0**-42  # a column this close to the span of the others, relative to its norm, is dependent
_GRADED = 100  # a ratio of column norms beyond which errors relative to the largest are too large
_MAX_GRADING = 1e290  # beyond it, entries of the singular vectors underflow
_JACOBI_SIZE = 64  # up to here the more accurate method costs little more
_MAX_GRAM_CONDITION = 1e5


class _Parts(NamedTuple):
    """A matrix as `left @ diag(values) @ (basis @ mix).T`, with positive values only."""

    left: Floats
    values: Floats
    basis: Floats
    mix: Floats
    projected: Floats  # left.T @ y
    null: Floats  # completes `left` to an orthogonal matrix
    noise: float  # in the entries of `null`


class Spectrum:
    """Of the centred X in `rows`, which are stacked results of `Design.condensed`."""

    def __init__(self, rows: Floats, design: Design, threads: int) -> None:
        self.intercept, self.p = design.intercept, design.X.shape[1]
        rows, roots = rows[:, :-1], rows[:, -1]
        self.root_weight, self.means = np.inf, np.zeros(rows.shape[1] - self.intercept)
        if self.intercept:
            rows = self._centre(rows)
            roots = np.delete(roots, self._pivot)
        require_finite(rows)
        X, self.y = rows[:, : self.p], rows[:, self.p :]
        self._X = X
        self._parts = _wide_parts(X, self.y, threads) or interruptible(
            X.shape, _careful_parts, X, self.y, roots
        )
        self.values, self.noise = self._parts.values, self._parts.noise
        self.projected = self._parts.projected

    def _centre(self, rows: Floats) -> Floats:
        """Reflect the first column onto the heaviest row, and drop both. That never cancels a light row."""
        self.root_weight = float(norms(rows[:, 0]))
        self._pivot = int(np.abs(rows[:, 0]).argmax())
        length = np.copysign(self.root_weight, rows[self._pivot, 0])
        unit = rows[:, 0] / length
        top = unit @ rows[:, 1:]
        self.means, self._normal = top / length, np.delete(unit, self._pivot)
        self._gain = 1 / (1 + unit[self._pivot])
        others = np.delete(rows[:, 1:], self._pivot, axis=0)
        others -= np.outer(self._normal, (top + rows[self._pivot, 1:]) * self._gain)
        return others

    @property
    def rank(self) -> int:
        return len(self.values) + self.intercept

    @property
    def spread(self) -> Spread:
        size = norms(self.y)
        return Spread(self.means[self.p :], np.where(size > 1e-300, 1 / size, 0), self.root_weight**-2)

    def row_space(self) -> tuple[Floats, Floats]:
        """Each row, and y, in orthonormal coordinates: a column for each value, then the null space."""
        vectors = np.hstack([self._parts.left, self._parts.null])
        coordinates = vectors.T @ self.y
        if self.intercept:
            along = self._normal @ vectors
            vectors = np.insert(
                vectors - np.outer(self._normal, along * self._gain), self._pivot, -along, axis=0
            )
        return vectors, coordinates

    def sharpen(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Better coordinates for rows of leverage 1, and their errors in units of rounding.

        Some slope fits such a row alone. For a category of one it uses few columns, and cutting the noise
        from the others shows how very little the row has to do with much smaller singular values.
        """
        if len(vectors) == 0 or len(self.values) == 0 or self.values.max() < 10 * self.values.min():
            return vectors, np.ones_like(vectors)
        right, scales = self._parts.basis @ self._parts.mix, norms(self._X)
        slopes = vectors / self.values @ right.T
        sizes = np.abs(slopes) * scales
        used = sizes > self.noise * sizes.max(axis=1, keepdims=True)
        errors = np.where(used, 1 / scales, 0) @ np.abs(right) * self.values
        better = errors < 0.1
        return np.where(better, (slopes * used) @ right * self.values, vectors), np.where(better, errors, 1)

    def shrinks(self, alphas: Floats | float) -> Floats:
        """The part of each coordinate that ridge regression keeps, along the last axis."""
        return (self.values / np.hypot(self.values, np.sqrt(alphas)[..., None])) ** 2

    def coefficients(self, alphas: Floats | float) -> Floats:
        """For each response, a row for each penalty, on the design's terms."""
        values, count = self.values[:, None, None], np.size(alphas)
        damped = np.hypot(values, np.sqrt(alphas))
        shrunk = values / damped * self.projected[:, :, None] / damped
        coefficients = self._on_terms(self._parts.mix @ shrunk.reshape(len(values), self.y.shape[1] * count))
        if self.intercept:
            coefficients[:, 0] += np.repeat(self.means[self.p :], count)
        return coefficients

    def orthonormal(self) -> tuple[Floats, Floats]:
        """A map from the terms to orthonormal coordinates, the intercept's first, and y's in each."""
        transform = self._on_terms(self._parts.mix / self.values)
        if not self.intercept:
            return transform, self.projected
        transform = np.vstack([np.eye(1, self.p + 1) / self.root_weight, transform])
        return transform, np.vstack([self.means[self.p :] * self.root_weight, self.projected])

    def _on_terms(self, mixed: Floats) -> Floats:
        slopes = interruptible(mixed.shape, np.matmul, mixed.T, self._parts.basis.T)
        require_finite(slopes)
        return np.column_stack([-slopes @ self.means[: self.p], slopes]) if self.intercept else slopes


def _wide_parts(X: Floats, y: Floats, threads: int) -> _Parts | None:
    """From the Gram matrix of the rows, if they are few and far from dependent."""
    if not 0 < len(X) < X.shape[1]:
        return None
    gram, _ = native.kernels.gram_matrix(Design.of(X.T, None, None, False), threads)
    if not 1e-200 < gram.trace() < 1e200:
        return None
    squares, left = interruptible(gram.shape, np.linalg.eigh, gram)
    if not squares[0] * _MAX_GRAM_CONDITION > squares[-1]:
        return None
    values = np.sqrt(squares)
    return _Parts(left, values, X.T, left / values, left.T @ y, left[:, :0], RANK_CUT)


def _careful_parts(X: Floats, y: Floats, roots: Floats) -> _Parts:
    """The rank depends neither on the columns' scales nor on the weights, so it is found without them."""
    uneven = len(X) > 0 and _is_graded(roots)
    plain = X / roots[:, None] if uneven else X
    scales = norms(plain)
    live = np.flatnonzero(scales > 1e-300)
    if len(live) == 0:
        return _Parts(X[:, :0], np.zeros(0), X.T[:, :0], np.eye(0), y[:0], np.eye(len(X)), 0.0)
    Q, R, pivots = _sorted_qr(plain[:, live] / scales[live], "full")
    diagonal = np.abs(R.diagonal())
    rank = int(np.count_nonzero(np.minimum.accumulate(diagonal) > RANK_CUT))
    live, square = live[pivots], R[:rank, :rank]

    # The slope of least norm lies in the rows' span. X = Q @ square[:, pivots] @ triangle.T @ basis.T.
    basis = np.zeros((X.shape[1], rank))
    if rank == len(live):
        basis[live, np.arange(rank)] = 1
        triangle, pivots = np.diag(scales[live]), np.arange(rank)
    else:
        links = _dependencies(square, R[:rank, rank:], _is_graded(scales[live]))
        spanning = np.vstack([np.eye(rank), links.T]) * scales[live, None]
        basis[live], triangle, pivots = _sorted_qr(spanning, "economic")
    if uneven:
        base = live[pivots]
        Q, R, order = _sorted_qr(X[:, base] / scales[base], "full")
        square, pivots = R[:rank], np.argsort(order)
    core = square[:, pivots] @ triangle.T
    left, values, mix = _svd(core, uneven or rank <= _JACOBI_SIZE or _is_graded(norms(core)))
    projected = Q[:, :rank].T @ y
    if uneven:  # rounding in `left` would leak a heavy row's response into the light coordinates
        solve = scipy.linalg.solve_triangular
        slope = solve(triangle, solve(square, projected)[pivots], trans="T", check_finite=False)
        projected = values[:, None] * (mix.T @ slope)
    else:
        projected = left.T @ projected
    noise = RANK_CUT / 8 / diagonal[rank - 1]
    return _Parts(Q[:, :rank] @ left, values, basis, mix, projected, Q[:, rank:], noise)


def _is_graded(scales: Floats) -> bool:
    return bool(scales.max() > _GRADED * scales.min())


def _sorted_qr(matrix: Floats, mode: str) -> tuple[Floats, Floats, np.ndarray]:
    """Pivoted QR with the largest rows first, which makes each row's error relative to its own size."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    Q, R, pivots = scipy.linalg.qr(matrix[order], mode=mode, pivoting=True, check_finite=False)  # type: ignore[call-overload]
    return Q[np.argsort(order)], R, pivots


def _dependencies(square: Floats, dependent: Floats, graded: bool) -> Floats:
    """Solve `square @ links = dependent`.

    Rounding links each dependent column to every other one, and undoing graded scales would magnify those
    links into real ones. So they are cut, wherever the rest still explain the column.
    """
    links = scipy.linalg.solve_triangular(square, dependent, check_finite=False)
    if not graded:
        return links
    noise = RANK_CUT * norms(scipy.linalg.solve_triangular(square, np.eye(len(square))), axis=1)
    cut = np.where(np.abs(links) > noise[:, None], links, 0)
    for j in np.flatnonzero(norms(square @ (links - cut)) > RANK_CUT / 8):
        kept = np.flatnonzero(cut[:, j])
        cut[kept, j] = np.linalg.lstsq(square[:, kept], dependent[:, j], rcond=0)[0]
    return np.where(norms(square @ (links - cut)) < RANK_CUT, cut, links)


def _svd(core: Floats, jacobi: bool) -> tuple[Floats, Floats, Floats]:
    if not jacobi:
        left, values, right = np.linalg.svd(core)
        return left, values, right.T
    require_finite(core)
    left, values, right = jacobi_svd(core)
    if not values.min() > values.max() / _MAX_GRADING:
        raise FloatingPointError
    return left, values, right
