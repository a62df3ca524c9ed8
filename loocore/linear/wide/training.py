"""The rows that one fit trains on, with the inverse or the eigenvectors of their K."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from loocore.core import lapack
from loocore.core.blas import solve_upper
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.design import FLAT
from loocore.linear.filters import Filtered
from loocore.linear.pivoting import sorted_qr
from loocore.linear.trust import (
    LAST_RESORT_GAIN,
    MAX_GAIN,
    Untrusted,
    require,
    require_in_range,
)
from loocore.linear.wide.rows import RowGram

_NULL_VALUE = 1e-13  # of the largest eigenvalue
_EPSILON = np.finfo(float).eps


class Axes(NamedTuple):
    """The eigenvalues of K that are not 0, with their vectors."""

    values: Floats
    vectors: Floats
    null: Floats
    noise: float  # in `null`


class Inverse(NamedTuple):
    """P, as `root @ root.T - excess @ excess.T`."""

    alpha: float
    root: Floats
    excess: Floats
    null: Floats
    noise: float
    heavy: Floats  # maps y to the slopes of the heavy columns

    def times(self, columns: Floats) -> Floats:
        product = lapack.product(self.root, lapack.product(self.root.T, columns))
        return product - lapack.product(self.excess, lapack.product(self.excess.T, columns))

    def diagonal(self) -> Floats:
        return _squares(self.root) - _squares(self.excess)

    def block(self, rows: Rows) -> Floats:
        block = np.zeros((len(rows), len(rows)), order="F")
        lapack.add_gram(block, self.root[rows].T)
        lapack.add_gram(block, self.excess[rows].T, -1.0)
        return lapack.mirrored(block)

    def with_columns(self, columns: Floats) -> "Inverse":
        """For K + columns @ columns.T, by Woodbury's identity. A null space needs a penalty."""
        require(self.alpha > 0 or self.null.size == 0)
        root = np.hstack([self.root, self.null / np.sqrt(self.alpha)]) if self.null.size else self.root
        Q, R, order = sorted_qr(
            np.vstack([lapack.product(root.T, columns), np.eye(columns.shape[1])]), "economic"
        )
        excess = lapack.product(root, Q[: root.shape[1]])
        heavy = solve_upper(R, excess.T)[np.argsort(order)]
        return Inverse(self.alpha, root, np.hstack([self.excess, excess]), root[:, :0], 0.0, heavy)


def _squares(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


class Training:
    """Some rows of positive weight. K and y are centred on them, and scaled by the roots of the weights."""

    def __init__(
        self, matrix: RowGram, intercept: bool, rows: Rows, weights: Floats, y: Floats, most_gain: float
    ) -> None:
        self._matrix, self.rows, self.roots, self._most_gain = matrix, rows, np.sqrt(weights), most_gain
        self.share = 1 / weights.sum() if intercept else 0.0
        self.unit = self.roots * self.share**0.5  # the intercept's direction, or 0
        self.means = np.einsum("i,ij->j", weights * self.share, y)
        self.y = (y - self.means) * self.roots[:, None]
        self._gram = matrix.part(rows, rows)
        if (weights != 1).any():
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
        inverse = None if self.has_axes else self._by_cholesky(alpha)
        if inverse is None:
            values, vectors, null, noise = self.axes_for(np.array([alpha]))
            inverse = Inverse(
                alpha, vectors / np.sqrt(values + alpha), null[:, :0], null, noise, null[:, :0].T
            )
        if self._matrix.heavy.size > 0:
            inverse = inverse.with_columns(self._own_heavy)
        if inverse.excess.size > 0:
            require((inverse.diagonal() * self._most_gain > _squares(inverse.excess)).all())
        return inverse

    def _by_cholesky(self, alpha: float) -> Inverse | None:
        factor = self._centred(self._typical)
        factor.T.flat[:: len(factor) + 1] += alpha
        if not lapack.invert_factor(factor):
            return None
        excess, nothing = self.unit[:, None] / np.sqrt(self._typical + alpha), factor[:, :0]
        inverse = Inverse(alpha, factor.T, excess, nothing, 0.0, nothing.T)
        diagonal = inverse.diagonal()
        is_sound = (diagonal * (self._sizes + self._typical) <= MAX_GAIN) & (
            diagonal * MAX_GAIN > _squares(excess)
        )
        return inverse if is_sound.all() else None

    def _centred_heavy(self, heavy: Floats) -> Floats:
        return heavy - np.einsum("i,ij->j", self.roots**2 * self.share, self._matrix.heavy[self.rows])

    @cached_property
    def _own_heavy(self) -> Floats:
        return self._centred_heavy(self._matrix.heavy[self.rows]) * self.roots[:, None]

    def shares(self, inverse: Inverse, rows: Rows) -> Floats:
        """Maps the scaled y to the predictions for other rows of the design."""
        return self._shares(inverse, self._matrix.part(rows, self.rows), self._matrix.heavy[rows])

    def shares_at(self, inverse: Inverse, X: Floats, sparse: Any) -> Floats:
        """The same for new rows."""
        kernel, heavy = self._matrix.with_new_rows(X, sparse)
        return self._shares(inverse, kernel[:, self.rows], heavy)

    def _shares(self, inverse: Inverse, kernel: Floats, heavy: Floats) -> Floats:
        shares = inverse.times(self._centred_kernel(kernel).T).T + self.unit * self.share**0.5
        return shares + lapack.product(self._centred_heavy(heavy), inverse.heavy)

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

    def _least_penalty(self) -> float:
        """That can be trusted."""
        values = self.axes.values
        return max(self._scale(values) / self._most_gain - values.min(initial=np.inf), 0.0)

    def span(self) -> tuple[float, float]:
        """The penalties below and above which the risk is flat. The lower may be cut short."""
        values, _, null, _ = self.axes
        values, heavy = (
            values[values > 0],
            np.square(self._own_heavy).sum(axis=0),
        )
        if len(values) == 0:
            require(len(heavy) == 0)
            return 1 / FLAT, FLAT
        least = 2 * self._least_penalty()
        require(least == 0 or self._most_gain >= LAST_RESORT_GAIN)
        if len(heavy) > 0 and null.size > 0:
            least = max(least, 10 * float(np.median(values)) / MAX_GAIN)
        require(least <= np.median(values) / 100)
        return max(float(values.min()) / FLAT, least), float(np.r_[values, heavy].max()) * FLAT

    def axes_for(self, alphas: Floats) -> Axes:
        require(alphas.min() >= self._least_penalty() and self.axes.noise < 1e-4)
        return self.axes

    def _is_null(self, vectors: Floats) -> bool:
        """Whether they combine the rows to 0, and not just to something whose square is lost in K."""
        mixture = np.einsum("ik,k->i", vectors, np.cos(np.arange(vectors.shape[1])))
        left = np.abs(self._matrix.combined(self.multipliers(mixture[:, None]))[:, 0])
        sizes = self._matrix.column_norms(self.multipliers(self.roots[:, None], centred=False)[:, 0])
        return bool((left <= min(_EPSILON * self._most_gain, 1e-8) * np.linalg.norm(mixture) * sizes).all())

    def multipliers(self, pulls: Floats, centred: bool = True) -> Floats:
        """Of all the design's rows."""
        if centred:
            pulls = pulls - self.unit[:, None] * np.einsum("i,ij->j", self.unit, pulls)
        multipliers = np.zeros((self._matrix.count, pulls.shape[1]))
        multipliers[self.rows] = pulls * self.roots[:, None]
        return multipliers

    def _centred_kernel(self, kernel: Floats) -> Floats:
        """Other rows' products with the training rows."""
        kernel = kernel * self.roots - self._along_unit * self.share**0.5
        return kernel - np.outer(np.einsum("ij,j->i", kernel, self.unit), self.unit)

    def tested_on(self, rows: Rows, y: Floats, alphas: Floats) -> Filtered:
        values, vectors, *_ = self.axes_for(alphas)
        mapped = lapack.product(self._centred_kernel(self._matrix.part(rows, self.rows)), vectors) / values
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
