"""Ridge regression's risk as a function of its penalty, by the routes that may raise Untrusted."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from loocore.core.blas import algebra
from loocore.core.folds import Folds
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.linear.design import FLAT, Design
from loocore.linear.eigen import Eigen
from loocore.linear.filters import EIGEN_WORK, Filtered, Fold, filtered_values, prefers_one_basis
from loocore.linear.path import LONG_STEP, Path
from loocore.linear.trust import Untrusted
from loocore.linear.wide.dual import Dual
from loocore.losses import FunctionLoss
from loocore.models import Search

_SCANNED = 200  # about so many penalties, if there is no grid


class _FilteredPath(Path):
    _pieces: Sequence[Filtered | Fold] = ()

    def _filtered_risks(self, alphas: Floats) -> Floats:
        design, score = self._design, self._loss.score
        if isinstance(self._loss, FunctionLoss):
            outputs = (filtered_values(design, self._pieces, alpha, False) for alpha in alphas[:, None])
            return np.array([self.mean_losses(held) for held in outputs])
        weights = design.row_weights(np.arange(len(design.X)))
        totals = [piece.losses(alphas, weights[piece.rows], score, self._threads) for piece in self._pieces]
        return np.asarray(np.sum(totals, axis=0) / self._weight)


class EigenPath(_FilteredPath):
    """For tall data."""

    @algebra
    def __init__(self, design: Design, folds: Folds | None, search: Search) -> None:
        super().__init__(design, search.loss, search.threads)
        eigen, terms, responses = Eigen(design, search.threads), design.terms, design.responses.shape[1]
        if folds is not None and prefers_one_basis(folds, terms, terms, _penalties(search), responses):
            with suppress(Untrusted):
                self._pieces = eigen.folded(folds)
        self._pieces = self._pieces or eigen.filtered(folds)

    @algebra
    def span(self) -> tuple[float, float]:
        pieces = [piece.own if isinstance(piece, Fold) else piece for piece in self._pieces]
        values = np.concatenate([piece.values for piece in pieces])
        if len(values) == 0:
            return 1 / FLAT, FLAT
        # The best penalty falls with the noise, which is what the fit leaves of y.
        left = sum(np.square(piece.residuals(np.zeros(1))).sum(axis=0) for piece in pieces)
        total = sum(np.square(piece.y).sum(axis=0) for piece in pieces)
        depth = np.nanmin(np.r_[left / total, 1]) / len(self._design.X) / 100
        return float(values.min() * np.clip(depth, 1e-16, 1 / FLAT)), float(values.max() * FLAT)

    @algebra
    def _batch(self, alphas: Floats) -> Floats:
        return self._filtered_risks(alphas)


class DualPath(_FilteredPath):
    """For wide data. A few penalties are cheaper one by one than through eigenvectors."""

    @algebra
    def __init__(self, dual: Dual, scheme: Scheme, search: Search) -> None:
        super().__init__(dual.design, search.loss, search.threads)
        self._dual, self._scheme = dual, scheme
        (rows, responses), penalties = dual.design.responses.shape, _penalties(search)
        if penalties * (1 + 4 * responses / rows) <= EIGEN_WORK:
            return
        least = np.array([dual.span()[0] if search.grid is None else search.grid.min()])
        trained = rows - rows // scheme.count if isinstance(scheme, Folds) else rows
        if isinstance(scheme, Folds) and prefers_one_basis(scheme, rows, trained, penalties, responses):
            with suppress(Untrusted):
                self._pieces = dual.folded(scheme, least)
        if not self._pieces and dual.can_filter(scheme):
            self._pieces = dual.filtered(scheme, least)
        if not self._pieces:
            dual.whole.axes_for(least)  # they then serve every penalty
            self.step = LONG_STEP

    @algebra
    def span(self) -> tuple[float, float]:
        return self._dual.span()

    @algebra
    def _batch(self, alphas: Floats) -> Floats:
        if self._pieces:
            return self._filtered_risks(alphas)
        return np.array(
            [self.mean_losses(self._dual.hold_out(self._scheme, float(alpha))) for alpha in alphas]
        )


def _penalties(search: Search) -> int:
    return _SCANNED if search.grid is None else len(search.grid)
