"""Bounds for independent rows. The paper gives their names and form; the statements are ours."""

import math
from dataclasses import dataclass, replace

import numpy as np

from loocore.core.inputs import check_count, check_level
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.schemes import Gap
from loocore.core.types import Seed
from loocore.results import Result
from loocore.stability.arguments import check_kind
from loocore.stability.complexity import Population, margin_at
from loocore.stability.dependence import Dependence
from loocore.stability.learner import row_losses
from loocore.stability.report import Finding, plug_in_if, rows_used, table
from loocore.stability.sources import Hypotheses, Rows, check_hypotheses, equal_folds
from loocore.stability.tails import Tail, check_tail


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class Bound(Finding):
    """With probability at least 1 - `varpi`, `subject` is at most `upper` = `base` + `beta`.

    Attributes
    ----------
    name, subject : str
        Which bound this is, and what `upper` bounds.
    base, upper : float or None
        `base` is the training error, or for `risk_bound` the cross-validated one. None without data or fits.
    beta, complexity, monte_carlo, deviation : float
        `beta` is the sum of the complexity, its Monte Carlo margin and the tail term.
    complexity_size : int or None
        The number of rows at which a `Population`'s complexity was taken.
    varpi : float
        The probability that the bound fails.
    n, dropped, folds : int
        The rows used, the rows left out to make the folds equal, and K.
    guaranteed : bool
        Whether nothing was plugged in. `plug_ins` names what was.

    Examples
    --------
    >>> from loocore import stability
    >>> found = stability.convoluted_bound(stability.Population(600, 0.12), stability.Bounded(1), folds=5)
    >>> round(found.beta, 3), found.upper, found.guaranteed
    (0.208, None, True)
    """

    name: str = "Convoluted bound"
    subject: str = "cross-validated error"
    varpi: float
    n: int
    folds: int
    dropped: int = 0
    base: float | None = None
    complexity: float = 0.0
    complexity_size: int | None = None
    monte_carlo: float = 0.0
    deviation: float = 0.0

    @property
    def beta(self) -> float:
        """The sum of `complexity`, its `monte_carlo` margin and the tail term `deviation`."""
        return self.complexity + self.monte_carlo + self.deviation

    @property
    def upper(self) -> float | None:
        return None if self.base is None else self.base + self.beta

    def _terms(self) -> list[tuple[str, float | None]]:
        size = "" if self.complexity_size is None else f" at k = {self.complexity_size:,}"
        return [
            (f"complexity{size}", self.complexity or None),
            ("Monte Carlo margin", self.monte_carlo or None),
            ("tail term", self.deviation),
            ("beta", self.beta),
            ("observed error", self.base),
            (f"{self.subject} at most", self.upper),
        ]

    def __repr__(self) -> str:
        title = f"{self.name}, K = {self.folds}, varpi = {self.varpi:g}, on {rows_used(self.n, self.dropped)}"
        return self._report(title, table((t for t in self._terms() if t[1] is not None), labelled=True))


@quietly
def one_round_bound(
    hypotheses: Hypotheses | Population,
    tail: Tail,
    *,
    folds: int = 10,
    varpi: float = 0.1,
    draws: int | None = None,
    shuffle: bool = True,
    rng: Seed = None,
) -> Bound:
    """Our statement of the paper's bound on the gap U of the first round, and so on its test error.

    Parameters
    ----------
    hypotheses, tail : class or Population, and Tail
        As for `convoluted_bound`.
    folds, varpi, draws, shuffle, rng : optional
        As for `convoluted_bound`. By default, 10 shuffled folds and a varpi of 0.1.

    Returns
    -------
    Bound
        `beta` bounds U, and `upper` the test error.

    Examples
    --------
    >>> from loocore import stability
    >>> population = stability.Population(600, complexity=0.12)
    >>> round(stability.one_round_bound(population, stability.Bounded(1), folds=5).beta, 3)
    0.23
    """
    check_assumptions(hypotheses, tail, varpi)
    if isinstance(hypotheses, Population):
        bound, extra = _population_terms(hypotheses, folds, varpi), 0.0
    else:
        generator = np.random.default_rng(rng)
        split = equal_folds(hypotheses.n, folds, generator, shuffle)
        base = float(hypotheses._rounds(split)[0][0]) if hypotheses._learns else None
        bound = replace(_data_terms(hypotheses, split, varpi, draws, generator), base=base)
        extra = 2 / bound.n  # a row moves the empirical complexity too
    bound = replace(bound, name="One-round bound", subject="test error")
    return add_tail(bound, tail, *one_round_influence(bound.n, bound.folds, extra))


@quietly
def convoluted_bound(
    hypotheses: Hypotheses | Population,
    tail: Tail,
    *,
    folds: int = 10,
    varpi: float = 0.1,
    draws: int | None = None,
    shuffle: bool = True,
    rng: Seed = None,
) -> Bound:
    """Our statement of the paper's bound on the mean gap of the rounds, and so on the cross-validated error.

    Parameters
    ----------
    hypotheses : FiniteClass, L2Ball, L1Ball, KernelBall or Population
        A class on its data, or one known only by its complexity.
    tail : Tail
        A condition that holds over the whole class. A `Bounded` that the losses refute is a ValueError.
    folds : int, default 10
        K. Folds are equal, so n mod K rows are dropped.
    varpi : float, default 0.1
        The probability that the bound fails.
    draws : int, optional
        The number of sign vectors, as for `rademacher`.
    shuffle : bool, default True
        False takes contiguous folds, which is valid only for rows in random order.
    rng : int or numpy.random.Generator, optional
        The seed. By default, a fresh one.

    Returns
    -------
    Bound
        `beta` bounds the mean gap, and `upper` the cross-validated error.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import stability
    >>> errors = np.random.default_rng(0).random((600, 3)) < [0.2, 0.3, 0.4]
    >>> classifiers = stability.FiniteClass(errors, center=0.5)
    >>> round(stability.convoluted_bound(classifiers, stability.Bounded(1), folds=5, rng=0).upper, 2)
    0.55
    """
    check_assumptions(hypotheses, tail, varpi)
    if isinstance(hypotheses, Population):
        bound = _population_terms(hypotheses, folds, varpi)
        return add_tail(bound, tail, *even_influence(bound.n, 2))
    generator = np.random.default_rng(rng)
    split = equal_folds(hypotheses.n, folds, generator, shuffle)
    bound = split_bound(hypotheses, tail, split, varpi, draws, generator)
    return replace(bound, base=training_error(hypotheses, split))


@quietly
def final_fit_bound(
    hypotheses: Hypotheses, tail: Tail, *, varpi: float = 0.1, draws: int | None = None, rng: Seed = None
) -> Bound:
    """Our statement of a bound on the risk minus the mean loss, for every predictor of a class at once.

    Parameters
    ----------
    hypotheses : FiniteClass, L2Ball, L1Ball or KernelBall
        A class on its data.
    tail : Tail
        A condition that holds over the whole class.
    varpi, draws, rng : optional
        As for `convoluted_bound`. By default, a varpi of 0.1.

    Returns
    -------
    Bound
        `beta` holds for every predictor. `upper` bounds the risk of the fit on all rows.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import stability
    >>> errors = np.random.default_rng(0).random((600, 3)) < [0.2, 0.3, 0.4]
    >>> classifiers = stability.FiniteClass(errors, center=0.5)
    >>> round(stability.final_fit_bound(classifiers, stability.Bounded(1), rng=0).upper, 2)
    0.43
    """
    check_hypotheses(hypotheses)
    check_assumptions(hypotheses, tail, varpi)
    bound = _data_terms(hypotheses, np.arange(hypotheses.n)[None], varpi, draws, rng)
    base = hypotheses._final_error() if hypotheses._learns else None
    bound = replace(bound, name="Final-fit bound", subject="risk", base=base)
    return add_tail(bound, tail, *even_influence(bound.n, 3))


@quietly
def risk_bound(result: Result, tail: Tail, *, varpi: float = 0.1) -> Bound:
    """Ours: a bound on the mean risk of the K fits behind a result, not on that of a refit on all rows.

    Parameters
    ----------
    result : Result
        From `kfold` or `loo`, for any model whose parameters, like the split, were chosen without looking
        at the data: the bound on a selection's `result` is not guaranteed. Groups, a gap, weights or the
        "ise" loss are a ValueError. Unequal folds count by their size.
    tail : Tail
        A condition that holds over all possible fits.
    varpi : float, default 0.1
        The probability that the bound fails.

    Returns
    -------
    Bound
        `upper` is the cross-validated error plus `beta`.

    Examples
    --------
    >>> from loocore import Ridge, kfold, laws, stability
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> result = kfold(Ridge(1.0), X, y, folds=5, rng=0)
    >>> round(stability.risk_bound(result, stability.Variance(3.0)).beta, 2)
    1.3
    """
    if not isinstance(result, Result):
        raise TypeError(f"result must come from kfold or loo, not be a {type(result).__name__}")
    check_tail(tail)
    if result.data.groups is not None:
        raise ValueError("risk_bound assumes independent rows, but the result has groups; use interval()")
    if isinstance(result.partition, Gap):
        raise ValueError("risk_bound assumes independent rows, but the result has a gap; use interval()")
    if not has_risk_bound(result):
        raise ValueError("risk_bound takes no weights, and no 'ise' loss, which uses the held-out rows")
    labels, losses = result.folds, row_losses(result)
    sizes = np.bincount(labels)
    least = np.full(len(sizes), math.inf)
    np.minimum.at(least, labels, losses)
    tail._admit(float((losses - least[labels]).max()))
    bound = Bound(
        name="Risk bound",
        subject="mean risk of the fits",
        varpi=check_level(varpi, "varpi"),
        n=result.n,
        folds=len(sizes),
        base=result.risk,
        plug_ins=plug_in_if(result.tuning is not None, "a parameter that was tuned on these same rows"),
    )
    return add_tail(bound, tail, *even_influence(int(sizes.min()), 1))


@quietly
def chebyshev_bound(population: Population, dependence: Dependence, *, varpi: float = 0.1) -> Bound:
    """Our statement of the paper's bound on the mean gap, from the variance and dependence of the rounds.

    Parameters
    ----------
    population : Population
        The class, with its complexity at one fold.
    dependence : Dependence
        The variance, the autocovariance time and K.
    varpi : float, default 0.1
        The probability that the bound fails.

    Returns
    -------
    Bound
        With a `beta`, but no `upper`.

    Examples
    --------
    >>> from loocore import stability
    >>> dependence = stability.Dependence(variance=0.0004, time=2, folds=5)
    >>> round(stability.chebyshev_bound(stability.Population(600, 0.12), dependence).beta, 3)
    0.158
    """
    check_kind(population, "population", Population)
    check_kind(dependence, "dependence", Dependence)
    bound = _population_terms(population, dependence.folds, check_level(varpi, "varpi"))
    deviation = math.sqrt(dependence.mean_variance * (1 / varpi - 1))
    plug_ins = bound.plug_ins + dependence.plug_ins
    return replace(bound, name="Chebyshev bound", deviation=deviation, plug_ins=plug_ins)


def has_risk_bound(result: Result) -> bool:
    return result.data.weights is None and result.loss != "ise"


def check_assumptions(hypotheses: Hypotheses | Population, tail: Tail, varpi: float) -> None:
    check_level(varpi, "varpi")
    if not isinstance(hypotheses, Population):
        check_hypotheses(hypotheses)
    check_tail(tail)
    tail._admit(0.0 if isinstance(hypotheses, Population) else hypotheses._widest_gap)


def even_influence(n: int, factor: int) -> tuple[float, float]:
    """The first two arguments of `Tail.deviation` when each of n rows has influence `factor` / n."""
    return factor**2 / n, factor / n


def one_round_influence(n: int, folds: int, extra: float = 0.0) -> tuple[float, float]:
    """The same when a row's influence is `extra` plus its share of the test or training mean."""
    test = n // folds
    return sum(size * (1 / size + extra) ** 2 for size in (test, n - test)), 1 / test + extra


def add_tail(bound: Bound, tail: Tail, squares: float, largest: float) -> Bound:
    """Add the tail term. Random signs, where drawn, have spent half of varpi."""
    deviation = tail.deviation(squares, largest, bound.varpi / 2 if bound.monte_carlo else bound.varpi)
    return replace(bound, deviation=deviation, plug_ins=bound.plug_ins + tail.plug_ins)


def training_error(hypotheses: Hypotheses, split: Rows) -> float | None:
    return float(hypotheses._rounds(split)[0].mean()) if hypotheses._learns else None


def split_bound(
    hypotheses: Hypotheses, tail: Tail, split: Rows, varpi: float, draws: int | None, rng: Seed
) -> Bound:
    """The convoluted bound on a given split, without its training error."""
    # Whatever K, a row moves the mean gap by 2/n, and the empirical complexity by as much again.
    return add_tail(_data_terms(hypotheses, split, varpi, draws, rng), tail, *even_influence(split.size, 4))


def _data_terms(hypotheses: Hypotheses, split: Rows, varpi: float, draws: int | None, rng: Seed) -> Bound:
    complexity, margin = hypotheses._complexity(split, draws, rng)
    return Bound(
        varpi=varpi,
        n=split.size,
        folds=len(split),
        dropped=hypotheses.n - split.size,
        complexity=complexity,
        monte_carlo=margin_at(margin, varpi / 2),
        plug_ins=hypotheses.plug_ins,
    )


def _population_terms(population: Population, folds: int, varpi: float) -> Bound:
    size, dropped = divmod(population.n, check_count(folds, "folds", 2, population.n))
    return Bound(
        varpi=varpi,
        n=population.n - dropped,
        folds=folds,
        dropped=dropped,
        complexity=population._at(size),
        complexity_size=size,
        plug_ins=population.plug_ins,
    )
