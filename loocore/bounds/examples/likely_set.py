"""The set K on which simple least squares is Lipschitz, for Theorem 3. Unit noise, absolute loss.

K has four thresholds (s, q, a, b). Each deleted sample's centred sum of squares of x is at least s; the full
ones of x and the noise are at most q; both means are at most a in size; each slope's error is at most b.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from loocore.bounds.restricted import Restricted
from loocore.bounds.search import minimise, pick
from loocore.bounds.tails import Tail
from loocore.core.lazy import scipy
from loocore.core.types import Floats

MOVES = np.array(list(product((0, -1, 1), repeat=4))).T
LARGEST_EXACT = 10**5  # with more degrees of freedom, SciPy's series stop early and understate far tails


def lipschitz(n: int, s: Floats, q: Floats, a: Floats, b: Floats) -> Floats:
    """L_K, in the coordinates (x, noise)."""
    k, g, offset = n / (n - 1), math.sqrt(2 / math.pi), a * (1 + b)
    of_slope = np.sqrt(s + q) / s
    return (k + g * offset) * np.sqrt((1 + b**2) / n) + of_slope * (k * np.sqrt(q / n) + g * (a * offset + b))


def log_outside(n: int, s: Floats, q: Floats, a: Floats, b: Floats) -> Floats:
    """The logarithm of a bound on P(D not in K)."""
    logs = [
        math.log(n) + _log_chi2_tail(n - 2, s, scipy.special.chdtr),
        math.log(2) + _log_chi2_tail(n - 1, q, scipy.special.chdtrc),
        math.log(4) + scipy.special.log_ndtr(-a * math.sqrt(n)),
        math.log(n) + _log_student_tail(n - 2, b),
        _log_student_tail(n - 1, b),
    ]
    return np.logaddexp.reduce(logs)


@dataclass(frozen=True)
class BestSet(Tail):
    """Theorem 3, or its sharper form, with the thresholds chosen afresh for each level or deviation."""

    n: int
    rms: float
    delta3: float
    published: bool

    def radius(self, y: Floats, sides: int) -> Floats:
        return self._search(lambda tail: tail.radius(y[..., None], sides))

    def exponent(self, t: Floats, sides: int) -> Floats:
        return -self._search(lambda tail: -tail.exponent(t[..., None], sides))

    def _at(self, log_rarities: Floats) -> Restricted:
        """Each of K's conditions fails with probability about exp(-rarity), by Chernoff's bound."""
        n, (for_s, for_q, for_a, for_b) = self.n, np.exp(log_rarities)
        for_s, for_b = (for_s + math.log(n)) / (n - 2), (for_b + math.log(n)) / (n - 2)
        thresholds = (
            (n - 2) * np.exp(-2 * np.sqrt(for_s) - 2 * for_s),
            n - 1 + 2 * np.sqrt((n - 1) * for_q) + 2 * for_q,
            np.sqrt(2 * for_a / n),
            np.sqrt(np.expm1(2 * for_b)),
        )
        outside = np.minimum(log_outside(n, *thresholds), 0.0)
        return Restricted(lipschitz(n, *thresholds), outside, self.rms, self.delta3, self.published)

    def _search(self, cost: Callable[[Restricted], Floats]) -> Floats:
        """Start from the best common rarity, then move the four apart by a pattern search."""
        _, common = minimise(lambda u: cost(self._at(np.array([u] * 4))), 0, math.log(self.n) + 7, rounds=3)
        best = np.array([common[..., None]] * 4)
        for step in 0.82 ** np.arange(28):
            trials = best + step * np.expand_dims(MOVES, tuple(range(1, best.ndim - 1)))
            costs = np.fmin(cost(self._at(trials)), np.inf)
            best = pick(trials, costs.argmin(axis=-1)[None])
        return costs.min(axis=-1)


def _log_chi2_tail(freedom: int, x: Floats, exact: Callable[[int, Floats], Floats]) -> Floats:
    """The tail beyond x. The envelope is the density of the logarithm over its logarithmic slope."""
    gap, ratio = (x - freedom) / freedom, x / freedom
    divergence = gap - np.where(ratio < 0.5, np.log(ratio), np.log1p(gap))
    envelope = -freedom / 2 * divergence - np.log(np.abs(gap) * math.sqrt(math.pi * freedom))
    return envelope if freedom > LARGEST_EXACT else _unless_underflow(exact(freedom, x), envelope)


def _log_student_tail(freedom: int, b: Floats) -> Floats:
    """P(|t| > b sqrt(freedom)), with Mills' ratio as the envelope."""
    envelope = -(freedom - 1) / 2 * np.log1p(b**2) - np.log(b * math.sqrt(math.pi * freedom / 2))
    if freedom > LARGEST_EXACT:
        return envelope
    return _unless_underflow(2 * scipy.special.stdtr(freedom, -b * math.sqrt(freedom)), envelope)


def _unless_underflow(probability: Floats, log_envelope: Floats) -> Floats:
    return np.where(probability > 1e-280, np.log(probability), log_envelope)
