"""Slopes and standard errors of a kernel regression that has no period.

Kernel sums serve nearly every point. The stiff route then goes source by source at those that they leave.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.arrays import raise_unless_finite
from loocore.core.inputs import MAX_WEIGHT_RATIO, Data
from loocore.core.progress import Progress
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.native.gauss import variation
from loocore.smoothing.sums import Smoothing, regression_sums

_LEAST_RESIDUAL = 1e-30  # beside the largest; a smaller one may count as 0


class Noise(NamedTuple):
    """One response's leave-one-out residuals, with an entry for each source."""

    residuals: Floats
    squares: Floats | None  # of weight * residual / exp(log_factor); None if too unequal for kernel sums
    log_factor: float  # minus infinity if all residuals are 0

    @classmethod
    @quietly
    def of(cls, residuals: Floats, weights: Floats | None) -> "Noise":
        if weights is not None:
            residuals = np.where(weights > 0, residuals, 0)
        largest = max(residuals.max(), -residuals.min())
        raise_unless_finite(largest)
        if largest == 0:
            return cls(residuals, None, -math.inf)
        squares = residuals / largest
        squares *= squares
        squares[squares < _LEAST_RESIDUAL**2] = 0
        if weights is None:
            return cls(residuals, squares, math.log(largest))
        is_counted, heaviest = squares > 0, weights.max()
        squares *= np.square(weights / heaviest)
        fits = squares.min(where=is_counted, initial=1) * MAX_WEIGHT_RATIO >= 1
        return cls(residuals, squares if fits else None, math.log(largest) + math.log(heaviest))


@quietly
def standard_errors(
    smoothing: Smoothing, sources: Data, noises: list[Noise], targets: Floats, threads: int
) -> Floats:
    """A column for each of the `noises`."""
    (bandwidths, stabilizer, degree, _), X, weights = smoothing, sources.X, sources.weights
    shares = _run(variation.shares, threads, X, weights, targets, bandwidths, degree)
    columns = []
    for residuals, squares, log_factor in noises:
        if squares is None:
            errors = np.full(len(targets), 0.0 if log_factor == -math.inf else np.nan)
        else:
            errors = _run(
                variation.errors, threads, X, squares, log_factor, targets, shares, bandwidths, degree
            )
        _fill_in(errors, targets, partial(_stiff_errors, smoothing, sources, residuals, threads))
        columns.append(errors)
    errors = columns[0][:, None] if len(columns) == 1 else np.array(columns).T
    if stabilizer:  # it shrinks every share alike, as it does a response of 1
        ones = Data(X, np.ones(len(X)), weights)
        errors *= regression_sums(smoothing, ones, targets, None, threads)[0][:, None]
    return errors


@quietly
def slopes(smoothing: Smoothing, sources: Data, targets: Floats, threads: int) -> Floats:
    """Of shape (targets, columns, responses)."""
    found = _run(
        variation.slopes, threads, sources.X, sources.y, sources.weights, targets, *smoothing[:3], False
    )
    _fill_in(found, targets, partial(_stiff_slopes, smoothing, sources, threads))
    return found.reshape((len(targets), targets.shape[1], -1), order="F")


def _run(entry: Callable[..., Floats], threads: int, *arguments: Any) -> Floats:
    with Progress("kernel sums") as progress:
        return entry(*arguments, threads, progress)


def _fill_in(values: Floats, targets: Floats, evaluate: Callable[[Floats], Floats]) -> None:
    """Replace the rows that hold NaN. Equal targets are evaluated once."""
    is_finite = np.isfinite(values)
    if not is_finite.all():
        left = np.flatnonzero(~is_finite.reshape(len(values), -1).all(axis=1))
        distinct, places = _distinct(targets[left])
        found = evaluate(distinct)
        raise_unless_finite(found)
        values[left] = found[places]


def _stiff_errors(
    smoothing: Smoothing, sources: Data, residuals: Floats, threads: int, targets: Floats
) -> Floats:
    X, weights, places, portions = _merged(sources)
    parts, largest = np.abs(portions * residuals), np.zeros(len(X))
    np.maximum.at(largest, places, parts)
    merged = largest * np.sqrt(np.bincount(places, np.square(parts / np.where(largest, largest, 1)[places])))
    bandwidths, degree = smoothing.bandwidths, smoothing.degree
    return _run(variation.stiff_errors, threads, X, merged, weights, targets, bandwidths, degree)


def _stiff_slopes(smoothing: Smoothing, sources: Data, threads: int, targets: Floats) -> Floats:
    if smoothing.degree == 0:  # the sums leave a gradient only if it overflows
        raise FloatingPointError
    X, weights, places, portions = _merged(sources)
    responses = np.reshape(np.asarray(sources.y), (len(places), -1))
    means = np.array([np.bincount(places, portions * y) for y in responses.T]).T
    return _run(variation.slopes, threads, X, means, weights, targets, *smoothing[:3], True)


def _merged(sources: Data) -> tuple[Floats, Floats, NDArray[np.intp], Floats]:
    """Tied sources as one, or each target would meet every tie.

    The distinct rows and their weights; and each source's place among those, and its portion of that weight.
    """
    X, places = _distinct(sources.X)
    own = np.ones(len(places)) if sources.weights is None else sources.weights
    weights = np.bincount(places, own).astype(float)
    return X, weights, places, own / np.where(weights > 0, weights, 1)[places]


def _distinct(rows: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """As `np.unique` along an axis, which is many times slower."""
    order = np.argsort(rows[:, 0]) if rows.shape[1] == 1 else np.lexsort(rows.T)
    ordered, places = rows[order], np.empty(len(rows), np.intp)
    is_first = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    places[order] = np.cumsum(is_first) - 1
    return ordered[is_first], places
