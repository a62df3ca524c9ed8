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
# A `design`, `spread` or `outputs` is a Design, Spread or HeldOut. Lists are of suspect rows or folds, whose
# values must be found another way. None stands for a Gram matrix that cannot be trusted.
def design_shift(X: Floats, y: Floats | None, weights: Floats | None, intercept: bool) -> Floats: ...
def gram_matrix(design: object, threads: int) -> tuple[Floats, tuple[Floats, Floats, float] | None]: ...
def gram_coefficients(design: object, alpha: float, threads: int) -> Floats | None: ...
def triangular_factor(design: object, threads: int) -> Floats: ...
def gram_loo(
    X: Floats, y: Floats | None, weights: Floats | None, intercept: bool, alpha: float, threads: int
) -> tuple[Floats, Floats, Floats, list[int]] | None: ...
def stabilized_gram_loo(
    X: Floats, y: Floats | None, clip: float, stabilizer: float, threads: int
) -> tuple[Floats, Floats] | None: ...
def transformed_loo(
    design: object, solution: Floats, spread: object, outputs: object, threads: int
) -> list[int]: ...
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
def path_losses(
    design: object,
    coefficients: Floats,
    score: int,
    threads: int,
    transform: Floats | None = None,
    shrinks: Floats | None = None,
    spread: object = None,
) -> tuple[Floats, list[int]]: ...

# Gaussian sums

# Replications
