"""Any model, fitted on clipped data."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from loocore import native
from loocore.folds import Folds
from loocore.inputs import Data, check_number
from loocore.intervals.terms import Effect
from loocore.losses import HeldOut, Loss
from loocore.models.base import Fitted, Model, check_model
from loocore.models.kernel import FittedDensity
from loocore.tuning import Curve, Search
from loocore.types import Floats


def _clip(values: Floats, level: float, threads: int) -> Floats:
    order: Any = "F" if values.flags.f_contiguous else "C"
    return native.kernels.clipped(values.ravel(order), level, threads).reshape(values.shape, order=order)


class TruncatedFit(Fitted):
    """Evaluates `fitted`, the fit on clipped data, at the clipped X."""

    def __init__(self, fitted: Fitted, level: float) -> None:
        self.fitted, self.level, self.n_columns = fitted, level, fitted.n_columns

    def _predict(self, X: Floats, threads: int) -> Floats:
        return self.fitted._predict(_clip(X, self.level, threads), threads)


class TruncatedDensity(TruncatedFit):
    """The same, of a density."""

    fitted: "FittedDensity | TruncatedDensity"

    def log_density(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """The log of `predict`, right even where the density underflows."""
        return self._at(self._log_density, X, n_threads)

    def _log_density(self, X: Floats, threads: int) -> Floats:
        return self.fitted._log_density(_clip(X, self.level, threads), threads)


@dataclass(frozen=True)
class Truncated(Model):
    """From "Concentration inequalities for leave-one-out cross-validation", section 4.5.

    `model` is fitted on X and y clipped to [-level, level]. It predicts at the clipped X, and is scored
    against the raw response.
    """

    model: Model
    level: float

    def __post_init__(self) -> None:
        check_model(self.model)
        object.__setattr__(self, "level", check_number(self.level, "level"))

    @property
    def _losses(self) -> Any:  # type: ignore[override]
        return self.model._losses

    @property
    def _takes_y(self) -> bool:  # type: ignore[override]
        return self.model._takes_y

    def _data(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        return self.model._data(X, y, weights, min_rows)

    def _clipped(self, data: Data, threads: int) -> Data:
        return replace(
            data,
            X=_clip(data.X, self.level, threads),
            y=None if data.y is None else _clip(data.y, self.level, threads),
        )

    def _fit(self, data: Data, threads: int) -> TruncatedFit:
        fitted = self.model._fit(self._clipped(data, threads), threads)
        is_density = isinstance(fitted, FittedDensity | TruncatedDensity)
        return (TruncatedDensity if is_density else TruncatedFit)(fitted, self.level)

    def _hold_out(self, data: Data, folds: Folds | None, loss: Loss, threads: int) -> HeldOut:
        clipped = self._clipped(data, threads)
        held = self.model._hold_out(clipped, folds, loss, threads)
        held.fingerprint = None  # it is of the clipped data
        if data.y is not None and clipped.y is not None and held.residuals is not None:
            held.residuals += data.y - clipped.y
        return held

    def _free_parameter(self) -> str:
        return self.model._free_parameter()

    def _with_value(self, value: Any) -> Model:
        return replace(self, model=self.model._with_value(value))

    def _tune(self, search: Search) -> list[Curve]:
        loss = search.loss if search.data.y is None else search.loss.against(search.data.y)
        return self.model._tune(replace(search, data=self._clipped(search.data, search.threads), loss=loss))

    def _effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        clipped = self._clipped(data, threads)
        if clipped.y is not None and held.predictions is not None:
            held = replace(held, residuals=clipped.y - held.predictions)
        return self.model._effects(clipped, held, loss, threads)
