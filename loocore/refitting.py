"""Cross-validation by literal refits, for a model with no closed form."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.progress import Progress
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.fitted import Fitted
from loocore.losses import HeldOut


def _test_sets(rows: int, folds: Folds | None) -> Iterator[NDArray[np.intp]]:
    if folds is None:
        return iter(np.arange(rows)[:, None])
    order, starts = folds.groups
    return iter(np.split(order, starts[1:-1]))


def refit_each(
    refit: Callable[[Data, int], Fitted], name: str, data: Data, folds: Folds | None, threads: int
) -> tuple[Floats, float]:
    """Held-out predictions or log densities, and the `optimism` of HeldOut."""
    rows = len(data.X)
    values = np.empty(rows if data.y is None else data.y.shape)
    first: tuple[NDArray[np.bool_], HeldOut] | None = None
    done = 0
    with Progress(f"refitting {name}") as progress:
        for tested in _test_sets(rows, folds):
            trained = np.ones(rows, bool)
            trained[tested] = False
            training = data.take(trained)
            fitted = refit(training, threads)
            held = fitted.test_on(data.take(tested), threads)
            values[tested] = held.log_density if data.y is None else held.predictions
            if first is None and data.y is not None:
                first = trained, fitted.test_on(training, threads)
            done += len(tested)
            progress(done / rows)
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
