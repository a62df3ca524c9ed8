"""Choose a bandwidth or a penalty by cross-validation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore import native
from loocore.crossval import cross_validate, standard_error
from loocore.extras import require
from loocore.folds import as_folds
from loocore.inputs import as_floats, require_finite
from loocore.lazy import cached_property, load
from loocore.losses import SQUARE, FunctionLoss, LossLike, as_loss
from loocore.models.base import Model, check_model
from loocore.quiet import quiet_methods, quietly
from loocore.results import Result
from loocore.tuning import Curve, Search
from loocore.tuning.curve import column_names, smoothness
from loocore.types import Floats, Seed

MAX_GRID = 1_000_000


@quietly
def select(
    model: Model,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    loss: LossLike = None,
    grid: ArrayLike | None = None,
    folds: Any = None,
    rng: Seed = None,
    weights: ArrayLike | None = None,
    per_response: bool = False,
    n_threads: int | None = None,
) -> "Selection":
    """Choose the parameter that `model` leaves as None. Other arguments are as for `loo` and `kfold`.

    Parameters
    ----------
    grid
        The values to try; with several columns, a row of bandwidths for each. By default the search is
        global, over a range that the data set; with several columns it is local, from several starts.
    folds
        By default, leave-one-out. The same folds serve every value.
    per_response
        For `Ridge`: choose a penalty for each column of y.
    """
    check_model(model)
    model._free_parameter()
    data = model._data(X, y, weights)
    search = Search(
        data,
        None if folds is None else as_folds(folds, data, rng),
        as_loss(loss, model._losses),
        None if grid is None else _as_grid(grid),
        per_response,
        native.thread_count(n_threads),
    )
    try:
        selection = Selection(model, search, model._tune(search))
    except FloatingPointError:
        raise data.diagnosis() from None
    _require_no_underflow(selection.risk, search)
    return selection


def _require_no_underflow(risk: float, search: Search) -> None:
    """A risk of 0 is right for a perfect fit, but a tiny y would give it to every fit."""
    y, weights = search.data.y, search.data.weights
    weight = 1.0 if weights is None else min(weights.max(), 1)
    if y is None or isinstance(search.loss, FunctionLoss) or risk * weight >= 1e-300:
        return
    largest, power = np.abs(y).max(), 2 if search.loss.score == SQUARE else 1
    if largest > 0 and largest**power * weight < 1e-280:
        raise ValueError(f"the {search.loss.name} errors underflow float64: rescale y")


def _as_grid(grid: ArrayLike) -> Floats:
    values = np.array(as_floats(grid, "grid"))
    require_finite(values, "grid")
    if not 1 <= len(values) <= MAX_GRID:
        raise ValueError(f"grid has {len(values)} values; it needs from 1 to {MAX_GRID}")
    if values.min() < 0:
        raise ValueError(f"grid has a negative value in row {np.argwhere(values < 0)[0, 0]}")
    return values


@quiet_methods
class Selection:
    """The best model, and the curve that it was chosen on.

    With `per_response`, `grid`, `risks`, `minima` and `at_edge` are lists with an entry for each response.

    Attributes
    ----------
    model
        The model with its parameter filled in.
    risk
        Its cross-validated risk. Having been minimised, it is a little optimistic.
    """

    def __init__(self, model: Model, search: Search, curves: list[Curve]) -> None:
        self.parameter = model._free_parameter()
        self._free, self._search, self._curves = model, search, curves
        self.model = self._model_at([curve.best for curve in curves])
        self.risk = float(np.mean([curve.risk for curve in curves]))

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
        search = self._search
        result = cross_validate(self.model, search.data, search.folds, search.loss, search.threads)
        if not math.isclose(result.risk, self.risk, rel_tol=1e-8, abs_tol=1e-9 * self._variation):
            raise ValueError("the data have changed since select was called; call it again")
        return result

    @cached_property
    def one_standard_error(self) -> Model:
        """The smoothest model on the grid whose risk is within one standard error of the best."""
        losses = self.result.losses.reshape(self.result.n, -1)
        losses = losses if self._search.per_response else losses.mean(axis=1, keepdims=True)
        errors = standard_error(losses, self._search.data.weights)
        near = [c.grid[c.risks <= c.risk + error] for c, error in zip(self._curves, errors, strict=True)]
        return self._model_at([values[smoothness(values).argmax()] for values in near])

    def plot(self) -> Any:
        """A matplotlib figure of the curve and its minima."""
        return load("loocore.plots.selection").plot_curves(
            self._curves, self.parameter, self._search.loss.name
        )

    def to_frame(self) -> Any:
        """The curve as a pandas frame, with a row for each value tried."""
        pandas = require("pandas", "pandas")
        frames = []
        for curve in self._curves:
            names = [self.parameter]
            if curve.grid.ndim == 2:
                names = [f"{self.parameter}[{name}]" for name in column_names(self._search.data)]
            minimum = np.isin(np.arange(len(curve.risks)), curve.minima)
            frames.append(
                pandas.DataFrame(curve.grid, columns=names).assign(risk=curve.risks, minimum=minimum)
            )
        if not self._search.per_response:
            return frames[0]
        return pandas.concat(frames, keys=range(len(frames)), names=["response", None])

    def __repr__(self) -> str:
        folds, first = self._search.folds, self._curves[0]
        method = "leave-one-out" if folds is None else f"{folds.count}-fold cross-validation"
        lines = [f"Selected {self.model!r} by {method}", f"  {self._search.loss.name} risk  {self.risk:.6g}"]
        if len(self._curves) == 1 and len(first.minima) > 1 and first.grid.ndim == 1:
            others = ", ".join(f"{value:.4g}" for value in first.grid[first.minima[1:]])
            lines.append(f"  other minima at {others}")
        if any(curve.at_edge for curve in self._curves):
            lines.append(f"  the best {self.parameter} is at an edge of the range searched")
            if self._search.data.y is None and self._search.grid is None:
                lines.append("  ties or rounding are the usual cause: the criterion rewards a spike on each")
        return "\n".join(lines)

    @property
    def _variation(self) -> float:
        return max(float(np.ptp(curve.risks[np.isfinite(curve.risks)])) for curve in self._curves)

    def _each(self, pick: Callable[[Curve], Any]) -> Any:
        return [pick(curve) for curve in self._curves] if self._search.per_response else pick(self._curves[0])

    def _model_at(self, values: list[Floats]) -> Model:
        return self._free._with_value(np.array(values if self._search.per_response else values[0]).tolist())
