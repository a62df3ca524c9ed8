"""Ridge classification that chooses its penalty."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import linear_model
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_array, column_or_1d

from loocore.core.folds import Folds
from loocore.core.inputs import collected, require_unmasked
from loocore.core.quiet import quiet_methods
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.sklearn.linear import LinearEstimator
from loocore.sklearn.penalty import Problem
from loocore.sklearn.reading import naming_columns, read_data, require_aligned
from loocore.sklearn.routing import gather


class _Echo(ClassifierMixin, BaseEstimator):
    """Hands a scorer the decision values that it is given as X, or the labels that they stand for."""

    def __init__(self, binarizer: LabelBinarizer) -> None:
        self.binarizer = binarizer
        self.classes_ = binarizer.classes_

    def decision_function(self, values: Floats) -> Floats:
        return values.ravel() if values.size == len(values) else values

    def predict(self, values: Floats) -> NDArray[Any]:
        if self.binarizer.y_type_ == "multilabel-indicator":
            return (values > 0).astype(int)  # dense, even if y was sparse
        return self.binarizer.inverse_transform(values)


@quiet_methods
class RidgeClassifierCV(ClassifierMixin, LinearEstimator):
    """A replacement for `sklearn.linear_model.RidgeClassifierCV`, with its arguments and attributes.

    It fits ridge regression to a column of -1 and 1 for each class or label, or to one for two classes.

    Parameters
    ----------
    alphas : array_like of shape (k,) or None, default (0.1, 1.0, 10.0)
        The penalties to try. None searches all penalties for the least mean squared error of those columns.
    fit_intercept : bool, default True
        Whether to fit one. It is not penalised.
    scoring : str or callable, optional
        A scorer or its name. By default the negative mean squared error, or accuracy with `cv` and `alphas`.
        With `cv`, a callable gets each fold's fitted `RidgeClassifier` and its rows, which takes refits.
    cv : int, splitter or iterable of splits, optional
        By default, leave out one row, or one of the `groups` of `fit`. A count gives unshuffled folds,
        stratified unless y is multilabel.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" is inversely proportional to their number.
    store_cv_results : bool, default False
        Whether to keep `cv_results_`. It needs `cv=None` and a list of `alphas`.

    Attributes
    ----------
    alpha_, best_score_ : float
        The chosen penalty and its score.
    classes_ : ndarray of shape (m,)
        The classes, sorted; for multilabel y, the numbers of its columns.
    coef_ : ndarray of shape (p,) or (m, p)
        The slopes, fitted on all rows. With two classes they are those of the second.
    intercept_ : float or ndarray of shape (1,) or (m,)
        It is 0 without `fit_intercept`.
    cv_results_ : ndarray of shape (n, 1, k) or (n, m, k)
        Each row's weighted squared error at each penalty, or with `scoring` its decision value.

    Examples
    --------
    >>> from loocore.sklearn import RidgeClassifierCV
    >>> RidgeClassifierCV().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).classes_.tolist()
    ['high', 'low']
    """

    _default_scoring = "accuracy"
    _loss_of_scoring: ClassVar = {None: "squared"}
    _refitted = linear_model.RidgeClassifier

    def __init__(
        self,
        alphas: ArrayLike | None = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        store_cv_results: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.store_cv_results = store_cv_results

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @naming_columns
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> "RidgeClassifierCV":
        """Choose the penalty by cross-validation, and fit with it on all rows.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, p)
            Finite numbers.
        y : array_like of shape (n,) or (n, m)
            Each row's class, or a column of 0 and 1 for each of m labels.
        sample_weight : float or array_like of shape (n,), optional
            Each row's weight. Zero is allowed.
        groups : array_like of shape (n,), optional
            One label a row, for `cv`. With `cv=None`, one group is left out at a time.
        **params : dict
            Under metadata routing, what the splitter or the scorer asks for.

        Returns
        -------
        RidgeClassifierCV
            This estimator.

        Examples
        --------
        >>> from loocore.sklearn import RidgeClassifierCV
        >>> RidgeClassifierCV([1.0]).fit([[0], [1], [4], [5]], [0, 0, 1, 1]).coef_.round(2)
        array([0.44])
        """
        self._check_options()
        metadata = gather(self, params, groups=groups)
        y = collected(y, "y")
        table = self._training_table(X, y, sample_weight)
        require_unmasked(y, "y")
        labels = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y")
        self._binarizer = LabelBinarizer(neg_label=-1).fit(labels)
        self.classes_ = self._binarizer.classes_
        if not self._is_multilabel:
            labels = column_or_1d(labels, warn=True)
        data = read_data(table, self._binarizer.transform(labels), sample_weight, min_rows=2)
        if self.class_weight:
            weights = compute_sample_weight(self.class_weight, labels)
            data = read_data(table, data.y, weights if data.weights is None else weights * data.weights, 2)
        require_aligned(X=X, y=y, groups=groups)
        self._fit(X, labels, Problem(table, data, self.fit_intercept), metadata)
        return self

    @naming_columns
    def decision_function(self, X: ArrayLike) -> Floats:
        """The fitted value of each class or label. With two classes, a positive value means the second.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (k, p)
            The points, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> from loocore.sklearn import RidgeClassifierCV
        >>> classifier = RidgeClassifierCV([1.0]).fit([[0], [1], [4], [5]], [0, 0, 1, 1])
        >>> classifier.decision_function([[2], [4]]).round(2)
        array([-0.22,  0.67])
        """
        values = self._values_at(X)
        return values.ravel() if values.size == len(values) else values

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of each row, or 0 or 1 for each of its labels.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (k, p)
            The points, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (k,) or (k, m)

        Examples
        --------
        >>> from loocore.sklearn import RidgeClassifierCV
        >>> RidgeClassifierCV().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[2], [4]])
        array([0, 1])
        """
        values = self.decision_function(X)
        return self._binarizer.inverse_transform(values)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose class, or whole set of labels, is predicted rightly.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, p)
            The test rows.
        y : array_like of shape (n,) or (n, m)
            Their classes or labels.
        sample_weight : array_like of shape (n,), optional
            Each row's weight.

        Returns
        -------
        float

        Examples
        --------
        >>> from loocore.sklearn import RidgeClassifierCV
        >>> RidgeClassifierCV().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).score([[2], [4]], [1, 1])
        0.5
        """
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        require_unmasked(y, "y")
        return super().score(X, y, sample_weight)

    @property
    def _is_multilabel(self) -> bool:
        return self._binarizer.y_type_ == "multilabel-indicator"

    def _check_options(self) -> None:
        super()._check_options()
        weight = self.class_weight
        if not (
            weight is None or isinstance(weight, dict) or (isinstance(weight, str) and weight == "balanced")
        ):
            raise ValueError(f"class_weight must be None, a dict or 'balanced', not {weight!r}")

    def _stand_in(self) -> _Echo:
        return _Echo(self._binarizer)

    def _truth(self, problem: Problem) -> NDArray[Any]:
        return self._stand_in().predict(problem.y)

    def _needs_refits(self, problem: Problem, folds: Folds | Splits) -> bool:
        """Also if a training set lacks a class, which its refit then has no column for."""
        if super()._needs_refits(problem, folds):
            return True
        if self._is_multilabel:
            return False
        classes = np.searchsorted(self.classes_, self._truth(problem))
        if isinstance(folds, Splits):
            return any(len(np.unique(classes[train])) < len(self.classes_) for train, _ in folds.pairs)
        return any(np.ptp(folds.labels[classes == place]) == 0 for place in range(len(self.classes_)))
