"""Standard errors of a linear fit.

The fit at x gives row j the share H(x, j) w_j, so its variance is the sum of (H(x, j) w_j e_j)^2. Each form
below holds H as its solver does. It takes new rows as dense columns, and a CSR array of the table's others.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from loocore.core.arrays import raise_unless_finite
from loocore.core.blas import algebra
from loocore.core.inputs import Data
from loocore.core.lazy import cached_property, scipy
from loocore.core.types import Floats
from loocore.linear.design import Design
from loocore.linear.effects import hat_transform
from loocore.linear.sparse import routes as sparse
from loocore.linear.sparse.solution import Solution
from loocore.linear.sparse.table import Table, as_matrix
from loocore.linear.wide.dual import Dual
from loocore.native.linear.downdate import linear_predict
from loocore.native.linear.householder import triangular_factor

_BATCH_NUMBERS = 2**21


class Sandwich:
    """For the responses that share one penalty."""

    @algebra
    def __init__(self, data: Data, intercept: bool, alpha: float, residuals: Floats, threads: int) -> None:
        noise = residuals.reshape(len(data.X), -1)
        if data.weights is not None:
            noise = np.where(data.weights[:, None] > 0, noise * data.weights[:, None], 0)
        raise_unless_finite(noise)
        self._units = np.abs(noise).max(axis=0, initial=np.finfo(float).tiny)  # so that squares stay in range
        noise, data = noise / self._units, replace(data, y=np.zeros(len(data.X)))

        def of_table(solver: sparse.Solver) -> _Form:
            if isinstance(solver, Dual):
                return _ByRows(solver, alpha, noise)
            return _Absorbed(solver.solution(alpha), noise)

        def of_dense(dense: Data) -> _Form:
            return _Dense(Design.of(dense.X, dense.y, dense.weights, intercept), alpha, noise, threads)

        if data.sparse is None:
            self._form, self._places = of_dense(data), None
        else:
            table = Table.of(data, intercept)
            self._form, self._places = sparse.run(data, table, threads, of_table, of_dense), table.places

    @algebra
    def errors(self, X: Floats, columns: Any, threads: int) -> Floats:
        """`columns` has all the fit's levels or sparse columns, or is None."""
        errors = np.empty((len(X), len(self._units)))
        for rows in _batches(len(X), self._form.width):
            used = None if columns is None else columns[rows][:, self._places]
            errors[rows] = np.sqrt(self._form.variances(X[rows], used, threads)) * self._units
        raise_unless_finite(errors)
        return errors


class _Dense:
    """H(x, j) is the product of the two rows' coordinates."""

    def __init__(self, design: Design, alpha: float, noise: Floats, threads: int) -> None:
        self._design, self.width = design, design.terms + 1
        self._transform = hat_transform(design, alpha, threads)[0]
        self._squares, self._factors = None, []
        (rows, responses), rank = noise.shape, len(self._transform)
        if rows <= 4 * rank or rank == 0:  # the rows are no more than the factors would be
            self._rows, self._squares = self._mapped(design.X, self._transform, threads), np.square(noise)
            self.width += rows
            return
        factors: list[list[Floats]] = [[] for _ in range(responses)]
        for batch in _batches(rows, min(rank, 256)):
            mapped = self._mapped(design.X[batch], self._transform, threads)
            for parts, column in zip(factors, noise[batch].T, strict=True):
                parts.append(_condensed(mapped * column[:, None], threads))
        self._factors = [_condensed(np.vstack(parts), threads) for parts in factors]

    def _mapped(self, X: Floats, transform: Floats, threads: int) -> Floats:
        shift = np.r_[self._design.shift[: X.shape[1]], np.zeros(len(transform))]
        mapped = np.empty((len(X), len(transform)), order="F")
        if mapped.size > 0:
            terms = Design(X, None, None, self._design.intercept, shift)
            linear_predict(terms, np.ascontiguousarray(transform), mapped, None, threads)
        return mapped

    def variances(self, X: Floats, columns: Any, threads: int) -> Floats:
        if columns is not None:
            X = np.hstack([X, columns.toarray()])
        if self._squares is not None:
            return np.square(self._mapped(X, self._transform, threads) @ self._rows.T) @ self._squares
        roots = (self._mapped(X, factor @ self._transform, threads) for factor in self._factors)
        return np.array([np.einsum("ij,ij->i", root, root) for root in roots]).T


class _ByRows:
    """A wide table, whose few rows each get their share."""

    def __init__(self, dual: Dual, alpha: float, noise: Floats) -> None:
        self._whole, self._inverse = dual.whole, dual.whole.inverse(alpha)
        self._squares = np.square(noise[dual.whole.rows] / dual.whole.roots[:, None])
        self.width = len(noise) + dual.design.terms

    def variances(self, X: Floats, columns: Any, threads: int) -> Floats:
        return np.square(self._whole.shares_at(self._inverse, X, columns)) @ self._squares


class _Absorbed:
    """A tall table. H(x, j) is `a_x (D + left middle' mix') b_j`.

    D is diagonal, for the absorbed levels, and only `middle` is dense. The rows a and b hold the sparse
    columns, and then the coordinates of the dense ones.
    """

    def __init__(self, solution: Solution, noise: Floats) -> None:
        solver, design = solution.solver, solution.design
        self._shift, self._first = design.shift[: design.X.shape[1]], design.first_slope
        self._offsets = solution.offsets[:, : design.terms]
        self._basis = np.hstack([solution.null, solution.free])
        means, count, others = solver.sums.means, design.levels.count, len(solver.inverse)
        if means is None:
            means = scipy.sparse.csr_array((count, others))
        centring = scipy.sparse.vstack([means * -solver.kept[:, None], scipy.sparse.identity(others)], "csr")
        self._left = scipy.sparse.block_diag([centring, scipy.sparse.identity(design.terms)], "csr")
        self._mix, self._middle = self._left, scipy.linalg.block_diag(solver.inverse, np.eye(design.terms))
        if solver.null is not None:
            below = scipy.sparse.csr_array((others + design.terms, others))
            along_null = scipy.sparse.vstack([means * solver.inverses[:, None], below])
            self._mix = scipy.sparse.hstack([self._left, along_null], "csr")
            self._middle = np.vstack([self._middle, np.pad(solver.null, [(0, 0), (0, design.terms)])])
        self._diagonal = np.r_[solver.inverses, np.zeros(others + design.terms)]
        pulls = solution.coordinates(np.arange(len(design.X))).pulls
        self._rows = scipy.sparse.hstack([as_matrix(design.levels), scipy.sparse.csr_array(pulls)], "csr")
        self._noise, self.width = noise, others + design.terms

    @cached_property
    def _tables(self) -> list[tuple[Floats, Any, Floats]]:
        """For each response, the variance's parts that meet D twice, once and never."""
        tables = []
        for column in self._noise.T:
            scaled = scipy.sparse.csr_array(self._rows.multiply(column[:, None]))
            gram = scaled.T @ scaled
            pulled = scipy.sparse.csr_array(gram @ self._mix)
            inner = self._middle.T @ ((self._mix.T @ pulled).toarray() @ self._middle)
            once = scipy.sparse.csr_array(pulled * (2 * self._diagonal[:, None]))
            tables.append((self._diagonal**2 * gram.diagonal(), once, inner))
        return tables

    def variances(self, X: Floats, columns: Any, threads: int) -> Floats:
        terms = np.hstack([np.ones((len(X), self._first)), X - self._shift]) - columns @ self._offsets
        rows = scipy.sparse.hstack([columns, scipy.sparse.csr_array(terms @ self._basis)], "csr")
        left, squares = rows @ self._left, rows.power(2)
        variances = [
            squares @ twice + np.ravel(left.multiply((rows @ once) @ self._middle + left @ never).sum(axis=1))
            for twice, once, never in self._tables
        ]
        return np.maximum(np.array(variances).T, 0)  # the parts can cancel


_Form = _Dense | _ByRows | _Absorbed


def _condensed(rows: Floats, threads: int) -> Floats:
    """A few rows with the same Gram matrix."""
    return triangular_factor(Design(rows, None, None, False, np.zeros(rows.shape[1])), threads)


def _batches(rows: int, width: int) -> Iterator[slice]:
    step = max(_BATCH_NUMBERS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))
