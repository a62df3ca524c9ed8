"""Ridge regression's risk on a table, as a function of its penalty."""

import numpy as np

from loocore.core.blas import algebra
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.linear.design import Design
from loocore.linear.fast_paths import DualPath
from loocore.linear.path import LONG_STEP, Path
from loocore.linear.sparse.routes import Solver
from loocore.linear.trust import Untrusted
from loocore.linear.wide.dual import Dual
from loocore.losses import HeldOut
from loocore.models import Search

_KEPT_NUMBERS = 2**24  # of held-out values, while the folds are refitted in turn


def table_path(solver: Solver, search: Search, is_last_resort: bool) -> Path:
    if isinstance(solver, Dual) and not isinstance(search.folds, Splits):
        return DualPath(solver, search.folds, search)
    return _TablePath(solver, search, is_last_resort and search.grid is None)


class _TablePath(Path):
    step = LONG_STEP

    def __init__(self, solver: Solver, search: Search, skips_untrusted: bool) -> None:
        scored = search.scored
        design = Design.of(scored.X, scored.y, scored.weights, solver.design.intercept)
        super().__init__(design, search.loss, search.threads)
        self._solver, self._scheme, self._skips_untrusted = solver, search.folds, skips_untrusted

    @algebra
    def span(self) -> tuple[float, float]:
        return self._solver.span()

    @algebra
    def _batch(self, alphas: Floats) -> Floats:
        """If `skips_untrusted`, they ascend, and the risk is infinite up to the first that is trusted."""
        risks = np.full((len(alphas), self._design.responses.shape[1]), np.inf)
        step, start = _KEPT_NUMBERS // self._design.responses.size + 1, 0
        while start < len(alphas):
            try:
                outputs = self._hold_out(alphas[start : start + step].tolist())
            except Untrusted:
                if not self._skips_untrusted or start == len(alphas) - 1:
                    raise
                start += 1
                continue
            risks[start : start + step] = [self.mean_losses(held) for held in outputs]
            start += step
        return risks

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
