"""What the known-law bounds of the stabilized regressions share. The noise's sd is the unit of response."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from loocore.bounds import quadrature, sharp
from loocore.bounds.quadrature import Rule
from loocore.bounds.result import Bound, stretch
from loocore.core.lazy import scipy
from loocore.core.types import Floats
from loocore.laws import GaussianLinear, Law, NoisySine

REACH = 12.0  # the integrals over X stop here, and leave out a probability of 4e-33
WIDTH = 0.25  # of a panel of X, at most
RADIANS = 4.0  # of the sine in one panel, at most
# For the error of quadrature: factors on the remainder, and on the whole radius.
REMAINDER_MARGIN, MARGIN = 1.02, 1.001
NORMAL_X = ("X is standard normal; Y is a function of X, plus independent Gaussian noise",)
SQUARED = (
    "the squared loss needs laws.NoisySine or laws.GaussianLinear, at settings that the quadrature of "
    "method='known-law' covers: with several covariates, one bandwidth and no truncation. Try loss='absolute'"
)


class Moments(Protocol):
    """Bounds on norms over the training rows, at each test point. T_r is the fit to r rows; p is 2 or 4."""

    def distance(self, r: int, p: int) -> Floats:
        """The L^p norm of T_r - T*, for the limit fit T*."""

    def step(self, r: int, p: int) -> Floats:
        """The L^p norm of T_r - T_(r-1)."""

    def step_by_distance(self, r: int) -> Floats:
        """The L^2 norm of (T_r - T_(r-1)) (T_(r-1) - T*)."""


@dataclass(frozen=True)
class Signal:
    """Y = intercept + slope X + sin(frequency X) + noise e, with X and e standard normal.

    For a linear law, X is the covariates' part along the slope.
    """

    intercept: float
    slope: float
    frequency: float
    noise: float

    @classmethod
    def of(cls, law: Law) -> "Signal | None":
        """None for any other law, and for one that the quadrature cannot resolve."""
        if isinstance(law, NoisySine):
            signal = cls(0.0, 0.0, law.frequency, law.noise)
        elif isinstance(law, GaussianLinear):
            signal = cls(law.intercept, math.hypot(*np.atleast_1d(law.slope)), 0.0, law.noise)
        else:
            return None
        height = max(abs(signal.intercept), signal.slope, min(signal.frequency, 1))
        in_range = 1e-100 < signal.noise < 1e100 and height <= 1e6 * signal.noise
        return signal if in_range and signal.frequency <= 200 else None

    @property
    def is_odd(self) -> bool:
        return self.intercept == 0

    def mean(self, x: Floats, clip: float = math.inf) -> Floats:
        """The mean of the clipped response, given X = x."""
        mean = (self.intercept + self.slope * x + np.sin(self.frequency * x)) / self.noise
        if clip == math.inf:
            return mean
        clip = clip / self.noise
        return np.clip(mean, -clip, clip) + _overshoot(mean + clip) - _overshoot(mean - clip)

    def width(self, widest: float) -> float:
        """That of a panel which resolves the signal."""
        return min(widest, RADIANS / self.frequency) if self.frequency else widest

    def points(self, clip: float, kinks: Sequence[float] = ()) -> Rule:
        """The law of X, or of |X| if the signal is odd: every function averaged over it is then even."""
        bends = [(end - self.intercept) / self.slope for end in (-clip, clip) if self.slope]
        edges = [0, REACH] if self.is_odd else [-REACH, 0, REACH]
        return _normal(*quadrature.panels(edges, self.width(WIDTH), [*kinks, *bends]))


def errors(x: Rule, error: Floats) -> tuple[Rule, Rule]:
    """The law of a function of X, at `points` and on finer ones. Under small noise, its zeros are kinks."""
    points, lengths, fine = quadrature.refine(x.values, error)
    return Rule(error, x.weights), Rule(fine, _normal(points, lengths).weights)


def known_law(n: int, loss: str, noise: float, error: Rule, fine_error: Rule, moments: Moments) -> Bound:
    """Linearisation about the limit fit, which is `error` below the signal at the test points."""
    tau, last, previous = loss_distances(n, loss, error, moments)
    rho, power = sharp.remainder(n, beta=last, beta_deleted=previous, tau=tau), quadrature.POWERS[loss]
    f0 = quadrature.folded_normal(1, power, fine_error)
    return stretch(sharp.known_law(n, REMAINDER_MARGIN * rho, f0, NORMAL_X), MARGIN * noise**power)


def loss_distances(n: int, loss: str, error: Rule, moments: Moments) -> list[float]:
    """tau, beta_n and beta_(n-1)."""
    tau, betas = moments.distance(n - 1, 2), {r: moments.step(r, 2) for r in (n, n - 1)}
    if loss == "squared":
        residual = np.hypot(1, error.values)
        tau = 2 * residual * tau + moments.distance(n - 1, 4) ** 2
        for r, step in betas.items():
            betas[r] = 2 * residual * step + moments.step(r, 4) ** 2 + 2 * moments.step_by_distance(r)
    return [error.norm(values, 2) for values in (tau, *betas.values())]


def _normal(x: Floats, lengths: Floats) -> Rule:
    weights = lengths * quadrature.normal_density(x)
    return Rule(x, weights / weights.sum())


def _overshoot(z: Floats) -> Floats:
    """E max(e - |z|, 0)."""
    z = np.minimum(np.abs(z), 40)
    return quadrature.normal_density(z) - z * scipy.special.ndtr(-z)
