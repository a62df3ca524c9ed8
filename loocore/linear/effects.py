"""Cross terms of least squares and ridge, where S_ij = H_ij / (1 - H_ii) for the hat matrix H."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from loocore.core import lapack
from loocore.core.arrays import norms
from loocore.core.blas import algebra
from loocore.core.inputs import Data
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.intervals.terms import Smoother, Term
from loocore.linear import large
from loocore.linear.design import Design
from loocore.linear.sparse import routes as sparse
from loocore.linear.sparse.effects import Part, parts_of, trace_of
from loocore.linear.sparse.solution import Solution
from loocore.linear.sparse.table import Table
from loocore.linear.spectrum import Spectrum
from loocore.linear.trust import Untrusted
from loocore.linear.wide.dual import Dual
from loocore.native.linear.effects import hat_grams
from loocore.native.linear.gram import gram_solution

_MIN_SLACK = 1e-10  # a row with less 1 - h has next to no weight in any other row's fit
_MIN_SLACK_IN_PARTS = 1e-6  # where its diagonal term must be subtracted


class Hat(Smoother):
    """It factors nothing until it is used: with many responses, most are not."""

    def __init__(self, data: Data, intercept: bool, alpha: float, threads: int) -> None:
        self._data, self._intercept, self._alpha, self._threads = data, intercept, alpha, threads

    @cached_property
    def form(self) -> "_Form":
        data = replace(self._data, y=np.zeros(len(self._data.X)))
        if data.sparse is None:
            return self._dense_form(data)
        return sparse.run(
            data, Table.of(data, self._intercept), self._threads, self._table_form, self._dense_form
        )

    def _table_form(self, solver: sparse.Solver) -> "_Form":
        if isinstance(solver, Dual):
            return _Whole(_by_rows(solver, self._alpha))
        return _InParts(solver.solution(self._alpha))

    def _dense_form(self, data: Data) -> "_Form":
        design = Design.of(data.X, data.y, data.weights, self._intercept)
        if not design.is_wide:
            terms = Design.of(data.X, None, data.weights, self._intercept)
            return Thin(terms, *hat_transform(design, self._alpha, self._threads), self._threads)
        if design.terms >= large.MANY_COLUMNS:
            with suppress(Untrusted):
                return _Whole(_by_rows(large.dual_of(design, self._threads), self._alpha))
        return _Whole(_by_spectrum(_spectrum(design, self._threads), self._alpha))

    @algebra
    def cross(self, a: Term, b: Term) -> float:
        own, other, weights = self.form, b.smoother.form, self._data.weights
        if isinstance(own, Thin) and isinstance(other, Thin):
            return own.sums(a, b, other).total()
        u, v = a.against(b, weights), b.against(a, weights)
        if isinstance(own, _Whole) or isinstance(other, _Whole):
            return float(np.einsum("i,ij,ji,j", u, own.matrix, other.matrix, v))
        u *= own.gains
        v = u if a is b else v * other.gains
        total = -np.einsum("i,i,i,i", u, v, own.diagonal, other.diagonal)
        for (i, first), (j, second) in product(enumerate(own.parts), enumerate(other.parts)):
            if own is not other or i == j:
                total += trace_of(first, second, u, v)
            elif i < j:
                total += 2 * trace_of(first, second, u, v)
        return float(total)


class _Whole(NamedTuple):
    """All of S, for data with few rows. They are scaled by root weights, which keeps each S_ij S_ji."""

    matrix: Floats


class _Parted:
    """H is a sum of `parts`, times the weights."""

    design: Design
    parts: list[Part]
    diagonal: Floats  # of that sum

    @cached_property
    def gains(self) -> Floats:
        """Each row's weight over 1 - h."""
        weights = 1.0 if self.design.weights is None else self.design.weights
        slack = 1 - weights * self.diagonal
        return np.where(slack > _MIN_SLACK_IN_PARTS, weights / slack, 0)


class _InParts(_Parted):
    def __init__(self, solution: Solution) -> None:
        self.design, self.parts = solution.design, parts_of(solution)
        self.diagonal = solution.solver.leverage(len(self.design.X))
        if self.design.weights is not None:
            self.diagonal /= self.design.weights
        if isinstance(thin := self.parts[0].rows, np.ndarray):
            self.diagonal += np.einsum("ij,ij->i", thin, thin)

    @cached_property
    def matrix(self) -> Floats:
        roots = np.sqrt(self.design.row_weights(np.arange(len(self.diagonal))))
        return _off_diagonal(sum(part.whole() for part in self.parts) * (self.gains / roots)[:, None] * roots)


class HatSums(NamedTuple):
    """What some rows give to the cross term of two hat matrices."""

    grams: Floats
    diagonal: float
    # Rows of high leverage, whose diagonal terms are too large to subtract: their coordinates and factors.
    stiff: list[tuple[Floats, Floats, Floats, Floats]]

    def plus(self, other: "HatSums") -> "HatSums":
        return HatSums(self.grams + other.grams, self.diagonal + other.diagonal, self.stiff + other.stiff)

    def total(self) -> float:
        grams = self.grams
        total = np.einsum("ij,ij", grams[0], grams[-1]) - self.diagonal  # not BLAS, whose threads would wake
        if self.stiff:
            left, right, u, v = map(np.concatenate, zip(*self.stiff, strict=True))
            total += u @ (left @ grams[-1] * right).sum(axis=1) + v @ (left @ grams[0] * right).sum(axis=1)
            total += u @ _off_diagonal((left @ left.T) * (right @ right.T)) @ v
        return float(total)


class Thin(_Parted):
    """H = Q Q' for the weighted rows, where `transform` maps the terms to Q. The design has no y."""

    def __init__(self, design: Design, transform: Floats, triangular: bool, threads: int) -> None:
        self.design, self.transform, self.triangular, self._threads = design, transform, triangular, threads

    def sums(self, a: Term, b: Term, other: "Thin") -> HatSums:
        """`a` is a term of this form, and `b` of the other."""
        terms = (
            [a._replace(smoother=self)] if a is b else [a._replace(smoother=self), b._replace(smoother=other)]
        )
        grams, diagonal, stiff = hat_grams(list(terms), self._threads)
        if not stiff:
            return HatSums(grams, diagonal, [])
        left, right, weights = self.coordinates(stiff), other.coordinates(stiff), self.design.weights
        u, v = a.against(b, weights, stiff) * _gain(left), b.against(a, weights, stiff) * _gain(right)
        return HatSums(grams, diagonal, [(left, right, u, v)])

    def _mapped(self, rows: Any) -> Floats:
        shifted = self.design.X[rows] - self.design.shift
        return np.hstack([np.ones((len(shifted), self.design.first_slope)), shifted]) @ self.transform.T

    def coordinates(self, rows: Any) -> Floats:
        """Those rows of Q."""
        return self._mapped(rows) * np.sqrt(self.design.row_weights(np.asarray(rows)))[:, None]

    @cached_property
    def matrix(self) -> Floats:
        Q = self.coordinates(np.arange(len(self.design.X)))
        return _off_diagonal(Q @ Q.T * _gain(Q)[:, None])

    @cached_property
    def parts(self) -> list[Part]:  # type: ignore[override]
        return [Part(self._mapped(slice(None)), None, np.ones(len(self.transform)))]

    @cached_property
    def diagonal(self) -> Floats:  # type: ignore[override]
        return np.einsum("ij,ij->i", self.parts[0].rows, self.parts[0].rows)


_Form = _Whole | _InParts | Thin


def hat_transform(design: Design, alpha: float, threads: int) -> tuple[Floats, bool]:
    """A map from the terms to coordinates whose products give H, and whether it is triangular."""
    if not design.is_wide:
        factor = gram_solution(Design.of(design.X, None, design.weights, design.intercept), alpha, threads)
        if factor is not None:
            return factor, True
    return _spectrum(design, threads).hat_transform(alpha), False


def _spectrum(design: Design, threads: int) -> Spectrum:
    return Spectrum(design.condensed(threads), design, threads)


def _by_spectrum(spectrum: Spectrum, alpha: float) -> Floats:
    inside, null = np.hsplit(spectrum.row_space()[0], [len(spectrum.values)])
    damped = np.hypot(spectrum.values, np.sqrt(alpha))
    least = damped.min(initial=1e300)
    scaled = inside * (least / damped)
    return _from_slack(scaled @ scaled.T, (np.sqrt(alpha) / least) ** 2, null, spectrum.noise)


def _by_rows(dual: Dual, alpha: float) -> Floats:
    inverse = dual.whole.inverse(alpha)
    return _from_slack(inverse.block(np.arange(len(inverse.root))), alpha, inverse.null, inverse.noise)


def _from_slack(slack: Floats, factor: float, null: Floats, noise: float) -> Floats:
    """I - H is `factor * slack + null @ null.T`. Where `null` is 0, the factor cancels."""
    spare = norms(null, axis=1) > noise
    slack[spare] = slack[spare] * factor + lapack.product(null[spare], null.T)
    return _off_diagonal(-slack / np.maximum(slack.diagonal(), 1e-300)[:, None])


def _gain(coordinates: Floats) -> Floats:
    slack = 1 - (coordinates**2).sum(axis=1)
    return np.where(slack > _MIN_SLACK, 1 / slack, 0)


def _off_diagonal(matrix: Floats) -> Floats:
    np.fill_diagonal(matrix, 0)
    return matrix
