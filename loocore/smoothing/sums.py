"""Calls of the Gaussian engine."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.arrays import raise_unless_finite
from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.progress import Progress
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.native.gauss.entry import kernel_density, kernel_regression
from loocore.smoothing.frame import principal_frame

MAX_LOCAL_LINEAR_COLUMNS = 100


class Smoothing(NamedTuple):
    """The settings of a kernel regression."""

    bandwidths: Floats  # one for each column
    stabilizer: float
    degree: int


def density_sums(
    data: Data, targets: Floats | None, folds: Scheme, bandwidths: Floats, integrate: bool, threads: int
) -> tuple[Floats, float, int]:
    with Progress("kernel sums") as progress:
        return kernel_density(
            data.X, data.weights, targets, *_exclusion(folds), bandwidths, integrate, threads, progress
        )


def regression_sums(
    smoother: Smoothing, data: Data, targets: Floats | None, folds: Scheme, threads: int
) -> tuple[Floats, Floats | None, int]:
    assert data.y is not None
    y, columns = data.y, data.X.shape[1]
    if smoother.degree and columns > MAX_LOCAL_LINEAR_COLUMNS:
        raise ValueError(f"degree=1 takes at most {MAX_LOCAL_LINEAR_COLUMNS} columns; X has {columns}")

    def smooth(X: Floats, at: Floats | None, bandwidths: Floats, **options: Any) -> Any:
        with Progress("kernel sums") as progress:
            return kernel_regression(
                X, y, data.weights, at, *_exclusion(folds), bandwidths,
                smoother.stabilizer, smoother.degree, threads, progress, **options,
            )  # fmt: skip

    bandwidths = smoother.bandwidths
    frame = principal_frame(data, bandwidths) if smoother.degree and columns > 1 else None
    if frame is None:
        smoothed = smooth(data.X, targets, bandwidths)
    else:
        rotated_targets = None if targets is None else frame.rotate(targets)
        smoothed = smooth(frame.rotate(data.X), rotated_targets, np.ones(len(frame.axes)), rotated=True)
        redo = frame.is_far_off(data.X if targets is None else targets)
        redo |= np.isnan(smoothed[0] if y.ndim == 1 else smoothed[0][:, 0])
        if redo.any():
            again = smooth(data.X, targets, bandwidths, wanted=redo)
            smoothed[0][redo] = again[0][redo]
            if targets is None:
                smoothed[1][redo] = again[1][redo]
    # Only a line can leave the range of y. The risk would show it, but not in every row.
    if smoother.degree and (targets is not None or data.weights is not None):
        raise_unless_finite(smoothed[0])
    return smoothed


def _exclusion(scheme: Scheme) -> tuple[NDArray[np.int32] | None, int, int]:
    """The labels, the number of folds and the gap."""
    if scheme is None:
        return None, 0, 0
    return (scheme.labels, scheme.count, 0) if isinstance(scheme, Folds) else (None, 0, scheme.width)
