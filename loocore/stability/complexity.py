"""The Rademacher complexity of a class: bounded from the data, or declared."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from loocore.core.inputs import check_count, check_level, check_number
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Seed
from loocore.stability.report import Finding, plug_in_if, rows_used, table
from loocore.stability.sources import Hypotheses, check_hypotheses, equal_folds


@dataclass(frozen=True)
@quiet_methods
class Population:
    """A class known only by its population Rademacher complexity, for bounds that need no data.

    Parameters
    ----------
    n : int
        The number of rows, at least 2.
    complexity : float or callable
        A function of the sample size k, or its value at the size that the bound uses: one fold,
        k = n // folds. In `mixing_bound`, k = n // (2 * block * folds), so a positive number needs `block`.
    estimated : bool, default False
        True if the complexity came from the data. That voids guarantees.

    Examples
    --------
    >>> from loocore import stability
    >>> population = stability.Population(600, lambda k: 1.3 / k**0.5)
    >>> found = stability.convoluted_bound(population, stability.Bounded(1), folds=5)
    >>> found.complexity_size, round(found.complexity, 3)
    (120, 0.119)
    """

    n: int
    complexity: float | Callable[[int], float]
    estimated: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", check_count(self.n, "n", 2))
        if not callable(self.complexity):
            self._at(self.n)

    @property
    def plug_ins(self) -> tuple[str, ...]:
        return plug_in_if(self.estimated, "the population complexity")

    @property
    def _has_one_size(self) -> bool:
        """Whether the complexity is known at one size alone. A complexity of 0 is 0 at every size."""
        return not callable(self.complexity) and self.complexity > 0

    def _at(self, size: int) -> float:
        value = self.complexity(size) if callable(self.complexity) else self.complexity
        return check_number(value, "complexity", zero=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class Complexity(Finding):
    """The empirical Rademacher complexity, averaged over folds, from `rademacher`.

    Attributes
    ----------
    value : float
        Exact for a finite class with small folds, a Monte Carlo mean for larger ones, and an upper bound
        for a ball.
    monte_carlo : float
        The margin for the random signs, or 0 if none were drawn.
    upper : float
        Their sum, which the bounds use.
    varpi : float
        The probability that the margin is too small.
    n, dropped, folds : int
        The rows used, the rows left out to make the folds equal, and K.
    guaranteed : bool
        Whether nothing was plugged in. `plug_ins` names what was.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import stability
    >>> errors = np.random.default_rng(0).random((600, 3)) < [0.2, 0.3, 0.4]
    >>> classifiers = stability.FiniteClass(errors, center=0.5)
    >>> found = stability.rademacher(classifiers, folds=5, rng=0)
    >>> round(found.value, 3), round(found.upper, 3)
    (0.121, 0.124)
    """

    value: float
    monte_carlo: float
    varpi: float
    n: int
    folds: int
    dropped: int

    @property
    def upper(self) -> float:
        """At least the empirical complexity; where signs were drawn, except with probability `varpi`."""
        return self.value + self.monte_carlo

    def __repr__(self) -> str:
        title = f"Rademacher complexity, K = {self.folds}, on {rows_used(self.n, self.dropped)}"
        lines = [("value", self.value)]
        if self.monte_carlo > 0:
            lines.append((f"Monte Carlo margin at varpi = {self.varpi:g}", self.monte_carlo))
        lines.append(("upper bound", self.upper))
        return self._report(title, table(lines, labelled=True))


@quietly
def rademacher(
    hypotheses: Hypotheses,
    *,
    folds: int = 1,
    varpi: float = 0.05,
    draws: int | None = None,
    shuffle: bool = True,
    rng: Seed = None,
) -> Complexity:
    """The empirical Rademacher complexity of a class, averaged over folds.

    It is (2/n) times the sum over folds of E sup_b |sum_i sign_i (Q(b, z_i) - center)|, where Q(b, z) is the
    loss of predictor b at row z. Its mean is the population complexity at n // `folds` rows.
    The definition is ours.

    Parameters
    ----------
    hypotheses : FiniteClass, L2Ball, L1Ball or KernelBall
        A class on its data. A ball gets an upper bound, and draws no signs.
    folds : int, default 1
        K. Folds are equal, so n mod K rows are dropped.
    varpi : float, default 0.05
        The probability that the Monte Carlo margin is too small.
    draws : int, optional
        The number of random sign vectors; they are all enumerated if that takes no more. By default, folds
        of up to 16 rows are enumerated, and larger ones get 1,000 draws.
    shuffle : bool, default True
        False takes contiguous folds, which is valid only for rows in random order.
    rng : int or numpy.random.Generator, optional
        The seed. By default, a fresh one.

    Returns
    -------
    Complexity
        Its `upper` is the value plus the margin.

    Examples
    --------
    >>> import numpy as np
    >>> from loocore import stability
    >>> errors = np.random.default_rng(0).random((600, 3)) < [0.2, 0.3, 0.4]
    >>> classifiers = stability.FiniteClass(errors, center=0.5)
    >>> round(stability.rademacher(classifiers, folds=5, rng=0).upper, 3)
    0.124
    """
    check_hypotheses(hypotheses)
    varpi = check_level(varpi, "varpi")
    generator = np.random.default_rng(rng)
    split = equal_folds(hypotheses.n, folds, generator, shuffle, least=1)
    value, margin = hypotheses._complexity(split, draws, generator)
    return Complexity(
        value=value,
        monte_carlo=margin_at(margin, varpi),
        varpi=varpi,
        n=split.size,
        folds=len(split),
        dropped=hypotheses.n - split.size,
        plug_ins=hypotheses.plug_ins,
    )


def margin_at(margin: float, varpi: float) -> float:
    """The Monte Carlo margin at `varpi`, from that at 1/e: McDiarmid's inequality in the signs."""
    return margin * math.sqrt(-math.log(varpi))
