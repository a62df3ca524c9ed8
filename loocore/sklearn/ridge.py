"""Ridge regression that chooses its penalty."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from loocore.core.folds import Folds
from loocore.core.inputs import (
    Data,
    as_floats,
    require_finite,
)
from loocore.core.quiet import quiet_methods
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.crossval import kfold, loo
from loocore.linear.ridge import Ridge
from loocore.models import Model
from loocore.selection import select
from loocore.sklearn.base import Estimator, Regressor, as_argument, naming_columns

_LOSS_OF_SCORING = {
    None: "squared",
    "neg_mean_squared_error": "squared",
    "neg_mean_absolute_error": "absolute",
}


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
class RidgeCV(Regressor, Estimator):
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

    @naming_columns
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

    @naming_columns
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
            folds=as_argument(folds), groups=data.groups, weights=data.weights, per_response=per_target,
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
