"""Ridge regression's risk on a table, as a function of its penalty."""

import numpy as np

from loocore.core.blas import algebra
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.linear.design import Design
from loocore.linear.dual import Dual
from loocore.linear.fast_paths import DualPath
from loocore.linear.path import Path
from loocore.linear.sparse.routes import Solver
from loocore.losses import HeldOut
from loocore.models import Search

_KEPT_NUMBERS = 2**24  # of held-out values, while the folds are refitted in turn


def table_path(solver: Solver, search: Search) -> Path:
    if isinstance(solver, Dual) and not isinstance(search.folds, Splits):
        return DualPath(solver, search.folds, search)
    return _TablePath(solver, search)


class _TablePath(Path):
    """No factorisation serves every penalty, so the scan takes longer steps."""

    step = 10**0.5

    def __init__(self, solver: Solver, search: Search) -> None:
        scored = search.scored
        design = Design.of(scored.X, scored.y, scored.weights, solver.design.intercept)
        super().__init__(design, search.loss, search.threads)
        self._solver, self._scheme = solver, search.folds

    @algebra
    def span(self) -> tuple[float, float]:
        return self._solver.span()

    @algebra
    def _batch(self, alphas: Floats) -> Floats:
        step = _KEPT_NUMBERS // self._design.responses.size + 1
        batches = (alphas[start : start + step].tolist() for start in range(0, len(alphas), step))
        return np.array([self.mean_losses(held) for batch in batches for held in self._hold_out(batch)])

    def _hold_out(self, alphas: list[float]) -> list[HeldOut]:
        solver, scheme = self._solver, self._scheme
        if not isinstance(scheme, Splits):
            assert not isinstance(solver, Dual)
            return solver.hold_out_at(scheme, alphas)
        outputs, rows, stop = [self._design.new_outputs() for _ in alphas], len(solver.design.X), 0
        for train, test in scheme.pairs:
            weights = np.bincount(train, solver.design.row_weights(train), rows).astype(float)
            places, stop = np.arange(stop, stop + len(test)), stop + len(test)
            for held, fitted in zip(outputs, solver.fitted(weights, test, alphas), strict=True):
                self._design.write(held, places, *fitted)
        return outputs
