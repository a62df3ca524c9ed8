"""How deleting row j changes row i's held-out loss: a_ij, a sum of terms `slope_i S_ij residual_j`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from loocore.core.types import Floats
from loocore.intervals.doubts import IntervalWarning
from loocore.losses import MAGNITUDE, SQUARE

_MAX_LAGS = 4  # how many other responses each response is paired with
_NOISE = 1e-13  # of the terms' total size


class Scored(NamedTuple):
    """`factor * score(values)`, summed over columns."""

    values: Floats
    score: int
    factor: float


class Smoother(ABC):
    """The matrix S, whose row i has the weight of each other row in row i's held-out fit."""

    @abstractmethod
    def cross(self, a: "Term", b: "Term") -> float:
        """The sum over i != j of `w_i w_j a_ij b_ji`. `a` has this smoother, and `b` one that it meets."""

    def meets(self, other: Any) -> bool:
        """Whether their cross term is within reach. Leaving it out widens the interval of a comparison."""
        return type(self) is type(other)

    def doubts(self) -> list[IntervalWarning]:
        return []


class Effect(NamedTuple):
    """Part of a model's fit: `smoother`, applied to something whose held-out residuals are `residuals`."""

    smoother: Smoother
    residuals: Any  # a column for each of `responses`; for a density, its log
    responses: Any = None  # which columns of y; by default all


class Term(NamedTuple):
    """An effect on one response."""

    smoother: Any
    residuals: Floats
    loss: Scored  # for a user's function, the values are its derivatives in the residual

    def against(self, other: "Term", weights: Floats | None, rows: Any = slice(None)) -> Floats:
        """Each row's weight, times the slope of this loss, times the other term's residual."""
        values, score, factor = self.loss
        slopes = np.sign(values[rows]) if score == MAGNITUDE else values[rows]
        result = slopes * (2 * factor if score == SQUARE else factor)
        result *= other.residuals[rows]
        if weights is not None:
            result *= weights[rows]
        return result


def dependence(sides: list[tuple[list[Effect], Scored]]) -> float:
    """C, the sum over i != j of `w_i w_j a_ij a_ji`, for the sum of the sides' losses; or 0 if negative."""
    rows = len(sides[0][1].values)
    terms: list[list[Term]] = [[] for _ in range(sides[0][1].values.size // rows)]
    for effects, loss in sides:
        for smoother, residuals, responses in effects:
            for place, column in enumerate(residuals.reshape(rows, -1).T):
                response = place if responses is None else responses[place]
                own = loss._replace(values=loss.values.reshape(rows, -1)[:, response])
                terms[response].append(Term(smoother, column, own))
    parts = [n * a.smoother.cross(a, b) for n, a, b in _pairs(terms) if a.smoother.meets(b.smoother)]
    if not all(map(math.isfinite, parts)):
        raise FloatingPointError
    return total if (total := sum(parts)) > _NOISE * sum(map(abs, parts)) else 0.0


def _pairs(terms: list[list[Term]]) -> Iterator[tuple[float, Term, Term]]:
    """Pairs of terms, and how many ordered pairs each stands for. Pairs of many responses are sampled."""
    count, most = len(terms), len(terms) // 2
    for own in terms:
        yield from ((1 if a is b else 2, a, b) for a, b in combinations_with_replacement(own, 2))
    lags = np.linspace(1, most, min(most, _MAX_LAGS), dtype=int)
    for lag, response in product(lags, range(count)):
        times = (1 if 2 * lag == count else 2) * most / len(lags)
        yield from ((times, a, b) for a, b in product(terms[response], terms[(response + lag) % count]))
