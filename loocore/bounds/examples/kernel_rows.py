"""The law of a training row as each test point sees it: points that each have one kernel weight."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loocore.bounds import quadrature
from loocore.bounds.examples import regression
from loocore.bounds.examples.regression import REACH, Signal
from loocore.bounds.quadrature import Rule
from loocore.core.lazy import cached_property
from loocore.core.types import Floats

MOST_WORK = 6e7  # about half a second
MOST_COLUMNS = 20  # the rules over angles resolve this many
BLOCK = 10_000  # pairs at a time, to bound the memory


class Rows(NamedTuple):
    """Arrays that broadcast to (test points, training points). The probability left over has weight 0."""

    gap: Floats  # from the test point
    mass: Floats
    mean: Floats  # of the signal, whose central moments follow
    second: Floats
    third: Floats
    fourth: Floats


@dataclass(frozen=True)
class OnLine:
    """One covariate. X and Y are clipped at `level`. Rows over `span` bandwidths away are left out."""

    signal: Signal
    h: float
    span: float
    level: float

    @property
    def is_feasible(self) -> bool:
        """Each pair of a test point and a training point needs a number of t that grows as span^2."""
        return self._x.values.size * self._window[0].size * self.span**2 <= MOST_WORK

    def errors(self, fit: Floats) -> tuple[Rule, Rule]:
        """The law of the signal less a fit: at the test points, and on finer ones."""
        return regression.errors(self._x, self.signal.mean(self._x.values) - fit)

    def blocks(self) -> Iterator[Rows]:
        """In the order of the test points."""
        (points, lengths), piles = self._window, self._piles()
        end, near, step = min(self.level, REACH), self.span * self.h, BLOCK // points.size + 1
        for start in range(0, self._x.values.size, step):
            x = np.clip(self._x.values[start : start + step, None], -end, end)
            low, high = np.maximum(-end - x, -near), np.minimum(end - x, near)
            gaps = low + (high - low) * points
            columns = np.zeros((5, len(x), points.size + 2))
            columns[0, :, 2:] = (high - low) * lengths * quadrature.normal_density(x + gaps)
            columns[1, :, 2:] = self.signal.mean(x + gaps, self.level)
            columns[..., :2] = piles[:, None]
            yield Rows(np.hstack([-end - x, end - x, gaps]), *columns)

    @cached_property
    def _x(self) -> Rule:
        """The rows piled up at the level move the fit within a few bandwidths of it."""
        near = [self.level - k * self.h for k in range(math.ceil(self.span)) if k * self.h < self.level]
        return self.signal.points(self.level, [*near, *(-x for x in near)])

    @cached_property
    def _window(self) -> tuple[Floats, Floats]:
        """A rule on [0, 1], to be stretched over the training points near any one test point."""
        length = 2 * min(self.span * self.h, self.level, REACH)
        of_signal = self.signal.width(1) if self.level == math.inf else self.signal.width(0.5) / 2
        return quadrature.panels([0, 1], min(_width(self.h, self.span), of_signal) / length)

    def _piles(self) -> Floats:
        """The mass, mean and central moments of the rows clipped to each end."""
        if self.level >= REACH:
            return np.zeros((5, 2))
        x, lengths = quadrature.panels([self.level, REACH], self.signal.width(regression.WIDTH) / 2)
        masses = lengths * quadrature.normal_density(x)
        y, shares = self.signal.mean(np.array([-x, x]), self.level), masses / masses.sum()
        central = [(y - (y @ shares)[:, None]) ** k @ shares for k in (2, 3, 4)]
        return np.array([[masses.sum()] * 2, y @ shares, *central])


@dataclass(frozen=True)
class InSpace:
    """Several covariates with one bandwidth, and a linear signal.

    A test point is its distance from 0 and its angle to the slope. A training point is a sphere around it.
    """

    signal: Signal
    h: float
    span: float
    columns: int

    @property
    def is_feasible(self) -> bool:
        return self.columns <= MOST_COLUMNS

    def errors(self, fit: Floats) -> tuple[Rule, Rule]:
        """As on a line, but the test points are fine enough."""
        radii, angles = self._radii, self._to_slope
        signal = self.signal.mean(np.outer(radii.values, np.cos(angles.values)).ravel())
        error = Rule(signal - fit, np.outer(radii.weights, angles.weights).ravel())
        return error, error

    def blocks(self) -> Iterator[Rows]:
        """One for each distance from 0."""
        farthest = min(self.span * self.h, 2 * self._radii.values[-1])
        gaps, lengths = quadrature.panels([0, farthest], min(_width(self.h, self.span), 2))
        to_slope, from_inward = self._to_slope.values[:, None], self._angles(8)
        along, across = (self.signal.slope / self.signal.noise * gaps * f(to_slope) for f in (np.cos, np.sin))
        cosines, rest = np.cos(from_inward.values), self.columns - 1
        sideways = (1 - cosines**2) / rest  # the mean square of a direction's part along any other one axis
        for radius in self._radii.values:
            shares = from_inward.weights * np.exp(-radius * gaps[:, None] * (1 - cosines))
            mass = lengths * self._shell(gaps, gaps - radius) * shares.sum(axis=1)
            shares /= shares.sum(axis=1, keepdims=True)
            inward = shares @ cosines
            out = inward[:, None] - cosines
            powers = [shares * out, shares * out * out]
            second = along**2 * powers[1].sum(axis=1) + across**2 * (shares @ sideways)
            third = along**3 * (powers[1] * out).sum(axis=1) + 3 * along * across**2 * (powers[0] @ sideways)
            fourth = along**4 * (powers[1] * out * out).sum(axis=1)
            fourth += 6 * (along * across) ** 2 * (powers[1] @ sideways)
            fourth += 3 * rest / (rest + 2) * across**4 * (shares @ sideways**2)
            mean = self.signal.mean((radius - gaps * inward) * np.cos(to_slope))
            yield Rows(gaps, mass, mean, second, third, fourth)

    @cached_property
    def _radii(self) -> Rule:
        """They leave out a probability below 1e-32, and are closer together where most of it lies."""
        farthest, near = math.sqrt(152 + 3 * self.columns), np.arange(0, math.sqrt(self.columns) + 6, 0.5)
        radii, lengths = quadrature.panels([0, farthest], 1, near.tolist())
        return Rule(radii, lengths * self._shell(radii, radii))

    @cached_property
    def _to_slope(self) -> Rule:
        """Without an intercept, the loss has a near-kink at a right angle."""
        return self._angles(4, [math.pi / 2 - 0.1, math.pi / 2, math.pi / 2 + 0.1])

    def _angles(self, count: int, kinks: Sequence[float] = ()) -> Rule:
        """The law of the angle between a random direction and a fixed one, on `count` panels or more."""
        angles, lengths = quadrature.panels([0, math.pi], math.pi / count, kinks)
        weights = lengths * np.sin(angles) ** (self.columns - 2)
        return Rule(angles, weights / weights.sum())

    def _shell(self, radius: Floats, distance: Floats) -> Floats:
        """The area of a sphere, times the normal density at a distance from 0."""
        half = self.columns / 2
        return (
            radius ** (self.columns - 1) * np.exp(-(distance**2) / 2) / (2 ** (half - 1) * math.gamma(half))
        )


def _width(h: float, span: float) -> float:
    """That of a panel which resolves the weight. Its logarithm is steepest at the span."""
    return 7 * h / span
