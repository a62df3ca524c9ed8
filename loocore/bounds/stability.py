"""The constants that the general theorems take: the paper's Assumption 1, as numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from loocore.bounds.arguments import real
from loocore.bounds.gradient import GradientBound
from loocore.core.inputs import check_count
from loocore.core.lazy import scipy
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Floats

Rate = float | Callable[[int], float]
RATES = ("delta1", "delta1_slope", "delta2", "delta3", "c", "d")


@dataclass(frozen=True)
class Size:
    """What is known of |Z|: its root mean square, the law's log-Sobolev constant, and perhaps a maximum."""

    rms: float
    log_sobolev: float
    maximum: float = math.inf

    def norm(self, p: float | Floats) -> Floats:
        """A bound on the L^p norm (Lemma 3)."""
        return np.minimum(np.sqrt(self.rms**2 + self.log_sobolev * np.maximum(p - 2, 0)), self.maximum)

    def quantile(self, y: Floats) -> Floats:
        """A value exceeded with probability at most exp(-y) (Herbst)."""
        return np.minimum(self.rms + np.sqrt(2 * self.log_sobolev * y), self.maximum)


class NormalSize(Size):
    """The exact law of |Z| for a centred normal Z."""

    def norm(self, p: float | Floats) -> Floats:
        log_moment = scipy.special.gammaln((p + 1) / 2) - math.log(math.pi) / 2
        return self.rms * math.sqrt(2) * np.exp(log_moment / p)

    def quantile(self, y: Floats) -> Floats:
        return -self.rms * scipy.special.ndtri_exp(-y - math.log(2))


@dataclass(frozen=True)
class Terms:
    """H - EH as three terms: the deleted fits, the held-out points and the full fit.

    At the test point z, the first term's gradient bound has `slope * |z|` added to it.
    """

    deleted: GradientBound
    held_out: GradientBound
    full: GradientBound
    slope: float
    size: Size
    bias: float

    def growth(self, size: float | Floats) -> float | Floats:
        """What |z| = `size` adds to the first gradient bound. With no slope it is 0, even at infinity."""
        return self.slope * size if self.slope else 0.0

    def at_size(self, size: float) -> tuple[GradientBound, GradientBound, GradientBound]:
        a = self.deleted.a + float(self.growth(size))
        return replace(self.deleted, a=a), self.held_out, self.full


@dataclass(frozen=True, kw_only=True)
@quiet_methods
class Stability:
    """The constants of a model, a loss and a law that the theorems take: the paper's Assumption 1.

    With D the r training rows and z a test point:

        |grad_D loss| <= delta1(r) + delta1_slope(r) |z| + delta2(r) |D|
        |grad_z E_D loss| <= c(r) + d(r) |z|
        |E H| <= delta3(n)

    These must hold on the whole space, not only where the law lives. A number in place of a function must
    hold at both n - 1 and n. `first - second` gives constants for the difference of two models' losses.

    Parameters
    ----------
    log_sobolev : float
        sigma^2, the log-Sobolev constant of one row's law.
    second_moment : float
        E|Z|^2, about the origin that |z| and |D| use.
    delta1, delta3, c : float or callable
        Each a number, at least 0, or a function of the sample size.
    delta1_slope, delta2, d : float or callable, default 0
        Likewise.
    z_maximum : float, optional
        An upper bound on the |z| of the first line, which sharpens the bounds.
    z_sd : float, optional
        The standard deviation of that z, if it is a centred normal. It excludes `z_maximum`.

    Examples
    --------
    >>> from loocore import bounds
    >>> squared_mean = bounds.Stability(
    ...     log_sobolev=1, second_moment=1, delta1=0, delta1_slope=lambda r: 2 / r**0.5,
    ...     delta2=lambda r: 2 / r, c=0, d=2, delta3=lambda n: 1 / (n * (n - 1)), z_sd=1,
    ... )
    >>> round(bounds.stability_bound(squared_mean, 490).radius(0.95), 2)
    1.56
    """

    log_sobolev: float
    second_moment: float
    delta1: Rate
    delta3: Rate
    c: Rate
    delta1_slope: Rate = 0.0
    delta2: Rate = 0.0
    d: Rate = 0.0
    z_maximum: float | None = None
    z_sd: float | None = None

    def __post_init__(self) -> None:
        optional = [name for name in ("z_maximum", "z_sd") if getattr(self, name) is not None]
        for name in ("log_sobolev", "second_moment", *optional):
            real(name, getattr(self, name), strict=True)
        if len(optional) > 1:
            raise ValueError("give z_maximum or z_sd, not both: a normal variable has no maximum")
        for name in RATES:
            if not callable(getattr(self, name)):
                real(name, getattr(self, name))

    def rate(self, name: str, r: int) -> float:
        """One of the constants, at a sample size.

        Parameters
        ----------
        name : {"delta1", "delta1_slope", "delta2", "delta3", "c", "d"}
            Which constant.
        r : int
            The sample size.

        Returns
        -------
        float
            Its value.

        Raises
        ------
        ValueError
            If the value is negative or not finite.

        Examples
        --------
        >>> from loocore import bounds
        >>> absolute_mean = bounds.Stability(
        ...     log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: 1 / (n - 1)
        ... )
        >>> round(absolute_mean.rate("delta1", 100), 3)
        0.1
        """
        rate = getattr(self, name)
        return real(f"{name}({r})", rate(r) if callable(rate) else rate)

    def terms(self, n: int) -> Terms:
        """Split H - EH into the three terms that the theorems bound.

        Parameters
        ----------
        n : int
            The number of rows, at least 2.

        Returns
        -------
        Terms
            Its `deleted`, `held_out` and `full` are each a `GradientBound`, and its `bias` is delta3(n).
            At the test point z, `slope * |z|` is to be added to `deleted.a`.

        Examples
        --------
        >>> from loocore import bounds
        >>> absolute_mean = bounds.Stability(
        ...     log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: 1 / (n - 1)
        ... )
        >>> terms = absolute_mean.terms(100)
        >>> terms.deleted.r, round(terms.held_out.a, 3)
        (99, 0.1)
        """
        n, rate = check_count(n, "n", 2), self.rate
        law = self.log_sobolev, self.second_moment
        if self.z_sd:
            size: Size = NormalSize(self.z_sd, self.log_sobolev)
        else:
            size = Size(math.sqrt(self.second_moment), self.log_sobolev, self.z_maximum or math.inf)
        mean_delta1 = rate("delta1", n) + rate("delta1_slope", n) * float(size.norm(1))
        return Terms(
            deleted=GradientBound(rate("delta1", n - 1), rate("delta2", n - 1), n - 1, *law),
            held_out=GradientBound(rate("c", n - 1) / math.sqrt(n), rate("d", n - 1) / n, n, *law),
            full=GradientBound(mean_delta1, rate("delta2", n), n, *law),
            slope=rate("delta1_slope", n - 1),
            size=size,
            bias=rate("delta3", n),
        )

    def __sub__(self, other: "Stability") -> "Stability":
        """Constants for the difference of two models' losses on the same data, by the triangle inequality."""
        if not isinstance(other, Stability):
            return NotImplemented
        shared = ("log_sobolev", "second_moment", "z_maximum", "z_sd")
        if any(getattr(self, name) != getattr(other, name) for name in shared):
            raise ValueError(f"the two models must share one law and origin: the same {', '.join(shared)}")

        def total(name: str) -> Rate:
            return lambda r: self.rate(name, r) + other.rate(name, r)

        return replace(self, **{name: total(name) for name in RATES})  # type: ignore[arg-type]


@quietly
def truncation(constant: float, power: float, level: float, coordinates: int = 1) -> Callable[[int], float]:
    """delta1 after clipping the data.

    Parameters
    ----------
    constant, power : float
        Numbers, at least 0, with |grad loss| <= constant |D|^power / r^((power + 1) / 2).
    level : float
        Each coordinate is clipped to [-level, level].
    coordinates : int, default 1
        The numbers in one row.

    Returns
    -------
    callable
        delta1 as a function of r, for `Stability`. delta2 is then 0; c and delta3 are still yours to give.

    Examples
    --------
    >>> from loocore import bounds
    >>> delta1 = bounds.truncation(constant=2, power=1, level=3)
    >>> round(delta1(100), 3)
    0.6
    """
    largest_row = real("level", level, strict=True) * math.sqrt(check_count(coordinates, "coordinates", 1))
    numerator = real("constant", constant) * largest_row ** real("power", power)
    return lambda r: numerator / math.sqrt(r)
