"""The outcome of cross-validation."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from loocore import native
from loocore.extras import require
from loocore.folds import Folds
from loocore.inputs import Data, check_level
from loocore.intervals.estimate import ErrorBar, describe
from loocore.intervals.radius import data_radius
from loocore.intervals.recipe import Run, Side, error_bar
from loocore.lazy import cached_property
from loocore.losses import EXPONENTIAL, MAGNITUDE, FunctionLoss, HeldOut, Loss
from loocore.models.base import Model
from loocore.quiet import quietly
from loocore.types import Floats


class Result:
    """A cross-validated risk, with the held-out values behind it.

    Attributes
    ----------
    risk
        The weighted mean of `losses`, over rows and responses.
    """

    def __init__(
        self,
        model: Model,
        data: Data,
        folds: Folds | None,
        loss: Loss,
        held: HeldOut,
        risk: float,
        threads: int,
    ) -> None:
        self.model = model
        self.risk = risk
        self._data = data
        self._folds = folds
        self._loss = loss
        self._held = held
        self._threads = threads
        if held.used_blas:
            self._first_checksums = self._checksums()

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self._data.X)

    @property
    def loss(self) -> str:
        """The name of the loss."""
        return self._loss.name

    @property
    def folds(self) -> "np.typing.NDArray[np.int32]":
        """The fold of each row, numbered from 0."""
        return np.arange(self.n, dtype=np.int32) if self._folds is None else self._folds.labels.copy()

    @cached_property
    def losses(self) -> Floats:
        """Each row's held-out loss, never scaled by its weight."""
        return self._loss.pointwise(self._held)

    @cached_property
    def predictions(self) -> Floats:
        """Each row's held-out prediction or density."""
        return self._densities() if self._held.predictions is None else self._held.predictions

    @property
    def residuals(self) -> Floats:
        """y minus `predictions`, for regression and the mean."""
        return self._field("residuals")

    @property
    def log_density(self) -> Floats:
        """The log of each held-out density, right even where the density underflows."""
        return self._field("log_density")

    @property
    def leverage(self) -> Floats:
        """The diagonal of the full fit's hat matrix, for linear models."""
        return self._field("leverage")

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """An approximate interval `(low, high)` for the risk of the model fitted on all rows.

        It allows for the dependence and skew of the held-out losses, and assumes i.i.d. rows. The first call
        reads the data again, and raises ValueError if they have changed. An `IntervalWarning` says when the
        interval is in doubt.
        """
        check_level(level)
        self._error_bar.warn()
        return self._error_bar.interval(level)

    @quietly
    def density_radius(self, level: float = 0.95) -> float:
        """A guaranteed radius about `risk`, for an unweighted leave-one-out `KernelDensity`.

        It holds for any law of i.i.d. rows, if the bandwidth was chosen without them.
        """
        alpha = 1 - check_level(level)
        if not hasattr(self.model, "_bandwidths") or self._loss.score != EXPONENTIAL:
            raise ValueError('density_radius needs KernelDensity and loss "ise" or "density"; use interval()')
        if self._folds is not None or self._data.weights is not None:
            raise ValueError("density_radius needs leave-one-out without weights; use interval()")
        self._require_unchanged()
        log_peak = -np.log(self.model._bandwidths(self._data.X.shape[1]) * math.sqrt(2 * math.pi)).sum()
        sd = float(np.exp(self.log_density - log_peak).std(ddof=1))
        return abs(self._loss.factor) * float(np.exp(log_peak) * data_radius(self.n, sd, 1.0, alpha))

    def to_frame(self) -> Any:
        """The held-out values as a pandas data frame, with the input's index.

        With several responses, a quantity has a column for each: `residual_0`, `residual_1` and so on.
        """
        held = self._held
        quantities = {
            "loss": self.losses,
            "prediction": self.predictions,
            "residual": held.residuals,
            "log_density": held.log_density,
            "leverage": held.leverage,
            "fold": None if self._folds is None else self._folds.labels,
        }
        columns: dict[str, Any] = {}
        for name, values in quantities.items():
            if values is not None and values.ndim == 1:
                columns[name] = values
            elif values is not None:
                columns |= {f"{name}_{place}": column for place, column in enumerate(values.T)}
        return require("pandas", "pandas").DataFrame(columns, index=self._data.index)

    @quietly
    def _densities(self) -> Floats:
        return np.exp(self.log_density)

    def _field(self, name: str) -> Floats:
        if (values := getattr(self._held, name)) is None:
            raise AttributeError(f"a result of {type(self.model).__name__} has no {name}")
        return values

    @property
    def _method(self) -> str:
        return "Leave-one-out" if self._folds is None else f"{self._folds.count}-fold"

    @cached_property
    def _error_bar(self) -> ErrorBar:
        return error_bar_of(self)

    def _run(self, folds: Folds | None) -> Run:
        held = self.model._hold_out(self._data, folds, self._loss, self._threads)
        return Run(held, self._loss.risk(held, self._data, self._threads))

    def _checksums(self) -> tuple[int, float]:
        """Of the data and of the residuals."""
        data, threads = self._data, self._threads
        assert self._held.residuals is not None
        return (
            native.kernels.fingerprint(data.X, data.y, data.weights, threads),
            native.kernels.mean_score(self._held.residuals, data.weights, MAGNITUDE, threads),
        )

    def _is_unchanged(self) -> bool:
        """The arrays are the caller's, but unchanged data have the same fingerprint, and give equal bits."""
        data, threads = self._data, self._threads
        if self._held.used_blas:
            same = self._checksums() == self._first_checksums
            return same and self._loss.risk(replace(self._held), data, threads) == self.risk
        if self._held.fingerprint is not None and not isinstance(self._loss, FunctionLoss):
            same = native.kernels.fingerprint(data.X, data.y, data.weights, threads) == self._held.fingerprint
            return same and self._loss.risk(self._held, data, threads) == self.risk
        held, risk = self._run(self._folds)
        name = "residuals" if held.log_density is None else "log_density"
        return risk == self.risk and np.array_equal(getattr(held, name), getattr(self._held, name))

    def _require_unchanged(self) -> None:
        try:
            if self._is_unchanged():
                return
        except (FloatingPointError, ValueError):
            pass
        raise ValueError(
            "X, y, weights or the result's own arrays have changed since it was computed; compute it again"
        )

    def _side(self) -> Side:
        self._require_unchanged()
        runs = [Run(self._held, self.risk)]
        if self._folds is not None:
            runs.insert(0, self._run(None))
        return Side(self._data, self._loss, runs, self.model._effects)

    def __repr__(self) -> str:
        title = f"{self._method} cross-validation of {self.model!r} on {self.n:,} rows"
        return f"{title}\n  {self.loss} risk  {self.risk:.6g}\n  {describe(lambda: self._error_bar)}"


def error_bar_of(*results: Result) -> ErrorBar:
    """Of one result's risk, or of the difference of two."""
    try:
        return error_bar([result._side() for result in results], results[0]._threads)
    except FloatingPointError:
        raise results[0]._data.diagnosis() from None
