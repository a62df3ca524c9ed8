"""The data-only radius for a density estimate, from a summary of its held-out values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import exponent_of, real
from loocore.core.inputs import check_count
from loocore.core.quiet import quietly
from loocore.smoothing.radius import data_radius


@quietly
def density_radius(n: int, held_out_sd: float, kernel_maximum: float, level: ArrayLike = 0.95) -> Any:
    """Ours: a proved two-sided radius for the mean held-out density, from the data alone.

    The rows must be unweighted and i.i.d., and the bandwidth chosen without them.
    `result.density_radius(level)` computes it from a result of `loo`.

    Parameters
    ----------
    n : int
        The number of rows, at least 2.
    held_out_sd : float
        The standard deviation, with divisor n - 1, of the n held-out densities.
    kernel_maximum : float
        The kernel's peak: 1 / (h sqrt(2 pi)) for a bandwidth h in one dimension.
    level : float or array_like, default 0.95
        The confidence, strictly between 0 and 1.

    Returns
    -------
    float or ndarray
        The radius for `loss="density"`, shaped like `level`. Double it for `"ise"`.

    Examples
    --------
    >>> from loocore import bounds
    >>> print(f"{bounds.density_radius(10_000, held_out_sd=0.2, kernel_maximum=3.99):.3f}")
    0.020
    """
    n, sd = check_count(n, "n", 2), real("held_out_sd", held_out_sd)
    peak, alpha = real("kernel_maximum", kernel_maximum, strict=True), np.exp(-exponent_of(level))
    return data_radius(n, sd, peak, alpha)
