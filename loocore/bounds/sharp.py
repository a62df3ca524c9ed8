"""Our sharp bounds: H is the error of a plain mean of f0(Z_i), plus a remainder that is small in L^2."""

import math
from dataclasses import dataclass

import numpy as np

from loocore.bounds.arguments import real
from loocore.bounds.quadrature import Rule
from loocore.bounds.result import OURS, Bound, smallest
from loocore.bounds.search import minimise
from loocore.bounds.tails import SubGamma, Tail
from loocore.inputs import check_count
from loocore.lazy import scipy
from loocore.quiet import quietly
from loocore.types import Floats

BERRY_ESSEEN = 0.4748  # Shevtsova's constant for identically distributed terms


@quietly
def remainder(n: int, *, beta: float, beta_deleted: float, tau: float) -> float:
    """rho, a bound on the L^2 norm of the remainder.

    With f_r the loss at a fresh point after training on r points, the arguments bound the L^2 norms of
    f_n - f_(n-1), f_(n-1) - f_(n-2) and f_(n-1) - f0.
    """
    spread = real("tau", tau) / math.sqrt(check_count(n, "n", 3))
    return real("beta", beta) + math.hypot(spread, real("beta_deleted", beta_deleted))


@quietly
def linearised(
    n: int,
    rho: float,
    *,
    sd: float,
    scale: float = 0.0,
    assumptions: tuple[str, ...] = ("f0(Z) is sub-gamma as given, and the remainder is at most rho in L^2",),
) -> Bound:
    """The sharp bound when log E exp(l (f0 - E f0)) <= sd^2 l^2 / (2 (1 - scale |l|))."""
    n = check_count(n, "n", 2)
    mean = SubGamma(real("sd", sd) / math.sqrt(n), real("scale", scale) / n)
    name = "linearisation with a sub-gamma mean"
    return Bound.of("class", name, OURS, assumptions, _WithRemainder(mean, real("rho", rho)))


def known_law(n: int, rho: float, f0: Rule, assumptions: tuple[str, ...]) -> Bound:
    """The sharp bound when the whole law of f0(Z) is known."""
    highest = 12 * math.sqrt(2 / n) / f0.sd  # the best rate at probability exp(-144), if f0 were normal
    rates = np.outer([min(highest, f0.largest_rate), -highest], np.geomspace(0.01, 1, 192))
    means = {
        "Chernoff's bound": _Chernoff(n * np.abs(rates), n * f0.log_mgf(rates)),
        "the Berry-Esseen bound": _BerryEsseen(f0.sd / n**0.5, BERRY_ESSEEN * f0.third_moment / n**0.5),
    }
    assumptions = (*assumptions, "the law is known exactly; its integrals are computed by quadrature")
    return smallest(
        *(
            Bound.of("known-law", f"linearisation with {name}", OURS, assumptions, _WithRemainder(mean, rho))
            for name, mean in means.items()
        )
    )


@dataclass(frozen=True)
class _WithRemainder(Tail):
    """A mean plus a remainder under Chebyshev's inequality, at the best split between the two."""

    mean: Tail
    rho: float

    def radius(self, y: Floats, sides: int) -> Floats:
        def at(log_odds: Floats) -> Floats:
            for_mean, for_rest = (y[..., None] + np.logaddexp(0, u) for u in (-log_odds, log_odds))
            return self.mean.radius(for_mean, sides) + self.rho * np.exp(for_rest / 2)

        return minimise(at, -24, 24)[0]

    def exponent(self, t: Floats, sides: int) -> Floats:
        def at(log_odds: Floats) -> Floats:
            for_mean, for_rest = (t[..., None] / (1 + np.exp(u)) for u in (-log_odds, log_odds))
            return np.logaddexp(-self.mean.exponent(for_mean, sides), 2 * np.log(self.rho / for_rest))

        return -minimise(at, -24, 24)[0]


@dataclass(frozen=True)
class _Chernoff(Tail):
    """Chernoff's bound from a table of the log moment generating function, with a row for each side."""

    rates: Floats
    log_mgf: Floats

    def radius(self, y: Floats, sides: int) -> Floats:
        return ((y[..., None, None] + math.log(sides) + self.log_mgf) / self.rates).min(axis=-1).max(axis=-1)

    def exponent(self, t: Floats, sides: int) -> Floats:
        return (self.rates * t[..., None, None] - self.log_mgf).max(axis=-1).min(axis=-1) - math.log(sides)


@dataclass(frozen=True)
class _BerryEsseen(Tail):
    """A distribution function that is within `error` of a centred normal one."""

    sd: float
    error: float

    def radius(self, y: Floats, sides: int) -> Floats:
        return -self.sd * scipy.special.ndtri(np.clip(np.exp(-y) / sides - self.error, 0, 0.5))

    def exponent(self, t: Floats, sides: int) -> Floats:
        return -np.log(sides * (scipy.special.ndtr(-t / self.sd) + self.error))
