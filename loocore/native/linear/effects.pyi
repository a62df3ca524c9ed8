from loocore.core.types import Floats

def hat_grams(terms: list[object], threads: int) -> tuple[Floats, float, list[int]]:
    """For one term or two: `Qa' diag(u) Qb` for each one's u, the sum of `ua ub ha hb`, and rows left out."""
