from collections.abc import Callable

from loocore.core.types import Floats

def slopes(
    X: Floats,
    y: Floats,
    weights: Floats | None,
    targets: Floats,
    bandwidth: Floats,
    stabilizer: float,
    degree: int,
    stiff: bool,
    threads: int,
    progress: Callable[[float], None] | None,
) -> Floats:
    """A column for each axis, response by response. Unless `stiff`, a doubtful row of a line has NaN."""

def shares(
    X: Floats,
    weights: Floats | None,
    targets: Floats,
    bandwidth: Floats,
    degree: int,
    threads: int,
    progress: Callable[[float], None] | None,
) -> Floats:
    """What `errors` needs to know of each target."""

def errors(
    X: Floats,
    squares: Floats,
    log_factor: float,
    targets: Floats,
    shares: Floats,
    bandwidth: Floats,
    degree: int,
    threads: int,
    progress: Callable[[float], None] | None,
) -> Floats:
    """Standard errors, or NaN. The `squares` are of weight times residual over exp(`log_factor`)."""

def stiff_errors(
    X: Floats,
    residuals: Floats,
    weights: Floats | None,
    targets: Floats,
    bandwidth: Floats,
    degree: int,
    threads: int,
    progress: Callable[[float], None] | None,
) -> Floats:
    """Standard errors for one response, source by source."""
