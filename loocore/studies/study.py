"""The outcome of a study, and its summaries."""

import copy
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loocore.bounds import Bound
from loocore.core.arrays import log_spaced
from loocore.core.extras import require
from loocore.core.inputs import check_count, check_level, check_number
from loocore.core.lazy import cached_property, scipy
from loocore.core.progress import Progress
from loocore.core.quiet import quiet_methods, quietly
from loocore.core.threads import thread_count
from loocore.core.types import Floats
from loocore.laws import Sample
from loocore.plots.study import plot_study
from loocore.results import Result
from loocore.studies import checkpoint, storage
from loocore.studies.experiment import Experiment, Experiments
from loocore.studies.streams import Pair, Streams

EPSILON = 0.02  # the threshold of the paper's figures
BOUND_METHODS = ("best", "paper")


class Frequency(NamedTuple):
    """A measured probability with its confidence interval, from a `Study` or from `Tails`.

    Attributes
    ----------
    probability : ndarray or float
        For a study, the share of replications at each size.
    low, high : ndarray or float
        For a study, the exact (Clopper-Pearson) binomial interval.

    Examples
    --------
    >>> from loocore import OLS, laws, simulate
    >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
    >>> probability, low, high = study.exceedance(0.1)
    >>> print(low.round(2), high.round(2))
    [0.46 0.12] [0.54 0.19]
    """

    probability: Floats
    low: Floats
    high: Floats


@quiet_methods
class Study:
    """Replications of H, a fit's true risk minus its leave-one-out estimate.

    `simulate` and `load_study` return it. Summaries have one entry for each size.

    Attributes
    ----------
    sizes : ndarray of int
        The sample sizes, in the order given.
    replications, seed : int
        The samples of each size, and the seed that repeats them.
    estimates, risks, errors : ndarray of shape (sizes, replications)
        The leave-one-out estimates, the true risks, and H.
    bias, sd : ndarray of shape (sizes,)
        The mean and standard deviation of H.
    sd_slope : float
        The slope of log sd in log n.
    settings : dict
        The arguments of `simulate`, as a saved study records them.
    title : str
        The model, law and loss in one line.

    Examples
    --------
    >>> from loocore import OLS, laws, simulate
    >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
    >>> print(study.errors.shape, study.sd.round(2))
    (2, 500) [0.15 0.07]
    """

    def __init__(self, stored: storage.Stored, experiments: Experiments | None) -> None:
        self._settings, self.estimates, self.risks = stored
        self._experiments = experiments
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
        """Quantiles of H at each size.

        Parameters
        ----------
        q : float or array_like of shape (k,)
            Probabilities from 0 to 1.

        Returns
        -------
        ndarray of shape (sizes,) or (sizes, k)

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> study.quantiles([0.05, 0.95]).round(2)
        array([[-0.25,  0.23],
               [-0.11,  0.12]])
        """
        return np.array([np.quantile(row, np.asarray(q, np.float64)) for row in self.errors])

    def radius(self, level: float = 0.95) -> Floats:
        """A quantile of |H|: what the radius of a perfect bound would be.

        Parameters
        ----------
        level : float, default 0.95
            The share of replications within the radius.

        Returns
        -------
        ndarray of shape (sizes,)

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> study.radius().round(2)
        array([0.29, 0.13])
        """
        return np.array([np.quantile(np.abs(row), check_level(level)) for row in self.errors])

    def exceedance(self, epsilon: float = EPSILON, level: float = 0.95) -> Frequency:
        """P(|H| > epsilon) at each size, with its confidence interval.

        Parameters
        ----------
        epsilon : float, default 0.02
            The threshold for |H|.
        level : float, default 0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        Frequency
            `probability`, `low` and `high`, each of shape (sizes,).

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> study.exceedance(0.1).probability.round(3)
        array([0.5  , 0.152])
        """
        return _frequency(self._exceeding(epsilon), self.replications, level)

    @property
    def sd_slope(self) -> float:
        """The least-squares slope of log sd in log n; theory says -1/2. It is NaN without two sizes."""
        usable = self.sd > 0
        return _slope(np.log(self.sizes[usable]), np.log(self.sd[usable]), np.ones(usable.sum()))

    def decay_rate(self, epsilon: float = EPSILON) -> float:
        """The c of P(|H| > epsilon) = C exp(-c n), by weighted least squares on the log scale.

        Parameters
        ----------
        epsilon : float, default 0.02
            The threshold for |H|.

        Returns
        -------
        float
            Only sizes with some replications on each side of epsilon count. It is NaN without two of them.

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> print(f"{study.decay_rate(0.1):.4f}")
        0.0040
        """
        counts = self._exceeding(epsilon)
        usable = (counts > 0) & (counts < self.replications)
        return -_slope(self.sizes[usable], np.log(counts[usable]), counts[usable] ** 0.5)

    def bounds(self, method: str = "best", sizes: ArrayLike | None = None) -> list[Bound | None]:
        """The proved bound on H at each size, from `loocore.bound`. It concerns the exact risk.

        Parameters
        ----------
        method : str, default "best"
            "best" for the smallest valid radius, "paper" for the published theorem, or another of `bound`'s.
        sizes : int or array_like of int, optional
            By default, the study's.

        Returns
        -------
        list of Bound or None
            None where there is no bound.

        Raises
        ------
        ValueError
            If the study was loaded from a file and used your own sampler, loss or model.

        Examples
        --------
        >>> from loocore import Mean, laws, simulate
        >>> study = simulate(Mean(), laws.Normal(), [100], 500, loss="absolute", rng=0)
        >>> print(study.radius()[0] < study.bounds()[0].radius(0.95))
        True
        """
        keys = [
            (check_count(n, "each of sizes", 2), method)
            for n in np.ravel(self.sizes if sizes is None else sizes)
        ]
        for n, _ in set(keys) - set(self._bounds):
            self._bounds[n, method] = self._live("bounds", n).bound(n, method)
        return [self._bounds[key] for key in keys]

    def coverage(
        self, level: float = 0.95, replications: int = 1000, *, n_threads: int | None = None
    ) -> Frequency:
        """How often `loo(...).interval(level)` holds the true risk, at each size.

        Parameters
        ----------
        level : float, default 0.95
            The level of the intervals that are tested.
        replications : int, default 1000
            At most this many are used, from the first on. Each costs a `loo` and an interval.
        n_threads : int, optional
            By default, the CPUs that the process may use. It never changes the result.

        Returns
        -------
        Frequency
            The share as `probability`, with its 95% interval `low`, `high`.

        Raises
        ------
        ValueError
            If the study was loaded from a file and used your own sampler, loss or model.

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> study.coverage(replications=100).probability.round(2)
        array([0.95, 0.98])
        """
        threads = thread_count(n_threads)
        trials = min(check_count(replications, "replications", 1), self.replications)
        hits = np.zeros(len(self.sizes), np.int64)
        with Progress("Measuring coverage") as report:
            for row, n in enumerate(self.sizes.tolist()):
                experiment = self._live("coverage", n)
                samples = Streams(experiment.law, self.seed, n).samples(range(trials), threads)
                for number, sample in enumerate(samples):
                    result = experiment.cross_validate(sample, number, threads)
                    low, high = result.error_bar.interval(level)  # without a warning for each sample
                    if low <= self.risks[row, number] <= high:
                        hits[row] += 1
                    report((row + number / trials) / len(self.sizes))
        return _frequency(hits, trials, 0.95)

    def sample(self, n: int, replication: int) -> Sample:
        """The data of one replication, drawn again from the seed.

        Parameters
        ----------
        n : int
            One of the study's sizes.
        replication : int
            Its number, from 0.

        Returns
        -------
        ndarray or tuple of ndarray
            `x`, or `(X, y)` for a regression law.

        Raises
        ------
        ValueError
            If the study was loaded from a file and used your own sampler, loss or model.

        Examples
        --------
        >>> from loocore import OLS, laws, loo, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> X, y = study.sample(400, 17)
        >>> print(f"{loo(OLS(), X, y).risk:.4f} {study.estimates[1, 17]:.4f}")
        0.9594 0.9594
        """
        _, _, (X, y) = self._replication("sample", n, replication)
        return X if y is None else (X, y)

    def result(self, n: int, replication: int) -> Result:
        """The cross-validation of one replication, done again.

        Parameters
        ----------
        n : int
            One of the study's sizes.
        replication : int
            Its number, from 0.

        Returns
        -------
        Result
            As from `loo` or `kfold`, with its `folds`.

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), 100, 50, folds=5, rng=0)
        >>> bool(abs(study.result(100, 7).risk - study.estimates[0, 7]) < 1e-12)
        True
        """
        experiment, number, sample = self._replication("result", n, replication)
        return experiment.cross_validate(sample, number, thread_count(None))

    def table(
        self, epsilon: float = EPSILON, level: float = 0.95, *, bounds: bool = False, rows: int | None = None
    ) -> str:
        """The summaries as text, with a row for each size, ascending.

        Parameters
        ----------
        epsilon : float, default 0.02
            The threshold for |H|.
        level : float, default 0.95
            Of the radius, and of the interval for P(|H| > epsilon).
        bounds : bool, default False
            Add the best bound and the paper's.
        rows : int, optional
            Show at most this many sizes, about evenly spaced in log n. By default, all.

        Returns
        -------
        str

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> print(study.table(epsilon=0.1))
        OLS(intercept=True) on GaussianLinear(slope=5, intercept=0, noise=1), squared loss
        H = exact risk - LOO estimate; replications: 500
          n      bias      sd  95% |H|  P(|H|>0.1)    95% interval
        100  -6.6e-04   0.147    0.293         0.5  0.455 to 0.545
        400  +4.5e-03  0.0722    0.133       0.152  0.122 to 0.187
        sd ~ n^-0.511
        P(|H|>0.1) ~ exp(-0.00397 n)
        """
        most = len(self.sizes) if rows is None else check_count(rows, "rows", 1)
        shown, tail = log_spaced(self.sizes, most), self.exceedance(epsilon, level)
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
        risk = self._settings["risk"]
        lines = [
            self.title,
            f"H = {risk} risk - {self.scheme} estimate; replications: {self.replications:,}",
            *map("  ".join, zip(*cells, strict=True)),
        ]
        if math.isfinite(slope := self.sd_slope):
            lines.append(f"sd ~ n^{slope:.3f}")
        if math.isfinite(rate := self.decay_rate(epsilon)):
            lines.append(f"{event} ~ exp({-rate:.3g} n)")
        return "\n".join(lines)

    def plot(self, epsilon: float = EPSILON, level: float = 0.95, *, bounds: bool = False) -> Any:
        """Draw H and P(|H| > epsilon) against n. It needs the `plot` extra.

        Parameters
        ----------
        epsilon : float, default 0.02
            The threshold for |H|.
        level : float, default 0.95
            Of the bands and radii.
        bounds : bool, default False
            Add the bounds, and a panel of their radii.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> figure = study.plot(epsilon=0.1)
        """
        return plot_study(self, epsilon, level, bounds)

    def to_frame(self) -> Any:
        """Every replication, as a pandas frame.

        Returns
        -------
        pandas.DataFrame
            The columns `estimate`, `risk` and `error` (H), indexed by `n` and `replication`.

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> study.to_frame().loc[400].head(2).round(2)
                     estimate  risk  error
        replication
        0                1.03   1.0  -0.03
        1                1.08   1.0  -0.07
        """
        pandas = require("pandas", "pandas")
        index = pandas.MultiIndex.from_product(
            [self.sizes, range(self.replications)], names=["n", "replication"]
        )
        columns = {"estimate": self.estimates, "risk": self.risks, "error": self.errors}
        return pandas.DataFrame({name: values.ravel() for name, values in columns.items()}, index=index)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file, without pickle, that `load_study` reads.

        Parameters
        ----------
        path : str or path
            No suffix is added. An existing file is replaced atomically.

        Raises
        ------
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> from loocore import OLS, laws, simulate
        >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
        >>> study.save("ols.npz")
        """
        storage.write(Path(path), storage.Stored(self._settings, self.estimates, self.risks))

    @property
    def title(self) -> str:
        return storage.title(self._settings)

    @property
    def scheme(self) -> str:
        """How the estimate holds rows out, in a word."""
        folds = self._settings.get("folds")
        if folds is None:
            return "LOO"
        return f"{folds}-fold" if isinstance(folds, int) else "K-fold"

    def __repr__(self) -> str:
        return self.table(rows=12)

    def _exceeding(self, epsilon: float) -> NDArray[np.int64]:
        epsilon = check_number(epsilon, "epsilon", zero=True)
        return np.array([np.count_nonzero(np.abs(row) > epsilon) for row in self.errors])

    def _replication(self, purpose: str, n: int, replication: int) -> tuple[Experiment, int, Pair]:
        if (n := check_count(n, "n", 2)) not in self.sizes:
            raise ValueError(f"n must be one of the study's sizes, not {n}")
        number = check_count(replication, "replication", 0, self.replications - 1)
        experiment = self._live(purpose, n)
        return (
            experiment,
            number,
            next(Streams(experiment.law, self.seed, n).samples([number], thread_count(None))),
        )

    def _live(self, purpose: str, n: int) -> Experiment:
        if self._experiments is None:
            raise ValueError(
                f"{purpose} needs your own functions, which a file does not hold; "
                "repeat the call of simulate with this file as its checkpoint"
            )
        if n not in self._experiments and "models" in self._settings:
            raise ValueError(f"the study has a model only for each of its own sizes, and {n} is not one")
        return self._experiments.get(n) or self._experiments[self.sizes[0]]


@quietly
def load_study(path: str | os.PathLike[str]) -> Study:
    """Read a study that `Study.save` wrote, or a finished checkpoint.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Study
        If it used your own sampler, loss or model, it has its summaries but not `sample`, `bounds` or
        `coverage`. For those, repeat the call of `simulate` with the file as its checkpoint.

    Raises
    ------
    ValueError
        If the file is not a study, is damaged, or is an unfinished checkpoint.

    Examples
    --------
    >>> from loocore import OLS, laws, load_study, simulate
    >>> study = simulate(OLS(), laws.GaussianLinear(slope=5), [100, 400], 500, rng=0)
    >>> study.save("ols.npz")
    >>> load_study("ols.npz").errors.shape
    (2, 500)
    """
    if checkpoint.is_journal(Path(path)):
        raise ValueError(f"{path} is an unfinished checkpoint; repeat the call of simulate to finish it")
    stored = storage.read(Path(path))
    return Study(stored, storage.rebuilt_experiments(stored.settings))


def _frequency(hits: NDArray[np.int64], trials: int, level: float) -> Frequency:
    tail = (1 - check_level(level)) / 2

    def least(hits: NDArray[Any]) -> Floats:
        return np.where(hits > 0, scipy.special.betaincinv(np.maximum(hits, 1), trials - hits + 1, tail), 0)

    return Frequency(hits / trials, least(hits), 1 - least(trials - hits))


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
