"""What each build of pyx/kernels.pyx offers. Arrays are aligned float64 unless said otherwise."""

import numpy as np
from numpy.typing import NDArray

from loocore.types import Floats

def has_openmp() -> bool: ...
def max_threads() -> int: ...
def mean_score(values: Floats, weights: Floats | None, score: int, threads: int) -> float: ...
def deal_folds(rows: int, count: int, generator: np.random.BitGenerator) -> NDArray[np.int32]: ...
def group_rows(labels: NDArray[np.int32], count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]: ...

# Least squares

# Gaussian sums

# Replications
