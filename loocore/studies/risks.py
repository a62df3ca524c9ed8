"""The exact conditional risk of a built-in form of fit under a built-in law, by closed form or quadrature.

For "ise" these give only the cross term: the integral of the squared density is the estimate's own.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from loocore.core.types import Floats
from loocore.laws import GaussianLinear, NoisySine, Normal
from loocore.losses import FunctionLoss, HeldOut, Loss
from loocore.models import Fitted, Form
from loocore.native.studies.replicate import RiskKind
from loocore.smoothing.models import KernelDensity
from loocore.studies import expected, integrals
from loocore.studies.expected import REACH
from loocore.studies.integrals import Nodes, RegressionLaw, ScalarLaw, Table

_BOUNDED_REACH = 6.0  # leaves out a probability of 2e-9
_SPARE_NODES = 1 << 16  # what may be spent on near-kinks, which matter little in any one place


class Scoring(NamedTuple):
    """How the compiled loop takes a risk; pyx/studies/replicate.pyx describes each kind."""

    kind: RiskKind
    points: Floats | None = None
    weights: Floats | None = None
    truth: Floats | None = None
    table: Table | None = None


class Rule(ABC):
    nodes = Nodes(np.empty(0), np.empty(0))

    @abstractmethod
    def risk(self, fitted: Fitted, X: Floats, threads: int) -> float:
        """Of a fit to the sample whose covariates, or values, are X."""

    def scoring(self) -> Scoring:
        return Scoring(RiskKind.COEFFICIENTS)


def exact_rule(form: Form, law: ScalarLaw | RegressionLaw, loss: Loss) -> Rule:
    if isinstance(law, ScalarLaw):
        return ConstantRule(law, loss) if form.name == "mean" else DensityRule(form, law, loss)
    if form.name in ("mean", "density"):
        raise ValueError(f"{law!r} has a response, which this model does not take")
    if isinstance(law, GaussianLinear) and form.name != "regression" and form.level == math.inf:
        return LineRule(law, loss)
    return CurveRule(form, law, loss)


class ClosedForm(Rule):
    """The risk of an affine fit depends on its coefficients alone."""

    @abstractmethod
    def of_coefficients(self, coefficients: Floats) -> Floats:
        """For a built-in loss. Each row is a fit: its intercept, then its slopes."""


@dataclass
class ConstantRule(ClosedForm):
    law: ScalarLaw
    loss: Loss

    def risk(self, fitted: Fitted, X: Floats, threads: int) -> float:
        centre = fitted.predict(np.zeros(1), n_threads=threads)
        if not isinstance(self.loss, FunctionLoss):
            return float(self.of_coefficients(centre[:, None])[0])
        return expected.of_constant(self.loss, self.law, float(centre[0]))

    def of_coefficients(self, coefficients: Floats) -> Floats:
        if self.loss.name == "absolute":
            return integrals.mean_distance(self.law, coefficients[:, 0])
        return (coefficients[:, 0] - self.law.mean) ** 2 + self.law.variance


@dataclass
class LineRule(ClosedForm):
    law: GaussianLinear
    loss: Loss

    def risk(self, fitted: Fitted, X: Floats, threads: int) -> float:
        slope = np.atleast_1d(self.law.slope)
        coefficients = fitted.predict(np.eye(len(slope) + 1, len(slope), -1), n_threads=threads).ravel()
        coefficients[1:] -= coefficients[0]
        if not isinstance(self.loss, FunctionLoss):
            return float(self.of_coefficients(coefficients[None])[0])
        # The prediction is a line in one standard normal z, and given z the response is normal.
        length = math.hypot(*coefficients[1:])
        direction = coefficients[1:] / (length or 1.0)
        along = _dot(slope, direction)
        noise = math.hypot(self.law.noise, *(slope - along * direction))
        steepness = min(max(abs(length - along) / noise, 16), _SPARE_NODES / 64)
        z, weights = integrals.normal_nodes(1 / steepness, REACH)

        def lines(z: Floats) -> tuple[Floats, Floats]:
            return self.law.intercept + along * z, coefficients[0] + length * z

        truth, predictions = lines(z)
        if not expected.is_smoothed_by_noise(self.loss, truth, noise, predictions):
            return expected.over_covariate(self.loss, lines, noise, max(steepness, abs(along) / noise))
        return _dot(weights, expected.over_noise(self.loss, truth, noise, predictions))

    def of_coefficients(self, coefficients: Floats) -> Floats:
        variance = self.law.noise**2 + ((coefficients[:, 1:] - self.law.slope) ** 2).sum(axis=1)
        return expected.over_noise(self.loss, self.law.intercept, np.sqrt(variance), coefficients[:, 0])


class CurveRule(Rule):
    """Quadrature over the covariates, of the mean loss given them."""

    def __init__(self, form: Form, law: RegressionLaw, loss: Loss) -> None:
        self.law, self.loss, self.level = law, loss, form.level
        if isinstance(law, NoisySine):
            frequency, slopes, height = law.frequency, np.array([law.frequency]), 1.0
        else:
            frequency, slopes = 0.0, np.abs(np.atleast_1d(law.slope))
            height = abs(law.intercept) + 2 * math.hypot(*slopes)
        kinks = (-form.level, form.level)
        is_bounded = isinstance(law, NoisySine) and form.name == "regression" and form.degree == 0
        reach = _BOUNDED_REACH if is_bounded else REACH
        spare = _SPARE_NODES ** (1 / len(slopes)) / (2 * reach)
        axes = []
        for slope, bandwidth in zip(slopes, np.broadcast_to(form.bandwidth, slopes.shape), strict=True):
            # Nodes per unit length. A loss is nearly kinked where the fit crosses the truth steeply.
            needed = max(2 / bandwidth, 2 * frequency)
            steepness = math.hypot(slope + frequency * law.noise, 1.5 * height / bandwidth, 3 * law.noise)
            wanted = _sharpness(form, 1.0) / bandwidth if form.name == "regression" else 0.0
            wanted = max(wanted, 0.0 if loss.name == "squared" else steepness / law.noise, 2.5)
            axes.append(integrals.normal_nodes(1 / max(needed, min(wanted, spare)), reach, kinks))
        self.nodes = integrals.product(axes, reach)
        self.truth = integrals.truth_at(law, self.nodes.points)
        self.steepness = max(len(self.nodes.weights) / (2 * reach), slopes[0] / law.noise)  # for one column

    def risk(self, fitted: Fitted, X: Floats, threads: int) -> float:
        loss, noise = self.loss, self.law.noise
        predictions = fitted.predict(self.nodes.points, n_threads=threads)
        if expected.is_smoothed_by_noise(loss, self.truth, noise, predictions):
            return _dot(self.nodes.weights, expected.over_noise(loss, self.truth, noise, predictions))
        if self.nodes.points.shape[1] > 1:
            raise ValueError(
                "this loss jumps or bends with the prediction itself, so this model has an exact risk "
                'only in one column; use risk="monte-carlo"'
            )

        def curves(x: Floats) -> tuple[Floats, Floats]:
            return integrals.truth_at(self.law, x[:, None]), fitted.predict(x, n_threads=threads)

        return expected.over_covariate(loss, curves, noise, self.steepness)

    def scoring(self) -> Scoring:
        noise, power = self.law.noise, 2 if self.loss.name == "squared" else 1

        def added_by_noise(distance: Floats) -> Floats:
            return expected.over_noise(self.loss, 0.0, noise, distance) - distance**power

        table = integrals.tabulate(added_by_noise, 0.0, REACH * noise, noise)
        points = self.nodes.points.clip(-self.level, self.level)
        return Scoring(RiskKind.AT_NODES, points, self.nodes.weights, self.truth, table)


class DensityRule(Rule):
    def __init__(self, form: Form, law: ScalarLaw, loss: Loss) -> None:
        self.law, self.loss, self.level = law, loss, form.level
        self.bandwidth = float(np.min(form.bandwidth))
        sharpness = _sharpness(form, math.sqrt(law.variance)) if loss.name == "log" else 2
        self.nodes = integrals.scalar_nodes(law, self.bandwidth / sharpness, (-form.level, form.level))

    def risk(self, fitted: Any, X: Floats, threads: int) -> float:
        held = HeldOut(log_density=fitted.log_density(self.nodes.points, n_threads=threads))
        return _dot(self.nodes.weights, self.loss.pointwise(held))

    def scoring(self) -> Scoring:
        points, weights = self.nodes.points.clip(-self.level, self.level), self.nodes.weights
        if self.loss.name == "log":
            return Scoring(RiskKind.AT_NODES, points, weights, np.zeros_like(weights))
        # By symmetry, the fit's mean under the law is the sample mean of the smoothed law.
        smoothed = KernelDensity(self.bandwidth).fit(points, weights=weights, n_threads=1)
        low, high = np.clip(integrals.support(self.law), -self.level, self.level)
        has_edges = not isinstance(self.law, Normal) or self.level < math.inf
        scale = self.bandwidth if has_edges else math.hypot(self.bandwidth, math.sqrt(self.law.variance))
        table = integrals.tabulate(partial(smoothed.predict, n_threads=1), low, high, scale)
        return Scoring(RiskKind.OVER_SAMPLE, table=table)


def _sharpness(form: Form, gap: float) -> float:
    """Nodes per bandwidth. Unless stabilized, a fit turns within h^2 / gap between points that far apart."""
    sharpness = min(2 * gap / float(np.min(form.bandwidth)), 32)
    if form.stabilizer > 0:
        sharpness = min(sharpness, 0.52 * math.log1p(1 / form.stabilizer))
    return max(sharpness, 2)


def _dot(a: Floats, b: Floats) -> float:
    """Not BLAS, whose rounding depends on its threads."""
    return float((a * b).sum())
