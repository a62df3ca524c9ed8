"""Coordinates in which nearly collinear columns are well conditioned, for local planes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.blas import algebra, svd
from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.native.gauss.entry import rotate


class Frame(NamedTuple):
    """Coordinates in bandwidths along the principal axes of X, less any direction in which it is flat."""

    origin: Floats
    axes: Floats
    flat_axes: Floats
    tolerance: float  # the distance along `flat_axes` up to which the axes' own error does not matter

    def rotate(self, rows: Floats) -> Floats:
        return rotate(rows, self.origin, self.axes)

    def is_far_off(self, rows: Floats) -> NDArray[np.bool_]:
        return np.abs(rotate(rows, self.origin, self.flat_axes)).max(axis=1, initial=0) > self.tolerance


@algebra
def principal_frame(data: Data, bandwidths: Floats) -> Frame | None:
    """None unless the columns are nearly collinear.

    Rotating changes no kernel weight, and spares most rows the slow solver for ill-conditioned neighbours.
    """
    training = data.X if data.weights is None or data.weights.all() else data.X[data.weights > 0]
    sample = training[:: max(len(training) // (16 * len(bandwidths)), 1)]
    if _relative_spreads(sample - sample[0]).min() > 0.03:
        return None
    origin = sample[np.abs((sample - np.median(sample, axis=0)) / bandwidths).sum(axis=1).argmin()]
    scaled = (training - origin) / bandwidths
    widths = np.abs(scaled).max(axis=0) * bandwidths
    offset = (np.abs(origin) / np.where(widths > 0, widths, np.inf)).max()
    rank = int((_relative_spreads(scaled) > min(2e-15 * (1 + offset), 1e-11)).sum())  # less is rounding
    padding = np.zeros((len(bandwidths), len(bandwidths)))  # so that few rows still give every axis
    _, lengths, axes = svd(np.vstack([np.linalg.qr(scaled, "r"), padding]))
    if not lengths[max(rank - 1, 0)] > max(1e-12 * lengths[0], 1e-50):
        return None
    thinnest = min(lengths[rank - 1] / math.sqrt(len(scaled)), 1)
    tolerance = 1e3 * thinnest * lengths[rank - 1] / lengths[0]
    return Frame(origin, axes[:rank] / bandwidths, axes[rank:] / bandwidths, tolerance)


def _relative_spreads(offsets: Floats) -> Floats:
    """Singular values over the largest, on columns of equal size."""
    sizes = np.abs(offsets).max(axis=0)
    if not np.isfinite(sizes).all():
        raise FloatingPointError
    values = np.linalg.svd(offsets / np.where(sizes > 0, sizes, 1), compute_uv=False)
    return values / (values[0] or 1)
