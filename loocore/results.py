"""The outcome of cross-validation."""

from functools import cached_property

import numpy as np

from loocore.folds import Folds
from loocore.inputs import Data
from loocore.losses import HeldOut, Loss
from loocore.models.base import Model
from loocore.types import Floats


class Result:
    """A cross-validated risk, with the held-out values behind it.

    Attributes
    ----------
    risk
        The weighted mean of `losses`, over rows and responses.
    """

    def __init__(
        self,
        model: Model,
        data: Data,
        folds: Folds | None,
        loss: Loss,
        held: HeldOut,
        risk: float,
        threads: int,
    ) -> None:
        self.model = model
        self.risk = risk
        self._data = data
        self._folds = folds
        self._loss = loss
        self._held = held
        self._threads = threads

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self._data.X)

    @property
    def loss(self) -> str:
        """The name of the loss."""
        return self._loss.name

    @property
    def folds(self) -> "np.typing.NDArray[np.int32]":
        """The fold of each row, numbered from 0."""
        return np.arange(self.n, dtype=np.int32) if self._folds is None else self._folds.labels.copy()

    @cached_property
    def losses(self) -> Floats:
        """Each row's held-out loss, never scaled by its weight."""
        return self._loss.pointwise(self._held)

    @cached_property
    def predictions(self) -> Floats:
        """Each row's held-out prediction or density."""
        return np.exp(self.log_density) if self._held.predictions is None else self._held.predictions

    @property
    def residuals(self) -> Floats:
        """y minus `predictions`, for regression and the mean."""
        return self._field("residuals")

    @property
    def log_density(self) -> Floats:
        """The log of each held-out density, right even where the density underflows."""
        return self._field("log_density")

    @property
    def leverage(self) -> Floats:
        """The diagonal of the full fit's hat matrix, for linear models."""
        return self._field("leverage")

    def _field(self, name: str) -> Floats:
        if (values := getattr(self._held, name)) is None:
            raise AttributeError(f"a result of {type(self.model).__name__} has no {name}")
        return values

    def __repr__(self) -> str:
        method = "Leave-one-out" if self._folds is None else f"{self._folds.count}-fold"
        title = f"{method} cross-validation of {self.model!r} on {self.n:,} rows"
        return f"{title}\n  {self.loss} risk  {self.risk:.6g}"
