from loocore.core.types import Floats

def box_moments(x: Floats, weights: Floats | None, bandwidth: float) -> tuple[Floats, Floats]:
    """Centres, in no order and perhaps repeated, and `[b, k]`: the sum of `w ((centre - x) / h)^k / k!`."""

def cumulative_sums(
    centres: Floats,
    remainders: Floats,
    moments: Floats,
    masses_before: Floats,
    low: float,
    bandwidth: float,
    points: Floats,
) -> Floats:
    """The sum of `w Phi((point - x) / bandwidth)`, with Phi - 1 for boxes whose centre is below `low`.

    Centres ascend. `masses_before` sums the other boxes' weights, and ends with their total.
    """
