"""A problem on a bounded or periodic domain as plain problems, whose sources are the rows' images.

An image that is written far from 0 is rounded. So targets are split among charts, each with its origin at an
end, where the images near them are exact.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.schemes import Gap, Scheme
from loocore.core.types import Floats
from loocore.native.gauss.entry import wrap
from loocore.smoothing.domain import Axis, Domain

Rows = NDArray[np.intp]

_ONE_CHART = 200  # bandwidths in a cycle, up to which no rounding within it matters
_NEAR_END = 40  # bandwidths
_MOST_IMAGES = 10**8  # each takes about 100 bytes
_TAIL = 9  # bandwidths, at which the kernel is below 1e-17
_FEW_TARGETS = 256  # are cheaper by direct sums than all rows are by the fast routes


class Part(NamedTuple):
    """A plain problem whose outputs at `places` are those of the whole problem's targets `served`."""

    served: Rows
    data: Data
    targets: Floats | None
    scheme: Scheme
    places: Rows

    @property
    def wanted(self) -> NDArray[np.bool_] | None:
        if self.targets is not None or len(self.places) > _FEW_TARGETS:
            return None
        flags = np.zeros(len(self.data.X), bool)
        flags[self.places] = True
        return flags


def pose_part(
    data: Data, scheme: Scheme, served: Rows, targets: Floats | None, copies: list[tuple[Floats, Rows]]
) -> Part:
    """A row is hidden with all its copies.

    Each of `copies` has coordinates and their rows, ascending. The first holds the served rows unless there
    are `targets`. With a gap, each holds every row.
    """
    if isinstance(scheme, Gap):
        return _interleaved(data, scheme, served, [X for X, _ in copies])
    X, rows = (np.concatenate(arrays) for arrays in zip(*copies, strict=True))
    sources = _with_rows(data, X, rows)
    if targets is not None:
        return Part(served, sources, targets, None, np.arange(len(served)))
    owners, labels = np.unique(rows if scheme is None else scheme.labels[rows], return_inverse=True)
    folds = None if len(owners) == len(rows) else Folds(labels.astype(np.int32), len(owners))
    return Part(served, sources, None, folds, np.searchsorted(copies[0][1], served))


def unfold(
    domain: Domain,
    bandwidths: Floats,
    data: Data,
    targets: Floats | None,
    scheme: Scheme,
    served: Rows,
    *,
    degree: int = 0,
    reaches: Floats | None = None,
    rows: Rows | None = None,
) -> Iterator[Part]:
    """Parts for the targets `served`. If it is known, only `rows` matter, within `reaches` bandwidths."""
    points = (data.X if targets is None else targets)[served]
    if rows is None or isinstance(scheme, Gap):
        rows = np.arange(len(data.X))
    X = data.X[rows]
    reaches = np.full(len(served), np.inf) if reaches is None else reaches
    for members, origins in _charts(domain, bandwidths, points, X):
        sources, at = centred(domain, X, origins), centred(domain, points[members], origins)
        radii = np.minimum(np.outer(reaches[members], bandwidths), _full_reach(domain, bandwidths, degree))
        moved = tuple(
            axis._replace(low=axis.low - origin, high=axis.high - origin)
            for axis, origin in zip(domain, origins, strict=True)
        )
        images = _images(moved, sources, (at - radii).min(axis=0), (at + radii).max(axis=0))
        if isinstance(scheme, Gap):
            copies = [(image, rows) for image, _ in images]
        else:
            copies = [(image[is_near], rows[is_near]) for image, is_near in images]
        yield pose_part(data, scheme, served[members], None if targets is None else at, copies)


def periodic_images(domain: Domain, bandwidths: Floats, X: Floats) -> tuple[Floats, Rows]:
    """Every image that matters to a local mean or line within half a period of 0, and the row of each."""
    radii = _full_reach(domain, bandwidths, 1) + np.array([axis.period / 2 for axis in domain])
    images = list(_images(domain, centred(domain, X, np.zeros(len(domain))), -radii, radii))
    rows = np.concatenate([np.flatnonzero(is_near) for _, is_near in images])
    return np.concatenate([image[is_near] for image, is_near in images]), rows


def training_weights(data: Data, scheme: Scheme, rows: Rows | None) -> Any:
    """The weight that each of those held-out rows is predicted from, or a new point if `rows` is None."""
    weights = data.weights
    total = len(data.X) if weights is None else weights.sum()
    if rows is None:
        return total
    if scheme is None and weights is None:
        return total - 1
    if scheme is None and weights is not None and weights[rows].max() < total / 2:
        return total - weights[rows]
    # Sums from each end, as subtracting what is hidden could cancel.
    gap, own = 0, np.ones(len(data.X)) if weights is None else weights
    if isinstance(scheme, Folds):
        own, rows = np.bincount(scheme.labels, own).astype(float), scheme.labels[rows].astype(np.intp)
    elif scheme is not None:
        gap = scheme.width
    before, after = np.r_[0, np.cumsum(own)], np.r_[np.cumsum(own[::-1])[::-1], 0]
    return before[np.maximum(rows - gap, 0)] + after[np.minimum(rows + gap + 1, len(own))]


def _full_reach(domain: Domain, bandwidths: Floats, degree: int) -> Floats:
    """Beyond this, an image is nothing beside a nearer one of the same row. A line needs one on each side."""
    nearest = np.array([axis.cycle if degree else axis.cycle / 2 for axis in domain])
    return np.hypot(1.01 * nearest, _TAIL * bandwidths)


def _charts(domain: Domain, bandwidths: Floats, points: Floats, X: Floats) -> Iterator[tuple[Rows, Floats]]:
    """The points of each chart, and its origin."""
    origins = np.column_stack(list(map(_origins, domain, bandwidths, points.T, X.T)))
    left = np.arange(len(points))
    while len(left):
        is_member = (origins[left] == origins[left[0]]).all(axis=1)
        yield left[is_member], origins[left[0]]
        left = left[~is_member]


def _origins(axis: Axis, bandwidth: float, column: Floats, sources: Floats) -> Floats:
    """A number's difference from one within a factor 2 of it is exact."""
    if axis.is_free:
        return np.zeros(len(column))
    if axis.cycle < _ONE_CHART * bandwidth:
        return np.full(len(column), 0.0 if axis.wraps else axis.low)
    if (
        axis.wraps
    ):  # an origin at the seam rounds the rows near 0, so it is only for points with rows across it
        turns, others = (wrap(values, axis.period) / axis.period for values in (column, sources))
        has_rows_across = np.where(turns > 0, others.min() < -0.25, others.max() > 0.25)
        return np.where(has_rows_across & (np.abs(turns) > 0.375), axis.period / 2, 0.0)
    ends = np.where(column - axis.low <= axis.high - column, axis.low, axis.high)
    return np.where(np.abs(column - ends) <= np.maximum(np.abs(ends) / 4, _NEAR_END * bandwidth), ends, 0.0)


def centred(domain: Domain, X: Floats, origins: Floats) -> Floats:
    moved = np.subtract(X, origins, order="F")
    for place, axis in enumerate(domain):
        if axis.wraps:
            column = wrap(X[:, place], axis.period)
            moved[:, place] = column - np.copysign(origins[place], column)
    return moved


def _images(
    domain: Domain, X: Floats, firsts: Floats, lasts: Floats
) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
    """Each image of X that has rows in the box from `firsts` to `lasts`, and which rows those are."""
    choices = []
    for axis, column, first, last in zip(domain, X.T, firsts, lasts, strict=True):
        images = (sign * column + shift for sign, shift in axis.maps(first, last))
        flagged = ((image, (first <= image) & (image <= last)) for image in images)
        choices.append([(image, is_near) for image, is_near in flagged if is_near.any()])
    count = len(X) * math.prod(sum(is_near.mean() for _, is_near in own) for own in choices)
    if count > max(_MOST_IMAGES, 2 * len(X)):
        raise ValueError(
            f"the supports or periods give the rows about {count:,.0f} images, and the limit is "
            f"{_MOST_IMAGES:,}: narrow the bandwidths, or give fewer columns a support or period"
        )
    for choice in product(*choices):
        columns, flags = zip(*choice, strict=True)
        yield np.column_stack(columns), np.logical_and.reduce(flags)


def _interleaved(data: Data, gap: Gap, served: Rows, copies: list[Floats]) -> Part:
    """A row stands in the middle of its copies, so that a wider gap hides just what it should."""
    side, rows = len(copies) // 2, len(data.X)
    count = 2 * side + 1
    filler = copies[:1] * (count - len(copies))  # has no weight
    X = np.stack([*copies[1 : side + 1], copies[0], *copies[side + 1 :], *filler], axis=1)
    sources = _with_rows(data, X.reshape(rows * count, -1), np.repeat(np.arange(rows), count))
    if filler:
        sources.weights = np.ones(rows * count) if sources.weights is None else sources.weights
        sources.weights[count - 1 :: count] = 0
    return Part(served, sources, None, Gap(count * gap.width + side), count * served + side)


def _with_rows(data: Data, X: Floats, rows: Rows) -> Data:
    y, weights = (None if values is None else values[rows] for values in (data.y, data.weights))
    return Data(X, y, weights)
