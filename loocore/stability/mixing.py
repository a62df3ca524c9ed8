"""Bounds for stationary, beta-mixing rows, by independent blocks (Yu 1994). The statements are ours."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import check_count, check_number
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.types import Seed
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
from loocore.stability.report import plug_in_if
from loocore.stability.sources import Hypotheses
from loocore.stability.tails import Tail


@dataclass(frozen=True)
@quiet_methods
class Mixing:
    """How fast a stationary time series forgets its past, for `mixing_bound`.

    Parameters
    ----------
    coefficient : callable
        `coefficient(h)` bounds the beta-mixing coefficient at lag h: the total variation distance from
        independence of the whole past and all rows h or more later.
    estimated : bool, default False
        True if it came from the data. That voids guarantees.

    Examples
    --------
    >>> from loocore import stability
    >>> moving_average = stability.Mixing(lambda lag: 1.0 if lag <= 3 else 0.0)  # of order 3
    >>> population = stability.Population(40_000, lambda k: 1.3 / k**0.5)
    >>> stability.mixing_bound(population, stability.Bounded(1), moving_average).block
    4
    """

    coefficient: Callable[[int], float]
    estimated: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.coefficient):
            raise TypeError(f"coefficient must be a function of the lag, not {self.coefficient!r}")

    @classmethod
    def gaussian_ar1(cls, phi: ArrayLike, *, lags: int = 0, estimated: bool = False) -> "Mixing":
        """The mixing of rows that depend on independent Gaussian AR(1) states and on i.i.d. noise.

        Parameters
        ----------
        phi : float or array_like of shape (states,)
            The autoregressive coefficient of each state, strictly between -1 and 1.
        lags : int, default 0
            How many earlier values of the states a row holds too.
        estimated : bool, default False
            True if `phi` came from the data. That voids guarantees.

        Returns
        -------
        Mixing
            With coefficients bounded by Pinsker's inequality.

        Examples
        --------
        >>> from loocore import stability
        >>> round(stability.Mixing.gaussian_ar1(0.5).coefficient(5), 4)
        0.0156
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
        return plug_in_if(self.estimated, "the mixing coefficients")

    def _block_varpi(self, varpi: float, pairs: int, block: int) -> float:
        """What each parity may spend, after the price of treating its blocks as independent."""
        return varpi / 2 - (pairs - 1) * check_number(self.coefficient(block), "the coefficient", zero=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixingBound(Bound):
    """A `Bound` from `mixing_bound`, with two more attributes.

    Attributes
    ----------
    block : int
        The rows in each block.
    block_varpi : float
        The failure probability left for the odd blocks, and again for the even ones, after paying for their
        dependence. The bound is infinite unless it is positive.

    Examples
    --------
    >>> from loocore import stability
    >>> population = stability.Population(40_000, lambda k: 1.3 / k**0.5)
    >>> mixing = stability.Mixing.gaussian_ar1(0.5)
    >>> found = stability.mixing_bound(population, stability.Bounded(1), mixing, block=2)  # too short
    >>> found.block_varpi > 0, found.beta
    (False, inf)
    """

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
    """`convoluted_bound` for a stationary time series, with contiguous folds.

    The method of blocks is the paper's; the statement and its constants are ours.

    Parameters
    ----------
    hypotheses : FiniteClass, L2Ball, L1Ball, KernelBall or Population
        A class on its rows in time order, or one known only by its complexity. That is taken at
        n // (2 * block * folds) independent rows, so one that is a positive number needs `block`.
    tail : Tail
        A condition that holds over the whole class, under the law of one row.
    mixing : Mixing
        The mixing coefficients of the series.
    folds : int, default 10
        K. Trailing rows are dropped until 2 * block * folds divides n.
    block : int, optional
        The block length, fixed before seeing the data. By default, the one with the least tail term.
    one_round : bool, default False
        Bound the gap of one round instead. This needs a `Population`.
    varpi : float, default 0.1
        The probability that the bound fails.
    draws : int, optional
        The number of sign vectors, as for `rademacher`.
    rng : int or numpy.random.Generator, optional
        The seed of the signs. By default, a fresh one.

    Returns
    -------
    MixingBound
        Infinite if the blocks are too short to be nearly independent.

    Raises
    ------
    ValueError
        If there are fewer than 2 * block * folds rows, or `block` or a `Population` is needed and missing.

    Examples
    --------
    >>> from loocore import stability
    >>> population = stability.Population(40_000, lambda k: 1.3 / k**0.5)
    >>> mixing = stability.Mixing.gaussian_ar1(0.5)
    >>> found = stability.mixing_bound(population, stability.Bounded(1), mixing, folds=5)
    >>> found.block, round(found.beta, 3)
    (16, 0.154)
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
