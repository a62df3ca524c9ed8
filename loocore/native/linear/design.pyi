from loocore.core.types import Floats

def design_shift(X: Floats, y: Floats | None, weights: Floats | None, intercept: bool) -> Floats: ...
def column_magnitudes(design: object, threads: int) -> Floats:
    """The least nonzero and the greatest magnitude in each column of X and y, in rows that have weight."""

def copy_terms(design: object, first: int, target: Floats) -> None:
    """Fill a matrix whose columns are contiguous with the terms of the rows from `first` on."""
