"""From a model and a law to a bound."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from loocore.bounds.arguments import NoBoundError
from loocore.bounds.examples import density, kernel_regression, linear, mean, stabilized_ols
from loocore.bounds.population import Population
from loocore.bounds.result import Bound, smallest
from loocore.inputs import check_count
from loocore.laws import Law
from loocore.leastsquares.blas import algebra
from loocore.losses import LossLike, as_loss
from loocore.models import OLS, KernelDensity, KernelRegression, Mean, Model, Ridge, StabilizedOLS, Truncated
from loocore.models.base import check_model
from loocore.quiet import quietly

METHODS = ("best", "paper", "moments", "holder", "general", "mcdiarmid", "class", "known-law")


class Entry(NamedTuple):
    bounds: Callable[..., list[Bound]]
    losses: Collection[str] = ("squared", "absolute")
    truncates: bool = False  # whether `bounds` takes the level of a Truncated model


TABLE: dict[type[Model], Entry] = {
    Mean: Entry(mean.bounds, truncates=True),
    OLS: Entry(linear.ols_bounds),
    Ridge: Entry(linear.ridge_bounds),
    StabilizedOLS: Entry(stabilized_ols.bounds, ("absolute",)),
    KernelDensity: Entry(density.bounds, density.FACTORS, truncates=True),
    KernelRegression: Entry(kernel_regression.bounds, truncates=True),
}


@algebra
def bound(model: Model, law: Law, n: int, *, loss: LossLike = None, method: str = "best") -> Bound:
    """A proved bound on the conditional risk minus its leave-one-out estimate, for n draws from `law`.

    `method="best"` takes the smallest valid radius at each level, and `"paper"` the theorem as published.
    The other methods are "moments", "holder", "general", "mcdiarmid", "class" and "known-law".
    Raises `NoBoundError`, a `ValueError`, for a combination that has no bound.
    """
    check_model(model)
    population, n = Population(law), check_count(n, "n", 2)
    inner, level = model, math.inf
    while isinstance(inner, Truncated):
        level, inner = min(level, inner.level), inner.model
    with _explained(model, law):
        if not (entry := TABLE.get(type(inner))):
            raise NoBoundError("give its constants to bounds.stability_bound")
        if level < math.inf and not entry.truncates:
            raise NoBoundError("truncation has one only for Mean, KernelDensity and KernelRegression")
        find = partial(entry.bounds, level=level) if entry.truncates else entry.bounds
        return _choose(find(inner, population, n, _loss(type(inner), loss)), method)


@quietly
def bandwidth_sequence(
    bandwidth: Callable[[int], float],
    law: Law,
    n: int,
    *,
    loss: LossLike = None,
    method: str = "best",
    density_maximum: float | None = None,
) -> Bound:
    """`bound` for a one-dimensional density estimate that uses `bandwidth(r)` on r rows.

    `density_maximum`, if the law's density has one, may shrink the bias.
    """
    if not callable(bandwidth):
        raise TypeError(f"bandwidth must be a function of the sample size, got {bandwidth!r}")
    with _explained("a bandwidth sequence", law):
        loss = _loss(KernelDensity, loss)
        found = density.sequence_bounds(
            bandwidth, Population(law), check_count(n, "n", 2), loss, density_maximum
        )
        return _choose(found, method)


def _loss(kind: type[Model], loss: LossLike) -> str:
    name, covered = as_loss(loss, kind._losses).name, TABLE[kind].losses
    if callable(loss) or name not in covered:
        raise NoBoundError(f"it needs the loss {' or '.join(map(repr, covered))}, not {loss or name!r}")
    return name


def _choose(found: list[Bound], method: str) -> Bound:
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, got {method!r}")
    every = smallest(*found).inequalities
    if chosen := tuple(one for one in every if method in ("best", one.method)):
        return Bound(chosen)
    others = ", ".join(dict.fromkeys(repr(one.method) for one in every))
    raise NoBoundError(f"method={method!r} does not cover this case, unlike 'best', {others}")


@contextmanager
def _explained(model: object, law: Law) -> Iterator[None]:
    try:
        with np.errstate(all="raise", under="ignore"):
            yield
    except ArithmeticError:
        raise NoBoundError(f"the constants of {model} under {law} overflow: rescale the data") from None
    except NoBoundError as error:
        advice = "For an approximate error bar in any case, use loo(...).interval() or simulate()"
        raise NoBoundError(f"no bound for {model} under {law}: {error}. {advice}") from None
