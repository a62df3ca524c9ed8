"""What the estimators share: reading their input, and their splits."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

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
from loocore.core.schemes import set_groups
from loocore.core.splitters import Splits, read_splitter
from loocore.core.types import Floats

_Method = TypeVar("_Method", bound=Callable[..., Any])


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


def naming_columns(method: _Method) -> _Method:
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


def as_argument(splits: Folds | Splits | None) -> Any:
    """For the `folds` of a verb."""
    if splits is None:
        return None
    return splits.pairs if isinstance(splits, Splits) else splits.labels


class Estimator(BaseEstimator):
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


class Regressor(MultiOutputMixin, RegressorMixin):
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
