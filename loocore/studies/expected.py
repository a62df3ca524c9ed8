"""Expected losses by adaptive quadrature, for a loss or a fit that is known only through its values."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loocore.bounds.quadrature import mean_absolute, sine_arcs
from loocore.core.types import Floats
from loocore.laws import Normal, Uniform
from loocore.losses import FunctionLoss, Loss
from loocore.studies import adaptive
from loocore.studies.integrals import NORMAL_REACH, ScalarLaw

REACH = 7.5  # standard deviations, beyond which even a growing loss adds nothing

_SCALAR_PANELS = 128
_NOISE_PANELS = 8  # on each side of a regression's prediction
_PROBE_PANELS = 16
_PROBE_TOLERANCE = 1e-5  # above the rounding of a loss in float32
_CHUNK = 256
_MAX_NODES = 1 << 18  # of the covariate, each of which takes an integral over the noise


class Stretch(NamedTuple):
    """Part of a scalar law, on which Z is an increasing function of a variable t with a smooth density."""

    low: float
    high: float
    z_of: Callable[[Floats], Floats]
    t_of: Callable[[Floats], Floats]
    density: Callable[[Floats], Floats]


def _stretches(law: ScalarLaw) -> list[Stretch]:
    if isinstance(law, Normal):
        mean, sd = law.mean, law.sd
        ends = -NORMAL_REACH, NORMAL_REACH
        return [Stretch(*ends, lambda t: mean + sd * t, lambda z: (z - mean) / sd, _normal_density)]
    if isinstance(law, Uniform):
        low, width = law.low, law.high - law.low
        return [Stretch(0, 1, lambda t: low + width * t, lambda z: (z - low) / width, np.ones_like)]
    return [
        Stretch(
            low, high, np.sin, lambda z: np.arcsin(z.clip(-1, 1)), partial(np.full_like, fill_value=value)
        )
        for low, high, value in sine_arcs(law)
    ]


def over_law(function: Callable[[Floats], Floats], law: ScalarLaw, marks: Floats) -> float:
    """E function(Z). The first panels break at `marks`, where the function may have a kink or a spike."""

    def over(stretch: Stretch) -> float:
        def integrand(_: NDArray[np.intp], t: Floats) -> Floats:
            return function(stretch.z_of(t).ravel()).reshape(t.shape) * stretch.density(t)

        edges = _edges(stretch.low, stretch.high, _SCALAR_PANELS, stretch.t_of(marks))
        return float(adaptive.integrate(integrand, edges, _tolerance(law.mean, math.sqrt(law.variance)))[0])

    return sum(map(over, _stretches(law)))


def of_constant(loss: Loss, law: ScalarLaw, prediction: float) -> float:
    """E loss(Z, prediction)."""
    return over_law(lambda z: _losses(loss, z, prediction), law, np.array([prediction]))


def over_noise(loss: Loss, truth: Any, noise: Any, predictions: Floats) -> Floats:
    """E loss(truth + noise * e, prediction) for a standard normal e, at each of some points."""
    if not isinstance(loss, FunctionLoss):
        errors = predictions - truth
        return errors**2 + noise**2 if loss.name == "squared" else mean_absolute(errors, noise)
    tolerance = _tolerance(truth, noise)

    def chunk(truth: Floats, predictions: Floats) -> Floats:
        def integrand(rows: NDArray[np.intp], e: Floats) -> Floats:
            return _losses(loss, truth[rows] + noise * e, predictions[rows]) * _normal_density(e)

        edges = _either_side(-REACH, (predictions - truth) / noise, REACH, _NOISE_PANELS)
        return adaptive.integrate(integrand, edges, tolerance)

    starts = range(0, len(truth), _CHUNK)
    return np.concatenate([chunk(truth[i : i + _CHUNK], predictions[i : i + _CHUNK]) for i in starts])


def is_smoothed_by_noise(loss: Loss, truth: Floats, noise: float, predictions: Floats) -> bool:
    """Whether the loss changes smoothly as response and prediction move together.

    Noise smooths a jump in their difference, which fixed nodes then resolve. It does nothing for a jump in
    the prediction alone, as in a classification error.
    """
    if not isinstance(loss, FunctionLoss):
        return True
    edges = np.linspace(predictions.min(), predictions.max(), _PROBE_PANELS + 1)
    moving = edges[:-1, None] + np.diff(edges)[:, None] * adaptive.POINTS
    wide = np.ptp(truth) / (2 * REACH) / math.e  # over a gap between points, and not a round number
    differences = np.outer([-1, 1], [noise / math.e, noise * math.e, wide]).ravel()
    losses = _losses(loss, moving + differences[:, None, None], moving)
    tolerance = max(_PROBE_TOLERANCE, 10 * _tolerance(predictions, noise))
    return bool((adaptive.roughness(losses).max(axis=1) <= tolerance * np.abs(losses).max(axis=(1, 2))).all())


def over_covariate(
    loss: Loss,
    curves: Callable[[Floats], tuple[Floats, Floats]],
    noise: float,
    steepness: float,
    marks: ArrayLike = (),
) -> float:
    """The mean of `over_noise` for a standard normal x, where `curves(x)` is the truth and the prediction.

    The first panels have `steepness` points in a unit of x and break at `marks`, to see every feature.
    """
    if (nodes := 2 * REACH * steepness) > _MAX_NODES:
        raise ValueError(
            "this loss jumps or bends with the prediction itself, and the noise or the bandwidth is too "
            'small for an exact risk; use risk="monte-carlo"'
        )

    def integrand(_: NDArray[np.intp], x: Floats) -> Floats:
        truth, predictions = curves(x.ravel())
        return over_noise(loss, truth, noise, predictions).reshape(x.shape) * _normal_density(x)

    edges = _edges(-REACH, REACH, math.ceil(nodes / adaptive.DEGREE), marks)
    return float(adaptive.integrate(integrand, edges, _tolerance(curves(edges[0])[0], noise))[0])


def _edges(low: float, high: float, panels: int, marks: ArrayLike) -> Floats:
    """For one integral."""
    return np.union1d(np.linspace(low, high, panels + 1), np.clip(marks, low, high))[None]


def _either_side(low: float, kinks: Floats, high: float, panels: int) -> Floats:
    """Edges for each kink. A loss is most often kinked where the prediction is right."""
    kinks = kinks.clip(low, high)
    return np.hstack([np.linspace(low, kinks, panels + 1).T, np.linspace(kinks, high, panels + 1).T[:, 1:]])


def _tolerance(centre: Floats | float, spread: float) -> float:
    """No integral is better than the rounding of the responses."""
    return max(adaptive.TOLERANCE, math.ulp(np.abs(centre).max()) / spread)


def _losses(loss: Loss, y: Floats, predictions: Floats | float) -> Floats:
    return loss.evaluate(y.ravel(), np.broadcast_to(predictions, y.shape).ravel()).reshape(y.shape)


def _normal_density(x: Floats) -> Floats:
    return np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)
