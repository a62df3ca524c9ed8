"""Bounds for stationary, beta-mixing rows, by independent blocks (Yu 1994). The statements are ours."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from loocore.inputs import check_count, check_number
from loocore.quiet import quiet_methods, quietly
from loocore.stability.arguments import check_kind, finite_array
from loocore.stability.bounds import (
    Bound,
    add_tail,
    check_assumptions,
    even_influence,
    one_round_influence,
    training_error,
)
from loocore.stability.complexity import Population, margin_at
from loocore.stability.sources import Hypotheses
from loocore.stability.tails import Tail
from loocore.types import Seed


@dataclass(frozen=True)
@quiet_methods
class Mixing:
    """`coefficient(h)` bounds the beta-mixing coefficient at lag h.

    That is the total variation distance from independence of the whole past and all rows h or more later.
    Pass `estimated=True` if it came from the data: that voids guarantees.
    """

    coefficient: Callable[[int], float]
    estimated: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.coefficient):
            raise TypeError(f"coefficient must be a function of the lag, not {self.coefficient!r}")

    @classmethod
    def gaussian_ar1(cls, phi: ArrayLike, *, lags: int = 0, estimated: bool = False) -> "Mixing":
        """Rows that depend on independent Gaussian AR(1) states, one for each `phi`, and on i.i.d. noise.

        `lags` counts the earlier values of the states that a row holds too. By Pinsker's inequality.
        """
        rates = np.abs(finite_array(np.atleast_1d(phi), "phi")).ravel().tolist()
        if max(rates) >= 1:
            raise ValueError(f"phi must lie strictly between -1 and 1 for a stationary series, not {phi!r}")
        lags = check_count(lags, "lags", 0)

        def coefficient(lag: int) -> float:
            if lag <= lags:
                return 1.0
            return min(math.sqrt(sum(-math.log1p(-(r ** (2 * (lag - lags)))) for r in rates)) / 2, 1.0)

        return cls(coefficient, estimated=estimated)

    @property
    def plug_ins(self) -> tuple[str, ...]:
        return ("the mixing coefficients",) * self.estimated

    def _block_varpi(self, varpi: float, pairs: int, block: int) -> float:
        """What each parity may spend, after the price of treating its blocks as independent."""
        return varpi / 2 - (pairs - 1) * check_number(self.coefficient(block), "the coefficient", zero=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixingBound(Bound):
    """A `Bound` from blocks of `block` rows. It is infinite unless `block_varpi` is positive."""

    block: int
    block_varpi: float

    def _terms(self) -> list[tuple[str, float | None]]:
        return [("block length", self.block), ("varpi left a parity", self.block_varpi), *super()._terms()]


@quietly
def mixing_bound(
    hypotheses: Hypotheses | Population,
    tail: Tail,
    mixing: Mixing,
    *,
    folds: int = 10,
    block: int | None = None,
    one_round: bool = False,
    varpi: float = 0.1,
    draws: int | None = None,
    rng: Seed = None,
) -> MixingBound:
    """`convoluted_bound` for a time series, with contiguous folds. `tail` is that of the marginal law.

    Parameters
    ----------
    block
        The block length, fixed before seeing the data. By default, the one with the least tail term.
        Trailing rows are dropped until 2 * block * folds divides n.
        A `Population`'s complexity is taken at n // (2 * block * folds) independent rows, so one that is
        a number needs `block`.
    one_round
        Bound the gap of one round instead. This needs a `Population`.
    """
    check_assumptions(hypotheses, tail, varpi)
    check_kind(mixing, "mixing", Mixing)
    folds = check_count(folds, "folds", 2)
    if block is None and isinstance(hypotheses, Population) and hypotheses._has_one_size:
        raise ValueError(
            "a scalar complexity holds at one sample size, but the block length that mixing_bound chooses "
            "sets the size k = n // (2 * block * folds). Give the complexity as a function of k, "
            "or give block and the complexity at that k"
        )
    longest = hypotheses.n // (2 * folds)
    block = _best_block(longest, folds, tail, mixing, varpi) if block is None else check_count(block, "block")
    if block > longest:
        raise ValueError(f"{folds} folds of two blocks need {2 * block * folds} rows, not {hypotheses.n}")
    size = longest // block
    pairs, n = size * folds, 2 * block * size * folds
    base, margin = None, 0.0
    if isinstance(hypotheses, Population):
        complexity = hypotheses._at(size)
        influence = one_round_influence(pairs, folds) if one_round else even_influence(pairs, 2)
    elif one_round:
        raise ValueError("the one-round bound for dependent rows needs a Population")
    else:
        blocks = np.arange(n).reshape(folds, size, 2, block)
        complexity, margin = hypotheses._block_complexity(blocks, draws, np.random.default_rng(rng))
        base, influence = training_error(hypotheses, blocks.reshape(folds, -1)), even_influence(pairs, 4)
    left = mixing._block_varpi(varpi, pairs, block)
    parity = Bound(varpi=left, n=pairs, folds=folds, deviation=math.inf)
    if left > 0:
        parity = add_tail(replace(parity, monte_carlo=margin_at(margin, left / 2)), tail, *influence)
    return MixingBound(
        name=f"{'One-round' if one_round else 'Convoluted'} bound for dependent rows",
        varpi=varpi,
        n=n,
        folds=folds,
        dropped=hypotheses.n - n,
        base=base,
        complexity=complexity,
        complexity_size=size if isinstance(hypotheses, Population) else None,
        monte_carlo=parity.monte_carlo,
        deviation=parity.deviation,
        block=block,
        block_varpi=left,
        plug_ins=hypotheses.plug_ins + tail.plug_ins + mixing.plug_ins,
    )


def _best_block(longest: int, folds: int, tail: Tail, mixing: Mixing, varpi: float) -> int:
    """The block length with the least tail term. It uses no data."""
    best, least, block = 1, math.inf, 0
    while block < longest:
        size = longest // (block + 1)
        block = longest // size  # of the lengths that give as many blocks, the longest mixes best
        if tail.mean_deviation(size * folds, varpi / 2) >= least:
            break
        left = mixing._block_varpi(varpi, size * folds, block)
        if left > 0 and (deviation := tail.mean_deviation(size * folds, left)) < least:
            best, least = block, deviation
    return best
