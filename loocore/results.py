"""The outcome of cross-validation."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from loocore.core.extras import require
from loocore.core.folds import Folds, contiguous_folds, random_folds
from loocore.core.inputs import Data, check_level
from loocore.core.lazy import cached_property
from loocore.core.quiet import quietly
from loocore.core.schemes import Gap, Scheme, describe_scheme, independent_units
from loocore.core.types import Floats
from loocore.intervals.estimate import ErrorBar, describe
from loocore.intervals.recipe import Run, Side, find_error_bar
from loocore.intervals.units import serial_correlation
from loocore.losses import MAGNITUDE, FunctionLoss, HeldOut, Loss
from loocore.models import Model
from loocore.native.common.scores import mean_score
from loocore.native.gauss.entry import fingerprint

_OUTER_FOLDS = 5


class Tuning(NamedTuple):
    """How a model was selected."""

    parameters: int  # that each response's fit depends on
    retuned: Callable[[Folds], HeldOut]  # cross-validates the whole search on some outer folds

    def __str__(self) -> str:
        return f"{self.parameters} parameters"


class Result:
    """A cross-validated risk, with the held-out values behind it. `loo` and `kfold` return it.

    Attributes
    ----------
    risk : float
        The weighted mean of `losses`, over rows and responses.
    losses, predictions : ndarray of shape (n,) or (n, m)
        Each row's loss, and its prediction or density, while it is held out. Weights do not scale them.
    residuals : ndarray of shape (n,) or (n, m)
        The response minus `predictions`, for regression and the mean.
    log_density : ndarray of shape (n,)
        For densities, whatever the loss.
    leverage : ndarray of shape (n,)
        The diagonal of the hat matrix, for `Mean`, `OLS` and `Ridge` under `loo`. With a penalty for
        each response, it has a column for each.
    folds : ndarray of shape (n,)
        Each row's fold, numbered from 0.
    model : Model
        The model that was cross-validated.
    loss : str
        The name of the loss.
    n : int
        The number of rows.

    Notes
    -----
    An attribute that does not apply to the model raises AttributeError. `data`, `partition`, `scoring`,
    `held`, `tuning`, `threads`, `method` and `error_bar` are for the package's own use and may change.

    Examples
    --------
    >>> from loocore import OLS, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> result = loo(OLS(), X, y, loss="absolute")
    >>> print(result.loss, f"{result.risk:.3f}")
    absolute 0.795
    >>> result.predictions[:3].round(2)
    array([ 0.37,  0.4 , -1.18])
    """

    def __init__(
        self,
        model: Model,
        data: Data,
        folds: Scheme,
        loss: Loss,
        held: HeldOut,
        risk: float,
        threads: int,
    ) -> None:
        self.model = model
        self.risk = risk
        self.data = data
        self.partition = folds
        self.tuning: Tuning | None = None  # set if the model was selected on these rows
        self.scoring = loss
        self.held = held
        self.threads = threads
        if not self._repeats_cheaply:
            self._first_checksums = self._checksums()

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.data.X)

    @property
    def loss(self) -> str:
        """The name of the loss."""
        return self.scoring.name

    @property
    def folds(self) -> "np.typing.NDArray[np.int32]":
        """The fold of each row, numbered from 0."""
        folds = self.partition
        return folds.labels.copy() if isinstance(folds, Folds) else np.arange(self.n, dtype=np.int32)

    @cached_property
    def losses(self) -> Floats:
        """Each row's held-out loss, never scaled by its weight."""
        return self.scoring.pointwise(self.held)

    @cached_property
    def predictions(self) -> Floats:
        """Each row's held-out prediction or density."""
        return self._densities() if self.held.predictions is None else self.held.predictions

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
        """An approximate interval for the risk of the model fitted on all rows.

        It allows for the skew of the held-out losses and for their shared fits. Rows are taken as
        independent, but for any groups, gap or folds that were given. If several parameters were selected on
        these rows, it may repeat that search five times.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low, high : float

        Raises
        ------
        ValueError
            If the data have changed since the result was computed.

        Warns
        -----
        IntervalWarning
            If the interval may be too narrow.

        Notes
        -----
        The first call reads the data again, and its cost grows with n as that of `loo` does. Later calls,
        at any level, reuse its work.

        Examples
        --------
        >>> from loocore import OLS, laws, loo
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> low, high = loo(OLS(), X, y).interval()
        >>> print(f"{low:.2f} to {high:.2f}")
        0.79 to 1.38
        """
        check_level(level)
        self.error_bar.warn()
        return self.error_bar.interval(level)

    @quietly
    def density_radius(self, level: float = 0.95) -> float:
        """A guaranteed radius about `risk`, for an unweighted leave-one-out `KernelDensity`.

        It holds for any law of i.i.d. rows, if the bandwidth was chosen without them.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        float
            With probability at least `level`, the fitted density's true risk is this close to `risk`.

        Raises
        ------
        ValueError
            For another model, the "log" loss, folds or weights, or if the data have changed.

        Examples
        --------
        >>> from loocore import KernelDensity, laws, loo
        >>> x = laws.Normal().sample(500, rng=0)
        >>> result = loo(KernelDensity(0.3), x)
        >>> print(f"{result.risk:.2f} +/- {result.density_radius():.2f}")
        -0.28 +/- 0.21
        """
        alpha = 1 - check_level(level)
        if self.partition is not None or self.data.weights is not None:
            raise ValueError("density_radius needs leave-one-out without weights; use interval()")
        if self.tuning is not None:
            raise ValueError("density_radius guarantees nothing for a bandwidth selected on the same rows")
        self._require_unchanged()
        return self.model.guaranteed_radius(self.data, self.held, self.scoring, alpha)

    def to_frame(self) -> Any:
        """The held-out values as a pandas data frame, with the input's index.

        Returns
        -------
        pandas.DataFrame
            The columns `loss` and `prediction`, and those of `residual`, `log_density`, `leverage` and `fold`
            that apply. Several responses get a column each: `residual_0`, `residual_1` and so on.

        Examples
        --------
        >>> from loocore import OLS, laws, loo
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> list(loo(OLS(), X, y).to_frame().columns)
        ['loss', 'prediction', 'residual', 'leverage']
        """
        held = self.held
        quantities = {
            "loss": self.losses,
            "prediction": self.predictions,
            "residual": held.residuals,
            "log_density": held.log_density,
            "leverage": held.leverage,
            "fold": self.partition.labels if isinstance(self.partition, Folds) else None,
        }
        columns: dict[str, Any] = {}
        for name, values in quantities.items():
            if values is not None and values.ndim == 1:
                columns[name] = values
            elif values is not None:
                columns |= {f"{name}_{place}": column for place, column in enumerate(values.T)}
        return require("pandas", "pandas").DataFrame(columns, index=self.data.index)

    @quietly
    def _densities(self) -> Floats:
        return np.exp(self.log_density)

    def _field(self, name: str) -> Floats:
        if (values := getattr(self.held, name)) is None:
            raise AttributeError(f"a result of {type(self.model).__name__} has no {name}")
        return values

    @property
    def method(self) -> str:
        return describe_scheme(self.data, self.partition).capitalize()

    @cached_property
    def error_bar(self) -> ErrorBar:
        return error_bar_of(self)

    @property
    def _repeats_cheaply(self) -> bool:
        return not self.held.used_blas and self.held.optimism is None

    def _checksums(self) -> tuple[int, float]:
        """Of the data and of the held-out values."""
        data, threads = self.data, self.threads
        values = self.residuals if self.held.log_density is None else np.maximum(self.log_density, -1e30)
        return (
            fingerprint(data.X, data.y, data.weights, threads),
            mean_score(values, data.weights, MAGNITUDE, threads),
        )

    def _is_unchanged(self) -> bool:
        """The arrays are the caller's, but unchanged data have the same fingerprint, and give equal bits."""
        data, threads = self.data, self.threads
        if not self._repeats_cheaply:
            same = self._checksums() == self._first_checksums
            return same and self.scoring.risk(replace(self.held), data, threads) == self.risk
        if self.held.fingerprint is not None and not isinstance(self.scoring, FunctionLoss):
            same = fingerprint(data.X, data.y, data.weights, threads) == self.held.fingerprint
            return same and self.scoring.risk(self.held, data, threads) == self.risk
        held, risk = _run(self, self.partition)
        name = "residuals" if held.log_density is None else "log_density"
        return risk == self.risk and np.array_equal(getattr(held, name), getattr(self.held, name))

    def _require_unchanged(self) -> None:
        try:
            if self._is_unchanged():
                return
        except (FloatingPointError, ValueError):
            pass
        raise ValueError(
            "X, y, weights or the result's own arrays have changed since it was computed; compute it again"
        )

    def __repr__(self) -> str:
        lines = [
            f"{self.method} cross-validation of {self.model!r} on {self.n:,} rows",
            f"{self.loss} risk  {self.risk:.6g}",
        ]
        if _needs_nesting(self) and "error_bar" not in vars(self):
            lines.append(f"the risk is optimistic, as {self.tuning} were selected on these rows")
            lines.append(f"interval() allows for that, by repeating the search {_OUTER_FOLDS} times")
        else:
            lines.append(describe(lambda: self.error_bar))
        return "\n  ".join(lines + serial_note(self))


def serial_note(*results: Result) -> list[str]:
    """A line to print if the rows look dependent and the caller has not said so."""
    for result in results:
        if result.held.residuals is None or independent_units(result.data, result.partition) is not None:
            continue
        if (correlation := serial_correlation(result.held.residuals, result.data.weights)) is not None:
            advice = "if the rows are in time order, pass gap= to loo; if in groups, groups="
            return [f"neighbouring residuals are correlated ({correlation:.2f}): {advice}"]
    return []


def error_bar_of(*results: Result) -> ErrorBar:
    """Of one result's risk, or of the difference of two."""
    first = results[0]
    found = (independent_units(result.data, result.partition) for result in results)
    units = next((units for units in found if units is not None), None)
    schemes = _finer_schemes(first, units) if all(r.held.optimism is None for r in results) else []
    loo_leaks = first.data.groups is not None or isinstance(first.partition, Gap)
    try:
        sides = []
        for result in results:
            result._require_unchanged()  # noqa: SLF001
            runs = [*(_run(result, scheme) for scheme in schemes), Run(result.held, result.risk)]
            sides.append(Side(result.data, result.scoring, runs, result.model.effects))
        bar = find_error_bar(sides, units, loo_leaks, first.threads)
        if any(map(_needs_nesting, results)):
            outer = _outer_folds(first.n, units)
            nested = [
                side._replace(runs=[_nested_run(r, outer)]) for side, r in zip(sides, results, strict=True)
            ]
            bar = bar.joined(find_error_bar(nested, units, False, first.threads))
        elif len(results) == 1 and first.tuning is not None:
            bar = bar.raised(first.tuning.parameters)
    except FloatingPointError:
        raise first.data.diagnosis() from None
    return bar


def _finer_schemes(result: Result, units: Folds | None) -> list[Scheme]:
    """Runs whose fits are closer to the full one than the result's own."""
    if result.partition is None:
        return []
    folds = result.partition
    if result.data.groups is not None and isinstance(folds, Folds) and units and units.count > folds.count:
        return [None, units]
    return [None]


def _needs_nesting(result: Result) -> bool:
    """Each tuned parameter makes the risk optimistic by about 1 / n, beside an error of 1 / sqrt(n)."""
    if result.tuning is None or result.tuning.parameters < 2:
        return False
    units = independent_units(result.data, result.partition)
    return result.tuning.parameters > 0.05 * math.sqrt(result.n if units is None else units.count)


def _outer_folds(rows: int, units: Folds | None) -> Folds:
    if units is None:
        return random_folds(min(_OUTER_FOLDS, rows), rows, 0)
    blocks = contiguous_folds(min(_OUTER_FOLDS, units.count), units.count)
    return Folds(blocks.labels[units.labels], blocks.count)


def _nested_run(result: Result, outer: Folds) -> Run:
    if result.tuning is None:
        return _run(result, outer)
    held = result.tuning.retuned(outer)
    return Run(held, result.scoring.risk(held, result.data, result.threads))


def _run(result: Result, scheme: Scheme) -> Run:
    held = result.model.hold_out(result.data, scheme, result.scoring, result.threads)
    return Run(held, result.scoring.risk(held, result.data, result.threads))
