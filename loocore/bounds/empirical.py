"""The data-only radius for a density estimate, from a summary of its held-out values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import exponent_of, real
from loocore.inputs import check_count
from loocore.intervals.radius import data_radius
from loocore.quiet import quietly


@quietly
def density_radius(n: int, held_out_sd: float, kernel_maximum: float, level: ArrayLike = 0.95) -> Any:
    """A two-sided radius for the mean held-out density (`loss="density"`). Double it for `"ise"`.

    `held_out_sd` is the standard deviation, with divisor n - 1, of the n held-out densities. The rows must be
    unweighted and i.i.d., and the bandwidth chosen without them.
    """
    n, sd = check_count(n, "n", 2), real("held_out_sd", held_out_sd)
    peak, alpha = real("kernel_maximum", kernel_maximum, strict=True), np.exp(-exponent_of(level))
    return data_radius(n, sd, peak, alpha)
