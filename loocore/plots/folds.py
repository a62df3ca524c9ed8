"""The figure of the experiment on the number of folds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loocore.core.extras import require
from loocore.core.quiet import quietly
from loocore.core.types import Floats

_AVERAGE, _ONE_ROUND, _OTHER = "#1f5f99", "#d9730d", "#6b6b6b"


@quietly
def plot_fold_study(
    title: str, grid: Sequence[int], summary: Mapping[str, Floats], test: Floats, risk: float, varpi: float
) -> Any:
    """`summary` has a value for each K of `grid`, and `test` a row of cross-validated errors."""
    pyplot = require("matplotlib.pyplot", "plot")
    figure, (error, stability, bound) = pyplot.subplots(1, 3, figsize=(12, 3.9), layout="constrained")
    figure.suptitle(title, fontsize=10)

    def draw(panel: Any, column: str, label: str, color: str, style: str = "o-") -> None:
        panel.plot(grid, summary[column], style, color=color, ms=4, label=label)

    low, high = np.quantile(test, [0.25, 0.75], axis=1)
    error.fill_between(grid, low, high, color=_AVERAGE, alpha=0.15, lw=0)
    draw(error, "CV", "cross-validated (mean, quartiles)", _AVERAGE)
    draw(error, "training", "training", _OTHER)
    error.axhline(risk, color="black", lw=1, ls=":", label="true risk of the fit on all rows")
    error.set(title="Error", ylabel="mean loss")
    error.margins(y=0.45)

    draw(stability, "one-round U", "U, one round", _ONE_ROUND)
    draw(stability, "mean U", "U, mean of the rounds", _AVERAGE)
    draw(stability, "|CV - LOO|", "|CV - leave-one-out|", _OTHER)
    stability.set(title="Stability", ylabel=f"measured beta ({1 - varpi:g} quantile)")

    draw(bound, "one-round beta", "one-round bound", _ONE_ROUND)
    draw(bound, "convoluted beta", "convoluted bound", _AVERAGE)
    draw(bound, "one-round U", "one round, measured", _ONE_ROUND, ":")
    draw(bound, "mean U", "mean of the rounds, measured", _AVERAGE, ":")
    bound.set(title="Bound", ylabel="guaranteed beta")

    for panel in (stability, bound):
        panel.set_ylim(0, 1.2 * panel.get_ylim()[1])
    for panel in (error, stability, bound):
        panel.set(xscale="log", xlabel="K")
        panel.set_xticks(grid, map(str, grid))
        panel.set_xticks([], minor=True)
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False, fontsize=8, loc="upper left")
    return figure
