"""Figures of replication studies."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from loocore.core.arrays import log_spaced
from loocore.core.extras import require
from loocore.core.quiet import quietly
from loocore.core.types import Floats

MEASURED = "#1f5f99"
BOUNDS = {"best": ("#d9730d", "best bound"), "paper": ("#6b6b6b", "paper's bound")}
_DOTS = 5000
_DECADES = 50  # sizes that span this ratio get a log axis
_BOUND_SIZES = 10  # each costs a search


class Study(Protocol):
    """What these figures read of a `loocore.Study`."""

    sizes: Any
    replications: int

    @property
    def title(self) -> str: ...
    @property
    def scheme(self) -> str: ...
    @property
    def errors(self) -> Floats: ...
    @property
    def bias(self) -> Floats: ...
    @property
    def sd(self) -> Floats: ...
    @property
    def sd_slope(self) -> float: ...
    def quantiles(self, q: Any) -> Floats: ...
    def radius(self, level: float) -> Floats: ...
    def exceedance(self, epsilon: float, level: float) -> tuple[Floats, Floats, Floats]: ...
    def decay_rate(self, epsilon: float) -> float: ...
    def bounds(self, method: str, sizes: Any) -> list[Any]: ...


@quietly
def plot_study(study: Study, epsilon: float, level: float, bounds: bool) -> Any:
    figure, axes = _panels(3 if bounds else 2, 4.6, 3.7)
    figure.suptitle(study.title, fontsize=10, wrap=True, parse_math=False)
    _draw_errors(axes[0], study, level)
    _draw_exceedance(axes[1], study, epsilon, level, bounds)
    if study.sizes.max() >= _DECADES * study.sizes.min():
        for panel in axes:
            panel.set_xscale("log")
    if bounds:
        _draw_radii(axes[2], study, level)
    for panel in axes:
        panel.legend(frameon=False, fontsize=8)
    return figure


@quietly
def plot_radii(studies: Mapping[str, Study], level: float = 0.95) -> Any:
    """A panel for each titled study: the measured radius beside the best bound and the paper's."""
    figure, axes = _panels(len(studies), 3.2, 3.2, sharey=True)
    for panel, (title, study) in zip(axes, studies.items(), strict=True):
        _draw_radii(panel, study, level)
        panel.set_title(title, fontsize=10)
        panel.label_outer()
    axes[0].legend(frameon=False, fontsize=8, loc="upper left", reverse=True)
    return figure


def _panels(count: int, width: float, height: float, **options: Any) -> tuple[Any, Any]:
    pyplot = require("matplotlib.pyplot", "plot")
    figure, (axes,) = pyplot.subplots(
        1, count, figsize=(count * width, height), layout="constrained", squeeze=False, **options
    )
    for panel in axes:
        panel.set_xlabel("n")
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _draw_errors(panel: Any, study: Study, level: float) -> None:
    order = np.argsort(study.sizes)
    sizes, dots = study.sizes[order], study.errors[order, : max(_DOTS // len(order), 1)]
    low, high = study.quantiles([(1 - level) / 2, (1 + level) / 2])[order].T
    bias, sd, slope = study.bias[order], study.sd[order], study.sd_slope
    panel.plot(sizes.repeat(dots.shape[1]), dots.ravel(), ".", color="0.55", ms=2, alpha=0.4, mew=0)
    panel.fill_between(sizes, low, high, color=MEASURED, alpha=0.18, lw=0, label=f"central {100 * level:g}%")
    panel.plot(sizes, bias, color="black", lw=1, label="bias")
    rate = f", sd ~ $n^{{{slope:.2f}}}$" if np.isfinite(slope) else ""
    panel.plot(sizes, bias + sd, color=MEASURED, label=f"bias ± sd{rate}")
    panel.plot(sizes, bias - sd, color=MEASURED)
    if (reach := 1.3 * max(-low.min(), high.max())) > 0:
        panel.set_ylim(-reach, reach)
    panel.set_ylabel(f"H = risk - {study.scheme} estimate")


def _draw_exceedance(panel: Any, study: Study, epsilon: float, level: float, bounds: bool) -> None:
    order = np.argsort(study.sizes)
    sizes = study.sizes[order]
    probability, low, high = (values[order] for values in study.exceedance(epsilon, level))
    seen = probability > 0
    floor = max(low.min(), 0.3 / study.replications)
    panel.fill_between(
        sizes, low.clip(floor), high, color=MEASURED, alpha=0.18, lw=0, label=f"{100 * level:g}% interval"
    )
    panel.plot(sizes[seen], probability[seen], "o", color=MEASURED, ms=2.5, label="measured")
    if np.isfinite(rate := study.decay_rate(epsilon)):
        intercept = np.average(np.log(probability[seen]) + rate * sizes[seen], weights=probability[seen])
        dense = np.geomspace(sizes[seen][0], sizes[seen][-1], 100)  # on a log axis, it is not straight
        panel.plot(
            dense, np.exp(intercept - rate * dense), color="black", lw=1, ls="--", label=f"exp({-rate:.2g} n)"
        )
    panel.set(yscale="log", ylabel=f"P(|H| > {epsilon:g})")
    panel.yaxis.set_major_formatter("{x:g}")
    if high.max() < 10 * floor:  # too few powers of ten to label
        panel.yaxis.set_minor_formatter("{x:g}")
    if bounds:
        _draw_bounds(panel, study, lambda bound: max(bound.probability(epsilon), floor))


def _draw_radii(panel: Any, study: Study, level: float) -> None:
    order = np.argsort(study.sizes)
    panel.plot(study.sizes[order], study.radius(level)[order], color=MEASURED, lw=2, label="measured")
    _draw_bounds(panel, study, lambda bound: bound.radius(level))
    panel.set(xscale="log", yscale="log", ylabel=f"{100 * level:g}% radius of |risk - estimate|")


def _draw_bounds(panel: Any, study: Study, value: Any) -> None:
    sizes = study.sizes[log_spaced(study.sizes, _BOUND_SIZES)]
    for method, (colour, label) in BOUNDS.items():
        values = np.array(
            [np.nan if bound is None else value(bound) for bound in study.bounds(method, sizes)]
        )
        if (finite := np.isfinite(values)).any():
            panel.plot(sizes[finite], values[finite], ".-", color=colour, lw=1.2, label=label)
