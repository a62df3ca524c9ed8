"""Tall data with many columns, by BLAS and one Cholesky factorisation."""

from collections.abc import Iterator

import numpy as np

from loocore.core import lapack
from loocore.core.folds import Folds
from loocore.core.types import Floats
from loocore.linear.blocks import Blocks, Rows
from loocore.linear.design import Design
from loocore.linear.trust import (
    MAX_GAIN,
    dominant_blocks,
    require,
    require_in_range,
    require_responses_in_range,
)
from loocore.losses import HeldOut
from loocore.native.linear.design import copy_terms

_BATCH_NUMBERS = 2**22
_LEAST_BATCH = 1024  # rows, or BLAS would spend its time on the Gram matrix's own memory
_LEAST_SLACK = 1e-4


def terms_in_batches(design: Design) -> Iterator[tuple[slice | Rows, Floats]]:
    """Some rows at a time, with their terms in a buffer that the next batch overwrites."""
    order, step = design.order, max(_BATCH_NUMBERS // design.terms, _LEAST_BATCH)
    count = len(design.X if order is None else order)
    buffer = np.empty((min(step, count), design.terms), order="F")
    for start in range(0, count, step):
        terms = buffer[: count - start]
        copy_terms(design._replace(y=None), start, terms)
        yield slice(start, start + step) if order is None else order[start : start + step], terms


def normal_equations(design: Design) -> tuple[Floats, Floats]:
    """The terms' weighted Gram matrix, and their products with the shifted responses."""
    shift = design.response_shift
    gram, cross = (np.full((design.terms, width), 0.0, order="F") for width in (design.terms, len(shift)))
    for rows, terms in terms_in_batches(design):
        y = np.subtract(design.responses[rows], shift, order="C")
        if design.weights is not None:
            roots = np.sqrt(design.weights[rows])[:, None]
            terms *= roots
            y *= roots
        lapack.add_gram(gram, terms)
        cross += lapack.product(terms.T, y)
    require_in_range(gram.diagonal())
    require(np.isfinite(cross).all())
    return gram, cross


class Primal:
    """The fit at one penalty. It raises Untrusted where it would lose digits."""

    def __init__(self, design: Design, alpha: float) -> None:
        require(not design.has_bands)
        require_responses_in_range(design)
        self.design = design
        self.factor, cross = normal_equations(design)
        slopes = np.arange(design.first_slope, design.terms)
        self.factor[slopes, slopes] += alpha
        sizes = self.factor.diagonal().copy()
        require(lapack.invert_factor(self.factor))
        self._gain = (sizes * np.einsum("ij,ij->j", self.factor, self.factor))[slopes].max()
        require(self._gain <= MAX_GAIN)
        self._coefficients = lapack.product(self.factor.T, lapack.product(self.factor, cross))

    def coefficients(self) -> Floats:
        return self._coefficients.T.copy()

    def hold_out(self, folds: Folds | None) -> HeldOut:
        design = self.design
        blocks = Blocks(folds, len(design.X))
        require(not dominant_blocks(design, blocks))
        residuals = np.empty(design.responses.shape, order="F")
        if folds is not None:
            for fold in map(blocks.held, range(folds.count)):
                residuals[fold] = self._without(fold)
            return design.outputs_of(residuals)
        leverage = np.empty(len(design.X))
        for rows, terms in terms_in_batches(design):
            residuals[rows] = self._map(rows, terms)
            leverage[rows] = np.einsum("ij,ij->i", terms, terms)
        if design.weights is not None:
            leverage *= design.weights
        self._require_slack(1 - leverage.max())
        residuals /= 1 - leverage[:, None]
        return design.outputs_of(residuals, leverage)

    def _map(self, rows: slice | Rows, terms: Floats) -> Floats:
        """Put the terms in orthonormal coordinates, and return the full fit's residuals."""
        residuals = np.subtract(self.design.responses[rows], self.design.response_shift, order="F")
        residuals -= lapack.product(terms, self._coefficients)
        lapack.map_rows(terms, self.factor)
        return residuals

    def _without(self, rows: Rows) -> Floats:
        """The residuals e + Q (I - Q'WQ)^-1 Q'We of a fold, by a system on its rows or on the terms."""
        terms = np.empty((len(rows), self.design.terms), order="F")
        copy_terms(self.design._replace(y=None, order=rows), 0, terms)
        residuals, roots = self._map(rows, terms), np.sqrt(self.design.row_weights(rows))[:, None]
        weighted, is_small = terms * roots, len(rows) < self.design.terms
        factor = np.eye(min(terms.shape), order="F")
        lapack.add_gram(factor, weighted.T if is_small else weighted, -1.0)
        require(lapack.invert_factor(factor))
        self._require_slack(1 / np.einsum("ij,ij->j", factor, factor).max())
        pulls = residuals * roots if is_small else lapack.product(weighted.T, residuals * roots)
        pulls = lapack.product(factor.T, lapack.product(factor, pulls))
        return residuals + lapack.product(terms, lapack.product(weighted.T, pulls) if is_small else pulls)

    def _require_slack(self, slack: float) -> None:
        require(slack > max(_LEAST_SLACK, self._gain / MAX_GAIN / 100))
