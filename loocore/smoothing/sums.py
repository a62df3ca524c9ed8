"""Calls of the Gaussian engine."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.arrays import raise_unless_finite
from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.progress import Progress
from loocore.core.quiet import quietly
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.native.gauss.entry import kernel_density, kernel_log_peak, kernel_regression
from loocore.smoothing.domain import Axis, Domain, Period, as_domain, in_one_period, narrowed
from loocore.smoothing.frame import principal_frame
from loocore.smoothing.images import Part, Rows, centred, periodic_images, training_weights, unfold

MAX_LOCAL_LINEAR_COLUMNS = 100


class Smoothing(NamedTuple):
    """The settings of a kernel regression."""

    bandwidths: Floats  # one for each column
    stabilizer: float
    degree: int
    period: Period = None


def density_sums(
    data: Data,
    targets: Floats | None,
    folds: Scheme,
    bandwidths: Floats,
    integrate: bool,
    threads: int,
    wanted: NDArray[np.bool_] | None = None,
    domain: Any = None,
) -> tuple[Floats, float, int]:
    with Progress("kernel sums") as progress:
        return kernel_density(
            data.X, data.weights, targets, *_exclusion(folds), bandwidths, integrate, threads, progress,
            wanted, domain,
        )  # fmt: skip


def part_log_density(part: Part, whole: Data, scheme: Scheme, bandwidths: Floats, threads: int) -> Floats:
    """At the targets that it serves, as a density of the whole problem's rows."""
    logs = density_sums(part.data, part.targets, part.scheme, bandwidths, False, threads, part.wanted)[0]
    is_held_out = part.targets is None
    own = training_weights(part.data, part.scheme, part.places if is_held_out else None)
    return logs[part.places] + np.log(
        own / training_weights(whole, scheme, part.served if is_held_out else None)
    )


def regression_sums(
    smoother: Smoothing, data: Data, targets: Floats | None, folds: Scheme, threads: int
) -> tuple[Floats, Floats | None, int | None]:
    """Predictions at the targets, or else held-out predictions and residuals; and the data's fingerprint."""
    if smoother.period is None:
        smoothed = _plain_regression(smoother, data, targets, folds, threads)
    else:
        domain = as_domain(None, smoother.period, data.X.shape[1])
        smoothed = regression_sums_in(domain, smoother, data, targets, folds, threads)
    # Only a line can leave the range of y. The risk would show it, but not in every row.
    if smoother.degree and (targets is not None or data.weights is not None):
        raise_unless_finite(smoothed[0])
    return smoothed


@quietly
def regression_sums_in(
    domain: Domain | None,
    smoother: Smoothing,
    data: Data,
    targets: Floats | None,
    folds: Scheme,
    threads: int,
) -> tuple[Floats, Floats | None, int | None]:
    """The line adds images itself. The targets that it leaves get plain problems whose sources are images."""
    if domain is None:
        return _plain_regression(smoother, data, targets, folds, threads)
    assert data.y is not None
    domain, smoother, X, targets = _without_flat_axes(domain, smoother, data.X, targets)
    if all(axis.is_free for axis in domain):
        return *_plain_regression(smoother, Data(X, data.y, data.weights), targets, folds, threads)[:2], None
    X, targets, _ = in_one_period(domain, X, targets)
    moved, lacks_images = Data(X, data.y, data.weights), np.ones(len(X if targets is None else targets), bool)
    if len(domain) == 1:
        predictions, residuals, fingerprint = _plain_regression(
            smoother, moved, targets, folds, threads, domain=(*domain[0], lacks_images)
        )
    else:
        if not (np.isfinite(X).all() and (targets is None or np.isfinite(targets).all())):
            raise FloatingPointError
        predictions, fingerprint = np.empty((len(lacks_images), *data.y.shape[1:]), order="F"), None
        residuals = np.empty_like(predictions) if targets is None else None
    if lacks_images.any():
        left = np.flatnonzero(lacks_images)
        for part in unfold(domain, smoother.bandwidths, moved, targets, folds, left, degree=smoother.degree):
            predictions[part.served] = _part_predictions(part, smoother, data, folds, threads)
        if residuals is not None:
            residuals[left] = data.y[left] - predictions[left]
    return predictions, residuals, fingerprint if X is data.X else None


def unwrapped(smoother: Smoothing, data: Data, targets: Floats) -> tuple[Smoothing, Floats, Rows, Floats]:
    """A periodic fit as a plain one: its settings, its sources, the row of each, and the targets.

    The sources are the rows and their images. A row's weight in the fit is the sum over its images.
    """
    domain = as_domain(None, smoother.period, data.X.shape[1]) or (Axis(),) * data.X.shape[1]
    domain, smoother, X, points = _without_flat_axes(domain, smoother, data.X, targets)
    assert points is not None
    images, rows = periodic_images(domain, smoother.bandwidths, X)
    share = len(data.X) / len(rows) if data.weights is None else data.weights.sum() / data.weights[rows].sum()
    plain = smoother._replace(stabilizer=smoother.stabilizer * share, period=None)
    return plain, images, rows, centred(domain, points, np.zeros(len(domain)))


def _without_flat_axes(
    domain: Domain, smoother: Smoothing, X: Floats, targets: Floats | None
) -> tuple[Domain, Smoothing, Floats, Floats | None]:
    """A periodic column in which the kernel is flat only scales it, and so becomes a constant."""
    is_flat = narrowed(domain, smoother.bandwidths) < smoother.bandwidths
    if not is_flat.any():
        return domain, smoother, X, targets
    periods = np.array([axis.period for axis in domain])
    shrinkage = np.prod((periods / smoother.bandwidths)[is_flat] / math.sqrt(2 * math.pi))
    kept = np.where(is_flat, 0.0, 1.0)  # a product keeps NaN for the engine to find
    return (
        tuple(Axis() if flat else axis for axis, flat in zip(domain, is_flat, strict=True)),
        smoother._replace(stabilizer=smoother.stabilizer * float(shrinkage)),
        X * kept,
        None if targets is None else targets * kept,
    )


def _part_predictions(part: Part, smoother: Smoothing, whole: Data, scheme: Scheme, threads: int) -> Floats:
    """The stabilizer counts rows and not images, so it is applied here."""
    unstabilized = smoother._replace(stabilizer=0.0)
    smoothed = _plain_regression(unstabilized, part.data, part.targets, part.scheme, threads, part.wanted)
    predictions = smoothed[0][part.places]
    if not smoother.stabilizer:
        return predictions
    logs = part_log_density(part, whole, scheme, smoother.bandwidths, threads)
    odds = math.log(smoother.stabilizer) + kernel_log_peak(smoother.bandwidths) - logs
    return (predictions.T * np.exp(-np.logaddexp(0, odds))).T


def _plain_regression(
    smoother: Smoothing,
    data: Data,
    targets: Floats | None,
    folds: Scheme,
    threads: int,
    wanted: NDArray[np.bool_] | None = None,
    domain: Any = None,
) -> tuple[Floats, Floats | None, int | None]:
    assert data.y is not None
    y, columns = data.y, data.X.shape[1]
    if smoother.degree and columns > MAX_LOCAL_LINEAR_COLUMNS:
        raise ValueError(f"degree=1 takes at most {MAX_LOCAL_LINEAR_COLUMNS} columns; X has {columns}")

    def smooth(X: Floats, at: Floats | None, bandwidths: Floats, rotated: bool, wanted: Any) -> Any:
        with Progress("kernel sums") as progress:
            return kernel_regression(
                X, y, data.weights, at, *_exclusion(folds), bandwidths,
                smoother.stabilizer, smoother.degree, threads, progress, rotated, wanted, domain,
            )  # fmt: skip

    bandwidths = smoother.bandwidths
    frame = principal_frame(data, bandwidths) if smoother.degree and columns > 1 else None
    if frame is None:
        smoothed = smooth(data.X, targets, bandwidths, False, wanted)
    else:
        rotated_targets = None if targets is None else frame.rotate(targets)
        smoothed = smooth(frame.rotate(data.X), rotated_targets, np.ones(len(frame.axes)), True, wanted)
        redo = frame.is_far_off(data.X if targets is None else targets)
        redo |= np.isnan(smoothed[0] if y.ndim == 1 else smoothed[0][:, 0])
        if wanted is not None:
            redo &= wanted
        if redo.any():
            again = smooth(data.X, targets, bandwidths, False, redo)
            smoothed[0][redo] = again[0][redo]
            if targets is None:
                smoothed[1][redo] = again[1][redo]
    return smoothed


def _exclusion(scheme: Scheme) -> tuple[NDArray[np.int32] | None, int, int]:
    """The labels, the number of folds and the gap."""
    if scheme is None:
        return None, 0, 0
    return (scheme.labels, scheme.count, 0) if isinstance(scheme, Folds) else (None, 0, scheme.width)
