"""Gaussian kernel density and kernel regression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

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
        X, bandwidths = data.X, self._bandwidths(data.X.shape[1])
        if self.degree and X.shape[1] > 1:
            if X.shape[1] > MAX_LOCAL_LINEAR_COLUMNS:
                raise ValueError(
                    f"degree=1 takes at most {MAX_LOCAL_LINEAR_COLUMNS} columns; X has {X.shape[1]}"
                )
            X, targets, bandwidths = _principal_axes(data, targets, bandwidths)
        with Progress("kernel sums") as progress:
            smoothed = native.kernels.kernel_regression(
                X, data.y, data.weights, targets, *_labels(folds), bandwidths,
                self.stabilizer, self.degree, threads, progress,
            )  # fmt: skip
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


@algebra
def _principal_axes(
    data: Data, targets: Floats | None, bandwidths: Floats
) -> tuple[Floats, Floats | None, Floats]:
    """Sources, targets and bandwidths, rotated if the columns are nearly collinear, less any flat direction.

    That changes no kernel weight, and spares each row the slow solver for ill-conditioned neighbours.
    """
    unchanged = data.X, targets, bandwidths
    training = data.X if data.weights is None or data.weights.all() else data.X[data.weights > 0]
    sample = training[:: max(len(training) // (16 * len(bandwidths)), 1)]
    if _relative_spreads(sample - sample[0]).min() > 0.03:
        return unchanged
    scaled = (training - training[0]) / bandwidths
    if np.abs(scaled).max() > 1e4:  # rotating would round away too much
        return unchanged
    rank = max(int((_relative_spreads(scaled) > 1e-13).sum()), 1)
    axes = svd(scaled)[2][:rank] / bandwidths

    def rotate(rows: Floats) -> Floats:
        return np.einsum("ij,kj", rows - training[0], axes)  # unlike BLAS, it keeps ties tied

    return rotate(data.X), None if targets is None else rotate(targets), np.ones(rank)


def _relative_spreads(offsets: Floats) -> Floats:
    """Singular values over the largest, on columns of equal size."""
    sizes = np.abs(offsets).max(axis=0)
    if not np.isfinite(sizes).all():
        raise FloatingPointError
    values = np.linalg.svd(offsets / np.where(sizes > 0, sizes, 1), compute_uv=False)
    return values / (values[0] or 1)
