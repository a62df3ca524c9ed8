"""Checks on the numbers that bounds and studies take."""

import numpy as np
from numpy.typing import ArrayLike

from loocore.core.inputs import require_unmasked
from loocore.core.types import Floats


class NoBoundError(ValueError):
    """The hypotheses of the inequality asked for do not hold. It is a `ValueError`.

    Examples
    --------
    >>> from loocore import Ridge, bound, bounds, laws
    >>> try:
    ...     bound(Ridge(1.0), laws.NoisySine(), 1000)
    ... except bounds.NoBoundError as error:
    ...     print("needs laws.GaussianLinear" in str(error))
    True
    """


def reals(name: str, value: ArrayLike, least: float = 0.0, *, strict: bool = False) -> Floats:
    """Finite numbers that are at least `least`, or above it if `strict`."""
    require_unmasked(value, name)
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


def require_n(n: int, least: int) -> None:
    if n < least:
        raise NoBoundError(f"it needs n >= {least}")


def exponent_of(level: ArrayLike) -> Floats:
    """The y for which a confidence level is 1 - exp(-y)."""
    levels = reals("level", level, strict=True)
    if np.any(levels >= 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, got {level!r}")
    return -np.log1p(-levels)
