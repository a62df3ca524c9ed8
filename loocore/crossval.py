"""Leave-one-out and K-fold cross-validation."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore import native
from loocore.folds import Folds, as_folds
from loocore.inputs import Data
from loocore.leastsquares.design import norms
from loocore.losses import Loss, LossLike, as_loss
from loocore.models.base import Model, check_model
from loocore.results import Result
from loocore.types import Floats, Seed


def loo(
    model: Model,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    loss: LossLike = None,
    weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Result:
    """Exact leave-one-out cross-validation: every row as if the model were refitted without it.

    Parameters
    ----------
    model
        Such as `OLS()` or `KernelDensity(0.3)`.
    X
        One row an observation. A 1-D array is one column.
    y
        The response, for regression. A 2-D array is several responses.
    loss
        For regression and the mean: "squared" (the default), "absolute" or a vectorised
        `f(y, prediction)`. For densities: "ise" (the default), "log" or "density".
    weights
        Each multiplies its row's term in the fit and in the risk. Zero is allowed.
    n_threads
        By default, the CPUs that the process may use. It never changes the result.
    """
    check_model(model)
    data = model._data(X, y, weights)
    return cross_validate(model, data, None, as_loss(loss, model._losses), native.thread_count(n_threads))


def kfold(
    model: Model,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    folds: Any = 10,
    rng: Seed = None,
    loss: LossLike = None,
    weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Result:
    """Exact K-fold cross-validation, without K refits. Other arguments are as for `loo`.

    Parameters
    ----------
    folds
        A count, for a random split; one label a row, such as a group or a time block; or a
        scikit-learn splitter whose test sets partition the rows.
    rng
        A seed or generator for the random split.
    """
    check_model(model)
    data = model._data(X, y, weights)
    scoring = as_loss(loss, model._losses)
    return cross_validate(model, data, as_folds(folds, data, rng), scoring, native.thread_count(n_threads))


def cross_validate(model: Model, data: Data, folds: Folds | None, loss: Loss, threads: int) -> Result:
    try:
        held = model._hold_out(data, folds, loss, threads)
    except FloatingPointError:
        raise data.diagnosis() from None
    risk = loss.risk(held, data, threads)
    if not math.isfinite(risk):
        raise data.diagnosis()
    return Result(model, data, folds, loss, held, risk, threads)


def standard_error(losses: Floats, weights: Floats | None) -> Floats:
    """sd / sqrt(n) for each column of losses, or its analogue for a weighted mean."""
    if weights is None:
        shares = np.full(len(losses), 1 / len(losses))
    else:
        losses, shares = losses[weights > 0], weights[weights > 0] / weights.sum()
    terms = shares * (losses - np.average(losses, axis=0, weights=shares)).T
    return norms(terms, axis=-1) * math.sqrt(len(losses) / (len(losses) - 1))
