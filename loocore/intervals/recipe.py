"""The error bar of one cross-validated risk, or of the difference of two."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.intervals.doubts import LeverageWarning, SkewWarning
from loocore.intervals.estimate import ErrorBar, estimate
from loocore.intervals.rare import allow_for_rare_losses
from loocore.intervals.terms import Effect, Scored, dependence
from loocore.intervals.units import estimate_by_units, share_between_units
from loocore.losses import PLAIN, SQUARE, FunctionLoss, HeldOut, Loss
from loocore.native.common.scores import mean_score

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
        runs = [Run(_take(held, kept), risk) for held, risk in self.runs]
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


@quietly
def find_error_bar(sides: list[Side], units: Folds | None, loo_leaks: bool, threads: int) -> ErrorBar:
    """For the first side's risk, less the second's if there is one.

    Rows are independent between `units`. With `loo_leaks`, the leave-one-out run estimates another risk than
    the one that is wanted, and serves only for the deletion effects.
    """
    labels = None if units is None else units.labels
    if labels is not None and sides[0].data.weights is not None:
        labels = labels[sides[0].data.weights > 0]
    sides = [side.weighty() for side in sides]
    if len(sides[0].data.X) < 2:
        raise ValueError("an interval needs at least two tested rows")
    weights, signs = sides[0].data.weights, (1, -1)[: len(sides)]
    mean_weight = 1.0 if weights is None else mean_score(weights, None, PLAIN, threads)
    unit = _unit(sides, mean_weight)
    effects, shared, inflation = _dependence(sides, unit * mean_weight, threads)
    estimates, by_units = [], []
    for place, runs in enumerate(zip(*(side.runs for side in sides), strict=True)):
        is_added_loo = place == 0 and len(sides[0].runs) > 1
        if is_added_loo and loo_leaks:
            continue
        mean, centre, losses = 0.0, 0.0, []
        for side, sign, (held, risk) in zip(sides, signs, runs, strict=True):
            mean, centre = mean + sign * risk, centre + sign * (risk - held.offset) / unit
            losses.append(side.scored(held, sign / unit))
        by_rows = estimate(mean, losses, centre, unit, shared, inflation, weights, mean_weight, threads)
        estimates.append(by_rows)
        if labels is not None and not is_added_loo:
            rows = sum(
                sign * side.row_losses(run) for side, sign, run in zip(sides, signs, runs, strict=True)
            )
            deviations = np.subtract(rows, mean) / unit
            shared_part = partial(_shared_part, sides, mean, labels)
            by_units.append(estimate_by_units(by_rows, deviations, unit, shared_part, weights, labels))

    doubts = [doubt for own in effects for effect in own for doubt in effect.smoother.doubts()]
    if max(abs(part.skew) for part in estimates) > _MAX_SKEW:
        advice = '; loss="absolute" is steadier' if sides[0].loss.score == SQUARE else ""
        doubts.append(SkewWarning(f"a few rows hold most of the variance{advice}"))
    if len(sides) > 1 and any(_has_extreme_rows(side.runs[0].held) for side in sides):
        doubts.append(LeverageWarning("some rows have extreme leverage"))
    never_negative = len(sides) == 1 and sides[0].loss.score != PLAIN and sides[0].loss.factor > 0
    bar = ErrorBar(estimates + by_units, 0.0 if never_negative else -math.inf, math.inf, doubts)
    if isinstance(sides[0].loss, FunctionLoss):
        own_losses = [side.loss.argument(side.runs[-1].held) for side in sides]
        return allow_for_rare_losses(bar, estimates[-1], own_losses)
    return bar


def _dependence(sides: list[Side], unit: float, threads: int) -> tuple[list[list[Effect]], float, float]:
    """The deletion effects and the covariance that they give; or else what stands in for that."""
    optimism = [side.runs[0].held.optimism for side in sides]
    effects: list[list[Effect]] = [[]]
    if all(value is None for value in optimism):
        effects = [side.effects(side.data, side.runs[0].held, side.loss, threads) for side in sides]
    if all(effects):
        slopes = [side.sloped(sign / unit) for side, sign in zip(sides, (1, -1), strict=False)]
        return effects, dependence(list(zip(effects, slopes, strict=True))), 0.0
    if len(sides) == 1 and optimism[0] is not None:
        return effects, 0.0, optimism[0]
    return effects, 0.0, 1.0  # between two models that nearly agree, it can be as large as the variance


def _shared_part(sides: list[Side], mean: float, labels: NDArray[np.int32]) -> float:
    """What a risk gains when a row's relatives are held out with it. Without a leave-one-out run, a guess."""
    if len(sides[0].runs) > 1:
        return mean - sum(sign * side.runs[0].risk for side, sign in zip(sides, (1, -1), strict=False))
    residuals = sides[0].runs[0].held.residuals
    return 0.0 if residuals is None else mean * share_between_units(residuals, labels)


def _unit(sides: list[Side], mean_weight: float) -> float:
    """A typical loss to divide by, since cubes of losses overflow and underflow long before losses do."""
    unit = max(abs(side.runs[0].risk - side.runs[0].held.offset) for side in sides) or 1.0
    if unit * min(mean_weight, 1) < 1e-300:
        raise ValueError("the losses, or the losses times their weights, underflow float64: rescale the data")
    return unit


def _has_extreme_rows(held: HeldOut) -> bool:
    return held.leverage is not None and held.leverage.max() > min(0.99, 0.3 + 2 * held.leverage.mean())


def _take(held: HeldOut, rows: Any) -> HeldOut:
    fields: Any = {name: getattr(held, name) for name in held.__slots__}
    return replace(held, **{name: values[rows] for name, values in fields.items() if np.ndim(values)})
