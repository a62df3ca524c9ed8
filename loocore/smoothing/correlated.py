"""The search for a bandwidth matrix, which starts from the best bandwidth for each column."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loocore.core.curve import STEP, Curve
from loocore.core.inputs import Data
from loocore.core.lazy import scipy
from loocore.core.progress import Progress
from loocore.core.types import Floats
from loocore.smoothing.scales import Scales

_MOST_CORRELATION = 1 - 1e-8  # so that collinear columns still give a regular matrix
_SAMPLE = 20_000
_STRETCH = 3.0  # the most that a descent may change the log of a width, or a shear


def search_matrix(risk_at: Callable[[Floats], float], data: Data, diagonal: Curve) -> Curve:
    """Multiples of the best lower triangular matrix found, which is no worse than the diagonal one."""
    X = data.X if data.weights is None else data.X[data.weights > 0]
    least = np.array([Scales(column).least_bandwidth(density=True) for column in X.T])
    # Where ties set the bandwidths, a smaller kernel would draw spikes again.
    least_volume = np.log(diagonal.best).sum() if diagonal.note else -math.inf
    least = np.minimum(least, diagonal.best)

    def shortfall(matrix: Floats) -> float:
        """The factor by which it is too narrow. No column, given the others, may be within its rounding."""
        widths = 1 / np.hypot.reduce(np.linalg.inv(matrix / diagonal.best[:, None]), axis=0) * diagonal.best
        by_volume = math.exp((least_volume - np.log(matrix.diagonal()).sum()) / len(matrix))
        return float(max((least / widths).max(), by_volume))

    def allowed(matrix: Floats) -> Floats:
        return matrix * max(1, shortfall(matrix))

    with Progress("bandwidths") as progress:
        known: dict[bytes, float] = {}

        def evaluate(matrix: Floats) -> float:
            if (key := matrix.tobytes()) not in known:
                known[key] = risk_at(matrix)
                progress(len(known) / (len(known) + 20 * matrix.size))
            return known[key]

        plain, shape = np.diag(diagonal.best), _shape(X[:: len(X) // _SAMPLE + 1], diagonal.best)
        # The thinner the data's cloud, the longer the best kernel is beside the diagonal one.
        longest = math.log((np.ptp(X, axis=0) / diagonal.best).max() + 1, STEP)
        scales = STEP ** np.linspace(-2, longest, 10)
        start = min([plain, *(allowed(shape * scale) for scale in scales)], key=evaluate)
        found = allowed(_descend(lambda matrix: evaluate(allowed(matrix)), start))
        best = min([plain, start, found], key=evaluate)
        steps = np.arange(-6, 8, 2)
        if diagonal.note:  # the narrower ones that were ruled out are no part of the curve
            steps = steps[[step >= 0 or shortfall(best * STEP**step) <= 1 for step in steps.tolist()]]
        grid = best * (STEP**steps)[:, None, None]
        risks = np.array([evaluate(matrix) for matrix in grid])
    chosen = int(np.flatnonzero(steps == 0)[0])
    at_edge = not diagonal.note and bool(
        risks[chosen - 1] < risks[chosen] or risks[chosen + 1] < risks[chosen]
    )
    return Curve(grid, risks, [chosen], at_edge, diagonal.note)


def _shape(X: Floats, bandwidths: Floats) -> Floats:
    """Those bandwidths, with the correlations of X."""
    centred = (X - X.mean(axis=0)) / bandwidths
    centred /= np.maximum(np.hypot.reduce(centred, axis=0), 1e-300)
    correlations = _MOST_CORRELATION * np.einsum("ij,ik->jk", centred, centred)
    np.fill_diagonal(correlations, 1)
    return bandwidths[:, None] * np.linalg.cholesky(correlations)


def _descend(evaluate: Callable[[Floats], float], start: Floats) -> Floats:
    """Quasi-Newton steps in the stretches and shears of the start, in which all directions are alike."""
    places = np.tril_indices(len(start))
    level = evaluate(start)
    swing = abs(evaluate(start * 1.5) + evaluate(start / 1.5) - 2 * level) or 1.0

    def matrix_at(u: Floats) -> Floats:
        change = np.zeros_like(start)
        change[places] = _STRETCH * np.tanh(u / _STRETCH)
        widths = np.exp(change.diagonal())
        np.fill_diagonal(change, 1)
        return np.einsum("ij,jk,k->ik", start, change, widths)

    def objective(u: Floats) -> float:
        return min((evaluate(matrix_at(u)) - level) / swing, 1e100)

    options: Any = {"ftol": 1e-6, "eps": 1e-6, "maxiter": 100}
    return matrix_at(
        scipy.optimize.minimize(objective, np.zeros(len(places[0])), method="SLSQP", options=options).x
    )
