"""Tall data with many columns or responses, by BLAS and one eigendecomposition for each training set."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from loocore.core import lapack
from loocore.core.folds import Folds
from loocore.core.lazy import cached_property
from loocore.core.types import Floats
from loocore.linear.blocks import Blocks, Rows
from loocore.linear.design import Design
from loocore.linear.filters import Filtered, Fold
from loocore.linear.pivoting import is_graded
from loocore.linear.primal import normal_equations, terms_in_batches
from loocore.linear.spectrum import Spectrum
from loocore.linear.trust import (
    MAX_GAIN,
    dominant_blocks,
    require,
    require_in_range,
    require_responses_in_range,
)
from loocore.linear.underflow import is_plainly_in_range

MAX_FOLDS = 32
_MAX_DEFECT = 1e-11  # in the orthonormality of a basis
_LEAST_SLACK = 1e-3


class Basis(NamedTuple):
    """Of a training set: the eigenvalues of its centred Gram matrix, and coordinates along their vectors."""

    design: Design  # for its shift
    values: Floats
    transform: Floats  # (terms, values): maps the terms to orthonormal coordinates
    coordinates: Floats  # of each response
    means: Floats  # of the shifted responses, or 0
    share: float  # 1 / the total weight, or 0 without an intercept

    def tested_on(self, rows: Rows | None) -> Filtered:
        design = self.design._replace(order=rows)
        vectors = np.vstack([lapack.product(terms, self.transform) for _, terms in terms_in_batches(design)])
        chosen = slice(None) if rows is None else rows
        y = design.responses[chosen] - design.response_shift
        y -= self.means
        return Filtered(chosen, y, vectors, self.coordinates, self.values, self.values)


class Eigen:
    """It raises Untrusted where it would lose digits."""

    def __init__(self, design: Design, threads: int) -> None:
        require(not design.has_bands)
        require_responses_in_range(design)
        self.design, self._threads = design, threads

    @cached_property
    def _whole(self) -> Basis:
        gram, cross = normal_equations(self.design)
        return _by_gram(self.design, gram, cross, gram.diagonal().copy()) or self._by_spectrum(self.design)

    def coefficients(self, alphas: Floats) -> Floats:
        """With a penalty for each response."""
        basis = self._whole
        shrunk = basis.coordinates * (basis.values[:, None] / (basis.values[:, None] + alphas))
        coefficients = lapack.product(basis.transform, shrunk).T.copy()
        coefficients[:, : self.design.first_slope] += basis.means[:, None]
        return coefficients

    def filtered(self, folds: Folds | None) -> list[Filtered]:
        design, blocks = self.design, Blocks(folds, len(self.design.X))
        require(not dominant_blocks(design, blocks))
        if folds is None:
            return [self._left_out()]
        require(folds.count <= MAX_FOLDS)
        held = [blocks.held(fold) for fold in range(folds.count)]
        parts = [normal_equations(design._replace(order=rows)) for rows in held]
        gram, cross = (reduce(np.add, part) for part in zip(*parts, strict=True))
        pieces = []
        for fold, (rows, (own_gram, own_cross)) in enumerate(zip(held, parts, strict=True)):
            basis = _by_gram(design, gram - own_gram, cross - own_cross, gram.diagonal())
            pieces.append((basis or self._by_spectrum(design.only(folds.labels != fold))).tested_on(rows))
        return pieces

    def folded(self, folds: Folds) -> list[Fold]:
        """From the one basis of all rows."""
        blocks, basis, pieces = Blocks(folds, len(self.design.X)), self._whole, []
        require(not dominant_blocks(self.design, blocks))
        for rows in map(blocks.held, range(folds.count)):
            own, roots = basis.tested_on(rows), np.sqrt(self.design.row_weights(rows))
            require(roots.all())
            own = own._replace(
                y=np.multiply(own.y, roots[:, None], order="F"), vectors=own.vectors * roots[:, None]
            )
            pieces.append(Fold(own, roots, np.eye(len(rows)) - basis.share * np.outer(roots, roots), -1.0))
            require(pieces[-1].inverse(0.0).diagonal().max() * _LEAST_SLACK < 1)
        return pieces

    def _left_out(self) -> Filtered:
        tested = self._whole.tested_on(None)
        weights = self.design.row_weights(np.arange(len(tested.y)))
        squares = np.square(tested.vectors)
        squares *= -weights[:, None]
        tested = tested._replace(slack=1 - weights * self._whole.share, squares=squares)
        require(tested.divisors(np.zeros(1)).min() > _LEAST_SLACK)
        return tested

    def _by_spectrum(self, design: Design) -> Basis:
        condensed = design.condensed(self._threads)
        require(is_plainly_in_range(design, condensed))
        spectrum, first = Spectrum(condensed, design, self._threads), design.first_slope
        transform, projected = spectrum.orthonormal()
        require_in_range(spectrum.values**2)
        require(spectrum.values.min(initial=1) > 1e-100)
        means, _, share = spectrum.spread
        return Basis(design, spectrum.values**2, transform[first:].T, projected[first:], means, share)


def _by_gram(design: Design, gram: Floats, cross: Floats, sizes: Floats) -> Basis | None:
    """None if it is not accurate. `sizes` are those at which the diagonal was rounded."""
    first, share = design.first_slope, 1 / gram[0, 0] if design.intercept else 0.0
    centre, means = share * gram[first:, 0], share * cross[0]
    centred, order = np.array(gram[first:, first:], order="F"), np.arange(len(centre))
    lapack.subtract_pair(centred, gram[first:, 0] / 2, centre)
    if is_graded(
        np.sqrt(sizes[first:])
    ):  # with the largest first, small eigenvalues are usually accurate too
        order = np.argsort(-sizes[first:])
        centred = lapack.mirrored(centred)[np.ix_(order, order)].T
    found = lapack.eigen(centred)
    if found is None or not found[0][0] > 0:
        return None
    values, vectors = found
    vectors /= np.sqrt(values)
    if not (sizes[first:][order] * np.einsum("ij,ij->i", vectors, vectors)).max() <= MAX_GAIN:
        return None
    if values[-1] > MAX_GAIN * values[0]:
        defect = lapack.product(vectors.T, lapack.product(lapack.mirrored(centred), vectors)) - np.eye(
            len(values)
        )
        if not np.abs(defect).max() < _MAX_DEFECT:
            return None
    transform = np.empty((design.terms, len(values)), order="F")
    transform[first:] = vectors.T.take(np.argsort(order), axis=1).T
    transform[:first] = -np.einsum("i,ij->j", centre, transform[first:])
    return Basis(design, values, transform, lapack.product(transform.T, cross), means, share)
