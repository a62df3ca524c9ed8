"""The Gram matrix K of a design's rows, and the few columns that are too large to be part of it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from loocore.core import lapack
from loocore.core.lazy import cached_property
from loocore.core.tables import with_short_indices
from loocore.core.types import Floats
from loocore.linear.blocks import Rows
from loocore.linear.design import Design
from loocore.linear.trust import require_in_range
from loocore.native.linear.sparse import sparse_gram

_BATCH_NUMBERS = 2**22
_LEAST_BATCH = 1024  # columns
_SAMPLED_ROWS = 16
_HARMLESS_OFFSET = 10  # of the rows' squared distance from 0, over that from each other
_HEAVY = 1e3  # a column's sum of squares, over the mean eigenvalue of K without it
_MOST_HEAVY = 64


class RowGram:
    """The columns are the design's, shifted, and then those of `sparse`, a CSR array or None."""

    def __init__(self, design: Design, sparse: Any, threads: int) -> None:
        self._X, self._shift, self._sparse = design.X, design.shift[: design.X.shape[1]], sparse
        self.count, dense = design.X.shape
        squares = np.square(design.X[:: self.count // _SAMPLED_ROWS + 1] - self._shift)
        sizes = squares.mean(axis=0) * self.count
        if sparse is not None:
            sizes = np.r_[sizes, np.bincount(sparse.indices, sparse.data**2, sparse.shape[1])]
        self.heavy_places = _heavy_places(sizes, self.count)
        self._heavy_dense = self.heavy_places[self.heavy_places < dense]
        self.heavy = design.X[:, self._heavy_dense] - self._shift[self._heavy_dense]
        is_offset = not np.square(self._shift).sum() <= _HARMLESS_OFFSET * np.median(squares.sum(axis=1))
        self._is_copied = is_offset or len(self._heavy_dense) > 0
        if sparse is None:
            self._gram = np.full((self.count, self.count), 0.0, order="F")
        else:
            self._gram = self._sparse_gram(self.heavy_places[self.heavy_places >= dense] - dense, threads)
        for columns in self._dense_columns():
            lapack.add_gram(self._gram, columns.T)
        require_in_range(np.r_[self._gram.diagonal(), np.square(self.heavy).sum(axis=0)])

    def _sparse_gram(self, heavy: Rows, threads: int) -> Floats:
        if len(heavy) > 0:
            self.heavy = np.hstack([self.heavy, self._sparse[:, heavy].toarray()])
            self._sparse = self._sparse.copy()
            self._sparse.data[np.isin(self._sparse.indices, heavy)] = 0
        return sparse_gram(with_short_indices(self._sparse.T.tocsr()), None, threads).T

    def _dense_columns(self) -> Iterator[Floats]:
        """Some at a time, with the heavy ones 0. The next batch may overwrite the last."""
        step = max(_BATCH_NUMBERS // self.count, _LEAST_BATCH)
        buffer = np.empty_like(self._X[:, :step])
        for start in range(0, len(self._shift), step):
            columns, shift = self._X[:, start : start + step], self._shift[start : start + step]
            if self._is_copied:
                columns = np.subtract(columns, shift, out=buffer[:, : len(shift)])
                columns[:, self._heavy_dense[self._heavy_dense // step == start // step] - start] = 0
            yield columns

    def part(self, rows: Rows, columns: Rows) -> Floats:
        """Of K before any centring or weights. Of all of it, only the lower triangle, and no copy."""
        if len(rows) == len(columns) == self.count:
            return self._gram
        return self._mirrored[np.ix_(columns, rows)].T

    def with_new_rows(self, X: Floats, sparse: Any) -> tuple[Floats, Floats]:
        """The entries that they would add to K, with a row for each; and their heavy columns."""
        dense = len(self._shift)
        heavy, kernel = (
            X[:, self._heavy_dense] - self._shift[self._heavy_dense],
            np.zeros((len(X), self.count)),
        )
        start, shifted = 0, X - self._shift if self._is_copied else X
        for columns in self._dense_columns():
            kernel += lapack.product(shifted[:, start : start + columns.shape[1]], columns.T)
            start += columns.shape[1]
        if sparse is not None:
            kernel += (sparse @ self._sparse.T).toarray()
            heavy = np.hstack(
                [heavy, sparse[:, self.heavy_places[self.heavy_places >= dense] - dense].toarray()]
            )
        return kernel, heavy

    @cached_property
    def _mirrored(self) -> Floats:
        return lapack.mirrored(self._gram).T

    def combined(self, multipliers: Floats) -> Floats:
        """Each column of K's rows, times some multipliers of those rows that sum to 0."""
        parts = [lapack.product(columns.T, multipliers) for columns in self._dense_columns()]
        return np.vstack(parts if self._sparse is None else [*parts, self._sparse.T @ multipliers])

    def centre(self, weights: Floats) -> Floats:
        """The weighted mean of every column."""
        shares = weights / weights.sum()
        centre = self.combined(shares[:, None])[:, 0]
        if not self._is_copied:
            centre[: len(self._shift)] -= self._shift
        centre[self.heavy_places] = np.einsum("i,ij->j", shares, self.heavy)
        return centre

    def column_norms(self, weights: Floats) -> Floats:
        squares = [np.einsum("i,ij,ij->j", weights, columns, columns) for columns in self._dense_columns()]
        if self._sparse is not None:
            squares.append(self._sparse.power(2).T @ weights)
        return np.sqrt(np.hstack(squares))


def _heavy_places(sizes: Floats, rows: int) -> Rows:
    """The columns that would drown the others in K, as a price does among word frequencies."""
    most = min(_MOST_HEAVY, rows // 4, len(sizes) // 4)
    order = np.argpartition(-sizes, most)
    largest = order[:most][np.argsort(-sizes[order[:most]])]
    smaller = sizes[order[most:]].sum() + np.r_[np.cumsum(sizes[largest][:0:-1])[::-1], 0][:most]
    is_heavy = (sizes[largest] * rows > _HEAVY * smaller) & (smaller > 0)
    return np.sort(largest[: np.flatnonzero(is_heavy).max(initial=-1) + 1])
