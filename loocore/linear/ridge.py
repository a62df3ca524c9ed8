"""Least squares and ridge regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from loocore.core.curve import Curve
from loocore.core.inputs import Data, check_number
from loocore.core.schemes import Gap, Scheme
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.intervals.terms import Effect
from loocore.linear import routes
from loocore.linear.design import Design
from loocore.linear.effects import Hat
from loocore.linear.other_paths import SplitsPath, gap_path
from loocore.linear.path import Path, RidgePath
from loocore.linear.penalty import tune_penalty
from loocore.losses import HeldOut, Loss
from loocore.models import Fitted, Form, Model, Search
from loocore.native.linear.downdate import linear_predict


class LinearFit(Fitted):
    """A fitted linear model: `intercept + X @ slope`, evaluated without cancellation at large offsets."""

    def __init__(self, design: Design, coefficients: Floats) -> None:
        self.n_columns = design.X.shape[1]
        self._has_intercept, self._shift, self._coefficients = design.intercept, design.shift, coefficients
        self._shape = np.asarray(design.y).shape[1:]

    @property
    def slope(self) -> Floats:
        """One number for each column of X; with several responses, a column for each."""
        slopes = self._coefficients[:, 1:] if self._has_intercept else self._coefficients
        return slopes.T.reshape(self.n_columns, *self._shape).copy()

    @property
    def intercept(self) -> float | Floats:
        """The fitted value at X = 0."""
        at_zero = self.values_at(np.zeros((1, self.n_columns)), 1)[0]
        return at_zero if self._shape else float(at_zero)

    def values_at(self, X: Floats, threads: int) -> Floats:
        predictions = np.empty((len(X), *self._shape), order="F")
        design = Design(X, None, None, self._has_intercept, self._shift)
        linear_predict(design, self._coefficients, predictions, None, threads)
        return predictions


def fit_ridge(data: Data, intercept: bool, alpha: float, threads: int) -> LinearFit:
    design = Design.of(data.X, data.y, data.weights, intercept)
    return LinearFit(design, routes.solve(design, alpha, threads))


def _check_intercept(model: "OLS | Ridge") -> None:
    if not isinstance(model.intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, not {model.intercept!r}")
    object.__setattr__(model, "intercept", bool(model.intercept))


@dataclass(frozen=True)
class OLS(Model):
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

    def __post_init__(self) -> None:
        _check_intercept(self)

    def fit_data(self, data: Data, threads: int) -> LinearFit:
        return fit_ridge(data, self.intercept, 0.0, threads)

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        return routes.hold_out(data.X, data.y, data.weights, self.intercept, 0.0, folds, threads)

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        return [Effect(Hat(data, self.intercept, 0.0, threads), held.residuals)]

    def form(self) -> Form:
        return Form("ols", self.intercept)


@dataclass(frozen=True)
class Ridge(Model):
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
        _check_intercept(self)
        alpha = self.alpha
        if isinstance(alpha, tuple | list) or np.ndim(alpha) > 0:  # type: ignore[arg-type]
            alpha = tuple(check_number(value, "alpha", zero=True) for value in alpha)  # type: ignore[union-attr]
        elif alpha is not None:
            alpha = check_number(alpha, "alpha", zero=True)
        object.__setattr__(self, "alpha", alpha)

    def fit_data(self, data: Data, threads: int) -> LinearFit:
        if isinstance(self.alpha, float):
            return fit_ridge(data, self.intercept, self.alpha, threads)
        design = Design.of(data.X, data.y, data.weights, self.intercept)
        coefficients = np.empty((design.responses.shape[1], design.terms))
        for alpha, columns, part in self._by_penalty(data):
            own = Design.of(part.X, part.y, part.weights, self.intercept)
            coefficients[columns] = routes.solve(own, alpha, threads)
        return LinearFit(design, coefficients)

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        if isinstance(self.alpha, float):
            return routes.hold_out(data.X, data.y, data.weights, self.intercept, self.alpha, folds, threads)
        shape = np.asarray(data.y).shape
        names = ["predictions", "residuals", "leverage"] if folds is None else ["predictions", "residuals"]
        fields = {name: np.empty(shape, order="F") for name in names}
        used_blas = False
        for alpha, columns, part in self._by_penalty(data):
            held = replace(self, alpha=alpha).hold_out(part, folds, loss, threads)
            used_blas |= held.used_blas
            for name, values in fields.items():
                values.reshape(shape[0], -1)[:, columns] = getattr(held, name).reshape(shape[0], -1)
        return HeldOut(
            fields["predictions"], fields["residuals"], fields.get("leverage"), used_blas=used_blas
        )

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        if isinstance(self.alpha, float):
            return [Effect(Hat(data, self.intercept, self.alpha, threads), held.residuals)]
        residuals = np.reshape(np.asarray(held.residuals), (len(data.X), -1))
        return [
            Effect(Hat(data, self.intercept, alpha, threads), residuals[:, columns], columns)
            for alpha, columns, _ in self._by_penalty(data)
        ]

    def form(self) -> Form:
        return Form("ridge", self.intercept, self.alpha)

    def _by_penalty(self, data: Data) -> Iterator[tuple[float, np.ndarray, Data]]:
        """Each distinct penalty, the responses that have it, and the data with those alone."""
        if not isinstance(self.alpha, tuple):
            raise ValueError(
                "Ridge has no alpha: give one, as in Ridge(1.0), or let select(Ridge(), X, y) choose"
            )
        y = np.reshape(np.asarray(data.y), (len(data.X), -1))
        if len(self.alpha) != y.shape[1]:
            raise ValueError(f"alpha has {len(self.alpha)} values but y has {y.shape[1]} responses")
        for alpha in set(self.alpha):
            columns = np.flatnonzero(np.equal(self.alpha, alpha))
            yield alpha, columns, replace(data, y=y[:, columns])

    def tune(self, search: Search) -> list[Curve]:
        data, folds, loss, threads = search.data, search.folds, search.loss, search.threads
        if isinstance(folds, Splits):
            path: Path = SplitsPath(data, search.scored, folds, self.intercept, loss, threads)
        else:
            path = self._path(data, folds, loss, threads)
        return tune_penalty(path, search, self.intercept)

    def _path(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> Path:
        design = Design.of(data.X, data.y, data.weights, self.intercept)
        if isinstance(folds, Gap):
            return gap_path(design, folds, loss, threads)
        return RidgePath(design, folds, loss, threads)
