"""Choose the number of folds: the fewest whose answer stays close to exact leave-one-out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import check_count, check_level, check_number
from loocore.core.lazy import scipy
from loocore.core.progress import Progress
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.schemes import as_folds
from loocore.core.types import Seed
from loocore.crossval import loo, standard_error
from loocore.losses import LossLike
from loocore.models import Model
from loocore.results import Result
from loocore.stability.arguments import check_grid
from loocore.stability.criteria import Criterion, paper_criterion, risk_criterion, split_result
from loocore.stability.learner import row_losses
from loocore.stability.report import Finding, table
from loocore.stability.tails import Tail, check_tail


class Trial(NamedTuple):
    """The random splits drawn at one K, and how many were further than beta from leave-one-out."""

    splits: int
    misses: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class FoldChoice(Finding):
    """The number of folds that `choose_folds` recommends, with the evidence.

    Attributes
    ----------
    folds : int
        Our K_stable, or n (leave-one-out) if no K of the grid passed. With confidence 1 - `alpha`, given
        these data, a new split at this K lands within `beta` of leave-one-out with probability at least
        1 - `varpi`.
    guaranteed : bool
        Refers to that statement, which says nothing about new data.
    grid : tuple of int
        The values of K on offer.
    loo : Result
        The exact leave-one-out result.
    beta, varpi, alpha : float
        The values used.
    trials : dict
        For each K tested, its numbers of `splits` and `misses`. Those above `folds` are not tested.
    allowed : int
        The most splits that may miss in a K that passes.
    certified, paper : Criterion or None
        Our K_cert and the paper's rule K_paper, each with its own `guaranteed`; None if it does not apply.

    Examples
    --------
    >>> from loocore import Ridge, choose_folds, laws
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> choice = choose_folds(Ridge(1.0), X, y, grid=[2, 5, 10], rng=0)
    >>> choice.folds, choice.allowed, choice.trials[2]
    (5, 10, Trial(splits=59, misses=11))
    """

    folds: int
    grid: tuple[int, ...]
    loo: Result
    beta: float
    varpi: float
    alpha: float
    allowed: int
    trials: dict[int, Trial]
    certified: Criterion | None
    paper: Criterion | None

    def __repr__(self) -> str:
        criteria = [criterion for criterion in (self.certified, self.paper) if criterion]
        rows: list[list[object]] = [
            ["K", "splits", "misses", "stable", *(f"{c.name} bound" for c in criteria)]
        ]
        for folds in self.grid:
            trial = self.trials.get(folds)
            test = [*trial, "yes" if trial.misses <= self.allowed else "no"] if trial else [None] * 3
            rows.append([folds, *test, *(c.bounds.get(folds) for c in criteria)])
        note = " (leave-one-out)" if self.folds == self.loo.n else ""
        lines = [
            f"Use {self.folds} folds{note} for {self.loo.model!r} on {self.loo.n:,} rows",
            f"leave-one-out {self.loo.loss} risk {self.loo.risk:.6g}; a split that is off by more than "
            f"{self.beta:.3g} misses, and {self.allowed} misses are allowed",
            *table(rows),
            f"K_stable = {self.folds}: guaranteed for these data; at most {100 * self.varpi:g}% of splits "
            f"miss, with {100 - 100 * self.alpha:g}% confidence",
            *(f"{c.name} = {c.folds}: {c._verdict}" for c in criteria),
        ]
        return "\n  ".join(lines)


@quietly
def choose_folds(
    model: Model,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    loss: LossLike = None,
    weights: ArrayLike | None = None,
    grid: Iterable[int] | None = None,
    beta: float | None = None,
    varpi: float = 0.1,
    alpha: float = 0.05,
    replications: int = 200,
    tail: Tail | None = None,
    radius: float | None = None,
    rng: Seed = None,
    n_threads: int | None = None,
) -> FoldChoice:
    """The smallest K whose random splits are certified to stay close to exact leave-one-out.

    Each K in turn gets `replications` splits and an exact binomial test. A K stops as soon as it cannot pass.
    This criterion, K_stable, is ours. Random splits do not suit grouped rows or time series.

    Parameters
    ----------
    model : Model
        The model, such as `Ridge(1.0)`.
    X : array_like of shape (n, p) or (n,)
        The rows.
    y : array_like of shape (n,) or (n, responses), optional
        The responses, for a regression model.
    loss : str or callable, optional
        As for `loo`. By default, the model's own.
    weights : array_like of shape (n,), optional
        As for `loo`.
    grid : iterable of int, optional
        The values of K. By default, those of 2, 3, 4, 5, 6, 10 and 20 that are at most n.
    beta : float, optional
        A split misses if its risk is further than this from the leave-one-out risk. By default, half the
        standard error of that risk.
    varpi : float, default 0.1
        The share of splits that may miss.
    alpha : float, default 0.05
        The error probability of the test, over the whole grid.
    replications : int, default 200
        The most splits for each K. Each costs one `kfold`.
    tail : Tail, optional
        For K_cert and K_paper only: a condition over every possible fit (for K_paper, over the whole ball).
        By default it is plugged in from the data.
    radius : float, optional
        For K_paper only: the radius of an l2 ball that holds a linear model's slope and intercept. It is
        plugged in from the data by default, and whenever a fit falls outside it.
    rng : int or numpy.random.Generator, optional
        The seed. By default, a fresh one.
    n_threads : int, optional
        As for `loo`.

    Returns
    -------
    FoldChoice
        Its `folds` is the recommendation, or n if no K passed. Print it for the evidence.

    Raises
    ------
    ValueError
        If `replications` is too small for any K to pass. The message says how many are needed.

    Examples
    --------
    >>> from loocore import Ridge, choose_folds, laws
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5, 0.5, 0, 0]).sample(240, rng=0)
    >>> choose_folds(Ridge(1.0), X, y, rng=0).folds
    5
    """
    varpi, alpha = check_level(varpi, "varpi"), check_level(alpha, "alpha")
    replications = check_count(replications, "replications")
    beta = None if beta is None else check_number(beta, "beta", zero=True)
    radius = None if radius is None else check_number(radius, "radius")
    if tail is not None:
        check_tail(tail)
    exact = loo(model, X, y, loss=loss, weights=weights, n_threads=n_threads)
    counts = check_grid(grid, exact.n)
    allowed = allowed_misses(replications, varpi, alpha / len(counts))
    if beta is None:
        beta = float(standard_error(row_losses(exact), exact.data.weights)) / 2
    generator = np.random.default_rng(rng)
    certified = risk_criterion(exact, counts, tail, varpi, generator)
    paper = paper_criterion(exact, counts, tail, radius, varpi, generator)
    chosen, trials = exact.n, {}
    for folds in counts:
        trials[folds] = trial = _try_folds(exact, folds, beta, replications, allowed, generator)
        if trial.misses <= allowed:
            chosen = folds
            break
    return FoldChoice(
        folds=chosen,
        grid=counts,
        loo=exact,
        beta=beta,
        varpi=varpi,
        alpha=alpha,
        allowed=allowed,
        trials=trials,
        certified=certified,
        paper=paper,
    )


def allowed_misses(replications: int, varpi: float, level: float) -> int:
    """The largest count that refutes, at `level`, a miss probability above `varpi`."""
    refuting = np.count_nonzero(scipy.special.bdtr(np.arange(replications), replications, varpi) <= level)
    if not refuting:
        needed = math.ceil(math.log(level) / math.log1p(-varpi))
        raise ValueError(f"no K can pass with {replications} replications; these settings need {needed}")
    return int(refuting) - 1


def _try_folds(exact: Result, count: int, beta: float, replications: int, allowed: int, rng: Seed) -> Trial:
    splits = misses = 0
    with Progress(f"trying {count} folds") as progress:
        while splits < replications and misses <= allowed:
            splits += 1
            try:
                folds = as_folds(count, exact.data, rng)
            except ValueError:  # one fold took all the weight, so this split has no answer
                misses += 1
            else:
                if abs(split_result(exact, folds).risk - exact.risk) > beta:
                    misses += 1
            progress(splits / replications)
    return Trial(splits, misses)
