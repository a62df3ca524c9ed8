"""A result whose rows stay in Dask."""

import math
from functools import partial
from typing import Any

import numpy as np

from loocore.chunk_protocol import Chunked, RowValues
from loocore.chunked.evidence import ChunkEvidence, scored
from loocore.core.chunks import Chunk
from loocore.core.folds import Folds
from loocore.core.gathering import gather
from loocore.core.inputs import MAX_ROWS, Data
from loocore.core.lazy import cached_property
from loocore.core.quiet import quietly
from loocore.intervals.units import SERIAL_ROWS, serial_correlation
from loocore.losses import HeldOut, Loss
from loocore.models import Model
from loocore.results import Result, frame_of
from loocore.summaries import Accuracy, LeverageOne, leverage_one_of, r_squared_of, response_labels


class ChunkedResult(Result):
    """Its `data` and `held` have no rows. Each of its Dask arrays takes a pass whenever it is computed."""

    gives_dask = True

    def __init__(self, model: Model, chunked: Chunked, loss: Loss) -> None:
        self._chunks = chunked.rows.chunks
        header, folds = self._chunks.header, chunked.rows.folds
        try:
            self.chunked, self.run = chunked, chunked.hold_out(loss)
        except FloatingPointError:
            raise header.diagnosis() from None
        if not math.isfinite(self.run.tally.risk):
            raise header.diagnosis()
        held = self.run.values.held_out(Chunk(header, 0, np.zeros(0, np.int32)))
        scores_together = len(self.run.tally.risks) < len(self.run.tally.rmse)
        held.losses = np.zeros(0) if scores_together else held.residuals
        partition = None if folds is None else folds.without_rows()
        super().__init__(model, header, partition, loss, held, self.run.tally.risk, chunked.rows.threads)

    @property
    def n(self) -> int:
        return self._chunks.n

    def _row_values(self, name: str) -> Any:
        if name == "folds":
            kind = np.int32 if self.n <= MAX_ROWS or self.partition is not None else np.int64
            return self._chunks.array(partial(_folds, kind), np.zeros(0, kind))
        like = self._in_memory(name)
        return self._chunks.array(partial(_values, self.run.values, self.scoring, name, like.shape[1:]), like)

    def to_frame(self) -> Any:
        losses = self._in_memory("losses")
        like = frame_of(self.data, self.held, losses, self.held.predictions, self.partition)
        return self._chunks.frame(partial(_frame, self.run.values, self.scoring, losses.shape[1:]), like)

    def _evidence(self) -> Any:
        return self._own_evidence

    @cached_property
    def _own_evidence(self) -> ChunkEvidence:
        return ChunkEvidence(self.chunked, self.scoring, self.run, self.tuning)

    def _require_unchanged(self) -> None:
        """The pass for an error bar checks that."""

    @cached_property
    @quietly
    def _summaries(self) -> tuple[Accuracy, LeverageOne]:
        _, risks, rmse = self.run.tally
        r_squared = r_squared_of(rmse, self.chunked.census.deviations)
        accuracy = Accuracy(
            response_labels(self.data), risks if len(risks) == len(rmse) else None, rmse, r_squared
        )
        return accuracy, self._leverage_one()

    def _leverage_one(self) -> LeverageOne:
        apart, others = self.run.apart, self.run.others
        if apart is None:
            return LeverageOne([], 0.0, None)
        return leverage_one_of(
            *apart, self.scoring, (0.0, 0.0) if others is None else (others.weight, others.risk)
        )

    def _serial_correlation(self) -> float | None:
        return self._first_correlation

    @cached_property
    def _first_correlation(self) -> float | None:
        """Only the first chunks are loaded."""
        like = np.zeros((0, 1 + len(self.run.tally.rmse)))
        first = self._chunks.array(partial(_weighted_residuals, self.run.values), like)[
            :SERIAL_ROWS
        ].compute()
        return serial_correlation(first[:, 1:], first[:, 0]) if first[:, 0].any() else None

    def gathered(self, cause: str) -> tuple[Data, Folds | None]:
        """The data and folds that repeat it in memory."""
        data, folds = self._chunks.gathered(cause), self.chunked.rows.folds
        if folds is None:
            return data, None
        labels = gather(cause, folds=self.folds)[0]
        return data, Folds(labels, folds.count, folds.may_be_dependent)


def _folds(kind: Any, chunk: Chunk) -> Any:
    return np.arange(chunk.rows.start, chunk.rows.stop, dtype=kind) if chunk.labels is None else chunk.labels


def _values(values: RowValues, loss: Loss, name: str, shape: tuple[int, ...], chunk: Chunk) -> Any:
    if name == "losses":
        return loss.pointwise(scored(values, loss, chunk)).reshape(-1, *shape)
    return getattr(values.held_out(chunk), name)


def _frame(values: RowValues, loss: Loss, shape: tuple[int, ...], chunk: Chunk) -> Any:
    held: HeldOut = scored(values, loss, chunk)
    folds = None if chunk.labels is None else Folds(chunk.labels, 0)
    frame = frame_of(chunk.data, held, loss.pointwise(held).reshape(-1, *shape), held.predictions, folds)
    return frame.set_axis(chunk.rows) if chunk.data.index is None else frame


def _weighted_residuals(values: RowValues, chunk: Chunk) -> Any:
    """Each row's weight, and then its residuals."""
    weights = np.ones(len(chunk.rows)) if chunk.data.weights is None else chunk.data.weights
    return np.column_stack([weights, np.asarray(values.held_out(chunk).residuals)])
