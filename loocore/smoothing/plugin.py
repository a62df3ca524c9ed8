"""Bandwidths from formulas, which bound the search where ties blind cross-validation."""

import math

import numpy as np

from loocore.core.types import Floats

_REACH = 8  # pilot bandwidths
_BINS = 8  # in each of them


def plug_in_bandwidth(values: Floats, weights: Floats, rows: float) -> float:
    """The two-stage rule of "A reliable data-based bandwidth selection method for kernel density estimation".

    The values are distinct and ascend. It only sets a floor, so binning is good enough.
    """
    shares = weights / weights.sum()
    quartiles = np.interp([0.25, 0.75], np.cumsum(shares) - shares / 2, values)
    scale = float(quartiles[1] - quartiles[0]) / 1.349
    gaps = np.diff(values) / scale
    sixth = _roughness(gaps, shares, (2 * math.sqrt(2) ** 9 / (7 * rows)) ** (1 / 9), 6)
    fourth = _roughness(gaps, shares, (-3 * math.sqrt(2 / math.pi) / (sixth * rows)) ** (1 / 7), 4)
    return scale * (2 * math.sqrt(math.pi) * fourth * rows) ** -0.2


def oversmoothed_bandwidth(values: Floats, weights: Floats, rows: float) -> float:
    """The most that a law of this variance needs: "The maximal smoothing principle in density estimation"."""
    width = float(values[-1] - values[0])
    shares = (values - np.average(values, weights=weights)) / width
    return float(1.144 * width * math.sqrt(np.average(shares**2, weights=weights)) * rows**-0.2)


def _roughness(gaps: Floats, shares: Floats, pilot: float, order: int) -> float:
    """The mean over pairs of that derivative of the kernel."""
    places = np.r_[0, np.cumsum(np.minimum(gaps / pilot, _REACH + 1))]  # wider gaps would only waste bins
    binned = np.bincount(np.round(places * _BINS).astype(np.intp), shares)
    u = np.arange(-_REACH * _BINS, _REACH * _BINS + 1) / _BINS
    kernel = np.polynomial.HermiteE.basis(order)(u) * np.exp(-u * u / 2)
    kernel /= np.exp(-u * u / 2).sum() / _BINS
    smoothed = np.convolve(binned, kernel)[_REACH * _BINS : -_REACH * _BINS]
    return float((binned * smoothed).sum()) / pilot ** (order + 1)
