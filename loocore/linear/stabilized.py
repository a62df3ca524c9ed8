"""Least squares made stable by clipping and a penalty that grows with the sample."""

from dataclasses import dataclass

import numpy as np

from loocore.core.inputs import Data, check_number
from loocore.core.quiet import quietly
from loocore.core.schemes import Gap, Scheme
from loocore.core.types import Floats
from loocore.intervals.terms import Effect
from loocore.linear import routes
from loocore.linear.design import MAX_SIDE, Design
from loocore.linear.effects import Hat
from loocore.linear.fits import LinearFit
from loocore.linear.mean import Mean
from loocore.losses import HeldOut, Loss
from loocore.models import Form, Model
from loocore.native.linear.stabilized import stabilized_gram_loo


@dataclass(frozen=True)
class StabilizedOLS(Model):
    """Least squares made stable by clipping the response and by a penalty that grows with the sample.

    The slope is that of ridge regression on the clipped responses. The line passes through the mean of X and
    of the raw responses. From "Concentration inequalities for leave-one-out cross-validation", section 4.6.

    Parameters
    ----------
    clip : float
        Positive. The slope sees the responses clipped to [-clip, clip].
    stabilizer : float
        At least 0. The penalty is this times the number of training rows, or the sum of their weights.

    Examples
    --------
    >>> from loocore import StabilizedOLS, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> print(f"{loo(StabilizedOLS(clip=5, stabilizer=0.1), X, y).risk:.3f}")
    1.105
    """

    clip: float
    stabilizer: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "clip", check_number(self.clip, "clip"))
        object.__setattr__(self, "stabilizer", check_number(self.stabilizer, "stabilizer", zero=True))

    def form(self) -> Form:
        return Form("stabilized", clip=self.clip, stabilizer=self.stabilizer)

    def _clipped(self, data: Data) -> Floats:
        assert data.y is not None
        return np.clip(data.y, -self.clip, self.clip)

    @quietly
    def fit_data(self, data: Data, threads: int) -> LinearFit:
        X, weights, clipped = data.X, data.weights, self._clipped(data)
        weight = len(X) if weights is None else float(weights.sum())
        raw_mean, clipped_mean = (
            routes.solve(Design.of(X[:, :0], y, weights, True), 0.0, threads) for y in (data.y, clipped)
        )
        coefficients = routes.solve(Design.of(X, clipped, weights, True), weight * self.stabilizer, threads)
        coefficients[:, :1] += raw_mean - clipped_mean
        return LinearFit(Design.of(X, data.y, weights, True), coefficients)

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        X = data.X
        if folds is None and data.weights is None and X.shape[1] < min(len(X) - 2, MAX_SIDE):
            swept = stabilized_gram_loo(X, data.y, self.clip, self.stabilizer, threads)
            if swept is not None:
                return HeldOut(*swept)
        return self._hold_out_in_parts(data, folds, threads)

    @quietly
    def _hold_out_in_parts(self, data: Data, folds: Scheme, threads: int) -> HeldOut:
        X, weights = data.X, data.weights
        clipped, alpha = self._clipped(data), self.stabilizer * _training_weight(data, folds)
        mean, clipped_mean, ridge = (
            routes.hold_out(columns, y, weights, True, penalty, folds, threads)
            for columns, y, penalty in [
                (X[:, :0], data.y, 0.0),
                (X[:, :0], clipped, 0.0),
                (X, clipped, alpha),
            ]
        )
        # Each from its own kind: a small prediction would be lost in a large residual, and the reverse.
        return HeldOut(
            mean.predictions + np.subtract(ridge.predictions, clipped_mean.predictions),  # type: ignore[arg-type]
            mean.residuals + np.subtract(ridge.residuals, clipped_mean.residuals),  # type: ignore[arg-type]
            used_blas=mean.used_blas or clipped_mean.used_blas or ridge.used_blas,
        )

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        """The fit is ridge regression on the clipped responses, plus the mean of what was clipped off."""
        excess = Data(data.X, np.asarray(data.y) - self._clipped(data), data.weights)
        mean = Mean().hold_out(excess, None, loss, threads)
        ridge = Hat(data, True, self.stabilizer * float(np.mean(_training_weight(data, None))), threads)
        residuals = np.asarray(held.residuals) - np.asarray(mean.residuals)
        return [Effect(ridge, residuals), *Mean().effects(excess, mean, loss, threads)]


def _training_weight(data: Data, folds: Scheme) -> float | Floats:
    """Outside each fold, row or window. Summing from both ends avoids subtracting a dominant weight."""
    if isinstance(folds, Gap):
        weights = np.ones(len(data.X)) if data.weights is None else data.weights
        reach, nothing = folds.width + 1, np.zeros(folds.width + 1)
        before, after = weights[:-reach].cumsum(), weights[reach:][::-1].cumsum()[::-1]
        return np.concatenate([nothing, before]) + np.concatenate([after, nothing])
    own = data.weights if folds is None else np.bincount(folds.labels, data.weights).astype(float)
    if own is None:
        return len(data.X) - 1.0
    return np.r_[0, own[:-1].cumsum()] + np.r_[own[:0:-1].cumsum()[::-1], 0]
