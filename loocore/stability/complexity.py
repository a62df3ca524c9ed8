"""The Rademacher complexity of a class: bounded from the data, or declared."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from loocore.inputs import check_count, check_level, check_number
from loocore.quiet import quiet_methods, quietly
from loocore.stability.report import Finding, rows_used, table
from loocore.stability.sources import Hypotheses, check_hypotheses, equal_folds
from loocore.types import Seed


@dataclass(frozen=True)
@quiet_methods
class Population:
    """A class known only by its population complexity, for bounds that need no data.

    `complexity` is a function of the sample size k, or its value at the size that the bound uses: one fold,
    k = n // folds. In `mixing_bound`, k = n // (2 * block * folds), so a number needs `block`.
    Pass `estimated=True` if it came from the data: that voids guarantees.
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
        return ("the population complexity",) * self.estimated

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
    """The empirical Rademacher complexity, averaged over folds.

    `value` is exact for a finite class with small folds, a Monte Carlo mean for larger ones,
    and an upper bound for a ball. `monte_carlo` is the margin for the signs, or 0 if none were drawn.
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
        margin = f"Monte Carlo margin at varpi = {self.varpi:g}", self.monte_carlo
        lines = [("value", self.value), *[margin] * (self.monte_carlo > 0), ("upper bound", self.upper)]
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
    """(2/n) times the sum over folds of E sup_b |sum_i sign_i (Q(b, z_i) - center)|.

    Its mean is the population complexity at n / `folds` rows. With `shuffle=False` the folds are contiguous.
    A finite class enumerates the signs of up to 16 rows a fold, and otherwise draws 1,000 sign vectors.
    With `draws` it takes that many, or enumerates if that takes fewer.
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
