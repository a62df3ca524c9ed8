"""The paper's rule: the number of folds and the class that minimise the convoluted bound."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Floats, Seed
from loocore.stability.arguments import GRID, check_grid
from loocore.stability.bounds import check_assumptions, split_bound
from loocore.stability.report import Finding, rows_used, table
from loocore.stability.sources import Hypotheses, Rows, check_hypotheses
from loocore.stability.tails import Tail


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class BoundMinimum(Finding):
    """The bounds that `minimize_bound` compared, and the least of them.

    Attributes
    ----------
    folds, index : int
        The K and the candidate of the least bound. Expect K = 2, and underfitting unless n is large.
    cv_index : int
        The candidate with the least cross-validated error at the largest K.
    candidates, grid : tuple
        The classes, and the values of K.
    bounds, training, test : ndarray of shape (len(candidates), len(grid))
        The bound on the cross-validated error, the mean training error and the cross-validated error.
    varpi : float
        All the bounds hold together with probability at least 1 - `varpi`.
    n, dropped : int
        The rows used, and the rows left out so that every K divides n.
    guaranteed : bool
        Whether nothing was plugged in. `plug_ins` names what was.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import stability
    >>> errors = np.random.default_rng(0).random((600, 3)) < [0.2, 0.3, 0.4]
    >>> classifiers = stability.FiniteClass(errors, center=0.5)
    >>> best = stability.minimize_bound(classifiers, stability.Bounded(1), grid=[2, 5, 10], rng=0)
    >>> best.folds, best.bounds.round(2).tolist()
    (2, [[0.54, 0.58, 0.63]])
    """

    candidates: tuple[Hypotheses, ...]
    grid: tuple[int, ...]
    bounds: Floats
    training: Floats
    test: Floats
    varpi: float
    n: int
    dropped: int

    @property
    def folds(self) -> int:
        """The K of the least bound. Expect 2."""
        return self.grid[self.bounds.min(axis=0).argmin()]

    @property
    def index(self) -> int:
        """The candidate with the least bound. It underfits unless n is large."""
        return int(self.bounds[:, self.grid.index(self.folds)].argmin())

    @property
    def cv_index(self) -> int:
        """The candidate with the least cross-validated error at the largest K."""
        return int(self.test[:, -1].argmin())

    def __repr__(self) -> str:
        names = [f"{index}: {candidate!r}" for index, candidate in enumerate(self.candidates)]
        header = "candidate", *(f"K = {folds}" for folds in self.grid), f"{self.grid[-1]}-fold CV"
        body = zip(names, *self.bounds.T, self.test[:, -1], strict=True)
        lines = [
            *table([header, *body], labelled=True),
            f"least bound: K = {self.folds}, candidate {self.index}; least CV: candidate {self.cv_index}",
        ]
        title = f"Convoluted bounds at varpi = {self.varpi:g} on {rows_used(self.n, self.dropped)}"
        return self._report(title, lines)


@quietly
def minimize_bound(
    candidates: Hypotheses | Iterable[Hypotheses],
    tail: Tail | Sequence[Tail],
    *,
    grid: Iterable[int] | None = None,
    varpi: float = 0.1,
    draws: int | None = None,
    rng: Seed = None,
) -> BoundMinimum:
    """The paper's rule, with our constants: minimise training error plus the convoluted beta.

    Parameters
    ----------
    candidates : FiniteClass, L2Ball, L1Ball or KernelBall, or an iterable of them
        Classes on the same rows, smallest first. Ties go to the smallest K, then the first class.
    tail : Tail or sequence of Tail
        One condition for all, or one for each.
    grid : iterable of int, optional
        The values of K. Every K uses the same rows, so random rows are dropped until all divide n. By
        default, as many of 2, 3, 4, 5, 6, 10 and 20 as cost at most 5% of the rows, or a single row.
    varpi : float, default 0.1
        The probability that any bound fails. It is shared equally among the pairs of a class and a K.
    draws : int, optional
        The number of sign vectors, as for `rademacher`.
    rng : int or numpy.random.Generator, optional
        The seed. By default, a fresh one.

    Returns
    -------
    BoundMinimum
        Its `folds` and `index` are the chosen K and class.

    Raises
    ------
    ValueError
        If the classes differ in their number of rows, or the least common multiple of `grid` exceeds it.

    Examples
    --------
    >>> from loocore import laws, stability
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> balls = [stability.L2Ball(X, y, radius, loss="absolute") for radius in (0.25, 1)]
    >>> tails = [stability.Orlicz.estimate(ball.envelope, nu=2) for ball in balls]
    >>> best = stability.minimize_bound(balls, tails, rng=0)
    >>> best.folds, best.index, best.cv_index
    (2, 0, 1)
    """
    classes = tuple(candidates) if isinstance(candidates, Iterable) else (candidates,)
    tails = tail if isinstance(tail, Sequence) else [tail] * len(classes)
    if not classes or len(tails) != len(classes):
        raise ValueError(f"candidates must not be empty and need one tail, or one each; got {len(classes)}")
    for hypotheses, condition in zip(classes, tails, strict=True):
        check_hypotheses(hypotheses)
        check_assumptions(hypotheses, condition, varpi)
    n = classes[0].n
    if n < 2 or any(hypotheses.n != n for hypotheses in classes):
        raise ValueError("candidates must share the same rows, at least 2")
    counts = dividing_grid(GRID, n) if grid is None else check_grid(grid, n)
    generator = np.random.default_rng(rng)
    splits = common_splits(n, counts, generator)
    bounds, training, test = np.empty((3, len(classes), len(counts)))
    plug_ins: dict[str, None] = {}
    for row, column in np.ndindex(bounds.shape):
        bound = split_bound(classes[row], tails[row], splits[column], varpi / bounds.size, draws, generator)
        training[row, column], test[row, column], _ = np.mean(classes[row]._rounds(splits[column]), axis=1)
        bounds[row, column] = training[row, column] + bound.beta
        plug_ins |= dict.fromkeys(bound.plug_ins)
    return BoundMinimum(
        candidates=classes,
        grid=counts,
        bounds=bounds,
        training=training,
        test=test,
        varpi=varpi,
        n=bound.n,
        dropped=bound.dropped,
        plug_ins=tuple(plug_ins),
    )


def dividing_grid(grid: Sequence[int], n: int) -> tuple[int, ...]:
    """The most values of K that divide one number of rows, dropping at most 5% of them or a single row."""
    sizes = range(n, n - min(max(n // 20, 1), 10_000) - 1, -1)
    return max((tuple(folds for folds in grid if size % folds == 0) for size in sizes), key=len)


def common_splits(n: int, grid: Sequence[int], rng: Seed) -> list[Rows]:
    """Equal folds of the same random rows, for each K."""
    if (multiple := math.lcm(*grid)) > n:
        raise ValueError(f"every K in grid must divide the rows used, which takes {multiple} rows, not {n}")
    order = np.random.default_rng(rng).permutation(n)[: n - n % multiple]
    return [order.reshape(folds, -1) for folds in grid]
