"""Algebra that wakes BLAS's threads only if they are worth it. Results have contiguous rows."""

from typing import Any

import numpy as np

from loocore.core import lapack
from loocore.core.types import Floats
from loocore.linear.trust import require
from loocore.native.linear.thin import sparse_cross, sparse_times, sweep, thin_cross, thin_times

THIN = 32  # columns, with which no call of BLAS has several threads
_SMALL = 384  # rows of a square matrix that stays near the second-level cache


def times(left: Any, right: Floats, threads: int) -> Floats:
    """`left @ right`, where `left` may be a CSR array."""
    if not isinstance(left, np.ndarray):
        return sparse_times(left, right, threads)
    if right.shape[1] <= THIN or left.size * right.shape[1] <= THIN * _SMALL**2:
        return thin_times(left, right, threads)
    return lapack.product(right.T, left.T).T


def cross(left: Any, right: Floats, threads: int) -> Floats:
    """`left.T @ right`, likewise."""
    if not isinstance(left, np.ndarray):
        return sparse_cross(left, right, threads)
    if max(left.shape[1], right.shape[1]) <= THIN:
        return thin_cross(left, right, threads)
    return lapack.product(right.T, left).T


def inverse(matrix: Floats) -> Floats:
    """In the place of a symmetric matrix. It raises Untrusted unless that is positive definite."""
    if len(matrix) <= _SMALL:
        require(sweep(matrix, 0.0).all())
        return matrix
    require(lapack.invert_factor(matrix.T))
    return lapack.square_factor(matrix.T).T


def null_space(matrix: Floats, least_pivot: float) -> Floats:
    """Columns that span it, for a positive semidefinite matrix, which is overwritten."""
    size = len(matrix)
    if size <= _SMALL:
        is_swept = sweep(matrix, least_pivot)
        order, links = np.argsort(~is_swept, kind="stable"), matrix[np.ix_(is_swept, ~is_swept)]
    else:
        factor, order = lapack.pivoted_factor(matrix.T, least_pivot)
        links = lapack.divide_rows(factor[factor.shape[1] :], factor[: factor.shape[1]]).T
    null = np.empty((size, size - len(links)))
    null[order] = np.vstack([-links, np.eye(size - len(links))])
    return null
