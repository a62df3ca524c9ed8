"""Summaries of rows that can be merged.

Any rows are replaced by p + 2 stand-ins: weighted rows with the same total weight, means and centred products
with X. Least squares cannot tell them from the real ones. So the kernel that condenses a chunk also merges
summaries, and the solvers for data in memory take the result.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from loocore.core.arrays import raise_unless_finite
from loocore.core.chunks import Chunk
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.design import BAND, Design
from loocore.native.common.folds import group_rows
from loocore.native.linear.design import design_shift
from loocore.native.linear.householder import triangular_factor

_PROBES = 5  # rows that a shift is a median of


class StandIns(NamedTuple):
    """Rows of [X y], each the sum of an origin and an offset. Origins are data values, so that large ones
    cancel exactly, and a constant column becomes exact zeros.
    """

    origins: Floats
    offsets: Floats
    weights: Floats
    columns: int  # of X

    @classmethod
    def real(cls, design: Design, rows: Rows) -> "StandIns":
        """Those rows as they are."""
        values = np.hstack([design.X[rows], design.responses[rows]])
        raise_unless_finite(values)
        return cls(values, np.zeros_like(values), design.row_weights(rows), design.X.shape[1])

    @classmethod
    def of(cls, design: Design, origin: Floats, threads: int) -> "StandIns":
        """For the rows of a design with an intercept, which are measured from `origin` once shifted.

        Their triangular factor is reflected so that its first column becomes constant.
        """
        factor = triangular_factor(design, threads)
        count, root = len(factor), abs(factor[0, 0])
        deviations, unit = factor[:, 1:] / root, count**-0.5
        mean, total = deviations[0] * np.sign(factor[0, 0]), deviations[1:].sum(axis=0)
        deviations -= total * (unit**2 / (1 - unit))
        deviations[0] = total * unit
        offsets, weights = mean + deviations / unit, np.full(count, root**2 / count)
        return cls(np.broadcast_to(origin, offsets.shape), offsets, weights, design.X.shape[1])

    @classmethod
    def stacked(cls, parts: Iterable["StandIns"]) -> "StandIns":
        origins, offsets, weights, columns = zip(*parts, strict=True)
        return cls(np.vstack(origins), np.vstack(offsets), np.concatenate(weights), columns[0])

    def shift(self, intercept: bool) -> Floats:
        return design_shift(self.origins, None, self.weights, intercept)

    def design(self, shift: Floats, intercept: bool) -> Design:
        """The shift is taken off already."""
        X, y = np.hsplit((self.origins - shift) + self.offsets, [self.columns])
        return Design(X, y, self.weights, intercept, np.zeros(len(shift)))

    def condensed(self, threads: int) -> "StandIns":
        if len(self.weights) <= self.columns + 2:
            return self
        origin = self.shift(True)
        return StandIns.of(self.design(origin, True), origin, threads)


# Rows of very different weights stay apart, or the light ones would be lost in rounding.
Bands = dict[int, StandIns]


def merge_bands(parts: Iterable[Bands], threads: int) -> Bands:
    found = defaultdict(list)
    for bands in parts:
        for band, rows in bands.items():
            found[band].append(rows)
    return {band: StandIns.stacked(found[band]).condensed(threads) for band in sorted(found)}


def complements(folds: list[Bands], threads: int, outside: Bands | None = None) -> Iterator[Bands]:
    """For each fold, all the others. Nothing is subtracted, and halving merges a fold log K times, not K."""
    if len(folds) == 1:
        yield outside or {}
        return
    first, second = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    for inside, others in (first, second), (second, first):
        yield from complements(inside, threads, merge_bands([outside or {}, *others], threads))


class Summary(NamedTuple):
    """Of the rows that have weight."""

    folds: dict[int, Bands]
    rows: int
    weights: dict[float, int]  # the least and the greatest, each with the first row that has it

    @classmethod
    def of(cls, design: Design, chunk: Chunk, threads: int) -> "Summary":
        """The design holds the chunk's rows, and has an intercept."""
        weights, count, extremes = design.weights, len(design.X), {}
        if weights is not None:
            if (count := int(np.count_nonzero(weights))) < len(weights):
                raise_unless_finite(design.X[weights == 0], design.responses[weights == 0])
            if count == 0:
                return cls({}, 0, {})
            ends = int(np.where(weights > 0, weights, np.inf).argmin()), int(weights.argmax())
            extremes = {float(weights[row]): chunk.start + row for row in ends}
        bands = _band_of(np.array([*extremes] or [1.0]))
        if chunk.labels is None and bands.min() == bands.max() and count > design.terms + 1:
            return cls({0: {int(bands[0]): StandIns.of(design, design.shift, threads)}}, count, extremes)
        folds: dict[int, Bands] = defaultdict(dict)
        for fold, band, rows in _parts(design, chunk, int(bands.min()), int(np.ptp(bands)) + 1):
            folds[fold][band] = _stand_ins(design, rows, threads)
        return cls(dict(folds), count, extremes)

    @classmethod
    def merged(cls, parts: list["Summary"], threads: int) -> "Summary":
        labels = sorted({fold for part in parts for fold in part.folds})
        folds = {fold: merge_bands((part.folds.get(fold, {}) for part in parts), threads) for fold in labels}
        weights = {weight: row for part in reversed(parts) for weight, row in part.weights.items()}
        extremes = {weight: weights[weight] for weight in (min(weights), max(weights))} if weights else {}
        return cls(folds, sum(part.rows for part in parts), extremes)

    def whole(self, threads: int) -> StandIns:
        return StandIns.stacked(merge_bands(self.folds.values(), threads).values())


def _band_of(weights: Floats) -> Rows:
    """The same in every chunk. Weights near 1 share a band."""
    return np.rint(np.log(weights) / np.log(BAND**2)).astype(np.intp)


def _parts(design: Design, chunk: Chunk, lowest: int, bands: int) -> Iterator[tuple[int, int, Rows]]:
    """The rows that have weight, by fold and band."""
    keys = np.zeros(len(design.X), np.int32) if chunk.labels is None else chunk.labels
    count = (int(keys.max()) + 1) * bands
    if (weights := design.weights) is not None:
        if bands > 1:
            keys = keys * bands + (_band_of(np.where(weights > 0, weights, 1)) - lowest).clip(0, bands - 1)
        keys = np.where(weights > 0, keys, count)
    order, starts = group_rows(np.ascontiguousarray(keys, np.int32), count + 1)
    for key in np.flatnonzero(np.diff(starts[: count + 1])).tolist():
        yield key // bands, lowest + key % bands, order[starts[key] : starts[key + 1]]


def _stand_ins(design: Design, rows: Rows, threads: int) -> StandIns:
    if len(rows) <= design.terms + 1:
        return StandIns.real(design, rows)
    probes = rows[np.arange(1, 2 * _PROBES, 2) * len(rows) // (2 * _PROBES)]
    origin = design_shift(design.X[probes], design.responses[probes], None, True)
    return StandIns.of(design._replace(shift=origin, order=rows), origin, threads)
