"""What a model offers if it can work on Dask data chunk by chunk."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from loocore.core.arrays import norms
from loocore.core.chunk_folds import ChunkFolds, as_chunk_folds, require_chunked_scheme
from loocore.core.chunks import Chunk, Chunks
from loocore.core.curve import Curve
from loocore.core.gathering import NeedsAllRows
from loocore.core.inputs import Data, wrong_row_count
from loocore.core.threads import thread_count
from loocore.core.types import Floats, Seed
from loocore.fitted import Fitted
from loocore.intervals.terms import Effect
from loocore.losses import SQUARE, HeldOut, Loss
from loocore.native.common.scores import mean_score


@dataclass(frozen=True)
class ChunkedRows:
    """The checked input of a verb."""

    chunks: Chunks
    folds: ChunkFolds | None
    min_rows: int  # that must have weight
    threads: int  # of each task


class Census(NamedTuple):
    """Of the rows that have weight."""

    rows: int
    weight: float
    deviations: Floats  # each response's standard deviation


class Tally(NamedTuple):
    """Weighted means over some rows."""

    weight: float
    risks: Floats  # of each response, or one if the loss scores them together
    rmse: Floats

    @classmethod
    def of(cls, data: Data, held: HeldOut, loss: Loss, threads: int) -> "Tally | None":
        """None if no row has weight."""
        assert held.residuals is not None
        rows, weights = len(data.X), data.weights
        if (weight := rows if weights is None else float(weights.sum())) == 0:
            return None
        risks = [loss.risk(held, data, threads)]
        if (scored := loss.argument(held).reshape(rows, -1)).shape[1] > 1:
            plain = Loss(loss.name, loss.score, loss.factor)  # a user's function has been applied
            risks = [plain.risk(HeldOut(residuals=column), data, threads) for column in scored.T]
        rmse = [_root_mean_square(column, weights, threads) for column in held.residuals.reshape(rows, -1).T]
        return cls(weight, np.array(risks), np.array(rmse))

    @property
    def risk(self) -> float:
        return float(self.risks.mean())


def merge_tallies(parts: list[Tally | None]) -> Tally | None:
    if not (counted := [part for part in parts if part is not None]):
        return None
    weights, risks, rmse = map(np.array, zip(*counted, strict=True))
    shares = (weights / weights.sum())[:, None]
    return Tally(float(weights.sum()), (shares * risks).sum(axis=0), norms(np.sqrt(shares) * rmse))


def _root_mean_square(values: Floats, weights: Floats | None, threads: int) -> float:
    if 1e-150 < (mean := mean_score(values, weights, SQUARE, threads)) < 1e300:
        return mean**0.5
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    return float(norms(np.where(shares > 0, values, 0) * np.sqrt(shares)))


class RowValues(Protocol):
    """Small enough to go to every task."""

    def held_out(self, chunk: Chunk) -> HeldOut: ...

    def effects(self, data: Data, held: HeldOut) -> list[Effect]:
        """Under leave-one-out, for the rows of a chunk that have weight. Each has `cross_sums`."""


class ChunkedRun(NamedTuple):
    """One cross-validation."""

    values: RowValues
    tally: Tally
    # The few rows whose values were found apart, which include all of leverage 1; and a tally of the others.
    apart: tuple[Data, HeldOut] | None = None
    others: Tally | None = None


class Chunked(ABC):
    """A model on some rows. Each method takes a fixed few passes, or raises NeedsAllRows."""

    rows: ChunkedRows

    @property
    @abstractmethod
    def census(self) -> Census: ...

    @abstractmethod
    def fit(self) -> Fitted: ...

    @abstractmethod
    def leave_one_out(self, loss: Loss) -> ChunkedRun:
        """Whatever the rows' folds are."""

    @abstractmethod
    def hold_out(self, loss: Loss) -> ChunkedRun:
        """By the rows' folds."""

    @abstractmethod
    def tune(self, loss: Loss, grid: Floats | None, per_response: bool) -> list[Curve]: ...

    @abstractmethod
    def with_value(self, value: Any) -> "Chunked":
        """With the free parameter filled in. It keeps what it has learnt of the rows."""


class _Model(Protocol):
    def read(self, X: Any, y: Any, weights: Any, min_rows: int = 2) -> Data: ...

    def by_chunks(self) -> Callable[[ChunkedRows], Chunked] | None: ...


def read_chunked(
    model: _Model,
    inputs: tuple[Any, Any, Any],
    n_threads: int | None,
    *,
    folds: Any = None,
    groups: Any = None,
    gap: Any = 0,
    rng: Seed = None,
    min_rows: int = 2,
) -> Chunked:
    """From X, y and the weights. Dask runs a task on each core, so by default each task has one thread."""
    threads = 1 if n_threads is None else thread_count(n_threads)
    if (make := model.by_chunks()) is None:
        raise NeedsAllRows(type(model).__name__)
    require_chunked_scheme(folds, groups, gap)
    rows = ChunkedRows(Chunks(partial(model.read, min_rows=0), *inputs), None, min_rows, threads)
    if rows.chunks.n < min_rows:
        raise wrong_row_count(rows.chunks.n, min_rows)
    if folds is not None and (partition := as_chunk_folds(folds, rows.chunks, rng)) is not None:
        rows = replace(rows, chunks=rows.chunks.with_labels(partition.labels), folds=partition)
    return make(rows)
