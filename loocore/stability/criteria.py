"""The two bounds that `choose_folds` offers beside its advice."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from loocore.core.arrays import norms
from loocore.core.folds import Folds
from loocore.core.lazy import cached_property
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.schemes import as_folds
from loocore.core.types import Seed
from loocore.crossval import cross_validate
from loocore.linear.fits import LinearFit
from loocore.losses import RESPONSE_LOSSES
from loocore.results import Result
from loocore.stability.balls import L2Ball
from loocore.stability.bounds import check_assumptions, has_risk_bound, risk_bound, split_bound
from loocore.stability.learner import row_losses, training_fits
from loocore.stability.minimum import common_splits, dividing_grid
from loocore.stability.report import Finding, table
from loocore.stability.tails import Orlicz, Tail, envelope_of

MAX_REFITS = 20  # the paper's rule needs K fits for the training error


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
@quiet_methods
class Criterion(Finding):
    """A bound for each K, as in `FoldChoice.certified` and `FoldChoice.paper`.

    Attributes
    ----------
    name : str
        "K_cert", which is ours, or "K_paper", the paper's rule with our constants.
    bounds : dict of int to float
        The bound at each K. They hold together, so the least is a bound too.
    folds : int
        The smallest K with the least bound.
    guaranteed : bool
        Whether nothing was plugged in. `plug_ins` names what was.

    Examples
    --------
    >>> from loocore import Ridge, choose_folds, laws
    >>> X, y = laws.GaussianLinear(slope=[1, -0.5]).sample(240, rng=0)
    >>> paper = choose_folds(Ridge(1.0), X, y, grid=[2, 5, 10], rng=0).paper
    >>> paper.folds, paper.plug_ins
    (2, ('the radius', 'the tail constant'))
    """

    name: str
    bounds: dict[int, float]

    @property
    def folds(self) -> int:
        """The smallest K with the least bound."""
        return min(self.bounds, key=self.bounds.__getitem__)

    def __repr__(self) -> str:
        return self._report(f"{self.name}: K = {self.folds}", table([("K", "bound"), *self.bounds.items()]))


@dataclass(frozen=True)
class Criteria:
    """K_cert and K_paper, put off until they are wanted."""

    loo: Result
    grid: Sequence[int]
    tail: Tail | None
    radius: float | None
    varpi: float
    generator: "np.random.Generator"

    @cached_property
    @quietly
    def both(self) -> tuple[Criterion | None, Criterion | None]:
        self.loo._require_unchanged()
        rng = deepcopy(self.generator)  # so that an interrupted attempt changes nothing
        return (
            risk_criterion(self.loo, self.grid, self.tail, self.varpi, rng),
            paper_criterion(self.loo, self.grid, self.tail, self.radius, self.varpi, rng),
        )


def split_result(loo: Result, folds: Folds | None) -> Result:
    """`loo` again over the given folds, with no second check of the input."""
    return cross_validate(loo.model, loo.data, folds, loo.scoring, loo.threads)


def risk_criterion(
    loo: Result, grid: Sequence[int], tail: Tail | None, varpi: float, rng: Seed
) -> Criterion | None:
    """K_cert: `risk_bound` on one random split for each K."""
    if not has_risk_bound(loo):
        return None
    tail = tail or Orlicz.estimate(envelope_of(row_losses(loo)))
    bounds = {}
    for folds in grid:
        result = split_result(loo, as_folds(folds, loo.data, rng))
        bounds[folds] = result.risk + risk_bound(result, tail, varpi=varpi / len(grid)).beta
    return Criterion(name="K_cert", bounds=bounds, plug_ins=tail.plug_ins)


def paper_criterion(
    loo: Result, grid: Sequence[int], tail: Tail | None, radius: float | None, varpi: float, rng: Seed
) -> Criterion | None:
    """The convoluted bound of a linear model, whose class is an l2 ball that holds every fit."""
    data = loo.data
    counts = dividing_grid([folds for folds in grid if folds <= MAX_REFITS], loo.n)
    plain = data.weights is None and loo.scoring in RESPONSE_LOSSES.values()
    if not (counts and plain and data.y is not None and data.y.ndim == 1):
        return None
    splits = common_splits(loo.n, counts, rng)
    training, coefficients = np.zeros(len(splits)), []
    for place, split in enumerate(splits):
        for fitted, error in training_fits(loo, data, split):
            if not isinstance(fitted, LinearFit):
                return None
            training[place] += error / len(split)
            coefficients.append(np.append(fitted.slope, fitted.intercept))
    vectors = np.array(coefficients)
    design = np.column_stack([data.X, np.ones(loo.n)]) if vectors[:, -1].any() else data.X
    reached = float(norms(vectors, axis=-1).max())
    try:
        estimated = radius is None or reached > radius
        ball = L2Ball(design, data.y, max(reached, radius or 0), loss=loo.loss, estimated=estimated)
    except OverflowError:
        return None
    tail = tail or Orlicz.estimate(ball.envelope)
    if not estimated:
        check_assumptions(ball, tail, varpi)
    betas = [split_bound(ball, tail, split, varpi / len(splits), 1, None).beta for split in splits]
    bounds = dict(zip(counts, (training + betas).tolist(), strict=True))
    return Criterion(name="K_paper", bounds=bounds, plug_ins=ball.plug_ins + tail.plug_ins)
