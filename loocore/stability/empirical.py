"""The processes U and T, and (beta, varpi)-stability measured from their replicates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loocore.inputs import check_count, check_level, check_number
from loocore.progress import Progress
from loocore.quiet import quiet_methods, quietly
from loocore.stability.dependence import Dependence
from loocore.stability.report import Finding, rows_used, table
from loocore.stability.sources import Source, check_source, equal_folds
from loocore.types import Floats, Seed


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class Rounds(Finding):
    """The K rounds of one split.

    Attributes
    ----------
    training, test
        The errors of each round's fit.
    gaps
        U: the largest |test error - training error| in the class. Where `supremum` is False, it is the
        realised gap of the round's own fit, a lower bound on U.
    """

    training: Floats
    test: Floats
    gaps: Floats
    supremum: bool
    n: int
    dropped: int

    def centered(self, expected: float) -> Floats:
        """T = U - E U, given E U. One split cannot estimate it: see `simulated_stability`."""
        return self.gaps - check_number(expected, "expected", zero=True)

    def __repr__(self) -> str:
        columns = self.training, self.test, self.gaps
        lines = [
            ("round", "training", "test", "U" if self.supremum else "realised gap"),
            *zip(range(1, min(len(self.gaps), 20) + 1), *columns, strict=False),
            *[("...",) * 4] * (len(self.gaps) > 20),
            ("mean", *(column.mean() for column in columns)),
        ]
        return self._report(f"{len(self.gaps)} rounds on {rows_used(self.n, self.dropped)}", table(lines))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class Stability(Finding):
    """Replicates of the gaps: `gaps` has one row a replicate and one column a round.

    Methods describe the mean gap of a split, or with `one_round=True` the gap of its first round.
    """

    gaps: Floats
    fresh: bool  # new data for each replicate, not only a new split
    n: int
    dropped: int

    def beta(self, varpi: float = 0.1, *, one_round: bool = False) -> float:
        """One more replicate exceeds this with probability at most `varpi`. Infinite if they are too few."""
        return float(rank_quantile(self._replicates(one_round), check_level(varpi, "varpi")))

    def varpi(self, beta: float, *, one_round: bool = False) -> float:
        """The share of replicates above `beta`."""
        return float(np.mean(self._replicates(one_round) > check_number(beta, "beta", zero=True)))

    @property
    def centered(self) -> Floats:
        """T = U - E U, with E U estimated by the mean of `gaps`."""
        return self.gaps - self.gaps.mean()

    @property
    def dependence(self) -> Dependence:
        """The estimated variance and autocovariance time of the rounds."""
        if not self.fresh:
            raise ValueError("the autocovariance time needs fresh data sets: use simulated_stability")
        replications, folds = self.gaps.shape
        if replications < 2:
            raise ValueError("the autocovariance time needs at least 2 replications")
        variance = float(self.gaps.var(axis=0, ddof=1).mean())
        share = min(float(self.gaps.mean(axis=1).var(ddof=1)) / variance, 1.0) if variance else 1.0
        return Dependence(variance, folds * share, folds, estimated=True)

    def _replicates(self, one_round: bool) -> Floats:
        return self.gaps[:, 0] if one_round else self.gaps.mean(axis=1)

    def __repr__(self) -> str:
        replications, folds = self.gaps.shape
        title = (
            f"Stability of {folds}-fold cross-validation on {rows_used(self.n, self.dropped)}, "
            f"from {replications:,} {'data sets' if self.fresh else 're-splits'}"
        )
        lines = [(varpi, self.beta(varpi, one_round=True), self.beta(varpi)) for varpi in (0.5, 0.1, 0.05)]
        return self._report(title, table([("varpi", "one-round beta", "average beta"), *lines]))


def rank_quantile(replicates: Floats, varpi: float) -> Floats:
    """The ceil((R + 1)(1 - varpi))-th smallest of R replicates along the last axis, or infinity."""
    count = replicates.shape[-1]
    above = min(math.floor((count + 1) * varpi * (1 + 1e-15)), count)  # 100 * 0.29 rounds below 29
    return np.sort(replicates)[..., -above] if above else np.full(replicates.shape[:-1], math.inf)


@quietly
def rounds(source: Source, *, folds: int = 10, shuffle: bool = True, rng: Seed = None) -> Rounds:
    """Training errors, test errors and gaps over equal folds: random, or contiguous without `shuffle`."""
    check_source(source)
    split = equal_folds(source.n, folds, rng, shuffle)
    training, test, gaps = source._rounds(split)
    return Rounds(
        training=training,
        test=test,
        gaps=gaps,
        supremum=source._supremum,
        n=split.size,
        dropped=source.n - split.size,
        plug_ins=source.plug_ins + ("the realised gap for U",) * (not source._supremum),
    )


@quietly
def resplit_stability(
    source: Source, *, folds: int = 10, replications: int = 200, rng: Seed = None
) -> Stability:
    """Stability over random splits of one data set. It says nothing about new data."""
    check_source(source)
    return _replicate(lambda _: source, folds, replications, rng, fresh=False)


@quietly
def simulated_stability(
    draw: "Callable[[np.random.Generator], Source]",
    *,
    folds: int = 10,
    replications: int = 200,
    rng: Seed = None,
) -> Stability:
    """Stability over fresh data: `draw(rng)` returns a class or a `Learner` on a new data set."""
    if not callable(draw):
        raise TypeError(f"draw must be a function of a random generator, not {type(draw).__name__}")
    return _replicate(draw, folds, replications, rng, fresh=True)


def _replicate(
    draw: "Callable[[np.random.Generator], Source]", folds: int, replications: int, rng: Seed, fresh: bool
) -> Stability:
    replications = check_count(replications, "replications")
    generator = np.random.default_rng(rng)
    gaps = []
    seen: dict[str, None] = {}
    with Progress("stability") as progress:
        for done in range(replications):
            check_source(source := draw(generator), "the result of draw")
            last = rounds(source, folds=folds, rng=generator)
            gaps.append(last.gaps)
            seen |= dict.fromkeys(last.plug_ins)
            progress((done + 1) / replications)
    plug_ins = tuple(seen) + ("re-splits for new data",) * (not fresh)
    return Stability(gaps=np.array(gaps), fresh=fresh, n=last.n, dropped=last.dropped, plug_ins=plug_ins)
