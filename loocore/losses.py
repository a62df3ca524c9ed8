"""Losses: how held-out values become a score for each row, and a risk."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import Data, as_floats, require_finite
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.native.common.scores import Score, mean_score

LossLike: TypeAlias = str | Callable[[Floats, Floats], ArrayLike] | None

PLAIN, SQUARE, MAGNITUDE, EXPONENTIAL = Score.PLAIN, Score.SQUARE, Score.MAGNITUDE, Score.EXPONENTIAL
_SCORES: dict[int, np.ufunc] = {PLAIN: np.positive, SQUARE: np.square, MAGNITUDE: np.abs, EXPONENTIAL: np.exp}
_TINY_MEAN = 1e-190  # below it, losses times small weights may have underflowed
_difference: Callable[[Floats, Floats], Floats] = quietly(np.subtract)


@dataclass(slots=True)
class HeldOut:
    """What a model computes for each row while it is held out. Arrays are its own, and shaped like y."""

    predictions: Floats | None = None
    residuals: Floats | None = None
    leverage: Floats | None = None
    log_density: Floats | None = None
    offset: float = 0.0  # added to every loss: for "ise", the integral of the squared density
    losses: Floats | None = None  # a user's function is scored at once, as y may change afterwards
    fingerprint: int | None = None  # of the data as given, if the model got one for nothing
    used_blas: bool = False  # if so, a repeat with another number of BLAS threads may round differently
    # Set if the model has no deletion effects: from 0 to 2, how far a fit follows its own rows.
    optimism: float | None = None

    @classmethod
    def of(cls, values: Floats, data: Data) -> "HeldOut":
        """From predictions of the data's y, or from log densities if they have none."""
        wanted = (len(data.X),) if data.y is None else data.y.shape
        if values.size != math.prod(wanted) or len(values) != wanted[0]:
            raise ValueError(f"the model gave values of shape {values.shape}, where {wanted} is needed")
        values = values.reshape(wanted)
        return cls(log_density=values) if data.y is None else cls(values, _difference(data.y, values))

    def take(self, rows: Any) -> "HeldOut":
        fields: Any = {name: getattr(self, name) for name in self.__slots__}
        return replace(self, **{name: values[rows] for name, values in fields.items() if np.ndim(values)})


@dataclass(frozen=True, slots=True)
class Loss:
    """`offset + factor * score(v)`, where v is the log density or else the residual."""

    name: str
    score: int
    factor: float = 1.0
    adds_integral: bool = False  # whether the offset is the integral of the squared density

    def risk(self, held: HeldOut, data: Data, threads: int) -> float:
        values, weights = self.argument(held), data.weights
        mean = mean_score(values, weights, self.score, threads)
        if weights is not None and abs(mean) < _TINY_MEAN:
            mean = mean_score(values, weights / weights.max(), self.score, threads)
        return held.offset + self.factor * mean

    def apply(self, held: HeldOut, data: Data) -> None:
        """Make `argument` and `pointwise` ready, as `risk` does."""

    @quietly  # only rows of zero weight can overflow, or the risk would have
    def pointwise(self, held: HeldOut) -> Floats:
        losses = _SCORES[self.score](self.argument(held))
        if self.factor != 1:
            losses *= self.factor
            losses += held.offset
        return losses

    def evaluate(self, y: Floats, predictions: Floats) -> Floats:
        with np.errstate(all="ignore", over="raise"):
            return _SCORES[self.score](y - predictions)

    def against(self, y: Floats) -> "FunctionLoss":
        """This loss, but scoring predictions against `y` whatever response the model was fitted on."""
        return FunctionLoss(self.name, PLAIN, function=lambda _, predictions: self.evaluate(y, predictions))

    def argument(self, held: HeldOut) -> Floats:
        values = held.residuals if held.log_density is None else held.log_density
        assert values is not None
        return values


@dataclass(frozen=True, slots=True)
class FunctionLoss(Loss):
    """A user's vectorised `function(y, prediction)`."""

    function: Callable[[Floats, Floats], ArrayLike] = np.subtract

    def risk(self, held: HeldOut, data: Data, threads: int) -> float:
        self.apply(held, data)
        return Loss.risk(self, held, data, threads)

    def apply(self, held: HeldOut, data: Data) -> None:
        assert data.y is not None and held.predictions is not None
        held.losses = self.evaluate(data.y, held.predictions)

    @quietly
    def evaluate(self, y: Floats, predictions: Floats) -> Floats:
        # Copies, since the function may write to its arguments or return one of them.
        result = self.function(y.copy(), predictions.copy())
        if np.isscalar(result):
            raise ValueError("loss must return one value a row, not their mean or any other single number")
        losses = as_floats(result, "the result of loss")
        if losses.shape not in (y.shape, y.shape[:1]):
            raise ValueError(f"loss must return one value a row, shape {y.shape}, not {losses.shape}")
        require_finite(losses, "the result of loss")
        return losses if losses.flags.owndata else losses.copy()

    def argument(self, held: HeldOut) -> Floats:
        assert held.losses is not None
        return held.losses


# The first of each kind is its default.
RESPONSE_LOSSES = {loss.name: loss for loss in (Loss("squared", SQUARE), Loss("absolute", MAGNITUDE))}
DENSITY_LOSSES = {
    loss.name: loss
    for loss in (Loss("ise", EXPONENTIAL, -2.0, True), Loss("log", PLAIN, -1.0), Loss("density", EXPONENTIAL))
}


def as_loss(loss: LossLike, known: dict[str, Loss]) -> Loss:
    if loss is None:
        return next(iter(known.values()))
    if isinstance(loss, str) and loss in known:
        return known[loss]
    takes_function = known is RESPONSE_LOSSES
    if callable(loss) and takes_function:
        return FunctionLoss(getattr(loss, "__name__", "custom"), PLAIN, function=loss)
    choices = ", ".join(map(repr, known)) + (" or a function f(y, prediction)" if takes_function else "")
    raise ValueError(f"loss for this model must be one of {choices}, not {loss!r}")
