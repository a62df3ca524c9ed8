"""Add the dense columns to a fit of the sparse ones.

The sparse columns explain part of each dense column and response, and the coefficients are its offsets. What
is left is a small dense problem, whose penalty also counts the offsets that a slope brings with it.
"""

from typing import NamedTuple

import numpy as np

from loocore.core import lapack
from loocore.core.blas import solve_upper
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.design import Design, Levels
from loocore.linear.pivoting import dependencies, is_graded, rank_of, sorted_qr
from loocore.linear.sparse.levels import LevelSolver
from loocore.linear.sparse.products import cross, times
from loocore.linear.trust import MAX_GAIN, require, require_in_range
from loocore.native.linear.downdate import linear_predict
from loocore.native.linear.householder import triangular_factor
from loocore.native.linear.sparse import column_sums

_MAX_GAIN_UNREFINED = 1e3
_LEAST_SHARE_UNREFINED = 1e-6  # of a column's sum of squares that the offsets leave
_FAINT = 1e-16  # a penalty this small beside the weights adds nothing to any leverage


class Base:
    """The dense problem at one penalty. If that is 0, it serves every other penalty too."""

    def __init__(self, design: Design, sums: Floats, gram: Floats, solver: LevelSolver) -> None:
        """`sums` and `gram` are as `column_sums` gives them."""
        self.design, self.sums, self.solver, self.threads = design, sums, solver, solver.sums.threads
        self.sizes = gram.diagonal()
        require_in_range(self.sizes)
        self._refines = solver.gain > _MAX_GAIN_UNREFINED
        self.offsets = self.offsets_by(solver)
        unit_slopes = np.eye(design.terms, len(gram))[design.first_slope :]
        rows = self._by_subtraction(gram)
        if rows is None:
            rows = self._by_another_pass()
        self.penalty = np.vstack([self._condensed_offsets, unit_slopes])
        if solver.alpha > 0:
            self.rows = np.vstack([rows, np.sqrt(solver.alpha) * unit_slopes])
            self.null, self.free = np.zeros((design.terms, 0)), np.eye(design.terms)
        else:
            self.rows = rows
            self.null, self.free = self._split_terms()

    def _by_subtraction(self, gram: Floats) -> Floats | None:
        """Rows with the Gram matrix that the sparse columns leave, unless that cancels."""
        first, terms = self._first_unexplained, self.design.terms
        left = (
            gram[first:, first:] - cross(self.offsets[:, first:terms], self.sums[:, first:], self.threads).T
        )
        factor = np.array(left[: terms - first], order="F")
        if not lapack.invert_factor(factor):
            return None
        gain = (self.sizes[first:] * np.einsum("ij,ij->j", factor, factor)).max(initial=1)
        if not (gain <= _MAX_GAIN_UNREFINED and gain * self.solver.gain <= MAX_GAIN):
            return None
        rows = np.zeros((terms - first, len(gram)))
        rows[:, first:terms] = lapack.divide_rows(np.eye(len(factor)), factor).T
        rows[:, terms:] = lapack.product(factor, left[terms - first :].T)
        return rows

    def _by_another_pass(self) -> Floats:
        rows = self._left_over()
        is_faint = np.einsum("ij,ij->j", rows, rows)[: len(self.sizes)] < _LEAST_SHARE_UNREFINED * self.sizes
        if is_faint[self._first_unexplained :].any() and not self._refines:
            self._refines = True
            self.offsets = self._refined(self.solver, self.offsets)
            rows = self._left_over()
        return np.vstack([rows, np.sqrt(self.solver.alpha) * self._condensed_offsets])

    @property
    def _first_unexplained(self) -> int:
        """A factor's levels add up to the intercept's column, and leave nothing of it."""
        return 0 if self.solver.sums.levels.codes is None else self.design.first_slope

    def offsets_by(self, solver: LevelSolver) -> Floats:
        offsets = solver.solve(self.sums)
        return self._refined(solver, offsets) if self._refines else offsets

    def _refined(self, solver: LevelSolver, offsets: Floats) -> Floats:
        missed = column_sums(self.design._replace(offsets=offsets), self.threads)[0]
        return offsets + solver.solve(missed - solver.alpha * offsets)

    def _left_over(self) -> Floats:
        """A triangular factor of the rows, less their offsets."""
        design, first = self.design, self._first_unexplained
        design = design._replace(intercept=design.intercept and first == 0, offsets=self.offsets[:, first:])
        factor = triangular_factor(design, self.threads)
        return np.hstack([np.zeros((len(factor), first)), factor])

    @cached_property
    def _condensed_offsets(self) -> Floats:
        terms, width = self.design.terms, self.offsets.shape[1]
        offsets = Design(self.offsets[:, :terms], self.offsets[:, terms:], None, False, np.zeros(width))
        return triangular_factor(offsets, self.threads)[:terms]

    def _split_terms(self) -> tuple[Floats, Floats]:
        """Slopes that the sparse columns fit exactly, orthonormal under the penalty; and the other terms."""
        terms = self.design.terms
        if terms == 0:
            return np.eye(0), np.eye(0)
        scales = np.sqrt(np.where(self.sizes > 0, self.sizes, 1))
        _, R, order = sorted_qr(self.rows[:, :terms] / scales, "economic")
        rank = rank_of(R)
        links = np.zeros((rank, terms - rank))
        if 0 < rank < terms:
            links = dependencies(R[:rank, :rank], R[:rank, rank:], is_graded(scales))
        null = np.empty((terms, terms - rank))
        null[order] = np.vstack([-links, np.eye(terms - rank)]) / scales[order, None]
        return _orthonormal(null, self.penalty[:, :terms] @ null)[0], np.eye(terms)[:, order[:rank]]

    def solution(self, solver: LevelSolver) -> "Solution":
        terms, extra = self.design.terms, solver.alpha - self.solver.alpha
        rows, penalty, null = self.rows, self.penalty, self.null
        along_null = (penalty[:, :terms] @ null).T @ penalty
        free, slopes = self.free - null @ (along_null[:, :terms] @ self.free), null @ along_null[:, terms:]
        stack = np.vstack([rows[:, :terms] @ self.free, np.sqrt(extra) * penalty[:, :terms] @ free])
        free, vectors = _orthonormal(free, stack)
        vectors = vectors[: len(rows)]
        projected = vectors.T @ rows[:, terms:]
        if extra == 0:
            return Solution(self, solver, self.offsets, null, free, slopes + free @ projected)
        # `penalty` was only an upper bound, good for scaling. The offsets shrink, and so cost less.
        offsets, basis, count = self.offsets_by(solver), np.hstack([null, free]), null.shape[1]
        unpenalised = times(self.offsets[:, :terms], basis, self.threads)
        cost = cross(unpenalised, _mapped(offsets, basis, slopes, self.threads), self.threads)
        cost += basis[self.design.first_slope :].T @ np.hstack([basis, -slopes])[self.design.first_slope :]
        turn = _inverse_root(cost[:count, :count])
        null, along_null = null @ turn, turn.T @ cost[:count, count:]
        cost = cost[count:, count:] - along_null[:, : terms - count].T @ along_null
        free, slopes = (
            free - null @ along_null[:, : terms - count],
            slopes + null @ along_null[:, terms - count :],
        )
        turn = _inverse_root(vectors.T @ vectors + extra * cost[:, : terms - count])
        free = free @ turn
        slopes += free @ (turn.T @ (projected + extra * cost[:, terms - count :]))
        return Solution(self, solver, offsets, null, free, slopes)


def _orthonormal(basis: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Combine the columns of both so that those of `rows` are orthonormal."""
    if basis.size == 0:
        return basis, rows
    Q, R, order = sorted_qr(rows, "economic")
    return basis[:, order] @ solve_upper(R, np.eye(len(R))), Q


def _inverse_root(matrix: Floats) -> Floats:
    factor = np.array(matrix, order="F")
    require(lapack.invert_factor(factor))
    return factor.T


def _mapped(columns: Floats, basis: Floats, slopes: Floats, threads: int) -> Floats:
    """From terms and responses to coordinates and residuals."""
    terms = len(basis)
    mapped = times(columns[:, :terms], np.hstack([basis, -slopes]), threads)
    mapped[:, basis.shape[1] :] += columns[:, terms:]
    return mapped


class Coordinates(NamedTuple):
    """Of some rows. The dense columns' part of the hat matrix is `values[:, :terms] @ pulls.T`."""

    levels: Levels
    weights: Floats | None
    values: Floats  # the terms less their offsets, in the solution's basis; then the residuals
    pulls: Floats
    unseen: Floats  # what zeroing each sparse column adds to `values`


class Solution:
    """The fit at one penalty.

    `null` holds the slopes that the data leave open, orthonormal under the penalty. `free` holds the others,
    orthogonal to those, and orthonormal under the penalised Gram matrix.
    """

    def __init__(
        self, base: Base, solver: LevelSolver, offsets: Floats, null: Floats, free: Floats, slopes: Floats
    ) -> None:
        require(np.isfinite(slopes).all())
        self.base, self.solver, self.design = base, solver, base.design._replace(offsets=offsets)
        self.offsets, self.null, self.free, self.slopes = offsets, null, free, slopes
        self._threads = base.threads

    @property
    def dense_gain(self) -> float:
        return float((self.base.sizes * np.einsum("ij,ij->i", self.free, self.free)).max(initial=1))

    @cached_property
    def effects(self) -> Floats:
        """The coefficients of the sparse columns."""
        return _mapped(self.offsets, self.free[:, :0], self.slopes, self._threads)

    @property
    def transform(self) -> Floats:
        """Maps the terms, less their offsets, to coordinates whose squares add to the leverage."""
        alpha, weights = self.solver.alpha, self.design.weights
        if self.null.size == 0 or alpha <= _FAINT * (1 if weights is None else weights.max()):
            return self.free
        return np.hstack([self.null / np.sqrt(alpha), self.free])

    def fitted(self, rows: Rows) -> Floats:
        """Less the responses' shift."""
        terms = self.design.shifted(rows)[:, : self.design.terms]
        return times(terms, self.slopes, self._threads) + self.design.levels.take(rows).times(self.effects)

    def mapped_rows(self, transform: Floats) -> Floats:
        """All rows' terms, less their offsets, times this."""
        design, count = self.design, transform.shape[1]
        shift = np.r_[design.shift[: design.X.shape[1]], np.zeros(count)]
        terms = design._replace(y=None, shift=shift, offsets=self.offsets[:, : design.terms])
        mapped = np.empty((len(design.X), count), order="F")
        linear_predict(terms, transform.T, mapped, None, self._threads)
        return mapped

    def coordinates(self, rows: Rows) -> Coordinates:
        design, count = self.design, self.null.shape[1]
        levels, basis = design.levels.take(rows), np.hstack([self.null, self.free])
        values = _mapped(design.shifted(rows) - levels.times(self.offsets), basis, self.slopes, self._threads)
        pulls = values[:, : design.terms].copy()
        pulls[:, :count] = levels.times(self._null_pulls)
        weights = None if design.weights is None else design.weights[rows]
        return Coordinates(levels, weights, values, pulls, self._unseen)

    @cached_property
    def _unseen(self) -> Floats:
        return _mapped(self.offsets, np.hstack([self.null, self.free]), self.slopes, self._threads)

    @cached_property
    def _null_pulls(self) -> Floats:
        """A row's coordinates along `null` vanish as alpha does. This table gives their ratio to it."""
        return self.solver.solve(times(self.base.offsets[:, : self.design.terms], self.null, self._threads))
