"""The shapes that a tail bound can take."""

import math
from dataclasses import dataclass

import numpy as np

from loocore.bounds.search import invert
from loocore.core.types import Floats


class Tail:
    """P(|H| > t) <= exp(-y) if `sides` is 2; the same for each of H > t and H < -t if it is 1.

    A subclass gives t as a function of y, y as a function of t, or both. A y below 0 says nothing.
    """

    def radius(self, y: Floats, sides: int) -> Floats:
        return invert(lambda t: self.exponent(t, sides), y)[1]

    def exponent(self, t: Floats, sides: int) -> Floats:
        return invert(lambda y: self.radius(y, sides), t)[0]


@dataclass(frozen=True)
class SubGamma(Tail):
    """Each side exceeds bias + sd sqrt(2x) + scale x with probability at most exp(-x)."""

    sd: float
    scale: float = 0.0
    bias: float = 0.0

    def radius(self, y: Floats, sides: int) -> Floats:
        x = y + math.log(sides)
        return self.bias + self.sd * np.sqrt(2 * x) + self.scale * x

    def exponent(self, t: Floats, sides: int) -> Floats:
        gap = t - self.bias
        root = gap / (self.sd + np.hypot(self.sd, np.sqrt(2 * self.scale * gap)))
        return np.where(gap > 0, 2 * root**2, 0.0) - math.log(sides)


@dataclass(frozen=True)
class TwoRegimes(Tail):
    """Each side exceeds t with probability at most exp(-min((t / gaussian)^2, t / exponential))."""

    gaussian: float | Floats
    exponential: float

    def radius(self, y: Floats, sides: int) -> Floats:
        x = y + math.log(sides)
        return np.maximum(self.gaussian * np.sqrt(x), self.exponential * x)

    def exponent(self, t: Floats, sides: int) -> Floats:
        x = np.minimum((t / self.gaussian) ** 2, t / self.exponential)
        return np.where(t > 0, x, 0.0) - math.log(sides)


@dataclass(frozen=True)
class Stretched(Tail):
    """The tail of factor * (H + anything that is at most `shift` in size)."""

    tail: Tail
    factor: float
    shift: float = 0.0

    def radius(self, y: Floats, sides: int) -> Floats:
        return self.factor * (self.tail.radius(y, sides) + self.shift)

    def exponent(self, t: Floats, sides: int) -> Floats:
        gap = t / self.factor - self.shift
        return np.where(gap > 0, self.tail.exponent(np.abs(gap), sides), 0.0)


@dataclass(frozen=True)
class Smallest(Tail):
    """The best of several tails of one variable. None depends on the data, so choosing costs nothing."""

    tails: tuple[Tail, ...]

    def radius(self, y: Floats, sides: int) -> Floats:
        return np.fmin.reduce([tail.radius(y, sides) for tail in self.tails], initial=np.inf)

    def exponent(self, t: Floats, sides: int) -> Floats:
        return np.fmax.reduce([tail.exponent(t, sides) for tail in self.tails], initial=0.0)


@dataclass(frozen=True)
class Union(Tail):
    """The tail of the sum or difference of two variables, each given half of the probability."""

    first: Tail
    second: Tail

    def radius(self, y: Floats, sides: int) -> Floats:
        return self.first.radius(y + math.log(2), sides) + self.second.radius(y + math.log(2), sides)
