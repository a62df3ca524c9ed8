"""Gaussian kernel density and kernel regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from loocore.core.curve import Curve, as_magnitudes, require_variation
from loocore.core.inputs import Data, check_number
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.intervals.terms import Effect
from loocore.losses import DENSITY_LOSSES, EXPONENTIAL, HeldOut, Loss
from loocore.models import Form, Model, Search
from loocore.native.gauss.entry import kernel_log_peak
from loocore.smoothing.choice import choose_density_bandwidth, choose_regression_bandwidth
from loocore.smoothing.density_fit import KernelDensityFit
from loocore.smoothing.effects import Density, LocalFit
from loocore.smoothing.radius import data_radius
from loocore.smoothing.regression_fit import KernelRegressionFit
from loocore.smoothing.sums import Smoothing, density_sums, regression_sums

_BANDWIDTH_LIMIT = 1e290


@dataclass(frozen=True)
class KernelModel(Model):
    bandwidth: float | Sequence[float] | None = None

    tunable: ClassVar[str] = "bandwidth"

    def __post_init__(self) -> None:
        given = self.bandwidth
        if isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0:
            object.__setattr__(self, "bandwidth", tuple(map(_check_bandwidth, given)))  # type: ignore[arg-type]
        elif given is not None:
            object.__setattr__(self, "bandwidth", _check_bandwidth(given))

    def tune(self, search: Search) -> list[Curve]:
        if search.per_response:
            raise ValueError("per_response is for Ridge; select a bandwidth for each response in turn")
        if search.data.y is None and search.loss.factor > 0:
            raise ValueError('the "density" score is not a loss to minimise; select by "ise" or "log"')
        require_variation(search.data.X, "X", search.data.weights)
        if search.grid is not None:
            return super().tune(replace(search, grid=as_magnitudes(search.grid)))
        choose = choose_regression_bandwidth if self.takes_y else choose_density_bandwidth
        return [choose(self.risk_at, search)]


@dataclass(frozen=True)
class KernelDensity(KernelModel):
    """A density estimate with the normalised Gaussian kernel. It takes no y.

    Parameters
    ----------
    bandwidth : float or sequence of p floats, optional
        The kernel's standard deviation in the data's units: one number, or one for each column.
        Leave it as None for `select` to choose.

    Notes
    -----
    A fit has `predict`, which gives the density, and `log_density`. Time is linear in n in up to three
    columns, but for cases that docs/kernels.md lists, and up to quadratic in more.

    Examples
    --------
    >>> from loocore import KernelDensity, laws, loo
    >>> x = laws.Normal().sample(500, rng=0)
    >>> print(f"{loo(KernelDensity(0.3), x, loss='log').risk:.3f}")
    1.435
    >>> KernelDensity(0.3).fit(x).predict([0, 1, 2]).round(2)
    array([0.37, 0.25, 0.06])
    """

    losses: ClassVar[dict[str, Loss]] = DENSITY_LOSSES
    takes_y: ClassVar[bool] = False

    def fit_data(self, data: Data, threads: int) -> KernelDensityFit:
        return KernelDensityFit(data.snapshot(), _bandwidths(self, data.X.shape[1]))

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        bandwidths = _bandwidths(self, data.X.shape[1])
        log_density, integral, fingerprint = density_sums(
            data, None, folds, bandwidths, loss.adds_integral, threads
        )
        return HeldOut(log_density=log_density, offset=integral, fingerprint=fingerprint)

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        density = Density(data, _bandwidths(self, data.X.shape[1]), held.log_density, loss, threads)
        return [Effect(density, held.log_density)]

    def form(self) -> Form:
        return Form("density", bandwidth=self.bandwidth)

    def guaranteed_radius(self, data: Data, held: HeldOut, loss: Loss, alpha: float) -> float:
        if loss.score != EXPONENTIAL or held.log_density is None:
            return super().guaranteed_radius(data, held, loss, alpha)
        log_peak = kernel_log_peak(_bandwidths(self, data.X.shape[1]))
        sd = float(np.exp(held.log_density - log_peak).std(ddof=1))
        return abs(loss.factor) * float(np.exp(log_peak) * data_radius(len(data.X), sd, 1.0, alpha))


@dataclass(frozen=True)
class KernelRegression(KernelModel):
    """Nadaraya-Watson or local linear regression, with kernel k = exp(-u^2 / 2) at u bandwidths away.

    Parameters
    ----------
    bandwidth : float or sequence of p floats, optional
        The kernel's standard deviation in the data's units: one number, or one for each column.
        Leave it as None for `select` to choose.
    stabilizer : float, default 0
        Shrinks predictions to 0 where rows are sparse. From r training rows, the prediction is
        sum(k y) / (sum(k) + r * stabilizer).
    degree : {0, 1}, default 0
        0 fits a kernel-weighted mean. 1 fits a line, and takes no stabilizer and at most 100 columns.

    Notes
    -----
    Time is linear in n in up to three columns, but for cases that docs/kernels.md lists, and
    up to quadratic in more.

    Examples
    --------
    >>> from loocore import KernelRegression, laws, loo
    >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> print(f"{loo(KernelRegression(0.2), x, y).risk:.3f}")
    0.091
    >>> KernelRegression(0.2, degree=1).fit(x, y).predict([-1, 1]).round(2)
    array([-0.77,  0.87])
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

    def fit_data(self, data: Data, threads: int) -> KernelRegressionFit:
        return KernelRegressionFit(self._smoothing(data), data.snapshot())

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        predictions, residuals, fingerprint = regression_sums(
            self._smoothing(data), data, None, folds, threads
        )
        may_be_rotated = self.degree and data.X.shape[1] > 1
        if may_be_rotated:
            return HeldOut(predictions, residuals, used_blas=True)
        return HeldOut(predictions, residuals, fingerprint=fingerprint)

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        bandwidths = _bandwidths(self, data.X.shape[1])
        return [Effect(LocalFit(data, bandwidths, self.stabilizer, self.degree, threads), held.residuals)]

    def form(self) -> Form:
        return Form("regression", stabilizer=self.stabilizer, bandwidth=self.bandwidth, degree=self.degree)

    def _smoothing(self, data: Data) -> Smoothing:
        return Smoothing(_bandwidths(self, data.X.shape[1]), self.stabilizer, self.degree)


def _bandwidths(model: KernelModel, columns: int) -> Floats:
    """One for each of so many columns."""
    if isinstance(model.bandwidth, float):
        return np.array((model.bandwidth,) * columns)
    if model.bandwidth is None:
        raise ValueError(f"{type(model).__name__} has no bandwidth: give one, or let select choose it")
    bandwidths = np.array(model.bandwidth)
    if len(bandwidths) != columns:
        raise ValueError(f"bandwidth has {len(bandwidths)} values but X has {columns} columns")
    return bandwidths


def _check_bandwidth(value: object) -> float:
    bandwidth = check_number(value, "bandwidth")
    if not 1 / _BANDWIDTH_LIMIT <= bandwidth <= _BANDWIDTH_LIMIT:
        raise ValueError(f"bandwidth must lie within a factor {_BANDWIDTH_LIMIT:g} of 1, not {bandwidth}")
    return bandwidth
