"""The exact conditional risk of a model that has no built-in form, from its fit's values alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loocore.core.types import Floats
from loocore.laws import GaussianLinear
from loocore.losses import HeldOut, Loss
from loocore.models import Fitted, FittedDensity, Model
from loocore.studies import expected, integrals
from loocore.studies.integrals import RegressionLaw, ScalarLaw
from loocore.studies.risks import LineRule, Rule, exact_rule

_MOST_MARKS = 2048
_STEEPNESS = 32  # points in a unit of x, in the first panels
_PROBES = 64
_AFFINE = 1e-11  # of the largest prediction


@dataclass
class AnyFitRule(Rule):
    law: ScalarLaw | RegressionLaw
    loss: Loss

    def risk(self, fitted: Fitted, X: Floats, threads: int) -> float:
        law, loss, choice = self.law, self.loss, getattr(fitted, "model", None)  # a tuned fit has one
        if isinstance(choice, Model) and (form := choice.form()) is not None:
            return exact_rule(form, law, loss).risk(fitted, X, threads)
        if isinstance(law, ScalarLaw):
            return expected.over_law(lambda z: _density_losses(fitted, z, loss, threads), law, _marks(X))
        if isinstance(law, GaussianLinear) and _is_affine(fitted, X, threads):
            return LineRule(law, loss).risk(fitted, X, threads)
        if X.shape[1] > 1:
            raise ValueError(
                "in several columns, this model has an exact risk only while its fit is linear; "
                'use risk="monte-carlo"'
            )

        def curves(x: Floats) -> tuple[Floats, Floats]:
            return integrals.truth_at(law, x[:, None]), fitted.values_at(x[:, None], threads).ravel()

        return expected.over_covariate(loss, curves, law.noise, _STEEPNESS, _marks(X))


def _marks(X: Floats) -> Floats:
    """A fit's narrow features lie at its rows."""
    ordered = np.sort(X[:, 0])
    return ordered[np.linspace(0, len(X) - 1, min(len(X), _MOST_MARKS)).astype(int)]


def _density_losses(fitted: Any, z: Floats, loss: Loss, threads: int) -> Floats:
    if not isinstance(fitted, FittedDensity):
        raise ValueError('this model has no exact risk; use risk="monte-carlo"')
    losses = loss.pointwise(HeldOut(log_density=fitted.log_values_at(z[:, None], threads)))
    if np.isposinf(losses).any():
        place = z[losses.argmax()]
        raise ValueError(
            f"the true risk is infinite: the fit's density is 0 at {place:.4g}, and the law's is not"
        )
    return losses


def _is_affine(fitted: Fitted, X: Floats, threads: int) -> bool:
    """At its own rows, and at points that reach further out than the law does."""
    columns = X.shape[1]
    far = np.random.default_rng(0).uniform(-expected.REACH, expected.REACH, (_PROBES, columns))
    points = np.vstack([np.eye(columns + 1, columns, -1), far, X])
    values = fitted.values_at(points, threads).ravel()
    plane = values[0] + (points * (values[1 : columns + 1] - values[0])).sum(axis=1)
    return bool(np.abs(values - plane).max() <= _AFFINE * np.abs(values).max())
