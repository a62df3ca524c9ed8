"""Error bars in one pass: the recipe's sums are taken over each chunk, and added."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from loocore.chunk_protocol import Chunked, ChunkedRun, RowValues, Tally, merge_tallies
from loocore.core.arrays import norms
from loocore.core.chunks import Chunk
from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.lazy import cached_property
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.error_bars import CHANGED, DIFFERENT_FOLDS, Tuning, require_same_responses
from loocore.intervals.estimate import ErrorBar
from loocore.intervals.recipe import (
    RowSums,
    Run,
    Scales,
    Side,
    error_bar_from,
    signed_slopes,
    sum_rows,
    weighty_rows,
)
from loocore.intervals.terms import (
    CrossSums,
    ResponseSample,
    paired_terms,
    sample_responses,
    total_dependence,
)
from loocore.intervals.units import UnitSums
from loocore.losses import HeldOut, Loss


class _Plan(NamedTuple):
    """What a task needs to make a `Side` of its chunk."""

    loss: Loss
    runs: list[tuple[RowValues, float]]  # each with its risk
    threads: int

    def side(self, chunk: Chunk) -> Side:
        runs = [Run(scored(values, self.loss, chunk), risk) for values, risk in self.runs]
        return Side(chunk.data, self.loss, runs, lambda data, held, *_: self.runs[0][0].effects(data, held))


def scored(values: RowValues, loss: Loss, chunk: Chunk) -> HeldOut:
    held = values.held_out(chunk)
    loss.apply(held, chunk.data)
    return held


@dataclass(eq=False)
class ChunkEvidence:
    """As `Evidence`. The pass for an error bar also checks that the data are unchanged."""

    chunked: Chunked
    loss: Loss
    own: ChunkedRun
    tuning: Tuning | None

    needs_nesting = False  # each fit depends on one tuned parameter at most

    @cached_property
    def plan(self) -> _Plan:
        rows = self.chunked.rows
        runs = [self.own] if rows.folds is None else [self.chunked.leave_one_out(self.loss), self.own]
        return _Plan(self.loss, [(run.values, run.tally.risk) for run in runs], rows.threads)

    @property
    def units(self) -> int | None:
        """How many there are, if the folds are those."""
        folds = self.chunked.rows.folds
        return folds.count if folds is not None and folds.may_be_dependent else None

    @quietly
    def error_bar(self, *other: "ChunkEvidence") -> ErrorBar:
        """Of its risk, or of that less the other's."""
        compared, census = [self, *other], self.chunked.census
        chunks, *beside = (one.chunked.rows.chunks for one in compared)
        plans = [one.plan for one in compared]
        outlines = [
            Side(chunks.header, plan.loss, [Run(HeldOut(), risk) for _, risk in plan.runs], lambda *_: [])
            for plan in plans
        ]
        scales = Scales.of(outlines, census.weight / census.rows, census.rows)
        sample = sample_responses(
            len(census.deviations), self.loss.score, lambda: chunks.reduce(partial(_slopes, plans[0]), _added)
        )
        units = next((one.units for one in compared if one.units is not None), None)
        sums = chunks.reduce(partial(_sums, plans, scales, sample, units), _merge_sums, *beside)
        if len(sums.fold_pairs) > len({first for first, _ in sums.fold_pairs}):
            raise ValueError(DIFFERENT_FOLDS)
        for one, tally in zip(compared, sums.tallies, strict=True):
            if tally is None or not math.isclose(tally.risk, one.own.tally.risk, rel_tol=1e-10):
                raise ValueError(CHANGED)
        assert sums.rows is not None
        try:
            shared = total_dependence([times * cross.total() for times, cross in sums.crosses])
            bar = error_bar_from(sums.rows, outlines, None, scales, shared, 0.0, [])
        except FloatingPointError:
            raise chunks.header.diagnosis() from None
        return bar if other or self.tuning is None else bar.raised(self.tuning.parameters)


class _Sums(NamedTuple):
    rows: RowSums | None  # None if no row has weight
    crosses: list[tuple[float, CrossSums]]  # each with how many times it counts
    tallies: list[Tally | None]  # of each side
    fold_pairs: set[tuple[int, int]]  # in a comparison, the pairs of labels that some row has


def _sums(
    plans: list[_Plan], scales: Scales, sample: ResponseSample, units: int | None, *chunks: Chunk
) -> _Sums:
    first, last, threads = chunks[0], chunks[-1], plans[0].threads
    fold_pairs = set()
    if len(chunks) > 1:
        require_same_responses(first.data, last.data)
        if first.labels is not None and last.labels is not None:
            pairs = np.unique(first.labels.astype(np.int64) << 32 | last.labels)
            fold_pairs = {divmod(pair, 2**32) for pair in pairs.tolist()}
    sides = [plan.side(chunk) for plan, chunk in zip(plans, chunks, strict=True)]
    tallies = [Tally.of(side.data, side.runs[-1].held, side.loss, threads) for side in sides]
    if tallies[0] is None:
        return _Sums(None, [], tallies, fold_pairs)
    sides, folds = weighty_rows(sides, _units(first, units))
    effects = [side.effects(side.data, side.runs[0].held, side.loss, threads) for side in sides]
    terms = paired_terms(list(zip(effects, signed_slopes(sides, scales), strict=True)), sample)
    crosses = [(times, a.smoother.cross_sums(a, b)) for times, a, b in terms]
    return _Sums(sum_rows(sides, folds, scales, False, threads), crosses, tallies, fold_pairs)


def _units(chunk: Chunk, count: int | None) -> Folds | None:
    return None if count is None or chunk.labels is None else Folds(chunk.labels, count)


def _total(parts: Any) -> Any:
    return reduce(lambda total, part: total.plus(part), parts)


def _merge_sums(parts: list[_Sums]) -> _Sums:
    tallies = [merge_tallies(list(own)) for own in zip(*(part.tallies for part in parts), strict=True)]
    fold_pairs = set().union(*(part.fold_pairs for part in parts))
    if not (counted := [part for part in parts if part.rows is not None]):
        return _Sums(None, [], tallies, fold_pairs)
    crosses = [
        (own[0][0], _total(cross for _, cross in own))
        for own in zip(*(part.crosses for part in counted), strict=True)
    ]
    return _Sums(_total(part.rows for part in counted), crosses, tallies, fold_pairs)


def _added(parts: list[Any]) -> Any:
    return sum(parts)


def _slopes(plan: _Plan, chunk: Chunk) -> Any:
    """For each response, the summed sizes of its losses' slopes."""
    side = plan.side(chunk).weighty()
    return np.abs(side.sloped(1.0).values).sum(axis=0) if len(side.data.X) else 0.0


@quietly
def standard_errors(evidence: ChunkEvidence, less: ChunkedRun | None, together: bool) -> Floats:
    """As `standard_error`, of the losses less those of another run: of each response, or of their mean."""
    census, rows = evidence.chunked.census, evidence.chunked.rows
    runs = [evidence.own] if less is None else [evidence.own, less]
    means = runs[0].tally.risks - (0 if less is None else less.tally.risks)
    losses = partial(_differences, [run.values for run in runs], evidence.loss, together)
    work = partial(_terms, losses, means.mean() if together else means, census.weight, evidence.units)
    sizes, by_units = rows.chunks.reduce(work, _merge_terms)
    errors = sizes * math.sqrt(census.rows / (census.rows - 1))
    return np.maximum(errors, [norms(own.totals) for own in by_units]) if by_units else errors


def _differences(runs: list[RowValues], loss: Loss, together: bool, chunk: Chunk) -> Floats:
    first, *second = (loss.pointwise(scored(run, loss, chunk)).reshape(len(chunk.rows), -1) for run in runs)
    differences = first - second[0] if second else first
    return differences.mean(axis=1, keepdims=True) if together else differences


_Terms = tuple[Floats, list[UnitSums]]


def _terms(
    losses: Callable[[Chunk], Floats], means: Any, weight: float, units: int | None, chunk: Chunk
) -> _Terms:
    data: Data = chunk.data
    shares = (np.ones(len(data.X)) if data.weights is None else data.weights) / weight
    terms = np.where(shares > 0, shares * (losses(chunk) - means).T, 0)
    folds = _units(chunk, units)
    by_units = [] if folds is None else [UnitSums.of(own, shares, folds.labels, folds.count) for own in terms]
    return norms(terms, axis=1), by_units


def _merge_terms(parts: list[_Terms]) -> _Terms:
    sizes, by_units = zip(*parts, strict=True)
    return norms(np.array(sizes)), [_total(own) for own in zip(*by_units, strict=True)]
