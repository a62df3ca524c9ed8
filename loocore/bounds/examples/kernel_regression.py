"""Stabilized kernel regression, plain or on clipped data."""

import math

import numpy as np

from loocore.bounds import quadrature, sharp
from loocore.bounds.arguments import NoBoundError, require_n
from loocore.bounds.examples import kernel_moments
from loocore.bounds.examples.regression import SQUARED, Signal
from loocore.bounds.population import Population
from loocore.bounds.quadrature import Rule
from loocore.bounds.result import Bound
from loocore.bounds.search import minimise
from loocore.bounds.stability import Stability
from loocore.bounds.theorems import stability_bound
from loocore.core.types import Floats
from loocore.laws import GaussianLinear, NoisySine
from loocore.models import Form

BOUNDED = ("X is standard normal; Y is a function of X between -1 and 1, plus independent Gaussian noise",)


def bounds(model: Form, population: Population, n: int, loss: str) -> list[Bound]:
    level = model.level
    population.require(responses=1)
    law, bandwidths, delta = population.law, population.bandwidths(model.bandwidth), model.stabilizer
    h = bandwidths.min()
    if not delta:
        raise NoBoundError("it needs a positive stabilizer and degree=0")
    require_n(n, 3)
    found = [stability_bound(stability(h, delta, population, level), n)] if loss == "absolute" else []
    signal = Signal.of(law)
    known = kernel_moments.known_law(signal, bandwidths, delta, level, n, loss) if signal else None
    if known:
        found.append(known)
    if isinstance(law, NoisySine) and level == math.inf:
        found += _bounded_signal(h, delta, law, n, loss, with_known_law=not known)
    if not found:
        raise NoBoundError(SQUARED)
    return found


def stability(h: float, delta: float, population: Population, level: float = math.inf) -> Stability:
    """The absolute loss. The origin is the mean for X but 0 for Y, since the fit shrinks towards 0."""
    growth = math.sqrt(2 / math.e) / (h * delta)
    rms, mean_size = min(population.last_rms, level), min(mean_absolute_response(population), level)
    # Clipping turns the growth with |D| into a constant, as the responses' norm is at most level sqrt(r).
    constant, growth = (growth * level, 0.0) if level < math.inf else (0.0, growth)
    return Stability(
        log_sobolev=population.log_sobolev,
        second_moment=population.variance[:-1].sum() + population.last_rms**2,
        delta1=lambda r: (1 / (2 * math.sqrt(delta)) + constant) / math.sqrt(r),
        delta2=lambda r: growth / r,
        c=math.hypot(1, steepness(delta) * rms / h),
        delta3=lambda n: (mean_size + (1 + delta) * rms / (2 * math.sqrt(delta))) / (n * delta),
    )


def steepness(delta: float) -> float:
    """Lambda: the largest sqrt(2 t log(1 / t)) / (t + delta) over 0 < t <= 1."""

    def negated(u: Floats) -> Floats:  # t = exp(-u)
        return -np.sqrt(2 * u * np.exp(-u)) / (np.exp(-u) + delta)

    return -float(minimise(negated, 0, 2 + math.log1p(1 / delta), rounds=8)[0])


def mean_absolute_response(population: Population) -> float:
    """E|Y|, or a bound on it."""
    law = population.law
    if isinstance(law, GaussianLinear):
        return float(quadrature.mean_absolute(law.intercept, math.sqrt(population.variance[-1])))
    if isinstance(law, NoisySine):
        x = quadrature.half_normal(0.004, 9)
        signal = np.sin(min(law.frequency, 6) * x.values)  # from 6 on, the phase is uniform to 30 digits
        return float(x.weights @ quadrature.mean_absolute(signal, law.noise))
    return population.last_rms


def beta(h: float, delta: float, noise: float, n: int) -> float:
    """A bound on the L^2 change of a prediction when the n-th row is added."""
    x, r = quadrature.half_normal(0.004, 14), n - 1
    m1, m2 = _mean_weight(x.values, h), _mean_weight(x.values, h / math.sqrt(2))
    from_signal = 4 * m2 + 4 * delta * m1 + delta**2
    from_noise = noise**2 * (m2 + (m2 + 2 * delta * m1 + delta**2) / (4 * r * delta))
    denominator = n * delta + (np.maximum(r * m1 - 2, 0) if n * delta >= 2 else 0)
    return math.sqrt(x.weights @ ((from_signal + from_noise) / denominator**2))


def remainder(h: float, delta: float, noise: float, n: int, inflation: float) -> float:
    """rho under the absolute loss, when tau^2 is `inflation` times its Efron-Stein bound."""
    last, previous = (beta(h, delta, noise, r) for r in (n, n - 1))
    return sharp.remainder(n, beta=last, beta_deleted=previous, tau=math.sqrt(inflation * (n - 1)) * previous)


def limit_loss(h: float, delta: float, law: NoisySine, loss: str) -> Rule | None:
    """The law of the loss of the fit to infinitely many rows, unless it takes too many points to resolve."""
    w, noise = law.frequency, law.noise
    step = min(0.03, 1 / (w * (1 + 2 / noise)))
    if (30 + 2 / noise) / step > 12_000:
        return None
    x = quadrature.half_normal(step, 8)
    m1, shrink = _mean_weight(x.values, h), 1 / (1 + h**2)
    limit = m1 / (m1 + delta) * math.exp(-((w * h) ** 2) * shrink / 2) * np.sin(w * shrink * x.values)
    error = Rule(np.sin(w * x.values) - limit, x.weights)
    return quadrature.folded_normal(noise, quadrature.POWERS[loss], error)


def _bounded_signal(
    h: float, delta: float, law: NoisySine, n: int, loss: str, *, with_known_law: bool
) -> list[Bound]:
    """The remainder here knows only that the signal is bounded, so it is quick at any frequency."""
    noise = law.noise
    inflation = 1 + 1 / (4 * (n - 1) * delta)  # a residual's variance given the covariates, over the noise's
    rho = remainder(h, delta, noise, n, inflation)
    if loss == "absolute":
        spread = quadrature.mean_absolute(2, noise * math.sqrt(inflation)) - noise * math.sqrt(2 / math.pi)
        sd = math.hypot(noise, spread / 2)
        found = [sharp.linearised(n, remainder(h, delta, noise, n, 1), sd=sd, assumptions=BOUNDED)]
    else:
        rho *= math.sqrt(12 * (4 + noise**2 * (1 + 1 / (4 * (n - 2) * delta))))
        sd = 2 + 4 * noise + math.sqrt(2) * noise**2
        found = [sharp.linearised(n, rho, sd=sd, scale=2 * noise**2, assumptions=BOUNDED)]
    if with_known_law and (f0 := limit_loss(h, delta, law, loss)):
        found.append(sharp.known_law(n, rho, f0, BOUNDED))
    return found


def _mean_weight(x: Floats, h: float) -> Floats:
    """E exp(-(x - X)^2 / 2h^2) for a standard normal X."""
    return h / math.hypot(1, h) * np.exp(-(x**2) / (2 * (1 + h**2)))
