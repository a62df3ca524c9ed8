from enum import IntEnum

from loocore.core.types import Floats

class Score(IntEnum):
    PLAIN = 0
    SQUARE = 1
    MAGNITUDE = 2
    EXPONENTIAL = 3

def mean_score(values: Floats, weights: Floats | None, score: int, threads: int) -> float: ...
def loss_moments(
    first: object, second: object, weights: Floats | None, weight_scale: float, centre: float, threads: int
) -> Floats:
    """The sums of w, w^2, (w d)^2 and (w d)^3, where d is a row's total score less `centre`."""
