"""The search for a span."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from loocore.core.curve import COSTLY_ROWS, STEP, Curve, require_variation
from loocore.core.splitters import Splits
from loocore.loess.holding import Holding
from loocore.loess.sample import Local
from loocore.models import Model, Search
from loocore.smoothing.choice import without_strays

_ROWS_PER_TERM = 4  # at the least span, for each neighbour that the degree needs
_ROWS_THAT_HIDE_A_COPY = 200  # in a window; copies of rows cannot have decided a wider one
_COSTLY_STEP = 4.0
_ZOOMS = 3  # each halves the step around the best span


def tune_span(model: Model, degree: int, search: Search) -> Curve:
    require_variation(search.data.X, "X", search.data.weights)
    if search.grid is None:
        choose = partial(_scan, model, degree)
        plain = choose(search)
        is_narrow = plain.best * len(search.data.X) < _ROWS_THAT_HIDE_A_COPY
        return without_strays(plain, choose, model.risk_at, search, bool(is_narrow))
    risk_at, _ = _criterion(model, degree, search)
    if search.grid.ndim != 1:
        raise ValueError(f"grid must list one span a point; its shape is {search.grid.shape}")
    spans = search.grid.astype(float)
    for span in spans:
        model.with_value(span)  # for its checks
    return Curve.through(spans, np.array([risk_at(span) for span in spans.tolist()]))


def _criterion(model: Model, degree: int, search: Search) -> tuple[Callable[[float], float], int]:
    """The risk at a span, and the fewest rows that any fit has."""
    data = search.data
    if isinstance(search.folds, Splits):
        counted = np.ones(len(data.X), bool) if data.weights is None else data.weights > 0
        rows = min(int(counted[train].sum()) for train, _ in search.folds.pairs)
        return lambda span: model.risk_at(span, search), rows
    holding = Holding(data, search.folds, search.threads)

    def risk_at(span: float) -> float:
        return search.loss.risk(holding.hold_out(Local(span, degree)), data, search.threads)

    return risk_at, holding.fewest_training_rows


def _scan(model: Model, degree: int, search: Search) -> Curve:
    """The risk is a step function of the span, so the search is over counts of neighbours."""
    risk_at, rows = _criterion(model, degree, search)
    least = min(_ROWS_PER_TERM * Local(1, degree).least_neighbours, rows)
    step = STEP if rows <= COSTLY_ROWS else _COSTLY_STEP
    known: dict[int, float] = {}

    def span_of(count: int) -> float:
        return min((count + 0.5) / rows, 1.0)

    def look_at(counts: np.ndarray) -> None:
        for count in np.clip(counts.round(), least, rows).astype(int).tolist():
            if count not in known:
                known[count] = risk_at(span_of(count))

    look_at(np.geomspace(least, rows, math.ceil(math.log(rows / least, step)) + 1))
    for count, larger in pairwise(sorted(known)):  # with ties, the least spans all give one fit
        if not math.isclose(known[count], known[larger], rel_tol=1e-12):
            break
        least = larger
        del known[count]
    for zoom in range(1, _ZOOMS + 1):
        best = min(known, key=known.__getitem__)
        for count in best * step ** (np.array([-1, 1]) / 2**zoom):
            if rows <= COSTLY_ROWS or known[best] == min(known.values()):
                look_at(np.array([count]))
    counts = sorted(known)
    return Curve.through(
        np.array([span_of(count) for count in counts]), np.array([known[count] for count in counts])
    )
