"""Our radius for a density estimate that is computed from the data and assumes nothing about their law."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import count, exponent_of, real


def density_radius(n: int, held_out_sd: float, kernel_maximum: float, level: ArrayLike = 0.95) -> Any:
    """A two-sided radius for the mean held-out density (`loss="density"`). Double it for `"ise"`.

    `held_out_sd` is the standard deviation, with divisor n - 1, of the n held-out densities. The rows must be
    unweighted and i.i.d., and the bandwidth chosen without them.
    """
    n, sd = count("n", n), real("held_out_sd", held_out_sd)
    peak, alpha = real("kernel_maximum", kernel_maximum, strict=True), np.exp(-exponent_of(level))
    y = np.log(4 / (0.6 * alpha))
    sd_of_f0 = sd + peak * math.sqrt(n) / (2 * (n - 1) * np.sqrt(0.2 * alpha))
    bernstein = sd_of_f0 * np.sqrt(2 * y / n) + 7 * peak * y / (3 * (n - 1))
    return bernstein + peak / np.sqrt(0.4 * alpha * n * (n - 1))
