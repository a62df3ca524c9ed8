"""Score ridge penalties as scikit-learn does, from as few factorisations as each scorer allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from loocore.core.folds import Folds
from loocore.core.inputs import Data
from loocore.core.splitters import Splits
from loocore.core.threads import thread_count
from loocore.core.types import Floats
from loocore.crossval import kfold, loo
from loocore.linear.ridge import Ridge
from loocore.losses import LossLike
from loocore.results import Result
from loocore.selection import Selection, select
from loocore.sklearn.base import as_argument

Rows: TypeAlias = NDArray[np.intp]
Choice: TypeAlias = tuple[Floats, Floats]  # the penalty and its score: one of each, or one for each target

# Scores that are a sum of errors over a split's rows, divided by a number that no penalty changes.
ERROR_OF_SCORING: dict[str, np.ufunc] = {
    "r2": np.square,
    "neg_mean_squared_error": np.square,
    "neg_mean_absolute_error": np.abs,
}


def first_best(alphas: Floats, scores: Floats) -> Choice:
    """`scores` has a row for each penalty, and a column for each target or none."""
    scores = scores.reshape(len(alphas), -1)
    if np.isnan(scores).all(axis=0).any():
        raise ValueError(
            "the score is NaN at every penalty: the scorer failed, or is undefined on these rows"
        )
    return alphas[np.nanargmax(scores, axis=0)], np.nanmax(scores, axis=0)


def tested_rows(folds: Folds | Splits) -> list[Rows]:
    if isinstance(folds, Splits):
        return [test for _, test in folds.pairs]
    order, starts = folds.groups
    return np.split(order, starts[1:-1])


@dataclass(frozen=True)
class Problem:
    """The rows that a penalty is chosen on."""

    table: Any  # X, dense or sparse
    data: Data  # the same as `Ridge` reads it
    intercept: bool

    @property
    def y(self) -> Floats:
        assert self.data.y is not None
        return self.data.y

    def fit(self, alpha: Any, rows: Rows | None = None) -> Any:
        """Unlike `Ridge.fit`, it keeps no copy of the data."""
        data = self.data if rows is None else self.data.take(rows)
        try:
            return Ridge(alpha, self.intercept).refit(data, thread_count(None))
        except FloatingPointError:
            raise data.diagnosis() from None

    def leave_out(self, alpha: float) -> Result:
        model = Ridge(alpha, self.intercept)
        return loo(model, self.table, self.y, groups=self.data.groups, weights=self.data.weights)

    def least_risk(
        self, alphas: Floats | None, folds: Folds | Splits | None, loss: str, per_target: bool
    ) -> tuple[Floats, Floats]:
        """The penalty with the least mean loss over all test rows, and that risk."""
        curves = self._select(alphas, folds, loss, per_target).curves
        # On a grid scikit-learn gives a tie to the first penalty.
        chosen = [(c, c.minima[0] if alphas is None else c.risks.argmin()) for c in curves]
        alpha, risk = np.array([(curve.grid[place], curve.risks[place]) for curve, place in chosen]).T
        return alpha, risk

    def mean_scores(
        self, alphas: Floats, folds: Folds | Splits, score: Callable[[Rows, Floats], float]
    ) -> Floats:
        """The mean of the splits' scores at each penalty, by one cross-validation for each."""
        self.data.require_finite()
        return np.array([np.mean([score(*part) for part in self._tests(alpha, folds)]) for alpha in alphas])

    def summed_scores(self, alphas: Floats, folds: Folds | Splits, scoring: str) -> Floats | None:
        """`mean_scores` by one search, for a name in ERROR_OF_SCORING. None if a split has no divisor."""
        tests = tested_rows(folds)
        weights = np.ones(len(self.y)) if self.data.weights is None else self.data.weights
        totals = np.array([weights[rows].sum() for rows in tests])
        if totals.min() == 0 or min(map(len, tests)) < 2:
            return None
        # A loss is averaged over all test rows, whereas a score gives each split an equal share.
        factors = (totals.mean() / totals)[:, None]
        if scoring == "r2":
            factors = factors / np.array([_variance(self.y[rows], weights[rows]) for rows in tests])
        if not (np.isfinite(factors) & (factors > 0)).all():
            return None
        row_factors = factors[folds.folds.labels if isinstance(folds, Splits) else folds.labels]

        def loss(y: Floats, predictions: Floats) -> Floats:
            errors = ERROR_OF_SCORING[scoring](y - predictions).reshape(len(y), -1)
            return (errors * row_factors).mean(axis=1)

        risks = self._select(alphas, folds, loss, per_target=False).risks
        return 1 - risks if scoring == "r2" else -risks

    def _select(
        self, alphas: Floats | None, folds: Folds | Splits | None, loss: LossLike, per_target: bool
    ) -> Selection:
        return select(
            Ridge(intercept=self.intercept), self.table, self.y, loss=loss, grid=alphas,
            folds=as_argument(folds), groups=self.data.groups, weights=self.data.weights,
            per_response=per_target,
        )  # fmt: skip

    def _tests(self, alpha: float, folds: Folds | Splits) -> Iterator[tuple[Rows, Floats]]:
        """Each split's test rows, with their predictions. A partition needs no refits."""
        if isinstance(folds, Splits):
            for train, test in folds.pairs:
                yield test, self.fit(alpha, train).predict(self.table[test])
        else:
            model = Ridge(alpha, self.intercept)
            result = kfold(model, self.table, self.y, folds=folds.labels, weights=self.data.weights)
            for test in tested_rows(folds):
                yield test, result.predictions[test]


def _variance(y: Floats, weights: Floats) -> Floats:
    """Of each target. It is exactly 0 for a constant one."""
    shifted = (y - y[weights.argmax()]).reshape(len(y), -1)
    return np.average((shifted - np.average(shifted, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
