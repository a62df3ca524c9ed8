"""A criterion as a function of one positive number: its local minima, and how to sharpen them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.inputs import Data
from loocore.core.lazy import scipy
from loocore.core.types import Floats

STEP = 10**0.1  # between neighbours in a scan: ten a decade
COSTLY_ROWS = 20_000  # beyond this, a search spares evaluations
_INTERPOLATED = 11  # points of a scan
RIPPLE = 1e-10  # relative differences below this are rounding


@dataclass(frozen=True)
class Curve:
    """A criterion at the values tried. Larger values mean smoother fits."""

    grid: Floats  # with a row or a matrix for each point if there are several bandwidths
    risks: Floats
    minima: list[int]  # places in the grid, best first
    at_edge: bool
    note: str = ""  # how the search departed from plain cross-validation, if it did

    @classmethod
    def through(cls, grid: Floats, risks: Floats, *, interior: bool = False) -> "Curve":
        """With `interior`, an end of the grid wins only if there is no other minimum."""
        risks = np.where(np.isfinite(risks), risks, np.inf)
        if np.isinf(risks).all():
            raise FloatingPointError
        order = np.argsort(smoothness(grid), kind="stable")
        minima = sorted((int(order[i]) for i in dips(risks[order])), key=lambda place: risks[place])
        least = risks.min()
        if minima and (interior or risks[minima[0]] <= least + RIPPLE * abs(least)):
            return cls(grid, risks, minima, False)
        tied = order[risks[order] <= least + RIPPLE * abs(least)]
        return cls(grid, risks, [int(tied[-1] if len(tied) == len(order) else risks.argmin()), *minima], True)

    @property
    def best(self) -> Floats:
        return self.grid[self.minima[0]]

    @property
    def risk(self) -> float:
        return float(self.risks[self.minima[0]])


def as_magnitudes(grid: Floats) -> Floats:
    """A grid of bandwidths or penalties."""
    if grid.min() < 0:
        raise ValueError(f"grid has a negative value in row {np.argwhere(grid < 0)[0, 0]}")
    return grid.astype(float)


def smoothness(grid: Floats) -> Floats:
    if grid.ndim == 3:
        return np.linalg.slogdet(grid)[1]
    return grid if grid.ndim == 1 else np.log(grid).sum(axis=1)


def dips(risks: Floats) -> list[int]:
    """The interior local minima that stand out from rounding on both sides."""
    found, falling, turn = [], False, 0
    values = risks.tolist()
    for place, value in enumerate(values):
        if falling and value > values[turn] + RIPPLE * abs(values[turn]):
            found.append(turn)
            falling, turn = False, place
        elif not falling and value + RIPPLE * abs(value) < values[turn]:
            falling, turn = True, place
        elif (value < values[turn]) == falling:
            turn = place
    return found


def refine(risk_at: Callable[[float], float], known: dict[float, float], rows: int) -> tuple[Floats, Floats]:
    """Add to `known` the bottom of each dip, and return all in ascending order."""
    grid = sorted(known)
    # With many rows each evaluation is costly, and the curve so flat that more digits change nothing.
    tolerance = 1e-7 if rows <= COSTLY_ROWS else 3e-4
    for place in dips(np.array([known[value] for value in grid])):
        # Brent's tolerance is relative, so search in a variable near 1: t = 1 + log(value / centre).
        centre = grid[place]
        tried = {1 + math.log(value / centre): known[value] for value in grid[place - 1 : place + 2]}
        left, _, right = tried
        if not tried[1.0] < min(tried[left], tried[right]):
            continue

        def objective(t: float, centre: float = centre, tried: dict[float, float] = tried) -> float:
            if t not in tried:
                tried[t] = risk_at(centre * math.exp(t - 1))
            return min(tried[t], 1e300)

        with np.errstate(over="ignore", invalid="ignore"):
            found = scipy.optimize.minimize_scalar(objective, (left, 1.0, right), tol=tolerance)
        known[centre * math.exp(found.x - 1)] = tried[found.x]
    grid = sorted(known)
    return np.array(grid), np.array([known[value] for value in grid])


def interpolated_minima(grid: Floats, risks: Floats, places: NDArray[np.intp]) -> Floats:
    """For each column of `risks`, the least point of a polynomial through it, within a step of its place.

    The grid's ratios must be equal.
    """
    width = min(_INTERPOLATED, len(grid))
    firsts = np.clip(places - width // 2, 0, len(grid) - width)
    near = np.take_along_axis(risks, firsts + np.arange(width)[:, None], axis=0)
    near = np.nan_to_num(near - near.min(axis=0), posinf=0)
    series = np.polynomial.chebyshev.chebfit(np.linspace(-1, 1, width), near, width - 1)
    best, reach = (places - firsts).astype(float), 1.0
    while reach > 1e-6:
        tried = best + reach * np.linspace(-1, 1, 9)[:, None]
        values = np.polynomial.chebyshev.chebval(2 * tried / (width - 1) - 1, series, tensor=False)
        best, reach = np.take_along_axis(tried, values.argmin(axis=0)[None], axis=0)[0], reach / 4
    return grid[0] * (grid[1] / grid[0]) ** (firsts + best)


def column_names(data: Data) -> list[Any]:
    return list(range(data.X.shape[1]) if data.columns is None else data.columns)


def require_variation(values: Floats, name: str, weights: Floats | None) -> None:
    """Refuse data on which the criterion has no minimum to find."""
    rows = values if weights is None else values[weights > 0]
    if (rows[:64] == rows[0]).all() and (rows == rows[0]).all():
        raise ValueError(f"{name} is constant, so there is nothing to choose by")
