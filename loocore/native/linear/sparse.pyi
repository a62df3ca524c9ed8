"""`levels` is a Levels, and `matrix` or `means` a CSR array with 32-bit indices."""

import numpy as np
from numpy.typing import NDArray

from loocore.core.types import Floats

def column_sums(design: object, threads: int) -> tuple[Floats, Floats]:
    """Weighted products of the terms and responses: with each sparse column; with the terms (lower part)."""

def entries_by_level(levels: object) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
def level_means(
    levels: object, weights: Floats | None, totals: Floats
) -> tuple[Floats, NDArray[np.int32], NDArray[np.int32]]:
    """Of the other columns in each absorbed level, as the three arrays of a CSR array."""

def sparse_gram(matrix: object, weights: Floats | None, threads: int) -> Floats: ...
def level_forms(levels: object, means: object, square: Floats, by_row: Floats | None, threads: int) -> Floats:
    """m' square m for each level's means m. To `by_row` it adds z' square m, for the row's others z."""

def sparse_leverage(
    levels: object,
    by_level: Floats,
    kept: Floats,
    inverse: Floats,
    weights: Floats | None,
    leverage: Floats,
    threads: int,
) -> None:
    """Write w (by_level + z' inverse z - 2 kept c), where `leverage` comes with the c of `level_forms`."""
