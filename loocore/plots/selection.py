"""The figure of a selection's criterion."""

from typing import Any

import numpy as np

from loocore.core.curve import Curve
from loocore.core.extras import require


def plot_curves(curves: list[Curve], parameter: str, loss: str) -> Any:
    figure, panel = require("matplotlib.pyplot", "plot").subplots(figsize=(6, 4), layout="constrained")
    for response, curve in enumerate(curves):
        several = curve.grid.ndim == 2
        values = np.exp(np.log(curve.grid / curve.best).mean(axis=1)) if several else curve.grid
        order, chosen = np.argsort(values), curve.minima[0]
        name = f"response {response}" if len(curves) > 1 else None
        (line,) = panel.plot(values[order], curve.risks[order], ".-", ms=3, label=name)
        panel.plot(values[curve.minima], curve.risks[curve.minima], "o", mfc="white", color=line.get_color())
        label = "chosen" if several else f"chosen: {values[chosen]:.4g}"
        panel.plot(values[chosen], curve.risk, "o", color=line.get_color(), label=label)
    risks = np.concatenate([curve.risks[np.isfinite(curve.risks)] for curve in curves])
    # One end of a curve can be orders of magnitude higher, which would flatten the part that matters.
    low, high = risks.min(), max(np.quantile(risks, 0.7), max(curve.risk for curve in curves))
    if high > low and risks.max() > 2 * high - low:
        panel.set_ylim(low - 0.1 * (high - low), 2 * high - low)
    if several:  # a short axis, on which the minor labels of base 10 collide
        panel.set_xscale("log", base=2)
    elif values.min() > 0:
        panel.set_xscale("log")
    else:  # a log axis would hide a penalty of 0
        panel.set_xscale("symlog", linthresh=min(values[values > 0], default=1))
    panel.set_xlabel(f"{parameter}s, relative to the chosen" if several else parameter)
    panel.set_ylabel(f"cross-validated {loss} risk")
    panel.legend(frameon=False)
    return figure
