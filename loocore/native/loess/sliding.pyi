from loocore.core.types import Floats

def fit_at(
    sample: object, targets: object, span: float, degree: int, output: int, out: Floats, threads: int
) -> None:
    """Write a row of `out` for each target. `output` is a `loocore.loess.sample.Output`."""
