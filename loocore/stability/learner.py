"""A loocore model as the learner of each round."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import Data
from loocore.core.quiet import quiet_methods
from loocore.core.schemes import as_folds
from loocore.core.threads import thread_count
from loocore.core.types import Floats
from loocore.crossval import cross_validate
from loocore.losses import LossLike, as_loss
from loocore.models import Fitted, Model, check_model
from loocore.results import Result
from loocore.stability.sources import Rows, Source, training_rows


@quiet_methods
class Learner(Source):
    """A model with its data, for `rounds` and the measures of stability. Each round costs a fit.

    Parameters
    ----------
    model : Model
        The model, such as `Ridge(1.0)`.
    X : array_like of shape (n, p) or (n,)
        The rows.
    y : array_like of shape (n,) or (n, responses), optional
        The responses, for a regression model.
    loss : str or callable, optional
        As for `loo`. By default, the model's own.
    n_threads : int, optional
        As for `loo`.

    Examples
    --------
    >>> from loocore import Ridge, laws, stability
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> stability.rounds(stability.Learner(Ridge(1.0), X, y), folds=3, rng=0).test.round(2).tolist()
    [0.7, 1.05, 1.01]
    """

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
        self._data = model.read(X, y, None)
        self._data.require_finite()  # here, while the rows have the caller's numbers
        self._loss = as_loss(loss, model.losses)
        self._threads = thread_count(n_threads)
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
        fitted = result.model.refit(rows, result.threads)
        scored = replace(fitted.test_on(rows, result.threads), offset=result.held.offset)
        yield fitted, result.scoring.risk(scored, rows, result.threads)


def row_losses(result: Result) -> Floats:
    """One held-out loss a row: the mean over its responses."""
    return result.losses if result.losses.ndim == 1 else result.losses.mean(axis=1)
