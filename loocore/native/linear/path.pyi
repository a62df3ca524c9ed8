from loocore.core.types import Floats

def path_losses(
    design: object,
    coefficients: Floats,
    score: int,
    threads: int,
    transform: Floats | None = None,
    shrinks: Floats | None = None,
    spread: object = None,
) -> tuple[Floats, list[int]]: ...
