"""A diagnostic of the number of folds: the fewest whose answer stays close to exact leave-one-out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import check_count, check_level, check_number
from loocore.core.lazy import scipy
from loocore.core.progress import Progress
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.schemes import as_folds
from loocore.core.types import Floats, Seed
from loocore.crossval import loo
from loocore.losses import LossLike
from loocore.models import Model, check_model
from loocore.own_fits import read_only
from loocore.results import Result
from loocore.stability.arguments import check_grid
from loocore.stability.criteria import Criteria, Criterion, split_result
from loocore.stability.report import Finding, table
from loocore.stability.tails import Tail, check_tail
from loocore.stability.tolerance import contrasts, default_tolerances


class Trial(NamedTuple):
    """The random splits drawn at one K, and how many were further than beta from leave-one-out."""

    splits: int
    misses: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class FoldChoice(Finding):
    """The advice of `choose_folds`, with the evidence.

    Attributes
    ----------
    use_loo : bool
        Whether the advice is to use `loo`: it needs no refits, or no K below n passed.
    folds : int
        Our K_stable, or n (leave-one-out) if no K of the grid passed. With confidence 1 - `alpha`, given
        these data, a new split at this K lands within `beta` of leave-one-out with probability at least
        1 - `varpi`.
    guaranteed : bool
        Refers to that statement, which says nothing about new data.
    grid : tuple of int
        The values of K on offer.
    loo : Result or dict
        The exact leave-one-out result. With several models, one for each name or position.
    closed_form : bool
        Whether every model gave it without refits.
    beta : float or dict
        The tolerance. With several models, one for each pair of names or positions.
    varpi, alpha : float
        The values used.
    trials : dict
        For each K tested, its numbers of `splits` and `misses`. Those above `folds` are not tested.
    allowed : int
        The most splits that may miss in a K that passes.
    certified, paper : Criterion or None
        Our K_cert and the paper's rule K_paper, each with its own `guaranteed`; None if it does not apply.
        They are computed when one is first read.

    Examples
    --------
    >>> from loocore import Ridge, choose_folds, laws
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> choice = choose_folds(Ridge(1.0), X, y, grid=[2, 5, 10], rng=0)
    >>> choice.use_loo, choice.folds, choice.allowed
    (True, 5, 10)
    """

    folds: int
    grid: tuple[int, ...]
    closed_form: bool
    varpi: float
    alpha: float
    allowed: int
    trials: dict[int, Trial]
    _results: dict[Any, Result]
    _betas: list[float]  # in the order of `contrasts`
    _criteria: Criteria | None  # None with several models
    _shown: tuple[Criterion, ...]

    @property
    def use_loo(self) -> bool:
        """Whether the advice is to use `loo`: it needs no refits, or no K below n passed."""
        return self.closed_form or self.folds == self._first.n

    @property
    def loo(self) -> Any:
        """The exact leave-one-out result. With several models, one for each name or position."""
        return self._first if len(self._results) == 1 else dict(self._results)

    @property
    def beta(self) -> Any:
        """The tolerance. With several models, one for each pair of names or positions."""
        if len(self._results) == 1:
            return self._betas[0]
        return dict(zip(combinations(self._results, 2), self._betas, strict=True))

    @property
    def certified(self) -> Criterion | None:
        """K_cert, or None if it does not apply."""
        return None if self._criteria is None else self._criteria.both[0]

    @property
    def paper(self) -> Criterion | None:
        """K_paper, or None if it does not apply."""
        return None if self._criteria is None else self._criteria.both[1]

    @property
    def _first(self) -> Result:
        return next(iter(self._results.values()))

    def __repr__(self) -> str:
        rows: list[list[object]] = [
            ["K", "splits", "misses", "stable", *(f"{c.name} bound" for c in self._shown)]
        ]
        for folds in self.grid:
            trial = self.trials.get(folds)
            test = [*trial, "yes" if trial.misses <= self.allowed else "no"] if trial else [None] * 3
            rows.append([folds, *test, *(c.bounds.get(folds) for c in self._shown)])
        lines = [
            self._advice(),
            *self._targets(),
            *table(rows),
            *self._conclusion(),
            *(f"{c.name} = {c.folds}: {c._verdict}" for c in self._shown),
        ]
        return "\n  ".join(lines)

    def _advice(self) -> str:
        count, rows = len(self._results), self._first.n
        subject = f"{_name(self._first.model) if count == 1 else f'these {count} models'} on {rows:,} rows"
        if self.closed_form:
            return f"Use loo (leave-one-out) for {subject}: it is exact, and needs no refits"
        if self.use_loo:
            return f"Use loo (leave-one-out) for {subject}: no smaller K of the grid stays close to it"
        purpose = "estimate the risk of" if count == 1 else "compare"
        return f"Use {self.folds} folds to {purpose} {subject}"

    def _targets(self) -> list[str]:
        first, allowed = self._first, f"{self.allowed} misses are allowed"
        if len(self._results) == 1:
            return [
                f"leave-one-out {first.loss} risk {first.risk:.6g}; a split that is off by more than "
                f"{self.beta:.3g} misses, and {allowed}"
            ]
        risks = {name: result.risk for name, result in self._results.items()}
        models = [(f"{name}: {_name(result.model)}", result.risk) for name, result in self._results.items()]
        pairs = [(f"{a} - {b}", risks[a] - risks[b], beta) for (a, b), beta in self.beta.items()]
        return [
            *table([("model", f"leave-one-out {first.loss} risk"), *models], labelled=True),
            *table([("pair", "difference", "tolerance"), *pairs], labelled=True),
            f"a split misses if any difference is off by more than its tolerance, and {allowed}",
        ]

    def _conclusion(self) -> list[str]:
        if self.folds == self._first.n:
            return [f"K_stable = {self.folds}: no smaller K passed"]
        lines = [
            f"K_stable = {self.folds}: guaranteed for these data; at most {100 * self.varpi:g}% of splits "
            f"miss, with {100 - 100 * self.alpha:g}% confidence"
        ]
        if len(self._results) == 1:
            lines.append("comparing models can take more folds: pass them all to choose_folds")
        return lines


def _name(model: Model) -> str:
    """On one line, which a pipeline's is not."""
    return " ".join(repr(model).split())


@quietly
def choose_folds(
    model: Model | Sequence[Model] | Mapping[Any, Model],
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
    """A diagnostic: whether to use `loo`, and the smallest K whose random splits stay close to it.

    Each K in turn gets `replications` splits and an exact binomial test. A K stops as soon as it cannot pass.
    This criterion, K_stable, is ours. Random splits do not suit grouped rows or time series.
    It runs `loo` and many K-fold splits, so it costs more than the cross-validation that it advises on.

    Parameters
    ----------
    model : Model, or a list or dict of them
        The model, such as `Ridge(1.0)`. With several, the difference of each pair's risks must stay close.
        A dict gives them names.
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
        A split misses if its risk, or a difference of risks, is further than this from its leave-one-out
        value. By default, half the standard error of that value, without up to three outlying rows.
    varpi : float, default 0.1
        The share of splits that may miss.
    alpha : float, default 0.05
        The error probability of the test, over the whole grid.
    replications : int, default 200
        The most splits for each K. Each costs one `kfold`.
    tail : Tail, optional
        For K_cert and K_paper only: a condition over every possible fit (for K_paper, over the whole ball).
        By default it is plugged in from the data. Giving it or `radius` adds both criteria to the print.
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
        Print it for the advice and the evidence. Its `folds` is the smallest stable K, or n if none passed.

    Raises
    ------
    ValueError
        If `replications` is too small for any K to pass. The message says how many are needed.

    Examples
    --------
    >>> from loocore import Ridge, choose_folds, laws
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5, 0.5, 0, 0]).sample(240, rng=0)
    >>> print(choose_folds(Ridge(1.0), X, y, rng=0))
    Use loo (leave-one-out) for Ridge(alpha=1.0, intercept=True) on 240 rows: it is exact, ...
    """
    varpi, alpha = check_level(varpi, "varpi"), check_level(alpha, "alpha")
    replications = check_count(replications, "replications")
    beta = None if beta is None else check_number(beta, "beta", zero=True)
    radius = None if radius is None else check_number(radius, "radius")
    if tail is not None:
        check_tail(tail)
    models = _named(model)
    wants_criteria = tail is not None or radius is not None
    if wants_criteria and len(models) > 1:
        raise ValueError("tail and radius are for K_cert and K_paper, which take one model")
    results = {
        name: loo(one, X, y, loss=loss, weights=weights, n_threads=n_threads) for name, one in models.items()
    }
    exact = list(results.values())
    first = exact[0]
    if len(losses := {result.loss for result in exact}) > 1:
        raise ValueError(f"the models have different default losses, {sorted(losses)}; give one as loss")
    counts = check_grid(grid, first.n)
    allowed = allowed_misses(replications, varpi, alpha / len(counts))
    betas = default_tolerances(exact) if beta is None else np.full(max(math.comb(len(exact), 2), 1), beta)
    generator = np.random.default_rng(rng)
    criteria = Criteria(first, counts, tail, radius, varpi, deepcopy(generator)) if len(exact) == 1 else None
    shown = tuple(filter(None, criteria.both)) if criteria and wants_criteria else ()
    chosen, trials = first.n, {}
    for folds in counts:
        trials[folds] = trial = _try_folds(exact, folds, betas, replications, allowed, generator)
        if trial.misses <= allowed:
            chosen = folds
            break
    return FoldChoice(
        folds=chosen,
        grid=counts,
        closed_form=all(map(_has_closed_form, exact)),
        varpi=varpi,
        alpha=alpha,
        allowed=allowed,
        trials=trials,
        _results=results,
        _betas=betas.tolist(),
        _criteria=criteria,
        _shown=shown,
    )


def _named(given: Any) -> dict[Any, Model]:
    if isinstance(given, Mapping):
        models = dict(given)
    else:
        models = dict(enumerate(given if isinstance(given, list | tuple) else [given]))
    if not models:
        raise ValueError("choose_folds needs at least one model")
    for model in models.values():
        check_model(model)
    return models


def _has_closed_form(exact: Result) -> bool:
    """A built-in one, or a user's. The latter may decline some data, so it is asked with these."""
    if exact.held.optimism is None:
        return True
    data = exact.data
    return exact.model.predict_held_out(*map(read_only, (data.X, data.y, None, data.weights))) is not None


def allowed_misses(replications: int, varpi: float, level: float) -> int:
    """The largest count that refutes, at `level`, a miss probability above `varpi`."""
    refuting = np.count_nonzero(scipy.special.bdtr(np.arange(replications), replications, varpi) <= level)
    if not refuting:
        needed = math.ceil(math.log(level) / math.log1p(-varpi))
        raise ValueError(f"no K can pass with {replications} replications; these settings need {needed}")
    return int(refuting) - 1


def _try_folds(
    exact: Sequence[Result], count: int, betas: Floats, replications: int, allowed: int, rng: Seed
) -> Trial:
    targets = contrasts([result.risk for result in exact])
    splits = misses = 0
    with Progress(f"trying {count} folds") as progress:
        while splits < replications and misses <= allowed:
            splits += 1
            try:
                folds = as_folds(count, exact[0].data, rng)
            except ValueError:  # one fold took all the weight, so this split has no answer
                misses += 1
            else:
                found = contrasts([split_result(result, folds).risk for result in exact])
                if (np.abs(found - targets) > betas).any():
                    misses += 1
            progress(splits / replications)
    return Trial(splits, misses)
