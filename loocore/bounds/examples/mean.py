"""The sample mean, plain or of clipped data, under the absolute and squared losses."""

import math

import numpy as np

from loocore.bounds import quadrature, sharp
from loocore.bounds.arguments import require_n
from loocore.bounds.population import Population
from loocore.bounds.quadrature import Rule
from loocore.bounds.result import Bound
from loocore.bounds.stability import Stability
from loocore.bounds.theorems import stability_bound
from loocore.laws import Law, Normal, SineOfUniform, Uniform
from loocore.models import Form


def bounds(model: Form, population: Population, n: int, loss: str) -> list[Bound]:
    level = model.level
    population.require(responses=0, columns=1)
    require_n(n, 3)
    found = [stability_bound(stability(population, loss, level), n), _class_bound(population, n, loss, level)]
    if level == math.inf and (f0 := limit_loss(population.law, loss)):
        variance = population.variance[0]
        if loss == "absolute":
            rho = absolute_remainder(n, variance)
        else:
            rho = squared_remainder(n, variance, f0.sd**2 + variance**2)
        found.append(sharp.known_law(n, rho, f0, ()))
    return found


def stability(population: Population, loss: str, level: float = math.inf) -> Stability:
    """The origin is the law's mean, or 0 for the squared loss of a truncated mean."""
    variance = population.variance[0]
    clipped_variance = min(variance, level**2)
    if loss == "absolute":
        return Stability(
            log_sobolev=population.log_sobolev,
            second_moment=variance,
            delta1=lambda r: 1 / math.sqrt(r),
            c=1,
            delta3=lambda n: math.sqrt(clipped_variance / (n * (n - 1))),
        )
    law, clipped = population.law, level < math.inf
    reach = 2 * level if clipped else 0
    return Stability(
        log_sobolev=population.log_sobolev,
        second_moment=population.last_rms**2 if clipped else variance,
        delta1=lambda r: reach / math.sqrt(r),
        delta1_slope=lambda r: 2 / math.sqrt(r),
        delta2=lambda r: 0 if clipped else 2 / r,
        c=reach,
        d=2,
        delta3=lambda n: clipped_variance / (n * (n - 1)),
        z_sd=law.sd if isinstance(law, Normal) and not (clipped and law.mean) else None,
    )


def absolute_remainder(n: int, variance: float) -> float:
    """rho for f0 = |z - EZ|."""
    beta, beta_deleted = (math.sqrt(variance / (r * (r - 1))) for r in (n, n - 1))
    return sharp.remainder(n, beta=beta, beta_deleted=beta_deleted, tau=math.sqrt(variance / (n - 1)))


def squared_remainder(n: int, variance: float, fourth_moment: float) -> float:
    """rho for f0 = z^2 and centred data: the remainder is (2 + excess) mean(z)^2 - excess mean(z^2)."""
    excess = (2 * n - 1) / (n - 1) ** 2
    squared_mean = math.sqrt((3 * (n - 1) * variance**2 + fourth_moment) / n**3)
    return (2 + excess) * squared_mean + excess * math.sqrt(((n - 1) * variance**2 + fourth_moment) / n)


def limit_loss(law: Law, loss: str) -> Rule | None:
    """The law of f0(Z), where it is known."""
    power = quadrature.POWERS[loss]
    if isinstance(law, Normal):
        return quadrature.folded_normal(law.sd, power)
    if isinstance(law, Uniform | SineOfUniform):
        z = quadrature.deviations(law, quadrature.span(law) / 32)
        return Rule(np.abs(z.values) ** power, z.weights)
    return None


def _class_bound(population: Population, n: int, loss: str, level: float) -> Bound:
    variance, sigma2, assumptions = population.variance[0], population.log_sobolev, (population.assumption,)
    rho = absolute_remainder(n, min(variance, level**2))
    if loss == "absolute":
        return sharp.linearised(n, rho, sd=math.sqrt(sigma2), assumptions=assumptions)
    if level == math.inf:
        rho, moved = squared_remainder(n, variance, population.first_fourth_moment), 0.0
    else:
        rms = population.last_rms
        rho *= 2 * (level + rms)
        moved = min(rms**2 / (4 * level), abs(population.mean[0]) + level)  # how far clipping moves the mean
    sd = 2 * math.sqrt(sigma2 * (variance + moved**2))
    return sharp.linearised(n, rho, sd=sd, scale=2 * sigma2, assumptions=assumptions)
