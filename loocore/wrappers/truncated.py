"""Any model, fitted on clipped data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.curve import Curve
from loocore.core.inputs import Data, as_matrix, check_number
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.intervals.terms import Effect
from loocore.losses import HeldOut, Loss
from loocore.models import Fitted, FittedDensity, FittedSmoother, Form, Model, Search, check_model
from loocore.native.common.clip import clipped


def _clip(values: Floats, level: float, threads: int) -> Floats:
    order: Any = "F" if values.flags.f_contiguous else "C"
    return clipped(values.ravel(order), level, threads).reshape(values.shape, order=order)


def _clipped(data: Data, level: float, threads: int) -> Data:
    y = None if data.y is None else _clip(data.y, level, threads)
    return replace(data, X=_clip(data.X, level, threads), y=y)


class TruncatedFit(Fitted):
    """Evaluates `fitted`, the fit on clipped data, at the clipped X."""

    def __init__(self, fitted: Fitted, level: float) -> None:
        self.fitted, self.level, self.n_columns = fitted, level, fitted.n_columns

    def keep_input(self, X: ArrayLike, data: Data, threads: int) -> None:
        super().keep_input(X, data, threads)
        self.fitted.keep_input(X, _clipped(data, self.level, threads), threads)

    def values_at(self, X: Floats, threads: int) -> Floats:
        return self.fitted.values_at(_clip(X, self.level, threads), threads)


class TruncatedRegression(FittedSmoother, TruncatedFit):
    """The same, with those members of a smoother that `fitted` has. Its plot shows the raw data."""

    def keep_input(self, X: ArrayLike, data: Data, threads: int) -> None:
        super().keep_input(X, data, threads)
        self.data = data.snapshot()

    def errors_at(self, X: Floats, threads: int) -> Floats:
        return self._hook("errors_at", "standard_error")(_clip(X, self.level, threads), threads)

    def slopes_at(self, X: Floats, threads: int) -> Floats:
        slopes = self._hook("slopes_at", "derivative")(_clip(X, self.level, threads), threads)
        slopes[np.abs(X) > self.level] = 0
        return slopes

    def _hook(self, hook: str, member: str) -> Callable[[Floats, int], Floats]:
        if not hasattr(self.fitted, hook):
            raise TypeError(f"the model inside Truncated has no {member}")
        return getattr(self.fitted, hook)


class TruncatedDensity(FittedDensity, TruncatedFit):
    """The same, of a density."""

    fitted: FittedDensity

    def log_values_at(self, X: Floats, threads: int) -> Floats:
        return self.fitted.log_values_at(_clip(X, self.level, threads), threads)

    def squared_integral(self, threads: int) -> float:
        return self.fitted.squared_integral(threads)

    def plot(self, ax: Any = None) -> Any:
        raise TypeError(
            "beyond its level a truncated density is flat; plot its `fitted`, on the clipped data"
        )


@dataclass(frozen=True)
class Truncated(Model):
    """Any model, fitted on clipped data.

    It predicts at the clipped X, and is scored against the raw response.
    From "Concentration inequalities for leave-one-out cross-validation", section 4.5.

    Parameters
    ----------
    model : Model
        The model to fit.
    level : float
        Positive. X and y are clipped to [-level, level].

    Examples
    --------
    >>> from loocore import Mean, Truncated, loo
    >>> loo(Truncated(Mean(), level=3), [1, 2, 100]).predictions.round(2)
    array([2.5, 2. , 1.5])
    """

    model: Model
    level: float

    def __post_init__(self) -> None:
        check_model(self.model)
        object.__setattr__(self, "level", check_number(self.level, "level"))

    @property
    def losses(self) -> dict[str, Loss]:
        return self.model.losses

    @property
    def takes_y(self) -> bool:  # type: ignore[override]
        return self.model.takes_y

    def read(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        data = self.model.read(X, y, weights, min_rows)
        if data.table is None and data.sparse is None:
            return data
        return replace(data, X=as_matrix(X, "X"), table=None, sparse=None)  # clipping needs dense numbers

    def _clipped(self, data: Data, threads: int) -> Data:
        return _clipped(data, self.level, threads)

    def fit_data(self, data: Data, threads: int) -> TruncatedFit:
        fitted = self.model.refit(self._clipped(data, threads), threads)
        return (TruncatedDensity if data.y is None else TruncatedRegression)(fitted, self.level)

    def form(self) -> Form | None:
        inner = self.model.form()
        return None if inner is None else inner._replace(level=min(inner.level, self.level))

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        inner = self._clipped(data, threads)
        held = self.model.hold_out(inner, folds, loss, threads)
        held.fingerprint = None  # it is of the clipped data
        if data.y is not None and inner.y is not None and held.residuals is not None:
            held.residuals += data.y - inner.y
        return held

    def free_parameter(self) -> str:
        return self.model.free_parameter()

    def with_value(self, value: Any) -> Model:
        return replace(self, model=self.model.with_value(value))

    def tune(self, search: Search) -> list[Curve]:
        loss = search.loss if search.scored.y is None else search.loss.against(search.scored.y)
        return self.model.tune(replace(search, data=self._clipped(search.data, search.threads), loss=loss))

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        inner = self._clipped(data, threads)
        if inner.y is not None and held.predictions is not None:
            held = replace(held, residuals=inner.y - held.predictions)
        return self.model.effects(inner, held, loss, threads)
