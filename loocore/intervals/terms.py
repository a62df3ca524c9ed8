"""How deleting row j changes row i's held-out loss: a_ij, a sum of terms `slope_i S_ij residual_j`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple, Protocol

import numpy as np

from loocore.core.types import Floats
from loocore.intervals.doubts import IntervalWarning
from loocore.losses import MAGNITUDE, SQUARE

_MAX_LAGS = 4  # how many other responses each response is paired with
_MAX_RESPONSES = 32  # that are all used
_SAMPLED_RESPONSES = 8  # of more than that
_NOISE = 1e-13  # of the terms' total size


# How many responses each chosen one stands for, and what makes their pairs stand for all pairs.
ResponseSample = tuple[dict[int, float], float]


class Scored(NamedTuple):
    """`factor * score(values)`, summed over columns."""

    values: Floats
    score: int
    factor: float


class CrossSums(Protocol):
    """What some rows give to a cross term."""

    def plus(self, other: Any) -> "CrossSums": ...

    def total(self) -> float:
        """The cross term, once these are of all rows."""


class Smoother(ABC):
    """The matrix S, whose row i has the weight of each other row in row i's held-out fit."""

    @abstractmethod
    def cross(self, a: "Term", b: "Term") -> float:
        """The sum over i != j of `w_i w_j a_ij b_ji`. `a` has this smoother, and `b` one that it meets."""

    def cross_sums(self, a: "Term", b: "Term") -> CrossSums:
        """For a smoother that holds one chunk of the rows."""
        raise NotImplementedError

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
    values, score, _ = sides[0][1]
    slopes = values.reshape(len(values), -1)
    sample = sample_responses(slopes.shape[1], score, lambda: np.abs(slopes).mean(axis=0))
    return total_dependence([n * a.smoother.cross(a, b) for n, a, b in paired_terms(sides, sample)])


def paired_terms(
    sides: list[tuple[list[Effect], Scored]], sample: ResponseSample
) -> list[tuple[float, Term, Term]]:
    """The pairs whose cross terms make up C, and how many times each counts."""
    rows, (counts, pair_factor) = len(sides[0][1].values), sample
    terms: dict[int, list[Term]] = {response: [] for response in counts}
    for effects, loss in sides:
        for smoother, residuals, responses in effects:
            for place, column in enumerate(residuals.reshape(rows, -1).T):
                response = place if responses is None else int(responses[place])
                if response in terms:
                    own = loss._replace(values=loss.values.reshape(rows, -1)[:, response])
                    terms[response].append(Term(smoother, column, own))
    pairs = _pairs(list(terms.values()), list(counts.values()), pair_factor)
    return [(n, a, b) for n, a, b in pairs if a.smoother.meets(b.smoother)]


def total_dependence(parts: list[float]) -> float:
    if not all(map(math.isfinite, parts)):
        raise FloatingPointError
    return total if (total := sum(parts)) > _NOISE * sum(map(abs, parts)) else 0.0


def sample_responses(count: int, score: int, mean_slopes: Callable[[], Floats]) -> ResponseSample:
    """Of many, a few are taken at even steps through their summed losses, as their slopes' sizes tell."""
    if count <= _MAX_RESPONSES:
        return dict.fromkeys(range(count), 1.0), 1.0
    sizes = mean_slopes()
    sizes = np.maximum(sizes / (sizes.max() or 1), 1e-50) ** (2 if score == SQUARE else 1)
    shares = sizes / sizes.sum()
    steps = (np.arange(_SAMPLED_RESPONSES) + 0.5) / _SAMPLED_RESPONSES
    chosen, hits = np.unique(np.searchsorted(shares.cumsum(), steps), return_counts=True)
    taken = hits / _SAMPLED_RESPONSES
    pair_factor = (1 - (shares**2).sum()) / (1 - (taken**2).sum()) if len(chosen) > 1 else 1.0
    return dict(zip(chosen.tolist(), (taken / shares[chosen]).tolist(), strict=True)), float(pair_factor)


def _pairs(
    terms: list[list[Term]], counts: list[float], pair_factor: float
) -> Iterator[tuple[float, Term, Term]]:
    """Pairs of terms, and how many ordered pairs each stands for. Pairs of many responses are sampled."""
    count, most = len(terms), len(terms) // 2
    for own, times in zip(terms, counts, strict=True):
        yield from ((times if a is b else 2 * times, a, b) for a, b in combinations_with_replacement(own, 2))
    lags = np.linspace(1, most, min(most, _MAX_LAGS), dtype=int)
    for lag, first in product(lags, range(count)):
        second = (first + lag) % count
        if 2 * lag != count or first < second:
            times = 2 * most / len(lags) * counts[first] * counts[second] * pair_factor
            yield from ((times, a, b) for a, b in product(terms[first], terms[second]))
