"""Gaussian kernel density and kernel regression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loocore import native
from loocore.folds import Folds
from loocore.inputs import Data, check_number
from loocore.intervals.kernel import Density, LocalFit
from loocore.intervals.terms import Effect
from loocore.leastsquares.blas import algebra, svd
from loocore.leastsquares.design import require_finite
from loocore.losses import DENSITY_LOSSES, HeldOut, Loss
from loocore.models.base import Fitted, Model
from loocore.progress import Progress
from loocore.tuning import Curve, Search, tune_bandwidth
from loocore.types import Floats

MAX_LOCAL_LINEAR_COLUMNS = 100
_BANDWIDTH_LIMIT = 1e290


@dataclass(frozen=True)
class KernelModel(Model):
    bandwidth: float | Sequence[float] | None = None

    _tunable: ClassVar[str] = "bandwidth"

    def __post_init__(self) -> None:
        given = self.bandwidth
        if isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0:
            object.__setattr__(self, "bandwidth", tuple(map(_check_bandwidth, given)))  # type: ignore[arg-type]
        elif given is not None:
            object.__setattr__(self, "bandwidth", _check_bandwidth(given))

    def _tune(self, search: Search) -> list[Curve]:
        def risk_at(bandwidth: float | tuple[float, ...]) -> float:
            held = self._with_value(bandwidth)._hold_out(
                search.data, search.folds, search.loss, search.threads
            )
            risk = search.loss.risk(held, search.data, search.threads)
            return risk if math.isfinite(risk) else math.inf

        return tune_bandwidth(risk_at, search)

    def _bandwidths(self, columns: int) -> Floats:
        if isinstance(self.bandwidth, float):
            return np.array((self.bandwidth,) * columns)
        if self.bandwidth is None:
            raise ValueError(f"{type(self).__name__} has no bandwidth: give one, or let select choose it")
        bandwidths = np.array(self.bandwidth)
        if len(bandwidths) != columns:
            raise ValueError(f"bandwidth has {len(bandwidths)} values but X has {columns} columns")
        return bandwidths


@dataclass(frozen=True)
class KernelDensity(KernelModel):
    """A density estimate with the normalised Gaussian kernel.

    `bandwidth` is the kernel's standard deviation in the data's units: one number, or one for each column.
    """

    _losses: ClassVar[dict[str, Loss]] = DENSITY_LOSSES
    _takes_y: ClassVar[bool] = False

    def _fit(self, data: Data, threads: int) -> "FittedDensity":
        return FittedDensity(_snapshot(data), self._bandwidths(data.X.shape[1]))

    def _hold_out(self, data: Data, folds: Folds | None, loss: Loss, threads: int) -> HeldOut:
        bandwidths = self._bandwidths(data.X.shape[1])
        with Progress("kernel sums") as progress:
            log_density, integral, fingerprint = native.kernels.kernel_density(
                data.X, data.weights, None, *_labels(folds), bandwidths, loss.name == "ise", threads, progress
            )
        return HeldOut(log_density=log_density, offset=integral, fingerprint=fingerprint)

    def _effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        density = Density(data, self._bandwidths(data.X.shape[1]), held.log_density, loss.name, threads)
        return [Effect(density, held.log_density)]


@dataclass(frozen=True)
class KernelRegression(KernelModel):
    """Nadaraya-Watson or local linear regression, with kernel k = exp(-u^2 / (2 bandwidth^2)).

    With `degree=0` it predicts sum(k y) / (sum(k) + r * stabilizer) from r training rows. `degree=1` fits a
    line by kernel-weighted least squares, and takes no stabilizer.
    """

    stabilizer: float = 0.0
    degree: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "stabilizer", check_number(self.stabilizer, "stabilizer", zero=True))
        if np.ndim(self.degree) or self.degree not in (0, 1):
            raise ValueError(f"degree must be 0 (local mean) or 1 (local linear), not {self.degree!r}")
        object.__setattr__(self, "degree", int(self.degree))
        if self.degree and self.stabilizer:
            raise ValueError("degree=1 takes no stabilizer")

    def _fit(self, data: Data, threads: int) -> "FittedRegression":
        self._bandwidths(data.X.shape[1])
        return FittedRegression(self, _snapshot(data))

    def _hold_out(self, data: Data, folds: Folds | None, loss: Loss, threads: int) -> HeldOut:
        predictions, residuals, fingerprint = self._smooth(data, None, folds, threads)
        may_be_rotated = self.degree and data.X.shape[1] > 1
        if may_be_rotated:
            return HeldOut(predictions, residuals, used_blas=True)
        return HeldOut(predictions, residuals, fingerprint=fingerprint)

    def _effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        bandwidths = self._bandwidths(data.X.shape[1])
        return [Effect(LocalFit(data, bandwidths, self.stabilizer, self.degree, threads), held.residuals)]

    def _smooth(
        self, data: Data, targets: Floats | None, folds: Folds | None, threads: int
    ) -> tuple[Floats, Floats | None, int]:
        assert data.y is not None
        y, columns = data.y, data.X.shape[1]
        if self.degree and columns > MAX_LOCAL_LINEAR_COLUMNS:
            raise ValueError(f"degree=1 takes at most {MAX_LOCAL_LINEAR_COLUMNS} columns; X has {columns}")

        def smooth(X: Floats, at: Floats | None, bandwidths: Floats, **options: Any) -> Any:
            with Progress("kernel sums") as progress:
                return native.kernels.kernel_regression(
                    X, y, data.weights, at, *_labels(folds), bandwidths,
                    self.stabilizer, self.degree, threads, progress, **options,
                )  # fmt: skip

        bandwidths = self._bandwidths(columns)
        frame = _principal_frame(data, bandwidths) if self.degree and columns > 1 else None
        if frame is None:
            smoothed = smooth(data.X, targets, bandwidths)
        else:
            rotated_targets = None if targets is None else frame.rotate(targets)
            smoothed = smooth(frame.rotate(data.X), rotated_targets, np.ones(len(frame.axes)), rotated=True)
            redo = frame.is_far_off(data.X if targets is None else targets)
            redo |= np.isnan(smoothed[0] if y.ndim == 1 else smoothed[0][:, 0])
            if redo.any():
                again = smooth(data.X, targets, bandwidths, wanted=redo)
                smoothed[0][redo] = again[0][redo]
                if targets is None:
                    smoothed[1][redo] = again[1][redo]
        # Only a line can leave the range of y. The risk would show it, but not in every row.
        if self.degree and (targets is not None or data.weights is not None):
            require_finite(smoothed[0])
        return smoothed


class FittedDensity(Fitted):
    def __init__(self, data: Data, bandwidths: Floats) -> None:
        self.n_columns = data.X.shape[1]
        self._data = data
        self._bandwidths = bandwidths

    def log_density(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        """The log of `predict`, right even where the density underflows."""
        return self._at(self._log_density, X, n_threads)

    def _log_density(self, X: Floats, threads: int) -> Floats:
        with Progress("kernel sums") as progress:
            return native.kernels.kernel_density(
                self._data.X, self._data.weights, X, None, 0, self._bandwidths, False, threads, progress
            )[0]

    def _predict(self, X: Floats, threads: int) -> Floats:
        values = self._log_density(X, threads)
        with np.errstate(all="ignore", over="raise"):
            return np.exp(values, out=values)


class FittedRegression(Fitted):
    def __init__(self, model: KernelRegression, data: Data) -> None:
        self.n_columns = data.X.shape[1]
        self._model = model
        self._data = data

    def _predict(self, X: Floats, threads: int) -> Floats:
        return self._model._smooth(self._data, X, None, threads)[0]


def _check_bandwidth(value: object) -> float:
    bandwidth = check_number(value, "bandwidth")
    if not 1 / _BANDWIDTH_LIMIT <= bandwidth <= _BANDWIDTH_LIMIT:
        raise ValueError(f"bandwidth must lie within a factor {_BANDWIDTH_LIMIT:g} of 1, not {bandwidth}")
    return bandwidth


def _labels(folds: Folds | None) -> tuple[NDArray[np.int32] | None, int]:
    return (None, 0) if folds is None else (folds.labels, folds.count)


def _snapshot(data: Data) -> Data:
    data.require_finite()
    X, y, weights = (None if v is None else np.array(v, order="F") for v in (data.X, data.y, data.weights))
    assert X is not None
    return Data(X, y, weights)


class _Frame(NamedTuple):
    """Coordinates in bandwidths along the principal axes of X, less any direction in which it is flat."""

    origin: Floats
    axes: Floats
    flat_axes: Floats
    tolerance: float  # the distance along `flat_axes` up to which the axes' own error does not matter

    def rotate(self, rows: Floats) -> Floats:
        return native.kernels.rotate(rows, self.origin, self.axes)

    def is_far_off(self, rows: Floats) -> NDArray[np.bool_]:
        return (np.abs(native.kernels.rotate(rows, self.origin, self.flat_axes)) > self.tolerance).any(axis=1)


@algebra
def _principal_frame(data: Data, bandwidths: Floats) -> _Frame | None:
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
    _, lengths, axes = svd(np.asarray(np.linalg.qr(scaled, "r")))
    if not lengths[max(rank - 1, 0)] > max(1e-12 * lengths[0], 1e-50):
        return None
    thinnest = min(lengths[rank - 1] / math.sqrt(len(scaled)), 1)
    tolerance = 1e3 * thinnest * lengths[rank - 1] / lengths[0]
    return _Frame(origin, axes[:rank] / bandwidths, axes[rank:] / bandwidths, tolerance)


def _relative_spreads(offsets: Floats) -> Floats:
    """Singular values over the largest, on columns of equal size."""
    sizes = np.abs(offsets).max(axis=0)
    if not np.isfinite(sizes).all():
        raise FloatingPointError
    values = np.linalg.svd(offsets / np.where(sizes > 0, sizes, 1), compute_uv=False)
    return values / (values[0] or 1)
