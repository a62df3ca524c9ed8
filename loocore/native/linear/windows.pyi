import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats

def run_grams(
    design: object,
    transform: Floats,
    spread: object,
    starts: NDArray[np.intp],
    stops: NDArray[np.intp],
    threads: int,
) -> Floats: ...
def sweep_windows(
    design: object,
    transform: Floats,
    spread: object,
    starts: NDArray[np.intp],
    stops: NDArray[np.intp],
    grams: Floats,
    gap: int,
    penalties: Floats,
    alphas: Floats,
    outputs: object,
    threads: int,
) -> NDArray[np.intp]: ...
