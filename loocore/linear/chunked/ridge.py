"""`Mean`, `OLS` and `Ridge`, chunk by chunk."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.chunk_protocol import Census, Chunked, ChunkedRows, ChunkedRun, Tally, merge_tallies
from loocore.core.chunks import Chunk, Chunks, numbered_as
from loocore.core.curve import Curve
from loocore.core.gathering import NeedsAllRows
from loocore.core.inputs import Data
from loocore.core.lazy import cached_property
from loocore.core.quiet import quiet_methods
from loocore.core.types import Floats
from loocore.fitted import Fitted
from loocore.linear.chunked.problem import Problem, Suspects
from loocore.linear.chunked.scoring import tally_without
from loocore.linear.chunked.search import tune_penalty
from loocore.linear.chunked.values import FoldValues, LooValues, Setting
from loocore.linear.design import MAX_SIDE
from loocore.linear.fits import LinearFit
from loocore.linear.solving import Penalty, for_each_response, required, sandwiches
from loocore.losses import Loss

_Swept = tuple[Tally | None, list[Suspects]]


class ChunkedFit(LinearFit):
    """It keeps the Dask data in place of a copy, and gathers them for standard errors and plots."""

    chunks: Chunks | None = None

    @cached_property
    def data(self) -> Data:  # type: ignore[override]
        if self.chunks is None:
            raise ValueError("a copied or pickled fit to Dask data has no rows, and so no standard errors")
        data = self.chunks.gathered("a standard error or a plot")
        return replace(data, X=data.X[:, : self.n_columns]).snapshot()

    def keep_input(self, X: ArrayLike, data: Data, threads: int) -> None:
        Fitted.keep_input(self, X, data, threads)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "chunks"}


@quiet_methods
class ChunkedRidge(Chunked):
    def __init__(
        self, intercept: bool, alpha: Penalty | None, rows: ChunkedRows, uses_X: bool = True
    ) -> None:
        columns = rows.chunks.header.X.shape[1] if uses_X else 0
        if columns > MAX_SIDE:
            raise NeedsAllRows(f"an X of over {MAX_SIDE:,} columns")
        if isinstance(alpha, tuple):
            for_each_response(alpha, rows.chunks.header)
        self.rows, self._alpha = rows, alpha
        self._problem = Problem(rows, Setting(columns, intercept, rows.threads))

    @property
    def census(self) -> Census:
        return self._problem.census

    def with_value(self, value: Any) -> "ChunkedRidge":
        other = copy.copy(self)
        other._alpha = tuple(map(float, value)) if np.ndim(value) else float(value)  # noqa: SLF001
        return other

    def fit(self) -> Any:
        alpha, setting, whole = required(self._alpha), self._problem.setting, self._problem.whole
        design, errors = (
            setting.design(self.rows.chunks.header, whole.shift),
            partial(sandwiches, setting.intercept, alpha),
        )
        fitted = ChunkedFit(design, whole.coefficients(alpha), make_sandwiches=errors)
        fitted.chunks = self.rows.chunks
        return fitted

    def hold_out(self, loss: Loss) -> ChunkedRun:
        if self.rows.folds is None:
            return self.leave_one_out(loss)
        alpha = required(self._alpha)
        values = self._tall_problem().fold_values(alpha)
        tally = self.rows.chunks.reduce(partial(_tally_folds, values, loss), merge_tallies)
        assert tally is not None
        return ChunkedRun(values, tally)

    def leave_one_out(self, loss: Loss) -> ChunkedRun:
        alpha = required(self._alpha)
        problem = self._tall_problem()
        values = replace(problem.loo_values(alpha), factor=problem.whole.inverse_factor(alpha))
        others, found = self.rows.chunks.reduce(partial(_sweep, values, loss), _merge_sweeps)
        if not found:
            assert others is not None
            return ChunkedRun(values, others)
        repair = problem.repair(found)
        (places, data, _), held = repair.suspects, repair.held_out(alpha)
        with numbered_as(places):
            tally = merge_tallies([others, Tally.of(data, held, loss, self.rows.threads)])
        assert tally is not None
        return ChunkedRun(replace(values, suspects=places, repaired=held), tally, (data, held), others)

    def tune(self, loss: Loss, grid: Floats | None, per_response: bool) -> list[Curve]:
        return tune_penalty(self._tall_problem(), loss, grid, per_response)

    def _tall_problem(self) -> Problem:
        """Wide data are their own summary, and have routes of their own."""
        setting = self._problem.setting
        most = setting.columns + setting.intercept + 1
        if self.rows.chunks.n <= most or self.census.rows <= most:
            raise NeedsAllRows("an X with about as few fitted rows as columns")
        return self._problem


def _tally_folds(values: FoldValues, loss: Loss, chunk: Chunk) -> Tally | None:
    return Tally.of(chunk.data, values.held_out(chunk), loss, values.setting.threads)


def _sweep(values: LooValues, loss: Loss, chunk: Chunk) -> _Swept:
    held, suspects = values.swept(chunk.data)
    tally = tally_without(suspects, chunk.data, held, loss, values.setting.threads)
    return tally, Suspects.of(chunk, suspects, held.leverage)


def _merge_sweeps(parts: list[_Swept]) -> _Swept:
    return merge_tallies([tally for tally, _ in parts]), [one for _, found in parts for one in found]
