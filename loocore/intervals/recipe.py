"""The error bar of one cross-validated risk, or of the difference of two."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.intervals.doubts import IntervalWarning, LeverageWarning, SkewWarning
from loocore.intervals.estimate import ErrorBar, estimate
from loocore.intervals.rare import LossCensus, allow_for_rare_losses
from loocore.intervals.terms import Effect, Scored, dependence
from loocore.intervals.units import UnitSums, estimate_by_units, share_between_units
from loocore.losses import PLAIN, SQUARE, FunctionLoss, HeldOut, Loss
from loocore.native.common.scores import loss_moments, mean_score

_MAX_SKEW = 0.5
_STEP = 1e-5  # of a residual, for the derivative of a user's loss


class Run(NamedTuple):
    held: HeldOut
    risk: float


class Side(NamedTuple):
    """One model on its data."""

    data: Data
    loss: Loss
    runs: list[Run]  # leave-one-out first unless that takes refits, and the result's own last
    effects: Callable[[Data, HeldOut, Loss, int], list[Effect]]

    def weighty(self) -> "Side":
        """Without the rows of zero weight."""
        if self.data.weights is None or self.data.weights.all():
            return self
        kept = self.data.weights > 0
        runs = [Run(held.take(kept), risk) for held, risk in self.runs]
        return self._replace(data=self.data.take(kept), runs=runs)

    def scored(self, held: HeldOut, scale: float) -> Scored:
        values = self.loss.argument(held)
        return Scored(values, self.loss.score, self.loss.factor * scale * len(values) / values.size)

    def row_losses(self, run: Run) -> Floats:
        losses = self.loss.pointwise(run.held)
        return losses if losses.ndim == 1 else losses.mean(axis=1)

    def sloped(self, scale: float) -> Scored:
        """The leave-one-out losses, but for a user's function their derivatives in each residual."""
        held: Any = self.runs[0].held
        scored, y = self.scored(held, scale), self.data.y
        if not isinstance(self.loss, FunctionLoss) or y is None:
            return scored
        slopes = np.empty(y.shape)
        together = scored.values.shape == y.shape
        for part in [...] if together else [np.s_[:, column] for column in range(y.shape[1])]:
            low, high = held.predictions.copy(), held.predictions.copy()
            low[part] -= _STEP * held.residuals[part]
            high[part] += _STEP * held.residuals[part]
            step = high[part] - low[part]
            below, above = (np.asarray(self.loss.function(y.copy(), at), float) for at in (low, high))
            slopes[part] = (below - above) / step
        return scored._replace(values=np.nan_to_num(slopes, copy=False, posinf=0, neginf=0))


class Scales(NamedTuple):
    """What must be known of all rows before any are summed."""

    unit: float  # a typical loss, since cubes of losses overflow and underflow long before losses do
    mean_weight: float  # of the rows that have any
    rows: int  # that have any

    @classmethod
    def of(cls, sides: list[Side], mean_weight: float, rows: int) -> "Scales":
        unit = max(abs(side.runs[0].risk - side.runs[0].held.offset) for side in sides) or 1.0
        if unit * min(mean_weight, 1) < 1e-300:
            raise ValueError(
                "the losses, or the losses times their weights, underflow float64: rescale the data"
            )
        return cls(unit, mean_weight, rows)


class RunSums(NamedTuple):
    """Over some rows, for one run of each side."""

    mean: float  # over all rows
    moments: Floats
    by_units: UnitSums | None

    def plus(self, other: "RunSums") -> "RunSums":
        by_units = self.by_units and other.by_units and self.by_units.plus(other.by_units)
        return RunSums(self.mean, self.moments + other.moments, by_units)


class RowSums(NamedTuple):
    """All that the recipe needs of the rows, but for their dependence. Those of two sets of rows add up."""

    runs: list[RunSums]
    greatest_leverages: Floats  # in a comparison, for each side that has them
    mean_leverages: Floats  # these rows' part of them
    census: LossCensus | None  # of a user's loss

    def plus(self, other: "RowSums") -> "RowSums":
        return RowSums(
            [own.plus(others) for own, others in zip(self.runs, other.runs, strict=True)],
            np.maximum(self.greatest_leverages, other.greatest_leverages),
            self.mean_leverages + other.mean_leverages,
            self.census and other.census and self.census.plus(other.census),
        )


@quietly
def find_error_bar(sides: list[Side], units: Folds | None, loo_leaks: bool, threads: int) -> ErrorBar:
    """For the first side's risk, less the second's if there is one.

    Rows are independent between `units`. With `loo_leaks`, the leave-one-out run estimates another risk than
    the one that is wanted, and serves only for the deletion effects.
    """
    sides, units = weighty_rows(sides, units)
    rows, weights = len(sides[0].data.X), sides[0].data.weights
    if rows < 2:
        raise ValueError("an interval needs at least two tested rows")
    scales = Scales.of(sides, 1.0 if weights is None else mean_score(weights, None, PLAIN, threads), rows)
    effects, shared, inflation = _dependence(sides, scales, threads)
    sums = sum_rows(sides, units, scales, loo_leaks, threads)
    doubts = [doubt for own in effects for effect in own for doubt in effect.smoother.doubts()]
    return error_bar_from(sums, sides, units, scales, shared, inflation, doubts)


def weighty_rows(sides: list[Side], units: Folds | None) -> tuple[list[Side], Folds | None]:
    if units is not None and sides[0].data.weights is not None:
        units = replace(units, labels=units.labels[sides[0].data.weights > 0])
    return [side.weighty() for side in sides], units


def sum_rows(
    sides: list[Side], units: Folds | None, scales: Scales, loo_leaks: bool, threads: int
) -> RowSums:
    """The sides hold some or all of the rows that have weight, and the risks of all."""
    weights, signs, unit = sides[0].data.weights, (1, -1)[: len(sides)], scales.unit
    sums = []
    for place, runs in enumerate(zip(*(side.runs for side in sides), strict=True)):
        is_added_loo = place == 0 and len(sides[0].runs) > 1
        if is_added_loo and loo_leaks:
            continue
        mean, centre, losses = 0.0, 0.0, []
        for side, sign, (held, risk) in zip(sides, signs, runs, strict=True):
            mean, centre = mean + sign * risk, centre + sign * (risk - held.offset) / unit
            losses.append(side.scored(held, sign / unit))
        first, second = [*losses, None][:2]
        moments = loss_moments(first, second, weights, 1 / scales.mean_weight, centre, threads)
        by_units = None
        if units is not None and not is_added_loo:
            rows = sum(
                sign * side.row_losses(run) for side, sign, run in zip(sides, signs, runs, strict=True)
            )
            shares = (
                np.ones(len(units.labels)) if weights is None else weights / scales.mean_weight
            ) / scales.rows
            by_units = UnitSums.of(
                shares * (np.subtract(rows, mean) / unit), shares, units.labels, units.count
            )
        sums.append(RunSums(mean, moments, by_units))
    compared = [side.runs[0].held.leverage for side in sides] if len(sides) > 1 else []
    leverages = [own for own in compared if own is not None]
    census = None
    if isinstance(sides[0].loss, FunctionLoss):
        census = LossCensus.of([side.loss.argument(side.runs[-1].held) for side in sides])
    means = [own.mean() * len(own) / scales.rows for own in leverages]
    return RowSums(sums, np.array([own.max() for own in leverages]), np.array(means), census)


def error_bar_from(
    sums: RowSums,
    sides: list[Side],
    units: Folds | None,
    scales: Scales,
    shared: float,
    inflation: float,
    doubts: list[IntervalWarning],
) -> ErrorBar:
    """From the sums over all rows. Only sides without a leave-one-out run must still hold their rows."""
    loss = sides[0].loss
    estimates = [estimate(run.mean, run.moments, scales.unit, shared, inflation) for run in sums.runs]
    by_units = [
        estimate_by_units(by_rows, run.by_units, scales.unit, partial(_shared_part, sides, run.mean, units))
        for by_rows, run in zip(estimates, sums.runs, strict=True)
        if run.by_units is not None
    ]
    if max(abs(part.skew) for part in estimates) > _MAX_SKEW:
        advice = '; loss="absolute" is steadier' if loss.score == SQUARE else ""
        doubts = [*doubts, SkewWarning(f"a few rows hold most of the variance{advice}")]
    if (sums.greatest_leverages > np.minimum(0.99, 0.3 + 2 * sums.mean_leverages)).any():
        doubts = [*doubts, LeverageWarning("some rows have extreme leverage")]
    never_negative = len(sides) == 1 and loss.score != PLAIN and loss.factor > 0
    bar = ErrorBar(estimates + by_units, 0.0 if never_negative else -math.inf, math.inf, doubts)
    return bar if sums.census is None else allow_for_rare_losses(bar, estimates[-1], sums.census)


def signed_slopes(sides: list[Side], scales: Scales) -> list[Scored]:
    """Of the first side's losses and of minus the second's, in the units of the dependence."""
    unit = scales.unit * scales.mean_weight
    return [side.sloped(sign / unit) for side, sign in zip(sides, (1, -1), strict=False)]


def _dependence(sides: list[Side], scales: Scales, threads: int) -> tuple[list[list[Effect]], float, float]:
    """The deletion effects and the covariance that they give; or else what stands in for that."""
    optimism = [side.runs[0].held.optimism for side in sides]
    effects: list[list[Effect]] = [[]]
    if all(value is None for value in optimism):
        effects = [side.effects(side.data, side.runs[0].held, side.loss, threads) for side in sides]
    if all(effects):
        return effects, dependence(list(zip(effects, signed_slopes(sides, scales), strict=True))), 0.0
    if len(sides) == 1 and optimism[0] is not None:
        return effects, 0.0, optimism[0]
    return effects, 0.0, 1.0  # between two models that nearly agree, it can be as large as the variance


def _shared_part(sides: list[Side], mean: float, units: Folds | None) -> float:
    """What a risk gains when a row's relatives are held out with it. Without a leave-one-out run, a guess."""
    if len(sides[0].runs) > 1:
        return mean - sum(sign * side.runs[0].risk for side, sign in zip(sides, (1, -1), strict=False))
    residuals = sides[0].runs[0].held.residuals
    return 0.0 if residuals is None or units is None else mean * share_between_units(residuals, units.labels)
