"""What all the estimators share: their input, their splits and their requests for metadata."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import r2_score
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.schemes import set_groups
from loocore.core.splitters import Splits, read_splitter
from loocore.losses import LossLike
from loocore.models import Model
from loocore.selection import select
from loocore.sklearn.reading import read_data, read_table, require_aligned
from loocore.sklearn.routing import Metadata, routed


def as_argument(splits: Folds | Splits | None) -> Any:
    """For the `folds` of a verb."""
    if splits is None:
        return None
    return splits.pairs if isinstance(splits, Splits) else splits.labels


class Estimator(BaseEstimator):
    cv: Any
    _fitted: Any
    _learned: ClassVar[str]  # the attribute that shows that it has been fitted
    _accepts_sparse: ClassVar[bool] = False

    def get_metadata_routing(self) -> Any:
        """What `fit` asks for under metadata routing: what its splitter, its scorer and `set_fit_request` do.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter

        Examples
        --------
        >>> from sklearn.model_selection import GroupKFold
        >>> from loocore.sklearn import RidgeCV
        >>> RidgeCV(cv=GroupKFold()).get_metadata_routing().consumes("fit", ["groups", "prices"])
        {'groups'}
        """
        own = super().get_metadata_routing()
        if own.fit.requests.get("groups", False) is None:  # leave it to the splitter
            own.fit.add_request(param="groups", alias=UNUSED)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(own)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        scorer = getattr(self, "scoring", None)
        return router.add(scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score"))

    def _training_table(self, X: Any, y: Any, weights: Any) -> Any:
        table = read_table(X, 2, self._accepts_sparse)
        require_aligned(X=X, y=y, sample_weight=weights)
        validate_data(self, X, y, skip_check_array=True)
        return table

    def _points(self, X: Any) -> Any:
        check_is_fitted(self, self._learned)
        points = read_table(X, 1, self._accepts_sparse)
        validate_data(self, X, reset=False, skip_check_array=True)
        return points

    def _splits(self, data: Data, X: Any, y: Any, metadata: Metadata) -> Folds | Splits | None:
        """Those of `cv`, which sees the caller's own arguments. With no `cv`, `data` gets the groups."""
        options = routed(self.cv, "split", metadata, "groups")
        groups = options.get("groups")
        require_aligned(X=X, y=y, groups=groups)
        if self.cv is None:
            set_groups(data, groups)
            return None
        check_consistent_length(data.X, groups)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        return read_splitter(iter(splitter.split(X, y, **options)), data, must_partition=False)


class Selector(Estimator):
    """Fits the model that `select` chooses."""

    loss: LossLike

    def _select(self, model: Model, grid: ArrayLike | None, data: Data, splits: Folds | Splits | None) -> Any:
        """Returns the chosen value."""
        best = select(
            model, data.X, data.y, loss=self.loss, grid=grid,
            folds=as_argument(splits), groups=data.groups, weights=data.weights,
        )  # fmt: skip
        self.best_score_ = -best.risk
        self._fitted = best.model.fit(data.X, data.y, weights=data.weights)
        return getattr(best.model, best.parameter)


class Regressor(MultiOutputMixin, RegressorMixin, Estimator):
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
        data = read_data(read_table(X, 1, self._accepts_sparse), y, sample_weight, min_rows=1)
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        return r2_score(data.y, self.predict(X), sample_weight=data.weights)
