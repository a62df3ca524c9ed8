"""A loocore model as the learner of each round."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from loocore import native
from loocore.crossval import cross_validate
from loocore.folds import as_folds
from loocore.inputs import Data
from loocore.losses import HeldOut, LossLike, as_loss
from loocore.models.base import Fitted, Model, check_model
from loocore.quiet import quiet_methods
from loocore.results import Result
from loocore.stability.sources import Rows, Source, training_rows
from loocore.types import Floats


@quiet_methods
class Learner(Source):
    """A model with its data. Arguments are as for `loo`. Training errors cost one fit a round."""

    def __init__(
        self,
        model: Model,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        loss: LossLike = None,
        n_threads: int | None = None,
    ) -> None:
        check_model(model)
        self.model = model
        self._data = model._data(X, y, None)
        self._data.require_finite()  # here, while the rows have the caller's numbers
        self._loss = as_loss(loss, model._losses)
        self._threads = native.thread_count(n_threads)
        self.n = len(self._data.X)

    def __repr__(self) -> str:
        return repr(self.model)

    def _rounds(self, split: Rows) -> tuple[Floats, Floats, Floats]:
        data = self._data.take(split.ravel())
        folds = as_folds(np.repeat(np.arange(len(split)), split.shape[1]), data, None)
        result = cross_validate(self.model, data, folds, self._loss, self._threads)
        test = result.losses.reshape(len(split), -1).mean(axis=1)
        training = np.array([error for _, error in training_fits(result, self._data, split)])
        return training, test, np.abs(test - training)


def training_fits(result: Result, data: Data, split: Rows) -> Iterator[tuple[Fitted, float]]:
    """Each round's fit and training error, under the model and loss of `result`."""
    for fold in range(len(split)):
        rows = data.take(training_rows(split, fold))
        fitted = result.model._fit(rows, result._threads)
        values = fitted._predict(rows.X, result._threads)
        if rows.y is None:  # a density, which cannot underflow at its own rows
            scored = HeldOut(log_density=np.log(values), offset=result._held.offset)
        else:
            values = values.reshape(rows.y.shape)
            scored = HeldOut(values, rows.y - values)
        yield fitted, result._loss.risk(scored, rows, result._threads)


def row_losses(result: Result) -> Floats:
    """One held-out loss a row: the mean over its responses."""
    return result.losses if result.losses.ndim == 1 else result.losses.mean(axis=1)
