"""The sample mean, which is least squares on no columns."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from loocore import leastsquares
from loocore.folds import Folds
from loocore.inputs import Data
from loocore.intervals.linear import Hat
from loocore.intervals.terms import Effect
from loocore.leastsquares.design import require_finite
from loocore.losses import HeldOut, Loss
from loocore.models.base import Fitted, Model
from loocore.models.linear import fit_ridge
from loocore.types import Floats


class MeanFit(Fitted):
    """Predicts `mean` at every row."""

    def __init__(self, mean: float | Floats) -> None:
        self.mean, self.n_columns = mean, np.size(mean)

    def _predict(self, X: Floats, threads: int) -> Floats:
        require_finite(X)
        return np.full((len(X), *np.shape(self.mean)), self.mean)


@dataclass(frozen=True)
class Mean(Model):
    """The sample mean of X, scored against X. Each column is a response."""

    _takes_y: ClassVar[bool] = False

    def _data(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        data = Model._data(self, X, y, weights, min_rows)
        data.y = data.X[:, 0] if data.X.shape[1] == 1 else data.X
        return data

    def _fit(self, data: Data, threads: int) -> MeanFit:
        return MeanFit(fit_ridge(replace(data, X=data.X[:, :0]), True, 0.0, threads).intercept)

    def _hold_out(self, data: Data, folds: Folds | None, loss: Loss, threads: int) -> HeldOut:
        return leastsquares.hold_out(data.X[:, :0], data.y, data.weights, True, 0.0, folds, threads)

    def _effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        return [Effect(Hat(replace(data, X=data.X[:, :0]), True, 0.0, threads), held.residuals)]
