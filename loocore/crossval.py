"""Leave-one-out and K-fold cross-validation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.chunk_protocol import read_chunked
from loocore.chunked.result import ChunkedResult
from loocore.core.arrays import norms
from loocore.core.folds import Folds
from loocore.core.gathering import NeedsAllRows, gather, holds_dask
from loocore.core.inputs import Data
from loocore.core.schemes import Scheme, as_folds, leave_out, set_groups
from loocore.core.threads import thread_count
from loocore.core.types import Floats, Seed
from loocore.intervals.units import UnitSums
from loocore.losses import HeldOut, Loss, LossLike, as_loss
from loocore.models import Model, check_model
from loocore.results import Result


def loo(
    model: Model,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    gap: int = 0,
    loss: LossLike = None,
    weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Result:
    """Exact leave-one-out cross-validation: every row as if the model were refitted without it.

    Parameters
    ----------
    model : Model
        Such as `OLS()` or `KernelDensity(0.3)`. Wrap any other estimator in `Refit`.
    X : array_like of shape (n, p) or (n,)
        One row for each observation. A 1-D array is one column. Data frames and Dask data are accepted.
    y : array_like of shape (n,) or (n, m), optional
        The response, or m responses. Leave it out for `Mean` and for densities.
    groups : array_like of shape (n,), optional
        One label a row, such as a firm or a patient. Each group is left out whole, and intervals take
        groups as the independent units.
    gap : int, default 0
        For rows in time order: row i is predicted without the rows i - gap to i + gap, and intervals
        allow for serial dependence.
    loss : str or callable, optional
        For regression and the mean: "squared" (the default), "absolute", or a function
        `f(y, prediction)` that takes whole arrays and returns each row's loss. For densities: "ise"
        (integrated squared error up to a constant; the default), "log" or "density".
    weights : array_like of shape (n,), optional
        Each multiplies its row's term in the fit and in the risk. Zero is allowed.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    Result
        The `risk`, each row's held-out `losses` and `predictions`, and an `interval()`.

    Raises
    ------
    ValueError
        If the data hold NaN or infinity, their lengths disagree, or the risk overflows.
    TypeError
        If `model` is not a loocore model, or `y` is missing or not wanted.

    Notes
    -----
    Linear models cost about one fit, O(n p^2). Kernel models take time linear in n in up to three
    columns, but for cases that docs/kernels.md lists, and up to quadratic in more.
    `Refit` and `Tuned` take n fits.

    Examples
    --------
    >>> from loocore import OLS, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> result = loo(OLS(), X, y)
    >>> print(f"{result.risk:.3f}")
    1.013
    >>> result.residuals[:3].round(2)
    array([-0.34,  0.61, -1.52])
    """
    check_model(model)
    if holds_dask(X, y, weights):
        return _on_dask(loo, model, X, y, weights, loss, n_threads, groups=groups, gap=gap)
    data = model.read(X, y, weights)
    scheme = None
    if groups is not None or type(gap) is not int or gap != 0:
        set_groups(data, groups)
        scheme = leave_out(data, gap)
    return cross_validate(model, data, scheme, as_loss(loss, model.losses), thread_count(n_threads))


def kfold(
    model: Model,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    folds: Any = 10,
    groups: ArrayLike | None = None,
    rng: Seed = None,
    loss: LossLike = None,
    weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Result:
    """Exact K-fold cross-validation: every row as if the model were refitted without its fold.

    Parameters
    ----------
    model : Model
        Such as `OLS()` or `KernelDensity(0.3)`. Wrap any other estimator in `Refit`.
    X : array_like of shape (n, p) or (n,)
        One row for each observation. A 1-D array is one column. Data frames and Dask data are accepted.
    y : array_like of shape (n,) or (n, m), optional
        The response, or m responses. Leave it out for `Mean` and for densities.
    folds : int, array_like of shape (n,) or splitter, default 10
        A count from 2 to n, for a random split; one label a row, such as a time block; or a
        scikit-learn splitter whose test sets partition the rows. Unless the split is random, intervals
        allow for dependence within a fold.
    groups : array_like of shape (n,), optional
        One label a row, such as a firm or a patient. A group is never split, and intervals take
        groups as the independent units.
    rng : int or numpy.random.Generator, optional
        Seeds the random split. By default each call splits differently.
    loss : str or callable, optional
        For regression and the mean: "squared" (the default), "absolute", or a function
        `f(y, prediction)` that takes whole arrays and returns each row's loss. For densities: "ise"
        (integrated squared error up to a constant; the default), "log" or "density".
    weights : array_like of shape (n,), optional
        Each multiplies its row's term in the fit and in the risk. Zero is allowed.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    Result
        The `risk`, each row's held-out `losses`, `predictions` and `folds`, and an `interval()`.

    Raises
    ------
    ValueError
        If the data hold NaN or infinity, or `folds` does not split the rows into two or more sets.
    TypeError
        If `model` is not a loocore model, or `y` is missing or not wanted.

    Notes
    -----
    Linear and kernel models avoid K separate fits. `Refit` and `Tuned` take K fits.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import Ridge, kfold, laws
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> print(f"{kfold(Ridge(1.0), X, y, folds=5, rng=0).risk:.3f}")
    1.065
    >>> blocks = np.arange(200) // 50
    >>> print(f"{kfold(Ridge(1.0), X, y, folds=blocks).risk:.3f}")
    1.034
    """
    check_model(model)
    if holds_dask(X, y, weights):
        if folds is None:
            raise ValueError("folds must be an integer, a splitter or one label for each row; it is None")
        return _on_dask(kfold, model, X, y, weights, loss, n_threads, groups=groups, folds=folds, rng=rng)
    data = model.read(X, y, weights)
    scoring = as_loss(loss, model.losses)
    set_groups(data, groups)
    return cross_validate(model, data, as_folds(folds, data, rng), scoring, thread_count(n_threads))


def _on_dask(
    verb: Callable[..., Result],
    model: Model,
    X: Any,
    y: Any,
    weights: Any,
    loss: LossLike,
    n_threads: int | None,
    **scheme: Any,
) -> Result:
    """Chunk by chunk, or else in memory if the data fit."""
    scoring = as_loss(loss, model.losses)
    try:
        return ChunkedResult(model, read_chunked(model, (X, y, weights), n_threads, **scheme), scoring)
    except NeedsAllRows as cause:
        X, y, weights = gather(cause, X=X, y=y, weights=weights)
    result = verb(model, X, y, weights=weights, loss=loss, n_threads=n_threads, **scheme)
    result.gives_dask = model.by_chunks() is not None
    return result


def cross_validate(model: Model, data: Data, folds: Scheme, loss: Loss, threads: int) -> Result:
    try:
        held = model.hold_out(data, folds, loss, threads)
    except FloatingPointError:
        raise data.diagnosis() from None
    return scored(model, data, folds, loss, held, threads)


def scored(model: Model, data: Data, folds: Scheme, loss: Loss, held: HeldOut, threads: int) -> Result:
    risk = loss.risk(held, data, threads)
    if not math.isfinite(risk):
        if held.optimism is not None and held.log_density is not None and held.log_density.min() == -math.inf:
            row = held.log_density.argmin()
            raise ValueError(f"the held-out density is 0 in row {row}, so its log is infinite")
        raise data.diagnosis()
    return Result(model, data, folds, loss, held, risk, threads)


def standard_error(losses: Floats, weights: Floats | None, units: Folds | None = None) -> Floats:
    """sd / sqrt(n) for each column of losses, or its analogue for a weighted mean of dependent rows."""
    counted = slice(None) if weights is None else weights > 0
    losses = losses[counted]
    shares = np.full(len(losses), 1 / len(losses)) if weights is None else weights[counted] / weights.sum()
    terms = shares * (losses - np.average(losses, axis=0, weights=shares)).T
    error = norms(terms, axis=-1) * math.sqrt(len(losses) / (len(losses) - 1))
    if units is None:
        return error
    labels = units.labels[counted]
    totals = np.array(
        [UnitSums.of(column, shares, labels, units.count).totals for column in np.atleast_2d(terms)]
    )
    return np.maximum(error, norms(totals, axis=-1).reshape(np.shape(error)))
