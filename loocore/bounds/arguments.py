"""Checks on the numbers that bounds and studies take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.types import Floats

LARGEST_N = 10**15  # n - 1 and n - 2 are still distinct floats


class NoBoundError(ValueError):
    """The hypotheses of the inequality asked for do not hold."""


def reals(name: str, value: ArrayLike, least: float = 0.0, *, strict: bool = False) -> Floats:
    """Finite numbers that are at least `least`, or above it if `strict`."""
    array = np.asarray(value)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be real, got {value!r}")
    if not np.all(np.isfinite(array) & (array > least if strict else array >= least)):
        raise ValueError(f"{name} must be finite and {'>' if strict else '>='} {least:g}, got {value!r}")
    return array.astype(np.float64)


def real(name: str, value: ArrayLike, least: float = 0.0, *, strict: bool = False) -> float:
    if np.ndim(value):
        raise TypeError(f"{name} must be one number, got {value!r}")
    return float(reals(name, value, least, strict=strict))


def count(name: str, value: Any, least: int = 2, most: int = LARGEST_N) -> int:
    """A whole number, which may be written as a float such as 1e6."""
    number = value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise TypeError(f"{name} must be one whole number, got {value!r}")
    if not least <= number <= most or number % 1:
        raise ValueError(f"{name} must be a whole number from {least} to {most:.10g}, got {number!r}")
    return int(number)


def require_n(n: int, least: int) -> None:
    if n < least:
        raise NoBoundError(f"it needs n >= {least}")


def exponent_of(level: ArrayLike) -> Floats:
    """The y for which a confidence level is 1 - exp(-y)."""
    levels = reals("level", level, strict=True)
    if np.any(levels >= 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, got {level!r}")
    return -np.log1p(-levels)
