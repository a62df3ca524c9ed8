"""Bounds for an H that is Lipschitz only on a likely set K: Theorem 3, and a sharper form of ours."""

import math
from dataclasses import dataclass

import numpy as np

from loocore.bounds.arguments import real
from loocore.bounds.result import OURS, PAPER, Bound
from loocore.bounds.tails import Tail
from loocore.core.quiet import quietly
from loocore.core.types import Floats

BNT = 3 * 2**12 * math.e**2  # Bobkov, Nayar and Tetali's constant
RESTRICTED = (
    "the law has the given log-Sobolev constant",
    "H is Lipschitz for every pair of data sets in a fixed set K, and its mean and L^2 norm are bounded",
)


@quietly
def restricted_constant(log_sobolev: float, outside: float) -> float:
    """C_K: the sub-Gaussian constant of a law restricted to a set K (Bobkov, Nayar and Tetali).

    Parameters
    ----------
    log_sobolev : float
        sigma^2, the log-Sobolev constant of the law.
    outside : float
        A bound, below 1, on the probability of missing K.

    Returns
    -------
    float
        3 * 2^12 e^2 sigma^2 (1 - log(1 - outside)).

    Examples
    --------
    >>> from loocore import bounds
    >>> round(bounds.restricted_constant(log_sobolev=1, outside=0.01))
    91709
    """
    return real("log_sobolev", log_sobolev) * float(_restriction_cost(_check_outside(outside)))


@quietly
def theorem3(*, log_sobolev: float, lipschitz: float, outside: float, rms: float, delta3: float) -> Bound:
    """The paper's Theorem 3, for an H that is Lipschitz only on a likely set of data sets.

    Parameters
    ----------
    log_sobolev : float
        sigma^2, the log-Sobolev constant of the law.
    lipschitz : float
        L, with |H(D) - H(D')| <= L |D - D'| for every pair of data sets in a fixed set K.
    outside : float
        A bound, below 1, on P(D not in K).
    rms : float
        A bound on the L^2 norm of H.
    delta3 : float
        A bound on |E H|.

    Returns
    -------
    Bound
        Its radius is infinite unless `outside` is below 1 - level. `extension` is usually far smaller.

    Examples
    --------
    >>> from loocore import bounds
    >>> found = bounds.theorem3(log_sobolev=1, lipschitz=0.169, outside=0.0027, rms=0.034, delta3=3.4e-6)
    >>> round(found.radius(0.95))
    140
    """
    return describe(_checked(log_sobolev, lipschitz, outside, rms, delta3, True), True, RESTRICTED)


@quietly
def extension(*, log_sobolev: float, lipschitz: float, outside: float, rms: float, delta3: float) -> Bound:
    """Ours: the hypotheses of `theorem3`, without its factor of 301, by extending H from K to all data.

    Parameters
    ----------
    log_sobolev : float
        sigma^2, the log-Sobolev constant of the law.
    lipschitz : float
        L, with |H(D) - H(D')| <= L |D - D'| for every pair of data sets in a fixed set K.
    outside : float
        A bound, below 1, on P(D not in K).
    rms : float
        A bound on the L^2 norm of H.
    delta3 : float
        A bound on |E H|.

    Returns
    -------
    Bound
        Its radius is infinite unless `outside` is below 1 - level.

    Examples
    --------
    >>> from loocore import bounds
    >>> found = bounds.extension(log_sobolev=1, lipschitz=0.169, outside=0.0027, rms=0.034, delta3=3.4e-6)
    >>> round(found.radius(0.95), 2)
    0.47
    """
    return describe(_checked(log_sobolev, lipschitz, outside, rms, delta3, False), False, RESTRICTED)


def describe(tail: Tail, published: bool, assumptions: tuple[str, ...]) -> Bound:
    if published:
        return Bound.of("paper", "Theorem 3", PAPER, assumptions, tail)
    return Bound.of("general", "Lipschitz-extension form of Theorem 3", OURS, assumptions, tail)


@dataclass(frozen=True)
class Restricted(Tail):
    """Either form. `sd` is sigma L_K; it and `log_outside` may be arrays, with an entry for each set K."""

    sd: float | Floats
    log_outside: float | Floats
    rms: float
    delta3: float
    published: bool

    def _centre_and_spread(self) -> tuple[Floats, float | Floats]:
        outside = np.exp(self.log_outside)
        odds = np.exp(self.log_outside / 2) / np.sqrt(1 - outside)
        if self.published:
            return self.delta3 + self.rms * odds, self.sd * np.sqrt(_restriction_cost(outside))
        return self.delta3 + (self.rms + self.sd) * odds, self.sd

    def radius(self, y: Floats, sides: int) -> Floats:
        centre, spread = self._centre_and_spread()
        x = y + math.log(sides) - np.log1p(-np.exp(self.log_outside + y))
        return np.where(self.log_outside < -y, centre + spread * np.sqrt(2 * x), np.inf)

    def exponent(self, t: Floats, sides: int) -> Floats:
        centre, spread = self._centre_and_spread()
        x = np.where(t > centre, ((t - centre) / spread) ** 2 / 2, 0.0)
        return -np.logaddexp(self.log_outside, math.log(sides) - x)


def _restriction_cost(outside: float | Floats) -> Floats:
    return BNT * (1 - np.log1p(-outside))


def _check_outside(outside: float) -> float:
    if real("outside", outside) >= 1:
        raise ValueError(f"outside is the probability of missing K and must be below 1, got {outside!r}")
    return outside


def _checked(
    log_sobolev: float, lipschitz: float, outside: float, rms: float, delta3: float, published: bool
) -> Restricted:
    sd = math.sqrt(real("log_sobolev", log_sobolev)) * real("lipschitz", lipschitz)
    log_outside = math.log(outside) if _check_outside(outside) else -math.inf
    return Restricted(sd, log_outside, real("rms", rms), real("delta3", delta3), published)
