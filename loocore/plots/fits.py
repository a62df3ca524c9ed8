"""Figures of fitted curves, surfaces and densities."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.inputs import Data
from loocore.core.lazy import scipy
from loocore.core.quiet import quietly
from loocore.core.types import Floats
from loocore.plots.panels import CURVE, DATA, add_legend, name_axes, open_panels

_NORMAL_95 = 1.959963984540054
_MOST_DOTS, _MOST_DOTS_ON_CONTOURS, _MOST_IN_RUG = 10_000, 2000, 200
_MOST_PANELS = 12
_CURVE_POINTS, _SIDE_POINTS = 600, 120
_WIDE_GAP, _MOST_SWING = 0.03, 0.05  # of the panel's width and height
_CONTOUR_MASSES = [0.99, 0.95, 0.75, 0.5, 0.25]
_CONTOUR_SHADES = ["#e6eef6", "#c6d9ea", "#98b9d7", "#6494c0", "#3572a8"]


@quietly
def plot_regression(fit: Any, names: list[Any] | None, ax: Any) -> Any:
    names = _column_names(fit, names)
    data = _drawn_rows(fit)
    y = np.reshape(np.asarray(data.y), (len(data.X), -1))
    if y.shape[1] > _MOST_PANELS:
        raise ValueError(f"plot draws at most {_MOST_PANELS} responses, but the fit has {y.shape[1]}")
    responses = fit.responses or _numbered("y", y.shape[1])
    draw = _draw_curves if fit.n_columns == 1 else _draw_surfaces
    return draw(fit, data.X, y, names, responses, ax)


def _draw_curves(fit: Any, X: Floats, y: Floats, names: list[Any], responses: list[Any], ax: Any) -> Any:
    x, dots = X[:, 0], _some_rows(len(X), _MOST_DOTS)
    across: tuple[float, float] = fit.cycles().get(0) or _bulk(x)
    grid = np.linspace(*across, _CURVE_POINTS)
    curves = fit.predict(grid).reshape(len(grid), -1)
    radii = _NORMAL_95 * fit.standard_error(grid).reshape(curves.shape)
    at_rows = np.searchsorted(grid, x[dots]).clip(max=len(grid) - 1)
    has_rows = np.histogram(x, len(grid), _padded(across, 0.5 / (len(grid) - 1)))[0] > 0
    figure, panels = open_panels(ax, len(responses))
    for panel, values, curve, radius, name in zip(panels, y.T, curves.T, radii.T, responses, strict=True):
        # Between the rows a local line can swing widely, so only the band at the rows sets the range.
        ranges = [_bulk(values), _bulk((curve - radius)[at_rows]), _bulk((curve + radius)[at_rows])]
        up = float(np.min(ranges)), float(np.max(ranges))
        swings = _swings(curve, has_rows, up[1] - up[0])
        curve = np.where(swings, np.nan, curve)
        _draw_dots(panel, x[dots], values[dots])
        band = panel.fill_between(grid, curve - radius, curve + radius, color=CURVE, alpha=0.25, lw=0)
        (line,) = panel.plot(grid, curve, color=CURVE, lw=1.8)
        panel.set(xlim=_padded(across), ylim=_padded(up))
        name_axes(panel, names[0], name)
        beyond = _is_beyond(x, panel.get_xlim()) | _is_beyond(values, panel.get_ylim())
        _add_note(panel, beyond, len(dots), bool(swings.any()))
        if panel is panels[0]:
            add_legend(panel, [((band, line), "fit, with pointwise 95% band")], loc="best")
    return figure


def _swings(curve: Floats, has_rows: NDArray[np.bool_], height: float) -> NDArray[np.bool_]:
    """The points of each wide gap between the rows in which the curve overshoots its ends, or jumps."""
    swings = np.zeros(len(curve), bool)
    for first, last in pairwise(np.flatnonzero(has_rows)):
        if last - first > _WIDE_GAP * len(curve):
            across = curve[first : last + 1]
            overshoot, jump = np.ptp(across) - abs(across[-1] - across[0]), np.abs(np.diff(across)).max()
            swings[first + 1 : last] = max(overshoot, jump) > _MOST_SWING * height
    return swings


def _draw_surfaces(fit: Any, X: Floats, y: Floats, names: list[Any], responses: list[Any], ax: Any) -> Any:
    box = [fit.cycles().get(place) or _padded(_bulk(column)) for place, column in enumerate(X.T)]
    across, up, points = _mesh(box)
    near = _is_near_rows(X, box).ravel()
    surfaces = np.full((len(points), len(responses)), np.nan)
    surfaces[near] = fit.predict(points[near]).reshape(-1, len(responses))
    dots = _some_rows(len(X), _MOST_DOTS_ON_CONTOURS)
    at_rows = fit.predict(X[dots]).reshape(len(dots), -1)
    figure, panels = open_panels(ax, len(responses))
    for panel, surface, values, name in zip(panels, surfaces.T, at_rows.T, responses, strict=True):
        levels = panel.yaxis.get_major_locator().tick_values(*_padded(_bulk(values), 0))
        levels = np.linspace(levels[0], levels[-1], 2 * len(levels) - 1)
        filled = panel.contourf(across, up, surface.reshape(across.shape), levels, extend="both")
        panel.figure.colorbar(filled, ax=panel).set_label(f"fitted {name}", parse_math=False)
        _finish_map(panel, X, dots, box, names, "black")
    return figure


@quietly
def plot_density(fit: Any, names: list[Any] | None, ax: Any) -> Any:
    if not hasattr(fit, "spreads"):
        raise TypeError("plot needs the fit of a KernelDensity")
    names, data = _column_names(fit, names), _drawn_rows(fit)
    box = []
    for place, (spread, (least, most)) in enumerate(zip(fit.spreads, fit.limits, strict=True)):
        low, high = fit.cycles().get(place) or _bulk(data.X[:, place])
        box.append((max(low - 3 * spread, least), min(high + 3 * spread, most)))
    figure, (panel,) = open_panels(ax)
    if fit.n_columns == 1:
        _draw_density(panel, fit, data, box[0])
        name_axes(panel, names[0], "density")
    else:
        _draw_contours(panel, fit, data, box)
        _finish_map(panel, data.X, _some_rows(len(data.X), _MOST_DOTS_ON_CONTOURS), box, names, DATA)
    return figure


def _draw_density(panel: Any, fit: Any, data: Data, across: tuple[float, float]) -> None:
    x, spreads_across = data.X[:, 0], (across[1] - across[0]) / fit.spreads[0]
    grid = np.linspace(*across, int(np.clip(4 * spreads_across, _CURVE_POINTS, 20_000)))
    if len(x) <= _MOST_IN_RUG:
        panel.plot(x, np.full(len(x), 0.02), "|", color=DATA, transform=panel.get_xaxis_transform())
    else:
        count, span = _bins(x, across)
        masses, edges = np.histogram(x, count, span, weights=data.weights)
        for shift in np.ptp(across) * np.array(
            [-1, 1] if fit.cycles() else []
        ):  # a bin can straddle the seam
            masses = masses + np.histogram(x + shift, count, span, weights=data.weights)[0]
        total = len(x) if data.weights is None else data.weights.sum()
        panel.stairs(masses / total / np.diff(edges), edges, fill=True, color=DATA, alpha=0.22, lw=0)
    panel.plot(grid, fit.predict(grid), color=CURVE, lw=1.8)
    panel.set(xlim=across, ylim=(0, None))
    _add_note(panel, _is_beyond(x, across), len(x))


def _bins(x: Floats, across: tuple[float, float]) -> tuple[int, tuple[float, float]]:
    """Their number and range. On rounded data each holds a whole number of steps, or it would show a comb."""
    distinct = np.unique(x[_some_rows(len(x), _MOST_DOTS)])
    distinct = distinct[~_is_beyond(distinct, across)]
    count = int(min(2.5 * len(x) ** (1 / 3), 80))
    if len(distinct) < 2:
        return count, across
    gaps, width = np.diff(distinct), (across[1] - across[0]) / count
    step = float(np.median(gaps))
    if step < width / 50 or not np.allclose(gaps / step, np.round(gaps / step), atol=1e-3):
        return count, across
    width, start = step * max(round(width / step), 1), distinct[0] - step / 2
    start -= width * np.ceil(max(start - across[0], 0) / width)
    count = int(np.ceil((across[1] - start) / width))
    return count, (start, start + count * width)


def _draw_contours(panel: Any, fit: Any, data: Data, box: list[tuple[float, float]]) -> None:
    """Each encloses a share of the rows. Even steps in the density would show only the peak."""
    across, up, points = _mesh(box)
    rows = _some_rows(len(data.X), _MOST_DOTS)
    at_rows = fit.predict(data.X[rows])
    order = np.argsort(-at_rows)
    masses = np.cumsum(np.ones(len(rows)) if data.weights is None else data.weights[rows][order])
    heights = at_rows[order][np.searchsorted(masses / masses[-1], _CONTOUR_MASSES)]
    levels, kept = np.unique(heights, return_index=True)
    surface = fit.predict(points).reshape(across.shape)
    top = 2 * max(surface.max(), levels[-1])
    shades = [_CONTOUR_SHADES[place] for place in kept]
    filled = panel.contourf(across, up, surface, [*levels, top], colors=shades)
    labels = [f"{_CONTOUR_MASSES[place]:.0%}" for place in kept]
    entries = list(zip(filled.legend_elements()[0], labels, strict=True))[::-1]
    add_legend(panel, entries, title="rows inside", title_fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))


def _finish_map(
    panel: Any, X: Floats, dots: NDArray[np.intp], box: list[Any], names: list[Any], color: str
) -> None:
    panel.plot(*X[dots].T, "o", color=color, ms=1.6, mew=0, alpha=0.45, rasterized=True)
    panel.set(xlim=box[0], ylim=box[1])
    name_axes(panel, *names)
    _add_note(panel, _is_beyond(X[:, 0], box[0]) | _is_beyond(X[:, 1], box[1]), len(dots))


def _draw_dots(panel: Any, x: Floats, y: Floats) -> None:
    size, alpha = (np.interp(np.log10(len(x)), [2, 4], ends) for ends in ([4.5, 2], [0.6, 0.2]))
    panel.plot(x, y, "o", color=DATA, ms=size, mew=0, alpha=alpha, zorder=0.5, rasterized=len(x) > 1000)


def _add_note(panel: Any, beyond: NDArray[np.bool_], drawn: int, has_breaks: bool = False) -> None:
    """Say what the picture leaves out."""
    notes = ["no curve where it swings between rows"] if has_breaks else []
    if drawn < len(beyond):
        notes.append(f"dots: {drawn:,} of {len(beyond):,} rows")
    if count := np.count_nonzero(beyond):
        notes.append("1 row lies beyond the axes" if count == 1 else f"{count:,} rows lie beyond the axes")
    if notes:
        panel.set_title("; ".join(notes), loc="right", fontsize=7, color=DATA)


def _column_names(fit: Any, names: list[Any] | None) -> list[Any]:
    if fit.n_columns > 2:
        raise ValueError(f"plot draws one or two columns, but the model was fitted on {fit.n_columns}")
    return names or _numbered("x", fit.n_columns)


def _numbered(letter: str, count: int) -> list[str]:
    return [letter] if count == 1 else [f"{letter}{place}" for place in range(count)]


def _drawn_rows(fit: Any) -> Data:
    """Those with weight, each moved into the period that is drawn."""
    data = (
        fit.data
        if fit.data.weights is None or fit.data.weights.all()
        else fit.data.take(fit.data.weights > 0)
    )
    X = np.array(data.X) if fit.cycles() else data.X
    for place, (low, high) in fit.cycles().items():
        column = X[:, place]
        np.copyto(column, low + np.mod(column - low, high - low), where=_is_beyond(column, (low, high)))
    return Data(X, data.y, data.weights)


def _some_rows(rows: int, most: int) -> NDArray[np.intp]:
    """The same ones at every call."""
    return np.arange(rows) if rows <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def _bulk(values: Floats) -> tuple[float, float]:
    """The range, less a tail that reaches further beyond the middle 95% or so than that is wide."""
    sample = np.sort(values[_some_rows(len(values), 100_000)])
    tail = max(len(sample) // 40, 1) if len(sample) >= 10 else 0
    low, high = sample[tail], sample[-1 - tail]
    if high > low:
        values = values[(values >= low - (high - low)) & (values <= high + (high - low))]
    return float(values.min()), float(values.max())


def _padded(span: tuple[float, float], share: float = 0.03) -> tuple[float, float]:
    low, high = span
    size = max(abs(low), abs(high))
    margin = share * (high - low) if high - low > 1e-13 * size else 0.05 * size or 1
    return low - margin, high + margin


def _is_beyond(values: Floats, span: tuple[float, float]) -> NDArray[np.bool_]:
    return (values < span[0]) | (values > span[1])


def _mesh(box: list[tuple[float, float]]) -> tuple[Floats, Floats, Floats]:
    across, up = np.meshgrid(*(np.linspace(*span, _SIDE_POINTS) for span in box), indexing="ij")
    return across, up, np.column_stack([across.ravel(), up.ravel()])


def _is_near_rows(X: Floats, box: list[tuple[float, float]]) -> NDArray[np.bool_]:
    """For each point of the mesh. Fewer rows reach further, so that they do not leave islands."""
    rows = X[_some_rows(len(X), 100_000)]
    occupied = np.histogram2d(rows[:, 0], rows[:, 1], _SIDE_POINTS, box)[0] > 0
    reach, bay = _SIDE_POINTS * np.clip(1 / np.sqrt(len(X)), 0.04, 0.5), _SIDE_POINTS // 3
    # Growing further and shrinking back fills holes and narrow bays.
    grown = scipy.ndimage.distance_transform_edt(~np.pad(occupied, _SIDE_POINTS)) <= reach + bay
    inner = slice(_SIDE_POINTS, -_SIDE_POINTS)
    return np.asarray(scipy.ndimage.distance_transform_edt(grown) > bay)[inner, inner]
