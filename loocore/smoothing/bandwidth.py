"""The search for a bandwidth, or one for each column."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from loocore.core.curve import COSTLY_ROWS, RIPPLE, STEP, Curve, column_names, dips, refine, require_variation
from loocore.core.lazy import scipy
from loocore.core.progress import Progress
from loocore.core.types import Floats
from loocore.models import Search
from loocore.smoothing.autocorrelation import PairTotals
from loocore.smoothing.domain import Domain
from loocore.smoothing.scales import Scales

_FEW_ROWS = 500  # up to this, single rows make ridges in a regression's criterion
_MANY_ROWS = 2000  # beyond this the criterion is smooth, and each value costly: scan it more thinly
_IRRELEVANT = 1e4  # times its range, a bandwidth leaves a column out of the fit
_NUDGE = 1e-6  # the step of a finite difference

Criterion = Callable[[float | tuple[float, ...]], float]


def search_bandwidth(
    criterion: Callable[[float | tuple[float, ...], Search], float],
    search: Search,
    floors: Floats | None = None,
    domain: Domain | None = None,
) -> Curve:
    """The least cross-validated risk. With `floors`, the least at or above those, which is then no edge."""

    def risk_at(bandwidth: float | tuple[float, ...]) -> float:
        return criterion(bandwidth, search)

    data, density = search.data, search.data.y is None
    if data.y is not None:
        require_variation(data.y, "y", data.weights)
    X = data.X if data.weights is None or data.weights.all() else data.X[data.weights > 0]
    with np.errstate(over="raise", invalid="raise"):
        columns = [Scales(column) for column in X.T]
    if not all(math.isfinite(column.range) for column in columns):
        raise FloatingPointError
    for name, column in zip(column_names(data), columns, strict=True):
        if density and column.range == 0:
            raise ValueError(f"X is constant in column {name!r}, so its density has no best bandwidth")
    if len(columns) > 1:
        return _tune_columns(
            risk_at, columns, density, len(X), np.zeros(len(columns)) if floors is None else floors
        )
    if floors is not None:
        return scan_between(risk_at, floors[0], 2 * columns[0].range)
    totals = None
    if search.loss.adds_integral and search.folds is None and domain is None and len(X) > _MANY_ROWS // 8:
        totals = PairTotals.of(data, columns[0].range, search.threads)
    curve = _tune_line(risk_at, columns[0], density, len(X), totals)
    if (
        domain is not None
        and domain[0].cycle < math.inf
        and curve.risks[-1] <= curve.risk + RIPPLE * abs(curve.risk)
    ):
        widest = len(curve.risks) - 1  # the uniform density, which unlike a spike may well be right
        return replace(
            curve, minima=[widest, *(place for place in curve.minima if place != widest)], at_edge=True
        )
    return curve


def scan_between(risk_at: Callable[[float], float], least: float, most: float) -> Curve:
    """The limits stand for what the criterion cannot see, so a choice at either is no edge."""
    most = max(most, STEP * least)
    steps = math.ceil(math.log(most / least, STEP))
    known = {
        bandwidth: risk_at(bandwidth) for bandwidth in np.geomspace(least, most, min(steps, 20) + 2).tolist()
    }
    return replace(Curve.through(*refine(risk_at, known, COSTLY_ROWS + 1)), at_edge=False)


def _tune_line(
    risk_at: Criterion, scales: Scales, density: bool, rows: int, totals: PairTotals | None
) -> Curve:
    """Scan down from the data's range to their spacing, then sharpen each minimum."""
    cheap = math.inf if totals is None else totals.least_bandwidth

    def evaluate(bandwidth: float) -> float:
        return totals.risk(bandwidth) if totals and bandwidth >= cheap else risk_at(bandwidth)

    known: dict[float, float] = {}
    bandwidth = scales.range * (2 if density else 10)
    previous, turn = math.inf, bandwidth  # the criterion has been rising since `turn`
    while True:
        least = scales.least_bandwidth(density) if scales.is_fine(bandwidth) else 0
        bandwidth = max(bandwidth, least)
        risk = known[bandwidth] = evaluate(bandwidth)
        turn, previous = bandwidth if risk < previous else turn, risk
        risen = math.log(turn / bandwidth, STEP)
        if bandwidth == least:
            break
        promising = rows <= COSTLY_ROWS and risen < 5 and bandwidth < scales.range / 10
        if rows <= _MANY_ROWS or promising or bandwidth / STEP >= cheap:
            bandwidth /= STEP
        elif risen < 5 or bandwidth > scales.range / 10:
            bandwidth /= STEP ** (6 if bandwidth > scales.range else 3)
        else:  # the variance term has taken over: only look for finer structure, down to a few rows
            bandwidth /= STEP ** (5 if rows <= 50 * _MANY_ROWS else 10)
            last = 3 * scales.usual_gap if scales.is_fine(bandwidth) else 0
            if min(known) >= cheap or min(known) <= last:
                break
            bandwidth = last if bandwidth < 4 * last else bandwidth
    if density and not dips(np.array([known[value] for value in sorted(known)])):
        # On rounded data a shallow minimum can lie between two steps, just above the narrowest bandwidth.
        known |= {value: evaluate(value) for value in (min(known) * STEP ** (np.arange(1, 24) / 4)).tolist()}
    return Curve.through(*refine(evaluate, known, 0 if turn > cheap else rows), interior=density)


def _tune_columns(
    risk_at: Criterion, columns: list[Scales], density: bool, rows: int, floors: Floats
) -> Curve:
    """Scan all bandwidths together, free them from the best point, and scan again through the result."""
    spreads, ranges, least = np.array(
        [(c.spread, c.range, c.least_bandwidth(density)) if c.range else (1, 1, 1) for c in columns]
    ).T
    is_floored, least = floors > least, np.maximum(least, floors)
    most = ranges * (2 if density else _IRRELEVANT)
    known: dict[tuple[float, ...], float] = {}

    with Progress("bandwidths") as progress:

        def evaluate(bandwidths: Floats) -> float:
            point = tuple(np.clip(bandwidths, least, most).tolist())
            if point not in known:
                known[point] = risk_at(point)
                progress(len(known) / (len(known) + 20 * len(columns)))
            return known[point]

        def scan(direction: Floats, top: float, reach: float) -> Curve:
            points, risks = [], []
            for steps in range(-2 * math.ceil(math.log(top, STEP) / 2), 6000, 2):
                points.append(np.clip(direction / STEP**steps, least, most))
                risks.append(evaluate(points[-1]))
                past_best = len(risks) - 1 - np.argmin(risks)
                if (points[-1] == least).all() or (STEP**-steps < reach and past_best >= 3):
                    break
            return Curve.through(
                np.array(points[::-1]), np.array(risks[::-1]), interior=density and not floors.any()
            )

        def improve(best: Floats) -> Floats:
            for _ in range(4):
                best = _descend(evaluate, best, np.minimum(best, ranges), least, most)
                # For densities a narrower column is left to descent, as ties make any narrow enough one win.
                trial = best if density else min(_jumps(best, spreads, most, rows), key=evaluate)
                if evaluate(trial) >= evaluate(best) - 1e-7 * abs(evaluate(best)):
                    break
                best = np.clip(trial, least, most)
            return best

        starts = [scan(spreads, (ranges / spreads).max(), 0.3 * rows ** (-1 / len(columns))).best]
        if not density and rows <= COSTLY_ROWS and (starts[0] > spreads).any():
            # The scan saw little structure, which irrelevant columns or a few wild fits can hide.
            starts.append(np.clip(spreads / 4, least, most))
        if not density and rows <= _FEW_ROWS:
            usual = 1.06 * rows ** (-1 / (4 + len(columns))) * np.array([c.sd or 1 for c in columns])
            starts.append(np.clip(_crawl(evaluate, usual), least, most))
        best = min(map(improve, starts), key=evaluate)
        curve = scan(best, 4, 1)
    at_limit = (curve.best <= least * 1.001) & ~is_floored
    at_limit |= curve.best >= 0.999 * np.minimum(most, 100 * ranges)
    return replace(curve, at_edge=bool(at_limit.any()) or (curve.at_edge and not is_floored.any()))


def _jumps(best: Floats, spreads: Floats, most: Floats, rows: int) -> Iterator[Floats]:
    """Descent cannot see past a ridge, so try each column left out, narrower, and on its own."""
    narrow = np.minimum(best, spreads) / 4
    for column in np.eye(len(best), dtype=bool):
        for option in (most, narrow, spreads, np.minimum(best, 5 * spreads)):
            yield np.where(column, option, best)
        if rows <= COSTLY_ROWS:
            yield np.where(column, spreads / 20, most)


def _crawl(evaluate: Callable[[Floats], float], start: Floats) -> Floats:
    """Nelder and Mead's small steps, which find narrow valleys that quasi-Newton steps leap over."""

    def objective(u: Floats) -> float:
        return min(evaluate(start * np.abs(u)), 1e300)

    options: Any = {"xatol": 1e-3, "fatol": math.inf, "maxfev": 1000}
    found = scipy.optimize.minimize(objective, np.ones(len(start)), method="Nelder-Mead", options=options)
    return start * np.abs(found.x)


def _descend(
    evaluate: Callable[[Floats], float], start: Floats, unit: Floats, least: Floats, most: Floats
) -> Floats:
    """Quasi-Newton steps in 1 / bandwidth, in which leaving a column out is a near point, not a far one."""
    low, high, level = unit / most, unit / least, evaluate(start)
    swing = abs(evaluate(start * 1.5) + evaluate(start / 1.5) - 2 * level) or 1.0

    def objective(u: Floats) -> float:
        return min((evaluate(unit / np.maximum(u, low)) - level) / swing, 1e100)

    def gradient(u: Floats) -> Floats:
        return scipy.optimize.approx_fprime(u, objective, np.where(u + _NUDGE > high, -_NUDGE, _NUDGE))

    # L-BFGS-B would wake BLAS's threads, which then spin against ours. The limits are constraints, because
    # SLSQP warns when it rounds past a bound.
    signs = np.vstack([np.eye(len(unit)), -np.eye(len(unit))])
    limits: Any = {"type": "ineq", "fun": lambda u: np.r_[u - low, high - u], "jac": lambda u: signs}
    options: Any = {"ftol": 1e-7, "maxiter": 200}
    found = scipy.optimize.minimize(
        objective, unit / start, method="SLSQP", jac=gradient, constraints=limits, options=options
    )
    return np.clip(unit / np.maximum(found.x, low), least, most) if found.fun < 0 else start
