"""The default bandwidth: the plain search, unless ties, copies or far rows would decide it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from loocore.core.curve import Curve, column_names
from loocore.core.inputs import Data
from loocore.core.schemes import Gap
from loocore.core.types import Floats
from loocore.models import Search
from loocore.smoothing.bandwidth import scan_between, search_bandwidth
from loocore.smoothing.domain import Axis, Domain, flattened
from loocore.smoothing.strays import duplicated_rows, far_rows, first_copies
from loocore.smoothing.ties import ExcessTies

RiskAt = Callable[[float | tuple[float, ...], Search], float]

_SOUND = 1.5  # a plain minimum stands if it is narrower than the one that allows for ties by less than this
_DECISIVE = 1.02  # stray rows stay in unless they cost the other rows this factor of their risk


def choose_density_bandwidth(
    risk_at: RiskAt, search: Search, domain: Domain | None, in_column: Callable[[int], RiskAt]
) -> Curve:
    """`in_column` gives the criterion of the same model for one of the columns alone."""
    plain = search_bandwidth(risk_at, search, domain=domain)
    axes = domain or (Axis(),) * search.data.X.shape[1]
    X, weights, _ = _counted(search)
    ties = [ExcessTies.find(column, weights) for column in X.T]
    # In several columns, plain rounding can draw stripes: one column's gain hides another's minimum.
    may_be_striped = len(ties) > 1 and plain.at_edge
    if not (any(ties) or may_be_striped):
        return plain
    if len(ties) == 1:
        assert ties[0] is not None
        allowing = _allow_for(ties[0], axes[0], search.threads)
        floors = np.array([allowing.best])
    else:
        floors = _floors(risk_at, search, ties, axes, in_column)
    is_spike = plain.at_edge and not (domain and plain.grid.ndim == 1 and plain.best == plain.grid[-1])
    if not floors.any() or (not is_spike and (plain.best * _SOUND >= floors).all()):
        return plain
    if len(ties) == 1 and search.loss.adds_integral and search.folds is None:
        return replace(
            allowing, note=f"{_describe(search, ties, axes)}, so a row's extra copies were held out with it"
        )
    curve = search_bandwidth(risk_at, search, floors)
    return replace(
        curve, note=f"{_describe(search, ties, axes)}, so no bandwidth was tried that would draw spikes"
    )


def choose_regression_bandwidth(risk_at: RiskAt, search: Search, domain: Domain | None) -> Curve:
    choose = partial(search_bandwidth, risk_at)
    if domain is not None and len(domain) > 1:
        choose = partial(_search_with_few_images, risk_at, domain)
    curve = without_strays(choose(search), choose, risk_at, search)
    if search.folds is None and not curve.note and _follows_neighbours(search.data.X, curve.best):
        return replace(curve, note="the fit follows each row's neighbours: if X is time, pass gap=")
    return curve


def _search_with_few_images(risk_at: RiskAt, domain: Domain, search: Search) -> Curve:
    """A kernel that is nearly flat around a circle needs dozens of images, and a flat one needs none."""
    curve = search_bandwidth(lambda widths, own: risk_at(_as_value(flattened(domain, widths)), own), search)
    return replace(curve, grid=flattened(domain, curve.grid))


def _follows_neighbours(X: Floats, bandwidth: Floats) -> bool:
    """Serially correlated noise is then fitted as signal, and leaves no trace in the residuals."""
    if X.shape[1] > 1 or not 0 < bandwidth < 3 * (X[-1, 0] - X[0, 0]) / len(X):
        return False
    return bool((np.diff(X[:, 0]) > 0).all())


def without_strays(
    plain: Curve,
    choose: Callable[[Search], Curve],
    risk_at: RiskAt,
    search: Search,
    minds_copies: bool = True,
) -> Curve:
    """A regression's `plain` choice, unless copied or far rows decided it."""
    X, _, rows = _counted(search)
    assert search.data.y is not None
    y = search.data.y[rows]
    is_declared = search.data.groups is not None or isinstance(search.folds, Gap)
    copies = duplicated_rows(X, y) if minds_copies and not is_declared else np.zeros(len(X), bool)
    far = np.zeros(len(X), bool)
    far[~copies] = far_rows(X[~copies] if copies.any() else X)
    kept = ~(copies | far)
    if kept.all() or not (np.ptp(X[kept], axis=0).any() and np.ptp(y[kept], axis=0).any()):
        return plain
    others = _without(search, ~kept)
    curve = choose(others)
    if risk_at(_as_value(plain.best), others) <= _DECISIVE * curve.risk:
        return plain
    reasons = []
    if copies.any():
        reasons.append(f"{copies.sum():,} that repeat another")
    if far.any():
        reasons.append(f"{far.sum()} far from the rest")
    return replace(
        curve, note=f"the search left out rows that would have decided it: {' and '.join(reasons)}"
    )


def _allow_for(ties: ExcessTies, axis: Axis, threads: int) -> Curve:
    return scan_between(
        lambda width: ties.risk(width, axis, threads), ties.least_bandwidth, ties.most_bandwidth
    )


def _floors(
    risk_at: RiskAt,
    search: Search,
    ties: list[ExcessTies | None],
    axes: Domain,
    in_column: Callable[[int], RiskAt],
) -> Floats:
    """The least bandwidth for each of several columns, or 0."""
    X, weights, _ = _counted(search)
    first = first_copies(X)
    remaining = [
        ExcessTies.find(column[first], None if weights is None else weights[first]) for column in X.T
    ]
    has_copies = any(before and not after for before, after in zip(ties, remaining, strict=True))
    # A best bandwidth shrinks more slowly with n in more columns.
    widening = first.sum() ** (1 / 5 - 1 / (4 + X.shape[1]))
    own = remaining if has_copies else ties
    floors = np.zeros(len(own))
    for place, (column, one) in enumerate(zip(X.T, own, strict=True)):
        if one:
            floors[place] = widening * _allow_for(one, axes[place], search.threads).best
        elif 2 * len(np.unique(column[first])) < first.sum():  # plainly rounded
            alone = replace(search, data=Data(column[first, None]), folds=None)
            own_domain = None if axes[place].is_free else (axes[place],)
            floors[place] = widening * search_bandwidth(in_column(place), alone, domain=own_domain).best
    return search_bandwidth(risk_at, _without(search, ~first), floors).best if has_copies else floors


def _counted(search: Search) -> tuple[Floats, Floats | None, NDArray[np.bool_] | slice]:
    """X and the weights at the rows that have weight, and those rows."""
    X, weights = search.data.X, search.data.weights
    rows = slice(None) if weights is None or weights.all() else weights > 0
    return X[rows], None if weights is None else weights[rows], rows


def _without(search: Search, dropped: NDArray[np.bool_]) -> Search:
    """With no weight on some of the rows that had it."""
    data = search.data
    weights = np.ones(len(data.X)) if data.weights is None else data.weights.copy()
    weights[np.flatnonzero(weights)[dropped]] = 0
    return replace(search, data=replace(data, weights=weights))


def _as_value(bandwidths: Floats) -> float | tuple[float, ...]:
    return tuple(bandwidths.tolist()) if np.ndim(bandwidths) else float(bandwidths)


def _describe(search: Search, ties: list[ExcessTies | None], axes: Domain) -> str:
    tied = {name: one for name, one in zip(column_names(search.data), ties, strict=True) if one}
    if not tied:
        return "X is rounded"
    if len(ties) > 1:
        columns = f"column{'s' if len(tied) > 1 else ''} {', '.join(map(repr, tied))}"
        return f"{columns} had more ties than rounding explains"
    (one,) = tied.values()
    most = one.counts.argmax()
    value = one.values[most] % axes[0].period if axes[0].wraps else one.values[most]
    return f"X had more ties than rounding explains ({one.counts[most]:,.0f} rows at {value:g})"
