"""The search for a ridge penalty, in a fixed number of passes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from loocore.chunk_protocol import Tally
from loocore.core.chunks import Chunk, numbered_as
from loocore.core.curve import STEP, Curve, dips, interpolated_minima, require_variation
from loocore.core.types import Floats
from loocore.linear.chunked.problem import Problem, Repair, Suspects
from loocore.linear.chunked.scoring import tally_without
from loocore.linear.chunked.values import FoldValues, LooValues, Setting, fold_designs
from loocore.linear.path import BATCH, Sweep, span_of
from loocore.linear.penalty import as_penalties, scan_of
from loocore.losses import FunctionLoss, Loss
from loocore.native.linear.path import path_losses

_ZOOM = np.linspace(-1, 1, 25)  # the points that a pass tries about a dip, in steps of the pass before
_FEW_DIPS = 16  # so few get such points in the last pass too


class _Totals(NamedTuple):
    losses: Floats  # weighted and summed, for each penalty and response
    suspects: list[Suspects]  # that are left out of those


def _added(parts: list[_Totals]) -> _Totals:
    return _Totals(np.sum([part.losses for part in parts], axis=0), [s for p in parts for s in p.suspects])


def _batches(alphas: Floats) -> list[Floats]:
    return np.split(alphas, range(BATCH, len(alphas), BATCH))


def _summed(tallies: list[Tally | None], responses: int) -> Floats:
    return np.array([np.zeros(responses) + (0 if one is None else one.weight * one.risks) for one in tallies])


def _sweep_of(values: LooValues, score: int, chunk: Chunk) -> Sweep:
    return Sweep(values.setting.design(chunk.data, values.shift), values.axes, score, values.setting.threads)


def _loo_totals(values: LooValues, alphas: Floats, score: int, chunk: Chunk) -> _Totals:
    totals, suspects = zip(*map(_sweep_of(values, score, chunk).totals, _batches(alphas)), strict=True)
    return _Totals(np.vstack(totals), Suspects.of(chunk, suspects[0]))


def _loo_totals_of_function(path: list[LooValues], loss: Loss, chunk: Chunk) -> _Totals:
    data, first = chunk.data, path[0]
    suspects = _sweep_of(first, loss.score, chunk).totals(np.zeros(1))[1]
    tallies = [tally_without(suspects, data, one.swept(data)[0], loss, first.setting.threads) for one in path]
    return _Totals(_summed(tallies, len(first.coefficients)), Suspects.of(chunk, suspects))


def _fold_totals(setting: Setting, shifts: Floats, paths: list[Any], score: int, chunk: Chunk) -> _Totals:
    """`paths` has for each fold the coefficients of each batch of penalties."""
    totals = [
        np.vstack([path_losses(design, batch, score, setting.threads)[0] for batch in paths[fold]])
        for fold, design in fold_designs(setting, shifts, chunk)
    ]
    return _Totals(np.sum(totals, axis=0), [])


def _fold_totals_of_function(path: list[FoldValues], loss: Loss, chunk: Chunk) -> _Totals:
    tallies = [Tally.of(chunk.data, one.held_out(chunk), loss, one.setting.threads) for one in path]
    return _Totals(_summed(tallies, len(path[0].coefficients[0])), [])


class _Path:
    """The risk at any number of penalties in one pass. The first takes another if it finds suspects."""

    def __init__(self, problem: Problem, loss: Loss) -> None:
        self._problem, self._loss = problem, loss
        self._repair: Repair | None = None

    def risks(self, alphas: Floats) -> Floats:
        """With a column for each response."""
        problem = self._problem
        losses, suspects = problem.rows.chunks.reduce(self._work(alphas), _added)
        if suspects:
            self._repair = self._repair or problem.repair(suspects)
            losses = losses + self._losses_of_suspects(self._repair, alphas)
        return losses / problem.census.weight

    def _work(self, alphas: Floats) -> Callable[[Chunk], _Totals]:
        problem, loss = self._problem, self._loss
        is_function = isinstance(loss, FunctionLoss)
        if problem.rows.folds is None and is_function:
            return partial(_loo_totals_of_function, list(map(problem.loo_values, alphas.tolist())), loss)
        if problem.rows.folds is None:
            return partial(_loo_totals, problem.loo_values(float(alphas.min())), alphas, loss.score)
        if is_function:
            return partial(_fold_totals_of_function, list(map(problem.fold_values, alphas.tolist())), loss)
        paths = [list(map(fit.path, _batches(alphas))) for fit in problem.without_folds]
        return partial(_fold_totals, problem.setting, problem.fold_shifts, paths, loss.score)

    def _losses_of_suspects(self, repair: Repair, alphas: Floats) -> Floats:
        if not isinstance(self._loss, FunctionLoss):
            return np.vstack([repair.losses(batch, self._loss.score) for batch in _batches(alphas)])
        data, threads = repair.suspects.data, self._problem.setting.threads
        with numbered_as(repair.suspects.places):
            tallies = [Tally.of(data, repair.held_out(one), self._loss, threads) for one in alphas.tolist()]
        return _summed(tallies, len(self._problem.census.deviations))

    def span(self) -> tuple[float, float]:
        """Rows that dominate a column hide the scale that it has without them, until a pass finds them."""
        problem, deleted = self._problem, []
        if problem.rows.folds is not None:
            deleted = [fit.spectrum for fit in problem.without_folds]
        elif self._repair is not None:
            deleted = self._repair.spectra_of_others()
        return span_of(problem.rows.chunks.n, False, problem.whole.spectrum, deleted)


def tune_penalty(problem: Problem, loss: Loss, grid: Floats | None, per_response: bool) -> list[Curve]:
    """One curve, or one for each response."""
    path = _Path(problem, loss)

    def risks_at(alphas: Floats) -> Floats:
        risks = path.risks(alphas)
        return risks if per_response else risks.mean(axis=1, keepdims=True)

    if grid is not None:
        penalties = as_penalties(grid)
        return [Curve.through(penalties, risks) for risks in risks_at(penalties).T]
    if problem.setting.intercept:
        require_variation(problem.centred.X, "X", None)
        require_variation(problem.centred.responses, "y", None)
    risks = risks_at(grid := scan_of(*(span := path.span()), STEP))
    if path.span() != span:
        risks = risks_at(grid := scan_of(*path.span(), STEP))
    return _refined(risks_at, grid, risks)


def _refined(risks_at: Callable[[Floats], Floats], grid: Floats, risks: Floats) -> list[Curve]:
    """Each curve with the bottom of each of its dips. Two passes serve them all, where Brent's takes dozens.

    The first looks between each dip's neighbours. The second tries the bottom that interpolation suggests,
    and points about it in case the curve has corners.
    """
    known = [dict(zip(grid.tolist(), own.tolist(), strict=True)) for own in risks.T]
    if found := [(curve, place) for curve, own in enumerate(risks.T) for place in dips(own)]:
        curves, places = np.array(found).T
        step = grid[1] / grid[0]
        near = grid[places, None] * step**_ZOOM
        near_risks = _own_risks(risks_at, near, curves)
        best, fine_step = near_risks.argmin(axis=1), step ** (_ZOOM[1] - _ZOOM[0])
        guesses = grid[places] * interpolated_minima(step**_ZOOM, near_risks.T, best)
        last = guesses[:, None] * fine_step ** (_ZOOM if len(found) <= _FEW_DIPS else np.zeros(1))
        tried, tried_risks = (
            np.hstack([near, last]),
            np.hstack([near_risks, _own_risks(risks_at, last, curves)]),
        )
        for curve, alphas, own in zip(curves, tried, tried_risks, strict=True):
            known[curve][float(alphas[own.argmin()])] = float(own.min())
    return [Curve.through(*np.array(sorted(points.items())).T.copy()) for points in known]


def _own_risks(risks_at: Callable[[Floats], Floats], alphas: Floats, curves: Any) -> Floats:
    """At each row of penalties, the risks of that row's curve."""
    distinct, places = np.unique(alphas.ravel(), return_inverse=True)
    return np.nan_to_num(risks_at(distinct)[places.reshape(alphas.shape), curves[:, None]], nan=np.inf)
