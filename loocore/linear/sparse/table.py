"""Arrange the sparse columns of X for the solvers, or refuse them as too many."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.inputs import Data
from loocore.core.lazy import scipy
from loocore.core.tables import MAX_ENTRIES, Factor, with_short_indices
from loocore.core.types import Floats
from loocore.linear.design import MAX_SIDE, Design, Levels

MAX_OTHER_LEVELS = 6000  # of the factors but the largest; time grows with the cube
_FEW_COLUMNS = 512  # with no more than this, unused levels cost less than the search for them


@dataclass(frozen=True)
class Table:
    """A design whose dense columns are in `design`, and whose sparse ones are in `levels`."""

    design: Design
    levels: Levels
    places: NDArray[np.intp]  # of the sparse columns, among all the factors' levels or the matrix's columns
    declared: int  # the number of those, used or not

    @classmethod
    def of(cls, data: Data, intercept: bool) -> "Table":
        assert data.sparse is not None
        matrix, factors = data.sparse.matrix, data.sparse.factors
        levels, places = _from_factors(factors) if factors else _from_matrix(matrix)
        (rows, dense), others = data.X.shape, levels.columns - levels.count
        if rows > MAX_SIDE and factors and others > MAX_OTHER_LEVELS:
            raise ValueError(
                f"the factors other than the largest have {others:,} levels between them; "
                f"with over {MAX_SIDE} rows, the limit is {MAX_OTHER_LEVELS}"
            )
        if rows > MAX_SIDE and not factors and others + dense > MAX_SIDE:
            raise ValueError(
                f"X has {rows} rows and {others + dense} columns that are not all zero; "
                f"linear models need one side to be at most {MAX_SIDE}"
            )
        declared = sum(len(factor.levels) for factor in factors) if factors else matrix.shape[1]
        return cls(Design.of(data.X, data.y, data.weights, intercept), levels, places, declared)

    def with_weights(self, weights: Floats) -> "Table":
        return replace(self, design=Design.of(self.design.X, self.design.y, weights, self.design.intercept))

    @property
    def is_wide(self) -> bool:
        """Whether a matrix with a side for each row is smaller than the one that absorbing would leave."""
        rows = len(self.design.X)
        return rows <= min(MAX_SIDE, self.levels.columns - self.levels.count + self.design.terms)


def one_hot(codes: NDArray[np.int32], columns: int) -> Any:
    """A CSR array with a 1 in the columns that each row of `codes` lists."""
    if codes.size > MAX_ENTRIES:
        raise ValueError(f"the rows times the factors can be at most {MAX_ENTRIES:,}")
    starts = np.arange(0, codes.size + 1, codes.shape[1], dtype=np.int32)
    return scipy.sparse.csr_array((np.ones(codes.size), codes.ravel(), starts), (len(codes), columns))


def as_matrix(levels: Levels) -> Any:
    """All sparse columns as one CSR array."""
    if levels.codes is None:
        return levels.others
    absorbed = one_hot(levels.codes[:, None], levels.count)
    if levels.others is None:
        return absorbed
    return with_short_indices(scipy.sparse.hstack([absorbed, levels.others], "csr"))


def _from_matrix(matrix: Any) -> tuple[Levels, NDArray[np.intp]]:
    """The one-hot columns of a factor are absorbed, if the matrix is tall and plainly has some."""
    indices, used = _without_unused(matrix.indices, matrix.shape[1])
    places = used if len(used) else np.zeros(1, np.intp)  # the solvers need a column
    matrix = scipy.sparse.csr_array((matrix.data, indices, matrix.indptr), (matrix.shape[0], len(places)))
    factor = _widest_factor(matrix) if len(places) <= min(MAX_SIDE, matrix.shape[0]) else range(0)
    if not factor:
        return Levels(None, 0, with_short_indices(matrix)), places
    codes = indices[(indices >= factor.start) & (indices < factor.stop)] - np.int32(factor.start)
    rest = np.delete(np.arange(len(places)), factor)
    others = with_short_indices(matrix[:, rest]) if len(rest) else None
    return Levels(codes, len(factor), others), np.r_[places[factor], places[rest]]


def _widest_factor(matrix: Any) -> range:
    """The most neighbouring columns that have one 1 in every row, in a matrix of zeros and ones."""
    (rows, columns), indices = matrix.shape, matrix.indices
    if matrix.nnz < rows or (matrix.data != 1).any():
        return range(0)
    before = np.r_[np.int32(-1), indices]  # the column of the row's entry before each
    before[matrix.indptr] = -1
    latest = np.full(columns, -1, np.int32)
    np.maximum.at(latest, indices, before[:-1])
    # From `firsts` to each column, no row has two entries.
    firsts, ends = (
        np.maximum.accumulate(latest) + 1,
        np.r_[0, np.bincount(indices, minlength=columns).cumsum()],
    )
    widths = np.where(ends[1:] - ends[firsts] == rows, np.arange(1, columns + 1) - firsts, 0)
    last = int(widths.argmax())
    return range(last + 1 - int(widths[last]), last + 1)


def _from_factors(factors: tuple[Factor, ...]) -> tuple[Levels, NDArray[np.intp]]:
    """The factor with most levels is absorbed."""
    sizes = [len(factor.levels) for factor in factors]
    parts = []  # each factor's codes, and the places of its levels
    for factor, size, first in zip(factors, sizes, np.cumsum(sizes) - sizes, strict=True):
        if sum(sizes) - max(sizes) > _FEW_COLUMNS or size > len(factor.codes):
            codes, used = _without_unused(factor.codes, size)
        else:
            codes, used = factor.codes, np.arange(size)
        parts.append((codes, first + used))
    parts.sort(key=lambda part: -len(part[1]))
    (absorbed, absorbed_places), *rest = parts
    places = np.concatenate([places for _, places in parts])
    if not rest:
        return Levels(absorbed, len(places), None), places
    stacked, columns = np.empty((len(absorbed), len(rest)), np.int32), 0
    for column, (codes, own_places) in zip(stacked.T, rest, strict=True):
        np.add(codes, columns, out=column)
        columns += len(own_places)
    return Levels(absorbed, len(absorbed_places), with_short_indices(one_hot(stacked, columns))), places


def _without_unused(codes: NDArray[np.int32], count: int) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """New codes, and the old code of each."""
    is_used = np.zeros(count, bool)
    is_used[codes] = True
    if is_used.all():
        return codes, np.arange(count)
    return (np.cumsum(is_used, dtype=np.int32) - 1)[codes], np.flatnonzero(is_used)
