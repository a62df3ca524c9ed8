"""Coordinates in which a kernel with covariance B B' is round, with bandwidth 1."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loocore.core.inputs import as_floats, require_finite
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.native.gauss.entry import rotate

Matrix: TypeAlias = tuple[tuple[float, ...], ...]

_SINGULAR = 1e-13  # the least singular value over the largest, once the rows have equal size
_LIMIT = 1e150
_SAMPLE = 64


class Whitening(NamedTuple):
    matrix: Floats  # B
    inverse: Floats  # beside it, what rounding took from it, if that can matter
    log_volume: float  # the log of |det B|

    @property
    def spreads(self) -> Floats:
        return np.hypot.reduce(np.abs(self.matrix), axis=1)

    def origin_for(self, X: Floats) -> Floats:
        return np.median(X[:: len(X) // _SAMPLE + 1], axis=0)

    def apply(self, X: Floats, origin: Floats) -> Floats:
        if self.inverse.shape[1] > len(origin):
            X, origin = np.hstack([X, X]), np.tile(origin, 2)
        return rotate(X, origin, self.inverse)

    def widened(self, factor: float) -> "Whitening":
        """Good for an integral, which does not feel the rounding of the matrix."""
        return whitening_of(as_rows(self.matrix * factor))


def as_rows(matrix: Floats) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))


def is_diagonal(matrix: Floats) -> bool:
    return np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())


@quietly
def check_matrix(given: Any) -> Matrix:
    matrix = as_floats(given, "bandwidth")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a bandwidth matrix must be square, but its shape is {matrix.shape}")
    require_finite(matrix, "bandwidth")
    sizes = np.abs(matrix).max(axis=1, keepdims=True)
    if not sizes.all():
        raise ValueError(f"the bandwidth matrix is singular: row {sizes.argmin()} is 0")
    if sizes.min() < 1 / _LIMIT or sizes.max() > _LIMIT:
        raise ValueError(f"each row of a bandwidth matrix must have a size within a factor {_LIMIT:g} of 1")
    values = np.linalg.svd(matrix / sizes, compute_uv=False)
    if values[-1] < _SINGULAR * values[0]:
        raise ValueError(
            "the bandwidth matrix is singular: a row is a combination of the others, so the kernel has no "
            "width in some direction"
        )
    return as_rows(matrix)


@lru_cache(maxsize=16)
def whitening_of(rows: Matrix) -> Whitening:
    """By elimination in fractions, so that a thin kernel loses no digits."""
    count = len(rows)
    table = np.array(
        [
            [*map(Fraction, row), *unit]
            for row, unit in zip(rows, np.eye(count, dtype=int).tolist(), strict=True)
        ]
    )
    volume = Fraction(1)
    for k in range(count):
        pivot = k + np.flatnonzero(table[k:, k])[0]
        table[[k, pivot]] = table[[pivot, k]]
        volume *= abs(table[k, k])
        row = table[k] / table[k, k]
        table -= np.outer(table[:, k], row)
        table[k] = row
    matrix, inverse = np.array(rows), table[:, count:].astype(float)
    if np.einsum("ij,jk->i", np.abs(inverse), np.abs(matrix)).max() > 1e3:
        rounded = np.array([list(map(Fraction, row)) for row in inverse.tolist()])
        inverse = np.hstack([inverse, (table[:, count:] - rounded).astype(float)])
    return Whitening(matrix, inverse, math.log(volume.numerator) - math.log(volume.denominator))
