import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats

def gram_loo(
    X: Floats, y: Floats | None, weights: Floats | None, intercept: bool, alpha: float, threads: int
) -> tuple[Floats, Floats, Floats, list[int]] | None: ...
def transformed_loo(
    design: object, solution: Floats, spread: object, outputs: object, threads: int, triangular: bool = False
) -> NDArray[np.intp]:
    """If the design has offsets, `outputs.leverage` must come with that of the sparse columns."""
