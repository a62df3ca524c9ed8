from loocore.core.types import Floats

def gram_matrix(design: object, threads: int) -> tuple[Floats, tuple[Floats, Floats, float] | None]: ...
def gram_solution(design: object, alpha: float, threads: int) -> Floats | None:
    """The rows of the inverse Cholesky factor, then each response's coefficients."""
