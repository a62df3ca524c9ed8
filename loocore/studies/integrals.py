"""Expectations under the built-in laws: quadrature nodes, closed forms and tables of smooth functions."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from loocore.bounds.quadrature import mean_absolute, panels, sine_arcs, sine_panels
from loocore.core.types import Floats
from loocore.laws import GaussianLinear, NoisySine, Normal, SineOfUniform, Uniform

ScalarLaw = Normal | Uniform | SineOfUniform
RegressionLaw = GaussianLinear | NoisySine

NORMAL_REACH = 8.6  # the sampler's normals are never larger
MAX_NODES = 1 << 23
_PANEL_STEPS = 4  # an 8-point Gauss-Legendre panel this many steps wide is as good as the trapezoid rule
_TERMS = 8  # as in pyx/studies/table.pxd


class Nodes(NamedTuple):
    points: Floats
    weights: Floats  # they sum to 1


def _check_node_count(nodes: float) -> None:
    if not nodes <= MAX_NODES:
        raise ValueError(
            f"the exact risk needs {nodes:.2g} quadrature nodes here and the limit is {MAX_NODES:,}, as the "
            'bandwidth is tiny or there are too many columns; use risk="monte-carlo"'
        )


def normal_nodes(step: float, reach: float, kinks: Sequence[float] = ()) -> Nodes:
    """For functions of a standard normal that vary on the scale `step`, apart from their kinks."""
    step = min(step, 0.4)
    if any(abs(kink) < reach for kink in kinks):
        x, weights = panels([-reach, reach], _panel_width(2 * reach, step), kinks)
    else:
        _check_node_count(2 * reach / step)
        x = np.linspace(-reach, reach, math.ceil(2 * reach / step) + 1)
        weights = np.ones_like(x)
    weights *= np.exp(-(x**2) / 2)
    return Nodes(x, weights / weights.sum())


def product(axes: Sequence[Nodes], reach: float) -> Nodes:
    """Independent standard normals, within a ball. The points form a matrix."""
    _check_node_count(math.prod(float(len(axis.points)) for axis in axes))
    places = np.nonzero(reduce(np.add.outer, [axis.points**2 for axis in axes]) <= reach**2)
    points = np.array([axis.points[place] for axis, place in zip(axes, places, strict=True)]).T
    weights = np.prod([axis.weights[place] for axis, place in zip(axes, places, strict=True)], axis=0)
    return Nodes(points, weights / weights.sum())


def scalar_nodes(law: ScalarLaw, step: float, kinks: Sequence[float] = ()) -> Nodes:
    if isinstance(law, Normal):
        x, weights = normal_nodes(step / law.sd, NORMAL_REACH, [(k - law.mean) / law.sd for k in kinks])
        return Nodes(law.mean + law.sd * x, weights)
    if isinstance(law, Uniform):
        x, weights = panels([law.low, law.high], _panel_width(law.high - law.low, step), kinks)
        return Nodes(x, weights / weights.sum())
    arcs = sine_arcs(law)
    return Nodes(*sine_panels(law, _panel_width(arcs[-1][1] - arcs[0][0], min(step, 0.2)), kinks))


def support(law: ScalarLaw) -> tuple[float, float]:
    if isinstance(law, Normal):
        return law.mean - NORMAL_REACH * law.sd, law.mean + NORMAL_REACH * law.sd
    if isinstance(law, Uniform):
        return law.low, law.high
    arcs = sine_arcs(law)
    return math.sin(arcs[0][0]), math.sin(arcs[-1][1])


def truth_at(law: RegressionLaw, X: Floats) -> Floats:
    """The mean response at each row."""
    if isinstance(law, NoisySine):
        return np.sin(law.frequency * X[:, 0])
    return law.intercept + (X * law.slope).sum(axis=1)


def mean_distance(law: ScalarLaw, centres: Floats) -> Floats:
    """E|Z - centre|."""
    if isinstance(law, Normal):
        return mean_absolute(centres - law.mean, law.sd)
    if isinstance(law, Uniform):
        half, offset = (law.high - law.low) / 2, np.abs(centres - law.mean)
        return offset + np.maximum(half - offset, 0) ** 2 / (2 * half)

    def excess(a: Floats | float, b: Floats | float) -> Floats:  # the integral of sin - centre from a to b
        return 2 * np.sin((a + b) / 2) * np.sin((b - a) / 2) - centres * (b - a)

    total = np.zeros_like(centres)
    for low, high, density in sine_arcs(law):
        crossing = np.arcsin(centres.clip(-1, 1)).clip(low, high)
        total += density * (excess(crossing, high) - excess(low, crossing))
    return total


def _panel_width(length: float, step: float) -> float:
    _check_node_count(8 * length / (_PANEL_STEPS * step))
    return _PANEL_STEPS * step


class Table(NamedTuple):
    """A function as one polynomial a cell, in the offset from the cell's middle. Constant beyond the ends."""

    low: float
    cell: float
    coefficients: Floats  # (cells, _TERMS), the constant term first


def tabulate(function: Callable[[Floats], Floats], low: float, high: float, scale: float) -> Table:
    """Good to 1e-11 of its size for a function as smooth as a Gaussian of standard deviation `scale`."""
    cell = scale / 3
    cells = math.floor((high - low) / cell) + 1
    _check_node_count(cells * _TERMS)
    offsets = np.polynomial.chebyshev.chebpts1(_TERMS) / 2
    values = function((low + cell * (np.arange(cells)[:, None] + 0.5 + offsets)).ravel())
    values = values.reshape(cells, _TERMS)
    # Interpolating differences keeps the rounding of a large constant term out of the others.
    powers = np.linalg.inv(np.vander(offsets, increasing=True))
    coefficients = np.einsum("ck,tk->ct", values - values[:, :1], powers, order="C")
    coefficients[:, 0] += values[:, 0]
    return Table(low, cell, coefficients)
