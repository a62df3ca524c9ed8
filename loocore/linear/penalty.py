"""The search for a ridge penalty."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from loocore.core.curve import Curve, as_magnitudes, dips, interpolated_minima, refine, require_variation
from loocore.core.schemes import Gap
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.linear import large
from loocore.linear.design import Design
from loocore.linear.fast_paths import DualPath, EigenPath
from loocore.linear.other_paths import SplitsPath, gap_path
from loocore.linear.path import Path, RidgePath
from loocore.linear.sparse import routes as sparse
from loocore.linear.sparse.path import table_path
from loocore.linear.sparse.table import Table
from loocore.linear.trust import Untrusted
from loocore.losses import FunctionLoss
from loocore.models import Search

if TYPE_CHECKING:
    from loocore.linear.ridge import Ridge

_FEW_RESPONSES = 16  # each of so few gets a search of its own, although every step scores them all
_MANY_COEFFICIENTS = 200  # from here on, BLAS beats the fused kernels


def tune_penalty(search: Search, model: "Ridge") -> list[Curve]:
    """One curve, or one for each response."""
    data, folds, loss, threads = search.data, search.folds, search.loss, search.threads
    intercept = model.intercept
    if search.grid is not None:
        search = replace(search, grid=as_penalties(search.grid))
    if data.sparse is not None:
        table = Table.of(data, intercept)
        return sparse.run(
            data,
            table,
            threads,
            lambda solver: _curves(table_path(solver, search, not sparse.can_be_dense(table)), search, model),
            lambda dense: tune_penalty(replace(search, data=dense), model),
        )
    if isinstance(folds, Splits):
        return _curves(SplitsPath(data, search.scored, folds, intercept, loss, threads), search, model)
    design = Design.of(data.X, data.y, data.weights, intercept)
    if design.terms * design.responses.shape[1] >= _MANY_COEFFICIENTS:
        with suppress(Untrusted):
            if design.is_wide:
                return _curves(DualPath(large.dual_of(design, threads), folds, search), search, model)
            if not isinstance(folds, Gap):
                return _curves(EigenPath(design, folds, search), search, model)
    path = (
        gap_path(design, folds, loss, threads)
        if isinstance(folds, Gap)
        else RidgePath(design, folds, loss, threads)
    )
    return _curves(path, search, model)


def as_penalties(grid: Floats) -> Floats:
    if grid.ndim != 1:
        raise ValueError(f"grid must list one penalty a point; its shape is {grid.shape}")
    return as_magnitudes(grid)


def scan_of(low: float, high: float, step: float) -> Floats:
    return np.geomspace(low, high, math.ceil((math.log(high) - math.log(low)) / math.log(step)) + 1)


def _curves(path: Path, search: Search, model: "Ridge") -> list[Curve]:
    data = search.data
    grid = _scan(path, search, model) if search.grid is None else search.grid
    risks = path.risks(grid)

    def curve(pick: Callable[[Floats], Floats]) -> Curve:
        if search.grid is not None:
            return Curve.through(grid, pick(risks))
        known = dict(zip(grid.tolist(), pick(risks).tolist(), strict=True))
        return Curve.through(*refine(lambda alpha: float(pick(path.risks([alpha]))[0]), known, len(data.X)))

    if not search.per_response:
        return [curve(lambda table: table.mean(axis=1))]
    if search.grid is None and risks.shape[1] > _FEW_RESPONSES and not isinstance(search.loss, FunctionLoss):
        return _refined_together(path, search, model, grid, risks)
    return [curve(lambda table, k=k: table[:, k]) for k in range(risks.shape[1])]  # type: ignore[misc]


def _scan(path: Path, search: Search, model: "Ridge") -> Floats:
    data = search.data
    assert data.y is not None
    if model.intercept:
        if data.sparse is None:
            require_variation(data.X, "X", data.weights)
        require_variation(data.y, "y", data.weights)
    return scan_of(*path.span(), path.step)


def _refined_together(path: Path, search: Search, model: "Ridge", grid: Floats, risks: Floats) -> list[Curve]:
    """Each response's scan, with the exact risk where interpolating it puts the bottom of its deepest dip."""
    places = np.array([min(dips(own), key=own.__getitem__, default=-1) for own in risks.T])
    alphas = interpolated_minima(grid, risks, np.maximum(places, 0))
    alphas[places < 0] = grid[len(grid) // 2]
    exact = path.mean_losses(search.hold_out(model.with_value(alphas.tolist())))
    curves = []
    for own, alpha, risk, place in zip(risks.T, alphas, exact, places, strict=True):
        if place < 0 or not risk < own[place]:
            curves.append(Curve.through(grid, own))
        else:
            at = np.searchsorted(grid, alpha)
            curves.append(Curve.through(np.r_[grid[:at], alpha, grid[at:]], np.r_[own[:at], risk, own[at:]]))
    return curves
