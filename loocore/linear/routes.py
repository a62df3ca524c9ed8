"""Choose a route: the Gram matrix where it can be trusted, else a spectrum, and refits for suspect rows."""

from collections.abc import Iterator

import numpy as np

from loocore.core.arrays import raise_unless_finite
from loocore.core.blas import algebra
from loocore.core.folds import Folds
from loocore.core.lazy import cached_property
from loocore.core.schemes import Gap, Scheme
from loocore.core.types import Floats
from loocore.linear import large
from loocore.linear.blocks import Rows
from loocore.linear.deletions import Deletions
from loocore.linear.design import MAX_SIDE, Design, Spread
from loocore.linear.spectrum import Spectrum
from loocore.linear.underflow import Magnitudes, is_plainly_in_range, require_fit_in_range
from loocore.linear.windows import Windows
from loocore.losses import HeldOut
from loocore.native.linear.downdate import downdated_folds
from loocore.native.linear.gram import gram_matrix, gram_solution
from loocore.native.linear.leverage import gram_loo, transformed_loo

_TERMS_PER_TILING = 16  # a sliding window costs about one K-fold run for every so many terms


def solve(design: Design, alpha: float, threads: int) -> Floats:
    """The ridge coefficients of each response on the design's terms."""
    if design.terms >= large.MANY_COLUMNS:
        coefficients = large.solve(design, np.array([alpha]), threads)
        if coefficients is not None:
            return coefficients
    solution = None if design.is_wide else gram_solution(design, alpha, threads)
    if solution is None:
        coefficients = _solve_by_spectrum(design, alpha, threads)
    else:
        coefficients = solution[design.terms :].copy()
    raise_unless_finite(coefficients)
    return coefficients


@algebra
def _solve_by_spectrum(design: Design, alpha: float, threads: int) -> Floats:
    condensed = design.condensed(threads)
    require_fit_in_range(design, condensed, alpha, threads)
    return Spectrum(condensed, design, threads).coefficients(alpha)


def hold_out(
    X: Floats,
    y: Floats | None,
    weights: Floats | None,
    intercept: bool,
    alpha: float | Floats,
    folds: Scheme,
    threads: int,
) -> HeldOut:
    """Ridge regression's held-out values. `alpha` may differ from fold to fold, or from row to row."""
    rows, columns = X.shape
    if columns >= large.MANY_COLUMNS and isinstance(alpha, float):
        by_blas = large.hold_out(Design.of(X, y, weights, intercept), alpha, folds, threads)
        if by_blas is not None:
            return by_blas
    if isinstance(folds, Gap):
        design = Design.of(X, y, weights, intercept)
        if prefers_tiling(design, folds):
            return by_tiling(design, folds, [alpha], threads)[0]
        return Windows(design, folds, threads).hold_out(alpha)
    if folds is None and isinstance(alpha, float) and rows > columns + 2 and columns <= MAX_SIDE:
        swept = gram_loo(X, y, weights, intercept, alpha, threads)
        if swept is not None:
            predictions, residuals, leverage, suspects = swept
            held = HeldOut(predictions, residuals, leverage)
            if suspects:
                Validation(Design.of(X, y, weights, intercept), None, threads).refit(held, suspects, alpha)
            return held
    validation = Validation(Design.of(X, y, weights, intercept), folds, threads)
    return validation.by_gram(alpha) or validation.by_spectrum(alpha)


def prefers_tiling(design: Design, gap: Gap) -> bool:
    """Whether a K-fold run for each place in a window costs less than a factorisation for each row."""
    window = 2 * gap.width + 1
    trains_on_wide_data = design.is_wide or len(design.X) - window < design.terms
    return window <= (design.terms + 1 if trains_on_wide_data else design.terms / _TERMS_PER_TILING)


def tilings(rows: int, gap: Gap) -> Iterator[tuple[Folds, Rows]]:
    """Folds that are whole windows, each with its centre. A fold at an end may have that beyond the data."""
    window = 2 * gap.width + 1
    for offset in range(window):
        labels = ((np.arange(rows) + offset) // window).astype(np.int32)
        count = int(labels[-1]) + 1
        yield Folds(labels, count), np.arange(count) * window + gap.width - offset


def by_tiling(design: Design, gap: Gap, alphas: list[float | Floats], threads: int) -> list[HeldOut]:
    """The held-out values under each penalty, which may differ from row to row."""
    rows = len(design.X)
    outputs = [design.new_outputs() for _ in alphas]
    for folds, centres in tilings(rows, gap):
        validation, inside = Validation(design, folds, threads), centres[(centres >= 0) & (centres < rows)]
        for alpha, held in zip(alphas, outputs, strict=True):
            tiled = validation.by_spectrum(np.broadcast_to(alpha, rows).take(centres, mode="clip"))
            for name in ("predictions", "residuals"):
                getattr(held, name)[inside] = getattr(tiled, name)[inside]
            held.used_blas = True
    return outputs


class Validation:
    """A design and its folds, with the factorisations that do not depend on the penalty."""

    def __init__(self, design: Design, folds: Folds | None, threads: int) -> None:
        self.design, self.folds, self.threads = design, folds, threads
        self.count = len(design.X) if folds is None else folds.count
        self._latest: tuple[list[int], Deletions] | None = None

    @cached_property
    def deletes_every_group(self) -> bool:
        """Taking a fold out of a fit with widely different weights would lose the light rows in rounding."""
        return self.design.is_wide or (self.folds is not None and self.design.has_bands)

    @cached_property
    def _condensed(self) -> Floats:
        return self.design.condensed(self.threads)

    @cached_property
    def _magnitudes(self) -> Magnitudes | None:
        if is_plainly_in_range(self.design, self._condensed, self.folds):
            return None
        return Magnitudes(self.design, self.threads)

    def require_no_underflow(self, alphas: float | Floats) -> None:
        magnitudes = self._magnitudes
        if magnitudes is not None and np.min(alphas) == 0:
            magnitudes.require_visible_columns(holds_out=True, folds=self.folds)

    @cached_property
    def spectrum(self) -> Spectrum:
        if self.design.is_wide:
            return self.every_deletion.whole
        return Spectrum(self._condensed, self.design, self.threads)

    @cached_property
    def every_deletion(self) -> Deletions:
        """Of each fold, or of each row. Rows of no weight share the full fit, and so go last as one."""
        design = self.design
        if self.folds is not None or design.weights is None:
            return self.deletions(list(range(self.count)))
        idle = np.flatnonzero(design.weights == 0)
        groups = list(np.flatnonzero(design.weights)[:, None])
        if len(idle) > 0:
            groups.append(idle)
        return Deletions(design, groups, self.threads)

    def deletions(self, chosen: list[int]) -> Deletions:
        if self._latest is None or self._latest[0] != chosen:
            if self.folds is None:
                groups = list(np.array(chosen, np.intp)[:, None])
            else:
                order, starts = self.folds.groups
                groups = [order[starts[fold] : starts[fold + 1]] for fold in chosen]
            self._latest = chosen, Deletions(self.design, groups, self.threads)
        return self._latest[1]

    @algebra
    def refit(self, held: HeldOut, suspects: list[int], alpha: float | Floats) -> None:
        if suspects:
            self.require_no_underflow(alpha)
            held.used_blas = True
            self._fill(self.deletions(suspects), held, alpha)

    def _fill(self, deletions: Deletions, held: HeldOut, alpha: float | Floats) -> None:
        firsts = np.array([rows[0] for rows in deletions.groups])
        places = firsts if self.folds is None else self.folds.labels[firsts]
        deletions.fill(held, np.broadcast_to(alpha, self.count)[places])

    def by_gram(self, alpha: float | Floats) -> HeldOut | None:
        """K-fold values, if the folds are large and every one of them can be trusted."""
        design, terms = self.design, self.design.terms
        if self.folds is None or self.count * terms > 2 * len(design.X) or design.is_wide:
            return None
        total, spread = gram_matrix(design, self.threads)
        if spread is None:
            return None
        held = design.new_outputs()
        penalties = np.ones(terms)
        penalties[: design.first_slope] = 0
        return None if self._downdate(held, None, total, penalties, alpha, Spread(*spread)) else held

    @algebra
    def by_spectrum(self, alpha: float | Floats) -> HeldOut:
        self.require_no_underflow(alpha)
        design = self.design
        held = design.new_outputs()
        held.used_blas = True
        one_penalty_loo = self.folds is None and isinstance(alpha, float)
        if self.deletes_every_group:
            self._fill(self.every_deletion, held, alpha)
            held.leverage = self.every_deletion.leverage(float(alpha)) if one_penalty_loo else None
            return held
        spectrum = self.spectrum
        if one_penalty_loo:
            held.leverage = np.empty(len(design.X))
            solution = np.vstack([spectrum.hat_transform(float(alpha)), spectrum.coefficients(float(alpha))])
            suspects = transformed_loo(design, solution, spectrum.spread, held, self.threads).tolist()
        elif spectrum.rank == 0:  # X is all zeros, and so is every fit
            return HeldOut(np.zeros_like(design.y), np.array(design.y))
        else:
            transform, projected = spectrum.orthonormal()
            unit = float(np.max(alpha))  # keeps the penalties in range at any scale
            penalties = spectrum.penalties(unit)
            total = np.vstack([np.eye(spectrum.rank), projected.T])
            suspects = self._downdate(held, transform, total, penalties, alpha / (unit or 1), spectrum.spread)
        self.refit(held, suspects, alpha)
        return held

    def _downdate(
        self,
        held: HeldOut,
        transform: Floats | None,
        total: Floats,
        penalties: Floats,
        alpha: float | Floats,
        spread: Spread,
    ) -> list[int]:
        order, starts = (None, np.arange(self.count + 1)) if self.folds is None else self.folds.groups
        design, alphas = self.design._replace(order=order), np.broadcast_to(alpha, self.count)
        return downdated_folds(
            design, starts, transform, total, penalties, alphas, spread, held, self.threads
        )
