"""Least squares and ridge regression on Gaussian covariates with Gaussian noise."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from loocore.bounds import quadrature, restricted, sharp
from loocore.bounds.arguments import NoBoundError, require_n
from loocore.bounds.examples.likely_set import BestSet
from loocore.bounds.population import Population
from loocore.bounds.result import Bound, stretch
from loocore.laws import GaussianLinear
from loocore.models import Form

LINEAR = ("the response is linear in Gaussian covariates, plus independent Gaussian noise",)


def bounds(model: Form, population: Population, n: int, loss: str) -> list[Bound]:
    if model.alpha is None or isinstance(model.alpha, tuple):
        raise NoBoundError("it needs one fixed alpha, chosen without the data")
    return _bounds(bool(model.intercept), model.alpha, population, n, loss)


def _bounds(intercept: bool, alpha: float, population: Population, n: int, loss: str) -> list[Bound]:
    law, power = population.law, quadrature.POWERS[loss]
    if not isinstance(law, GaussianLinear):
        raise NoBoundError("it needs laws.GaussianLinear (StabilizedOLS has a bound under other laws)")
    if law.intercept and not intercept:
        raise NoBoundError("the law has an intercept, so it needs intercept=True")
    fit = Fit(population.columns, intercept, loss == "squared")
    spare_rows = 9 if alpha else 2 + 2 * power
    require_n(n, fit.columns + fit.constant_columns + spare_rows)
    rho = fit.remainder(n)
    if alpha:
        signal = float(np.linalg.norm(law.slope)) / law.noise
        rho += sum(fit.ridge_distance(r, alpha, signal) for r in (n, n - 1))
    sd, scale = (2, 2) if fit.squared else (1, 0)
    found = [
        sharp.linearised(n, rho, sd=sd, scale=scale, assumptions=LINEAR),
        sharp.known_law(n, rho, quadrature.folded_normal(1, power), LINEAR),
    ]
    if fit == Fit(columns=1, intercept=True, squared=False) and not alpha:
        rms, delta3 = math.sqrt((1 - 2 / math.pi) / n) + rho, fit.beta(n) ** 2 / math.sqrt(2 * math.pi)
        for published in (True, False):
            found.append(restricted.describe(BestSet(n, rms, delta3, published), published, LINEAR))
    return [stretch(bound, law.noise**power) for bound in found]


@dataclass(frozen=True)
class Fit:
    """Least squares under unit noise. V is the variance of a prediction, given the covariates."""

    columns: int
    intercept: bool
    squared: bool

    @property
    def constant_columns(self) -> int:
        return 1 if self.intercept else 0

    def variance_moments(self, r: int) -> tuple[Fraction, Fraction]:
        """E V and, for the squared loss, E V^2. Fractions let their differences keep every digit."""
        m, k, floor = self.columns, self._freedom(r), Fraction(self.constant_columns, r)
        # V = floor + (1 + floor) chi2(m) / chi2(k)
        first = (1 + floor) * Fraction(m, k - 2)
        second = (1 + floor) ** 2 * Fraction(m * (m + 2), (k - 2) * (k - 4)) if self.squared else 0
        return floor + first, floor**2 + 2 * floor * first + second

    def tau2(self, r: int) -> Fraction:
        """A bound on E (f_r - f0)^2. Its decrements bound E (f_r - f_(r-1))^2."""
        first, second = self.variance_moments(r)
        return 4 * first + 3 * second if self.squared else first

    def beta(self, r: int) -> float:
        return math.sqrt(self.tau2(r - 1) - self.tau2(r))

    def remainder(self, n: int) -> float:
        tau = math.sqrt(self.tau2(n - 1))
        return sharp.remainder(n, beta=self.beta(n), beta_deleted=self.beta(n - 1), tau=tau)

    def ridge_distance(self, r: int, alpha: float, signal: float) -> float:
        """A bound on the L^2 distance from ridge's loss to least squares'. `signal` is |slope| / noise."""
        m, k = self.columns, self._freedom(r)
        # E|S^-1 u|^4 for the Gram matrix S and a unit vector u
        inverse = (k + m - 2) * (k + m - 4) / math.prod(k - j for j in (1, 2, 3, 4, 6, 8))
        pull = alpha * signal + math.sqrt(alpha) / 2 * (m * (m + 2)) ** 0.25
        gap = (
            (3 * inverse) ** 0.25 * math.sqrt(1 + self.constant_columns / r) * pull
        )  # of the predictions, in L^4
        if not self.squared:
            return gap
        first, second = self.variance_moments(r)
        return gap * (gap + 2 * (3 * (1 + 2 * first + second)) ** 0.25)

    def _freedom(self, r: int) -> int:
        return r - self.columns + 1 - self.constant_columns
