"""A bound as the user sees it: a radius, a probability, a sample size, and where they come from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import NoBoundError, exponent_of, real, reals
from loocore.bounds.tails import Smallest, Stretched, Tail, Union
from loocore.inputs import MAX_COUNT
from loocore.lazy import cached_property
from loocore.quiet import quiet_methods, quietly
from loocore.types import Floats

PAPER = "Concentration inequalities for leave-one-out cross-validation"
OURS = "loocore"
IID = "independent observations of one law; the model and its parameters are fixed before the data are seen"


@dataclass(frozen=True)
class Inequality:
    """One proved tail bound. `method` is the name that `bound` selects it by."""

    method: str
    name: str
    source: str
    assumptions: tuple[str, ...]
    tail: Tail = field(repr=False)


@dataclass(frozen=True, repr=False)
@quiet_methods
class Bound:
    """A bound on H, the conditional risk minus its leave-one-out estimate: the best of its `inequalities`.

    With `sides=2` it bounds |H|; with `sides=1`, each of H and -H. Levels and deviations may be arrays.
    `method`, `inequality`, `source` and `assumptions` describe `tightest(0.95)`.
    """

    inequalities: tuple[Inequality, ...]

    @classmethod
    def of(cls, method: str, name: str, source: str, assumptions: tuple[str, ...], tail: Tail) -> "Bound":
        return cls((Inequality(method, name, source, (IID, *assumptions), tail),))

    def radius(self, level: ArrayLike = 0.95, *, sides: int = 2) -> Any:
        """An R with P(|H| > R) <= 1 - level. It is infinite where the inequalities do not reach the level."""
        return _evaluate(self._tail.radius, exponent_of(level), sides)

    def log_probability(self, epsilon: ArrayLike, *, sides: int = 2) -> Any:
        """The logarithm of `probability`, which stays accurate where that underflows."""
        return 0.0 - _evaluate(self._tail.exponent, reals("epsilon", epsilon), sides)

    def probability(self, epsilon: ArrayLike, *, sides: int = 2) -> Any:
        """An upper bound on P(|H| > epsilon). It is 1 where the inequalities say nothing."""
        return math.e ** self.log_probability(epsilon, sides=sides)

    def tightest(self, level: float = 0.95, *, sides: int = 2) -> Inequality:
        """The inequality that gives `radius(level)`."""
        level = real("level", level)
        return min(self.inequalities, key=lambda one: Bound((one,)).radius(level, sides=sides))

    @property
    def method(self) -> str:
        return self._usual.method

    @property
    def inequality(self) -> str:
        return self._usual.name

    @property
    def source(self) -> str:
        return self._usual.source

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self._usual.assumptions

    def __repr__(self) -> str:
        lines = [
            f"|risk - estimate| <= {Bound((self._usual,)).radius():.4g} with probability at least 0.95",
            f"method:  {self.method} ({self.inequality})",
            f"source:  {self.source}",
            *(f"assumes: {assumption}" for assumption in self.assumptions),
        ]
        return "\n".join(lines)

    @cached_property
    def _usual(self) -> Inequality:
        return self.tightest()

    @property
    def _tail(self) -> Tail:
        return Smallest(tuple(one.tail for one in self.inequalities))


def _evaluate(function: Callable[[Floats, int], Floats], points: Floats, sides: int) -> float | Floats:
    if sides not in (1, 2):
        raise ValueError(f"sides must be 1 or 2, got {sides!r}")
    values = np.empty(points.size)
    with np.errstate(all="ignore"):  # a zero constant or a hopeless trial point rightly gives an infinity
        for start in range(0, points.size, 64):  # searches need thousands of numbers for each point
            values[start : start + 64] = function(points.flat[start : start + 64], sides)
    return values.reshape(points.shape) if points.ndim else float(values[0])


def _require_bounds(*values: object) -> None:
    for value in values:
        if not isinstance(value, Bound):
            raise TypeError(f"each argument must be a Bound, as from bound(...), not {type(value).__name__}")


@quietly
def smallest(*bounds: Bound) -> Bound:
    """The best of several bounds on the same error, at every level."""
    if not bounds:
        raise ValueError("smallest needs at least one bound")
    _require_bounds(*bounds)
    return Bound(tuple(one for bound in bounds for one in bound.inequalities))


def stretch(bound: Bound, factor: float, shift: float = 0.0) -> Bound:
    """The bound on factor * (H + anything that is at most `shift` in size)."""
    return Bound(tuple(replace(one, tail=Stretched(one.tail, factor, shift)) for one in bound.inequalities))


@quietly
def difference(a: Bound, b: Bound) -> Bound:
    """A bound on the error in the difference of two models' estimates, from a bound on each."""
    _require_bounds(a, b)
    first, second = a.tightest(0.975), b.tightest(0.975)
    name = f"union of {first.name} and {second.name}"
    assumptions = tuple(dict.fromkeys(first.assumptions + second.assumptions))
    return Bound((Inequality("union", name, OURS, assumptions, Union(first.tail, second.tail)),))


@quietly
def sample_size(
    bound_at: Callable[[int], Bound], radius: ArrayLike, level: ArrayLike = 0.95, *, sides: int = 2
) -> Any:
    """The n at which the radius of `bound_at(n)` falls to `radius`: the least one, if it falls steadily."""
    if not callable(bound_at):
        raise TypeError("bound_at must be a function of n, such as lambda n: bound(model, law, n)")

    def solve(radius: float, level: float) -> int:
        if not bound_at(MAX_COUNT).radius(level, sides=sides) <= radius:
            raise NoBoundError(f"a radius of {radius:g} needs more than {MAX_COUNT:.0e} observations")
        too_few, enough = 1, MAX_COUNT
        while enough - too_few > 1:
            n = max(too_few + 1, math.isqrt(too_few * enough))
            try:
                reached = bound_at(n).radius(level, sides=sides) <= radius
            except NoBoundError:
                reached = False
            too_few, enough = (too_few, n) if reached else (n, enough)
        return enough

    sizes = np.vectorize(solve, otypes=[np.int64])(reals("radius", radius, strict=True), level)
    return sizes if sizes.ndim else int(sizes)
