"""Our sharp bounds: H is the error of a plain mean of f0(Z_i), plus a remainder that is small in L^2."""

import math
from dataclasses import dataclass

import numpy as np

from loocore.bounds.arguments import real
from loocore.bounds.quadrature import Rule
from loocore.bounds.result import OURS, Bound, smallest
from loocore.bounds.search import minimise
from loocore.bounds.tails import SubGamma, Tail
from loocore.core.inputs import check_count
from loocore.core.lazy import scipy
from loocore.core.quiet import quietly
from loocore.core.types import Floats

BERRY_ESSEEN = 0.4748  # Shevtsova's constant for identically distributed terms


@quietly
def remainder(n: int, *, beta: float, beta_deleted: float, tau: float) -> float:
    """Ours: rho, a bound on the L^2 norm of what is left of H after linearisation.

    Let f_r be the loss at a fresh point after training on r rows, and f0 any square-integrable function that
    does not depend on the data. The fit must be deterministic and ignore the order of the rows.

    Parameters
    ----------
    n : int
        The number of rows, at least 3.
    beta : float
        A bound on the L^2 norm of f_n - f_(n-1).
    beta_deleted : float
        The same for f_(n-1) - f_(n-2).
    tau : float
        The same for f_(n-1) - f0.

    Returns
    -------
    float
        beta + sqrt(tau^2 / n + beta_deleted^2), for `linearised`.

    Examples
    --------
    >>> from loocore import bounds
    >>> round(bounds.remainder(490, beta=0.00205, beta_deleted=0.00205, tau=0.0453), 4)
    0.0049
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
    """Ours: a bound on H as the error of a plain mean of f0(Z_i), plus a small remainder.

    Parameters
    ----------
    n : int
        The number of rows, at least 2.
    rho : float
        A bound on the L^2 norm of the remainder, from `remainder`.
    sd : float
        A number with log E exp(l (f0 - E f0)) <= sd^2 l^2 / (2 (1 - scale |l|)) whenever scale |l| < 1.
    scale : float, default 0
        The scale in that condition. It is 0 for a sub-Gaussian f0(Z).
    assumptions : tuple of str, optional
        What the result lists as assumed, besides i.i.d. rows. By default, the two conditions above.

    Returns
    -------
    Bound
        With the method "class".

    Examples
    --------
    >>> from loocore import bounds
    >>> round(bounds.linearised(490, rho=0.005, sd=1).radius(0.95), 2)
    0.17
    """
    n = check_count(n, "n", 2)
    mean = SubGamma(real("sd", sd) / math.sqrt(n), real("scale", scale) / n)
    name = "linearisation with a sub-gamma mean"
    return Bound.of("class", name, OURS, assumptions, _WithRemainder(mean, real("rho", rho)))


def known_law(n: int, rho: float, f0: Rule, assumptions: tuple[str, ...]) -> Bound:
    """The sharp bound when the whole law of f0(Z) is known."""
    highest = 12 * math.sqrt(2 / n) / f0.sd  # the best rate at probability exp(-144), if f0 were normal
    count = int(np.clip(2e6 / f0.values.size, 8, 192))  # fewer rates cost a few percent, and save time
    rates = np.outer([min(highest, f0.largest_rate), -highest], np.geomspace(0.01, 1, count))
    means = {
        "Chernoff's bound": _Chernoff(n * np.abs(rates), n * f0.log_mgf(rates)),
        "the Berry-Esseen bound": _BerryEsseen(f0.sd / n**0.5, BERRY_ESSEEN * f0.third_moment / n**0.5),
    }
    tails: dict[str, Tail] = {name: _WithRemainder(mean, rho) for name, mean in means.items()}
    tails["Chebyshev's inequality"] = _Chebyshev(f0.sd / n**0.5 + rho)
    assumptions = (*assumptions, "the law is known exactly; its integrals are computed by quadrature")
    return smallest(
        *(
            Bound.of("known-law", f"linearisation with {name}", OURS, assumptions, tail)
            for name, tail in tails.items()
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
class _Chebyshev(Tail):
    """A variable with this root mean square."""

    rms: float

    def radius(self, y: Floats, sides: int) -> Floats:
        return self.rms * np.exp(y / 2)

    def exponent(self, t: Floats, sides: int) -> Floats:
        return 2 * np.log(t / self.rms)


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
