from loocore.core.types import Floats

def filtered_losses(
    y: Floats,
    vectors: Floats,
    coordinates: Floats,
    filters: object,
    gains: Floats,
    weights: Floats,
    score: int,
    threads: int,
) -> Floats:
    """The weighted sum of losses, for each penalty and response."""
