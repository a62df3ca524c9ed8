"""The paper's tools for one function of the data: Lemmas 2 and 3, Corollary 2 and Theorem 4."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import real, reals
from loocore.bounds.result import PAPER, Bound
from loocore.bounds.tails import TwoRegimes
from loocore.core.inputs import check_count
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Floats


@dataclass(frozen=True)
@quiet_methods
class GradientBound:
    """The paper's tools for a function F of r independent rows D, with |grad F| <= a + b |D| everywhere.

    Parameters
    ----------
    a, b : float
        The constants of the gradient bound, at least 0.
    r : int
        The number of rows.
    log_sobolev : float
        sigma^2, the log-Sobolev constant of one row's law.
    second_moment : float
        E|Z|^2 for one row Z.

    Examples
    --------
    >>> from loocore import bounds
    >>> mean = bounds.GradientBound(a=0.1, b=0, r=100, log_sobolev=1, second_moment=1)  # of 100 normals
    >>> round(mean.variance(), 4)
    0.01
    """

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
        """The paper's Lemma 2: a bound on log E exp(rate (F - EF)).

        Parameters
        ----------
        rate : float or array_like
            Of either sign.

        Returns
        -------
        float or ndarray
            Shaped like `rate`. It is infinite where |rate| > 1 / (4 sigma^2 b).

        Examples
        --------
        >>> from loocore import bounds
        >>> f = bounds.GradientBound(a=0.1, b=0.002, r=100, log_sobolev=1, second_moment=1)
        >>> f.log_mgf([10, 200]).round(2).tolist()
        [2.16, inf]
        """
        rates, tail = reals("rate", rate, -math.inf), self.tail(lipschitz=self.b == 0)
        return np.where(np.abs(rates) * tail.exponential <= 2, (tail.gaussian * rates / 2) ** 2, np.inf)[()]

    def log_theta(self, t: ArrayLike) -> Any:
        """The logarithm of the paper's rate function Theta_r(t; a, b), which bounds P(F - EF > t).

        Parameters
        ----------
        t : float or array_like
            The deviation, at least 0.

        Returns
        -------
        float or ndarray
            Shaped like `t`.

        Examples
        --------
        >>> from loocore import bounds
        >>> f = bounds.GradientBound(a=0.1, b=0.002, r=100, log_sobolev=1, second_moment=1)
        >>> print(f"{f.log_theta(0.5):.2f}")
        -2.89
        """
        with np.errstate(all="ignore"):  # a zero denominator stands for infinity
            return -self.tail().exponent(reals("t", t), 1)

    def corollary2(self) -> Bound:
        """The paper's Corollary 2: P(F - EF > t) <= Theta(t), or exp(-t^2 / (2 sigma^2 a^2)) if b = 0.

        Returns
        -------
        Bound
            A bound with F - EF in place of H.

        Examples
        --------
        >>> from loocore import bounds
        >>> f = bounds.GradientBound(a=0.1, b=0.002, r=100, log_sobolev=1, second_moment=1)
        >>> round(f.corollary2().radius(0.95), 3)
        0.565
        """
        assumptions = ("the law has the given log-Sobolev constant", "|grad F| <= a + b |D| everywhere")
        return Bound.of("paper", "Corollary 2", PAPER, assumptions, self.tail(lipschitz=self.b == 0))

    def data_norm(self, p: ArrayLike) -> Any:
        """The paper's Lemma 3: Q_(r,p), a bound on the L^p norm of |D|.

        Parameters
        ----------
        p : float or array_like
            The order, at least 2.

        Returns
        -------
        float or ndarray
            Shaped like `p`.

        Examples
        --------
        >>> from loocore import bounds
        >>> f = bounds.GradientBound(a=0.1, b=0.002, r=100, log_sobolev=1, second_moment=1)
        >>> f.data_norm([2, 4]).round(2).tolist()
        [10.0, 10.1]
        """
        return np.sqrt(self.r * self.second_moment + self.log_sobolev * (reals("p", p, 2) - 2))

    def moment(self, p: ArrayLike) -> Any:
        """The paper's Lemma 3: a bound on the L^p norm of F - EF.

        Parameters
        ----------
        p : float or array_like
            The order, at least 2.

        Returns
        -------
        float or ndarray
            Shaped like `p`.

        Examples
        --------
        >>> from loocore import bounds
        >>> f = bounds.GradientBound(a=0.1, b=0.002, r=100, log_sobolev=1, second_moment=1)
        >>> f.moment([2, 4]).round(3).tolist()
        [0.12, 0.208]
        """
        return np.sqrt(self.log_sobolev * (reals("p", p, 2) - 1)) * (self.a + self.b * self.data_norm(p))

    def variance(self) -> float:
        """The Poincare inequality's bound on Var F.

        Returns
        -------
        float
            The square of `moment(2)`.

        Examples
        --------
        >>> from loocore import bounds
        >>> f = bounds.GradientBound(a=0.1, b=0.002, r=100, log_sobolev=1, second_moment=1)
        >>> round(f.variance(), 4)
        0.0144
        """
        return float(self.moment(2) ** 2)

    def tail(self, extra: float | Floats = 0.0, *, lipschitz: bool = False) -> TwoRegimes:
        """The rate function Theta, as the theorems use it. For a radius or a probability, use `corollary2`.

        Parameters
        ----------
        extra : float or ndarray, default 0
            Added to `a`.
        lipschitz : bool, default False
            Take the Gaussian tail, whose exponent is 4 times larger. It is valid only when b = 0.

        Returns
        -------
        loocore.bounds.tails.TwoRegimes
            The tail exp(-min((t / gaussian)^2, t / exponential)), with those two scales as attributes.

        Examples
        --------
        >>> from loocore import bounds
        >>> f = bounds.GradientBound(a=0.1, b=0.002, r=100, log_sobolev=1, second_moment=1)
        >>> print(f"{f.tail().gaussian:.3f} {f.tail().exponential:.3f}")
        0.294 0.016
        """
        spread = np.hypot(self.a + extra, self.b * math.sqrt(2 * self.r * self.second_moment))
        factor = 2 if lipschitz else 8
        return TwoRegimes(math.sqrt(factor * self.log_sobolev) * spread, 8 * self.log_sobolev * self.b)


@quietly
def theorem4(scale: float, n: int) -> Bound:
    """The paper's Theorem 4: a bound on the error of the mean of n independent sub-exponential copies of X.

    Parameters
    ----------
    scale : float
        A number with E exp(s (X - EX)) <= exp(scale^2 s^2 / 2) for |s| <= 1 / scale.
    n : int
        The number of copies.

    Returns
    -------
    Bound
        A bound with the mean minus EX in place of H.

    Examples
    --------
    >>> from loocore import bounds
    >>> round(bounds.theorem4(scale=2, n=1000).radius(0.95), 3)
    0.172
    """
    spread = 2 * real("scale", scale) / check_count(n, "n", 1)
    assumption = "E exp(s (X - EX)) <= exp(scale^2 s^2 / 2) for |s| <= 1 / scale"
    return Bound.of("paper", "Theorem 4", PAPER, (assumption,), TwoRegimes(math.sqrt(spread * scale), spread))
