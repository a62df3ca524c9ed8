"""What `choose_folds` holds steady, and how far it may move by default."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from loocore.core.arrays import norms
from loocore.core.types import Floats
from loocore.crossval import cross_validate, standard_error
from loocore.results import Result
from loocore.stability.learner import row_losses

_OUTLYING_SHARE = 0.25  # of a variance; a row with less widens the standard error by at most 16%
_MOST_OUTLIERS = 3  # one wild response can give its neighbours losses as large as its own
_FEWEST_ROWS = 10  # among fewer, ordinary rows have such a share
_ROUNDING = 1e-12  # relative to the risks: two ways to compute one model differ by less


def contrasts(values: Sequence[float | Floats]) -> Floats:
    """One model's value itself, or else the difference of each pair. They run along the last axis."""
    if len(values) == 1:
        return np.stack(values, axis=-1)
    return np.stack([np.subtract(a, b) for a, b in combinations(values, 2)], axis=-1)


def default_tolerances(exact: Sequence[Result]) -> Floats:
    """Half the standard error of each contrast, without its outliers.

    An outlier spoils the other rows' fits too, so leave-one-out is run again without it.
    """
    errors = _standard_errors(exact)
    for _ in range(_MOST_OUTLIERS):
        if (outlier := _outlier(exact)) is None:
            break
        kept = np.delete(np.arange(exact[0].n), outlier)
        exact = [cross_validate(r.model, r.data.take(kept), None, r.scoring, r.threads) for r in exact]
        errors = np.minimum(errors, _standard_errors(exact))
    return np.maximum(errors / 2, _ROUNDING * max(abs(result.risk) for result in exact))


def _standard_errors(exact: Sequence[Result]) -> Floats:
    return standard_error(contrasts([row_losses(result) for result in exact]), exact[0].data.weights)


def _outlier(exact: Sequence[Result]) -> int | None:
    """The row with the largest share of the variance of a risk or a difference, if that is too large."""
    weights = exact[0].data.weights
    rows = np.arange(exact[0].n) if weights is None else np.flatnonzero(weights)
    if len(rows) <= _FEWEST_ROWS:
        return None
    shares = np.ones(len(rows)) if weights is None else weights[rows] / weights.max()
    losses = [row_losses(result)[rows] for result in exact]
    columns = np.column_stack([*losses, contrasts(losses)])
    terms = shares * (columns - np.average(columns, axis=0, weights=shares)).T
    sizes = norms(terms, axis=-1)
    influence = np.square(terms[sizes > 0].T / sizes[sizes > 0]).max(axis=1, initial=0)
    return int(rows[influence.argmax()]) if influence.max() > _OUTLYING_SHARE else None
