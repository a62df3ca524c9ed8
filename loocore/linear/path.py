"""The cross-validated risk of ridge regression as a function of its penalty."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.arrays import norms
from loocore.core.blas import algebra
from loocore.core.curve import STEP
from loocore.core.folds import Folds
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.linear.deletions import MAX_KEPT_FITS
from loocore.linear.design import FLAT, Design, Spread
from loocore.linear.routes import Validation
from loocore.linear.spectrum import Spectrum, shrinks_of
from loocore.losses import PLAIN, FunctionLoss, HeldOut, Loss
from loocore.native.common.scores import mean_score
from loocore.native.linear.downdate import linear_predict
from loocore.native.linear.path import path_losses

LONG_STEP = 10**0.5  # of a scan in which each penalty costs a cross-validation
BATCH = 64  # penalties a pass
_MANY_TERMS = 32  # from here on, mapping the rows anew in each pass costs more than keeping them


def penalty_span(design: Design, spectrum: Spectrum, deleted: list[Spectrum]) -> tuple[float, float]:
    """From the spectrum of the design, and those without the rows that dominate it."""
    return span_of(len(design.X), design.is_wide, spectrum, deleted)


def span_of(rows: int, is_wide: bool, spectrum: Spectrum, deleted: list[Spectrum]) -> tuple[float, float]:
    if len(spectrum.values) == 0:
        return 1 / FLAT, FLAT
    least = min(fit.values.min(initial=np.inf) for fit in [spectrum, *deleted])
    # The best penalty falls with the noise, which is what the fit leaves of y.
    unexplained = 1 - (norms(spectrum.projected) * spectrum.spread.scale) ** 2
    depth = 1 / FLAT if is_wide else unexplained.min() / rows / 100
    ends = least**2 * np.clip(depth, 1e-16, 1 / FLAT), spectrum.values.max() ** 2 * FLAT
    return float(np.clip(ends[0], 1e-300, 1e290)), float(np.clip(ends[1], 1e-290, 1e300))


class Path(ABC):
    """Scores the rows of a design. Like the kernels, it raises FloatingPointError on NaN or infinity."""

    step = STEP  # between neighbouring penalties in a scan

    def __init__(self, design: Design, loss: Loss, threads: int) -> None:
        self._design, self._loss, self._threads = design, loss, threads
        self._weight = len(design.X) if design.weights is None else design.weights.sum()

    def risks(self, alphas: ArrayLike) -> Floats:
        """The risk at each penalty, with a column for each response."""
        penalties = np.asarray(alphas, dtype=float).ravel()
        risks = np.empty((len(penalties), self._design.responses.shape[1]))
        for start in range(0, len(penalties), BATCH):
            risks[start : start + BATCH] = self._batch(penalties[start : start + BATCH])
        return risks

    @abstractmethod
    def span(self) -> tuple[float, float]:
        """The penalties below and above which the risk is flat."""

    @abstractmethod
    def _batch(self, alphas: Floats) -> Floats: ...

    def mean_losses(self, held: HeldOut) -> Floats:
        design, values, score = self._design, held.residuals, self._loss.score
        assert design.y is not None and held.predictions is not None and values is not None
        if isinstance(self._loss, FunctionLoss):
            values, score = self._loss.evaluate(design.y, held.predictions), PLAIN
        columns = values.reshape(len(values), -1).T
        means = [mean_score(column, design.weights, score, self._threads) for column in columns]
        return np.broadcast_to(means, design.responses.shape[1])


class RidgePath(Path):
    """For leave-one-out and folds. It factors the data once."""

    @algebra
    def __init__(self, design: Design, folds: Folds | None, loss: Loss, threads: int) -> None:
        super().__init__(design, loss, threads)
        self._validation = Validation(design, folds, threads)
        few_folds = folds is not None and folds.count <= MAX_KEPT_FITS
        self._refits_all = self._validation.deletes_every_group or few_folds
        self._spectrum = (
            self._validation.every_deletion.whole if self._refits_all else self._validation.spectrum
        )

    @algebra
    def span(self) -> tuple[float, float]:
        deleted = self._deleted_spectra() if len(self._spectrum.values) > 0 else []
        return penalty_span(self._design, self._spectrum, deleted)

    def _deleted_spectra(self) -> list[Spectrum]:
        """Rows that dominate a column hide the scale that it has without them."""
        validation = self._validation
        if self._design.is_wide:
            return []
        if self._refits_all:
            return [fit for _, (_, fit) in validation.every_deletion.refits(list(range(validation.count)))]
        rows = Validation(self._design, None, self._threads)
        suspects = self._sweep.totals(np.zeros(1))[1]
        if not suspects or len(core := rows.deletions(suspects).core) == 0:
            return []
        return [Spectrum(core, self._design, self._threads)]

    def _batch(self, alphas: Floats) -> Floats:
        if isinstance(self._loss, FunctionLoss) or not (self._refits_all or self._validation.folds is None):
            return np.array(
                [self.mean_losses(self._validation.by_spectrum(float(alpha))) for alpha in alphas]
            )
        return self._by_totals(alphas)

    @algebra
    def _by_totals(self, alphas: Floats) -> Floats:
        validation, score = self._validation, self._loss.score
        validation.require_no_underflow(alphas)
        if self._refits_all:
            return validation.every_deletion.losses(alphas, score) / self._weight
        totals, suspects = self._sweep.totals(alphas)
        if suspects:
            totals += validation.deletions(suspects).losses(alphas, score)
        return totals / self._weight

    @cached_property
    def _sweep(self) -> "Sweep":
        return Sweep(self._design, Axes.of(self._spectrum), self._loss.score, self._threads)


class Axes(NamedTuple):
    """What a sweep needs of a spectrum."""

    transform: Floats  # from the terms to orthonormal coordinates
    projected: Floats  # y in those
    values: Floats
    spread: Spread

    @classmethod
    def of(cls, spectrum: Spectrum) -> "Axes":
        return cls(*spectrum.orthonormal(), spectrum.values, spectrum.spread)


class Sweep:
    """Over some or all of the rows of a fit, for many penalties at once."""

    def __init__(self, design: Design, axes: Axes, score: int, threads: int) -> None:
        self._axes, self._score, self._threads = axes, score, threads
        self._design = design
        self._transform: Floats | None = axes.transform  # None once the rows are in orthonormal coordinates
        if len(axes.transform) >= _MANY_TERMS:
            (n, p), origin = design.X.shape, np.zeros(len(axes.transform))
            mapped = np.empty((n, len(origin)), order="F")
            terms = design._replace(y=None, shift=np.r_[design.shift[:p], origin])
            linear_predict(terms, axes.transform, mapped, None, threads)
            self._design = Design(mapped, design.y, design.weights, False, np.r_[origin, design.shift[p:]])
            self._transform = None

    def totals(self, alphas: Floats) -> tuple[Floats, list[int]]:
        """Summed leave-one-out losses, except of the suspect rows, which are the same for all penalties."""
        _, projected, values, spread = self._axes
        shrinks = np.ones((len(alphas) + 1, len(projected)))
        shrinks[:-1, len(projected) - len(values) :] = shrinks_of(values, alphas)
        coefficients = np.vstack([shrinks[:-1] * response for response in projected.T])
        return path_losses(
            self._design, coefficients, self._score, self._threads, self._transform, shrinks, spread
        )
