"""What the ridge regressor and classifier share: choosing the penalty, and the fitted linear function."""

import numbers
import warnings
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.utils import assert_all_finite, check_scalar
from sklearn.utils.metadata_routing import get_routing_for_object

from loocore.core.folds import Folds
from loocore.core.inputs import require_finite
from loocore.core.splitters import Splits
from loocore.core.types import Floats
from loocore.sklearn.base import Estimator
from loocore.sklearn.penalty import Choice, Problem, Rows, first_best
from loocore.sklearn.routing import Metadata, requests_of, routed


def _is_single(values: Any) -> bool:
    return hasattr(type(values), "dtype") and values.dtype == np.float32


def _in_single(values: Any) -> Any:
    """Rounded to float32, unless they are too large for it."""
    rounded = values.astype(np.float32)
    return rounded if np.isfinite(rounded).all() else values


class LinearEstimator(Estimator):
    alphas: ArrayLike | None
    fit_intercept: bool
    scoring: Any
    store_cv_results: bool
    alpha_: Any  # like best_score_, an array with alpha_per_target and otherwise a float
    best_score_: Any
    _as_fitted: tuple[Floats, Floats] | None = None  # copies of coef_ and intercept_, which users may edit
    _learned = "coef_"
    _accepts_sparse = True
    _default_scoring: ClassVar[str]  # with `cv`
    _loss_of_scoring: ClassVar[dict[str | None, str]]  # the scorers that `select` can minimise itself
    _refitted: ClassVar[Any]  # scikit-learn's class for one penalty

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _stand_in(self) -> Any:
        """The estimator that a scorer gets, with held-out values in place of X."""
        raise NotImplementedError

    def _truth(self, problem: Problem) -> NDArray[Any]:
        """The y that a scorer gets."""
        raise NotImplementedError

    @property
    def _loss(self) -> str | None:
        return None if callable(self.scoring) else self._loss_of_scoring.get(self.scoring)

    def _check_options(self) -> None:
        for name in "fit_intercept", "store_cv_results":
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise TypeError(f"scoring must be None, a name or a scorer, not {self.scoring!r}")
        if self.cv is not None and self.store_cv_results:
            raise ValueError("cv!=None and store_cv_results=True are incompatible")
        if self.alphas is None and self.store_cv_results:
            raise ValueError("store_cv_results needs a list of alphas")
        if self.alphas is None and not self._loss:
            raise ValueError(f"with alphas=None, scoring must be one of {list(self._loss_of_scoring)}")

    def _penalties(self) -> Floats | None:
        if self.alphas is None:
            return None
        given = np.atleast_1d(np.asarray(self.alphas, dtype=object))
        if given.ndim != 1 or len(given) == 0:
            raise ValueError(f"alphas must list at least one penalty; its shape is {given.shape}")
        for place, alpha in enumerate(given):
            check_scalar(alpha, f"alphas[{place}]", numbers.Real, min_val=0.0)
        alphas = given.astype(float)
        require_finite(alphas, "alphas")
        return alphas

    def _fit(self, X: Any, y: Any, problem: Problem, metadata: Metadata, per_target: bool = False) -> None:
        """`X` and `y` are for the splitter and for refits."""
        alphas = self._penalties()
        folds = self._splits(problem.data, X, y, metadata)
        if problem.data.weights is not None:
            metadata = metadata | {"sample_weight": problem.data.weights}
        if alphas is None or (folds is None and self._loss and not self.store_cv_results):
            alpha, score = self._by_selection(problem, folds, alphas, per_target)
        elif folds is None:
            alpha, score = self._by_leaving_out(problem, alphas, metadata, per_target)
        elif self._needs_refits(problem, folds):
            problem.data.require_finite()
            alpha, score = self._by_refits(X, y, folds, alphas, metadata)
        else:
            alpha, score = self._by_splits(problem, folds, alphas)
        self.alpha_, self.best_score_ = (alpha, score) if per_target else (alpha.item(), score.item())
        self._keep(problem.fit(self.alpha_), _is_single(X))

    def _keep(self, fitted: Any, in_single: bool) -> None:
        self._fitted, slope = fitted, fitted.slope
        self.coef_ = slope.T if slope.size > len(slope) else slope.ravel()
        self.intercept_ = np.float64(fitted.intercept) if self.fit_intercept else 0.0
        if in_single:
            self.coef_ = _in_single(self.coef_)
            if self.fit_intercept:
                self.intercept_ = _in_single(self.intercept_)
            if self.store_cv_results:
                self.cv_results_: Floats = _in_single(self.cv_results_)
        self._as_fitted = np.copy(self.coef_), np.copy(self.intercept_)

    def _values_at(self, X: Any) -> Floats:
        points = self._points(X)
        if self._is_unedited():  # the fit itself avoids the cancellation of the formula below
            values = self._fitted.predict(points)
            values = values.ravel() if np.ndim(self.coef_) == 1 else values
        else:
            if issparse(points):
                assert_all_finite(points, input_name="X")
            else:
                require_finite(points, "X")
            values = points @ np.transpose(self.coef_) + self.intercept_
        return _in_single(values) if _is_single(X) and _is_single(self.coef_) else values

    def _is_unedited(self) -> bool:
        if self._as_fitted is None:
            return False
        coef, intercept = self._as_fitted
        return np.array_equal(self.coef_, coef) and np.array_equal(self.intercept_, intercept)

    def _by_selection(
        self, problem: Problem, folds: Folds | Splits | None, alphas: Floats | None, per_target: bool
    ) -> Choice:
        """One factorisation serves every penalty."""
        alpha, risk = problem.least_risk(alphas, folds, self._loss_of_scoring[self.scoring], per_target)
        # scikit-learn's default score divides the weighted sum by the number of rows.
        weights = problem.data.weights
        scale = weights.mean() if self.scoring is None and weights is not None else 1.0
        return alpha, -scale * risk

    def _by_leaving_out(
        self, problem: Problem, alphas: Floats, metadata: Metadata, per_target: bool
    ) -> Choice:
        """One score of all rows' held-out predictions."""
        weights, truth = problem.data.weights, self._truth(problem)
        options = routed(self.scoring, "score", metadata, "sample_weight")
        if self.store_cv_results:
            self.cv_results_ = np.empty((*problem.y.shape, len(alphas)))
        scores = np.empty((len(alphas), problem.y.shape[1] if per_target else 1))
        for place, alpha in enumerate(alphas):
            result = problem.leave_out(alpha)
            if self.scoring is None:
                values = result.losses if weights is None else (result.losses.T * weights).T
                scores[place] = -values.mean(axis=0 if per_target else None)
            else:
                values = result.predictions
                scores[place] = self._score(values, truth, options, per_target)
            if self.store_cv_results:
                self.cv_results_[..., place] = values
        return first_best(alphas, scores)

    def _score(self, values: Floats, truth: NDArray[Any], options: Metadata, per_target: bool) -> Any:
        scorer, stand_in = get_scorer(self.scoring), self._stand_in()
        if per_target:
            return [scorer(stand_in, *target, **options) for target in zip(values.T, truth.T, strict=True)]
        return scorer(stand_in, values, truth, **options)

    def _needs_refits(self, problem: Problem, folds: Folds | Splits) -> bool:
        """Whether the scorer may need more than held-out predictions, or cannot take the given weights."""
        is_weighted = problem.data.weights is not None
        return callable(self.scoring) or (self.scoring == "neg_max_error" and is_weighted)

    def _by_refits(self, X: Any, y: Any, folds: Folds | Splits, alphas: Floats, metadata: Metadata) -> Choice:
        """The grid search that scikit-learn runs, on the caller's own X and y."""
        ridge = self._refitted(fit_intercept=self.fit_intercept, tol=1e-12)  # it iterates on sparse X
        splits = folds.pairs if isinstance(folds, Splits) else PredefinedSplit(folds.labels)
        search = GridSearchCV(ridge, {"alpha": alphas}, scoring=self.scoring, cv=splits, refit=False)
        # Without routing, the weights go to the fits and the scorer.
        has_requests, wanted = bool(requests_of(self.scoring, "score")), {"sample_weight"}
        if has_requests:
            ridge.set_fit_request(sample_weight=True)
            wanted |= get_routing_for_object(self.scoring).consumes("score", metadata)
        with config_context(enable_metadata_routing=has_requests):
            search.fit(X, y, **{name: metadata[name] for name in wanted & metadata.keys()})
        return first_best(alphas, search.cv_results_["mean_test_score"])

    def _by_splits(self, problem: Problem, folds: Folds | Splits, alphas: Floats) -> Choice:
        scores = self._mean_scores(problem, folds, alphas)
        if np.isnan(scores).all():  # scikit-learn goes on, too
            message = (
                "the score is undefined on a split, as R^2 is on one row, so alpha_ is the first penalty"
            )
            warnings.warn(message, UserWarning, stacklevel=6)  # past `_fit`, `fit` and its two decorators
            return alphas[:1], scores[:1]
        return first_best(alphas, scores)

    def _mean_scores(self, problem: Problem, folds: Folds | Splits, alphas: Floats) -> Floats:
        """The mean of the splits' scores, as in scikit-learn."""
        scorer = get_scorer(self._default_scoring if self.scoring is None else self.scoring)
        stand_in, truth, weights = self._stand_in(), self._truth(problem), problem.data.weights

        def score(rows: Rows, values: Floats) -> float:
            options = {} if weights is None else {"sample_weight": weights[rows]}
            return float(scorer(stand_in, values, truth[rows], **options))

        return problem.mean_scores(alphas, folds, score)
