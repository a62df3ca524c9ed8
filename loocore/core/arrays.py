"""Small computations on arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats


def raise_unless_finite(*arrays: NDArray[Any]) -> None:
    """As a kernel does. The verb then looks for the cause."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError


def norms(matrix: Floats, axis: int = 0) -> Floats:
    """Euclidean norms that neither underflow nor overflow."""
    largest = np.abs(matrix).max(axis, initial=np.finfo(float).tiny, keepdims=True)
    return np.linalg.norm(matrix / largest, axis=axis) * largest.squeeze(axis)


def log_spaced(sizes: NDArray[np.int64], most: int) -> NDArray[np.intp]:
    """The places of at most so many sizes, ascending and about evenly spaced in their logarithm."""
    order = np.argsort(sizes)
    if most >= len(order):
        return order
    logs = np.log(sizes[order])
    wanted = np.linspace(logs[0], logs[-1], most)
    return order[np.unique(np.abs(logs - wanted[:, None]).argmin(axis=1))]
