"""The outcome of a study, and its summaries."""

import copy
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loocore import native
from loocore.bounds import Bound, NoBoundError, bound
from loocore.crossval import loo
from loocore.extras import require
from loocore.inputs import check_count, check_level, check_number
from loocore.laws import Sample
from loocore.lazy import cached_property, load, scipy
from loocore.progress import Progress
from loocore.quiet import quiet_methods, quietly
from loocore.studies import checkpoint, storage
from loocore.studies.experiment import Experiment
from loocore.studies.streams import Streams
from loocore.types import Floats

EPSILON = 0.02  # the threshold of the paper's figures
BOUND_METHODS = ("best", "paper")


@quiet_methods
class Frequency(NamedTuple):
    """How often something happened at each size, with an exact (Clopper-Pearson) binomial interval."""

    probability: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, counts: ArrayLike, trials: int, level: float) -> "Frequency":
        hits, tail = np.asarray(counts), (1 - check_level(level)) / 2

        def least(hits: NDArray[Any]) -> Floats:
            return np.where(
                hits > 0, scipy.special.betaincinv(np.maximum(hits, 1), trials - hits + 1, tail), 0
            )

        return cls(hits / trials, least(hits), 1 - least(trials - hits))


@quiet_methods
class Study:
    """Replications of H, a fit's true risk minus its leave-one-out estimate. Summaries have one entry a size.

    Attributes
    ----------
    sizes
        The sample sizes, in the order given.
    estimates, risks, errors
        Each of shape (sizes, replications). `errors` is H.
    """

    def __init__(self, stored: storage.Stored, experiment: Experiment | None) -> None:
        self._settings, self.estimates, self.risks = stored
        self._experiment = experiment
        self._bounds: dict[tuple[int, str], Bound | None] = {}
        self.sizes = np.array(self._settings["sizes"], np.int64)
        self.replications: int = self._settings["replications"]
        self.seed = int(self._settings["seed"])

    @property
    def settings(self) -> storage.Settings:
        """The arguments of `simulate`, as a saved study records them."""
        return copy.deepcopy(self._settings)

    @cached_property
    def errors(self) -> Floats:
        return self.risks - self.estimates

    @property
    def bias(self) -> Floats:
        """The mean of H."""
        return self.errors.mean(axis=1)

    @property
    def sd(self) -> Floats:
        """The standard deviation of H. It is NaN for a single replication."""
        return np.array([_sd(row) for row in self.errors])

    def quantiles(self, q: ArrayLike) -> Floats:
        """Quantiles of H, of shape (sizes,) or (sizes, len(q))."""
        return np.array([np.quantile(row, np.asarray(q, np.float64)) for row in self.errors])

    def radius(self, level: float = 0.95) -> Floats:
        """The `level` quantile of |H|: what the radius of a perfect bound would be."""
        return np.array([np.quantile(np.abs(row), check_level(level)) for row in self.errors])

    def exceedance(self, epsilon: float = EPSILON, level: float = 0.95) -> Frequency:
        """P(|H| > epsilon), with its confidence interval."""
        return Frequency.of(self._exceeding(epsilon), self.replications, level)

    @property
    def sd_slope(self) -> float:
        """The least-squares slope of log sd in log n; theory says -1/2. It is NaN without two sizes."""
        usable = self.sd > 0
        return _slope(np.log(self.sizes[usable]), np.log(self.sd[usable]), np.ones(usable.sum()))

    def decay_rate(self, epsilon: float = EPSILON) -> float:
        """The c of P(|H| > epsilon) = C exp(-c n), by weighted least squares on the log scale.

        Only sizes with some replications on each side of epsilon count. It is NaN without two of them.
        """
        counts = self._exceeding(epsilon)
        usable = (counts > 0) & (counts < self.replications)
        return -_slope(self.sizes[usable], np.log(counts[usable]), counts[usable] ** 0.5)

    def bounds(self, method: str = "best", sizes: ArrayLike | None = None) -> list[Bound | None]:
        """`bound` at each size, or None where it has none. It concerns the exact risk."""
        experiment = self._live("bounds")
        keys = [
            (check_count(n, "each of sizes", 2), method)
            for n in np.ravel(self.sizes if sizes is None else sizes)
        ]
        for n, _ in set(keys) - set(self._bounds):
            try:
                found = bound(experiment.model, experiment.law, n, loss=experiment.loss, method=method)
            except NoBoundError:
                found = None
            self._bounds[n, method] = found
        return [self._bounds[key] for key in keys]

    def coverage(
        self, level: float = 0.95, replications: int = 1000, *, n_threads: int | None = None
    ) -> Frequency:
        """How often `loo(...).interval(level)` holds the true risk, in at most the first `replications`."""
        experiment, threads = self._live("coverage"), native.thread_count(n_threads)
        trials = min(check_count(replications, "replications", 1), self.replications)
        hits = np.zeros(len(self.sizes), np.int64)
        with Progress("Measuring coverage") as report:
            for row, n in enumerate(self.sizes.tolist()):
                samples = Streams(experiment.law, self.seed, n).samples(range(trials), threads)
                for number, (X, y) in enumerate(samples):
                    result = loo(experiment.model, X, y, loss=experiment.loss, n_threads=threads)
                    low, high = result._error_bar.interval(level)  # without a warning for each sample
                    hits[row] += low <= self.risks[row, number] <= high
                    report((row + number / trials) / len(self.sizes))
        return Frequency.of(hits, trials, 0.95)

    def sample(self, n: int, replication: int) -> Sample:
        """The data of one replication: `x`, or `(X, y)`."""
        if (n := check_count(n, "n", 2)) not in self.sizes:
            raise ValueError(f"n must be one of the study's sizes, not {n}")
        number = check_count(replication, "replication", 0, self.replications - 1)
        streams = Streams(self._live("sample").law, self.seed, n)
        X, y = next(streams.samples([number], native.thread_count(None)))
        return X if y is None else (X, y)

    def table(
        self, epsilon: float = EPSILON, level: float = 0.95, *, bounds: bool = False, rows: int | None = None
    ) -> str:
        """The summaries as text. `bounds` adds the best and the paper's; `rows` thins out the sizes."""
        shown, tail = self.spread(rows), self.exceedance(epsilon, level)
        percent, event = f"{100 * level:g}%", f"P(|H|>{epsilon:g})"
        columns = {
            "n": [f"{n:,}" for n in self.sizes[shown]],
            "bias": [f"{value:+.1e}" for value in self.bias[shown]],
            "sd": _numbers(self.sd[shown]),
            f"{percent} |H|": _numbers(self.radius(level)[shown]),
        }
        limits = {method: self.bounds(method, self.sizes[shown]) for method in BOUND_METHODS if bounds}
        for method, found in limits.items():
            columns[f"{method} radius"] = _numbers([one and one.radius(level) for one in found])
        columns[event] = _numbers(tail.probability[shown])
        columns[f"{percent} interval"] = [f"{tail.low[row]:.3g} to {tail.high[row]:.3g}" for row in shown]
        for method, found in limits.items():
            columns[f"{method} P"] = _numbers([one and one.probability(epsilon) for one in found])
        cells = [
            [text.rjust(max(map(len, [name, *body]))) for text in (name, *body)]
            for name, body in columns.items()
        ]
        lines = [
            self.title,
            f"H = {self._settings['risk']} risk - LOO estimate; replications: {self.replications:,}",
            *map("  ".join, zip(*cells, strict=True)),
        ]
        if math.isfinite(slope := self.sd_slope):
            lines.append(f"sd ~ n^{slope:.3f}")
        if math.isfinite(rate := self.decay_rate(epsilon)):
            lines.append(f"{event} ~ exp({-rate:.3g} n)")
        return "\n".join(lines)

    def plot(self, epsilon: float = EPSILON, level: float = 0.95, *, bounds: bool = False) -> Any:
        """A matplotlib figure of H and P(|H| > epsilon) against n. `bounds` adds a panel of radii."""
        return load("loocore.plots.study").plot_study(self, epsilon, level, bounds)

    def to_frame(self) -> Any:
        """A pandas frame of `estimate`, `risk` and `error`, indexed by `n` and `replication`."""
        pandas = require("pandas", "pandas")
        index = pandas.MultiIndex.from_product(
            [self.sizes, range(self.replications)], names=["n", "replication"]
        )
        columns = {"estimate": self.estimates, "risk": self.risks, "error": self.errors}
        return pandas.DataFrame({name: values.ravel() for name, values in columns.items()}, index=index)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file, atomically, that `load_study` reads."""
        storage.write(Path(path), storage.Stored(self._settings, self.estimates, self.risks))

    @property
    def title(self) -> str:
        model, law, loss = (
            storage.label(self._settings[name], brief=True) for name in ("model", "law", "loss")
        )
        return f"{model} on {law}, {loss} loss"

    def spread(self, rows: int | None) -> NDArray[np.intp]:
        """The places of at most `rows` sizes, ascending and about evenly spaced in log n."""
        order = np.argsort(self.sizes)
        if rows is None or (rows := check_count(rows, "rows", 1)) >= len(order):
            return order
        logs = np.log(self.sizes[order])
        wanted = np.linspace(logs[0], logs[-1], rows)
        return order[np.unique(np.abs(logs - wanted[:, None]).argmin(axis=1))]

    def __repr__(self) -> str:
        return self.table(rows=12)

    def _exceeding(self, epsilon: float) -> NDArray[np.int64]:
        epsilon = check_number(epsilon, "epsilon", zero=True)
        return np.array([np.count_nonzero(np.abs(row) > epsilon) for row in self.errors])

    def _live(self, purpose: str) -> Experiment:
        if self._experiment is None:
            raise ValueError(
                f"{purpose} needs your own functions, which a file does not hold; "
                "repeat the call of simulate with this file as its checkpoint"
            )
        return self._experiment


@quietly
def load_study(path: str | os.PathLike[str]) -> Study:
    """Read a study that `Study.save` wrote, or a finished checkpoint."""
    if checkpoint.is_journal(Path(path)):
        raise ValueError(f"{path} is an unfinished checkpoint; repeat the call of simulate to finish it")
    stored = storage.read(Path(path))
    return Study(stored, storage.experiment_of(stored.settings))


def _sd(values: Floats) -> float:
    unit = np.abs(values).max() or 1.0  # squares overflow and underflow long before the values do
    return unit * (values / unit).std(ddof=1) if len(values) > 1 else math.nan


def _slope(x: NDArray[Any], y: Floats, weights: ArrayLike) -> float:
    return float(np.polyfit(x, y, 1, w=np.asarray(weights))[0]) if len(x) > 1 else math.nan


def _numbers(values: Any) -> list[str]:
    return [
        "-" if value is None else f"{value:,.0f}" if 1e3 <= value < 1e7 else f"{value:.3g}"
        for value in values
    ]
