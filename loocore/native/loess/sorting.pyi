import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats

def sort_column(values: Floats, threads: int) -> tuple[Floats, NDArray[np.int32], bool]:
    """The values in ascending order, their rows, and whether any are tied. Ties keep their order."""

def gather(values: Floats, rows: NDArray[np.int32], origin: float, threads: int) -> Floats:
    """`values[rows] - origin`. Like the sort, it raises FloatingPointError on NaN or infinity."""

def find_runs(values: Floats) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """For sorted values: each one's number among the distinct ones, and where each of those starts."""
