"""Cross terms of Loess. Its S_ij change slowly with i and j, so neighbouring rows are taken together."""

from typing import Any

import numpy as np

from loocore.core.inputs import Data
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.intervals.terms import Smoother, Term
from loocore.loess.sample import Local, Output, Sorted, Targets
from loocore.native.loess.sliding import fit_at

_BINS_PER_RADIUS = 20
_BINS_PER_SPAN = 24  # so that rows that are sparse within a radius stay apart
_BATCH_PAIRS = 2**18


class LocalShares(Smoother):
    """No row may have a weight of zero."""

    def __init__(self, data: Data, local: Local, threads: int) -> None:
        self.data, self.local, self.threads = data, local, threads

    @cached_property
    def whole(self) -> Sorted:
        return Sorted.of(
            Data(self.data.X, np.broadcast_to(0.0, len(self.data.X)), self.data.weights), self.threads
        )

    def meets(self, other: Any) -> bool:
        return super().meets(other) and np.array_equal(self.data.X, other.data.X)

    def kernels(self, places: np.ndarray) -> Floats:
        """A row of `Output.KERNEL` for each of these places among the sorted rows."""
        firsts, out = places.astype(np.int32), np.empty((len(places), 4))
        targets = Targets(self.whole.x[places], None, firsts, firsts + 1)
        fit_at(self.whole.samples[0], targets, *self.local, Output.KERNEL, out, self.threads)
        return np.nan_to_num(out, posinf=0, neginf=0)

    @cached_property
    def starts(self) -> np.ndarray:
        """Of bins of sorted rows. A bin holds a small share of a window, both in rows and in width."""
        x = self.whole.x
        coarse = np.arange(0, len(x), int(self.local.span * len(x)) // _BINS_PER_SPAN + 1)
        if len(coarse) == len(x):
            return coarse
        if (runs := self.whole.samples[0].runs) is not None:  # tied rows stay together
            run_starts = np.asarray(self.whole.samples[0].run_starts)
            coarse = np.union1d(run_starts[runs[coarse]], run_starts[runs[coarse] + 1])
            coarse = coarse[coarse < len(x)]
        widths = self.kernels(coarse)[:, 0] / _BINS_PER_RADIUS
        cuts = [coarse]
        stops = np.r_[coarse[1:], len(x)]
        is_wide = x[stops - 1] - x[coarse] > widths
        for first, stop, width in zip(coarse[is_wide], stops[is_wide], widths[is_wide], strict=True):
            # The radius can grow with the distance from either end, and so do the steps.
            for distances in x[first:stop] - x[first], x[stop - 1] - x[first:stop]:
                steps = np.floor(np.log1p(distances / (_BINS_PER_RADIUS * width)) * _BINS_PER_RADIUS)
                cuts.append(first + 1 + np.flatnonzero(np.diff(steps) != 0))
        return np.unique(np.concatenate(cuts))

    def cross(self, a: Term, b: Term) -> float:
        other, weights, whole = b.smoother, self.data.weights, self.whole
        starts = self.starts if other is self else np.union1d(self.starts, other.starts)
        u = _weighted(a.against(b, weights), weights)[whole.rows]
        v = u if a is b else _weighted(b.against(a, weights), weights)[whole.rows]
        sizes = np.abs(u) if v is u else np.abs(u) + np.abs(v)
        alone = np.flatnonzero(sizes > sizes.sum() / len(starts))  # each outweighs a usual bin
        starts = np.union1d(starts, np.r_[alone, alone[alone + 1 < len(u)] + 1])
        middles = _centres(sizes, starts)
        x, own = whole.x[middles], self.kernels(middles)
        theirs = own if other is self else other.kernels(middles)
        u_sums, v_sums = np.add.reduceat(u, starts), np.add.reduceat(v, starts)
        total = -np.einsum("i,i,i", np.add.reduceat(u * v, starts), own[:, 1], theirs[:, 1])
        is_narrower = self.local.span <= other.local.span
        radii = (own if is_narrower else theirs)[:, 0]
        lows, highs = np.searchsorted(x, x - radii), np.searchsorted(x, x + radii, "right")
        for first, second in _pairs(lows, highs):
            i, j = (first, second) if is_narrower else (second, first)
            shares = _share(own[i], x[j] - x[i]) * _share(theirs[j], x[i] - x[j])
            total += np.einsum("i,i,i", u_sums[i], v_sums[j], shares)
        return float(total)


def _centres(sizes: Floats, starts: np.ndarray) -> np.ndarray:
    """The row at each bin's centre of mass."""
    totals = np.add.reduceat(sizes, starts)
    places = np.add.reduceat(sizes * np.arange(len(sizes)), starts) / np.where(totals > 0, totals, 1)
    return np.clip(np.nan_to_num(places).round(), starts, np.r_[starts[1:], len(sizes)] - 1).astype(np.intp)


def _weighted(values: Floats, weights: Floats | None) -> Floats:
    return values if weights is None else values * weights


def _share(kernels: Floats, distances: Floats) -> Floats:
    """For a unit of weight."""
    u = np.clip(distances / kernels[:, 0], -1, 1)
    root = 1 - u * u * np.abs(u)
    return root * root * root * (kernels[:, 1] + u * (kernels[:, 2] + u * kernels[:, 3]))


def _pairs(lows: np.ndarray, highs: np.ndarray) -> Any:
    """In batches: each place, with each from its low to its high."""
    counts = highs - lows
    step = _BATCH_PAIRS // int(counts.mean() + 1) + 1
    for start in range(0, len(lows), step):
        own = counts[start : start + step]
        firsts = np.repeat(np.arange(start, start + len(own)), own)
        yield firsts, lows[firsts] + np.arange(len(firsts)) - np.repeat(np.cumsum(own) - own, own)
