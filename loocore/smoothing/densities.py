"""Density kernels: plain, on a bounded or periodic domain, or with a bandwidth matrix."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loocore.core.inputs import Data
from loocore.core.lazy import scipy
from loocore.core.quiet import quietly
from loocore.core.schemes import Gap, Scheme
from loocore.core.types import Floats
from loocore.native.gauss.entry import kernel_log_peak, wrap
from loocore.smoothing.domain import Axis, Domain, in_one_period, narrowed
from loocore.smoothing.images import Part, Rows, pose_part, unfold
from loocore.smoothing.sums import Smoothing, density_sums, part_log_density, regression_sums_in
from loocore.smoothing.whitening import Whitening

Sums = tuple[Floats, float, int | None]  # log densities, the squared density's integral, a fingerprint

_NEGLIGIBLE = 28  # minus the log of a share of the density
_IMAGES = 2.5  # the log of a bound on what a row's images add up to along one axis, in kernels
_SERIES_FROM = 0.25  # cycles; a kernel as wide as this is nowhere below a quarter of its peak
_LAST_WAVE = 1.3  # bandwidths in a wavelength, beyond which a wave is damped to 1e-14
_CELL = 8192.0  # bandwidths from an origin, within which rounding does not matter


class Kernel(NamedTuple):
    """It has a domain or a whitening at most."""

    spreads: Floats  # the standard deviation along each column
    domain: Domain | None = None
    whitening: Whitening | None = None

    @property
    def is_plain(self) -> bool:
        return self.domain is None and self.whitening is None

    def sums(self, data: Data, targets: Floats | None, scheme: Scheme, integrate: bool, threads: int) -> Sums:
        """At the targets, or else held out. Rows and targets lie in the domain."""
        if self.is_plain:
            return density_sums(data, targets, scheme, self.spreads, integrate, threads)
        if self.whitening is None:
            assert self.domain is not None
            sums = _sums_in(self.domain, self.spreads, data, targets, scheme, integrate, threads)
        else:
            sums = _whitened_sums(self.whitening, data, targets, scheme, integrate, threads)
        if integrate and math.isnan(sums[1]):
            return sums[0], self.squared_integral(data, threads), sums[2]
        return sums

    @quietly
    def squared_integral(self, data: Data, threads: int) -> float:
        """The mean over all pairs of the same kernel, sqrt(2) times as wide."""
        whitening = self.whitening and self.whitening.widened(math.sqrt(2))
        wider = Kernel(self.spreads * math.sqrt(2), self.domain, whitening)
        logs = wider.sums(data, data.X, None, False, threads)[0]
        return float(np.average(np.exp(logs, out=logs), weights=data.weights))


@quietly
def _sums_in(
    domain: Domain,
    bandwidths: Floats,
    data: Data,
    targets: Floats | None,
    scheme: Scheme,
    integrate: bool,
    threads: int,
) -> Sums:
    """The line adds images itself. Other targets get plain sums, and are redone if images could show."""
    bandwidths = narrowed(domain, bandwidths)
    is_wide = bandwidths >= [_SERIES_FROM * axis.cycle for axis in domain]
    if is_wide.any() and len(domain) > 1:
        return _by_series(domain, bandwidths, is_wide, data, targets, scheme, threads), math.nan, None
    X, targets, ends = in_one_period(domain, data.X, targets)
    moved, points = Data(X, None, data.weights), X if targets is None else targets
    lacks_images = np.ones(len(points), bool)
    if len(domain) == 1:
        logs, integral, fingerprint = density_sums(
            moved, targets, scheme, bandwidths, integrate, threads, domain=(*domain[0], lacks_images)
        )
    else:
        logs, _, fingerprint = density_sums(moved, targets, scheme, bandwidths, False, threads)
        integral = math.nan
    if is_wide.any() and lacks_images.any():
        logs = _by_series(domain, bandwidths, is_wide, moved, targets, scheme, threads)
    else:
        left = np.flatnonzero(lacks_images)
        for part in _near_ends(domain, ends, bandwidths, moved, targets, scheme, left, logs[left]):
            logs[part.served] = part_log_density(part, data, scheme, bandwidths, threads)
    return logs, integral, fingerprint if X is data.X else None


def _near_ends(
    domain: Domain,
    ends: Floats,
    bandwidths: Floats,
    data: Data,
    targets: Floats | None,
    scheme: Scheme,
    left: Rows,
    plain_logs: Floats,
) -> Iterator[Part]:
    """Parts for those of the targets `left` that images could reach. Their plain densities say how far."""
    points = (data.X if targets is None else targets)[left]
    reaches = _reaches(kernel_log_peak(bandwidths) + _IMAGES * len(domain) - plain_logs)
    radii = np.outer(reaches, bandwidths)
    distances = np.minimum(points - ends[:, 0], ends[:, 1] - points)
    is_reached = distances <= radii
    is_served = is_reached.any(axis=1)
    if not is_served.any():
        return
    is_near = np.zeros(len(data.X), bool)
    for place in np.flatnonzero(is_reached.any(axis=0)):
        depth = (distances[:, place] + radii[:, place])[is_reached[:, place]].max()
        is_near |= data.X[:, place] <= ends[place, 0] + depth
        is_near |= data.X[:, place] >= ends[place, 1] - depth
    yield from unfold(
        domain, bandwidths, data, targets, scheme, left[is_served],
        reaches=reaches[is_served], rows=np.flatnonzero(is_near),
    )  # fmt: skip


def _reaches(depths: Floats) -> Floats:
    """In bandwidths: how far the sources can matter, where the log density lies so far below the peak."""
    return 1.001 * np.sqrt(2 * (np.maximum(depths, 0) + _NEGLIGIBLE))


def _by_series(
    domain: Domain,
    bandwidths: Floats,
    is_wide: np.ndarray,
    data: Data,
    targets: Floats | None,
    scheme: Scheme,
    threads: int,
) -> Floats:
    """Along wide columns the kernel is a short sum of waves, whose local means the other columns give."""
    wide, rest = np.flatnonzero(is_wide), np.flatnonzero(~is_wide)

    def waves(X: Floats) -> Floats:
        products = np.ones((len(X), 1))
        for place in wide:
            own = _waves(domain[place], bandwidths[place], X[:, place])
            products = (products[:, :, None] * own[:, None, :]).reshape(
                len(X), products.shape[1] * own.shape[1]
            )
        return products

    def others(X: Floats) -> Floats:
        return X[:, rest] if len(rest) else np.zeros((len(X), 1))

    kernel = Kernel(np.array([1 / math.sqrt(2 * math.pi)]))  # 1 at its peak
    if len(rest):
        axes = tuple(domain[place] for place in rest)
        kernel = Kernel(bandwidths[rest], None if all(axis.is_free for axis in axes) else axes)
    X, y, at = others(data.X), waves(data.X), None if targets is None else others(targets)
    logs = kernel.sums(Data(X, None, data.weights), at, scheme, False, threads)[0]
    smoothing = Smoothing(kernel.spreads, 0.0, 0)
    means = regression_sums_in(kernel.domain, smoothing, Data(X, y, data.weights), at, scheme, threads)[0]
    logs += np.log(np.einsum("ij,ij->i", means, y if targets is None else waves(targets)))
    if np.isnan(logs).any():
        raise FloatingPointError
    lengths = [min(domain[place].period, domain[place].high - domain[place].low) for place in wide]
    return logs - np.log(lengths).sum()


def _waves(axis: Axis, bandwidth: float, column: Floats) -> Floats:
    """Rows whose inner products are the kernel, times the length of the domain."""
    counts = np.arange(1, math.floor(_LAST_WAVE * axis.cycle / bandwidth) + 1)
    heights = math.sqrt(2) * np.exp(-((math.pi * counts * (bandwidth / axis.cycle)) ** 2))
    turns = (wrap(column, axis.period) if axis.wraps else column - axis.low) / axis.cycle
    angles = np.outer(2 * math.pi * turns, counts)
    sines = [heights * np.sin(angles)] if axis.wraps else []
    return np.column_stack([1 + 0 * turns, heights * np.cos(angles), *sines])  # NaN stays NaN


@quietly
def _whitened_sums(
    whitening: Whitening, data: Data, targets: Floats | None, scheme: Scheme, integrate: bool, threads: int
) -> Sums:
    """Targets far from the origin but near some rows are redone about an origin of their own."""
    unit, origin = np.ones(data.X.shape[1]), whitening.origin_for(data.X)
    Z, at = whitening.apply(data.X, origin), None if targets is None else whitening.apply(targets, origin)
    logs, integral, _ = density_sums(Data(Z, None, data.weights), at, scheme, unit, integrate, threads)
    points = Z if at is None else at
    if max(-points.min(initial=0), points.max(initial=0)) > _CELL:
        reaches = _reaches(kernel_log_peak(unit) - logs)
        sizes = np.abs(points).max(axis=1)
        served = np.flatnonzero(sizes > _CELL * reaches / math.sqrt(2 * _NEGLIGIBLE))
        slack = 1e-15 * sizes[served]  # what the rounding may have moved
        for part in _in_cells(whitening, data, targets, scheme, Z, points, served, reaches[served] + slack):
            logs[part.served] = part_log_density(part, data, scheme, unit, threads)
        integral = math.nan
    logs -= whitening.log_volume
    return logs, float(integral * np.exp(-whitening.log_volume)), None


def _in_cells(
    whitening: Whitening,
    data: Data,
    targets: Floats | None,
    scheme: Scheme,
    Z: Floats,
    points: Floats,
    served: Rows,
    reaches: Floats,
) -> Iterator[Part]:
    """A part for the served targets in each cell of a coarse grid. Z and `points` are whitened."""
    if len(served) == 0:
        return
    tree = scipy.spatial.KDTree(Z, balanced_tree=False)
    cells = np.unique(np.floor(points[served] / _CELL), axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(cells, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        own = served[members]
        if isinstance(scheme, Gap):
            rows = np.arange(len(Z))
        else:
            radius = _CELL + reaches[members].max()
            rows = np.array(tree.query_ball_point(points[own[0]], radius, p=np.inf, return_sorted=True))
        origin = (data.X if targets is None else targets)[own[0]]
        at = None if targets is None else whitening.apply(targets[own], origin)
        yield pose_part(data, scheme, own, at, [(whitening.apply(data.X[rows], origin), rows)])
