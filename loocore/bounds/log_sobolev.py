"""Log-Sobolev constants, sigma^2 in Ent(f^2) <= 2 sigma^2 E|grad f|^2, and the rules that combine them.

A discrete law, or one with gaps in its support or tails heavier than Gaussian, has no finite constant.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import real, reals
from loocore.core.quiet import quietly


@quietly
def gaussian(covariance: ArrayLike) -> float:
    """The log-Sobolev constant of a Gaussian law.

    Parameters
    ----------
    covariance : float or array_like of shape (p, p)
        A variance, or a symmetric positive semi-definite matrix.

    Returns
    -------
    float
        The largest eigenvalue.

    Examples
    --------
    >>> from loocore.bounds import log_sobolev
    >>> round(log_sobolev.gaussian([[1, 0.5], [0.5, 1]]), 3)
    1.5
    """
    matrix = np.atleast_2d(reals("covariance", covariance, -math.inf))
    if matrix.shape != (len(matrix),) * 2 or np.abs(matrix - matrix.T).max() > 1e-10 * np.abs(matrix).max():
        raise ValueError("covariance must be a variance or a symmetric matrix")
    eigenvalues = np.linalg.eigvalsh(matrix)
    if eigenvalues[0] < -1e-10 * eigenvalues[-1]:
        raise ValueError("covariance must be positive semi-definite")
    return float(eigenvalues[-1])


def uniform(length: float) -> float:
    """The log-Sobolev constant of the uniform law on an interval.

    Parameters
    ----------
    length : float
        The length of the interval.

    Returns
    -------
    float
        (length / pi)^2.

    Examples
    --------
    >>> from loocore.bounds import log_sobolev
    >>> round(log_sobolev.uniform(2), 3)
    0.405
    """
    return (real("length", length) / math.pi) ** 2


def density_above(least: float) -> float:
    """A log-Sobolev constant for a law on an interval whose density stays away from 0.

    Parameters
    ----------
    least : float
        A positive lower bound on the density over its support, which must be an interval.

    Returns
    -------
    float
        1 / (pi least)^2.

    Examples
    --------
    >>> from loocore.bounds import log_sobolev
    >>> round(log_sobolev.density_above(0.25), 3)
    1.621
    """
    return uniform(1 / real("least", least, strict=True))


def log_concave(curvature: float) -> float:
    """A log-Sobolev constant for a density exp(-V) with a strongly convex V (Bakry-Emery).

    Parameters
    ----------
    curvature : float
        A positive lower bound on the eigenvalues of the Hessian of V.

    Returns
    -------
    float
        1 / curvature.

    Examples
    --------
    >>> from loocore.bounds import log_sobolev
    >>> log_sobolev.log_concave(4)
    0.25
    """
    return 1 / real("curvature", curvature, strict=True)


def lipschitz_image(constant: float, lipschitz: float) -> float:
    """A log-Sobolev constant for the image of a law under a Lipschitz map.

    Parameters
    ----------
    constant : float
        The log-Sobolev constant of the original law.
    lipschitz : float
        The Lipschitz constant of the map.

    Returns
    -------
    float
        constant * lipschitz^2.

    Examples
    --------
    >>> from loocore.bounds import log_sobolev
    >>> log_sobolev.lipschitz_image(1.0, 2.0)  # |2 e| for a standard normal e
    4.0
    """
    return real("constant", constant) * real("lipschitz", lipschitz) ** 2


def product(first: float, *others: float) -> float:
    """A log-Sobolev constant for a vector of independent coordinates.

    Parameters
    ----------
    first, *others : float
        The constant of each coordinate.

    Returns
    -------
    float
        The largest of them.

    Examples
    --------
    >>> from loocore.bounds import log_sobolev
    >>> log_sobolev.product(log_sobolev.uniform(2), 1.0)
    1.0
    """
    return max(real("constant", constant) for constant in (first, *others))


def reweighted(constant: float, low: float, high: float) -> float:
    """A log-Sobolev constant for a law whose density is multiplied by a bounded factor (Holley-Stroock).

    Parameters
    ----------
    constant : float
        The log-Sobolev constant of the original law.
    low, high : float
        Bounds on the factor, with 0 < low <= high.

    Returns
    -------
    float
        constant * high / low.

    Examples
    --------
    >>> from loocore.bounds import log_sobolev
    >>> log_sobolev.reweighted(1.0, low=0.5, high=2.0)
    4.0
    """
    low = real("low", low, strict=True)
    return real("constant", constant) * real("high", high, low) / low
