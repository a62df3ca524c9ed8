"""One singular value decomposition, accurate whatever the columns' scales, that serves every penalty."""

from typing import NamedTuple

import numpy as np

from loocore.core.arrays import norms, raise_unless_finite
from loocore.core.blas import interruptible, svd
from loocore.core.lapack import jacobi_svd
from loocore.core.types import Floats
from loocore.linear.design import Design, Spread
from loocore.linear.pivoting import RANK_CUT, dependencies, is_graded, merge_heavy_rows, rank_of, sorted_qr
from loocore.native.linear.gram import gram_matrix

_MAX_GRADING = 1e290  # beyond it, entries of the singular vectors underflow
_JACOBI_SIZE = 64  # up to here the more accurate method costs little more
_MAX_GRAM_CONDITION = 1e5


class _Core(NamedTuple):
    """The square system `matrix @ slope = y` that the rows reduce to, and its left singular vectors."""

    matrix: Floats
    y: Floats
    left: Floats
    uneven: bool  # whether the rows' weights differ widely

    def project(self, responses: Floats) -> Floats:
        """Onto `left`. With uneven weights, a product would leak a heavy row into the light coordinates."""
        if self.uneven:
            return np.asarray(np.linalg.solve(self.left, responses), float)
        return self.left.T @ responses


class _Parts(NamedTuple):
    """A matrix as `left @ diag(values) @ (basis @ mix).T`, with positive values only."""

    left: Floats
    values: Floats
    basis: Floats
    mix: Floats
    projected: Floats  # left.T @ y
    null: Floats  # completes `left` to an orthogonal matrix
    noise: float  # in the entries of `null`
    core: _Core | None = None


class Spectrum:
    """Of the centred X in `rows`, which are stacked results of `Design.condensed`."""

    def __init__(self, rows: Floats, design: Design, threads: int) -> None:
        self.intercept, self.p = design.intercept, design.X.shape[1]
        self.first_slope = design.first_slope
        rows, roots = rows[:, :-1], rows[:, -1]
        self._turns = None
        if len(roots) > 0 and is_graded(roots):
            raise_unless_finite(rows)
            rows, self._turns = interruptible(rows.shape, merge_heavy_rows, rows, roots, design.terms)
        self.root_weight, self.means = np.inf, np.zeros(rows.shape[1] - self.first_slope)
        if self.intercept:
            rows = self._centre(rows)
            roots = np.delete(roots, self._pivot)
        raise_unless_finite(rows)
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
        return len(self.values) + self.first_slope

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
        return vectors if self._turns is None else self._turns @ vectors, coordinates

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
        cut_only_noise = np.abs((slopes * ~used) @ right * self.values).max(axis=1, keepdims=True) < RANK_CUT
        better = cut_only_noise & (errors < 0.1)
        return np.where(better, (slopes * used) @ right * self.values, vectors), np.where(better, errors, 1)

    def shrinks(self, alphas: Floats | float) -> Floats:
        """The part of each coordinate that ridge regression keeps, along the last axis."""
        return shrinks_of(self.values, alphas)

    def penalties(self, alpha: float) -> Floats:
        """On each of the orthonormal coordinates."""
        return np.concatenate(
            [np.zeros(self.first_slope), np.minimum(np.sqrt(alpha) / self.values, 1e50) ** 2]
        )

    def coefficients(self, alphas: Floats | float) -> Floats:
        """For each response, a row for each penalty, on the design's terms."""
        mix, core, count = self._parts.mix, self._parts.core, np.size(alphas)
        values, roots = self.values[:, None], np.tile(np.sqrt(alphas), self.y.shape[1])
        damped = np.hypot(values, roots)
        slopes = mix @ (values / damped * np.repeat(self.projected, count, axis=1) / damped)
        if core is not None and core.uneven:
            # A heavy row can mix a far row's tiny slope with the others. One refinement parts them again.
            missed = core.project(np.repeat(core.y, count, axis=1) - core.matrix @ slopes)
            slopes += mix @ (values / damped * missed / damped - (roots / damped) ** 2 * (mix.T @ slopes))
        coefficients = self._on_terms(slopes)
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

    def hat_transform(self, alpha: float) -> Floats:
        """A map from the terms to coordinates whose products give the hat matrix."""
        transform = self.orthonormal()[0]
        transform[self.first_slope :] *= np.sqrt(self.shrinks(alpha))[:, None]
        return transform

    def _on_terms(self, mixed: Floats) -> Floats:
        slopes = interruptible(mixed.shape, np.matmul, mixed.T, self._parts.basis.T)
        raise_unless_finite(slopes)
        return np.column_stack([-slopes @ self.means[: self.p], slopes]) if self.intercept else slopes


def shrinks_of(values: Floats, alphas: Floats | float) -> Floats:
    return (values / np.hypot(values, np.sqrt(alphas)[..., None])) ** 2


def _wide_parts(X: Floats, y: Floats, threads: int) -> _Parts | None:
    """From the Gram matrix of the rows, if they are few and far from dependent."""
    if not 0 < len(X) < X.shape[1]:
        return None
    gram, _ = gram_matrix(Design.of(X.T, None, None, False), threads)
    if not 1e-200 < gram.trace() < 1e200:
        return None
    sizes = norms(y)
    if (sizes[sizes > 0] < 1e-280 * gram.trace()).any():  # this route divides y by squared singular values
        return None
    try:
        squares, left = interruptible(gram.shape, np.linalg.eigh, gram)
    except np.linalg.LinAlgError:  # it did not converge
        return None
    if not squares[0] * _MAX_GRAM_CONDITION > squares[-1]:
        return None
    values = np.sqrt(squares)
    return _Parts(left, values, X.T, left / values, left.T @ y, left[:, :0], RANK_CUT)


def _careful_parts(X: Floats, y: Floats, roots: Floats) -> _Parts:
    """The rank depends neither on the columns' scales nor on the weights, so it is found without them."""
    uneven = len(X) > 0 and is_graded(roots)
    plain = X / roots[:, None] if uneven else X
    scales = norms(plain)
    live = np.flatnonzero(scales > 1e-300)
    if len(live) == 0:
        return _Parts(X[:, :0], np.zeros(0), X.T[:, :0], np.eye(0), y[:0], np.eye(len(X)), 0.0)
    Q, R, pivots = sorted_qr(plain[:, live] / scales[live], "full")
    rank = rank_of(R)
    noise = RANK_CUT / 8 / abs(R[rank - 1, rank - 1])
    live, square = live[pivots], R[:rank, :rank]

    # The slope of least norm lies in the rows' span. X = Q @ square[:, pivots] @ triangle.T @ basis.T.
    basis = np.zeros((X.shape[1], rank))
    if rank == len(live):
        basis[live, np.arange(rank)] = 1
        triangle, pivots = np.diag(scales[live]), np.arange(rank)
    else:
        links = dependencies(square, R[:rank, rank:], is_graded(scales[live]))
        spanning = np.vstack([np.eye(rank), links.T]) * scales[live, None]
        basis[live], triangle, pivots = sorted_qr(spanning, "economic")
    if uneven:
        base = live[pivots]
        Q, R, order = sorted_qr(X[:, base] / scales[base], "full")
        square, pivots = R[:rank], np.argsort(order)
    core = square[:, pivots] @ triangle.T
    graded = uneven or is_graded(norms(core))
    left, values, mix = _svd(core, graded or rank <= _JACOBI_SIZE)
    system = _Core(core, Q[:, :rank].T @ y, left, uneven)
    if graded:  # rounding leaves a trace of the large directions in the small ones, and X magnifies it
        traces = system.project(core @ mix - left * values) / values[:, None]
        mix = mix - mix @ np.where(values[:, None] > values, traces, 0)
    return _Parts(
        Q[:, :rank] @ left, values, basis, mix, system.project(system.y), Q[:, rank:], noise, system
    )


def _svd(core: Floats, jacobi: bool) -> tuple[Floats, Floats, Floats]:
    raise_unless_finite(core)
    if not jacobi:
        left, values, right = svd(core)
        return left, values, right.T
    left, values, right = jacobi_svd(core)
    if not values.min() > values.max() / _MAX_GRADING:
        raise FloatingPointError
    return left, values, right
