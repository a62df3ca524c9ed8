"""What a model is. docs/extending.md shows how to write one."""

import copy
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loocore.chunk_protocol import Chunked, ChunkedRows, read_chunked
from loocore.core.curve import Curve
from loocore.core.gathering import NeedsAllRows, gather, holds_dask, is_dask, without_rows
from loocore.core.inputs import Data, as_data
from loocore.core.lazy import cached_property
from loocore.core.printing import brief
from loocore.core.schemes import Gap, Scheme
from loocore.core.splitters import Splits
from loocore.core.threads import thread_count
from loocore.core.types import Floats
from loocore.fitted import Fitted, FittedDensity, FittedRegression, FittedSmoother
from loocore.intervals.terms import Effect
from loocore.losses import DENSITY_LOSSES, RESPONSE_LOSSES, HeldOut, Loss
from loocore.own_fits import OwnDensity, OwnFit, checked, read_only
from loocore.refitting import refit_each

__all__ = ["Fitted", "FittedDensity", "FittedRegression", "FittedSmoother", "Model"]


class Form(NamedTuple):
    """The built-in estimator that a model equals, for bounds and for the compiled loop of studies."""

    name: str  # "mean", "ols", "ridge", "stabilized", "density" or "regression"
    intercept: bool = True
    alpha: float | tuple[float, ...] | None = 0.0
    clip: float = math.inf
    stabilizer: float = 0.0
    bandwidth: Any = math.inf
    degree: int = 0
    level: float = math.inf  # of truncation


@dataclass(frozen=True)
class Search:
    """What `select` asks of a model."""

    data: Data
    folds: Scheme | Splits
    loss: Loss
    grid: Floats | None
    per_response: bool
    threads: int

    @cached_property
    def scored(self) -> Data:
        """The rows that get a held-out value."""
        return self.data.take(self.folds.tested) if isinstance(self.folds, Splits) else self.data

    def hold_out(self, model: "Model") -> HeldOut:
        if isinstance(self.folds, Splits):
            self.data.require_finite()
            name = type(model).__name__
            return refit_each(model.refit, name, self.data, self.folds, self.loss, self.threads)
        return model.hold_out(self.data, self.folds, self.loss, self.threads)


# What is true of one way to fit, and so does not pass to a subclass that fits in another way.
_SHORTCUTS = ("predict_held_out", "hold_out", "effects", "tune", "form", "guaranteed_radius", "by_chunks")
_DEFINITIONS = ("fit", "fit_data")


class Model:
    """A way to fit data. To write your own, subclass it and define `fit`.

    `fit(X, y)` gets a float64 matrix and the response, and returns any object with `predict(X)`. If it also
    takes `weights`, so do the verbs. That is enough for `loo`, `kfold`, intervals and `compare`, which refit.
    `predict_held_out` is an optional closed form that spares the refits.

    The other methods are family hooks, by which the built-in models plug in. They take the package's own
    checked types, and may change between releases.

    Attributes
    ----------
    takes_y : bool
        False for a density, whose `fit(X)` returns an object with `log_density(X)`.
    tunable : str or None
        The field of a dataclass that `select` may fill in from a `grid`.

    Examples
    --------
    >>> import numpy as np
    >>> from types import SimpleNamespace
    >>> from loocore import Model, loo
    >>> class Median(Model):
    ...     def fit(self, X, y):
    ...         return SimpleNamespace(predict=lambda new: np.full(len(new), np.median(y)))
    >>> loo(Median(), [0, 1, 2, 3], [1, 2, 3, 10]).predictions
    array([3., 3., 2., 2.])
    """

    takes_y: ClassVar[bool] = True
    tunable: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        """Drop the shortcuts that a subclass inherits from a parent whose values it may have changed."""
        own, parents = vars(cls), [vars(parent) for parent in cls.__mro__[1:] if parent is not Model]
        if not any(name in parent for parent in parents for name in _DEFINITIONS):
            return
        stale: tuple[str, ...] = ()
        if any(name in own for name in _DEFINITIONS):
            stale = _SHORTCUTS
        elif "hold_out" in own or "predict_held_out" in own:
            stale = "hold_out", "form", "by_chunks"
        elif any(name in own for name in ("read", "effects", "tune")):
            stale = ("by_chunks",)
        for name in stale:
            if name not in own:
                setattr(cls, name, vars(Model)[name])

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        n_threads: int | None = None,
    ) -> Any:
        """Fit the model on all rows. The model itself does not change.

        Parameters
        ----------
        X : array_like of shape (n, p) or (n,)
            One row for each observation. A 1-D array is one column. Data frames and Dask data are accepted.
        y : array_like of shape (n,) or (n, m), optional
            The response, or m responses. Leave it out for `Mean` and for densities.
        weights : array_like of shape (n,), optional
            Each multiplies its row's term in the fit. Zero is allowed.
        n_threads : int, optional
            By default, the CPUs that the process may use. It never changes the result.

        Returns
        -------
        Fitted
            It has `predict`. A density also has `log_density`, and a line `slope` and `intercept`.
            docs/guide.md lists which fits have `standard_error`, `derivative` and `plot`.

        Examples
        --------
        >>> from loocore import OLS
        >>> OLS().fit([0, 1, 2], [1, 3, 5]).predict([3, 4]).round(2)
        array([7., 9.])
        """
        if holds_dask(X, y, weights):
            try:
                return _fit_by_chunks(read_chunked(self, (X, y, weights), n_threads, min_rows=1), X)
            except NeedsAllRows as cause:
                X, y, weights = gather(cause, X=X, y=y, weights=weights)
        data = self.read(X, y, weights, min_rows=1)
        threads = thread_count(n_threads)
        try:
            fitted = self.fit_data(data, threads)
        except FloatingPointError:
            raise data.diagnosis() from None
        fitted.keep_input(X, data, threads)
        return fitted

    def predict_held_out(
        self, X: Floats, y: Floats | None, folds: NDArray[np.int32] | None, weights: Floats | None
    ) -> ArrayLike | None:
        """Define this in your own model to give the held-out values in closed form, without refits.

        Parameters
        ----------
        X : ndarray of shape (n, p)
        y : ndarray of shape (n,) or (n, m), or None for a density
        folds : ndarray of shape (n,), or None for leave-one-out
            Each row's fold, numbered from 0.
        weights : ndarray of shape (n,), or None

        Returns
        -------
        array_like or None
            Each row's prediction, or log density, from the fit without its fold. None asks for refits.

        Examples
        --------
        >>> from loocore import Model, loo
        >>> class Average(Model):  # its fit is left out here
        ...     def predict_held_out(self, X, y, folds, weights):
        ...         if folds is None and weights is None:
        ...             return (y.sum() - y) / (len(y) - 1)
        >>> loo(Average(), [0, 1, 2], [1, 2, 6]).predictions
        array([4. , 3.5, 1.5])
        """
        return None

    @property
    def losses(self) -> dict[str, Loss]:
        """Those that it takes by name, the default first."""
        return RESPONSE_LOSSES if self.takes_y else _LOSSES_WITHOUT_INTEGRAL

    def read(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        """Family hook: check the input. A model that scores X itself sets `y` to it.

        Parameters
        ----------
        X : array_like
        y, weights : array_like or None
        min_rows : int, default 2

        Returns
        -------
        Data

        Examples
        --------
        >>> from loocore import OLS
        >>> OLS().read([0, 1, 2], [1, 3, 5], None).X.shape
        (3, 1)
        """
        if (y is not None) != self.takes_y:
            raise TypeError(f"{type(self).__name__} {'needs a response y' if self.takes_y else 'takes no y'}")
        return as_data(X, y, weights, min_rows)

    def fit_data(self, data: Data, threads: int) -> Fitted:
        """Family hook: `fit` on checked input. It raises FloatingPointError on NaN, infinity or overflow.

        Parameters
        ----------
        data : Data
        threads : int

        Returns
        -------
        Fitted

        Examples
        --------
        >>> from loocore import OLS
        >>> OLS().fit_data(OLS().read([0, 1, 2], [1, 3, 5], None), 1).slope.round(2)
        array([2.])
        """
        raise TypeError(f"{type(self).__name__} must define fit(X, y)")

    def refit(self, data: Data, threads: int) -> Fitted:
        """Family hook: fit by whichever of `fit` and `fit_data` defines this model.

        Parameters
        ----------
        data : Data
        threads : int

        Returns
        -------
        Fitted

        Examples
        --------
        >>> from loocore import OLS
        >>> OLS().refit(OLS().read([0, 1, 2], [1, 3, 5], None), 1).slope.round(2)
        array([2.])
        """
        if type(self).fit is Model.fit:
            return self.fit_data(data, threads)
        data.require_finite()
        arrays = [read_only(data.X), read_only(data.y)] if self.takes_y else [read_only(data.X)]
        fresh = copy.deepcopy(self)  # a fit that keeps state must not carry rows into the next
        if data.weights is None:
            fitted = fresh.fit(*arrays)
        elif takes_argument(self.fit, "weights"):
            fitted = fresh.fit(*arrays, weights=read_only(data.weights))
        else:
            raise TypeError(f"{type(self).__name__}.fit takes no weights: give it an argument of that name")
        return (OwnDensity if data.y is None else OwnFit)(fitted, type(self).__name__, data.X.shape[1])

    def hold_out(self, data: Data, folds: Scheme, loss: Loss, threads: int) -> HeldOut:
        """Family hook: each row's values under the fit without its fold. It raises as `fit_data` does.

        Parameters
        ----------
        data : Data
        folds : Folds, Gap, or None for leave-one-out
        loss : Loss
        threads : int

        Returns
        -------
        HeldOut

        Examples
        --------
        >>> from loocore import Mean
        >>> data = Mean().read([1, 2, 6], None, None)
        >>> Mean().hold_out(data, None, Mean().losses["squared"], 1).predictions.round(2)
        array([4. , 3.5, 1.5])
        """
        data.require_finite()
        if self.tunable is not None and getattr(self, self.tunable, None) is None:
            raise ValueError(
                f"{type(self).__name__} has no {self.tunable}: give one, or let select choose it"
            )
        given = None
        if not isinstance(folds, Gap):
            labels = None if folds is None else folds.labels
            given = self.predict_held_out(*map(read_only, (data.X, data.y, labels, data.weights)))
        if given is None:
            return refit_each(self.refit, type(self).__name__, data, folds, loss, threads)
        source = f"{type(self).__name__}.predict_held_out"
        held = HeldOut.of(checked(given, source, len(data.X), is_log=data.y is None), data)
        held.optimism = 1.0
        if loss.adds_integral:
            whole: Any = self.refit(data, threads)
            held.offset = whole.squared_integral(threads)
        return held

    def effects(self, data: Data, held: HeldOut, loss: Loss, threads: int) -> list[Effect]:
        """Family hook: how each row moves the others' leave-one-out fits, for intervals. No weight is zero.

        Parameters
        ----------
        data : Data
        held : HeldOut
        loss : Loss
        threads : int

        Returns
        -------
        list of Effect
            Empty if they are not known.

        Examples
        --------
        >>> from loocore import Mean, loo
        >>> result = loo(Mean(), [1, 2, 6])
        >>> len(Mean().effects(result.data, result.held, result.scoring, 1))
        1
        """
        return []

    def free_parameter(self) -> str:
        """Family hook: the name of the parameter that `select` is to choose. It raises if there is none.

        Returns
        -------
        str

        Examples
        --------
        >>> from loocore import Ridge
        >>> Ridge().free_parameter()
        'alpha'
        """
        if self.tunable is None:
            name = type(self).__name__
            raise TypeError(f"{name} has no parameter to select; use compare to choose between models")
        if not (is_dataclass(self) and hasattr(self, self.tunable)):
            raise TypeError(f"{type(self).__name__} must be a dataclass with the field {self.tunable!r}")
        if getattr(self, self.tunable) is not None:
            raise ValueError(
                f"select chooses the parameter left as None, but {brief(self)} has its {self.tunable}"
            )
        return self.tunable

    def with_value(self, value: Any) -> "Model":
        """Family hook: a copy with the free parameter filled in.

        Parameters
        ----------
        value : float or tuple of float

        Returns
        -------
        Model

        Examples
        --------
        >>> from loocore import Ridge
        >>> Ridge().with_value(2.0)
        Ridge(alpha=2.0, intercept=True)
        """
        return replace(self, **{self.free_parameter(): value})  # type: ignore[type-var]

    def risk_at(self, value: Any, search: Search) -> float:
        """Family hook: the cross-validated risk at one value of the free parameter.

        Parameters
        ----------
        value : float or tuple of float
        search : Search

        Returns
        -------
        float
            Infinite where it overflows.

        Examples
        --------
        >>> from loocore import Ridge, models
        >>> data, loss = Ridge().read([0, 1, 2], [1, 3, 4], None), Ridge().losses["squared"]
        >>> print(f"{Ridge().risk_at(1.0, models.Search(data, None, loss, None, False, 1)):.2f}")
        1.75
        """
        risk = search.loss.risk(search.hold_out(self.with_value(value)), search.scored, search.threads)
        return risk if math.isfinite(risk) else math.inf

    def tune(self, search: Search) -> list[Curve]:
        """Family hook: the risk against the free parameter. It raises as `fit_data` does.

        Parameters
        ----------
        search : Search

        Returns
        -------
        list of Curve
            One curve, or one for each response.

        Examples
        --------
        >>> from loocore import Ridge, models
        >>> data, loss = Ridge().read([0, 1, 2], [1, 3, 4], None), Ridge().losses["squared"]
        >>> len(Ridge().tune(models.Search(data, None, loss, None, False, 1)))
        1
        """
        if search.per_response:
            raise ValueError("per_response is for Ridge")
        if search.grid is None:
            raise ValueError(f"select needs a grid for {type(self).__name__}")
        values = [tuple(point) if search.grid.ndim == 2 else point for point in search.grid.tolist()]
        return [Curve.through(search.grid, np.array([self.risk_at(value, search) for value in values]))]

    def form(self) -> Form | None:
        """Family hook: the built-in estimator that the model equals, for bounds and compiled studies.

        Returns
        -------
        Form or None

        Examples
        --------
        >>> from loocore import Ridge
        >>> Ridge(1.0).form().name
        'ridge'
        """
        return None

    def by_chunks(self) -> Callable[[ChunkedRows], Chunked] | None:
        """Family hook: what works on Dask data chunk by chunk. Without it, they are gathered if they fit.

        Returns
        -------
        callable or None

        Examples
        --------
        >>> from loocore import KernelDensity, OLS
        >>> OLS().by_chunks() is None, KernelDensity(1).by_chunks() is None
        (False, True)
        """
        return None

    def guaranteed_radius(self, data: Data, held: HeldOut, loss: Loss, alpha: float) -> float:
        """Family hook: the radius of `Result.density_radius`, which fails with probability alpha.

        Parameters
        ----------
        data : Data
        held : HeldOut
        loss : Loss
        alpha : float

        Returns
        -------
        float

        Examples
        --------
        >>> from loocore import KernelDensity, laws, loo
        >>> result = loo(KernelDensity(0.3), laws.Normal().sample(500, rng=0))
        >>> print(f"{result.model.guaranteed_radius(result.data, result.held, result.scoring, 0.05):.2f}")
        0.21
        """
        raise ValueError('density_radius needs KernelDensity and loss "ise" or "density"; use interval()')


_LOSSES_WITHOUT_INTEGRAL = {name: loss for name, loss in DENSITY_LOSSES.items() if not loss.adds_integral}


def _fit_by_chunks(chunked: Chunked, X: ArrayLike) -> Fitted:
    header = chunked.rows.chunks.header
    try:
        fitted = chunked.fit()
    except FloatingPointError:
        raise header.diagnosis() from None
    fitted.keep_input(without_rows(X) if is_dask(X) else X, header, chunked.rows.threads)
    return fitted


def check_model(model: object) -> None:
    if isinstance(model, Model):
        return
    if isinstance(model, type) and issubclass(model, Model):
        raise TypeError(f"model must be an instance: write {model.__name__}(), not {model.__name__}")
    name = model.__name__ if isinstance(model, type) else type(model).__name__
    if hasattr(model, "fit"):
        raise TypeError(f"{name} is not a loocore model; wrap it, as in Refit({name}())")
    raise TypeError(f"model must be a loocore model such as OLS(), not {name}")


def takes_argument(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())
