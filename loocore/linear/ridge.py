"""Least squares and ridge regression."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from loocore.chunk_protocol import Chunked, ChunkedRows
from loocore.core.curve import Curve
from loocore.core.inputs import Data, check_number
from loocore.core.schemes import Scheme
from loocore.core.tables import read_table
from loocore.intervals.terms import Effect
from loocore.linear import solving
from loocore.linear.chunked.ridge import ChunkedRidge
from loocore.linear.fits import LinearFit
from loocore.linear.penalty import tune_penalty
from loocore.losses import HeldOut, Loss
from loocore.models import Form, Model, Search

_HOOKS = ("fit", "fit_data", "hold_out", "predict_held_out")


class _LeastSquares(Model):
    """What `OLS` and `Ridge` share."""

    intercept: bool

    def __post_init__(self) -> None:
        if not isinstance(self.intercept, bool | np.bool_):
            raise TypeError(f"intercept must be True or False, not {self.intercept!r}")
        object.__setattr__(self, "intercept", bool(self.intercept))

    def read(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        if type(X) is np.ndarray or y is None or self._is_redefined():
            return Model.read(self, X, y, weights, min_rows)
        return read_table(X, y, weights, min_rows)

    def _is_redefined(self) -> bool:
        """A user's subclass with a fit of its own would see only the dense columns."""
        kinds = type(self).__mro__
        first_built_in = next(place for place, kind in enumerate(kinds) if kind in (OLS, Ridge))
        return any(hook in vars(kind) for kind in kinds[:first_built_in] for hook in _HOOKS)


@dataclass(frozen=True)
class OLS(_LeastSquares):
    """Least squares. Where a training set is rank deficient, the slope of least norm on centred columns.

    Parameters
    ----------
    intercept : bool, default True
        Whether to fit one.

    Notes
    -----
    A fit has `slope`, `intercept` and `predict`. Fitting and `loo` take O(n p^2) time, or O(n^2 p) if p > n.

    Examples
    --------
    >>> from loocore import OLS, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> print(f"{loo(OLS(), X, y).risk:.3f}")
    1.013
    >>> OLS().fit(X, y).slope.round(2)
    array([ 0.95, -1.88])
    """

    intercept: bool = True

    def fit_data(self, data: Data, threads: int) -> LinearFit:
        return solving.fit(data, self.intercept, 0.0, threads)

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        return solving.hold_out(data, self.intercept, 0.0, folds, threads)

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        return solving.effects(data, self.intercept, 0.0, held.residuals, threads)

    def form(self) -> Form:
        return Form("ols", self.intercept)

    def by_chunks(self) -> Callable[[ChunkedRows], Chunked]:
        return partial(ChunkedRidge, self.intercept, 0.0)


@dataclass(frozen=True)
class Ridge(_LeastSquares):
    """Ridge regression: it minimises `sum(w * e**2) + alpha * |slope|**2`, with the same alpha in every fit.

    Parameters
    ----------
    alpha : float or sequence of m floats, optional
        The penalty, at least 0, or one for each response. Leave it as None for `select` to choose.
    intercept : bool, default True
        Whether to fit one. It is not penalised.

    Notes
    -----
    A fit has `slope`, `intercept` and `predict`. Fitting and `loo` take O(n p^2) time, or O(n^2 p) if p > n,
    for each distinct penalty. Columns are not rescaled.

    Examples
    --------
    >>> from loocore import Ridge, laws, select
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> Ridge(50.0).fit(X, y).slope.round(2)
    array([ 0.74, -1.5 ])
    >>> select(Ridge(), X, y, grid=[0.01, 1, 100]).model
    Ridge(alpha=0.01, intercept=True)
    """

    alpha: float | tuple[float, ...] | None = None
    intercept: bool = True

    tunable: ClassVar[str] = "alpha"

    def __post_init__(self) -> None:
        super().__post_init__()
        alpha = self.alpha
        if isinstance(alpha, tuple | list) or np.ndim(alpha) > 0:  # type: ignore[arg-type]
            alpha = tuple(check_number(value, "alpha", zero=True) for value in alpha)  # type: ignore[union-attr]
        elif alpha is not None:
            alpha = check_number(alpha, "alpha", zero=True)
        object.__setattr__(self, "alpha", alpha)

    def fit_data(self, data: Data, threads: int) -> LinearFit:
        return solving.fit(data, self.intercept, solving.required(self.alpha), threads)

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        return solving.hold_out(data, self.intercept, solving.required(self.alpha), folds, threads)

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        return solving.effects(data, self.intercept, solving.required(self.alpha), held.residuals, threads)

    def form(self) -> Form:
        return Form("ridge", self.intercept, self.alpha)

    def tune(self, search: Search) -> list[Curve]:
        return tune_penalty(search, self)

    def by_chunks(self) -> Callable[[ChunkedRows], Chunked]:
        return partial(ChunkedRidge, self.intercept, self.alpha)
