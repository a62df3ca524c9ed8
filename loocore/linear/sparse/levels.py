"""Ridge regression on the sparse columns alone, as accurate at a penalty of 0 as at any other.

Eliminating the absorbed levels leaves the matrix S + alpha T on the other columns. S is their Gram matrix
within levels, and T = I + M' diag(W / (W + alpha)) M, where a level has the weight W and the means M.
"""

from typing import Any

import numpy as np

from loocore.core import lapack
from loocore.core.lazy import cached_property, scipy
from loocore.core.tables import with_short_indices
from loocore.core.types import Floats
from loocore.linear.design import Levels
from loocore.linear.sparse.products import cross, inverse, null_space, times
from loocore.linear.trust import require, require_in_range
from loocore.native.linear.sparse import level_forms, level_means, sparse_gram, sparse_leverage

_NULL_PIVOT = 1e-14  # of the trace, when every weight and each column's largest entry is 1
_FEW_NULLS = 8  # so few are multiplied by T without forming it
_EPSILON = np.finfo(float).eps
_NULL_RESIDUE = 1e-11  # of a null vector's size: what its combination of columns may leave


class LevelSums:
    """What does not depend on the penalty. `totals` has each absorbed level's weight."""

    def __init__(self, levels: Levels, weights: Floats | None, totals: Floats, threads: int) -> None:
        self.levels, self.weights, self.threads = levels, weights, threads
        self.totals = np.ascontiguousarray(totals[: levels.count])
        self.means: Any = None  # a CSR array with an entry for each cell
        self.within, self.sizes = np.zeros((0, 0)), np.zeros(0)
        if levels.others is None:
            return
        self.within = sparse_gram(levels.others, weights, threads)
        self.sizes = self.within.diagonal().copy()
        require_in_range(self.sizes)
        if levels.codes is not None:
            cells = level_means(levels, weights, self.totals)
            self.means = with_short_indices(scipy.sparse.csr_array(cells, (levels.count, len(self.sizes))))
            self.within -= sparse_gram(self.means, self.totals, threads)

    @cached_property
    def _counted(self) -> Floats | None:
        """1 in the rows that have weight."""
        return None if self.weights is None or self.weights.all() else np.sign(self.weights)

    @cached_property
    def counts(self) -> Floats:
        """For each sparse column, the rows that have both it and weight."""
        levels = self.levels
        counts: list[Any] = []
        if levels.codes is not None:
            is_plain = self.weights is None
            counts.append(self.totals if is_plain else np.bincount(levels.codes, self._counted, levels.count))
        if levels.others is not None:
            counted = (
                None if self._counted is None else np.repeat(self._counted, np.diff(levels.others.indptr))
            )
            counts.append(np.bincount(levels.others.indices, counted, len(self.sizes)))
        return np.concatenate(counts, dtype=float)

    @cached_property
    def _evenly_weighted(self) -> "LevelSums | None":
        if self.weights is None or np.array_equal(self.weights, np.sign(self.weights)):
            return None
        return LevelSums(self.levels, self._counted, self.counts, self.threads)

    @property
    def pattern(self) -> "LevelSums":
        """With equal weights in the rows that have any. That shows the same dependencies better."""
        return self._evenly_weighted or self

    @cached_property
    def _scales(self) -> Floats:
        """Each other column's largest entry, or 1."""
        others = self.levels.others
        if self.levels.codes is not None:
            return np.ones(len(self.sizes))
        entries = np.abs(others.data)
        if self._counted is not None:
            entries *= np.repeat(self._counted, np.diff(others.indptr))
        scales = np.zeros(len(self.sizes))
        np.maximum.at(scales, others.indices, entries)
        return np.where(scales > 0, scales, 1)

    @cached_property
    def null(self) -> Floats:
        """Columns that span the null space of S."""
        if self.pattern is not self:
            return self.pattern.null
        size, scales = len(self.sizes), self._scales
        if size == 0:
            return np.zeros((0, 0))
        scaled = self.within / scales
        scaled /= scales[:, None]
        null = null_space(scaled, _NULL_PIVOT * (self.sizes / scales**2).sum()) / scales[:, None]
        mixture = np.einsum("lk,k->l", null, np.cos(np.arange(null.shape[1])))
        require(self.is_null(mixture, np.zeros(0, np.intp)))
        return null

    def is_null(self, coefficients: Floats, skipped: Any) -> bool:
        """Whether these, which the Gram matrix says fit 0 in all rows but some, really do.

        For factors it is a matter of counts. Real numbers can be dependent to 8 digits, but not to 16.
        """
        if self.levels.codes is not None:
            return True
        fitted = self.levels.others @ coefficients
        fitted[skipped] = 0
        left = np.abs(fitted if self._counted is None else (fitted.T * self._counted).T).max(axis=0)
        return bool((left <= _NULL_RESIDUE * np.abs(coefficients.T * self._scales).max(axis=-1)).all())


class LevelSolver:
    """Solves (Z'WZ + alpha) x = t, for t in the row space of the sparse columns Z. At 0, x has least norm.

    Along a null vector of S, the inverse of S + alpha T grows as 1 / alpha, and t vanishes as alpha. So
    `inverse` is of a matrix that is stiffened there, and `null` holds the finite product that it misses.
    """

    def __init__(self, sums: LevelSums, alpha: float, seeks_null: bool = True) -> None:
        self.sums, self.alpha = sums, alpha
        self.inverses = np.where(sums.totals > 0, 1 / (sums.totals + alpha), 0)
        self.kept = sums.totals * self.inverses  # the part of its mean that a level's coefficient keeps
        self._null_vectors: Floats | None = None
        matrix, sizes = sums.within.copy(), sums.sizes + alpha
        if alpha > 0:
            matrix.flat[:: len(matrix) + 1] += alpha
            if sums.means is not None:
                matrix += alpha * self._between
        if seeks_null and sums.null.size > 0:
            sizes += self._stiffen(matrix)
        self.inverse = inverse(matrix)
        self.gain = float((self.inverse.diagonal() * sizes).max(initial=1))  # of rounding errors

    @cached_property
    def _between(self) -> Floats:
        """T - I."""
        return sparse_gram(self.sums.means, self.kept, self.sums.threads)

    def _stiffen(self, matrix: Floats) -> Floats:
        """Add a multiple of T N N' T, where the null vectors N have N'TN = I. Return its diagonal."""
        null, means, threads = self.sums.null, self.sums.means, self.sums.threads
        if means is None:
            images = null
        elif self.alpha == 0 and null.shape[1] <= _FEW_NULLS:
            images = null + cross(means, self.kept[:, None] * times(means, null, threads), threads)
        else:
            images = null + times(self._between, null, threads)
        factor = np.asfortranarray(cross(null, images, threads))
        require(lapack.invert_factor(factor))
        null, images = times(null, factor.T, threads), times(images, factor.T, threads)
        diagonal, sizes = np.einsum("lk,lk->l", images, images), self.sums.sizes
        counted = (diagonal > _EPSILON * diagonal.max()) & (sizes > 0)
        stiffness = float(np.median(sizes[counted] / diagonal[counted])) if counted.any() else 1.0
        stiffness /= len(sizes) / null.shape[1]
        matrix += times(images * stiffness, images.T, threads)
        if means is not None:
            self._null_vectors = null * np.sqrt(stiffness / (stiffness + self.alpha))
        return stiffness * diagonal

    @cached_property
    def null(self) -> Floats | None:
        vectors = self._null_vectors
        return None if vectors is None else times(vectors, vectors.T, self.sums.threads)

    def solve(self, sums: Floats) -> Floats:
        """Both have a row for each sparse column."""
        count, means, threads = len(self.inverses), self.sums.means, self.sums.threads
        solution = np.empty(sums.shape)
        absorbed, others = solution[:count], solution[count:]
        np.multiply(sums[:count], self.inverses[:, None], out=absorbed)
        if means is None:
            others[:] = times(self.inverse, sums[count:], threads)
            return solution
        explained = cross(means, self.kept[:, None] * sums[:count], threads)
        others[:] = times(self.inverse, sums[count:] - explained, threads)
        if (null := self._null_vectors) is not None:
            others += times(null, cross(null, cross(means, absorbed, threads), threads), threads)
        absorbed -= self.kept[:, None] * times(means, others, threads)
        return solution

    def leverage(self, rows: int) -> Floats:
        sums, by_level, threads = self.sums, self.inverses, self.sums.threads
        leverage = np.empty(rows) if sums.means is None else np.full(rows, 0.0)
        if sums.means is not None:
            by_level = by_level + self.kept**2 * level_forms(
                sums.levels, sums.means, self.inverse, leverage, threads
            )
            if self.alpha > 0 and self._null_vectors is not None:
                by_level += self.alpha * self.inverses**2 * self._null_forms(self._null_vectors)
        sparse_leverage(sums.levels, by_level, self.kept, self.inverse, sums.weights, leverage, threads)
        return leverage

    def _null_forms(self, vectors: Floats) -> Floats:
        """m' null m, for each level's means m."""
        sums = self.sums
        if vectors.shape[1] > _FEW_NULLS and self.null is not None:
            return level_forms(sums.levels, sums.means, self.null, None, sums.threads)
        return np.square(times(sums.means, vectors, sums.threads)).sum(axis=1)
