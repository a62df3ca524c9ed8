"""The outcome of `simulate_tails`: tail probabilities of H, with their errors."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds import Bound
from loocore.bounds.arguments import reals
from loocore.core.inputs import check_level
from loocore.core.lazy import scipy
from loocore.core.printing import aligned, brief
from loocore.core.quiet import quiet_methods
from loocore.core.types import Floats
from loocore.plots.tails import plot_tails
from loocore.studies.experiment import Experiment
from loocore.studies.study import BOUND_METHODS, Frequency

MAX_RUNS = 1000
MOST_ERROR = 0.3  # of a probability that counts as measured, relative to it

_SHARES = np.geomspace(1, 1e-3, 46)  # of a stage's states, beyond the thresholds at which errors are checked
_HALVINGS = 60
_TABLE_ROWS = 6


class Tail:
    """P(score > epsilon) from independent runs. `scores` is sorted, and of shape (runs, stages, states)."""

    def __init__(self, levels: ArrayLike, scores: Floats) -> None:
        self._levels, self._scores = np.array(levels), scores
        self.runs, self.largest = len(scores), float(scores.max())
        surviving = (scores[:, :-1] > self._levels[:, None]).mean(axis=2)
        self._weights = np.cumprod(np.column_stack([np.ones(self.runs), surviving]), axis=1)
        thresholds = np.unique(np.quantile(scores, 1 - _SHARES, axis=(0, 2), method="lower"))
        thresholds = np.nextafter(thresholds, -np.inf)  # so that the least has probability 1
        probability, error = self.estimate(thresholds)
        last = np.flatnonzero((probability > 0) & (error <= MOST_ERROR * probability))[-1]
        # The furthest threshold at which the tail is measured, and its probability and standard error there.
        self.reach, self.depth, self.last_error = thresholds[last], float(probability[last]), error[last]

    def joined(self, other: "Tail") -> "Tail":
        """With more runs at the same levels."""
        return Tail(self._levels, np.concatenate([self._scores, other._scores]))  # noqa: SLF001

    def estimate(self, epsilon: Floats) -> tuple[Floats, Floats]:
        """The mean of the runs and its standard error, at a vector of thresholds."""
        stages = np.searchsorted(self._levels, epsilon, "right")
        states = self._scores.shape[2]
        beyond = np.empty((len(epsilon), self.runs))
        for stage in np.unique(stages):
            here = stages == stage
            for run, scores in enumerate(self._scores[:, stage]):
                beyond[here, run] = states - np.searchsorted(scores, epsilon[here], "right")
        each = self._weights.T[stages] * beyond / states
        return each.mean(axis=1), each.std(axis=1, ddof=1) / math.sqrt(self.runs)


@quiet_methods
class Tails:
    """The far tails of H, a fit's true risk minus its leave-one-out estimate. `simulate_tails` returns it.

    Attributes
    ----------
    n : int
        The sample size.
    seed : int
        As `rng`, it repeats the simulation.
    depth : float
        The least probability that is measured on both sides, with a standard error of at most 30%.

    Examples
    --------
    >>> from loocore import Mean, laws, simulate_tails
    >>> tails = simulate_tails(Mean(), laws.Normal(), 20, down_to=1e-3, rng=0)
    >>> tails.depth < 1e-3
    True
    """

    def __init__(self, experiment: Experiment, n: int, down_to: float, upper: Tail, lower: Tail) -> None:
        self._experiment, self._upper, self._lower = experiment, upper, lower
        self.n, self.down_to, self.seed = n, down_to, experiment.seed
        self.depth = max(upper.depth, lower.depth)

    def upper(self, epsilon: ArrayLike, level: float = 0.95) -> Frequency:
        """P(H > epsilon): the estimate is too low by more than epsilon.

        Parameters
        ----------
        epsilon : float or array_like
            Thresholds, at least 0.
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        Frequency
            `probability`, `low` and `high`, each shaped like `epsilon`. Beyond the measured part of the tail,
            `low` is 0 and `high` stays at its last measured value.

        Examples
        --------
        >>> from loocore import Mean, laws, simulate_tails
        >>> tails = simulate_tails(Mean(), laws.Normal(), 20, down_to=1e-3, rng=0)
        >>> print(f"{tails.upper(0.85).probability:.3f}")
        0.001
        """
        return _frequency([self._upper], epsilon, level)

    def lower(self, epsilon: ArrayLike, level: float = 0.95) -> Frequency:
        """P(H < -epsilon): the estimate is too high by more than epsilon.

        Parameters
        ----------
        epsilon : float or array_like
            Thresholds, at least 0.
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        Frequency
            As for `upper`.

        Examples
        --------
        >>> from loocore import Mean, laws, simulate_tails
        >>> tails = simulate_tails(Mean(), laws.Normal(), 20, down_to=1e-3, rng=0)
        >>> print(f"{tails.lower(1.4).probability:.3f}")
        0.001
        """
        return _frequency([self._lower], epsilon, level)

    def exceedance(self, epsilon: ArrayLike, level: float = 0.95) -> Frequency:
        """P(|H| > epsilon), the sum of `upper` and `lower`.

        Parameters
        ----------
        epsilon : float or array_like
            Thresholds, at least 0.
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        Frequency
            As for `upper`.

        Examples
        --------
        >>> from loocore import Mean, laws, simulate_tails
        >>> tails = simulate_tails(Mean(), laws.Normal(), 20, down_to=1e-3, rng=0)
        >>> tails.exceedance([0.5, 1.0]).probability.round(2)
        array([0.14, 0.01])
        """
        return _frequency([self._upper, self._lower], epsilon, level)

    def radius(self, level: ArrayLike = 0.95) -> Any:
        """A quantile of |H|: what the radius of a perfect bound would be.

        Parameters
        ----------
        level : float or array_like, default 0.95
            The probability that |H| is within the radius. For levels too near 1 for a float, use `threshold`.

        Returns
        -------
        float or ndarray
            Shaped like `level`.

        Raises
        ------
        ValueError
            If `1 - level` is below `depth`.

        Examples
        --------
        >>> from loocore import Mean, laws, simulate_tails
        >>> tails = simulate_tails(Mean(), laws.Normal(), 20, down_to=1e-3, rng=0)
        >>> print(f"{tails.radius(0.999):.1f}")
        1.4
        """
        return self.threshold(1 - np.vectorize(check_level, otypes=[float])(level))

    def threshold(self, probability: ArrayLike) -> Any:
        """The epsilon at which `exceedance` falls to a probability. It is `radius(1 - probability)`.

        Parameters
        ----------
        probability : float or array_like
            From `depth` to 1.

        Returns
        -------
        float or ndarray
            Shaped like `probability`.

        Examples
        --------
        >>> from loocore import Mean, laws, simulate_tails
        >>> tails = simulate_tails(Mean(), laws.Normal(), 20, down_to=1e-3, rng=0)
        >>> print(f"{tails.threshold(1e-3):.1f}")
        1.4
        """
        wanted = reals("probability", probability)
        if not ((self.depth <= wanted) & (wanted <= 1)).all():
            outside = wanted.min() if wanted.min() < self.depth else wanted.max()
            raise ValueError(f"the tails are measured from 1 down to {self.depth:.2g}, not at {outside:.2g}")
        low, high = np.zeros(wanted.size), np.full(wanted.size, max(self._upper.largest, self._lower.largest))
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_short = self._upper.estimate(middle)[0] + self._lower.estimate(middle)[0] > wanted.ravel()
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return _shaped(high, wanted)

    def bound(self, method: str = "best") -> Bound | None:
        """The proved bound on H, from `loocore.bound`.

        Parameters
        ----------
        method : str, default "best"
            Such as "paper".

        Returns
        -------
        Bound or None
            None if there is none for this model, law and loss.

        Examples
        --------
        >>> from loocore import Mean, laws, simulate_tails
        >>> tails = simulate_tails(Mean(), laws.Normal(), 20, down_to=1e-3, rng=0)
        >>> bool(tails.bound().radius(0.999) > tails.radius(0.999))
        True
        """
        return self._experiment.bound(self.n, method)

    def plot(self) -> Any:
        """Draw each tail, and their sum against our best bound and the paper's. It needs the `plot` extra.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from loocore import Mean, laws, simulate_tails
        >>> figure = simulate_tails(Mean(), laws.Normal(), 20, down_to=1e-3, rng=0).plot()
        >>> len(figure.axes)
        2
        """
        return plot_tails({self.title: self})

    @property
    def title(self) -> str:
        """The model, law, loss and n."""
        model, law = brief(self._experiment.model), brief(self._experiment.law)
        return f"{model} on {law}, {self._experiment.scoring.name} loss, n = {self.n:,}"

    @property
    def shortfall(self) -> str:
        """Says how far each tail was measured, if that is not as far as was asked. Otherwise it is empty."""
        sides = {"upper": self._upper, "lower": self._lower}
        short = [
            f"the {name} tail to {side.depth:.1g}"
            for name, side in sides.items()
            if side.depth > self.down_to
        ]
        if not short:
            return ""
        return (
            f"splitting measured only {' and '.join(short)}, not to {self.down_to:g}; "
            f"more runs, such as runs={MAX_RUNS // 2}, may go further unless H ends there"
        )

    def __repr__(self) -> str:
        powers = math.floor(-math.log10(max(self.depth, min(self.down_to, 0.1))) + 1e-9)
        probabilities = 10.0 ** -np.arange(powers, 0, -max(math.ceil(powers / _TABLE_ROWS), 1))[::-1]
        radii = self.threshold(probabilities)
        _, low, high = self.exceedance(radii)
        columns = {
            "P(|H|>e)": [f"{value:.0e}" for value in probabilities],
            "95% interval": [f"{a:.1e} to {b:.1e}" for a, b in zip(low, high, strict=True)],
            "P(H>e)": _shown(self.upper(radii)),
            "P(H<-e)": _shown(self.lower(radii)),
            "radius e": [f"{value:.3g}" for value in radii],
        }
        for method in BOUND_METHODS:
            if (bound := self.bound(method)) is not None:
                levels = 1 - probabilities
                columns[f"{method} radius"] = [f"{bound.radius(a):.3g}" if a < 1 else "-" for a in levels]
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        runs = f"runs: {self._upper.runs} above and {self._lower.runs} below"
        lines = [self.title, f"H = exact risk - LOO estimate; {runs}", *aligned(rows)]
        return "\n".join([*lines, self.shortfall]).rstrip()


def _shown(found: Frequency) -> list[str]:
    return [f"{p:.1e}" if low > 0 else f"<{high:.0e}" for p, low, high in zip(*found, strict=True)]


def _frequency(sides: list[Tail], epsilon: ArrayLike, level: float) -> Frequency:
    """Errors are multiplicative. A side adds only its last upper limit where it is not measured."""
    thresholds = reals("epsilon", epsilon)
    width = scipy.special.stdtrit(min(side.runs for side in sides) - 1, (1 + check_level(level)) / 2)
    probability, measured, variance, unseen = np.zeros((4, thresholds.size))
    for side in sides:
        estimate, error = side.estimate(thresholds.ravel())
        is_measured = thresholds.ravel() <= side.reach
        probability += estimate
        measured += np.where(is_measured, estimate, 0)
        variance += np.where(is_measured, error**2, 0)
        unseen += np.where(is_measured, 0, side.depth * math.exp(width * side.last_error / side.depth))
    spread = np.exp(width * np.sqrt(variance) / np.where(measured > 0, measured, 1))
    found = probability, measured / spread, measured * spread + unseen
    return Frequency(*(_shaped(np.minimum(values, 1), thresholds) for values in found))


def _shaped(values: Floats, like: Floats) -> Any:
    return values.reshape(like.shape) if like.ndim else float(values[0])
