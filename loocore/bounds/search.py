"""Searches that solve a whole array of problems in a few calls of the function.

The function gets trial points along a new last axis. An inexact search loosens a bound but never breaks it.
"""

from collections.abc import Callable

import numpy as np

from loocore.core.types import Floats

Function = Callable[[Floats], Floats]


def pick(values: Floats, index: np.ndarray) -> Floats:
    """One entry along the last axis for each problem, keeping that axis."""
    return np.take_along_axis(values, index[..., None], axis=-1)


def minimise(f: Function, low: float, high: float, rounds: int = 5) -> tuple[Floats, Floats]:
    """The least value of f on [low, high] and its place, by zooming in on a grid. NaN counts as infinite."""
    best, reach = np.array([(low + high) / 2]), (high - low) / 2
    for _ in range(rounds):
        trials = np.clip(best + reach * np.linspace(-1, 1, 33), low, high)
        values = np.fmin(f(trials), np.inf)
        best, reach = pick(np.broadcast_to(trials, values.shape), values.argmin(axis=-1)), reach / 16
    return values.min(axis=-1), best[..., 0]


def invert(f: Function, target: Floats) -> tuple[Floats, Floats]:
    """A tight bracket, f(low) < target <= f(high), for an increasing function on (0, inf)."""
    start, step = np.full((*target.shape, 1), -700.0), 1400.0
    for _ in range(15):
        step /= 8
        below = f(np.exp(start + step * np.arange(1, 8))) < target[..., None]
        start = start + step * below.sum(axis=-1, keepdims=True)
    low, high = start[..., 0], start[..., 0] + step
    return np.where(low > -700, np.exp(low), 0.0), np.where(high < 699, np.exp(high), np.inf)
