"""Fit and cross-validate a tall table, by absorbing its largest factor."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from loocore.core.lazy import cached_property
from loocore.core.progress import Progress
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.linear.blocks import Blocks, Rows
from loocore.linear.design import Spread
from loocore.linear.sparse.bridges import hold_out_bridges
from loocore.linear.sparse.levels import LevelSolver, LevelSums
from loocore.linear.sparse.products import THIN
from loocore.linear.sparse.solution import Base, Solution
from loocore.linear.sparse.table import Table
from loocore.linear.trust import MAX_GAIN, Untrusted, dominant_blocks, require, require_responses_in_range
from loocore.losses import HeldOut
from loocore.native.linear.blocks import Outcome, hold_out_blocks
from loocore.native.linear.leverage import transformed_loo
from loocore.native.linear.sparse import column_sums

_FEW_FOLDS = 12  # so few are refitted without a look
_BATCH_NUMBERS = 2**21
_FLAT = 1e4  # this far beyond the columns' sums of squares, a penalty hardly changes the fit
_TRACE = 1e-8  # of a null vector: less is rounding
_NO_SLACK = 1e-10  # without a penalty, a leverage this close to 1 is 1 but for rounding


class Absorbing:
    """It raises Untrusted where rounding errors could grow by more than `most_gain`."""

    def __init__(self, table: Table, most_gain: float, threads: int) -> None:
        self.table, self._most_gain, self.threads = table, most_gain, threads
        self.design = design = table.design._replace(levels=table.levels)
        sums, gram = column_sums(design._replace(intercept=True), threads)
        require(np.isfinite(gram).all())
        require_responses_in_range(design)
        first = 1 - design.first_slope
        self._products = sums[:, first:], gram[first:, first:]
        self.sums = LevelSums(table.levels, design.weights, sums[:, 0], threads)

    def solution(self, alpha: float) -> Solution:
        """Factors always have null vectors. Other columns may not, so their penalty alone is tried first."""
        if alpha > 0 and self.table.levels.codes is None:
            if vars(self).get("_unpenalised") is None:
                with suppress(Untrusted):
                    return self._by_penalty_alone(alpha, min(MAX_GAIN, self._most_gain))
            if self._unpenalised is None:
                return self._by_penalty_alone(alpha, self._most_gain)
        base = self._unpenalised
        if base is None:
            raise Untrusted
        return base.solution(base.solver if alpha == 0 else self._trusted(LevelSolver(self.sums, alpha)))

    def _by_penalty_alone(self, alpha: float, most_gain: float) -> Solution:
        solver = LevelSolver(self.sums, alpha, seeks_null=False)
        require(solver.gain <= most_gain)
        solution = Base(self.design, *self._products, solver).solution(solver)
        require(solution.dense_gain <= most_gain)
        return solution

    @cached_property
    def _unpenalised(self) -> Base | None:
        with suppress(Untrusted):
            return Base(self.design, *self._products, self._trusted(LevelSolver(self.sums, 0.0)))
        return None

    @cached_property
    def _pattern_solver(self) -> LevelSolver | None:
        """Of the sparse columns with equal weights and no penalty."""
        if self.sums.pattern is self.sums:
            return None if self._unpenalised is None else self._unpenalised.solver
        with suppress(Untrusted):
            return self._trusted(LevelSolver(self.sums.pattern, 0.0))
        return None

    def _trusted(self, solver: LevelSolver) -> LevelSolver:
        require(solver.gain <= self._most_gain)
        return solver

    def coefficients(self, alphas: Floats) -> Floats:
        """For each response: those of the terms, and then of the sparse columns. There is one penalty."""
        solution = self.solution(alphas.item())
        return np.vstack([solution.slopes, solution.effects]).T

    def undetermined_columns(self) -> Rows:
        """The dense columns that the sparse ones explain wholly, alone or together."""
        base = self._unpenalised
        if base is None:
            return np.zeros(0, np.intp)
        sizes = np.abs(base.null * np.sqrt(base.sizes)[:, None])
        is_used = (sizes > _TRACE * sizes.max(axis=0, initial=0)).any(axis=1)
        return np.flatnonzero(is_used[self.design.first_slope :])

    def span(self) -> tuple[float, float]:
        """The penalties below and above which the risk is about flat."""
        design = self.design
        sparse, dense = (
            np.r_[self.sums.totals, self.sums.sizes],
            self._products[1].diagonal()[design.first_slope :],
        )
        sizes = np.r_[sparse[sparse > 0], dense[dense > 0]]
        if len(sizes) == 0:
            return 1 / _FLAT, _FLAT
        row_weight = 1.0 if design.weights is None else design.weights[design.weights > 0].mean()
        low = min(sizes.min(), row_weight) / _FLAT
        return float(low), float(sizes.max() * _FLAT)

    def hold_out(self, scheme: Scheme, alpha: float) -> HeldOut:
        return self.hold_out_at(scheme, [alpha])[0]

    def hold_out_at(self, scheme: Scheme, alphas: list[float]) -> list[HeldOut]:
        blocks = Blocks(scheme, len(self.design.X))
        dominant = dominant_blocks(self.design, blocks)
        if scheme is not None and blocks.count <= _FEW_FOLDS:
            outputs, left = [self.design.new_outputs() for _ in alphas], set(range(blocks.count))
        else:
            outputs, left = [], set(dominant)
            for alpha in alphas:
                held, unsolved = self._in_closed_form(self.solution(alpha), blocks)
                outputs.append(held)
                left.update(unsolved)
        with Progress("refitting") as progress:
            for done, block in enumerate(sorted(left)):
                weights = self.design.row_weights(np.arange(len(self.design.X)))
                weights[blocks.held(block)] = 0
                tested = blocks.tested(block)
                for held, fitted in zip(outputs, self.fitted(weights, tested, alphas), strict=True):
                    self.design.write(held, tested, *fitted)
                progress((done + 1) / len(left))
        for held in outputs:
            held.used_blas = self.table.levels.others is not None or len(self._products[1]) > THIN
        return outputs

    def fitted(self, weights: Floats, rows: Rows, alphas: list[float]) -> Iterator[tuple[Floats, Floats]]:
        """At each penalty, for the fit with these weights: some rows' shifted predictions, and the shift."""
        refit = Absorbing(self.table.with_weights(weights), self._most_gain, self.threads)
        return ((refit.solution(alpha).fitted(rows), refit.design.response_shift) for alpha in alphas)

    def _in_closed_form(self, solution: Solution, blocks: Blocks) -> tuple[HeldOut, list[int]]:
        """The held-out values, and the blocks that must be refitted instead."""
        design, chosen = solution.design, None
        held = design.new_outputs()
        if blocks.scheme is None:
            chosen = self._sweep(solution, held)
        y, residuals, predictions = (
            np.asarray(values).reshape(len(design.X), -1)
            for values in (design.y, held.residuals, held.predictions)
        )
        singular, costly = [], []
        for batch in blocks.batches(_BATCH_NUMBERS // solution.offsets.shape[1] + 1, chosen):
            solved = np.zeros((len(batch.rows), y.shape[1]))
            coordinates = solution.coordinates(batch.rows)
            outcomes = hold_out_blocks(
                coordinates, solution.solver, batch, self._refit_work, solved, self.threads
            )
            places = slice(None) if batch.centres is None else batch.centres
            rows = batch.rows[places]
            residuals[rows], predictions[rows] = solved[places], y[rows] - solved[places]
            singular += batch.blocks[outcomes == Outcome.NEARLY_SINGULAR].tolist()
            costly += batch.blocks[outcomes == Outcome.TOO_COSTLY].tolist()
        if singular and self._pattern_solver is not None:
            bridged = dict(hold_out_bridges(solution, self._pattern_solver, blocks, singular))
            for block, values in bridged.items():
                rows = blocks.tested(block)
                residuals[rows], predictions[rows] = values, y[rows] - values
            singular = [block for block in singular if block not in bridged]
        return held, singular + costly

    def _sweep(self, solution: Solution, held: HeldOut) -> Rows:
        """Write e / (1 - h) in every row, and return those where it cancels."""
        responses = solution.slopes.shape[1]
        leverage = held.leverage = solution.solver.leverage(len(self.design.X))
        maps = np.vstack([solution.transform.T, solution.slopes.T])
        no_spread = Spread(np.zeros(responses), np.zeros(responses), 0.0)
        suspects = transformed_loo(solution.design, maps, no_spread, held, self.threads)
        if solution.solver.alpha == 0:
            leverage[suspects[leverage[suspects] > 1 - _NO_SLACK]] = 1
        return suspects

    @property
    def _refit_work(self) -> float:
        """In nanoseconds, roughly."""
        (rows, dense), levels = self.design.X.shape, self.table.levels
        entries = 0 if levels.others is None else levels.others.nnz
        return 1e6 + rows * (dense + 4) * (1 + dense / 50) + 30 * entries + len(self.sums.sizes) ** 3 / 60
