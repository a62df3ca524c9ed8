"""From a model and a law to a bound."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from loocore.bounds.arguments import NoBoundError
from loocore.bounds.examples import density, kernel_regression, linear, mean, stabilized_ols
from loocore.bounds.population import Population
from loocore.bounds.result import Bound, smallest
from loocore.core.blas import algebra
from loocore.core.inputs import check_count
from loocore.core.quiet import quietly
from loocore.laws import Law
from loocore.losses import DENSITY_LOSSES, Loss, LossLike, as_loss
from loocore.models import Form, Model, check_model

METHODS = ("best", "paper", "moments", "holder", "general", "mcdiarmid", "class", "known-law")


class Entry(NamedTuple):
    bounds: Callable[[Form, Population, int, str], list[Bound]]
    losses: Collection[str] = ("squared", "absolute")
    truncates: bool = False  # whether `bounds` allows for the level of a Truncated model


TABLE = {
    "mean": Entry(mean.bounds, truncates=True),
    "ols": Entry(linear.bounds),
    "ridge": Entry(linear.bounds),
    "stabilized": Entry(stabilized_ols.bounds),
    "density": Entry(density.bounds, density.FACTORS, truncates=True),
    "regression": Entry(kernel_regression.bounds, truncates=True),
}


@algebra
def bound(model: Model, law: Law, n: int, *, loss: LossLike = None, method: str = "best") -> Bound:
    """A proved bound on H, the conditional risk minus its leave-one-out estimate, for n draws from a law.

    Rows must be i.i.d. and unweighted, and the model's parameters fixed before the data are seen. For an
    approximate error bar from the data alone, use `loo(...).interval()`.

    Parameters
    ----------
    model : Model
        A built-in model, such as `OLS()` or `KernelDensity(0.1)`.
    law : Law
        The law of one row, from `loocore.laws`. Constants estimated from the sample void the guarantee.
    n : int
        The number of rows, from 2 to 1e15. Most models need a few more than 2.
    loss : str, optional
        "squared" or "absolute"; for a density, "ise" or "density". By default, the model's own.
    method : str, default "best"
        "best" takes the smallest valid radius at each level. "paper" and "moments" are the paper's results.
        "holder", "general", "class" and "known-law" are ours; the last computes its integrals by quadrature.
        "mcdiarmid", for densities, is the classical inequality with our constant.

    Returns
    -------
    Bound
        Its `radius` and `probability` give the numbers, and its `source` says whose result they are.

    Raises
    ------
    NoBoundError
        If this model, law, n, loss and method have no bound. The message says what to use instead.

    Examples
    --------
    >>> from loocore import OLS, bound, laws
    >>> law = laws.GaussianLinear(slope=5)
    >>> round(bound(OLS(), law, 10_000, loss="absolute").radius(0.95), 4)
    0.0169
    >>> round(bound(OLS(), law, 10_000, loss="absolute", method="paper").radius(0.95), 1)
    21.9
    """
    check_model(model)
    population, n = Population(law), check_count(n, "n", 2)
    form = model.form()
    with _explained(model, law):
        if form is None:
            raise NoBoundError("give its constants to bounds.stability_bound")
        entry = TABLE[form.name]
        if form.level < math.inf and not entry.truncates:
            raise NoBoundError("truncation has one only for Mean, KernelDensity and KernelRegression")
        return _choose(entry.bounds(form, population, n, _loss(entry, model.losses, loss)), method)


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
    """`bound` for a one-dimensional density estimate whose bandwidth depends on the number of rows.

    Parameters
    ----------
    bandwidth : callable
        `bandwidth(r)` is the bandwidth on r rows. The full fit has r = n, and the deleted fits r = n - 1.
    law : Law
        The law of one row: one column and no response.
    n : int
        The number of rows, at least 2.
    loss : {"ise", "density"}, optional
        By default, that of `KernelDensity`.
    method : str, default "best"
        As for `bound`, which says whose result each method is.
    density_maximum : float, optional
        An upper bound on the law's density. It may shrink the bias term.

    Returns
    -------
    Bound
        A bound on the conditional risk minus its leave-one-out estimate.

    Raises
    ------
    NoBoundError
        If this law, loss and method have no bound.

    Examples
    --------
    >>> from loocore import bounds, laws
    >>> found = bounds.bandwidth_sequence(lambda r: r**-0.2, laws.Normal(), 1000, density_maximum=0.4)
    >>> round(found.radius(0.95), 3)
    0.028
    """
    if not callable(bandwidth):
        raise TypeError(f"bandwidth must be a function of the sample size, got {bandwidth!r}")
    with _explained("a bandwidth sequence", law):
        loss = _loss(TABLE["density"], DENSITY_LOSSES, loss)
        found = density.sequence_bounds(
            bandwidth, Population(law), check_count(n, "n", 2), loss, density_maximum
        )
        return _choose(found, method)


def _loss(entry: Entry, known: dict[str, Loss], loss: LossLike) -> str:
    name, covered = as_loss(loss, known).name, entry.losses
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
