"""Laws of one observation: each samples itself and knows its log-Sobolev constant and moments.

An observation Z is a number, or for a regression law the vector (X..., Y). `mean` and `variance` have one
entry for each coordinate of Z. `log_sobolev` is a sigma^2 with Ent(f^2) <= 2 sigma^2 E|grad f|^2 in those
coordinates.
"""

from __future__ import annotations  # naming numpy.random would import it

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from loocore.core.inputs import check_count, require_unmasked
from loocore.core.quiet import quiet_methods
from loocore.core.types import Floats, Seed

__all__ = ["Custom", "GaussianLinear", "Law", "NoisySine", "Normal", "SineOfUniform", "Uniform"]

Sample = Floats | tuple[Floats, Floats]


@quiet_methods
class Law(ABC):
    """The law of one observation, for `simulate` and `bound`. To make your own, use `Custom`.

    Attributes
    ----------
    mean, variance : float or sequence of float
        An entry for each coordinate of the observation, the response last.
    log_sobolev : float
        A sigma^2 with Ent(f^2) <= 2 sigma^2 E|grad f|^2. In a `Custom` law, all three may be None.

    Examples
    --------
    >>> from loocore import laws
    >>> law = laws.Normal(sd=2)
    >>> isinstance(law, laws.Law), law.variance, law.log_sobolev
    (True, 4.0, 4.0)
    """

    def sample(self, n: int, rng: Seed = None) -> Sample:
        """Draw independent observations.

        Parameters
        ----------
        n : int
            How many.
        rng : int or numpy.random.Generator, optional
            A seed or generator. By default each call draws differently.

        Returns
        -------
        ndarray or tuple of ndarray
            `x`, or `(X, y)` for a regression law. Each has n rows.

        Examples
        --------
        >>> from loocore import laws
        >>> laws.Normal().sample(3, rng=0).round(2)
        array([ 0.13, -0.13,  0.64])
        """
        return self._draw(check_count(n, "n", 0), np.random.default_rng(rng))

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> Sample: ...

    def _store(self, name: str, *, positive: bool = False, vector: bool = False) -> None:
        """Check a field and keep it as a float or a tuple of floats, so that laws compare and hash."""
        given = getattr(self, name)
        value = np.asarray(given)
        most_axes = 1 if vector else 0
        if value.dtype.kind not in "iuf" or value.ndim > most_axes or value.size == 0:
            kind = "a real number or a non-empty 1-D sequence of them" if vector else "a real number"
            raise TypeError(f"{name} must be {kind}, got {given!r}")
        if not np.isfinite(value).all() or (positive and (value <= 0).any()):
            wanted = "finite and positive" if positive else "finite"
            raise ValueError(f"{name} must be {wanted}, got {given!r}")
        object.__setattr__(self, name, tuple(map(float, value)) if value.ndim else float(value))


@dataclass(frozen=True)
@quiet_methods
class Normal(Law):
    """The normal law.

    Parameters
    ----------
    mean : float, default 0
        The centre.
    sd : float, default 1
        The standard deviation, which must be positive.

    Examples
    --------
    >>> from loocore import laws
    >>> laws.Normal(mean=10, sd=2).sample(3, rng=0).round(2)
    array([10.25,  9.74, 11.28])
    """

    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        self._store("mean")
        self._store("sd", positive=True)

    def _draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.normal(self.mean, self.sd, n)

    @property
    def variance(self) -> float:
        return self.sd**2

    @property
    def log_sobolev(self) -> float:
        return self.variance


@dataclass(frozen=True)
@quiet_methods
class Uniform(Law):
    """The uniform law on (low, high).

    Parameters
    ----------
    low, high : float
        The ends, finite and with low < high.

    Examples
    --------
    >>> from loocore import laws
    >>> laws.Uniform(0, 10).sample(3, rng=0).round(2)
    array([6.37, 2.7 , 0.41])
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        self._store("low")
        self._store("high")
        if not 0 < self.high - self.low < math.inf:
            raise ValueError(f"high - low must be finite and positive, got low={self.low}, high={self.high}")

    def _draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(self.low, self.high, n)

    @property
    def mean(self) -> float:
        return self.low / 2 + self.high / 2

    @property
    def variance(self) -> float:
        return (self.high - self.low) ** 2 / 12

    @property
    def log_sobolev(self) -> float:
        return ((self.high - self.low) / math.pi) ** 2


@dataclass(frozen=True)
@quiet_methods
class SineOfUniform(Law):
    """Z = sin(frequency * U), with U uniform on (0, 1).

    Parameters
    ----------
    frequency : float, default 10
        Positive, in radians.

    Examples
    --------
    >>> from loocore import laws
    >>> laws.SineOfUniform().sample(3, rng=0).round(2)
    array([0.09, 0.43, 0.4 ])
    """

    frequency: float = 10.0

    def __post_init__(self) -> None:
        self._store("frequency", positive=True)

    def _draw(self, n: int, rng: np.random.Generator) -> Floats:
        return np.sin(self.frequency * rng.random(n))

    @property
    def mean(self) -> float:
        return 2 * math.sin(self.frequency / 2) ** 2 / self.frequency

    @property
    def variance(self) -> float:
        w = self.frequency
        if w < 0.01:  # the closed form cancels
            return w**2 / 12 - w**4 / 40 + 17 * w**6 / 6720
        return 0.5 - math.sin(2 * w) / (4 * w) - self.mean**2

    @property
    def log_sobolev(self) -> float:
        """The quantile function is Lipschitz with constant 1 / least density."""
        w = self.frequency
        # The density is (preimages of z) / (w sqrt(1 - z^2)). The count changes only at 0 and sin(w), so the
        # least density is beside one of them. A finished half-wave meets every z of its sign twice.
        waves, phase = divmod(w, math.pi)
        same_sign, other_sign = 2 * (waves // 2), 2 * ((waves + 1) // 2)  # as the unfinished half-wave
        beyond_end = same_sign + 2 if phase > math.pi / 2 else same_sign
        pieces = [(other_sign, 1.0), (same_sign + 1, 1.0), (beyond_end, abs(math.cos(w)))]
        return (w * max(cosine / count for count, cosine in pieces if count) / math.pi) ** 2


@dataclass(frozen=True)
@quiet_methods
class GaussianLinear(Law):
    """Y = intercept + X @ slope + noise * e, with X and e standard normal.

    Parameters
    ----------
    slope : float or sequence of p floats
        A number gives X of shape (n,), and a sequence gives (n, p).
    intercept : float, default 0
        The mean of Y.
    noise : float, default 1
        The standard deviation of Y given X, which must be positive.

    Examples
    --------
    >>> from loocore import laws
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> X.shape, y.shape
    ((200, 2), (200,))
    """

    slope: float | tuple[float, ...]
    intercept: float = 0.0
    noise: float = 1.0

    def __post_init__(self) -> None:
        self._store("slope", vector=True)
        self._store("intercept")
        self._store("noise", positive=True)

    def _draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        X = rng.standard_normal((n, *np.shape(self.slope)))
        return X, np.dot(X, self.slope) + rng.normal(self.intercept, self.noise, n)

    @property
    def mean(self) -> Floats:
        return np.append(np.zeros_like(self.slope), self.intercept)

    @property
    def variance(self) -> Floats:
        return np.append(np.ones_like(self.slope), np.dot(self.slope, self.slope) + self.noise**2)

    @property
    def log_sobolev(self) -> float:
        return _shear_constant(float(np.linalg.norm(self.slope)), self.noise)


@dataclass(frozen=True)
@quiet_methods
class NoisySine(Law):
    """Y = sin(frequency * X) + noise * e, with X and e standard normal.

    Parameters
    ----------
    frequency : float, default 10
        Positive, in radians for a unit of X.
    noise : float, default 1
        The standard deviation of Y given X, which must be positive.

    Examples
    --------
    >>> from loocore import laws
    >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> x.shape, y.shape
    ((300,), (300,))
    """

    frequency: float = 10.0
    noise: float = 1.0

    def __post_init__(self) -> None:
        self._store("frequency", positive=True)
        self._store("noise", positive=True)

    def _draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        x = rng.standard_normal(n)
        return x, np.sin(self.frequency * x) + rng.normal(0.0, self.noise, n)

    @property
    def mean(self) -> Floats:
        return np.zeros(2)

    @property
    def variance(self) -> Floats:
        return np.array([1.0, self.noise**2 - math.expm1(-2 * self.frequency**2) / 2])

    @property
    def log_sobolev(self) -> float:
        return _shear_constant(self.frequency, self.noise)


@dataclass(frozen=True)
@quiet_methods
class Custom(Law):
    """Your own law. `simulate` needs `risk="monte-carlo"` for it.

    Only bounds use the constants. They describe the population: estimates from a sample void the guarantee.

    Parameters
    ----------
    sampler : callable
        `sampler(n, rng)` returns `x`, or the tuple `(X, y)`, with n rows. It must take all its randomness
        from the NumPy generator `rng`.
    log_sobolev : float, optional
        A sigma^2 with Ent(f^2) <= 2 sigma^2 E|grad f|^2. It cannot be below a variance.
    mean, variance : float or sequence of float, optional
        An entry for each coordinate, the response last.

    Examples
    --------
    >>> from loocore import laws
    >>> law = laws.Custom(lambda n, rng: rng.exponential(size=n), mean=1, variance=1)
    >>> law.sample(3, rng=0).round(2)
    array([0.68, 1.02, 0.02])
    """

    sampler: Callable[[int, np.random.Generator], Any]
    log_sobolev: float | None = None
    mean: float | tuple[float, ...] | None = None
    variance: float | tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not callable(self.sampler):
            raise TypeError(f"sampler must be a function of (n, rng), got {self.sampler!r}")
        for name in ("log_sobolev", "mean", "variance"):
            if getattr(self, name) is not None:
                self._store(name, positive=name != "mean", vector=name != "log_sobolev")
        if self.variance is None:
            return
        if self.mean is not None and np.size(self.mean) != np.size(self.variance):
            raise ValueError("mean and variance must each have one entry for every coordinate")
        if self.log_sobolev is not None and self.log_sobolev < np.max(self.variance):
            raise ValueError(f"log_sobolev cannot be below a variance: {self.log_sobolev} < {self.variance}")

    def _draw(self, n: int, rng: np.random.Generator) -> Sample:
        drawn = self.sampler(n, rng)
        given = drawn if isinstance(drawn, tuple) else (drawn,)
        for part in given:
            require_unmasked(part, "the result of the sampler")
        parts = [np.asarray(part) for part in given]
        if len(parts) not in (1, 2) or any(part.shape[:1] != (n,) for part in parts):
            shapes = ", ".join(str(part.shape) for part in parts)
            raise ValueError(
                f"the sampler must return x or a tuple (X, y) with {n} rows, got shapes {shapes}"
            )
        if any(part.dtype.kind not in "biuf" or not np.isfinite(part).all() for part in parts):
            raise ValueError("the sampler must return finite real numbers")
        X, *y = (part.astype(np.float64, copy=False) for part in parts)
        return (X, y[0]) if y else X


def as_law(law: Any) -> Law:
    """A bare sampler stands for a law of which nothing else is known."""
    if isinstance(law, Law):
        return law
    if isinstance(law, type) or not callable(law):
        raise TypeError(
            f"law must be a law such as laws.Normal(), or a function sampler(n, rng), not {law!r}"
        )
    return Custom(law)


def _shear_constant(slope: float, noise: float) -> float:
    """The squared Lipschitz constant of (x, e) -> (x, g(x) + noise * e) when |grad g| <= slope."""
    return (math.hypot(1 + noise, slope) + math.hypot(1 - noise, slope)) ** 2 / 4
