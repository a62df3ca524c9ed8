from loocore.core.types import Floats

def clipped(values: Floats, level: float, threads: int) -> Floats:
    """A contiguous vector, limited to [-level, level]. Raises FloatingPointError on NaN or infinity."""
