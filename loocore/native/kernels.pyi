"""What each build of pyx/kernels.pyx offers. Arrays are aligned float64 unless said otherwise."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from loocore.types import Floats

def has_openmp() -> bool: ...
def max_threads(limit: int) -> int: ...
def mean_score(values: Floats, weights: Floats | None, score: int, threads: int) -> float: ...
def clipped(values: Floats, level: float, threads: int) -> Floats:
    """A contiguous vector, limited to [-level, level]. Raises FloatingPointError on NaN or infinity."""

def deal_folds(rows: int, count: int, generator: np.random.BitGenerator) -> NDArray[np.int32]: ...
def group_rows(labels: NDArray[np.int32], count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]: ...

# Least squares
# A `design`, `spread` or `outputs` is a Design, Spread or HeldOut. Lists are of suspect rows or folds, whose
# values must be found another way. None stands for a Gram matrix that cannot be trusted.
def design_shift(X: Floats, y: Floats | None, weights: Floats | None, intercept: bool) -> Floats: ...
def gram_matrix(design: object, threads: int) -> tuple[Floats, tuple[Floats, Floats, float] | None]: ...
def gram_solution(design: object, alpha: float, threads: int) -> Floats | None:
    """The rows of the inverse Cholesky factor, then each response's coefficients."""

def column_magnitudes(design: object, threads: int) -> Floats:
    """The least nonzero and the greatest magnitude in each column of X and y, in rows that have weight."""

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

# Intervals
# `first` and `second` are Scored, and `terms` are Term, of loocore.intervals.terms.
def loss_moments(
    first: object, second: object, weights: Floats | None, weight_scale: float, centre: float, threads: int
) -> Floats:
    """The sums of w, w^2, (w d)^2 and (w d)^3, where d is a row's total score less `centre`."""

def hat_grams(terms: list[object], threads: int) -> tuple[Floats, float, list[int]]:
    """For one term or two: `Qa' diag(u) Qb` for each one's u, the sum of `ua ub ha hb`, and rows left out."""

# Gaussian sums

def kernel_density(
    X: Floats,
    weights: Floats | None,
    targets: Floats | None,
    labels: NDArray[np.int32] | None,
    folds: int,
    bandwidth: Floats,
    integrate: bool,
    threads: int,
    progress: Callable[[float], None] | None,
) -> tuple[Floats, float, int]:
    """Log densities at the targets, or else held out; the squared density's integral; and `fingerprint`."""

def kernel_regression(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    targets: Floats | None,
    labels: NDArray[np.int32] | None,
    folds: int,
    bandwidth: Floats,
    stabilizer: float,
    degree: int,
    threads: int,
    progress: Callable[[float], None] | None,
    rotated: bool = False,
    wanted: NDArray[np.bool_] | None = None,
) -> tuple[Floats, Floats | None, int]:
    """Predictions at the targets, or held-out predictions and residuals; and `fingerprint`.

    If X and the targets were `rotated`, a row where their rounding matters gets NaN for its first response.
    Only the `wanted` rows are written.
    """

def rotate(X: Floats, origin: Floats, axes: Floats) -> Floats:
    """`(X - origin) @ axes.T`, rounded once."""

def fingerprint(X: Floats, y: Floats | None, weights: Floats | None, threads: int) -> int:
    """A hash of the data, which the kernel models get for nothing while they scan it."""

def gaussian_sums(
    X: Floats, values: Floats | None, weights: Floats | None, bandwidth: Floats, order: int, threads: int
) -> Floats:
    """`[i, c, t]` sums `w_j v_jc m_t(u) exp(-|u|^2 / 2)` over j != i, where u = (x_j - x_i) / bandwidth.

    v is 1, then the columns of `values`. For order 0 the monomial m is 1; for order 2 it is 1, then u_a, then
    u_a u_b for b <= a. Errors are relative to the sum of magnitudes; sums below 1e-300 are 0.
    """

def line_nodes(
    X: Floats,
    values: Floats | None,
    weights: Floats | None,
    bandwidth: Floats,
    most_boxes: float,
    threads: int,
) -> Floats | None:
    """`[g, c]` sums `w_j v_jc exp(-((t_g - x_j) / bandwidth)^2)` at nodes t that are 3/8 bandwidth apart.

    X is one column. None if it spans more than `most_boxes` eighths of a bandwidth.
    """

# Replications
# `recipe`, `form` and `scoring` are the tuples of those names in loocore.studies.
def draw_sample(
    recipe: object, rows: int, generators: list[np.random.BitGenerator], threads: int
) -> Floats: ...
def replicate(
    recipe: object,
    form: object,
    loss: object,
    scoring: object,
    rows: int,
    block: int,
    skipped: int,
    count: int,
    generators: list[np.random.BitGenerator],
    test_generators: list[np.random.BitGenerator],
    threads: int,
) -> tuple[Floats, Floats, Floats]: ...
