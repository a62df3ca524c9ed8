"""Any estimator with `fit` and `predict`, refitted for each held-out set."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import (
    Data,
    as_data,
    as_floats,
    as_table,
    column_names,
    common_index,
    require_finite,
    row_index,
)
from loocore.core.types import Floats
from loocore.losses import HeldOut
from loocore.models import Fitted, Model, takes_argument


class EstimatorFit(Fitted):
    """Predicts by `estimator`, the fitted copy, which gets X as it is given."""

    def __init__(self, estimator: Any, n_columns: int) -> None:
        self.estimator, self.n_columns = estimator, n_columns

    def predict(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        return self.values_at(as_table(np.atleast_1d(X) if np.isscalar(X) else X), 1)

    def values_at(self, X: Any, threads: int) -> Floats:
        name = f"the result of {type(self.estimator).__name__}.predict"
        predictions = np.array(as_floats(self.estimator.predict(X), name))
        require_finite(predictions, name)
        return predictions

    def test_on(self, data: Data, threads: int) -> HeldOut:
        return HeldOut.of(self.values_at(_features(data), threads), data)


@dataclass(frozen=True)
class Refit(Model):
    """Any estimator with `fit(X, y)` and `predict(X)`, such as one of scikit-learn's.

    Parameters
    ----------
    estimator : object
        It is copied, and never changed. It gets its rows of X as they were given, so frames with text,
        missing values and sparse matrices reach it. y must be numbers. Weights go as `sample_weight`.

    Notes
    -----
    A fresh copy is fitted for each held-out set: n fits for `loo`, and K for `kfold`. A fit's `estimator`
    is the fitted copy.

    Examples
    --------
    >>> from sklearn.linear_model import Lasso
    >>> from loocore import Refit, kfold, laws
    >>> X, y = laws.GaussianLinear(slope=[1, -2]).sample(200, rng=0)
    >>> print(f"{kfold(Refit(Lasso(0.1)), X, y, folds=5, rng=0).risk:.2f}")
    1.09
    """

    estimator: Any

    def __post_init__(self) -> None:
        estimator = self.estimator
        if isinstance(estimator, type):
            raise TypeError(f"estimator must be an instance: write {estimator.__name__}()")
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            advice = "; a loocore model needs no wrapping" if isinstance(estimator, Model) else ""
            raise TypeError(f"Refit needs fit(X, y) and predict(X), which {estimator!r} lacks{advice}")
        object.__setattr__(self, "estimator", _fresh_copy(estimator))

    def read(self, X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int = 2) -> Data:
        if y is None:
            raise TypeError("Refit needs a response y")
        if weights is not None and not takes_argument(self.estimator.fit, "sample_weight"):
            raise TypeError(f"{type(self.estimator).__name__}.fit takes no sample_weight")
        table = as_table(X)
        data = as_data(np.zeros(table.shape[0]), y, weights, min_rows)
        data.require_finite()
        data.index = common_index(X=row_index(X), y=row_index(y), weights=row_index(weights))
        data.table, data.columns = table, column_names(X)
        return data

    def fit_data(self, data: Data, threads: int) -> EstimatorFit:
        assert data.y is not None
        estimator, X = _fresh_copy(self.estimator), _features(data)
        options = {} if data.weights is None else {"sample_weight": data.weights.copy()}
        estimator.fit(X, data.y.copy(), **options)
        return EstimatorFit(estimator, X.shape[1] if len(X.shape) > 1 else 1)


def _features(data: Data) -> Any:
    return data.X if data.table is None else data.table


def _fresh_copy(estimator: Any) -> Any:
    """scikit-learn's own copy forgets what was learnt, which a warm start would carry into every fold."""
    if hasattr(estimator, "__sklearn_clone__"):
        return estimator.__sklearn_clone__()
    return copy.deepcopy(estimator)
