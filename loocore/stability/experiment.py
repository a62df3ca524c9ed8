"""An experiment: error, stability and bound against the number of folds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from loocore.core.inputs import check_count, check_level
from loocore.core.progress import Progress
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Floats, Seed
from loocore.plots.folds import plot_fold_study
from loocore.stability.arguments import check_grid
from loocore.stability.bounds import convoluted_bound, one_round_bound
from loocore.stability.empirical import rank_quantile, rounds
from loocore.stability.finite import FiniteClass
from loocore.stability.report import Finding, table
from loocore.stability.tails import Bounded

_CELLS = 6
_RULES = np.arange(2**_CELLS) >> np.arange(_CELLS)[:, None] & 1  # every labelling of the cells, one a column
_NOISE = 0.4  # the chance that a label is flipped: high, so that the learning curve shows
_TRUTH = _RULES[:, 0b010101]
_RISKS = _NOISE + (1 - 2 * _NOISE) * np.mean(_TRUTH[:, None] != _RULES, axis=0)
_TAIL = Bounded(1.0)
_DRAWS = 100  # their margin is already small beside the tail term


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class FoldStudy(Finding):
    """What `fold_study` measured, for each K and each data set.

    Attributes
    ----------
    n : int
        The rows in each data set.
    grid : tuple of int
        The values of K.
    varpi : float
        The probability that each bound fails.
    training, test : ndarray of shape (len(grid), replications)
        The mean training error and the cross-validated error.
    one_round_gaps, gaps : ndarray of shape (len(grid), replications)
        U in the first round, and its mean over the rounds.
    one_round_betas, betas : ndarray of shape (len(grid), replications)
        What the one-round and convoluted bounds allow them to be.
    loo, risk : ndarray of shape (replications,)
        The leave-one-out error, and the true risk of the fit on all rows.
    summary : dict of str to ndarray
        The columns of the printed table, with one value for each K.

    Examples
    --------
    >>> from loocore import stability
    >>> study = stability.fold_study(n=120, replications=10, grid=[2, 5])
    >>> study.gaps.shape, study.summary["convoluted beta"].round(2).tolist()
    ((2, 10), [0.72, 0.85])
    """

    n: int
    grid: tuple[int, ...]
    varpi: float
    training: Floats
    test: Floats
    one_round_gaps: Floats
    gaps: Floats
    one_round_betas: Floats
    betas: Floats
    loo: Floats
    risk: Floats

    @property
    def title(self) -> str:
        return (
            f"{len(_RISKS)} classifiers, 0/1 loss, n = {self.n:,}, "
            f"{len(self.loo):,} data sets, varpi = {self.varpi:g}"
        )

    @property
    def summary(self) -> dict[str, Floats]:
        """The printed table: one value for each K in every column."""
        upper = self.training + self.betas
        return {
            "training": self.training.mean(axis=1),
            "CV": self.test.mean(axis=1),
            "|CV - LOO|": rank_quantile(np.abs(self.test - self.loo), self.varpi),
            "one-round U": rank_quantile(self.one_round_gaps, self.varpi),
            "one-round beta": self.one_round_betas.mean(axis=1),
            "mean U": rank_quantile(self.gaps, self.varpi),
            "convoluted beta": self.betas.mean(axis=1),
            "CV bound": upper.mean(axis=1),
            "least in": np.bincount(upper.argmin(axis=0), minlength=len(upper)) / len(self.loo),
        }

    def plot(self) -> Any:
        """Draw error, stability and bound against K. It needs the `plot` extra.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure.

        Examples
        --------
        >>> from loocore import stability
        >>> figure = stability.fold_study(n=120, replications=10, grid=[2, 5]).plot()
        >>> len(figure.axes)
        3
        """
        return plot_fold_study(self.title, self.grid, self.summary, self.test, self.risk.mean(), self.varpi)

    def __repr__(self) -> str:
        summary = self.summary
        columns = ([f"{value:.4f}" for value in column] for column in summary.values())
        failures = (self.one_round_gaps > self.one_round_betas).mean(), (self.gaps > self.betas).mean()
        lines = [
            *table([("K", *summary), *zip(self.grid, *columns, strict=True)]),
            f"|CV - LOO| and U are {1 - self.varpi:g} quantiles, and 'least in' is the share of data sets "
            "whose CV bound is least at K",
            f"mean leave-one-out error {self.loo.mean():.4f}; mean true risk {self.risk.mean():.4f}",
            "the one-round bound failed in {:.1%} of splits, the convoluted in {:.1%}".format(*failures),
        ]
        return self._report(self.title, lines)


@quietly
def fold_study(
    n: int = 360,
    replications: int = 300,
    *,
    grid: Iterable[int] | None = None,
    varpi: float = 0.1,
    rng: Seed = 0,
) -> FoldStudy:
    """Simulate K-fold cross-validation where U, the bounds and the true risk are all computable.

    A row falls in one of 6 cells, and has that cell's label 3 times in 5. Each round picks the best of the 64
    ways to label the cells.

    Parameters
    ----------
    n : int, default 360
        The rows in each data set.
    replications : int, default 300
        The number of data sets.
    grid : iterable of int, optional
        The values of K. By default, those of 2, 3, 4, 5, 6, 10 and 20 that are at most n.
    varpi : float, default 0.1
        The probability that each bound fails.
    rng : int, numpy.random.Generator or None, default 0
        The seed.

    Returns
    -------
    FoldStudy
        Print it for a table, or call its `plot`.

    Examples
    --------
    >>> from loocore import stability
    >>> study = stability.fold_study(n=120, replications=10, grid=[2, 5])
    >>> bool((study.gaps <= study.betas).all())
    True
    """
    n, replications = check_count(n, "n", 2), check_count(replications, "replications")
    counts, varpi = check_grid(grid, n), check_level(varpi, "varpi")
    generator = np.random.default_rng(rng)
    measured, (loo, risk) = np.empty((6, len(counts), replications)), np.empty((2, replications))
    with Progress("fold study") as progress:
        for replicate in range(replications):
            cells = generator.integers(_CELLS, size=n)
            labels = _TRUTH[cells] ^ (generator.random(n) < _NOISE)
            classifiers = FiniteClass(_RULES[cells] != labels[:, None], center=0.5)
            loo[replicate] = rounds(classifiers, folds=n, shuffle=False).test.mean()
            risk[replicate] = _RISKS[classifiers.losses.sum(axis=0).argmin()]
            for place, folds in enumerate(counts):
                measured[:, place, replicate] = _measure(classifiers, folds, varpi, generator)
            progress((replicate + 1) / replications)
    training, test, one_round_gaps, gaps, one_round_betas, betas = measured
    return FoldStudy(
        n=n,
        grid=counts,
        varpi=varpi,
        training=training,
        test=test,
        one_round_gaps=one_round_gaps,
        gaps=gaps,
        one_round_betas=one_round_betas,
        betas=betas,
        loo=loo,
        risk=risk,
    )


def _measure(classifiers: FiniteClass, folds: int, varpi: float, rng: Seed) -> list[float]:
    """The rows are in random order, so contiguous folds are a random split that all three calls share."""
    split = rounds(classifiers, folds=folds, shuffle=False)
    betas = (
        bound(classifiers, _TAIL, folds=folds, varpi=varpi, draws=_DRAWS, shuffle=False, rng=rng).beta
        for bound in (one_round_bound, convoluted_bound)
    )
    return [split.training.mean(), split.test.mean(), split.gaps[0], split.gaps.mean(), *betas]
