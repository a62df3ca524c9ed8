from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats

class Outcome(IntEnum):
    SOLVED = 0
    NEARLY_SINGULAR = 1
    TOO_COSTLY = 2

def hold_out_blocks(
    coordinates: object, solver: object, batch: object, most_work: float, residuals: Floats, threads: int
) -> NDArray[np.uint8]:
    """Write the tested rows' held-out residuals, and return each block's outcome."""
