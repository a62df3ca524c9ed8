"""What a result says beside its risk: each response's accuracy, and the rows of leverage 1."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loocore.core.arrays import norms
from loocore.core.inputs import Data
from loocore.core.printing import MOST_SHOWN, aligned, label, listed
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.losses import HeldOut, Loss

_LEVERAGE_ROUNDING = 1e-12


class Accuracy(NamedTuple):
    """Each array has a value for each response."""

    names: list[Any]
    risks: Floats | None  # None if a user's loss scores the responses together
    rmse: Floats
    r_squared: Floats  # NaN where the response is constant

    @property
    def constant(self) -> list[Any]:
        return [self.names[place] for place in np.flatnonzero(np.isnan(self.r_squared))]

    @quietly
    def lines(self) -> list[str]:
        if len(self.names) == 1:
            r_squared = (
                "undefined, as the response is constant" if self.constant else f"{self.r_squared[0]:.4g}"
            )
            return [f"RMSE  {self.rmse[0]:.6g}, held-out R squared  {r_squared}"]
        columns = [("RMSE", self.rmse, ".6g"), ("held-out R squared", self.r_squared, ".4g")]
        if self.risks is not None:
            columns.insert(0, ("risk", self.risks, ".6g"))
        titles = ["response", *map(label, self.names[:MOST_SHOWN])]
        if len(self.names) > MOST_SHOWN:
            titles = [f"of {len(self.names):,} responses", "least", "median", "greatest"]
            columns = [(title, least_median_greatest(values), form) for title, values, form in columns]
        cells = [
            [title, *("undefined" if np.isnan(value) else format(value, form) for value in values)]
            for title, values, form in columns
        ]
        lines = aligned(list(zip(titles, *cells, strict=True)))
        if self.constant:
            lines.append(f"a constant response has no R squared: {listed(self.constant)}")
        return lines


class LeverageOne(NamedTuple):
    """The rows that the full fit passes through whatever their response."""

    rows: list[Any]  # the largest part of the risk first
    share: float  # of the risk
    other_risk: float | None  # of the other rows, if any have weight

    def lines(self) -> list[str]:
        if not self.rows:
            return []
        if self.other_risk is None:
            return [f"all {len(self.rows):,} fitted rows have leverage 1: the full fit passes through them"]
        count = "1 row has" if len(self.rows) == 1 else f"{len(self.rows):,} rows have"
        return [
            f"{count} leverage 1 and {self.share:.1%} of the risk: {listed(self.rows)}",
            f"the other rows cannot determine the prediction there, and have a risk of {self.other_risk:.6g}",
        ]


def response_labels(data: Data) -> list[Any]:
    """The responses' names, or else their places."""
    assert data.y is not None
    return list(range(math.prod(data.y.shape[1:]))) if data.responses is None else data.responses


@quietly
def accuracy_of(data: Data, held: HeldOut, loss: Loss, risk: float) -> Accuracy:
    assert data.y is not None and held.residuals is not None
    counted, shares = _weighty_rows(data)
    y, residuals = (values.reshape(len(values), -1)[counted] for values in (data.y, held.residuals))
    shifted = y - y[shares.argmax()]  # exactly 0 for a constant, whose mean may round
    roots = np.sqrt(shares)[:, None]
    rmse, deviation = norms(roots * residuals), norms(roots * (shifted - _mean(shifted, shares)))
    risks: Floats | None = None
    if y.shape[1] == 1:
        risks = np.array([risk])
    elif loss.argument(held).ndim == 2:
        risks = _mean(loss.pointwise(held)[counted], shares)
    return Accuracy(response_labels(data), risks, rmse, r_squared_of(rmse, deviation))


def r_squared_of(rmse: Floats, deviation: Floats) -> Floats:
    return np.where(deviation > 0, 1 - (rmse / deviation) ** 2, np.nan)


@quietly
def leverage_one_of(
    data: Data, held: HeldOut, loss: Loss, further: tuple[float, float] = (0, 0)
) -> LeverageOne:
    """There are none if the leverage is not known. `further` is the weight and risk of rows not in `data`."""
    if held.leverage is None or 1 - held.leverage.max() > _LEVERAGE_ROUNDING:
        return LeverageOne([], 0.0, None)
    rows, (counted, shares) = len(data.X), _weighty_rows(data)
    is_one = 1 - held.leverage.reshape(rows, -1)[counted].max(axis=1) <= _LEVERAGE_ROUNDING
    parts = shares * loss.pointwise(held).reshape(rows, -1)[counted].mean(axis=1)
    places = np.arange(rows)[counted][is_one][np.argsort(-parts[is_one], kind="stable")]
    further_share = further[0] / (rows if data.weights is None else data.weights.sum())
    others, other_share = (
        parts[~is_one].sum() + further_share * further[1],
        shares[~is_one].sum() + further_share,
    )
    total = parts[is_one].sum() + others
    return LeverageOne(
        (places if data.index is None else data.index[places]).tolist(),
        float(parts[is_one].sum() / total) if total else 0.0,
        float(others / other_share) if other_share else None,
    )


def _weighty_rows(data: Data) -> tuple[slice | NDArray[np.bool_], Floats]:
    """The rows of positive weight, and their shares of it. The others' losses may be infinite."""
    if data.weights is None:
        return slice(None), np.full(len(data.X), 1 / len(data.X))
    counted = data.weights > 0
    return counted, data.weights[counted] / data.weights.sum()


def _mean(columns: Floats, shares: Floats) -> Floats:
    return np.einsum("i,ij->j", shares, columns)


def least_median_greatest(values: Floats) -> Floats:
    """Of those that are not NaN."""
    known = values[~np.isnan(values)]
    return np.array([known.min(), np.median(known), known.max()]) if len(known) else np.full(3, np.nan)
