"""The outcome of cross-validation."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from loocore.core.extras import require
from loocore.core.folds import Folds
from loocore.core.inputs import Data, check_level
from loocore.core.lazy import cached_property, load
from loocore.core.printing import brief, label, listed
from loocore.core.quiet import quietly
from loocore.core.schemes import Scheme, describe_scheme, independent_units
from loocore.core.types import Floats
from loocore.error_bars import CHANGED, OUTER_FOLDS, Evidence, Tuning
from loocore.intervals.estimate import ErrorBar, describe
from loocore.intervals.recipe import Run
from loocore.intervals.units import serial_correlation
from loocore.losses import MAGNITUDE, FunctionLoss, HeldOut, Loss
from loocore.models import Model
from loocore.native.common.scores import mean_score
from loocore.native.gauss.entry import fingerprint
from loocore.summaries import Accuracy, LeverageOne, accuracy_of, leverage_one_of, response_labels


class Result:
    """A cross-validated risk, with the held-out values behind it. `loo` and `kfold` return it.

    Attributes
    ----------
    risk : float
        The weighted mean of `losses`, over rows and responses.
    risks : ndarray of shape (m,)
        The risk of each response. Their mean is `risk`.
    rmse : float or ndarray of shape (m,)
        The root of the weighted mean squared held-out residual, whatever the loss. An array if y is 2-D.
    r_squared : float or ndarray of shape (m,)
        The held-out, or predicted, R squared: 1 - PRESS / TSS. PRESS is the weighted sum of squared held-out
        residuals, and TSS that of y about its weighted mean over all rows. It can be negative. For a
        constant response it is NaN, with a warning.
    losses, predictions : ndarray of shape (n,) or (n, m)
        Each row's loss, and its prediction or density, while it is held out. Weights do not scale them.
    residuals : ndarray of shape (n,) or (n, m)
        The response minus `predictions`, for regression and the mean.
    log_density : ndarray of shape (n,)
        For densities, whatever the loss.
    leverage : ndarray of shape (n,)
        The diagonal of the hat matrix, for `Mean`, `OLS` and `Ridge` under `loo`. With a penalty for
        each response, it has a column for each.
    leverage_one_rows : list
        The rows of leverage 1, by the pandas index or else by place, the largest part of the risk first.
        The other rows cannot determine the prediction at such a row.
    leverage_one_share : float
        Their share of `risk`.
    columns, responses : list or None
        The names of the columns of X and of y, if they had any.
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
    `held`, `tuning`, `threads`, `units`, `method`, `error_bar` and other members that are not described here
    are for the package's own use and may change.

    For `Mean`, `OLS` and `Ridge` on Dask data, the attributes with a value for each row are Dask arrays.

    `risks`, `rmse`, `r_squared` and the rows of leverage 1 are found on first use. Like `interval`, they
    raise ValueError if the data have changed by then.

    Examples
    --------
    >>> from loocore import OLS, laws, loo
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> result = loo(OLS(), X, y, loss="absolute")
    >>> print(result.loss, f"{result.risk:.3f}")
    absolute 0.795
    >>> print(f"{result.rmse:.2f} {result.r_squared:.2f}")
    1.01 0.81
    >>> result.predictions[:3].round(2)
    array([ 0.37,  0.4 , -1.18])
    """

    gives_dask = False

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
    def columns(self) -> list[Any] | None:
        """The names of the columns of X, if it was a data frame."""
        return None if self.data.columns is None else list(self.data.columns)

    @property
    def responses(self) -> list[Any] | None:
        """The names of the responses, if they came in a data frame or a named series."""
        return None if self.data.responses is None else list(self.data.responses)

    @property
    def risks(self) -> Floats:
        """The risk of each response."""
        if (risks := self._accuracy("risks").risks) is None:
            raise AttributeError(f"there are no risks: the loss {self.loss!r} scores the responses together")
        return risks.copy()

    @property
    def rmse(self) -> float | Floats:
        """The root mean squared held-out residual of each response, whatever the loss."""
        return self._like_a_row_of_y(self._accuracy("rmse").rmse)

    @property
    def r_squared(self) -> float | Floats:
        """1 - PRESS / TSS for each response, where TSS is about the weighted mean of all rows."""
        accuracy = self._accuracy("r_squared")
        if accuracy.constant:
            warnings.warn(
                f"R squared is NaN for a constant response: {listed(accuracy.constant)}", stacklevel=2
            )
        return self._like_a_row_of_y(accuracy.r_squared)

    @property
    def folds(self) -> "np.typing.NDArray[np.int32]":
        """The fold of each row, numbered from 0."""
        return self._row_values("folds")

    @cached_property
    def losses(self) -> Floats:
        """Each row's held-out loss, never scaled by its weight."""
        return self._row_values("losses")

    @cached_property
    def predictions(self) -> Floats:
        """Each row's held-out prediction or density."""
        return self._row_values("predictions")

    @property
    def residuals(self) -> Floats:
        """y minus `predictions`, for regression and the mean."""
        return self._row_values("residuals")

    @property
    def log_density(self) -> Floats:
        """The log of each held-out density, right even where the density underflows."""
        return self._row_values("log_density")

    @property
    def leverage(self) -> Floats:
        """The diagonal of the full fit's hat matrix, for linear models."""
        return self._row_values("leverage")

    @property
    def leverage_one_rows(self) -> list[Any]:
        """The rows of leverage 1, by pandas index or else by place, the largest part of the risk first."""
        return list(self._checked_leverage_one().rows)

    @property
    def leverage_one_share(self) -> float:
        """The share of `risk` that comes from the rows of leverage 1."""
        return self._checked_leverage_one().share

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
            that apply. A 2-D y gets a column for each response, such as `residual_price`, or without
            names `residual_0`, `residual_1` and so on. Where those are Dask arrays, it is a Dask frame.

        Examples
        --------
        >>> from loocore import OLS, laws, loo
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> list(loo(OLS(), X, y).to_frame().columns)
        ['loss', 'prediction', 'residual', 'leverage']
        """
        losses, predictions = self._in_memory("losses"), self._in_memory("predictions")
        frame = frame_of(self.data, self.held, losses, predictions, self.partition)
        return load("dask.dataframe").from_pandas(frame, 1, sort=False) if self.gives_dask else frame

    def _row_values(self, name: str) -> Any:
        values = self._in_memory(name)
        return load("dask.array").from_array(values, name=False) if self.gives_dask else values

    @quietly
    def _densities(self) -> Floats:
        return np.exp(self._in_memory("log_density"))

    def _in_memory(self, name: str) -> Any:
        if name == "folds":
            folds = self.partition
            return folds.labels.copy() if isinstance(folds, Folds) else np.arange(self.n, dtype=np.int32)
        if name == "losses":
            return self.scoring.pointwise(self.held)
        if name == "predictions" and self.held.predictions is None:
            return self._densities()
        if (values := getattr(self.held, name)) is None:
            raise self._lack_of(name)
        return values

    def _lack_of(self, name: str) -> AttributeError:
        return AttributeError(f"a result of {type(self.model).__name__} has no {name}")

    @property
    def method(self) -> str:
        return describe_scheme(self.data, self.partition).capitalize()

    @cached_property
    def units(self) -> Folds | None:
        return independent_units(self.data, self.partition)

    @cached_property
    def error_bar(self) -> ErrorBar:
        return checked_evidence(self).error_bar()

    def _evidence(self) -> Evidence:
        own = Run(self.held, self.risk)
        return Evidence(
            self.model, self.data, self.partition, self.units, self.scoring, own, self.tuning, self.threads
        )

    @cached_property
    def _summaries(self) -> tuple[Accuracy, LeverageOne]:
        """They read the caller's y and weights."""
        self._require_unchanged()
        data, held, loss = self.data, self.held, self.scoring
        return accuracy_of(data, held, loss, self.risk), self._leverage_one()

    def _leverage_one(self) -> LeverageOne:
        return leverage_one_of(self.data, self.held, self.scoring)

    def _serial_correlation(self) -> float | None:
        return serial_correlation(self._in_memory("residuals"), self.data.weights)

    def _accuracy(self, wanted: str) -> Accuracy:
        if self.held.residuals is None:
            raise self._lack_of(wanted)
        return self._summaries[0]

    def _checked_leverage_one(self) -> LeverageOne:
        self._in_memory("leverage")
        return self._summaries[1]

    def _like_a_row_of_y(self, values: Floats) -> float | Floats:
        return float(values[0]) if self._in_memory("residuals").ndim == 1 else values.copy()

    @property
    def _repeats_cheaply(self) -> bool:
        return not self.held.used_blas and self.held.optimism is None

    def _checksums(self) -> tuple[list[int], float]:
        """Of the data and of the held-out values."""
        data, threads = self.data, self.threads
        logs = self.held.log_density
        values = self._in_memory("residuals") if logs is None else np.maximum(logs, -1e30)
        # In the order of memory: going down the columns of a wide X would take ten times as long.
        arrays = (a for a in (data.X, data.y, data.weights) if a is not None and a.size > 0)
        flat = (a.ravel("K") if a.flags.forc else a for a in arrays)
        prints = [fingerprint(a.reshape(len(a), -1), None, None, threads) for a in flat]
        return prints, mean_score(values, data.weights, MAGNITUDE, threads)

    def _is_unchanged(self) -> bool:
        """The arrays are the caller's, but unchanged data have the same fingerprint, and give equal bits."""
        data, threads = self.data, self.threads
        if not self._repeats_cheaply:
            same = self._checksums() == self._first_checksums
            return same and self.scoring.risk(replace(self.held), data, threads) == self.risk
        if self.held.fingerprint is not None and not isinstance(self.scoring, FunctionLoss):
            same = fingerprint(data.X, data.y, data.weights, threads) == self.held.fingerprint
            return same and self.scoring.risk(self.held, data, threads) == self.risk
        held, risk = self._evidence().run(self.partition)
        name = "residuals" if held.log_density is None else "log_density"
        return risk == self.risk and np.array_equal(getattr(held, name), getattr(self.held, name))

    def _require_unchanged(self) -> None:
        try:
            if self._is_unchanged():
                return
        except (FloatingPointError, ValueError):
            pass
        raise ValueError(CHANGED)

    def __repr__(self) -> str:
        lines = [f"{self.method} cross-validation of {brief(self.model)} on {self.n:,} rows"]
        if self.responses is not None:
            lines.append(
                f"{'response' if len(self.responses) == 1 else 'responses'}  {listed(self.responses)}"
            )
        columns_are_responses = self.responses is not None and not self.model.takes_y
        if self.columns and not columns_are_responses:
            lines.append(f"{'column' if len(self.columns) == 1 else 'columns'}  {listed(self.columns)}")
        if self.columns and self.data.sparse is not None:
            sizes = [f"{label(self.columns[f.place])} ({len(f.levels):,})" for f in self.data.sparse.factors]
            lines.append(f"factors and their levels  {listed(sizes)}")
        lines.append(f"{self.loss} risk  {self.risk:.6g}")
        was_summarised = "_summaries" in vars(self)
        summary = self._summary_lines()
        just_checked = not was_summarised and "_summaries" in vars(self)
        return "\n  ".join([*lines, *self._interval_lines(just_checked), *summary, *serial_note(self)])

    def _summary_lines(self) -> list[str]:
        if self.held.residuals is None:
            return []
        try:
            accuracy, leverage_one = self._summaries
        except Exception as error:  # the check calls a user's loss, which may raise anything
            return [f"no RMSE: {error}"]
        return accuracy.lines() + leverage_one.lines()

    def _interval_lines(self, just_checked: bool) -> list[str]:
        """A check of the data can cost a whole run, so one serves the whole print."""
        if "error_bar" in vars(self):
            return [describe(lambda: self.error_bar)]
        evidence = self._evidence()
        if self.tuning is not None and evidence.needs_nesting:
            return [
                f"the risk is optimistic, as {self.tuning.parameters} parameters were selected on these rows",
                f"interval() allows for that, by repeating the search {OUTER_FOLDS} times",
            ]

        def find() -> ErrorBar:
            if just_checked:
                self.error_bar = evidence.error_bar()
            return self.error_bar

        return [describe(find)]


def checked_evidence(result: Result) -> Evidence:
    """What error bars are made from, if the data are as they were."""
    result._require_unchanged()  # noqa: SLF001
    return result._evidence()  # noqa: SLF001


def leverage_one(result: Result) -> LeverageOne:
    """Without a check of the data."""
    return result._leverage_one()  # noqa: SLF001


def frame_of(data: Data, held: HeldOut, losses: Floats, predictions: Floats | None, folds: Scheme) -> Any:
    quantities = {
        "loss": losses,
        "prediction": predictions,
        "residual": held.residuals,
        "log_density": held.log_density,
        "leverage": held.leverage,
        "fold": folds.labels if isinstance(folds, Folds) else None,
    }
    pandas, parts = require("pandas", "pandas"), []
    for name, values in quantities.items():
        if values is not None:
            names = [name] if values.ndim == 1 else [f"{name}_{one}" for one in response_labels(data)]
            parts.append(pandas.DataFrame(values, columns=names, copy=True))
    frame = pandas.concat(parts, axis=1)
    return frame if data.index is None else frame.set_axis(data.index)


def serial_note(result: Result) -> list[str]:
    """A line to print if the rows look dependent and the caller has not said so."""
    if result.held.residuals is None or result.units is not None:
        return []
    if (correlation := result._serial_correlation()) is None:  # noqa: SLF001
        return []
    advice = "if the rows are in time order, pass gap= to loo; if in groups, groups="
    return [f"neighbouring residuals are correlated ({correlation:.2f}): {advice}"]
