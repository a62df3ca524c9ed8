from loocore.core.types import Floats

def stabilized_gram_loo(
    X: Floats, y: Floats | None, clip: float, stabilizer: float, threads: int
) -> tuple[Floats, Floats] | None: ...
