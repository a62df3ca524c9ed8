"""A least-squares problem as the kernels read it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.arrays import raise_unless_finite
from loocore.core.lazy import cached_property
from loocore.core.tables import with_short_indices
from loocore.core.types import Floats
from loocore.losses import HeldOut
from loocore.native.linear.design import design_shift
from loocore.native.linear.householder import triangular_factor
from loocore.native.linear.sparse import entries_by_level

MAX_SIDE = 5000  # time grows with the cube of the lesser side of X
BAND = 1e4  # the greatest ratio of root weights in rows that are factored together
FLAT = 1e6  # this far beyond the squared singular values, a penalty hardly changes the fit


@dataclass(frozen=True)
class Levels:
    """Sparse columns: one for each level of an absorbed factor, and then the others."""

    codes: NDArray[np.int32] | None  # each row's level, if there is such a factor
    count: int  # of its levels
    others: Any  # a CSR array, or None. Beside an absorbed factor, its entries are all 1.

    @property
    def columns(self) -> int:
        return self.count if self.others is None else self.count + self.others.shape[1]

    @cached_property
    def by_level(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Where each level starts among the entries of `others`; and those entries' rows and columns."""
        return entries_by_level(self)

    def take(self, rows: NDArray[np.intp]) -> "Levels":
        others = None if self.others is None else with_short_indices(self.others[rows])
        return Levels(None if self.codes is None else self.codes[rows], self.count, others)

    def times(self, coefficients: Floats) -> Floats:
        if self.codes is None:
            return self.others @ coefficients
        product = coefficients.take(self.codes, axis=0)
        if self.others is not None:
            product += self.others @ coefficients[self.count :]
        return product


class Design(NamedTuple):
    """The rows [1, X - shift, y - shift]. The columns before y are the terms; the 1 is the intercept's."""

    X: Floats
    y: Floats | None
    weights: Floats | None
    intercept: bool
    shift: Floats
    order: NDArray[np.intp] | None = None  # the rows in use, if not all
    levels: Any = None  # the `Levels` of a design that has sparse columns too
    offsets: Floats | None = None  # for each of those, what the kernels take from a row that has it

    @classmethod
    def of(cls, X: Floats, y: Floats | None, weights: Floats | None, intercept: bool) -> "Design":
        if min(X.shape) > MAX_SIDE:
            raise ValueError(f"X has shape {X.shape}; linear models need one side to be at most {MAX_SIDE}")
        return cls(X, y, weights, intercept, design_shift(X, y, weights, intercept))

    @property
    def first_slope(self) -> int:
        """The place of the first column of X among the terms."""
        return 1 if self.intercept else 0

    @property
    def terms(self) -> int:
        return self.first_slope + self.X.shape[1]

    @property
    def responses(self) -> Floats:
        """y as a matrix."""
        assert self.y is not None
        return self.y if self.y.ndim == 2 else self.y[:, None]

    @property
    def response_shift(self) -> Floats:
        return self.shift[self.X.shape[1] :]

    @property
    def is_wide(self) -> bool:
        """Whether the rows that count are no more than their triangular factor would have."""
        rows = len(self.X if self.order is None else self.order)
        if self.weights is not None:
            rows = int(np.count_nonzero(self._weights_in_use()))
        return rows <= self.terms + 1

    @property
    def has_bands(self) -> bool:
        """Whether some weights are too far apart for their rows to be factored together."""
        if self.weights is None:
            return False
        weights = self._weights_in_use()
        return bool(((weights > 0) & (weights < weights.max() / BAND**2)).any())

    def _weights_in_use(self) -> Floats:
        assert self.weights is not None
        return self.weights if self.order is None else self.weights[self.order]

    def row_weights(self, rows: NDArray[np.intp]) -> Floats:
        return np.ones(rows.shape) if self.weights is None else self.weights[rows]

    def only(self, kept: NDArray[np.bool_]) -> "Design":
        """With no weight on the other rows, and a shift that suits those kept."""
        weights = np.where(kept, 1.0 if self.weights is None else self.weights, 0.0)
        return Design.of(self.X, self.y, weights, self.intercept)

    def condensed(self, threads: int) -> Floats:
        """A few weighted rows with the same fit and column norms. A last column has each row's root weight.

        Rows of very different weights are factored apart, or the light ones would be lost in rounding.
        """
        if self.is_wide:
            return self.weighted_rows()
        if self.has_bands:
            rows = self._counted_rows()
            parts = (rows[band] for band in bands(np.sqrt(self.row_weights(rows))))
            return np.vstack([self._replace(order=part).condensed(threads) for part in parts])
        heaviest = 1.0 if self.weights is None else self._weights_in_use().max()
        factor = triangular_factor(self, threads)
        return np.column_stack([factor, np.full(len(factor), np.sqrt(heaviest))])

    def condensed_groups(self, groups: list[NDArray[np.intp]], threads: int) -> list[Floats]:
        """`condensed` for each group of rows."""
        if max(map(len, groups)) > self.terms + 1:
            return [self._replace(order=rows).condensed(threads) for rows in groups]
        order = np.concatenate(groups)
        counted = np.r_[0, np.cumsum(self.row_weights(order) > 0)]
        return np.split(
            self._replace(order=order).weighted_rows(), counted[np.cumsum([*map(len, groups)])[:-1]]
        )

    def shifted(self, rows: NDArray[np.intp]) -> Floats:
        """The terms and responses of some rows."""
        block = np.hstack([np.ones((len(rows), self.first_slope)), self.X[rows], self.responses[rows]])
        block[:, self.first_slope :] -= self.shift
        return block

    def weighted_rows(self) -> Floats:
        rows = self._counted_rows()
        block = np.hstack([self.shifted(rows), np.ones((len(rows), 1))])
        if self.weights is not None:
            block *= np.sqrt(self.weights[rows])[:, None]
        return block

    def _counted_rows(self) -> NDArray[np.intp]:
        rows = np.arange(len(self.X)) if self.order is None else self.order
        counted = self.row_weights(rows) > 0
        if not counted.all():  # nothing else will look at the others
            raise_unless_finite(self.X[rows[~counted]], self.responses[rows[~counted]])
        return rows[counted]

    def outputs_of(self, residuals: Floats, leverage: Floats | None = None) -> HeldOut:
        """From held-out residuals that BLAS has found."""
        assert self.y is not None
        residuals = residuals.reshape(self.y.shape)
        return HeldOut(np.subtract(self.y, residuals, order="F"), residuals, leverage, used_blas=True)

    def write(self, held: HeldOut, rows: NDArray[np.intp], fitted: Floats, shift: Floats) -> None:
        """Set some rows' values, from their predictions less a shift."""
        assert held.predictions is not None and held.residuals is not None
        shape = (-1, *held.residuals.shape[1:])
        held.predictions[rows] = (fitted + shift).reshape(shape)
        held.residuals[rows] = (self.responses[rows] - shift - fitted).reshape(shape)

    def new_outputs(self) -> HeldOut:
        assert self.y is not None
        return HeldOut(np.empty(self.y.shape, order="F"), np.empty(self.y.shape, order="F"))


class Spread(NamedTuple):
    """Of the responses, so that kernels can tell when a few rows hold nearly all of it."""

    centre: Floats  # the mean, less the shift
    scale: Floats  # 1 / the norm about the mean, or 0
    share: float  # 1 / the total weight; like `centre`, 0 without an intercept


def bands(roots: Floats) -> list[NDArray[np.bool_]]:
    """Split rows into sets of like root weights."""
    depth = np.log(roots.max() / roots) // np.log(BAND / 2)
    return [depth == level for level in np.unique(depth)]
