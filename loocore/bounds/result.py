"""A bound as the user sees it: a radius, a probability, a sample size, and where they come from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import NoBoundError, exponent_of, real, reals
from loocore.bounds.tails import Smallest, Stretched, Tail, Union
from loocore.core.inputs import MAX_COUNT
from loocore.core.lazy import cached_property
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Floats

PAPER = "Concentration inequalities for leave-one-out cross-validation"
OURS = "loocore"
IID = "independent observations of one law; the model and its parameters are fixed before the data are seen"


@dataclass(frozen=True)
class Inequality:
    """One proved tail bound, from `Bound.tightest` or `Bound.inequalities`.

    Attributes
    ----------
    method : str
        The name that `bound` selects it by.
    name : str
        The theorem or inequality.
    source : str
        The paper's title, or "loocore" for a result of ours.
    assumptions : tuple of str
        What must be true for it to hold.
    tail : loocore.bounds.tails.Tail
        The formula that `Bound` evaluates.

    Examples
    --------
    >>> from loocore import Mean, bound, laws
    >>> one = bound(Mean(), laws.Normal(), 1000).tightest(0.95)
    >>> one.method, one.source
    ('known-law', 'loocore')
    """

    method: str
    name: str
    source: str
    assumptions: tuple[str, ...]
    tail: Tail = field(repr=False)


@dataclass(frozen=True, repr=False)
@quiet_methods
class Bound:
    """A bound on H, the conditional risk minus its leave-one-out estimate, from `bound` or a theorem.

    Attributes
    ----------
    inequalities : tuple of Inequality
        The proved inequalities. At each level, the best of them is used.
    method, inequality, source : str
        The method, name and source of `tightest(0.95)`. The source is the paper's title, or "loocore".
    assumptions : tuple of str
        What `tightest(0.95)` assumes.

    Examples
    --------
    >>> from loocore import Mean, bound, laws
    >>> found = bound(Mean(), laws.Normal(), 10_000, loss="absolute")
    >>> round(found.radius(0.95), 3), found.method
    (0.016, 'known-law')
    """

    inequalities: tuple[Inequality, ...]

    @classmethod
    def of(cls, method: str, name: str, source: str, assumptions: tuple[str, ...], tail: Tail) -> "Bound":
        """A bound from one inequality, as the theorems build theirs. The inequality is taken on trust.

        Parameters
        ----------
        method, name, source : str
            The labels of the `Inequality`.
        assumptions : tuple of str
            What it assumes besides i.i.d. rows and a fixed model, which are added.
        tail : loocore.bounds.tails.Tail
            The formula, such as `SubGamma(sd)`.

        Returns
        -------
        Bound
            With that one inequality.

        Examples
        --------
        >>> from loocore import bounds
        >>> tail = bounds.tails.SubGamma(sd=0.05)
        >>> found = bounds.Bound.of("own", "Hoeffding", "classical", ("100 values in [0, 1]",), tail)
        >>> round(found.radius(0.95), 3)
        0.136
        """
        return cls((Inequality(method, name, source, (IID, *assumptions), tail),))

    def radius(self, level: ArrayLike = 0.95, *, sides: int = 2) -> Any:
        """An R with P(|H| > R) <= 1 - level.

        Parameters
        ----------
        level : float or array_like, default 0.95
            The confidence, strictly between 0 and 1.
        sides : {1, 2}, default 2
            2 bounds |H|; 1 bounds each of H and -H.

        Returns
        -------
        float or ndarray
            Shaped like `level`. It is infinite where the inequalities do not reach the level.

        Examples
        --------
        >>> from loocore import Mean, bound, laws
        >>> bound(Mean(), laws.Normal(), 1000).radius([0.9, 0.99]).round(2).tolist()
        [0.15, 0.24]
        """
        return _evaluate(self._tail.radius, exponent_of(level), sides)

    def log_probability(self, epsilon: ArrayLike, *, sides: int = 2) -> Any:
        """The natural logarithm of `probability`, which stays accurate where that underflows.

        Parameters
        ----------
        epsilon : float or array_like
            The deviation, at least 0.
        sides : {1, 2}, default 2
            2 bounds |H|; 1 bounds each of H and -H.

        Returns
        -------
        float or ndarray
            Shaped like `epsilon`, and at most 0.

        Examples
        --------
        >>> from loocore import Mean, bound, laws
        >>> round(bound(Mean(), laws.Normal(), 10_000, loss="absolute").log_probability(2.0))
        -2221
        """
        return 0.0 - _evaluate(self._tail.exponent, reals("epsilon", epsilon), sides)

    def probability(self, epsilon: ArrayLike, *, sides: int = 2) -> Any:
        """An upper bound on P(|H| > epsilon).

        Parameters
        ----------
        epsilon : float or array_like
            The deviation, at least 0.
        sides : {1, 2}, default 2
            2 bounds |H|; 1 bounds each of H and -H.

        Returns
        -------
        float or ndarray
            Shaped like `epsilon`. It is 1 where the inequalities say nothing.

        Examples
        --------
        >>> from loocore import Mean, bound, laws
        >>> round(bound(Mean(), laws.Normal(), 1000).probability(0.2), 3)
        0.023
        """
        return math.e ** self.log_probability(epsilon, sides=sides)

    def tightest(self, level: float = 0.95, *, sides: int = 2) -> Inequality:
        """The inequality that gives `radius(level)`.

        Parameters
        ----------
        level : float, default 0.95
            The confidence, strictly between 0 and 1.
        sides : {1, 2}, default 2
            2 bounds |H|; 1 bounds each of H and -H.

        Returns
        -------
        Inequality
            With its name, source and assumptions.

        Examples
        --------
        >>> from loocore import Mean, bound, laws
        >>> found = bound(Mean(), laws.Normal(), 1000)
        >>> found.tightest(0.95).method, found.tightest(1 - 1e-9).method
        ('known-law', 'general')
        """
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
    """The best of several bounds on the same error, at every level.

    Parameters
    ----------
    *bounds : Bound
        At least one. None may depend on the data.

    Returns
    -------
    Bound
        With all their inequalities.

    Examples
    --------
    >>> from loocore import bounds
    >>> constants = dict(log_sobolev=1, lipschitz=0.169, outside=0.0027, rms=0.034, delta3=3.4e-6)
    >>> round(bounds.smallest(bounds.theorem3(**constants), bounds.extension(**constants)).radius(), 2)
    0.47
    """
    if not bounds:
        raise ValueError("smallest needs at least one bound")
    _require_bounds(*bounds)
    return Bound(tuple(one for bound in bounds for one in bound.inequalities))


def stretch(bound: Bound, factor: float, shift: float = 0.0) -> Bound:
    """The bound on factor * (H + anything that is at most `shift` in size)."""
    return Bound(tuple(replace(one, tail=Stretched(one.tail, factor, shift)) for one in bound.inequalities))


@quietly
def difference(a: Bound, b: Bound) -> Bound:
    """Ours: a union bound on the error in the difference of two models' estimates.

    Parameters
    ----------
    a, b : Bound
        A bound for each model. Each gets half of the failure probability, and uses its `tightest(0.975)`.

    Returns
    -------
    Bound
        A bound on the first model's H minus the second's.

    Examples
    --------
    >>> from loocore import KernelDensity, bound, bounds, laws
    >>> narrow, wide = (bound(KernelDensity(h), laws.Normal(), 1000) for h in (0.2, 0.4))
    >>> round(bounds.difference(narrow, wide).radius(0.95), 3)
    0.062
    """
    _require_bounds(a, b)
    first, second = a.tightest(0.975), b.tightest(0.975)
    name = f"union of {first.name} and {second.name}"
    assumptions = tuple(dict.fromkeys(first.assumptions + second.assumptions))
    return Bound((Inequality("union", name, OURS, assumptions, Union(first.tail, second.tail)),))


@quietly
def sample_size(
    bound_at: Callable[[int], Bound], radius: ArrayLike, level: ArrayLike = 0.95, *, sides: int = 2
) -> Any:
    """The number of rows at which a bound's radius falls to a target.

    Parameters
    ----------
    bound_at : callable
        `bound_at(n)` returns the `Bound` for n rows.
    radius : float or array_like
        The target, above 0.
    level : float or array_like, default 0.95
        The confidence, strictly between 0 and 1.
    sides : {1, 2}, default 2
        2 bounds |H|; 1 bounds each of H and -H.

    Returns
    -------
    int or ndarray of int
        For each `radius` and `level`, broadcast together: the least such n, if the radius falls steadily.

    Raises
    ------
    NoBoundError
        If 1e15 rows are not enough.

    Examples
    --------
    >>> from loocore import Mean, bound, bounds, laws
    >>> bounds.sample_size(lambda n: bound(Mean(), laws.Normal(), n, method="class"), radius=0.1)
    4225
    """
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
