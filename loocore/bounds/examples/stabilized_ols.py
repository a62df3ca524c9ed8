"""Stabilized least squares on one covariate."""

import math

from loocore.bounds import sharp
from loocore.bounds.arguments import NoBoundError, require_n
from loocore.bounds.examples import line_moments
from loocore.bounds.examples.regression import SQUARED, Signal
from loocore.bounds.population import Population
from loocore.bounds.result import Bound
from loocore.bounds.stability import Stability
from loocore.bounds.theorems import stability_bound
from loocore.laws import GaussianLinear, NoisySine
from loocore.models import Form


def bounds(model: Form, population: Population, n: int, loss: str) -> list[Bound]:
    population.require(responses=1, columns=1)
    if not model.stabilizer:
        raise NoBoundError("it needs a positive stabilizer")
    found = _absolute_bounds(model, population, n) if loss == "absolute" else []
    if n >= 3 and (signal := Signal.of(population.law)):
        found.append(line_moments.known_law(signal, model.clip, model.stabilizer, n, loss))
    if not found:
        require_n(n, 3)
        raise NoBoundError(SQUARED)
    return found


def _absolute_bounds(model: Form, population: Population, n: int) -> list[Bound]:
    constants = stability(model, population)
    found = [stability_bound(constants, n)]
    if _has_normal_x(population) and n > 7:
        last, previous = (beta(model, population, r) for r in (n, n - 1))
        rho = sharp.remainder(n, beta=last, beta_deleted=previous, tau=math.sqrt(n - 1) * previous)
        sd = math.sqrt(population.log_sobolev) * constants.rate("c", n - 1)
        assumptions = ("X is standard normal", population.assumption)
        found.append(sharp.linearised(n, rho, sd=sd, assumptions=assumptions))
    return found


def stability(model: Form, population: Population) -> Stability:
    """The origin is the law's mean, and the |z| in delta1 need only be |x|."""
    clip, delta = model.clip, model.stabilizer
    gain = clip / delta if delta <= 2 * clip**2 else 1 / (2 * math.sqrt(delta - clip**2))
    lipschitz = math.hypot(1, _largest_slope(model))
    return Stability(
        log_sobolev=population.log_sobolev,
        second_moment=population.variance.sum(),
        delta1=lambda r: lipschitz / math.sqrt(r),
        delta1_slope=lambda r: gain / math.sqrt(r),
        delta2=lambda r: gain / r,
        c=lipschitz,
        delta3=lambda n: _step(model, population, n, delta),
        z_sd=1.0 if _has_normal_x(population) else None,
    )


def beta(model: Form, population: Population, n: int) -> float:
    """For a standard normal X, whose sample variance keeps the slope's denominator away from 0."""
    return _step(model, population, n, max(model.stabilizer, math.sqrt((n - 4) * (n - 6)) / n))


def _step(model: Form, population: Population, n: int, denominator: float) -> float:
    """A bound on the change of a prediction when the n-th row is added: in L^1, and in L^2 for a normal X."""
    (sd_x, sd_y), slope = population.variance**0.5, _largest_slope(model)
    fourth_moment = 3 if _has_normal_x(population) else population.first_fourth_moment
    squared_offset = (1 + 3**0.25 / math.sqrt(n - 1)) ** 2 * math.sqrt(fourth_moment)
    of_slope = slope + (2 * model.clip * sd_x + slope * squared_offset) / denominator
    return ((sd_y + slope * sd_x) * math.sqrt(n / (n - 1)) + sd_x * math.sqrt(1 + 1 / n) * of_slope) / n


def _largest_slope(model: Form) -> float:
    return model.clip / (2 * math.sqrt(model.stabilizer))


def _has_normal_x(population: Population) -> bool:
    return isinstance(population.law, GaussianLinear | NoisySine)
