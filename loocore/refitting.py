"""Cross-validation by literal refits, for a model with no closed form."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.progress import Progress
from loocore.core.quiet import quietly
from loocore.core.schemes import Scheme
from loocore.core.splitters import Pair, Splits
from loocore.core.types import Floats
from loocore.fitted import Fitted
from loocore.losses import PLAIN, HeldOut, Loss
from loocore.native.common.scores import mean_score


def _pairs(rows: int, scheme: Scheme) -> Iterator[Pair]:
    every = np.arange(rows)
    if isinstance(scheme, Folds):
        order, starts = scheme.groups
        for tested in np.split(order, starts[1:-1]):
            yield np.delete(every, tested), tested
    else:
        width = 0 if scheme is None else scheme.width
        for row in range(rows):
            yield np.r_[every[: max(row - width, 0)], every[row + width + 1 :]], every[row : row + 1]


def refit_each(
    refit: Callable[[Data, int], Fitted],
    name: str,
    data: Data,
    scheme: Scheme | Splits,
    loss: Loss,
    threads: int,
) -> HeldOut:
    """There is a value for each row, but under `Splits` for each entry of their `tested`.

    For "ise", the offset is the mean of the refits' own integrals, as each may have its own bandwidth.
    """
    is_stacked = isinstance(scheme, Splits)
    pairs = scheme.pairs if isinstance(scheme, Splits) else _pairs(len(data.X), scheme)
    scored = data.take(scheme.tested) if isinstance(scheme, Splits) else data
    rows = len(scored.X)
    values, integrals = np.empty(rows if scored.y is None else scored.y.shape), np.zeros(rows)
    trained_errors = None
    done = 0
    with Progress(f"refitting {name}") as progress:
        for trained, tested in pairs:
            training = data.take(trained)
            with _naming("fitting without the rows", tested):
                fitted: Any = refit(training, threads)
            places = slice(done, done + len(tested)) if is_stacked else tested
            with _naming("predicting the held-out rows", tested):
                held = fitted.test_on(data.take(tested), threads)
            values[places] = held.log_density if data.y is None else held.predictions
            if loss.adds_integral:
                integrals[places] = fitted.squared_integral(threads)
            if done == 0 and data.y is not None and not is_stacked:
                trained_errors = trained, _mean_error(fitted, training, threads)
            done += len(tested)
            progress(done / rows)
    held = HeldOut.of(values, scored)
    held.offset, held.optimism = mean_score(integrals, scored.weights, PLAIN, threads), 1.0
    if trained_errors is not None and held.residuals is not None:
        held.optimism = _optimism(trained_errors[1], held.residuals[trained_errors[0]])
    return held


@contextmanager
def _naming(action: str, rows: NDArray[np.intp]) -> Iterator[None]:
    """An error's own rows and counts are those of a subset."""
    try:
        yield
    except ValueError as error:
        listed = np.array2string(rows, threshold=6, separator=", ")
        raise ValueError(f"while {action} {listed}: {error}") from error


@quietly
def _mean_error(fitted: Fitted, training: Data, threads: int) -> float:
    """On its own rows. An interpolator may have no value there, which counts as a perfect fit."""
    try:
        return float(np.abs(np.asarray(fitted.test_on(training, threads).residuals)).mean())
    except (ValueError, ZeroDivisionError):
        return 0.0


@quietly
def _optimism(inside: float, held_out: Floats) -> float:
    """How much larger residuals are when held out, up to 2.

    For least squares with leverage h this is h / (1 - h), as is the losses' covariance over their variance.
    """
    outside = np.abs(held_out).mean()
    return float(outside / max(inside, outside / 3) - 1) if inside < outside else 0.0
