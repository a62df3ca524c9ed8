"""What a bound may use of a law, with a clear error where the law does not say."""

import math

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import NoBoundError
from loocore.core.types import Floats
from loocore.laws import Law, as_law


class Population:
    """A law's shape and constants. Arrays have an entry for each coordinate, the response last."""

    def __init__(self, law: Law) -> None:
        self.law = as_law(law)
        sample = self.law.sample(2, rng=0)  # the only way to learn the shape of a user's law
        X, *y = sample if isinstance(sample, tuple) else (sample,)
        self.columns, self.responses = X[0].size, y[0][0].size if y else 0

    def require(self, *, responses: int, columns: int | None = None) -> None:
        if self.responses != responses:
            kind = "a regression law with one response" if responses else "a law without a response"
            raise NoBoundError(f"it needs {kind}")
        if columns not in (None, self.columns):
            raise NoBoundError(f"it needs a law whose X has {columns} column(s), not {self.columns}")

    def bandwidths(self, bandwidth: ArrayLike | None) -> Floats:
        """One bandwidth for each column."""
        if bandwidth is None:
            raise NoBoundError("it needs a fixed bandwidth, chosen without the data")
        if np.size(bandwidth) not in (1, self.columns):
            raise ValueError(f"there are {np.size(bandwidth)} bandwidths for {self.columns} column(s)")
        return np.full(self.columns, bandwidth, dtype=np.float64)

    def declares(self, name: str) -> bool:
        return getattr(self.law, name, None) is not None

    @property
    def log_sobolev(self) -> float:
        return float(self._declared("log_sobolev", 1)[0])

    @property
    def mean(self) -> Floats:
        return self._declared("mean", self.columns + self.responses)

    @property
    def variance(self) -> Floats:
        """The variances, or else the log-Sobolev constant, which none exceeds."""
        size = self.columns + self.responses
        return (
            self._declared("variance", size) if self.declares("variance") else np.full(size, self.log_sobolev)
        )

    @property
    def last_rms(self) -> float:
        """The root mean square, about 0, of the last coordinate."""
        return math.hypot(self.mean[-1], math.sqrt(self.variance[-1]))

    @property
    def first_fourth_moment(self) -> float:
        """A bound on the central fourth moment of the first coordinate (Lemma 3)."""
        return float(self.variance[0] + 2 * self.log_sobolev) ** 2

    @property
    def assumption(self) -> str:
        return f"the law has a log-Sobolev constant of at most {self.log_sobolev:.4g}, and its stated moments"

    def _declared(self, name: str, size: int) -> Floats:
        if not self.declares(name):
            raise NoBoundError(f"it needs the law's {name}: declare it with laws.Custom(sampler, {name}=...)")
        values = np.atleast_1d(getattr(self.law, name))
        if values.size != size:
            raise ValueError(f"the law's {name} has {values.size} entries, but it has {size} coordinate(s)")
        if name != "mean" and not np.all((values > 1e-100) & (values < 1e100)):  # squares must not underflow
            raise NoBoundError(f"the law's {name} must be between 1e-100 and 1e100: rescale the data")
        return values
