"""Ridge regression's risk as a function of its penalty, when the held-out sets are no partition."""

import numpy as np

from loocore.core.blas import algebra
from loocore.core.inputs import Data
from loocore.core.schemes import Gap
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.linear import routes
from loocore.linear.blocks import Rows
from loocore.linear.design import Design
from loocore.linear.path import Path, RidgePath, penalty_span
from loocore.linear.spectrum import Spectrum
from loocore.linear.underflow import Magnitudes
from loocore.linear.windows import Windows
from loocore.losses import FunctionLoss, HeldOut, Loss
from loocore.native.linear.downdate import linear_predict
from loocore.native.linear.path import path_losses


def gap_path(design: Design, gap: Gap, loss: Loss, threads: int) -> Path:
    return (_TiledPath if routes.prefers_tiling(design, gap) else _SlidingPath)(design, gap, loss, threads)


class _SlidingPath(Path):
    def __init__(self, design: Design, gap: Gap, loss: Loss, threads: int) -> None:
        super().__init__(design, loss, threads)
        self._windows = Windows(design, gap, threads)

    @algebra
    def span(self) -> tuple[float, float]:
        whole, *others = self._windows.spectra()
        return penalty_span(self._design, whole, others)

    def _batch(self, alphas: Floats) -> Floats:
        return np.array([self.mean_losses(self._windows.hold_out(float(alpha))) for alpha in alphas])


class _TiledPath(Path):
    def __init__(self, design: Design, gap: Gap, loss: Loss, threads: int) -> None:
        super().__init__(design, loss, threads)
        self._gap = gap

    def span(self) -> tuple[float, float]:
        tilings = routes.tilings(len(self._design.X), self._gap)
        spans = [RidgePath(self._design, folds, self._loss, self._threads).span() for folds, _ in tilings]
        return float(np.min(spans)), float(np.max(spans))

    def _batch(self, alphas: Floats) -> Floats:
        outputs = routes.by_tiling(self._design, self._gap, alphas.tolist(), self._threads)
        return np.array([self.mean_losses(held) for held in outputs])


class SplitsPath(Path):
    """Factors each training set once. `scored` holds the test sets, end to end."""

    @algebra
    def __init__(
        self, data: Data, scored: Data, splits: Splits, intercept: bool, loss: Loss, threads: int
    ) -> None:
        data.require_finite()
        super().__init__(Design.of(scored.X, scored.y, scored.weights, intercept), loss, threads)
        self._data, self._splits = data, splits
        self._fits: list[tuple[Design, Spectrum]] = []  # each with the rows that it is tested on
        self._spans: list[tuple[float, float]] = []
        stop = 0
        for train, test in splits.pairs:
            design = self._training_design(train)
            Magnitudes(design, threads)  # refuses responses that would underflow
            spectrum = Spectrum(design.condensed(threads), design, threads)
            start, stop = stop, stop + len(test)
            self._fits.append(
                (self._design._replace(shift=design.shift, order=np.arange(start, stop)), spectrum)
            )
            if len(spectrum.values) > 0:
                self._spans.append(penalty_span(design, spectrum, []))

    def _training_design(self, rows: Rows) -> Design:
        train = self._data.take(rows)
        return Design.of(train.X, train.y, train.weights, self._design.intercept)

    def span(self) -> tuple[float, float]:
        spans = self._spans or [penalty_span(*self._fits[0], [])]
        return float(np.min(spans)), float(np.max(spans))

    def _batch(self, alphas: Floats) -> Floats:
        if alphas.min() == 0:
            for train, _ in self._splits.pairs:
                Magnitudes(self._training_design(train), self._threads).require_visible_columns(
                    holds_out=False
                )
        if isinstance(self._loss, FunctionLoss):
            return np.array([self.mean_losses(self._hold_out(alpha)) for alpha in alphas])
        return self._by_totals(alphas)

    @algebra
    def _by_totals(self, alphas: Floats) -> Floats:
        totals = [
            path_losses(tested, fit.coefficients(alphas), self._loss.score, self._threads)[0]
            for tested, fit in self._fits
        ]
        return np.asarray(np.sum(totals, axis=0) / self._weight)

    @algebra
    def _hold_out(self, alpha: float) -> HeldOut:
        held = self._design.new_outputs()
        assert held.predictions is not None
        for tested, fit in self._fits:
            linear_predict(tested, fit.coefficients(alpha), held.predictions, held.residuals, self._threads)
        return held
