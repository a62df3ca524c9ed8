"""Our radius for a density estimate that is computed from the data and assumes nothing about their law."""

import math
from typing import Any

import numpy as np


def data_radius(n: int, sd: float, peak: float, alpha: Any) -> Any:
    """The mean held-out density is further than this from its target with probability at most alpha."""
    y = np.log(4 / (0.6 * alpha))
    sd_of_f0 = sd + peak * math.sqrt(n) / (2 * (n - 1) * np.sqrt(0.2 * alpha))
    bernstein = sd_of_f0 * np.sqrt(2 * y / n) + 7 * peak * y / (3 * (n - 1))
    return bernstein + peak / np.sqrt(0.4 * alpha * n * (n - 1))
