"""Choose a bandwidth or a penalty by cross-validation."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.chunk_protocol import Chunked, read_chunked
from loocore.chunked.evidence import standard_errors
from loocore.chunked.result import ChunkedResult
from loocore.core.curve import Curve, column_names, smoothness
from loocore.core.extras import require
from loocore.core.folds import Folds, numbered
from loocore.core.gathering import NeedsAllRows, gather, holds_dask
from loocore.core.inputs import Data, as_floats, as_numbers, require_finite
from loocore.core.lazy import cached_property
from loocore.core.printing import MOST_SHOWN, brief, listed
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.schemes import Gap, as_scheme, describe_scheme, leave_out, set_groups
from loocore.core.splitters import Splits, stacked
from loocore.core.threads import thread_count
from loocore.core.types import Floats, Seed
from loocore.crossval import scored, standard_error
from loocore.error_bars import Tuning
from loocore.fitted import Fitted
from loocore.losses import SQUARE, FunctionLoss, HeldOut, Loss, LossLike, as_loss
from loocore.models import Model, Search, check_model
from loocore.plots.selection import plot_curves
from loocore.refitting import refit_each
from loocore.results import Result, checked_evidence
from loocore.summaries import least_median_greatest, response_labels

MAX_GRID = 1_000_000


def select(
    model: Model,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    loss: LossLike = None,
    grid: ArrayLike | None = None,
    folds: Any = None,
    groups: ArrayLike | None = None,
    gap: int = 0,
    rng: Seed = None,
    weights: ArrayLike | None = None,
    per_response: bool = False,
    n_threads: int | None = None,
) -> "Selection":
    """Choose the penalty or bandwidth that `model` leaves as None, by exact cross-validation.

    Parameters
    ----------
    model : Model
        Such as `Ridge()`, `KernelDensity()` or `KernelRegression()`.
    X : array_like of shape (n, p) or (n,)
        One row for each observation. A 1-D array is one column. Data frames and Dask data are accepted.
    y : array_like of shape (n,) or (n, m), optional
        The response, or m responses. Leave it out for densities.
    loss : str or callable, optional
        For regression: "squared" (the default), "absolute", or a function `f(y, prediction)` that takes
        whole arrays and returns each row's loss. For densities: "ise" (the default) or "log".
    grid : array_like of shape (k,), (k, p) or (k, p, p), optional
        The values to try: numbers, rows with a bandwidth for each column, or a density's bandwidth matrices.
        By default it scans a range that the data set. Bandwidths for several columns are found by a local
        search, which can miss the best.
    folds : int, array_like of shape (n,) or splitter, optional
        By default, leave-one-out. Otherwise a count, for a random split; one label a row; any
        scikit-learn splitter; or a list of (train, test) pairs. The same folds serve every value.
    groups : array_like of shape (n,), optional
        One label a row, such as a firm or a patient. A group is never split, and intervals take
        groups as the independent units.
    gap : int, default 0
        For rows in time order: row i is predicted without the rows i - gap to i + gap, and intervals
        allow for serial dependence.
    rng : int or numpy.random.Generator, optional
        Seeds the random split.
    weights : array_like of shape (n,), optional
        Each multiplies its row's term in the fit and in the risk. Zero is allowed.
    per_response : bool, default False
        For `Ridge`: choose a penalty for each column of y.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.

    Returns
    -------
    Selection
        The chosen `model`, not yet fitted, with its `risk` and the curve of `risks` over `grid`.

    Raises
    ------
    ValueError
        If the parameter is already set, or the data are constant or hold NaN or infinity.
    TypeError
        If the model has no parameter to choose.

    Notes
    -----
    One factorisation serves every penalty. Each bandwidth costs at most about one cross-validation.
    The chosen risk is a little optimistic; cross-validate `Tuned(model)` for one that is not.

    Examples
    --------
    >>> from loocore import KernelRegression, laws, select
    >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> best = select(KernelRegression(), x, y)
    >>> print(f"{best.model.bandwidth:.2f} {best.risk:.3f}")
    0.14 0.089
    >>> best.model.fit(x, y).predict([-1, 1]).round(1)
    array([-0.8,  1. ])
    """
    check_model(model)
    model.free_parameter()
    if given_dask := holds_dask(X, y, weights):
        scoring, values = as_loss(loss, model.losses), None if grid is None else _as_grid(grid)
        try:
            chunked = read_chunked(
                model, (X, y, weights), n_threads, folds=folds, groups=groups, gap=gap, rng=rng
            )
            return _select_by_chunks(model, chunked, scoring, values, per_response)
        except NeedsAllRows as cause:
            X, y, weights = gather(cause, X=X, y=y, weights=weights)
    data, threads = model.read(X, y, weights), thread_count(n_threads)
    set_groups(data, groups)
    selection = select_on(
        model, data, threads, loss=loss, grid=grid, folds=folds, gap=gap, rng=rng, per_response=per_response
    )
    selection.gives_dask = given_dask and model.by_chunks() is not None
    return selection


@quietly
def _select_by_chunks(
    model: Model, chunked: Chunked, loss: Loss, grid: Floats | None, per_response: bool
) -> "Selection":
    rows = chunked.rows
    folds = None if rows.folds is None else rows.folds.without_rows()
    search = Search(rows.chunks.header, folds, loss, grid, per_response, rows.threads)
    try:
        selection = _ChunkedSelection(model, search, chunked.tune(loss, grid, per_response), chunked)
    except FloatingPointError:
        raise search.data.diagnosis() from None
    count, weight, deviations = chunked.census
    _require_no_underflow(selection.risk, loss, deviations, np.array([weight / count]))
    return selection


@quietly
def select_on(
    model: Model,
    data: Data,
    threads: int,
    *,
    loss: LossLike = None,
    grid: ArrayLike | None = None,
    folds: Any = None,
    gap: int = 0,
    rng: Seed = None,
    per_response: bool = False,
) -> "Selection":
    """`select` on checked input."""
    search = Search(
        data,
        as_scheme(folds, gap, data, rng),
        as_loss(loss, model.losses),
        None if grid is None else _as_grid(grid),
        per_response,
        threads,
    )
    try:
        selection = Selection(model, search, model.tune(search))
    except FloatingPointError:
        raise data.diagnosis() from None
    _require_no_underflow(selection.risk, search.loss, data.y, data.weights)
    return selection


def _retuned(model: Model, search: Search, outer: Folds) -> HeldOut:
    """Held-out values of the whole search. Each inner one keeps what it can of the scheme."""
    data, gap = search.data, search.folds.width if isinstance(search.folds, Gap) else 0
    if data.groups is None and isinstance(search.folds, Folds):
        data = replace(data, groups=search.folds.labels)
    if data.groups is not None and numbered(data.groups).count < 3:
        data = replace(data, groups=None)

    def refit(training: Data, threads: int) -> Fitted:
        inner = replace(search, data=training, folds=leave_out(training, min(gap, len(training.X) // 4)))
        return Selection(model, inner, model.tune(inner)).model.refit(training, threads)

    return refit_each(refit, "the search", data, outer, search.loss, search.threads)


def _require_no_underflow(risk: float, loss: Loss, y: Floats | None, weights: Floats | None) -> None:
    """A risk of 0 is right for a perfect fit, but a tiny y would give it to every fit."""
    weight = 1.0 if weights is None else min(weights.max(), 1)
    if y is None or isinstance(loss, FunctionLoss) or risk * weight >= 1e-300:
        return
    largest, power = np.abs(y).max(), 2 if loss.score == SQUARE else 1
    if largest > 0 and largest**power * weight < 1e-280:
        raise ValueError(f"the {loss.name} errors underflow float64: rescale y")


def _as_grid(grid: ArrayLike) -> Floats:
    values = np.array(as_numbers(grid, "grid"))
    are_matrices = values.ndim == 3
    rows = values.reshape(len(values), math.prod(values.shape[1:])) if are_matrices else values
    require_finite(as_floats(rows, "grid"), "grid")
    if not 1 <= len(values) <= MAX_GRID:
        raise ValueError(f"grid has {len(values)} values; it needs from 1 to {MAX_GRID}")
    given = np.asarray(grid)
    return given.copy() if given.dtype.kind in "iu" else values  # a user's model may need integers


@quiet_methods
class Selection:
    """The best model, and the curve that it was chosen on. `select` returns it.

    With `per_response`, `grid`, `risks`, `minima` and `at_edge` are lists with an entry for each response.

    Attributes
    ----------
    model : Model
        The model with its parameter filled in.
    parameter : str
        That parameter's name.
    risk : float
        Its cross-validated risk. Having been minimised, it is a little optimistic.
    grid : ndarray of shape (k,), (k, p) or (k, p, p)
        The values tried: those given, in their order, or else ascending.
    risks : ndarray of shape (k,)
        The risk at each value; infinite where it overflows. Where the print says that the search allowed
        for ties or left rows out, it is the criterion that did so.
    minima : ndarray
        The value at every local minimum, the chosen one first.
    at_edge : bool
        Whether the choice is at an end of the range.
    one_standard_error : Model
        The smoothest model on the grid whose risk is within one standard error of the best.
    result : Result
        The cross-validation of `model`, whose interval allows for the selection. If the splits are no
        partition, its rows are their test sets, end to end.

    Examples
    --------
    >>> from loocore import KernelRegression, laws, select
    >>> x, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> best = select(KernelRegression(), x, y, grid=[0.01, 0.1, 1])
    >>> print(best.model.bandwidth, best.at_edge)
    0.1 False
    >>> best.risks.round(2)
    array([0.13, 0.09, 0.39])
    """

    gives_dask = False  # whether its result's row values are Dask arrays

    def __init__(self, model: Model, search: Search, curves: list[Curve]) -> None:
        self.parameter = model.free_parameter()
        self._free, self._search, self.curves = model, search, curves
        self.model = self._model_at([curve.best for curve in curves])
        self.risk = float(np.mean([curve.risk for curve in curves]))
        if any(curve.note for curve in curves):  # its criterion is not the risk of all rows
            self.result = self._cross_validate()
            self.risk = self.result.risk

    @property
    def grid(self) -> Any:
        """The values tried: those given, in their order, or else ascending."""
        return self._each(lambda curve: curve.grid)

    @property
    def risks(self) -> Any:
        """The risk at each value of `grid`; infinite where it overflows."""
        return self._each(lambda curve: curve.risks)

    @property
    def minima(self) -> Any:
        """The value at every local minimum, the chosen one first."""
        return self._each(lambda curve: curve.grid[curve.minima])

    @property
    def at_edge(self) -> Any:
        """Whether the choice is at an end of the range, where the criterion is falling or flat."""
        return self._each(lambda curve: curve.at_edge)

    @cached_property
    def result(self) -> Result:
        """The cross-validation of `model`, with its residuals and interval."""
        result = self._cross_validate()
        if not math.isclose(result.risk, self.risk, rel_tol=1e-8, abs_tol=1e-9 * self._variation):
            raise ValueError("the data have changed since select was called; call it again")
        return result

    @cached_property
    def one_standard_error(self) -> Model:
        """The smoothest model on the grid whose risk is within one standard error of the best."""
        errors = self._standard_errors(None)
        near = [c.grid[c.risks <= c.risk + error] for c, error in zip(self.curves, errors, strict=True)]
        return self._model_at([values[smoothness(values).argmax()] for values in near])

    def plot(self, ax: Any = None) -> Any:
        """Draw the risk against the parameter, with its minima and a band. It needs the `plot` extra.

        The band is one standard error of each risk's difference from the chosen value's, on either side.
        It is computed at up to seven values, by a cross-validation each, and interpolated between them.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from loocore import KernelDensity, laws, select
        >>> x = laws.Normal().sample(500, rng=0)
        >>> figure = select(KernelDensity(), x).plot()
        """
        search = self._search
        names = search.data.responses or [f"response {place}" for place in range(len(self.curves))]
        return plot_curves(self.curves, self.parameter, search.loss.name, names, self._standard_errors, ax)

    def to_frame(self) -> Any:
        """The curve as a pandas frame, with a row for each value tried.

        Returns
        -------
        pandas.DataFrame
            Columns for the parameter, its `risk`, and whether it is a local `minimum`. With `per_response`,
            the first level of the index is the response's name, or else its place.

        Examples
        --------
        >>> from loocore import Ridge, laws, select
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> select(Ridge(), X, y, grid=[0.01, 1, 100]).to_frame().round(3)
            alpha   risk  minimum
        0    0.01  1.013     True
        1    1.00  1.013    False
        2  100.00  1.527    False
        """
        pandas = require("pandas", "pandas")
        data, curves = self._search.data, self.curves
        names = [self.parameter]
        if curves[0].grid.ndim == 2:
            names = [f"{self.parameter}[{name}]" for name in column_names(data)]
        elif curves[0].grid.ndim == 3:
            names = [f"{self.parameter}[{a}, {b}]" for a, b in product(column_names(data), repeat=2)]
        values = np.concatenate([curve.grid.reshape(len(curve.grid), -1) for curve in curves])
        places = [np.arange(len(curve.risks)) for curve in curves]
        frame = pandas.DataFrame(values, columns=names).assign(
            risk=np.concatenate([curve.risks for curve in curves]),
            minimum=np.concatenate([np.isin(own, c.minima) for own, c in zip(places, curves, strict=True)]),
        )
        if self._search.per_response:
            responses = pandas.Index(response_labels(data), tupleize_cols=False).repeat(
                list(map(len, places))
            )
            levels = [responses, np.concatenate(places)]
            frame.index = pandas.MultiIndex.from_arrays(levels, names=["response", None])
        return frame

    def __repr__(self) -> str:
        search, first = self._search, self.curves[0]
        method = describe_scheme(search.data, search.folds)
        if not method.startswith("leave"):
            method += " cross-validation"
        lines = [f"Selected {brief(self.model)} by {method}", f"{search.loss.name} risk  {self.risk:.6g}"]
        if len(self.curves) > 1:
            return "\n  ".join(lines + self._lines_for_responses())
        if len(first.minima) > 1 and first.grid.ndim == 1:
            lines.append(
                f"other minima at {listed([f'{value:.4g}' for value in first.grid[first.minima[1:]]])}"
            )
        if first.note:
            lines.append(first.note)
        if first.at_edge:
            lines.append(f"the best {self.parameter} is at an edge of the range searched")
            is_widest = first.minima[0] == len(first.grid) - 1
            if search.data.y is None and search.grid is None and first.grid.ndim < 3 and not is_widest:
                lines.append("the usual cause is rounding: the search stops at half the step")
        return "\n  ".join(lines)

    def _lines_for_responses(self) -> list[str]:
        data, chosen = self._search.data, np.array([curve.best for curve in self.curves])
        names = data.responses or [f"response {place}" for place in range(len(chosen))]
        if len(names) <= MOST_SHOWN:
            values = listed([f"{value:.4g} for {name}" for name, value in zip(names, chosen, strict=True)])
        else:
            least, median, greatest = least_median_greatest(chosen)
            values = (
                f"from {least:.4g} to {greatest:.4g} over {len(names):,} responses, with median {median:.4g}"
            )
        lines = [f"{self.parameter}  {values}"]
        if at_edge := [name for name, curve in zip(names, self.curves, strict=True) if curve.at_edge]:
            lines.append(
                f"the best {self.parameter} is at an edge of the range searched for {listed(at_edge)}"
            )
        return lines

    def _cross_validate(self) -> Result:
        search = self._search
        try:
            held = search.hold_out(self.model)
        except FloatingPointError:
            raise search.data.diagnosis() from None
        if isinstance(search.folds, Splits):
            search = replace(search, data=stacked(search.data, search.folds), folds=search.folds.folds)
        assert not isinstance(search.folds, Splits)
        result = scored(self.model, search.data, search.folds, search.loss, held, search.threads)
        best = self.curves[0].best
        free = len(best) * (len(best) + 1) // 2 if best.ndim == 2 else best.size  # B B' is symmetric
        result.tuning = Tuning(free, partial(_retuned, self._free, search))
        result.gives_dask = self.gives_dask
        return result

    def _standard_errors(self, values: list[Floats] | None) -> Floats:
        """For each curve: of the chosen risk, or of its difference from the risk at one of these values."""
        search, chosen = self._search, self.result
        losses = search.loss.pointwise(chosen.held)
        if values is not None:
            held = search.hold_out(self._model_at(values))
            search.loss.apply(held, search.scored)
            losses = search.loss.pointwise(held) - losses
        losses = losses.reshape(chosen.n, -1)
        losses = losses if search.per_response else losses.mean(axis=1, keepdims=True)
        return standard_error(losses, chosen.data.weights, chosen.units)

    @property
    def _variation(self) -> float:
        return max(float(np.ptp(curve.risks[np.isfinite(curve.risks)])) for curve in self.curves)

    def _each(self, pick: Callable[[Curve], Any]) -> Any:
        return [pick(curve) for curve in self.curves] if self._search.per_response else pick(self.curves[0])

    def _model_at(self, values: list[Floats]) -> Model:
        return self._free.with_value(self._as_one_value(values))

    def _as_one_value(self, values: list[Floats]) -> Any:
        return np.array(values if self._search.per_response else values[0]).tolist()


class _ChunkedSelection(Selection):
    """Its search has no rows: those stay in Dask."""

    def __init__(self, model: Model, search: Search, curves: list[Curve], chunked: Chunked) -> None:
        self._chunked = chunked
        super().__init__(model, search, curves)

    def _cross_validate(self) -> Result:
        chosen = self._chunked.with_value(self._as_one_value([curve.best for curve in self.curves]))
        result = ChunkedResult(self.model, chosen, self._search.loss)
        result.tuning = Tuning(1, None)
        return result

    def _standard_errors(self, values: list[Floats] | None) -> Floats:
        search = self._search
        other = (
            None
            if values is None
            else self._chunked.with_value(self._as_one_value(values)).hold_out(search.loss)
        )
        evidence: Any = checked_evidence(self.result)
        return standard_errors(evidence, other, together=not search.per_response)
