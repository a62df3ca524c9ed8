import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats

def linear_predict(
    design: object, coefficients: Floats, predictions: Floats, residuals: Floats | None, threads: int
) -> None: ...
def downdated_folds(
    design: object,
    starts: NDArray[np.intp],
    transform: Floats | None,
    total: Floats,
    penalties: Floats,
    alphas: Floats,
    spread: object,
    outputs: object,
    threads: int,
) -> list[int]: ...
