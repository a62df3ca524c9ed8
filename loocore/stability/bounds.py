"""Bounds for independent rows. The paper gives their names and form; the statements are ours."""

import math
from dataclasses import dataclass, replace

import numpy as np

from loocore.inputs import check_count, check_level
from loocore.quiet import quiet_methods, quietly
from loocore.results import Result
from loocore.stability.arguments import check_kind
from loocore.stability.complexity import Population, margin_at
from loocore.stability.dependence import Dependence
from loocore.stability.learner import row_losses
from loocore.stability.report import Finding, rows_used, table
from loocore.stability.sources import Hypotheses, Rows, check_hypotheses, equal_folds
from loocore.stability.tails import Tail, check_tail
from loocore.types import Seed


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class Bound(Finding):
    """With probability at least 1 - `varpi`, `subject` is at most `upper` = `base` + `beta`.

    `base` is the observed error that the bound starts from: the training error, or for `risk_bound` the
    cross-validated one. It is None where there are no data or no fits.
    `complexity_size` is the number of rows at which a `Population`'s complexity was taken.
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
    """A beta for the gap U of the first round, and so a bound on its test error.

    Arguments are as for `convoluted_bound`.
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
    """A beta for the mean gap of the rounds, and so a bound on the cross-validated error.

    Parameters
    ----------
    hypotheses
        A class on its data, or a `Population`.
    tail
        A tail condition that holds over the whole class.
    folds
        K. Folds are equal, so n mod K rows are dropped.
    varpi
        The probability that the bound fails.
    draws
        As for `rademacher`.
    shuffle
        False takes contiguous folds, which is valid only if the order of the rows is itself random.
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
    """Every predictor's risk is at most its mean loss plus `beta`. `upper` is for the fit on all rows."""
    check_hypotheses(hypotheses)
    check_assumptions(hypotheses, tail, varpi)
    bound = _data_terms(hypotheses, np.arange(hypotheses.n)[None], varpi, draws, rng)
    base = hypotheses._final_error() if hypotheses._learns else None
    bound = replace(bound, name="Final-fit bound", subject="risk", base=base)
    return add_tail(bound, tail, *even_influence(bound.n, 3))


@quietly
def risk_bound(result: Result, tail: Tail, *, varpi: float = 0.1) -> Bound:
    """A bound on the mean risk of the K fits behind a `kfold` result, not on that of a refit on all rows.

    It holds for any learner whose parameters, like the split, were chosen without looking at the data.
    `tail` must hold over all possible fits. Unequal folds count by their size.
    """
    if not isinstance(result, Result):
        raise TypeError(f"result must come from kfold or loo, not be a {type(result).__name__}")
    check_tail(tail)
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
    )
    return add_tail(bound, tail, *even_influence(int(sizes.min()), 1))


@quietly
def chebyshev_bound(population: Population, dependence: Dependence, *, varpi: float = 0.1) -> Bound:
    """A beta for the mean gap, from the variance and autocovariance time of the rounds."""
    check_kind(population, "population", Population)
    check_kind(dependence, "dependence", Dependence)
    bound = _population_terms(population, dependence.folds, check_level(varpi, "varpi"))
    deviation = math.sqrt(dependence.mean_variance * (1 / varpi - 1))
    plug_ins = bound.plug_ins + dependence.plug_ins
    return replace(bound, name="Chebyshev bound", deviation=deviation, plug_ins=plug_ins)


def has_risk_bound(result: Result) -> bool:
    return result._data.weights is None and result.loss != "ise"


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
