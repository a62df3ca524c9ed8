"""Figures of the far tails of H."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np

from loocore.core.extras import require
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.plots.study import BOUNDS, MEASURED

_POINTS = 120
_BOUND_POINTS = 40
_HEAVY = 300  # a tail that spans such a ratio of thresholds needs a log scale
_LEAST_BOUND_LEVEL = 1e-15  # 1 minus less than this is not a float
_SIDES = {
    "upper": ("#a8322d", "--", "H > ε: estimate too low"),
    "lower": ("#222222", "-", "H < -ε: estimate too high"),
}


class Tails(Protocol):
    """What these figures read of a `loocore.Tails`."""

    depth: float
    down_to: float

    def upper(self, epsilon: Floats) -> tuple[Floats, Floats, Floats]: ...
    def lower(self, epsilon: Floats) -> tuple[Floats, Floats, Floats]: ...
    def exceedance(self, epsilon: Floats) -> tuple[Floats, Floats, Floats]: ...
    def threshold(self, probability: float) -> float: ...
    def bound(self, method: str) -> Any: ...


@quietly
def plot_tails(titled: Mapping[str, Tails]) -> Any:
    """Two panels for each: its sides on a linear scale, to show their shape, and |H| beside the bounds."""
    pyplot = require("matplotlib.pyplot", "plot")
    is_alone = len(titled) == 1
    shape, size = ((1, 2), (9.2, 3.9)) if is_alone else ((2, len(titled)), (3.3 * len(titled), 6.0))
    figure, axes = pyplot.subplots(*shape, figsize=size, layout="constrained", sharey=True)
    for (sides, whole), (title, tails) in zip(axes.reshape(2, -1).T, titled.items(), strict=True):
        floor = max(tails.depth, tails.down_to)
        _draw_sides(sides, tails, floor)
        _draw_whole(whole, tails, floor)
        (figure.suptitle if is_alone else sides.set_title)(title, fontsize=10, wrap=True, parse_math=False)
    for panel in axes.flat:
        panel.set(xlabel="ε", yscale="log")
        panel.spines[["top", "right"]].set_visible(False)
    for panel in axes.reshape(shape)[:, 0]:
        panel.set_ylabel("probability")
    entries = {line.get_label(): line for panel in axes.flat for line in panel.get_lines()}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=5, frameon=False, fontsize=8)
    axes.flat[0].set_ylim(min(max(one.depth, one.down_to) for one in titled.values()) / 2, 2)
    return figure


def _draw_sides(panel: Any, tails: Tails, floor: float) -> None:
    first, last = tails.threshold(max(floor, 0.8)), tails.threshold(floor)
    is_heavy = last > _HEAVY * first > 0
    grid = partial(np.geomspace, first, num=_POINTS) if is_heavy else partial(np.linspace, 0, num=_POINTS)
    for name, look in _SIDES.items():
        side, coarse = getattr(tails, name), grid(last)
        beyond = coarse[side(coarse).probability < floor]  # one side may end long before the other
        epsilon = grid(beyond[0]) if len(beyond) else coarse
        _draw_band(panel, epsilon, side(epsilon), *look)
    if is_heavy:
        panel.set_xscale("log")


def _draw_whole(panel: Any, tails: Tails, floor: float) -> None:
    first, last = tails.threshold(max(floor, 0.8)), tails.threshold(floor)
    if first > 0:
        epsilon = np.geomspace(first, last, _POINTS)
        _draw_band(panel, epsilon, tails.exceedance(epsilon), MEASURED, "-", "|H| > ε, measured")
    probabilities = np.geomspace(0.8, np.clip(floor, _LEAST_BOUND_LEVEL, 0.1), _BOUND_POINTS)
    for method, (colour, label) in BOUNDS.items():
        if (bound := tails.bound(method)) is not None:
            panel.plot(bound.radius(1 - probabilities), probabilities, color=colour, lw=1.2, label=label)
    panel.set_xscale("log")


def _draw_band(panel: Any, epsilon: Floats, found: Any, colour: str, style: str, label: str) -> None:
    probability, low, high = (np.where(found.low > 0, values, np.nan) for values in found)
    panel.fill_between(epsilon, low, high, color=colour, alpha=0.2, lw=0)
    panel.plot(epsilon, probability, color=colour, ls=style, lw=1.6, label=label)
