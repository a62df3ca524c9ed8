"""The "ise" criterion of a one-column density at many bandwidths, from one pass over the data.

It needs only totals over all pairs. Smoothing the data once with a narrow Gaussian and correlating the result
with itself gives the distribution of pairwise distances, smoothed; any wider Gaussian is a weighted sum of
that. The trapezoid rule on these nodes is exact to rounding.
"""

import math

import numpy as np

from loocore.core.inputs import Data
from loocore.core.types import Floats
from loocore.native.gauss.entry import kernel_log_peak, line_nodes

_NODE_SPACING = 0.375  # in units of the narrow Gaussian, as `line_nodes` lays them
_UNIT_PEAK = math.exp(kernel_log_peak(np.ones(1)))


class PairTotals:
    def __init__(self, narrow: float, nodes: Floats, total: float, diagonal: float) -> None:
        self._narrow, self._total, self._diagonal = narrow, total, diagonal
        self.least_bandwidth = 1.5 * narrow
        size = 1 << (2 * len(nodes) - 1).bit_length()
        spectra = np.fft.rfft(nodes.T, size)
        self._lags = np.fft.irfft((spectra * spectra[0].conj()).real, size)[:, : len(nodes)]
        self._lags[:, 1:] *= 2
        self._squares = -0.5 * (_NODE_SPACING * np.arange(len(nodes))) ** 2

    @classmethod
    def of(cls, data: Data, span: float, threads: int) -> "PairTotals | None":
        """None if one weight dominates, or the data lie too far from 0 for a grid."""
        rows, weights = len(data.X), data.weights
        boxes = min(max(rows // 32, 8192), 1 << 17)
        narrow = span / (boxes / 8 - 40)
        if weights is None:
            total, shares, diagonal = float(rows), None, rows / (rows - 1)
        else:
            total = float(weights.sum())
            if weights.max() > total / 100:
                return None
            shares = 1 / (total - weights)
            diagonal = float((weights * shares * weights).sum())
        nodes = line_nodes(data.X, shares, weights, np.array([narrow]), boxes, threads)
        return None if nodes is None else cls(narrow, nodes, total, diagonal)

    def risk(self, bandwidth: float) -> float:
        peak = _UNIT_PEAK / bandwidth
        integral = self._pair_total(0, bandwidth * math.sqrt(2)) / (self._total**2 * math.sqrt(2))
        held_out = self._pair_total(-1, bandwidth) / (self._total - 1 if len(self._lags) == 1 else 1)
        return (integral - 2 * (held_out - self._diagonal) / self._total) * peak

    def _pair_total(self, channel: int, bandwidth: float) -> float:
        rest = math.sqrt((bandwidth / self._narrow) ** 2 - 1)
        reach = math.ceil(9 * rest / _NODE_SPACING)
        total = float((self._lags[channel, :reach] * np.exp(self._squares[:reach] / rest**2)).sum())
        return total * _NODE_SPACING**2 * bandwidth / (math.pi * rest * self._narrow)
