"""Rows that would decide a bandwidth on their own: copies of other rows, and rows far from all the rest."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.lazy import load
from loocore.core.types import Floats
from loocore.smoothing.ties import may_have_ties

_FAR = 4  # ranges of the other rows
_MOST_FAR = 3  # rows at each end of a column; more are a cluster, which can predict itself


def first_copies(table: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each row is the first with its values."""
    is_first = np.zeros(len(table), bool)
    is_first[np.unique(_ranks(table), return_index=True)[1]] = True
    return is_first


def duplicated_rows(X: Floats, y: Floats) -> NDArray[np.bool_]:
    """The later copies of rows, unless a discrete response explains why rows with the same X are equal."""
    rows = len(X)
    if not all(may_have_ties(column) for column in X.T):
        return np.zeros(rows, bool)
    places, responses = _ranks(X), _ranks(y.reshape(rows, -1))
    is_copy = ~first_copies(places * rows + responses)
    # Shuffling the responses among a few neighbouring places shows how many rows would agree by chance.
    neighbourhoods, random = places // 4, load("numpy.random").default_rng(0).random(rows)
    shuffled = places[np.argsort(places)] * rows + responses[np.argsort(neighbourhoods + random)]
    by_chance = rows - len(np.unique(shuffled))
    if is_copy.sum() > max(1.5 * by_chance + 3 * np.sqrt(by_chance), 0.02 * rows, 2):
        return is_copy
    return np.zeros(rows, bool)


def _ranks(table: NDArray[Any]) -> NDArray[np.int64]:
    """The distinct rows, numbered in order."""
    columns = table.reshape(len(table), -1).T
    ranks = np.zeros(len(table), np.int64)
    for column in columns:
        own = np.unique(column, return_inverse=True)[1]
        ranks = np.unique(ranks * len(table) + own, return_inverse=True)[1] if ranks.any() else own
    return ranks


def far_rows(X: Floats) -> NDArray[np.bool_]:
    """The few at the ends of a column that are several times as far from the others as those are wide."""
    is_far = np.zeros(len(X), bool)
    most = min(_MOST_FAR, len(X) // 10)
    for column in X.T:
        sample = np.sort(column[:: len(X) // 1000 + 1])
        if np.ptp(column) <= _FAR * (sample[-1 - most] - sample[most]):  # usual, and spares a partition
            continue
        ends = np.partition(column, [most, len(X) - 1 - most])
        lows, highs = np.sort(ends[: most + 1]), -np.sort(-ends[-most - 1 :])
        for below, above in product(range(most + 1), repeat=2):
            reach = _FAR * (highs[above] - lows[below])
            far_below = below == 0 or lows[below] - lows[below - 1] > reach
            far_above = above == 0 or highs[above - 1] - highs[above] > reach
            if reach > 0 and far_below and far_above and below + above:
                is_far |= (column < lows[below]) | (column > highs[above])
    return is_far
