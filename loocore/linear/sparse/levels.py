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
from loocore.linear.trust import require, require_in_range
from loocore.native.linear.sparse import own_products, sparse_gram, sparse_leverage

_NULL_PIVOT = 1e-14  # of the trace, when every weight and each column's largest entry is 1
_NULL_RESIDUE = 1e-11  # of a null vector's size: what its combination of columns may leave


class LevelSums:
    """What does not depend on the penalty. `totals` has each absorbed level's weight."""

    def __init__(self, levels: Levels, weights: Floats | None, totals: Floats, threads: int) -> None:
        self.levels, self.weights, self.threads = levels, weights, threads
        self.totals = np.ascontiguousarray(totals[: levels.count])
        self.means: Any = None  # a CSR array with an entry for each cell
        self.within, self.sizes = np.zeros((0, 0), order="F"), np.zeros(0)
        if levels.others is None:
            return
        self.within = sparse_gram(levels.others, weights, threads).T
        self.sizes = self.within.diagonal().copy()
        require_in_range(self.sizes)
        if levels.codes is not None:
            self.means = self._cell_means()
            self.within -= sparse_gram(self.means, self.totals, threads).T

    def _cell_means(self) -> Any:
        others, (cells, columns, starts) = self.levels.others, self.levels.cells
        in_cells = scipy.sparse.csr_array((others.data, cells, others.indptr), (others.shape[0], len(columns)))
        sums = in_cells.T @ (np.ones(others.shape[0]) if self.weights is None else self.weights)
        sums /= np.repeat(np.where(self.totals > 0, self.totals, 1), np.diff(starts))
        return with_short_indices(scipy.sparse.csr_array((sums, columns, starts), (len(self.totals), len(self.sizes))))

    @cached_property
    def _counted(self) -> Floats | None:
        """1 in the rows that have weight."""
        return None if self.weights is None or self.weights.all() else np.sign(self.weights)

    @cached_property
    def counts(self) -> Floats:
        """For each sparse column, the rows that have both it and weight."""
        levels = self.levels
        counts = [np.zeros(0)]
        if levels.codes is not None:
            is_plain = self.weights is None
            counts.append(self.totals if is_plain else np.bincount(levels.codes, self._counted, levels.count))
        if levels.others is not None:
            counted = None if self._counted is None else np.repeat(self._counted, np.diff(levels.others.indptr))
            counts.append(np.bincount(levels.others.indices, counted, len(self.sizes)))
        return np.concatenate(counts, dtype=float)

    @cached_property
    def _evenly_weighted(self) -> "LevelSums | None":
        if self.weights is None or np.array_equal(self.weights, np.sign(self.weights)):
            return None
        return LevelSums(self.levels, self._counted, self.counts, self.threads)

    @property
    def pattern(self) -> "LevelSums":
        """With equal weights in the rows that have any. It has the same dependencies, and shows them better."""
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
        factor, order = lapack.pivoted_factor(scaled, _NULL_PIVOT * (self.sizes / scales**2).sum())
        rank = factor.shape[1]
        null = np.empty((size, size - rank))
        null[order] = np.vstack([-lapack.divide_rows(factor[rank:], factor[:rank]).T, np.eye(size - rank)])
        null /= scales[:, None]
        mixture = np.einsum("lk,k->l", null, np.cos(np.arange(size - rank)))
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
        self.null: Floats | None = None
        matrix, sizes = sums.within.copy("F"), sums.sizes + alpha
        between = None if sums.means is None else sparse_gram(sums.means, self.kept, sums.threads).T
        if alpha > 0:
            matrix.T.flat[:: len(matrix) + 1] += alpha
            if between is not None:
                matrix += alpha * between
        if seeks_null and sums.null.size > 0:
            sizes += self._stiffen(matrix, between)
        require(lapack.invert_factor(matrix))
        self.inverse = lapack.square_factor(matrix).T
        self.gain = float((self.inverse.diagonal() * sizes).max(initial=1))  # of rounding errors

    def _stiffen(self, matrix: Floats, between: Floats | None) -> Floats:
        """Add a multiple of T N N' T, where the null vectors N have N'TN = I. Return its diagonal."""
        null, sizes = self.sums.null, self.sums.sizes
        images = null if between is None else null + lapack.product(between, null)
        factor = lapack.product(null.T, images)
        require(lapack.invert_factor(factor))
        null, images = lapack.product(null, factor.T), lapack.product(images, factor.T)
        ratios = sizes if between is None else sizes / (1 + between.diagonal())
        stiffness = float(np.median(ratios[ratios > 0])) if ratios.any() else 1.0
        lapack.add_gram(matrix, images.T, stiffness)
        if between is not None:
            self.null = lapack.product(null * (stiffness / (stiffness + self.alpha)), null.T).T
        return stiffness * np.einsum("lk,lk->l", images, images)

    def solve(self, sums: Floats) -> Floats:
        """Both have a row for each sparse column."""
        count, means = len(self.inverses), self.sums.means
        solution = np.empty(sums.shape)
        absorbed, others = solution[:count], solution[count:]
        np.multiply(sums[:count], self.inverses[:, None], out=absorbed)
        if means is None:
            others[:] = lapack.product(self.inverse, sums[count:])
            return solution
        others[:] = lapack.product(self.inverse, sums[count:] - means.T @ (self.kept[:, None] * sums[:count]))
        if self.null is not None:
            others += lapack.product(self.null, means.T @ absorbed)
        absorbed -= self.kept[:, None] * (means @ others)
        return solution

    def leverage(self, rows: int) -> Floats:
        sums, levels = self.sums, self.sums.levels
        by_level, by_cell, cells = self.inverses, None, None
        if sums.means is not None:
            cells, _, starts = levels.cells
            by_cell, forms = own_products(sums.means, self.inverse, sums.threads)
            by_level = by_level + self.kept**2 * forms
            if self.alpha > 0:
                by_cell *= np.repeat(self.kept, np.diff(starts))
            if self.alpha > 0 and self.null is not None:
                by_level += self.alpha * self.inverses**2 * own_products(sums.means, self.null, sums.threads)[1]
        return sparse_leverage(levels, rows, cells, by_level, by_cell, self.inverse, sums.weights, sums.threads)
