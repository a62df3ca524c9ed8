"""Ridge regression that chooses its penalty."""

import warnings
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn import linear_model, metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_scalar

from loocore.core.folds import Folds
from loocore.core.quiet import quiet_methods
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.sklearn.base import Regressor
from loocore.sklearn.linear import LinearEstimator
from loocore.sklearn.penalty import ERROR_OF_SCORING, Problem
from loocore.sklearn.reading import naming_columns, read_data
from loocore.sklearn.routing import Metadata, gather

# The metrics that score all targets in one call, and their signs.
_METRIC_OF_SCORING = {
    "r2": (metrics.r2_score, 1),
    "explained_variance": (metrics.explained_variance_score, 1),
    "neg_mean_squared_error": (metrics.mean_squared_error, -1),
    "neg_root_mean_squared_error": (metrics.root_mean_squared_error, -1),
    "neg_mean_absolute_error": (metrics.mean_absolute_error, -1),
    "neg_mean_absolute_percentage_error": (metrics.mean_absolute_percentage_error, -1),
    "neg_median_absolute_error": (metrics.median_absolute_error, -1),
}


class _Echo(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given as X, as scikit-learn does under leave-one-out."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions

    def decision_function(self, predictions: Floats) -> Floats:
        return predictions


@quiet_methods
class RidgeCV(Regressor, LinearEstimator):
    """A replacement for `sklearn.linear_model.RidgeCV`, with its arguments and attributes.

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

    _default_scoring = "r2"
    _loss_of_scoring: ClassVar = {
        None: "squared",
        "neg_mean_squared_error": "squared",
        "neg_mean_absolute_error": "absolute",
    }
    _refitted = linear_model.Ridge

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

    @naming_columns
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> "RidgeCV":
        """Choose the penalty by cross-validation, and fit with it on all rows.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, p)
            Finite numbers.
        y : array_like of shape (n,) or (n, m)
            The response, or m responses.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.
        groups : array_like of shape (n,), optional
            One label a row, for `cv`. With `cv=None`, one group is left out at a time.
        **params : dict
            Under metadata routing, what the splitter or the scorer asks for.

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
        metadata = gather(self, params, groups=groups)
        table = self._training_table(X, y, sample_weight)
        if self.gcv_mode == "svd" and self.cv is None and issparse(table):
            message = (
                "The 'svd' mode is not supported for sparse X, and scikit-learn is to refuse it. "
                "Leave out gcv_mode, which has no effect in loocore"
            )
            warnings.warn(message, FutureWarning, stacklevel=4)  # past the two decorators
        problem = Problem(table, read_data(table, y, sample_weight, min_rows=2), self.fit_intercept)
        has_several_targets = problem.y.size > len(problem.y)
        self._fit(X, y, problem, metadata, per_target=bool(self.alpha_per_target) and has_several_targets)
        return self

    @naming_columns
    def predict(self, X: ArrayLike) -> Floats:
        """The fitted value at each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (k, p)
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
        return self._values_at(X)

    def _check_options(self) -> None:
        super()._check_options()
        check_scalar(self.alpha_per_target, "alpha_per_target", (bool, np.bool_))
        if self.gcv_mode not in (None, "auto", "svd", "eigen"):
            raise ValueError(f"gcv_mode must be None, 'auto', 'svd' or 'eigen', not {self.gcv_mode!r}")
        if self.cv is not None and self.alpha_per_target:
            raise ValueError("cv!=None and alpha_per_target=True are incompatible")

    def _stand_in(self) -> _Echo:
        return _Echo()

    def _truth(self, problem: Problem) -> Floats:
        return problem.y

    def _score(self, values: Floats, truth: NDArray[Any], options: Metadata, per_target: bool) -> Any:
        if per_target and isinstance(self.scoring, str) and self.scoring in _METRIC_OF_SCORING:
            metric, sign = _METRIC_OF_SCORING[self.scoring]
            return sign * metric(truth, values, multioutput="raw_values", **options)
        return super()._score(values, truth, options, per_target)

    def _mean_scores(self, problem: Problem, folds: Folds | Splits, alphas: Floats) -> Floats:
        scoring = self._default_scoring if self.scoring is None else self.scoring
        scores = problem.summed_scores(alphas, folds, scoring) if scoring in ERROR_OF_SCORING else None
        return super()._mean_scores(problem, folds, alphas) if scores is None else scores
