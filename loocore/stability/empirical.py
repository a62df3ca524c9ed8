"""The processes U and T, and (beta, varpi)-stability measured from their replicates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loocore.core.inputs import check_count, check_level, check_number
from loocore.core.progress import Progress
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Floats, Seed
from loocore.stability.dependence import Dependence
from loocore.stability.report import Finding, plug_in_if, rows_used, table
from loocore.stability.sources import Source, check_source, equal_folds


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class Rounds(Finding):
    """The K rounds of one split, from `rounds`.

    Attributes
    ----------
    training, test : ndarray of shape (K,)
        The errors of each round's fit.
    gaps : ndarray of shape (K,)
        The paper's U: the largest |test error - training error| in the class.
    supremum : bool
        False for a ball or a `Learner`. `gaps` is then the gap of the round's own fit, a lower bound on U.
    n, dropped : int
        The rows used, and the rows left out to make the folds equal.
    guaranteed : bool
        Whether nothing was plugged in. `plug_ins` names what was.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import stability
    >>> errors = np.random.default_rng(0).random((600, 3)) < [0.2, 0.3, 0.4]
    >>> classifiers = stability.FiniteClass(errors, center=0.5)
    >>> stability.rounds(classifiers, folds=3, rng=0).test.round(3).tolist()
    [0.225, 0.205, 0.24]
    """

    training: Floats
    test: Floats
    gaps: Floats
    supremum: bool
    n: int
    dropped: int

    def centered(self, expected: float) -> Floats:
        """The paper's T = U - E U for each round.

        Parameters
        ----------
        expected : float
            E U. One split cannot estimate it: see `simulated_stability`.

        Returns
        -------
        ndarray of shape (K,)
            `gaps` minus `expected`.

        Examples
        --------
        >>> import numpy as np
        >>> from loocore import stability
        >>> errors = np.random.default_rng(0).random((600, 3)) < [0.2, 0.3, 0.4]
        >>> classifiers = stability.FiniteClass(errors, center=0.5)
        >>> stability.rounds(classifiers, folds=3, rng=0).centered(0.05).round(4).tolist()
        [0.0575, -0.0225, 0.03]
        """
        return self.gaps - check_number(expected, "expected", zero=True)

    def __repr__(self) -> str:
        columns = self.training, self.test, self.gaps
        lines: list[tuple[object, ...]] = [
            ("round", "training", "test", "U" if self.supremum else "realised gap"),
            *zip(range(1, min(len(self.gaps), 20) + 1), *columns, strict=False),
        ]
        if len(self.gaps) > 20:
            lines.append(("...",) * 4)
        lines.append(("mean", *(column.mean() for column in columns)))
        return self._report(f"{len(self.gaps)} rounds on {rows_used(self.n, self.dropped)}", table(lines))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class Stability(Finding):
    """Replicates of the gaps, from `simulated_stability` or `resplit_stability`.

    Attributes
    ----------
    gaps : ndarray of shape (replications, K)
        The gap of each round, as in `Rounds`.
    centered : ndarray of shape (replications, K)
        T = U - E U, with E U estimated by the mean of `gaps`.
    fresh : bool
        Whether each replicate had new data, and not only a new split.
    dependence : Dependence
        Estimated from the replicates, which must be fresh and at least 2.
    n, dropped : int
        The rows used, and the rows left out to make the folds equal.
    guaranteed : bool
        Whether nothing was plugged in. `plug_ins` names what was.

    Examples
    --------
    >>> from loocore import stability
    >>> def draw(rng):  # the 0/1 losses of three classifiers
    ...     return stability.FiniteClass(rng.random((200, 3)) < [0.2, 0.3, 0.4])
    >>> fresh = stability.simulated_stability(draw, folds=5, replications=50, rng=0)
    >>> fresh.gaps.shape, fresh.guaranteed
    ((50, 5), True)
    """

    gaps: Floats
    fresh: bool  # new data for each replicate, not only a new split
    n: int
    dropped: int

    def beta(self, varpi: float = 0.1, *, one_round: bool = False) -> float:
        """A gap that one more replicate exceeds with probability at most `varpi`.

        Parameters
        ----------
        varpi : float, default 0.1
            That probability.
        one_round : bool, default False
            Use the gap of each split's first round, and not the mean gap of its rounds.

        Returns
        -------
        float
            The ceil((R + 1)(1 - varpi))-th smallest of the R replicates. It is infinite if they are too few.

        Examples
        --------
        >>> from loocore import stability
        >>> def draw(rng):  # the 0/1 losses of three classifiers
        ...     return stability.FiniteClass(rng.random((200, 3)) < [0.2, 0.3, 0.4])
        >>> fresh = stability.simulated_stability(draw, folds=5, replications=50, rng=0)
        >>> round(fresh.beta(0.1), 5), fresh.beta(0.01)
        (0.13125, inf)
        """
        return float(rank_quantile(self._replicates(one_round), check_level(varpi, "varpi")))

    def varpi(self, beta: float, *, one_round: bool = False) -> float:
        """The share of replicates whose gap is above `beta`. It is an estimate, not a bound.

        Parameters
        ----------
        beta : float
            The gap, at least 0.
        one_round : bool, default False
            Use the gap of each split's first round, and not the mean gap of its rounds.

        Returns
        -------
        float
            Between 0 and 1.

        Examples
        --------
        >>> from loocore import stability
        >>> def draw(rng):  # the 0/1 losses of three classifiers
        ...     return stability.FiniteClass(rng.random((200, 3)) < [0.2, 0.3, 0.4])
        >>> fresh = stability.simulated_stability(draw, folds=5, replications=50, rng=0)
        >>> round(fresh.varpi(0.123), 2)
        0.14
        """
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
    """Training errors, test errors and gaps over one split into equal folds.

    Parameters
    ----------
    source : FiniteClass, L2Ball, L1Ball, KernelBall or Learner
        The data, and what is fitted in each round.
    folds : int, default 10
        K. Folds are equal, so n mod K rows are dropped.
    shuffle : bool, default True
        False takes contiguous folds, which is valid only for rows in random order.
    rng : int or numpy.random.Generator, optional
        The seed. By default, a fresh one.

    Returns
    -------
    Rounds
        With one value for each round in `training`, `test` and `gaps`.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import stability
    >>> errors = np.random.default_rng(0).random((600, 3)) < [0.2, 0.3, 0.4]
    >>> classifiers = stability.FiniteClass(errors, center=0.5)
    >>> stability.rounds(classifiers, folds=3, rng=0).gaps.round(4).tolist()
    [0.1075, 0.0275, 0.08]
    """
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
        plug_ins=source.plug_ins + plug_in_if(not source._supremum, "the realised gap for U"),
    )


@quietly
def resplit_stability(
    source: Source, *, folds: int = 10, replications: int = 200, rng: Seed = None
) -> Stability:
    """Measure stability over random splits of one data set. It says nothing about new data.

    Parameters
    ----------
    source : FiniteClass, L2Ball, L1Ball, KernelBall or Learner
        The data, and what is fitted in each round.
    folds : int, default 10
        K. Folds are equal, so n mod K rows are dropped.
    replications : int, default 200
        The number of splits.
    rng : int or numpy.random.Generator, optional
        The seed. By default, a fresh one.

    Returns
    -------
    Stability
        Never `guaranteed`, since re-splits stand in for new data.

    Examples
    --------
    >>> from loocore import Ridge, laws, stability
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> learner = stability.Learner(Ridge(1.0), X, y)
    >>> round(stability.resplit_stability(learner, folds=5, replications=20, rng=0).beta(0.1), 2)
    0.21
    """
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
    """Measure stability over fresh data sets, with one random split of each.

    Parameters
    ----------
    draw : callable
        `draw(rng)` takes a NumPy generator, and returns a `FiniteClass`, a ball or a `Learner` on new data.
    folds : int, default 10
        K. Folds are equal, so n mod K rows are dropped.
    replications : int, default 200
        The number of data sets.
    rng : int or numpy.random.Generator, optional
        The seed. By default, a fresh one.

    Returns
    -------
    Stability
        Not `guaranteed` for a ball or a `Learner`, whose gaps are only lower bounds on U.

    Examples
    --------
    >>> from loocore import stability
    >>> def draw(rng):  # the 0/1 losses of three classifiers
    ...     return stability.FiniteClass(rng.random((200, 3)) < [0.2, 0.3, 0.4])
    >>> fresh = stability.simulated_stability(draw, folds=5, replications=50, rng=0)
    >>> round(fresh.beta(0.1), 5)
    0.13125
    """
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
    plug_ins = tuple(seen) + plug_in_if(not fresh, "re-splits for new data")
    return Stability(gaps=np.array(gaps), fresh=fresh, n=last.n, dropped=last.dropped, plug_ins=plug_ins)
