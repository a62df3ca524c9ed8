"""The sample mean, which is least squares on no columns."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from loocore.chunk_protocol import Chunked, ChunkedRows
from loocore.core.arrays import raise_unless_finite
from loocore.core.gathering import is_dask
from loocore.core.inputs import Data, response_names
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.intervals.terms import Effect
from loocore.linear import routes, solving
from loocore.linear.chunked.ridge import ChunkedRidge
from loocore.linear.effects import Hat
from loocore.linear.fits import LinearFit
from loocore.losses import RESPONSE_LOSSES, HeldOut, Loss
from loocore.models import Fitted, Form, Model


class MeanFit(Fitted):
    """Predicts `mean` at every row."""

    def __init__(self, line: LinearFit) -> None:
        self._line, self.mean = line, line.intercept
        self.n_columns = np.size(self.mean)

    def keep_input(self, X: ArrayLike, data: Data, threads: int) -> None:
        super().keep_input(X, data, threads)
        self._line.keep_input(X, Data(data.X[:, :0], data.y, data.weights), threads)

    def predict(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        if not is_dask(X):
            return super().predict(X, n_threads=n_threads)
        light = copy.copy(self)
        light._line = self._line.without_data()  # noqa: SLF001
        return light._predict_lazily(X, n_threads)  # noqa: SLF001

    def standard_error(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """That of `mean`, at every row. See `FittedRegression.standard_error`."""
        return self._at(self.errors_at, X, n_threads)

    def errors_at(self, X: Floats, threads: int) -> Floats:
        raise_unless_finite(X)
        return self._line.errors_at(X[:, :0], threads)

    def values_at(self, X: Floats, threads: int) -> Floats:
        raise_unless_finite(X)
        return np.full((len(X), *np.shape(self.mean)), self.mean)


class _ChunkedMean(ChunkedRidge):
    def __init__(self, rows: ChunkedRows) -> None:
        super().__init__(True, 0.0, rows, uses_X=False)

    def fit(self) -> MeanFit:
        return MeanFit(super().fit())


@dataclass(frozen=True)
class Mean(Model):
    """The sample mean of X, scored against X. Each column is a response, and it takes no y.

    Examples
    --------
    >>> from loocore import Mean, loo
    >>> loo(Mean(), [1, 2, 6]).predictions.round(2)
    array([4. , 3.5, 1.5])
    >>> print(f"{Mean().fit([1, 2, 6]).mean:.1f}")
    3.0
    """

    takes_y: ClassVar[bool] = False
    losses: ClassVar[dict[str, Loss]] = RESPONSE_LOSSES

    def form(self) -> Form:
        return Form("mean")

    def by_chunks(self) -> Callable[[ChunkedRows], Chunked]:
        return _ChunkedMean

    def read(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        data = Model.read(self, X, y, weights, min_rows)
        data.y = data.X[:, 0] if data.X.shape[1] == 1 else data.X
        if type(X) is not np.ndarray:
            data.responses = response_names(X)
        return data

    def fit_data(self, data: Data, threads: int) -> MeanFit:
        return MeanFit(solving.fit(replace(data, X=data.X[:, :0]), True, 0.0, threads))

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        return routes.hold_out(data.X[:, :0], data.y, data.weights, True, 0.0, folds, threads)

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        return [Effect(Hat(replace(data, X=data.X[:, :0]), True, 0.0, threads), held.residuals)]
