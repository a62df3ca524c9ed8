"""The Gaussian kernel density estimate, with one bandwidth or a sequence of them."""

import math
from collections.abc import Callable

import numpy as np

from loocore.bounds import quadrature, sharp
from loocore.bounds.arguments import NoBoundError, real
from loocore.bounds.population import Population
from loocore.bounds.quadrature import Rule
from loocore.bounds.result import OURS, Bound, stretch
from loocore.bounds.stability import Stability
from loocore.bounds.tails import SubGamma
from loocore.bounds.theorems import stability_bound
from loocore.core.lazy import scipy
from loocore.core.types import Floats
from loocore.laws import Law, Normal, SineOfUniform, Uniform
from loocore.models import Form

ROOT_2PI = math.sqrt(2 * math.pi)
STEEPEST = math.exp(-0.5)  # the largest slope of exp(-u^2 / 2)
FACTORS = {"ise": 2, "density": 1}  # the other term of "ise" is the same in the risk and in its estimate


def bounds(model: Form, population: Population, n: int, loss: str) -> list[Bound]:
    level = model.level
    population.require(responses=0)
    h = population.bandwidths(model.bandwidth)
    found = _u_statistic_bounds(h, population.law if level == math.inf else None, n)
    if population.declares("log_sobolev"):
        found.append(stability_bound(stability(lambda r: h, population, 0.0), n))
    return [stretch(bound, FACTORS[loss]) for bound in found]


def sequence_bounds(
    bandwidth: Callable[[int], float], population: Population, n: int, loss: str, maximum: float | None
) -> list[Bound]:
    """The full fit uses bandwidth(n) and the deleted fits bandwidth(n - 1)."""
    population.require(responses=0, columns=1)
    h = {r: np.array([real(f"bandwidth({r})", bandwidth(r), strict=True)]) for r in (n, n - 1)}
    shift = bandwidth_shift(h[n][0], h[n - 1][0], maximum)
    found = [stretch(bound, 1, shift) for bound in _u_statistic_bounds(h[n - 1], population.law, n)]
    if population.declares("log_sobolev"):
        found.append(stability_bound(stability(lambda r: h[r], population, shift), n))
    return [stretch(bound, FACTORS[loss]) for bound in found]


def bandwidth_shift(h: float, other: float, density_maximum: float | None = None) -> float:
    """The most that a change of bandwidth can move the conditional risk."""
    change = abs(h - other) / min(h, other)
    at_zero = change / (max(h, other) * ROOT_2PI)
    if density_maximum is None:
        return at_zero
    maximum = real("density_maximum", density_maximum, strict=True)
    return min(at_zero, 2 * STEEPEST / ROOT_2PI * maximum * math.log1p(change))


def stability(bandwidths: Callable[[int], Floats], population: Population, delta3: float) -> Stability:
    def slope(r: int) -> float:
        return STEEPEST * _peak(bandwidths(r)) / bandwidths(r).min()

    return Stability(
        log_sobolev=population.log_sobolev,
        second_moment=population.variance.sum(),
        delta1=lambda r: slope(r) / math.sqrt(r),
        c=slope,
        delta3=delta3,
    )


def projection(law: Law | None, h: float) -> tuple[Rule, float] | None:
    """The law of f0(Z), with f0(z) = E K(z - Z), and zeta2 = Var K(Z - Z') - 2 Var f0(Z), where known."""
    # The square of the kernel is `height` times the kernel with bandwidth h / sqrt(2).
    bandwidths, height = np.array([[h], [h / math.sqrt(2)]]), 1 / (math.sqrt(2) * ROOT_2PI * h)
    if isinstance(law, Normal):
        z, weights = quadrature.panels([0, 12 * law.sd], law.sd / 4)
        weights *= 2 * _kernel(z, law.sd)
        smoothed = _kernel(z, np.hypot(law.sd, bandwidths))
    elif isinstance(law, Uniform):
        length = quadrature.span(law)
        edge = min(10 * h, length / 2)  # f0 is flat further in
        z, weights = quadrature.panels([0, edge], edge / 32)
        z, weights = np.append(z, edge), np.append(weights, length / 2 - edge) * 2 / length
        left, right = (scipy.special.erf(u / (bandwidths * math.sqrt(2))) for u in (z, length - z))
        smoothed = (left + right) / (2 * length)
    elif isinstance(law, SineOfUniform) and quadrature.span(law) <= 200 * h:  # the cost is quadratic
        rule = quadrature.deviations(law, min(2 * h, quadrature.span(law) / 32))
        kernel, weights = _kernel(rule.values[:, None] - rule.values, h), rule.weights
        smoothed = np.array([kernel @ weights, kernel**2 @ weights / height])
    else:
        return None
    f0, (mean, narrow_mean) = Rule(smoothed[0], weights), smoothed @ weights
    variance = height * narrow_mean - mean**2
    # Under a very wide kernel the variance is lost to rounding.
    return (f0, variance - 2 * f0.sd**2) if variance > 1e-10 * mean**2 else None


def _u_statistic_bounds(h: Floats, law: Law | None, n: int) -> list[Bound]:
    """The estimate is a U-statistic with a kernel between 0 and its peak, whatever the law."""
    peak, per_pair = _peak(h), math.sqrt(2 / (n * (n - 1)))
    found = [
        Bound.of("mcdiarmid", "McDiarmid's inequality", OURS, (), SubGamma(1.5 * peak / math.sqrt(n))),
        sharp.linearised(n, per_pair * peak / 2, sd=peak / 2, assumptions=()),
    ]
    if projected := projection(law, h[0]):
        f0, zeta2 = projected
        found.append(sharp.known_law(n, per_pair * math.sqrt(zeta2), f0, ()))
    return found


def _kernel(u: Floats, h: float | Floats) -> Floats:
    return np.exp(-((u / h) ** 2) / 2) / (h * ROOT_2PI)


def _peak(h: Floats) -> float:
    log_peak = -np.log(h * ROOT_2PI).sum()
    if abs(log_peak) > 300:
        raise NoBoundError(f"the kernel's peak, exp({log_peak:.0f}), is out of range: rescale the data")
    return math.exp(log_peak)
