"""Cross terms of kernel models. Two Gaussian kernels multiply to a third, so each is one kernel sum."""

import math
from typing import Any

import numpy as np

from loocore.core.blas import algebra
from loocore.core.inputs import Data
from loocore.core.lazy import cached_property, scipy
from loocore.core.progress import Progress
from loocore.core.types import Floats
from loocore.intervals.doubts import IntervalWarning, IsolatedRowWarning
from loocore.intervals.terms import Smoother, Term
from loocore.losses import EXPONENTIAL, Loss
from loocore.native.gauss.entry import gaussian_sums, kernel_density, kernel_log_peak
from loocore.smoothing.domain import Axis, Domain

MAX_TILTED_COLUMNS = 8  # the memory for local lines grows with the cube of this

_LONELY = math.log(1e4)  # a row with a greater log share would slow the sums, so it stays out of them
_REMOTE = math.log(1e150)  # and beyond this, sums at the row underflow
_ISOLATED = math.log(100)
_TILT_RIDGE = 1e-6  # relative; keeps a line through one distant neighbour finite
_BLOCK = 1 << 14
_FAST_COLUMNS = 3  # kernel sums in more take quadratic time
_FEW_ROWS = 10_000
_SAMPLED_ROWS = 200

_solve = algebra(np.linalg.solve)


class Neighbours(Smoother):
    """S_ij = w_j k_ij / D_i, with k(0) = 1. A row's share is w_i / D_i."""

    def __init__(self, data: Data, bandwidths: Floats, threads: int) -> None:
        self.X, self.weights, self.bandwidths, self.threads = data.X, data.weights, bandwidths, threads
        self.log_peak = kernel_log_peak(bandwidths)

    @cached_property
    def portions(self) -> Any:
        """Each row's weight, over that of the others."""
        if self.weights is None:
            return 1 / (len(self.X) - 1)
        total = self.weights.sum()
        return self.weights / np.maximum(total - self.weights, total * 1e-16)

    @cached_property
    def log_density(self) -> Floats:
        with Progress("kernel sums") as progress:
            return kernel_density(
                self.X, self.weights, None, None, 0, 0, self.bandwidths, False, self.threads, progress
            )[0]

    @cached_property
    def _log_own(self) -> Any:
        """What each row would add to its own held-out density."""
        return np.log(self.portions) + self.log_peak

    def log_shares(self, rows: Any) -> Floats:
        return np.broadcast_to(self._log_own, len(self.X))[rows] - self.log_density[rows]

    @cached_property
    def lonely(self) -> Any:
        return np.flatnonzero(self.log_density < self._log_own - _LONELY)

    def times_shares(self, values: Any) -> Floats:
        shares = self.log_shares(slice(None))
        shares[self.lonely[shares[self.lonely] > _REMOTE]] = -np.inf
        return np.multiply(np.exp(shares, out=shares), values, out=shares)

    def meets(self, other: Any) -> bool:
        """Models on different columns meet in more dimensions than either has."""
        if not super().meets(other):
            return False
        if self.X is other.X or len(self.X) <= _FEW_ROWS:
            return True
        return not max(self.X.shape[1], other.X.shape[1]) <= _FAST_COLUMNS < len(self.joint(other)[1])

    def joint(self, other: "Neighbours") -> tuple[Floats, Floats]:
        """Coordinates and bandwidths of the product of two kernels."""
        if self.X is other.X or np.array_equal(self.X, other.X):
            return self.X, 1 / np.hypot(1 / self.bandwidths, 1 / other.bandwidths)
        columns = [*self.X.T], [*self.bandwidths]
        for column, bandwidth in zip(other.X.T, other.bandwidths, strict=True):
            if (same := _find(column, self.X)) is None:
                columns[0].append(column)
                columns[1].append(bandwidth)
            else:
                columns[1][same] = 1 / np.hypot(1 / columns[1][same], 1 / bandwidth)
        return np.array(columns[0]).T, np.array(columns[1])

    def paired(self, other: "Neighbours", u: Any, v: Any) -> float:
        """The sum over i != j of `u_i v_j S_ij T_ji`, where T is the other's S.

        A remote row is paired with lonely ones only. Its other terms vanish unless T is far wider than S.
        """
        X, bandwidths = self.joint(other)
        total = 0.0
        if len(self.lonely) and len(other.lonely):
            first, second = (self, u), (other, v)
            if len(self.lonely) < len(other.lonely):
                first, second = second, first
            total += _lonely_pairs(X, bandwidths, *first, *second)
        left = self.times_shares(u)
        right = left if self is other and u is v else other.times_shares(v)
        lonely_left, lonely_right = left[self.lonely], right[other.lonely]
        left[self.lonely] = right[other.lonely] = 0
        sums = self.sums(other, X, bandwidths, right)
        total += _dot(left, sums) + _dot(lonely_left, sums[self.lonely])
        if len(lonely_right):
            sums = sums if left is right else other.sums(self, X, bandwidths, left)
            total += _dot(lonely_right, sums[other.lonely])
        return float(total)

    def sums(self, other: "Neighbours", X: Floats, bandwidths: Floats, values: Floats) -> Floats:
        return gaussian_sums(X, values, None, bandwidths, 0, self.threads)[:, 1, 0]


class Density(Neighbours):
    """Deleting a row also rescales the estimate, which centres each row of a_ij."""

    def __init__(
        self,
        data: Data,
        bandwidths: Floats,
        log_density: Any,
        loss: Loss,
        threads: int,
        domain: Domain | None = None,
    ) -> None:
        super().__init__(data, bandwidths, threads)
        self.log_density, self._loss, self.domain = log_density, loss, domain

    def sampled_kernels(self, with_images: bool) -> Floats:
        """Between a few of the rows."""
        axes = self.domain if with_images and self.domain else (Axis(),) * len(self.bandwidths)
        kernels, sample = np.ones(()), self.X[:: len(self.X) // _SAMPLED_ROWS + 1]
        for axis, column, bandwidth in zip(axes, sample.T, self.bandwidths, strict=True):
            kernels = kernels * axis.kernels(column[:, None], column, bandwidth)
        return kernels

    def _image_gain(self, other: "Density") -> float:
        """The factor by which images raise a sum over pairs of two kernels' product, from a sample."""
        if self.domain is None and other.domain is None:
            return 1.0
        full, plain = (
            self.sampled_kernels(images) * other.sampled_kernels(images) for images in (True, False)
        )
        # Where few sampled pairs are near, images matter little, and the 1 keeps the factor there.
        return float((1 + full.sum() - full.trace()) / (1 + plain.sum() - plain.trace()))

    def cross(self, a: Term, b: Term) -> float:
        if a.loss.score == EXPONENTIAL:
            return self._densities_cross(a, b)
        rows, w = len(self.X), 1.0 if self.weights is None else self.weights
        centring = (np.sum(w * w) / np.sum(w)) ** 2 * rows / (rows - 1)
        return (
            a.loss.factor
            * b.loss.factor
            * (self.paired(b.smoother, w, w) * self._image_gain(b.smoother) - float(centring))
        )

    def _densities_cross(self, a: Term, b: Term) -> float:
        """The sum over i != j of `c_i c_j (KA_ij - fA_i) (KB_ij - fB_j)`, for c = w * portion."""
        other, rows = b.smoother, len(self.X)
        X, bandwidths = self.joint(other)
        c = None if self.weights is None else self.weights * self.portions
        sums = gaussian_sums(X, None, c, bandwidths, 0, self.threads)[:, 0, 0]
        f = np.exp(self.log_density)
        f *= a.loss.factor
        g = f if a is b else np.exp(other.log_density) * b.loss.factor
        if c is None:
            kernels = sums.sum() * self.portions**2
            centring = (f.sum() * g.sum() - (2 * rows - 1) * _dot(f, g)) * self.portions**2
        else:
            kernels = _dot(c, sums)
            centring = _dot(c, f) * _dot(c, g) - _dot(c * f * (2 * c.sum() - c), g)
        kernels *= self._image_gain(other)
        logs = np.log(np.abs([kernels, a.loss.factor, b.loss.factor])).sum() + self.log_peak + other.log_peak
        return float(np.copysign(np.exp(logs), a.loss.factor * b.loss.factor) + centring)

    def doubts(self) -> list[IntervalWarning]:
        isolated = self.log_density < self._log_own - _ISOLATED
        if isolated.all():  # the losses then barely vary, whatever the risk is
            return [IsolatedRowWarning("no row has a neighbour within 3 bandwidths; widen the bandwidth")]
        if self._loss.score != EXPONENTIAL and isolated.any():
            return [IsolatedRowWarning('some rows have no neighbour within 3 bandwidths; prefer loss="ise"')]
        return []


class LocalFit(Neighbours):
    """A local line multiplies S_ij by a tilt, which is linear in x_j - x_i."""

    def __init__(self, data: Data, bandwidths: Floats, stabilizer: float, degree: int, threads: int) -> None:
        super().__init__(data, bandwidths, threads)
        if stabilizer:
            self.log_density = np.logaddexp(self.log_density, math.log(stabilizer) + self.log_peak)
        self._degree = degree
        self.tilts = self._tilts() if degree and len(bandwidths) <= MAX_TILTED_COLUMNS else None

    def meets(self, other: Any) -> bool:
        if not super().meets(other):
            return False
        flat = self.tilts is None and other.tilts is None
        return flat or len(self.joint(other)[1]) <= MAX_TILTED_COLUMNS

    def cross(self, a: Term, b: Term) -> float:
        u = a.against(b, self.weights)
        return self.paired(b.smoother, u, u if a is b else b.against(a, self.weights))

    def sums(self, other: Any, X: Floats, bandwidths: Floats, values: Floats) -> Floats:
        if self.tilts is None and other.tilts is None:
            return super().sums(other, X, bandwidths, values)
        here, there = self.tilts_on(X, bandwidths), other.tilts_on(X, bandwidths)
        channels = np.array([values * (-tilt if place else tilt) for place, tilt in there]).T
        sums = gaussian_sums(X, channels, None, bandwidths, 2, self.threads)
        monomials = _monomials(X.shape[1])
        total = np.zeros(len(X))
        for a, tilt in here:
            total += tilt * sum(sums[:, 1 + c, monomials[a, b]] for c, (b, _) in enumerate(there))
        return total

    def doubts(self) -> list[IntervalWarning]:
        if self._degree and self.tilts is None:
            return [IntervalWarning(f"lines in over {MAX_TILTED_COLUMNS} columns are treated as local means")]
        return []

    def _tilts(self) -> list[Floats]:
        """The coefficients of 1 and of each (x_j - x_i) / bandwidth."""
        count = self.X.shape[1]
        sums = gaussian_sums(self.X, None, self.weights, self.bandwidths, 2, self.threads)
        moments = sums[:, 0].T / np.maximum(sums[:, 0, 0], 1e-300)
        means, spread = moments[1 : count + 1], moments[_monomials(count)[1:, 1:]]
        for axis in range(count):
            spread[axis, axis] *= 1 + _TILT_RIDGE
            spread[axis, axis] += 1e-300
        spread -= means * means[:, None]
        slopes = means / spread[0] if count == 1 else _solve(spread.T, means.T[..., None])[..., 0].T
        return [1 + (slopes * means).sum(axis=0), *-slopes]

    def tilts_on(self, X: Floats, bandwidths: Floats) -> list[tuple[int, Any]]:
        """The same in the joint coordinates, each with its place in 1, u_1, u_2, ..."""
        if self.tilts is None:
            return [(0, 1.0)]
        tilts = [(0, self.tilts[0])]
        for axis, tilt in enumerate(self.tilts[1:]):
            place: Any = axis if X is self.X else _find(self.X[:, axis], X)
            tilts.append((1 + place, tilt * (bandwidths[place] / self.bandwidths[axis])))
        return tilts


def _dot(a: Floats, b: Floats) -> Any:
    """Not BLAS, whose threads would wake for a long product and then spin against ours."""
    return np.einsum("i,i", a, b)


def _monomials(columns: int) -> Any:
    """Where `gaussian_sums` puts the product of any two of 1, u_1, u_2, ..."""
    places = np.zeros((columns + 1, columns + 1), int)
    places[:, 0] = np.arange(columns + 1)
    places[1:, 1:][np.tril_indices(columns)] = 1 + columns + np.arange(columns * (columns + 1) // 2)
    return np.maximum(places, places.T)


def _find(column: Floats, X: Floats) -> int | None:
    return next((place for place, other in enumerate(X.T) if np.array_equal(column, other)), None)


def _lonely_pairs(X: Floats, bandwidths: Floats, a: Neighbours, u: Any, b: Neighbours, v: Any) -> float:
    """Terms between lonely rows, in log space. Such rows are far apart, so only the nearest few count."""
    u, v = np.broadcast_to(u, len(X)), np.broadcast_to(v, len(X))
    rows = a.lonely[np.argsort(X[a.lonely, 0])]  # near queries share their path through the tree
    origin = np.median(X[b.lonely], axis=0)
    points, others = (np.clip((X[r] - origin) / bandwidths, -1e150, 1e150) for r in (rows, b.lonely))
    tree = scipy.spatial.KDTree(others, balanced_tree=False)
    ranks = np.arange(min(1 + 4 * X.shape[1] ** 2, 32, len(others))) + 1
    total = 0.0
    for start in range(0, len(rows), _BLOCK):
        i = rows[start : start + _BLOCK, None]
        j = b.lonely[tree.query(points[start : start + _BLOCK], ranks, workers=a.threads)[1]]
        logs = a.log_shares(i) + b.log_shares(j) - (((X[j] - X[i]) / bandwidths) ** 2).sum(axis=2) / 2
        total += (u[i] * v[j] * np.exp(np.minimum(logs, 0)))[i != j].sum()
    return total
