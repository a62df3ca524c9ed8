"""Ridge regression's risk as a function of its penalty, by the routes that may raise Untrusted."""

import numpy as np

from loocore.core.blas import algebra
from loocore.core.folds import Folds
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.linear.design import FLAT, Design
from loocore.linear.dual import INVERSES_PER_EIGEN, MAX_FOLDS, Dual
from loocore.linear.eigen import Eigen
from loocore.linear.filters import Filtered, filtered_values
from loocore.linear.path import Path
from loocore.losses import FunctionLoss, Loss



class _FilteredPath(Path):
    def _filtered_risks(self, pieces: list[Filtered], alphas: Floats) -> Floats:
        design = self._design
        if isinstance(self._loss, FunctionLoss):
            outputs = (filtered_values(design, pieces, np.array([alpha]), False) for alpha in alphas)
            return np.array([self.mean_losses(held) for held in outputs])
        weights = design.row_weights(np.arange(len(design.X)))
        totals = [piece.losses(alphas, weights[piece.rows], self._loss.score, self._threads) for piece in pieces]
        return np.asarray(np.sum(totals, axis=0) / self._weight)


class EigenPath(_FilteredPath):
    """For tall data."""

    @algebra
    def __init__(self, design: Design, folds: Folds | None, loss: Loss, threads: int) -> None:
        super().__init__(design, loss, threads)
        self._pieces = Eigen(design, threads).filtered(folds)

    @algebra
    def span(self) -> tuple[float, float]:
        values = np.concatenate([piece.values for piece in self._pieces])
        if len(values) == 0:
            return 1 / FLAT, FLAT
        # The best penalty falls with the noise, which is what the fit leaves of y.
        left = sum(np.square(piece.residuals(np.zeros(1))).sum(axis=0) for piece in self._pieces)
        total = sum(np.square(piece.y).sum(axis=0) for piece in self._pieces)
        depth = np.nanmin(np.r_[left / total, 1]) / len(self._design.X) / 100
        return float(values.min() * np.clip(depth, 1e-16, 1 / FLAT)), float(values.max() * FLAT)

    @algebra
    def _batch(self, alphas: Floats) -> Floats:
        return self._filtered_risks(self._pieces, alphas)


class DualPath(_FilteredPath):
    """For wide data. A few penalties are cheaper one by one than through eigenvectors."""

    def __init__(self, dual: Dual, scheme: Scheme, loss: Loss, threads: int) -> None:
        super().__init__(dual.design, loss, threads)
        self._dual, self._scheme = dual, scheme
        self._pieces: list[Filtered] = []
        self._least = np.inf  # penalty that the pieces are good for

    @algebra
    def span(self) -> tuple[float, float]:
        return self._dual.span()

    @algebra
    def _batch(self, alphas: Floats) -> Floats:
        scheme = self._scheme
        if (scheme is None or isinstance(scheme, Folds)) and (self._pieces or self._prefers_filters(len(alphas))):
            if alphas.min() < self._least:
                self._pieces, self._least = self._dual.filtered(scheme, alphas), alphas.min()
            return self._filtered_risks(self._pieces, alphas)
        return np.array([self.mean_losses(self._dual.hold_out(scheme, float(alpha))) for alpha in alphas])

    def _prefers_filters(self, penalties: int) -> bool:
        rows, responses = self._design.responses.shape
        one_by_one = penalties * (1 + 4 * responses / rows)
        if not isinstance(self._scheme, Folds):
            return self._dual.whole.has_axes or one_by_one > INVERSES_PER_EIGEN
        count = self._scheme.count
        return count <= MAX_FOLDS and one_by_one * 1.5 > INVERSES_PER_EIGEN * count * (1 - 1 / count) ** 3
