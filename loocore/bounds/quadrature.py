"""Laws as weighted points, for the bounds that know the law."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loocore.core.blas import algebra
from loocore.core.lazy import scipy
from loocore.core.types import Floats
from loocore.laws import SineOfUniform, Uniform

POWERS = {"absolute": 1, "squared": 2}  # each loss as a power of the residual's size
NODES = 8  # in a panel
PARTS = 4  # that `refine` cuts the widest panel into


@dataclass(frozen=True)
class Rule:
    """A variable's law. The points reach far enough to give E exp(l V) for l up to `largest_rate`."""

    values: Floats
    weights: Floats
    largest_rate: float = math.inf

    @property
    def centred(self) -> Floats:
        return self.values - self.weights @ self.values

    @property
    def sd(self) -> float:
        return self.norm(self.centred, 2)

    @property
    def third_moment(self) -> float:
        """E|V - EV|^3 / sd^3."""
        return float(self.weights @ np.abs(self.centred / self.sd) ** 3)

    def norm(self, values: Floats, p: float) -> float:
        """The L^p norm of a function that has these values at the points."""
        unit = np.abs(values).max()
        return float(unit * (self.weights @ np.abs(values / unit) ** p) ** (1 / p)) if unit else 0.0

    @algebra
    def log_mgf(self, rates: Floats) -> Floats:
        """log E exp(l (V - EV)), with full precision at small l."""
        return np.fmin(np.log1p(np.expm1(rates[..., None] * self.centred) @ self.weights), np.inf)


def panels(edges: list[float], width: float, kinks: Sequence[float] = ()) -> tuple[Floats, Floats]:
    """Gauss-Legendre points and weights, on panels at most `width` wide that break at the edges and kinks."""
    edges = sorted({*edges, *(kink for kink in kinks if edges[0] < kink < edges[-1])})
    pieces = [np.linspace(a, b, math.ceil((b - a) / width), endpoint=False) for a, b in pairwise(edges)]
    cuts = np.append(np.concatenate(pieces), edges[-1])
    points, weights = np.polynomial.legendre.leggauss(NODES)
    half = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + half * (1 + points)).ravel(), (half * weights).ravel()


def refine(points: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    """Finer `panels` that break at a smooth function's zeros: points, weights and interpolated values."""
    legendre = np.polynomial.legendre
    nodes, points = legendre.leggauss(NODES)[0], points.reshape(-1, NODES)
    centres, halves = points.mean(axis=1), (points[:, -1] - points[:, 0]) / (2 * nodes[-1])
    series = np.linalg.solve(legendre.legvander(nodes, NODES - 1), values.reshape(-1, NODES).T)

    def at(x: Floats) -> Floats:
        panel = np.searchsorted((centres + halves)[:-1], x)
        local = (x - centres[panel]) / np.maximum(halves[panel], 1e-12)  # kinks can all but coincide
        return legendre.legval(np.clip(local, -1, 1), series[:, panel], tensor=False)

    edges = [centres[0] - halves[0], *(centres + halves)]
    width = 2.001 * halves.max() / PARTS
    x = panels(edges, width)[0]
    y = at(x)
    i = np.flatnonzero(np.sign(y[:-1]) * np.sign(y[1:]) < 0)
    x, weights = panels(edges, width, (x[i] + (x[i + 1] - x[i]) * y[i] / (y[i] - y[i + 1])).tolist())
    return x, weights, at(x)


def normal_density(x: Floats) -> Floats:
    return np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)


def half_normal(step: float, reach: float) -> Rule:
    """The trapezoid rule for even functions of a standard normal."""
    x = np.arange(step / 2, reach, step)
    weights = np.exp(-(x**2) / 2)
    return Rule(x, weights / weights.sum())


def folded_normal(sd: float, power: int, offset: Rule | None = None) -> Rule:
    """The law of |offset + sd e|^power for a standard normal e and a power of 1 or 2."""
    offset = offset or Rule(np.zeros(1), np.ones(1))
    centres = np.abs(offset.values) / sd
    # Each centre spreads over the 30 unit panels on either side. Those below 0 fold onto their mirror images.
    starts = np.floor(centres)[:, None] + np.arange(-30, 31)
    folded, mirrored = (
        np.where(starts < 0, -1 - starts, starts),
        np.where(starts < 0, -1, 1) * centres[:, None],
    )
    used, index = np.unique(folded.ravel(), return_inverse=True)
    points, lengths = panels([0, 1], 1)
    masses = (offset.weights[:, None] * normal_density(folded + point - mirrored) for point in points)
    weights = (np.column_stack([np.bincount(index, mass.ravel()) for mass in masses]) * lengths).ravel()
    v = (used[:, None] + points).ravel()
    # These rates leave the tilted law at least 9 of its standard deviations short of the last point.
    largest_rate = 20 if power == 1 else 4 / (10 + centres.max())
    return Rule((sd * v) ** power, weights / weights.sum(), largest_rate / sd**power)


def span(law: Uniform | SineOfUniform) -> float:
    """The length that `deviations` cuts into panels."""
    return law.high - law.low if isinstance(law, Uniform) else min(law.frequency, math.pi)


def deviations(law: Uniform | SineOfUniform, width: float) -> Rule:
    """The law of Z - EZ, on panels at most `width` wide that break at 0."""
    if isinstance(law, Uniform):
        z, weights = panels([-span(law) / 2, 0, span(law) / 2], width)
        return Rule(z, weights / span(law))
    z, weights = sine_panels(law, width, [law.mean])
    return Rule(z - law.mean, weights)


def sine_arcs(law: SineOfUniform) -> list[tuple[float, float, float]]:
    """Z = sin(angle), where the angle has a constant density on each `(low, high, density)`."""
    w, turn = law.frequency, 2 * math.pi
    end = w if w < math.pi / 2 else math.asin(math.sin(w))
    arcs = []
    for low, high in pairwise(sorted({-math.pi / 2, 0.0, end, math.pi / 2})):
        angle = (low + high) / 2
        if visits := sum(math.ceil((w - first % turn) / turn) for first in (angle, math.pi - angle)):
            arcs.append((low, high, visits / w))
    return arcs


def sine_panels(law: SineOfUniform, width: float, kinks: Sequence[float]) -> tuple[Floats, Floats]:
    """Values of Z and their probabilities, on panels of the angle that break where Z is at a kink."""
    angles, masses, breaks = [], [], np.arcsin(np.clip(kinks, -1, 1)).tolist()
    for low, high, density in sine_arcs(law):
        angle, weights = panels([low, high], width, breaks)
        angles.append(angle)
        masses.append(weights * density)
    return np.sin(np.concatenate(angles)), np.concatenate(masses)


def mean_absolute(mean: float | Floats, sd: float) -> Floats:
    """E|mean + sd e| for a standard normal e."""
    t = mean / (sd * math.sqrt(2))
    return mean * scipy.special.erf(t) + sd * math.sqrt(2 / math.pi) * np.exp(-np.square(t))
