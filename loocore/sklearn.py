"""scikit-learn estimators that choose their parameter by exact cross-validation."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.extras import require
from loocore.core.folds import Folds
from loocore.core.inputs import (
    Data,
    as_data,
    as_floats,
    as_numbers,
    column_names,
    common_index,
    require_finite,
    row_index,
)
from loocore.core.quiet import quiet_methods
from loocore.core.schemes import set_groups
from loocore.core.splitters import Splits, read_splitter
from loocore.core.types import Floats
from loocore.crossval import kfold, loo
from loocore.linear.ridge import Ridge
from loocore.losses import LossLike
from loocore.models import Model
from loocore.selection import select
from loocore.smoothing.models import KernelDensity, KernelRegression

if not TYPE_CHECKING:
    require("sklearn", "sklearn")

from sklearn import config_context, linear_model
from sklearn.base import BaseEstimator, DensityMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

__all__ = ["KernelDensityCV", "KernelRegressionCV", "RidgeCV"]

_Method = TypeVar("_Method", bound=Callable[..., Any])

_LOSS_OF_SCORING = {
    None: "squared",
    "neg_mean_squared_error": "squared",
    "neg_mean_absolute_error": "absolute",
}


def _read(values: Any, name: str) -> Floats:
    """Convert as the verbs do: scikit-learn would read dates, text and masked values as numbers.

    The errors add the words that scikit-learn's estimator checks look for.
    """
    try:
        return as_numbers(values, name)
    except TypeError as error:
        raise TypeError(f"{error}. The argument must be dense: no strings or dates, only numbers") from None
    except ValueError as error:
        if isinstance(values, np.ndarray) and values.dtype.kind == "c":
            raise ValueError(f"{error}. Complex data not supported") from None
        raise


def _read_table(X: Any, min_rows: int) -> Floats:
    """NaN and infinity are left to the kernels, which find them without a pass of their own."""
    table = _read(X, "X")
    if table.ndim != 2 or len(table) < min_rows or table.size == 0:
        # For its error alone: it costs more than a small fit.
        check_array(table, ensure_min_samples=min_rows, ensure_all_finite=False, input_name="X")
    return table


def _read_data(X: Any, y: Any, weights: Any, min_rows: int) -> Data:
    table = _read_table(X, min_rows)
    response = None if y is None else _read(y, "y")
    common_index(X=row_index(X), y=row_index(y), sample_weight=row_index(weights))
    if weights is not None:
        weights = _read(np.full(len(table), weights) if np.isscalar(weights) else weights, "sample_weight")
        if not weights.any():
            raise ValueError("sample_weight is zero in every row")
    return as_data(table, response, weights, min_rows)


def _naming_columns(method: _Method) -> _Method:
    """On failure, name the frame's column at fault, which the converted array cannot."""

    @functools.wraps(method)
    def checked(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        try:
            return method(self, X, *args, **options)
        except ValueError:
            if (columns := column_names(X)) is not None:
                require_finite(as_floats(X, "X"), "X", columns)
            raise

    return cast(_Method, checked)


def _as_argument(splits: Folds | Splits | None) -> Any:
    """For the `folds` of a verb."""
    if splits is None:
        return None
    return splits.pairs if isinstance(splits, Splits) else splits.labels


class _Estimator(BaseEstimator):
    cv: Any
    _fitted: Any
    _learned: ClassVar[str]  # the attribute that shows that it has been fitted

    def get_metadata_routing(self) -> Any:
        """What `fit` asks for under metadata routing: `groups` if `cv` does, unless `set_fit_request` says.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest

        Examples
        --------
        >>> from sklearn.model_selection import GroupKFold
        >>> from loocore.sklearn import RidgeCV
        >>> RidgeCV(cv=GroupKFold()).get_metadata_routing().fit.requests["groups"]
        True
        """
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.cv).split.requests.get("groups", False)
            request.fit.add_request(param="groups", alias=wanted)
        return request

    def _training_data(self, X: Any, y: Any, weights: Any) -> Data:
        data = _read_data(X, y, weights, min_rows=2)
        validate_data(self, X, y, skip_check_array=True)
        return data

    def _points(self, X: Any) -> Floats:
        check_is_fitted(self, self._learned)
        points = _read_table(X, min_rows=1)
        validate_data(self, X, reset=False, skip_check_array=True)
        return points

    def _splits(self, data: Data, X: Any, y: Any, groups: Any) -> Folds | Splits | None:
        """Those of `cv`, which sees the caller's own arguments. With no `cv`, `data` gets the groups."""
        common_index(X=row_index(X), y=row_index(y), groups=row_index(groups))
        if self.cv is None:
            set_groups(data, groups)
            return None
        check_consistent_length(data.X, groups)
        options = {} if groups is None else {"groups": groups}
        drawn = iter(check_cv(self.cv).split(X, y, **options))
        return read_splitter(drawn, data, must_partition=False)


class _Regressor(MultiOutputMixin, RegressorMixin):
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R^2 of the predictions.

        Parameters
        ----------
        X : array_like of shape (n, p)
            The test rows.
        y : array_like of shape (n,) or (n, m)
            Their responses.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.

        Returns
        -------
        float
            1 for a perfect fit. With several responses, the mean of theirs.

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import RidgeCV
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> print(f"{RidgeCV().fit(X[:150], y[:150]).score(X[150:], y[150:]):.2f}")
        0.85
        """
        data = _read_data(X, y, sample_weight, min_rows=1)
        return r2_score(data.y, self.predict(X), sample_weight=data.weights)


class _Echo(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given as X, as scikit-learn does under leave-one-out."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions

    def decision_function(self, predictions: Floats) -> Floats:
        return predictions


def _score(scorer: Any, truth: Floats | None, predictions: Floats, weights: Floats | None) -> float:
    options = {} if weights is None else {"sample_weight": weights}
    return float(scorer(_Echo(), predictions, truth, **options))


def _test_predictions(model: Model, data: Data, folds: Folds | Splits) -> Iterator[tuple[Data, Floats]]:
    """Each split's test rows, with their predictions. A partition needs no refits."""
    if isinstance(folds, Splits):
        for train, test in folds.pairs:
            training, tested = data.take(train), data.take(test)
            yield tested, model.fit(training.X, training.y, weights=training.weights).predict(tested.X)
    else:
        predictions = kfold(model, data.X, data.y, folds=folds.labels, weights=data.weights).predictions
        order, starts = folds.groups
        for test in np.split(order, starts[1:-1]):
            yield data.take(test), predictions[test]


def _best(alphas: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """The first best penalty, and its score, for each column of `scores`."""
    if np.isnan(scores).all(axis=0).any():
        raise ValueError(
            "the score is NaN at every penalty: the scorer failed, or is undefined, as R^2 is on one row"
        )
    return alphas[np.nanargmax(scores, axis=0)], np.nanmax(scores, axis=0)


@quiet_methods
class RidgeCV(_Regressor, _Estimator):
    """A replacement for `sklearn.linear_model.RidgeCV` on dense data, with its arguments and attributes.

    Parameters
    ----------
    alphas : array_like of shape (k,) or None, default (0.1, 1.0, 10.0)
        The penalties to try. None searches all penalties for the least mean squared or absolute error.
    fit_intercept : bool, default True
        Whether to fit one. It is not penalised.
    scoring : str or callable, optional
        A scorer or its name. By default the negative mean squared error, or R^2 with `cv` and `alphas`.
        With `cv`, a callable gets each fold's fitted `Ridge` and its rows of X and y, which takes refits.
    cv : int, splitter or iterable of splits, optional
        By default, leave out one row, or one of the `groups` of `fit`. A count gives unshuffled folds.
    gcv_mode : {None, "auto", "svd", "eigen"}, default None
        Has no effect: the method follows from the data.
    store_cv_results : bool, default False
        Whether to keep `cv_results_`. It needs `cv=None` and a list of `alphas`.
    alpha_per_target : bool, default False
        Choose a penalty for each response. It needs `cv=None`.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (m,)
        The chosen penalty and its score; with `alpha_per_target`, one for each response.
    coef_ : ndarray of shape (p,) or (m, p)
        The slopes, fitted on all rows.
    intercept_ : float or ndarray of shape (m,)
        It is 0 without `fit_intercept`.
    cv_results_ : ndarray of shape (n, k) or (n, m, k)
        Each row's weighted squared error at each penalty, or with `scoring` its prediction.

    Examples
    --------
    >>> from loocore import laws
    >>> from loocore.sklearn import RidgeCV
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> ridge = RidgeCV(alphas=[0.01, 1, 100]).fit(X, y)
    >>> print(ridge.alpha_, ridge.coef_.round(2))
    0.01 [ 0.95 -1.88]
    """

    alpha_: Any  # like best_score_, an array with alpha_per_target and otherwise a float
    best_score_: Any
    _as_fitted: tuple[Floats, Floats] | None = None  # copies of coef_ and intercept_, which users may edit
    _learned = "coef_"

    def __init__(
        self,
        alphas: ArrayLike | None = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    @_naming_columns
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> "RidgeCV":
        """Choose the penalty by cross-validation, and fit with it on all rows.

        Parameters
        ----------
        X : array_like of shape (n, p)
            Dense and finite.
        y : array_like of shape (n,) or (n, m)
            The response, or m responses.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.
        groups : array_like of shape (n,), optional
            One label a row, for `cv`. With `cv=None`, one group is left out at a time.

        Returns
        -------
        RidgeCV
            This estimator.

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import RidgeCV
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> RidgeCV().fit(X, y).coef_.round(2)
        array([ 0.95, -1.88])
        """
        self._check_options()
        data = self._training_data(X, y, sample_weight)
        assert data.y is not None
        folds = self._splits(data, X, y, groups)
        per_target = bool(self.alpha_per_target) and data.y.size > len(data.y)
        alphas = None if self.alphas is None else as_floats(np.atleast_1d(self.alphas), "alphas")
        if alphas is not None and (alphas.ndim != 1 or len(alphas) == 0):
            raise ValueError(f"alphas must list at least one penalty; its shape is {alphas.shape}")
        if alphas is not None and not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(f"alphas must be finite and not negative; it is {self.alphas!r}")
        if alphas is None or (folds is None and self._loss and not self.store_cv_results):
            alpha, score = self._by_selection(data, folds, alphas, per_target)
        elif folds is None:
            alpha, score = self._by_leaving_out(data, alphas, per_target)
        elif self._needs_refits(data):
            alpha, score = self._by_refits(X, y, data, folds, alphas)
        else:
            alpha, score = self._by_splits(data, folds, alphas)
        self.alpha_, self.best_score_ = (alpha, score) if per_target else (alpha.item(), score.item())

        self._fitted = Ridge(self.alpha_, self.fit_intercept).fit(data.X, data.y, weights=data.weights)
        slope = self._fitted.slope
        self.coef_ = slope.T if data.y.size > len(data.y) else slope.ravel()
        self.intercept_ = self._fitted.intercept if self.fit_intercept else 0.0
        self._as_fitted = np.copy(self.coef_), np.copy(self.intercept_)
        return self

    @_naming_columns
    def predict(self, X: ArrayLike) -> Floats:
        """The fitted value at each row.

        Parameters
        ----------
        X : array_like of shape (k, p)
            The points, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import RidgeCV
        >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
        >>> RidgeCV().fit(X, y).predict([[1, 0], [0, 1]]).round(2)
        array([ 0.95, -1.88])
        """
        points = self._points(X)
        if self._is_unedited():  # the fit itself avoids the cancellation of the formula below
            predictions = self._fitted.predict(points)
            return predictions.ravel() if np.ndim(self.coef_) == 1 else predictions
        require_finite(points, "X")
        return points @ np.transpose(self.coef_) + self.intercept_

    def _is_unedited(self) -> bool:
        if self._as_fitted is None:
            return False
        coef, intercept = self._as_fitted
        return np.array_equal(self.coef_, coef) and np.array_equal(self.intercept_, intercept)

    @property
    def _loss(self) -> str | None:
        return None if callable(self.scoring) else _LOSS_OF_SCORING.get(self.scoring)

    def _check_options(self) -> None:
        if self.gcv_mode not in (None, "auto", "svd", "eigen"):
            raise ValueError(f"gcv_mode must be None, 'auto', 'svd' or 'eigen', not {self.gcv_mode!r}")
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise TypeError(f"scoring must be None, a name or a scorer, not {self.scoring!r}")
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise ValueError("store_cv_results and alpha_per_target need cv=None")
        if self.alphas is None and self.store_cv_results:
            raise ValueError("store_cv_results needs a list of alphas")
        if self.alphas is None and not self._loss:
            raise ValueError(f"with alphas=None, scoring must be one of {list(_LOSS_OF_SCORING)}")

    def _by_selection(
        self, data: Data, folds: Folds | Splits | None, alphas: Floats | None, per_target: bool
    ) -> tuple[Floats, Floats]:
        """One factorisation serves every penalty."""
        best = select(
            Ridge(intercept=self.fit_intercept), data.X, data.y, loss=self._loss, grid=alphas,
            folds=_as_argument(folds), groups=data.groups, weights=data.weights, per_response=per_target,
        )  # fmt: skip
        curves = best.curves
        # On a grid scikit-learn gives a tie to the first penalty.
        chosen = [(c, c.minima[0] if alphas is None else c.risks.argmin()) for c in curves]
        alpha, risk = np.array([(curve.grid[place], curve.risks[place]) for curve, place in chosen]).T
        # Its default score divides the weighted sum by the number of rows.
        scale = data.weights.mean() if self.scoring is None and data.weights is not None else 1.0
        return alpha, -scale * risk

    def _needs_refits(self, data: Data) -> bool:
        """Whether the scorer may need more than held-out predictions, or cannot take the given weights."""
        return callable(self.scoring) or (self.scoring == "neg_max_error" and data.weights is not None)

    def _by_refits(
        self, X: Any, y: Any, data: Data, folds: Folds | Splits, alphas: Floats
    ) -> tuple[Floats, Floats]:
        """The grid search that scikit-learn's RidgeCV runs, on the caller's own X and y."""
        data.require_finite()
        ridge = linear_model.Ridge(fit_intercept=self.fit_intercept)
        splits = folds.pairs if isinstance(folds, Splits) else PredefinedSplit(folds.labels)
        search = GridSearchCV(ridge, {"alpha": alphas}, scoring=self.scoring, cv=splits, refit=False)
        with config_context(enable_metadata_routing=False):  # the weights go to the fits and the scorer
            search.fit(X, y, sample_weight=data.weights)
        return _best(alphas, search.cv_results_["mean_test_score"][:, None])

    def _by_splits(self, data: Data, folds: Folds | Splits, alphas: Floats) -> tuple[Floats, Floats]:
        """The mean of the splits' scores, as in scikit-learn."""
        scorer = get_scorer("r2" if self.scoring is None else self.scoring)
        data.require_finite()

        def score(test: Data, predictions: Floats) -> float:
            return _score(scorer, test.y, predictions, test.weights)

        scores = [
            np.mean(
                [score(*part) for part in _test_predictions(Ridge(alpha, self.fit_intercept), data, folds)]
            )
            for alpha in alphas
        ]
        return _best(alphas, np.array(scores)[:, None])

    def _by_leaving_out(self, data: Data, alphas: Floats, per_target: bool) -> tuple[Floats, Floats]:
        """One score of all rows' held-out predictions."""
        y, weights = np.asarray(data.y), data.weights

        def score(truth: Floats, predictions: Floats) -> float:
            return _score(get_scorer(self.scoring), truth, predictions, weights)

        if self.store_cv_results:
            self.cv_results_ = np.empty((*y.shape, len(alphas)))
        scores = np.empty((len(alphas), y.shape[1] if per_target else 1))
        for place, alpha in enumerate(alphas):
            result = loo(Ridge(alpha, self.fit_intercept), data.X, y, groups=data.groups, weights=weights)
            if self.scoring is None:
                values = result.losses if weights is None else (result.losses.T * weights).T
                scores[place] = -values.mean(axis=0 if per_target else None)
            else:
                values = result.predictions
                scores[place] = list(map(score, y.T, values.T)) if per_target else score(y, values)
            if self.store_cv_results:
                self.cv_results_[..., place] = values
        return _best(alphas, scores)


class _KernelEstimator(_Estimator):
    bandwidths: ArrayLike | None
    loss: LossLike
    _learned = "bandwidth_"

    def _select(self, model: Model, data: Data, splits: Folds | Splits | None) -> None:
        best = select(
            model, data.X, data.y, loss=self.loss, grid=self.bandwidths,
            folds=_as_argument(splits), groups=data.groups, weights=data.weights,
        )  # fmt: skip
        bandwidth = getattr(best.model, best.parameter)
        self.bandwidth_ = np.array(bandwidth) if isinstance(bandwidth, tuple) else bandwidth
        self.best_score_ = -best.risk
        self._fitted = best.model.fit(data.X, data.y, weights=data.weights)


@quiet_methods
class KernelDensityCV(DensityMixin, _KernelEstimator):
    """A Gaussian kernel density whose bandwidth is chosen by cross-validation.

    Parameters
    ----------
    bandwidths : array_like of shape (k,) or (k, p), optional
        The values to try. By default `select` searches for a bandwidth for each column.
    loss : {"ise", "log"}, default "ise"
        Integrated squared error, or minus the log likelihood that `score` measures.
    cv : int, splitter or iterable of splits, optional
        By default, leave out one row, or one of the `groups` of `fit`. A count gives unshuffled folds.

    Attributes
    ----------
    bandwidth_ : float or ndarray of shape (p,)
        The chosen standard deviation of the kernel, in the data's units.
    best_score_ : float
        Minus its cross-validated risk.

    Examples
    --------
    >>> from loocore import laws
    >>> from loocore.sklearn import KernelDensityCV
    >>> X = laws.Normal().sample(500, rng=0)[:, None]
    >>> print(f"{KernelDensityCV().fit(X).bandwidth_:.2f}")
    0.35
    """

    def __init__(self, bandwidths: ArrayLike | None = None, *, loss: str = "ise", cv: Any = None) -> None:
        self.bandwidths = bandwidths
        self.loss = loss
        self.cv = cv

    @_naming_columns
    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> "KernelDensityCV":
        """Choose the bandwidth by cross-validation, and fit with it on all rows.

        Parameters
        ----------
        X : array_like of shape (n, p)
            Dense and finite.
        y : array_like, optional
            Only `cv` sees it.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.
        groups : array_like of shape (n,), optional
            One label a row, for `cv`. With `cv=None`, one group is left out at a time.

        Returns
        -------
        KernelDensityCV
            This estimator.

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelDensityCV
        >>> X = laws.Normal().sample(500, rng=0)[:, None]
        >>> KernelDensityCV([0.03, 0.3, 3]).fit(X).bandwidth_
        0.3
        """
        data = self._training_data(X, None, sample_weight)
        self._select(KernelDensity(), data, self._splits(data, X, y, groups))
        return self

    @_naming_columns
    def score_samples(self, X: ArrayLike) -> Floats:
        """The log density at each row.

        Parameters
        ----------
        X : array_like of shape (k, p)
            The points, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (k,)

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelDensityCV
        >>> X = laws.Normal().sample(500, rng=0)[:, None]
        >>> KernelDensityCV().fit(X).score_samples([[0], [2]]).round(1)
        array([-1. , -2.8])
        """
        points = self._points(X)
        return self._fitted.log_density(points)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The total log likelihood of some rows.

        Parameters
        ----------
        X : array_like of shape (k, p)
            The test rows.
        y : None
            Ignored.

        Returns
        -------
        float

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelDensityCV
        >>> X = laws.Normal().sample(500, rng=0)[:, None]
        >>> print(f"{KernelDensityCV().fit(X[:400]).score(X[400:]):.0f}")
        -148
        """
        return float(self.score_samples(X).sum())


@quiet_methods
class KernelRegressionCV(_Regressor, _KernelEstimator):
    """Gaussian kernel regression whose bandwidth is chosen by cross-validation.

    Parameters
    ----------
    bandwidths : array_like of shape (k,) or (k, p), optional
        The values to try. By default `select` searches for a bandwidth for each column.
    stabilizer : float, default 0
        Shrinks predictions to 0 where rows are sparse, as in `KernelRegression`.
    degree : {0, 1}, default 0
        0 fits a kernel-weighted mean. 1 fits a line, and takes no stabilizer.
    loss : str or callable, default "squared"
        Or "absolute", or a function `f(y, prediction)` that returns each row's loss.
    cv : int, splitter or iterable of splits, optional
        By default, leave out one row, or one of the `groups` of `fit`. A count gives unshuffled folds.

    Attributes
    ----------
    bandwidth_ : float or ndarray of shape (p,)
        The chosen standard deviation of the kernel, in the data's units.
    best_score_ : float
        Minus its cross-validated risk.

    Examples
    --------
    >>> from loocore import laws
    >>> from loocore.sklearn import KernelRegressionCV
    >>> X, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
    >>> X = X[:, None]
    >>> print(f"{KernelRegressionCV().fit(X, y).bandwidth_:.2f}")
    0.14
    """

    def __init__(
        self,
        bandwidths: ArrayLike | None = None,
        *,
        stabilizer: float = 0.0,
        degree: int = 0,
        loss: LossLike = "squared",
        cv: Any = None,
    ) -> None:
        self.bandwidths = bandwidths
        self.stabilizer = stabilizer
        self.degree = degree
        self.loss = loss
        self.cv = cv

    @_naming_columns
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> "KernelRegressionCV":
        """Choose the bandwidth by cross-validation, and fit with it on all rows.

        Parameters
        ----------
        X : array_like of shape (n, p)
            Dense and finite.
        y : array_like of shape (n,) or (n, m)
            The response, or m responses that share the bandwidth.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.
        groups : array_like of shape (n,), optional
            One label a row, for `cv`. With `cv=None`, one group is left out at a time.

        Returns
        -------
        KernelRegressionCV
            This estimator.

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelRegressionCV
        >>> X, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
        >>> X = X[:, None]
        >>> KernelRegressionCV([0.01, 0.1, 1]).fit(X, y).bandwidth_
        0.1
        """
        model = KernelRegression(stabilizer=self.stabilizer, degree=self.degree)
        data = self._training_data(X, y, sample_weight)
        self._select(model, data, self._splits(data, X, y, groups))
        return self

    @_naming_columns
    def predict(self, X: ArrayLike) -> Floats:
        """The fitted value at each row.

        Parameters
        ----------
        X : array_like of shape (k, p)
            The points, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> from loocore import laws
        >>> from loocore.sklearn import KernelRegressionCV
        >>> X, y = laws.NoisySine(frequency=2, noise=0.3).sample(300, rng=0)
        >>> X = X[:, None]
        >>> KernelRegressionCV().fit(X, y).predict([[-1], [1]]).round(1)
        array([-0.8,  1. ])
        """
        points = self._points(X)
        return self._fitted.predict(points)
