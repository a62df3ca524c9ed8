"""Checks of the arguments that the stability functions share, and the default grid of K."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from loocore.core.inputs import as_floats, check_count, require_finite
from loocore.core.types import Floats

GRID = (2, 3, 4, 5, 6, 10, 20)


def check_grid(grid: Iterable[int] | None, rows: int) -> tuple[int, ...]:
    """The numbers of folds to try, distinct and increasing."""
    if grid is None:
        return tuple(folds for folds in GRID if folds <= rows)
    if not np.iterable(grid):
        raise TypeError(f"grid must be a sequence of numbers of folds, not {grid!r}")
    if not (counts := {check_count(folds, "each K in grid", 2, rows) for folds in grid}):
        raise ValueError("grid is empty")
    return tuple(sorted(counts))


def check_kind(value: Any, name: str, *kinds: type) -> None:
    if not isinstance(value, kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{name} must be a loocore.stability.{names}, not {type(value).__name__}")


def finite_array(values: Any, name: str) -> Floats:
    array = as_floats(values, name)
    if len(array) == 0:
        raise ValueError(f"{name} is empty")
    require_finite(array, name)
    return array
