"""Least squares and ridge regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from loocore import leastsquares, native
from loocore.folds import Folds
from loocore.inputs import Data, check_number
from loocore.intervals.linear import Hat
from loocore.intervals.terms import Effect
from loocore.leastsquares import Design, RidgePath
from loocore.losses import HeldOut, Loss
from loocore.models.base import Fitted, Model
from loocore.tuning import Curve, Search, tune_penalty
from loocore.types import Floats


class LinearFit(Fitted):
    """A fitted linear model: `intercept + X @ slope`, evaluated without cancellation at large offsets."""

    def __init__(self, design: Design, coefficients: Floats) -> None:
        self.n_columns = design.X.shape[1]
        self._has_intercept, self._shift, self._coefficients = design.intercept, design.shift, coefficients
        self._shape = np.asarray(design.y).shape[1:]

    @property
    def slope(self) -> Floats:
        """One number for each column of X; with several responses, a column for each."""
        return self._coefficients[:, self._has_intercept :].T.reshape(self.n_columns, *self._shape).copy()

    @property
    def intercept(self) -> float | Floats:
        """The fitted value at X = 0."""
        at_zero = self._predict(np.zeros((1, self.n_columns)), 1)[0]
        return at_zero if self._shape else float(at_zero)

    def _predict(self, X: Floats, threads: int) -> Floats:
        predictions = np.empty((len(X), *self._shape), order="F")
        design = Design(X, None, None, self._has_intercept, self._shift)
        native.kernels.linear_predict(design, self._coefficients, predictions, None, threads)
        return predictions


def fit_ridge(data: Data, intercept: bool, alpha: float, threads: int) -> LinearFit:
    design = Design.of(data.X, data.y, data.weights, intercept)
    return LinearFit(design, leastsquares.solve(design, alpha, threads))


def _check_intercept(model: "OLS | Ridge") -> None:
    if not isinstance(model.intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, not {model.intercept!r}")
    object.__setattr__(model, "intercept", bool(model.intercept))


@dataclass(frozen=True)
class OLS(Model):
    """Least squares. Where a training set is rank deficient, the slope of least norm on centred columns."""

    intercept: bool = True

    def __post_init__(self) -> None:
        _check_intercept(self)

    def _fit(self, data: Data, threads: int) -> LinearFit:
        return fit_ridge(data, self.intercept, 0.0, threads)

    def _hold_out(self, data: Data, folds: Folds | None, loss: Loss, threads: int) -> HeldOut:
        return leastsquares.hold_out(data.X, data.y, data.weights, self.intercept, 0.0, folds, threads)

    def _effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        return [Effect(Hat(data, self.intercept, 0.0, threads), held.residuals)]


@dataclass(frozen=True)
class Ridge(Model):
    """Minimises `sum(w * e**2) + alpha * |slope|**2`, with the same alpha in every fit.

    Parameters
    ----------
    alpha
        At least 0, or one such number for each response. Leave it as None for `select` to choose.
    intercept
        Whether to fit one. It is not penalised.
    """

    alpha: float | tuple[float, ...] | None = None
    intercept: bool = True

    _tunable: ClassVar[str] = "alpha"

    def __post_init__(self) -> None:
        _check_intercept(self)
        alpha = self.alpha
        if isinstance(alpha, tuple | list) or np.ndim(alpha) > 0:  # type: ignore[arg-type]
            alpha = tuple(check_number(value, "alpha", zero=True) for value in alpha)  # type: ignore[union-attr]
        elif alpha is not None:
            alpha = check_number(alpha, "alpha", zero=True)
        object.__setattr__(self, "alpha", alpha)

    def _fit(self, data: Data, threads: int) -> LinearFit:
        if isinstance(self.alpha, float):
            return fit_ridge(data, self.intercept, self.alpha, threads)
        design = Design.of(data.X, data.y, data.weights, self.intercept)
        coefficients = np.empty((design.responses.shape[1], design.terms))
        for alpha, columns, part in self._by_penalty(data):
            coefficients[columns] = fit_ridge(part, self.intercept, alpha, threads)._coefficients
        return LinearFit(design, coefficients)

    def _hold_out(self, data: Data, folds: Folds | None, loss: Loss, threads: int) -> HeldOut:
        if isinstance(self.alpha, float):
            return leastsquares.hold_out(
                data.X, data.y, data.weights, self.intercept, self.alpha, folds, threads
            )
        shape = np.asarray(data.y).shape
        names = ["predictions", "residuals"] + ["leverage"] * (folds is None)
        fields = {name: np.empty(shape, order="F") for name in names}
        used_blas = False
        for alpha, columns, part in self._by_penalty(data):
            held = replace(self, alpha=alpha)._hold_out(part, folds, loss, threads)
            used_blas |= held.used_blas
            for name, values in fields.items():
                values.reshape(shape[0], -1)[:, columns] = getattr(held, name).reshape(shape[0], -1)
        return HeldOut(
            fields["predictions"], fields["residuals"], fields.get("leverage"), used_blas=used_blas
        )

    def _effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        if isinstance(self.alpha, float):
            return [Effect(Hat(data, self.intercept, self.alpha, threads), held.residuals)]
        residuals = np.reshape(np.asarray(held.residuals), (len(data.X), -1))
        return [
            Effect(Hat(data, self.intercept, alpha, threads), residuals[:, columns], columns)
            for alpha, columns, _ in self._by_penalty(data)
        ]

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

    def _tune(self, search: Search) -> list[Curve]:
        path = self._path(search.data, search.folds, search.loss, search.threads)
        return tune_penalty(path, search, self.intercept)

    def _path(self, data: Data, folds: Folds | None, loss: Loss, threads: int) -> RidgePath:
        return RidgePath(Design.of(data.X, data.y, data.weights, self.intercept), folds, loss, threads)
