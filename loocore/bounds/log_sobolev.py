"""Log-Sobolev constants, sigma^2 in Ent(f^2) <= 2 sigma^2 E|grad f|^2, and the rules that combine them.

A discrete law, or one with gaps in its support or tails heavier than Gaussian, has no finite constant.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import real, reals
from loocore.quiet import quietly


@quietly
def gaussian(covariance: ArrayLike) -> float:
    """A Gaussian law: the largest eigenvalue of its covariance."""
    matrix = np.atleast_2d(reals("covariance", covariance, -math.inf))
    if matrix.shape != (len(matrix),) * 2 or np.abs(matrix - matrix.T).max() > 1e-10 * np.abs(matrix).max():
        raise ValueError("covariance must be a variance or a symmetric matrix")
    eigenvalues = np.linalg.eigvalsh(matrix)
    if eigenvalues[0] < -1e-10 * eigenvalues[-1]:
        raise ValueError("covariance must be positive semi-definite")
    return float(eigenvalues[-1])


def uniform(length: float) -> float:
    """The uniform law on an interval."""
    return (real("length", length) / math.pi) ** 2


def density_above(least: float) -> float:
    """A law whose support is an interval, with a density of at least `least` on it."""
    return uniform(1 / real("least", least, strict=True))


def log_concave(curvature: float) -> float:
    """A density exp(-V) whose Hessian of V is at least `curvature` times the identity (Bakry-Emery)."""
    return 1 / real("curvature", curvature, strict=True)


def lipschitz_image(constant: float, lipschitz: float) -> float:
    """The image of a law under a Lipschitz map."""
    return real("constant", constant) * real("lipschitz", lipschitz) ** 2


def product(first: float, *others: float) -> float:
    """Independent coordinates with these constants."""
    return max(real("constant", constant) for constant in (first, *others))


def reweighted(constant: float, low: float, high: float) -> float:
    """A law whose density is multiplied by a factor between `low` and `high` (Holley-Stroock)."""
    low = real("low", low, strict=True)
    return real("constant", constant) * real("high", high, low) / low
