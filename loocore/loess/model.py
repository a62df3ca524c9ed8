"""The Loess model and its fit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.curve import Curve
from loocore.core.inputs import Data, check_number
from loocore.core.lazy import cached_property
from loocore.core.quiet import quietly
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.fitted import FittedSmoother
from loocore.intervals.terms import Effect
from loocore.loess.effects import LocalShares
from loocore.loess.holding import Holding
from loocore.loess.sample import Local, Output, Sample, Sorted, Targets, sorted_targets
from loocore.loess.search import tune_span
from loocore.losses import HeldOut, Loss
from loocore.models import Model, Search
from loocore.native.loess.sliding import fit_at


@dataclass(frozen=True)
class Loess(Model):
    """A local polynomial in one column, fitted at each point to a share of the nearest rows.

    A row at distance d has the weight (1 - (d / R)^3)^3 for d < R, where R is the distance to the
    floor(span r)-th nearest of the r training rows. Where ties leave few distinct values within R, it grows.
    There are no robustness iterations.

    Parameters
    ----------
    span : float, optional
        The share of the rows, above 0 and at most 1. Leave it as None for `select` to choose.
    degree : {0, 1, 2}, default 1
        Of the polynomial.

    Notes
    -----
    A fit has `predict`, `standard_error`, `derivative` and `plot`. After a sort, `loo` takes O(n) time.

    Examples
    --------
    >>> from loocore import Loess, laws, loo, select
    >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> print(f"{loo(Loess(0.3), x, y).risk:.3f}")
    0.115
    >>> select(Loess(), x, y).model.fit(x, y).predict([-1, 1]).round(1)
    array([-0.8,  1. ])
    """

    span: float | None = None
    degree: int = 1

    tunable: ClassVar[str] = "span"

    def __post_init__(self) -> None:
        if self.span is not None:
            object.__setattr__(self, "span", check_number(self.span, "span"))
            if self.span > 1:
                raise ValueError(f"span is a share of the rows, so it must be at most 1, not {self.span}")
        if np.ndim(self.degree) or self.degree not in (0, 1, 2):
            raise ValueError(f"degree must be 0, 1 or 2, not {self.degree!r}")
        object.__setattr__(self, "degree", int(self.degree))

    def read(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        data = Model.read(self, X, y, weights, min_rows)
        if data.X.shape[1] != 1:
            raise ValueError(f"Loess takes one column, but X has {data.X.shape[1]}; see KernelRegression")
        return data

    def fit_data(self, data: Data, threads: int) -> "LoessFit":
        return LoessFit(self._local(), data.snapshot(), threads)

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        local = self._local()
        return Holding(data, folds, threads).hold_out(local)

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        return [Effect(LocalShares(data, self._local(), threads), held.residuals)]

    def tune(self, search: Search) -> list[Curve]:
        if search.per_response:
            raise ValueError("per_response is for Ridge; select a span for each response in turn")
        return [tune_span(self, self.degree, search)]

    def _local(self) -> Local:
        if self.span is None:
            raise ValueError("Loess has no span: give one, as in Loess(0.3), or let select choose it")
        return Local(self.span, self.degree)


class LoessFit(FittedSmoother):
    def __init__(self, local: Local, data: Data, threads: int) -> None:
        self.n_columns, self.data, self._local = 1, data, local
        self._sorted = Sorted.of(data, threads)
        local.require_rows(len(self._sorted.x))

    @quietly
    def values_at(self, X: Floats, threads: int) -> Floats:
        values = self._answers(self._sorted.samples, X, Output.VALUE, threads)
        values += np.reshape(self._sorted.shifts, values.shape[1:])
        return values

    def slopes_at(self, X: Floats, threads: int) -> Floats:
        return self._answers(self._sorted.samples, X, Output.SLOPE, threads)[:, None]

    @quietly
    def errors_at(self, X: Floats, threads: int) -> Floats:
        samples, units = zip(*self._with_residuals, strict=True)
        errors = np.sqrt(self._answers(list(samples), X, Output.VARIANCE, threads))
        return errors * np.reshape(units, errors.shape[1:])

    @cached_property
    def _with_residuals(self) -> list[tuple[Sample, float]]:
        """Each response's sample with its leave-one-out residuals, in a unit that keeps squares in range."""
        whole, found = self._sorted, []
        self._local.require_rows(len(whole.x) - 1)
        for sample in whole.samples:
            residuals = np.empty(len(whole.x))
            fit_at(
                sample,
                Targets(whole.x, None, are_own=True),
                *self._local,
                Output.VALUE,
                residuals,
                whole.threads,
            )
            residuals -= sample.y
            unit = float(np.abs(residuals).max()) or 1.0
            found.append((sample._replace(residuals=residuals / unit).planted(whole.threads), unit))
        return found

    def _answers(self, samples: list[Sample], X: Floats, output: Output, threads: int) -> Floats:
        targets, out = sorted_targets(X[:, 0], threads), np.empty((len(X), len(samples)), order="F")
        for sample, column in zip(samples, out.T, strict=True):
            fit_at(sample, targets, *self._local, output, column, threads)
        return out.reshape(len(X), *np.asarray(self.data.y).shape[1:])
