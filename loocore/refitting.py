"""Cross-validation by literal refits, for a model with no closed form."""

from collections.abc import Callable, Iterator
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
from loocore.losses import HeldOut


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
    refit: Callable[[Data, int], Fitted], name: str, data: Data, scheme: Scheme | Splits, threads: int
) -> tuple[Floats, float]:
    """Held-out predictions or log densities, and the `optimism` of HeldOut.

    There is a value for each row, but under `Splits` for each entry of their `tested`.
    """
    is_stacked = isinstance(scheme, Splits)
    pairs = scheme.pairs if isinstance(scheme, Splits) else _pairs(len(data.X), scheme)
    count = len(scheme.tested if isinstance(scheme, Splits) else data.X)
    values = np.empty(count if data.y is None else (count, *data.y.shape[1:]))
    first: tuple[NDArray[np.intp], HeldOut] | None = None
    done = 0
    with Progress(f"refitting {name}") as progress:
        for trained, tested in pairs:
            training = data.take(trained)
            fitted = refit(training, threads)
            held = fitted.test_on(data.take(tested), threads)
            places = slice(done, done + len(tested)) if is_stacked else tested
            values[places] = held.log_density if data.y is None else held.predictions
            if first is None and data.y is not None and not is_stacked:
                first = trained, fitted.test_on(training, threads)
            done += len(tested)
            progress(done / count)
    if first is None or data.y is None:
        return values, 1.0
    return values, _optimism(first[1].residuals, (data.y - values)[first[0]])


@quietly
def _optimism(trained: Any, held_out: Floats) -> float:
    """How much larger residuals are when held out, up to 2.

    For least squares with leverage h this is h / (1 - h), as is the losses' covariance over their variance.
    """
    inside, outside = np.abs(trained).mean(), np.abs(held_out).mean()
    return float(outside / max(inside, outside / 3) - 1) if inside < outside else 0.0
