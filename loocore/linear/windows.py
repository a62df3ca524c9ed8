"""Hold out a window around each row.

A stretch of rows shares one fit, on every row that any of them trains on, and a window slides out of it.
Rows whose window holds too much of it form shorter stretches, whose fits lack what their windows share.
"""

import math
from collections.abc import Iterator

import numpy as np

from loocore.core.arrays import norms
from loocore.core.blas import algebra
from loocore.core.lazy import cached_property
from loocore.core.schemes import Gap
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.deletions import MAX_KEPT_FITS
from loocore.linear.design import Design, Spread
from loocore.linear.spectrum import Spectrum
from loocore.linear.underflow import Magnitudes
from loocore.losses import HeldOut
from loocore.native.linear.downdate import linear_predict
from loocore.native.linear.windows import run_grams, sweep_windows

_MAX_RUNS = 512  # into which a stretch is cut, for the lanes of all threads
_LIKE_ROOTS = 100  # root weights within this ratio cannot hide each other's rows


class Windows:
    """A design and its gap, with the factorisations that do not depend on the penalty."""

    @algebra
    def __init__(self, design: Design, gap: Gap, threads: int) -> None:
        self._design, self._gap = design, gap
        self._magnitudes = Magnitudes(design, threads)
        self._whole = _Stretch(design, gap.width, 0, len(design.X), None, threads)
        self._kept: dict[tuple[int, int], _Stretch] = {}

    @algebra
    def hold_out(self, alpha: float | Floats) -> HeldOut:
        """`alpha` may differ from row to row."""
        if np.min(alpha) == 0:
            self._magnitudes.require_visible_columns(holds_out=True, folds=self._gap)
        held = self._design.new_outputs()
        held.used_blas = True
        for _ in self._fill(self._whole, held, alpha):
            pass
        return held

    @algebra
    def spectra(self) -> list[Spectrum]:
        """Of all rows, and then without each window that hides the scale of the other rows."""
        return list(self._fill(self._whole, self._design.new_outputs(), 0.0))

    def _fill(self, stretch: "_Stretch", held: HeldOut, alpha: float | Floats) -> Iterator[Spectrum]:
        """Yields each fit that it uses."""
        suspects = stretch.fill(held, alpha)
        yield stretch.spectrum
        if len(suspects) == 0:
            return
        first, last = int(suspects[0]), int(suspects[-1])
        if last - first <= 2 * stretch.gap and 2 * (last - first) < stretch.stop - stretch.first - 1:
            parts = [suspects]  # their windows overlap, most likely in the cause
        else:
            parts = np.split(suspects, [np.searchsorted(suspects, (first + last) // 2, "right")])
        for part in parts:
            ends = int(part[0]), int(part[-1]) + 1
            inner = self._kept.get(ends) or _Stretch(
                self._design, stretch.gap, *ends, stretch, stretch.threads
            )
            if len(self._kept) < MAX_KEPT_FITS:
                self._kept[ends] = inner
            yield from self._fill(inner, held, alpha)


class _Stretch:
    """The rows from `first` to `stop`. All of them train on the core, and some on the varying rows."""

    def __init__(
        self, design: Design, gap: int, first: int, stop: int, outer: "_Stretch | None", threads: int
    ) -> None:
        self.design, self.gap, self.first, self.stop, self.threads = design, gap, first, stop, threads
        self.low, self.high = max(first - gap, 0), min(stop + gap, len(design.X))  # the core lies beyond
        self.core: Floats | None = None  # condensed, if its shift suits every stretch inside this one
        self._rows = design.condensed(threads) if outer is None else self._condense_within(outer)
        self.spectrum = Spectrum(self._rows, self.design, threads)

    def _condense_within(self, outer: "_Stretch") -> Floats:
        """The shift must come from rows in every fit, or a column that is constant there would not be 0."""
        design, varying = self.design, self._varying()
        if outer.core is not None:
            self.design = outer.design
            joined = np.r_[outer.low : self.low, self.high : outer.high]
            self.core = np.vstack([outer.core, self._condensed(joined)])
            return np.vstack([self.core, self._condensed(varying)])
        core = np.r_[: self.low, self.high : len(design.X)]
        if design.row_weights(core).sum() <= design.row_weights(varying).sum():
            rows = np.r_[core, varying]
            self._shift_to(rows)
            return self._condensed(rows)
        self._shift_to(core)
        self.core = self._condensed(core)
        return np.vstack([self.core, self._condensed(varying)])

    def _varying(self) -> Rows:
        shared = max(self.stop - 1 - self.gap, self.low)  # from here, rows may be in every window
        return np.r_[self.low : shared, max(self.first + self.gap + 1, shared) : self.high]

    def _shift_to(self, rows: Rows) -> None:
        kept = np.zeros(len(self.design.X), bool)
        kept[rows] = True
        self.design = self.design._replace(shift=self.design.only(kept).shift)

    def _condensed(self, rows: Rows) -> Floats:
        return self.design._replace(order=rows).condensed(self.threads)

    def fill(self, held: HeldOut, alpha: float | Floats) -> Rows:
        """Write the held-out values, and return the rows whose values cannot be trusted."""
        assert held.predictions is not None
        design, spectrum, count = self.design, self.spectrum, len(self.design.X)
        if self.stop - self.first == 1:
            coefficients = spectrum.coefficients(np.broadcast_to(alpha, count)[self.first])
            row = design._replace(order=np.array([self.first]))
            linear_predict(row, coefficients, held.predictions, held.residuals, self.threads)
            return np.zeros(0, np.intp)
        if self._moves_heavy_rows:
            return np.arange(self.first, self.stop)
        unit = float(np.max(alpha))
        alphas, penalties = np.broadcast_to(alpha / (unit or 1), count), spectrum.penalties(unit)
        transform, spread = self._orthonormal[0], self._spread
        return sweep_windows(
            design, transform, spread, *self._runs, self.gap, penalties, alphas, held, self.threads
        )

    @cached_property
    def _orthonormal(self) -> tuple[Floats, Floats]:
        return self.spectrum.orthonormal()

    @cached_property
    def _heaviest_root(self) -> float:
        """Among the varying rows."""
        weights = self.design.weights
        return 1.0 if weights is None else math.sqrt(weights[self._varying()].max(initial=0))

    @cached_property
    def _moves_heavy_rows(self) -> bool:
        """Whether the rounding in some varying row could outweigh light rows that the fit depends on."""
        heavy = self._rows[self._rows[:, -1] >= self._heaviest_root / _LIKE_ROOTS]
        if len(heavy) == len(self._rows):
            return False
        return Spectrum(heavy, self.design, self.threads).rank < self.spectrum.rank

    @cached_property
    def _spread(self) -> Spread:
        """Without much heavier rows of the core, which would hide a huge response in a varying row."""
        spread = self.spectrum.spread
        light = self._rows[self._rows[:, -1] <= self._heaviest_root * _LIKE_ROOTS]
        size = norms(light[:, self.design.terms : -1] - light[:, :1] * spread.centre)
        is_usable = size * spread.scale > 1e-150
        return spread._replace(scale=np.where(is_usable, 1 / size, spread.scale))

    @cached_property
    def _runs(self) -> tuple[Rows, Rows, Floats]:
        """Their starts and stops, and the Gram matrix that the first row of each trains on."""
        design, gap, spread = self.design, self.gap, self._spread
        transform, projected = self._orthonormal
        # An odd length, or the lanes' rows would crowd a few cache sets.
        length = max(math.ceil((self.stop - self.first) / _MAX_RUNS), design.terms, 16) | 1
        starts = np.arange(self.first, self.stop, length)
        lows, highs = np.clip([starts - gap, starts + gap + 1], 0, len(design.X))

        def grams(begins: Rows, ends: Rows) -> Floats:
            return run_grams(design, transform, spread, begins, ends, self.threads)

        # The first window, in pieces and without the rows that the fit lacks.
        end = np.clip(self.stop - 1 - gap, lows[0], highs[0])
        pieces = np.r_[lows[0] : end : length, end]
        rank = len(transform)
        total = np.eye(rank + len(spread.scale), rank + 1)
        total[rank:, :rank], total[rank:, rank] = (projected * spread.scale).T, 1
        total[rank:, : design.first_slope] = 0  # the responses are centred
        opening = total.ravel() - grams(pieces[:-1], pieces[1:]).sum(axis=0)
        changes = grams(lows[:-1], np.minimum(lows[1:], highs[:-1]))
        changes -= grams(np.maximum(lows[1:], highs[:-1]), highs[1:])
        stops = np.minimum(starts + length, self.stop)
        return starts, stops, np.vstack([opening, opening + changes.cumsum(axis=0)])
