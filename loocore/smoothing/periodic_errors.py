"""Standard errors of a periodic kernel regression, at points that feel two images of one row.

A row's share is then the sum over its images, and its square is no longer a kernel sum.
"""

import math

import numpy as np
from numpy.typing import NDArray

from loocore.core.blas import algebra
from loocore.core.inputs import Data
from loocore.core.lazy import scipy
from loocore.core.types import Floats
from loocore.native.gauss.entry import kernel_log_peak, wrap
from loocore.smoothing.domain import Domain
from loocore.smoothing.sums import Smoothing, density_sums, unwrapped

_NEGLIGIBLE = 30  # minus the log of two images' product, beside the square of the total weight
_WIDE = 12  # bandwidths in a period, up to which a few hundred points stand for all rows
_CELLS, _POINTS = 32, 12
_KNOTS = 2048  # of a spline through the errors
_BATCH_NUMBERS = 2**20


def feels_two_images(
    domain: Domain, bandwidths: Floats, images: Data, targets: Floats, threads: int
) -> NDArray[np.bool_]:
    """Two images' kernels multiply to at most exp(-(T / 2h)^2)."""
    overlap = min(axis.period / (2 * width) for axis, width in zip(domain, bandwidths, strict=True)) ** 2
    depths = kernel_log_peak(bandwidths) - density_sums(images, targets, None, bandwidths, False, threads)[0]
    return overlap - 2 * depths < _NEGLIGIBLE


@algebra
def errors_by_rows(
    smoothing: Smoothing, domain: Domain, data: Data, residuals: Floats, targets: Floats
) -> Floats:
    """`residuals` has a column for each response, and so has the result."""
    weights = np.ones(len(data.X)) if data.weights is None else data.weights / data.weights.max()
    noise = residuals[weights > 0] * weights[weights > 0, None]
    units = np.abs(noise).max(axis=0, initial=np.finfo(float).tiny)
    X, weights, squares = data.X[weights > 0], weights[weights > 0], np.square(noise / units)
    period = domain[0].period
    if len(domain) > 1 or period > _WIDE * smoothing.bandwidths[0]:
        return np.sqrt(_variances(smoothing, X, weights, squares, targets)) * units
    if len(X) > _CELLS * _POINTS:
        X, values = _condensed(wrap(X[:, 0], period), period, np.column_stack([weights, squares]))
        weights, squares = values[:, 0], values[:, 1:]
    if len(targets) <= _KNOTS:
        return np.sqrt(_variances(smoothing, X, weights, squares, targets)) * units
    knots = np.linspace(-period / 2, period / 2, _KNOTS + 1)
    logs = np.log(np.maximum(_variances(smoothing, X, weights, squares, knots[:, None]), 1e-300)) / 2
    return (
        np.exp(scipy.interpolate.CubicSpline(knots, logs)(wrap(targets[:, 0], period)))
        * units
        * squares.any(axis=0)
    )


def _condensed(x: Floats, period: float, values: Floats) -> tuple[Floats, Floats]:
    """Chebyshev points in each occupied cell, with values that give the same sums of smooth functions."""
    places = (x / period + 0.5) * _CELLS
    cells = np.minimum(places.astype(np.intp), _CELLS - 1)
    chebyshev = np.polynomial.chebyshev
    basis, points = chebyshev.chebvander(2 * (places - cells) - 1, _POINTS - 1), chebyshev.chebpts1(_POINTS)
    moments = [[np.bincount(cells, own * term, _CELLS) for term in basis.T] for own in values.T]
    moved = np.linalg.solve(chebyshev.chebvander(points, _POINTS - 1).T, np.array(moments))
    occupied = np.flatnonzero(np.bincount(cells))
    X = ((occupied[:, None] + (points + 1) / 2) / _CELLS - 0.5) * period
    return X.reshape(-1, 1), moved.T[occupied].reshape(-1, values.shape[1])


def _variances(smoothing: Smoothing, X: Floats, weights: Floats, squares: Floats, targets: Floats) -> Floats:
    """By direct sums over every image. The weights may be of either sign."""
    plain, images, rows, targets = unwrapped(smoothing, Data(X, None, weights), targets)
    by_row = scipy.sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (len(X), len(rows)))
    log_stabilizer = math.log(plain.stabilizer * weights[rows].sum()) if plain.stabilizer else -math.inf
    variances, step = np.empty((len(targets), squares.shape[1])), _BATCH_NUMBERS // images.size + 1
    for batch in (slice(start, start + step) for start in range(0, len(targets), step)):
        offsets = (images - targets[batch, None]) / plain.bandwidths
        logs = -np.einsum("tia,tia->ti", offsets, offsets) / 2
        peaks = logs.max(axis=1, keepdims=True)
        shares = np.exp(logs - peaks)
        shares /= shares @ weights[rows, None] + np.exp(log_stabilizer - peaks)
        if plain.degree:
            centres = np.einsum("ti,tia->ta", shares * weights[rows], offsets)
            offsets -= centres[:, None]
            spreads = np.einsum("ti,tia,tib->tab", shares * weights[rows], offsets, offsets)
            tilts = np.einsum("tab,tb->ta", np.linalg.pinv(spreads, 1e-14, hermitian=True), centres)
            shares *= 1 - np.einsum("tia,ta->ti", offsets, tilts)
        variances[batch] = np.square(by_row @ shares.T).T @ squares
    return np.maximum(variances, 0)
