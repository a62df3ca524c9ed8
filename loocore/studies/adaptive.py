"""Adaptive quadrature for a user's loss or fit, which may jump or bend anywhere.

Each panel is sampled at Chebyshev points, and is split while the last terms of its Chebyshev series matter.
The points include the panel's ends, so no jump can hide between two panels.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats

TOLERANCE = 1e-8  # for each panel, as a share of the integral
DEGREE = 16

_LAST_TERMS = 4
_PARTS = 4  # of a panel that is split
_MAX_SPLITS = 30
_MAX_PANELS = 1 << 19
_INSET = 1e-9  # keeps the ends off a known kink, where a loss may be 0 / 0


def _series() -> tuple[Floats, Floats, Floats]:
    """Points in (0, 1); the weights that integrate; those that give the last terms of the series."""
    orders = np.arange(DEGREE + 1)
    angles = np.pi * orders / DEGREE
    halved_ends = np.where(orders % DEGREE == 0, 0.5, 1.0)
    terms = 2 / DEGREE * np.outer(halved_ends, halved_ends) * np.cos(np.outer(orders, angles))
    weights = (terms[::2] / (1 - orders[::2, None] ** 2)).sum(axis=0)
    return ((1 - np.cos(angles)) / 2).clip(_INSET, 1 - _INSET), weights, terms[-_LAST_TERMS:]


POINTS, _WEIGHTS, _TAIL = _series()


def roughness(values: Floats) -> Floats:
    """About how far each panel's values, on the last axis, are from a smooth function."""
    return np.abs(np.einsum("...j,kj->...k", values, _TAIL)).max(axis=-1)  # not BLAS: its bits vary


def integrate(
    function: Callable[[NDArray[np.intp], Floats], Floats], edges: Floats, tolerance: float = TOLERANCE
) -> Floats:
    """One integral for each row of `edges`, which gives its first panels.

    `function(rows, x)` gets a row of x for each panel, and a column that says which integral each is part of.
    """
    count = len(edges)
    rows = np.arange(count).repeat(edges.shape[1] - 1)
    lows, widths = edges[:, :-1].ravel(), np.diff(edges).ravel()
    totals, sizes = np.zeros((2, count))  # of the finished panels
    for _ in range(_MAX_SPLITS):
        values = function(rows[:, None], lows[:, None] + widths[:, None] * POINTS)
        areas = widths * np.einsum("ij,j->i", values, _WEIGHTS)
        allowed = tolerance * (sizes + np.bincount(rows, np.abs(areas), count))
        split = widths * roughness(values) > allowed[rows]
        totals += np.bincount(rows[~split], areas[~split], count)
        sizes += np.bincount(rows[~split], np.abs(areas[~split]), count)
        if not split.any():
            return totals
        widths = widths[split] / _PARTS
        lows = (lows[split, None] + widths[:, None] * np.arange(_PARTS)).ravel()
        rows, widths = rows[split].repeat(_PARTS), widths.repeat(_PARTS)
        if len(rows) > _MAX_PANELS:
            break
    raise ValueError(
        "the exact risk does not converge, as the loss or the fit is random, has too many jumps or has no "
        'mean; use risk="monte-carlo"'
    )
