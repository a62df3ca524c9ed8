"""Hold out groups of rows without taking them out of a fit that they dominate.

The other rows are condensed once, and so is each group. What is left is a small problem, whatever n is.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from loocore.core.arrays import norms, raise_unless_finite
from loocore.core.blas import interruptible
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.design import Design, bands
from loocore.linear.formula import Formula
from loocore.linear.spectrum import Spectrum
from loocore.losses import SQUARE, HeldOut
from loocore.native.linear.downdate import linear_predict
from loocore.native.linear.path import path_losses

MAX_KEPT_FITS = 32
_BATCH_NUMBERS = 2**21  # in a temporary array, when several penalties are taken at once


class Deletions:
    """Of each of some disjoint groups of rows in turn."""

    def __init__(self, design: Design, groups: list[Rows], threads: int) -> None:
        self.groups, self.threads = groups, threads
        self._fits: dict[int, tuple[Design, Spectrum]] = {}
        self._most_rows = 4 * design.terms + 32  # of a stack, before it is condensed again
        rest = self._mask(design, groups, False)
        has_rest = (rest if design.weights is None else rest & (design.weights > 0)).any()
        others = design.only(rest) if has_rest else None
        shift, self._anchor = self._choose_shift(design, others)
        self.design = design._replace(shift=shift)
        if others is None:
            self.core = np.zeros((0, design.terms + design.responses.shape[1] + 1))
        else:
            self.core = others._replace(shift=shift).condensed(threads)
        self.blocks = self.design.condensed_groups(groups, threads)
        raise_unless_finite(self.core, *self.blocks)

    def _choose_shift(self, design: Design, others: Design | None) -> tuple[Floats, int | None]:
        """A shift that suits every fit, and the group that it comes from, if any, whose fit starts afresh."""
        even = not design.has_bands
        if others is None and even and all(np.count_nonzero(design.row_weights(g)) <= 1 for g in self.groups):
            counted = None if design.weights is None else np.sign(design.weights)
            return Design.of(design.X, design.y, counted, design.intercept).shift, None
        totals = [design.row_weights(rows).sum() for rows in self.groups]
        if others is not None and (even or np.sum(np.asarray(others.weights)) > max(totals)):
            return others.shift, None
        anchor = int(np.argmax(totals))
        return design.only(self._mask(design, [self.groups[anchor]], True)).shift, anchor

    @staticmethod
    def _mask(design: Design, groups: list[Rows], inside: bool) -> NDArray[np.bool_]:
        mask = np.full(len(design.X), not inside)
        mask[np.concatenate(groups)] = inside
        return mask

    def fill(self, held: HeldOut, alphas: Floats) -> None:
        """Write each group's held-out values, under its own penalty."""
        assert held.predictions is not None and held.residuals is not None
        done, shape = np.zeros(len(self.groups), bool), (-1, *held.residuals.shape[1:])
        for groups, rows, formula in self._formulas:
            residuals, trusted = formula.residuals(alphas[groups if np.ptp(alphas) else [0], None])
            done[groups] = trusted[:, 0]
            held.residuals[rows.ravel()] = residuals.reshape(shape)
            held.predictions[rows.ravel()] = (self.design.responses[rows] - residuals[:, 0]).reshape(shape)
        for group, (design, fit) in self.refits(np.flatnonzero(~done).tolist()):
            coefficients = fit.coefficients(alphas[group])
            linear_predict(design, coefficients, held.predictions, held.residuals, self.threads)

    def losses(self, alphas: Floats, score: int) -> Floats:
        """The groups' summed weighted losses, for each penalty and response."""
        totals = np.zeros((len(alphas), self.design.responses.shape[1]))
        missing = np.ones((len(self.groups), len(alphas)), bool)
        for groups, rows, formula in self._formulas:
            numbers = formula.coordinates.size  # held for each penalty
            if rows.shape[1] > 1:
                numbers += formula.vectors.size
            step = max(1, _BATCH_NUMBERS // numbers)
            for batch in (slice(start, start + step) for start in range(0, len(alphas), step)):
                residuals, trusted = formula.residuals(alphas[None, batch])
                losses = np.where(trusted[..., None, None], np.abs(residuals), 0) ** (
                    2 if score == SQUARE else 1
                )
                totals[batch] += np.einsum("gs,gasr->ar", self.design.row_weights(rows), losses)
                missing[groups, batch] = ~trusted
        for group, (design, fit) in self.refits(np.flatnonzero(missing.any(axis=1)).tolist()):
            coefficients = fit.coefficients(alphas[missing[group]])
            sums = path_losses(design, coefficients, score, self.threads)[0]
            totals[missing[group]] += sums
        return totals

    def refits(self, wanted: list[int]) -> Iterator[tuple[int, tuple[Design, Spectrum]]]:
        """For each group wanted: its own rows, and the spectrum of all the others."""
        yield from ((group, self._fits[group]) for group in wanted if group in self._fits)
        fresh = [group for group in wanted if group not in self._fits]
        if not fresh:
            return
        outside = self._stack(self.core, sorted(set(range(len(self.groups))) - set(fresh)))
        for group, rows in self._complements(outside, fresh):
            design = self.design
            if group == self._anchor:
                others = design.only(self._mask(design, [self.groups[group]], False))
                design, rows = design._replace(shift=others.shift), others.condensed(self.threads)
            fit = design._replace(order=self.groups[group]), Spectrum(rows, design, self.threads)
            if len(self._fits) < MAX_KEPT_FITS:
                self._fits[group] = fit
            yield group, fit

    def _stack(self, rows: Floats, groups: list[int]) -> Floats:
        return np.vstack([rows, *(self.blocks[group] for group in groups)])

    def _shortened(self, stack: Floats, most_rows: int) -> Floats:
        if len(stack) <= most_rows:
            return stack
        parts, terms = [], self.design.terms
        for band in bands(stack[:, -1]):
            rows = stack[band]
            R = interruptible(rows.shape, np.linalg.qr, rows[:, :-1], "r")[:terms]
            parts.append(np.column_stack([R, np.full(len(R), rows[:, -1].max())]))
        return np.vstack(parts)

    def _complements(self, outside: Floats, groups: list[int]) -> Iterator[tuple[int, Floats]]:
        """Each group with all rows but its own. Halving merges a block log K times, not K."""
        if len(groups) == 1:  # a spectrum's cost grows with the square of the rows
            yield groups[0], self._shortened(outside, min(self._most_rows, 3 * self.design.terms // 2 + 200))
            return
        outside = self._shortened(outside, self._most_rows)
        first, second = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        yield from self._complements(self._stack(outside, second), first)
        yield from self._complements(self._stack(outside, first), second)

    @cached_property
    def whole(self) -> Spectrum:
        """Of all rows."""
        rows = self._shortened(self._stack(self.core, list(range(len(self.groups)))), self._most_rows)
        return Spectrum(rows, self.design, self.threads)

    def leverage(self, alpha: float) -> Floats:
        """Of each row, if all are in groups of wide data."""
        rows = np.concatenate(self.groups)
        rows = rows[self.design.row_weights(rows) > 0]
        vectors = self.whole.row_space()[0][:, : len(self.whole.values)]
        leverage = np.zeros(len(self.design.X))
        share = self.design.row_weights(rows) * self.whole.spread.share
        leverage[rows] = np.minimum(vectors**2 @ self.whole.shrinks(alpha) + share, 1)
        return leverage

    @cached_property
    def _formulas(self) -> list[tuple[Rows, Rows, Formula]]:
        """For each kind of group that has a closed form: the groups, their rows and the formula."""
        design, sizes = self.design, np.array([len(block) for block in self.blocks])
        if len(sizes) <= 3 or len(self.core) + sizes.sum() > self._most_rows:  # cheaper to refit
            return []
        starts, rank = len(self.core) + np.cumsum(sizes) - sizes, len(self.whole.values)
        vectors, coordinates = self.whole.row_space()
        # Whether a block is the group's own rows, one for one.
        literal = np.array([len(g) <= design.terms + 1 and design.row_weights(g).all() for g in self.groups])
        essential = literal & self._essential(norms(vectors[:, rank:], axis=1), starts, sizes)
        errors = np.ones_like(vectors)
        alone = len(self.core) + np.flatnonzero(np.repeat(essential, sizes))
        vectors[alone, :rank], errors[alone, :rank] = interruptible(
            (len(alone), design.terms), self.whole.sharpen, vectors[alone, :rank]
        )
        if self._anchor is not None:
            literal[self._anchor] = False
        formulas, others = [], self._other_responses()
        for size, is_essential in sorted(
            set(zip(sizes[literal].tolist(), essential[literal].tolist(), strict=True))
        ):
            groups = np.flatnonzero(literal & (sizes == size) & (essential == is_essential))
            rows, places = np.array([self.groups[g] for g in groups]), starts[groups, None] + np.arange(size)
            formula = Formula(
                self.whole.values,
                coordinates,
                vectors[places],
                errors[places].max(axis=1),
                is_essential,
                np.sqrt(design.row_weights(rows))[:, :, None],
                design.responses[rows] - design.response_shift,
                others[groups],
            )
            formulas.append((groups, rows, formula))
        return formulas

    def _essential(self, slack: Floats, starts: Rows, sizes: Rows) -> NDArray[np.bool_]:
        """The groups whose every row adds to the rank. `slack` is the root of 1 - h at alpha = 0."""
        if not slack.any():
            return np.ones(len(sizes), bool)
        tight = np.array(
            [(slack[a : a + n] <= self.whole.noise).all() for a, n in zip(starts, sizes, strict=True)]
        )
        # A very distant or heavy row also has no slack to speak of.
        if tight.any():
            rest = Spectrum(
                self._stack(self.core, np.flatnonzero(~tight).tolist()), self.design, self.threads
            )
            tight &= rest.rank + sizes[tight].sum() == self.whole.rank
        return tight

    def _other_responses(self) -> Floats:
        """For each group, the norm of the shifted responses outside it, with a greatest weight of 1."""
        design = self.design
        y = np.abs(design.responses - design.response_shift)
        if design.weights is not None:
            y *= np.sqrt(design.weights / design.weights.max())[:, None]
        rest = norms(y[self._mask(design, self.groups, False)])
        rows, ends = np.concatenate(self.groups), np.cumsum([0, *map(len, self.groups)])
        inside = np.hypot.reduceat(y[rows], ends[:-1])
        own = np.vstack([rest, inside, 0 * rest])
        return np.hypot(np.hypot.accumulate(own)[:-2], np.hypot.accumulate(own[::-1])[-3::-1])
