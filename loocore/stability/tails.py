"""Tail conditions on the loss, and the concentration that each gives.

They bound D = sup_b |Q(b, z) - Q(b, z')| for independent rows z and z', directly or through an envelope:
any F with 0 <= Q(b, z) <= F(z) for every predictor b of the class.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.arrays import norms
from loocore.core.inputs import check_count, check_level, check_number
from loocore.core.lazy import scipy
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Floats
from loocore.stability.arguments import finite_array
from loocore.stability.report import plug_in_if


@quietly
def orlicz_norm(values: ArrayLike, nu: float = 2.0, *, weights: ArrayLike | None = None) -> float:
    """The Orlicz norm of a sample, which is finite even when its population's is not.

    Parameters
    ----------
    values : array_like of shape (n,)
        The sample.
    nu : float, default 2
        From 1 (sub-exponential) to 2 (sub-Gaussian).
    weights : array_like of shape (n,), optional
        Non-negative masses, for the norm of a discrete law or of a quadrature rule.

    Returns
    -------
    float
        The u with mean(exp((|values| / u)^nu)) = 2.

    Examples
    --------
    >>> from loocore import stability
    >>> round(stability.orlicz_norm([0, 1], weights=[0.9, 0.1]), 3)
    0.646
    """
    nu = _check_nu(nu)
    sizes = np.abs(finite_array(values, "values"))
    masses = np.ones_like(sizes) if weights is None else finite_array(weights, "weights")
    if masses.shape != sizes.shape or masses.min() < 0 or masses.max() == 0:
        raise ValueError("weights must hold one non-negative number for each value, and not all 0")
    sizes, logs = sizes[masses > 0], np.log(masses[masses > 0])
    if (largest := float(sizes.max())) == 0:
        return 0.0
    powers, logs = (sizes / largest) ** nu, logs - scipy.special.logsumexp(logs) - math.log(2)
    # The rate (largest / u)^nu is at least ln 2, and at most what the largest value needs alone.
    most = 1 - logs[sizes.argmax()]
    rate = scipy.optimize.brentq(lambda r: scipy.special.logsumexp(r * powers + logs), 0.5, most, xtol=1e-15)
    return largest / rate ** (1 / nu)


@dataclass(frozen=True)
@quiet_methods
class Tail(ABC):
    """A tail condition: the abstract base of `Bounded`, `Orlicz` and `Variance`.

    Each limits D = sup_b |Q(b, z) - Q(b, z')|, where Q(b, z) is the loss of predictor b at row z, and z and
    z' are independent. An envelope is any F with 0 <= Q(b, z) <= F(z) for every b.

    Parameters
    ----------
    estimated : bool, default False
        True if the constant came from the data. That voids guarantees.

    Examples
    --------
    >>> from loocore import stability
    >>> isinstance(stability.Bounded(1), stability.Tail)
    True
    """

    estimated: bool = field(default=False, kw_only=True)

    def deviation(self, squares: float, largest: float, varpi: float = 0.1) -> float:
        """How far above its mean a function of independent rows can go.

        Parameters
        ----------
        squares, largest : float
            sum a_i^2 and max a_i, where replacing row i moves the function by at most a_i D.
        varpi : float, default 0.1
            The probability that the bound fails.

        Returns
        -------
        float
            The bound on the excess.

        Examples
        --------
        >>> from loocore import stability
        >>> round(stability.Bounded(1).deviation(squares=0.01, largest=0.01, varpi=0.05), 3)
        0.122
        """
        squares, largest = check_number(squares, "squares"), check_number(largest, "largest")
        return self._deviation(squares, largest, check_level(varpi, "varpi"))

    def mean_deviation(self, n: int, varpi: float = 0.1) -> float:
        """The `deviation` of a mean of independent rows.

        Parameters
        ----------
        n : int
            The number of rows.
        varpi : float, default 0.1
            The probability that the bound fails.

        Returns
        -------
        float
            `deviation(1 / n, 1 / n, varpi)`.

        Examples
        --------
        >>> from loocore import stability
        >>> round(stability.Bounded(1).mean_deviation(100), 3)
        0.107
        """
        share = 1 / check_count(n, "n")
        return self.deviation(share, share, varpi)

    def variance(self, squares: float) -> float:
        """A bound on the variance of the function that `deviation` describes.

        Parameters
        ----------
        squares : float
            sum a_i^2, as for `deviation`.

        Returns
        -------
        float
            The bound.

        Examples
        --------
        >>> from loocore import stability
        >>> round(stability.Bounded(1).variance(squares=0.01), 4)
        0.0025
        """
        return check_number(squares, "squares") * self._spread**2

    @property
    def plug_ins(self) -> tuple[str, ...]:
        return plug_in_if(self.estimated, "the tail constant")

    @property
    @abstractmethod
    def _spread(self) -> float: ...

    @abstractmethod
    def _deviation(self, squares: float, largest: float, varpi: float) -> float: ...

    def _admit(self, gap: float) -> None:
        """Raise if two losses of one predictor that lie `gap` apart refute the condition."""
        return


@dataclass(frozen=True)
@quiet_methods
class Bounded(Tail):
    """A bounded loss: D <= `width`, with D as in `Tail`. It uses McDiarmid's inequality.

    Parameters
    ----------
    width : float
        M, for a loss in [0, M].
    estimated : bool, default False
        True if the constant came from the data. That voids guarantees.

    Examples
    --------
    >>> from loocore import stability
    >>> round(stability.Bounded(1).mean_deviation(1000), 3)
    0.034
    """

    width: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", check_number(self.width, "width", zero=True))

    @classmethod
    def estimate(cls, envelope: ArrayLike) -> "Bounded":
        """A plug-in condition, which voids guarantees.

        Parameters
        ----------
        envelope : array_like of shape (n,)
            At each row, a non-negative bound on the loss of every predictor.

        Returns
        -------
        Bounded
            Its `width` is the largest value.

        Examples
        --------
        >>> from loocore import stability
        >>> stability.Bounded.estimate([0.2, 1.5, 0.7]).width
        1.5
        """
        return cls(_check_envelope(envelope).max(), estimated=True)

    @property
    def _spread(self) -> float:
        return self.width / 2

    def _deviation(self, squares: float, largest: float, varpi: float) -> float:
        return self.width * math.sqrt(-squares * math.log(varpi) / 2)

    def _admit(self, gap: float) -> None:
        if gap > self.width * (1 + 1e-12) and not self.estimated:
            raise ValueError(f"tail is Bounded({self.width:g}), but two losses differ by {gap:g}")


@dataclass(frozen=True)
@quiet_methods
class Orlicz(Tail):
    """A loss with a sub-exponential or sub-Gaussian tail.

    Parameters
    ----------
    nu : float
        From 1 (sub-exponential) to 2 (sub-Gaussian).
    sigma : float
        At least the Orlicz norm of D, or sqrt(2) times that of an envelope. `Tail` defines both.
    estimated : bool, default False
        True if the constant came from the data. That voids guarantees.

    Examples
    --------
    >>> from loocore import stability
    >>> round(stability.Orlicz(nu=2, sigma=1.5).mean_deviation(1000), 3)
    0.102
    """

    nu: float
    sigma: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "nu", _check_nu(self.nu))
        object.__setattr__(self, "sigma", check_number(self.sigma, "sigma", zero=True))

    @classmethod
    def estimate(cls, envelope: ArrayLike, nu: float = 1.0) -> "Orlicz":
        """A plug-in condition, which voids guarantees.

        Parameters
        ----------
        envelope : array_like of shape (n,)
            At each row, a non-negative bound on the loss of every predictor.
        nu : float, default 1
            From 1 (sub-exponential) to 2 (sub-Gaussian).

        Returns
        -------
        Orlicz
            Its `sigma` is sqrt(2) times the `orlicz_norm` of the values.

        Examples
        --------
        >>> from loocore import stability
        >>> round(stability.Orlicz.estimate([0.2, 1.5, 0.7]).sigma, 2)
        1.86
        """
        return cls(nu, math.sqrt(2) * orlicz_norm(_check_envelope(envelope), nu), estimated=True)

    @property
    def _spread(self) -> float:
        return self.sigma / math.sqrt(2)

    def _deviation(self, squares: float, largest: float, varpi: float) -> float:
        exponent = -math.log(varpi)
        if self.nu == 2 or 2 * exponent * largest**2 <= squares:
            return self.sigma * math.sqrt(2 * squares * exponent)
        return self.sigma * (largest * exponent + squares / (2 * largest))


@dataclass(frozen=True)
@quiet_methods
class Variance(Tail):
    """A loss with a finite variance, for heavy tails. It uses Efron-Stein, then Cantelli.

    Parameters
    ----------
    sd : float
        Its square is at least E D^2 / 2, or E F^2 for an envelope F. `Tail` defines both.
    estimated : bool, default False
        True if the constant came from the data. That voids guarantees.

    Examples
    --------
    >>> from loocore import stability
    >>> round(stability.Variance(3.0).mean_deviation(1000), 3)
    0.285
    """

    sd: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "sd", check_number(self.sd, "sd", zero=True))

    @classmethod
    def estimate(cls, envelope: ArrayLike) -> "Variance":
        """A plug-in condition, which voids guarantees.

        Parameters
        ----------
        envelope : array_like of shape (n,)
            At each row, a non-negative bound on the loss of every predictor.

        Returns
        -------
        Variance
            Its `sd` is the root mean square of the values.

        Examples
        --------
        >>> from loocore import stability
        >>> round(stability.Variance.estimate([0.2, 1.5, 0.7]).sd, 2)
        0.96
        """
        values = _check_envelope(envelope)
        return cls(float(norms(values)) / math.sqrt(len(values)), estimated=True)

    @property
    def _spread(self) -> float:
        return self.sd

    def _deviation(self, squares: float, largest: float, varpi: float) -> float:
        return self.sd * math.sqrt(squares * (1 / varpi - 1))


def check_tail(tail: object) -> None:
    if not isinstance(tail, Tail):
        raise TypeError(f"tail must be Bounded(width), Orlicz(nu, sigma) or Variance(sd), not {tail!r}")


def envelope_of(losses: Floats) -> Floats:
    """Each row's largest loss, after the shift that makes all non-negative and leaves D as it is."""
    return losses.reshape(len(losses), -1).max(axis=1) - min(losses.min(), 0.0)


def _check_nu(nu: float) -> float:
    if not 1 <= (number := check_number(nu, "nu")) <= 2:
        raise ValueError(f"nu must be from 1 to 2, not {number}")
    return number


def _check_envelope(envelope: ArrayLike) -> Floats:
    values = finite_array(envelope, "envelope")
    if values.ndim != 1 or values.min() < 0:
        raise ValueError("envelope must hold one non-negative number a row")
    return values
