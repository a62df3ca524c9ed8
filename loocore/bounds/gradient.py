"""The paper's tools for one function of the data: Lemmas 2 and 3, Corollary 2 and Theorem 4."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import real, reals
from loocore.bounds.result import PAPER, Bound
from loocore.bounds.tails import TwoRegimes
from loocore.inputs import check_count
from loocore.quiet import quiet_methods, quietly
from loocore.types import Floats


@dataclass(frozen=True)
@quiet_methods
class GradientBound:
    """A function F of r independent observations D, with |grad F| <= a + b |D|. `second_moment` is E|Z|^2."""

    a: float
    b: float
    r: int
    log_sobolev: float
    second_moment: float

    def __post_init__(self) -> None:
        check_count(self.r, "r", 1)
        for name in ("a", "b", "log_sobolev", "second_moment"):
            real(name, getattr(self, name))

    def log_mgf(self, rate: ArrayLike) -> Any:
        """Lemma 2: a bound on log E exp(rate (F - EF)), infinite outside the lemma's range."""
        rates, tail = reals("rate", rate, -math.inf), self.tail(lipschitz=self.b == 0)
        return np.where(np.abs(rates) * tail.exponential <= 2, (tail.gaussian * rates / 2) ** 2, np.inf)[()]

    def log_theta(self, t: ArrayLike) -> Any:
        """The logarithm of the rate function Theta_r(t; a, b)."""
        with np.errstate(all="ignore"):  # a zero denominator stands for infinity
            return -self.tail().exponent(reals("t", t), 1)

    def corollary2(self) -> Bound:
        """Corollary 2: a bound on F - EF."""
        assumptions = ("the law has the given log-Sobolev constant", "|grad F| <= a + b |D| everywhere")
        return Bound.of("paper", "Corollary 2", PAPER, assumptions, self.tail(lipschitz=self.b == 0))

    def data_norm(self, p: ArrayLike) -> Any:
        """Lemma 3: Q_(r,p), a bound on the L^p norm of |D|, for p >= 2."""
        return np.sqrt(self.r * self.second_moment + self.log_sobolev * (reals("p", p, 2) - 2))

    def moment(self, p: ArrayLike) -> Any:
        """Lemma 3: a bound on the L^p norm of F - EF, for p >= 2."""
        return np.sqrt(self.log_sobolev * (reals("p", p, 2) - 1)) * (self.a + self.b * self.data_norm(p))

    def variance(self) -> float:
        """The Poincare inequality's bound on Var F."""
        return float(self.moment(2) ** 2)

    def tail(self, extra: float | Floats = 0.0, *, lipschitz: bool = False) -> TwoRegimes:
        """Theta with a + extra for a, or the Gaussian tail, 4 times faster, that holds when b = 0."""
        spread = np.hypot(self.a + extra, self.b * math.sqrt(2 * self.r * self.second_moment))
        factor = 2 if lipschitz else 8
        return TwoRegimes(math.sqrt(factor * self.log_sobolev) * spread, 8 * self.log_sobolev * self.b)


@quietly
def theorem4(scale: float, n: int) -> Bound:
    """Theorem 4: a bound on the error of the mean of n sub-exponential variables."""
    spread = 2 * real("scale", scale) / check_count(n, "n", 1)
    assumption = "E exp(s (X - EX)) <= exp(scale^2 s^2 / 2) for |s| <= 1 / scale"
    return Bound.of("paper", "Theorem 4", PAPER, (assumption,), TwoRegimes(math.sqrt(spread * scale), spread))
