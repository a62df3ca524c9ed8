from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats

TRACE: ContextVar[Any]

# Of one column: its ends, its period, and a flag for each target that is cleared if it gets its images.
_Domain: TypeAlias = tuple[float, float, float, NDArray[np.bool_]]

def kernel_density(
    X: Floats,
    weights: Floats | None,
    targets: Floats | None,
    labels: NDArray[np.int32] | None,
    folds: int,
    gap: int,
    bandwidth: Floats,
    integrate: bool,
    threads: int,
    progress: Callable[[float], None] | None,
    wanted: NDArray[np.bool_] | None = None,
    domain: _Domain | None = None,
) -> tuple[Floats, float, int]:
    """Log densities at the targets, or else held out; the squared density's integral; and `fingerprint`.

    Only the `wanted` rows are written. With a `domain`, the integral is NaN unless the line finds it.
    """

def kernel_regression(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    targets: Floats | None,
    labels: NDArray[np.int32] | None,
    folds: int,
    gap: int,
    bandwidth: Floats,
    stabilizer: float,
    degree: int,
    threads: int,
    progress: Callable[[float], None] | None,
    rotated: bool = False,
    wanted: NDArray[np.bool_] | None = None,
    domain: _Domain | None = None,
) -> tuple[Floats, Floats | None, int]:
    """Predictions at the targets, or held-out predictions and residuals; and `fingerprint`.

    If X and the targets were `rotated`, a row where their rounding matters gets NaN for its first response.
    Only the `wanted` rows are written.
    """

def kernel_log_peak(bandwidth: Floats) -> float:
    """The log of the factor that makes the kernel a density."""

def rotate(X: Floats, origin: Floats, axes: Floats) -> Floats:
    """`(X - origin) @ axes.T`, rounded once."""

def wrap(x: Floats, period: float) -> Floats:
    """Each value less the nearest multiple of the period, exactly."""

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
