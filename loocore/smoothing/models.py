"""Gaussian kernel density and kernel regression."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

import numpy as np

from loocore.core.curve import Curve, as_magnitudes, require_variation
from loocore.core.inputs import Data, check_number
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.intervals.terms import Effect
from loocore.losses import DENSITY_LOSSES, EXPONENTIAL, HeldOut, Loss
from loocore.models import Form, Model, Search
from loocore.native.gauss.entry import kernel_log_peak
from loocore.smoothing.choice import RiskAt, choose_density_bandwidth, choose_regression_bandwidth
from loocore.smoothing.correlated import search_matrix
from loocore.smoothing.densities import Kernel
from loocore.smoothing.density_fit import KernelDensityFit
from loocore.smoothing.domain import (
    Domain,
    as_domain,
    check_length,
    check_period,
    check_support,
    cut_open,
    narrowed,
    require_inside,
)
from loocore.smoothing.effects import Density, LocalFit
from loocore.smoothing.radius import data_radius
from loocore.smoothing.regression_fit import KernelRegressionFit
from loocore.smoothing.sums import Smoothing, density_sums, regression_sums
from loocore.smoothing.whitening import check_matrix, is_diagonal, whitening_of


@dataclass(frozen=True, repr=False)
class KernelModel(Model):
    """A field with `repr=False` is an option: it is shown only if it is used."""

    bandwidth: float | Sequence[float] | Sequence[Sequence[float]] | None = None
    period: Any = field(default=None, kw_only=True, repr=False)

    tunable: ClassVar[str] = "bandwidth"

    def __post_init__(self) -> None:
        given = self.bandwidth
        if isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0:
            object.__setattr__(self, "bandwidth", self._checked_bandwidths(given))
        elif given is not None:
            object.__setattr__(self, "bandwidth", check_length(given, "bandwidth"))
        if self.period is not None:
            object.__setattr__(self, "period", check_period(self.period))

    def __repr__(self) -> str:
        ordered = sorted(fields(self), key=lambda one: not one.repr)
        shown = [one.name for one in ordered if one.repr or getattr(self, one.name) != one.default]
        return f"{type(self).__qualname__}({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def tune(self, search: Search) -> list[Curve]:
        if search.per_response:
            raise ValueError("per_response is for Ridge; select a bandwidth for each response in turn")
        if search.data.y is None and search.loss.factor > 0:
            raise ValueError('the "density" score is not a loss to minimise; select by "ise" or "log"')
        require_variation(search.data.X, "X", search.data.weights)
        domain = self._domain(search.data)
        if search.grid is not None:
            grid = search.grid.astype(float) if search.grid.ndim == 3 else as_magnitudes(search.grid)
            return super().tune(replace(search, grid=grid))
        if domain is not None:
            search.data.require_finite()
            search = replace(search, data=replace(search.data, X=cut_open(domain, search.data.X)))
            require_variation(search.data.X, "X, less whole periods,", search.data.weights)
        return [self._choose(search, domain)]

    def _checked_bandwidths(self, given: Any) -> Any:
        return tuple(check_length(value, "bandwidth") for value in given)

    def _domain(self, data: Data) -> Domain | None:
        return None if self.period is None else as_domain(None, self.period, data.X.shape[1])

    def _choose(self, search: Search, domain: Domain | None) -> Curve:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class KernelDensity(KernelModel):
    """A density estimate with the normalised Gaussian kernel. It takes no y.

    Parameters
    ----------
    bandwidth : float, sequence of p floats, or array_like of shape (p, p), optional
        The kernel's standard deviation in the data's units: one number, or one for each column.
        A matrix B gives the kernel the covariance B B'. Leave it as None for `select` to choose.
    support : (low, high), or one such pair or None for each column, optional
        The kernel is reflected at each end that is not None. The density is 0 outside, and a training
        row outside is an error.
    period : float, or one float or None for each column, optional
        The kernel wraps, as for angles or times of day. A column has a support or a period at most.
    correlated : bool, default False
        Whether `select` chooses a matrix. Neither this nor a matrix that is not diagonal can be combined
        with a support or a period.

    Notes
    -----
    A fit has `predict`, which gives the density, `log_density` and `sample`, and in one column `cdf` and
    `quantile`. Time is linear in n in up to three columns, but for cases that docs/kernels.md lists, and
    up to quadratic in more.

    Examples
    --------
    >>> from loocore import KernelDensity, laws, loo
    >>> x = laws.Normal().sample(500, rng=0)
    >>> print(f"{loo(KernelDensity(0.3), x, loss='log').risk:.3f}")
    1.435
    >>> KernelDensity(0.3).fit(x).predict([0, 1, 2]).round(2)
    array([0.37, 0.25, 0.06])
    >>> KernelDensity(0.3, support=(0, None)).fit(abs(x)).predict([-1, 0, 1]).round(1)
    array([0. , 0.7, 0.5])
    """

    support: Any = field(default=None, kw_only=True, repr=False)
    correlated: bool = field(default=False, kw_only=True, repr=False)

    losses: ClassVar[dict[str, Loss]] = DENSITY_LOSSES
    takes_y: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.correlated is not False:
            if not isinstance(self.correlated, bool | np.bool_):
                raise TypeError(f"correlated must be True or False, not {self.correlated!r}")
            object.__setattr__(self, "correlated", bool(self.correlated))
        if self.support is None and self.period is None:
            return
        object.__setattr__(self, "support", check_support(self.support))
        if self.correlated or (_is_matrix(self.bandwidth) and not is_diagonal(np.array(self.bandwidth))):
            raise ValueError(
                "a support or a period needs a bandwidth for each column: it cannot be combined with "
                "correlated=True or with a matrix that is not diagonal"
            )

    def fit_data(self, data: Data, threads: int) -> KernelDensityFit:
        return KernelDensityFit(data.snapshot(), self._kernel(data))

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        sums: Any
        if self.support is None and self.period is None and type(self.bandwidth) is float:  # the quick way
            sums = density_sums(
                data, None, folds, _bandwidths(self, data.X.shape[1]), loss.adds_integral, threads
            )
        else:
            sums = self._kernel(data).sums(data, None, folds, loss.adds_integral, threads)
        return HeldOut(
            log_density=sums[0], offset=sums[1] if loss.adds_integral else 0.0, fingerprint=sums[2]
        )

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        spreads, domain, whitening = self._kernel(data)
        if domain is not None:
            opened = replace(data, X=cut_open(domain, data.X))
            density = Density(opened, narrowed(domain, spreads), held.log_density, loss, threads, domain)
        elif whitening is not None:
            whitened = replace(data, X=whitening.apply(data.X, whitening.origin_for(data.X)))
            density = Density(whitened, np.ones(len(spreads)), held.log_density, loss, threads)
            density.log_peak -= whitening.log_volume
        else:
            density = Density(data, spreads, held.log_density, loss, threads)
        return [Effect(density, held.log_density)]

    def form(self) -> Form | None:
        if self.support is not None or self.period is not None or _is_matrix(self.bandwidth):
            return None
        return Form("density", bandwidth=self.bandwidth)

    def guaranteed_radius(self, data: Data, held: HeldOut, loss: Loss, alpha: float) -> float:
        if loss.score != EXPONENTIAL or held.log_density is None:
            return super().guaranteed_radius(data, held, loss, alpha)
        kernel = self._kernel(data)
        if not kernel.is_plain:
            raise ValueError("density_radius takes no support, period or bandwidth matrix; use interval()")
        log_peak = kernel_log_peak(kernel.spreads)
        sd = float(np.exp(held.log_density - log_peak).std(ddof=1))
        return abs(loss.factor) * float(np.exp(log_peak) * data_radius(len(data.X), sd, 1.0, alpha))

    def _checked_bandwidths(self, given: Any) -> Any:
        if getattr(given, "ndim", 1) > 1 or any(
            isinstance(row, list | tuple | np.ndarray) and np.ndim(row) for row in given
        ):
            return check_matrix(given)
        return super()._checked_bandwidths(given)

    def _domain(self, data: Data) -> Domain | None:
        if self.support is None and self.period is None:
            return None
        domain = as_domain(self.support, self.period, data.X.shape[1])
        if domain is not None:
            require_inside(domain, data)
        return domain

    def _kernel(self, data: Data) -> Kernel:
        columns = data.X.shape[1]
        if not _is_matrix(self.bandwidth):
            return Kernel(_bandwidths(self, columns), self._domain(data))
        matrix = np.array(self.bandwidth)
        if len(matrix) != columns:
            raise ValueError(f"the bandwidth matrix has {len(matrix)} rows but X has {columns} columns")
        if is_diagonal(matrix):
            return Kernel(np.abs(matrix.diagonal()), self._domain(data))
        whitening = whitening_of(self.bandwidth)
        return Kernel(whitening.spreads, None, whitening)

    def _choose(self, search: Search, domain: Domain | None) -> Curve:
        def in_column(place: int) -> RiskAt:
            if domain is None:
                return self.risk_at
            low, high, period = domain[place]
            return replace(self, support=(low, high), period=period if domain[place].wraps else None).risk_at

        curve = choose_density_bandwidth(self.risk_at, search, domain, in_column)
        if self.correlated and search.data.X.shape[1] > 1:
            return search_matrix(lambda matrix: self.risk_at(matrix, search), search.data, curve)
        return curve


@dataclass(frozen=True, repr=False)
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
    period : float, or one float or None for each column, optional
        The kernel wraps, as for angles or times of day: each row also counts at every whole period away.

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
        if (domain := self._domain(data)) is not None:  # a row at the cut is taken for one at an end
            data = replace(data, X=cut_open(domain, data.X))
        return [Effect(LocalFit(data, bandwidths, self.stabilizer, self.degree, threads), held.residuals)]

    def form(self) -> Form | None:
        if self.period is not None:
            return None
        return Form("regression", stabilizer=self.stabilizer, bandwidth=self.bandwidth, degree=self.degree)

    def _smoothing(self, data: Data) -> Smoothing:
        return Smoothing(_bandwidths(self, data.X.shape[1]), self.stabilizer, self.degree, self.period)

    def _choose(self, search: Search, domain: Domain | None) -> Curve:
        return choose_regression_bandwidth(self.risk_at, search, domain)


def _is_matrix(bandwidth: Any) -> bool:
    return type(bandwidth) is tuple and len(bandwidth) > 0 and type(bandwidth[0]) is tuple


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
