"""What the figures of fits and selections share."""

from typing import Any

from loocore.core.extras import require

CURVE, DATA = "#1f5f99", "#6b6b6b"


def open_panels(ax: Any, count: int = 1) -> tuple[Any, list[Any]]:
    """The figure and so many panels: the caller's own, or new ones in rows of up to three."""
    if ax is not None:
        if count > 1:
            raise ValueError(f"ax is one panel, but the fit has {count} responses; leave ax out")
        return ax.figure.figure, [ax]  # the first may be a subfigure
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    size = (6, 4) if count == 1 else (4.2 * columns, 3.2 * rows)
    figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def name_axes(panel: Any, x: Any, y: Any) -> None:
    panel.set_xlabel(str(x), parse_math=False)
    panel.set_ylabel(str(y), parse_math=False)


def add_legend(panel: Any, entries: list[tuple[Any, str]], **options: Any) -> None:
    """The texts go in afterwards, as matplotlib drops a label that starts with an underscore."""
    legend = panel.legend([handle for handle, _ in entries], [""] * len(entries), fontsize=8, **options)
    legend.get_frame().set_linewidth(0)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)
