"""The figure of a selection's criterion."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.curve import Curve, smoothness
from loocore.core.types import Floats
from loocore.plots.panels import CURVE, add_legend, name_axes, open_panels

Errors = Callable[[list[Floats]], Floats]  # for a value on each curve: of its risk less the chosen one's

_BAND = "± 1 s.e. of the difference from the choice"
_LINEAR_RANGE = 30  # of spans, within which a linear axis is easier to read
_MOST_NAMED = 8  # responses
_SIDE_KNOTS = 3  # on each side of the choice, at which the band is computed
_RISE = 0.1  # of the least risk: the view may stop so far above it
_RISE_IN_DEPTHS = 12  # or sooner, if one side of the dip is shallow
_RISE_IN_ERRORS = 2  # but it leaves room for the band


def plot_curves(
    curves: list[Curve], parameter: str, loss: str, names: list[Any], errors: Errors, ax: Any
) -> Any:
    figure, (panel,) = open_panels(ax)
    if len(curves) == 1:
        shown = _draw_one(panel, curves[0], errors)
        criterion = (
            f"{loss} criterion, allowing for ties or far rows"
            if curves[0].note
            else f"cross-validated {loss} risk"
        )
    else:
        shown = _draw_each(panel, curves, names, errors)
        criterion = f"cross-validated {loss} risk, above its least"
    several = curves[0].grid.ndim > 1
    _scale_axis(panel, shown, parameter == "span" and shown.max() < _LINEAR_RANGE * shown.min())
    name_axes(panel, f"{parameter}s, relative to the chosen" if several else parameter, criterion)
    return figure


def _draw_one(panel: Any, curve: Curve, errors: Errors) -> Floats:
    """It returns the values in view, as does `_draw_each`."""
    values, chosen = _values(curve), curve.minima[0]
    rise = _rise(curve)
    places = _in_view(curve, rise)
    entries = []
    if len(places) > 1 and not curve.note:  # or the curve is not a mean of the rows' losses
        knots = _knots(places, chosen)
        radii = np.array([0.0 if place == chosen else errors([curve.grid[place]])[0] for place in knots])
        radius = _interpolated(values[places], values[knots], radii)
        entries.append((_draw_band(panel, values[places], curve.risks[places], radius, CURVE, 0.18), _BAND))
        is_close = np.abs(curve.risks[places] - curve.risk) <= rise
        rise = max(rise, _RISE_IN_ERRORS * radius[is_close].max())
    mark = _draw_curve(panel, curve, curve.risks, CURVE)
    entries.insert(0, (mark, "chosen" if curve.grid.ndim > 1 else f"chosen: {values[chosen]:.4g}"))
    # On rounded data the risk can plunge at an end that the search does not accept.
    _limit_height(panel, max(curve.risks[places].min(), curve.risk - rise / 2), curve.risk + rise)
    add_legend(panel, entries, loc="best")
    return values[places]


def _draw_each(panel: Any, curves: list[Curve], names: list[Any], errors: Errors) -> Floats:
    """Each as a share of its least risk, since the responses may have any units."""
    rises = [_rise(curve) for curve in curves]
    views = [_in_view(curve, rise) for curve, rise in zip(curves, rises, strict=True)]
    units = [abs(curve.risk) or 1.0 for curve in curves]
    excesses = [(curve.risks - curve.risk) / unit for curve, unit in zip(curves, units, strict=True)]
    if len(curves) > _MOST_NAMED:
        for curve, excess in zip(curves, excesses, strict=True):
            order = np.argsort(curve.grid)
            (line,) = panel.plot(curve.grid[order], excess[order], color=CURVE, lw=0.7, alpha=0.3)
        (marks,) = panel.plot([curve.best for curve in curves], np.zeros(len(curves)), "o", color=CURVE, ms=3)
        entries = [(line, f"each of {len(curves):,} responses"), (marks, "chosen")]
    else:
        knots = np.array(
            [_knots(view, curve.minima[0], True) for view, curve in zip(views, curves, strict=True)]
        )
        radii = np.array(
            [errors([c.grid[place] for c, place in zip(curves, row, strict=True)]) for row in knots.T]
        )
        entries = []
        for place, (curve, view, name) in enumerate(zip(curves, views, names, strict=True)):
            values, color = curve.grid[view], f"C{place}"
            radius = _interpolated(values, curve.grid[knots[place]], radii[:, place]) / units[place]
            band = _draw_band(panel, values, excesses[place][view], radius, color, 0.2 / len(curves))
            entries.append((_draw_curve(panel, curve, excesses[place], color), f"{name}: {curve.best:.4g}"))
        entries.append((band, _BAND))
    _limit_height(panel, 0, float(np.median(np.divide(rises, units))))
    panel.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    add_legend(panel, entries, loc="best")
    return np.concatenate([curve.grid[view] for curve, view in zip(curves, views, strict=True)])


def _values(curve: Curve) -> Floats:
    """Several bandwidths stand as their mean ratio to the chosen ones."""
    if curve.grid.ndim == 1:
        return curve.grid
    log_volumes = smoothness(curve.grid)
    return np.exp((log_volumes - log_volumes[curve.minima[0]]) / curve.grid.shape[1])


def _rise(curve: Curve) -> float:
    """How far above the choice to look. An end of the curve can be orders of magnitude higher."""
    excess = np.sort(np.abs(curve.risks[np.isfinite(curve.risks)] - curve.risk))
    neighbours = excess[min(3, len(excess) - 1)]  # a coarse grid should still show a few points
    rise, values = _RISE * abs(curve.risk), _values(curve)
    for side in values < values[curve.minima[0]], values > values[curve.minima[0]]:
        if (depth := curve.risks[side].max(initial=curve.risk) - curve.risk) > 0:
            rise = min(rise, _RISE_IN_DEPTHS * depth)
    return float(min(max(rise, neighbours), excess[-1]))


def _in_view(curve: Curve, rise: float) -> NDArray[np.intp]:
    """Places in ascending order of value: out to the first beyond the rise, less most of a flat end."""
    order = np.argsort(_values(curve))
    order = order[np.isfinite(curve.risks[order])]
    risks, chosen = curve.risks[order], int(np.flatnonzero(order == curve.minima[0])[0])
    low = np.flatnonzero(np.abs(risks - curve.risk) <= rise)
    first, last = max(int(low[0]) - 1, 0), min(int(low[-1]) + 1, len(order) - 1)
    moving = np.abs(risks - risks[[0, -1], None]) > rise / 200
    if moving.any(axis=1).all():
        spare = max(len(order) // 20, 2)
        first = max(first, min(int(moving[0].argmax()), chosen) - spare)
        last = min(last, max(len(order) - 1 - int(moving[1, ::-1].argmax()), chosen) + spare)
    return order[first : last + 1]


def _knots(places: NDArray[np.intp], chosen: int, with_repeats: bool = False) -> NDArray[np.intp]:
    """Some of the places, closer together near the choice."""
    middle, steps = np.flatnonzero(places == chosen)[0], np.linspace(0, 1, _SIDE_KNOTS + 1) ** 1.5
    picks = np.r_[
        middle - np.ceil(middle * steps[:0:-1]), middle + np.ceil((len(places) - 1 - middle) * steps)
    ]
    return places[(picks if with_repeats else np.unique(picks)).astype(np.intp)]


def _interpolated(values: Floats, knots: Floats, radii: Floats) -> Floats:
    """Along the logarithm, where there is one."""
    is_known = np.isfinite(radii)
    if values.min() > 0:
        values, knots = np.log(values), np.log(knots)
    return np.interp(values, knots[is_known], radii[is_known])


def _draw_band(panel: Any, values: Floats, risks: Floats, radius: Floats, color: str, alpha: float) -> Any:
    return panel.fill_between(values, risks - radius, risks + radius, color=color, alpha=alpha, lw=0)


def _draw_curve(panel: Any, curve: Curve, heights: Floats, color: str) -> Any:
    """It returns the mark of the choice."""
    values, chosen = _values(curve), curve.minima[0]
    order = np.argsort(values)
    panel.plot(values[order], heights[order], ".-", ms=3, color=color)
    panel.plot(values[curve.minima], heights[curve.minima], "o", mfc="white", color=color)
    return panel.plot(values[chosen], heights[chosen], "o", color=color, clip_on=False)[0]


def _limit_height(panel: Any, low: float, high: float) -> None:
    if high > low:
        panel.set_ylim(low - 0.2 * (high - low), high + 0.1 * (high - low))
    panel.ticklabel_format(axis="y", useOffset=False)


def _scale_axis(panel: Any, shown: Floats, is_linear: bool) -> None:
    low, high = shown.min(), shown.max()
    if is_linear or low < 0:
        panel.set_xscale("linear")
    elif low == 0:  # a log axis would hide a penalty of 0
        panel.set_xscale("symlog", linthresh=min(shown[shown > 0], default=1))
    else:
        panel.set_xscale("log")
        if high < 300 * low:  # powers of ten alone would leave a label or two
            panel.xaxis.get_major_locator().set_params(subs=(1, 2, 5) if high > 5 * low else range(1, 10))
            panel.xaxis.set_major_formatter("{x:g}")
            panel.xaxis.set_minor_formatter("")
    if high > low:
        scale = panel.xaxis.get_transform()
        ends = scale.transform(np.array([low, high], float))
        panel.set_xlim(scale.inverted().transform(ends + np.array([-0.02, 0.02]) * np.ptp(ends)))
