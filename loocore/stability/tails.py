"""Tail conditions on the loss, and the concentration that each gives.

They bound D = sup_b |Q(b, z) - Q(b, z')| for independent rows z and z', directly or through an envelope:
any F with 0 <= Q(b, z) <= F(z) for every predictor b of the class.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from loocore.inputs import check_count, check_level, check_number
from loocore.lazy import scipy
from loocore.leastsquares.design import norms
from loocore.quiet import quiet_methods, quietly
from loocore.stability.arguments import finite_array
from loocore.types import Floats


@quietly
def orlicz_norm(values: ArrayLike, nu: float = 2.0, *, weights: ArrayLike | None = None) -> float:
    """The Orlicz norm: the u with mean(exp((|values| / u)^nu)) = 2, for nu from 1 to 2.

    A sample's norm is finite even when its population's is not. `weights` give the norm of a discrete
    law, or of a quadrature rule.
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
    """A tail condition. Pass `estimated=True` if its constant came from the data: that voids guarantees."""

    estimated: bool = field(default=False, kw_only=True)

    def deviation(self, squares: float, largest: float, varpi: float = 0.1) -> float:
        """How far above its mean a function of independent rows goes, except with probability `varpi`.

        Replacing row i moves the function by at most a_i D. `squares` is sum a_i^2 and `largest` is max a_i.
        """
        squares, largest = check_number(squares, "squares"), check_number(largest, "largest")
        return self._deviation(squares, largest, check_level(varpi, "varpi"))

    def mean_deviation(self, n: int, varpi: float = 0.1) -> float:
        """The `deviation` of a mean of n rows."""
        share = 1 / check_count(n, "n")
        return self.deviation(share, share, varpi)

    def variance(self, squares: float) -> float:
        """A bound on the variance of the function that `deviation` describes."""
        return check_number(squares, "squares") * self._spread**2

    @property
    def plug_ins(self) -> tuple[str, ...]:
        return ("the tail constant",) * self.estimated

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
    """D <= `width`, as for a loss in [0, width]. McDiarmid's inequality."""

    width: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", check_number(self.width, "width", zero=True))

    @classmethod
    def estimate(cls, envelope: ArrayLike) -> "Bounded":
        """A plug-in condition from the envelope's value at each row."""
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
    """`sigma` is at least the Orlicz norm of D, or sqrt(2) times that of an envelope.

    `nu` runs from 1 (sub-exponential) to 2 (sub-Gaussian).
    """

    nu: float
    sigma: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "nu", _check_nu(self.nu))
        object.__setattr__(self, "sigma", check_number(self.sigma, "sigma", zero=True))

    @classmethod
    def estimate(cls, envelope: ArrayLike, nu: float = 1.0) -> "Orlicz":
        """A plug-in condition from the envelope's value at each row."""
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
    """`sd` squared is at least E D^2 / 2, or E F^2 for an envelope. Efron-Stein, then Cantelli."""

    sd: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "sd", check_number(self.sd, "sd", zero=True))

    @classmethod
    def estimate(cls, envelope: ArrayLike) -> "Variance":
        """A plug-in condition from the envelope's value at each row."""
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
