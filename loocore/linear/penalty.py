"""The search for a ridge penalty."""

import math
from collections.abc import Callable

import numpy as np

from loocore.core.curve import STEP, Curve, as_magnitudes, refine, require_variation
from loocore.core.types import Floats
from loocore.linear.path import Path
from loocore.models import Search


def tune_penalty(path: Path, search: Search, intercept: bool) -> list[Curve]:
    """One curve, or one for each response."""
    data, grid = search.data, None if search.grid is None else as_magnitudes(search.grid)
    if grid is None:
        assert data.y is not None
        if intercept:
            require_variation(data.X, "X", data.weights)
            require_variation(data.y, "y", data.weights)
        low, high = path.span()
        grid = np.geomspace(low, high, math.ceil((math.log(high) - math.log(low)) / math.log(STEP)) + 1)
    elif grid.ndim != 1:
        raise ValueError(f"grid must list one penalty a point; its shape is {grid.shape}")
    risks = path.risks(grid)

    def curve(pick: Callable[[Floats], Floats]) -> Curve:
        if search.grid is not None:
            return Curve.through(grid, pick(risks))
        known = dict(zip(grid.tolist(), pick(risks).tolist(), strict=True))
        return Curve.through(*refine(lambda alpha: float(pick(path.risks([alpha]))[0]), known, len(data.X)))

    if not search.per_response:
        return [curve(lambda table: table.mean(axis=1))]
    return [curve(lambda table, k=k: table[:, k]) for k in range(risks.shape[1])]  # type: ignore[misc]
