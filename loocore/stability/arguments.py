"""Checks of the arguments that the stability functions share, and the default grid of K."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from loocore.inputs import as_floats, require_finite
from loocore.types import Floats

GRID = (2, 3, 4, 5, 6, 10, 20)


def check_probability(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, such as 0.1, not {value!r}")
    return float(value)


def check_count(value: Any, name: str, least: int = 1, rows: int | None = None) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    count = int(value)
    if count < least or (rows is not None and count > rows):
        limits = f"at least {least}" if rows is None else f"from {least} to the number of rows, {rows}"
        raise ValueError(f"{name} must be {limits}, not {count}")
    return count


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
