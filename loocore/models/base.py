"""What the verbs ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from loocore import native
from loocore.folds import Folds
from loocore.inputs import Data, as_data, as_matrix, column_names
from loocore.intervals.terms import Effect
from loocore.losses import RESPONSE_LOSSES, HeldOut, Loss
from loocore.tuning import Curve, Search
from loocore.types import Floats


class Fitted(ABC):
    """A model fitted to data. It keeps no reference to the caller's arrays."""

    n_columns: int
    _columns: list[Any] | None = None  # their names, if it was fitted on a data frame

    def predict(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """The fitted value, or the density, at each row of X."""
        return self._at(self._predict, X, n_threads)

    @abstractmethod
    def _predict(self, X: Floats, threads: int) -> Floats:
        """X may hold NaN or infinity: then raise FloatingPointError."""

    def _at(self, evaluate: Callable[[Floats, int], Floats], X: ArrayLike, n_threads: int | None) -> Floats:
        points = as_matrix(np.atleast_1d(X) if np.isscalar(X) else X, "X")
        if points.shape[1] != self.n_columns:
            raise ValueError(f"X has {points.shape[1]} columns but the model was fitted on {self.n_columns}")
        columns = column_names(X)
        if columns is not None and self._columns not in (None, list(columns)):
            raise ValueError(f"X has the columns {list(columns)} but the model was fitted on {self._columns}")
        try:
            return evaluate(points, native.thread_count(n_threads))
        except FloatingPointError:
            raise Data(points, columns=columns).diagnosis() from None


class Model(ABC):
    """A way to fit data. Subclasses are frozen dataclasses of their parameters."""

    _losses: ClassVar[dict[str, Loss]] = RESPONSE_LOSSES
    _takes_y: ClassVar[bool] = True
    _tunable: ClassVar[str | None] = None  # the field that `select` can choose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        n_threads: int | None = None,
    ) -> Fitted:
        """Fit on all rows, and return an object with `predict`."""
        data = self._data(X, y, weights, min_rows=1)
        try:
            fitted = self._fit(data, native.thread_count(n_threads))
        except FloatingPointError:
            raise data.diagnosis() from None
        if data.columns is not None:
            fitted._columns = list(data.columns)
        return fitted

    def _data(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        """Check the input. A model that scores X itself sets `y` to it."""
        if (y is not None) != self._takes_y:
            raise TypeError(
                f"{type(self).__name__} {'needs a response y' if self._takes_y else 'takes no y'}"
            )
        return as_data(X, y, weights, min_rows)

    @abstractmethod
    def _fit(self, data: Data, threads: int) -> Fitted:
        """Raise FloatingPointError if the data hold NaN or infinity, or if the arithmetic overflows."""

    @abstractmethod
    def _hold_out(self, data: Data, folds: Folds | None, loss: Loss, threads: int) -> HeldOut:
        """Each row's values under the fit without its fold, or without the row alone. Raises as `_fit`."""

    def _free_parameter(self) -> str:
        name = type(self).__name__
        if self._tunable is None:
            raise TypeError(f"{name} has no parameter to select; use compare to choose between models")
        if getattr(self, self._tunable) is not None:
            raise ValueError(
                f"select chooses the parameter left as None, but {self!r} has its {self._tunable}"
            )
        return self._tunable

    def _with_value(self, value: Any) -> "Model":
        return replace(self, **{self._free_parameter(): value})  # type: ignore[type-var]

    def _tune(self, search: Search) -> list[Curve]:
        """The criterion of the free parameter: one curve, or one for each response. Raises as `_fit`."""
        raise NotImplementedError

    def _effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        """How each row moves the others' leave-one-out fits, for intervals. No weight is zero."""
        return []


def check_model(model: object) -> None:
    if isinstance(model, Model):
        return
    if isinstance(model, type) and issubclass(model, Model):
        raise TypeError(f"model must be an instance: write {model.__name__}(), not {model.__name__}")
    raise TypeError(f"model must be a loocore model such as OLS(), not {type(model).__name__}")
